//! `budget`: edits an object's caps without its file.

use agentflow_console::Backend;
use agentflow_controllers::graph_of;
use agentflow_crds::flow::Catalog;
use agentflow_crds::{Budget, Budgets, ObjectMeta, Resource, Usd};
use anyhow::Result;
use clap::Args;

use super::Verbs;
use super::steer::say;
use crate::args::MayWait;
use crate::exit::{Ended, refuse};
use crate::{manifests, view};

#[derive(Args)]
#[group(required = true)]
pub(crate) struct Caps {
    /// The most dollars for the whole run, with what it has already spent
    #[arg(long, value_name = "N", value_parser = dollars)]
    usd: Option<Usd>,
    /// The same for tokens
    #[arg(long, value_name = "N")]
    tokens: Option<u64>,
    /// The longest time at work, such as 30m
    #[arg(long, value_name = "TIME")]
    wall_clock: Option<String>,
    /// The most rounds of an Agentiflow
    #[arg(long, value_name = "N")]
    rounds: Option<u32>,
}

fn dollars(text: &str) -> Result<Usd, String> {
    text.trim_start_matches('$').parse::<f64>().map_err(|error| error.to_string())?.try_into()
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn budget(&self, words: &[String], caps: Caps, wait: MayWait) -> Result<Ended> {
        let keys = self.runnable(words).await?;
        let Caps { usd, tokens, wall_clock, rounds } = caps;
        let change = Budget { usd, tokens, wall_clock, allow_subscription: None };
        for key in &keys {
            let object = self.require(key).await?;
            if let Some(owner) = object.owner() {
                return Err(refuse(format!("{key} belongs to {owner}; edit the `budget` there")));
            }
            let mut object = as_written(object);
            let budget = match &mut object {
                Resource::Agentiflow(flow) => {
                    let budget = flow.spec.budget.get_or_insert_default();
                    budget.rounds = rounds.or(budget.rounds);
                    &mut budget.caps
                }
                Resource::Pipeline(pipeline) if rounds.is_none() => {
                    pipeline.spec.budget.get_or_insert_default()
                }
                Resource::Unit(unit) if rounds.is_none() => unit.spec.settings.budget.get_or_insert_default(),
                _ => return Err(refuse(format!("{key} has no rounds; --rounds is for an Agentiflow"))),
            };
            *budget = change.over(budget);
            let shown = caps_of(&object).unwrap_or_default();
            let problems = graph_of(&object, &Catalog::of(&self.stored_for(&object, self.namespace()).await))
                .err()
                .unwrap_or_default();
            manifests::refuse_any(
                &problems.iter().map(|it| format!("{key}: {}", object.locate(it))).collect::<Vec<_>>(),
            )?;
            self.backend.apply(vec![object]).await?;
            self.taken_up(key).await?;
            say(key, &format!("has a budget of {shown}"))?;
        }
        self.maybe_wait(&keys, &std::collections::BTreeMap::new(), wait).await
    }
}

/// Such as "$5, 30m, 10 rounds". Absent when nothing is capped.
pub(crate) fn caps_of(object: &Resource) -> Option<String> {
    let budgets = Budgets::of_object(object);
    let rounds = budgets.rounds.map(|rounds| view::plural(rounds, "round"));
    view::budget(&budgets.run).into_iter().chain(rounds).reduce(|all, cap| format!("{all}, {cap}"))
}

/// Without what a store or a controller has added.
fn as_written(mut object: Resource) -> Resource {
    let ObjectMeta { name, namespace, labels, mut annotations, .. } = std::mem::take(object.meta_mut());
    if let Some(all) = &mut annotations {
        all.retain(|name, _| !name.starts_with("agentflow.dev/"));
    }
    *object.meta_mut() = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
    object.set_status(None);
    object
}
