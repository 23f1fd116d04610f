//! The expanded graph of a pipeline.

mod build;
mod calls;
mod edges;
mod edits;
mod fields;
mod grafts;
mod late;
mod listed;
mod matrix;
mod members;
mod needs;
mod rounds;
mod substitute;
#[cfg(test)]
pub(crate) mod tests;
mod tolerance;
mod wire;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use agentflow_crds::{Agent, FieldPath, Kind, Node, PipelineSpec, Problem, Settings, Task, suggest};
use agentflow_template::Template;
use serde::Deserialize;

pub(crate) use self::build::Faults;
use self::edges::Edges;
pub(crate) use self::edges::{Searches, Vertex};
pub use self::grafts::{Graft, Part};
use self::grafts::{Growth, Pool};
use self::late::Stage;
pub use self::late::{Current, Expansions, members_for, operand};
pub use self::listed::Expansion;
use self::listed::Found;
pub(crate) use self::members::Members;
pub(crate) use self::substitute::Substitution;
use self::tolerance::Cover;

/// The most nodes that a pipeline may expand to.
pub const MAX_NODES: u32 = 2_000_000;

static LISTING: LazyLock<Arc<Task>> = LazyLock::new(|| Task::of_lister().into());

fn too_many(path: &FieldPath, count: u64) -> Problem {
    path.problem(format!("expands to {count} nodes; the limit is {MAX_NODES}"))
}

/// A node's place in the expanded graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeIx(pub(crate) u32);

impl NodeIx {
    /// The place, from 0.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What kind of step a node is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It waits for a person's answer.
    Gate,
    /// It lists the members of its group.
    Lister,
    /// A program or an agent runs again and again.
    Periodic,
    /// A program or an agent runs.
    #[default]
    Work,
    /// It waits for the Pipeline that it has started.
    Call,
}

impl Role {
    fn of(task: &Task) -> Self {
        match task.agent {
            Agent::Approval => Self::Gate,
            Agent::Pipeline => Self::Call,
            _ if task.schedule.is_some() => Self::Periodic,
            _ => Self::Work,
        }
    }

    /// Whether a worker runs it. Only such a node holds a slot.
    pub fn needs_worker(self) -> bool {
        matches!(self, Self::Work | Self::Periodic)
    }
}

/// One entry of `nodes`: a single node or a group.
#[derive(Debug)]
pub struct Declaration {
    /// The node's or the group's id.
    pub id: String,
    range: Range<u32>,
    pub(crate) members: Option<Arc<Members>>,
    lister: Option<NodeIx>,
    tasks: Tasks,
    role: Role,
    pub(crate) template: Option<Arc<Template>>,
}

#[derive(Debug)]
enum Tasks {
    Shared(Arc<Task>),
    /// Settings that mention member fields.
    PerMember(serde_json::Value),
    /// Only while problems are being collected.
    Invalid,
}

impl Declaration {
    /// Its nodes, without a [`lister`](Self::lister).
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeIx> + use<> {
        self.range.clone().map(NodeIx)
    }

    /// Whether it has a `fanout`.
    pub fn is_group(&self) -> bool {
        self.members.is_some()
    }
}

/// A valid pipeline, expanded.
#[derive(Debug)]
pub struct Graph {
    name: String,
    spec: PipelineSpec,
    declarations: Vec<Declaration>,
    /// Where each declaration's nodes begin, and its position, in the order of the nodes.
    starts: Vec<(u32, u32)>,
    /// The places of its own nodes. Grafts lie between them.
    stretches: Vec<Range<u32>>,
    by_id: HashMap<String, usize>,
    pub(crate) edges: Edges,
    in_cycle: HashSet<Vertex>,
    /// For each vertex, if some node has `minCompleted`.
    covers: Vec<Cover>,
    pub(crate) has_tolerant_nodes: bool,
    /// Each periodic node, and the position of the group that it watches.
    pub(crate) watchers: Vec<(NodeIx, usize)>,
    needs_workers: bool,
    /// For each of its prompts.
    pub(crate) allowance: agentflow_template::Allowance,
    has_writing_guests: bool,
    sources: BTreeSet<String>,
    pool: Option<Arc<Pool>>,
    /// Its successors share this.
    growth: Arc<Growth>,
    stage: Stage,
    found: Found,
    successor: OnceLock<Arc<Graph>>,
    key_variables: BTreeSet<String>,
    references: BTreeMap<(Kind, String), bool>,
}

