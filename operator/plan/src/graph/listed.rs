//! Groups whose members are listed in the middle of a run.
//!
//! Such a group has one more node, its lister, which has the group's id and waits for its dependencies. Until that has
//! made its list, the group and its reducers are empty and stand for the lister. Then the graph gives way to a successor
//! in which their members follow every node that the run had, so that no node ever changes its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentflow_crds::{FieldPath, Problem};
use agentflow_template::{Value, from_json};

use super::build::Faults;
use super::substitute::Substitution;
use super::{Declaration, Graph, NodeIx, Tasks};

/// Each builds the graph anew.
const MAX_LISTED_GROUPS: usize = 64;

/// What a run has found out about its groups.
#[derive(Clone, Debug, Default)]
pub(super) struct Found {
    /// The values of the groups over changed files, by their ids.
    pub(super) changed: BTreeMap<String, Arc<[Value]>>,
    /// In the order in which they were made.
    pub(super) lists: Vec<List>,
}

impl Found {
    pub(super) fn has(&self, lister: NodeIx) -> bool {
        self.lists.iter().any(|list| list.lister == lister)
    }
}

#[derive(Clone, Debug)]
pub(super) struct List {
    lister: NodeIx,
    /// `None` for a stand-in.
    values: Option<Arc<[Value]>>,
    /// Where its members begin, unless that is where the graph ends.
    first: u32,
}

/// A graph with one more list, which has yet to take the place of the one that it was made from.
#[derive(Debug)]
pub struct Expansion {
    lister: NodeIx,
    graph: Arc<Graph>,
}

impl Declaration {
    /// The node that lists its members in the middle of a run, or those of the group that it reduces.
    pub fn lister(&self) -> Option<NodeIx> {
        self.lister
    }
}

impl Graph {
    /// The listers that the spec declares.
    pub fn listers(&self) -> impl Iterator<Item = NodeIx> {
        (0..self.declarations.len()).filter_map(|position| self.own_lister(position))
    }

    pub(crate) fn own_lister(&self, position: usize) -> Option<NodeIx> {
        self.declarations[position].lister.filter(|lister| self.position(*lister) == position)
    }

    /// Gives the listed groups their members. Without `found`, each gets a stand-in.
    pub(super) fn add_lists(&mut self, found: Option<&Found>, faults: &mut Faults) {
        if let Some(lister) = self.listers().nth(MAX_LISTED_GROUPS) {
            let message = format!("a pipeline lists at most {MAX_LISTED_GROUPS} groups at run time");
            return faults
                .problems
                .push(FieldPath::node(self.position(lister)).key("fanout").problem(message));
        }
        let stand_ins = || self.listers().map(|lister| List { lister, values: None, first: 0 }).collect();
        for List { lister, values, first } in found.map_or_else(stand_ins, |found| found.lists.clone()) {
            let mut first = first.max(self.own_size());
            for position in 0..self.declarations.len() {
                if self.declarations[position].lister == Some(lister) {
                    self.fill(position, first, values.clone(), faults);
                    first = first.max(self.own_size());
                }
            }
        }
    }

    /// Whether `lister` has made its list.
    pub fn has_listed(&self, lister: NodeIx) -> bool {
        let (graph, lister) = self.locate(lister);
        graph.found.has(lister)
    }

    /// Whether this is the id of a group whose members are yet to be listed.
    pub fn is_unlisted(&self, id: &str) -> bool {
        self.declaration(id).and_then(Declaration::lister).is_some_and(|lister| !self.has_listed(lister))
    }

    /// What the graph that declares `lister` becomes with these values.
    pub fn with_list(&self, lister: NodeIx, values: &[serde_json::Value]) -> Result<Expansion, Vec<Problem>> {
        let (graph, inner) = self.locate(lister);
        if graph.own_lister(graph.position(inner)) != Some(inner) || self.has_listed(lister) {
            return Err(vec![FieldPath::node(graph.position(inner)).problem("has no list to make")]);
        }
        let mut found = graph.found.clone();
        let values = Some(values.iter().map(from_json).collect());
        found.lists.push(List { lister: inner, values, first: graph.size() });
        let successor = graph.rebuilt(found)?;
        self.check_room(successor.size() - graph.size())?;
        Ok(Expansion { lister, graph: successor })
    }

    /// Lets the run go on with an expansion's graph. Only the fold of a journal may call this.
    pub fn adopt(&self, Expansion { lister, graph }: Expansion) {
        match self.graft_of(lister) {
            Some(graft) => {
                self.extend_graft(graft, graph.size() - graft.graph.size());
                graft.graph.give_way_to(graph);
            }
            None => self.give_way_to(graph),
        }
    }

    /// Refuses a list in which a member lacks a field that its settings name, as they would get the braces instead.
    pub(super) fn require_fields(&self, position: usize, faults: &mut Faults) {
        let declaration = &self.declarations[position];
        let (Tasks::PerMember(settings), Some(members), Some(_)) =
            (&declaration.tasks, &declaration.members, declaration.lister)
        else {
            return;
        };
        let text = settings.to_string();
        let lacking = (0..members.len).find_map(|index| {
            let path = Substitution { members, fields: &members.fields(index) }.first_missing(&text)?;
            Some(format!("`{}` has no `{path}`", members.id(index)))
        });
        faults.problems.extend(lacking.map(|message| FieldPath::node(position).problem(message)));
    }
}
