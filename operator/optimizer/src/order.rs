//! An edit may reorder work, but not around the nodes that check it or hold it back.

use std::collections::{BTreeSet, HashMap};

use agentflow_crds::{Node, PipelineSpec};

use crate::rules::{MAX_FAULTS, references};
use crate::{Draft, Rules};

/// What each entry of `nodes` waits for, by place.
struct Order(Vec<Vec<usize>>);

impl Order {
    /// `None` if something waits for less than a whole node or group.
    fn of(spec: &PipelineSpec) -> Option<Self> {
        let places: HashMap<_, _> = spec.nodes.iter().enumerate().map(|(at, node)| (&node.id, at)).collect();
        let awaited =
            |node: &Node| node.depends_on.iter().flatten().map(|id| places.get(id).copied()).collect();
        spec.nodes.iter().map(awaited).collect::<Option<_>>().map(Self)
    }

    fn before(&self, place: usize) -> BTreeSet<usize> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![place]);
        while let Some(next) = pending.pop() {
            pending.extend(self.0[next].iter().filter(|earlier| found.insert(**earlier)));
        }
        found
    }
}

impl Rules<'_> {
    /// Whether each node runs exactly when all that comes before it has completed. Only then does order say who is checked.
    pub(crate) fn may_rewire(&self) -> bool {
        let spec = self.applied.spec();
        let is_plain = |(position, node): (usize, &Node)| {
            !node.is_tolerant()
                && node.when.is_none()
                && self.tasks(position).all(|task| task.on_failure_restart.is_empty())
        };
        Order::of(spec).is_some() && spec.nodes.iter().enumerate().all(is_plain)
    }
}

/// What is wrong with the order of `draft`, which is a valid pipeline.
pub(crate) fn faults(rules: &Rules<'_>, draft: &Draft) -> Vec<String> {
    let (applied, nodes) = (rules.applied.spec(), &draft.spec.nodes);
    let waits = |node: &Node| node.depends_on.iter().flatten().cloned().collect::<BTreeSet<_>>();
    if applied.nodes.iter().map(waits).eq(nodes.iter().map(waits)) {
        return Vec::new();
    }
    let Some(old) = Order::of(applied).filter(|_| rules.may_rewire()) else {
        return vec!["in this pipeline, no node can be added and no `dependsOn` can change".into()];
    };
    let Some(new) = Order::of(&draft.spec) else {
        return vec!["`dependsOn` must name whole nodes and groups".into()];
    };
    let origins: Vec<_> = nodes.iter().enumerate().map(|(at, node)| origin(rules, draft, at, node)).collect();
    let is_open: Vec<_> = (0..applied.nodes.len()).map(|position| rules.is_open(position)).collect();
    let mut faults = Vec::new();
    for (place, node) in nodes.iter().enumerate() {
        let has_room = faults.len() < MAX_FAULTS;
        let (was_before, is_before) = (old.before(origins[place]), new.before(place));
        let overtaken =
            (0..nodes.len()).filter(|it| was_before.contains(&origins[*it]) && !is_before.contains(it));
        let read = read_by(node);
        for other in overtaken.take_while(|_| has_room) {
            let earlier = &nodes[other].id;
            if !is_open[origins[place]] || !is_open[origins[other]] {
                faults.push(format!("`{}` must come after `{earlier}`, as one of the two is fixed", node.id));
            } else if read.contains(earlier) {
                faults.push(format!("`{}` must come after `{earlier}`, whose result it reads", node.id));
            }
        }
    }
    faults
}

/// The place of the applied node that the one at `place` is, or is like.
fn origin(rules: &Rules<'_>, draft: &Draft, place: usize, node: &Node) -> usize {
    draft.added.get(&node.id).and_then(|like| rules.position(like)).unwrap_or(place)
}

/// The nodes and groups whose results it reads.
fn read_by(node: &Node) -> BTreeSet<String> {
    let items = node.fanout.as_ref().and_then(|it| it.items.as_ref()).map(|it| format!("{{{{ {it} }}}}"));
    let paths = items.iter().chain([&node.prompt]).flat_map(|text| references(text));
    paths
        .filter(|path| matches!(&*path[0], "nodes" | "fanouts"))
        .filter_map(|path| path.get(1).cloned())
        .collect()
}
