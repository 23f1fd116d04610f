//! One attempt, as its readers see it.

use std::io;

use agentflow_agents::TraceEvent;
use agentflow_crds::{Agent, Billing};
use agentflow_link::{Outcome, Stream};
use agentflow_plan::NodeIx;
use jiff::Timestamp;

use crate::Excerpt;

/// One attempt, running or ended.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// Its node.
    pub node: NodeIx,
    /// From 1.
    pub number: u32,
    /// How its model calls were paid for.
    pub billing: Option<Billing>,
    /// When it was launched.
    pub started_at: Timestamp,
    /// When it ended.
    pub finished_at: Option<Timestamp>,
    /// Empty while it runs.
    pub outcome: Outcome,
    /// Whether it was taken from the cache.
    pub cached: bool,
    pub(crate) streams: [Excerpt; Stream::ALL.len()],
}

impl Attempt {
    /// What it wrote.
    pub fn stream(&self, stream: Stream) -> &Excerpt {
        &self.streams[stream as usize]
    }

    /// The node's output.
    pub fn output(&self) -> Option<Excerpt> {
        self.outcome.output.map(|output| self.stream(output.stream).head(output.bytes))
    }

    /// The changes in its private copy.
    pub fn diff(&self) -> Option<Excerpt> {
        self.outcome.has_diff.then(|| self.stream(Stream::Diff).clone())
    }

    /// An agent's answer or a script's output, on one line, if that is JSON.
    pub fn json(&self) -> io::Result<Option<String>> {
        let answer = Some(self.stream(Stream::Answer).clone()).filter(|answer| !answer.is_empty());
        let answer = answer.or_else(|| self.output()).filter(|it| it.len() <= agentflow_crds::MAX_JSON_BYTES);
        let answer = answer.unwrap_or_default().read()?;
        let parsed = agentflow_crds::parse_answer::<&serde_json::value::RawValue>(&answer).ok();
        Ok(parsed.map(|json| json.get().replace(['\r', '\n'], "")))
    }

    /// How long it took, or has taken by now.
    pub fn seconds(&self) -> f64 {
        self.finished_at.unwrap_or_else(Timestamp::now).duration_since(self.started_at).as_secs_f64().max(0.0)
    }

    /// Passes on the events in the whole lines of stdout after `offset`, and returns where those lines end.
    pub fn trace(
        &self,
        agent: Agent,
        offset: u64,
        mut visit: impl FnMut(TraceEvent) -> io::Result<()>,
    ) -> io::Result<u64> {
        let events = |line: &[u8]| agentflow_agents::trace(agent, line).into_iter().try_for_each(&mut visit);
        Ok(offset
            + self.stream(Stream::Stdout).after(offset).lines(
                u64::MAX,
                self.finished_at.is_some(),
                events,
            )?)
    }
}
