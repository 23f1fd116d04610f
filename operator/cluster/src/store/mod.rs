//! The `Store` on Kubernetes.
//!
//! It sets no finalizer, so a deletion never waits for the operator. The garbage collector removes what
//! an object owns, and the operator removes its runs on hearing of it, or when it next starts.

mod mirror;
mod orphans;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;

use agentflow_controllers::{Change, Store, Units};
use agentflow_crds::flow::Catalog;
use agentflow_crds::{Key, Kind, Resource, Status};
use agentflow_hub::Runs;
use agentflow_plan::NodeIx;
use anyhow::anyhow;
use futures::stream::BoxStream;
use kube::api::ListParams;
use kube::runtime::events::EventType;
use parking_lot::Mutex;

use self::mirror::Mirror;
use crate::events::Events;
use crate::{Settings, api};

#[derive(Clone)]
pub(crate) struct KubeStore(Arc<Inner>);

struct Inner {
    client: kube::Client,
    events: Events,
    runs: Arc<Runs>,
    mirror: Mirror,
    /// `None` stands for all.
    namespaces: Vec<Option<String>>,
    /// What `status.hub` says.
    hub: String,
    /// Each applied object that runs, by UID, without its spec, and with the status that events last told of.
    known: Mutex<HashMap<String, Resource>>,
    /// The namespaces that have been told where their spend is kept.
    noticed: Mutex<std::collections::HashSet<String>>,
}

impl KubeStore {
    pub(crate) fn new(client: kube::Client, events: Events, runs: Arc<Runs>, settings: &Settings) -> Self {
        let listed: std::collections::BTreeSet<_> =
            settings.watch_namespaces.iter().cloned().map(Some).collect();
        Self(Arc::new(Inner {
            mirror: Mirror::new(client.clone()),
            namespaces: if listed.is_empty() { vec![None] } else { listed.into_iter().collect() },
            hub: format!("{}/{}", settings.namespace, settings.service),
            known: Mutex::default(),
            noticed: Mutex::default(),
            client,
            events,
            runs,
        }))
    }

    pub(crate) fn client(&self) -> &kube::Client {
        &self.0.client
    }

    pub(crate) fn hub(&self) -> &str {
        &self.0.hub
    }

    pub(crate) fn has_objects_in(&self, namespace: &str) -> bool {
        self.0.known.lock().values().any(|object| object.meta().namespace.as_deref() == Some(namespace))
    }

    /// The metadata of the applied object with this UID.
    pub(crate) fn known(&self, uid: &str) -> Option<Resource> {
        self.0.known.lock().get(uid).cloned()
    }
}

impl Store for KubeStore {
    fn changes(&self) -> BoxStream<'static, Change> {
        watch::changes(self)
    }

    async fn get(&self, _: &Key, key: &Key) -> anyhow::Result<Option<Resource>> {
        let objects = api::of_key(self.client(), key);
        let found = api::insist(|| objects.get_opt(&key.name))
            .await
            .map_err(|error| anyhow!(api::explain(&error)))?;
        match found.map(|object| api::parse(key.kind, &object)) {
            Some((_, Some(fault))) => Err(anyhow!(fault)),
            found => Ok(found.map(|(object, _)| object)),
        }
    }

    async fn catalog(&self, owner: &Key) -> anyhow::Result<Catalog> {
        let mut found = Vec::new();
        for (kind, labels) in
            [(Kind::ConfigMap, Catalog::AGENT_LABEL), (Kind::Pipeline, &format!("!{}", Units::RUN_LABEL))]
        {
            let objects = api::of_kind(self.client(), kind, Some(&owner.namespace));
            let listed = objects.list(&ListParams::default().labels(labels)).await;
            let listed = listed.map_err(|error| anyhow!(api::explain(&error)))?;
            // One that cannot be read has an empty spec here, and says why in its own status.
            found.extend(listed.iter().map(|object| api::parse(kind, object).0).filter(Catalog::takes));
        }
        Ok(Catalog::of(&found))
    }

    async fn write_status(&self, key: &Key, uid: &str, status: &Status) -> anyhow::Result<()> {
        if !self.0.known.lock().contains_key(uid) {
            return Ok(());
        }
        // Spend outlasts the objects that name the hub.
        if !status.auth.is_empty() && self.0.noticed.lock().insert(key.namespace.clone()) {
            crate::spend::post(self.client(), &key.namespace, (self.hub(), None)).await;
        }
        let shown = Status { hub: Some(self.0.hub.clone()), ..status.clone() };
        let written = api::write_status(&api::of_key(self.client(), key), &key.name, Some(uid), &shown).await;
        // If the object has gone meanwhile, the next try will know.
        written.map_err(|error| anyhow!(api::explain(&error)))?;
        if let Some(known) = self.0.known.lock().get_mut(uid) {
            self.0.events.status_changed(key, uid, &known.status().cloned().unwrap_or_default(), status);
            known.set_status(Some(shown));
        }
        Ok(())
    }

    fn show_units(&self, units: &Units, changed: Vec<NodeIx>) {
        self.0.mirror.show(units, changed);
    }

    fn drop_units(&self, owner: &Resource, run: &agentflow_hub::RunId) {
        self.0.mirror.remove(&owner.key().namespace, &run.owner, run.sequence..run.next().sequence);
    }

    async fn release(&self, object: &Resource, leftovers: Option<&str>) -> anyhow::Result<()> {
        let key = object.key();
        if let Some(leftovers) = leftovers {
            tracing::warn!(object = %key, "{leftovers}");
            self.0.events.send(&key, object.uid(), EventType::Warning, "Leftovers", leftovers);
        }
        self.0.mirror.remove(&key.namespace, object.uid(), 0..u32::MAX);
        Ok(())
    }
}
