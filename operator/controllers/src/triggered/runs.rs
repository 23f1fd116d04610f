//! Takes each run of a triggered object through its stages.

use std::sync::Arc;

use agentflow_crds::{Reason, Request, Resource, Trigger};
use agentflow_hub::{Run, RunId};
use agentflow_triggers::{Firing, Stage, bind};
use tokio::sync::{mpsc, watch};

use super::jobs::{Done, Job};
use super::{Supervisor, may_continue};
use crate::creation::{Obstacle, admit, listed};
use crate::reconcile::{Reconciler, is_loss};
use crate::status::{self, Publisher};
use crate::{Controller, Launcher, Store, aftermath, briefly, history};

/// How a live run is told what concerns it alone.
pub(super) struct Reins {
    superseded: watch::Sender<Option<String>>,
    deleted_units: mpsc::UnboundedSender<(RunId, String)>,
}

impl Reins {
    pub(super) fn cancel(&self, run: RunId, node: String) {
        _ = self.deleted_units.send((run, node));
    }
}

/// Makes a run's directory, unless an earlier controller has.
async fn begin<S: Store, L: Launcher>(
    shared: Arc<Controller<S, L>>,
    owner: Arc<Resource>,
    (id, firing, request): (RunId, Firing, Request),
) -> Done {
    let (runs, known) = (shared.runs.clone(), id.clone());
    if let Ok(run) = briefly(move || runs.open(&known)).await {
        return Done::Begun(run);
    }
    let graph = match bind(&owner, &firing) {
        Ok(bound) => admit(&shared, bound.untriggered().into()).await,
        Err(problems) => Err(Obstacle::Invalid(listed(&owner, &problems))),
    };
    match graph {
        Ok(graph) => {
            let create = move || shared.runs.create(&id, &owner.key(), graph, request, firing.origin);
            briefly(create).await.map_or_else(|error| Done::Failed(error.to_string()), Done::Begun)
        }
        Err(Obstacle::Invalid(why)) => Done::Refused(id.sequence, why),
        Err(Obstacle::Missing(what)) => Done::Failed(what),
    }
}

async fn settle<S: Store, L: Launcher>(
    shared: Arc<Controller<S, L>>,
    owner: Arc<Resource>,
    id: RunId,
) -> Done {
    let (runs, sequence) = (shared.runs.clone(), id.sequence);
    let settled = match briefly(move || runs.open(&id)).await {
        Ok(run) => aftermath::settle(&shared, &owner, &run).await,
        Err(error) if is_loss(&error) => Ok(()),
        Err(error) => Err(error.into()),
    };
    match settled {
        Err(error) if owner.meta().deletion_timestamp.is_none() => Done::Failed(format!("{error:#}")),
        _ => Done::Settled(sequence),
    }
}

impl<S: Store, L: Launcher> Reconciler<S, L> {
    /// Sees the run `latest` to its end. If it has ended, it continues only where `may_continue`.
    async fn see_through(mut self, may_continue: bool) -> Done {
        self.look().await;
        let sequence = self.latest.sequence;
        let driven = async {
            let run = match self.open_latest().await {
                Err(error) if is_loss(&error) || self.is_deleted() => {
                    self.shared.launcher.dismiss(&self.object, &self.latest, None).await?;
                    if !self.is_deleted() {
                        self.fail(Reason::StateLost, error.to_string());
                    }
                    None
                }
                opened => opened?,
            };
            let Some(run) = run else { return Ok(None) };
            if may_continue
                && run.state().ended.is_some()
                && self.request.work() == run.state().request.work()
                && self.continuation(&run).is_some()
            {
                // A crash at its end may have left a worker that still runs what would be repeated.
                self.shared.launcher.dismiss(&self.object, &run.id, None).await?;
                self.continue_if_asked(&run).await?;
            }
            self.see_off(&run).await?;
            // A deleted object's runs are not settled, and their commits must not stay pending.
            crate::posting::conclude(&self.shared, &self.object, &run).await?;
            self.status.set(&self.object, status::of_run(&run, &self.object));
            anyhow::Ok(Some(run))
        };
        match driven.await {
            Ok(run) => Done::Ended(sequence, run, self.request),
            Err(error) if self.is_deleted() => {
                tracing::warn!(run = %self.latest, "{error:#}");
                _ = self.shared.launcher.dismiss(&self.object, &self.latest, None).await;
                Done::Ended(sequence, None, self.request)
            }
            Err(error) => {
                self.shared.runs.forget(&self.latest);
                Done::Failed(format!("{error:#}"))
            }
        }
    }
}

