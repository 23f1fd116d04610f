//! The life of an object with a trigger, of which several runs may be at work.
//!
//! Each turn changes the agenda, saves it, and only then answers webhooks and starts the jobs that it calls for.
//! So a restart finds every tick and every accepted webhook either waiting or with its run's number.

mod causes;
mod jobs;
mod runs;
mod shown;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agentflow_crds::{Control, Request, Resource, Status, Trigger};
use agentflow_hub::RunId;
use agentflow_hub::machine::now;
use agentflow_triggers::{Agenda, Answer, Delivery, Door, Entry, Firing, Stage};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use self::jobs::{Done, Job};
use self::runs::Reins;
use crate::creation::{ASK_AGAIN, Obstacle, admit};
use crate::reconcile::Reconciler;
use crate::{Launcher, Store, briefly, history};

/// The time of day is read again this often, as a machine's sleep does not count for timers.
const LONGEST_SLEEP: Duration = Duration::from_secs(20);

/// Whether an object has a trigger, or runs from one that it had.
pub(crate) fn applies(object: &Resource, shown: &Status) -> bool {
    object.trigger().is_some() || shown.trigger.is_some()
}

struct Supervisor<'a, S, L> {
    owner: &'a mut Reconciler<S, L>,
    agenda: Agenda,
    saved: Agenda,
    /// That of the spec which the faults are about.
    generation: Option<i64>,
    /// Why the spec cannot run.
    obstacle: Option<Obstacle>,
    /// When firings last ceased to be held.
    ready_since: Option<Timestamp>,
    next_poll: Instant,
    jobs: JoinSet<(Job, Done)>,
    busy: BTreeMap<Job, AbortHandle>,
    /// What went wrong with each job that is tried again.
    faults: BTreeMap<Job, String>,
    reins: BTreeMap<u32, Reins>,
    /// The ended runs that may be continued by what is asked now.
    to_reconsider: BTreeSet<u32>,
    /// The status of the newest run.
    newest: watch::Receiver<Status>,
    deliveries: Option<mpsc::UnboundedReceiver<Delivery>>,
    door_origin: watch::Receiver<Option<Result<String, String>>>,
    answers: Vec<(oneshot::Sender<Answer>, Answer)>,
}

/// Returns when the object is deleted or has lost its trigger, and none of its runs is at work.
pub(crate) async fn supervise<S: Store, L: Launcher>(owner: &mut Reconciler<S, L>) -> anyhow::Result<()> {
    let saved = match history::load(&owner.shared.runs, owner.object.uid()).await {
        Err(_) if owner.is_deleted() => return Ok(()),
        loaded => loaded?,
    };
    let mut this = Supervisor {
        agenda: saved.clone(),
        saved,
        generation: None,
        obstacle: None,
        ready_since: None,
        next_poll: Instant::now(),
        jobs: JoinSet::new(),
        busy: BTreeMap::new(),
        faults: BTreeMap::new(),
        reins: BTreeMap::new(),
        to_reconsider: BTreeSet::new(),
        newest: watch::Sender::default().subscribe(),
        deliveries: None,
        door_origin: owner.shared.door.origin(),
        answers: Vec::new(),
        owner,
    };
    Box::pin(this.resume()).await;
    loop {
        Box::pin(this.turn()).await;
        if this.trigger().is_none() && this.busy.is_empty() {
            this.hand_back();
            return Ok(());
        }
        this.listen().await;
    }
}

