//! Where objects live: in files, or in Kubernetes.

use std::sync::Arc;

use agentflow_crds::flow::Catalog;
use agentflow_crds::{Key, Resource, Status};
use agentflow_hub::RunId;
use agentflow_plan::NodeIx;
use futures::stream::BoxStream;

use crate::Units;

/// What controllers need from a store.
pub trait Store: Send + Sync + 'static {
    /// Every object that runs and has no owner, then each change. It is called once.
    fn changes(&self) -> BoxStream<'static, Change>;

    /// The object that `owner` means by `key`, with its status.
    fn get(&self, owner: &Key, key: &Key) -> impl Future<Output = anyhow::Result<Option<Resource>>> + Send;

    /// The agents and workflows that `owner` can name.
    fn catalog(&self, owner: &Key) -> impl Future<Output = anyhow::Result<Catalog>> + Send;

    /// Replaces an object's status. An object that is gone is not an error.
    fn write_status(
        &self,
        key: &Key,
        uid: &str,
        status: &Status,
    ) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Brings the Units of `changed` up to date, in its own time: a launch never waits for a Unit.
    fn show_units(&self, units: &Units, changed: Vec<NodeIx>);

    /// Removes the Units of a run that is pruned, in its own time.
    fn drop_units(&self, owner: &Resource, run: &RunId);

    /// Lets a deleted object go, with its Units, now that its runs are cleaned up but for `leftovers`.
    fn release(
        &self,
        object: &Resource,
        leftovers: Option<&str>,
    ) -> impl Future<Output = anyhow::Result<()>> + Send;
}

/// What a store tells its controller.
#[derive(Clone, Debug)]
pub enum Change {
    /// An object is new, edited or being deleted. Its status is read only the first time.
    Object(Arc<Resource>),
    /// Someone deleted the Unit of this node, or the Pipeline of this dispatched workflow.
    UnitDeleted(RunId, String),
}
