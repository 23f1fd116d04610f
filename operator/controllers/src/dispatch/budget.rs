//! Holds a run to its budgets, as they change. The gateway does the same for each call.

use std::io;

use agentflow_crds::flow::StopReason;
use agentflow_crds::{Billing, Budgets, Reason};
use agentflow_gateway::{Caps, enforceable};
use agentflow_hub::{Exhaustion, Record, Shortage};
use agentflow_link::{Outcome, ToWorker};
use agentflow_plan::{Graft, NodeIx, NodeStatus, Role};
use jiff::Timestamp;

use super::{Dispatcher, Wish};

impl Dispatcher {
    /// An edit that queues another run may lower this one's caps, but never loosen them.
    pub(super) fn take_budgets(&mut self, wish: &Wish) -> io::Result<()> {
        let (budgets, is_new) = {
            let state = self.run().state();
            if wish.request.supersedes(&state.request) {
                let budgets = state.budgets.within(&wish.budgets);
                let is_new = budgets != state.budgets;
                (budgets, is_new)
            } else {
                (
                    wish.budgets.clone(),
                    wish.budgets != state.budgets || !wish.request.has_budgets_of(&state.request),
                )
            }
        };
        // An Agentiflow that has concluded is continued once it has wound down.
        if is_new && self.fleet(|fleet| fleet.stop_reason.is_some()) != Some(true) {
            self.writer.record(
                Record::Budgeted { budgets: budgets.into(), request: wish.request.clone() },
                self.now,
            )?;
            (self.caps_are_checked, self.children_are_checked) = (false, false);
            self.spread_budgets();
        }
        Ok(())
    }

    pub(super) fn enforce_budgets(&mut self) -> io::Result<()> {
        let (is_over, deadline) = {
            let state = self.run().state();
            (state.exhausted.is_some() || state.is_stopping() || state.has_done_all(), state.deadline())
        };
        if is_over {
            return Ok(());
        }
        let late = || {
            let time = self.run().state().budgets.run.wall_clock.clone().unwrap_or_default();
            let message = format!("the budget of {time} is used up; raise `budget.wallClock` to continue");
            Shortage { cap: Some(StopReason::WallClock), message }
        };
        let reached =
            self.run().ledger.exhaustion().or_else(|| deadline.filter(|at| *at <= self.now).map(|_| late()));
        let Some(Shortage { cap, message }) = reached.or_else(|| self.unenforceable()) else { return Ok(()) };
        self.writer.record(Record::Exhausted { cap, message: message.clone() }, self.now)?;
        self.spread_budgets();
        for node in self.running_where(|running| !self.has_joined(running.worker)) {
            // A call ends when its nodes have.
            if self.run().graph.role(node) != Role::Call || !self.run().state().has_called(node) {
                self.finish(node, Outcome::failed(Reason::BudgetExhausted, &message))?;
            }
        }
        Ok(())
    }

    /// Looks at every node once the keys are known, and again after each edit of the budgets.
    fn unenforceable(&mut self) -> Option<Shortage> {
        let environment = self.environment().filter(|_| !self.caps_are_checked)?.clone();
        self.caps_are_checked = true;
        let (run, graph) = (self.run(), &self.run().graph);
        let (budgets, allowance) = (run.state().budgets.clone(), run.ledger.allowance());
        if !graph.calls_models()
            || budgets == Budgets::default() && allowance.is_none() && graph.parts().is_empty()
        {
            return None;
        }
        let is_done = |node| run.state().progress.status(node) == NodeStatus::Completed;
        let declarations = graph.declarations().iter().enumerate().filter(|(_, it)| !it.nodes().all(is_done));
        let own = declarations.flat_map(|(position, _)| graph.distinct_nodes(position));
        let round = run.state().rounds.as_ref().and_then(|rounds| graph.graft_at(rounds.last().graft));
        let own = own.chain(round.into_iter().flat_map(Graft::nodes).filter(|node| !is_done(*node)));
        let own = own.map(|node| (graph.id(node), graph.task(node), run.caps(node)));
        let pool = graph.parts().iter().flat_map(|part| part.distinct_nodes().map(move |node| (part, node)));
        let pool = pool.map(|(part, node)| {
            let caps = Caps::new(&budgets, part.budget_of(node, &budgets));
            ((&part.name).into(), part.graph.task(node), Caps { namespace: allowance.clone(), ..caps })
        });
        own.chain(pool).find_map(|(name, task, caps)| {
            // A node without any route fails by itself.
            let error = enforceable(graph.spec(), &task, &environment.route(&task).ok()?, &caps).err()?;
            Some(Shortage { cap: None, message: format!("{name}: {error}") })
        })
    }

    /// Tells the ledger and the workers what the journal now says.
    fn spread_budgets(&mut self) {
        let exhausted = self.run().state().exhausted.as_ref().map(Exhaustion::shortage);
        self.run().ledger.reconsider(exhausted);
        self.running_where(|_| true).into_iter().for_each(|node| self.send_time_left(node, true));
    }

    /// `has_changed` also tells of a limit that is gone.
    pub(super) fn send_time_left(&mut self, node: NodeIx, has_changed: bool) {
        let deadline = self.run().state().deadline_of(&self.run().graph, node);
        if let Some((worker, id)) = self.attempt(node).filter(|_| has_changed || deadline.is_some()) {
            let left = deadline.map(|at| at.duration_since(self.now).try_into().unwrap_or_default());
            self.outbox.push((worker, ToWorker::TimeLeft(id, left).into()));
        }
    }

    /// Why an attempt is not worth sending. Outside the gateway, nothing else would hold it back.
    pub(super) fn lacks_funds(&self, node: NodeIx, billing: Option<Billing>) -> Option<String> {
        let is_late =
            self.run().state().deadline_of(&self.run().graph, node).is_some_and(|at| at <= self.now);
        let unmetered = billing.filter(|billing| *billing == Billing::Subscription);
        if unmetered.and(self.run().ledger.allowance()).is_some() {
            return Some(agentflow_gateway::Error::Unshared(self.run().graph.task(node).agent).to_string());
        }
        let used_up = unmetered.and_then(|_| self.run().ledger.used_up(node, &self.run().caps(node)));
        used_up.or_else(|| is_late.then(|| "ran out of `budget.wallClock`; raise it to continue".into()))
    }

    /// When the run's time is up, unless that no longer matters.
    pub(super) fn budget_ends_at(&self) -> Option<Timestamp> {
        let state = self.run().state();
        state.deadline().filter(|at| state.exhausted.is_none() && *at > self.now)
    }
}
