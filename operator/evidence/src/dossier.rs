//! All that is known of one flaw, read back from the journal.

use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Artifact, Event, Evidence, Finding, Judgement, Read, Verdict};

/// A finding as it stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dossier {
    /// Its first filing, with the severity, lines, classes and tags that it has now.
    #[serde(flatten)]
    pub filing: Filing,
    /// The verdict that stands.
    pub verdict: Option<Verdict>,
    /// Every verdict, from the first.
    pub verdicts: Vec<Judgement>,
    /// Later filings of the same flaw.
    pub duplicates: Vec<Filing>,
}

/// A finding and its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filing {
    /// What was filed.
    #[serde(flatten)]
    pub finding: Finding,
    /// When.
    pub declared_at: Timestamp,
}

impl Dossier {
    /// Whether a verifier has refuted it.
    pub fn is_disputed(&self) -> bool {
        self.verdict == Some(Verdict::Disputed)
    }

    /// Its own artifacts and those of its duplicates.
    pub fn artifacts(&self) -> impl Iterator<Item = &Artifact> {
        [&self.filing].into_iter().chain(&self.duplicates).flat_map(|filing| &filing.finding.artifacts)
    }
}

impl Evidence {
    /// How many findings have no verdict.
    pub fn unjudged(&self) -> usize {
        self.findings.unjudged().len()
    }

    /// The finding with this id, with the last `most` of its duplicates and of its verdicts.
    pub fn dossier(&self, id: &str, most: usize, read: Read) -> io::Result<Dossier> {
        let index = self.findings.find(id).map_err(|error| io::Error::new(io::ErrorKind::NotFound, error))?;
        let record = &self.findings.records[index];
        let misplaced = || io::Error::other(format!("the journal has no record of {id} where one should be"));
        let filing = |&(place, declared_at): &(u64, Timestamp)| match read(place)? {
            Event::Filed(finding) => {
                Ok(Filing { finding: Finding { anchor: None, ..*finding }, declared_at })
            }
            _ => Err(misplaced()),
        };
        let judgement = |place: &u64| match read(*place)? {
            Event::Judged { judgement, .. } => Ok(judgement),
            _ => Err(misplaced()),
        };
        let (first, later) = record.filings.split_first().ok_or_else(misplaced)?;
        let mut first = filing(first)?;
        let finding = &mut first.finding;
        (finding.severity, finding.line_range) = (record.severity, record.flaw.lines);
        finding.classifications.clone_from(&record.flaw.classes);
        finding.tags = record.tags.iter().cloned().collect();
        let duplicates: Vec<_> = last(later, most).iter().map(filing).collect::<Result<_, _>>()?;
        finding.proof =
            finding.proof.take().or_else(|| duplicates.iter().find_map(|it| it.finding.proof.clone()));
        Ok(Dossier {
            filing: first,
            verdict: record.verdict(),
            verdicts: last(&record.judgements, most).iter().map(judgement).collect::<Result<_, _>>()?,
            duplicates,
        })
    }
}

fn last<T>(all: &[T], most: usize) -> &[T] {
    &all[all.len().saturating_sub(most)..]
}
