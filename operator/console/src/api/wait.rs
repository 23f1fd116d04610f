//! Waits for a run, so that a program need not poll.

use std::io::{self, ErrorKind};
use std::time::Duration;

use agentflow_crds::Status;
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::operation::At;
use crate::Standing;
use crate::looks::{Awaited, Limit, Look, Sign};
use crate::streaming::{bad_input, missing, persist};

/// Waits until an object's run has ended or something else has happened, or else until the time is up.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Wait {
    until: Until,
    /// With `changed`: the `cursor` of an earlier answer, instead of how the run stands now.
    after: Option<String>,
    /// How long to wait at most.
    seconds: Limit<50, 3600>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Until {
    /// Nothing is at work or queued. It ends the other waits too.
    #[default]
    Ended,
    /// The latest run has recorded, spent or printed anything.
    Changed,
    /// A gate of the latest run waits for an answer.
    Approval,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
pub(super) struct Waited {
    /// What has happened. It is absent when the time was up first, and the run goes on.
    happened: Option<Until>,
    /// Pass it as `after` to miss no change.
    cursor: Option<String>,
    /// The gates that wait.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gates: Vec<String>,
    status: Status,
}

pub(super) async fn wait(at: &At<'_>, asked: Wait) -> io::Result<Waited> {
    if asked.after.is_some() && asked.until != Until::Changed {
        return Err(bad_input("`after` goes with `until: changed`"));
    }
    let is_template = at.object().await?.is_template();
    let first = async {
        tokio::select! {
            biased;
            ended = until(at, |it| is_template || it.is_settled()) => ended.map(|_| (Until::Ended, None)),
            sign = sign(at, &asked) => sign.map(|sign| (asked.until, Some(sign))),
        }
    };
    let timed = tokio::time::timeout(Duration::from_secs(asked.seconds.0 as u64), first).await;
    let (happened, sign) = timed.ok().transpose()?.unzip();
    let (cursor, gates) = sign.flatten().map(|sign| (sign.cursor, sign.gates)).unzip();
    let status = at.object().await?.status().cloned().unwrap_or_default();
    Ok(Waited { happened, cursor: cursor.or(asked.after), gates: gates.unwrap_or_default(), status })
}

async fn until(at: &At<'_>, test: impl Fn(&Standing) -> bool) -> io::Result<Standing> {
    let key = at.key()?;
    persist(async || {
        let mut found = at.desk.standings(key).await?.try_filter(|it| std::future::ready(test(it)));
        found.try_next().await?.ok_or_else(|| missing(format!("{key} was deleted")))
    })
    .await
}

/// Waits in each run that is the latest in turn. An ending is left to the object's status, which shows it later.
async fn sign(at: &At<'_>, asked: &Wait) -> io::Result<Sign> {
    let mut ended = None;
    loop {
        let is_live = |it: &Standing| it.status.readable_run().is_some() && !it.status.phase.is_terminal();
        let is_next =
            |it: &Standing| asked.until != Until::Ended && is_live(it) && ended.as_ref() != Some(&it.status);
        let status = until(at, is_next).await?.status;
        let latest = At { desk: at.desk, key: at.key.clone(), run: status.run.clone() };
        let awaited = || {
            if asked.until == Until::Approval {
                Awaited::Approval
            } else {
                Awaited::Change(asked.after.clone())
            }
        };
        match persist(async || latest.answer_to::<Sign>(Look::Await(awaited())).await).await {
            Ok(sign) if !sign.has_ended => return Ok(sign),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => ended = Some(status),
        }
    }
}
