//! Turns the names in `dependsOn` and `onFailureRestart` into edges.

use std::borrow::Cow;
use std::collections::HashSet;

use agentflow_crds::FieldPath;

use super::build::Faults;
use super::edges::{Edges, Searches, Vertex};
use super::substitute::Substitution;
use super::{Graph, NodeIx, Role};

/// The most dependencies that the expanded nodes may list, a group counting as one.
const MAX_DEPENDENCIES: usize = 20_000_000;
/// A longer loop is shown by its start.
const LOOP_STEPS_SHOWN: usize = 8;

impl Graph {
    pub(super) fn wire(&mut self, faults: &mut Faults) {
        let listed = self.declarations.iter().zip(self.spec.nodes.iter());
        let listed: usize =
            listed.map(|(it, node)| it.nodes().len() * node.depends_on.as_ref().map_or(0, Vec::len)).sum();
        if listed > MAX_DEPENDENCIES {
            let message = format!("expands to {listed} dependencies; the limit is {MAX_DEPENDENCIES}");
            return faults.problems.push(FieldPath::default().key("nodes").problem(message));
        }
        let mut pairs = Vec::new();
        let mut vertices = self.own_size();
        for position in 0..self.declarations.len() {
            self.link(position, vertices, &mut pairs, faults);
            vertices += 1;
        }
        self.edges = Edges::new(vertices, pairs);
        self.refuse_loops(faults);
        for position in 0..self.declarations.len() {
            self.mark_cycle(position, faults);
        }
        self.refuse_endless_watches(faults);
        self.work_out_covers();
    }

    fn link(&self, position: usize, group: Vertex, pairs: &mut Vec<(Vertex, Vertex)>, faults: &mut Faults) {
        let declaration = &self.declarations[position];
        let mut reported = HashSet::new();
        for node in declaration.nodes().chain(self.own_lister(position)) {
            pairs.extend(self.member(node).map(|_| (node.0, group)));
            for (index, name) in self.dependency_names(node).enumerate() {
                match self.awaited(node, &name) {
                    Some(found) => pairs.extend(found.into_iter().map(|from| (from, node.0))),
                    None if faults.hides(&name) || faults.hides(&declaration.id) && name.contains("{{") => {}
                    None if reported.insert(index) => {
                        let path = FieldPath::node(position).key("dependsOn").index(index);
                        faults.problems.push(path.problem(self.unknown(&name)));
                    }
                    None => {}
                }
            }
        }
    }

