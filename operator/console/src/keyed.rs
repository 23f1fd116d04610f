//! The outputs that nodes publish under an `outputKey`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use agentflow_hub::Run;
use agentflow_plan::NodeIx;
use serde_json::json;

/// Writes `,"outputs":{...}`, if any of `nodes` has a key. That of a group, or of several nodes, holds a list.
pub(crate) fn write(run: &Run, nodes: &[NodeIx], out: &mut impl Write) -> io::Result<()> {
    let mut keys = BTreeMap::<String, Vec<NodeIx>>::new();
    let kept = run.graph.kept().map(|round| round.index);
    if run.graph.spec().any_settings(|settings| settings.output_key.is_some()) {
        for &node in nodes.iter().filter(|node| run.graph.graft_of(**node).map(|it| it.index) == kept) {
            run.graph
                .task(node)
                .output_key
                .iter()
                .for_each(|key| keys.entry(key.clone()).or_default().push(node));
        }
    }
    let of_empty_groups = keys_of_empty_groups(run, nodes);
    for key in &of_empty_groups {
        keys.entry(key.clone()).or_default();
    }
    for (position, (key, nodes)) in keys.iter().enumerate() {
        let is_list =
            nodes.len() > 1 || of_empty_groups.contains(key) || run.graph.declared(nodes[0]).fanout.is_some();
        let (open, close) = if is_list { ("[", "]") } else { ("", "") };
        write!(out, "{}{}:{open}", if position == 0 { r#","outputs":{"# } else { "," }, json!(key))?;
        for (position, node) in nodes.iter().enumerate() {
            out.write_all(if position == 0 { b"" } else { b"," })?;
            write_value(run, *node, out)?;
        }
        out.write_all(close.as_bytes())?;
    }
    out.write_all(if keys.is_empty() { b"" } else { b"}" })
}

/// Only a listing of the whole run has them.
fn keys_of_empty_groups(run: &Run, nodes: &[NodeIx]) -> Vec<String> {
    let (sample, is_whole) = (run.graph.sample(), nodes.len() == run.graph.nodes().len());
    let groups = run.graph.declarations().iter().zip(sample.declarations());
    let empty = groups.filter(|(group, _)| is_whole && group.nodes().len() == 0);
    empty.filter_map(|(_, group)| sample.task(group.nodes().next()?).output_key.clone()).collect()
}

fn write_value(run: &Run, node: NodeIx, out: &mut impl Write) -> io::Result<()> {
    match run.result(node)?.filter(|attempt| attempt.outcome.failure.is_none()) {
        Some(attempt) if run.graph.task(node).output_schema.is_some() => {
            out.write_all(attempt.json()?.as_deref().unwrap_or("null").as_bytes())
        }
        Some(attempt) => attempt.output().unwrap_or_default().write_json(out),
        None => out.write_all(b"null"),
    }
}
