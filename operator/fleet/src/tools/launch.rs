//! `dispatch` and `workflows.generate`.

use agentflow_crds::flow::{PermissionMode, Tool};
use agentflow_crds::{InputValues, Tools};
use agentflow_link::fleet::{Denial, ToolSpec, arguments};
use agentflow_plan::Part;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::join::{Shape, Wait};
use super::{Called, Context, Reply};
use crate::generated::listed;
use crate::{ChildKind, Dispatch, Event, Fleet, Generated, Identity};

const MAX_DEPTH: u32 = 5;
/// Of a whole run. A lead that runs away is held by these even without a budget.
const MAX_NODES: u32 = 100_000;
const MAX_GENERATED: usize = 1000;
const MAX_PROMPT_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Subagent,
    Agent,
    Workflow,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Order {
    /// An `agent` works beside you and can be messaged. A `subagent`, the default, answers this call.
    kind: Option<Kind>,
    /// In the pool.
    name: Option<String>,
    /// A workflow from `workflows_generate`.
    file: Option<String>,
    /// An agent's whole task. It knows nothing of your conversation.
    prompt: Option<String>,
    /// Whether to answer only when it has ended.
    wait: Option<bool>,
    timeout_secs: Option<u32>,
    /// Values for a workflow's inputs, by name.
    inputs: Option<InputValues>,
    #[schemars(skip)]
    agent: Option<String>,
    #[schemars(skip)]
    workflow: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wanted {
    /// What the workflow should do. Another model call writes it.
    description: Option<String>,
    /// Or write it yourself, in YAML: `{name, nodes: [{id, agent, prompt, dependsOn, fanout}]}`.
    definition: Option<String>,
    #[schemars(skip)]
    inputs: Option<InputValues>,
}

pub(super) fn spec(tool: Tool) -> Option<ToolSpec> {
    Some(match tool {
        Tool::Dispatch => {
            ToolSpec::of::<Order>(tool, "Starts an agent or a workflow, and gives its handle for `join`.")
        }
        Tool::WorkflowsGenerate => ToolSpec::of::<Wanted>(
            tool,
            "Makes a workflow of pool agents, for `dispatch` to start by its `file`.",
        ),
        _ => return None,
    })
}

fn refuse_inputs(inputs: &InputValues) -> Result<(), String> {
    if inputs.is_empty() { Ok(()) } else { Err("only a workflow of the pool takes `inputs`".into()) }
}

/// Whether a node of it can change the workspace.
fn writes(part: &Part) -> bool {
    part.distinct_nodes().map(|node| part.graph.task(node)).any(|task| {
        task.tools == Tools::ReadWrite || !(task.agent.calls_model() || task.agent.needs_no_worker())
    })
}

impl Fleet {
    pub(super) fn dispatch(
        &self,
        context: &Context<'_>,
        who: &Identity<'_>,
        given: &Value,
        is_older: bool,
    ) -> Called {
        let order: Order = arguments(given)?;
        let kind = match order.kind {
            _ if order.file.is_some() => ChildKind::Generated,
            Some(Kind::Workflow) => ChildKind::Workflow,
            None if is_older || order.workflow.is_some() => ChildKind::Workflow,
            Some(Kind::Agent) => ChildKind::Agent,
            None if order.agent.is_some() => ChildKind::Agent,
            Some(Kind::Subagent) | None => ChildKind::Subagent,
        };
        let name = order
            .file
            .or(order.name)
            .or(order.agent)
            .or(order.workflow)
            .ok_or("give a `name` or a `file`".to_owned())?;
        let prompt = order.prompt.filter(|prompt| !prompt.trim().is_empty());
        if prompt.is_some() == kind.is_workflow() {
            let message =
                if kind.is_workflow() { "a workflow takes no `prompt`" } else { "an agent needs a `prompt`" };
            return Err(message.to_owned().into());
        }
        let (events, handle) = self.start(
            context,
            who,
            (kind, name),
            prompt.unwrap_or_default(),
            order.inputs.unwrap_or_default(),
        )?;
        let reply = if order.wait.unwrap_or(kind == ChildKind::Subagent) {
            Reply::Waits(Wait::for_one(handle, Shape::One, order.timeout_secs, context.now)?)
        } else {
            Reply::Done(started(&handle, kind))
        };
        Ok((events, reply))
    }

    /// The events that start a child, and its handle.
    fn start(
        &self,
        context: &Context<'_>,
        who: &Identity<'_>,
        (kind, name): (ChildKind, String),
        prompt: String,
        inputs: InputValues,
    ) -> Result<(Vec<Event>, String), String> {
        let (stem, size) = self.vet(context, who, kind, &name)?;
        match context.graph.parts().iter().find(|it| kind == ChildKind::Workflow && it.name == name) {
            Some(part) => _ = part.bound(&inputs).map_err(|problems| listed(&problems))?,
            None => refuse_inputs(&inputs)?,
        }
        self.check_room(context, who, size)?;
        if prompt.len() > MAX_PROMPT_BYTES {
            return Err(format!(
                "the prompt has {} bytes, and the limit is {MAX_PROMPT_BYTES}",
                prompt.len()
            ));
        }
        let (handle, parent) = (self.next_handle(stem), who.caller.unit.clone());
        let joined = agentflow_space::Event::Joined {
            unit: handle.clone(),
            agent: name.clone(),
            parent: Some(parent.clone()),
        };
        let mode = if kind == ChildKind::Writer { PermissionMode::Readonly } else { who.mode };
        let dispatch = Dispatch { handle: handle.clone(), kind, name, parent, mode, prompt, inputs };
        let joined = (kind == ChildKind::Agent).then_some(Event::Space(joined));
        Ok((joined.into_iter().chain([Event::Dispatched(dispatch)]).collect(), handle))
    }

    /// Whether `who` can start a child of `size` nodes now.
    fn check_room(&self, context: &Context<'_>, who: &Identity<'_>, size: u32) -> Result<(), String> {
        if self.is_stop_asked || self.stop_reason.is_some() {
            Err("the run is stopping, so nothing more starts".into())
        } else if who.depth >= MAX_DEPTH {
            Err(format!("children nest at most {MAX_DEPTH} deep; do this yourself"))
        } else if context.graph.size().saturating_add(size) > MAX_NODES {
            Err(format!("a run has at most {MAX_NODES} units"))
        } else {
            Ok(())
        }
    }

    fn next_handle(&self, stem: &str) -> String {
        format!("{stem}#{}", self.counts.get(stem).unwrap_or(&0) + 1)
    }

    /// What the child's handle starts with, and how many nodes it has, if `who` may start it.
    fn vet<'a>(
        &'a self,
        context: &Context<'_>,
        who: &Identity<'_>,
        kind: ChildKind,
        name: &'a str,
    ) -> Result<(&'a str, u32), String> {
        match kind {
            ChildKind::Writer => Ok(("workflow-writer", 1)),
            ChildKind::Generated => {
                let workflow = self
                    .generated
                    .get(name)
                    .ok_or_else(|| format!("`workflows_generate` has made no file `{name}`"))?;
                let foreign =
                    workflow.foreign_agents(|agent| self.mission.may_start(who.agent, agent, false));
                let graph =
                    if foreign.is_empty() { workflow.graph(&self.mission, who.mode) } else { Err(foreign) };
                Ok((&workflow.name, graph.map_err(|problems| listed(&problems))?.size()))
            }
            _ if !self.mission.may_start(who.agent, name, kind.is_workflow()) => {
                Err(self.unknown(who, name, kind.is_workflow()))
            }
            _ => match context
                .graph
                .parts()
                .iter()
                .find(|it| it.is_workflow && kind.is_workflow() && it.name == name)
            {
                Some(part) if who.mode == PermissionMode::Readonly && writes(part) => {
                    Err(format!("`{name}` has a node that can write, and you are read-only"))
                }
                part => Ok((name, part.map_or(1, |part| part.graph.size()))),
            },
        }
    }

    /// Under its older name it also starts the workflow.
    pub(super) fn generate(
        &self,
        context: &Context<'_>,
        who: &Identity<'_>,
        given: &Value,
        starts: bool,
    ) -> Called {
        let wanted: Wanted = arguments(given)?;
        refuse_inputs(&wanted.inputs.unwrap_or_default())?;
        if let Some(definition) = wanted.definition {
            return self.keep_workflow(context, who, &definition, starts);
        }
        let description = wanted.description.ok_or("give a `description` or a `definition`".to_owned())?;
        let (events, handle) = self.start(
            context,
            who,
            (ChildKind::Writer, who.caller.agent.clone()),
            description,
            InputValues::new(),
        )?;
        let shape = if starts { Shape::StartedWorkflow } else { Shape::Workflow };
        Ok((events, Reply::Waits(Wait::for_one(handle, shape, None, context.now)?)))
    }

    pub(super) fn keep_workflow(
        &self,
        context: &Context<'_>,
        who: &Identity<'_>,
        text: &str,
        starts: bool,
    ) -> Called {
        if self.generated.len() >= MAX_GENERATED || text.len() > MAX_PROMPT_BYTES {
            return Err(
                format!("a run keeps at most {MAX_GENERATED} workflows of {MAX_PROMPT_BYTES} bytes").into()
            );
        }
        let workflow =
            Generated::read(text, &self.mission, |agent| self.mission.may_start(who.agent, agent, false));
        let workflow = workflow
            .map_err(|problems| Denial::Invalid(format!("the workflow is not valid:\n{problems}")))?;
        let (file, parent) = (
            format!("generated/{}-{}.yaml", workflow.name, self.generated.len() + 1),
            who.caller.unit.clone(),
        );
        let steps: Vec<_> = workflow.nodes.iter().map(|step| &step.id).collect();
        let mut reply = json!({"file": file, "name": workflow.name, "steps": steps, "inputs": []});
        let handle = self.next_handle(&workflow.name);
        let size = workflow.graph(&self.mission, who.mode).map_err(|problems| listed(&problems))?.size();
        let may_start = who.tools.contains(&Tool::Dispatch) && self.check_room(context, who, size).is_ok();
        let mut events = vec![Event::Generated { file: file.clone(), by: parent.clone(), workflow }];
        if starts && may_start {
            reply["handle"] = handle.clone().into();
            let (kind, mode, prompt, inputs) =
                (ChildKind::Generated, who.mode, String::new(), InputValues::new());
            events.push(Event::Dispatched(Dispatch {
                handle,
                kind,
                name: file,
                parent,
                mode,
                prompt,
                inputs,
            }));
        }
        Ok((events, Reply::Done(reply)))
    }
}

fn started(handle: &str, kind: ChildKind) -> Value {
    let mut reply = json!({"handle": handle, "run_id": handle});
    if kind == ChildKind::Agent {
        (reply["address"], reply["participant"]) = (handle.into(), handle.into());
    }
    reply
}
