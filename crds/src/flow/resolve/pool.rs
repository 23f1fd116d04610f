//! The agents of a pool, with their defaults.

use strum::VariantArray;

use super::pool_rules;
use crate::check::Report;
use crate::flow::{
    AgentDefinition, AgentSettings, AgentiflowSpec, Catalog, Mission, PermissionMode, Tool, shipped,
};
use crate::overlay::{provider_over, target_over};
use crate::{Agent, Maker, Node, Provider, Task, Tools};

/// A test holds this to the newest Sonnet that has a price.
const DEFAULT_MODEL: &str = "claude-sonnet-5-5";
pub(super) const OTHER_TARGET: &str =
    "differs from the flow's `target`, which binds all that the flow starts";

pub(super) fn resolve(mission: &mut Mission, catalog: &Catalog, report: &mut Report) {
    let spec = &mission.spec.clone();
    pool_rules::declarations(spec, report);
    for name in spec.agent_names().into_iter().chain([spec.lead_name()]) {
        let own = spec.inline_agent(name).map(|(_, agent)| Ok(agent.clone()));
        let own = own.or_else(|| catalog.agent(name).cloned()).transpose().unwrap_or_else(|why| {
            report.adopt(vec![spec.place_of_agent(name).problem(format!("agent `{name}`: {why}"))]);
            Some(stand_in(name))
        });
        let own = own.or_else(|| shipped::agent(name).is_none().then(|| stand_in(name))).unwrap_or_default();
        let target = spec.target.as_ref();
        if target.zip(own.settings.target.as_ref()).is_some_and(|(bound, own)| !own.is_like(bound)) {
            let problem = crate::FieldPath::default().key("target").problem(OTHER_TARGET);
            report.adopt(vec![spec.blame_definition(name, problem)]);
        }
        mission.agents.insert(name.into(), completed(spec, name, own));
    }
    share_model(mission);
    for (name, agent) in &mission.agents {
        let settings = mission.settings(agent, *name == mission.lead, PermissionMode::Bypass);
        let pipeline = mission.pipeline(vec![Node { settings: settings.clone().into(), ..Node::default() }]);
        let problems = Task::resolve(&pipeline, 0, &settings).err().unwrap_or_default();
        report.adopt(agent.misfits().map(|problem| mission.blame_agent(name, problem)).collect());
        report.adopt(problems.into_iter().map(|problem| mission.blame(name, false, problem)).collect());
    }
}

/// The shipped lead's `readonly` would bind all that it starts, so it yields to a pool that is meant to write.
pub(super) fn free_lead(mission: &mut Mission, catalog: &Catalog) {
    let own = mission.spec.inline_agent(&mission.lead).map(|(_, agent)| agent);
    let own = own.or_else(|| catalog.agent(&mission.lead)?.as_ref().ok()).map(|agent| &agent.settings);
    let is_chosen =
        own.into_iter().chain(&mission.spec.agent_defaults).any(|it| it.permission_mode.is_some());
    let writes = |task: Task| !task.agent.calls_model() || task.tools == Tools::ReadWrite;
    let mut workflows = mission.workflows.values();
    let is_needed = mission.agents.values().any(AgentDefinition::writes)
        || workflows.any(|spec| {
            spec.nodes
                .iter()
                .enumerate()
                .any(|(index, it)| Task::resolve(spec, index, &it.settings).is_ok_and(writes))
        });
    if let Some(lead) = mission.agents.get_mut(&mission.lead).filter(|_| is_needed && !is_chosen) {
        lead.settings.permission_mode = None;
    }
}

/// For an agent that cannot be had. It can do everything, so that no other problem follows from it.
fn stand_in(name: &str) -> AgentDefinition {
    let tools = Tool::VARIANTS.iter().filter(|it| **it != Tool::AstGrep).map(Tool::to_string).collect();
    AgentDefinition { name: name.into(), tools: Some(tools), ..AgentDefinition::default() }
}

/// `own` over the flow's defaults, over the shipped agent of its name.
fn completed(spec: &AgentiflowSpec, name: &str, own: AgentDefinition) -> AgentDefinition {
    let is_bare_lead = name == spec.lead_name() && own.prompt.is_none();
    let shipped = shipped::agent(name).or_else(|| shipped::agent("lead").filter(|_| is_bare_lead));
    let shipped = shipped.unwrap_or_default();
    // Its settings were chosen for its own prompt and tools.
    let weakest = Some(shipped.settings).filter(|_| own.prompt.is_none() && own.tools.is_none());
    let mut weaker = spec.agent_defaults.clone().unwrap_or_default().over(weakest.unwrap_or_default());
    let agent = own.settings.agent.or(weaker.agent).unwrap_or(Agent::Builtin);
    weaker.tuning = weaker.tuning.taken_by(agent);
    if agent == Agent::Builtin {
        // The defaults may hold these for the programs.
        (weaker.executable, weaker.extra_args) = (None, None);
    }
    let mut settings = own.settings.over(weaker);
    settings.agent.get_or_insert(Agent::Builtin);
    settings.target = spec.target.clone().or(settings.target);
    AgentDefinition {
        name: name.into(),
        description: own.description.or(shipped.description),
        prompt: Some(own.prompt.or(shipped.prompt).unwrap_or_default()),
        tools: own.tools.or(shipped.tools),
        settings,
        ..own
    }
}

