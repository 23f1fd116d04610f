//! What a fleet's events mean for the nodes of its run.

use std::io;

use agentflow_crds::Phase;
use agentflow_evidence::Evidence;
use agentflow_fleet::{Event, Reply};
use agentflow_plan::{self as plan, Forest, Graph, NodeIx, NodeStatus};
use jiff::Timestamp;

use super::{State, find};
use crate::record::Answered;

/// No agent has more calls out at once.
const REMEMBERED_REPLIES: usize = 128;

/// As JSON, which takes a tenth of the memory.
#[derive(Clone, Debug)]
pub(super) struct KeptReply {
    json: Box<str>,
    waits: bool,
}

impl State {
    pub(super) fn apply_to_fleet(
        &mut self,
        graph: &Graph,
        event: &Event,
        at: Timestamp,
        place: u64,
    ) -> io::Result<()> {
        if let (None, Some(evidence), Event::Evidence(event)) = (&self.fleet, &mut self.filed, event) {
            evidence.apply(event, at, place);
            return Ok(());
        }
        let fleet = self.fleet.as_mut().ok_or_else(|| io::Error::other("the run is no Agentiflow's"))?;
        fleet.apply(graph, event, at, place).map_err(io::Error::other)?;
        match event {
            Event::Dispatched(_) => self.grow(),
            Event::RoundBegan { .. } | Event::LeadLost { .. } => self.put_lead(NodeStatus::Queued),
            Event::RoundEnded { .. } => self.put_lead(NodeStatus::Ready),
            Event::StopAsked { request } => self.request.absorb(request),
            Event::Concluded { .. } => self.progress.apply(plan::Event::Stop),
            _ => {}
        }
        Ok(())
    }

    /// Absent in a Pipeline whose nodes file no findings.
    pub fn evidence(&self) -> Option<&Evidence> {
        self.fleet.as_ref().map(|fleet| &fleet.evidence).or(self.filed.as_deref())
    }

    fn put_lead(&mut self, status: NodeStatus) {
        self.progress.apply(plan::Event::Put(Forest::LEAD, status));
    }

    /// The lead ends as its run does.
    pub(super) fn close_fleet(&mut self, phase: Phase) {
        self.put_lead(match phase {
            _ if self.progress.attempts(Forest::LEAD) == 0 => NodeStatus::Skipped,
            Phase::Completed => NodeStatus::Completed,
            Phase::Cancelled => NodeStatus::Cancelled,
            _ => NodeStatus::Failed,
        });
    }

    pub(super) fn remember(&mut self, graph: &Graph, call: &Answered) -> io::Result<()> {
        if let Some(running) = self.running.get_mut(&find(graph, &call.node)?) {
            let (json, waits) =
                (serde_json::to_string(&call.reply)?.into(), matches!(call.reply, Reply::Waits(_)));
            running.replies.insert(call.number, KeptReply { json, waits });
            if running.replies.len() > REMEMBERED_REPLIES {
                running.replies.extract_if(.., |_, reply| !reply.waits).next();
            }
        }
        Ok(())
    }

    /// What a running attempt's request with this number has already come to.
    pub fn reply_to(&self, node: NodeIx, number: u64) -> Option<Reply> {
        serde_json::from_str(&self.running.get(&node)?.replies.get(&number)?.json).ok()
    }

    /// Whether everything at work is being ended.
    pub fn is_stopping(&self) -> bool {
        self.stop.is_some() || self.fleet.as_ref().is_some_and(|fleet| fleet.stop_reason.is_some())
    }
}