impl<S: Store, L: Launcher> Supervisor<'_, S, L> {
    pub(super) fn set_stage(&mut self, sequence: u32, stage: Stage) {
        self.agenda.runs.entry(sequence).and_modify(|entry| entry.stage = stage);
    }

    /// Has each ended run that is still wanted see whether a `retry` or a raised cap continues it.
    pub(super) fn reconsider(&mut self) {
        for sequence in self.to_reconsider.clone() {
            match self.agenda.runs.get(&sequence) {
                Some(entry) if entry.is_at_work() => {}
                Some(entry) if self.agenda.may_continue(entry) && !self.is_pruning(sequence) => {
                    self.abandon(&Job::Run(sequence));
                    self.set_stage(sequence, Stage::Live);
                }
                _ => _ = self.to_reconsider.remove(&sequence),
            }
        }
    }

    fn is_pruning(&self, sequence: u32) -> bool {
        self.agenda.runs[&sequence].stage == Stage::Settled && self.busy.contains_key(&Job::Run(sequence))
    }

    /// Starts the job that each run's stage calls for.
    pub(super) fn tend_runs(&mut self) {
        let limit = self.owner.object.work().and_then(|spec| spec.history_limit).unwrap_or(Trigger::HISTORY);
        let surplus = self.trigger().map(|_| self.agenda.surplus(limit.max(1))).unwrap_or_default();
        for (sequence, reins) in &self.reins {
            let why = self.agenda.runs.get(sequence).and_then(|entry| entry.superseded.clone());
            reins.superseded.send_if_modified(|known| std::mem::replace(known, why) != *known);
        }
        let idle =
            self.agenda.runs.iter().filter(|(sequence, _)| !self.busy.contains_key(&Job::Run(**sequence)));
        let due =
            idle.filter(|(sequence, entry)| entry.stage != Stage::Settled || surplus.contains(sequence));
        let due: Vec<_> = due.map(|(sequence, entry)| (*sequence, entry.clone())).collect();
        for (sequence, entry) in due {
            let (job, id) = (Job::Run(sequence), self.run_id(sequence));
            let (shared, owner) = (self.owner.shared.clone(), self.owner.object.clone());
            let failed = |error: anyhow::Error| Done::Failed(format!("{error:#}"));
            match entry.stage {
                Stage::Live => self.drive(id, entry.superseded),
                Stage::Ended => self.start(job, settle(shared, owner, id)),
                _ if self.owner.is_deleted() => {}
                Stage::Starting => {
                    let request = self.owner.request.clone().without_rerun();
                    self.start(job, begin(shared, owner, (id, entry.firing, request)));
                }
                Stage::Settled => self.start(job, async move {
                    history::prune(&shared, &owner, id).await.map_or_else(failed, |()| Done::Pruned(sequence))
                }),
            }
        }
    }

    fn drive(&mut self, id: RunId, superseded: Option<String>) {
        let may_continue = self.to_reconsider.remove(&id.sequence) && superseded.is_none();
        let ((superseded, why), (deleted_units, deletions)) =
            (watch::channel(superseded), mpsc::unbounded_channel());
        self.reins.insert(id.sequence, Reins { superseded, deleted_units });
        let is_newest = id.sequence == self.owner.latest.sequence;
        let (status, statuses) = Publisher::relayed(&id, is_newest.then(|| self.newest.borrow().clone()));
        if is_newest {
            self.newest = statuses;
        }
        let job = Job::Run(id.sequence);
        self.start(job, self.owner.for_run(id, status, why, deletions).see_through(may_continue));
    }

    pub(super) fn take_begun(&mut self, run: &Run) {
        self.set_stage(run.id.sequence, Stage::Live);
        if run.id.sequence >= self.owner.latest.sequence {
            self.owner.latest = run.id.clone();
            self.newest = watch::Sender::new(status::of_run(run, &self.owner.object)).subscribe();
        }
    }

    pub(super) fn take_ended(&mut self, sequence: u32, run: Option<&Run>, seen: &Request) {
        self.reins.remove(&sequence);
        self.set_stage(sequence, if run.is_some() { Stage::Ended } else { Stage::Settled });
        // A run with values of its own says nothing about what the usual ones have been through.
        let is_usual = self.agenda.runs.get(&sequence).is_some_and(|it| it.firing.inputs.is_empty());
        if let Some(run) = run.filter(|_| is_usual) {
            history::remember(&mut self.agenda, run);
        }
        // What it saw while at work, it has acted on.
        if may_continue(sequence, &self.owner.request, seen) {
            self.to_reconsider.insert(sequence);
        } else {
            self.to_reconsider.remove(&sequence);
        }
    }
}
