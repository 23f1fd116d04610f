//! What `attach` says of each thing that happens in a fleet.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use agentflow_crds::flow::{FlowStatus, GoalStatus};
use agentflow_evidence::{Event as Evidence, Finding, Judgement, clip};
use agentflow_fleet::{Dispatch, Event};
use agentflow_space::Event as Space;
use jiff::Timestamp;

use super::messages::{envelope, happening, stamped};
use super::{flow, plural};

/// Spend moves with every model call, so by itself it is told at most this often.
const SPEND_PAUSE: Duration = Duration::from_secs(10);
/// The most characters of a task, a message or a note.
const TEXT_SHOWN: usize = 600;

/// Remembers what it has said, so as to tell only what is new.
#[derive(Default)]
pub(crate) struct Account {
    findings: HashSet<String>,
    goals: Vec<GoalStatus>,
    standing: String,
    spend: Option<(String, Instant)>,
}

impl Account {
    pub(crate) fn event(&mut self, at: Timestamp, event: &Event) -> Option<String> {
        let why = |message: &Option<String>| message.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        // Rounds are counted from 1 here, as in the status.
        let (head, text): (String, &str) = match event {
            Event::Evidence(event) => self.evidence(event)?,
            Event::Space(Space::Message(message)) => (envelope(message), &message.body),
            Event::Space(Space::Joined { .. } | Space::Left { .. } | Space::Seen { .. })
            | Event::Collected { .. } => {
                return None;
            }
            Event::Space(event) => (happening(event), ""),
            Event::RoundBegan { round, .. } => (format!("round {} began", round + 1), ""),
            Event::LeadLost { message } => (format!("the lead was lost, and goes on: {message}"), ""),
            Event::RoundEnded { round, outcome, decision, message, .. } => {
                (format!("round {} ended ({outcome}){}", round + 1, why(message)), decision)
            }
            Event::Dispatched(Dispatch { handle, kind, parent, prompt, .. }) => {
                (format!("{parent} dispatched {handle} ({kind})"), prompt)
            }
            Event::ChildEnded { handle, status, message } => {
                (format!("{handle} ended ({status}){}", why(message)), "")
            }
            Event::ChildResumed { handle } => (format!("{handle} goes on"), ""),
            Event::Generated { file, by, .. } => (format!("{by} generated {file}"), ""),
            Event::StopAsked { .. } => ("the operator asked for a stop after this round".into(), ""),
            Event::Concluded { stop_reason, message, .. } => {
                (format!("stopped ({stop_reason}){}", why(message)), "")
            }
        };
        Some(stamped(at, &head, &clip(text, TEXT_SHOWN)))
    }

    fn evidence<'a>(&mut self, event: &'a Evidence) -> Option<(String, &'a str)> {
        let verdict = |on: &str, Judgement { status, notes, by }: &'a Judgement| {
            (format!("{} judged {on} {status}", by.unit), notes.as_deref().unwrap_or_default())
        };
        Some(match event {
            Evidence::Surveyed(survey) => {
                (format!("the scope holds {}", plural(survey.files.len(), "text file")), "")
            }
            Evidence::Filed(finding) => {
                let Finding { id, severity, summary, declared_by, .. } = &**finding;
                let again = if self.findings.insert(id.clone()) { "" } else { " again" };
                (format!("{} filed {id}{again} ({severity}){}", declared_by.unit, location(finding)), summary)
            }
            Evidence::Judged { finding, judgement } => verdict(finding, judgement),
            Evidence::AssetJudged { asset, judgement } => {
                let coordinates: Vec<_> = asset.coordinates.values().map(String::as_str).collect();
                verdict(&format!("{} {}", asset.kind, coordinates.join(" ")), judgement)
            }
            Evidence::Marked { assets, depth, by } => {
                (format!("{} marked {} {depth}", by.unit, plural(assets.len(), "asset")), "")
            }
            _ => return None,
        })
    }

    /// The goals that have moved, and the totals if they have.
    pub(crate) fn standing(&mut self, status: &FlowStatus, spend: &str) -> Vec<String> {
        let (standing, goals) = (flow::standing(status), status.goals.clone().unwrap_or_default());
        let moved = goals.iter().filter(|goal| !self.goals.contains(goal));
        let mut lines: Vec<_> = moved.map(|goal| format!("goal {}", flow::goal(goal))).collect();
        let is_spend_due =
            self.spend.as_ref().is_none_or(|(told, at)| told != spend && at.elapsed() > SPEND_PAUSE);
        if standing != self.standing || is_spend_due {
            lines.push(format!("{standing}, spend {spend}"));
            self.spend = Some((spend.into(), Instant::now()));
        }
        (self.standing, self.goals) = (standing, goals);
        lines.iter().map(|line| stamped(Timestamp::now(), line, "")).collect()
    }
}

fn location(finding: &Finding) -> String {
    let line = finding.line_range.map(|[first, _]| format!(":{first}")).unwrap_or_default();
    let place = finding.file_path.as_ref().or(finding.target_ref.as_ref());
    place.map(|place| format!(" at {place}{line}")).unwrap_or_default()
}
