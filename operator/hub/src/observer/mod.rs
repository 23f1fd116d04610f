//! What a live run adds to metrics, traces and the log. None of them gets a prompt, an answer or a failure's message.

mod call;

use std::collections::BTreeMap;
use std::time::Duration;

use agentflow_crds::{Allowance, Cause, Key, Phase, Spend};
use agentflow_gateway::price_of;
use agentflow_plan::Graph;
use agentflow_telemetry::{Destination, METRICS, Span, SpanKind, Tracer, Value};
use jiff::Timestamp;

pub(crate) use self::call::CallWatch;
use crate::Run;
use crate::record::{Ending, Entry, Finished, Record};

const ROOT: &str = "run";

/// Watches one run, for as long as it takes calls.
#[derive(Debug)]
pub struct Observer {
    owner: Key,
    tracer: Option<Tracer>,
}

/// Callers may send any name, so only one that has a price becomes a label.
pub(crate) fn model_label<'a>(
    allowance: Option<&Allowance>,
    graph: &Graph,
    model: Option<&'a str>,
) -> &'a str {
    let is_listed =
        |model: &str| allowance.is_some_and(|it| it.pricing.iter().any(|price| price.model == model));
    model.filter(|model| is_listed(model) || price_of(graph.spec(), model).is_some()).unwrap_or("other")
}

/// Dollars and tokens.
#[expect(clippy::cast_precision_loss, reason = "metrics are floating-point")]
pub(crate) fn numbers(spend: Spend) -> [Option<f64>; 2] {
    [spend.usd.map(f64::from), spend.tokens.map(|tokens| tokens as f64)]
}

pub(crate) fn count_spend(namespace: &str, model: &str, spend: Spend) {
    let (labels, [usd, tokens]) = (&[namespace, model], numbers(spend));
    METRICS.spend_usd.add(labels, usd.unwrap_or(0.0));
    METRICS.spend_tokens.add(labels, tokens.unwrap_or(0.0));
    if usd.and(tokens).is_none() {
        METRICS.spend_unknown.add(labels, 1.0);
    }
}

fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

fn attempt_key(node: &str, attempt: u32) -> String {
    format!("attempt {attempt} of {node}")
}

fn cost(spend: Option<Spend>) -> (&'static str, Option<Value>) {
    ("agentflow.cost.usd", spend.and_then(|spend| spend.usd).map(|usd| Value::Amount(usd.into())))
}

impl Observer {
    /// `variables` are those of whoever asked for the run.
    pub(crate) fn new(run: &Run, owner: Key, variables: &BTreeMap<String, String>) -> Self {
        let destination =
            Destination::of(variables).inspect_err(|why| tracing::warn!(run = %run.id, "no traces: {why}"));
        // A trigger's runs are no part of the job that applied it.
        let parent = variables.get("TRACEPARENT").filter(|_| run.origin.cause == Cause::Request);
        let tracer = destination.ok().flatten().map(|it| Tracer::start(it, parent.map(String::as_str)));
        Self { owner, tracer }
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.owner.namespace
    }

    /// Takes the time of one step of the run.
    pub fn stepped(&self, took: Duration) {
        METRICS.reconcile_duration_seconds.observe(&[&self.owner.kind.singular()], took);
    }

    /// Sees an entry before the run's state does.
    pub(crate) fn note(&self, run: &Run, Entry { at, record }: &Entry) {
        match record {
            Record::Admitted => {
                METRICS.run_wait_seconds.observe(&[self.namespace()], between(run.state().pass.0, *at));
            }
            Record::Hired { worker: 1, .. } => {
                tracing::info!(namespace = self.namespace(), object = %self.owner, run = %run.id, "a run began");
            }
            Record::Finished(finished) | Record::Refused(finished) => self.attempt_ended(run, finished, *at),
            Record::Ended(ending) => self.run_ended(run, ending, *at),
            _ => {}
        }
    }

    /// Each pass of a run is a trace.
    fn trace(&self, run: &Run, span: impl FnOnce() -> Span) {
        let Some(tracer) = &self.tracer else { return };
        let mut span = span();
        span.attributes.push(("agentflow.run.id", Some(run.id.to_string().into())));
        tracer.send(&format!("{} {}", run.id, run.state().pass.0), span);
    }

    fn attempt_ended(
        &self,
        run: &Run,
        Finished { node, attempt, started_at, outcome, .. }: &Finished,
        at: Timestamp,
    ) {
        let Some(task) = run.graph.find(node).map(|node| run.graph.task(node)) else { return };
        let (agent, error) =
            (task.agent.to_string(), outcome.failure.as_ref().map(|it| it.reason.to_string()));
        METRICS.units_finished.add(&[self.namespace(), &agent, error.as_deref().unwrap_or("Completed")], 1.0);
        let of_agent = |value: &str| task.agent.calls_model().then(|| value.into());
        self.trace(run, || Span {
            key: attempt_key(node, *attempt),
            parent: Some(ROOT.into()),
            name: format!("{} {node}", if task.agent.calls_model() { "invoke_agent" } else { &agent }),
            kind: SpanKind::Internal,
            time: (*started_at, at),
            attributes: vec![
                ("gen_ai.operation.name", of_agent("invoke_agent")),
                ("gen_ai.agent.name", of_agent(node)),
                ("gen_ai.request.model", task.model.as_deref().and_then(of_agent)),
                ("agentflow.node.id", Some(node.as_str().into())),
                ("agentflow.node.agent", Some(agent.as_str().into())),
                ("agentflow.node.attempt", Some(u64::from(*attempt).into())),
                ("process.exit.code", outcome.exit_code.map(|code| Value::Count(code.into()))),
                cost(outcome.spend),
            ],
            error,
        });
    }

    fn run_ended(&self, run: &Run, Ending { phase, reason, .. }: &Ending, at: Timestamp) {
        let (namespace, kind, spend) = (self.namespace(), &*self.owner.kind.singular(), run.ledger.spend());
        let (began, never_began) = (run.state().pass.0, run.state().is_queued);
        let (reason, [usd, tokens]) = (reason.map(|reason| reason.to_string()), numbers(spend));
        METRICS
            .runs_finished
            .add(&[namespace, kind, &phase.to_string(), reason.as_deref().unwrap_or_default()], 1.0);
        if !never_began {
            METRICS.run_duration_seconds.observe(&[kind], between(began, at));
        }
        tracing::info!(namespace, object = %self.owner, run = %run.id, %phase, reason, usd, tokens, "a run ended");
        self.trace(run, || Span {
            key: ROOT.into(),
            parent: None,
            name: format!("invoke_workflow {}", self.owner.name),
            kind: SpanKind::Internal,
            time: (began, at),
            attributes: vec![
                ("gen_ai.operation.name", Some("invoke_workflow".into())),
                ("gen_ai.workflow.name", Some(self.owner.name.as_str().into())),
                ("agentflow.namespace", Some(namespace.into())),
                ("agentflow.kind", Some(kind.into())),
                ("agentflow.run.cause", Some(run.origin.cause.to_string().into())),
                ("agentflow.run.phase", Some(phase.to_string().into())),
                ("agentflow.repository", run.origin.repository.clone().map(Value::Text)),
                ("vcs.ref.head.revision", run.state().commit.clone().map(Value::Text)),
                ("vcs.change.id", run.origin.pull_request.as_ref().map(|it| it.number.to_string().into())),
                cost(Some(spend)),
            ],
            error: reason.or_else(|| (*phase != Phase::Completed).then(|| phase.to_string())),
        });
    }
}
