//! Builds a graph from a spec, collecting every problem on the way.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use agentflow_crds::{Agent, Fanout, FieldPath, Kind, Node, PipelineSpec, Problem, Task, suggest};
use agentflow_template::{Allowance, Value};

use super::edges::{Edges, Searches};
use super::{Declaration, Found, Graph, MAX_NODES, Members, NodeIx, Role, Stage, Tasks, too_many};
use crate::prompt;

/// A group's members tend to share their faults, so a few stand for all.
const FAULTY_MEMBERS_SHOWN: usize = 3;

/// What is wrong so far.
#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) problems: Vec<Problem>,
    /// Groups that could not be expanded. Nothing is said about their members.
    unexpanded: HashSet<String>,
}

impl Faults {
    /// Whether `id` is such a group, or may be one of its members.
    pub(crate) fn hides(&self, id: &str) -> bool {
        self.unexpanded.contains(id)
            || id.rsplit_once('_').is_some_and(|(group, _)| self.unexpanded.contains(group))
    }
}

impl Graph {
    /// Expands and checks the spec of the object called `name`.
    pub fn build(name: &str, spec: PipelineSpec) -> Result<Arc<Self>, Vec<Problem>> {
        let is_workflow = spec.template == Some(true);
        let graph = Self::build_with(name, spec, None, |_| {})?;
        if is_workflow { graph.without_late_groups() } else { Ok(graph) }
    }

    /// The same for a spec that a model wrote.
    pub fn build_generated(name: &str, spec: PipelineSpec) -> Result<Arc<Self>, Vec<Problem>> {
        let graph = Self::build_with(name, spec, None, |graph| graph.allowance = Allowance::SCANT)?;
        // Such a list could reach past the flow's scope, and past the size that was allowed.
        if let Some(lister) = graph.listers().next() {
            let place = FieldPath::node(graph.position(lister)).key("fanout");
            return Err(vec![place.problem("cannot be listed at run time here; give its `values`")]);
        }
        graph.without_late_groups()
    }

    /// With no node declared yet.
    pub(super) fn bare(name: &str, spec: PipelineSpec) -> Self {
        let git_secret =
            spec.workspace.as_ref().and_then(|workspace| workspace.git.as_ref()?.secret_ref.as_ref());
        let files = spec.workspace.as_ref().and_then(|workspace| workspace.config_map_ref.as_ref());
        let references = (git_secret.map(|secret| ((Kind::Secret, secret.name.clone()), false)).into_iter())
            .chain(files.map(|files| ((Kind::ConfigMap, files.name.clone()), false)))
            .collect();
        Self {
            name: name.into(),
            declarations: Vec::with_capacity(spec.nodes.len()),
            has_tolerant_nodes: spec.nodes.iter().any(Node::is_tolerant),
            spec,
            starts: Vec::new(),
            stretches: Vec::new(),
            covers: Vec::new(),
            watchers: Vec::new(),
            by_id: HashMap::new(),
            edges: Edges::default(),
            in_cycle: HashSet::new(),
            references,
            needs_workers: false,
            allowance: Allowance::AMPLE,
            has_writing_guests: false,
            sources: BTreeSet::new(),
            pool: None,
            growth: Arc::default(),
            found: Found::default(),
            successor: OnceLock::new(),
            stage: Stage::Written,
            key_variables: BTreeSet::new(),
        }
    }

