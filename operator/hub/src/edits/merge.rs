//! Makes one patch of several, as git would merge branches. Patches that follow each other would not do:
//! `git apply` brings back a file that one of them edits and the next removes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::change::{self, Change, Content, Subject};
use super::lines;
use crate::Excerpt;

const MAX_BYTES: u64 = 256 << 20;
const MOST_SHOWN: usize = 10;

/// Nodes with cumulative patches.
pub(super) trait Lineage {
    type Node: Copy + Ord;

    /// The nodes whose edits it started from.
    fn parents(&self, node: Self::Node) -> Vec<Self::Node>;
    fn edits(&self, node: Self::Node) -> Result<Excerpt, String>;
    fn name(&self, node: Self::Node) -> String;
}

/// Each change, with the nodes that it comes from.
type Changes<N> = BTreeMap<Subject, (Change, Vec<N>)>;

pub(super) fn merged<L: Lineage>(lineage: &L, nodes: &[L::Node]) -> Result<Excerpt, String> {
    let mut merger = Merger { lineage, known: BTreeMap::new(), bytes: 0 };
    let tips = merger.tips(nodes.iter().copied().collect());
    if let [only] = tips[..] {
        return lineage.edits(only);
    }
    let mut patch = Vec::new();
    for (change, _) in merger.merge(tips)?.values() {
        change.write(&mut patch).map_err(|error| error.to_string())?;
    }
    Ok(patch.into())
}

struct Merger<'a, L: Lineage> {
    lineage: &'a L,
    known: BTreeMap<Vec<L::Node>, Rc<Changes<L::Node>>>,
    bytes: u64,
}

impl<L: Lineage> Merger<'_, L> {
    fn ancestors(&self, nodes: impl IntoIterator<Item = L::Node>) -> BTreeSet<L::Node> {
        let (mut pending, mut found) = (Vec::from_iter(nodes), BTreeSet::new());
        while let Some(node) = pending.pop() {
            pending.extend(self.lineage.parents(node).into_iter().filter(|parent| found.insert(*parent)));
        }
        found
    }

    /// Those whose edits no other has taken on.
    fn tips(&self, nodes: BTreeSet<L::Node>) -> Vec<L::Node> {
        let ancestors = self.ancestors(nodes.iter().copied());
        nodes.into_iter().filter(|node| !ancestors.contains(node)).collect()
    }

    fn merge(&mut self, tips: Vec<L::Node>) -> Result<Rc<Changes<L::Node>>, String> {
        if let Some(known) = self.known.get(&tips) {
            return Ok(known.clone());
        }
        let (mut all, mut seen, mut conflicts) = (Changes::new(), BTreeSet::new(), Vec::new());
        for &tip in &tips {
            let common = self.ancestors([tip]).into_iter().filter(|node| !seen.insert(*node)).collect();
            let (shared, theirs) = (self.merge(self.tips(common))?, self.read(tip)?);
            for subject in shared.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                let (base, own) = (shared.get(subject).map(|it| &it.0), theirs.get(subject));
                if base == own {
                    continue;
                }
                let (ours, mut authors) =
                    all.remove(subject).map_or((None, Vec::new()), |it| (Some(it.0), it.1));
                authors.push(tip);
                let change = both(subject, base, ours.as_ref(), own).unwrap_or_else(|| {
                    conflicts.push((subject.name().to_owned(), authors.clone()));
                    ours
                });
                all.extend(change.map(|change| (subject.clone(), (change, authors))));
            }
        }
        conflicts.extend(collisions(&all));
        if !conflicts.is_empty() {
            return Err(self.explain(conflicts));
        }
        Ok(self.known.entry(tips).or_insert(all.into()).clone())
    }

    fn read(&mut self, node: L::Node) -> Result<BTreeMap<Subject, Change>, String> {
        let patch = self.lineage.edits(node)?;
        self.bytes += patch.len();
        if self.bytes > MAX_BYTES {
            return Err(format!("the patches have over {} MiB, which is too much to merge", MAX_BYTES >> 20));
        }
        let changes = change::parse(&patch.read().map_err(|error| error.to_string())?);
        let malformed = || format!("the diff of `{}` is not in git's format", self.lineage.name(node));
        changes.map(BTreeMap::from_iter).ok_or_else(malformed)
    }

    fn explain(&self, conflicts: Vec<(String, Vec<L::Node>)>) -> String {
        let mut authors: BTreeMap<String, BTreeSet<L::Node>> = BTreeMap::new();
        for (file, nodes) in conflicts {
            authors.entry(file).or_default().extend(nodes);
        }
        let one = |(file, nodes): (String, BTreeSet<L::Node>)| {
            format!("{file} ({})", listed(nodes.into_iter().map(|it| format!("`{}`", self.lineage.name(it)))))
        };
        format!("edits conflict in {}", listed(authors.into_iter().map(one)))
    }
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().checked_sub(MOST_SHOWN).filter(|more| *more > 0);
    items.take(MOST_SHOWN).chain(more.map(|more| format!("and {more} more"))).collect::<Vec<_>>().join(", ")
}

