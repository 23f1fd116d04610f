//! Rounds in which an optimizer edits a pipeline: what asks for them, and how they went.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::check::Report;
use crate::{Agent, Counts, Node, PipelineSpec, Settings, Spend, Templated, Tools, suggest};

const MAX_ROUNDS: u32 = 100;
/// Checking an edit takes time for each pair of them.
const MAX_ENTRIES: usize = 1000;

/// An agent that can edit a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names are the agents' own")]
pub enum Optimizer {
    Codex,
    Claude,
    Kimi,
    Pi,
    Builtin,
}

/// How the rounds of a run have gone.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Optimization {
    /// The round whose result is the run's.
    pub best: Option<u32>,
    /// Those that have ended.
    pub rounds: Vec<RoundScore>,
}

/// How one round went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RoundScore {
    /// From 1.
    pub round: u32,
    /// Whether it would have completed as a run of its own.
    pub success: bool,
    /// For how long some node of it was at work.
    pub seconds: f64,
    /// What its nodes used, without the optimizer.
    pub spend: Spend,
    /// Its nodes, by phase.
    pub units: Counts,
}

impl From<Optimizer> for Agent {
    fn from(optimizer: Optimizer) -> Self {
        match optimizer {
            Optimizer::Codex => Self::Codex,
            Optimizer::Claude => Self::Claude,
            Optimizer::Kimi => Self::Kimi,
            Optimizer::Pi => Self::Pi,
            Optimizer::Builtin => Self::Builtin,
        }
    }
}

impl PipelineSpec {
    /// The id of the optimizer's node.
    pub const OPTIMIZER: &str = "optimizer";

    /// `nRun`, or its default.
    pub fn rounds(&self) -> u32 {
        self.n_run.unwrap_or(1)
    }

    /// The same pipeline, run once.
    #[must_use]
    pub fn without_rounds(&self) -> Self {
        Self { optimizer: None, n_run: None, optimize_nodes: None, ..self.clone() }
    }

    /// The manifest of a Pipeline with this spec and `name`.
    pub fn manifest(&self, name: &str) -> std::io::Result<String> {
        crate::manifest::to_yaml(&crate::Pipeline::new(name, self.clone()))
    }

    /// The pipeline of its optimizer alone, if it has rounds. The prompt is made when that is launched.
    pub fn optimizer_pipeline(&self) -> Option<Self> {
        let agent = self.optimizer.filter(|_| self.rounds() > 1)?.into();
        let settings = Settings {
            agent: Some(Templated::Value(agent)),
            tools: Some(Templated::Value(Tools::ReadOnly)),
            ..Settings::default()
        };
        let of_agent = self.agent_defaults.as_ref().and_then(|all| all.get(&agent));
        Some(Self {
            working_dir: self.working_dir.clone(),
            workspace: self.workspace.clone(),
            workers: self.workers.clone(),
            pricing: self.pricing.clone(),
            node_defaults: self.node_defaults.as_ref().map(means),
            agent_defaults: of_agent.map(|settings| [(agent, means(settings))].into()),
            local_target_defaults: self.local_target_defaults.clone(),
            nodes: vec![Node { id: Self::OPTIMIZER.into(), settings: settings.into(), ..Node::default() }]
                .into(),
            ..Self::default()
        })
    }
}

/// What it takes to start an agent and to reach its model. The other settings are about the nodes' own work.
fn means(settings: &Settings) -> Settings {
    let it = settings.clone();
    Settings {
        model: it.model,
        provider: it.provider,
        auth: it.auth,
        budget: it.budget,
        executable: it.executable,
        extra_args: it.extra_args,
        repo_instructions_mode: it.repo_instructions_mode,
        env: it.env,
        env_from: it.env_from,
        timeout_seconds: it.timeout_seconds,
        target: it.target,
        ..Settings::default()
    }
}

pub(crate) fn check(spec: &PipelineSpec, report: &mut Report) {
    report.key("nRun").at_least_one(spec.n_run);
    report.key("nRun").require(spec.rounds() <= MAX_ROUNDS, &format!("must be at most {MAX_ROUNDS}"));
    report.key("optimizeNodes").not_empty(spec.optimize_nodes.as_ref());
    report.each("optimizeNodes", spec.optimize_nodes.iter().flatten(), |id, report| {
        let ids = spec.nodes.iter().map(|node| &node.id);
        if !ids.clone().any(|known| known == id) {
            report.add(format!("there is no node or group `{id}`{}", suggest(id, ids.take(1000))));
        }
    });
    if spec.rounds() > 1 {
        let report = &mut report.key("nRun");
        report.require(spec.optimizer.is_some(), "needs an `optimizer`, such as `optimizer: codex`");
        let message =
            format!("cannot be above 1 with more than {MAX_ENTRIES} entries in `nodes`; use `fanout`");
        report.require(spec.nodes.len() <= MAX_ENTRIES, &message);
        report.require(spec.template != Some(true), "cannot be above 1 in a workflow");
    }
}
