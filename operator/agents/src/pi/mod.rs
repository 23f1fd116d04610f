//! `pi` nodes: `pi --print --mode json`.

mod events;

use agentflow_crds::flow::Tool;
use agentflow_crds::{Agent, Dialect, Maker};
use serde_json::json;

pub(crate) use self::events::{Event, trace};
use crate::launch::path_text;
use crate::mcp::{self, Server, Transport};
use crate::{Context, Error, Gateway, Launch, model_sent};

const HOME: &str = "PI_CODING_AGENT_DIR";
const TOOLS: [(&str, Tool); 7] = [
    ("read", Tool::ReadFile),
    ("grep", Tool::Grep),
    ("find", Tool::Glob),
    ("ls", Tool::Glob),
    ("edit", Tool::EditFile),
    ("write", Tool::WriteFile),
    ("bash", Tool::Bash),
];

pub(crate) fn launch(context: &Context<'_>) -> Result<Launch, Error> {
    let task = context.task;
    // An approved project could load an extension, and with it a provider of its own.
    let flags = ["--print", "--mode", "json", "--no-approve"];
    let mut launch = Launch::of_model_agent(task, &flags);
    if task.output_schema.is_some() || context.fleet.is_some_and(|fleet| fleet.member.is_lead) {
        launch.push(&[
            "--session-id",
            "lead",
            "--session-dir",
            path_text(&context.runtime_dir.join("sessions"))?,
        ]);
    } else {
        launch.push(&["--no-session"]);
    }
    if context.reads_repository() {
        launch.push(&["--skill", ".pi/skills", "--skill", ".agents/skills"]);
    } else {
        launch.push(&["--no-context-files"]);
    }
    let servers = mcp::servers(&mut launch, context)?;
    add_servers(&mut launch, context, &servers)?;
    let patterns = servers.iter().map(|server| format!("mcp__{}__*", server.name.replace('-', "_")));
    let tools: Vec<_> = context.own_tools(&TOOLS).into_iter().map(String::from).chain(patterns).collect();
    launch.push(&["--tools", &tools.join(",")]);
    if let Some(instructions) = context.instructions() {
        let file = launch.write(context, "instructions.md", instructions.into())?;
        launch.push(&["--append-system-prompt", &file]);
    }
    launch.unset(&Maker::ALL.map(|maker| maker.key_variables).concat());
    match context.gateway {
        Some(gateway) => route(&mut launch, context, gateway)?,
        None => choose_own_model(&mut launch, context)?,
    }
    launch.command.extend_from_slice(&task.extra_args);
    Ok(launch)
}

fn choose_own_model(launch: &mut Launch, context: &Context<'_>) -> Result<(), Error> {
    let provider = context.task.provider.as_ref().and_then(|provider| provider.name.as_deref());
    if let Some(provider) = provider.filter(|name| *name != "default") {
        launch.push(&["--provider", provider, "--model", context.required_model()?]);
    } else if let Some(model) = &context.task.model {
        launch.push(&["--model", model]);
    }
    Ok(())
}

/// Gives Pi a home of its own, whose only provider is the gateway.
fn route(launch: &mut Launch, context: &Context<'_>, gateway: Gateway<'_>) -> Result<(), Error> {
    let (name, access) = (context.required_model()?, gateway.access);
    context.refuse_declared(HOME)?;
    launch.set(HOME, path_text(context.runtime_dir)?);
    // It keeps the search programs that it has downloaded there.
    launch.link(context.settings_dir(HOME, ".pi/agent").as_deref(), &["bin"]);
    launch.push(&["--offline", "--provider", "agentflow", "--model", name]);
    let (api, address) = match access.dialect {
        Dialect::Chat => ("openai-completions", gateway.versioned()),
        Dialect::Responses => ("openai-responses", gateway.versioned()),
        Dialect::Messages => ("anthropic-messages", gateway.origin.into()),
    };
    let id = model_sent(Agent::Pi, name).unwrap_or(name);
    let reasons = id != name || context.task.extra_args.iter().any(|argument| argument == "--thinking");
    let mut model = json!({"id": id, "maxTokens": access.output_limit, "reasoning": reasons});
    if let Some(tokens) = access.context_window {
        model["contextWindow"] = tokens.into();
    }
    let provider = json!({"baseUrl": address, "api": api, "apiKey": gateway.token});
    let code = include_str!("provider.mjs");
    let extension = format!("const provider = {provider};\nconst model = {model};\n{code}");
    let file = launch.write(context, "provider.mjs", extension)?;
    launch.push(&["--extension", &file]);
    let settings = json!({"cacheWarming": "off", "httpIdleTimeoutMs": context.patience_ms()});
    launch.write(context, "settings.json", settings.to_string()).map(drop)
}

fn add_servers(launch: &mut Launch, context: &Context<'_>, servers: &[Server<'_>]) -> Result<(), Error> {
    if servers.is_empty() {
        launch.push(&["--no-mcp"]);
        return Ok(());
    }
    let settings = mcp::by_name(servers, ("timeout", 1), |transport| match transport {
        Transport::Stdio(script) => json!({"command": "sh", "args": [script]}),
        Transport::Http { url, headers } => json!({"url": url, "headers": mcp::headers(headers, literal)}),
    });
    let (wait, code) = (mcp::STARTUP_SECONDS * 1000, include_str!("servers.mjs"));
    let extension = format!("const servers = {settings};\nconst startupMs = {wait};\n{code}");
    let file = launch.write(context, "servers.mjs", extension)?;
    launch.push(&["--extension", &file]);
    Ok(())
}

/// Pi would expand a `$`, and run what follows a leading `!`.
fn literal(text: &str) -> String {
    text.replace('$', "$$").replace('!', "$!")
}