/// The value that one side has changed, or both alike.
fn pick<T: Copy + PartialEq>(shared: T, ours: T, theirs: T) -> Option<T> {
    if ours == shared { Some(theirs) } else { (theirs == shared || theirs == ours).then_some(ours) }
}

/// What two changes that went on from `shared` come to: `None` for a conflict, and `Some(None)` for no change.
#[expect(clippy::option_option, reason = "as `pick` returns it")]
fn both(
    subject: &Subject,
    shared: Option<&Change>,
    ours: Option<&Change>,
    theirs: Option<&Change>,
) -> Option<Option<Change>> {
    if let Some(change) = pick(shared, ours, theirs) {
        return Some(change.cloned());
    }
    let none = match subject {
        Subject::Existing(name) => Change::none(name),
        Subject::Created(_) => Change::default(),
    };
    let [shared, ours, theirs] = [shared, ours, theirs].map(|change| change.unwrap_or(&none));
    // One has removed what the other has changed.
    ours.to.as_ref().and(theirs.to.as_ref())?;
    let contents = [shared, ours, theirs].map(|change| &change.content);
    let change = Change {
        from: ours.from.clone(),
        to: pick(&shared.to, &ours.to, &theirs.to)?.clone(),
        modes: pick(&shared.modes, &ours.modes, &theirs.modes)?.clone(),
        content: pick(contents[0], contents[1], contents[2]).cloned().or_else(|| merged_lines(contents))?,
    };
    Some(Some(change).filter(|change| *change != none))
}

fn merged_lines(contents: [&Content; 3]) -> Option<Content> {
    let base = contents.iter().find_map(|content| content.base())?;
    if contents.iter().any(|content| content.is_binary() || content.base().is_some_and(|it| it != base)) {
        return None;
    }
    let body = lines::merge(&contents[0].body, &contents[1].body, &contents[2].body)?;
    // The digest of the result is unknown, and git needs none for text.
    let index = (!body.is_empty()).then(|| format!("{base}..{}", "0".repeat(base.len())));
    Some(Content { index, body })
}

/// The names that two files would have, or a file and a directory.
fn collisions<N: Copy>(all: &Changes<N>) -> Vec<(String, Vec<N>)> {
    let files = || all.values().filter_map(|(change, authors)| Some((change.to.as_deref()?, authors)));
    let (mut taken, mut found) = (BTreeMap::new(), Vec::new());
    let mut note = |name: &str, one: &[N], other: &[N]| found.push((name.into(), [one, other].concat()));
    for (name, authors) in files() {
        taken.insert(name, authors).into_iter().for_each(|others| note(name, others, authors));
    }
    for (name, authors) in files() {
        for dir in name.match_indices('/').map(|(at, _)| &name[..at]) {
            taken.get(dir).into_iter().for_each(|others| note(dir, others, authors));
        }
    }
    found
}
