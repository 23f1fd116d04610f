//! The runs of objects that were deleted while no operator was watching.

use std::collections::BTreeMap;
use std::io;

use agentflow_crds::{Kind, ObjectMeta, Resource, Status, Time};
use agentflow_hub::{RunId, Runs};
use kube::api::DynamicObject;

use crate::api;

/// Removes them, but for those that may have left a commit pending. `delete` gets a stand-in for each owner of those.
pub(super) fn sweep(
    runs: &Runs,
    is_orphan: impl Fn(&RunId, &str) -> bool,
    delete: impl Fn(Resource),
) -> io::Result<()> {
    let mut orphans = runs.all()?;
    orphans.retain(|(run, namespace)| is_orphan(run, namespace));
    orphans.sort_unstable();
    let latest: BTreeMap<_, _> = orphans.iter().map(|orphan| (&orphan.0.owner, orphan)).collect();
    let swept = latest.into_values().map(|(run, namespace)| {
        stand_in(runs, run, namespace).map(&delete).map_or_else(|| runs.remove(run), Ok)
    });
    swept.fold(Ok(()), io::Result::and)
}

/// The owner of `latest` as a deleted object, if it has posted anything.
fn stand_in(runs: &Runs, latest: &RunId, namespace: &str) -> Option<Resource> {
    let run = runs.outbox_dir(&latest.owner).exists().then(|| runs.open(latest))?.ok()?;
    let metadata = ObjectMeta {
        name: Some(run.graph.object_name().into()),
        namespace: Some(namespace.into()),
        uid: Some(latest.owner.clone()),
        deletion_timestamp: Some(Time(jiff::Timestamp::now())),
        ..ObjectMeta::default()
    };
    let kind = if run.graph.mission().is_some() { Kind::Agentiflow } else { Kind::Pipeline };
    let mut owner = api::stub(kind, &DynamicObject { types: None, metadata, data: serde_json::Value::Null });
    // As if it had a trigger, so that each run that was at work is ended and not only the latest.
    let trigger = Some(Box::default());
    owner.set_status(Some(Status { run: Some(latest.to_string()), trigger, ..Status::default() }));
    Some(owner)
}
