//! Shows one node and its launch.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use agentflow_controllers::sample_launch;
use agentflow_crds::{Agent, Budget, Budgets, Criterion, EnvSource, Node, Task, Tools};
use agentflow_gateway::{Route, sample_route};
use agentflow_plan::{Graph, NodeIx, preview};
use serde::Serialize;
use serde_json::json;

use super::{aws, guest, machine};
use crate::view::plural;

const DEPENDENCIES_SHOWN: usize = 8;
const PROMPT_LINES_SHOWN: usize = 12;

#[derive(Serialize)]
pub(super) struct Inspected {
    id: String,
    agent: Agent,
    model: Option<String>,
    /// Where its `provider` leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<String>,
    tools: Option<Tools>,
    /// What an agent of a pool may call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    grants: Vec<String>,
    skills: Vec<String>,
    /// Only their names.
    mcps: Vec<String>,
    depends_on: Vec<String>,
    on_failure_restart: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<guest::Guest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<machine::Machine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    aws: Option<aws::Rented>,
    /// What its target is trusted with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<&'static str>,
    cwd: String,
    /// Only its program: the rest of a wrapper often sets keys.
    shell: Option<String>,
    command: Vec<String>,
    env: Vec<String>,
    env_from: Vec<String>,
    timeout_seconds: u32,
    retries: u32,
    /// Its own caps.
    #[serde(skip_serializing_if = "Option::is_none")]
    budget: Option<Budget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<serde_json::Value>,
    /// The files that its result is keyed on, if that is cached.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache: Option<Vec<String>>,
    success_criteria: Vec<Criterion>,
    /// What is decided at run time.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    control: BTreeMap<&'static str, serde_json::Value>,
    prompt: String,
}

impl Inspected {
    pub(super) fn of(graph: &Arc<Graph>, node: NodeIx, working_dir: &Path) -> Self {
        let mut task = Task::clone(&graph.task(node));
        // A URL can hold a secret, and be an argument.
        task.mcps.iter_mut().filter_map(|server| server.url.as_mut()).for_each(|url| *url = "<url>".into());
        let provider_env =
            task.provider.iter().filter(|_| task.agent.calls_model()).flat_map(|it| it.env.iter().flatten());
        let is_agent = task.agent.calls_model();
        let env_from = task.env_from.iter().filter_map(EnvSource::named);
        let program = |shell: &String| {
            shlex::split(shell)?.into_iter().find(|word| word != "env" && !word.contains('='))
        };
        let working_dir = &machine::working_dir(&task.target, working_dir);
        let declared = graph.declared(node);
        let budget =
            Budgets::of_some(graph.spec(), std::slice::from_ref(declared)).node(&declared.id, task.agent);
        Self {
            budget: Some(budget).filter(|it| *it != Budget::default()),
            id: graph.id(node).into(),
            agent: task.agent,
            depends_on: graph.dependencies(node).into_iter().map(|other| graph.id(other).into()).collect(),
            cwd: task
                .target
                .cwd
                .as_ref()
                .map_or(working_dir.clone(), |cwd| working_dir.join(cwd))
                .display()
                .to_string(),
            shell: task.target.shell.as_ref().and_then(program),
            command: sample_launch(graph.spec(), &task).map(|launch| launch.command).unwrap_or_default(),
            env: provider_env.chain(&task.env).map(|(name, _)| name.clone()).collect(),
            env_from: env_from.map(|(kind, named)| format!("{}/{}", kind.singular(), named.name)).collect(),
            prompt: preview(graph, node),
            control: control(declared, &task),
            warnings: task.target.non_local.as_deref().map(warnings).unwrap_or_default(),
            target: guest::Guest::of(&task.target),
            machine: machine::Machine::of(&task.target),
            aws: aws::Rented::of(&task.target),
            output_schema: task.output_schema.as_ref().map(agentflow_crds::OutputSchema::value),
            cache: task.is_cached().then(|| task.cache_files.clone()),
            provider: match task.provider.as_ref().filter(|_| is_agent).map(|_| sample_route(&task)) {
                Some(Ok(Route::Gateway(upstream))) => Some(upstream.origin()),
                _ => None,
            },
            model: task.model,
            tools: is_agent.then_some(task.tools),
            grants: Vec::new(),
            skills: task.skills.into_iter().filter(|_| is_agent).collect(),
            mcps: task.mcps.into_iter().filter(|_| is_agent).map(|server| server.name).collect(),
            on_failure_restart: task.on_failure_restart,
            timeout_seconds: task.timeout_seconds,
            retries: task.retries,
            success_criteria: task.success_criteria,
        }
    }

