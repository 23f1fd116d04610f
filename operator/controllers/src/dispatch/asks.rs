//! Answers what the agents of a fleet ask, and passes the operator's messages on to them.

use std::collections::BTreeSet;
use std::io;

use agentflow_crds::flow::Mission;
use agentflow_fleet::{Event, Reply, Wait};
use agentflow_hub::{Answered, Record};
use agentflow_link::ToWorker;
use agentflow_link::fleet::{Answer, Ask, Denial, Facts, Mail, Member, Request};
use agentflow_plan::{Forest, NodeIx};
use serde_json::Value;

use super::Dispatcher;

fn failure(text: impl Into<String>) -> Answer {
    Answer::Result { text: text.into(), failed: true }
}

impl Dispatcher {
    pub(super) fn take_ask(&mut self, worker: u32, ask: Ask, body: &[u8]) -> io::Result<()> {
        let node =
            self.writer.running(&ask.attempt, worker).filter(|_| self.run().state().evidence().is_some());
        let answer = match (node, ask.request) {
            (None, _) => Some(failure("the attempt is not at work in a fleet")),
            (Some(node), Request::Tool { name, arguments, facts }) => {
                self.call(node, ask.number, (&name, &arguments), &facts)?
            }
            (Some(node), Request::Mail(after)) => Some(Answer::Mail(self.mail(node, after)?)),
            (Some(_), Request::Seen(through)) => {
                let seen = self.fleet(|fleet| fleet.space.seen(&ask.attempt.node, through)).flatten();
                self.record_fleet(seen.map(Event::Space)).map(|()| Some(Answer::Done))?
            }
            (Some(node), Request::Checked { reviewed, missing }) => self
                .record_fleet([self.run().checked(node, reviewed, missing)])
                .map(|()| Some(Answer::Done))?,
            (Some(node), Request::Upload { sha256, offset, last }) => {
                let stored = self.run().upload(node.index(), &sha256, (offset, last), body);
                Some(stored.map_or_else(
                    |error| failure(format!("cannot store the artifact: {error}")),
                    |()| Answer::Done,
                ))
            }
        };
        self.outbox.extend(answer.map(|answer| (worker, ToWorker::Answer(ask.number, answer).into())));
        Ok(())
    }

    /// What the worker must know of a node that can ask anything.
    pub(super) fn member(&mut self, node: NodeIx) -> Option<Member> {
        let run = self.writer.run();
        let mut member = run.member(node)?;
        if run.has_to_look(node) {
            // A history that cannot be read fails the report, and not the review.
            member.watched.clone_from(self.watched.get_or_insert_with(|| run.watched().unwrap_or_default()));
        }
        Some(member)
    }

    fn mail(&self, node: NodeIx, after: u64) -> io::Result<Mail> {
        let mail = self.run().with_fleet(self.now, |fleet, context| {
            let mut mail =
                fleet.space.mail(&context.graph.id(node), after, &|place| context.read_space(place))?;
            let urgings = (node == Forest::LEAD).then(|| fleet.urgings(&context.used)).flatten();
            mail.standing =
                mail.standing.into_iter().chain(urgings).reduce(|first, next| format!("{first}\n\n{next}"));
            Ok(mail)
        });
        mail.unwrap_or_else(|| Ok(Mail::default()))
    }

    /// `None` while the call waits.
    fn call(
        &mut self,
        node: NodeIx,
        number: u64,
        (name, arguments): (&str, &Value),
        facts: &Facts,
    ) -> io::Result<Option<Answer>> {
        let earlier = self.run().state().reply_to(node, number);
        let called = earlier.map(|reply| Ok((Vec::new(), reply))).or_else(|| {
            self.run().with_fleet(self.now, |fleet, it| {
                fleet.call(it, &fleet.identity(it.graph, node), name, arguments, facts)
            })
        });
        let called = called.unwrap_or_else(|| self.run().call_tool(node, name, arguments, facts));
        let is_stored = |event: &Event| match event {
            Event::Evidence(event) => {
                event.artifacts().all(|sha256| self.run().stored_artifact(sha256).is_some())
            }
            _ => true,
        };
        match called {
            Ok((events, _)) if !events.iter().all(is_stored) => {
                Ok(Some(failure("an artifact was not stored")))
            }
            Ok((events, reply)) => self.reply(node, number, events, reply),
            Err(Denial::Look(questions)) => Ok(Some(Answer::Look(questions))),
            Err(Denial::Invalid(message)) => Ok(Some(failure(message))),
        }
    }

