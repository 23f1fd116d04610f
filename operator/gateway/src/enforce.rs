//! Whether a node's caps can be held to.

use std::sync::Arc;

use agentflow_agents::model_sent;
use agentflow_crds::{Agent, Allowance, Budget, Budgets, PipelineSpec, Task};

use crate::{Error, Route, model_called, model_of, price_under};

/// The budgets that a node's calls count against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caps {
    /// The run's.
    pub run: Budget,
    /// Its own.
    pub node: Budget,
    /// Its namespace's, which only a live run knows.
    pub namespace: Option<Arc<Allowance>>,
}

impl Caps {
    /// Those of the node that is declared as `id`.
    pub fn of(budgets: &Budgets, id: &str, agent: Agent) -> Self {
        Self::new(budgets, budgets.node(id, agent))
    }

    /// Those of a node with this budget of its own.
    pub fn new(budgets: &Budgets, node: Budget) -> Self {
        let allow_subscription = node.allow_subscription.or(budgets.run.allow_subscription);
        Self { run: budgets.run.clone(), node: Budget { allow_subscription, ..node }, namespace: None }
    }

    /// Whether any limits dollars or tokens.
    pub fn on_spend(&self) -> bool {
        self.run.caps_spend() || self.node.caps_spend() || self.namespace.is_some()
    }

    /// Whether any limits dollars.
    pub fn on_dollars(&self) -> bool {
        self.run.usd.or(self.node.usd).or(self.namespace.as_ref().and_then(|it| it.budget.usd)).is_some()
    }
}

/// Refuses a node that could pass a cap unseen.
pub fn enforceable(spec: &PipelineSpec, task: &Task, route: &Route, caps: &Caps) -> Result<(), Error> {
    let is_strict = |budget: &Budget| budget.caps_spend() && budget.allow_subscription != Some(true);
    match route {
        Route::Login if caps.namespace.is_some() => Err(Error::Unshared(task.agent)),
        Route::Login if is_strict(&caps.run) || is_strict(&caps.node) => Err(Error::Unmetered(task.agent)),
        Route::Gateway(_) if caps.on_dollars() && task.agent.calls_model() => {
            priced(spec, task, model_called(task), caps)
        }
        // Claude Code prices its own calls.
        Route::Login if caps.on_dollars() && task.agent != Agent::Claude => {
            priced(spec, task, model_of(task), caps)
        }
        _ => Ok(()),
    }
}

fn priced(spec: &PipelineSpec, task: &Task, model: Option<&str>, caps: &Caps) -> Result<(), Error> {
    let Some(model) = model.and_then(|name| model_sent(task.agent, name)) else {
        return Err(Error::Unpriced("a dollar cap needs the model's full name, to know its price".into()));
    };
    let price = price_under(caps.namespace.as_deref(), spec, model).map_err(Error::Unpriced)?;
    price.map(drop).ok_or_else(|| Error::Unpriced(unpriced(model)))
}

/// Says what to add.
pub fn unpriced(model: &str) -> String {
    format!(
        "a dollar cap needs the price of `{model}`; add it to the spec, in dollars for a million tokens: \
         `pricing: [{{model: {}, inputPerMtok: 3, outputPerMtok: 15}}]`",
        serde_json::Value::from(model)
    )
}
