//! Caps on money, tokens and time, and the prices that money is counted at.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::flow::{AgentSettings, AgentiflowSpec, FlowBudget};
use crate::{Agent, PipelineSpec, Resource, Settings, Usd, jiff};

/// Hard caps. An edit takes effect in the current run, and raising a cap continues what it stopped.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    /// The most dollars that model calls may cost.
    pub usd: Option<Usd>,
    /// The most tokens that they may use, cached input included.
    #[schemars(range(max = 1_000_000_000_000_000_u64))]
    pub tokens: Option<u64>,
    /// The longest time at work, such as `90s`, `30m` or `1h30m`.
    #[schemars(pattern(r"[0-9] *[A-Za-z]"))]
    pub wall_clock: Option<String>,
    /// Accepts agents on a subscription login, which are counted only when they end and can pass a cap.
    pub allow_subscription: Option<bool>,
}

impl Budget {
    /// Whether it limits dollars or tokens.
    pub fn caps_spend(&self) -> bool {
        self.usd.is_some() || self.tokens.is_some()
    }

    /// `wallClock`, if it is valid.
    pub fn time(&self) -> Option<SignedDuration> {
        parse_cap(self.wall_clock.as_deref()?)
    }

    /// Whether some cap of `earlier` is higher here, or gone.
    pub fn raises(&self, earlier: &Self) -> bool {
        raised(self.usd, earlier.usd)
            || raised(self.tokens, earlier.tokens)
            || raised(self.time(), earlier.time())
            || self.allow_subscription == Some(true) && earlier.allow_subscription != Some(true)
    }

    /// These caps, and those of `weak` where there are none.
    #[must_use]
    pub fn over(&self, weak: &Self) -> Self {
        Self {
            usd: self.usd.or(weak.usd),
            tokens: self.tokens.or(weak.tokens),
            wall_clock: self.wall_clock.clone().or_else(|| weak.wall_clock.clone()),
            allow_subscription: self.allow_subscription.or(weak.allow_subscription),
        }
    }

    fn within(&self, other: &Self) -> Self {
        let shorter = [self, other].into_iter().filter(|it| it.time().is_some()).min_by_key(|it| it.time());
        Self {
            usd: self.usd.into_iter().chain(other.usd).min(),
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            wall_clock: shorter.and_then(|it| it.wall_clock.clone()),
            allow_subscription: self.allow_subscription,
        }
    }
}

fn raised<T: Ord>(now: Option<T>, earlier: Option<T>) -> bool {
    earlier.is_some_and(|earlier| now.is_none_or(|now| now > earlier))
}

pub(crate) fn parse_time(text: &str) -> Option<SignedDuration> {
    parse_cap(text).filter(SignedDuration::is_positive)
}

/// A cap of zero is used up at once.
pub(crate) fn parse_cap(text: &str) -> Option<SignedDuration> {
    let time = text.trim().parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    (!time.is_negative()).then_some(time)
}

/// Every budget of a spec. They are kept apart from its graph, because they change while it runs.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Budgets {
    /// For the whole run.
    pub run: Budget,
    /// An Agentiflow's most rounds.
    pub rounds: Option<u32>,
    /// The fraction of a cap from which its lead is told to wrap up.
    pub soft_at: Option<f64>,
    node_defaults: Budget,
    agent_defaults: BTreeMap<Agent, Budget>,
    nodes: BTreeMap<String, Budget>,
}

impl Budgets {
    /// Those of `spec`.
    pub fn of(spec: &PipelineSpec) -> Self {
        Self::of_some(spec, &spec.nodes)
    }

    /// The same, as far as they bear on `nodes`.
    pub fn of_some(spec: &PipelineSpec, nodes: &[crate::Node]) -> Self {
        let of = |settings: &Settings| settings.budget.as_deref().cloned();
        let agents = spec.agent_defaults.iter().flatten();
        Self {
            run: spec.budget.clone().unwrap_or_default(),
            node_defaults: spec.node_defaults.as_ref().and_then(of).unwrap_or_default(),
            agent_defaults: agents.filter_map(|(agent, settings)| Some((*agent, of(settings)?))).collect(),
            nodes: nodes
                .iter()
                .filter_map(|node| of(&node.settings).map(|it| (node.id.clone(), it)))
                .collect(),
            ..Self::default()
        }
    }