    /// As an agent of a pool, which has grants in place of `tools`.
    pub(super) fn in_pool(self, grants: Vec<String>, prompt: String) -> Self {
        Self { tools: None, grants, prompt, ..self }
    }

    pub(super) fn text(&self) -> String {
        let mut after = self.depends_on.iter().take(DEPENDENCIES_SHOWN).cloned().collect::<Vec<_>>();
        after.extend(
            self.depends_on
                .len()
                .checked_sub(DEPENDENCIES_SHOWN + 1)
                .map(|more| format!("{} more", more + 1)),
        );
        let mut prompt: Vec<_> = self.prompt.lines().take(PROMPT_LINES_SHOWN + 1).collect();
        prompt.get_mut(PROMPT_LINES_SHOWN).into_iter().for_each(|line| *line = "...");
        let command =
            shlex::try_join(self.command.iter().map(String::as_str).filter(|_| self.agent.calls_model()));
        let fields = [
            ("model", self.model.clone().unwrap_or_default()),
            ("provider", self.provider.clone().unwrap_or_default()),
            ("tools", self.tools.map(|tools| tools.to_string()).unwrap_or_default()),
            ("grants", self.grants.join(", ")),
            ("skills", self.skills.join(", ")),
            ("mcps", self.mcps.join(", ")),
            ("after", after.join(", ")),
            (
                "control",
                self.control.iter().map(|(key, it)| format!("{key}: {it}")).collect::<Vec<_>>().join("\n"),
            ),
            ("restarts", self.on_failure_restart.join(", ")),
            ("target", self.target.as_ref().map(guest::Guest::text).unwrap_or_default()),
            ("target", self.machine.as_ref().map(machine::Machine::text).unwrap_or_default()),
            ("target", self.aws.as_ref().map(aws::Rented::text).unwrap_or_default()),
            ("warning", self.warnings.join("\n")),
            ("cwd", self.cwd.clone()),
            ("shell", self.shell.clone().unwrap_or_default()),
            ("command", command.unwrap_or_default()),
            ("env", [&self.env[..], &self.env_from].concat().join(", ")),
            (
                "limits",
                format!("{}s, {}", self.timeout_seconds, plural(self.retries.saturating_add(1), "attempt")),
            ),
            ("budget", self.budget.as_ref().and_then(crate::view::budget).unwrap_or_default()),
            (
                "criteria",
                self.success_criteria.iter().map(|it| it.kind.to_string()).collect::<Vec<_>>().join(", "),
            ),
            ("schema", self.output_schema.iter().map(ToString::to_string).collect()),
            (
                "cache",
                self.cache
                    .iter()
                    .map(|files| [&["by launch".into()], &files[..]].concat().join(", "))
                    .collect(),
            ),
            ("prompt", prompt.join("\n")),
        ];
        format!("{} ({})\n{}", self.id, self.agent, aligned(&fields))
    }
}

fn control(node: &Node, task: &Task) -> BTreeMap<&'static str, serde_json::Value> {
    let all = [
        ("fanout", json!(node.fanout.as_ref().filter(|it| it.is_listed()))),
        ("when", json!(node.when)),
        ("minCompleted", json!(node.min_completed)),
        ("always", json!(node.always)),
        ("pipeline", json!(node.pipeline)),
        ("schedule", json!(task.schedule)),
    ];
    all.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn warnings(target: &agentflow_crds::NonLocal) -> Vec<&'static str> {
    let all = [
        (target.inherit_credentials, "it can read your login files"),
        (target.forward_credentials, "on a login, it gets a copy of yours"),
        (target.terminate.map(|it| !it), "its instance is left running, and billed"),
        (target.snapshot, "it leaves an image, which is billed"),
        (target.privileged, "it is privileged, and so not isolated"),
        (target.mount_docker_daemon, "it has Docker's socket, which amounts to root on this machine"),
    ];
    all.into_iter().filter(|(asked, _)| *asked == Some(true)).map(|(_, text)| text).collect()
}

/// The fields that have a value, one below the other.
pub(super) fn aligned(fields: &[(&str, String)]) -> String {
    let lines = fields.iter().filter(|(_, value)| !value.is_empty());
    let lines = lines.map(|(name, value)| format!("  {name:9} {}", value.replace('\n', "\n            ")));
    lines.collect::<Vec<_>>().join("\n")
}
