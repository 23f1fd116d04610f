//! A workflow that an agent wrote. It names pool agents and gives them tasks, and has no field for anything else.

use std::sync::Arc;

use agentflow_crds::flow::{Mission, PermissionMode};
use agentflow_crds::manifest::read_as;
use agentflow_crds::{Fanout, FieldPath, Node, PipelineSpec, Problem};
use agentflow_plan::Graph;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_NODES: u32 = 1000;

/// A workflow that an agent wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Generated {
    /// What its writer calls it.
    pub name: String,
    /// Its steps.
    pub(crate) nodes: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Step {
    pub(crate) id: String,
    agent: String,
    prompt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    depends_on: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fanout: Option<Box<Fanout>>,
}

impl Generated {
    /// Reads YAML, bare or in a code fence. The error lists all that is wrong with it.
    pub(crate) fn read(
        text: &str,
        mission: &Mission,
        may_start: impl Fn(&str) -> bool,
    ) -> Result<Self, String> {
        let fenced = text.split_once("```").filter(|(before, _)| !before.contains("nodes"));
        let inside = fenced.and_then(|(_, rest)| Some(rest.split_once('\n')?.1.rsplit_once("```")?.0));
        let check = |workflow: &Self| {
            let mut problems = workflow.foreign_agents(&may_start);
            let is_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
            if !(1..=48).contains(&workflow.name.len()) || !workflow.name.chars().all(is_name) {
                problems.push(
                    FieldPath::default().key("name").problem("must be up to 48 letters, digits, `-` and `_`"),
                );
            }
            if problems.is_empty() {
                workflow.graph(mission, PermissionMode::Bypass).err().unwrap_or_default()
            } else {
                problems
            }
        };
        read_as("workflow", inside.unwrap_or(text).as_bytes(), check).map_err(|findings| listed(&findings))
    }

    /// The steps whose agent may not be started.
    pub(crate) fn foreign_agents(&self, may_start: impl Fn(&str) -> bool) -> Vec<Problem> {
        let foreign = self.nodes.iter().enumerate().filter(|(_, step)| !may_start(&step.agent));
        let problem = |(index, step): (usize, &Step)| {
            FieldPath::node(index)
                .key("agent")
                .problem(format!("`{}` is not an agent of the pool that you may start", step.agent))
        };
        foreign.map(problem).collect()
    }

    /// Each step runs as its agent would, with no more than `most` lets it do.
    pub(crate) fn graph(&self, mission: &Mission, most: PermissionMode) -> Result<Arc<Graph>, Vec<Problem>> {
        let node = |step: &Step| {
            let agent = mission.agents.get(&step.agent)?;
            let settings =
                mission.settings(agent, false, most.min(agent.settings.permission_mode.unwrap_or_default()));
            let Step { id, prompt, depends_on, fanout, .. } = step.clone();
            Some(Node { id, prompt, depends_on, fanout, settings: settings.into(), ..Node::default() })
        };
        let nodes = self.nodes.iter().filter_map(node).collect();
        // Only the flow's own limit holds it back.
        let graph = Graph::build_generated(
            &self.name,
            PipelineSpec { concurrency: Some(MAX_NODES), ..mission.pipeline(nodes) },
        )?;
        if graph.size() > MAX_NODES {
            let message = format!("expands to {} nodes; the limit is {MAX_NODES}", graph.size());
            return Err(vec![FieldPath::default().key("nodes").problem(message)]);
        }
        Ok(graph)
    }

    /// The pool agent of the step with this id.
    pub(crate) fn agent_of(&self, id: &str) -> &str {
        self.nodes.iter().find(|step| step.id == id).map_or("", |step| &step.agent)
    }
}

/// One problem a line.
pub fn listed(problems: &[impl ToString]) -> String {
    problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}
