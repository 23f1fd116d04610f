//! What this machine offers to any pipeline: a store, a kernel that can confine, and keys.

use std::io;

use agentflow_agents::{Context, sandbox_probe};
use agentflow_crds::{Agent, Maker, PipelineSpec, Provider, Settings, Task, Templated};
use agentflow_gateway::{Error, Route, route};
use agentflow_local::Home;
use tokio::process::Command;

use super::Check;
use super::programs::{self, Program};

const AGENTS: [Agent; 6] = [Agent::Shell, Agent::Python, Agent::Codex, Agent::Claude, Agent::Pi, Agent::Kimi];

pub(super) async fn checks() -> Vec<Check> {
    let programs: Vec<_> =
        [Program::GIT].into_iter().chain(AGENTS.into_iter().filter_map(Program::of)).collect();
    let mut checks = programs::checks(&programs).await;
    checks.push(landlock());
    checks.extend(codex_sandbox().await);
    #[cfg(target_os = "linux")]
    {
        checks.push(super::guests::docker(agentflow_crds::ContainerEngine::Docker).await);
        checks.extend(super::guests::vm(&agentflow_crds::NonLocal::default(), None).await);
    }
    checks.extend(Maker::ALL.map(key));
    let agents = AGENTS.into_iter().chain([Agent::Builtin]).filter(|agent| agent.calls_model());
    checks.extend(agents.map(usual_billing));
    checks
}

pub(super) fn store() -> Check {
    let usable = |home: Home| {
        let is_new = !home.path().join("runs").exists();
        let nearest = home.path().ancestors().find(|path| path.exists()).unwrap_or(home.path());
        let unwritable = |error| io::Error::other(format!("cannot write in {}: {error}", nearest.display()));
        tempfile::tempfile_in(nearest).map_err(unwritable)?;
        Ok(format!("{}{}", home.path().display(), if is_new { ", which the first run creates" } else { "" }))
    };
    match Home::from_env().and_then(usable) {
        Ok(place) => Check::ok("store", place),
        Err(error) => {
            Check::missing("store", &error.to_string(), "set AGENTFLOW_HOME to a directory of your own")
        }
    }
}

pub(super) fn landlock() -> Check {
    match agentflow_worker::can_confine() {
        Ok(()) => Check::ok("landlock", "confines the commands of built-in agents"),
        Err(why) => {
            Check::missing("landlock", &why, "use such a kernel, or give built-in agents `tools: read_only`")
        }
    }
}

/// Absent when there is no Codex to ask.
pub(super) async fn codex_sandbox() -> Option<Check> {
    const NAME: &str = "codex sandbox";
    let (task, dir) = (usual_task(Agent::Codex, None)?, tempfile::tempdir().ok()?);
    let (dir, task) = (dir.path(), &task);
    let context = Context {
        fleet: None,
        session: None,
        task,
        gateway: None,
        trusted: false,
        confined: false,
        env: &variable,
        declared: &[],
        dir,
        runtime_dir: dir,
        prompt_file: dir,
    };
    let probe = sandbox_probe(&context).ok()??;
    let (program, arguments) = probe.command.split_first()?;
    let env = probe.env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let ran = programs::run(Command::new(program).args(arguments).envs(env).current_dir(dir)).await.ok()?;
    let fix = "let this user make user namespaces, or use Linux 6.2 or later with Landlock";
    Some(match (ran.status.success(), agentflow_worker::can_confine()) {
        (true, _) => Check::ok(NAME, "starts"),
        (false, Ok(())) => {
            Check::ok(NAME, "cannot start without user namespaces, so Landlock confines Codex")
        }
        (false, Err(_)) => Check::missing(NAME, "cannot start, and there is no Landlock to stand in", fix),
    })
}

/// A node that says no more than it must.
fn usual_task(agent: Agent, maker: Option<&Maker>) -> Option<Task> {
    let provider = maker.map(|it| Provider { name: Some(it.names[0].into()), ..Provider::default() }.into());
    let (agent, model) = (Some(Templated::Value(agent)), Some("any".into()));
    Task::resolve(&PipelineSpec::default(), 0, &Settings { agent, model, provider, ..Settings::default() })
        .ok()
}

/// A variable of this process that is set to something.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The variable that holds a key of `maker`.
pub(crate) fn key_of(maker: &Maker) -> Option<&'static str> {
    maker.key_variables.iter().copied().find(|name| variable(name).is_some())
}

fn key(maker: &Maker) -> Check {
    let name = format!("{} key", maker.names[0]);
    match key_of(maker) {
        Some(set) => Check::ok(name, format!("{set} is set")),
        None => Check::missing(name, "is not set", &format!("set {} to pay by key", maker.key_variables[0])),
    }
}

/// How a node of `agent` that gives no key or address would be paid for.
fn usual_billing(agent: Agent) -> Check {
    let name = format!("{agent} billing");
    let with = |maker| usual_task(agent, maker).map(|task| route(&task, &variable));
    // An agent without a maker of its own goes by its model's.
    let makers = Maker::ALL.into_iter().filter(|_| Maker::of_agent(agent).is_none());
    let keyed = makers.filter_map(|maker| {
        Some(format!("{} models: {}", maker.names[0], payment(&with(Some(maker))?.ok()?)))
    });
    let keyed: Vec<_> = keyed.collect();
    match with(None) {
        _ if !keyed.is_empty() => Check::ok(name, keyed.join("; ")),
        Some(route) if agent != Agent::Builtin => billing(name, route),
        _ => Check::missing(name, "has no key", "set a key, or give it a `provider` with a `baseUrl`"),
    }
}

pub(super) fn billing(name: String, route: Result<Route, Error>) -> Check {
    match route {
        Ok(route) => Check::ok(name, payment(&route)),
        Err(Error::MissingKey(key)) => Check::missing(
            name,
            &format!("{key} is not set"),
            "set it in your environment, or in the node's `env` or `envFrom`",
        ),
        Err(error) => {
            Check::missing(name, &error.to_string(), &format!("mend the node's `{}`", error.field()))
        }
    }
}

fn payment(route: &Route) -> String {
    match route {
        Route::None => "calls no model".into(),
        Route::Login => "subscription, on the program's own login if it has one".into(),
        Route::Script(_) => "scripted, at no cost".into(),
        Route::Gateway(upstream) => {
            format!("api_key, to {} with {}", upstream.origin(), upstream.key_variable().unwrap_or("no key"))
        }
    }
}