    fn dependency_names(&self, node: NodeIx) -> impl Iterator<Item = Cow<'_, str>> {
        self.declared(node).depends_on.iter().flatten().map(move |name| match self.member(node) {
            Some((members, index)) if name.contains("{{") => {
                Substitution { members, fields: &members.fields(index) }.text(name).into()
            }
            _ => name.into(),
        })
    }

    /// What `name` means to `node`. To a reducer, its source group means its own members.
    fn vertices(&self, node: NodeIx, name: &str) -> Option<Vec<Vertex>> {
        let reducer =
            self.member(node).filter(|(members, _)| members.reduced().is_some_and(|of| of.group == name));
        if let Some((members, index)) = reducer {
            return Some(members.scope(index).iter().map(|member| member.0).collect());
        }
        let group = || u32::try_from(*self.by_id.get(name)?).ok().map(|position| self.own_size() + position);
        let single = self.find(name).filter(|found| self.role(*found) != Role::Lister);
        Some(vec![single.filter(|found| self.graft_of(*found).is_none()).map(|it| it.0).or_else(group)?])
    }

    /// The same for a dependency. A group without members stands for its lister and what they would wait for.
    fn awaited(&self, node: NodeIx, name: &str) -> Option<Vec<Vertex>> {
        let empty = |name| self.by_id.get(name).filter(|at| self.declarations[**at].range.is_empty());
        let Some(first) = empty(name) else { return self.vertices(node, name) };
        let (mut pending, mut seen, mut found) = (vec![first], HashSet::new(), Vec::new());
        while let Some(position) = pending.pop() {
            found.extend(self.declarations[*position].lister.map(|lister| lister.0));
            let listed = self.spec.nodes[*position].depends_on.iter().flatten();
            for name in listed.filter(|it| self.own_lister(*position).is_none() && seen.insert(*it)) {
                match empty(name) {
                    Some(next) => pending.push(next),
                    None => found.extend(self.vertices(node, name).into_iter().flatten()),
                }
            }
        }
        Some(found)
    }

    /// What `node` waits for, with no node twice.
    pub(crate) fn awaited_by(&self, node: NodeIx) -> Vec<Vertex> {
        let all: HashSet<_> =
            self.dependency_names(node).filter_map(|name| self.awaited(node, &name)).flatten().collect();
        let is_in_listed_group = |vertex: Vertex| {
            let group = || self.own_size() + u32::try_from(self.position(NodeIx(vertex))).unwrap_or_default();
            vertex < self.own_size() && self.member(NodeIx(vertex)).is_some() && all.contains(&group())
        };
        all.iter().copied().filter(|vertex| !is_in_listed_group(*vertex)).collect()
    }

    /// `nodes` and all that follows them. A list is made once, so that ends before a listed group.
    pub(crate) fn with_followers(&self, nodes: &[NodeIx]) -> Vec<NodeIx> {
        let starts: HashSet<_> = nodes.iter().map(|node| node.0).collect();
        let is_listed = |vertex| self.own_lister(self.position(NodeIx(vertex))).is_some();
        let is_end = |vertex| vertex < self.own_size() && is_listed(vertex) && !starts.contains(&vertex);
        let found = self.edges.following(nodes.iter().map(|node| node.0).collect(), is_end);
        found.into_iter().filter(|vertex| *vertex < self.own_size() && !is_end(*vertex)).map(NodeIx).collect()
    }

    /// The nodes on any way from one of `nodes` to a list that has been made.
    pub(crate) fn leading_to_lists(&self, nodes: Vec<NodeIx>) -> impl Iterator<Item = NodeIx> {
        let made: Vec<_> = self.listers().filter(|it| self.found.has(*it)).map(|lister| lister.0).collect();
        let starts = nodes.into_iter().map(|node| node.0).collect();
        let found = self.edges.between(starts, |vertex| made.contains(&vertex));
        found.into_iter().filter(|vertex| *vertex < self.own_size()).map(NodeIx)
    }

    /// Whether `node` waits for the node or the group `name`, directly or not.
    pub(crate) fn comes_after(&self, node: NodeIx, name: &str, searches: &mut Searches) -> bool {
        if self.dependency_names(node).any(|listed| listed == name) {
            return true;
        }
        let starts = self.vertices(node, name).unwrap_or_default();
        searches.reach(&self.edges, (starts, |vertex| self.nodes_of(vertex)), node.0)
    }

    /// The node itself, or a group's members.
    pub(crate) fn nodes_of(&self, vertex: Vertex) -> std::ops::Range<Vertex> {
        match vertex.checked_sub(self.own_size()) {
            Some(position) => self.declarations[position as usize].range.clone(),
            None => vertex..vertex + 1,
        }
    }

    /// The nodes that `node` waits for, in the order listed.
    pub fn dependencies(&self, node: NodeIx) -> Vec<NodeIx> {
        if let Some(graft) = self.graft_of(node) {
            return graft
                .graph
                .dependencies(graft.inner(node))
                .into_iter()
                .map(|it| graft.outer(it))
                .collect();
        }
        let mut seen = HashSet::new();
        let vertices = self.dependency_names(node).filter_map(|name| self.awaited(node, &name)).flatten();
        vertices
            .flat_map(|vertex| self.nodes_of(vertex))
            .filter(|found| seen.insert(*found))
            .map(NodeIx)
            .collect()
    }

    /// One of `nodes`, and a node that waits for it and passes `test`.
    pub fn first_dependent(
        &self,
        mut nodes: impl Iterator<Item = NodeIx>,
        test: &dyn Fn(NodeIx) -> bool,
    ) -> Option<(NodeIx, NodeIx)> {
        let mut seen = HashSet::new();
        nodes.find_map(|node| {
            if let Some(graft) = self.graft_of(node) {
                let inner =
                    graft.graph.first_dependent([graft.inner(node)].into_iter(), &|it| test(graft.outer(it)));
                return inner.map(|(_, dependent)| (node, graft.outer(dependent)));
            }
            let direct = self.edges.dependents(node.0).iter().filter(|vertex| seen.insert(**vertex));
            let mut dependents = direct.flat_map(|vertex| {
                if *vertex < self.own_size() {
                    std::slice::from_ref(vertex)
                } else {
                    self.edges.dependents(*vertex)
                }
            });
            dependents.find(|dependent| test(NodeIx(**dependent))).map(|dependent| (node, NodeIx(*dependent)))
        })
    }

    /// The nodes that run again when `failed` starts a cycle, apart from itself.
    pub(crate) fn restarted_by(&self, failed: NodeIx) -> Vec<NodeIx> {
        let task = self.task(failed);
        let targets = task.on_failure_restart.iter().filter_map(|name| self.vertices(failed, name)).flatten();
        let starts = targets.flat_map(|vertex| self.nodes_of(vertex)).collect();
        let found = self.edges.following(starts, |vertex| vertex == failed.0);
        found
            .into_iter()
            .filter(|vertex| *vertex < self.own_size() && *vertex != failed.0)
            .map(NodeIx)
            .collect()
    }

    fn mark_cycle(&mut self, position: usize, faults: &mut Faults) {
        let restarts = |node| self.try_task(node).is_ok_and(|task| !task.on_failure_restart.is_empty());
        if !self.distinct_nodes(position).any(restarts) {
            return;
        }
        let declaration = &self.declarations[position];
        let (mut targets, mut reported) = (HashSet::new(), HashSet::new());
        for (node, task) in declaration.nodes().filter_map(|node| Some((node, self.try_task(node).ok()?))) {
            for (index, name) in task.on_failure_restart.iter().enumerate() {
                match self.vertices(node, name) {
                    Some(found) => targets.extend(found),
                    None if !faults.hides(name) && reported.insert(index) => {
                        let path = FieldPath::node(position).key("onFailureRestart").index(index);
                        faults.problems.push(path.problem(self.unknown(name)));
                    }
                    None => {}
                }
            }
        }
        let ends = declaration.range.clone();
        let starts: Vec<_> =
            targets.into_iter().flat_map(|vertex| self.nodes_of(vertex)).chain(ends.clone()).collect();
        if self.listers().next().is_some() {
            let restarted = self.edges.following(starts.clone(), |vertex| ends.contains(&vertex));
            faults.problems.extend(self.listers().find(|lister| restarted.contains(&lister.0)).map(
                |lister| {
                    FieldPath::node(position).key("onFailureRestart").problem(format!(
                    "would list the members of `{}` again; move that group into a pipeline that a node calls",
                    self.id(lister)
                ))
                },
            ));
        }
        let cycle = self.edges.between(starts, |vertex| ends.contains(&vertex));
        self.in_cycle.extend(cycle);
    }

    fn refuse_endless_watches(&self, faults: &mut Faults) {
        for &(node, group) in &self.watchers {
            let group = &self.declarations[group];
            let following = self.edges.following(vec![node.0], |_| false);
            if following.iter().any(|it| group.range.contains(it) || group.lister == Some(NodeIx(*it))) {
                let message = format!("`{}` waits for this node, which would never end", group.id);
                faults.problems.push(FieldPath::node(self.position(node)).key("schedule").problem(message));
            }
        }
    }

    fn refuse_loops(&self, faults: &mut Faults) {
        let mut reported = HashSet::new();
        for found in self.edges.loops() {
            let mut nodes: Vec<_> =
                found.into_iter().rev().filter(|vertex| *vertex < self.own_size()).map(NodeIx).collect();
            let earliest = (0..nodes.len()).min_by_key(|index| nodes[*index]).unwrap_or(0);
            nodes.rotate_left(earliest);
            let position = self.position(nodes[0]);
            if reported.insert(position) {
                let mut steps: Vec<_> =
                    nodes.iter().take(LOOP_STEPS_SHOWN).map(|node| self.id(*node)).collect();
                steps.extend((nodes.len() > LOOP_STEPS_SHOWN).then_some("...".into()));
                steps.push(self.id(nodes[0]));
                let message = format!(
                    "dependency loop (cycle): {}; to repeat nodes, use `onFailureRestart`",
                    steps.join(" -> ")
                );
                faults.problems.push(FieldPath::node(position).key("dependsOn").problem(message));
            }
        }
    }
}
