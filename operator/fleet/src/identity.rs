//! Who a node is in its fleet, and what it may do. It follows from the node alone.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use agentflow_crds::flow::{AgentDefinition, Mission, OutputFormat, PermissionMode, Tool};
use agentflow_crds::manifest::read_agent;
use agentflow_evidence::Evidence;
use agentflow_link::fleet::{Caller, Member};
use agentflow_plan::{Graph, NodeIx};

use crate::{ChildKind, Fleet};

const MAX_TURNS: u32 = 50;
const ONLY_JSON: &str = "Your last answer must be one JSON value, with no other text around it.";

static WRITER: LazyLock<String> = LazyLock::new(|| {
    let agent = read_agent("workflow-writer.md", Mission::WORKFLOW_WRITER.as_bytes(), None);
    agent.ok().and_then(|agent| agent.prompt).unwrap_or_default()
});

/// One node, as a member.
#[derive(Debug)]
pub struct Identity<'a> {
    /// How evidence and messages name it.
    pub caller: Caller,
    /// Absent for the lead.
    pub(crate) kind: Option<ChildKind>,
    /// Absent for a node of one of the pool's workflows.
    pub(crate) agent: Option<&'a AgentDefinition>,
    pub(crate) mode: PermissionMode,
    pub(crate) depth: u32,
    pub(crate) tools: BTreeSet<Tool>,
}

impl Identity<'_> {
    /// Whether it is in the message space.
    pub fn takes_part(&self) -> bool {
        matches!(self.kind, None | Some(ChildKind::Agent))
    }
}

/// How evidence names a node that is an `agent`, or else a script of `workflow`, which is empty in a Pipeline.
pub fn caller(graph: &Graph, node: NodeIx, agent: String, workflow: &str) -> Caller {
    let task = graph.task(node);
    let agent =
        if task.agent.calls_model() { agent } else { script_name(workflow, &graph.declared(node).id) };
    Caller { unit: graph.id(node).into(), agent, model: task.model.clone() }
}

/// The [`Caller::agent`] of a script, and of all members of its group.
pub fn script_name(workflow: &str, id: &str) -> String {
    format!("{}{workflow}{}{id}", Evidence::SCRIPT, if workflow.is_empty() { "" } else { "." })
}

impl Fleet {
    /// Of any node of `graph`.
    pub fn identity(&self, graph: &Graph, node: NodeIx) -> Identity<'_> {
        let child = graph.graft_of(node).map(|graft| &self.children[graft.index]);
        let kind = child.map(|child| child.dispatch.kind);
        let name = child.map_or(&self.mission.lead, |child| &child.dispatch.name);
        let name = match kind {
            Some(ChildKind::Generated) => self.generated[name].agent_of(&graph.declared(node).id),
            _ => name,
        };
        let agent = self.mission.agents.get(name).filter(|_| kind != Some(ChildKind::Workflow));
        let own_mode = agent.and_then(|agent| agent.settings.permission_mode).unwrap_or_default();
        let mode = child.map_or(own_mode, |child| own_mode.min(child.dispatch.mode));
        let has_messaging = self.mission.has_messaging() && matches!(kind, None | Some(ChildKind::Agent));
        let mut tools =
            agent.map_or(Tool::OF_WORKFLOWS.into(), |it| it.grants(kind.is_none(), mode, has_messaging));
        let task = graph.task(node);
        match kind {
            _ if task.findings == Some(false) => tools.clear(),
            Some(ChildKind::Writer) => tools.clear(),
            // Its nodes do the work that it lays out, and start none of their own.
            Some(ChildKind::Generated) => tools.retain(|tool| *tool < Tool::BoardClaim),
            _ => {}
        }
        // A workflow that shares an agent's name must not pass for that agent.
        let agent_name = if agent.is_some() { name.into() } else { format!("workflow:{name}") };
        let caller = caller(graph, node, agent_name, name);
        Identity { caller, kind, agent, mode, depth: child.map_or(0, |child| child.depth), tools }
    }

    /// What the worker must know of a node. A script is a member only to file findings.
    pub fn member(&self, graph: &Graph, node: NodeIx) -> Option<Member> {
        let task = graph.task(node);
        (task.agent.calls_model() || task.files_findings()).then_some(())?;
        let it = self.identity(graph, node);
        let own_turns = it.agent.map(|agent| agent.settings.max_turns.unwrap_or(MAX_TURNS));
        let lead_turns = self.mission.spec.round.as_ref().and_then(|round| round.lead_max_turns);
        Some(Member {
            instructions: self.instructions(&it),
            core_tools: it.agent.map(|_| it.tools.iter().copied().filter(|tool| tool.is_core()).collect()),
            tools: self.specs_for(&it),
            has_mail: it.takes_part(),
            max_turns: lead_turns.filter(|_| it.kind.is_none()).or(own_turns),
            roots: self.mission.roots.iter().filter(|root| root.path.is_some()).cloned().collect(),
            is_lead: it.kind.is_none(),
            watched: Vec::new(),
            tuning: it.agent.map(|agent| agent.settings.tuning.clone()).unwrap_or_default(),
        })
    }

    fn instructions(&self, it: &Identity<'_>) -> String {
        let own = match it.kind {
            Some(ChildKind::Writer) => WRITER.as_str(),
            _ => it.agent.and_then(|agent| agent.prompt.as_deref()).unwrap_or_default(),
        };
        let shows_pool = it.tools.contains(&Tool::Dispatch) || it.kind == Some(ChildKind::Writer);
        let pool = if shows_pool { self.pool_index(it) } else { String::new() };
        let format = it.agent.and_then(|agent| agent.settings.tuning.output_format);
        let is_json = format == Some(OutputFormat::Json) && it.kind != Some(ChildKind::Writer);
        let form = if is_json { ONLY_JSON } else { "" };
        [own.trim(), self.mission_text().trim(), pool.trim(), form].join("\n\n").trim().into()
    }

    /// The units that a subagent works within: its parent, and so on while that is a subagent too.
    pub(crate) fn hosts_of<'a>(&'a self, graph: &'a Graph, unit: &str) -> impl Iterator<Item = &'a String> {
        let host = |unit: &str| {
            let dispatch = &self.children[graph.graft_named(unit)?.index].dispatch;
            (dispatch.kind == ChildKind::Subagent).then_some(&dispatch.parent)
        };
        std::iter::successors(host(unit), move |unit| host(unit))
    }

    /// The prompt of a node that has no template: the lead, or a unit.
    pub fn prompt(&self, graph: &Graph, node: NodeIx) -> Option<String> {
        let Some(graft) = graph.graft_of(node) else {
            let round = self.rounds.last()?;
            let lost = if round.was_lost {
                "Your worker was lost in this round. Carry on from where you were.\n\n"
            } else {
                ""
            };
            return Some(format!("{lost}{}", round.prompt));
        };
        (!graft.is_workflow).then(|| self.children[graft.index].dispatch.prompt.clone())
    }
}
