//! What the pool has to offer.

use std::fmt::Write;

use agentflow_crds::flow::Tool;
use agentflow_crds::{Input, Inputs, PipelineSpec, suggest};
use agentflow_link::fleet::{Denial, ToolSpec, arguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Nothing;
use crate::{Fleet, Identity};

#[derive(Deserialize, JsonSchema)]
struct Named {
    #[serde(alias = "id")]
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    query: String,
}

pub(super) fn spec(tool: Tool) -> Option<ToolSpec> {
    Some(match tool {
        Tool::AgentsList => ToolSpec::of::<Nothing>(tool, "The agents of the pool."),
        Tool::AgentsGet => ToolSpec::of::<Named>(tool, "One agent's tools and instructions."),
        Tool::WorkflowsList => ToolSpec::of::<Nothing>(tool, "The workflows of the pool."),
        Tool::WorkflowsGet => ToolSpec::of::<Named>(tool, "One workflow's steps."),
        Tool::CatalogSearch => {
            ToolSpec::of::<Search>(tool, "Agents and workflows whose name or description holds some text.")
        }
        _ => return None,
    })
}

impl Fleet {
    pub(crate) fn pool_index(&self, who: &Identity<'_>) -> String {
        let mut text = String::from("# What you can dispatch\n");
        for entry in self.catalog(who).filter(|entry| entry["dispatchable"] == true) {
            let [kind, name, about] =
                ["kind", "name", "description"].map(|key| entry[key].as_str().unwrap_or_default());
            if kind == "workflow" || name != self.mission.lead {
                _ = writeln!(text, "- {kind} `{name}`: {}", about.lines().next().unwrap_or_default());
            }
            if let Some(inputs) = self.mission.workflows.get(name).and_then(|it| it.inputs.as_ref()) {
                _ = writeln!(text, "  inputs: {}", described(inputs));
            }
        }
        text
    }

    fn catalog(&self, who: &Identity<'_>) -> impl Iterator<Item = Value> {
        let agents = self.mission.agents.iter().map(|(name, it)| (false, name, &it.description));
        let workflows = self.mission.workflows.iter().map(|(name, it)| (true, name, &it.description));
        agents.chain(workflows).map(|(is_workflow, name, description)| {
            let (kind, dispatchable) = (
                if is_workflow { "workflow" } else { "agent" },
                self.mission.may_start(who.agent, name, is_workflow),
            );
            json!({"kind": kind, "name": name, "description": description, "dispatchable": dispatchable})
        })
    }

    /// It shows no environment, address or header, as those may hold secrets.
    pub(super) fn look_up(&self, who: &Identity<'_>, tool: Tool, given: &Value) -> Result<Value, Denial> {
        let of_kind =
            |kind: &str| self.catalog(who).filter(|entry| entry["kind"] == kind).collect::<Vec<_>>();
        Ok(match tool {
            Tool::AgentsList => json!({"agents": of_kind("agent")}),
            Tool::WorkflowsList => json!({"workflows": of_kind("workflow")}),
            Tool::AgentsGet => {
                let Named { name } = arguments(given)?;
                let agent = self.mission.agents.get(&name).ok_or_else(|| self.unknown(who, &name, false))?;
                let mode = who.mode.min(agent.settings.permission_mode.unwrap_or_default());
                let tools = agent.grants(false, mode, self.mission.has_messaging());
                json!({"name": name, "description": agent.description, "model": agent.settings.model, "tools": tools, "prompt": agent.prompt})
            }
            Tool::WorkflowsGet => {
                let Named { name } = arguments(given)?;
                let workflow =
                    self.mission.workflows.get(&name).ok_or_else(|| self.unknown(who, &name, true))?;
                json!({"name": name, "description": workflow.description, "inputs": workflow.inputs.as_ref().map(described), "steps": steps(workflow)})
            }
            _ => {
                let query = arguments::<Search>(given)?.query.to_lowercase();
                let holds =
                    |text: &Value| text.as_str().is_some_and(|text| text.to_lowercase().contains(&query));
                json!({"matches": self.catalog(who).filter(|it| holds(&it["name"]) || holds(&it["description"])).collect::<Vec<_>>()})
            }
        })
    }

    pub(super) fn unknown(&self, who: &Identity<'_>, name: &str, is_workflow: bool) -> String {
        let (kind, all): (_, Vec<_>) = if is_workflow {
            ("workflow", self.mission.workflows.keys().collect())
        } else {
            ("agent", self.mission.agents.keys().collect())
        };
        let known: Vec<_> = all
            .into_iter()
            .filter(|known| self.mission.may_start(who.agent, known, is_workflow))
            .cloned()
            .collect();
        format!(
            "the pool has no {kind} `{name}` for you to start; it has [{}]{}",
            known.join(", "),
            suggest(name, &known)
        )
    }
}

/// One that has no `default` is required.
fn described(inputs: &Inputs) -> Value {
    let shown = |it: &Input| {
        let default = it.value.clone().or_else(|| it.default.clone());
        json!(Input { kind: Some(it.value_type()), default, value: None, ..it.clone() })
    };
    inputs.iter().map(|(name, input)| (name.clone(), shown(input))).collect()
}

fn steps(workflow: &PipelineSpec) -> Vec<Value> {
    let step = |it: &agentflow_crds::Node| json!({"id": it.id, "dependsOn": it.depends_on, "fanout": it.fanout, "prompt": it.prompt});
    workflow.nodes.iter().map(step).collect()
}
