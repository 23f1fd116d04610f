//! The steps that no worker takes: conditions, and the attempts of gates, calls and listers.
//!
//! Such an attempt is in the journal like any other. What it does next follows from the run's state alone, so a crash
//! can come anywhere.

use std::io;

use agentflow_crds::{Approval, Reason};
use agentflow_hub::{HUB, Record};
use agentflow_link::{Failure, Outcome, OutputRange, Stream};
use agentflow_plan::{NodeIx, NodeStatus, Progress, Role};
use jiff::Timestamp;

use super::Dispatcher;

impl Dispatcher {
    /// Deals with a node whose turn has come, unless a worker is to run it.
    pub(super) fn start_here(&mut self, node: NodeIx) -> io::Result<bool> {
        let role = self.run().graph.role(node);
        let wanted = self.is_wanted(node, role);
        if wanted == Ok(false) {
            self.writer.record(Record::Omitted { node: self.run().graph.id(node).into() }, self.now)?;
            return Ok(true);
        } else if role.needs_worker() && wanted.is_ok() {
            return Ok(false);
        }
        let question = wanted.and_then(|_| match role {
            Role::Gate => (self.writer.run().prompt(node, agentflow_crds::Agent::Approval, ""))
                .map(|prompt| prompt.bytes.to_vec())
                .map_err(|cause| format!("cannot render the prompt: {cause}")),
            _ => Ok(Vec::new()),
        });
        match question {
            Ok(question) => {
                self.writer.launch(node, (HUB, None), &question, self.now)?;
                self.tend(node)?;
            }
            Err(message) => {
                self.writer.refuse(node, Outcome::failed(Reason::TemplateError, message), self.now)?;
            }
        }
        Ok(true)
    }

    /// A condition is asked once, not again for a retry or a later tick. One that reads no member decides for a lister too.
    fn is_wanted(&self, node: NodeIx, role: Role) -> Result<bool, String> {
        let run = self.writer.run();
        let Some(condition) = &run.graph.declared(node).when else { return Ok(true) };
        let scope = run.scope(node);
        if role == Role::Lister && scope.reads_member(condition)
            || run.state().progress.status(node) != NodeStatus::Queued
        {
            return Ok(true);
        }
        scope.holds(condition).map_err(|cause| format!("cannot decide `when`: {cause}"))
    }

    /// Takes each of the hub's own attempts as far as it can go.
    pub(super) fn tend_own(&mut self) -> io::Result<()> {
        let own = self.running_where(|running| running.worker == HUB);
        if let Some((reason, message)) =
            self.doom.clone().filter(|_| own.len() == self.run().state().running.len())
        {
            return own
                .into_iter()
                .rev()
                .try_for_each(|node| self.finish(node, Outcome::failed(reason, &message)));
        }
        // A call comes before its nodes, and may end with them.
        own.into_iter().rev().try_for_each(|node| self.tend(node))
    }

    fn tend(&mut self, node: NodeIx) -> io::Result<()> {
        let Some(running) = self.run().state().running.get(&node).cloned() else { return Ok(()) };
        let is_late = self.run().timeout_of(node, &running) <= self.now;
        let is_pointless = self.run().state().progress.ask(node, Progress::has_given_up_on);
        match self.run().graph.role(node) {
            Role::Gate | Role::Lister if is_pointless => self
                .finish(node, Outcome::failed(Reason::Stopped, "was given up, as another node has failed")),
            Role::Gate => self.tend_gate(node, running.attempt, is_late),
            Role::Call => self.tend_call(node, is_late),
            Role::Lister => self.tend_lister(node, is_late),
            Role::Work | Role::Periodic => Ok(()),
        }
    }

    fn tend_gate(&mut self, node: NodeIx, attempt: u32, is_late: bool) -> io::Result<()> {
        let run = self.writer.run().clone();
        let annotation = || Approval::annotation(&run.id.to_string(), &run.graph.id(node), attempt);
        let answers = Some(&self.wish.approvals).filter(|all| !all.is_empty());
        match answers.and_then(|all| all.get(&annotation())?.clone()) {
            Some(Approval { approved, comment }) => {
                let message = if comment.is_empty() {
                    "was rejected".into()
                } else {
                    format!("was rejected: {comment}")
                };
                self.finish_here(
                    node,
                    &comment,
                    (!approved).then_some(Failure { reason: Reason::Rejected, message }),
                )
            }
            None if is_late => {
                let message = format!(
                    "got no answer in {} seconds; `retry` asks again",
                    run.graph.task(node).timeout_seconds
                );
                self.finish(node, Outcome::failed(Reason::Timeout, message))
            }
            None => Ok(()),
        }
    }

    pub(super) fn finish_here(
        &mut self,
        node: NodeIx,
        output: &str,
        failure: Option<Failure>,
    ) -> io::Result<()> {
        self.writer.output(node, Stream::Stdout, 0, output.as_bytes())?;
        let output = OutputRange {
            stream: Stream::Stdout,
            bytes: output.len() as u64,
            blank: output.trim().is_empty(),
        };
        self.finish(node, Outcome { failure, output: Some(output), ..Outcome::default() })
    }

    /// When the first of the hub's own attempts runs out of time.
    pub(super) fn own_timeout(&self) -> Option<Timestamp> {
        let state = self.run().state();
        let own = state.running.iter().filter(|(_, running)| running.worker == HUB);
        own.map(|(node, running)| self.run().timeout_of(*node, running)).filter(|at| *at > self.now).min()
    }

    /// What the run says while it waits for a person, or for another run's findings.
    pub(crate) fn awaited(&self) -> Option<(Reason, String)> {
        let gates = self.run().waiting_gates();
        let Some(first) = gates.first().and_then(|node| self.run().gate(*node).ok()?) else {
            return self.awaited_review();
        };
        let others = if gates.len() > 1 { format!("; {} more wait", gates.len() - 1) } else { String::new() };
        let is_garbled = self.wish.approvals.get(&first.annotation) == Some(&None);
        let garbled = if is_garbled { "; that annotation has another value" } else { "" };
        Some((Reason::AwaitingApproval, format!("{}{garbled}{others}", first.brief())))
    }
}
