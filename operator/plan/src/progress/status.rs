//! Where nodes stand.

use agentflow_crds::{Counts, Phase};
use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};

/// Where one node stands, as templates and results name it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, EnumCount, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeStatus {
    /// Waits for its dependencies.
    #[default]
    Pending,
    /// Waits for a slot.
    Queued,
    /// A periodic node between two ticks, or a lead between two rounds.
    Ready,
    /// An attempt is at work.
    Running,
    /// Waits for its next attempt, and keeps its slot.
    Retrying,
    /// Ended well.
    Completed,
    /// Ended badly, with no retry left.
    Failed,
    /// Will not run, because of another node.
    Skipped,
    /// Stopped by request.
    Cancelled,
}

impl NodeStatus {
    /// Its name in templates.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The phase of the node's Unit.
    pub fn phase(self) -> Phase {
        match self {
            Self::Pending | Self::Queued => Phase::Pending,
            Self::Ready | Self::Running | Self::Retrying => Phase::Running,
            Self::Completed => Phase::Completed,
            Self::Failed => Phase::Failed,
            Self::Skipped => Phase::Skipped,
            Self::Cancelled => Phase::Cancelled,
        }
    }
}

/// How many nodes have each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([u32; NodeStatus::COUNT]);

impl FromIterator<NodeStatus> for Tally {
    fn from_iter<I: IntoIterator<Item = NodeStatus>>(statuses: I) -> Self {
        let mut tally = Self::default();
        statuses.into_iter().for_each(|status| tally.0[status as usize] += 1);
        tally
    }
}

impl Tally {
    pub(super) fn shift(&mut self, from: NodeStatus, to: NodeStatus) {
        self.0[from as usize] -= 1;
        self.0[to as usize] += 1;
    }

    /// Replaces a part of the whole.
    pub(super) fn replace(&mut self, old: &Self, new: &Self) {
        for (count, (old, new)) in self.0.iter_mut().zip(old.0.iter().zip(new.0)) {
            *count = *count + new - old;
        }
    }

    /// How many are at work, or between two attempts.
    pub fn busy(&self) -> u32 {
        self.of(NodeStatus::Running) + self.of(NodeStatus::Retrying)
    }

    /// How many have `status`.
    pub fn of(&self, status: NodeStatus) -> u32 {
        self.0[status as usize]
    }

    /// The same by phase.
    pub fn counts(&self) -> Counts {
        let of =
            |phase| NodeStatus::VARIANTS.iter().filter(|it| it.phase() == phase).map(|it| self.of(*it)).sum();
        Counts {
            total: self.0.iter().sum(),
            pending: of(Phase::Pending),
            running: of(Phase::Running),
            completed: of(Phase::Completed),
            failed: of(Phase::Failed),
            skipped: of(Phase::Skipped),
            cancelled: of(Phase::Cancelled),
        }
    }
}
