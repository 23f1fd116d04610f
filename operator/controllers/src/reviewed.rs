//! Reads a review's findings for a fan-out over them.

use std::sync::Arc;

use agentflow_crds::{FindingsSource, Key, Kind, Request, Resource};
use agentflow_evidence::{Tracked, Verdict};
use agentflow_hub::{Run, RunId};
use serde_json::{Value, json};

use crate::creation::ASK_AGAIN;
use crate::{Controller, Launcher, Store, blocking};

/// A template can ask whether these are `None`.
const ALWAYS_PRESENT: [&str; 4] = ["file_path", "line_range", "target_ref", "report"];

/// One value for each finding that `source` selects, for the `run` of `owner`. The error is for people.
pub(crate) async fn findings<S: Store, L: Launcher>(
    shared: Arc<Controller<S, L>>,
    (owner, run): (Arc<Resource>, Arc<Run>),
    source: FindingsSource,
) -> Result<Vec<Value>, String> {
    let (object, id) = match &source.from {
        Some(from) => ended_run(&*shared.store, &owner.key(), from).await?,
        None => (owner, run.id.clone()),
    };
    blocking(move || {
        let unread = |error| format!("cannot read the findings of {}: {error}", object.key());
        let run = shared.runs.open(&id).map_err(unread)?;
        let review = run.review().map_err(unread)?;
        let mut review = review.ok_or_else(|| format!("no node of {} has `findings: true`", object.key()))?;
        review.dismiss(object.meta());
        let is_wanted = |it: &Tracked| {
            source.severity.is_none_or(|lowest| it.finding().severity >= lowest)
                && (source.confirmed != Some(true) || it.dossier.verdict == Some(Verdict::Confirmed))
        };
        review
            .findings
            .into_iter()
            .filter(is_wanted)
            .map(|it| run.in_full(it).map(|it| member(&it)).map_err(unread))
            .collect()
    })
    .await
}

fn member(tracked: &Tracked) -> Value {
    let mut value = json!(tracked);
    // Among a group's `nodes`, a member's field would hide the node's own status.
    value["standing"] = value.as_object_mut().and_then(|it| it.remove("status")).unwrap_or_default();
    value["location"] = tracked.finding().location().into();
    for key in ALWAYS_PRESENT {
        value[key] = value[key].take();
    }
    value
}

/// The object that `from` names and its latest run, once that has ended.
async fn ended_run(store: &impl Store, owner: &Key, from: &str) -> Result<(Arc<Resource>, RunId), String> {
    loop {
        let object = find(store, owner, from).await?;
        let (key, status) = (object.key(), object.status().cloned().unwrap_or_default());
        if key == *owner {
            return Err(format!("{key} is this pipeline; leave `from` out to take this run's findings"));
        }
        let is_over = match status.trigger {
            Some(_) => status.phase.is_terminal() || status.is_at_rest(),
            None => status.phase.is_terminal() && status.request == Some(Request::of(&object).token()),
        };
        if is_over {
            let run = status.readable_run().and_then(|id| id.parse::<RunId>().ok());
            let run = run.filter(|id| id.owner == object.uid()).ok_or_else(|| format!("{key} has no run"))?;
            return Ok((object.into(), run));
        }
        tokio::time::sleep(ASK_AGAIN).await;
    }
}

async fn find(store: &impl Store, owner: &Key, from: &str) -> Result<Resource, String> {
    let (kind, name) = from.split_once('/').map_or((None, from), |(kind, name)| (Some(kind), name));
    let kinds = [Kind::Agentiflow, Kind::Pipeline].into_iter();
    let kinds = kinds.filter(|it| kind.is_none_or(|kind| kind.eq_ignore_ascii_case(&it.singular())));
    for kind in kinds.take_while(|_| agentflow_crds::check_name(name).is_ok()) {
        let key = Key { kind, name: name.into(), namespace: owner.namespace.clone() };
        if let Some(object) =
            store.get(owner, &key).await.map_err(|error| format!("cannot read {key}: {error:#}"))?
        {
            return Ok(object);
        }
    }
    Err(format!(
        "there is no Pipeline or Agentiflow `{:.200}` in the namespace {}",
        from.escape_debug().to_string(),
        owner.namespace
    ))
}
