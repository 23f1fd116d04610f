//! What can be wrong with a node's merged settings.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use super::{Report, network, target};
use crate::names::{self, Verdict};
use crate::problem::alternatives;
use crate::{
    Agent, Criterion, CriterionKind, Dialect, EnvSource, Maker, McpServer, McpTransport, PipelineSpec,
    Provider, TargetKind, Task, suggest,
};

pub(crate) fn task(task: &Task, report: &mut Report) {
    report.key("model").no_nul(task.model.as_ref());
    report.key("executable").no_nul(task.executable.as_ref());
    report.key("timeoutSeconds").at_least_one(Some(task.timeout_seconds));
    let waits = [
        ("retryBackoffSeconds", task.retry_backoff_seconds),
        ("retryBackoffMaxSeconds", task.retry_backoff_max_seconds),
    ];
    for (key, seconds) in waits {
        report.key(key).require(seconds.is_finite() && seconds >= 0.0, "must be a finite number, at least 0");
    }
    environment(Some(&task.env), &mut report.key("env"));
    report.each("envFrom", &task.env_from, env_source);
    report.each("extraArgs", &task.extra_args, |argument, report| report.no_nul(Some(argument)));
    report.each("skills", &task.skills, |skill, report| {
        report.not_blank(skill);
        report.no_nul(Some(skill));
    });
    let mut servers = HashSet::new();
    report.each("mcps", &task.mcps, |server, report| {
        report.key("name").unique(&server.name, &mut servers);
        mcp_server(server, report);
    });
    report.each("successCriteria", &task.success_criteria, criterion);
    report
        .key("outputSchema")
        .verdict(task.output_schema.as_ref().map_or(Ok(()), crate::OutputSchema::check));
    if let Some(given) = &task.provider {
        provider(given, &mut report.key("provider"));
        report.key("provider").key("name").verdict(provider_name(given, task));
    }
    target::target(&task.target, &mut report.key("target"));
    network::model_in_reach(task, report);
    super::remote::sync(task, report);
}

fn variable_name(name: &str, report: &mut Report) {
    let is_valid = !name.is_empty() && !name.contains(['=', '\0']);
    report.require(is_valid, "a variable's name must not be empty, or hold `=` or a NUL character");
}

fn environment(variables: Option<&BTreeMap<String, String>>, report: &mut Report) {
    for (name, value) in variables.into_iter().flatten() {
        variable_name(name, &mut report.key(name));
        report.key(name).no_nul(Some(value));
    }
}

fn headers(headers: Option<&BTreeMap<String, String>>, report: &mut Report) {
    for (name, value) in headers.into_iter().flatten() {
        let report = &mut report.key(name);
        report
            .require(!name.is_empty() && names::has_only(name, "!#$%&'*+-.^_`|~"), "is not a header's name");
        report.require(!value.contains(['\0', '\r', '\n']), "must not hold a line break or a NUL character");
    }
}

fn env_source(source: &EnvSource, report: &mut Report) {
    let is_one = source.secret_ref.is_some() != source.config_map_ref.is_some();
    report.require(is_one, "needs exactly one of `secretRef` or `configMapRef`");
    for (key, reference) in [("secretRef", &source.secret_ref), ("configMapRef", &source.config_map_ref)] {
        report.key(key).key("name").object_name(reference.as_ref().map(|it| &it.name));
    }
    if let Some(prefix) = source.prefix.as_ref().filter(|prefix| !prefix.is_empty()) {
        variable_name(prefix, &mut report.key("prefix"));
    }
}

fn provider(provider: &Provider, report: &mut Report) {
    report.key("name").no_nul(provider.name.as_ref());
    report.key("baseUrl").no_nul(provider.base_url.as_ref());
    let is_dialect = provider.wire_api.as_deref().is_none_or(|name| Dialect::named(name).is_some());
    report.key("wireApi").require(is_dialect, "must be `chat`, `responses` or `messages`");
    report.key("maxConcurrentCalls").at_least_one(provider.max_concurrent_calls);
    report.key("file").no_nul(provider.file.as_ref());
    if provider.is_script() {
        report.key("file").require(provider.file.is_some(), "is required when `name` is `script`");
    } else {
        report.key("file").require(provider.file.is_none(), "needs `name: script`");
    }
    if let Some(variable) = &provider.api_key_env {
        variable_name(variable, &mut report.key("apiKeyEnv"));
    }
    headers(provider.headers.as_ref(), &mut report.key("headers"));
    environment(provider.env.as_ref(), &mut report.key("env"));
}

