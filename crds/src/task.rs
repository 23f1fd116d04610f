//! A node's settings once the defaults are filled in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::check::{self, Report};
use crate::overlay::{Layers, non_empty};
use crate::templated::Spelt;
use crate::{
    Agent, Auth, Backoff, Bootstrap, Capture, Criterion, EnvSource, McpServer, PipelineSpec, Problem,
    Provider, RepoInstructions, Schedule, Settings, Target, Templated, Tools,
};

/// How one node of the expanded graph runs. The fields are those of [`Settings`], but for the budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "`Settings` describes each field")]
pub struct Task {
    pub agent: Agent,
    pub description: Option<String>,
    pub model: Option<String>,
    pub provider: Option<Provider>,
    pub auth: Option<Auth>,
    pub executable: Option<String>,
    pub tools: Tools,
    pub capture: Capture,
    pub repo_instructions_mode: RepoInstructions,
    pub env: BTreeMap<String, String>,
    pub env_from: Vec<EnvSource>,
    pub extra_args: Vec<String>,
    pub skills: Vec<String>,
    pub mcps: Vec<McpServer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub findings: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub use_worktree: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub start_from: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scratchboard: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<crate::OutputSchema>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cache_files: Vec<String>,
    pub success_criteria: Vec<Criterion>,
    pub timeout_seconds: u32,
    pub retries: u32,
    pub retry_backoff_seconds: f64,
    pub retry_backoff_max_seconds: f64,
    pub retry_backoff_strategy: Backoff,
    pub on_failure_restart: Vec<String>,
    pub target: Target,
    pub schedule: Option<Schedule>,
}

impl Task {
    /// Lays `settings`, those of `spec.nodes[node]` with a member's fields filled in, over the defaults.
    pub fn resolve(spec: &PipelineSpec, node: usize, settings: &Settings) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        let report = &mut Report::new(&mut problems);
        let mut layers = Layers::new(spec, node, settings);
        let agent = layers.strongest(|layer| &layer.agent);
        report.key("agent").require(agent.is_some(), "is required, here or in `nodeDefaults`");
        layers.agent = parsed(agent, &mut report.key("agent"));

