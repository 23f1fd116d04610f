//! What can be known about a prompt before anything runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use agentflow_crds::{Agent, FieldPath, Problem, SyncMode, suggest};
use agentflow_script::Piece;
use agentflow_template::{Reference, Sketch, Value};

use super::context::Context;
use super::preview::StandIns;
use super::{expression, language, template};
use crate::graph::{Faults, Searches};
use crate::{Graph, NodeIx, Role, lazy};

/// Refuses names that no node of the declaration at `position` could look up, and values in places
/// where its `agents` could not take them as text.
pub(crate) fn check(
    graph: &Arc<Graph>,
    position: usize,
    agents: &BTreeSet<Agent>,
    searches: &mut Searches,
    faults: &mut Faults,
) {
    check_snippets(graph, position, searches, faults);
    let path = FieldPath::node(position).key("prompt");
    let at = |line, message| Problem { text_line: line, ..path.problem(message) };
    let template = match template(graph, position) {
        Ok(template) => template,
        Err(error) => return faults.problems.push(at(error.line, error.message)),
    };
    let prompt = &graph.spec().nodes[position].prompt;
    if agents.contains(&Agent::Sync) && !prompt.contains('{') {
        faults.problems.extend(prompt.parse::<SyncMode>().err().map(|why| path.problem(why)));
    }
    if agents.iter().any(|agent| language(*agent).is_some())
        && graph.spec().nodes[position].prompt.contains('\0')
    {
        faults.problems.push(path.problem("a script cannot hold a NUL character"));
    }

    for reference in template.references().iter().filter(|reference| !reference.guarded) {
        let problem = undefined(graph, (position, None), reference, faults);
        faults.problems.extend(problem.map(|message| at(Some(reference.line), message)));
    }
    for language in agents.iter().copied().filter_map(language) {
        for sketch in template.sketches() {
            let pieces = sketch.iter().map(|part| match part {
                Sketch::Code(code) => Piece::Code(code),
                Sketch::Value { .. } => Piece::Value(b""),
            });
            for error in agentflow_script::check(language, &pieces.collect::<Vec<_>>()) {
                let line = error.piece.and_then(|piece| match sketch.get(piece)? {
                    Sketch::Value { line } => Some(*line),
                    Sketch::Code(_) => None,
                });
                faults.problems.push(at(line, error.message));
            }
        }
    }
}

fn check_snippets(graph: &Arc<Graph>, position: usize, searches: &mut Searches, faults: &mut Faults) {
    let declaration = &graph.declarations()[position];
    for snippet in expression::snippets(&graph.spec().nodes[position], &FieldPath::node(position)) {
        let lister = graph.own_lister(position).filter(|_| snippet.is_for_lister);
        let Some(node) = lister.or(declaration.nodes().next()) else { continue };
        let problems: Vec<_> = match expression::compile(graph, node, &snippet.source) {
            Err(error) => vec![error.message],
            Ok(template) => (template.references().iter())
                .filter_map(|it| {
                    let unknown =
                        (!it.guarded).then(|| undefined(graph, (position, lister), it, faults)).flatten();
                    // A faulty graph may have no edges.
                    unknown.or_else(|| {
                        faults.problems.is_empty().then(|| read_too_early(graph, node, it, searches))?
                    })
                })
                .collect(),
        };
        faults.problems.extend(problems.into_iter().map(|message| snippet.place.problem(message)));
    }
}

/// Prompts that read a node for which they do not wait. They get what is there by then, which is seldom meant.
pub fn early_reads(graph: &Graph) -> Vec<Problem> {
    // Each look may walk the whole graph.
    const PROMPTS: usize = 200;
    let readers = graph.declarations().iter().enumerate().filter_map(|(position, declaration)| {
        let (node, prompt) = (declaration.nodes().next()?, &graph.spec().nodes[position].prompt);
        (prompt.contains('{') && graph.role(node) != Role::Periodic).then_some((position, declaration, node))
    });
    let early = readers.take(PROMPTS).filter_map(|(position, declaration, node)| {
        let template = template(graph, position).ok()?;
        let of_others = |it: &&Reference| !it.guarded && it.path.get(1) != Some(&declaration.id);
        template.references().iter().filter(of_others).take(PROMPTS).find_map(|reference| {
            let problem = FieldPath::node(position).key("prompt").problem(read_too_early(
                graph,
                node,
                reference,
                &mut Searches::default(),
            )?);
            Some(Problem { text_line: Some(reference.line), ..problem })
        })
    });
    early.collect()
}