    /// Without `found`, each late group has a stand-in.
    pub(super) fn build_with(
        name: &str,
        spec: PipelineSpec,
        found: Option<&Found>,
        complete: impl FnOnce(&mut Self),
    ) -> Result<Arc<Self>, Vec<Problem>> {
        let mut faults = Faults { problems: spec.check(), ..Faults::default() };
        let mut graph = Self::bare(name, spec);
        let malformed: HashSet<_> = faults.problems.iter().filter_map(faulty_fanout).collect();
        for position in 0..graph.spec.nodes.len() {
            graph.declare(position, malformed.contains(&position), found, &mut faults);
        }
        graph.add_lists(found, &mut faults);
        if graph.own_size() > MAX_NODES {
            return Err(vec![too_many(&FieldPath::default().key("nodes"), graph.own_size().into())]);
        }
        let agents: Vec<_> =
            (0..graph.spec.nodes.len()).map(|position| graph.resolve(position, &mut faults)).collect();
        graph.wire(&mut faults);
        complete(&mut graph);

        let graph = Arc::new(graph);
        // A run's prompts were checked with stand-ins.
        let mut searches = Searches::default();
        for (position, agents) in agents.iter().enumerate().filter(|_| found.is_none()) {
            prompt::check(&graph, position, agents, &mut searches, &mut faults);
        }
        let mut seen = HashSet::new();
        faults.problems.retain(|problem| seen.insert(problem.clone()));
        if faults.problems.is_empty() { Ok(graph) } else { Err(faults.problems) }
    }

    fn declare(&mut self, position: usize, malformed: bool, found: Option<&Found>, faults: &mut Faults) {
        let (nodes, first) = (self.spec.nodes.clone(), self.own_size());
        let (node, fanout) = (&nodes[position], nodes[position].fanout.as_deref().filter(|_| !malformed));
        let is_listed = fanout.is_some_and(Fanout::is_listed);
        let source = fanout.and_then(reduced).and_then(|from| self.declaration(from));
        let lister = if is_listed { Some(NodeIx(first)) } else { source.and_then(Declaration::lister) };
        self.by_id.entry(node.id.clone()).or_insert(position);
        self.declarations.push(Declaration {
            id: node.id.clone(),
            range: first..first,
            members: None,
            lister,
            tasks: Tasks::Invalid,
            role: Role::default(),
            template: None,
        });
        if is_listed {
            self.needs_workers |= fanout.is_some_and(|it| it.glob.is_some());
            self.place(position, first..first + 1);
        }
        if fanout.is_some() {
            let changed = found.map(|found| found.changed.get(&node.id).cloned().unwrap_or_default());
            self.fill(position, self.own_size(), lister.map(|_| Arc::default()).or(changed), faults);
        }
        if self.declarations[position].members.is_none() {
            faults.unexpanded.extend((node.fanout.is_some() || malformed).then(|| node.id.clone()));
            self.declarations[position].range = self.own_size()..self.own_size() + 1;
            self.place(position, self.declarations[position].range.clone());
        }
    }

    /// Gives a group its members, from `first` on. `late` holds the values that were found at run time.
    pub(super) fn fill(
        &mut self,
        position: usize,
        first: u32,
        late: Option<Arc<[Value]>>,
        faults: &mut Faults,
    ) {
        let node = &self.spec.nodes[position];
        let Some(fanout) = node.fanout.as_deref().filter(|_| !faults.unexpanded.contains(&node.id)) else {
            return;
        };
        let path = FieldPath::node(position).key("fanout");
        match Members::new(&node.id, first, (fanout, late), &path, |from, path| {
            self.earlier_group(from, &path)
        }) {
            Ok(members) => {
                let (range, declaration) = (first..first + members.len, &mut self.declarations[position]);
                declaration.template = prompt::compile(node, Some(&members)).ok();
                (declaration.range, declaration.members) = (range.clone(), Some(members.into()));
                self.place(position, range);
            }
            Err(problem) => {
                faults
                    .problems
                    .extend(Some(problem).filter(|_| !reduced(fanout).is_some_and(|it| faults.hides(it))));
                faults.unexpanded.insert(node.id.clone());
            }
        }
    }

    fn place(&mut self, position: usize, nodes: Range<u32>) {
        if nodes.is_empty() {
            return;
        }
        self.starts.push((nodes.start, position.try_into().unwrap_or(u32::MAX)));
        match self.stretches.last_mut().filter(|last| last.end == nodes.start) {
            Some(last) => last.end = nodes.end,
            None => self.stretches.push(nodes),
        }
    }

