//! Groups whose members are known only at run time, and the graphs that follow each other as they become known.
//!
//! The graph that is built from such a spec has one stand-in for each of them, so that all can be checked before
//! anything runs. A run with a group over changed files starts with a graph that has no nodes, and gains the real one
//! with the members' values. The other groups are [listed](super::listed) later.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use agentflow_crds::{ChangeList, FieldPath, Problem};
use agentflow_template::from_json;
use serde_json::{Value, json};

use super::build::Faults;
use super::substitute::Substitution;
use super::{Found, Graph, NodeIx, Tasks};

/// Starts each text of a stand-in that would come from outside.
const MARK: &str = "<changed ";
/// The same for a value of which nothing is known.
pub(super) const UNKNOWN: &str = "<found at run time>";
/// Text from outside is a value in these settings. In others it could be a command, an option or an address.
const TAKE_DATA: [&str; 4] = ["env", "successCriteria", "cacheFiles", "description"];

/// The values of each late group's members, by the group's id.
pub type Expansions = BTreeMap<String, Vec<Value>>;

/// Where a graph stands with its late groups.
#[derive(Debug, Default)]
pub(super) enum Stage {
    /// As the spec alone gives it.
    #[default]
    Written,
    Awaiting {
        sample: Arc<Graph>,
    },
    /// It has no nodes of its own, and each round is grafted on.
    Rounds {
        sample: Arc<Graph>,
    },
    Expanded {
        sample: Arc<Graph>,
        /// Whether no late group has a member.
        is_idle: bool,
    },
}

/// A graph as it is now: the last of those that have taken each other's place.
#[derive(Clone, Debug)]
pub struct Current(pub Arc<Graph>);

impl Deref for Current {
    type Target = Arc<Graph>;

    fn deref(&self) -> &Arc<Graph> {
        std::iter::successors(Some(&self.0), |graph| graph.successor.get()).last().unwrap_or(&self.0)
    }
}

/// A path that no program can take for an option.
pub fn operand(path: &str) -> String {
    if path.starts_with('-') { format!("./{path}") } else { path.into() }
}

/// The members for a list of changed files.
pub fn members_for(list: &ChangeList) -> Vec<Value> {
    let member = |file: &agentflow_crds::ChangedFile| {
        json!({
            "path": operand(&file.path),
            "dir": file.path.rsplit_once('/').map_or(".".into(), |(dir, _)| operand(dir)),
            "change": file.change,
            "previous_path": operand(file.previous_path.as_ref().unwrap_or(&file.path)),
            "base": list.base,
        })
    };
    list.files.iter().map(member).collect()
}

pub(super) fn stand_in() -> Value {
    let (file, dir) = (format!("{MARK}file>"), format!("{MARK}directory>"));
    json!({"path": file, "dir": dir, "change": "modified", "previous_path": file, "base": "<base commit>"})
}

impl Graph {
    /// The places in `spec.nodes` of the groups over changed files.
    pub fn late_groups(&self) -> impl Iterator<Item = usize> {
        let fanouts = self.spec.nodes.iter().map(|node| node.fanout.as_ref());
        fanouts.enumerate().filter(|(_, it)| it.is_some_and(|it| it.changed.is_some())).map(|(at, _)| at)
    }

    /// The graph that a run of this one starts with.
    pub fn at_start(self: &Arc<Self>) -> Result<Arc<Self>, Vec<Problem>> {
        if self.spec.rounds() > 1 {
            return Ok(self.without_nodes());
        }
        let has_changed = self.late_groups().next().is_some();
        if !has_changed && self.listers().next().is_none() {
            return Ok(self.clone());
        }
        let mut graph = Self::bare(&self.name, self.spec.clone());
        graph.wire(&mut Faults::default());
        graph.succeed(self, Stage::Awaiting { sample: self.clone() });
        graph.needs_workers |= has_changed;
        if has_changed { Ok(graph.into()) } else { graph.rebuilt(Found::default()) }
    }

    /// A run's needs are the same from its start to its end, however many members there are.
    pub(super) fn succeed(&mut self, earlier: &Self, stage: Stage) {
        self.key_variables.clone_from(&earlier.key_variables);
        self.sources.clone_from(&earlier.sources);
        self.references.clone_from(&earlier.references);
        self.pool.clone_from(&earlier.pool);
        (self.needs_workers, self.has_writing_guests) = (earlier.needs_workers, earlier.has_writing_guests);
        (self.allowance, self.stage) = (earlier.allowance, stage);
    }

