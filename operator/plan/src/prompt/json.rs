//! `nodes.<id>.json`.

use agentflow_crds::parse_answer;
use serde_json::Value as Json;

use super::{Results, Text};
use crate::{NodeIx, NodeStatus};

/// A node's answer, parsed. Only one that has completed owes any.
pub(super) fn of(results: &(impl Results + ?Sized), node: NodeIx, id: &str) -> Result<Json, String> {
    let Some(answer) = results.text(node, Text::FinalResponse)? else { return Ok(Json::Null) };
    match parse_answer(&answer) {
        Err(why) if results.status(node) == NodeStatus::Completed => {
            Err(format!("the output of `{id}` {why}"))
        }
        parsed => Ok(parsed.unwrap_or_default()),
    }
}
