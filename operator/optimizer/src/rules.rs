//! Whether an edit stays within what was applied. Every limit comes from the applied pipeline, so none can creep.

use std::collections::HashSet;
use std::sync::Arc;

use agentflow_crds::manifest::read_as;
use agentflow_crds::{Agent, FieldPath, PipelineSpec, Problem, TargetKind, Task, Tools, suggest};
use agentflow_plan::Graph;
use agentflow_template::Template;
use serde_json::json;

use crate::edit::Change;
use crate::{Draft, Edit, order};

pub(crate) const MAX_ADDED: usize = 20;
/// A longer answer is refused.
pub const MAX_EDIT_BYTES: u64 = 1 << 20;
pub(crate) const MAX_FAULTS: usize = 20;
/// The rest of `pipeline` shows the settings of nodes, and so their variables.
const HARMLESS: [&str; 4] = ["name", "description", "working_dir", "fanouts"];
const NEEDS_CAP: &str = "could cost more, which only a run with `budget.usd` or `budget.tokens` allows";

/// What an edit is held to.
pub struct Rules<'a> {
    /// The pipeline as it was applied.
    pub applied: &'a Arc<Graph>,
    /// Whether the run's spend has a cap, within which an edit may spend as it likes.
    pub is_capped: bool,
}

impl Rules<'_> {
    /// Reads an edit of `draft` from an answer. The error lists what is wrong, for the optimizer and for people.
    pub fn read(&self, draft: &Draft, answer: &str) -> Result<Edit, String> {
        if answer.len() as u64 > MAX_EDIT_BYTES {
            return Err(format!("the answer is longer than {} MiB", MAX_EDIT_BYTES >> 20));
        }
        let edit = read_as("edit", unfenced(answer).as_bytes(), |edit| self.check(draft, edit));
        let edit = edit.map_err(|findings| listed(findings.iter().map(ToString::to_string)))?;
        let next = draft.edited(&edit);
        let faults = match self.applied.variant(next.spec.clone()) {
            Ok(_) => order::faults(self, &next),
            Err(problems) => problems.iter().map(|problem| by_name(&next.spec, problem)).collect(),
        };
        if faults.is_empty() { Ok(edit) } else { Err(listed(faults.into_iter())) }
    }

    /// Whether the optimizer may change the applied node at this place. The others judge its work.
    pub(crate) fn is_open(&self, position: usize) -> bool {
        let spec = self.applied.spec();
        let is_listed = spec.optimize_nodes.as_ref().map(|ids| ids.contains(&spec.nodes[position].id));
        self.tasks(position).all(|task| match task.agent {
            Agent::Shell | Agent::Python => is_listed == Some(true),
            agent => agent.calls_model() && is_listed != Some(false),
        })
    }

    pub(crate) fn position(&self, id: &str) -> Option<usize> {
        self.applied.spec().nodes.iter().position(|node| node.id == id)
    }

    pub(crate) fn tasks(&self, position: usize) -> impl Iterator<Item = Arc<Task>> {
        self.applied.distinct_nodes(position).map(|node| self.applied.task(node))
    }

    fn check(&self, draft: &Draft, edit: &Edit) -> Vec<Problem> {
        let (top, mut problems, mut seen) = (FieldPath::default(), Vec::new(), HashSet::new());
        for (index, id) in edit.remove.iter().flatten().enumerate() {
            if !draft.added.contains_key(id) || !seen.insert(id) {
                let message = "only a node that an earlier edit added can be removed";
                problems.push(top.key("remove").index(index).problem(message));
            }
        }
        for (index, change) in edit.nodes.iter().enumerate() {
            let repeat = (!seen.insert(&change.id)).then(|| ("id", "is named twice in this edit".into()));
            let faults = self.faults(draft, change).into_iter().chain(repeat);
            problems.extend(faults.map(|(key, message)| FieldPath::node(index).key(key).problem(message)));
        }
        if problems.is_empty() && draft.edited(edit).added.len() > MAX_ADDED {
            problems.push(top.key("nodes").problem(format!("at most {MAX_ADDED} nodes can be added in all")));
        }
        problems
    }

    /// Each key of `change` that goes too far, and why.
    fn faults(&self, draft: &Draft, change: &Change) -> Vec<(&'static str, String)> {
        let (key, named) = change.like.as_ref().map_or(("id", &change.id), |like| ("like", like));
        let Some(position) = self.position(draft.origin(named)) else {
            let hint = suggest(named, draft.spec.nodes.iter().take(1000).map(|node| &node.id));
            return vec![(key, format!("there is no node `{named}`{hint}; a new node needs `like`"))];
        };
        if !self.is_open(position) {
            let rewiring =
                Change { id: change.id.clone(), depends_on: change.depends_on.clone(), ..Change::default() };
            let message = format!("`{named}` is fixed, and only its `dependsOn` can change");
            return Vec::from_iter((*change != rewiring).then_some((key, message)));
        }
        let tasks: Vec<_> = self.tasks(position).collect();
        // No cap counts the machines that are rented.
        let is_rented =
            tasks.iter().any(|it| matches!(it.target.kind, Some(TargetKind::Ec2 | TargetKind::Ecs)));
        let why = if is_rented { "could cost more on a rented machine" } else { NEEDS_CAP };
        let costs = |is_more: bool| (is_more && (is_rented || !self.is_capped)).then(|| why.to_owned());
        let raises = |new: Option<u32>, old: fn(&Task) -> u32| tasks.iter().any(|task| new > Some(old(task)));
        let writes =
            change.tools == Some(Tools::ReadWrite) && tasks.iter().any(|it| it.tools != Tools::ReadWrite);
        let model = change.model.as_ref().filter(|_| tasks.iter().any(|task| task.model != change.model));
        let faults = [
            (
                "like",
                change.like.as_ref().and_then(|_| self.copy_fault(draft, change, position).or(costs(true))),
            ),
            ("prompt", change.prompt.as_ref().and_then(|prompt| self.prompt_fault(prompt, position))),
            ("model", model.and_then(|model| self.model_fault(model, &tasks).or(costs(true)))),
            ("tools", writes.then(|| "cannot be widened".into())),
            ("retries", costs(raises(change.retries, |task| task.retries))),
            ("timeoutSeconds", costs(raises(change.timeout_seconds, |task| task.timeout_seconds))),
        ];
        faults.into_iter().filter_map(|(key, fault)| Some((key, fault?))).collect()
    }

    fn copy_fault(&self, draft: &Draft, change: &Change, position: usize) -> Option<String> {
        let model = &self.applied.spec().nodes[position];
        let is_word = change.id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        // The edits of a copy would join the run's patch, and no check would have started from them.
        let only_reads = |task: Arc<Task>| {
            task.agent.calls_model() && task.tools == Tools::ReadOnly && task.schedule.is_none()
        };
        let rules = [
            (draft.node(&change.id).is_none(), "is only for a new node"),
            (is_word, "needs an `id` of letters, digits, `-` and `_`"),
            (change.prompt.is_some(), "needs a `prompt`"),
            (
                model.fanout.is_none() && self.tasks(position).all(only_reads),
                "must name a single `read_only` agent",
            ),
            (
                model.settings.budget.is_none(),
                "names a node with a budget of its own, which a copy would double",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault.into())
    }

    /// A prompt that does not compile is refused when the graph is built.
    fn prompt_fault(&self, prompt: &str, position: usize) -> Option<String> {
        if prompt.matches(SETTINGS).count() > MAX_MENTIONS {
            return Some(format!("cannot have the word `{SETTINGS}` more than {MAX_MENTIONS} times"));
        }
        let before = reads_of_settings(&self.applied.spec().nodes[position].prompt);
        let shows_settings = |path: &Vec<String>| path.get(1).is_none_or(|key| !HARMLESS.contains(&&**key));
        let path = reads_of_settings(prompt)
            .into_iter()
            .find(|path| shows_settings(path) && !before.contains(path))?;
        Some(format!("cannot read `{}`, which may hold secrets", path.join(".")))
    }

    fn model_fault(&self, model: &str, tasks: &[Arc<Task>]) -> Option<String> {
        let way = |task: &Task| json!([task.agent, task.provider, task.auth]).to_string();
        let all = (0..self.applied.spec().nodes.len()).flat_map(|position| self.tasks(position));
        let users = all.filter(|task| task.agent.calls_model() && task.model.as_deref() == Some(model));
        let ways: HashSet<_> = users.map(|task| way(&task)).collect();
        let is_known = tasks.iter().all(|task| ways.contains(&way(task)));
        (!is_known).then(|| "must be one that an applied node uses at the same provider".into())
    }
}

