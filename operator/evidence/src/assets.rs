//! The assets of a scope, and how deep each has been reviewed.

use std::collections::BTreeSet;
use std::sync::Arc;

use agentflow_crds::flow::{AssetClass, Goal, Mission};
use agentflow_link::fleet::Survey;
use globset::{Glob, GlobSetBuilder};
use indexmap::IndexMap;
use serde::Serialize;

use crate::goals::{Tally, Verdicts, is_gated};
use crate::locator::{self, Coordinates};
use crate::{Asset, Judgement, Verdict, count};

/// How much of the scope is reviewed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Coverage {
    /// The measured assets that have reached the depth that counts.
    pub covered: u32,
    /// The measured assets that the scope holds.
    pub total: u32,
    reach: Option<f64>,
}

impl Coverage {
    /// From 0 to 1. A scope with nothing in it has 0.
    pub fn fraction(&self) -> f64 {
        f64::from(self.covered) / f64::from(self.total.max(1))
    }

    /// Whether the flow has a coverage target, and this meets it.
    pub fn is_reached(&self) -> bool {
        self.covered > 0 && self.reach.is_some_and(|reach| self.fraction() >= reach)
    }
}

/// Where one asset stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Standing<'a> {
    /// Which it is.
    #[serde(flatten)]
    pub(crate) asset: Asset,
    /// How deep it has been taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) depth: Option<&'a str>,
    /// What verifiers hold of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) verdict: Option<Verdict>,
}

impl Standing<'_> {
    /// Why it is not covered.
    pub(crate) fn shortfall(&self) -> String {
        match (self.verdict, self.depth) {
            (Some(Verdict::Disputed), _) => "its review is disputed".into(),
            (_, Some(depth)) => format!("marked only as {depth}"),
            (_, None) => "never marked as reviewed".into(),
        }
    }
}

/// The kind's place in the mission, and the coordinates.
type Key = (usize, Box<[(String, String)]>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    label: Option<String>,
    /// Its place on the ladder.
    pub(crate) depth: Option<usize>,
    /// The units that have marked it.
    pub(crate) markers: BTreeSet<String>,
    /// Each verdict, with the depth that the asset had then.
    pub(crate) verdicts: Vec<(usize, Verdicts)>,
    /// Whether it is disputed, and no other unit has reviewed it since.
    is_in_doubt: bool,
}

