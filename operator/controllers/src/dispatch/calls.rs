//! A node that runs another Pipeline, from its inputs to its result.

use std::io;

use agentflow_crds::{Phase, Reason};
use agentflow_hub::Record;
use agentflow_link::{Failure, Outcome};
use agentflow_plan::{Graft, MAX_VALUE_BYTES, NodeIx, NodeStatus};

use super::{Dispatcher, ending};

impl Dispatcher {
    /// A call cannot get on while nothing is launched, so that time does not count toward its timeout.
    pub(super) fn hold_calls(&mut self, is_suspended: bool) -> io::Result<()> {
        let is_new = is_suspended != self.run().state().suspended_at.is_some();
        if !is_new || self.run().graph.spec().calls().next().is_none() {
            return Ok(());
        }
        self.writer.record(if is_suspended { Record::Suspended } else { Record::Resumed }, self.now)
    }

    pub(super) fn tend_call(&mut self, node: NodeIx, is_late: bool) -> io::Result<()> {
        let run = self.writer.run().clone();
        let (has_called, is_cancelling) = {
            let state = run.state();
            (state.has_called(node), state.progress.is_cancelling(node))
        };
        if !has_called {
            return if is_cancelling {
                self.finish(node, Outcome::failed(Reason::Stopped, "was stopped"))
            } else {
                self.start_call(node)
            };
        }
        let index = run.state().progress.called_by(node).map(|graft| graft.index);
        let Some(graft) = index.and_then(|index| run.graph.graft_at(index)) else { return Ok(()) };
        for inner in graft.nodes().take_while(|_| is_cancelling || is_late) {
            let cleans_up = !is_cancelling && run.graph.declared(inner).always == Some(true);
            if !cleans_up && !run.state().progress.is_cancelling(inner) {
                self.cancel(inner)?;
            }
        }
        let Some(phase) = run.state().progress.of_graft(graft.index).outcome() else { return Ok(()) };
        let failure = self.fate_of_call(graft, phase)?.map(|failure| match failure {
            _ if is_cancelling => Failure { reason: Reason::Stopped, message: "was stopped".into() },
            _ if is_late => {
                let message = format!("timed out after {} seconds", run.graph.task(node).timeout_seconds);
                Failure { reason: Reason::Timeout, message }
            }
            failure => failure,
        });
        let result = run.child_result(graft, MAX_VALUE_BYTES)?;
        let too_large = result.is_cut.then(|| Failure {
            reason: Reason::OutputTooLarge,
            message: format!("the final nodes of `{}` wrote more than {MAX_VALUE_BYTES} bytes", graft.name),
        });
        self.finish_here(node, &result.output, failure.or(too_large))
    }

    fn start_call(&mut self, node: NodeIx) -> io::Result<()> {
        let run = self.writer.run().clone();
        let planned = run.scope(node).inputs().and_then(|inputs| {
            let resumes = run.state().may_resume(&run.graph, node, &inputs);
            let vetted = run.graph.callee(node, &inputs).and_then(|it| run.graph.check_room(it.size()));
            vetted.map(|()| (inputs, resumes)).map_err(|problems| agentflow_fleet::listed(&problems))
        });
        match planned {
            Ok((inputs, resumes)) => self
                .writer
                .record(Record::Called { node: run.graph.id(node).into(), inputs, resumes }, self.now),
            Err(cause) => self.finish(
                node,
                Outcome::failed(Reason::TemplateError, format!("cannot call its pipeline: {cause}")),
            ),
        }
    }

    /// Why a call whose nodes have all ended has not succeeded.
    fn fate_of_call(&self, graft: &Graft, phase: Phase) -> io::Result<Option<Failure>> {
        let state = self.run().state();
        let (reason, message) = match (phase, &state.exhausted) {
            (Phase::Failed, Some(exhausted)) => (Reason::BudgetExhausted, exhausted.message.clone()),
            (Phase::Failed, None) => ending::first_failure(self.run(), Some(graft))?,
            _ if state.progress.of_graft(graft.index).has_gone_well() => return Ok(None),
            _ => {
                let cancelled =
                    graft.nodes().find(|node| state.progress.status(*node) == NodeStatus::Cancelled);
                let name = cancelled.map_or((&graft.name).into(), |node| self.run().graph.id(node));
                (Reason::Stopped, format!("`{name}` was stopped"))
            }
        };
        Ok(Some(Failure { reason, message }))
    }
}
