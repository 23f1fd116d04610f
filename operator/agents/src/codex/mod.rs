//! `codex` nodes: `codex exec --json`.

mod events;

use agentflow_crds::flow::Tool;
use agentflow_crds::{Agent, Maker, Task};
use serde_json::{Map, Value, json};

pub(crate) use self::events::{Event, trace};
use crate::launch::path_text;
use crate::mcp::{self, Server, Transport};
use crate::{Context, Error, Gateway, Launch, repository};

const HOME: &str = "CODEX_HOME";
const TOKEN: &str = "AGENTFLOW_GATEWAY_TOKEN";
const NO_SANDBOX: [&str; 2] = ["--dangerously-bypass-approvals-and-sandbox", "--yolo"];

/// A dotted key of `config.toml`, and its value.
type Setting = (String, Value);

pub(crate) fn launch(context: &Context<'_>) -> Result<Launch, Error> {
    let task = context.task;
    let tools = context.core_tools();
    let sandbox = match tools.iter().find(|tool| tool.writes()) {
        _ if context.confined => "--sandbox=danger-full-access",
        None => "--sandbox=read-only",
        Some(_) => "--sandbox=workspace-write",
    };
    let mut launch = Launch::of_model_agent(task, &["exec", "--json", "--skip-git-repo-check", sandbox]);
    launch.push_model(task);
    launch.unset(Maker::OPENAI.key_variables);
    launch.unset(&["OPENAI_BASE_URL"]);
    let mut settings = vec![("approval_policy".into(), json!("never"))];
    if !context.reads_repository() {
        settings.extend(without_repository(context)?);
    }
    if context.fleet.is_some() {
        // Its own sub-agents would pass for the member, and its shell is also how it reads.
        // Newer models have sub-agents whatever the feature says.
        settings.extend(["features.multi_agent", "agents.enabled"].map(|key| (key.into(), json!(false))));
        let has_shell = tools.iter().any(|tool| !matches!(tool, Tool::WriteFile | Tool::EditFile));
        settings.extend((!has_shell).then(|| ("features.shell_tool".into(), json!(false))));
    }
    for server in mcp::servers(&mut launch, context)? {
        settings.push(server_setting(&mut launch, context, &server)?);
    }
    if let Some(gateway) = context.gateway {
        settings.extend(context.instructions().map(|text| ("developer_instructions".into(), text.into())));
        route(&mut launch, context, gateway, settings)?;
    } else {
        // Its login may be tied to its home, which therefore stays, and which is not ours to write in.
        launch.command.extend(settings.iter().flat_map(|setting| ["-c".into(), assignment(setting)]));
        launch.preamble = context.instructions().map(Into::into);
        launch.state_dir = context.settings_dir(HOME, ".codex");
    }
    for argument in &task.extra_args {
        match argument.as_str() {
            // Only the interactive program has this flag.
            "--search" => launch.push(&["-c", "web_search=\"live\""]),
            other => launch.push(&[other]),
        }
    }
    launch.command.extend(context.session_id().into_iter().flat_map(|id| ["resume".into(), id.into()]));
    // Without `--`, a flag that takes many values would also take the `-` that stands for stdin.
    launch.push(&["--", "-"]);
    Ok(launch)
}

/// A launch that succeeds only where the program's own sandbox can start, if the node relies on one.
/// [`Context::runtime_dir`] must exist.
pub fn sandbox_probe(context: &Context<'_>) -> Result<Option<Launch>, Error> {
    if !is_sandboxed(context.task) {
        return Ok(None);
    }
    let mut launch = Launch::of_model_agent(context.task, &["sandbox", "--", "true"]);
    launch.set(HOME, path_text(context.runtime_dir)?);
    Ok(Some(Launch { prompt_on_stdin: false, ..launch }))
}

fn is_sandboxed(task: &Task) -> bool {
    task.agent == Agent::Codex && !task.extra_args.iter().any(|it| NO_SANDBOX.contains(&it.as_str()))
}

