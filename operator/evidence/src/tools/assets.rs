//! The tools that mark, list and judge assets.

use agentflow_crds::flow::{AssetClass, Mission};
use agentflow_link::fleet::{Caller, Effect, Facts};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{MAX_PAGE, Outcome, judgement, page, refuse, start};
use crate::locator::file_of;
use crate::{Asset, Event, Evidence, Verdict, scope};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Mark {
    kind: String,
    depth: String,
    coordinates: Option<Map<String, Value>>,
    /// Whole files, instead of coordinates.
    paths: Option<Vec<String>>,
    label: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct List {
    kind: Option<String>,
    state: Option<State>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum State {
    Uncovered,
    Covered,
    All,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Verify {
    kind: String,
    coordinates: Option<Map<String, Value>>,
    label: Option<String>,
    status: Verdict,
    notes: Option<String>,
}

pub(super) fn describe_mark(mission: &Mission) -> String {
    let kinds = mission.kinds.chunk_by(|a, b| a.ladder == b.ladder).map(|kinds| {
        let names: Vec<_> =
            kinds.iter().map(|it| format!("{}({})", it.name, it.coordinates.join(", "))).collect();
        format!("{} with depths {}", names.join(", "), kinds[0].ladder.join(" < "))
    });
    let kinds = kinds.collect::<Vec<_>>().join("; ");
    format!(
        "Records how deep you have reviewed assets. Read a file whole in an earlier reply. Kinds(coordinates): {kinds}."
    )
}

impl Evidence {
    pub(super) fn mark(&self, caller: &Caller, given: Mark, facts: &Facts) -> Outcome {
        let class = self.class(&given.kind)?;
        let depth = class.ladder.iter().position(|rung| *rung == given.depth).ok_or_else(|| {
            format!("the depth {:?} is not one of {}", given.depth, class.ladder.join(", "))
        })?;
        let of_path = |path: String| Map::from_iter([("path".to_owned(), path.into())]);
        let mut all: Vec<_> = given.paths.into_iter().flatten().map(of_path).collect();
        if all.len() > MAX_PAGE {
            return Err(format!("one call can mark at most {MAX_PAGE} paths").into());
        }
        let coordinates = given.coordinates.unwrap_or_default();
        all.extend((all.is_empty() || !coordinates.is_empty()).then_some(coordinates));
        scope::look(all.iter().filter_map(|it| file_of(class, it)), facts)?;

        let (mut assets, mut rows, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for coordinates in &all {
            let located = self.locate(class, coordinates, given.label.as_deref(), facts).and_then(|asset| {
                self.check_file(class, &asset, depth, file_of(class, coordinates), facts).map(|()| asset)
            });
            let Ok(asset) = located.map_err(|fault| faults.push(fault)) else { continue };
            let record = self.assets.get(&asset);
            let before = record.and_then(|record| record.depth);
            let mut row = json!({"id": asset.to_string(), "effective_depth": class.ladder[depth.max(before.unwrap_or(0))]});
            if class.files.is_some() && asset.whole_path().is_none() {
                row["note"] = "a mark on part of a file does not cover it".into();
            }
            rows.push(row);
            let is_repeat =
                before >= Some(depth) && record.is_some_and(|it| it.markers.contains(&caller.unit));
            assets.extend((!is_repeat).then_some(asset));
        }
        if rows.is_empty() {
            refuse(&faults)?;
        }
        // The files that are in order are marked, whatever is wrong with the others.
        let reply = if all.len() == 1 { rows.remove(0) } else { json!({"marked": rows, "refused": faults}) };
        let event =
            (!assets.is_empty()).then(|| Event::Marked { assets, depth: given.depth, by: caller.clone() });
        Ok(Effect { failed: !faults.is_empty(), ..Effect::new(event, reply) })
    }

    /// A whole file must be one that the survey found, and to count it must have been read by this unit.
    fn check_file(
        &self,
        class: &AssetClass,
        asset: &Asset,
        depth: usize,
        as_given: Option<&str>,
        facts: &Facts,
    ) -> Result<(), String> {
        let (Some(_), Some(path), Some(as_given)) = (&class.files, asset.whole_path(), as_given) else {
            return Ok(());
        };
        if let Some(cause) = self.scope.unreadable.get(path) {
            return Err(format!("{path:?} is not counted, as it cannot be read as text: {cause}"));
        }
        if self.assets.get(asset).is_none() && !self.scope.is_open {
            return Err(format!("{path:?} is not a {}", class.name));
        }
        let file = scope::fact(as_given, facts)?;
        if self.scope.is_emptied(file) && depth >= self.assets.counts_from(class) {
            return Err(format!("{path:?} has been emptied since the run began, so nobody can review it"));
        }
        match file.first_unread.filter(|_| depth >= self.assets.counts_from(class)) {
            Some(line) => {
                Err(format!("you have not read all of {path:?}: read it from line {line} of {}", file.lines))
            }
            None => Ok(()),
        }
    }

    pub(super) fn list(&self, given: &List) -> Outcome {
        let wanted =
            given.kind.as_deref().filter(|it| !it.is_empty()).map(|it| self.class(it)).transpose()?;
        let kinds = self.mission.kinds.iter().zip(&self.assets.kinds);
        let sets =
            kinds.filter(|(class, _)| wanted.is_none_or(|it| it.name == class.name)).map(|(_, kind)| {
                match given.state.unwrap_or(State::Uncovered) {
                    State::Uncovered => &kind.uncovered,
                    State::Covered => &kind.covered,
                    State::All => &kind.all,
                }
            });
        let (from, limit) = (start(given.cursor.as_deref())?, given.limit.unwrap_or(200).clamp(1, MAX_PAGE));
        let total: usize = sets.clone().map(std::collections::BTreeSet::len).sum();
        let mut next: Vec<_> = sets.flat_map(|set| set.range(from..).take(limit + 1)).copied().collect();
        next.sort_unstable();
        let (found, cursor) = page(next.into_iter(), limit);
        let rows: Vec<_> = found.into_iter().map(|index| self.assets.standing(index)).collect();
        Ok(Effect::new([], json!({"assets": rows, "total": total, "cursor": cursor})))
    }

    pub(super) fn verify_asset(&self, caller: &Caller, given: Verify, facts: &Facts) -> Outcome {
        let (class, coordinates) = (self.class(&given.kind)?, given.coordinates.unwrap_or_default());
        let path = file_of(class, &coordinates);
        scope::look(path, facts)?;
        let asset = self.locate(class, &coordinates, given.label.as_deref(), facts)?;
        let marked = self.assets.get(&asset).and_then(|record| Some((record, record.depth?)));
        let (record, depth) = marked.ok_or_else(|| format!("nobody has marked {:?}", asset.to_string()))?;
        if record.markers.contains(&caller.unit) {
            return Err(format!("you marked {:?}, so another unit must verify it", asset.to_string()).into());
        }
        if given.status == Verdict::Confirmed {
            self.check_file(class, &asset, depth, path, facts)?;
        }
        let judgement = judgement(caller, given.status, given.notes)?;
        let verdict = record.verdict(depth, None).max(Some(given.status));
        let reply = json!({"id": asset.to_string(), "depth": class.ladder[depth], "verdict": verdict});
        let is_repeat = record.verdicts.iter().any(|(at, verdicts)| *at == depth && verdicts.has(&judgement));
        Ok(Effect::new((!is_repeat).then_some(Event::AssetJudged { asset, judgement }), reply))
    }
}
