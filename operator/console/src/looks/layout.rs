//! Folds a graph into a bounded number of cards, each a range of its nodes.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use agentflow_plan::{Graft, Graph, NodeIx};
use schemars::JsonSchema;
use serde::Serialize;

/// Stands between the first and the last node of a bundle, in its id. No node's id has it.
const THROUGH: char = '…';

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shape {
    /// One node.
    Node,
    /// A fan-out.
    Group,
    /// Consecutive entries of a graph that has too many to show.
    Bundle,
    /// A graph of its own, whose cards name this one as their `frame`.
    Workflow,
}

/// Where a card is in the graph.
#[derive(Debug)]
pub(super) struct Slot {
    pub(super) id: String,
    pub(super) shape: Shape,
    pub(super) nodes: Range<usize>,
    pub(super) frame: Option<String>,
    pub(super) after: Vec<String>,
    pub(super) restarts: Vec<String>,
    pub(super) label: Option<String>,
}

impl Slot {
    pub(super) fn new(id: String, shape: Shape, nodes: Range<usize>) -> Self {
        Self { id, shape, nodes, frame: None, after: Vec::new(), restarts: Vec::new(), label: None }
    }

    pub(super) fn of_node(graph: &Graph, node: NodeIx) -> Self {
        Self::new(graph.id(node).into(), Shape::Node, node.index()..node.index() + 1)
    }
}

pub(super) fn range_of(mut nodes: impl ExactSizeIterator<Item = NodeIx>) -> Range<usize> {
    let len = nodes.len();
    nodes.next().map_or(0..0, |first| first.index()..first.index() + len)
}

/// The nodes of the card with this id.
pub(super) fn select(graph: &Graph, id: &str) -> Result<Vec<NodeIx>, String> {
    let Some((first, last)) = id.split_once(THROUGH) else { return graph.select(id) };
    let (first, last) = (graph.select(first)?, graph.select(last)?);
    let ends = first.first().zip(last.last());
    Ok(ends
        .into_iter()
        .flat_map(|(first, last)| first.index()..=last.index())
        .filter_map(|at| graph.node(at))
        .collect())
}

/// Up to `most` cards for the entries of `graph`, which is that of `graft` if there is one.
pub(super) fn slots(graph: &Graph, graft: Option<&Graft>, most: usize) -> Vec<Slot> {
    let (entries, declared) = (graph.declarations(), &graph.spec().nodes);
    let folds = folds(graph, most);
    let (prefix, offset) =
        graft.map_or((String::new(), 0), |it| (format!("{}.", it.name), range_of(it.nodes()).start));
    let place = |fold: &Range<usize>| {
        let ranges = entries[fold.clone()].iter().map(|it| range_of(it.nodes())).filter(|it| !it.is_empty());
        let nodes = ranges.reduce(|first, last| first.start..last.end).unwrap_or_default();
        let (first, last) = (&entries[fold.start], &entries[fold.end - 1]);
        let name = |index| graph.node(index).map(|node| graph.id(node)).unwrap_or_default();
        let (id, shape) = match fold.len() {
            1 if !first.is_group() => (first.id.clone(), Shape::Node),
            2.. if !nodes.is_empty() => {
                (format!("{}{THROUGH}{prefix}{}", name(nodes.start), name(nodes.end - 1)), Shape::Bundle)
            }
            _ => (first.id.clone(), Shape::Group),
        };
        Slot {
            frame: graft.map(|it| it.name.clone()),
            label: (shape == Shape::Bundle).then(|| format!("{} {THROUGH} {}", first.id, last.id)),
            ..Slot::new(format!("{prefix}{id}"), shape, nodes.start + offset..nodes.end + offset)
        }
    };
    let mut slots: Vec<_> = folds.iter().map(place).collect();
    let by_id: HashMap<_, _> = entries.iter().enumerate().map(|(at, it)| (it.id.as_str(), at)).collect();
    let named =
        |name: &String| by_id.get(name.as_str()).copied().or_else(|| Some(graph.position(graph.find(name)?)));
    let fold_of = |position: usize| folds.partition_point(|fold| fold.end <= position);
    for (index, fold) in folds.iter().enumerate() {
        let (mut after, mut restarts) = (BTreeSet::new(), BTreeSet::new());
        for position in fold.clone() {
            for name in declared[position].depends_on.iter().flatten() {
                // A name with a member's field in it differs among members, and the first stands for all.
                let of_first = || entries[position].nodes().take(1).flat_map(|it| graph.dependencies(it));
                let found = named(name)
                    .map_or_else(|| of_first().map(|it| graph.position(it)).collect(), |it| vec![it]);
                after.extend(found.into_iter().map(fold_of));
            }
            restarts.extend(
                declared[position]
                    .settings
                    .on_failure_restart
                    .iter()
                    .flatten()
                    .filter_map(named)
                    .map(fold_of),
            );
        }
        // Bundles may each hold a dependency of the other, so only those from earlier ones are drawn.
        after.retain(|other| *other < index || *other > index && folds.len() == entries.len());
        let ids = |all: BTreeSet<usize>| all.into_iter().map(|other| slots[other].id.clone()).collect();
        (slots[index].after, slots[index].restarts) = (ids(after), ids(restarts));
    }
    slots
}

