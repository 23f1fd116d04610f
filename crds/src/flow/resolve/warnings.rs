//! What does not keep a flow from running, but may not be what its author meant.

use std::collections::HashSet;

use crate::flow::{AgentDefinition, Mission, PermissionMode};
use crate::{Agent, Auth, FieldPath, Problem, suggest};

const UNBOUNDED: &str =
    "only a stop or a stall can end this run: it has no required goal, no coverage, no cap and no ceiling";
const UNATTENDED: &str =
    "nobody is there to ask, so `ask` allows all that `bypass` does; `readonly` does not";
const UNCOUNTED: &str = "does not hold on a subscription login, whose calls do not pass the gateway";

impl Mission {
    /// What a user should know before it runs.
    pub fn warnings(&self) -> Vec<Problem> {
        let top = FieldPath::default();
        let mut warnings = Vec::from_iter((!self.can_end()).then(|| top.key("budget").problem(UNBOUNDED)));
        let lead = self.agents.get(&self.lead);
        let is_readonly =
            lead.is_some_and(|it| it.settings.permission_mode == Some(PermissionMode::Readonly));
        for (name, agent) in &self.agents {
            let mut warn =
                |key, message| warnings.push(self.blame_agent(name, top.key(key).problem(message)));
            if agent.settings.permission_mode == Some(PermissionMode::Ask) {
                warn("permissionMode", UNATTENDED);
            }
            if is_readonly && agent.writes() {
                warn("tools", "those that write are withdrawn, as the lead's `permissionMode` is `readonly`");
            }
            if agent.settings.max_turns.is_some() && may_log_in(agent) {
                warn("maxTurns", UNCOUNTED);
            }
            for (key, listed, pool) in [
                ("dispatchableAgents", &agent.dispatchable_agents, self.agents.keys().collect::<Vec<_>>()),
                ("dispatchableWorkflows", &agent.dispatchable_workflows, self.workflows.keys().collect()),
            ] {
                for absent in listed.iter().flatten().filter(|it| *it != "*" && !pool.contains(it)) {
                    let hint = suggest(absent, pool.iter().map(|it| it.as_str()));
                    let problem = top.key(key).problem(format!("`{absent}` is not in the pool{hint}"));
                    warnings.push(self.blame_agent(name, problem));
                }
            }
        }
        let is_limited = self.spec.round.as_ref().is_some_and(|round| round.lead_max_turns.is_some());
        if is_limited && lead.is_some_and(may_log_in) {
            warnings.push(top.key("round").key("leadMaxTurns").problem(UNCOUNTED));
        }
        for (index, agent) in self.spec.agents.iter().flatten().enumerate() {
            if !self.agents.contains_key(&agent.name) {
                warnings.push(
                    top.key("agents").index(index).problem("is not in `pool.agents`, so it never runs"),
                );
            }
        }
        for (index, profile) in self.spec.profiles.iter().flatten().enumerate() {
            if self.profiles.iter().all(|active| active.id != profile.id) {
                warnings.push(top.key("profiles").index(index).problem("is not in `engagementProfiles`"));
            }
        }
        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        warnings
    }

    fn can_end(&self) -> bool {
        let (budget, ceiling) =
            (&self.spec.budget, self.spec.round.as_ref().and_then(|it| it.ceiling.as_ref()));
        self.coverage.is_some()
            || self.goals.iter().any(|goal| goal.required != Some(false))
            || budget
                .iter()
                .any(|it| it.caps.caps_spend() || it.caps.wall_clock.is_some() || it.rounds.is_some())
            || ceiling.is_some_and(|it| it.rounds.is_some() || it.wall_clock.is_some())
    }
}

fn may_log_in(agent: &AgentDefinition) -> bool {
    let it = &agent.settings;
    it.agent != Some(Agent::Builtin)
        && it.auth.map_or(it.provider.is_none(), |auth| auth == Auth::Subscription)
}
