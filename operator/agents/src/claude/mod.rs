//! `claude` nodes: `claude --print --output-format stream-json`.

mod events;

use agentflow_crds::Maker;
use agentflow_crds::flow::Tool;
use serde_json::{Map, Value, json};

pub(crate) use self::events::{Event, trace};
use crate::mcp::{self, Server, Transport};
use crate::{Context, Error, Gateway, Launch, repository};

const ADDRESS: &str = "ANTHROPIC_BASE_URL";
const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";

const TOOLS: [(&str, Tool); 7] = [
    ("Read", Tool::ReadFile),
    ("Glob", Tool::Glob),
    ("Grep", Tool::Grep),
    ("Edit", Tool::EditFile),
    ("Write", Tool::WriteFile),
    ("NotebookEdit", Tool::EditFile),
    ("Bash", Tool::Bash),
];

/// Variables that would take calls elsewhere, or add the user's login to them.
const OTHER_ROUTES: [&str; 10] = [
    "ANTHROPIC_UNIX_SOCKET",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_GATEWAY_AUTH",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
];

pub(crate) fn launch(context: &Context<'_>) -> Result<Launch, Error> {
    let task = context.task;
    let mut tools = context.own_tools(&TOOLS);
    tools.extend((!task.skills.is_empty()).then_some("Skill"));
    let mut launch = Launch::of_model_agent(task, &["--tools", &tools.join(",")]);
    let servers = mcp::servers(&mut launch, context)?;
    let of_servers = servers.iter().map(|server| format!("mcp__{}", server.name));
    let allowed: Vec<_> = tools.into_iter().map(String::from).chain(of_servers).collect();
    launch.push(&["--allowedTools", &allowed.join(",")]);
    if let Some(instructions) = context.instructions() {
        let file = launch.write(context, "instructions.md", instructions.into())?;
        launch.push(&["--append-system-prompt-file", &file]);
    }
    launch.command.extend(context.session_id().map(|id| format!("--resume={id}")));
    add_servers(&mut launch, context, &servers)?;
    limit_repository(&mut launch, context);
    // Some flags above take many values. These keep them from taking any of `extraArgs`.
    launch.push(&["--permission-mode=dontAsk", "--print", "--output-format=stream-json", "--verbose"]);
    launch.push_model(task);
    launch.unset(Maker::ANTHROPIC.key_variables);
    match context.gateway {
        Some(gateway) => route(&mut launch, context, gateway)?,
        None => launch.unset(&[ADDRESS]),
    }
    launch.command.extend_from_slice(&task.extra_args);
    Ok(launch)
}

/// Sends every call to the gateway, with its token and no other.
fn route(launch: &mut Launch, context: &Context<'_>, gateway: Gateway<'_>) -> Result<(), Error> {
    OTHER_ROUTES.into_iter().try_for_each(|variable| context.refuse_declared(variable))?;
    launch.unset(&OTHER_ROUTES);
    if !context.declares(HEADERS) {
        launch.unset(&[HEADERS]);
    }
    launch.set(ADDRESS, gateway.origin);
    launch.set("ANTHROPIC_API_KEY", gateway.token);
    // Settings files then cannot change the address, key, headers or proxy, and CLAUDE.md is still read.
    launch.set("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1");
    launch.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    launch.set("CLAUDE_CODE_DISABLE_ADVISOR_TOOL", "1");
    launch.suggest(context, "CLAUDE_CODE_MAX_OUTPUT_TOKENS", Some(gateway.access.output_limit));
    launch.suggest(context, "CLAUDE_CODE_MAX_CONTEXT_TOKENS", gateway.access.context_window);
    for variable in ["API_TIMEOUT_MS", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS"] {
        launch.suggest(context, variable, Some(context.patience_ms()));
    }
    // Or it hangs up after five minutes whatever those say, and a call that was sent is charged in full.
    launch.suggest(context, "API_FORCE_IDLE_TIMEOUT", Some(0));
    Ok(())
}

fn add_servers(launch: &mut Launch, context: &Context<'_>, servers: &[Server<'_>]) -> Result<(), Error> {
    if servers.is_empty() {
        return Ok(());
    }
    let mut settings = Map::new();
    for server in servers {
        settings.insert(server.name.clone(), server_settings(launch, context, server)?);
        for variable in ["MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"] {
            launch.suggest(context, variable, server.patience_seconds.map(|seconds| seconds * 1000));
        }
    }
    let file = launch.write(context, "mcp.json", json!({"mcpServers": settings}).to_string())?;
    launch.push(&["--mcp-config", &file]);
    Ok(())
}

/// Claude Code expands `${` in these, and has no way to escape it.
fn server_settings(launch: &mut Launch, context: &Context<'_>, server: &Server<'_>) -> Result<Value, Error> {
    let (url, headers) = match &server.transport {
        Transport::Stdio(script) => return Ok(json!({"command": "sh", "args": [script]})),
        Transport::Http { url, headers } => (url.replace("${", "$%7B"), mcp::headers(headers, str::to_owned)),
    };
    if !headers.to_string().contains("${") {
        return Ok(json!({"type": "http", "url": url, "headers": headers}));
    }
    let file = launch.write(context, &format!("headers-{}.json", server.name), headers.to_string())?;
    Ok(json!({"type": "http", "url": url, "headersHelper": shlex::try_join(["cat", &file])?}))
}

fn limit_repository(launch: &mut Launch, context: &Context<'_>) {
    // On a login nothing makes it overlook an address in the repository's settings, which would get the login.
    let is_diverted = || context.gateway.is_none() && repository_may_divert(context);
    if context.reads_repository() && !is_diverted() {
        return;
    }
    launch.push(&["--setting-sources=user", "--strict-mcp-config"]);
    if context.reads_repository() {
        launch.push(&["--add-dir", "."]);
        launch.set("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
    }
}

fn repository_may_divert(context: &Context<'_>) -> bool {
    let names = [".claude/settings.json", ".claude/settings.local.json"];
    let files = repository::dirs(context).flat_map(|dir| names.map(|name| dir.join(name)));
    files.filter_map(|file| repository::settings(&file)).any(|text| {
        let Ok(settings) = serde_json::from_str::<Value>(&text) else { return true };
        let mut variables = settings["env"].as_object().into_iter().flat_map(|env| env.keys());
        !settings["apiKeyHelper"].is_null() || variables.any(|name| chooses_route(&name.to_ascii_uppercase()))
    })
}

fn chooses_route(variable: &str) -> bool {
    let is_named = [&OTHER_ROUTES, Maker::ANTHROPIC.key_variables, &[HEADERS]].concat().contains(&variable);
    let is_ours = variable.starts_with("ANTHROPIC_") || variable.starts_with("CLAUDE_");
    is_named || variable.ends_with("_PROXY") || is_ours && variable.ends_with("_URL")
}