    /// Those of any object that runs.
    pub fn of_object(object: &Resource) -> Self {
        match object {
            Resource::Agentiflow(flow) => Self::of_flow(&flow.spec),
            other => other.work().as_deref().map(Self::of).unwrap_or_default(),
        }
    }

    /// Those of an Agentiflow. Each agent that it defines stands as a node.
    pub fn of_flow(spec: &AgentiflowSpec) -> Self {
        let of = |settings: &AgentSettings| settings.budget.as_deref().cloned();
        let FlowBudget { caps, rounds, soft_at } = spec.budget.clone().unwrap_or_default();
        let agents = spec.agents.iter().flatten();
        Self {
            run: caps,
            rounds,
            soft_at,
            node_defaults: spec.agent_defaults.as_ref().and_then(of).unwrap_or_default(),
            agent_defaults: BTreeMap::new(),
            nodes: agents.filter_map(|agent| Some((agent.name.clone(), of(&agent.settings)?))).collect(),
        }
    }

    /// That of the node, or of each member of the group, that is declared as `id`.
    pub fn node(&self, id: &str, agent: Agent) -> Budget {
        let layers = self.agent_defaults.get(&agent).into_iter().chain(self.nodes.get(id));
        layers.fold(self.node_defaults.clone(), |weak, strong| strong.over(&weak))
    }

    /// These, with each cap of the run that is lower in `other`.
    #[must_use]
    pub fn within(&self, other: &Self) -> Self {
        let rounds = self.rounds.into_iter().chain(other.rounds).min();
        Self { run: self.run.within(&other.run), rounds, ..self.clone() }
    }

    /// Whether these leave the run as a whole more room than `earlier` did.
    pub fn raises(&self, earlier: &Self) -> bool {
        self.run.raises(&earlier.run) || raised(self.rounds, earlier.rounds)
    }
}

impl PipelineSpec {
    /// The same without any budget.
    pub(crate) fn unbudgeted(&self) -> Self {
        let mut spec = Self { budget: None, ..self.clone() };
        let strip =
            |settings: &mut Settings| settings.budget.take().is_some() && *settings == Settings::default();
        // Defaults that held nothing else go too, so that adding a first budget is no new work.
        spec.node_defaults.take_if(strip);
        spec.agent_defaults.take_if(|all| {
            let had_any = !all.is_empty();
            all.retain(|_, settings| !strip(settings));
            had_any && all.is_empty()
        });
        if spec.nodes.iter().any(|node| node.settings.budget.is_some()) {
            for node in Arc::make_mut(&mut spec.nodes).iter_mut().filter(|it| it.settings.budget.is_some()) {
                Arc::make_mut(&mut node.settings).budget = None;
            }
        }
        spec
    }
}

/// What a model costs, and what it can take.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    /// The model's name, as calls give it.
    pub model: String,
    /// Its usual rates.
    #[serde(flatten)]
    pub rates: Rates,
    /// Rates for all tokens of a call with a long input.
    pub long_context: Option<Vec<Tier>>,
    /// The most input tokens of one call.
    #[schemars(range(min = 1))]
    pub context_window: Option<u32>,
    /// The most output tokens of one call.
    #[schemars(range(min = 1))]
    pub max_output_tokens: Option<u32>,
}

/// Rates that apply above an input size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tier {
    /// They apply to calls with more input tokens than this.
    pub above_tokens: u32,
    /// The rates.
    #[serde(flatten)]
    pub rates: Rates,
}

/// Dollars for a million tokens.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rates {
    /// Dollars for a million input tokens.
    pub input_per_mtok: Usd,
    /// Dollars for a million output tokens.
    pub output_per_mtok: Usd,
    /// For input read from a cache. Defaults to the input rate.
    pub cache_read_per_mtok: Option<Usd>,
    /// For input written to a cache. Defaults to 1.25 times the input rate.
    pub cache_write_per_mtok: Option<Usd>,
    /// For input written to a cache for an hour. Defaults to twice the input rate.
    pub cache_write_1h_per_mtok: Option<Usd>,
    /// For reasoning. Defaults to the output rate.
    pub reasoning_per_mtok: Option<Usd>,
}
