//! The journal, a line for each record.

use std::io;

use agentflow_evidence::{Event as Proof, clip, one_line, plural};
use agentflow_fleet::Event as Fleet;
use agentflow_hub::Record;
use agentflow_space::Event as Space;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::chronicle::Entry;
use super::{Limit, Moment, Page, Question, Study};
use crate::streaming::missing;

const LINE_CHARS: usize = 300;

/// Lists what has happened in a run, oldest first. Without `after`, it gives the last that match.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Events {
    /// Only events of these types.
    r#type: Vec<EventType>,
    /// Only those of this node, group or child.
    node: Option<String>,
    /// Only those after this `place`.
    after: Option<u64>,
    /// Only those before this `place`.
    before: Option<u64>,
    /// Only those up to this time.
    until: Option<Moment>,
    limit: Limit<100>,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
pub(crate) struct Event {
    /// Where it lies in the journal.
    place: u64,
    at: Moment,
    r#type: EventType,
    node: Option<String>,
    /// One line for people.
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum EventType {
    RunStarted,
    RunEnded,
    RunRetried,
    StopAsked,
    Budget,
    Worker,
    AttemptStarted,
    AttemptEnded,
    RoundBegan,
    RoundEnded,
    Dispatched,
    ChildEnded,
    Generated,
    Message,
    Claim,
    Finding,
    Verdict,
    Mark,
    Other,
}

impl Question for Events {
    type Answer = Page<Event>;

