//! The nodes behind a card, and one node in detail.

use std::io;

use agentflow_crds::{Billing, Spend};
use agentflow_hub::Run;
use agentflow_plan::NodeIx;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::cards::{Attempt, Card, Dealer, Status};
use super::chronicle::Span;
use super::layout::{self, Slot};
use super::spend::{Share, shares};
use super::text::{Source, Stream};
use super::{Limit, Page, Question, Study, has_text};
use crate::streaming::missing;

const SHOWN: usize = 100;

/// Lists the nodes of a run, or those behind one of its cards, in the order of the graph.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Nodes {
    /// Only those of this fan-out, bundle or workflow.
    card: Option<String>,
    /// Only those with one of these statuses.
    status: Vec<Status>,
    /// Only those whose id has this text, in any case.
    search: Option<String>,
    /// How many to skip.
    offset: usize,
    limit: Limit<100>,
}

impl Question for Nodes {
    type Answer = Page<Card>;

    fn answer(self, study: &Study) -> io::Result<Page<Card>> {
        let (graph, mut chronicle) = (&study.run.graph, study.chronicle()?);
        let mut nodes = self
            .card
            .map_or_else(|| Ok(graph.nodes().collect()), |id| layout::select(graph, &id))
            .map_err(missing)?;
        let mut dealer = Dealer::new(&study.run, &mut chronicle);
        nodes.retain(|node| {
            (self.status.is_empty() || self.status.contains(&Status(dealer.statuses[node.index()])))
                && (self.search.is_none() || has_text(&graph.id(*node), self.search.as_deref()))
        });
        Page::of(nodes, self.offset, self.limit.0).try_map(|node| card(&mut dealer, node))
    }
}

fn card(dealer: &mut Dealer<'_>, node: NodeIx) -> io::Result<Card> {
    let (run, slot) = (dealer.run, Slot::of_node(&dealer.run.graph, node));
    let graft = run.graph.graft_of(node).filter(|graft| !graft.is_workflow);
    let child = graft.and_then(|graft| run.state().fleet.as_ref()?.children.get(graft.index).cloned());
    match child {
        Some(child) => dealer.child_card(slot, child),
        None => dealer.card(slot),
    }
}

pub(super) fn find(run: &Run, id: &str) -> io::Result<NodeIx> {
    let selected = || match run.graph.select(id).map_err(missing)?[..] {
        [only] if run.graph.result_id(only) == id => Ok(only),
        _ => Err(missing(format!("`{id}` is no single node; name one of its nodes"))),
    };
    run.graph.find(id).map_or_else(selected, Ok)
}

/// Shows one node with its attempts and what they cost.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Node {
    /// Its id, such as `review_3`, `lead` or `reviewer#2`.
    node: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeDetail {
    card: Card,
    /// The first 100.
    depends_on: Vec<String>,
    /// The last 100.
    attempts: Vec<AttemptDetail>,
    models: Vec<ModelShare>,
    /// Whether its stdout is an agent's events.
    has_trace: bool,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AttemptDetail {
    #[serde(flatten)]
    attempt: Attempt,
    /// Why it did not succeed.
    message: Option<String>,
    exit_code: Option<i32>,
    spend: Option<Spend>,
    billing: Option<Billing>,
    bytes: Sizes,
}

#[derive(Serialize, JsonSchema)]
struct Sizes {
    prompt: u64,
    output: u64,
    stdout: u64,
    stderr: u64,
    diff: u64,
}

#[derive(Serialize, JsonSchema)]
struct ModelShare {
    model: String,
    calls: usize,
    spend: Spend,
}

impl Question for Node {
    type Answer = NodeDetail;

    fn answer(self, study: &Study) -> io::Result<NodeDetail> {
        let (run, node) = (&*study.run, find(&study.run, &self.node)?);
        let mut chronicle = study.chronicle()?;
        let calls: Vec<_> = chronicle.calls().filter(|call| call.node == node).collect();
        let detail = |span: &Span| {
            let source = Source::of(run, node, Some(*span))?;
            let size = |stream| source.stream(stream).map(|it| it.len());
            let outcome = source.attempt.as_ref().map(|attempt| &attempt.outcome);
            let own = calls.iter().filter(|call| call.attempt == span.number);
            Ok(AttemptDetail {
                attempt: span.into(),
                message: outcome.and_then(|it| Some(it.failure.as_ref()?.message.clone())),
                exit_code: outcome.and_then(|it| it.exit_code),
                spend: own.map(|call| call.spend).reduce(Spend::plus),
                billing: source.attempt.as_ref().and_then(|attempt| attempt.billing),
                bytes: Sizes {
                    prompt: size(Stream::Prompt)?,
                    output: size(Stream::Output)?,
                    stdout: size(Stream::Stdout)?,
                    stderr: size(Stream::Stderr)?,
                    diff: size(Stream::Diff)?,
                },
            })
        };
        let spans = chronicle.attempts(node);
        let attempts =
            spans[spans.len().saturating_sub(SHOWN)..].iter().map(detail).collect::<io::Result<_>>()?;
        let models = shares(calls, super::spend::model_of).into_iter();
        let models =
            models.map(|Share { name, calls, spend }| ModelShare { model: name, calls: calls.len(), spend });
        let (models, dependencies) = (models.collect(), run.graph.dependencies(node).into_iter());
        Ok(NodeDetail {
            card: card(&mut Dealer::new(run, &mut chronicle), node)?,
            depends_on: dependencies.take(SHOWN).map(|it| run.graph.id(it).into()).collect(),
            attempts,
            models,
            has_trace: run.graph.task(node).agent.calls_model(),
        })
    }
}

/// Gives the definition of a workflow that an agent wrote.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Generated {
    /// The `child.name` of its card.
    file: String,
}

impl Question for Generated {
    type Answer = crate::api::Definition;

    fn answer(self, study: &Study) -> io::Result<Self::Answer> {
        let found =
            study.run.state().fleet.as_ref().and_then(|fleet| fleet.generated.get(&self.file).cloned());
        let workflow = found.ok_or_else(|| missing(format!("no agent has written `{}`", self.file)))?;
        Ok(crate::api::Definition { text: agentflow_crds::manifest::to_yaml(&workflow)? })
    }
}
