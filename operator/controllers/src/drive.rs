//! Feeds a live run with what its workers, its object and the clock say.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::flow::OperatorMessage;
use agentflow_crds::{Approval, Budgets, Status};
use agentflow_hub::machine::now;
use agentflow_hub::{Run, Worker, WorkerId, Writer};
use agentflow_link::FILES_DIR;
use futures::stream::{self, AbortHandle, BoxStream, SelectAll};
use futures::{FutureExt, StreamExt};

use crate::dispatch::{Dispatcher, Input, Wish};
use crate::reconcile::Reconciler;
use crate::{Launcher, Order, Store, Units, blocking, references, reviewed, status};

/// The most link events that share one journal sync.
const BATCH: usize = 64;
/// The ends of model calls are looked at no more often than this.
const SPEND_PAUSE: Duration = Duration::from_millis(100);

impl<S: Store, L: Launcher> Reconciler<S, L> {
    /// Returns when the run has ended.
    pub(crate) async fn drive(&mut self, run: &Arc<Run>) -> io::Result<()> {
        let (shared, opened) = (self.shared.clone(), run.clone());
        let files_dir = self.shared.launcher.scratch_dir(&run.id).join(FILES_DIR).to_string_lossy().into();
        let owner = self.object.key();
        let (mut line, mut dispatcher, surroundings, turn_calls) = blocking(move || {
            let surroundings = shared.launcher.surroundings(&opened);
            let (line, turn) = shared.switchboard.open(&opened, &owner, &surroundings)?;
            let turn_calls = turn.calls().map(|()| Input::Limits).boxed();
            let dispatcher = Dispatcher::new(Writer::new(opened)?, (line.exchange.clone(), turn), files_dir);
            Ok::<_, io::Error>((line, Box::new(dispatcher), surroundings, turn_calls))
        })
        .await?;
        crate::posting::announce(&self.shared, &self.object, run);
        let mut spending = run.ledger.follow();
        let mut news = SelectAll::from_iter([turn_calls]);
        news.push(references::resolve(
            self.shared.store.clone(),
            &run.graph,
            self.object.key(),
            surroundings,
        ));
        let (mut employed, mut given_up) = (BTreeMap::new(), BTreeSet::new());
        let named = self.status.names(run.id.to_string());

        let (mut inputs, mut events) = (vec![self.wish()], Vec::new());
        let mut clock = crate::clock::RunClock::new(now(), run.state().last_line_at);
        loop {
            inputs.extend(std::iter::from_fn(|| news.next().now_or_never().flatten()));
            let at = clock.read(now());
            let changed;
            (dispatcher, changed) = blocking(move || {
                let changed = dispatcher.step(inputs, at);
                (dispatcher, changed)
            })
            .await;
            self.shared.store.show_units(&Units { owner: self.object.clone(), run: run.clone() }, changed?);
            if run.state().ended.is_some() {
                return Ok(());
            }
            self.staff((run, &named), &mut employed, &mut news);
            let of_run = || (self.object.clone(), run.id.clone());
            let lookups = dispatcher.take_lookups().into_iter();
            news.extend(lookups.map(|lookup| reviewed::findings(self.shared.clone(), of_run(), lookup)));
            for worker in dispatcher.given_up().filter(|worker| given_up.insert(*worker)) {
                self.dismiss(run, worker);
            }
            let (reason, message) = dispatcher.obstacle().or_else(|| dispatcher.awaited()).unzip();
            self.status.set(&self.object, Status { reason, message, ..status::of_run(run, &self.object) });

            let wake = dispatcher
                .wake_at()
                .map(|at| at.duration_since(clock.read(now())).try_into().unwrap_or_default());
            inputs = tokio::select! {
                biased;
                Ok(()) = self.objects.changed() => {
                    self.look().await;
                    vec![self.wish()]
                }
                Ok(()) = self.superseded.changed() => vec![self.wish()],
                Some((of, node)) = self.deleted_units.recv() => {
                    run.graph.select(&node).into_iter().flatten().filter(|_| of == run.id).map(Input::Cancel).collect()
                }
                1.. = line.events.recv_many(&mut events, BATCH) => events.drain(..).map(Input::Link).collect(),
                Some(input) = news.next() => vec![input],
                _ = tokio::time::sleep(SPEND_PAUSE).then(|()| spending.changed()), if run.graph.calls_models() => Vec::new(),
                () = async { tokio::time::sleep(wake.unwrap_or_default()).await }, if wake.is_some() => Vec::new(),
            };
        }
    }

    fn wish(&self) -> Input {
        let spec = self.object.work().unwrap_or_default();
        let suspended = spec.suspend == Some(true);
        Input::Wish(Wish {
            slots: spec.slots(),
            suspended,
            deleted: self.is_deleted(),
            superseded: self.superseded.borrow().clone(),
            budgets: Budgets::of_object(&self.object),
            messages: OperatorMessage::all_of(self.object.meta()),
            approvals: Approval::all_of(self.object.meta()),
            request: self.request.clone(),
        })
    }

    /// If this fails, the worker goes at the end of the run.
    fn dismiss(&self, run: &Run, worker: u32) {
        let (shared, owner, run) = (self.shared.clone(), self.object.clone(), run.id.clone());
        tokio::spawn(async move { shared.launcher.dismiss(&owner, &run, Some(worker)).await });
    }

    /// Follows each worker that the journal has taken on, and removes each that it has let go.
    fn staff(
        &self,
        (run, named): (&Arc<Run>, &status::Naming),
        employed: &mut BTreeMap<u32, AbortHandle>,
        news: &mut SelectAll<BoxStream<'static, Input>>,
    ) {
        let workers = run.state().workers.clone();
        for (number, following) in employed.extract_if(.., |number, _| !workers.contains_key(number)) {
            following.abort();
            self.dismiss(run, number);
        }
        for (number, Worker { node, .. }) in workers {
            employed.entry(number).or_insert_with(|| {
                let worker = WorkerId { run: run.id.clone(), number };
                let order = Order { worker, run: run.clone(), owner: self.object.clone(), node };
                let shared = self.shared.clone();
                let started = named.clone().map(move |()| shared.launcher.employ(order));
                let (heard, following) = stream::abortable(started.flatten_stream());
                news.push(heard.map(move |news| Input::Worker(number, news)).boxed());
                following
            });
        }
    }
}
