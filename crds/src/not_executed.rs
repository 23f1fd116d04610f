//! What a manifest can ask for and nothing executes. It is refused by name, never ignored.

use schemars::JsonSchema;
use serde_json::Value;
use strum::VariantArray;

use crate::{Agent, FreeForm, suggest};

const NOT_YET: &str = "is not executed yet";

/// Keys of a spec that its type does not have. They are here to be recognised and type-checked.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only the schema is used")]
pub(crate) struct SpecKeys {
    inference: Option<FreeForm>,
    fanouts: Option<FreeForm>,
}

/// The same for a Unit.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only the schema is used")]
pub(crate) struct UnitKeys {
    trigger: Option<FreeForm>,
    history_limit: Option<u32>,
    optimizer: Option<FreeForm>,
    n_run: Option<u32>,
}

/// The same for an agent of a pool.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only the schema is used")]
pub(crate) struct AgentKeys {
    concerns: Option<FreeForm>,
    preload_skills: Option<FreeForm>,
}

/// Why one of the keys above is refused, unless its value asks for nothing.
pub(crate) fn key(name: &str, value: &Value) -> Option<&'static str> {
    match (name, value) {
        (_, Value::Null | Value::Bool(false)) => None,
        (_, Value::Array(items)) if items.is_empty() => None,
        (_, Value::Object(fields)) if fields.is_empty() => None,
        ("nRun", rounds) if rounds == 1 => None,
        ("inference", _) => {
            Some("is not supported; start the model server yourself and name it in `provider`")
        }
        ("trigger" | "historyLimit" | "optimizer" | "nRun", _) => {
            Some("is not for a Unit; make it a Pipeline of one node")
        }
        ("fanouts", _) => Some("is not supported; groups come from each node's `fanout`"),
        ("concerns", _) => {
            Some("is not supported; name them in the prompt, and findings take a `concern_id`")
        }
        ("preloadSkills", _) => Some("is not supported; `skills` are always placed before the task"),
        _ => Some(NOT_YET),
    }
}

/// Why an agent that is not built in is refused.
pub(crate) fn tuned_agent(name: &str) -> String {
    let hint = suggest(name, Agent::VARIANTS.iter().map(Agent::to_string));
    format!("`{name}` is not a built-in agent, and tuned agents are not supported{hint}")
}

/// Why a workflow in rupu's format is refused.
pub(crate) const STEPS: &str =
    "workflows made of `steps` are not supported; write a Pipeline with `nodes` and `template: true`";
