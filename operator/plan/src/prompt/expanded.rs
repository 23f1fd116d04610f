//! What templates see as `pipeline`, for other programs.

use std::sync::Arc;

use agentflow_template::{Value, ValueKind};
use serde_json::Value as Json;

use super::pipeline;
use crate::graph::Substitution;
use crate::{Graph, lazy};

/// Every node with its defaults, in the spelling of plain files. Prompts have their member's fields filled in.
pub fn expanded(graph: &Arc<Graph>) -> Json {
    let mut all = to_json(&pipeline::value(graph));
    for (node, shown) in graph.nodes().zip(all["nodes"].as_array_mut().into_iter().flatten()) {
        if let Some((members, index)) = graph.member(node) {
            Substitution { members, fields: &members.fields(index) }.json(&mut shown["prompt"]);
        }
    }
    all
}

fn to_json(value: &Value) -> Json {
    match value.kind() {
        ValueKind::Undefined | ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => value.to_string().parse().unwrap_or_default(),
        ValueKind::Map => {
            let entry = |key: String| (key.clone(), lazy::field(value, &key).as_ref().map(to_json));
            lazy::keys(value).iter().map(Value::to_string).map(entry).collect()
        }
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter().into_iter().flatten().map(|it| to_json(&it)).collect()
        }
        _ => value.to_string().into(),
    }
}