impl Record {
    /// The verdicts on `depth` or a deeper one. A dispute stands at any depth.
    pub(crate) fn verdict(&self, depth: usize, agent: Option<&str>) -> Option<Verdict> {
        let all = self.verdicts.iter().filter_map(|(at, it)| Some((*at, it.standing(agent)?)));
        all.filter(|(at, it)| *at >= depth || *it == Verdict::Disputed).map(|(_, it)| it).max()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Assets {
    mission: Arc<Mission>,
    pub(crate) records: IndexMap<Key, Record>,
    /// For each kind.
    pub(crate) kinds: Vec<Kind>,
    /// For each goal.
    pub(crate) tallies: Vec<Tally>,
    /// Whether any mark shows work: on a file that was read, or on another asset above the foot of its ladder.
    pub(crate) has_progress: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Kind {
    pub(crate) covered_from: Option<usize>,
    pub(crate) all: BTreeSet<usize>,
    pub(crate) covered: BTreeSet<usize>,
    pub(crate) uncovered: BTreeSet<usize>,
}

impl Assets {
    pub(crate) fn new(mission: &Arc<Mission>) -> Self {
        let kind = |class| Kind { covered_from: covered_from(mission, class), ..Kind::default() };
        let mut assets = Self {
            kinds: mission.kinds.iter().map(kind).collect(),
            tallies: vec![Tally::default(); mission.goals.len()],
            records: IndexMap::new(),
            has_progress: false,
            mission: mission.clone(),
        };
        for root in &mission.roots {
            if let Some(class) = mission.kind(&root.kind).filter(|class| class.files.is_none()) {
                let coordinates = locator::of_root(class, root);
                assets.discover(&Asset { kind: class.name.clone(), coordinates, label: None });
            }
        }
        assets
    }

    pub(crate) fn seed(&mut self, survey: &Survey) {
        let mission = self.mission.clone();
        for (kind, class) in mission.kinds.iter().enumerate() {
            let Some(patterns) = &class.files else { continue };
            let mut globs = GlobSetBuilder::new();
            for glob in patterns.iter().filter_map(|pattern| Glob::new(pattern).ok()) {
                globs.add(glob);
            }
            let globs = globs.build().ok();
            let is_held = |path: &&String| {
                let name = path.rsplit('/').next().unwrap_or(path);
                globs.as_ref().is_none_or(|globs| globs.is_match(path) || globs.is_match(name))
            };
            for path in survey.files.iter().filter(is_held) {
                self.change((kind, [("path".into(), path.clone())].into()), |_| ());
            }
        }
    }

    /// Takes note of an asset. Which files there are is for the survey alone to say.
    pub(crate) fn discover(&mut self, asset: &Asset) {
        if let Some(key) = self.key(asset).filter(|key| self.mission.kinds[key.0].files.is_none()) {
            self.change(key, |record| record.label = record.label.take().or_else(|| asset.label.clone()));
        }
    }

    /// Whether that is new evidence.
    pub(crate) fn mark(&mut self, asset: &Asset, depth: &str, unit: &str) -> bool {
        let Some(key) = self.key(asset) else { return false };
        let class = &self.mission.kinds[key.0];
        let depth = class.ladder.iter().position(|rung| rung == depth);
        // Below the depth that counts, a file can be marked unread.
        let least = self.counts_from(class).min(if class.files.is_some() { usize::MAX } else { 1 });
        self.has_progress |= depth >= Some(least);
        self.change(key, |record| {
            let renews = record.markers.insert(unit.into()) && record.is_in_doubt && depth >= record.depth;
            let deepens = depth > record.depth;
            record.is_in_doubt &= !renews;
            record.depth = record.depth.max(depth);
            record.label = asset.label.clone().or(record.label.take());
            deepens || renews
        })
    }

    /// Whether that is new evidence.
    pub(crate) fn judge(&mut self, asset: &Asset, judgement: &Judgement) -> bool {
        let Some(key) = self.key(asset) else { return false };
        self.change(key, |record| {
            let depth = record.depth.unwrap_or_default();
            if record.verdicts.last().is_none_or(|(at, _)| *at != depth) {
                record.verdicts.push((depth, Verdicts::default()));
            }
            record.is_in_doubt |= judgement.status == Verdict::Disputed;
            record.verdicts.last_mut().is_some_and(|(_, verdicts)| verdicts.add(judgement))
        })
    }

    pub(crate) fn get(&self, asset: &Asset) -> Option<&Record> {
        self.records.get(&self.key(asset)?)
    }

    pub(crate) fn coverage(&self) -> Coverage {
        let covered = self.kinds.iter().map(|kind| kind.covered.len()).sum::<usize>();
        let uncovered = self.kinds.iter().map(|kind| kind.uncovered.len()).sum::<usize>();
        let reach = self.mission.coverage.as_ref().map(|target| target.reach);
        Coverage { covered: count(covered), total: count(covered + uncovered), reach }
    }

    pub(crate) fn uncovered(&self) -> impl Iterator<Item = usize> {
        self.kinds.iter().flat_map(|kind| &kind.uncovered).copied()
    }

    pub(crate) fn standing(&self, index: usize) -> Standing<'_> {
        let ((kind, coordinates), record) = self.records.get_index(index).expect("assets are never removed");
        let class = &self.mission.kinds[*kind];
        let coordinates: Coordinates = coordinates.iter().cloned().collect();
        Standing {
            asset: Asset { kind: class.name.clone(), coordinates, label: record.label.clone() },
            depth: record.depth.map(|depth| class.ladder[depth].as_str()),
            verdict: record.verdict(record.depth.unwrap_or_default(), None),
        }
    }

    /// The place on its ladder from which a file counts for coverage or for a goal.
    pub(crate) fn counts_from(&self, class: &AssetClass) -> usize {
        let goals = self.mission.goals.iter().filter_map(|goal| goal_depth(goal, class));
        goals.chain(class.covered_from).fold(class.ladder.len().saturating_sub(1), usize::min)
    }

    fn key(&self, asset: &Asset) -> Option<Key> {
        let kind = self.mission.kinds.iter().position(|class| class.name == asset.kind)?;
        Some((kind, asset.coordinates.clone().into_iter().collect()))
    }

    /// The only way in which a record changes, so that the counts follow it.
    fn change<T>(&mut self, key: Key, edit: impl FnOnce(&mut Record) -> T) -> T {
        let entry = self.records.entry(key);
        let (index, is_known) = (entry.index(), matches!(entry, indexmap::map::Entry::Occupied(_)));
        entry.or_default();
        if is_known {
            self.tally(index, -1);
        }
        let result = edit(&mut self.records[index]);
        self.tally(index, 1);
        result
    }

    fn tally(&mut self, index: usize, sign: i32) {
        let Some(((kind, coordinates), record)) = self.records.get_index(index) else { return };
        let (class, kind) = (&self.mission.kinds[*kind], &mut self.kinds[*kind]);
        kind.all.insert(index);
        if class.files.is_some() && coordinates.len() > 1 {
            return; // Part of a file counts for nothing.
        }
        if let Some(from) = kind.covered_from {
            let is_covered = record.depth >= Some(from) && !record.is_in_doubt;
            let set = if is_covered { &mut kind.covered } else { &mut kind.uncovered };
            if sign > 0 {
                set.insert(index)
            } else {
                set.remove(&index)
            };
        }
        for (goal, tally) in self.mission.goals.iter().zip(&mut self.tallies) {
            let Some(depth) = goal_depth(goal, class) else { continue };
            let mut pairs = goal.target.asset.iter().flat_map(|it| it.locator.iter().flatten());
            let has = |(key, value): (&String, &String)| {
                coordinates.iter().any(|it| it.0 == *key && it.1 == locator::canonical(key, value))
            };
            if record.depth >= Some(depth) && pairs.all(has) {
                let verdict = record.verdict(depth, goal.verify_with.as_deref());
                tally.add(sign, verdict, !is_gated(goal) || verdict == Some(Verdict::Confirmed));
            }
        }
    }
}

/// The rung that `goal` asks of assets of this kind, if it is about them.
fn goal_depth(goal: &Goal, class: &AssetClass) -> Option<usize> {
    goal.target.asset.as_ref().filter(|asset| asset.kind == class.name)?;
    class.ladder.iter().position(|rung| Some(rung) == goal.target.depth_at_least.as_ref())
}

/// `class` and the kinds that hold it, upwards.
pub(crate) fn lineage<'m>(
    mission: &'m Mission,
    class: &'m AssetClass,
) -> impl Iterator<Item = &'m AssetClass> {
    std::iter::successors(Some(class), |class| mission.kind(class.parent.as_deref()?))
        .take(mission.kinds.len())
}

/// Where only what agents discover below a root is measured, the root is too: else one mark would cover it all.
fn covered_from(mission: &Mission, class: &AssetClass) -> Option<usize> {
    let is_below = |other: &&AssetClass| lineage(mission, other).last() == Some(class);
    let measured = || mission.kinds.iter().filter(is_below).filter(|other| other.covered_from.is_some());
    let has_files = measured().any(|other| other.files.is_some());
    class.covered_from.or_else(|| measured().filter(|_| !has_files).find_map(|other| other.covered_from))
}
