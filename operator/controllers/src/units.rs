//! A run's nodes as Units.

use std::io;
use std::sync::Arc;

use agentflow_crds::{Kind, ObjectMeta, Resource, Settings, Spend, Status, Templated, Unit, UnitSpec};
use agentflow_hub::{Run, RunId};
use agentflow_plan::{NodeIx, NodeStatus, Role};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::status::{complete, time};

const PREVIEW_BYTES: u64 = 256;
/// With a run's tag and a node's index, a name stays within 63 characters.
const NAME_PART_BYTES: usize = 23;

/// The Units of one run. Each is made from the journal when it is asked for.
#[derive(Clone, Debug)]
pub struct Units {
    /// The object that the run belongs to. A Unit has no Units.
    pub owner: Arc<Resource>,
    /// The run.
    pub run: Arc<Run>,
}

impl Units {
    /// The label that holds the Pipeline's name.
    pub const PIPELINE_LABEL: &str = "agentflow.dev/pipeline";
    /// The label that holds the Agentiflow's name.
    const FLOW_LABEL: &str = "agentflow.dev/agentiflow";
    /// The label that holds the run's id.
    pub const RUN_LABEL: &str = "agentflow.dev/run";

    /// A valid name that no other node of any run has.
    pub fn name(&self, node: NodeIx) -> String {
        Self::child_name(&self.owner, &self.run.id, &self.run.graph.id(node), node.index())
    }

    /// A valid name for something of a run that `label` describes and `number` tells apart.
    pub fn child_name(owner: &Resource, run: &RunId, label: &str, number: usize) -> String {
        let tag = hex::encode(&Sha256::digest(run.to_string())[..3]);
        let parts = [Self::name_part(owner.name()), Self::name_part(label), tag, number.to_string()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
    }

    /// What `text` contributes to a name.
    pub fn name_part(text: &str) -> String {
        let safe = text.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
        safe.take(NAME_PART_BYTES).collect::<String>().trim_matches('-').into()
    }

    /// The node whose Unit has this name.
    pub fn find(&self, name: &str) -> Option<NodeIx> {
        self.run.graph.node(Self::index_in(name)?).filter(|node| self.name(*node) == name)
    }

    /// The index of the node that a Unit's name stands for.
    pub fn index_in(name: &str) -> Option<usize> {
        name.rsplit('-').next()?.parse().ok()
    }

    /// The label that holds the name of an owner of this kind.
    pub fn owner_label(kind: Kind) -> &'static str {
        if kind == Kind::Agentiflow { Self::FLOW_LABEL } else { Self::PIPELINE_LABEL }
    }

    pub(crate) fn metadata(&self, name: String, created: Timestamp) -> ObjectMeta {
        let owner = Self::owner_label(self.owner.kind());
        let labels = [(owner, self.owner.name().into()), (Self::RUN_LABEL, self.run.id.to_string())];
        ObjectMeta {
            name: Some(name),
            namespace: self.owner.meta().namespace.clone(),
            labels: Some(labels.map(|(key, value)| (key.to_owned(), value)).into()),
            owner_references: Some(vec![self.owner.as_owner()]),
            creation_timestamp: Some(time(created)),
            ..ObjectMeta::default()
        }
    }

    /// A node's Unit, which exists from when the node is ready to run or is known never to be.
    pub fn get(&self, node: NodeIx) -> io::Result<Option<Unit>> {
        let (unborn, run_started) = {
            let state = self.run.state();
            (
                state.progress.status(node) == NodeStatus::Pending && state.progress.attempts(node) == 0,
                state.started_at,
            )
        };
        if unborn || self.owner.kind() == Kind::Unit {
            return Ok(None);
        }
        let (task, status) = (self.run.graph.task(node), status(&self.run, node)?);
        let changed_at =
            status.finished_at.as_ref().or(status.started_at.as_ref()).map_or(run_started, |at| at.0);
        let workflow = self.run.graph.graft_of(node).filter(|graft| self.shows(graft));
        let pipeline = workflow.map(|graft| (Self::PIPELINE_LABEL.into(), self.workflow_name(graft)));
        let mut metadata = self.metadata(self.name(node), run_started);
        metadata.labels.get_or_insert_default().extend(pipeline);
        Ok(Some(Unit {
            metadata,
            spec: UnitSpec {
                id: Some(self.run.graph.id(node).into()),
                settings: Settings {
                    agent: Some(Templated::Value(task.agent))
                        .filter(|_| self.run.graph.role(node) != Role::Lister),
                    model: task.model.clone(),
                    ..Settings::default()
                },
                ..UnitSpec::default()
            },
            status: Some(complete(status, Some(1), &[], changed_at)),
        }))
    }
}

pub(crate) fn status(run: &Run, node: NodeIx) -> io::Result<Status> {
    let (phase, attempts) = {
        let progress = &run.state().progress;
        (progress.status(node).phase(), progress.attempts(node))
    };
    let mut status =
        Status { phase, run: Some(run.id.to_string()), attempts: Some(attempts), ..Status::default() };
    status.message = run.state().progress.ask(node, agentflow_plan::Progress::why_skipped);
    if let Some(gate) = run.gate(node)? {
        (status.reason, status.message) =
            (Some(agentflow_crds::Reason::AwaitingApproval), Some(gate.brief()));
    }
    let Some(attempt) = run.current(node)? else { return Ok(status) };
    status.started_at = Some(time(attempt.started_at));
    status.auth.extend(attempt.billing);
    if phase.is_terminal() {
        status.spend = run.ledger.spend_of(node).or(attempt.billing.map(|_| Spend::NONE));
        status.spend_summary = status.spend.map(|spend| spend.summary(&run.caps(node).node, &status.auth));
        status.finished_at = attempt.finished_at.map(time);
        status.output = attempt.output().map(|output| output.head(PREVIEW_BYTES).text()).transpose()?;
        status.exit_code = attempt.outcome.exit_code;
        (status.reason, status.message) =
            attempt.outcome.failure.map(|failure| (failure.reason, failure.message)).unzip();
        if attempt.cached {
            status.message = Some("taken from the cache".into());
        }
    }
    Ok(status)
}