    fn answer(self, study: &Study) -> io::Result<Page<Event>> {
        let run = &study.run;
        let nodes = self.node.map(|id| run.graph.select(&id)).transpose().map_err(missing)?;
        let is_wanted = |entry: &&Entry| {
            (self.r#type.is_empty() || self.r#type.contains(&entry.kind))
                && self.until.is_none_or(|until| entry.at <= until.0)
                && nodes
                    .as_ref()
                    .is_none_or(|all| entry.node.is_some_and(|it| all.binary_search(&it).is_ok()))
        };
        let all = study.chronicle()?.entries.iter().filter(is_wanted).copied().collect();
        Page::between(all, |it: &Entry| it.place, (self.after, self.before), self.limit.0).try_map(|entry| {
            let record = run.record_at(entry.place)?;
            let (node, text) = (subject(&record).map(String::from), line(&describe(&record)));
            Ok(Event { place: entry.place, at: Moment(entry.at), r#type: entry.kind, node, text })
        })
    }
}

/// The start of `text`, on one line.
pub(super) fn line(text: &str) -> String {
    one_line(&clip(text.trim(), LINE_CHARS))
}

impl EventType {
    /// Receipts and the like are no events of their own.
    pub(super) fn of(record: &Record) -> Option<Self> {
        Some(match record {
            Record::Created { .. } => Self::RunStarted,
            Record::Ended(_) => Self::RunEnded,
            Record::Retried { .. } => Self::RunRetried,
            Record::Stopped { .. } | Record::Cancelled { .. } => Self::StopAsked,
            Record::Budgeted { .. } | Record::Exhausted { .. } => Self::Budget,
            Record::Hired { .. } | Record::Joined { .. } | Record::Retired { .. } => Self::Worker,
            Record::Launched(_) => Self::AttemptStarted,
            Record::Finished(_) | Record::Refused(_) => Self::AttemptEnded,
            Record::Fleet { fleet, .. } => match &**fleet {
                Fleet::RoundBegan { .. } => Self::RoundBegan,
                Fleet::RoundEnded { .. } => Self::RoundEnded,
                Fleet::Dispatched(_) | Fleet::ChildResumed { .. } => Self::Dispatched,
                Fleet::ChildEnded { .. } => Self::ChildEnded,
                Fleet::Generated { .. } => Self::Generated,
                Fleet::StopAsked { .. } => Self::StopAsked,
                Fleet::Space(Space::Message(_) | Space::Retracted { .. }) => Self::Message,
                Fleet::Space(Space::Claimed { .. } | Space::Released { .. }) => Self::Claim,
                Fleet::Evidence(Proof::Filed(_) | Proof::Tagged { .. }) => Self::Finding,
                Fleet::Evidence(Proof::Judged { .. } | Proof::AssetJudged { .. }) => Self::Verdict,
                Fleet::Evidence(Proof::Marked { .. } | Proof::Checked { .. }) => Self::Mark,
                Fleet::Space(_) | Fleet::Collected { .. } | Fleet::Evidence(Proof::ReviewEnded) => {
                    return None;
                }
                _ => Self::Other,
            },
            _ => Self::Other,
        })
    }
}

/// The node or the child that a record is about.
pub(super) fn subject(record: &Record) -> Option<&str> {
    Some(match record {
        Record::Launched(launched) => launched.which().0,
        Record::Finished(finished) | Record::Refused(finished) => finished.which().0,
        Record::Cancelled { node }
        | Record::Omitted { node }
        | Record::Listed { node, .. }
        | Record::Called { node, .. } => node,
        Record::Hired { node, .. } => node.as_ref()?,
        Record::Fleet { fleet, .. } => match &**fleet {
            Fleet::Dispatched(dispatch) => &dispatch.handle,
            Fleet::ChildEnded { handle, .. } | Fleet::ChildResumed { handle } => handle,
            Fleet::Generated { by, .. } => by,
            Fleet::Space(Space::Message(message)) => &message.from,
            Fleet::Space(
                Space::Retracted { unit, .. } | Space::Claimed { unit, .. } | Space::Released { unit, .. },
            ) => unit,
            Fleet::Evidence(event) => &event.author()?.unit,
            _ => return None,
        },
        _ => return None,
    })
}

fn because(message: Option<&String>) -> String {
    message.map(|message| format!(": {message}")).unwrap_or_default()
}

fn describe(record: &Record) -> String {
    match record {
        Record::Created { origin, .. } => format!("The run began, by {}", origin.cause),
        Record::Queued => "The run waits for its turn".into(),
        Record::Admitted => "The run's turn has come".into(),
        Record::Suspended => "The run is suspended".into(),
        Record::Resumed => "The run is resumed".into(),
        Record::Hired { worker, .. } => format!("Worker {worker} is being started"),
        Record::Joined { worker, .. } => format!("Worker {worker} is there"),
        Record::Retired { worker, cause } => format!("Worker {worker} is gone: {cause}"),
        Record::Compared(_) => "The changed files are listed".into(),
        Record::Launched(launched) => format!("Attempt {} started", launched.which().1),
        Record::Finished(finished) | Record::Refused(finished) => match &finished.outcome().failure {
            Some(failure) => format!("Attempt {} ended: {}", finished.which().1, failure.message),
            None => format!("Attempt {} completed", finished.which().1),
        },
        Record::Omitted { .. } => "Skipped, as its `when` does not hold".into(),
        Record::Listed { values, .. } => format!("Listed {}", plural(values.len(), "member")),
        Record::Called { .. } => "Called its pipeline".into(),
        Record::Cancelled { .. } => "Asked to stop".into(),
        Record::Stopped { .. } => "The run was asked to stop".into(),
        Record::Budgeted { .. } => "The budget was changed".into(),
        Record::Exhausted { message, .. } => format!("Nothing more starts: {message}"),
        Record::Fleet { fleet, .. } => describe_fleet(fleet),
        Record::Ended(ending) => {
            format!("The run ended as {}{}", ending.phase, because(ending.message.as_ref()))
        }
        Record::Unended { fault } => format!("On AWS: {fault}"),
        Record::Retried { .. } => "The run was retried".into(),
        Record::Optimized { optimized } => optimized.to_string(),
    }
}

fn describe_fleet(event: &Fleet) -> String {
    match event {
        Fleet::RoundBegan { round, .. } => format!("Round {} began", round + 1),
        Fleet::LeadLost { message } => format!("The lead was lost: {message}"),
        Fleet::RoundEnded { round, outcome, decision, message, .. } => {
            let said = message.as_ref().or(Some(decision).filter(|it| !it.is_empty()));
            format!("Round {} ended as {outcome}{}", round + 1, because(said))
        }
        Fleet::Dispatched(it) => {
            format!("Dispatched by {}{}", it.parent, because(Some(&it.prompt).filter(|it| !it.is_empty())))
        }
        Fleet::ChildEnded { status, message, .. } => {
            format!("Ended as {status}{}", because(message.as_ref()))
        }
        Fleet::ChildResumed { .. } => "Resumed under a raised budget".into(),
        Fleet::Generated { file, .. } => format!("Wrote the workflow {file}"),
        Fleet::StopAsked { .. } => "The run was asked to stop after its round".into(),
        Fleet::Concluded { stop_reason, message, .. } => {
            format!("The run stops for {stop_reason}{}", because(message.as_ref()))
        }
        Fleet::Space(Space::Message(it)) => {
            format!("To {} ({}): {}", it.to.as_deref().unwrap_or("everybody"), it.kind, it.body)
        }
        Fleet::Space(Space::Retracted { id, .. }) => format!("Retracted {id}"),
        Fleet::Space(Space::Claimed { work_unit, .. }) => format!("Claimed {work_unit}"),
        Fleet::Space(Space::Released { work_unit, .. }) => format!("Released {work_unit}"),
        Fleet::Evidence(event) => describe_evidence(event),
        Fleet::Space(_) | Fleet::Collected { .. } => String::new(),
    }
}

fn describe_evidence(event: &Proof) -> String {
    match event {
        Proof::Surveyed(survey) => format!("The scope has {}", plural(survey.files.len(), "file")),
        Proof::Filed(it) => format!("Filed {} ({}) in {}: {}", it.id, it.severity, it.location(), it.summary),
        Proof::Judged { finding, judgement } => format!("Judged {finding} as {}", judgement.status),
        Proof::AssetJudged { asset, judgement } => {
            format!("Judged the review of {asset} as {}", judgement.status)
        }
        Proof::Tagged { findings, .. } => format!("Tagged {}", findings.join(", ")),
        Proof::Marked { assets, depth, .. } => match &assets[..] {
            [only] => format!("Marked {only} as {depth}"),
            all => format!("Marked {} as {depth}", plural(all.len(), "asset")),
        },
        Proof::Checked { reviewed, .. } => format!("Went through {}", plural(reviewed.len(), "file")),
        Proof::ReviewEnded => String::new(),
    }
}