    fn earlier_group(&self, id: &str, path: &FieldPath) -> Result<Arc<Members>, Problem> {
        self.declaration(id).and_then(|found| found.members.clone()).ok_or_else(|| {
            let groups = self.declarations.iter().filter(|known| known.is_group()).map(|known| &known.id);
            path.problem(match self.spec.nodes.iter().find(|node| node.id == id) {
                Some(node) if node.fanout.is_some() => {
                    format!("the group `{id}` must be listed before its reducer")
                }
                Some(_) => format!("`{id}` has no `fanout`, so there is nothing to reduce"),
                None => format!("there is no group `{id}`{}", suggest(id, groups)),
            })
        })
    }

    /// Fills in the defaults of one declaration, and returns the agents that its nodes use.
    fn resolve(&mut self, position: usize, faults: &mut Faults) -> BTreeSet<Agent> {
        let node = &self.spec.nodes[position];
        if let Some(member) = self.find_member(&node.id) {
            let message =
                format!("`{}` is also a member of the group `{}`", node.id, self.declared(member).id);
            faults.problems.push(FieldPath::node(position).key("id").problem(message));
        }
        let settings = node.fanout.as_ref().and_then(|_| serde_json::to_value(&node.settings).ok());
        let varying = settings.filter(|settings| settings.to_string().contains("{{"));
        let is_plain = |node: &Node| node.pipeline.is_none() && node.settings.schedule.is_none();
        let is_like = |other: &Node| other.settings == node.settings && is_plain(other) && is_plain(node);
        let twin = position.checked_sub(1).filter(|before| is_like(&self.spec.nodes[*before]));
        self.declarations[position].tasks =
            match (varying, twin.map(|before| &self.declarations[before].tasks)) {
                (Some(settings), _) => Tasks::PerMember(settings),
                (None, Some(Tasks::Shared(task))) if task.schedule.is_none() => Tasks::Shared(task.clone()),
                (None, _) => match Task::resolve(&self.spec, position, &node.settings) {
                    Ok(task) => Tasks::Shared(Arc::new(task)),
                    Err(problems) => {
                        faults.problems.extend(problems);
                        Tasks::Invalid
                    }
                },
            };

        self.keep_data_out_of_settings(position, faults);
        self.require_fields(position, faults);

        let (mut agents, mut roles, mut refused) = (BTreeSet::new(), BTreeSet::new(), 0);
        for node in self.distinct_nodes(position) {
            match self.try_task(node) {
                Ok(task) => {
                    agents.insert(task.agent);
                    roles.insert(Role::of(&task));
                    self.note_needs(&task);
                    let watched =
                        task.schedule.as_ref().and_then(|it| self.by_id.get(&it.until_fanout_settles_from));
                    self.watchers.extend(watched.map(|group| (node, *group)));
                }
                Err(problems) => {
                    faults.problems.extend(problems);
                    refused += 1;
                    if refused == FAULTY_MEMBERS_SHOWN {
                        break;
                    }
                }
            }
        }
        if roles.len() > 1 {
            let message = "must be `approval` or `pipeline` for all members or for none";
            faults.problems.push(FieldPath::node(position).key("agent").problem(message));
        }
        self.declarations[position].role = roles.pop_first().unwrap_or_default();
        agents
    }

    /// Enough nodes of a declaration to see each of its tasks.
    pub fn distinct_nodes(&self, position: usize) -> impl Iterator<Item = NodeIx> + use<> {
        let declaration = &self.declarations[position];
        declaration.nodes().take(if matches!(declaration.tasks, Tasks::PerMember(_)) {
            usize::MAX
        } else {
            1
        })
    }
}

/// The group that a reducer names.
fn reduced(fanout: &Fanout) -> Option<&str> {
    fanout.batches.as_ref().map(|it| &*it.from).or(fanout.group_by.as_ref().map(|it| &*it.from))
}

/// The position of the node whose `fanout` a problem is about.
fn faulty_fanout(problem: &Problem) -> Option<usize> {
    let path = problem.path.to_string();
    let (position, _) = path.strip_prefix("nodes[")?.split_once("].fanout")?;
    position.parse().ok()
}
