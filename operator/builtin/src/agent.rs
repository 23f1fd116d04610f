//! The loop: ask the model, run the tools that it calls, and ask again until it answers.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

use agentflow_crds::Dialect;
use agentflow_crds::flow::Tuning;
use futures::StreamExt;

use crate::client::{Client, Question};
use crate::conversation::{BYTES_PER_TOKEN, Conversation, Entry, ToolResult};
use crate::dialect::{Completion, Stop};
use crate::fault::{Fault, Remedy};
use crate::journal::Event;
use crate::tools::{Toolbox, clip};
use crate::{History, Host, Inbox, compaction, prompt};

const MOST_RESULT_BYTES: usize = 40_000;
const LEAST_RESULT_BYTES: usize = 600;
const CALLS_AT_ONCE: usize = 8;
/// How many replies in a row may be cut off or empty.
const USELESS_REPLIES: u32 = 3;

/// The model, and what it is told.
#[derive(Debug)]
pub struct Settings {
    /// What the model speaks.
    pub dialect: Dialect,
    /// Its name.
    pub model: String,
    /// The most input tokens of one call, if that is known.
    pub context_window: Option<u32>,
    /// The most output tokens of one call.
    pub output_limit: u32,
    /// What a pool's agent says of these, which wins, and of how the model thinks.
    pub tuning: Tuning,
    /// The system prompt.
    pub system: String,
    /// The node's prompt.
    pub task: String,
    /// Whether the task opens one round of a longer conversation, rather than the whole of it.
    pub has_rounds: bool,
}

/// One conversation.
pub struct Agent<'a, H> {
    host: &'a H,
    settings: &'a Settings,
    tools: &'a Toolbox<'a>,
    client: Client<'a, H>,
    conversation: Conversation,
    cache_key: String,
    /// The most that one tool result holds.
    result_bytes: usize,
    useless_replies: u32,
    inbox: Inbox,
}

impl Settings {
    fn window(&self) -> Option<usize> {
        self.tuning.window().or(self.context_window).and_then(|tokens| tokens.try_into().ok())
    }
}

impl<'a, H: Host> Agent<'a, H> {
    /// Nothing happens until it is run.
    pub fn new(host: &'a H, settings: &'a Settings, tools: &'a Toolbox<'a>) -> Self {
        let mut hasher = DefaultHasher::new();
        (&settings.system, Some(&settings.task).filter(|_| !settings.has_rounds)).hash(&mut hasher);
        let quarter_of_context = settings.window().map_or(usize::MAX, |tokens| tokens / 4 * BYTES_PER_TOKEN);
        Self {
            host,
            settings,
            tools,
            client: Client::new(host, settings),
            conversation: Conversation::default(),
            cache_key: format!("agentflow-{:016x}", hasher.finish()),
            result_bytes: quarter_of_context.clamp(LEAST_RESULT_BYTES, MOST_RESULT_BYTES),
            useless_replies: 0,
            inbox: Inbox::default(),
        }
    }

    /// Whether the model answered. The journal ends with that answer, or with why there is none.
    /// Dropping the future stops the agent, and leaves a journal that can be continued.
    pub async fn run(mut self, history: Option<History>) -> io::Result<bool> {
        if let Some(history) = history {
            self.resume(history)?;
        }
        if self.settings.has_rounds {
            self.add(Entry::Prompt { text: self.settings.task.clone() })?;
        }
        match self.converse().await {
            Ok(answer) => Event::Answer { text: answer.into() }.record(self.host).map(|()| true),
            Err(fault) => Event::Error { message: fault.message.into() }.record(self.host).map(|()| false),
        }
    }

    fn resume(&mut self, history: History) -> io::Result<()> {
        self.conversation = history.conversation;
        // The limit that cut the last reply off may have been a budget's, which has since been raised.
        self.conversation.retract(prompt::CUT_OFF);
        for entry in self.conversation.entries() {
            Event::Earlier { entry: Cow::Borrowed(entry) }.record(self.host)?;
            match entry {
                Entry::Mail { through, .. } => self.inbox.keep(*through),
                Entry::Reply(_) => _ = self.inbox.take_receipt(),
                _ => {}
            }
        }
        for call in self.conversation.unanswered_calls() {
            self.add(Entry::Result(ToolResult::of(&call, Err(prompt::RESULT_UNKNOWN.into()))))?;
        }
        let may_have_done_more = !history.is_whole && self.tools.specs().any(|tool| !tool.only_reads);
        // A round's prompt says how the last one ended.
        if may_have_done_more && !self.settings.has_rounds && self.conversation.answer().is_none() {
            self.add(Entry::Note { text: prompt::INTERRUPTED.into() })?;
        }
        Ok(())
    }

