//! The fields beside the prompt that are worked out when a node starts: conditions, lists and inputs.

use std::sync::Arc;

use agentflow_crds::{FieldPath, InputValues, Node};
use agentflow_template::Template;
use serde_json::Value;

use super::context::Context;
use super::{Results, joined, paths};
use crate::{Graph, NodeIx};

/// What a run has produced, as one node sees it. Each error is for people.
pub struct Scope {
    /// The graph that declares the node.
    pub graph: Arc<Graph>,
    /// Its place there.
    pub node: NodeIx,
    /// What it can read.
    pub results: Arc<dyn Results>,
}

/// A template of a node other than its prompt.
pub(super) struct Snippet {
    pub(super) place: FieldPath,
    pub(super) source: String,
    /// Whether the group's lister reads it, and not each member.
    pub(super) is_for_lister: bool,
}

pub(super) fn snippets(node: &Node, at: &FieldPath) -> Vec<Snippet> {
    let snippet = |is_for_lister, place, source| Snippet { place, source, is_for_lister };
    let mut all: Vec<_> = node.when.iter().map(|it| snippet(false, at.key("when"), as_json(it))).collect();
    for (name, value) in node.pipeline.iter().flat_map(|call| call.inputs.iter().flatten()) {
        let place = at.key("pipeline").key("inputs").key(name);
        let source = |text: &str| if is_one_expression(text) { as_json(text) } else { text.into() };
        let value = value.value();
        all.extend(value.as_str().map(|text| snippet(false, place, source(text))));
    }
    if let Some(fanout) = &node.fanout {
        let at = at.key("fanout");
        all.extend(fanout.items.iter().map(|it| snippet(true, at.key("items"), as_json(it))));
        let patterns = fanout.glob.iter().flatten().enumerate();
        all.extend(patterns.map(|(index, it)| snippet(true, at.key("glob").index(index), it.clone())));
        let from = fanout.findings.iter().filter_map(|source| source.from.clone());
        all.extend(from.map(|it| snippet(true, at.key("findings").key("from"), it)));
    }
    all
}

/// The expression of a text that is one pair of braces and nothing else.
fn unbraced(text: &str) -> Option<&str> {
    let inside = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    Some(inside).filter(|inside| !inside.contains("{{") && !inside.contains("}}"))
}

/// An expression may be written bare or in braces.
fn as_json(expression: &str) -> String {
    format!("{{{{ ({}) | tojson }}}}", unbraced(expression).unwrap_or(expression))
}

/// An input that is one expression keeps its type, so that it can be a list.
fn is_one_expression(text: &str) -> bool {
    unbraced(text).is_some() && text.trim() == text && !text.contains("{{-") && !text.contains("-}}")
}

pub(super) fn compile(
    graph: &Graph,
    node: NodeIx,
    source: &str,
) -> Result<Template, agentflow_template::Error> {
    paths::compile(source, graph.member(node).map(|(members, _)| &**members))
}

impl Scope {
    /// What a template renders to.
    pub fn text(&self, source: &str) -> Result<String, String> {
        let template = compile(&self.graph, self.node, source).map_err(|error| error.message)?;
        let context = Context::new(self.graph.clone(), self.results.clone());
        let rendered = template.render_within(self.graph.allowance, context.root(self.node));
        context.failure().map_or_else(|| rendered.map(joined).map_err(|error| error.message), Err)
    }

    fn json(&self, source: &str) -> Result<Value, String> {
        serde_json::from_str(&self.text(source)?).map_err(|error| format!("it is not JSON: {error}"))
    }

    /// Whether a condition holds. Text is refused, since `false` from a script would count as true.
    pub fn holds(&self, condition: &str) -> Result<bool, String> {
        Ok(match self.json(&as_json(condition))? {
            Value::Null => false,
            Value::Bool(holds) => holds,
            Value::Number(number) => number.as_f64() != Some(0.0),
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            Value::String(_) => return Err("it is text; compare it, as in `nodes.a.output == 'yes'`".into()),
        })
    }

    /// Whether a condition of the node's group reads a member, so that it can only be asked of each.
    pub fn reads_member(&self, condition: &str) -> bool {
        let is_shared = |root: &String| ["nodes", "fanouts", "inputs", "pipeline"].contains(&&**root);
        let template = Template::compile(&as_json(condition));
        // Only a member's path can stand inside an expression.
        unbraced(condition).unwrap_or(condition).contains("{{")
            || !template
                .is_ok_and(|it| it.references().iter().all(|read| read.path.first().is_some_and(is_shared)))
    }

    /// The items of the list that an expression gives.
    pub fn list(&self, expression: &str) -> Result<Vec<Value>, String> {
        let found = match self.json(&as_json(expression))? {
            Value::Array(items) => return Ok(items),
            Value::String(_) => "text; read a node's `json`, or split it with `.splitlines()`".into(),
            Value::Object(fields) => {
                let keys: Vec<_> = fields
                    .keys()
                    .take(5)
                    .map(|key| format!("`{:.40}`", key.escape_debug().to_string()))
                    .collect();
                format!("a map, with {}", if keys.is_empty() { "no key".into() } else { keys.join(", ") })
            }
            Value::Null => "`None`".into(),
            other => format!("`{other}`"),
        };
        Err(format!("it must give a list, and gave {found}"))
    }

    /// What the node gives the Pipeline that it calls.
    pub fn inputs(&self) -> Result<InputValues, String> {
        let given =
            self.graph.declared(self.node).pipeline.iter().flat_map(|call| call.inputs.iter().flatten());
        let members = self.graph.member(self.node).map(|(members, _)| members);
        let fill = |value: Value| match value.as_str() {
            // A path is no longer bare once it is wrapped.
            Some(text) if is_one_expression(text) => {
                self.json(&as_json(&members.map_or_else(|| text.into(), |it| paths::rewrite(text, it))))
            }
            Some(text) => self.text(text).map(Value::from),
            None => Ok(value),
        };
        let named = |name: &String, value| {
            Ok((name.clone(), fill(value).map_err(|why| format!("`inputs.{name}`: {why}"))?))
        };
        given.map(|(name, value)| named(name, value.value())).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::preview::StandIns;
    use super::*;
    use crate::graph::tests::build;

    fn scope(node: &Value) -> Scope {
        let graph = build(json!({"nodes": [node]})).unwrap();
        Scope { node: graph.nodes().next().unwrap(), results: Arc::new(StandIns(graph.clone())), graph }
    }

    #[test]
    fn an_input_gets_a_members_own_id_however_it_is_written() {
        let inputs =
            json!({"one": "{{ item.id }}", "text": "x {{ item.id }}", "node": "{{ item.id | upper }}"});
        let call = json!({"id": "n", "agent": "pipeline", "prompt": "", "fanout": {"values": [{"id": 7}]},
            "pipeline": {"name": "called", "inputs": inputs}});
        assert_eq!(json!(scope(&call).inputs().unwrap()), json!({"one": 7, "text": "x 7", "node": "N_0"}));
    }

    #[test]
    fn a_members_path_within_a_string_is_read_of_each_member() {
        let scope = scope(&json!({"id": "n"}));
        assert!(scope.reads_member("nodes['check_{{ item.value }}'].output == 'go'"));
        assert!(!scope.reads_member("{{ nodes['check'].output == 'go' }}"));
    }
}
