//! The graph of a Pipeline with `nRun`. Its run has no nodes of its own: each round and each edit is grafted on.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use agentflow_crds::{FieldPath, PipelineSpec, Problem, Task, Tools};

use super::{Faults, Graft, Graph, NodeIx, Part, Stage};

const SHARES_FILES: &str = "cannot be `read_write` with `nRun` unless the node has `useWorktree: true`: \
    each round would start from the edits of the last, and the best one's could be lost";

impl Part {
    /// The optimizer of a pipeline that has one.
    pub(super) fn optimizer(spec: &PipelineSpec) -> Result<Option<Self>, Vec<Problem>> {
        let Some(spec) = spec.optimizer_pipeline() else { return Ok(None) };
        let name = PipelineSpec::OPTIMIZER;
        let graph = Graph::build(name, spec)
            .map_err(|all| all.into_iter().map(blame_optimizer).collect::<Vec<_>>())?;
        Ok(Some(Self { name: name.into(), is_workflow: false, graph, place: FieldPath::default() }))
    }
}

/// What is wrong with the optimizer's node is wrong with `optimizer`, unless a default is to blame.
pub(super) fn blame_optimizer(problem: Problem) -> Problem {
    let Some(field) = problem.path.below(&FieldPath::node(0)) else { return problem };
    let message = format!("{field}: {}; its settings come from `agentDefaults`", problem.message);
    FieldPath::default().key("optimizer").problem(message.trim_start_matches(": "))
}

impl Graph {
    /// What keeps its rounds from being compared.
    pub(super) fn unfit_for_rounds(&self) -> Vec<Problem> {
        if self.spec.rounds() == 1 {
            return Vec::new();
        }
        let is_read_only = self.spec.workspace.as_ref().is_some_and(|it| it.read_only == Some(true));
        let leaves_edits = |task: Arc<Task>| {
            let mount = task.target.non_local.as_ref().and_then(|it| it.workdir_read_only);
            let is_kept_out = is_read_only || mount == Some(true);
            task.agent.calls_model() && task.tools == Tools::ReadWrite && !task.use_worktree && !is_kept_out
        };
        let writers = |graph: &Self| {
            let writes = |at: &usize| graph.distinct_nodes(*at).any(|node| leaves_edits(graph.task(node)));
            let problem = |at| FieldPath::node(at).key("tools").problem(SHARES_FILES);
            (0..graph.declarations.len()).filter(writes).map(problem).collect::<Vec<_>>()
        };
        let called = self
            .parts()
            .iter()
            .flat_map(|part| writers(&part.graph).into_iter().map(|it| self.blame(part, it)));
        let changed = self.late_groups().map(|at| {
            let message = "cannot go with `nRun`; optimize the pipeline on a fixed list of files";
            FieldPath::node(at).key("fanout").key("changed").problem(message)
        });
        let has_notes =
            self.spec.scratchboard || self.parts().iter().any(|part| part.graph.spec.scratchboard);
        let records = [("findings", self.files_findings()), ("scratchboard", has_notes)];
        let shared = records.into_iter().filter(|(_, is_kept)| *is_kept).map(|(key, _)| {
            let message = format!("cannot go with `{key}`, in which the rounds' work would be mixed");
            FieldPath::default().key("nRun").problem(message)
        });
        writers(self).into_iter().chain(called).chain(changed).chain(shared).collect()
    }

    /// The graph that a run with rounds starts with.
    pub(super) fn without_nodes(self: &Arc<Self>) -> Arc<Self> {
        let mut graph = Self::bare(&self.name, self.spec.clone());
        graph.wire(&mut Faults::default());
        graph.succeed(self, Stage::Rounds { sample: self.clone() });
        graph.into()
    }

    /// In a run with rounds, the graph of the pipeline as it was applied.
    pub fn applied(&self) -> Option<&Arc<Self>> {
        if let Stage::Rounds { sample } = &self.stage { Some(sample) } else { None }
    }

    /// The graph of its optimizer alone.
    pub fn optimizer(&self) -> Option<&Arc<Self>> {
        let part = self.parts().iter().find(|part| !part.is_workflow && self.mission().is_none());
        part.map(|part| &part.graph)
    }

    /// The graph of one round, which runs `spec` in place of its own.
    pub fn variant(&self, spec: PipelineSpec) -> Result<Arc<Self>, Vec<Problem>> {
        Self::build(&self.name, spec)
    }

    /// Whether `graft` is a round or the optimizer, and so is under the object's own settings as they change.
    pub(crate) fn stands_in(&self, graft: &Graft) -> bool {
        self.applied().is_some() && graft.caller.is_none()
    }

    /// Makes the round with this graft the one whose result is the run's. Only the fold of a journal may call this.
    pub fn keep(&self, graft: usize) {
        self.growth.kept.store(graft, Ordering::Relaxed);
    }

    /// The round whose result is the run's, if it has rounds.
    pub fn kept(&self) -> Option<&Graft> {
        self.applied().and_then(|_| self.graft_at(self.growth.kept.load(Ordering::Relaxed)))
    }

    /// The nodes of `graft`, and of all that they have called.
    pub fn nodes_under(&self, graft: &Graft) -> impl Iterator<Item = NodeIx> {
        let is_under = move |inner: &&Graft| {
            std::iter::successors(Some(*inner), |it| self.graft_of(it.caller?))
                .any(|it| it.index == graft.index)
        };
        self.grafts().filter(is_under).flat_map(Graft::nodes)
    }

    /// The nodes that make up the run's result: those of the round that is kept, or else all.
    pub fn result_nodes(&self) -> impl Iterator<Item = NodeIx> {
        let all = self.nodes().take_while(|_| self.applied().is_none());
        all.chain(self.kept().into_iter().flat_map(|round| self.nodes_under(round)))
    }

    /// What a result calls a node. Those of the round that is kept go by the ids that were applied.
    pub fn result_id(&self, node: NodeIx) -> String {
        let id = self.id(node);
        self.kept().and_then(|round| id.strip_prefix(&round.name)?.strip_prefix('.')).unwrap_or(&id).into()
    }
}
