//! What a ledger amounts to.

use std::collections::{BTreeMap, HashMap};

use agentflow_crds::flow::StopReason;
use agentflow_crds::{Allowance, Budget, Spend};
use agentflow_gateway::Caps;
use agentflow_plan::{Account, Bound, Cap, Fit, NodeIx};
use tokio_util::sync::CancellationToken;

use super::treasury::day_of;
use crate::machine;

/// A cap that lets no more calls go.
#[derive(Clone, Debug)]
pub struct Shortage {
    /// Which, unless it cannot be kept at all.
    pub cap: Option<StopReason>,
    /// For people.
    pub message: String,
}

impl Shortage {
    pub(super) fn new(cap: Cap, message: String) -> Self {
        Self { cap: Some(if let Cap::Usd(_) = cap { StopReason::Usd } else { StopReason::Tokens }), message }
    }

    /// `why` says what has become of a namespace's budget.
    pub(super) fn of_namespace(
        Allowance { namespace, budget, .. }: &Allowance,
        why: &str,
        remedy: &str,
    ) -> Self {
        let renews = budget.period().next(day_of(machine::now()));
        let message = format!(
            "the namespace `{namespace}` has a budget of {budget}, {why}; it renews on {renews} at 00:00 UTC, and \
             `retry` continues the run then, or once the administrator has {remedy}"
        );
        Self { cap: Some(StopReason::Namespace), message }
    }
}

/// One attempt of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Payer {
    pub(crate) node: NodeIx,
    pub(crate) attempt: u32,
}

static NO_CAPS: Budget = Budget { usd: None, tokens: None, wall_clock: None, allow_subscription: None };

#[derive(Debug, Default)]
pub(super) struct Books {
    pub(super) run: Account,
    /// The namespace's, as last seen.
    pub(super) shared: Account,
    pub(super) nodes: HashMap<NodeIx, NodeBooks>,
    pub(super) open: BTreeMap<u64, OpenCall>,
    pub(super) last_call: u64,
    /// What calls that reported no usage were charged, and why the last of them failed.
    pub(super) assumed: Spend,
    pub(super) last_failure: Option<String>,
    /// Why the run's or its namespace's budget lets no more calls go.
    pub(super) exhausted: Option<Shortage>,
    /// That the namespace's budget is low.
    pub(super) warning: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct NodeBooks {
    pub(super) account: Account,
    pub(super) latest: AttemptBooks,
}

#[derive(Debug, Default)]
pub(super) struct AttemptBooks {
    number: u32,
    pub(super) spend: Spend,
    pub(super) has_reported: bool,
    pub(super) starved: Option<String>,
    pub(super) last_call: LastCall,
    pub(super) ended: CancellationToken,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OpenCall {
    pub(super) payer: Payer,
    pub(super) worst: Spend,
    /// Whether it is in the ledger, and so may have been sent.
    pub(super) is_recorded: bool,
}

/// How an attempt's latest call went, which may explain how the attempt ends.
#[derive(Clone, Debug, Default)]
pub(crate) enum LastCall {
    #[default]
    Fine,
    /// Its answer ran into the output limit.
    CutShort,
    /// The provider refused the key.
    Unauthorized,
    /// It failed, or waits.
    Trouble(String),
}

/// Whose budget it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Namespace,
    Run,
    Node,
}

impl Books {
    /// `None` once a later attempt of the node has begun.
    pub(super) fn attempt(&mut self, payer: Payer) -> Option<&mut AttemptBooks> {
        let latest = &mut self.nodes.entry(payer.node).or_default().latest;
        if latest.number < payer.attempt {
            *latest = AttemptBooks { number: payer.attempt, ..AttemptBooks::default() };
        }
        (latest.number == payer.attempt).then_some(latest)
    }

    fn accounts(&mut self, node: NodeIx) -> [&mut Account; 2] {
        [&mut self.run, &mut self.nodes.entry(node).or_default().account]
    }

    pub(super) fn scoped<'a>(&self, scope: Scope, node: NodeIx, caps: &'a Caps) -> (Account, &'a Budget) {
        match scope {
            Scope::Namespace => (self.shared, caps.namespace.as_ref().map_or(&NO_CAPS, |it| &it.caps)),
            Scope::Run => (self.run, &caps.run),
            Scope::Node => (self.nodes.get(&node).map(|it| it.account).unwrap_or_default(), &caps.node),
        }
    }

