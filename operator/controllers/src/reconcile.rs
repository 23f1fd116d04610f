//! One object's life: which run it should have, and cleaning up after it.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use agentflow_crds::{Budgets, Control, Phase, Reason, Request, Resource, Status};
use agentflow_hub::{Record, Run, RunId, Writer, machine};
use tokio::sync::{mpsc, watch};

use crate::status::{self, Publisher};
use crate::{Controller, Launcher, Store, Units, Workspaces, briefly, triggered};

pub(crate) struct Reconciler<S, L> {
    pub(crate) shared: Arc<Controller<S, L>>,
    pub(crate) objects: watch::Receiver<Arc<Resource>>,
    pub(crate) deleted_units: mpsc::UnboundedReceiver<(RunId, String)>,
    /// The object as last seen, and what it asks for.
    pub(crate) object: Arc<Resource>,
    pub(crate) request: Request,
    pub(crate) status: Publisher,
    /// The sequence is 0 before the first run.
    pub(crate) latest: RunId,
    /// What was asked when the wait for a missing agent or workflow began.
    pub(crate) waiting: Option<Request>,
    /// Why the run is no longer wanted. Only a trigger's runs are ever told.
    pub(crate) superseded: watch::Receiver<Option<String>>,
    /// Whether this sees to the run `latest` alone, while others of the object may be at work.
    is_one_of_many: bool,
}

impl<S: Store, L: Launcher> Reconciler<S, L> {
    pub(crate) fn new(
        shared: Arc<Controller<S, L>>,
        objects: watch::Receiver<Arc<Resource>>,
        deleted_units: mpsc::UnboundedReceiver<(RunId, String)>,
    ) -> Self {
        let object = objects.borrow().clone();
        let known = object.status().and_then(|status| status.run.as_ref()?.parse::<RunId>().ok());
        let sequence = known.filter(|run| run.owner == object.uid()).map_or(0, |run| run.sequence);
        Self {
            status: Publisher::new(shared.store.clone(), &object),
            latest: RunId { owner: object.uid().into(), sequence },
            request: Request::default(),
            waiting: None,
            superseded: watch::Sender::default().subscribe(),
            is_one_of_many: false,
            shared,
            objects,
            deleted_units,
            object,
        }
    }

    /// For one run of a triggered object.
    pub(crate) fn for_run(
        &self,
        run: RunId,
        status: Publisher,
        superseded: watch::Receiver<Option<String>>,
        deleted_units: mpsc::UnboundedReceiver<(RunId, String)>,
    ) -> Self {
        Self {
            shared: self.shared.clone(),
            objects: self.objects.clone(),
            object: self.object.clone(),
            request: Request::default(),
            latest: run,
            waiting: None,
            is_one_of_many: true,
            deleted_units,
            status,
            superseded,
        }
    }

    /// Takes in the object's newest form.
    pub(crate) async fn look(&mut self) {
        let object = self.objects.borrow_and_update().clone();
        self.object = object.clone();
        let request = briefly(move || Request::of(&object)).await;
        self.request = if self.is_one_of_many {
            request.without_rerun().for_run(Some(self.latest.sequence))
        } else {
            request
        };
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.object.meta().deletion_timestamp.is_some()
    }

    /// Returns when the request has had its answer or, for a deleted object, when its runs are removed.
    pub(crate) async fn reconcile(&mut self) -> anyhow::Result<()> {
        if triggered::applies(&self.object, &self.status.current()) {
            Box::pin(triggered::supervise(self)).await?;
        }
        Box::pin(self.answer_request()).await
    }

