//! A store in memory. Its watch is late, repeats itself and skips versions, and its requests may fail.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use agentflow_crds::flow::Catalog;
use agentflow_crds::{Key, Resource, Status};
use agentflow_hub::RunId;
use agentflow_plan::NodeIx;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use super::history::Seen;
use super::host::Life;
use crate::{Change, Store, Units};

#[derive(Default)]
pub(super) struct Objects {
    /// Each as it is, and as it was before its last status.
    all: Mutex<BTreeMap<Key, [Arc<Resource>; 2]>>,
    unheard: Mutex<VecDeque<Change>>,
    pub(super) changed: Notify,
}

fn is_watched(object: &Resource) -> bool {
    object.kind().runs() && !object.is_template()
}

impl Objects {
    pub(super) fn get(&self, key: &Key) -> Option<Arc<Resource>> {
        self.all.lock().get(key).map(|[object, _]| object.clone())
    }

    pub(super) fn apply(&self, manifest: &Value) -> Key {
        let mut object: Resource = serde_json::from_str(&manifest.to_string()).unwrap();
        let (key, earlier) = (object.key(), self.get(&object.key()));
        let generation =
            earlier.as_ref().and_then(|it| Some(it.meta().generation? + i64::from(!it.has_spec_of(&object))));
        object.meta_mut().generation = generation.or(Some(1));
        object.set_status(earlier.and_then(|it| it.status().cloned()));
        self.put(object.into(), None);
        key
    }

    pub(super) fn tell(&self, change: Change) {
        self.unheard.lock().push_back(change);
        self.changed.notify_waiters();
    }

    fn put(&self, object: Arc<Resource>, earlier: Option<Arc<Resource>>) {
        self.all.lock().insert(object.key(), [object.clone(), earlier.unwrap_or_else(|| object.clone())]);
        if is_watched(&object) {
            self.tell(Change::Object(object));
        }
    }
}

/// One controller's way to the objects.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) objects: Arc<Objects>,
    pub(super) life: Life,
    /// Whether the watch begins one status in the past.
    pub(super) begins_stale: bool,
}

impl Client {
    async fn next_change(&self) -> Change {
        let (Self { objects, life, .. }, is_of) = (
            self,
            |change: &Change, uid: &str| matches!(change, Change::Object(object) if object.uid() == uid),
        );
        loop {
            while objects.unheard.lock().is_empty() {
                objects.changed.notified().await;
            }
            // The controller gets to act on each change before it hears of the next.
            tokio::task::yield_now().await;
            life.host.lag().await;
            let mut unheard = objects.unheard.lock();
            let change = unheard.pop_front().unwrap();
            let is_outdated =
                matches!(&change, Change::Object(object) if unheard.iter().any(|it| is_of(it, object.uid())));
            if life.host.is_unlucky(50) {
                unheard.push_front(change.clone());
            }
            if self.begins_stale || !is_outdated || life.host.one_in(2) {
                return change;
            }
        }
    }
}

impl Store for Client {
    fn changes(&self) -> BoxStream<'static, Change> {
        let all = self.objects.all.lock();
        let listed = all.values().flat_map(|versions| versions[..=self.begins_stale.into()].iter().rev());
        *self.objects.unheard.lock() =
            listed.filter(|it| is_watched(it)).cloned().map(Change::Object).collect();
        stream::unfold(self.clone(), async |this| Some((this.next_change().await, this))).boxed()
    }

    async fn get(&self, owner: &Key, key: &Key) -> anyhow::Result<Option<Resource>> {
        let read = || {
            self.life.host.note(Seen::Read { owner: owner.clone(), key: key.clone() });
            self.objects.get(key).map(Arc::unwrap_or_clone)
        };
        self.life.request(read).await
    }

    async fn catalog(&self, owner: &Key) -> anyhow::Result<Catalog> {
        let list = || {
            let all = self.objects.all.lock();
            Catalog::of(all.iter().filter(|(key, _)| key.namespace == owner.namespace).map(|(_, it)| &*it[0]))
        };
        self.life.request(list).await
    }

    async fn write_status(&self, key: &Key, uid: &str, status: &Status) -> anyhow::Result<()> {
        let write = || {
            let Some(earlier) = self.objects.get(key) else { return };
            let mut object = Resource::clone(&earlier);
            object.set_status(Some(status.clone()));
            self.life.host.note(Seen::Status(uid.into(), status.clone().into()));
            self.objects.put(object.into(), Some(earlier));
        };
        self.life.request(write).await
    }

    fn show_units(&self, _: &Units, _: Vec<NodeIx>) {}

    fn drop_units(&self, _: &Resource, _: &RunId) {}

    async fn release(&self, object: &Resource, leftovers: Option<&str>) -> anyhow::Result<()> {
        let remove = || {
            self.objects.all.lock().remove(&object.key());
            self.life.host.note(Seen::Released(object.uid().into(), leftovers.map(Into::into)));
        };
        self.life.request(remove).await
    }
}
