//! What workers say, and what they are told.

use std::collections::{BTreeSet, HashMap};
use std::io;

use agentflow_crds::{Reason, Spend};
use agentflow_hub::{Downlink, Excerpt, LinkEvent, Record, Running};
use agentflow_link::{AttemptId, Frame, Hello, Outcome, ToHub, ToWorker, Urgency};
use agentflow_plan::{Artifact, NodeIx, NodeStatus, Role};

use super::Dispatcher;
use super::lists::Asked;
use crate::News;

pub(super) struct Link {
    pub(super) downlink: Downlink,
    /// The attempt that each artifact was last sent for, once its node had ended.
    pub(super) files: HashMap<(NodeIx, Artifact), u32>,
    /// How much of the scratchboard it has.
    pub(super) noted: usize,
    /// Attempts sent and not yet ended.
    pub(super) load: usize,
    /// Attempts in the journal that never reached the worker.
    pub(super) unsent: Vec<NodeIx>,
}

pub(super) enum Outgoing {
    Frame(Frame<ToWorker>),
    File(String, Excerpt),
}

impl From<ToWorker> for Outgoing {
    fn from(message: ToWorker) -> Self {
        Self::Frame(message.into())
    }
}

impl Dispatcher {
    pub(super) fn hear(&mut self, event: LinkEvent) -> io::Result<()> {
        match event {
            LinkEvent::Connected(worker, hello, downlink) => self.greet(worker, hello, downlink),
            LinkEvent::Message(worker, Frame { message: ToHub::Output(id, stream, offset), body }) => self
                .writer
                .running(&id, worker)
                .map_or(Ok(()), |node| self.writer.output(node, stream, offset, &body)),
            LinkEvent::Message(worker, Frame { message: ToHub::Finished(id, outcome), .. }) => {
                if let Some(node) = self.writer.running(&id, worker) {
                    self.finish(node, outcome)?;
                }
                self.outbox.push((worker, ToWorker::Ack(id).into()));
                Ok(())
            }
            LinkEvent::Message(worker, Frame { message: ToHub::Ask(ask), body }) => {
                self.take_ask(worker, ask, &body)
            }
            LinkEvent::Message(_, Frame { message: ToHub::Surveyed(survey), .. }) => self.take_survey(survey),
            LinkEvent::Message(_, Frame { message: ToHub::Compared(changes), .. }) => {
                self.take_changes(changes)
            }
            LinkEvent::Message(_, Frame { message: ToHub::Globbed(id, files), .. }) => {
                self.take_files(&id, files)
            }
            LinkEvent::Message(_, Frame { message: ToHub::Digested(number, digests), .. }) => {
                self.reuse.take_digests(number, digests);
                Ok(())
            }
            LinkEvent::Message(_, Frame { message: ToHub::Sharing(names), .. }) => {
                self.recall_sharing(names);
                Ok(())
            }
            LinkEvent::Message(..) | LinkEvent::HungUp => Ok(()),
        }
    }

    /// Brings the journal and a worker that has dialled back into line.
    fn greet(&mut self, worker: u32, hello: Hello, downlink: Downlink) -> io::Result<()> {
        let Some(known) = self.run().state().workers.get(&worker).copied() else {
            downlink.send(ToWorker::Shutdown.into());
            return Ok(());
        };
        if !known.joined {
            self.writer.record(
                Record::Joined { worker, instance: hello.instance, commit: hello.commit },
                self.now,
            )?;
        } else if known.instance != hello.instance {
            // It does not know what the process before it ran, so nothing may be sent again.
            downlink.send(ToWorker::Shutdown.into());
            return self.take_news(worker, News::Gone("the worker was started anew".into()));
        }
        self.stillborn = 0;
        self.surveyor.take_if(|surveyor| *surveyor == worker);
        self.asked.retain(|_, asked| !matches!(asked, Asked::Worker(it) if *it == worker));
        self.reuse.note_redial(worker);
        self.waiting.remove(&worker);
        // What was meant for the old connection is worked out afresh below.
        self.outbox.retain(|(number, _)| *number != worker);
        let mut unheld = self.running_where(|running| running.worker == worker);
        let link = Link { downlink, files: HashMap::new(), noted: 0, load: unheld.len(), unsent: Vec::new() };
        self.links.insert(worker, link);
        for id in hello.held {
            match self.writer.running(&id, worker) {
                Some(node) => {
                    unheld.remove(&node);
                    self.send_time_left(node, true);
                    self.pass_on_cancel(node)?;
                }
                None => self.outbox.push((worker, ToWorker::Ack(id).into())),
            }
        }
        self.links.entry(worker).and_modify(|link| link.unsent.extend(unheld));
        Ok(())
    }