    async fn answer_request(&mut self) -> anyhow::Result<()> {
        let (runs, known) = (self.shared.runs.clone(), self.latest.clone());
        self.latest = briefly(move || runs.latest(known)).await;
        let shown = self.status.current();
        // Without a status that names the latest run, nothing but its journal says what it was for.
        let answered =
            shown.request.as_deref().filter(|_| shown.run == self.run_name()).map(Request::from_token);
        let superseded = answered.as_ref().is_some_and(|answered| self.request.supersedes(answered));
        let settled = answered.is_some_and(|answered| !self.request.is_new(Control::Retry, &answered) && self.request.has_budgets_of(&answered))
            && shown.phase.is_terminal()
            // What is invalid may become valid with another release, or other settings.
            && !matches!(shown.reason, Some(Reason::StorageFailed | Reason::InvalidSpec));
        if settled && !superseded && !self.is_deleted() {
            self.conclude(shown);
            return self.prune_surplus().await;
        }

        let mut run = match self.open_latest().await {
            Ok(run) => run,
            Err(error) if is_loss(&error) || self.is_deleted() => {
                self.shared.launcher.dismiss(&self.object, &self.latest, None).await?;
                if !superseded && !self.is_deleted() && shown.reason != Some(Reason::InvalidSpec) {
                    self.fail(Reason::StateLost, format!("{error}; `rerun` starts afresh"));
                    return Ok(());
                }
                None
            }
            Err(error) => return Err(error.into()),
        };
        loop {
            if let Some(run) = &run {
                match self.finish(run).await {
                    // A journal that cannot be written is no reason to keep a deleted run at work.
                    Err(_) if self.is_deleted() => {
                        self.shared.launcher.dismiss(&self.object, &run.id, None).await?;
                    }
                    finished => finished?,
                }
            }
            if self.is_deleted() {
                return self.clean_up().await;
            } else if self.object.trigger().is_some() {
                // It was given a trigger meanwhile, and is looked at anew.
                self.objects.mark_changed();
                return Ok(());
            }
            let earlier = run.as_ref().map(|run| run.state().request.clone());
            match run.filter(|run| !self.request.supersedes(&run.state().request)) {
                Some(current) if self.continue_if_asked(&current).await? => run = Some(current),
                Some(current) => {
                    self.conclude(status::of_run(&current, &self.object));
                    return Ok(());
                }
                None => {
                    run = self.create(earlier.as_ref()).await?;
                    if run.is_none() {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn run_name(&self) -> Option<String> {
        (self.latest.sequence > 0).then(|| self.latest.to_string())
    }

    pub(crate) async fn open_latest(&self) -> io::Result<Option<Arc<Run>>> {
        let (runs, id) = (self.shared.runs.clone(), self.latest.clone());
        briefly(move || (id.sequence > 0).then(|| runs.take_over(&id)).transpose()).await
    }

    async fn finish(&mut self, run: &Arc<Run>) -> anyhow::Result<()> {
        self.see_off(run).await?;
        crate::aftermath::settle(&self.shared, &self.object, run).await?;
        if self.is_deleted() { Ok(()) } else { self.keep_history(run).await }
    }

    /// Sees a run to its end, and its workers off.
    pub(crate) async fn see_off(&mut self, run: &Arc<Run>) -> anyhow::Result<()> {
        if run.state().ended.is_none() {
            if run.id.sequence > 1 && !self.is_one_of_many {
                self.shared.launcher.discard_workspaces(&self.object, Workspaces::AllBut(&run.id)).await?;
            }
            self.drive(run).await?;
        } else if !self.status.current().phase.is_terminal() {
            // An earlier controller stopped between the run's end and showing it.
            let units = Units { owner: self.object.clone(), run: run.clone() };
            self.shared.store.show_units(&units, run.graph.nodes().collect());
        }
        self.shared.launcher.dismiss(&self.object, &run.id, None).await?;
        self.await_machines(run).await?;
        if run.state().has_completed() || self.superseded.borrow().is_some() {
            self.shared.launcher.discard_workspaces(&self.object, Workspaces::Of(&run.id)).await?;
        }
        Ok(())
    }

    /// Reopens an ended run if something asks for that, and says whether it has.
    pub(crate) async fn continue_if_asked(&self, run: &Arc<Run>) -> io::Result<bool> {
        let (Some(record), run) = (self.continuation(run), run.clone()) else { return Ok(false) };
        if !self.is_one_of_many {
            // A terminal status is believed without the journal, should the request be taken back after a crash.
            let (phase, (reason, message, finished_at)) = (Phase::Running, Default::default());
            self.status.set(
                &self.object,
                Status { phase, reason, message, finished_at, ..status::of_run(&run, &self.object) },
            );
            self.status.flush().await;
        }
        briefly(move || Writer::new(run)?.record(record, machine::now()).map(|()| true)).await
    }

    /// What reopens an ended run: a request to retry, or a budget that was raised.
    pub(crate) fn continuation(&self, run: &Run) -> Option<Record> {
        let (state, request) = (run.state(), self.request.clone());
        let is_asked = request.clone().for_run(Some(run.id.sequence)).is_new(Control::Retry, &state.request);
        if !state.has_completed() && is_asked {
            return Some(Record::Retried { request, followers: true });
        }
        let budgets = Box::new(Budgets::of_object(&self.object));
        state.continues_with(&run.graph, &budgets).then_some(Record::Budgeted { budgets, request })
    }

    pub(crate) fn fail(&mut self, reason: Reason, message: String) {
        self.conclude(self.without_run(Phase::Failed, reason, message));
    }

    /// A status that no journal gives. It still names the latest run, so that the next gets a new id.
    pub(crate) fn without_run(&self, phase: Phase, reason: Reason, message: String) -> Status {
        Status {
            phase,
            reason: Some(reason),
            message: Some(message),
            run: self.run_name(),
            ..Status::default()
        }
    }

    /// Shows that the request needs nothing more.
    pub(crate) fn conclude(&mut self, status: Status) {
        self.status.set(&self.object, Status { request: Some(self.request.token()), ..status });
    }

    async fn clean_up(&self) -> anyhow::Result<()> {
        let (runs, latest) = (self.shared.runs.clone(), self.latest.clone());
        self.shared.launcher.discard_workspaces(&self.object, Workspaces::All).await?;
        self.shared.outboxes.seal(self.object.uid()).await;
        Ok(briefly(move || runs.remove(&latest)).await?)
    }
}

/// Whether a run's files are gone or damaged, rather than out of reach for now.
pub(crate) fn is_loss(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidData | ErrorKind::UnexpectedEof)
}
