//! Reads an Agentiflow's run.

use std::io;

use agentflow_crds::Agent;
use agentflow_crds::flow::FlowStatus;
use agentflow_fleet::{ChildResult, Context, Event, Fleet, Used};
use agentflow_link::Stream;
use agentflow_plan::{Forest, Graft, NodeIx};
use jiff::Timestamp;

use crate::record::Record;
use crate::{Excerpt, Run};

/// How much of what a program said in earlier rounds its next one is handed.
const TRANSCRIPT_BYTES: u64 = 4 << 20;

impl Run {
    /// The event at this place in the journal.
    pub fn fleet_event(&self, place: u64) -> io::Result<Event> {
        let Record::Fleet { fleet, .. } = self.record_at(place)? else {
            return Err(crate::replay::changed());
        };
        Ok(*fleet)
    }

    /// Visits each event from this place on, with its place and time, and returns where the next will be.
    pub fn fleet_events(
        &self,
        from: u64,
        mut visit: impl FnMut(u64, Timestamp, Event) -> io::Result<()>,
    ) -> io::Result<u64> {
        self.records(from, |place, at, record| match record {
            Record::Fleet { fleet, .. } => visit(place, at, *fleet),
            _ => Ok(()),
        })
    }

    /// Empty for a Pipeline.
    pub fn flow_status(&self) -> FlowStatus {
        let state = self.state();
        state.fleet.as_ref().map(|fleet| fleet.status(&state.progress.tally().counts())).unwrap_or_default()
    }

    /// Looks at its fleet, if it has one, as things are at `now`.
    pub fn with_fleet<T>(&self, now: Timestamp, look: impl FnOnce(&Fleet, &Context<'_>) -> T) -> Option<T> {
        let state = self.state();
        let fleet = state.fleet.as_ref()?;
        let rounds = fleet.round_count() - u32::from(fleet.open_round().is_some());
        let used =
            Used { budgets: &state.budgets, spend: self.ledger.spend(), rounds, time: state.time_used(now) };
        let read = |place| self.fleet_event(place);
        Some(look(fleet, &Context { graph: &self.graph, progress: &state.progress, used, now, read: &read }))
    }

    /// The output of a graft's final nodes, up to `limit` bytes, and what all of its nodes used.
    pub fn child_result(&self, graft: &Graft, limit: u64) -> io::Result<ChildResult> {
        let mut result = ChildResult { tokens: Some(0), ..ChildResult::default() };
        let finals: Vec<_> = graft.nodes().filter(|node| graft.graph.is_final(graft.inner(*node))).collect();
        for node in graft.nodes().filter_map(|node| self.ledger.spend_of(node)) {
            result.tokens = result.tokens.zip(node.tokens).map(|(sum, more)| sum.saturating_add(more));
        }
        for node in &finals {
            let Some(output) = self.result(*node)?.and_then(|attempt| attempt.output()) else { continue };
            let room = limit.saturating_sub(result.output.len() as u64);
            result.is_cut |= output.len() > room;
            if finals.len() > 1 && room > 0 {
                result.output.extend(["\n## ", &graft.graph.id(graft.inner(*node)), "\n"]);
            }
            result.output += &output.head(room).text()?;
        }
        Ok(result)
    }

    /// What a node's next attempt continues from.
    pub fn conversation(&self, node: NodeIx) -> io::Result<Option<Excerpt>> {
        let is_builtin = self.graph.task(node).agent == Agent::Builtin;
        if self.graph.mission().is_none() || node != Forest::LEAD {
            return if is_builtin { self.interrupted(node) } else { Ok(None) };
        }
        let positions: Vec<_> = {
            let state = self.state();
            (0..state.history_len()).rev().filter(|position| state.past(*position).0 == node).collect()
        };
        let mut transcript = Vec::new();
        for position in positions {
            let stdout = self.past(position)?.stream(Stream::Stdout).clone();
            // Each of the built-in agent's streams holds all that came before it.
            if is_builtin && !stdout.is_empty() {
                return Ok(Some(stdout));
            }
            let room = TRANSCRIPT_BYTES.saturating_sub(transcript.len() as u64);
            if room > 0 && !stdout.is_empty() {
                transcript =
                    [stdout.tail(room).read().unwrap_or_default(), b"\n".into(), transcript].concat();
            }
        }
        Ok((!transcript.is_empty()).then(|| transcript.into()))
    }
}
