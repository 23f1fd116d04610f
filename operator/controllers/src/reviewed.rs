//! Reads a review's findings for a fan-out over them.

use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{FindingsSource, Key, Kind, Request, Resource};
use agentflow_evidence::{Tracked, Verdict};
use agentflow_hub::RunId;
use agentflow_link::AttemptId;
use futures::stream::{self, BoxStream, StreamExt};
use serde_json::{Value, json};

use crate::creation::ASK_AGAIN;
use crate::dispatch::Input;
use crate::{Controller, Launcher, Store, blocking};

/// A template can ask whether these are `None`.
const ALWAYS_PRESENT: [&str; 4] = ["file_path", "line_range", "target_ref", "report"];

/// Answers the lister whose `attempt` belongs to the `run` of `owner`. Until it can, it says that the review is not over.
pub(crate) fn findings<S: Store, L: Launcher>(
    shared: Arc<Controller<S, L>>,
    (owner, run): (Arc<Resource>, RunId),
    (attempt, source): (AttemptId, FindingsSource),
) -> BoxStream<'static, Input> {
    let ask = move |pause: Option<Duration>| {
        let (shared, own) = (shared.clone(), (owner.clone(), run.clone()));
        let (attempt, source) = (attempt.clone(), source.clone());
        async move {
            tokio::time::sleep(pause?).await;
            let review = match &source.from {
                Some(from) => ended_run(&*shared.store, &own.0.key(), from).await,
                None => Ok(Some(own)),
            };
            Some(match review {
                Ok(None) => (Input::Unended(attempt, source.from.unwrap_or_default()), Some(ASK_AGAIN)),
                Ok(Some(review)) => (Input::Listed(attempt, members(shared, review, source).await), None),
                Err(cause) => (Input::Listed(attempt, Err(cause)), None),
            })
        }
    };
    stream::unfold(Some(Duration::ZERO), ask).boxed()
}

/// One value for each finding that `source` selects. The error is for people.
async fn members<S: Store, L: Launcher>(
    shared: Arc<Controller<S, L>>,
    (object, id): (Arc<Resource>, RunId),
    source: FindingsSource,
) -> Result<Vec<Value>, String> {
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

/// The object that `from` names and its latest run, if that has ended.
async fn ended_run(
    store: &impl Store,
    owner: &Key,
    from: &str,
) -> Result<Option<(Arc<Resource>, RunId)>, String> {
    let object = find(store, owner, from).await?;
    let (key, status) = (object.key(), object.status().cloned().unwrap_or_default());
    if key == *owner {
        return Err(format!("{key} is this pipeline; leave `from` out to take this run's findings"));
    }
    let is_over = match status.trigger {
        Some(_) => status.phase.is_terminal() || status.is_at_rest(),
        None => status.phase.is_terminal() && status.request == Some(Request::of(&object).token()),
    };
    let run =
        status.readable_run().and_then(|id| id.parse::<RunId>().ok()).filter(|id| id.owner == object.uid());
    is_over
        .then(|| run.map(|run| (object.into(), run)).ok_or_else(|| format!("{key} has no run")))
        .transpose()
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