/// Gives each built-in agent without a model the lead's, or else the default one.
fn share_model(mission: &mut Mission) {
    let lead = mission.agents.get(&mission.lead).map(|it| it.settings.clone()).unwrap_or_default();
    let is_usable = lead.model.is_some()
        || lead.agent == Some(Agent::Builtin)
        || lead.provider.as_deref().is_some_and(Provider::is_script);
    let agents = mission.agents.values_mut().map(|agent| &mut agent.settings);
    for it in agents.filter(|it| it.agent == Some(Agent::Builtin) && it.model.is_none()) {
        if is_usable {
            it.borrow_model(&lead);
        }
        let is_anthropic = |provider: &Provider| match &provider.name {
            Some(name) => Maker::named(name) == Some(&Maker::ANTHROPIC),
            None => provider.base_url.is_none(),
        };
        if it.provider.as_deref().is_none_or(is_anthropic) {
            it.model.get_or_insert_with(|| DEFAULT_MODEL.into());
        }
    }
}

impl AgentDefinition {
    /// Whether it has a tool that writes, in its own permission mode.
    pub(super) fn writes(&self) -> bool {
        self.grants(false, self.settings.permission_mode.unwrap_or_default(), false)
            .iter()
            .any(|tool| tool.writes())
    }
}

impl AgentSettings {
    /// Laid over `weak` as a node's settings are over its defaults.
    fn over(self, weak: Self) -> Self {
        fn both<T>(weak: Option<T>, strong: Option<T>, join: impl FnMut(T, T) -> T) -> Option<T> {
            weak.into_iter().chain(strong).reduce(join)
        }
        fn chained<T: IntoIterator + FromIterator<T::Item>>(weak: T, strong: T) -> T {
            weak.into_iter().chain(strong).collect()
        }
        Self {
            agent: self.agent.or(weak.agent),
            model: self.model.or(weak.model),
            provider: both(weak.provider, self.provider, |weak, own| provider_over(*weak, *own).into()),
            auth: self.auth.or(weak.auth),
            budget: both(weak.budget, self.budget, |weak, own| own.over(&weak).into()),
            tuning: self.tuning.over(weak.tuning),
            max_turns: self.max_turns.or(weak.max_turns),
            permission_mode: self.permission_mode.or(weak.permission_mode),
            findings_profile: self.findings_profile.or(weak.findings_profile),
            output_schema: self.output_schema.or(weak.output_schema),
            messaging: self.messaging.or(weak.messaging),
            timeout_seconds: self.timeout_seconds.or(weak.timeout_seconds),
            executable: self.executable.or(weak.executable),
            extra_args: both(weak.extra_args, self.extra_args, chained),
            env: both(weak.env, self.env, chained),
            env_from: both(weak.env_from, self.env_from, chained),
            skills: both(weak.skills, self.skills, chained),
            mcps: both(weak.mcps, self.mcps, chained),
            repo_instructions_mode: self.repo_instructions_mode.or(weak.repo_instructions_mode),
            target: both(weak.target, self.target, |weak, own| target_over(*weak, *own).into()),
        }
    }

    /// Takes the lead's model and, unless it has another provider, what it takes to call that.
    fn borrow_model(&mut self, lead: &Self) {
        self.model.clone_from(&lead.model);
        if self.provider.is_some() && self.provider != lead.provider {
            return;
        }
        self.provider.clone_from(&lead.provider);
        let own = self.env_from.take().unwrap_or_default();
        let borrowed = lead.env_from.iter().flatten().filter(|source| !own.contains(source));
        self.env_from = Some(borrowed.chain(&own).cloned().collect::<Vec<_>>()).filter(|all| !all.is_empty());
        let named = lead.provider.as_ref().and_then(|provider| provider.api_key_env.as_deref());
        let is_key =
            |name: &str| named == Some(name) || Maker::ALL.iter().any(|it| it.key_variables.contains(&name));
        for (name, value) in lead.env.iter().flatten().filter(|(name, _)| is_key(name)) {
            self.env.get_or_insert_default().entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
}
