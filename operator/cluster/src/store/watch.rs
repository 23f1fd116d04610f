//! Turns the API server's watches into the controller's changes.

use std::collections::HashSet;
use std::sync::Arc;

use agentflow_controllers::{Change, Store, Units, blocking, unreadable};
use agentflow_crds::{Kind, Resource, Status, Time};
use agentflow_hub::RunId;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, future};
use kube::api::DynamicObject;
use kube::runtime::watcher::{Config, Event};
use tokio::sync::{mpsc, oneshot};

use super::{Inner, KubeStore};
use crate::api;

pub(super) fn changes(store: &KubeStore) -> BoxStream<'static, Change> {
    let (sender, mut changes) = mpsc::unbounded_channel();
    let watches = store.0.namespaces.iter().map(|namespace| {
        let watcher = |kind| Watcher {
            store: store.clone(),
            changes: sender.clone(),
            kind,
            namespace: namespace.clone(),
        };
        // The objects that show parts of runs are known before any is written, and all owners before any run is swept.
        let (mut listed, mut tasks) = (future::ready(()).boxed(), Vec::new());
        for kind in [Kind::Unit, Kind::Pipeline, Kind::Agentiflow] {
            let (watcher, (done, next)) = (watcher(kind), oneshot::channel());
            let before = std::mem::replace(&mut listed, next.map(drop).boxed());
            tasks.push(before.then(|()| watcher.run(done)));
        }
        let sweep = watcher(Kind::Pipeline);
        future::join(future::join_all(tasks), listed.then(|()| sweep.sweep()))
    });
    let watches = future::join_all(watches).into_stream().filter_map(async |_| None);
    stream::select(watches, stream::poll_fn(move |context| changes.poll_recv(context))).boxed()
}

/// Whether it shows a part of a run, even if it has lost its owner to an orphaning deletion or a restore.
fn is_mirrored(stub: &Resource, object: &DynamicObject) -> bool {
    let labelled = stub.meta().labels.as_ref().is_some_and(|labels| labels.contains_key(Units::RUN_LABEL));
    let is_view = match stub.kind() {
        Kind::Unit => object.data["spec"]["prompt"].is_null(),
        kind => kind == Kind::Pipeline && Units::id_of(stub).is_some(),
    };
    stub.owner().is_some() || labelled && is_view
}

struct Watcher {
    store: KubeStore,
    changes: mpsc::UnboundedSender<Change>,
    kind: Kind,
    namespace: Option<String>,
}

impl Watcher {
    async fn run(self, listed: oneshot::Sender<()>) {
        let objects = api::of_kind(self.store.client(), self.kind, self.namespace.as_deref());
        let mut events = crate::watch::all(objects, Config::default());
        let (mut listed, mut present) = (Some(listed), HashSet::new());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => present.clear(),
                Ok(Event::InitApply(object)) => present.extend(self.applied(&object, true)),
                Ok(Event::InitDone) => {
                    self.deleted_unless(&std::mem::take(&mut present));
                    _ = listed.take().map(|listed| listed.send(()));
                }
                Ok(Event::Apply(object)) => _ = self.applied(&object, false),
                Ok(Event::Delete(object)) => self.deleted(&object),
                Err(error) => {
                    tracing::warn!(kind = %self.kind, namespace = self.namespace, "cannot watch: {error}");
                }
            }
            // A long list must not keep live runs from their turn.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }

    /// Returns the UID of an object that has runs of its own.
    fn applied(&self, object: &DynamicObject, listing: bool) -> Option<String> {
        let mut stub = api::stub(self.kind, object);
        if is_mirrored(&stub, object) {
            if listing {
                self.store.0.mirror.found(&stub);
            }
            return None;
        }
        let uid = stub.uid().to_owned();
        let mut known = self.store.0.known.lock();
        let earlier = known.remove(&uid);
        let asks = |it: &Resource| {
            (it.meta().generation, it.meta().annotations.clone(), it.meta().deletion_timestamp.is_some())
        };
        if earlier.as_ref().is_none_or(|earlier| asks(earlier) != asks(&stub)) {
            self.pass_on(object, earlier.is_none());
        }
        if let Some(earlier) = earlier {
            stub.set_status(earlier.status().cloned());
        }
        known.insert(uid.clone(), stub);
        Some(uid)
    }

