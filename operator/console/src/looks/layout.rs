//! Folds a graph into a bounded number of cards, each with some of its nodes.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use agentflow_plan::{Declaration, Graft, Graph, NodeIx};
use schemars::JsonSchema;
use serde::Serialize;

/// Stands between the first and the last entry of a bundle, in its id.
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
    /// In the order of their indexes.
    pub(super) nodes: Vec<NodeIx>,
    pub(super) frame: Option<String>,
    pub(super) after: Vec<String>,
    pub(super) restarts: Vec<String>,
    pub(super) label: Option<String>,
}

impl Slot {
    pub(super) fn new(id: String, shape: Shape, nodes: Vec<NodeIx>) -> Self {
        Self { id, shape, nodes, frame: None, after: Vec::new(), restarts: Vec::new(), label: None }
    }

    pub(super) fn of_node(graph: &Graph, node: NodeIx) -> Self {
        Self::new(graph.id(node).into(), Shape::Node, vec![node])
    }

    /// A graft as a whole. One that a node has called lies beside that node, and follows it.
    pub(super) fn of_graft(graph: &Graph, graft: &Graft) -> Self {
        let shape = if graft.is_workflow { Shape::Workflow } else { Shape::Node };
        let frame = graft.caller.and_then(|caller| graph.graft_of(caller)).map(|outer| outer.name.clone());
        Self { frame, ..Self::new(graft.name.clone(), shape, graft.nodes().collect()) }
    }

    pub(super) fn has(&self, node: NodeIx) -> bool {
        self.nodes.binary_search(&node).is_ok()
    }
}

/// The nodes of these entries, in the whole graph. Until a group has its members, the node that lists them stands in.
fn nodes_of(graph: &Graph, graft: Option<&Graft>, entries: &[Declaration]) -> Vec<NodeIx> {
    let all = entries.iter().flat_map(|it| it.nodes().chain(it.lister().filter(|it| !graph.has_listed(*it))));
    let mut nodes: Vec<_> = all.map(|node| graft.map_or(node, |graft| graft.outer(node))).collect();
    nodes.sort_unstable();
    nodes
}

/// The nodes of the card with this id.
pub(super) fn select(whole: &Graph, id: &str) -> Result<Vec<NodeIx>, String> {
    let Some((first, last)) = id.split_once(THROUGH).filter(|_| whole.select(id).is_err()) else {
        return whole.select(id);
    };
    let grafted = first.rsplit_once('.').and_then(|(name, first)| Some((whole.graft_named(name)?, first)));
    let (graph, first) = grafted.map_or((whole, first), |(graft, first)| (&graft.graph, first));
    let position = |id| graph.declarations().iter().position(|entry| entry.id == id);
    let entries =
        position(first).zip(position(last)).and_then(|(first, last)| graph.declarations().get(first..=last));
    let entries = entries.ok_or_else(|| format!("there is no card `{id}`"))?;
    Ok(nodes_of(graph, grafted.map(|(graft, _)| graft), entries))
}

/// Up to `most` cards for the entries of `graph`, which is that of `graft` if there is one.
pub(super) fn slots(graph: &Graph, graft: Option<&Graft>, most: usize) -> Vec<Slot> {
    let (entries, declared) = (graph.declarations(), &graph.spec().nodes);
    let folds = folds(graph, most);
    let prefix = graft.map(|it| format!("{}.", it.name)).unwrap_or_default();
    let place = |fold: &Range<usize>| {
        let (first, last) = (&entries[fold.start], &entries[fold.end - 1]);
        let (id, shape) = match fold.len() {
            1 if first.is_group() => (first.id.clone(), Shape::Group),
            1 => (first.id.clone(), Shape::Node),
            _ => (format!("{}{THROUGH}{}", first.id, last.id), Shape::Bundle),
        };
        Slot {
            frame: graft.map(|it| it.name.clone()),
            label: (shape == Shape::Bundle).then(|| format!("{} {THROUGH} {}", first.id, last.id)),
            ..Slot::new(format!("{prefix}{id}"), shape, nodes_of(graph, graft, &entries[fold.clone()]))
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
            assert_eq!(select(&graph, &slot.id).expect("a card"), slot.nodes);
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
