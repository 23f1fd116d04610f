//! Finds what in a request has the provider do work of its own, which no output limit bounds.

use serde_json::{Map, Value};

use crate::content::Content;
use crate::request::is_set;

/// These start such work, or choose another model.
const FIELDS: [&str; 17] = [
    "audio",
    "background",
    "compaction",
    "container",
    "deferred_tools",
    "enable_search",
    "extra_body",
    "fallbacks",
    "generation_config",
    "image_config",
    "mcp_servers",
    "models",
    "plugins",
    "prediction",
    "preset",
    "search_parameters",
    "web_search_options",
];
const OWN_TOOLS: [&str; 3] = ["function", "custom", "namespace"];
/// The starts of the types of tools that the caller runs and the provider describes.
const DESCRIBED_TOOLS: [&str; 8] = [
    "apply_patch",
    "bash_",
    "browser_toolset_",
    "computer",
    "local_shell",
    "memory_",
    "text_editor_",
    "wait_",
];
const DESCRIPTION_TOKENS: u64 = 2048;
/// One entry stands for a family of some dozens of tools.
const TOOLSET_TOKENS: u64 = 16_384;

/// Names the first such thing.
pub(crate) fn server_work(fields: &Map<String, Value>, content: &Content<'_>) -> Option<String> {
    let field = |key: &str| fields.get(key).unwrap_or(&Value::Null);
    let list = |value: &'_ Value| value.as_array().cloned().unwrap_or_default();
    let management = field("context_management");
    let clears = |edit: &Value| edit["type"].as_str().is_some_and(|kind| kind.starts_with("clear_"));
    let mode = &field("reasoning")["mode"];
    let settings = [
        ("context_management", !list(management.get("edits").unwrap_or(management)).iter().all(clears)),
        ("compaction_trigger", content.compacts),
        ("modalities", list(field("modalities")).iter().any(|kind| kind != "text")),
        ("multi_agent", is_set(field("multi_agent")) && field("multi_agent")["enabled"] != false),
        // It bills the tokens of several passes.
        ("reasoning.mode", !mode.is_null() && mode != "standard"),
    ];
    let tool = content.tools.iter().find(|tool| description_tokens(tool).is_none());
    tool.map(|tool| format!("the tool `{}`", kind(tool))).or_else(|| {
        let mut all = FIELDS.into_iter().map(|key| (key, is_set(field(key)))).chain(settings);
        all.find(|(_, is_on)| *is_on).map(|(name, _)| format!("`{name}`"))
    })
}

/// What the provider writes about a tool. `None` unless it is known to run on the caller's side.
pub(crate) fn description_tokens(tool: &Value) -> Option<u64> {
    let is_described = match kind(tool) {
        own if OWN_TOOLS.contains(&own) => return Some(0),
        "tool_search" | "video_read" => tool["execution"] == "client",
        "shell" => tool["environment"]["type"] == "local",
        other => DESCRIBED_TOOLS.iter().any(|start| other.starts_with(start)),
    };
    is_described.then(|| if kind(tool).contains("_toolset_") { TOOLSET_TOKENS } else { DESCRIPTION_TOKENS })
}

fn kind(tool: &Value) -> &str {
    tool["type"].as_str().unwrap_or("custom")
}