    /// The node's budget comes first, so that the wider ones are asked for no more than the node may have.
    pub(super) fn fit(&self, node: NodeIx, call: &Bound<'_>, caps: &Caps) -> (Fit, Scope) {
        let mut found = (Fit::Goes(call.output), Scope::Node);
        for scope in [Scope::Node, Scope::Run, Scope::Namespace] {
            let (Fit::Goes(output), (account, budget)) = (found.0, self.scoped(scope, node, caps)) else {
                break;
            };
            match account.fit(&Bound { output, ..*call }, budget) {
                Fit::Goes(same) if same == output => {}
                tighter => found = (tighter, scope),
            }
        }
        found
    }

    pub(super) fn open(&mut self, call: u64, open: OpenCall) {
        self.accounts(open.payer.node).into_iter().for_each(|account| account.hold(open.worst));
        self.last_call = self.last_call.max(call);
        self.open.insert(call, open);
    }

    pub(super) fn settle(&mut self, call: u64, spend: Spend, is_reported: bool) -> Option<OpenCall> {
        let open = self.open.remove(&call)?;
        if !is_reported {
            self.assumed += spend;
        }
        self.accounts(open.payer.node).into_iter().for_each(|account| account.release(open.worst));
        self.charge(open.payer, spend);
        Some(open)
    }

    pub(super) fn charge(&mut self, payer: Payer, spend: Spend) {
        self.accounts(payer.node).into_iter().for_each(|account| account.charge(spend));
        if let Some(attempt) = self.attempt(payer) {
            attempt.spend += spend;
        }
    }

    /// Says what was reached, and what to do. `next` is the least that the next call would have to reserve.
    pub(super) fn explain(
        &self,
        account: &Account,
        (scope, caps): (Scope, &Caps),
        cap: Cap,
        next: Option<Spend>,
    ) -> Shortage {
        let (whose, its) = if scope == Scope::Run { ("the", "") } else { ("the node's", "its ") };
        let tokens = |count: u64| format!("{count} tokens");
        let (field, limit, spent, next) = match cap {
            Cap::Usd(cap) => {
                let [spent, next] = [Some(account.spend), next].map(|it| it?.usd.map(|usd| usd.to_string()));
                ("usd", cap.to_string(), spent, next)
            }
            Cap::Tokens(cap) => {
                let [spent, next] = [Some(account.spend), next].map(|it| it?.tokens.map(tokens));
                ("tokens", tokens(cap), spent, next)
            }
        };
        let next = next.map(|next| format!(", and the next call may take {next}")).unwrap_or_default();
        if let Some(allowance) = caps.namespace.as_ref().filter(|_| scope == Scope::Namespace) {
            let unknown = "which cannot be kept, as part of what was spent is unknown";
            return match spent {
                Some(spent) => Shortage::of_namespace(
                    allowance,
                    &format!("which is reached: {spent} spent{next}"),
                    "raised it",
                ),
                None => Shortage::of_namespace(allowance, unknown, "set `allowUnknown`"),
            };
        }
        let doubt = self.doubt(scope);
        let message = match spent {
            Some(spent) => format!(
                "{whose} budget of {limit} is reached: {spent} spent{next}; raise {its}`budget.{field}` to continue{doubt}"
            ),
            None => format!(
                "{whose} budget of {limit} cannot be kept, as part of what was spent is unknown; `rerun` starts afresh"
            ),
        };
        Shortage::new(cap, message)
    }

    /// What follows the message of a cap that was reached in part by assumed spend.
    pub(super) fn doubt(&self, scope: Scope) -> String {
        if scope != Scope::Run || self.assumed == Spend::NONE {
            return String::new();
        }
        let cause =
            self.last_failure.as_ref().map(|it| format!(", the last after: {it}")).unwrap_or_default();
        let assumed = self.assumed.summary(&Budget::default(), &[]);
        format!(". Of the spend, {assumed} is assumed for calls that reported no usage{cause}")
    }
}
