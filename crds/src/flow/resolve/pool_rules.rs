//! What can be wrong with a pool's agents, as they are written.

use std::collections::HashSet;

use strum::VariantArray;

use super::plain_name;
use super::pool::OTHER_TARGET;
use crate::check::{self, Report};
use crate::flow::{AgentDefinition, AgentSettings, AgentiflowSpec, Tool};
use crate::problem::alternatives;
use crate::{Agent, Problem, suggest};

/// Addresses that mean something else.
const RESERVED: [&str; 3] = ["parent", "broadcast", "operator"];

pub(super) fn declarations(spec: &AgentiflowSpec, report: &mut Report) {
    let mut seen = HashSet::new();
    report.each("agents", spec.agents.iter().flatten(), |agent, report| {
        report.key("name").unique(&agent.name, &mut seen);
        agent.check(report);
    });
    if let Some(defaults) = &spec.agent_defaults {
        let report = &mut report.key("agentDefaults");
        defaults.check(report);
        let targets = spec.target.as_ref().zip(defaults.target.as_ref());
        report.key("target").require(targets.is_none_or(|(bound, own)| own.is_like(bound)), OTHER_TARGET);
    }
    seen.clear();
    report.key("pool").each("agents", spec.listed_agents().into_iter().flatten(), |name, report| {
        report.unique(name, &mut seen);
    });
    let (lead, pool) = (spec.lead_name(), spec.agent_names());
    if !pool.contains(&lead) {
        report.key("lead").add(format!("`{lead}` is not in `pool.agents`{}", suggest(lead, pool)));
    }
}

impl AgentDefinition {
    /// What it asks for that its program cannot do.
    pub(super) fn misfits(&self) -> impl Iterator<Item = Problem> {
        let (agent, top) = (self.settings.agent.unwrap_or(Agent::Builtin), crate::FieldPath::default());
        let searches = self.tools.iter().flatten().any(|it| Tool::called(it) == Some(Tool::AstGrep));
        let tool = (searches && agent != Agent::Builtin)
            .then(|| top.key("tools").problem("`ast_grep` is only for `agent: builtin`"));
        let misfit =
            move |key: String| top.key(&key).problem(format!("is not for `{agent}`; `builtin` takes it"));
        self.settings.tuning.keys_lost_on(agent).into_iter().map(misfit).chain(tool)
    }

    /// What is wrong with it, whatever flow it is in.
    pub(crate) fn check(&self, report: &mut Report) {
        plain_name(&self.name, &mut report.key("name"));
        report
            .key("name")
            .require(!RESERVED.contains(&&*self.name), "is an address with a meaning of its own");
        report.each("tools", self.tools.iter().flatten(), |entry, report| {
            if Tool::granted_by(entry).is_empty() {
                let hint = suggest(entry, Tool::VARIANTS.iter().map(Tool::to_string));
                report.add(format!("there is no tool `{entry}`{hint}"));
            }
        });
        self.settings.check(report);
    }
}

impl AgentSettings {
    fn check(&self, report: &mut Report) {
        if self.agent.is_some_and(|agent| !agent.calls_model()) {
            let agents: Vec<_> =
                Agent::VARIANTS.iter().filter(|it| it.calls_model()).map(Agent::to_string).collect();
            report
                .key("agent")
                .add(format!("must be {}; a script belongs in a workflow", alternatives(&agents)));
        }
        report.key("maxTurns").at_least_one(self.max_turns);
        self.tuning.check(report);
        report
            .key("outputSchema")
            .verdict(self.output_schema.as_ref().map_or(Ok(()), crate::OutputSchema::check));
        check::budget(self.budget.as_deref(), &mut report.key("budget"));
    }
}
