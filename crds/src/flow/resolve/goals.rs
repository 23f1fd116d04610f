//! Goals and coverage, none of which may be out of reach from the start.

use std::collections::HashSet;
use std::path::Path;

use super::roots::OUTSIDE;
use crate::check::{Report, messages, normalised};
use crate::flow::{
    AgentDefinition, AssetClass, AssetMatch, CoverageTarget, FindingMatch, FindingsProfile, Goal, GoalTarget,
    Mission, PermissionMode, Tool, VerifyCheck,
};
use crate::problem::not_a_choice;
use crate::suggest;

/// The coordinates that are text.
const LOCATOR_KEYS: [&str; 7] = ["host", "url", "path", "symbol", "sha256", "commit", "param"];
const NO_FILES: &str = "is made of files, so `scope.roots` needs a root with a `path`";

pub(super) fn resolve(mission: &mut Mission, has_kinds: bool, report: &mut Report) {
    let (written, mut seen, mut goals) =
        (mission.spec.goals.clone().unwrap_or_default(), HashSet::new(), Vec::new());
    report.each("goals", &written, |goal, report| {
        report.key("id").not_blank(&goal.id);
        report.key("id").unique(&goal.id, &mut seen);
        report.key("objective").not_blank(&goal.objective);
        counting(&goal.target, &mut report.key("target"));
        verification(mission, goal, report);
        let mut goal = goal.clone();
        if let Some(asset) = goal.target.asset.as_mut().filter(|_| has_kinds) {
            locate(mission, asset, goal.target.depth_at_least.as_deref(), &mut report.key("target"));
        }
        goals.push(goal);
    });
    mission.coverage.clone_from(&mission.spec.coverage);
    if goals.is_empty() && mission.coverage.is_none() {
        goals.push(all_judged());
        mission.coverage = Some(CoverageTarget { reach: 1.0, ..CoverageTarget::default() });
        let message =
            "has no agent with `findings.verify` that the lead can start, which the default goal needs";
        report.key("pool").key("agents").require(mission.can_verify(None, Tool::FindingsVerify), message);
    }
    mission.goals = goals;
    if let Some(target) = mission.coverage.clone() {
        let report = &mut report.key("coverage");
        report.key("reach").require(target.reach > 0.0 && target.reach <= 1.0, messages::REACH);
        report.key("kinds").not_empty(target.kinds.as_ref());
        if has_kinds {
            measure(mission, &target, report);
        }
    }
}

fn all_judged() -> Goal {
    Goal {
        id: "all-judged".into(),
        objective: "Review the whole scope, and have every finding checked by a unit that did not file it."
            .into(),
        target: GoalTarget {
            findings: Some(FindingMatch::default()),
            all_judged: Some(true),
            ..GoalTarget::default()
        },
        ..Goal::default()
    }
}

fn counting(target: &GoalTarget, report: &mut Report) {
    let (is_judging, has_count) = (target.all_judged == Some(true), target.count_gte.is_some());
    report.key("countGte").at_least_one(target.count_gte);
    match (&target.findings, &target.asset) {
        (Some(findings), None) => {
            report
                .key("countGte")
                .require(has_count || is_judging, "is required, unless there is `allJudged`");
            report.key("countGte").require(!has_count || !is_judging, "cannot go with `allJudged`");
            let is_both = is_judging && (target.verified == Some(true) || target.verify_check.is_some());
            report.key("allJudged").require(!is_both, "takes any verdict, so it cannot go with `verified`");
            report.key("depthAtLeast").require(target.depth_at_least.is_none(), "goes only with `asset`");
            findings
                .classification
                .iter()
                .for_each(|id| report.key("findings").key("classification").not_blank(id));
        }
        (None, Some(_)) => {
            report.key("depthAtLeast").require(target.depth_at_least.is_some(), "is required with `asset`");
            report.key("allJudged").require(!is_judging, "goes only with `findings`");
            report.key("verifyCheck").require(target.verify_check.is_none(), "goes only with `findings`");
        }
        _ => report.add(messages::ONE_TARGET),
    }
}

fn verification(mission: &Mission, goal: &Goal, report: &mut Report) {
    let target = &goal.target;
    let tool = if target.asset.is_some() { Tool::AssetsVerify } else { Tool::FindingsVerify };
    let needs = [("verified", target.verified), ("allJudged", target.all_judged)];
    let need = needs.into_iter().find(|(_, is_set)| *is_set == Some(true));
    match (goal.verify_with.as_deref(), need) {
        (Some(name), _) if !mission.agents.contains_key(name) => {
            let hint = suggest(name, mission.agents.keys());
            report.key("verifyWith").add(format!("`{name}` is not in `pool.agents`{hint}"));
        }
        (Some(name), _) if !mission.can_verify(Some(name), tool) => {
            let message =
                format!("`{name}` needs `{tool}` in its `tools`, and the lead must be able to start it");
            report.key("verifyWith").add(message);
        }
        (None, Some((key, _))) if !mission.can_verify(None, tool) => {
            let message =
                format!("can never be met: no agent that the lead can start has `{tool}` in its `tools`");
            report.key("target").key(key).add(message);
        }
        _ => {}
    }
    let report = &mut report.key("target");
    let is_denied = goal.verify_with.is_some() && target.verified == Some(false);
    report.key("verified").require(!is_denied, "cannot be false with `verifyWith`");
    let is_on = goal.verify_with.is_some() || target.verified == Some(true);
    report
        .key("verifyCheck")
        .require(target.verify_check.is_none() || is_on, "needs `verified` or `verifyWith`");
    let is_summary =
        |agent: &AgentDefinition| agent.settings.findings_profile == Some(FindingsProfile::Summary);
    let has_no_reports = mission.agents.values().all(is_summary) && mission.spec.workflow_names().is_empty();
    report.key("verifyCheck").require(
        target.verify_check != Some(VerifyCheck::WithPoc) || !has_no_reports,
        "can never be met: an artifact needs a full report, and every `findingsProfile` is `summary`",
    );
}