    fn pass_on(&self, object: &DynamicObject, first_sight: bool) {
        let (mut object, fault) = api::parse(self.kind, object);
        let shown = object.status().map(|status| Status { hub: None, ..status.clone() });
        object.set_status(shown.clone());
        if let Some(fault) = fault {
            let (store, status) = (self.store.clone(), unreadable(&object, fault));
            if shown.as_ref() != Some(&status) {
                tokio::spawn(async move {
                    while store.write_status(&object.key(), object.uid(), &status).await.is_err() {
                        tokio::time::sleep(api::RETRY_PAUSE).await;
                    }
                });
            }
        } else {
            let object = Arc::new(object);
            if first_sight {
                self.catch_up_units(&object);
            }
            _ = self.changes.send(Change::Object(object));
        }
    }

    /// An earlier operator may have stopped between a run's end and the last of its Units.
    fn catch_up_units(&self, owner: &Arc<Resource>) {
        let ended = owner.status().filter(|status| status.phase.is_terminal() && self.kind != Kind::Unit);
        let Some((run, counts)) =
            ended.and_then(|status| Some((status.readable_run()?.parse::<RunId>().ok()?, status.units?)))
        else {
            return;
        };
        let expected = counts.completed + counts.failed + counts.skipped + counts.cancelled;
        if run.owner == owner.uid()
            && self.store.0.mirror.ended(&owner.key().namespace, &run) < expected as usize
        {
            let (store, owner, runs) = (self.store.clone(), owner.clone(), self.store.0.runs.clone());
            tokio::spawn(async move {
                if let Ok(run) = blocking(move || runs.open(&run)).await {
                    store.show_units(&Units { owner, run: run.clone() }, run.graph.nodes().collect());
                }
            });
        }
    }

    fn deleted(&self, object: &DynamicObject) {
        let stub = api::stub(self.kind, object);
        if !is_mirrored(&stub, object) {
            return self.gone(stub.uid());
        }
        let node = object.data["spec"]["id"].as_str().or(Units::id_of(&stub).map(String::as_str));
        // A Unit's labels can name any run, so only its own namespace's count.
        let is_neighbour = |run: &RunId| {
            self.store.known(&run.owner).is_some_and(|owner| owner.key().namespace == stub.key().namespace)
        };
        if let Some((run, node)) = self.store.0.mirror.lost(&stub).filter(is_neighbour).zip(node) {
            _ = self.changes.send(Change::UnitDeleted(run, node.into()));
        }
    }

    /// After a gap in the watch, what the new list lacks was deleted.
    fn deleted_unless(&self, present: &HashSet<String>) {
        let missing = |it: &&Resource| {
            it.kind() == self.kind && self.covers(&it.key().namespace) && !present.contains(it.uid())
        };
        let missing: Vec<String> =
            self.store.0.known.lock().values().filter(missing).map(|it| it.uid().into()).collect();
        for uid in missing {
            self.gone(&uid);
        }
    }

    fn gone(&self, uid: &str) {
        if let Some(mut stub) = self.store.0.known.lock().remove(uid) {
            stub.meta_mut().deletion_timestamp = Some(Time(jiff::Timestamp::now()));
            _ = self.changes.send(Change::Object(Arc::new(stub)));
        }
    }

    /// Removes the runs of objects that were deleted while no operator was watching, and the Units of pruned runs.
    async fn sweep(self) {
        let swept = blocking(move || {
            let Inner { runs, mirror, .. } = &*self.store.0;
            for (namespace, run) in
                mirror.places().into_iter().filter(|(namespace, _)| self.covers(namespace))
            {
                let owner = self.store.known(&run.owner);
                let shown = owner.and_then(|owner| owner.status()?.run.as_ref()?.parse::<RunId>().ok());
                if shown.is_some_and(|shown| run.sequence < shown.sequence) && !runs.has(&run) {
                    mirror.remove(&namespace, &run.owner, run.sequence..run.next().sequence);
                }
            }
            let is_orphan = |run: &RunId, namespace: &str| {
                self.covers(namespace) && self.store.known(&run.owner).is_none()
            };
            let delete = |owner: Resource| _ = self.changes.send(Change::Object(owner.into()));
            super::orphans::sweep(runs, is_orphan, delete)
        });
        if let Err(error) = swept.await {
            tracing::warn!(%error, "cannot remove the runs of a deleted object");
        }
    }
}
