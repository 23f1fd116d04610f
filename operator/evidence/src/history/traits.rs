//! Tells whether a finding is one that an earlier run had. This is a stored format.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use agentflow_crds::flow::Severity;
use agentflow_link::fleet::Anchor;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::flaws::{rank, share_class, words};
use crate::{Classification, Finding, brief};

/// How many of its likeliest forerunners a finding keeps in mind at once.
const CANDIDATES: usize = 16;

/// What a finding is known by. A dismissal names only a fingerprint, so that stands for one severity and one piece of code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Traits {
    /// Empty for a finding about the whole repository.
    pub(super) place: String,
    severity: Severity,
    classes: Vec<Classification>,
    words: BTreeSet<String>,
    anchor: Option<Arc<Anchor>>,
    /// The anchor that its fingerprint was made for, so that no chain of small steps leads to other code.
    pub(super) first_anchor: Option<Arc<Anchor>>,
}

/// Fields are in the order of their weight. Shares are in percent.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    is_in_place: bool,
    shares_class: bool,
    code: usize,
    surroundings: usize,
    words: usize,
    twins_apart: Reverse<usize>,
}

impl Traits {
    pub(crate) fn of(finding: &Finding, anchor: Option<Arc<Anchor>>) -> Self {
        let (place, classes) = (finding.place().unwrap_or_default(), finding.classifications.clone());
        let words = words(&brief(&finding.summary)).into_iter().collect();
        Self { place, severity: finding.severity, classes, words, first_anchor: anchor.clone(), anchor }
    }

    /// Its most specific class.
    pub(crate) fn class(&self) -> Option<&str> {
        self.classes.iter().min_by_key(|class| Reverse(rank(class))).map(|class| class.id.as_str())
    }

    /// A first fingerprint. It leaves out line numbers and, where it can, words, so that stores agree on it.
    pub(crate) fn mint(&self, repository: &str, is_taken: impl Fn(&str) -> bool) -> String {
        let code = self.anchor.as_ref().filter(|it| !it.lines.is_empty()).map(|it| (&it.lines, it.twins));
        let words = code.is_none().then_some(&self.words);
        let content = (repository, &self.place, self.severity, self.class(), code, words);
        let mut hash = Sha256::new_with_prefix(serde_json::json!(content).to_string());
        self.anchor.iter().filter_map(|it| it.rest()).for_each(|rest| hash.update(rest.to_be_bytes()));
        let mut hash = hash.finalize();
        while is_taken(&hex::encode(&hash[..8])) {
            hash = Sha256::digest(hash);
        }
        hex::encode(&hash[..8])
    }

    /// `None` if they are two flaws. A doubt goes that way, as a dismissal must not pass to another flaw.
    fn likeness(&self, earlier: &Self) -> Option<Likeness> {
        let (class, is_in_place) =
            (share_class(&self.classes, &earlier.classes), self.place == earlier.place);
        let words = percent(
            self.words.intersection(&earlier.words).count(),
            self.words.union(&earlier.words).count(),
        );
        let (shares_class, reads_alike) = (class == Some(true), words >= 50);
        let mut likeness =
            Likeness { is_in_place, shares_class, code: 0, surroundings: 0, words, twins_apart: Reverse(0) };
        let is_same = match (&self.anchor, &earlier.anchor) {
            (Some(now), Some(then)) => {
                likeness.code = overlap(&[(&now.lines, &then.lines)]);
                likeness.surroundings = overlap(&[(&now.before, &then.before), (&now.after, &then.after)]);
                likeness.twins_apart = Reverse(now.twins.abs_diff(then.twins));
                let is_in_slot =
                    (now.before.first(), now.after.first()) == (then.before.first(), then.after.first());
                // A line that the file has twice says which it is only with its surroundings.
                let is_unmistakable = now.unique.iter().any(|line| then.unique.contains(line));
                let is_unclassified = self.classes.is_empty() && earlier.classes.is_empty();
                is_same_code(now, then)
                    && earlier.first_anchor.as_ref().is_some_and(|first| is_same_code(now, first))
                    && (is_unmistakable || is_in_slot || likeness.surroundings > 50)
                    && (shares_class || reads_alike || is_unclassified)
            }
            (None, None) => class.unwrap_or(reads_alike) && words >= 25,
            _ => false,
        };
        (is_same && self.severity == earlier.severity).then_some(likeness)
    }
}

/// Reviewers draw a flaw's bounds differently, so one range may reach into the lines that the other had around it.
fn is_same_code(one: &Anchor, other: &Anchor) -> bool {
    let (narrow, wide) = if one.lines.len() <= other.lines.len() { (one, other) } else { (other, one) };
    if narrow.lines.is_empty() {
        return wide.lines.is_empty();
    }
    one.ends_like(other)
        && (0..=wide.lines.len() - narrow.lines.len()).any(|start| {
            let (above, rest) = wide.lines.split_at(start);
            above.iter().rev().eq(narrow.before.iter().take(start))
                && rest.strip_prefix(&narrow.lines[..]).is_some_and(|below| narrow.after.starts_with(below))
        })
}

fn percent(part: usize, whole: usize) -> usize {
    (100 * part).checked_div(whole).unwrap_or(0)
}

/// How much of the shorter of each pair the other has.
fn overlap(pairs: &[(&[u32], &[u32])]) -> usize {
    let (mut shared, mut all) = (0, 0);
    for (one, other) in pairs {
        let (short, long) = if one.len() <= other.len() { (one, other) } else { (other, one) };
        shared += short.iter().filter(|line| long.contains(line)).count();
        all += short.len();
    }
    percent(shared, all)
}

/// For each of `now`, its place among `earlier`. No place is given twice, and the likeliest pairs go first.
/// A finding in a file that `has_gone` may have moved to any other.
pub(crate) fn pair(
    now: &[&Traits],
    earlier: &[&Traits],
    has_gone: impl Fn(&str) -> bool,
) -> Vec<Option<usize>> {
    let (mut by_place, mut moved) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for (index, traits) in earlier.iter().enumerate() {
        by_place.entry(&traits.place).or_default().push(index);
        for line in traits.anchor.iter().filter(|_| has_gone(&traits.place)).flat_map(|it| &it.lines) {
            moved.entry(line).or_default().push(index);
        }
    }
    let (mut found, mut taken) = (vec![None; now.len()], HashSet::new());
    loop {
        let mut pairs = Vec::new();
        for (index, traits) in now.iter().enumerate().filter(|(index, _)| found[*index].is_none()) {
            let elsewhere = traits.anchor.iter().flat_map(|it| &it.lines).filter_map(|line| moved.get(line));
            let free = by_place.get(&traits.place).into_iter().chain(elsewhere).flatten();
            let rate = |other: &usize| Some((Reverse(traits.likeness(earlier[*other])?), index, *other));
            let mut own: Vec<_> = free.filter(|other| !taken.contains(*other)).filter_map(rate).collect();
            own.sort_unstable();
            pairs.extend(own.into_iter().take(CANDIDATES));
        }
        if pairs.is_empty() {
            return found;
        }
        pairs.sort_unstable();
        for (_, index, other) in pairs {
            if found[index].is_none() && taken.insert(other) {
                found[index] = Some(other);
            }
        }
    }
}
