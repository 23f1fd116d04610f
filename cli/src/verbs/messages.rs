//! `send`, `messages` and `participants`.

use std::collections::HashSet;
use std::io::{self, Write};

use agentflow_console::streaming::json_lines;
use agentflow_console::{Backend, Heard, Participant, Reading, View};
use agentflow_crds::Key;
use agentflow_crds::flow::OperatorMessage;
use agentflow_space::{Event, Kind, MAX_BODY_BYTES, Message};
use anyhow::{Result, bail};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures::TryStreamExt;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::runs::WhichRun;
use super::steer::say;
use super::wait::{answered, persist};
use super::{Verbs, fresh_token};
use crate::args::{Detail, Flow, Output};
use crate::exit::refuse;
use crate::terminal::stdout;
use crate::view;

#[derive(Args)]
pub(crate) struct Sending {
    #[command(flatten)]
    flow: Flow,
    /// What to say
    text: String,
    /// A participant such as reviewer#1, role:AGENT, or broadcast
    #[arg(long, value_name = "ADDRESS", default_value = "lead")]
    to: String,
    /// Mark it as urgent, which ends the lead's round early
    #[arg(long, alias = "urgent")]
    now: bool,
}

#[derive(Args)]
pub(crate) struct Messages {
    #[command(flatten)]
    flow: Flow,
    /// Go on until the run has ended
    #[arg(short, long)]
    follow: bool,
    /// Only messages of these kinds, with commas between them
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(Kind::NAMES).try_map(|it| it.parse::<Kind>()))]
    kind: Vec<Kind>,
    #[command(flatten)]
    output: Output,
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn send(&self, sending: Sending) -> Result<()> {
        let Sending { flow, text: body, to, now: urgent } = sending;
        let key = self.flow_key(&flow.name).await?;
        say(&key, &self.deliver(&key, &flow.which, to, body, urgent).await?)
    }

    /// Returns who got it, for people.
    pub(super) async fn deliver(
        &self,
        key: &Key,
        which: &WhichRun,
        to: String,
        body: String,
        urgent: bool,
    ) -> Result<String> {
        if body.trim().is_empty() || body.len() > MAX_BODY_BYTES {
            return Err(refuse(format!("a message has some text, of at most {MAX_BODY_BYTES} bytes")));
        }
        let status = self.taken_up(key).await?.status;
        if status.readable_run().is_none() || status.phase.is_terminal() {
            bail!("{key} is not running, so it takes no messages: its phase is {}", status.phase);
        }
        let run = &self.run_of(key, which).await?;
        // Ids sort in the order of sending.
        let id = format!("{:013}-{}", Timestamp::now().as_millisecond(), fresh_token());
        let annotation = format!("{}{id}", OperatorMessage::PREFIX);
        let value = serde_json::to_string(&OperatorMessage { run: Some(run.into()), to, body, urgent })?;
        self.backend.annotate(key, &annotation, Some(&value)).await?;

        let (reading, mut logged) =
            (Reading { view: View::Delivery, message: Some(id), ..Reading::default() }, None);
        let delivery = self.each_line(key, run, reading, |message: Message| {
            logged = Some(message);
            Ok(None)
        });
        let waited = answered(key, delivery).await;
        let removed = self.backend.annotate(key, &annotation, None).await;
        waited?;
        let done = match logged {
            None => bail!("{key} ended before it took the message"),
            Some(Message { undelivered: Some(reason), to, .. }) => {
                bail!(
                    "nobody got the message to {} ({reason}): {}",
                    to.unwrap_or_default(),
                    reason.explanation()
                )
            }
            Some(message) if message.recipients.is_empty() => "logged the message".into(),
            Some(message) => format!("delivered the message to {}", message.recipients.join(", ")),
        };
        Ok(removed.map(|()| done)?)
    }

    pub(super) async fn messages(&self, asked: Messages) -> Result<()> {
        let (key, run) = self.flow_run(&asked.flow).await?;
        let (mut out, mut shown) = (stdout(), HashSet::new());
        let reading = Reading { view: View::Messages, follow: asked.follow, ..Reading::default() };
        let print = |mut heard: Heard| {
            let is_wanted = match &mut heard.event {
                _ if asked.kind.is_empty() => true,
                Event::Message(message) => {
                    asked.kind.contains(&message.kind) && shown.insert(message.id.clone())
                }
                Event::Seen { messages, .. } => {
                    messages.retain(|id| shown.contains(id));
                    !messages.is_empty()
                }
                Event::Retracted { id, .. } => shown.contains(id),
                _ => false,
            };
            match asked.output.detail {
                _ if !is_wanted => {}
                Detail::Json => writeln!(out, "{}", serde_json::to_string(&heard)?)?,
                Detail::Summary => writeln!(out, "{}", view::heard(&heard))?,
            }
            out.flush().map(|()| Some(heard.place))
        };
        self.each_line(&key, &run, reading, print).await
    }

    pub(super) async fn participants(&self, flow: &Flow, detail: Detail) -> Result<()> {
        let (key, run) = self.flow_run(flow).await?;
        let reading = Reading { view: View::Participants, ..Reading::default() };
        let all: Vec<Participant> =
            json_lines(self.backend.read(&key, &run, &reading).await?).try_collect().await?;
        let text = match detail {
            Detail::Json => serde_json::to_string_pretty(&serde_json::json!({"items": all}))?,
            Detail::Summary => view::participants(&all),
        };
        let mut out = stdout();
        writeln!(out, "{text}")?;
        Ok(out.flush()?)
    }

    /// Reads a view through restarts of the hub, each time going on after the last place that `take` has returned.
    pub(super) async fn each_line<T: DeserializeOwned + Send + 'static>(
        &self,
        key: &Key,
        run: &str,
        mut reading: Reading,
        mut take: impl FnMut(T) -> io::Result<Option<u64>>,
    ) -> Result<()> {
        let read = persist(async || {
            let mut lines = json_lines(self.backend.read(key, run, &reading).await?);
            while let Some(line) = lines.try_next().await? {
                reading.after = take(line)?.and_then(|place| place.try_into().ok()).or(reading.after);
            }
            Ok(())
        });
        Ok(read.await?)
    }
}