impl<S: Store, L: Launcher> Supervisor<'_, S, L> {
    fn trigger(&self) -> Option<&Trigger> {
        self.owner.object.trigger().filter(|_| !self.owner.is_deleted())
    }

    fn is_suspended(&self) -> bool {
        self.is_closing() || self.owner.object.work().is_some_and(|spec| spec.suspend == Some(true))
    }

    /// The controller is on its way down, so what waits is for the next one.
    fn is_closing(&self) -> bool {
        self.owner.shared.door.is_closing()
    }

    fn run_id(&self, sequence: u32) -> RunId {
        RunId { sequence, ..self.owner.latest.clone() }
    }

    /// Takes up the agenda, with the runs that the object had before it had a trigger.
    async fn resume(&mut self) {
        let listed = self.agenda.runs.last_key_value().map_or(0, |(sequence, _)| *sequence);
        let (runs, known) =
            (self.owner.shared.runs.clone(), self.run_id(listed.max(self.owner.latest.sequence)));
        let (kept, unlisted) = briefly(move || {
            let kept = runs.kept(&runs.latest(known));
            let unlisted = kept.iter().filter(|id| id.sequence > listed).filter_map(|id| runs.open(id).ok());
            let unlisted: Vec<_> = unlisted.map(|run| (run.id.sequence, run.origin.clone())).collect();
            (kept, unlisted)
        })
        .await;
        let newest = kept.last().map_or(0, |id| id.sequence).max(self.owner.latest.sequence);
        for (sequence, origin) in unlisted {
            let (stage, superseded) =
                if sequence == newest { (Stage::Live, None) } else { (Stage::Settled, Some(String::new())) };
            let firing = Firing { origin, ..Firing::default() };
            self.agenda.runs.insert(sequence, Entry { firing, stage, superseded });
        }
        self.owner.latest.sequence = newest;
        self.agenda.sequence = self.agenda.sequence.max(newest);
        self.agenda.namespace = self.owner.object.key().namespace;
        self.newest = watch::Sender::new(self.status_of_newest().await).subscribe();

        let (shown, meta) = (self.owner.status.current(), self.owner.object.meta());
        let created = meta.creation_timestamp.clone().filter(|_| meta.generation == Some(1));
        let since = shown.trigger.and_then(|it| it.last_tick).or(created).map(|time| time.0);
        if let Some(since) = since.filter(|_| self.agenda.request.is_none()) {
            self.agenda.follow(self.owner.object.trigger(), since);
        }
        self.take_object().await;
    }

    /// Acts on the object as it is now.
    async fn take_object(&mut self) {
        let (object, request) = (self.owner.object.clone(), self.owner.request.clone());
        let trigger = object.trigger().filter(|_| !self.owner.is_deleted());
        self.agenda.follow(trigger, now());
        let before = self.agenda.request.replace(request.clone()).unwrap_or_else(|| request.clone());
        let for_all = request.clone().for_run(None);
        let is_stopped = [Control::Stop, Control::StopNow].iter().any(|it| for_all.is_new(*it, &before));
        if trigger.is_none() || is_stopped && !self.is_closing() {
            self.agenda.clear();
        }
        if self.agenda.takes_rerun(&request) && trigger.is_some() && request.is_new(Control::Rerun, &before) {
            self.fire_by_hand();
        }
        self.to_reconsider
            .extend(self.agenda.runs.keys().filter(|run| may_continue(**run, &request, &before)));
        let generation = object.meta().generation;
        if std::mem::replace(&mut self.generation, generation) != generation || trigger.is_none() {
            self.faults.retain(|job, _| job.concerns_a_run());
        }
        let idle = self.busy.keys().filter(|job| trigger.is_none() && !job.concerns_a_run());
        for job in idle.cloned().collect::<Vec<_>>() {
            self.abandon(&job);
        }
        if trigger.is_none_or(|it| it.webhook.is_none()) {
            self.deliveries = None;
        } else {
            self.deliveries.get_or_insert_with(|| self.owner.shared.door.open(object.key()));
            self.check_secret();
        }
        self.next_poll = self.next_poll.min(Instant::now() + self.poll_pause().unwrap_or_default());
        self.examine().await;
    }

    async fn examine(&mut self) {
        self.obstacle = match self.trigger() {
            Some(_) => admit(&self.owner.shared, self.owner.object.clone()).await.err(),
            None => None,
        };
        let is_ready = self.trigger().is_some() && self.obstacle.is_none() && !self.is_suspended();
        self.ready_since = is_ready.then(|| self.ready_since.unwrap_or_else(now));
    }

    async fn turn(&mut self) {
        let object = self.owner.object.clone();
        if let Some((trigger, ready_since)) =
            object.trigger().zip(self.ready_since).filter(|_| !self.is_closing())
        {
            self.tick(trigger, ready_since);
            self.poll();
            self.vet(trigger);
            self.agenda.start_due(trigger, self.owner.request.work());
        }
        self.reconsider();
        let saved = self.save().await;
        for (sender, answer) in self.answers.drain(..) {
            _ = sender.send(if saved { answer } else { Answer::unavailable("it could not be stored") });
        }
        // A full disk is no reason to keep a deleted object's runs at work.
        if saved || self.owner.is_deleted() {
            self.tend_runs();
        }
        self.show();
    }

    async fn save(&mut self) -> bool {
        self.faults.remove(&Job::Save);
        if self.agenda != self.saved && !self.owner.is_deleted() {
            if let Err(error) =
                history::save(&self.owner.shared.runs, self.owner.object.uid(), &self.agenda).await
            {
                self.faults.insert(Job::Save, error.to_string());
                return false;
            }
            self.saved = self.agenda.clone();
        }
        true
    }

    /// Waits for something to happen, and takes in all that has.
    async fn listen(&mut self) {
        let lacks = matches!(self.obstacle, Some(Obstacle::Missing(_)));
        let again = (lacks || self.faults.contains_key(&Job::Save)).then_some(ASK_AGAIN);
        let tick = self.next_tick().map(|at| at.duration_since(now()).try_into().unwrap_or(Duration::ZERO));
        let poll = self.poll_pause().map(|_| self.next_poll.saturating_duration_since(Instant::now()));
        let timers = tick.map(|it| it.min(LONGEST_SLEEP)).into_iter().chain(poll);
        let pause = timers.filter(|_| self.ready_since.is_some() && !self.is_closing()).chain(again).min();
        let deliveries = &mut self.deliveries;
        tokio::select! {
            biased;
            Ok(()) = self.owner.objects.changed() => {
                self.owner.look().await;
                Box::pin(self.take_object()).await;
            }
            Some((run, node)) = self.owner.deleted_units.recv() => {
                self.reins.get(&run.sequence).into_iter().for_each(|it| it.cancel(run.clone(), node.clone()));
            }
            Some(delivery) = async { deliveries.as_mut()?.recv().await } => self.receive(delivery),
            Some(joined) = self.jobs.join_next_with_id() => self.take_joined(joined),
            Ok(()) = self.newest.changed() => {}
            Ok(()) = self.door_origin.changed() => {}
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {
                if lacks {
                    Box::pin(self.examine()).await;
                }
            }
            // The controller is being dropped, and this task with it.
            else => std::future::pending().await,
        }
        while let Some(joined) = self.jobs.try_join_next_with_id() {
            self.take_joined(joined);
        }
        while let Some(delivery) = self.deliveries.as_mut().and_then(|it| it.try_recv().ok()) {
            self.receive(delivery);
        }
    }

    fn webhook_address(&self) -> Option<Result<String, String>> {
        let origin = self.deliveries.as_ref().and(self.door_origin.borrow().clone())?;
        Some(origin.map(|origin| origin + &Door::path(&self.owner.object.key())))
    }
}

/// Whether it has a new `retry` for this run, or other caps.
fn may_continue(run: u32, request: &Request, before: &Request) -> bool {
    request.clone().for_run(Some(run)).is_new(Control::Retry, before) || !request.has_budgets_of(before)
}
