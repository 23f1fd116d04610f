//! The status of a triggered object: that of its newest run, and where the trigger stands.

use agentflow_crds::{Phase, Reason, Status, TriggerStatus};
use agentflow_triggers::Stage;

use super::Supervisor;
use crate::creation::Obstacle;
use crate::reconcile::is_loss;
use crate::status::{self, time};
use crate::{Launcher, Store, briefly};

impl<S: Store, L: Launcher> Supervisor<'_, S, L> {
    pub(super) async fn status_of_newest(&self) -> Status {
        let (runs, id, object) =
            (self.owner.shared.runs.clone(), self.owner.latest.clone(), self.owner.object.clone());
        if id.sequence == 0 {
            return self.owner.without_run(Phase::Pending, Reason::Idle, "waiting for its trigger".into());
        }
        let opened = briefly(move || runs.take_over(&id).map(|run| status::of_run(&run, &object))).await;
        match opened {
            Ok(status) => status,
            // An earlier controller may have begun to remove its runs, and a disk may fail for a moment.
            Err(error) if self.owner.is_deleted() || !is_loss(&error) => self.owner.status.current(),
            Err(error) => self.owner.without_run(Phase::Failed, Reason::StateLost, error.to_string()),
        }
    }

    fn trigger_status(&self) -> TriggerStatus {
        let count =
            |stages: &[Stage]| self.agenda.runs.values().filter(|it| stages.contains(&it.stage)).count();
        let (webhook, closed) = match self.webhook_address() {
            Some(Ok(address)) => (Some(address), None),
            address => (None, address.and_then(Result::err)),
        };
        let obstacle =
            self.obstacle.as_ref().map(|(Obstacle::Invalid(it) | Obstacle::Missing(it))| it.clone());
        // Its runs cannot do without what this one waits for.
        let missing = Some(self.newest.borrow()).filter(|it| it.reason == Some(Reason::MissingReference));
        TriggerStatus {
            active: count(&[Stage::Live, Stage::Ended]),
            queued: self.agenda.queued() + count(&[Stage::Starting]),
            last_tick: self.agenda.last_tick.map(time),
            next_tick: self.next_tick().filter(|_| self.ready_since.is_some()).map(time),
            webhook,
            last_skip: self.agenda.last_skip.clone(),
            fault: obstacle
                .or(closed)
                .or_else(|| self.faults.values().next().cloned())
                .or_else(|| missing?.message.clone()),
        }
    }

    pub(super) fn show(&mut self) {
        let (trigger, mut status) = (self.trigger_status(), self.newest.borrow_and_update().clone());
        let has_ended = status.phase.is_terminal() || status.run.is_none();
        let (phase, why) = match &self.obstacle {
            _ if trigger.active > 0 && !has_ended => (status.phase, status.reason.zip(status.message.take())),
            _ if trigger.active > 0 => (Phase::Running, None),
            Some(Obstacle::Invalid(why)) => (Phase::Failed, Some((Reason::InvalidSpec, why.clone()))),
            Some(Obstacle::Missing(what)) => (Phase::Pending, Some((Reason::MissingReference, what.clone()))),
            None if self.is_suspended() => {
                (status.phase, Some((Reason::Suspended, "`suspend` holds the trigger".into())))
            }
            None if trigger.queued > 0 => (Phase::Pending, None),
            None => (
                status.phase,
                status.reason.map(|reason| (reason, status.message.take().unwrap_or_default())),
            ),
        };
        let (reason, message) = why.unzip();
        self.owner.conclude(Status { phase, reason, message, trigger: Some(trigger.into()), ..status });
    }

    /// Leaves the object as one that never had a trigger would be.
    pub(super) fn hand_back(&mut self) {
        if self.owner.is_deleted() {
            self.owner.latest.sequence = self.owner.latest.sequence.max(self.agenda.sequence);
        } else {
            let newest = self.newest.borrow().clone();
            self.owner.status.set(&self.owner.object, Status { request: None, ..newest });
        }
    }
}
