//! The operations that read a run, by asking its hub.

use std::collections::BTreeMap;
use std::io;
use std::marker::PhantomData;

use agentflow_crds::flow::{Dismissal, Severity};
use agentflow_hub::RunId;
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use serde_with::skip_serializing_none;

use super::operation::{At, File, Pushed, Relayed};
use super::{conflict, sse};
use crate::looks::{
    Finding, FindingRow, FindingStatus, Limit, Listing, Look, Moment, OneFinding, Page, Push, Question,
    Reliance, Report, Scene, has_text,
};
use crate::streaming::{bad_input, json_lines, missing};
use crate::{Chunks, PastRun, Reading, View};

/// A question goes to the hub in a URL, where a byte may take three.
const QUESTION_BYTES: usize = 4 << 10;

impl At<'_> {
    async fn run_id(&self) -> io::Result<String> {
        let (key, asked) = (self.key()?, self.run.as_deref());
        if let Some(id) = asked.and_then(|run| run.parse::<RunId>().ok()).filter(|id| id.owner.len() <= 64) {
            return Ok(id.to_string());
        }
        let object = self.object().await?;
        let status = object.status().cloned().unwrap_or_default();
        let Some(asked) = asked else {
            let why = status.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
            return status
                .readable_run()
                .map(String::from)
                .ok_or_else(|| conflict(format!("{key} has no run{why}")));
        };
        let sequence = asked
            .parse()
            .map_err(|_| missing(format!("{key} has no run `{asked}`; give a number or an id")))?;
        Ok(RunId { owner: object.uid().into(), sequence }.to_string())
    }

    async fn read(&self, reading: Reading) -> io::Result<Chunks> {
        self.desk.read(self.key()?, &self.run_id().await?, reading).await
    }

    async fn lines<T: DeserializeOwned + Send + 'static>(&self, view: View) -> io::Result<Vec<T>> {
        json_lines(self.read(Reading { view, ..Reading::default() }).await?).try_collect().await
    }

    async fn look(&self, look: Look) -> io::Result<Chunks> {
        let look = serde_json::to_string(&look)?;
        if look.len() > QUESTION_BYTES {
            return Err(bad_input(format!("the arguments are longer than {QUESTION_BYTES} bytes")));
        }
        self.read(Reading { view: View::Look, look: Some(look), ..Reading::default() }).await
    }

    pub(super) async fn answer_to<T: DeserializeOwned + Send + 'static>(&self, look: Look) -> io::Result<T> {
        json_lines(self.look(look).await?)
            .try_next()
            .await?
            .ok_or_else(|| io::Error::other("the hub gave no answer"))
    }
}

pub(super) async fn ask<Q: Question>(at: &At<'_>, question: Q) -> io::Result<Relayed<Q::Answer>> {
    let chunks: Vec<_> = at.look(question.into()).await?.try_collect().await?;
    Ok(Relayed(chunks.concat().into(), PhantomData))
}

/// Sends a run in an event `scene`, at once and whenever it has changed, and then an event `end`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Watch {
    /// The `cursor` of the last scene that the client has. The header `Last-Event-ID` says the same.
    after: Option<String>,
}

pub(super) async fn watch(at: &At<'_>, Watch { after }: Watch) -> io::Result<Pushed<Scene>> {
    let pushes = json_lines::<Push<Box<RawValue>>>(at.look(Look::Pushes { after }).await?);
    let events = pushes.map_ok(|push| {
        let scene = sse::event("scene", &push.scene).map(|event| event.id(&push.cursor));
        stream::iter([scene].into_iter().chain(push.is_last.then(|| sse::event("end", &json!({})))))
    });
    Ok(Pushed(events.try_flatten().boxed(), PhantomData))
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub(super) struct Items<T> {
    items: Vec<T>,
}

/// Lists the runs that an object keeps, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct History {}

pub(super) async fn history(at: &At<'_>, _: History) -> io::Result<Items<PastRun>> {
    let run = at.object().await?.status().and_then(|status| status.run.clone());
    if run.is_none() {
        return Ok(Items { items: Vec::new() });
    }
    let mut items = At { desk: at.desk, key: at.key.clone(), run }.lines(View::History).await?;
    items.reverse();
    Ok(Items { items })
}

/// Lists who has taken part in an Agentiflow's message space.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Participants {}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all(serialize = "camelCase"))]
pub(super) struct Participant {
    address: String,
    /// Its agent in the pool, which is its role.
    agent: String,
    parent: Option<String>,
    /// Whether messages reach it.
    live: bool,
    joined_at: Moment,
    left_at: Option<Moment>,
    sent: u64,
    /// How many messages wait for it.
    unseen: usize,
    /// The work that it has leased.
    claims: Vec<String>,
}

pub(super) async fn participants(at: &At<'_>, _: Participants) -> io::Result<Items<Participant>> {
    Ok(Items { items: at.lines(View::Participants).await? })
}

/// Lists a run's findings beside those of the run before it, the most severe first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Findings {
    /// Only those of these severities.
    severity: Vec<Severity>,
    /// Only those with one of these statuses.
    status: Vec<FindingStatus>,
    /// Only those whose summary, location or classification has this text, in any case.
    search: Option<String>,
    /// How many to skip.
    offset: usize,
    limit: Limit<100>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct FindingList {
    #[serde(flatten)]
    reliance: Reliance,
    /// How many new and open findings have each severity, whatever the filters.
    by_severity: BTreeMap<String, usize>,
    /// How many match the filters.
    count: usize,
    items: Vec<FindingRow>,
}

pub(super) async fn findings(at: &At<'_>, asked: Findings) -> io::Result<FindingList> {
    let dismissals = Dismissal::all_of(at.object().await?.meta());
    let Report { reliance, mut items } = at.answer_to(Listing {}.into()).await?;
    let mut by_severity = BTreeMap::new();
    for row in items.iter_mut().filter(|row| row.is_open()) {
        if dismissals.contains_key(&row.fingerprint) {
            row.status = FindingStatus::Dismissed;
        } else {
            *by_severity.entry(row.severity.to_string()).or_default() += 1;
        }
    }
    items.retain(|row| {
        let mut texts = [&row.summary, &row.location].into_iter().chain(&row.classifications);
        (asked.severity.is_empty() || asked.severity.contains(&row.severity))
            && (asked.status.is_empty() || asked.status.contains(&row.status))
            && texts.any(|text| has_text(text, asked.search.as_deref()))
    });
    items.sort_by_key(|row| !row.is_open());
    let Page { items, total: count, .. } = Page::of(items, asked.offset, asked.limit.0);
    Ok(FindingList { reliance, by_severity, count, items })
}

pub(super) async fn finding(at: &At<'_>, asked: OneFinding) -> io::Result<Finding> {
    let mut dismissals = Dismissal::all_of(at.object().await?.meta());
    let mut found: Finding = at.answer_to(asked.into()).await?;
    if let Some(dismissal) = dismissals.remove(&found.finding.fingerprint).filter(|_| found.finding.is_open())
    {
        found.finding.status = FindingStatus::Dismissed;
        found.record.insert("dismissal".into(), json!(dismissal));
    }
    Ok(found)
}

/// Gives the content of a file that was attached to a finding.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Artifact {
    /// Its digest, from the finding's `artifacts`.
    sha256: String,
}

pub(super) async fn artifact(at: &At<'_>, Artifact { sha256 }: Artifact) -> io::Result<File> {
    if sha256.len() > QUESTION_BYTES {
        return Err(missing("no artifact has such a digest"));
    }
    at.read(Reading { view: View::Artifact, artifact: Some(sha256), ..Reading::default() }).await.map(File)
}