/// Each entry by itself, or else runs of those that wait for the same, or else equal parts.
fn folds(graph: &Graph, most: usize) -> Vec<Range<usize>> {
    let declared = &graph.spec().nodes[..graph.declarations().len()];
    let siblings = || declared.chunk_by(|one, next| one.depends_on == next.depends_on).map(<[_]>::len);
    let lengths: Vec<_> = if declared.len() <= most {
        vec![1; declared.len()]
    } else if siblings().count() <= most {
        siblings().collect()
    } else {
        declared.chunks(declared.len().div_ceil(most.div_ceil(4))).map(<[_]>::len).collect()
    };
    lengths.into_iter().scan(0, |next, len| Some(std::mem::replace(next, *next + len)..*next)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn folded(nodes: impl IntoIterator<Item = Value>, most: usize) -> Vec<(String, usize, Vec<String>)> {
        let spec = json!({"nodeDefaults": {"agent": "shell"}, "nodes": Value::from_iter(nodes)});
        let graph = Graph::build("test", serde_json::from_value(spec).expect("a spec")).expect("a graph");
        let slots = slots(&graph, None, most);
        for slot in &slots {
            assert_eq!(range_of(select(&graph, &slot.id).expect("a card").into_iter()), slot.nodes);
        }
        slots.into_iter().map(|it| (it.id, it.nodes.len(), it.after)).collect()
    }

    fn node(id: &str, after: &[&str]) -> Value {
        json!({"id": id, "prompt": "true", "dependsOn": after})
    }

    fn card(id: &str, size: usize, after: &[&str]) -> (String, usize, Vec<String>) {
        (id.into(), size, after.iter().map(|it| (*it).into()).collect())
    }

    #[test]
    fn a_fan_out_is_one_card_however_its_members_are_named() {
        let mut group = node("each", &[]);
        group["fanout"] = json!({"count": 5});
        let cards = folded([node("last", &["each_3"]), group], 10);
        assert_eq!(cards, [card("last", 1, &["each"]), card("each", 5, &[])]);
    }

    #[test]
    fn too_many_entries_fold_by_what_they_wait_for() {
        let wide = (0..50).map(|n| node(&format!("n{n}"), &["first"]));
        let cards = folded([node("first", &[])].into_iter().chain(wide).chain([node("last", &["n7"])]), 10);
        assert_eq!(
            cards,
            [card("first", 1, &[]), card("n0…n49", 50, &["first"]), card("last", 1, &["n0…n49"])]
        );
    }

    #[test]
    fn a_long_chain_folds_into_equal_parts() {
        let chain = (1..40).map(|n| node(&format!("n{n}"), &[&format!("n{}", n - 1)]));
        let cards = folded([node("n0", &[])].into_iter().chain(chain), 8);
        assert_eq!(cards, [card("n0…n19", 20, &[]), card("n20…n39", 20, &["n0…n19"])]);
    }
}
