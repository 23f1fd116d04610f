//! Smaller graphs that are grafted onto a run's: each unit or workflow that a lead dispatches, and each Pipeline that a
//! node calls.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use agentflow_crds::flow::{AgentDefinition, Mission, PermissionMode};
use agentflow_crds::{Budget, Budgets, FieldPath, InputValues, Node, Problem};
use parking_lot::RwLock;

use super::{Current, Graph, MAX_NODES, NodeIx, too_many};

/// What a run may graft on.
#[derive(Debug)]
pub(super) struct Pool {
    pub(super) mission: Option<Arc<Mission>>,
    pub(super) parts: Vec<Part>,
}

/// What it has grafted on.
#[derive(Debug, Default)]
pub(super) struct Growth {
    /// Readers hold references into it while it grows.
    grafts: boxcar::Vec<Graft>,
    /// Whose nodes lie where, in their order. A graft that lists a group has several.
    stretches: boxcar::Vec<(Range<u32>, usize)>,
    by_name: RwLock<HashMap<String, usize>>,
    /// In a run with rounds, the place of the one whose result is the run's.
    pub(super) kept: std::sync::atomic::AtomicUsize,
}

impl Growth {
    pub(super) fn end(&self) -> u32 {
        self.stretches.count().checked_sub(1).map_or(0, |last| self.stretches[last].0.end)
    }
}

/// An agent or a workflow of a pool, or a Pipeline that is called.
#[derive(Debug)]
pub struct Part {
    /// Its name in the pool.
    pub name: String,
    /// Whether it is a workflow.
    pub is_workflow: bool,
    /// An agent's has one node, with all that the agent may do.
    pub graph: Arc<Graph>,
    /// The first call that leads to it.
    pub(super) place: FieldPath,
}

impl Part {
    /// Enough of its nodes to see each of its tasks.
    pub fn distinct_nodes(&self) -> impl Iterator<Item = NodeIx> {
        (0..self.graph.declarations.len()).flat_map(|position| self.graph.distinct_nodes(position))
    }

    /// The graph of one dispatch of a workflow.
    pub fn bound(&self, values: &InputValues) -> Result<Arc<Graph>, Vec<Problem>> {
        let spec = self.graph.spec.bind(values)?;
        if values.is_empty() { Ok(self.graph.clone()) } else { Graph::build(&self.name, spec) }
    }

    /// As [`Graph::budget_of`] will have it once this is dispatched.
    pub fn budget_of(&self, node: NodeIx, budgets: &Budgets) -> Budget {
        self.graph.member_budget(node, (!self.is_workflow).then_some((budgets, &self.name)))
    }
}

/// One dispatched unit or workflow, or one call.
#[derive(Debug)]
pub struct Graft {
    /// Such as `reviewer#2`. A unit's node has this id, and a workflow's nodes have it before a dot.
    pub name: String,
    /// Its place among the grafts.
    pub index: usize,
    /// What it runs.
    pub graph: Current,
    /// Whether it is a workflow.
    pub is_workflow: bool,
    /// The node that has called it.
    pub caller: Option<NodeIx>,
    /// The places of its nodes in the whole graph, in their own order.
    stretches: RwLock<Vec<Range<u32>>>,
}

impl Graft {
    /// Its nodes, in the whole graph.
    pub fn nodes(&self) -> impl Iterator<Item = NodeIx> + use<> {
        self.stretches.read().clone().into_iter().flatten().map(NodeIx)
    }

    /// One of its nodes, as its own graph knows it.
    pub fn inner(&self, node: NodeIx) -> NodeIx {
        let before = |stretch: &Range<u32>| node.0.clamp(stretch.start, stretch.end) - stretch.start;
        NodeIx(self.stretches.read().iter().map(before).sum())
    }

    /// A node of its own graph, in the whole.
    pub fn outer(&self, node: NodeIx) -> NodeIx {
        let mut rest = node.0;
        for stretch in self.stretches.read().iter() {
            match rest.checked_sub(stretch.end - stretch.start) {
                Some(beyond) => rest = beyond,
                None => return NodeIx(stretch.start + rest),
            }
        }
        node
    }

