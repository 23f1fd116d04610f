//! Works out a status, and writes it without holding up the run.

use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{
    Condition, ConditionType, Key, Kind, Phase, Reason, Request, Resource, Status, Time, TriggerStatus,
};
use agentflow_hub::{Run, machine};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::{Store, units};

/// Counts and spend are written at most this often.
const COUNTS_PAUSE: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Keeps an object small whatever went wrong.
const MAX_MESSAGE_BYTES: usize = 4096;

/// To the second, as stores keep it.
pub(crate) fn time(at: Timestamp) -> Time {
    Time(Timestamp::from_second(at.as_second()).unwrap_or(at))
}

pub(crate) fn of_run(run: &Run, object: &Resource) -> Status {
    let state = run.state();
    let counts = state.progress.tally().counts();
    let mut status = Status {
        phase: if counts.pending == counts.total && state.history_len() == 0 {
            Phase::Pending
        } else {
            Phase::Running
        },
        run: Some(run.id.to_string()),
        request: Some(state.request.token()),
        units: Some(counts),
        spend: Some(run.ledger.spend()),
        assumed_spend: run.ledger.assumed(),
        spend_summary: Some(run.spend_summary()),
        budget_warning: run.ledger.warning(),
        auth: state.billing.iter().copied().collect(),
        optimization: run.optimization().map(Box::new),
        flow: run.flow_status(),
        commit: state.commit.clone(),
        started_at: Some(time(state.started_at)),
        ..Status::default()
    };
    let Some((ending, at)) = state.ended.clone() else { return status };
    (status.phase, status.reason, status.message) = (ending.phase, ending.reason, ending.message);
    status.finished_at = Some(time(at));
    let only_node = run.graph.nodes().next().filter(|_| object.kind() == Kind::Unit);
    if let Some(Ok(node)) = only_node.map(|node| units::status(run, node)) {
        (status.attempts, status.exit_code, status.output) = (node.attempts, node.exit_code, node.output);
        status.reason = node.reason.or(status.reason);
    }
    status
}

/// The status of an object whose spec a store could not even read. `stub` stands in for it.
pub fn unreadable(stub: &Resource, message: String) -> Status {
    let earlier = stub.status().cloned().unwrap_or_default();
    let status = Status {
        phase: Phase::Failed,
        reason: Some(Reason::InvalidSpec),
        run: earlier.run,
        trigger: earlier.trigger.map(|it| TriggerStatus { fault: Some(message.clone()), ..*it }.into()),
        message: Some(message),
        request: Some(Request::of(stub).token()),
        ..Status::default()
    };
    complete(status, stub.meta().generation, &earlier.conditions, machine::now())
}

fn shorten(message: &mut Option<String>) {
    if let Some(message) = message.as_mut().filter(|message| message.len() > MAX_MESSAGE_BYTES) {
        message.replace_range(message.floor_char_boundary(MAX_MESSAGE_BYTES).., "...");
    }
}

/// Fills in what follows from the rest. A condition keeps its time from `earlier` unless it has flipped.
pub(crate) fn complete(
    mut status: Status,
    generation: Option<i64>,
    earlier: &[Condition],
    now: Timestamp,
) -> Status {
    shorten(&mut status.message);
    let finished = status.phase.is_terminal();
    let mut is_ready = status.phase == Phase::Completed && status.reason != Some(Reason::Incomplete);
    let mut stalled = if finished {
        !is_ready
    } else {
        status
            .reason
            .is_some_and(|it| !matches!(it, Reason::Suspended | Reason::Queued | Reason::AwaitingApproval))
    };
    let (mut reason, mut message) = (status.reason, status.message.clone());
    // A sync tool asks whether the trigger works. How a review went must not hold its other objects up.
    if let Some(trigger) = &mut status.trigger {
        [&mut trigger.fault, &mut trigger.last_skip].into_iter().for_each(shorten);
        (is_ready, stalled) = (trigger.fault.is_none(), trigger.fault.is_some());
        if stalled && trigger.fault != message {
            (reason, message) = (Some(Reason::TriggerFailed), trigger.fault.clone());
        }
    }
    let conditions = [
        (ConditionType::Ready, is_ready),
        (ConditionType::Reconciling, !finished && !stalled && !is_ready),
        (ConditionType::Stalled, stalled),
        (ConditionType::Finished, finished),
    ];
    status.observed_generation = generation;
    status.conditions = conditions
        .into_iter()
        .chain(status.budget_warning.is_some().then_some((ConditionType::BudgetLow, true)))
        .map(|(kind, holds)| {
            let (type_, value) = (kind.to_string(), if holds { "True" } else { "False" });
            let unchanged = earlier.iter().find(|it| it.type_ == type_ && it.status == value);
            let is_warning = kind == ConditionType::BudgetLow;
            let message = if is_warning { &status.budget_warning } else { &message };
            let reason = if is_warning { Some(Reason::BudgetLow) } else { reason };
            let explains = holds || kind == ConditionType::Ready;
            Condition {
                last_transition_time: unchanged
                    .map_or_else(|| time(now), |it| it.last_transition_time.clone()),
                message: message.clone().filter(|_| explains).unwrap_or_default(),
                observed_generation: generation,
                reason: reason.map_or_else(|| status.phase.to_string(), |reason| reason.to_string()),
                status: value.into(),
                type_,
            }
        })
        .collect();
    status
}

