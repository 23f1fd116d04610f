//! The expanded spec as templates see it, in the spelling of plain files.

use std::sync::{Arc, OnceLock};

use agentflow_template::{Value, from_json};
use serde_json::Value as Json;

use crate::{Graph, NodeIx, lazy};

const FIELDS: [&str; 11] = [
    "name",
    "description",
    "working_dir",
    "concurrency",
    "fail_fast",
    "max_iterations",
    "node_defaults",
    "agent_defaults",
    "local_target_defaults",
    "fanouts",
    "nodes",
];
const NODE_FIELDS: [&str; 5] = ["id", "prompt", "depends_on", "fanout_group", "fanout_member"];
/// The keys of these maps are the user's own.
const USER_MAPS: [&str; 7] =
    ["env", "headers", "outputSchema", "addHosts", "requests", "limits", "nodeSelector"];

pub(super) fn value(graph: &Arc<Graph>) -> Value {
    let graph = graph.clone();
    lazy::map(
        || lazy::names(&FIELDS),
        move |key| {
            let (spec, graph) = (graph.spec(), graph.clone());
            Some(match key {
                "name" => graph.name().into(),
                "description" => spec.description.as_ref().into(),
                "working_dir" => spec.working_dir.as_deref().unwrap_or(".").into(),
                "concurrency" => spec.slots().into(),
                "fail_fast" => spec.fail_fast.unwrap_or(false).into(),
                "max_iterations" => spec.iterations().into(),
                "node_defaults" => plain(&graph, &spec.node_defaults),
                "agent_defaults" => plain(&graph, &spec.agent_defaults.clone().unwrap_or_default()),
                "local_target_defaults" => plain(&graph, &spec.local_target_defaults),
                "fanouts" => groups(graph),
                "nodes" => {
                    let nodes = OnceLock::<Vec<_>>::new();
                    lazy::list(graph.own_count(), move |index| {
                        node(&graph, nodes.get_or_init(|| graph.own_nodes().collect())[index])
                    })
                }
                _ => return None,
            })
        },
    )
}

pub(super) fn group_ids(graph: &Graph) -> Vec<Value> {
    graph.declarations().iter().filter(|found| found.is_group()).map(|group| Value::from(&group.id)).collect()
}

fn groups(graph: Arc<Graph>) -> Value {
    let ids = group_ids(&graph);
    lazy::map(
        move || ids.clone(),
        move |id| {
            let group = graph.declaration(id).filter(|found| found.is_group())?;
            Some(group.nodes().map(|member| graph.id(member)).collect())
        },
    )
}

fn node(graph: &Arc<Graph>, node: NodeIx) -> Value {
    let (task, graph) = (plain(graph, &graph.task(node)), graph.clone());
    let own = move |key: &str| NODE_FIELDS.contains(&key).then(|| node_field(&graph, node, key).into());
    lazy::layered(vec![lazy::map(|| lazy::names(&NODE_FIELDS), own), task])
}

/// A field that says which node this is.
pub(super) fn node_field(graph: &Graph, node: NodeIx, key: &str) -> Option<Value> {
    Some(match key {
        "id" => graph.id(node).into(),
        "agent" => graph.task(node).agent.to_string().into(),
        "prompt" => Value::from(&graph.declared(node).prompt),
        "depends_on" => graph.dependencies(node).into_iter().map(|dependency| graph.id(dependency)).collect(),
        "fanout_group" => Value::from(&graph.member(node)?.0.group),
        "fanout_member" => graph.member(node).map(|(members, index)| members.fields(index))?.into(),
        "schedule" => plain(graph, &graph.task(node).schedule),
        _ => return None,
    })
}

fn plain(graph: &Graph, settings: &impl serde::Serialize) -> Value {
    let mut json = serde_json::to_value(settings).unwrap_or_default();
    blank_secrets(graph, &mut json);
    from_json(&snake_case_keys(json))
}

/// A prompt goes to a worker and to a model, so it gets neither providers' keys nor any header's value.
fn blank_secrets(graph: &Graph, json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(|item| blank_secrets(graph, item)),
        Json::Object(entries) => {
            for (key, value) in entries.iter_mut().filter(|(key, _)| *key != "outputSchema") {
                let is_secret =
                    |name: &str| key == "headers" || key == "env" && graph.key_variables().contains(name);
                let secrets = value.as_object_mut().into_iter().flatten().filter(|(name, _)| is_secret(name));
                secrets.for_each(|(_, secret)| *secret = "[hidden]".into());
                blank_secrets(graph, value);
            }
        }
        _ => {}
    }
}

fn snake_case_keys(json: Json) -> Json {
    match json {
        Json::Array(items) => items.into_iter().map(snake_case_keys).collect(),
        Json::Object(entries) => Json::Object(
            entries
                .into_iter()
                .map(|(key, value)| {
                    let value =
                        if USER_MAPS.contains(&key.as_str()) { value } else { snake_case_keys(value) };
                    (heck::ToSnakeCase::to_snake_case(key.as_str()), value)
                })
                .collect(),
        ),
        other => other,
    }
}
