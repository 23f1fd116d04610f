//! The agents and workflows that a pool names without defining them.

use std::collections::BTreeMap;

use super::{AgentDefinition, AgentiflowSpec, shipped};
use crate::manifest::read_agent;
use crate::{ConfigMap, FieldPath, PipelineSpec, Problem, Resource, suggest};

/// Stands for every workflow in `pool.workflows`.
pub(super) const ALL: &str = "*";

/// Pipelines with `template: true`, by name.
pub type Workflows = BTreeMap<String, PipelineSpec>;

/// The agents and workflows of one namespace.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Each agent, or why it cannot be used.
    agents: BTreeMap<String, Result<AgentDefinition, String>>,
    pub(super) workflows: Workflows,
}

impl Catalog {
    /// The label that makes a ConfigMap an agent. Its value is the agent's name.
    pub const AGENT_LABEL: &str = "agentflow.dev/agent";

    /// The annotation of an agent or a workflow that only the object which it names may use.
    pub const PRIVATE_TO: &str = "agentflow.dev/private-to";

    /// Whether a catalog has a use for `object`.
    pub fn takes(object: &Resource) -> bool {
        object.is_template() || agent_in(object).is_some()
    }

    /// Whether `object` names what a catalog holds, and is to run.
    pub fn serves(object: &Resource) -> bool {
        match object {
            Resource::Pipeline(pipeline) => !object.is_template() && pipeline.spec.calls().next().is_some(),
            other => other.kind() == crate::Kind::Agentiflow,
        }
    }

    /// All that `object` names and that is nowhere to be found.
    pub fn missing_for(&self, object: &Resource) -> Vec<Problem> {
        match object {
            Resource::Agentiflow(flow) => {
                [self.missing_agents(&flow.spec), self.missing_workflows(&flow.spec)].concat()
            }
            Resource::Pipeline(pipeline) => self.callees(&pipeline.spec).1,
            _ => Vec::new(),
        }
    }

    /// The labelled ConfigMaps and the templates among `objects`. A later object replaces one of its name.
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Resource>) -> Self {
        let is_private =
            |it: &Resource| it.meta().annotations.iter().any(|all| all.contains_key(Self::PRIVATE_TO));
        let objects =
            objects.into_iter().filter(|it| it.meta().deletion_timestamp.is_none() && !is_private(it));
        let objects: BTreeMap<_, _> = objects.map(|it| ((it.kind(), it.name()), it)).collect();
        let mut catalog = Self::default();
        for object in objects.into_values() {
            if let Some((name, map)) = agent_in(object) {
                let origin = object.key().to_string();
                let agent = if catalog.agents.contains_key(name) {
                    Err(format!("{origin} and another ConfigMap both have its label"))
                } else {
                    agent_of(&origin, name, map)
                };
                catalog.agents.insert(name.clone(), agent);
            } else if let (true, Resource::Pipeline(pipeline)) = (object.is_template(), object) {
                catalog.workflows.insert(object.name().into(), pipeline.spec.clone());
            }
        }
        catalog
    }

    /// The agent of this name, or why it cannot be used.
    pub fn agent(&self, name: &str) -> Option<&Result<AgentDefinition, String>> {
        self.agents.get(name)
    }

    /// The agents of a pool that are nowhere to be found.
    pub fn missing_agents(&self, spec: &AgentiflowSpec) -> Vec<Problem> {
        let inline = spec.agents.iter().flatten().map(|agent| agent.name.as_str());
        let known: Vec<_> = inline
            .chain(self.agents.keys().map(String::as_str))
            .chain(shipped::AGENTS.map(|it| it.0))
            .collect();
        let missing = spec.agent_names().into_iter().filter(|name| !known.contains(name));
        let problem = |name| {
            spec.place_of_agent(name).problem(format!(
                "there is no agent `{name}` in `agents`, in .agentflow/agents or in a ConfigMap labelled {}{}",
                Self::AGENT_LABEL,
                suggest(name, &known)
            ))
        };
        missing.map(problem).collect()
    }

    /// The same for its workflows.
    pub fn missing_workflows(&self, spec: &AgentiflowSpec) -> Vec<Problem> {
        let missing =
            spec.workflow_names().iter().filter(|it| *it != ALL && !self.workflows.contains_key(*it));
        missing.map(|name| spec.place_of_workflow(name).problem(self.no_workflow(name))).collect()
    }

    /// The workflows that `spec` calls, itself or through others, and a problem for each that is not here.
    pub fn callees(&self, spec: &PipelineSpec) -> (Workflows, Vec<Problem>) {
        let (mut found, mut missing) = (Workflows::new(), Vec::new());
        let mut wanted: Vec<_> = spec.calls().collect();
        while let Some((place, call)) = wanted.pop() {
            match self.workflows.get(&call.name) {
                None => missing.push(place.key("name").problem(self.no_workflow(&call.name))),
                Some(_) if found.contains_key(&call.name) => {}
                Some(callee) => {
                    found.insert(call.name.clone(), callee.clone());
                    wanted.extend(callee.calls().map(|(_, inner)| (place.clone(), inner)));
                }
            }
        }
        missing.reverse();
        (found, missing)
    }

    fn no_workflow(&self, name: &str) -> String {
        format!("there is no Pipeline `{name}` with `template: true`{}", suggest(name, self.workflows.keys()))
    }
}