/// Those who wait for it go on in the order in which they came.
pub(crate) type Naming = Shared<BoxFuture<'static, ()>>;

/// Holds an object's newest status, and has a task write it.
pub(crate) struct Publisher {
    newest: watch::Sender<Status>,
    /// What the store is known to have.
    written: watch::Receiver<Status>,
}

impl Publisher {
    pub(crate) fn new<S: Store>(store: Arc<S>, object: &Resource) -> Self {
        let (sender, statuses) = watch::channel(object.status().cloned().unwrap_or_default());
        let (taken, written) = watch::channel(statuses.borrow().clone());
        tokio::spawn(publish(store, object.key(), object.uid().into(), statuses, taken));
        Self { newest: sender, written }
    }

    /// For one run of a triggered object, whose agenda names it already. What is set goes to the receiver.
    pub(crate) fn relayed(
        run: &agentflow_hub::RunId,
        first: Option<Status>,
    ) -> (Self, watch::Receiver<Status>) {
        let (newest, statuses) = watch::channel(first.unwrap_or_default());
        let named = Status { run: Some(run.to_string()), ..Status::default() };
        (Self { newest, written: watch::channel(named).1 }, statuses)
    }

    /// Waits until the store names `run`. Before that, the loss of its journal would go unnoticed.
    pub(crate) fn names(&self, run: String) -> Naming {
        let mut written = self.written.clone();
        async move { _ = written.wait_for(|written| written.run.as_ref() == Some(&run)).await }
            .boxed()
            .shared()
    }

    /// Waits until the store has the newest status.
    pub(crate) async fn flush(&self) {
        _ = self.written.clone().wait_for(|written| *written == *self.newest.borrow()).await;
    }

    /// For the outbox, which alone sets `deliveries`.
    pub(crate) fn editor(&self) -> watch::Sender<Status> {
        self.newest.clone()
    }

    pub(crate) fn current(&self) -> Status {
        self.newest.borrow().clone()
    }

    /// A status equal to the last is not written.
    pub(crate) fn set(&self, object: &Resource, status: Status) {
        self.newest.send_if_modified(|current| {
            let status = Status { deliveries: current.deliveries.clone(), ..status };
            let status = complete(status, object.meta().generation, &current.conditions, machine::now());
            std::mem::replace(current, status) != *current
        });
    }
}

async fn publish<S: Store>(
    store: Arc<S>,
    key: Key,
    uid: String,
    mut statuses: watch::Receiver<Status>,
    written: watch::Sender<Status>,
) {
    while statuses.changed().await.is_ok() {
        let status = statuses.borrow_and_update().clone();
        if let Err(error) = store.write_status(&key, &uid, &status).await {
            tracing::warn!(object = %key, "cannot write the status: {error:#}");
            tokio::time::sleep(RETRY_PAUSE).await;
            statuses.mark_changed();
            continue;
        }
        written.send_replace(status.clone());
        if !status.phase.is_terminal() {
            let mut ahead = statuses.clone();
            _ = tokio::time::timeout(COUNTS_PAUSE, ahead.wait_for(|next| !next.has_same_state(&status)))
                .await;
        }
    }
}
