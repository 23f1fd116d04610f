//! A run's spend over time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use agentflow_crds::{Spend, Usd};
use agentflow_hub::{Amount, Call, Run};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::paging::Buckets;
use super::{Question, Study};

const BUCKETS: u64 = 120;
const LINES: usize = 12;

/// Shows what a run has spent over time, by agent and by model.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Spending {}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpendOverTime {
    total: Spend,
    #[serde(flatten)]
    buckets: Buckets,
    /// By an Agentiflow's agents and workflows, or by a Pipeline's entries. The dearest come first.
    by_agent: Vec<SpendLine>,
    by_model: Vec<SpendLine>,
}

#[derive(Serialize, JsonSchema)]
struct SpendLine {
    /// The twelfth of more than twelve is `others`.
    name: String,
    calls: usize,
    spend: Spend,
    /// What is known to have been spent in each bucket.
    usd: Vec<Usd>,
    tokens: Vec<u64>,
}

/// The calls that go under one name.
pub(super) struct Share<'a> {
    pub(super) name: String,
    pub(super) calls: Vec<&'a Call>,
    pub(super) spend: Spend,
}

/// The dearest first.
pub(super) fn shares<'a>(
    calls: impl IntoIterator<Item = &'a Call>,
    name: impl Fn(&Call) -> String,
) -> Vec<Share<'a>> {
    let mut named = BTreeMap::<_, Vec<_>>::new();
    calls.into_iter().for_each(|call| named.entry(name(call)).or_default().push(call));
    let mut named = Vec::from_iter(named);
    let known =
        |calls: &[&Call]| calls.iter().map(|it| Amount::from(it.spend).known).fold(Spend::NONE, Spend::plus);
    named.sort_by_cached_key(|(_, calls)| Reverse((known(calls).usd, known(calls).tokens)));
    if named.len() > LINES {
        let others = named.drain(LINES - 1..).flat_map(|(_, calls)| calls).collect();
        named.push(("others".into(), others));
    }
    let total = |calls: &[&Call]| calls.iter().map(|call| call.spend).fold(Spend::NONE, Spend::plus);
    named.into_iter().map(|(name, calls)| Share { name, spend: total(&calls), calls }).collect()
}

pub(super) fn model_of(call: &Call) -> String {
    call.model.clone().unwrap_or_else(|| "the agent's default".into())
}

fn agent_of(run: &Run, call: &Call) -> String {
    match (run.graph.mission(), run.graph.graft_of(call.node)) {
        (_, Some(graft)) => graft.name.split('#').next().unwrap_or_default().into(),
        (Some(mission), None) => mission.lead.clone(),
        (None, None) => run.graph.declared(call.node).id.clone(),
    }
}

impl Question for Spending {
    type Answer = SpendOverTime;

    fn answer(self, study: &Study) -> io::Result<SpendOverTime> {
        let (run, chronicle) = (&study.run, study.chronicle()?);
        let start = run.state().started_at;
        let buckets = Buckets::new(start, chronicle.latest().unwrap_or(start), BUCKETS);
        let line = |Share { name, calls, spend }: Share<'_>| {
            let (mut usd, mut tokens) = (vec![Usd::ZERO; buckets.count], vec![0_u64; buckets.count]);
            for call in &calls {
                let index = buckets.index(call.at);
                usd[index] = usd[index] + call.spend.usd.unwrap_or_default();
                tokens[index] = tokens[index].saturating_add(call.spend.tokens.unwrap_or_default());
            }
            SpendLine { name, calls: calls.len(), spend, usd, tokens }
        };
        Ok(SpendOverTime {
            total: run.ledger.spend(),
            buckets,
            by_agent: shares(chronicle.calls(), |call| agent_of(run, call)).into_iter().map(line).collect(),
            by_model: shares(chronicle.calls(), model_of).into_iter().map(line).collect(),
        })
    }
}