fn agent_in(object: &Resource) -> Option<(&String, &ConfigMap)> {
    let Resource::ConfigMap(map) = object else { return None };
    Some((map.metadata.labels.as_ref()?.get(Catalog::AGENT_LABEL)?, map))
}

fn agent_of(origin: &str, name: &str, map: &ConfigMap) -> Result<AgentDefinition, String> {
    let [(_, text)] = map.data.iter().flatten().collect::<Vec<_>>()[..] else {
        return Err(format!("{origin} must have exactly one key in `data`, which holds the agent's file"));
    };
    read_agent(origin, text.as_bytes(), Some(name))
        .map_err(|faults| faults.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
}

impl AgentiflowSpec {
    /// `lead`, or its default.
    pub fn lead_name(&self) -> &str {
        self.lead.as_deref().unwrap_or("lead")
    }

    /// `pool.agents`, or its default.
    pub fn agent_names(&self) -> Vec<&str> {
        if let Some(listed) = self.listed_agents() {
            return listed.iter().map(String::as_str).collect();
        }
        let mut names = vec![self.lead_name()];
        for name in
            ["reviewer", "verifier"].into_iter().chain(self.agents.iter().flatten().map(|it| &*it.name))
        {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// `engagementProfiles`, or its default.
    pub fn profile_ids(&self) -> Vec<&str> {
        self.engagement_profiles.as_ref().map_or(vec!["code"], |ids| ids.iter().map(String::as_str).collect())
    }

    pub(super) fn listed_agents(&self) -> Option<&Vec<String>> {
        self.pool.as_ref()?.agents.as_ref()
    }

    /// `pool.workflows`
    pub fn workflow_names(&self) -> &[String] {
        self.pool.as_ref().and_then(|pool| pool.workflows.as_deref()).unwrap_or_default()
    }

    /// The agent's entry in `agents`, with its place there.
    pub fn inline_agent(&self, name: &str) -> Option<(usize, &AgentDefinition)> {
        self.agents.iter().flatten().enumerate().find(|(_, agent)| agent.name == name)
    }

    /// The field that brings an agent into the pool.
    pub fn place_of_agent(&self, name: &str) -> FieldPath {
        let list = FieldPath::default().key("pool").key("agents");
        match self.listed_agents().and_then(|all| all.iter().position(|it| it == name)) {
            Some(index) => list.index(index),
            None if self.lead.as_deref() == Some(name) => FieldPath::default().key("lead"),
            None => list,
        }
    }

    pub(super) fn place_of_workflow(&self, name: &str) -> FieldPath {
        let list = FieldPath::default().key("pool").key("workflows");
        let place = |wanted| self.workflow_names().iter().position(|it| it == wanted);
        place(name).or_else(|| place(ALL)).map_or(list.clone(), |index| list.index(index))
    }
}