    pub(super) fn id(&self, node: NodeIx) -> Cow<'_, str> {
        if self.is_workflow {
            format!("{}.{}", self.name, self.graph.id(self.inner(node))).into()
        } else {
            (&self.name).into()
        }
    }
}

impl Graph {
    /// The graph that a run of `mission` starts with. A problem's message names the agent or the workflow.
    pub fn of_mission(name: &str, mission: Mission) -> Result<Arc<Self>, Vec<Problem>> {
        let agents = mission
            .agents
            .iter()
            .map(|(name, it)| (name, false, Self::of_agent(&mission, it, PermissionMode::Bypass)));
        let workflows = mission.workflows.iter().map(|(name, spec)| {
            (name, true, Self::build(name, spec.clone()).and_then(Self::without_late_groups))
        });
        let (mut parts, mut problems) = (Vec::new(), Vec::new());
        for (name, is_workflow, built) in agents.chain(workflows) {
            match built {
                Ok(graph) => {
                    parts.push(Part { name: name.clone(), is_workflow, graph, place: FieldPath::default() });
                }
                Err(found) => problems
                    .extend(found.into_iter().map(|problem| mission.blame(name, is_workflow, problem))),
            }
        }
        let Some(lead) = mission.agents.get(&mission.lead).filter(|_| problems.is_empty()) else {
            return Err(problems);
        };
        let settings = mission.settings(lead, true, lead.settings.permission_mode.unwrap_or_default());
        let spec = mission.pipeline(vec![Node {
            id: Mission::LEAD.into(),
            settings: settings.into(),
            ..Node::default()
        }]);
        Self::build_with(name, spec, None, |graph| {
            // Its workers also survey the scope.
            graph.needs_workers = true;
            graph.take_on(Pool { mission: Some(mission.into()), parts });
        })
    }

    /// Makes the needs of its parts its own.
    pub(super) fn take_on(&mut self, pool: Pool) {
        for Part { graph, .. } in &pool.parts {
            self.needs_workers |= graph.needs_workers;
            self.has_writing_guests |= graph.has_writing_guests;
            self.sources.extend(graph.sources.iter().cloned());
            self.key_variables.extend(graph.key_variables.iter().cloned());
            for (named, optional) in &graph.references {
                *self.references.entry(named.clone()).or_insert(true) &= optional;
            }
        }
        self.pool = Some(pool.into());
    }

    /// One unit of `agent`, with no more than `most` lets it do. Its prompt is the dispatch's.
    pub fn of_agent(
        mission: &Mission,
        agent: &AgentDefinition,
        most: PermissionMode,
    ) -> Result<Arc<Self>, Vec<Problem>> {
        let settings =
            mission.settings(agent, false, most.min(agent.settings.permission_mode.unwrap_or_default()));
        Self::build(
            &agent.name,
            mission.pipeline(vec![Node {
                id: agent.name.clone(),
                settings: settings.into(),
                ..Node::default()
            }]),
        )
    }

    /// What an Agentiflow's run executes.
    pub fn mission(&self) -> Option<&Arc<Mission>> {
        self.pool.as_ref()?.mission.as_ref()
    }

    /// The agents and workflows of its pool, or the Pipelines that it calls.
    pub fn parts(&self) -> &[Part] {
        self.pool.as_ref().map_or(&[], |pool| &pool.parts)
    }

    /// Whether the run can take `more` nodes.
    pub fn check_room(&self, more: u32) -> Result<(), Vec<Problem>> {
        let total = u64::from(self.size()) + u64::from(more);
        if total > MAX_NODES.into() {
            Err(vec![too_many(&FieldPath::default().key("nodes"), total)])
        } else {
            Ok(())
        }
    }

    /// Adds `graph` under a name that no graft has. Only the fold of a journal may call this.
    pub fn graft(
        &self,
        name: String,
        graph: &Arc<Self>,
        is_workflow: bool,
        caller: Option<NodeIx>,
    ) -> Result<&Graft, Vec<Problem>> {
        let (graph, grafts) = (Current(graph.at_start()?), &self.growth.grafts);
        let (index, stretches) = (grafts.count(), RwLock::default());
        let graft =
            &grafts[grafts.push(Graft { name: name.clone(), index, graph, is_workflow, caller, stretches })];
        self.extend_graft(graft, graft.graph.size());
        self.growth.by_name.write().insert(name, index);
        Ok(graft)
    }

