//! What an object asks of its controller, beyond its spec.

use std::mem::take;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::VariantArray;

use crate::flow::{AgentSettings, AgentiflowSpec};
use crate::{Budgets, Kind, PipelineSpec, Resource};

/// An annotation that steers a run. Each new value is acted on once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
pub enum Control {
    /// Starts a new run.
    Rerun,
    /// Continues the latest run from what did not complete.
    Retry,
    /// Cancels the current run, giving its programs a second to exit.
    Stop,
    /// Cancels the current run at once.
    StopNow,
}

impl Control {
    /// What cancels a run of `kind`. An Agentiflow takes a plain stop only once its round has ended.
    pub fn cancelling(kind: Kind) -> Self {
        if kind == Kind::Agentiflow { Self::StopNow } else { Self::Stop }
    }

    /// Whether `key` is one of these annotations.
    pub fn is_annotation(key: &str) -> bool {
        Self::VARIANTS.iter().any(|control| control.annotation() == key)
    }

    /// The annotation's key.
    pub fn annotation(self) -> &'static str {
        match self {
            Self::Rerun => "agentflow.dev/rerun",
            Self::Retry => "agentflow.dev/retry",
            Self::Stop => "agentflow.dev/stop",
            Self::StopNow => "agentflow.dev/stop-now",
        }
    }
}

/// A value of a stop's or a retry's annotation that is meant for one run of a triggered object.
#[derive(Debug, Serialize, Deserialize)]
pub struct Aim {
    /// Anything that tells this request from the last.
    #[serde(default)]
    pub id: serde_json::Value,
    /// The run's number.
    pub run: u32,
}

/// Digests of the work that an object defines, of its budgets and of its [`Control`] annotations.
/// An absent annotation is empty, and one with an [`Aim`] has `@` and the run's number behind its digest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    work: String,
    rerun: String,
    retry: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    budgets: String,
    stop: String,
    stop_now: String,
}

impl Request {
    /// What `object` asks for now.
    pub fn of(object: &Resource) -> Self {
        let annotation = |control: Control| {
            let value = object.meta().annotations.as_ref().and_then(|all| all.get(control.annotation()));
            let digest = value.map(|value| short_hex(Sha256::new_with_prefix(value))).unwrap_or_default();
            match value.filter(|it| it.starts_with('{')).and_then(|it| serde_json::from_str(it).ok()) {
                Some(Aim { run, .. }) => format!("{digest}@{run}"),
                None => digest,
            }
        };
        let budgets = Some(Budgets::of_object(object)).filter(|budgets| *budgets != Budgets::default());
        Self {
            work: match object {
                Resource::Agentiflow(flow) => flow_digest(&flow.spec),
                _ => object.work().as_deref().map(work_digest).unwrap_or_default(),
            },
            budgets: budgets.map(|it| short_hex(Sha256::new_with_prefix(sorted(&it)))).unwrap_or_default(),
            rerun: annotation(Control::Rerun),
            retry: annotation(Control::Retry),
            stop: annotation(Control::Stop),
            stop_now: annotation(Control::StopNow),
        }
    }

    /// Whether this request calls for a new run after the one that answered `earlier`.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        self.work != earlier.work || self.is_new(Control::Rerun, earlier)
    }

    /// The same without a `rerun`, which a trigger answers and none of its runs does.
    #[must_use]
    pub fn without_rerun(self) -> Self {
        Self { rerun: String::new(), ..self }
    }

    /// The same without the stops and the retry that are meant for one run, unless that is the one numbered `run`.
    #[must_use]
    pub fn for_run(mut self, run: Option<u32>) -> Self {
        for value in [&mut self.retry, &mut self.stop, &mut self.stop_now] {
            if value.split_once('@').is_some_and(|(_, aim)| aim.parse().ok() != run) {
                value.clear();
            }
        }
        self
    }

    /// Stands for the work alone.
    pub fn work(&self) -> &str {
        &self.work
    }

    /// Whether `control` has a value that `earlier` did not have. Taking one away asks for nothing.
    pub fn is_new(&self, control: Control, earlier: &Self) -> bool {
        !self.value(control).is_empty() && self.value(control) != earlier.value(control)
    }

    /// Whether the two have the same budgets.
    pub fn has_budgets_of(&self, other: &Self) -> bool {
        self.budgets == other.budgets
    }

    fn value(&self, control: Control) -> &str {
        match control {
            Control::Rerun => &self.rerun,
            Control::Retry => &self.retry,
            Control::Stop => &self.stop,
            Control::StopNow => &self.stop_now,
        }
    }

    /// Notes that the stops and the retry in `later` have been acted on.
    pub fn absorb(&mut self, later: &Self) {
        let (work, rerun, budgets) = (take(&mut self.work), take(&mut self.rerun), take(&mut self.budgets));
        *self = Self { work, rerun, budgets, ..later.clone() };
    }

    /// Notes that the budgets of `later` have been taken on, unless they belong to another run.
    pub fn absorb_budgets(&mut self, later: &Self) {
        if !later.supersedes(self) {
            self.budgets.clone_from(&later.budgets);
        }
    }

    /// What `status.request` shows once the controller has acted on this request.
    pub fn token(&self) -> String {
        format!("{}.{}.{}.{}", self.work, self.rerun, self.retry, self.budgets).trim_end_matches('.').into()
    }

    /// The part of a [`token`](Self::token) that an edit of the budgets leaves alone.
    pub fn pass_token(&self) -> String {
        Self { budgets: String::new(), ..self.clone() }.token()
    }

    /// The request that a [`token`](Self::token) stands for, without its stops.
    pub fn from_token(token: &str) -> Self {
        let mut parts = token.split('.');
        let mut next = || parts.next().unwrap_or_default().to_owned();
        Self { work: next(), rerun: next(), retry: next(), budgets: next(), ..Self::default() }
    }
}

/// Digests are of sorted JSON, so that neither a new field nor the order of the Rust fields reruns anything.
fn sorted(part: &impl Serialize) -> String {
    let mut json = serde_json::to_value(part).unwrap_or_default();
    json.sort_all_objects();
    json.to_string()
}

fn work_digest(spec: &PipelineSpec) -> String {
    // These change the current run instead of starting one.
    let mut head = PipelineSpec { concurrency: None, suspend: None, ..spec.unbudgeted() };
    (head.trigger, head.history_limit) = (None, None);
    (head.report, head.notify) = (None, None);
    let nodes = take(&mut head.nodes);
    let mut hash = Sha256::new_with_prefix(sorted(&head));
    for node in nodes.iter() {
        hash.update(sorted(node));
    }
    short_hex(hash)
}

fn flow_digest(spec: &AgentiflowSpec) -> String {
    let mut work = AgentiflowSpec { concurrency: None, suspend: None, budget: None, ..spec.clone() };
    (work.trigger, work.history_limit) = (None, None);
    (work.report, work.notify) = (None, None);
    work.agents.iter_mut().flatten().for_each(|agent| agent.settings.budget = None);
    work.agent_defaults.take_if(|defaults| {
        defaults.budget = None;
        *defaults == AgentSettings::default()
    });
    short_hex(Sha256::new_with_prefix(sorted(&work)))
}

fn short_hex(hash: Sha256) -> String {
    hex::encode(&hash.finalize()[..10])
}