impl Graph {
    /// What templates call the pipeline.
    pub fn name(&self) -> &str {
        self.spec.title.as_deref().unwrap_or(&self.name)
    }

    /// The name of the object that it was built from.
    pub fn object_name(&self) -> &str {
        &self.name
    }

    /// The spec that it was built from.
    pub fn spec(&self) -> &PipelineSpec {
        &self.spec
    }

    /// How many nodes it has.
    pub fn size(&self) -> u32 {
        self.own_size().max(self.growth.end())
    }

    /// Where its own nodes end.
    pub(crate) fn own_size(&self) -> u32 {
        self.stretches.last().map_or(0, |last| last.end)
    }

    /// Every node: those of the spec in its order, then those that the run has gained.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeIx> + use<> {
        (0..self.size()).map(NodeIx)
    }

    /// Its nodes without those of grafts.
    pub fn own_nodes(&self) -> impl Iterator<Item = NodeIx> + use<> {
        self.stretches.clone().into_iter().flatten().map(NodeIx)
    }

    pub(crate) fn own_count(&self) -> usize {
        self.stretches.iter().map(ExactSizeIterator::len).sum()
    }

    /// The node at this place.
    pub fn node(&self, index: usize) -> Option<NodeIx> {
        u32::try_from(index).ok().filter(|index| *index < self.size()).map(NodeIx)
    }

    /// The entries of `spec.nodes`.
    pub fn declarations(&self) -> &[Declaration] {
        &self.declarations
    }

    /// Which of [`declarations`](Self::declarations) `node` comes from.
    pub fn position(&self, node: NodeIx) -> usize {
        let after = self.starts.partition_point(|(start, _)| *start <= node.0);
        after.checked_sub(1).map_or(0, |at| self.starts[at].1 as usize)
    }

    /// What kind of step a node is.
    pub fn role(&self, node: NodeIx) -> Role {
        let (graph, node) = self.locate(node);
        let declaration = &graph.declarations[graph.position(node)];
        if declaration.lister == Some(node) { Role::Lister } else { declaration.role }
    }

    /// The entry of `spec.nodes` that `node` comes from.
    pub fn declared(&self, node: NodeIx) -> &Node {
        let (graph, node) = self.locate(node);
        &graph.spec.nodes[graph.position(node)]
    }

    /// The group of a member, and its index there.
    pub(crate) fn member(&self, node: NodeIx) -> Option<(&Arc<Members>, u32)> {
        let declaration =
            self.declarations.get(self.position(node)).filter(|it| it.range.contains(&node.0))?;
        declaration.members.as_ref().map(|members| (members, node.0 - members.first))
    }

    /// A node's id.
    pub fn id(&self, node: NodeIx) -> Cow<'_, str> {
        if let Some(graft) = self.graft_of(node) {
            return graft.id(node);
        }
        match self.member(node) {
            Some((members, index)) => members.id(index).into(),
            None => self.declared(node).id.as_str().into(),
        }
    }

    /// The node with this id.
    pub fn find(&self, id: &str) -> Option<NodeIx> {
        let named = self.by_id.get(id).and_then(|position| match &self.declarations[*position] {
            group if group.is_group() => self.own_lister(*position),
            single => single.nodes().next(),
        });
        named.or_else(|| self.find_member(id)).or_else(|| self.find_grafted(id))
    }

    fn find_member(&self, id: &str) -> Option<NodeIx> {
        let (group, suffix) = id.rsplit_once('_')?;
        let members = self.declaration(group)?.members.as_ref()?;
        members.index_of(suffix).map(|index| NodeIx(members.first + index))
    }

    pub(crate) fn declaration(&self, id: &str) -> Option<&Declaration> {
        self.by_id.get(id).map(|position| &self.declarations[*position])
    }

    /// The node with this id or the members of this group, or else a message that says there is neither.
    pub fn select(&self, id: &str) -> Result<Vec<NodeIx>, String> {
        let declared = self.declaration(id).map(|found| match self.find(id) {
            Some(lister) if found.range.is_empty() => vec![lister],
            _ => found.nodes().collect(),
        });
        declared
            .or_else(|| self.select_grafted(id))
            .or_else(|| self.find(id).map(|node| vec![node]))
            .or_else(|| self.select_grafted(&format!("{}.{id}", self.kept()?.name)))
            .ok_or_else(|| self.kept().map_or(self, |round| &round.graph).unknown(id))
    }

    pub(crate) fn unknown(&self, id: &str) -> String {
        if self.is_awaiting() {
            return "the run has no nodes until it has listed the changed files".into();
        }
        let group = id.rsplit_once('_').and_then(|(group, _)| self.declaration(group)?.members.as_ref());
        let hint = match group {
            Some(members) if members.has_stand_in() || members.len == 0 => {
                format!("; the members of `{}` are found at run time, so name the group", members.group)
            }
            Some(members) => {
                format!("; `{}` has `{}` to `{}`", members.group, members.id(0), members.id(members.len - 1))
            }
            None => suggest(id, self.declarations.iter().take(1000).map(|known| &known.id)),
        };
        format!("there is no node `{id}`{hint}")
    }

    /// How a node runs.
    pub fn task(&self, node: NodeIx) -> Arc<Task> {
        let (graph, node) = self.locate(node);
        graph.try_task(node).expect("every node was resolved when the graph was built")
    }

    fn try_task(&self, node: NodeIx) -> Result<Arc<Task>, Vec<Problem>> {
        let position = self.position(node);
        match (&self.declarations[position].tasks, self.member(node)) {
            _ if self.declarations[position].lister == Some(node) => Ok(LISTING.clone()),
            (Tasks::Shared(task), _) => Ok(task.clone()),
            (Tasks::PerMember(settings), Some((members, index))) => {
                let mut settings = settings.clone();
                Substitution { members, fields: &members.fields(index) }.json(&mut settings);
                let settings = Settings::deserialize(settings)
                    .map_err(|error| vec![FieldPath::node(position).problem(error.to_string())])?;
                Task::resolve(&self.spec, position, &settings).map(Arc::new)
            }
            _ => Err(Vec::new()),
        }
    }

    /// Whether no node depends on this one, so that its output is a result of the pipeline. In an Agentiflow, only the lead's is.
    pub fn is_final(&self, node: NodeIx) -> bool {
        if let Some(round) =
            self.kept().filter(|it| self.graft_of(node).is_some_and(|own| own.index == it.index))
        {
            return round.graph.is_final(round.inner(node));
        }
        if self.graft_of(node).is_some() || self.role(node) == Role::Lister {
            return false;
        }
        let unused_group =
            |vertex: &Vertex| *vertex >= self.own_size() && self.edges.dependents(*vertex).is_empty();
        self.edges.dependents(node.0).iter().all(unused_group)
    }

    /// Whether some node may file findings, here or in a Pipeline that it calls.
    pub fn files_findings(&self) -> bool {
        self.spec.files_findings() || self.workflows().values().any(PipelineSpec::files_findings)
    }

    /// Whether a node lies on the way from a restart target to the node that restarts it.
    pub(crate) fn is_in_cycle(&self, node: NodeIx) -> bool {
        self.in_cycle.contains(&node.0)
    }
}