/// What decides the shape of a run must not depend on which node is faster. A cycle's feedback is meant to.
fn read_too_early(
    graph: &Graph,
    node: NodeIx,
    reference: &Reference,
    searches: &mut Searches,
) -> Option<String> {
    let [root, id, ..] = &reference.path[..] else { return None };
    let is_early = ["nodes", "fanouts"].contains(&&**root)
        && !graph.is_in_cycle(node)
        && !graph.comes_after(node, id, searches);
    is_early.then(|| format!("reads `{id}`, which may not have run by then; add it to `dependsOn`"))
}

/// The id of which `start`, being no id itself, is the part before a hyphen.
fn cut_at_hyphen<'a>(graph: &'a Graph, start: &str) -> Option<&'a str> {
    let is_known = graph.declaration(start).is_some() || graph.find(start).is_some();
    let mut ids = graph.declarations().iter().take(if is_known { 0 } else { 1000 }).map(|it| &*it.id);
    ids.find(|id| id.split_once('-').is_some_and(|(first, _)| first == start))
}

/// The reader is the declaration's `lister`, or else each of its nodes.
fn undefined(
    graph: &Arc<Graph>,
    (position, lister): (usize, Option<NodeIx>),
    reference: &Reference,
    faults: &Faults,
) -> Option<String> {
    let declaration = &graph.declarations()[position];
    let path: Vec<_> = reference.path.iter().map(String::as_str).collect();
    let about_item = !matches!(path[..], ["nodes" | "fanouts" | "pipeline" | "inputs", ..]);
    let is_group = |id| graph.declaration(id).is_some_and(crate::Declaration::is_group);
    let members = declaration.members.as_ref().filter(|_| lister.is_none());
    match path[..] {
        [root, ..] if members.is_some_and(|it| it.is_unknown() && it.answers_to(root)) => return None,
        ["nodes" | "fanouts", id, ..] if faults.hides(id) => return None,
        [root @ ("nodes" | "fanouts"), start] if let Some(id) = cut_at_hyphen(graph, start) => {
            return Some(format!("a template reads `-` as a minus; write `{root}['{id}']`"));
        }
        ["nodes", id, ..] if graph.find(id).is_none() || is_group(id) => {
            return Some(match graph.declaration(id) {
                Some(_) => format!("`{id}` is a group; write `fanouts.{id}`, or name one member"),
                None => graph.unknown(id),
            });
        }
        ["fanouts", id, ..] if graph.find(id).is_some() && !is_group(id) => {
            return Some(format!("`{id}` is not a group; write `nodes.{id}`"));
        }
        // Looking these up needs a task or members, which a faulty node may lack.
        [_, "agent", ..] if about_item && !faults.problems.is_empty() => return None,
        _ if about_item && faults.hides(&declaration.id) => return None,
        _ => {}
    }
    // Members may differ, and a template may tell them apart. So one that has the field is enough.
    let context = Context::new(graph.clone(), Arc::new(StandIns(graph.clone())));
    let differ = about_item && members.is_some_and(|members| members.differ());
    let members = lister.into_iter().chain(declaration.nodes()).take(if differ { usize::MAX } else { 1 });
    let mut failures = members.map(|node| walk(context.root(node), &path).err());
    let first = failures.next()??;
    failures.all(|failure| failure.is_some()).then_some(first)
}

fn walk(mut value: Value, path: &[&str]) -> Result<(), String> {
    for (depth, key) in path.iter().enumerate() {
        if !lazy::is_map(&value) {
            break;
        }
        value = lazy::field(&value, key).ok_or_else(|| {
            let hint = suggest(key, lazy::keys(&value).iter().filter_map(Value::as_str));
            format!("`{}` is undefined{hint}", path[..=depth].join("."))
        })?;
    }
    Ok(())
}