/// Gives Codex a home of its own, so that the user's login and settings have no part in its calls.
fn route(
    launch: &mut Launch,
    context: &Context<'_>,
    gateway: Gateway<'_>,
    mut settings: Vec<Setting>,
) -> Result<(), Error> {
    context.refuse_declared(HOME)?;
    launch.set(HOME, path_text(context.runtime_dir)?);
    launch.set(TOKEN, gateway.token);
    let provider = json!({"name": "agentflow", "wire_api": "responses", "base_url": gateway.versioned(), "env_key": TOKEN});
    let ours = [
        ("model_provider", json!("agentflow")),
        ("model_providers.agentflow", provider),
        ("shell_environment_policy.exclude", json!([TOKEN])),
        ("web_search", json!("disabled")),
        ("analytics.enabled", json!(false)),
        ("features.apps", json!(false)),
        ("features.image_generation", json!(false)),
        ("features.plugins", json!(false)),
        ("features.unbounded_connection_retries", json!(false)),
    ];
    let window = gateway.access.context_window.map(|tokens| ("model_context_window", json!(tokens)));
    settings.extend(ours.into_iter().chain(window).map(|(key, value)| (key.into(), value)));
    let lines: Vec<_> = settings.iter().map(assignment).collect();
    launch.write(context, "config.toml", lines.join("\n") + "\n").map(drop)
}

fn without_repository(context: &Context<'_>) -> Result<Vec<Setting>, Error> {
    let (mut projects, mut skills) = (Map::new(), Vec::new());
    for dir in repository::dirs(context) {
        projects.insert(path_text(dir)?.into(), json!({"trust_level": "untrusted"}));
        // Even in an untrusted project, Codex lists these and loads one whose name follows a `$` in the prompt.
        for root in [".agents/skills", ".codex/skills"] {
            for skill in repository::skills(&dir.join(root))? {
                skills.push(json!({"path": path_text(&skill)?, "enabled": false}));
            }
        }
    }
    let mut settings = vec![("projects".into(), projects.into()), ("project_doc_max_bytes".into(), json!(0))];
    // It replaces the user's own list.
    settings.extend((!skills.is_empty()).then(|| ("skills.config".into(), skills.into())));
    Ok(settings)
}

fn server_setting(launch: &mut Launch, context: &Context<'_>, server: &Server<'_>) -> Result<Setting, Error> {
    let mut settings = match &server.transport {
        // Codex hands a server only the variables that are named.
        Transport::Stdio(script) => json!({"command": "sh", "args": [script], "env_vars": context.declared}),
        Transport::Http { url, .. } if context.gateway.is_none() && url.contains(['@', '?']) => {
            return Err(Error::ExposedUrl(server.name.clone()));
        }
        Transport::Http { url, headers } => {
            json!({"url": url, "env_http_headers": mcp::headers(headers, |it| in_variable(launch, it))})
        }
    };
    settings["required"] = true.into();
    settings["startup_timeout_sec"] = mcp::STARTUP_SECONDS.into();
    if let Some(seconds) = server.patience_seconds {
        settings["tool_timeout_sec"] = seconds.into();
    }
    settings["default_tools_approval_mode"] = "approve".into();
    Ok((format!("mcp_servers.{}", server.name), settings))
}

/// Puts `value` in a variable of its own, and returns the variable's name.
fn in_variable(launch: &mut Launch, value: &str) -> String {
    let name = format!("AGENTFLOW_MCP_{}", launch.env.len());
    launch.set(&name, value);
    name
}

fn assignment((key, value): &Setting) -> String {
    format!("{key}={}", toml(value))
}

/// A value in TOML, on one line. That differs from JSON only in its tables, and in escaping DEL.
fn toml(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let field =
                |(key, value): (&String, _)| format!("{}={}", toml(&key.as_str().into()), toml(value));
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(","))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(toml).collect::<Vec<_>>().join(",")),
        scalar => scalar.to_string().replace('\x7f', "\\u007f"),
    }
}