    async fn converse(&mut self) -> Result<String, Fault> {
        let mut corrections = 0;
        loop {
            if let Some(answer) = self.conversation.answer() {
                let Some(text) = self.host.objection(&answer, corrections) else { return Ok(answer) };
                corrections += 1;
                self.add(Entry::Note { text })?;
            }
            self.use_tools().await?;
            if self.is_nearly_full() {
                self.compact().await?;
            }
            if let Some(text) = self.inbox.take(self.host.mail(self.inbox.mark()).await) {
                self.add(Entry::Mail { text, through: self.inbox.mark() })?;
            }
            match self.ask().await {
                Ok(completion) => {
                    self.take(completion)?;
                    if let Some(through) = self.inbox.take_receipt() {
                        self.host.seen(through).await;
                    }
                }
                Err(fault) if fault.remedy != Remedy::Compact => return Err(fault),
                Err(fault) if self.conversation.replies() == 0 => {
                    return Err(Fault::fatal(format!(
                        "the prompt is too long for the model: {}",
                        fault.message
                    )));
                }
                Err(_) => self.compact().await?,
            }
        }
    }

    fn add(&mut self, entry: Entry) -> io::Result<()> {
        Event::Entry(Cow::Borrowed(&entry)).record(self.host)?;
        self.conversation
            .show_results(&entry, |tool, arguments, output| self.host.note(tool, arguments, output));
        self.conversation.push(entry);
        Ok(())
    }

    async fn ask(&mut self) -> Result<Completion, Fault> {
        let question = Question {
            system: &self.settings.system,
            messages: &self.conversation.messages(&self.settings.task),
            tools: &self.tools.specs().collect::<Vec<_>>(),
            cache_key: Some(&self.cache_key),
            standing: self.inbox.standing(),
        };
        self.client.ask(&question).await
    }

    /// Only a whole reply joins the conversation, so half a tool call never runs.
    fn take(&mut self, Completion { reply, stop }: Completion) -> Result<(), Fault> {
        let (flaw, advice) = match stop {
            Stop::Refused => {
                let words = reply.text();
                let colon = if words.is_empty() { "" } else { ": " };
                return Err(Fault::fatal(format!("the model refused{colon}{}", clip(&words, 500))));
            }
            Stop::CutOff => ("was cut off by the output limit", prompt::CUT_OFF),
            Stop::Finished if reply.calls().next().is_none() && reply.text().is_empty() => {
                ("was empty", prompt::EMPTY)
            }
            Stop::Finished => {
                self.useless_replies = 0;
                return Ok(self.add(Entry::Reply(reply))?);
            }
        };
        self.useless_replies += 1;
        if self.useless_replies == USELESS_REPLIES {
            return Err(Fault::fatal(format!(
                "the model gave no answer in {USELESS_REPLIES} tries; its reply {flaw}"
            )));
        }
        Ok(self.add(Entry::Note { text: advice.into() })?)
    }

    /// Neighbouring calls that only read run together. Any other runs alone, in its turn.
    async fn use_tools(&mut self) -> io::Result<()> {
        let (tools, calls) = (self.tools, self.conversation.unanswered_calls());
        let batches: Vec<_> =
            calls.chunk_by(|one, next| tools.only_reads(one) && tools.only_reads(next)).collect();
        for batch in batches {
            let runs: Vec<_> = batch.iter().map(|call| tools.run(call, self.result_bytes)).collect();
            let mut results = futures::stream::iter(runs).buffered(CALLS_AT_ONCE);
            while let Some(result) = results.next().await {
                self.add(Entry::Result(result))?;
            }
        }
        Ok(())
    }

    fn is_nearly_full(&self) -> bool {
        let Settings { system, task, .. } = self.settings;
        let tokens = self.conversation.tokens(system.len() + task.len());
        // Where the task itself takes nearly all the room, a summary gains nothing.
        let is_worth_it = |window| self.conversation.bytes() / BYTES_PER_TOKEN > window / 10;
        let percent = self.settings.tuning.compaction_percent();
        self.conversation.replies() > 0
            && self
                .settings
                .window()
                .is_some_and(|window| tokens > window * percent / 100 && is_worth_it(window))
    }

    async fn compact(&mut self) -> Result<(), Fault> {
        // When a single step fills the context, the next must take less, or this would never end.
        if self.conversation.replies() == 1 {
            if self.result_bytes == LEAST_RESULT_BYTES {
                return Err(Fault::fatal("the model's context is too small: a single step fills it"));
            }
            self.result_bytes = LEAST_RESULT_BYTES.max(self.result_bytes / 2);
        }
        let room = self.settings.window().map_or(usize::MAX, |tokens| tokens / 5 * 4 * BYTES_PER_TOKEN);
        let text =
            compaction::summarise(&mut self.client, &self.settings.task, &self.conversation, room).await?;
        Ok(self.add(Entry::Summary { text })?)
    }
}
