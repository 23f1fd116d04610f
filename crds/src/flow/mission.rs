//! An Agentiflow with everything that it names looked up, and every default filled in. A run executes this.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{AgentDefinition, AgentiflowSpec, CoverageTarget, Goal, PermissionMode, Profile, Root};
use crate::{Node, PipelineSpec, Settings, Templated, Tools};

/// What an Agentiflow's run executes. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mission {
    /// As it was applied, with the prices of its workflows beneath its own.
    pub spec: AgentiflowSpec,
    /// The lead's name in `agents`.
    pub lead: String,
    /// The pool. Each has `agentDefaults` and the flow's `target` laid in, and its `agent` and `prompt` set.
    pub agents: BTreeMap<String, AgentDefinition>,
    /// The pool's workflows. Each node has the flow's `target`, if there is one.
    pub workflows: BTreeMap<String, PipelineSpec>,
    /// The active profiles, with those that they include.
    pub profiles: Vec<Profile>,
    /// The kinds of asset that they define.
    pub kinds: Vec<AssetClass>,
    /// The goals. Kinds have their profile in front, and paths are normalised.
    pub goals: Vec<Goal>,
    /// The coverage that ends the run.
    pub coverage: Option<CoverageTarget>,
    /// The scope's roots. Kinds have their profile in front, and paths are normalised, with `.` for the top.
    pub roots: Vec<Root>,
}

/// A kind of asset, with what its profile and the flow say of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AssetClass {
    /// Such as `code:file`.
    pub name: String,
    /// The kind that holds it, named in the same way.
    pub parent: Option<String>,
    /// What tells one from another.
    pub coordinates: Vec<String>,
    /// The globs of the scope's files that are each one asset of it.
    pub files: Option<Vec<String>>,
    /// Its depths, from the shallowest.
    pub ladder: Vec<String>,
    /// The place in `ladder` from which an asset is covered, if the kind is measured.
    pub covered_from: Option<usize>,
}

impl Mission {
    /// Whether `starter` may start the pool's agent or workflow `name`. Nobody reaches what the lead could not.
    pub fn may_start(&self, starter: Option<&AgentDefinition>, name: &str, is_workflow: bool) -> bool {
        let lists = |agent: &AgentDefinition| {
            let list = if is_workflow { &agent.dispatchable_workflows } else { &agent.dispatchable_agents };
            list.as_ref().is_none_or(|list| list.iter().any(|listed| listed == name || listed == "*"))
        };
        let exists =
            if is_workflow { self.workflows.contains_key(name) } else { self.agents.contains_key(name) };
        exists && starter.into_iter().chain(self.agents.get(&self.lead)).all(lists)
    }

    /// The id of the lead's node, and its address.
    pub const LEAD: &str = "lead";

    /// The kind with this name, with or without its profile.
    pub fn kind(&self, name: &str) -> Option<&AssetClass> {
        let mut bare =
            self.kinds.iter().filter(|kind| kind.name.split_once(':').is_some_and(|it| it.1 == name));
        self.kinds
            .iter()
            .find(|kind| kind.name == name)
            .or_else(|| bare.next().filter(|_| bare.next().is_none()))
    }

    /// Whether agents have the board and messages.
    pub fn has_messaging(&self) -> bool {
        self.spec.messaging != Some(false)
    }

    /// How `agent` runs in `mode`, as a node's settings.
    pub fn settings(&self, agent: &AgentDefinition, is_lead: bool, mode: PermissionMode) -> Settings {
        let it = agent.settings.clone();
        let writes = agent.grants(is_lead, mode, false).iter().any(|tool| tool.writes());
        let effort = it.tuning.effort.zip(it.agent).and_then(|(effort, agent)| effort.arguments(agent));
        let extra_args = effort.map(Vec::from).into_iter().chain(it.extra_args);
        Settings {
            agent: it.agent.map(Templated::Value),
            model: it.model,
            provider: it.provider,
            auth: it.auth,
            budget: it.budget,
            executable: it.executable,
            tools: Some(Templated::Value(if writes { Tools::ReadWrite } else { Tools::ReadOnly })),
            repo_instructions_mode: it.repo_instructions_mode,
            env: it.env,
            env_from: it.env_from,
            extra_args: extra_args.reduce(|first, last| [first, last].concat()),
            skills: it.skills,
            mcps: it.mcps,
            output_schema: it.output_schema.filter(|_| !is_lead),
            timeout_seconds: it.timeout_seconds.or(is_lead.then_some(u32::MAX)).map(Templated::Value),
            target: it.target,
            ..Settings::default()
        }
    }

    /// A pipeline of `nodes`, with what all nodes of the flow share.
    pub fn pipeline(&self, nodes: Vec<Node>) -> PipelineSpec {
        PipelineSpec { nodes: nodes.into(), ..self.spec.frame() }
    }
}

impl AgentiflowSpec {
    /// What it has in common with a Pipeline. It has no nodes.
    pub fn frame(&self) -> PipelineSpec {
        PipelineSpec {
            description: self.description.clone(),
            inputs: self.inputs.clone(),
            working_dir: self.working_dir.clone(),
            workspace: self.workspace.clone(),
            workers: self.workers.clone(),
            concurrency: Some(self.concurrency.unwrap_or(8)),
            suspend: self.suspend,
            trigger: self.trigger.clone(),
            history_limit: self.history_limit,
            budget: self.budget.as_ref().map(|budget| budget.caps.clone()),
            pricing: self.pricing.clone(),
            report: self.report.clone(),
            notify: self.notify.clone(),
            ..PipelineSpec::default()
        }
    }
}
