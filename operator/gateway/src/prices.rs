//! What models cost and take: the table that agentflow comes with, under a spec's own.

use std::sync::LazyLock;

use agentflow_agents::model_sent;
use agentflow_crds::{Agent, Allowance, Dialect, PipelineSpec, Price};
use agentflow_link::Access;
use agentflow_plan::undercuts;
use serde::Deserialize;

/// Enough for any answer, and little enough that a small budget can reserve it for several calls at once.
const OUTPUT_LIMIT: u32 = 32_000;
/// For a model of which nothing is known.
const CAUTIOUS_OUTPUT_LIMIT: u32 = 8192;

#[derive(Deserialize)]
struct Table {
    models: Vec<Price>,
}

static SHIPPED: LazyLock<Table> =
    LazyLock::new(|| serde_json::from_str(include_str!("../prices.json")).expect("a test reads the table"));

/// The entry for exactly this name. A spec's entry keeps the shipped limits that it does not give itself.
pub fn price_of(spec: &PipelineSpec, model: &str) -> Option<Price> {
    look_up(spec.pricing.as_deref().unwrap_or_default(), model)
}

/// The same under a namespace's budget, which a spec's own entry must not be a way round.
pub fn price_under(
    allowance: Option<&Allowance>,
    spec: &PipelineSpec,
    model: &str,
) -> Result<Option<Price>, String> {
    let Some(allowance) = allowance else { return Ok(price_of(spec, model)) };
    let official = look_up(&allowance.pricing, model);
    let is_stated = spec.pricing.iter().flatten().any(|price| price.model == model);
    let own = price_of(spec, model).filter(|_| is_stated);
    match (&own, &official) {
        _ if allowance.budget.usd.is_none() => {}
        (_, None) => {
            return Err(format!(
                "the namespace's budget needs the price of `{model}`, which only the administrator can add, \
                 to `pricing` in the limits"
            ));
        }
        (Some(own), Some(official)) if undercuts(own, official) => {
            return Err(format!(
                "`pricing` makes `{model}` cheaper than the price at which the namespace's budget is counted; \
                 raise or remove that entry"
            ));
        }
        _ => {}
    }
    // The window bounds a call that refers to files, so it is not the spec's to shrink.
    let least_window = official.as_ref().and_then(|price| price.context_window);
    Ok(own.or(official).map(|price| Price {
        context_window: least_window.map(|least| least.max(price.context_window.unwrap_or(0))),
        ..price
    }))
}

/// Whether these are the rates that agentflow comes with.
pub(crate) fn is_listed(price: &Price) -> bool {
    SHIPPED.models.iter().any(|it| it.model == price.model && it.rates == price.rates)
}

fn look_up(own: &[Price], model: &str) -> Option<Price> {
    let [own, shipped] =
        [own, &SHIPPED.models].map(|prices| prices.iter().find(|price| price.model == model));
    let price = own.or(shipped)?.clone();
    Some(Price {
        context_window: price.context_window.or(shipped.and_then(|it| it.context_window)),
        max_output_tokens: price.max_output_tokens.or(shipped.and_then(|it| it.max_output_tokens)),
        ..price
    })
}

/// The output limit of a call that gives none.
pub fn output_limit(price: Option<&Price>) -> u32 {
    let fraction = price.and_then(|price| price.context_window).map(|window| (window / 4).max(1));
    match price.and_then(|price| price.max_output_tokens) {
        Some(most) => most.min(OUTPUT_LIMIT).min(fraction.unwrap_or(most)),
        None => CAUTIOUS_OUTPUT_LIMIT.min(fraction.unwrap_or(u32::MAX)),
    }
}

/// What an attempt is told of its model. A program that picks its own picks a large one.
pub fn access(spec: &PipelineSpec, agent: Agent, model: Option<&str>, dialect: Dialect) -> Access {
    let model = model.and_then(|name| model_sent(agent, name));
    let price = model.and_then(|model| price_of(spec, model));
    Access {
        dialect,
        context_window: price.as_ref().and_then(|price| price.context_window),
        output_limit: if model.is_some() { output_limit(price.as_ref()) } else { OUTPUT_LIMIT },
    }
}
