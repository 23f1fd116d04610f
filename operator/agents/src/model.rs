//! Programs take more in a model's name than they send.

use agentflow_crds::Agent;

/// Names that Claude Code turns into others.
const CLAUDE_ALIASES: [&str; 7] = ["default", "best", "haiku", "sonnet", "opus", "opusplan", "fable"];
/// What may follow a colon in Pi's name for a model.
const PI_EFFORTS: [&str; 7] = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

/// The model that a program asks for when it is given `name`, if that is known beforehand.
pub fn model_sent(agent: Agent, name: &str) -> Option<&str> {
    match (agent, name.rsplit_once(':')) {
        (Agent::Pi, Some((model, effort))) if PI_EFFORTS.contains(&effort) => Some(model),
        (Agent::Claude, _) => Some(name.trim_end_matches("[1m]")).filter(|it| !CLAUDE_ALIASES.contains(it)),
        _ => Some(name),
    }
}
