//! Compares a run's findings with those that were open before it. This is a stored format.

mod rereads;
mod traits;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::Arc;

use agentflow_crds::flow::Dismissal;
use serde::{Deserialize, Serialize};
use strum::Display;

pub(crate) use self::rereads::Rereads;
use self::traits::{Traits, pair};
use crate::{Dossier, Evidence, Finding, Read, clip, findings};

/// How many findings of a repository are known again. Those that were seen longest ago go first.
const REMEMBERED: usize = 50_000;
/// How much of each of a finding's texts outlasts its run.
const KEPT_CHARS: usize = 2000;

/// Where a finding stands, compared with the lane's last run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It was not open before.
    #[strum(serialize = "new")]
    New,
    /// It was, and has been filed again or not been looked at.
    #[strum(serialize = "still open")]
    Open,
    /// Its file was deleted, or reviewed again without it.
    #[strum(serialize = "gone")]
    Gone,
}

/// A finding, with what is known of it across runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracked {
    /// Its name in every run and lane of its repository.
    pub fingerprint: String,
    /// Where it stands.
    pub status: Standing,
    /// Whether this run has filed it. If not, it is as an earlier one left it, and its id is its fingerprint.
    pub reported: bool,
    /// Whether it is not a pull request's doing: only its base branch has filed it, or its file is as it is there again.
    pub inherited: bool,
    /// The class that it first had.
    pub rule: Option<String>,
    /// The column after the end of its last line.
    pub end_column: Option<usize>,
    /// A person's word that it needs no work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dismissal: Option<Dismissal>,
    /// What was filed.
    #[serde(flatten)]
    pub dossier: Dossier,
}

impl Tracked {
    /// What was filed first.
    pub fn finding(&self) -> &Finding {
        &self.dossier.filing.finding
    }

    /// An order that does not depend on who was quickest to file.
    fn rank(&self) -> impl Ord + use<> {
        let finding = self.finding();
        (Reverse(finding.severity), self.status != Standing::New, finding.place(), finding.line_range)
    }
}

/// All that a lane keeps of a finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Known {
    /// With long texts cut, and without what only its run has.
    pub tracked: Tracked,
    traits: Arc<Traits>,
    /// Who has filed it.
    reviewers: BTreeSet<String>,
    /// Whether its pull request changed its file when it was last filed.
    is_in_change: bool,
}

impl Known {
    fn is_among(&self, files: &HashSet<String>) -> bool {
        self.tracked.finding().file_path.as_ref().is_some_and(|path| files.contains(path))
    }
}

/// Every finding that any lane of a repository has had, at each of its places, so that it has one fingerprint in all.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Register(Vec<Entry>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    fingerprint: String,
    rule: Option<String>,
    traits: Arc<Traits>,
}

/// What evidence does not know of its run.
pub struct Circumstances<'a> {
    /// Empty if there is none.
    pub repository: &'a str,
    /// The [reviewers](Evidence::reviewer) that the run has, whether or not they have run.
    pub reviewers: BTreeSet<String>,
    /// Whether a unit has ended well, and so has filed all that it saw.
    pub has_finished: &'a dyn Fn(&str) -> bool,
    /// Whether the review is complete.
    pub is_complete: bool,
    /// What has changed.
    pub diff: Diff,
}

/// What git has told a run. It is empty for one that reviews everything.
#[derive(Debug, Default)]
pub struct Diff {
    /// Whether the run has left unchanged files out.
    pub is_limited: bool,
    /// The files that are no more.
    pub deleted: HashSet<String>,
    /// Each renamed file's new path, by its old one.
    pub renamed: HashMap<String, String>,
    /// The files to review that the run's pull request is known to change.
    pub of_pull_request: HashSet<String>,
    /// The files with earlier findings that the run's pull request is known to leave as its base has them.
    pub as_in_base: HashSet<String>,
}

impl Diff {
    /// An earlier finding, as it stands unless the run says more.
    fn carry(&self, earlier: &Known) -> Known {
        let mut known = earlier.clone();
        let finding = &mut known.tracked.dossier.filing.finding;
        if let Some(path) = finding.file_path.as_ref().and_then(|path| self.renamed.get(path)) {
            (finding.file_path, Arc::make_mut(&mut known.traits).place) = (Some(path.clone()), path.clone());
        }
        finding.id.clone_from(&known.tracked.fingerprint);
        (known.tracked.status, known.tracked.reported) = (Standing::Open, false);
        // If the change was taken back, no run will review the file again, and what is left in it is the base's.
        if known.is_in_change {
            known.tracked.inherited = known.is_among(&self.as_in_base);
        }
        known
    }

    fn has_lost(&self, path: &str) -> bool {
        self.deleted.contains(path) || self.renamed.contains_key(path)
    }
}

/// A run's findings, and those that were open before it. Each list has the most severe first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// What is open now.
    pub open: Vec<Known>,
    /// What has gone.
    pub gone: Vec<Tracked>,
    /// What a verifier has refuted.
    pub disputed: Vec<Tracked>,
}