    /// A graph to take its place, with all that its run has `found`.
    pub(super) fn rebuilt(&self, found: Found) -> Result<Arc<Self>, Vec<Problem>> {
        let (Stage::Awaiting { sample } | Stage::Expanded { sample, .. }) = &self.stage else {
            return Err(vec![FieldPath::default().key("nodes").problem("have all their members already")]);
        };
        let is_idle = self.late_groups().next().is_some() && found.changed.values().all(|it| it.is_empty());
        Self::build_with(&self.name, self.spec.clone(), Some(&found.clone()), |graph| {
            graph.succeed(self, Stage::Expanded { sample: sample.clone(), is_idle });
            (graph.growth, graph.found) = (self.growth.clone(), found);
        })
    }

    /// Whether it has no nodes yet.
    pub fn is_awaiting(&self) -> bool {
        matches!(self.stage, Stage::Awaiting { .. })
    }

    /// A graph with each task that the run may have, also while its members are unknown.
    pub fn sample(&self) -> &Self {
        match &self.stage {
            Stage::Written => self,
            Stage::Awaiting { sample } | Stage::Rounds { sample } | Stage::Expanded { sample, .. } => sample,
        }
    }

    /// The graph that an awaiting one becomes with these members.
    pub fn expanded(&self, members: &Expansions) -> Result<Arc<Self>, Vec<Problem>> {
        let values =
            |(id, values): (&String, &Vec<Value>)| (id.clone(), values.iter().map(from_json).collect());
        self.rebuilt(Found { changed: members.iter().map(values).collect(), lists: Vec::new() })
    }

    /// Lets `graph` take its place in its run. Only the fold of a journal may call this.
    pub fn give_way_to(&self, graph: Arc<Self>) {
        self.successor.get_or_init(|| graph);
    }

    /// Whether a node is skipped because there is nothing to work on. Only scripts run then, so it costs nothing.
    pub(crate) fn spares(&self, node: NodeIx) -> bool {
        matches!(self.stage, Stage::Expanded { is_idle: true, .. }) && self.task(node).agent.calls_model()
    }

    /// The late group that a node is a member of or reduces, and which of its members the node was given.
    pub fn late_members(&self, node: NodeIx) -> Option<(&str, Vec<usize>)> {
        let (mut members, index) = self.member(node).filter(|_| self.graft_of(node).is_none())?;
        let mut indexes = vec![index];
        while let Some(of) = members.reduced() {
            indexes = indexes.iter().flat_map(|index| members.reduced_indexes(*index).to_vec()).collect();
            members = of;
        }
        members.is_late().then(|| (&*members.group, indexes.into_iter().map(|it| it as usize).collect()))
    }

    /// Refuses each setting in which text from outside could be more than a value.
    pub(super) fn keep_data_out_of_settings(&self, position: usize, faults: &mut Faults) {
        let declaration = &self.declarations[position];
        let (Tasks::PerMember(settings), Some(members)) = (&declaration.tasks, &declaration.members) else {
            return;
        };
        if !members.has_stand_in() {
            return;
        }
        let mut settings = settings.clone();
        Substitution { members, fields: &members.fields(0) }.json(&mut settings);
        let settings = settings.as_object().into_iter().flatten();
        let (mark, what) = if members.is_unknown() {
            (UNKNOWN, "what is found at run time")
        } else {
            (MARK, "a changed file's name")
        };
        for (name, _) in
            settings.filter(|(name, it)| !TAKE_DATA.contains(&&***name) && it.to_string().contains(mark))
        {
            let message =
                format!("cannot take {what}; only `prompt`, `env`, `successCriteria` and `cacheFiles` can");
            faults.problems.push(FieldPath::node(position).key(name).problem(message));
        }
    }

    /// For the graph of a workflow, which is grafted on whole.
    pub(super) fn without_late_groups(self: Arc<Self>) -> Result<Arc<Self>, Vec<Problem>> {
        let message = "cannot be set in a workflow; set `changed` on a root of the Agentiflow's scope";
        let problem = |position| FieldPath::node(position).key("fanout").key("changed").problem(message);
        let problems: Vec<_> = self.late_groups().map(problem).collect();
        if problems.is_empty() { Ok(self) } else { Err(problems) }
    }
}
