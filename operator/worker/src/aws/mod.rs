//! The `ec2` and `ecs` targets: a machine that is rented for one attempt or for those that share it, and reached by ssh.

mod login;
mod remains;
mod rental;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use agentflow_aws::{Error, Plan, Wishes};
use agentflow_crds::Reason;
use agentflow_link::{AttemptId, Failure, Launch, Outcome, Urgency};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::remains::{has_machines, keep_unended_machines, machine_faults, remove_machines_of};
use self::rental::Rental;
use crate::attempt::Attempt;
use crate::remote::{self, Machine, refused};

/// A claim on a machine, which is made when it is first needed. Whoever lets go of it last ends the machine.
#[derive(Default)]
struct Lease(tokio::sync::Mutex<Option<Arc<Rental>>>);

impl Lease {
    fn let_go(self: Arc<Self>) -> Option<Arc<Rental>> {
        Arc::into_inner(self)?.0.into_inner()
    }
}

/// One worker's leases on `shared` machines.
pub(crate) struct Leases {
    /// What tags call this store or this operator.
    installation: String,
    /// Until the hub says that no more nodes will come.
    by_name: Mutex<HashMap<String, Arc<Lease>>>,
    /// Until the attempt starts.
    booked: Mutex<HashMap<AttemptId, Arc<Lease>>>,
}

impl Leases {
    pub(crate) fn new(installation: String) -> Self {
        Self { installation, by_name: Mutex::default(), booked: Mutex::default() }
    }

    /// As a launch arrives, since the very next message may release its machine.
    pub(crate) fn book(&self, launch: &Launch) {
        if let Some(name) = launch.task.target.shared() {
            let lease = self.by_name.lock().entry(name.clone()).or_default().clone();
            self.booked.lock().insert(launch.id.clone(), lease);
        }
    }

    /// For a hub that may have forgotten them, or whose word has not arrived.
    pub(crate) fn unreleased(&self) -> Option<Vec<String>> {
        Some(self.by_name.lock().keys().cloned().collect::<Vec<_>>()).filter(|names| !names.is_empty())
    }

    pub(crate) fn release(&self, name: &str) {
        self.by_name.lock().remove(name).and_then(Lease::let_go).into_iter().for_each(Rental::end_unwatched);
    }
}

pub(crate) async fn run(
    attempt: &Attempt,
    plan: Plan,
    prompt: Bytes,
    cancelled: watch::Receiver<Option<Urgency>>,
) -> Outcome {
    let lease = attempt.host.leases.booked.lock().remove(&attempt.launch.id).unwrap_or_default();
    let used = OnceLock::new();
    let mut outcome =
        remote::run(attempt, prompt, cancelled, Box::pin(reach(attempt, plan, &lease, &used))).await;
    let mut broken = None;
    if let Some((rental, failure)) = used.into_inner().zip(outcome.failure.as_mut()) {
        rental.explain(failure).await;
        broken = Some(rental).filter(|it| !it.is_ready());
    }
    let Some(rental) = lease.let_go().or(broken) else { return outcome };
    match rental.end().await {
        Ok(line) => line.iter().for_each(|line| attempt.say(line)),
        Err(error) => {
            attempt.say(&rental.unended(&error));
            let reason = match error {
                // Its work is done, but the image that it was asked for is not there.
                Error::Unsaved(_) => Reason::StorageFailed,
                Error::Throttled { .. } | Error::Unanswered { .. } => return outcome,
                // Another attempt would only leave another machine.
                _ => Reason::Unauthorized,
            };
            outcome.failure.get_or_insert(Failure { reason, message: rental.unended(&error) });
        }
    }
    outcome
}

/// `used` gets the rental as soon as there is one, since this may be dropped at any point.
async fn reach(
    attempt: &Attempt,
    plan: Plan,
    lease: &Lease,
    used: &OnceLock<Arc<Rental>>,
) -> Result<Machine, Failure> {
    let (mut slot, target) = (lease.0.lock().await, &attempt.launch.task.target);
    if let Some((earlier, name)) = slot.clone().zip(target.shared()) {
        if let Some(field) = plan.difference(&earlier.plan) {
            return Err(refused(format!(
                "`{field}` differs from that of the other nodes that share `{name}`"
            )));
        }
        if !earlier.is_ready() || earlier.fate().await.is_some() {
            attempt.say(&format!("the machine `{name}` is gone, with its files; a new one takes its place"));
            slot.take().into_iter().for_each(Rental::end_unwatched);
        }
    }
    let is_new = slot.is_none();
    let rental = match slot.clone() {
        Some(rental) => rental,
        None => slot.insert(Rental::new(attempt, plan).await?.into()).clone(),
    };
    let rental = used.get_or_init(|| rental);
    if is_new {
        rental.start(attempt).await?;
    }
    rental.grant(attempt, &Wishes::of(target)).await?;
    drop(slot);
    rental.connect().await
}

fn failure(error: &Error) -> Failure {
    let is_passing = matches!(error, Error::Throttled { .. } | Error::Unanswered { .. });
    if is_passing { remote::lost(error.to_string()) } else { refused(error.to_string()) }
}
