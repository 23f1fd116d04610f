//! The workflows that an Agentiflow has dispatched, as Pipelines. Like Units, they are views of its journal.

use std::io;

use agentflow_crds::{Budget, Counts, Kind, Phase, Pipeline, PipelineSpec, Reason, Resource, Spend, Status};
use agentflow_plan::{Graft, NodeIx};

use crate::Units;
use crate::status::{complete, time};

/// A part of a run that an object shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Piece {
    /// A Pipeline shows the graft at this place.
    Workflow(usize),
    /// A Unit shows this node.
    Node(NodeIx),
}

impl Piece {
    /// The kind of its object, and the number that ends that object's name.
    pub fn place(self) -> (Kind, usize) {
        match self {
            Self::Workflow(index) => (Kind::Pipeline, index),
            Self::Node(node) => (Kind::Unit, node.index()),
        }
    }
}

impl Units {
    /// The annotation of a dispatched workflow's Pipeline that holds its handle, such as `deep-review#1`.
    const HANDLE: &str = "agentflow.dev/handle";

    /// What the run calls the node or the workflow that `object` shows.
    pub fn id_of(object: &Resource) -> Option<&String> {
        match object {
            Resource::Unit(unit) => unit.spec.id.as_ref(),
            _ => object.meta().annotations.as_ref()?.get(Self::HANDLE),
        }
    }

    /// What changes with `nodes`. A workflow comes once for each stretch of its nodes.
    pub fn pieces(&self, nodes: impl IntoIterator<Item = NodeIx>) -> impl Iterator<Item = Piece> {
        let mut last = None;
        nodes.into_iter().flat_map(move |node| {
            let graft = self.run.graph.graft_of(node).filter(|graft| self.shows(graft));
            let fresh = graft.map(|graft| graft.index).filter(|index| last.replace(*index) != Some(*index));
            fresh.map(Piece::Workflow).into_iter().chain([Piece::Node(node)])
        })
    }

    /// The piece whose object has this kind and name.
    pub fn piece(&self, kind: Kind, name: &str) -> Option<Piece> {
        if kind == Kind::Unit {
            return self.find(name).map(Piece::Node);
        }
        let graft = self.run.graph.graft_at(Self::index_in(name)?)?;
        let is_it = kind == Kind::Pipeline && self.shows(graft) && self.workflow_name(graft) == name;
        is_it.then_some(Piece::Workflow(graft.index))
    }

    /// The object of a piece, if it has one yet.
    pub fn object(&self, piece: Piece) -> io::Result<Option<Resource>> {
        match piece {
            Piece::Node(node) => Ok(self.get(node)?.map(|unit| Resource::Unit(unit.into()))),
            Piece::Workflow(index) => self.run.graph.graft_at(index).map(|it| self.pipeline(it)).transpose(),
        }
    }

    /// Whether a graft has a Pipeline of its own. A call has its node's Unit instead.
    pub(crate) fn shows(&self, graft: &Graft) -> bool {
        graft.is_workflow && self.run.graph.mission().is_some()
    }

    pub(crate) fn workflow_name(&self, graft: &Graft) -> String {
        Self::child_name(&self.owner, &self.run.id, &graft.name, graft.index)
    }

    fn pipeline(&self, graft: &Graft) -> io::Result<Resource> {
        let (status, run_started) = (self.workflow_status(graft)?, self.run.state().started_at);
        let created = status.started_at.as_ref().map_or(run_started, |at| at.0);
        let changed = status.finished_at.as_ref().map_or(created, |at| at.0);
        let mut metadata = self.metadata(self.workflow_name(graft), created);
        metadata.annotations = Some([(Self::HANDLE.into(), graft.name.clone())].into());
        let spec = PipelineSpec::clone(graft.graph.spec());
        let status = Some(complete(status, Some(1), &[], changed));
        Ok(Resource::Pipeline(Pipeline { metadata, spec, status }.into()))
    }

    fn workflow_status(&self, graft: &Graft) -> io::Result<Status> {
        let (mut counts, mut begun) = (Counts::default(), Vec::new());
        let state = self.run.state();
        for node in graft.nodes() {
            counts.add(state.progress.status(node).phase());
            begun.extend((state.progress.attempts(node) > 0).then_some(node));
        }
        let has_gone_well = state.progress.of_graft(graft.index).has_gone_well();
        drop(state);
        let (phase, reason) = match counts {
            _ if counts.pending == counts.total => (Phase::Pending, None),
            _ if has_gone_well => (Phase::Completed, None),
            _ if counts.pending + counts.running > 0 => (Phase::Running, None),
            Counts { failed: 1.., .. } => (Phase::Failed, Some(Reason::NodeFailed)),
            _ => (Phase::Cancelled, Some(Reason::Stopped)),
        };
        let spend = begun.iter().filter_map(|node| self.run.ledger.spend_of(*node)).reduce(Spend::plus);
        let mut status = Status {
            phase,
            reason,
            run: Some(self.run.id.to_string()),
            units: Some(counts),
            spend,
            spend_summary: spend.map(|spend| spend.summary(&Budget::default(), &[])),
            ..Status::default()
        };
        // Each attempt is a read of the journal, so all are read only once they have ended.
        for node in begun.into_iter().take(if phase.is_terminal() { usize::MAX } else { 1 }) {
            let Some(attempt) = self.run.current(node)? else { continue };
            status.started_at = status.started_at.into_iter().chain([time(attempt.started_at)]).min();
            status.finished_at =
                status.finished_at.max(attempt.finished_at.filter(|_| phase.is_terminal()).map(time));
            if let Some(failure) = attempt.outcome.failure.filter(|_| phase == Phase::Failed) {
                status
                    .message
                    .get_or_insert_with(|| format!("{}: {}", self.run.graph.id(node), failure.message));
            }
        }
        Ok(status)
    }
}
