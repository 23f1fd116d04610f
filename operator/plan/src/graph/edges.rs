//! Who waits for whom.
//!
//! A group is a vertex of its own, which waits for its members. So a fan-out that depends on another
//! needs one edge for each node, not one for each pair.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

/// Nodes come first, by their index, then one vertex for each declaration.
pub(crate) type Vertex = u32;

#[derive(Debug, Default)]
pub(crate) struct Edges {
    starts: Vec<u32>,
    dependents: Vec<Vertex>,
}

/// Searches that stop at what is asked for, and go on from there at the next question. By where they start.
#[derive(Default)]
pub(crate) struct Searches(HashMap<Vec<Vertex>, Search>);

struct Search {
    reached: HashSet<Vertex>,
    pending: VecDeque<Vertex>,
}

impl Searches {
    /// Whether `goal` follows any of what `expand` makes of `key`.
    pub(super) fn reach(
        &mut self,
        edges: &Edges,
        (key, expand): (Vec<Vertex>, impl Fn(Vertex) -> Range<Vertex>),
        goal: Vertex,
    ) -> bool {
        let Search { reached, pending } = self.0.entry(key).or_insert_with_key(|key| Search {
            reached: HashSet::new(),
            pending: key.iter().copied().flat_map(expand).collect(),
        });
        while !reached.contains(&goal) {
            let Some(vertex) = pending.pop_front() else { return false };
            pending.extend(edges.dependents(vertex).iter().filter(|dependent| reached.insert(**dependent)));
        }
        true
    }
}

impl Edges {
    /// Each of `pairs` is a dependency and its dependent.
    pub(super) fn new(vertices: u32, mut pairs: Vec<(Vertex, Vertex)>) -> Self {
        pairs.sort_unstable();
        pairs.dedup();
        let mut starts = vec![0; vertices as usize + 1];
        for (from, _) in &pairs {
            starts[*from as usize + 1] += 1;
        }
        for vertex in 1..starts.len() {
            starts[vertex] += starts[vertex - 1];
        }
        Self { starts, dependents: pairs.iter().map(|(_, to)| *to).collect() }
    }

    pub(crate) fn dependents(&self, vertex: Vertex) -> &[Vertex] {
        &self.dependents[self.starts[vertex as usize] as usize..self.starts[vertex as usize + 1] as usize]
    }

    /// How many dependencies each vertex has.
    pub(crate) fn in_degrees(&self) -> Vec<u32> {
        let mut degrees = vec![0; self.starts.len() - 1];
        self.dependents.iter().for_each(|to| degrees[*to as usize] += 1);
        degrees
    }

    /// Each vertex after all that it depends on, but for those in or behind a loop.
    pub(super) fn in_order(&self) -> Vec<Vertex> {
        let mut degrees = self.in_degrees();
        let mut order: Vec<_> =
            (0..).zip(&degrees).filter(|(_, degree)| **degree == 0).map(|it| it.0).collect();
        let mut next = 0;
        while let Some(&vertex) = order.get(next) {
            for &dependent in self.dependents(vertex) {
                degrees[dependent as usize] -= 1;
                order.extend((degrees[dependent as usize] == 0).then_some(dependent));
            }
            next += 1;
        }
        order
    }

    /// Loops that share no vertex, each from a dependency to its dependent and so on round.
    pub(super) fn loops(&self) -> Vec<Vec<Vertex>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            New,
            OnPath,
            Done,
        }
        let mut marks = vec![Mark::New; self.starts.len() - 1];
        let mut loops = Vec::new();
        for root in (0..).take(marks.len()) {
            if marks[root as usize] != Mark::New {
                continue;
            }
            marks[root as usize] = Mark::OnPath;
            let mut path = vec![(root, self.dependents(root).iter())];
            while let Some((vertex, rest)) = path.last_mut() {
                match rest.next().map(|next| (*next, marks[*next as usize])) {
                    Some((next, Mark::New)) => {
                        marks[next as usize] = Mark::OnPath;
                        path.push((next, self.dependents(next).iter()));
                    }
                    Some((next, Mark::OnPath)) => {
                        let start = path.iter().rposition(|(vertex, _)| *vertex == next).unwrap_or(0);
                        let found: Vec<_> = path.drain(start..).map(|(vertex, _)| vertex).collect();
                        for vertex in &found {
                            marks[*vertex as usize] = Mark::Done;
                        }
                        loops.push(found);
                    }
                    Some((_, Mark::Done)) => {}
                    None => {
                        marks[*vertex as usize] = Mark::Done;
                        path.pop();
                    }
                }
            }
        }
        loops
    }

    /// `starts` and what follows them, without searching past a vertex for which `is_end` holds.
    pub(crate) fn following(&self, starts: Vec<Vertex>, is_end: impl Fn(Vertex) -> bool) -> Vec<Vertex> {
        let mut seen = HashSet::new();
        let mut found: Vec<_> = starts.into_iter().filter(|start| seen.insert(*start)).collect();
        let mut next = 0;
        while let Some(&vertex) = found.get(next) {
            if !is_end(vertex) {
                found.extend(self.dependents(vertex).iter().filter(|dependent| seen.insert(**dependent)));
            }
            next += 1;
        }
        found
    }

    /// The vertices on any way from one of `starts` to one for which `is_end` holds.
    pub(super) fn between(&self, starts: Vec<Vertex>, is_end: impl Fn(Vertex) -> bool) -> Vec<Vertex> {
        let (mut found, inner): (Vec<_>, Vec<_>) =
            self.following(starts, &is_end).into_iter().partition(|vertex| is_end(*vertex));
        let mut dependencies: HashMap<Vertex, Vec<Vertex>> = HashMap::new();
        for vertex in inner {
            self.dependents(vertex).iter().for_each(|to| dependencies.entry(*to).or_default().push(vertex));
        }
        let mut next = 0;
        while let Some(vertex) = found.get(next) {
            found.extend(dependencies.remove(vertex).unwrap_or_default());
            next += 1;
        }
        found
    }
}