    /// Ends running attempts of which no result will come.
    pub(super) fn write_off(
        &mut self,
        which: impl Fn(&Running) -> bool,
        reason: Reason,
        message: &str,
    ) -> io::Result<()> {
        for node in self.running_where(which) {
            let may_have_run = self.attempt(node).is_some_and(|(worker, _)| self.has_joined(worker));
            let spend =
                (may_have_run && self.run().graph.task(node).agent.calls_model()).then_some(Spend::UNKNOWN);
            self.finish(node, Outcome { spend, ..Outcome::failed(reason, message) })?;
        }
        Ok(())
    }

    pub(super) fn running_where(&self, which: impl Fn(&Running) -> bool) -> BTreeSet<NodeIx> {
        self.run()
            .state()
            .running
            .iter()
            .filter(|(_, running)| which(running))
            .map(|(node, _)| *node)
            .collect()
    }

    pub(super) fn finish(&mut self, node: NodeIx, mut outcome: Outcome) -> io::Result<()> {
        // A worker knows only that the attempt's time was up.
        let exhausted = self.run().state().exhausted.clone();
        if let Some((failure, exhausted)) =
            outcome.failure.as_mut().filter(|it| it.reason == Reason::BudgetExhausted).zip(exhausted)
        {
            failure.message = exhausted.message;
        }
        if let Some(link) = self.attempt(node).and_then(|(worker, _)| self.links.get_mut(&worker)) {
            link.load = link.load.saturating_sub(1);
        }
        self.waits.retain(|(waiter, _), _| *waiter != node);
        self.writer.finish(node, outcome, self.now)?;
        self.fill_cache(node)?;
        if self.run().state().progress.status(node) != NodeStatus::Retrying {
            self.prompts.remove(&node);
        }
        self.asked.remove(&node);
        if self.run().graph.role(node) == Role::Periodic {
            self.running_where(|_| true).into_iter().try_for_each(|member| self.pass_on_cancel(member))?;
        }
        Ok(())
    }

    /// The worker and id of a node's running attempt.
    pub(super) fn attempt(&self, node: NodeIx) -> Option<(u32, AttemptId)> {
        let id = |attempt| AttemptId { node: self.run().graph.id(node).into(), attempt };
        self.run().state().running.get(&node).map(|running| (running.worker, id(running.attempt)))
    }

    /// Passes a cancellation on, if the node has one.
    pub(super) fn pass_on_cancel(&mut self, node: NodeIx) -> io::Result<()> {
        let (cancelling, stop) = {
            let state = self.run().state();
            (state.progress.is_cancelling(node), state.stop)
        };
        // A call ends when its nodes have.
        let is_call = || self.run().graph.role(node) == Role::Call;
        let Some((worker, id)) = self.attempt(node).filter(|_| cancelling && !is_call()) else {
            return Ok(());
        };
        if !self.has_joined(worker) {
            return self.finish(node, Outcome::failed(Reason::Stopped, "was stopped"));
        }
        self.outbox.push((worker, ToWorker::Cancel(id, stop.unwrap_or(Urgency::Graceful)).into()));
        Ok(())
    }

    pub(super) fn deliver(&mut self) {
        self.deliver_notes();
        for (worker, outgoing) in self.outbox.drain(..) {
            match (self.links.get(&worker), outgoing) {
                (Some(link), Outgoing::Frame(frame)) => link.downlink.send(frame),
                (Some(link), Outgoing::File(path, content)) => link.downlink.send_file(path, content),
                (None, _) => {}
            }
        }
    }
}
