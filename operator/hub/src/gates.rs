//! The gates at which a run waits for a person.

use std::io;

use agentflow_crds::Approval;
use agentflow_plan::{NodeIx, Role};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{HUB, Run, Running};

/// A longer question is cut.
const QUESTION_BYTES: u64 = 1 << 20;

/// How long a fan-out waits for another run's findings.
const LISTER_PATIENCE: SignedDuration = SignedDuration::from_hours(24);

/// A gate that waits for an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    /// Its node.
    pub node: String,
    /// How often it has asked.
    pub attempt: u32,
    /// Its rendered prompt.
    pub question: String,
    /// When it fails for want of an answer.
    pub deadline: Timestamp,
    /// The key of the annotation that answers it.
    pub annotation: String,
}

impl Gate {
    /// For a status, which is all that someone with only `kubectl` has.
    pub fn brief(&self) -> String {
        let question = self.question.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let Self { node, deadline, annotation, .. } = self;
        format!(
            "`{node}` asks, until {deadline:.0}: {question:.200} (`approve` answers, as does the annotation {annotation}=approve or reject)"
        )
    }
}

impl Run {
    /// The nodes that wait for an answer.
    pub fn waiting_gates(&self) -> Vec<NodeIx> {
        let state = self.state();
        let own = state.running.iter().filter(|(_, running)| running.worker == HUB);
        own.map(|(node, _)| *node).filter(|node| self.graph.role(*node) == Role::Gate).collect()
    }

    /// What a node asks, if it is a gate that waits.
    pub fn gate(&self, node: NodeIx) -> io::Result<Option<Gate>> {
        let running =
            self.state().running.get(&node).filter(|_| self.graph.role(node) == Role::Gate).cloned();
        let Some(running) = running else { return Ok(None) };
        let id = self.graph.id(node).into_owned();
        Ok(Some(Gate {
            annotation: Approval::annotation(&self.id.to_string(), &id, running.attempt),
            node: id,
            attempt: running.attempt,
            deadline: self.timeout_of(node, &running),
            question: running.question.into_excerpt(&self.dir).head(QUESTION_BYTES).text()?,
        }))
    }

    /// When a running attempt has had its `timeoutSeconds`.
    pub fn timeout_of(&self, node: NodeIx, running: &Running) -> Timestamp {
        let timeout = match self.graph.role(node) {
            Role::Lister => LISTER_PATIENCE,
            _ => SignedDuration::from_secs(self.graph.task(node).timeout_seconds.into()),
        };
        running
            .since
            .checked_add(timeout)
            .ok()
            .and_then(|due| self.state().put_off(node, due))
            .unwrap_or(Timestamp::MAX)
    }
}