const SETTINGS: &str = "pipeline";
/// Each costs a compilation.
const MAX_MENTIONS: usize = 100;

/// What a prompt reads from its context.
pub(crate) fn references(prompt: &str) -> Vec<Vec<String>> {
    let template = Template::compile(prompt);
    template.iter().flat_map(Template::references).map(|it| it.path.clone()).collect()
}

/// [`references`] passes over a name that the prompt may bind. So each mention is looked at with the others renamed.
fn reads_of_settings(prompt: &str) -> Vec<Vec<String>> {
    let renamed = |text: &str| text.replace(SETTINGS, "renamed_");
    let alone =
        |(at, _)| [&renamed(&prompt[..at]), SETTINGS, &renamed(&prompt[at + SETTINGS.len()..])].concat();
    let reads =
        prompt.match_indices(SETTINGS).take(MAX_MENTIONS).map(alone).flat_map(|variant| references(&variant));
    reads.filter(|path| path[0] == SETTINGS).collect()
}

/// What the outermost code fence holds, or else all of it. A prompt's own fences are indented or quoted.
fn unfenced(answer: &str) -> &str {
    let opening = if answer.starts_with("```") { Some(0) } else { answer.find("\n```").map(|at| at + 1) };
    let inside = opening.and_then(|at| answer[at..].split_once('\n')?.1.split_once("\n```"));
    inside.map_or(answer, |(inside, _)| inside)
}

/// A problem of the edited pipeline, in which the optimizer knows nodes by their ids.
fn by_name(spec: &PipelineSpec, problem: &Problem) -> String {
    let mut nodes = spec.nodes.iter().enumerate();
    let named = nodes.find_map(|(at, node)| Some((&node.id, problem.path.below(&FieldPath::node(at))?)));
    named.map_or_else(|| problem.to_string(), |(id, rest)| format!("`{id}`: {rest}: {}", problem.message))
}

fn listed(faults: impl Iterator<Item = String>) -> String {
    faults.take(MAX_FAULTS).collect::<Vec<_>>().join("\n")
}