fn locate(mission: &Mission, asset: &mut AssetMatch, depth: Option<&str>, report: &mut Report) {
    let Some(kind) = mission.require_kind(&asset.kind, &mut report.key("asset").key("kind")) else { return };
    asset.kind.clone_from(&kind.name);
    depth.inspect(|depth| _ = rung(kind, depth, &mut report.key("depthAtLeast")));
    let report = &mut report.key("asset");
    report.key("kind").require(mission.has_files_for(kind), NO_FILES);
    let keys: Vec<_> =
        LOCATOR_KEYS.into_iter().filter(|key| kind.coordinates.iter().any(|it| it == key)).collect();
    for (key, value) in asset.locator.iter_mut().flatten() {
        let mut locator = report.key("locator");
        let report = &mut locator.key(key);
        report.not_blank(value);
        if !keys.contains(&&**key) {
            report.add(format!(
                "is none of the coordinates that select a `{}`: {}",
                kind.name,
                keys.join(", ")
            ));
        } else if key == "path" && mission.has_files_for(kind) {
            let Some(path) = normalised(value) else { return report.add(OUTSIDE) };
            let mut roots = mission.roots.iter().filter_map(|root| root.path.as_ref()).peekable();
            let is_inside =
                roots.peek().is_none() || roots.any(|root| root == "." || Path::new(&path).starts_with(root));
            report.require(is_inside, "can never be met: it lies outside `scope.roots`");
            *value = path;
        }
    }
}

fn rung(kind: &AssetClass, depth: &str, report: &mut Report) -> Option<usize> {
    let found = kind.ladder.iter().position(|rung| rung == depth);
    if found.is_none() {
        report.add(format!("for `{}` it {}", kind.name, not_a_choice(depth, &kind.ladder)));
    }
    found
}

/// Notes in each kind whether, and from what depth, it counts toward coverage.
fn measure(mission: &mut Mission, target: &CoverageTarget, report: &mut Report) {
    let mut named = HashSet::new();
    report.each("kinds", target.kinds.iter().flatten(), |name, report| {
        // A bare name means that kind of every profile.
        let means = |kind: &&AssetClass| {
            kind.name == *name || kind.name.split_once(':').is_some_and(|it| it.1 == name)
        };
        let mut kinds = mission.kinds.iter().filter(means).peekable();
        if kinds.peek().is_none() {
            mission.require_kind(name, report);
        }
        kinds.for_each(|kind| report.unique(&kind.name, &mut named));
    });
    let measured = mission.kinds.iter().map(|kind| {
        let is_measured =
            if target.kinds.is_some() { named.contains(&*kind.name) } else { kind.covered_from.is_some() };
        let last = kind.ladder.len().checked_sub(1).filter(|_| is_measured)?;
        report.require(mission.has_files_for(kind), &format!("`{}` {NO_FILES}", kind.name));
        Some(
            target
                .depth
                .as_ref()
                .and_then(|depth| rung(kind, depth, &mut report.key("depth")))
                .unwrap_or(last),
        )
    });
    let measured: Vec<_> = measured.collect();
    let is_any = target.kinds.is_some() || measured.iter().any(Option::is_some);
    report.key("kinds").require(is_any, "is required, as no active profile enumerates a kind");
    mission.kinds.iter_mut().zip(measured).for_each(|(kind, from)| kind.covered_from = from);
}

impl Mission {
    fn has_files_for(&self, kind: &AssetClass) -> bool {
        kind.files.is_none() || self.roots.iter().any(|root| root.path.is_some())
    }

    /// Whether the lead, or an agent that it can have started, has `tool` and is called `name` if that is given.
    fn can_verify(&self, name: Option<&str>, tool: Tool) -> bool {
        let (mut reached, mut wanted) = (HashSet::from([&self.lead]), vec![&self.lead]);
        while let Some(agent) = wanted.pop().and_then(|name| self.agents.get(name)) {
            let tools = agent.grants(agent.name == self.lead, PermissionMode::Bypass, false);
            if tools.contains(&tool) && name.is_none_or(|name| name == agent.name) {
                return true;
            }
            let may_start = |other: &&String| {
                tools.contains(&Tool::Dispatch) && self.may_start(Some(agent), other, false)
            };
            wanted.extend(self.agents.keys().filter(may_start).filter(|other| reached.insert(other)));
        }
        false
    }
}
