//! Remembers each worker that may have AWS machines, until it or AWS has said that none is left.
//!
//! That is a file in the state directory, which outlasts the Pod, the run, its object and this process.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentflow_aws::Names;
use agentflow_aws::scripts::ABANDONED_MINUTES;
use agentflow_controllers::{Order, blocking};
use agentflow_crds::{Key, PodSettings};
use agentflow_hub::{Run, RunId, Runs, WorkerId, durable};
use futures::StreamExt;
use futures::future::{join_all, ready};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::events::EventType;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::executors::all_tasks;
use super::machines::{GRACE_SECONDS, Place, places};
use super::{PodLauncher, fate};
use crate::api;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// This is a stored format. It holds no secret.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Debt {
    pub(super) worker: String,
    pod: String,
    /// The run's object.
    pub(super) owner: Key,
    pub(super) uid: String,
    pub(super) workers: Option<PodSettings>,
    /// Where machines may still be.
    places: BTreeSet<Place>,
}

/// How the latest try has gone.
#[derive(Clone, PartialEq)]
enum Verdict {
    Awaited,
    Given(Option<String>),
}

pub(super) struct Debts {
    runs: Arc<Runs>,
    open: Mutex<BTreeMap<WorkerId, watch::Receiver<Verdict>>>,
}

impl Debts {
    pub(super) fn new(runs: Arc<Runs>) -> Self {
        Self { runs, open: Mutex::default() }
    }

    /// Waits until one worker of a run, or each, has ended and had a try, and says what has gone wrong.
    pub(super) async fn faults(&self, run: &RunId, number: Option<u32>) -> Option<String> {
        let is_meant = |worker: &WorkerId| worker.run == *run && number.is_none_or(|it| it == worker.number);
        let open: Vec<_> = self
            .open
            .lock()
            .iter()
            .filter(|it| is_meant(it.0))
            .map(|(id, it)| (id.clone(), it.clone()))
            .collect();
        let heard = open.into_iter().map(async |(worker, mut verdict)| {
            let given = async { _ = verdict.wait_for(|it| *it != Verdict::Awaited).await };
            _ = timeout(Duration::from_secs(GRACE_SECONDS.into()), given).await;
            if number.is_none() && verdict.has_changed().is_err() {
                self.open.lock().remove(&worker);
            }
            match verdict.borrow().clone() {
                Verdict::Awaited => {
                    Some(unended(&worker.to_string(), "AWS", "their worker's Pod has not ended"))
                }
                Verdict::Given(fault) => fault,
            }
        });
        join_all(heard).await.into_iter().flatten().reduce(|first, next| format!("{first}; {next}"))
    }
}

fn unended(worker: &str, region: &str, why: &str) -> String {
    format!(
        "cannot end {}* in {region}: {why}; that is tried again, and a machine ends itself after {ABANDONED_MINUTES} minutes",
        Names::prefix(worker)
    )
}

impl PodLauncher {
    fn debts_dir(&self) -> PathBuf {
        self.0.settings.state_dir.join("machines")
    }

    /// Takes up what an earlier operator has left.
    pub(crate) fn resume_debts(&self) {
        let files = fs::read_dir(self.debts_dir()).into_iter().flatten().flatten().map(|it| it.path());
        for file in files.filter(|it| it.extension().is_some_and(|it| it == "json")) {
            match durable::read_json(&file) {
                Ok(debt) => self.follow_debt(debt, None),
                Err(error) => tracing::warn!(%error, "cannot tell which machines a worker has left"),
            }
        }
    }

    /// For a worker whose Pod has been created.
    pub(super) async fn note_debt(&self, order: &Order, pod: &str) {
        let (places, owner) = (places(all_tasks(&order.run.graph)), order.owner.key());
        if order.node.is_some() || places.is_empty() || self.0.debts.open.lock().contains_key(&order.worker) {
            return;
        }
        let workers = order.run.graph.spec().workers.clone().map(|it| it.pod);
        let (worker, uid) = (order.worker.to_string(), order.owner.uid().into());
        let debt = Debt { worker, pod: pod.into(), owner, uid, workers, places };
        self.save(&debt).await;
        self.follow_debt(debt, Some(order.run.clone()));
    }

