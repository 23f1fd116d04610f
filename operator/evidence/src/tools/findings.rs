//! The tools that judge, find and label findings.

use std::collections::BTreeSet;

use agentflow_crds::flow::Severity;
use agentflow_link::fleet::{Caller, Effect};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MAX_PAGE, Outcome, judgement, page, refuse, start};
use crate::findings::{id, retagged};
use crate::{Event, Evidence, Read, Verdict, locator};

const MAX_TAGS: usize = 32;
const MAX_TAG_BYTES: usize = 64;

/// How many of its duplicates, and of its verdicts, a model is given with a finding.
const SHOWN: usize = 5;

pub(super) const QUERY: &str = "Lists the findings that match every term of q: severity>=high, severity:low, \
    verdict:none (or confirmed, disputed, inconclusive), has:poc, class:CWE-89, file:PATH, tag:TAG, by:UNIT, \
    or a word. Pass `cursor` back for more.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Verify {
    finding_id: String,
    status: Verdict,
    notes: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Query {
    q: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
    #[schemars(skip)]
    all: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Get {
    #[serde(alias = "id")]
    finding_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Tag {
    finding_ids: Vec<String>,
    add: Option<Vec<String>>,
    remove: Option<Vec<String>>,
}

impl Evidence {
    pub(super) fn verify(&self, caller: &Caller, given: Verify) -> Outcome {
        let index = self.findings.find(&given.finding_id)?;
        let (finding, record) = (id(index), &self.findings.records[index]);
        if record.is_filed_by(caller) {
            return Err(
                format!("you filed {finding} or a duplicate of it, so another unit must verify it").into()
            );
        }
        let judgement = judgement(caller, given.status, given.notes)?;
        let reply = json!({"id": finding, "verdict": record.verdict().max(Some(given.status))});
        Ok(Effect::new(
            (!record.verdicts.has(&judgement)).then_some(Event::Judged { finding, judgement }),
            reply,
        ))
    }

    pub(super) fn get(&self, given: &Get, read: Read) -> Outcome {
        let dossier = self.dossier(&given.finding_id, SHOWN, read).map_err(|error| error.to_string())?;
        Ok(Effect::new([], json!(dossier)))
    }

    pub(super) fn tag(&self, caller: &Caller, given: Tag) -> Outcome {
        let (add, remove) = (given.add.unwrap_or_default(), given.remove.unwrap_or_default());
        let (mut findings, mut faults) = (Vec::new(), Vec::new());
        for finding in given.finding_ids.into_iter().collect::<BTreeSet<_>>() {
            let changes = self.findings.find(&finding).and_then(|index| {
                let before = &self.findings.records[index].tags;
                let after = retagged(before, &add, &remove);
                check_tags(after.iter()).map_err(|fault| format!("{finding}: {fault}"))?;
                Ok((after != *before).then(|| id(index)))
            });
            changes.map_or_else(|fault| faults.push(fault), |id| findings.extend(id));
        }
        refuse(&faults)?;
        let reply = json!({"changed": findings});
        let event =
            (!findings.is_empty()).then(|| Event::Tagged { findings, add, remove, by: caller.clone() });
        Ok(Effect::new(event, reply))
    }

    pub(super) fn query(&self, given: &Query) -> Outcome {
        let q = given.q.as_deref().unwrap_or_default().to_lowercase();
        let (terms, words): (Vec<_>, Vec<_>) =
            q.split_whitespace().partition(|it| it.contains([':', '=', '<', '>']));
        let sets = terms.into_iter().map(|it| term(it).map(|term| self.findings.with(&term)));
        let sets = sets.collect::<Result<Vec<_>, _>>()?;
        let fewest = sets.iter().min_by_key(|set| set.len()).copied();
        let matches = |index: &usize| {
            let summary = &self.findings.records[*index].summary;
            sets.iter().all(|set| set.contains(index))
                && words.iter().all(|word| summary.to_lowercase().contains(word) || id(*index) == *word)
        };
        let candidates = fewest.unwrap_or_else(|| self.findings.with("severity>=info"));
        let candidates = candidates.range(start(given.cursor.as_deref())?..).copied();
        let limit = given.limit.unwrap_or(if given.all == Some(true) { MAX_PAGE } else { 50 });
        let (found, cursor) = page(candidates.filter(matches), limit);
        let rows: Vec<_> = found.into_iter().map(|index| self.row(index)).collect();
        Ok(Effect::new([], json!({"findings": rows, "cursor": cursor})))
    }

    fn row(&self, index: usize) -> Value {
        let record = &self.findings.records[index];
        let classes: Vec<_> = record.flaw.classes.iter().map(|class| &class.id).collect();
        json!({"id": id(index), "severity": record.severity, "summary": record.summary, "at": record.flaw.place,
            "line_range": record.flaw.lines, "classes": classes, "verdict": record.verdict(), "tags": record.tags})
    }
}

/// A term of a query, as findings are indexed by it.
fn term(given: &str) -> Result<String, String> {
    let is_level = |level: &str| level.parse::<Severity>().is_ok();
    let term = match given.split_once([':', '=']) {
        Some(("severity>" | "severity<", level)) if is_level(level) => given.replacen(':', "=", 1),
        Some(("severity", level)) if is_level(level) => format!("severity:{level}"),
        Some(("verdict" | "status", it @ ("none" | "confirmed" | "disputed" | "inconclusive"))) => {
            format!("verdict:{it}")
        }
        Some(("has", "poc")) => "has:poc".into(),
        Some(("cwe", id)) => format!("class:cwe-{}", id.trim_start_matches("cwe-")),
        Some(("file", path)) => format!("file:{}", locator::canonical("path", path)),
        Some((key @ ("class" | "tag" | "by"), value)) => format!("{key}:{value}"),
        _ => return Err(format!("{given:?} is not a term. {QUERY}")),
    };
    Ok(term)
}

pub(super) fn check_tags<'t>(mut tags: impl ExactSizeIterator<Item = &'t String>) -> Result<(), String> {
    if tags.len() > MAX_TAGS {
        return Err(format!("a finding can have at most {MAX_TAGS} tags"));
    }
    let is_bad =
        |tag: &&String| !(1..=MAX_TAG_BYTES).contains(&tag.len()) || tag.contains(char::is_whitespace);
    tags.find(is_bad)
        .map_or(Ok(()), |tag| Err(format!("{tag:?} is not one word of up to {MAX_TAG_BYTES} bytes")))
}
