//! Which failures a pipeline has made room for.

use super::{Graph, NodeIx, Vertex};

/// What the dependents of a vertex make of its failure. The strongest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    /// It has none, or only some that run whatever happens.
    #[default]
    Unheeded,
    Tolerated,
    Fatal,
}

impl Graph {
    /// Whether every way on from `node` leads to a node with `minCompleted`, which then decides how the run ends.
    pub fn is_tolerated(&self, node: NodeIx) -> bool {
        let (graph, node) = self.locate(node);
        graph.covers.get(node.index()) == Some(&Cover::Tolerated)
    }

    /// Whether some node has `minCompleted`.
    pub(crate) fn tolerates_any(&self) -> bool {
        !self.covers.is_empty()
    }

    pub(super) fn work_out_covers(&mut self) {
        if self.spec.nodes.iter().all(|node| node.min_completed.is_none()) {
            return;
        }
        let order = self.edges.in_order();
        let mut covers = vec![Cover::Unheeded; self.own_size() as usize + self.declarations.len()];
        for vertex in order.into_iter().rev() {
            let through = |dependent: &Vertex| match covers[*dependent as usize] {
                cover if *dependent >= self.own_size() => cover,
                _ if self.declared(NodeIx(*dependent)).always == Some(true) => Cover::Unheeded,
                _ if self.declared(NodeIx(*dependent)).min_completed.is_some() => Cover::Tolerated,
                Cover::Tolerated => Cover::Tolerated,
                Cover::Unheeded | Cover::Fatal => Cover::Fatal,
            };
            let cover = self.edges.dependents(vertex).iter().map(through).max().unwrap_or_default();
            // Without its list, nobody knows how much is missing.
            let is_lister = vertex < self.own_size()
                && self.declarations[self.position(NodeIx(vertex))].lister == Some(NodeIx(vertex));
            covers[vertex as usize] = if is_lister { Cover::Fatal } else { cover };
        }
        self.covers = covers;
    }
}
