//! What a run's nodes need to file findings, beyond what a fleet gives them.

use std::collections::BTreeSet;
use std::io;

use agentflow_crds::flow::Tool;
use agentflow_evidence::{Event as EvidenceEvent, Evidence};
use agentflow_fleet::{Event, Reply, lifted};
use agentflow_link::fleet::{Caller, Denial, Facts, Member};
use agentflow_plan::NodeIx;
use serde_json::Value;

use super::history::History;
use crate::Run;

impl Run {
    /// What the worker must know of a node that is in a fleet, or that files findings.
    pub fn member(&self, node: NodeIx) -> Option<Member> {
        let state = self.state();
        match &state.fleet {
            Some(fleet) => fleet.member(&self.graph, node),
            None => state.evidence().filter(|_| self.graph.task(node).files_findings()).map(Evidence::member),
        }
    }

    /// Whether a node's reviewer has yet to say which of the [watched](Self::watched) files are missing.
    pub fn has_to_look(&self, node: NodeIx) -> bool {
        self.state().evidence().is_some_and(|evidence| !evidence.has_looked(&self.caller(node)))
    }

    /// The files that have open findings from earlier runs.
    pub fn watched(&self) -> io::Result<Vec<String>> {
        let baseline = History::of(self).baseline()?;
        let files = baseline.open.iter().filter_map(|known| known.tracked.finding().file_path.clone());
        Ok(Vec::from_iter(files.collect::<BTreeSet<_>>()))
    }

    /// Runs a tool for a Pipeline's node.
    pub fn call_tool(
        &self,
        node: NodeIx,
        name: &str,
        arguments: &Value,
        facts: &Facts,
    ) -> Result<(Vec<Event>, Reply), Denial> {
        let state = self.state();
        let evidence = state.evidence().filter(|_| self.graph.task(node).files_findings());
        let tool = Tool::called(name).filter(|tool| Tool::OF_WORKFLOWS.contains(tool));
        let (evidence, tool) = evidence.zip(tool).ok_or_else(|| format!("you have no tool `{name}`"))?;
        let effect =
            evidence.call(&self.caller(node), tool, arguments, facts, &|at| self.evidence_event(at))?;
        Ok(lifted(effect, Event::Evidence))
    }

    /// What to record of a node that has succeeded. Only a script is believed about what it has `reviewed`.
    pub fn checked(&self, node: NodeIx, mut reviewed: Vec<String>, missing: Vec<String>) -> Event {
        let task = self.graph.task(node);
        reviewed.retain(|_| task.files_findings() && !task.agent.calls_model());
        Event::Evidence(EvidenceEvent::Checked { reviewed, missing, by: self.caller(node) })
    }

    pub(super) fn caller(&self, node: NodeIx) -> Caller {
        match &self.state().fleet {
            Some(fleet) => fleet.identity(&self.graph, node).caller,
            None => agentflow_fleet::caller(&self.graph, node, self.graph.declared(node).id.clone(), ""),
        }
    }

    /// The event of evidence at this place in the journal.
    pub(super) fn evidence_event(&self, place: u64) -> io::Result<EvidenceEvent> {
        match self.fleet_event(place)? {
            Event::Evidence(event) => Ok(event),
            _ => Err(crate::replay::changed()),
        }
    }
}