    pub(super) fn extend_graft(&self, graft: &Graft, more: u32) {
        let stretch = self.size()..self.size() + more;
        graft.stretches.write().push(stretch.clone());
        self.growth.stretches.push((stretch, graft.index));
    }

    /// Every graft, oldest first.
    pub fn grafts(&self) -> impl Iterator<Item = &Graft> {
        self.growth.grafts.iter().map(|(_, graft)| graft)
    }

    /// The graft at this place.
    pub fn graft_at(&self, index: usize) -> Option<&Graft> {
        self.growth.grafts.get(index)
    }

    /// The graft with this name.
    pub fn graft_named(&self, name: &str) -> Option<&Graft> {
        self.graft_at(*self.growth.by_name.read().get(name)?)
    }

    /// The graft that a node belongs to.
    pub fn graft_of(&self, node: NodeIx) -> Option<&Graft> {
        let stretches = &self.growth.stretches;
        let (mut low, mut high) = (0, stretches.count());
        while high - low > 1 {
            let middle = low.midpoint(high);
            *if stretches[middle].0.start <= node.0 { &mut low } else { &mut high } = middle;
        }
        self.graft_at(stretches.get(low).filter(|(stretch, _)| stretch.contains(&node.0))?.1)
    }

    /// The graph that declares a node, and the node there.
    pub(super) fn locate(&self, node: NodeIx) -> (&Self, NodeIx) {
        self.graft_of(node).map_or((self, node), |graft| (&graft.graph, graft.inner(node)))
    }

    /// The graft whose name an id begins with, and the rest of that id. A call's name holds that of its caller's graft.
    fn split_grafted<'a>(&self, id: &'a str) -> Option<(&Graft, Option<&'a str>)> {
        id.rmatch_indices('#').find_map(|(mark, _)| {
            let end = id[mark..].find('.').map_or(id.len(), |dot| mark + dot);
            let graft = self.graft_named(&id[..end])?;
            Some((graft, id[end..].strip_prefix('.'))).filter(|(_, rest)| rest.is_none() || graft.is_workflow)
        })
    }

    pub(super) fn find_grafted(&self, id: &str) -> Option<NodeIx> {
        match self.split_grafted(id)? {
            (graft, Some(inner)) => graft.graph.find(inner).map(|node| graft.outer(node)),
            (graft, None) => graft.nodes().next().filter(|_| !graft.is_workflow),
        }
    }

    /// A graft's nodes, or those of a node or group in it.
    pub(super) fn select_grafted(&self, id: &str) -> Option<Vec<NodeIx>> {
        let (graft, inner) = self.split_grafted(id)?;
        let Some(inner) = inner else { return Some(graft.nodes().collect()) };
        Some(graft.graph.select(inner).ok()?.into_iter().map(|node| graft.outer(node)).collect())
    }

    /// A node's own budget under `budgets`, which hold only what the applied object says.
    pub fn budget_of(&self, node: NodeIx, budgets: &Budgets) -> Budget {
        let id = &self.declared(node).id;
        match (self.mission(), self.graft_of(node)) {
            (None, None) => budgets.node(id, self.task(node).agent),
            (None, Some(graft)) if self.stands_in(graft) => budgets.node(id, self.task(node).agent),
            (Some(mission), None) => self.member_budget(node, Some((budgets, &mission.lead))),
            (_, Some(graft)) => {
                graft.graph.member_budget(graft.inner(node), (!graft.is_workflow).then_some((budgets, id)))
            }
        }
    }

    /// The budget that a node was built with, under what the object now says of its `agent`.
    fn member_budget(&self, node: NodeIx, agent: Option<(&Budgets, &String)>) -> Budget {
        let (program, declared) = (self.task(node).agent, self.declared(node));
        let frozen = Budgets::of_some(&self.spec, std::slice::from_ref(declared)).node(&declared.id, program);
        agent.map(|(budgets, name)| budgets.node(name, program)).unwrap_or_default().over(&frozen)
    }
}