impl Evidence {
    /// Compares the findings with those that were open `before`, and enters them in `register`.
    pub fn compare(
        &self,
        before: &[Known],
        register: &mut Register,
        run: &Circumstances<'_>,
        read: Read,
    ) -> io::Result<Comparison> {
        let mut filed = (0..self.findings.records.len())
            .map(|it| self.known(it, read))
            .collect::<io::Result<Vec<_>>>()?;
        let before: Vec<_> = before.iter().map(|known| run.diff.carry(known)).collect();
        self.name(&mut filed, &before, register, run);
        let mut earlier: HashMap<_, _> = before.iter().map(|it| (&it.tracked.fingerprint, it)).collect();
        let (mut comparison, is_disproved) = (Comparison::default(), self.disproof(run));
        for known in &mut filed {
            known.is_in_change = known.is_among(&run.diff.of_pull_request);
            if let Some(was) = earlier.remove(&known.tracked.fingerprint) {
                known.tracked.status = Standing::Open;
                known.reviewers.extend(was.reviewers.intersection(&run.reviewers).cloned());
            }
        }
        let disputed = filed.extract_if(.., |known| known.tracked.dossier.is_disputed());
        comparison.disputed.extend(disputed.map(|known| known.tracked));
        comparison.open = filed;
        for known in before.iter().filter(|it| earlier.contains_key(&it.tracked.fingerprint)).cloned() {
            if is_disproved(&known) {
                comparison.gone.push(Tracked { status: Standing::Gone, ..known.tracked });
            } else {
                comparison.open.push(known);
            }
        }
        comparison.open.sort_by_cached_key(|it| it.tracked.rank());
        comparison.gone.sort_by_cached_key(Tracked::rank);
        comparison.disputed.sort_by_cached_key(Tracked::rank);
        Ok(comparison)
    }

    /// One of this run's findings, as new and without a fingerprint.
    fn known(&self, index: usize, read: Read) -> io::Result<Known> {
        let (record, dossier) = (&self.findings.records[index], self.dossier(&findings::id(index), 0, read)?);
        let traits = Traits::of(&dossier.filing.finding, record.anchor.clone());
        let tracked = Tracked {
            fingerprint: String::new(),
            status: Standing::New,
            reported: true,
            inherited: false,
            rule: traits.class().map(String::from),
            end_column: record.anchor.as_ref().map(|it| it.width.saturating_add(1)),
            dismissal: None,
            dossier: abridged(dossier),
        };
        let reviewers = record.filers.iter().map(|it| self.reviewer(it).into()).collect();
        Ok(Known { tracked, traits: traits.into(), reviewers, is_in_change: false })
    }

    /// Gives each its fingerprint: the lane's for it, or else the repository's, or else a new one.
    fn name(&self, filed: &mut [Known], before: &[Known], register: &mut Register, run: &Circumstances<'_>) {
        let (own, mut used) = (before.iter().map(Entry::of).collect::<Vec<_>>(), HashSet::new());
        let open_at: HashMap<_, _> = own.iter().map(Entry::key).collect();
        // What is open in one file is not taken by a copy in a file where it once was.
        let is_here =
            |it: &&Entry| open_at.get(&it.fingerprint).is_none_or(|place| **place == it.traits.place);
        for entries in [&own, &register.0] {
            let free: Vec<_> =
                entries.iter().filter(is_here).filter(|it| !used.contains(&it.fingerprint)).collect();
            let nameless: Vec<_> = filed.iter_mut().filter(|it| it.tracked.fingerprint.is_empty()).collect();
            let now: Vec<_> = nameless.iter().map(|it| &*it.traits).collect();
            let earlier: Vec<_> = free.iter().map(|it| &*it.traits).collect();
            let places =
                pair(&now, &earlier, |path| self.rereads.is_missing(path) || run.diff.has_lost(path));
            for (known, entry) in
                nameless.into_iter().zip(places).filter_map(|(it, at)| Some((it, free[at?])))
            {
                if used.insert(entry.fingerprint.clone()) {
                    known.tracked.fingerprint.clone_from(&entry.fingerprint);
                    known.tracked.rule.clone_from(&entry.rule);
                    Arc::make_mut(&mut known.traits).first_anchor.clone_from(&entry.traits.first_anchor);
                }
            }
        }
        let taken: HashSet<_> = own.iter().chain(&register.0).map(|it| it.fingerprint.as_str()).collect();
        for known in filed.iter_mut().filter(|it| it.tracked.fingerprint.is_empty()) {
            known.tracked.fingerprint =
                known.traits.mint(run.repository, |it| taken.contains(it) || used.contains(it));
            used.insert(known.tracked.fingerprint.clone());
        }
        register.enter(filed.iter().map(Entry::of).collect());
    }
}

impl Register {
    /// Whether a finding has this fingerprint.
    pub fn has(&self, fingerprint: &str) -> bool {
        self.0.iter().any(|it| it.fingerprint == fingerprint)
    }

    fn enter(&mut self, entries: Vec<Entry>) {
        let renewed: HashSet<_> = entries.iter().map(Entry::key).collect();
        self.0.retain(|it| !renewed.contains(&it.key()));
        self.0.extend(entries);
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED));
    }
}

impl Entry {
    fn of(Known { tracked, traits, .. }: &Known) -> Self {
        Self { fingerprint: tracked.fingerprint.clone(), rule: tracked.rule.clone(), traits: traits.clone() }
    }

    fn key(&self) -> (&String, &String) {
        (&self.fingerprint, &self.traits.place)
    }
}

fn abridged(mut dossier: Dossier) -> Dossier {
    let finding = &mut dossier.filing.finding;
    (finding.report, finding.artifacts, finding.evidence.references) = (None, Vec::new(), None);
    let texts = [&mut finding.summary, &mut finding.evidence.rationale];
    for text in texts.into_iter().chain(&mut finding.evidence.code_excerpt).chain(&mut finding.concern_id) {
        *text = clip(text, KEPT_CHARS);
    }
    dossier
}