    /// Records a call's events with its reply on the last. Those before it do no harm if a crash repeats them.
    fn reply(
        &mut self,
        node: NodeIx,
        number: u64,
        mut events: Vec<Event>,
        reply: Reply,
    ) -> io::Result<Option<Answer>> {
        if let Some(last) = events.pop() {
            self.record_fleet(events)?;
            let call = Answered { node: self.run().graph.id(node).into(), number, reply: reply.clone() };
            self.writer.record(Record::Fleet { fleet: last.into(), call: Some(call.into()) }, self.now)?;
        }
        let text = |value: Value| if let Value::String(text) = value { text } else { value.to_string() };
        match reply {
            Reply::Done(value) => Ok(Some(Answer::Result { text: text(value), failed: false })),
            Reply::Failed(value) => Ok(Some(failure(text(value)))),
            Reply::Waits(wait) if self.is_due(node, &wait) && !self.waits.contains_key(&(node, number)) => {
                self.end_wait(node, number, &wait)
            }
            Reply::Waits(wait) => {
                self.waits.insert((node, number), wait);
                Ok(None)
            }
        }
    }

    /// What the operator says does not wait for a `join` to end.
    fn is_due(&self, node: NodeIx, wait: &Wait) -> bool {
        let due = self.run().with_fleet(self.now, |fleet, context| {
            let is_wanted = fleet.space.has_operator_mail(&context.graph.id(node))
                || node == Forest::LEAD && fleet.is_stop_asked;
            fleet.is_over(context, wait) || is_wanted && wait.may_end_early()
        });
        due == Some(true)
    }

    fn end_wait(&mut self, node: NodeIx, number: u64, wait: &Wait) -> io::Result<Option<Answer>> {
        let run = self.run();
        let answered = run.with_fleet(self.now, |fleet, context| {
            fleet.answer(context, &fleet.identity(context.graph, node), wait, |graft, limit| {
                run.child_result(graft, limit)
            })
        });
        answered.transpose()?.map_or(Ok(None), |(events, reply)| self.reply(node, number, events, reply))
    }

    /// How many units wait for children, and so have lent their slots out.
    pub(super) fn parked(&self) -> u32 {
        let parked: BTreeSet<_> =
            self.waits.keys().map(|(node, _)| *node).filter(|node| *node != Forest::LEAD).collect();
        parked.len().try_into().unwrap_or(u32::MAX)
    }

    /// A unit goes on only when it can have its slot back, which it gets before any that has not started.
    pub(super) fn answer_waits(&mut self) -> io::Result<()> {
        let due: Vec<_> = self
            .waits
            .iter()
            .filter(|((node, _), wait)| self.is_due(*node, wait))
            .map(|(call, _)| *call)
            .collect();
        for (node, number) in due {
            let has_slot = node == Forest::LEAD || self.run().state().progress.busy() < self.slots();
            if let Some(wait) = has_slot.then(|| self.waits.remove(&(node, number))).flatten()
                && let Some(((worker, _), answer)) =
                    self.attempt(node).zip(self.end_wait(node, number, &wait)?)
            {
                self.outbox.push((worker, ToWorker::Answer(number, answer).into()));
            }
        }
        Ok(())
    }

    /// Logs those of the object's messages that are new. An urgent one ends the round that it finds.
    pub(super) fn take_messages(&mut self) -> io::Result<()> {
        let run = self.run().id.to_string();
        for (id, message) in
            std::mem::take(&mut self.wish.messages).into_iter().filter(|(_, it)| it.is_for(&run))
        {
            let Some(event) = self.fleet(|fleet| fleet.space.from_operator(&id, &message)).flatten() else {
                continue;
            };
            self.record_fleet([Event::Space(event)])?;
            let interrupts =
                message.urgent && self.fleet(|fleet| fleet.space.has_urgent(Mission::LEAD)) == Some(true);
            if let Some((worker, attempt)) = self.attempt(Forest::LEAD).filter(|_| interrupts) {
                self.outbox.push((worker, ToWorker::Interrupt(attempt).into()));
            }
        }
        Ok(())
    }
}
