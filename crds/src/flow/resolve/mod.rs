//! From a spec to its mission, with everything that is wrong on the way.

mod blame;
mod goals;
mod inputs;
mod pool;
mod pool_rules;
mod profiles;
mod roots;
#[cfg(test)]
mod tests;
mod warnings;
mod workflows;

use std::collections::HashSet;

use super::{AgentiflowSpec, Catalog, Mission};
use crate::Problem;
use crate::check::{self, Report, globs};

impl Mission {
    /// Looks up what `spec` names and fills in its defaults. Workflows that `catalog` lacks are left out.
    pub fn resolve(spec: &AgentiflowSpec, catalog: &Catalog) -> Result<Self, Vec<Problem>> {
        let (mission, mut problems) = Self::draft(spec, catalog);
        problems.extend(catalog.missing_agents(spec));
        if problems.is_empty() { Ok(mission) } else { Err(problems) }
    }

    /// As much of the mission as can be made out, for further checks, and its problems.
    /// An agent that `catalog` lacks is none of them: a stand-in takes its place.
    pub fn draft(spec: &AgentiflowSpec, catalog: &Catalog) -> (Self, Vec<Problem>) {
        let mut problems = Vec::new();
        let report = &mut Report::new(&mut problems);
        let mut mission = Self { spec: spec.clone(), lead: spec.lead_name().into(), ..Self::default() };
        check::frame(&spec.frame(), report);
        limits(spec, report);
        pool::resolve(&mut mission, catalog, report);
        workflows::resolve(&mut mission, catalog, report);
        pool::free_lead(&mut mission, catalog);
        let has_kinds = profiles::resolve(&mut mission, report);
        roots::resolve(&mut mission, has_kinds, &mut report.key("scope"));
        goals::resolve(&mut mission, has_kinds, report);
        inputs::resolve(&mut mission, report);
        spec.inputs.iter().for_each(|_| crate::inputs::misplaced(spec, report));
        let mut seen = HashSet::new();
        problems.retain(|problem| seen.insert(problem.clone()));
        (mission, problems)
    }
}

fn limits(spec: &AgentiflowSpec, report: &mut Report) {
    let soft_at = spec.budget.as_ref().and_then(|budget| budget.soft_at);
    let is_fraction = soft_at.is_none_or(|it| (0.0..=1.0).contains(&it));
    report.key("budget").key("softAt").require(is_fraction, "must be from 0 to 1");
    if let Some(round) = &spec.round {
        let report = &mut report.key("round");
        report.key("leadMaxTurns").at_least_one(round.lead_max_turns);
        check::time(
            round.ceiling.as_ref().and_then(|it| it.wall_clock.as_deref()),
            &mut report.key("ceiling"),
        );
    }
}

/// For the names of agents, profiles and kinds, which become parts of addresses, ids and paths.
fn plain_name(name: &str, report: &mut Report) {
    let is_plain = name.len() <= crate::names::MAX_LABEL && crate::names::is_word(name, "-_");
    report
        .require(is_plain, "must be 1 to 63 letters, digits, `-` or `_`, with a letter or digit at each end");
}
