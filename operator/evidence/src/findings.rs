//! The distinct findings of a run, and their verdicts.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use agentflow_crds::flow::{FindingMatch, Mission, Severity, VerifyCheck};
use agentflow_link::fleet::{Anchor, Caller};
use jiff::Timestamp;
use strum::VariantArray;

use crate::flaws::{Flaw, Index};
use crate::goals::{Tally, Verdicts, is_gated};
use crate::{Finding, Judgement, Verdict, brief, count};

/// What is kept in memory of one flaw. The rest is in the journal.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) flaw: Flaw,
    pub(crate) anchor: Option<Arc<Anchor>>,
    pub(crate) summary: String,
    pub(crate) severity: Severity,
    pub(crate) tags: BTreeSet<String>,
    pub(crate) has_artifact: bool,
    /// Who filed it or a duplicate.
    pub(crate) filers: Vec<Caller>,
    pub(crate) verdicts: Verdicts,
    /// Where in the journal, and when, it and its duplicates were filed.
    pub(crate) filings: Vec<(u64, Timestamp)>,
    /// Where in the journal its verdicts are.
    pub(crate) judgements: Vec<u64>,
}

impl Record {
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        self.verdicts.standing(None)
    }

    pub(crate) fn is_filed_by(&self, caller: &Caller) -> bool {
        self.filers.iter().any(|filer| filer.unit == caller.unit)
    }

    /// The terms of a query that it matches, in lower case. Those of its filers are added as they come.
    fn terms(&self) -> Vec<String> {
        let verdict = self.verdict().map_or_else(|| "none".into(), |it| it.to_string());
        let mut terms = vec![format!("verdict:{verdict}"), format!("severity:{}", self.severity)];
        for level in Severity::VARIANTS {
            terms.extend((self.severity >= *level).then(|| format!("severity>={level}")));
            terms.extend((self.severity <= *level).then(|| format!("severity<={level}")));
        }
        terms.extend(self.has_artifact.then(|| "has:poc".into()));
        terms.extend(self.tags.iter().map(|tag| format!("tag:{tag}")));
        terms.extend(self.flaw.classes.iter().map(|class| format!("class:{}", class.id)));
        let place = &self.flaw.place;
        let ends = place.match_indices('/').map(|(end, _)| end).chain([place.len()]);
        terms.extend(ends.map(|end| format!("file:{}", &place[..end])));
        terms.iter().map(|term| term.to_lowercase()).collect()
    }

    fn matches(&self, wanted: &FindingMatch) -> bool {
        Some(self.severity) >= wanted.min_severity
            && (wanted.classification.as_ref())
                .is_none_or(|id| self.flaw.classes.iter().any(|class| class.id.eq_ignore_ascii_case(id)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Findings {
    mission: Arc<Mission>,
    pub(crate) records: Vec<Record>,
    flaws: Index,
    by_term: HashMap<String, BTreeSet<usize>>,
    /// For each goal.
    pub(crate) tallies: Vec<Tally>,
}

pub(crate) fn id(index: usize) -> String {
    format!("fnd_{}", index + 1)
}

fn index(id: &str) -> Option<usize> {
    id.strip_prefix("fnd_")?.parse::<usize>().ok()?.checked_sub(1)
}

impl Findings {
    pub(crate) fn new(mission: Arc<Mission>) -> Self {
        let tallies = vec![Tally::default(); mission.goals.len()];
        Self { mission, records: Vec::new(), flaws: Index::default(), by_term: HashMap::new(), tallies }
    }

    pub(crate) fn find(&self, id: &str) -> Result<usize, String> {
        index(id).filter(|it| *it < self.records.len()).ok_or_else(|| format!("there is no finding {id:?}"))
    }

    /// The earlier finding that is about the same flaw.
    pub(crate) fn original(&self, finding: &Finding) -> Option<usize> {
        let flaw = Flaw::of(finding);
        let is_same = |it: &Record| {
            let is_disputed = it.verdict() == Some(Verdict::Disputed);
            let has_moved = it.flaw.lines != flaw.lines && flaw.lines.is_some();
            // A verdict is on one claim, and must not bury another that its verifier never saw.
            let claims_more = finding.severity > it.severity || is_disputed && has_moved;
            let is_unseen = it.verdict().is_some() && it.flaw.is_reworded(&flaw) && claims_more;
            it.flaw.is_same(&flaw, is_disputed) && !is_unseen
        };
        self.flaws.near(&flaw).filter(|index| is_same(&self.records[*index])).min()
    }

    pub(crate) fn with(&self, term: &str) -> &BTreeSet<usize> {
        static NONE: BTreeSet<usize> = BTreeSet::new();
        self.by_term.get(term).unwrap_or(&NONE)
    }

    pub(crate) fn unjudged(&self) -> &BTreeSet<usize> {
        self.with("verdict:none")
    }

    pub(crate) fn undisputed(&self) -> u32 {
        count(self.records.len() - self.with("verdict:disputed").len())
    }

    /// Whether it is a new flaw.
    pub(crate) fn file(&mut self, finding: &Finding, at: Timestamp, place: u64) -> bool {
        let known = self.find(&finding.id).ok();
        let index = known.unwrap_or(self.records.len());
        if known.is_none() {
            self.records.push(Record {
                flaw: Flaw::of(finding),
                anchor: None,
                summary: brief(&finding.summary),
                severity: finding.severity,
                tags: finding.tags.iter().cloned().collect(),
                has_artifact: false,
                // Most are filed once.
                filers: Vec::with_capacity(1),
                verdicts: Verdicts::default(),
                filings: Vec::with_capacity(1),
                judgements: Vec::new(),
            });
            self.tally(index, 1);
        }
        self.change(index, |record| {
            // What a verifier has judged is not changed under its verdict.
            if record.verdict().is_none() {
                if record.flaw.classes.is_empty() {
                    record.flaw.classes.clone_from(&finding.classifications);
                }
                record.severity = record.severity.max(finding.severity);
            }
            // So a finding about a whole file swallows only one about its lines.
            record.flaw.lines = record.flaw.lines.or(finding.line_range);
            record.anchor = record.anchor.take().or_else(|| finding.anchor.clone().map(Arc::new));
            record.has_artifact |= !finding.artifacts.is_empty();
            if !record.is_filed_by(&finding.declared_by) {
                record.filers.push(finding.declared_by.clone());
            }
            record.filings.push((place, at));
        });
        for name in [&finding.declared_by.unit, &finding.declared_by.agent] {
            self.by_term.entry(format!("by:{name}").to_lowercase()).or_default().insert(index);
        }
        self.flaws.insert(&self.records[index].flaw, index);
        known.is_none()
    }

    /// Whether that is new evidence.
    pub(crate) fn judge(&mut self, id: &str, judgement: &Judgement, place: u64) -> bool {
        self.find(id).is_ok_and(|index| {
            self.change(index, |record| {
                record.judgements.push(place);
                record.verdicts.add(judgement)
            })
        })
    }

    pub(crate) fn tag(&mut self, id: &str, add: &[String], remove: &[String]) {
        if let Ok(index) = self.find(id) {
            self.change(index, |record| record.tags = retagged(&record.tags, add, remove));
        }
    }

    /// The only way in which a record changes, so that the counts follow it.
    fn change<T>(&mut self, index: usize, edit: impl FnOnce(&mut Record) -> T) -> T {
        self.tally(index, -1);
        let result = edit(&mut self.records[index]);
        self.tally(index, 1);
        result
    }

    fn tally(&mut self, index: usize, sign: i32) {
        let record = &self.records[index];
        for term in record.terms() {
            let set = self.by_term.entry(term).or_default();
            if sign > 0 {
                set.insert(index)
            } else {
                set.remove(&index)
            };
        }
        for (goal, tally) in self.mission.goals.iter().zip(&mut self.tallies) {
            if goal.target.findings.as_ref().is_some_and(|wanted| record.matches(wanted)) {
                let verdict = record.verdicts.standing(goal.verify_with.as_deref());
                let has_proof = record.has_artifact || goal.target.verify_check != Some(VerifyCheck::WithPoc);
                tally.add(
                    sign,
                    verdict,
                    !is_gated(goal) || (verdict == Some(Verdict::Confirmed) && has_proof),
                );
            }
        }
    }
}

pub(crate) fn retagged(tags: &BTreeSet<String>, add: &[String], remove: &[String]) -> BTreeSet<String> {
    tags.iter().chain(add).filter(|tag| !remove.contains(tag)).cloned().collect()
}