    /// One with no place left is removed. If the disk fails, this process still remembers.
    async fn save(&self, debt: &Debt) {
        let (dir, debt) = (self.debts_dir(), debt.clone());
        let saved = blocking(move || match dir.join(format!("{}.json", debt.worker)) {
            file if debt.places.is_empty() => durable::allow_missing(fs::remove_file(file)),
            file => durable::create_dir(&dir).and_then(|()| durable::write_json(&file, &debt)),
        });
        _ = saved.await.inspect_err(|error| tracing::warn!(%error, "cannot record a worker's machines"));
    }

    fn follow_debt(&self, mut debt: Debt, run: Option<Arc<Run>>) {
        let Ok(worker) = debt.worker.parse::<WorkerId>() else { return };
        let (this, (verdict, heard)) = (self.clone(), watch::channel(Verdict::Awaited));
        self.0.debts.open.lock().insert(worker.clone(), heard);
        tokio::spawn(async move {
            let (is_clean, report) = this.await_pod(&debt).await;
            let used =
                if is_clean { Some(BTreeSet::new()) } else { this.used_places(&worker.run, run).await };
            debt.places.retain(|place| used.as_ref().is_none_or(|used| used.contains(place)));
            let unsaved = this.settle(debt, report.as_ref(), &verdict).await;
            // What a Pod that has left nothing reports is an image that it could not save.
            let last = report.filter(|_| is_clean).or(unsaved);
            if last.is_none() {
                this.0.debts.open.lock().remove(&worker);
            }
            verdict.send_replace(Verdict::Given(last));
        });
    }

    /// Whether its keeper has left nothing, and what that has reported.
    async fn await_pod(&self, debt: &Debt) -> (bool, Option<String>) {
        let pods = api::of_type::<Pod>(&self.0.client, Some(&debt.owner.namespace));
        let mut endings = crate::watch::one(pods, &debt.pod).filter_map(|pod| ready(fate::of_machines(&pod)));
        endings.next().await.unwrap_or_default()
    }

    /// Where the run has launched something, if that is still known. `held` outlasts its directory.
    async fn used_places(&self, id: &RunId, held: Option<Arc<Run>>) -> Option<BTreeSet<Place>> {
        let (runs, id) = (self.0.debts.runs.clone(), id.clone());
        let run = blocking(move || runs.open(&id)).await.ok().or(held)?;
        let state = run.state();
        let launched = run.graph.nodes().filter(|node| state.progress.attempts(*node) > 0);
        Some(places(launched.map(|node| run.graph.task(node))))
    }

    /// Sweeps until no place is left, and returns any word of an image that was not saved.
    ///
    /// The keeper's `report` names the machines, which a sweep may not get to see.
    async fn settle(
        &self,
        mut debt: Debt,
        mut report: Option<&String>,
        verdict: &watch::Sender<Verdict>,
    ) -> Option<String> {
        let (key, mut pause, mut unsaved) = (debt.owner.clone(), FIRST_PAUSE, None);
        loop {
            // At once, as each waits for the security groups of all.
            let swept = join_all(debt.places.iter().map(|place| self.sweep(&debt, place))).await;
            let mut fault = None;
            for (place, result) in std::mem::take(&mut debt.places).into_iter().zip(swept) {
                match result {
                    Ok(said) => unsaved = unsaved.or(said),
                    Err(why) => {
                        fault.get_or_insert_with(|| unended(&debt.worker, &place.0.region, &why));
                        debt.places.insert(place);
                    }
                }
            }
            self.save(&debt).await;
            let Some(fault) = fault.map(|own| report.take().cloned().unwrap_or(own)) else { break };
            tracing::warn!(object = %key, "{fault}");
            let given = Verdict::Given(Some(fault.clone()));
            if verdict.send_replace(given.clone()) != given {
                self.0.events.send(&key, &debt.uid, EventType::Warning, "MachinesLeft", &fault);
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        if pause > FIRST_PAUSE {
            let note = format!("AWS has confirmed the end of {}*", Names::prefix(&debt.worker));
            self.0.events.send(&key, &debt.uid, EventType::Normal, "MachinesEnded", &note);
        }
        unsaved
    }
}
