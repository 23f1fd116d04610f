//! What the verbs need, so that each is written once for both modes.

use std::io::Result;

use agentflow_crds::{Control, Key, Kind, Resource, Status};
use bytes::Bytes;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::Reading;

/// Items that arrive over time. An error is the last.
pub type Feed<T> = BoxStream<'static, Result<T>>;
/// A response body.
pub type Chunks = Feed<Bytes>;

/// A store and its hub, as a client sees them.
///
/// An error of kind `InvalidInput` is the client's own, and one of kind `ConnectionReset` may pass.
#[expect(async_fn_in_trait, reason = "clients run on one thread")]
pub trait Backend {
    /// Creates or updates the objects, which have their namespaces, and says what it did with each.
    async fn apply(&self, objects: Vec<Resource>) -> Result<Vec<Applied>>;

    /// The selected objects and, with [`Selector::watch`], their changes.
    async fn list(&self, selector: &Selector) -> Result<Feed<Seen>>;

    /// Where an applied Pipeline or Unit stands, now and after each change. It ends when the object is gone.
    async fn standings(&self, key: &Key) -> Result<Feed<Standing>>;

    /// Gives a steering annotation a new value.
    async fn steer(&self, key: &Key, control: Control, value: &str) -> Result<()>;

    /// Sets or removes one annotation that asks for no run. It leaves all others alone, and `apply` leaves it.
    async fn annotate(&self, key: &Key, name: &str, value: Option<&str>) -> Result<()>;

    /// Deletes an object, and returns when it is gone.
    async fn delete(&self, key: &Key) -> Result<()>;

    /// Reads from a run of the object with this key.
    async fn read(&self, key: &Key, run: &str, reading: &Reading) -> Result<Chunks>;

    /// A namespace's [`SpendReport`](agentflow_hub::SpendReport), as a line of JSON.
    async fn spend(&self, namespace: &str, query: crate::SpendQuery) -> Result<Chunks>;
}

/// What applying did to one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Applied {
    /// It is new.
    Created,
    /// It was different.
    Configured,
    /// It was the same.
    Unchanged,
}

/// Which objects to list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selector {
    /// Their kind.
    pub kind: Kind,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
    /// `None` for all names.
    pub name: Option<String>,
    /// Labels that they must have.
    pub labels: Vec<(String, String)>,
    /// Whether to go on with their changes.
    pub watch: bool,
    /// Whether to leave out the Units and Pipelines that show parts of other objects' runs.
    #[serde(default)]
    pub without_parts: bool,
}

impl Selector {
    /// Every object of a kind, once.
    pub fn all(kind: Kind, namespace: Option<String>) -> Self {
        Self { kind, namespace, name: None, labels: Vec::new(), watch: false, without_parts: false }
    }

    /// One object, once.
    pub fn one(key: &Key) -> Self {
        Self { name: Some(key.name.clone()), ..Self::all(key.kind, Some(key.namespace.clone())) }
    }

    /// The one object that it selects.
    pub fn key(&self) -> Option<Key> {
        Some(Key { kind: self.kind, namespace: self.namespace.clone()?, name: self.name.clone()? })
    }

    /// Whether it selects `object`.
    pub fn matches(&self, object: &Resource) -> bool {
        let (key, labels) = (object.key(), &object.meta().labels);
        key.kind == self.kind
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace)
            && self.name.as_ref().is_none_or(|name| *name == key.name)
            && self
                .labels
                .iter()
                .all(|(label, value)| labels.as_ref().and_then(|all| all.get(label)) == Some(value))
    }
}

/// One item of a listing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seen {
    /// An object as it is.
    Object(Resource),
    /// An object as it last was.
    Deleted(Resource),
    /// Every object that exists has been named. What follows are changes.
    Listed,
}

/// What an object asks for, and how far its controller is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The token of its request.
    pub wanted: String,
    /// Its status.
    pub status: Status,
}

impl Standing {
    /// Whether the status is about the newest request.
    pub fn is_current(&self) -> bool {
        self.status.request.as_ref() == Some(&self.wanted)
    }

    /// Whether nothing more will happen, until a trigger fires.
    pub fn is_settled(&self) -> bool {
        self.is_current() && self.status.is_at_rest()
    }
}