        let mut task = Self::merged(&layers, report);
        task.spell_out_container();
        check::task(&task, report);
        crate::cache::check(&task, spec.nodes.get(node).map_or(settings, |it| &it.settings), report);
        if task.agent == Agent::Builtin {
            refuse_program_settings(&layers, report);
        }
        crate::control::check_settings(task.agent, spec.nodes.get(node), layers.of_agent(), report);
        check::schedule(&task, spec, node, &mut report.key("schedule"));
        if problems.is_empty() {
            return Ok(task);
        }
        let blame = layers.blame();
        Err(problems.into_iter().map(|problem| Problem { path: blame(&problem.path), ..problem }).collect())
    }

    /// That of the node which lists the members of a run-time fan-out.
    pub fn of_lister() -> Self {
        let (spec, settings) = (PipelineSpec::default(), Settings::default());
        let mut layers = Layers::new(&spec, 0, &settings);
        layers.agent = Some(Agent::Pipeline);
        Self::merged(&layers, &mut Report::new(&mut Vec::new()))
    }

    /// Whether it is an agent, or a script that says `auth: api_key`.
    pub fn needs_model(&self) -> bool {
        self.agent.calls_model() || self.auth == Some(Auth::ApiKey)
    }

    /// The same, or a script that is given a provider.
    pub fn may_call_model(&self) -> bool {
        self.needs_model() || self.provider.is_some()
    }

    /// Whether it files findings outside a fleet too.
    pub fn files_findings(&self) -> bool {
        self.findings == Some(true)
    }

    /// The same, as an agent.
    pub fn reviews_with_tools(&self) -> bool {
        self.files_findings() && self.agent.calls_model()
    }

    /// Whether it is a program that `bootstrap: kimi` is meant to give a key.
    pub fn takes_keys_from_shell(&self) -> bool {
        self.target.bootstrap == Some(Bootstrap::Kimi)
            && self.auth.is_none()
            && matches!(self.agent, Agent::Claude | Agent::Kimi)
    }

    fn merged(layers: &Layers, report: &mut Report) -> Self {
        let timeout = parsed(layers.strongest(|it| &it.timeout_seconds), &mut report.key("timeoutSeconds"));
        Self {
            // Without an agent the rest is still checked, as for one that asks for nothing special.
            agent: layers.agent.unwrap_or(Agent::Shell),
            description: non_empty(layers.strongest(|it| &it.description)),
            model: non_empty(layers.strongest(|it| &it.model)),
            provider: layers.provider(),
            auth: layers.strongest(|it| &it.auth),
            executable: non_empty(layers.strongest(|it| &it.executable)),
            tools: parsed(layers.strongest(|it| &it.tools), &mut report.key("tools")).unwrap_or_default(),
            capture: parsed(layers.strongest(|it| &it.capture), &mut report.key("capture"))
                .unwrap_or_default(),
            repo_instructions_mode: layers.strongest(|it| &it.repo_instructions_mode).unwrap_or_default(),
            env: layers.all(|it| &it.env).flat_map(BTreeMap::clone).collect(),
            env_from: layers.concatenated(|it| &it.env_from),
            extra_args: layers.concatenated(|it| &it.extra_args),
            skills: layers.concatenated(|it| &it.skills),
            mcps: layers.concatenated(|it| &it.mcps),
            findings: layers.strongest(|it| &it.findings),
            use_worktree: layers.uses_worktree(),
            start_from: layers.strongest(|it| &it.start_from).unwrap_or_default(),
            scratchboard: layers.spec.scratchboard,
            output_schema: layers.strongest(|it| &it.output_schema),
            output_key: non_empty(layers.strongest(|it| &it.output_key)),
            cache: layers.strongest(|it| &it.cache),
            cache_files: layers.concatenated(|it| &it.cache_files),
            success_criteria: layers.strongest(|it| &it.success_criteria).unwrap_or_default(),
            timeout_seconds: timeout.unwrap_or(match layers.agent {
                Some(Agent::Approval) => 24 * 3600,
                // Its nodes have their own.
                Some(Agent::Pipeline) => u32::MAX,
                _ => 1800,
            }),
            retries: parsed(layers.strongest(|it| &it.retries), &mut report.key("retries")).unwrap_or(0),
            retry_backoff_seconds: layers.strongest(|it| &it.retry_backoff_seconds).unwrap_or(1.0),
            retry_backoff_max_seconds: layers.strongest(|it| &it.retry_backoff_max_seconds).unwrap_or(300.0),
            retry_backoff_strategy: layers.strongest(|it| &it.retry_backoff_strategy).unwrap_or_default(),
            on_failure_restart: layers.strongest(|it| &it.on_failure_restart).unwrap_or_default(),
            target: layers.target(),
            schedule: layers.strongest(|it| &it.schedule),
        }
    }
}

/// `nodeDefaults` may hold these for the other agents.
fn refuse_program_settings(layers: &Layers, report: &mut Report) {
    const NO_PROGRAM: &str = "is not for `builtin`, which starts no program";
    let names_one = layers.of_agent().any(|it| it.executable.as_ref().is_some_and(|name| !name.is_empty()));
    report.key("executable").require(!names_one, NO_PROGRAM);
    let has_arguments = layers.of_agent().any(|it| it.extra_args.as_ref().is_some_and(|all| !all.is_empty()));
    report.key("extraArgs").require(!has_arguments, NO_PROGRAM);
}

fn parsed<T: Spelt>(field: Option<Templated<T>>, report: &mut Report) -> Option<T> {
    field?.get().map_err(|message| report.add(message)).ok()
}
