//! What has been said, in a form that every dialect can write.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Fewer than prose has, since it is safer to guess too many tokens.
pub(crate) const BYTES_PER_TOKEN: usize = 3;

/// One step of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Entry {
    Reply(Reply),
    Result(ToolResult),
    /// Words of ours, in the user's role.
    Note {
        text: String,
    },
    /// Opens a round of a conversation that has several.
    Prompt {
        text: String,
    },
    /// Messages from the fleet.
    Mail {
        text: String,
        /// The mark of the last.
        through: u64,
    },
    /// Stands for every entry before it.
    Summary {
        text: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub parts: Vec<Part>,
    /// The call's input and output together, if the server counted them.
    pub tokens: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Part {
    Text {
        text: String,
        /// Responses tells remarks from the answer, and wants to be told again.
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<String>,
    },
    Reasoning {
        text: String,
        /// What the dialect needs to send it back intact.
        native: Value,
    },
    Call(Call),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
    /// What its server wants back with it, such as Gemini's signature.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub extra: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolResult {
    pub id: String,
    pub name: String,
    pub output: String,
    pub failed: bool,
}

/// An [`Entry`] as a model gets it.
pub(crate) enum Message<'a> {
    User(Cow<'a, str>),
    Assistant(&'a Reply),
    Tool(&'a ToolResult),
}

/// What follows the task.
#[derive(Debug, Default)]
pub(crate) struct Conversation {
    entries: Vec<Entry>,
}

impl Conversation {
    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Takes back the last entry, if it is this note.
    pub(crate) fn retract(&mut self, note: &str) {
        self.entries.pop_if(|last| matches!(last, Entry::Note { text } if text == note));
    }

    pub(crate) fn push(&mut self, entry: Entry) {
        if matches!(entry, Entry::Summary { .. }) {
            self.entries.clear();
        }
        self.entries.push(entry);
    }

    /// Shows `note` the results that a model had before it as it wrote `next`, if a model wrote that.
    pub(crate) fn show_results(&self, next: &Entry, note: impl Fn(&str, &str, &str)) {
        let is_models = matches!(next, Entry::Reply(_) | Entry::Summary { .. });
        let Some((reply, later)) = self.last_reply().filter(|_| is_models) else { return };
        let results = later.iter().filter_map(|entry| match entry {
            Entry::Result(result) => Some(result),
            _ => None,
        });
        for (call, result) in reply.calls().zip(results) {
            note(&call.name, &call.arguments, &result.output);
        }
    }

    /// Adjacent texts of the user are joined, because some chat templates insist that roles take turns.
    pub(crate) fn messages<'a>(&'a self, task: &'a str) -> Vec<Message<'a>> {
        let has_prompts = self.entries.iter().any(|entry| matches!(entry, Entry::Prompt { .. }));
        let mut messages = if has_prompts { Vec::new() } else { vec![Message::User(task.into())] };
        for entry in &self.entries {
            let text: Cow<'_, str> = match entry {
                Entry::Reply(reply) => {
                    messages.push(Message::Assistant(reply));
                    continue;
                }
                Entry::Result(result) => {
                    messages.push(Message::Tool(result));
                    continue;
                }
                Entry::Note { text } | Entry::Prompt { text } | Entry::Mail { text, .. } => text.into(),
                Entry::Summary { text } => crate::prompt::after_compaction(text).into(),
            };
            match messages.last_mut() {
                Some(Message::User(earlier)) => earlier.to_mut().extend(["\n\n", &text]),
                _ => messages.push(Message::User(text)),
            }
        }
        messages
    }

    /// The last reply, and the entries after it.
    fn last_reply(&self) -> Option<(&Reply, &[Entry])> {
        self.entries.iter().enumerate().rev().find_map(|(index, entry)| match entry {
            Entry::Reply(reply) => Some((reply, &self.entries[index + 1..])),
            _ => None,
        })
    }

    /// Results come in the order of their calls.
    pub(crate) fn unanswered_calls(&self) -> Vec<Call> {
        let Some((reply, later)) = self.last_reply() else { return Vec::new() };
        let answered = later.iter().filter(|entry| matches!(entry, Entry::Result(_))).count();
        reply.calls().skip(answered).cloned().collect()
    }

    /// The final answer, once the model has given it.
    pub(crate) fn answer(&self) -> Option<String> {
        let (reply, later) = self.last_reply()?;
        (later.is_empty() && reply.calls().next().is_none()).then(|| reply.text())
    }

    pub(crate) fn replies(&self) -> usize {
        self.entries.iter().filter(|entry| matches!(entry, Entry::Reply(_))).count()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.entries.iter().map(Entry::bytes).sum()
    }

    /// A guess at the next call's input, of which `fixed_bytes` come before the entries.
    pub(crate) fn tokens(&self, fixed_bytes: usize) -> usize {
        match self.last_reply() {
            Some((Reply { tokens: Some(counted), .. }, later)) => {
                counted.saturating_add(later.iter().map(Entry::bytes).sum::<usize>() / BYTES_PER_TOKEN)
            }
            _ => (fixed_bytes + self.bytes()) / BYTES_PER_TOKEN,
        }
    }
}

impl Entry {
    fn bytes(&self) -> usize {
        let of_part = |part: &Part| match part {
            Part::Text { text, .. } | Part::Reasoning { text, .. } => text.len(),
            Part::Call(call) => call.arguments.len(),
        };
        match self {
            Self::Reply(reply) => reply.parts.iter().map(of_part).sum(),
            Self::Result(ToolResult { output: text, .. })
            | Self::Note { text }
            | Self::Prompt { text }
            | Self::Mail { text, .. }
            | Self::Summary { text } => text.len(),
        }
    }
}

impl Reply {
    pub(crate) fn calls(&self) -> impl Iterator<Item = &Call> {
        self.parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None })
    }

    /// Without what is marked as a remark along the way.
    pub(crate) fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text { text, phase } if phase.as_deref() != Some("commentary") => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

impl Call {
    pub(crate) fn parsed_arguments(&self) -> serde_json::Result<Map<String, Value>> {
        if self.arguments.trim().is_empty() { Ok(Map::new()) } else { serde_json::from_str(&self.arguments) }
    }

    /// Servers refuse a conversation that holds arguments which they cannot parse.
    pub(crate) fn valid_arguments(&self) -> &str {
        if serde_json::from_str::<Map<String, Value>>(&self.arguments).is_ok() {
            &self.arguments
        } else {
            "{}"
        }
    }
}

impl ToolResult {
    pub(crate) fn of(call: &Call, outcome: Result<String, String>) -> Self {
        let failed = outcome.is_err();
        let output = outcome.unwrap_or_else(|cause| format!("Error: {cause}"));
        let output = if output.trim().is_empty() { "(no output)".into() } else { output };
        Self { id: call.id.clone(), name: call.name.clone(), output, failed }
    }
}