/// A provider without an address must be one that the agent knows. Pi also knows those in its own settings.
fn provider_name(provider: &Provider, task: &Task) -> Verdict {
    let sets = |variable| provider.env.iter().chain([&task.env]).any(|env| env.contains_key(variable));
    let has_address = provider.base_url.is_some() || task.agent.address_variable().is_some_and(sets);
    let name = provider.name.as_deref().unwrap_or("default").to_ascii_lowercase();
    let serves = |maker: &&Maker| task.agent.dialect().is_none_or(|dialect| maker.address(dialect).is_some());
    let is_free_form = task.agent == Agent::Pi || !task.agent.calls_model();
    match Maker::named(&name) {
        _ if has_address || is_free_form || provider.is_script() || name == "default" => Ok(()),
        Some(maker) if serves(&maker) => Ok(()),
        Some(_) if task.agent == Agent::Codex => {
            Err(format!("codex cannot use provider `{name}`, which does not serve the Responses API"))
        }
        _ => {
            let known: Vec<_> =
                Maker::ALL.into_iter().filter(serves).flat_map(|it| it.names).copied().collect();
            let (agent, hint, known) = (task.agent, suggest(&name, &known), alternatives(&known));
            Err(format!("{agent} knows no provider `{name}`: give its `baseUrl`, or use {known}{hint}"))
        }
    }
}

fn mcp_server(server: &McpServer, report: &mut Report) {
    let has_text = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.trim().is_empty());
    let has_keys = |map: &Option<BTreeMap<_, _>>| map.as_ref().is_some_and(|map| !map.is_empty());
    let stdio: &[_] = &[
        ("command", has_text(&server.command)),
        ("args", server.args.as_ref().is_some_and(|args| !args.is_empty())),
        ("env", has_keys(&server.env)),
    ];
    let http: &[_] = &[("url", has_text(&server.url)), ("headers", has_keys(&server.headers))];
    let (transport, (needed, is_given), foreign) = match server.transport.unwrap_or_default() {
        McpTransport::Stdio => ("stdio", stdio[0], http),
        McpTransport::StreamableHttp => ("streamable_http", http[0], stdio),
    };
    if !is_given {
        report.key(needed).add(format!("is required when `transport` is `{transport}`"));
    }
    for (key, _) in foreign.iter().filter(|(_, is_given)| *is_given) {
        report.key(key).add(format!("is not allowed when `transport` is `{transport}`"));
    }
    report.key("name").not_blank(&server.name);
    report.key("name").no_nul(Some(&server.name));
    report.key("command").no_nul(server.command.as_ref());
    report.key("url").no_nul(server.url.as_ref());
    report.each("args", server.args.iter().flatten(), |argument, report| report.no_nul(Some(argument)));
    environment(server.env.as_ref(), &mut report.key("env"));
    headers(server.headers.as_ref(), &mut report.key("headers"));
}

fn criterion(criterion: &Criterion, report: &mut Report) {
    use CriterionKind::{FileContains, OutputContains, OutputRegex};
    let kind = criterion.kind;
    let searches = matches!(kind, OutputContains | OutputRegex | FileContains);
    let reads_file = !matches!(kind, OutputContains | OutputRegex);
    let fields = [
        ("value", criterion.value.is_some(), searches, searches),
        ("path", criterion.path.is_some(), reads_file, reads_file),
        ("caseSensitive", criterion.case_sensitive.is_some(), searches, false),
        ("multiline", criterion.multiline.is_some(), kind == OutputRegex, false),
    ];
    for (key, is_given, is_allowed, is_required) in fields {
        if is_given && !is_allowed {
            report.key(key).add(format!("is not allowed when `kind` is `{kind}`"));
        } else if is_required && !is_given {
            report.key(key).add(format!("is required when `kind` is `{kind}`"));
        }
    }
    if let Some(path) = &criterion.path {
        report.key("path").not_blank(path);
        report.key("path").no_nul(Some(path));
    }
    if kind == OutputRegex {
        report.key("value").verdict(pattern(criterion));
    }
}

/// Compiling costs a hundred times the other checks, and defaults repeat a pattern for every node.
fn pattern(criterion: &Criterion) -> Verdict {
    const REMEMBERED: usize = 16;
    thread_local!(static COMPILED: RefCell<Vec<Criterion>> = const { RefCell::new(Vec::new()) });
    COMPILED.with_borrow_mut(|compiled| {
        if !compiled.contains(criterion) {
            criterion.regex().map_err(|error| match *error {
                // The position is within the translated pattern.
                fancy_regex::Error::ParseError(_, cause) => format!("is not a valid pattern: {cause}"),
                other => format!("is not a valid pattern: {other}"),
            })?;
            compiled.truncate(REMEMBERED);
            compiled.insert(0, criterion.clone());
        }
        Ok(())
    })
}

pub(crate) fn schedule(task: &Task, spec: &PipelineSpec, node: usize, report: &mut Report) {
    let Some(schedule) = &task.schedule else { return };
    report.key("everySeconds").at_least_one(Some(schedule.every_seconds));
    report.require(task.target.kind == Some(TargetKind::Local), "needs a target whose `kind` is `local`");
    report.require(spec.nodes.get(node).is_none_or(|it| it.fanout.is_none()), "cannot go with `fanout`");
    let watched = &schedule.until_fanout_settles_from;
    let groups = || spec.nodes.iter().take(node).filter(|it| it.fanout.is_some()).map(|it| &it.id);
    if !groups().any(|id| id == watched) {
        let message =
            format!("`{watched}` is not a group listed before this node{}", suggest(watched, groups()));
        report.key("untilFanoutSettlesFrom").add(message);
    }
}
