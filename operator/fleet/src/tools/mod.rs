//! Every tool that the hub runs, each defined once for all kinds of agent.

mod catalog;
mod join;
mod launch;

use std::collections::BTreeMap;
use std::io;

use agentflow_crds::flow::{FindingsProfile, Tool};
use agentflow_link::fleet::{Caller, Denial, Effect, Facts, ToolSpec};
use agentflow_plan::{Forest, Graph};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::VariantArray;

pub use self::join::{ChildResult, Wait};
use crate::{Event, Fleet, Identity, Used};

/// Names from before `dispatch` had kinds. They are answered, but not offered.
const OLDER_NAMES: [(&str, Tool); 2] =
    [("run_workflow", Tool::Dispatch), ("generate_workflow", Tool::WorkflowsGenerate)];

/// What a call may look at beside the fleet.
pub struct Context<'a> {
    /// The run's graph.
    pub graph: &'a Graph,
    /// Where its nodes stand.
    pub progress: &'a Forest,
    /// Its budget.
    pub used: Used<'a>,
    /// The time.
    pub now: Timestamp,
    /// The event at a place in the journal.
    pub read: &'a dyn Fn(u64) -> io::Result<Event>,
}

/// What a call comes to. It is journalled with the call's last event, so that a call sent again does nothing twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The model is told this.
    Done(Value),
    /// The model is told that the call failed.
    Failed(Value),
    /// The answer waits for children.
    Waits(Wait),
}

type Called = Result<(Vec<Event>, Reply), Denial>;

/// The descriptions of the tools, for each form that findings may be held to.
#[derive(Debug)]
pub(crate) struct Specs([BTreeMap<Tool, ToolSpec>; 3]);

#[derive(Deserialize, schemars::JsonSchema)]
struct Nothing {}

impl Context<'_> {
    /// Reads the events of the message space.
    pub fn read_space(&self, place: u64) -> io::Result<agentflow_space::Event> {
        if let Event::Space(event) = (self.read)(place)? { Ok(event) } else { Err(misplaced()) }
    }

    fn read_evidence(&self, place: u64) -> io::Result<agentflow_evidence::Event> {
        if let Event::Evidence(event) = (self.read)(place)? { Ok(event) } else { Err(misplaced()) }
    }
}

fn misplaced() -> io::Error {
    io::Error::other("the journal was changed while open")
}

impl Fleet {
    /// Runs one tool for `who`.
    pub fn call(
        &self,
        context: &Context<'_>,
        who: &Identity<'_>,
        name: &str,
        arguments: &Value,
        facts: &Facts,
    ) -> Called {
        let older = OLDER_NAMES.into_iter().find(|(older, _)| *older == name).map(|(_, tool)| tool);
        let tool =
            older.or_else(|| Tool::called(name)).filter(|tool| who.tools.contains(tool) && !tool.is_core());
        let tool = tool.ok_or_else(|| format!("you have no tool `{name}`"))?;
        let caller = &who.caller;
        match tool {
            Tool::Dispatch => self.dispatch(context, who, arguments, older.is_some()),
            Tool::Join => self.join(context, who, arguments),
            Tool::WorkflowsGenerate => self.generate(context, who, arguments, older.is_some()),
            Tool::BudgetStatus => Ok((Vec::new(), Reply::Done(context.used.report()))),
            Tool::AgentsList
            | Tool::AgentsGet
            | Tool::WorkflowsList
            | Tool::WorkflowsGet
            | Tool::CatalogSearch => {
                self.look_up(who, tool, arguments).map(|found| (Vec::new(), Reply::Done(found)))
            }
            _ if tool.is_messaging() => {
                let effect =
                    self.space.call(caller, tool, arguments, context.now, &|place| context.read_space(place));
                effect.map(|effect| lifted(effect, Event::Space))
            }
            _ => {
                let read = &|place| context.read_evidence(place);
                let effect = self.evidence.call(caller, tool, arguments, facts, read)?;
                // A subagent has no verdict that the unit it works within could not give.
                let is_barred = |unit: &&String| {
                    let host = Caller { unit: (*unit).clone(), ..caller.clone() };
                    matches!(tool, Tool::FindingsVerify | Tool::AssetsVerify)
                        && self.evidence.call(&host, tool, arguments, facts, read).is_err()
                };
                match self.hosts_of(context.graph, &caller.unit).find(is_barred) {
                    Some(host) => Err(format!(
                        "you are a subagent of `{host}`, which recorded it; a verifier must be dispatched with the kind `agent`"
                    )
                    .into()),
                    None => Ok(lifted(effect, Event::Evidence)),
                }
            }
        }
    }

    pub(crate) fn specs_for(&self, who: &Identity<'_>) -> Vec<ToolSpec> {
        let profiles = [None, Some(FindingsProfile::Summary), Some(FindingsProfile::Full)];
        let all = self.specs.get_or_init(|| {
            Specs(profiles.map(|profile| {
                Tool::VARIANTS.iter().filter_map(|tool| Some((*tool, self.spec(*tool, profile)?))).collect()
            }))
        });
        let own = who.agent.and_then(|agent| agent.settings.findings_profile);
        let specs = &all.0[profiles.iter().position(|profile| *profile == own).unwrap_or(0)];
        let older = OLDER_NAMES.into_iter().filter(|(_, tool)| who.tools.contains(tool));
        let older = older.map(|(name, _)| ToolSpec {
            name: name.into(),
            description: String::new(),
            parameters: Value::Null,
        });
        who.tools.iter().filter_map(|tool| specs.get(tool).cloned()).chain(older).collect()
    }

    fn spec(&self, tool: Tool, profile: Option<FindingsProfile>) -> Option<ToolSpec> {
        let budget = "The budget's stage (ok, soft or hard), and each cap with what is used and left.";
        (tool == Tool::BudgetStatus)
            .then(|| ToolSpec::of::<Nothing>(tool, budget))
            .or_else(|| launch::spec(tool))
            .or_else(|| join::spec(tool))
            .or_else(|| catalog::spec(tool))
            .or_else(|| agentflow_space::spec(tool))
            .or_else(|| agentflow_evidence::spec(tool, &self.mission, profile))
    }
}

/// What a tool's effect comes to in the journal.
pub fn lifted<E>(effect: Effect<E>, lift: fn(E) -> Event) -> (Vec<Event>, Reply) {
    let reply = if effect.failed { Reply::Failed } else { Reply::Done };
    (effect.events.into_iter().map(lift).collect(), reply(effect.reply))
}
