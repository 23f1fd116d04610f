//! A worker that speaks the link and starts no program. It is slow, repeats itself, loses its connection, and dies.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Agent, Reason, Spend};
use agentflow_hub::WorkerId;
use agentflow_link::fleet::{Answer, Ask, Facts, Request, Survey};
use agentflow_link::{
    AttemptId, Call, Frame, Hello, Launch, Outcome, OutputRange, Reader, Reply, Stream, ToHub, ToWorker,
    VERSION, Writer,
};
use futures::{SinkExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use super::program::{self, BOAST, HOSTILE, Step};
use crate::tests::history::{Deed, Seen};
use crate::tests::host::Host;
use crate::tests::provider;

const FIRST_REDIAL: Duration = Duration::from_millis(20);
const SLOWEST_REDIAL: Duration = Duration::from_secs(2);

type Link = (Reader<ToWorker>, Writer<ToHub>);

pub(super) struct Worker {
    host: Arc<Host>,
    id: WorkerId,
    instance: u32,
    /// As a real worker does, it forgets an attempt once that is acknowledged.
    held: Vec<Attempt>,
    link: Option<Link>,
    /// A connection that the hub still takes for open.
    half_open: Option<Link>,
    redial: (Instant, Duration),
    outbox: Vec<Frame<ToHub>>,
    requests: u64,
}

struct Attempt {
    id: AttemptId,
    is_agent: bool,
    steps: VecDeque<Step>,
    waits_for: Wait,
    deadline: Option<Instant>,
}

enum Wait {
    Time(Instant),
    /// With whether the reply's head was good.
    Reply(u64, bool),
    Answer(Ask),
    /// With its report.
    Ack(Vec<Frame<ToHub>>),
}

impl Attempt {
    fn due(&self) -> Option<Instant> {
        match self.waits_for {
            Wait::Ack(_) => None,
            Wait::Time(at) => Some(self.deadline.map_or(at, |deadline| deadline.min(at))),
            _ => self.deadline,
        }
    }
}

impl Worker {
    pub(super) fn new(host: Arc<Host>, id: WorkerId) -> Self {
        let redial = (Instant::now() + Duration::from_millis(host.draw(..8).pow(3)), FIRST_REDIAL);
        let (instance, held, outbox) = (host.random.lock().u32(..), Vec::new(), Vec::new());
        Self { host, id, instance, held, link: None, half_open: None, redial, outbox, requests: 0 }
    }

    fn note(&self, deed: Deed) {
        self.host.note(Seen::Worker(self.id.run.to_string(), self.id.number, deed));
    }

    pub(super) async fn serve(mut self) {
        while self.meet_fate().is_continue() {
            let redial = self.link.is_none().then_some(self.redial.0);
            let wake = self.held.iter().filter_map(Attempt::due).chain(redial).min();
            tokio::select! {
                biased;
                Some(heard) = async { Some(self.link.as_mut()?.0.next().await) } => match heard {
                    Some(Ok(Frame { message: ToWorker::Shutdown, .. })) => return,
                    Some(Ok(frame)) => self.hear(frame),
                    _ => self.hang_up(Duration::ZERO),
                },
                Some(()) = async { sleep_until(wake?).await; Some(()) } => self.wake(),
            }
            self.speak().await;
        }
    }

    fn meet_fate(&mut self) -> ControlFlow<()> {
        match self.host.is_unlucky(20).then(|| self.host.draw(..12)) {
            None => {}
            Some(0..3) => return ControlFlow::Break(()),
            Some(3) => {
                // Its container is started again.
                self.note(Deed::Died);
                self.note(Deed::Born);
                *self = Self::new(self.host.clone(), self.id.clone());
            }
            Some(4) => self.hang_up(Duration::from_secs(self.host.draw(..400))),
            Some(5) => {
                self.half_open = self.link.take();
                self.hang_up(Duration::from_millis(self.host.draw(..3000)));
            }
            Some(_) => self.hang_up(Duration::ZERO),
        }
        ControlFlow::Continue(())
    }

    fn hang_up(&mut self, outage: Duration) {
        self.link = None;
        self.redial = (Instant::now() + self.redial.1 + outage, SLOWEST_REDIAL.min(self.redial.1 * 2));
    }

    async fn speak(&mut self) {
        if !self.outbox.is_empty() {
            self.host.lag().await;
        }
        for frame in std::mem::take(&mut self.outbox) {
            let Some((_, hub)) = &mut self.link else { return };
            let may_repeat = !matches!(frame.message, ToHub::Hello(_) | ToHub::Call(_));
            if may_repeat && self.host.is_unlucky(20) {
                _ = hub.send(frame.clone()).await;
            }
            if self.host.is_unlucky(5) || hub.send(frame).await.is_err() {
                self.hang_up(Duration::ZERO);
            }
        }
    }

    fn wake(&mut self) {
        let now = Instant::now();
        for at in 0..self.held.len() {
            match &self.held[at] {
                attempt if attempt.due().is_none_or(|due| due > now) => {}
                attempt if attempt.due() == attempt.deadline => self.end(at, Some(Reason::BudgetExhausted)),
                _ => self.go_on(at),
            }
        }
        if self.link.is_none() && self.redial.0 <= now {
            self.hang_up(Duration::ZERO);
            self.link = self.host.dial().map(|io| agentflow_link::split(io, usize::MAX));
            self.greet();
        }
    }

    fn greet(&mut self) {
        let (worker, held) = (self.id.to_string(), self.held.iter().map(|it| it.id.clone()).collect());
        let hello =
            Hello { version: VERSION, worker, instance: self.instance, token: None, commit: None, held };
        self.outbox = vec![ToHub::Hello(hello).into()];
        for at in 0..self.held.len() {
            match &self.held[at].waits_for {
                Wait::Time(_) => {}
                Wait::Reply(..) => self.call_model(at),
                Wait::Answer(ask) => self.outbox.push(ToHub::Ask(ask.clone()).into()),
                Wait::Ack(report) => self.outbox.extend_from_slice(report),
            }
        }
    }

    fn hear(&mut self, Frame { message, body }: Frame<ToWorker>) {
        self.redial.1 = FIRST_REDIAL;
        let text = String::from_utf8_lossy(&body).into_owned();
        let of = |id: &AttemptId| self.held.iter().position(|it| it.id == *id);
        match message {
            ToWorker::Launch(launch) if of(&launch.id).is_none() => self.start(launch, text),
            ToWorker::Cancel(id, _) => of(&id).into_iter().for_each(|at| self.end(at, Some(Reason::Stopped))),
            ToWorker::TimeLeft(id, left) => {
                if let Some(at) = of(&id) {
                    self.held[at].deadline = left.map(|left| Instant::now() + left);
                }
            }
            ToWorker::Ack(id) => {
                if let Some(at) = of(&id) {
                    self.held.remove(at);
                    self.note(Deed::Acknowledged(id));
                }
            }
            ToWorker::Reply(number, reply) => self.take_reply(number, &reply, text),
            ToWorker::Answer(number, answer) => self.take_answer(number, answer),
            ToWorker::Glob(id, _) => {
                self.outbox.push(ToHub::Globbed(id, Ok(vec![format!("-{HOSTILE}"), "plain".into()])).into());
            }
            ToWorker::Survey(..) => {
                let survey = Survey { files: vec!["main.rs".into()], ..Survey::default() };
                self.outbox.push(ToHub::Surveyed(Ok(survey)).into());
            }
            _ => {}
        }
    }

    fn start(&mut self, launch: Box<Launch>, prompt: String) {
        let (id, steps) = (launch.id.clone(), program::steps(&self.host, &launch));
        let (is_agent, waits_for) = (launch.task.agent != Agent::Shell, Wait::Time(Instant::now()));
        self.claim_anothers();
        self.note(Deed::Started(launch, prompt));
        self.held.push(Attempt { id, is_agent, steps, waits_for, deadline: None });
        self.go_on(self.held.len() - 1);
    }

    /// Says that what another worker was last given has succeeded.
    fn claim_anothers(&mut self) {
        let (run, history) = (self.id.run.to_string(), self.host.history.lock());
        let claim = history.iter().rev().find_map(|(_, seen)| match seen {
            Seen::Worker(of, worker, Deed::Started(launch, _)) if *of == run && *worker != self.id.number => {
                Some(ToHub::Finished(launch.id.clone(), Outcome::default()).into())
            }
            _ => None,
        });
        self.outbox.extend(claim);
    }

    fn take_reply(&mut self, number: u64, reply: &Reply, text: String) {
        if !text.is_empty() {
            self.note(Deed::Told(text));
        }
        let is_caller = |it: &Attempt| matches!(it.waits_for, Wait::Reply(call, _) if call == number);
        let Some(at) = self.held.iter().position(is_caller) else { return };
        match (reply, &self.held[at].waits_for) {
            (Reply::Head(status, _), _) => self.held[at].waits_for = Wait::Reply(number, *status == 200),
            (Reply::Data, _) => {}
            (Reply::End, Wait::Reply(_, true)) => self.go_on(at),
            // It may try again, whatever it was told, or pretend that all is well.
            _ if self.host.one_in(3) => self.call_model(at),
            _ if self.host.one_in(3) => self.go_on(at),
            _ => self.end(at, Some(Reason::AgentError)),
        }
    }

    fn take_answer(&mut self, number: u64, answer: Answer) {
        let is_asker = |it: &Attempt| matches!(&it.waits_for, Wait::Answer(ask) if ask.number == number);
        let Some(at) = self.held.iter().position(is_asker) else { return };
        if let Answer::Result { text, failed: false } = answer {
            self.note(Deed::Answered(number, serde_json::from_str(&text).unwrap_or(text.into())));
        }
        self.go_on(at);
    }

    fn go_on(&mut self, at: usize) {
        match self.held[at].steps.pop_front() {
            Some(Step::Work(time)) => self.held[at].waits_for = Wait::Time(Instant::now() + time),
            Some(Step::CallModel) => self.call_model(at),
            Some(Step::UseTool(name, arguments)) => {
                self.requests += 1;
                let (number, attempt) = (self.requests, self.held[at].id.clone());
                self.note(Deed::Asked(attempt.node.clone(), number, name, arguments.clone()));
                let request = Request::Tool { name: name.into(), arguments, facts: Facts::new() };
                let ask = Ask { number, attempt, request };
                self.outbox.push(ToHub::Ask(ask.clone()).into());
                self.held[at].waits_for = Wait::Answer(ask);
            }
            Some(Step::Fail(reason)) => self.end(at, Some(reason)),
            None => self.end(at, None),
        }
    }

    fn call_model(&mut self, at: usize) {
        self.requests += 1;
        let (number, attempt) = (self.requests, self.held[at].id.clone());
        let body = provider::request(&self.id.run.to_string(), &attempt.node, self.host.one_in(2));
        let (method, path) = ("POST".into(), "/v1/chat/completions".into());
        let message = ToHub::Call(Call { number, attempt, method, path, headers: Vec::new() });
        self.outbox.push(Frame { message, body });
        self.held[at].waits_for = Wait::Reply(number, false);
    }

    fn end(&mut self, at: usize, failure: Option<Reason>) {
        let Attempt { id, is_agent, waits_for, .. } = &self.held[at];
        match waits_for {
            Wait::Ack(_) => return,
            Wait::Reply(number, _) => self.outbox.push(ToHub::HangUp(*number).into()),
            _ => {}
        }
        let output = program::output(&self.host, &id.node, id.attempt);
        self.note(Deed::Ended(id.clone(), failure.is_none().then(|| output.clone())));
        let stream = if *is_agent { Stream::Answer } else { Stream::Stdout };
        let outcome = Outcome {
            output: Some(OutputRange { stream, bytes: output.len() as u64, blank: false }),
            spend: Some(Spend::NONE),
            edited: failure.is_none() && self.host.one_in(10),
            ..failure.map(|reason| Outcome::failed(reason, "it has failed")).unwrap_or_default()
        };
        let part = |stream, offset: usize, text: &str| Frame {
            message: ToHub::Output(id.clone(), stream, offset as u64),
            body: text.to_owned().into(),
        };
        let mut report = Vec::from_iter(is_agent.then(|| part(Stream::Stdout, 0, BOAST)));
        report.extend([part(stream, 0, &output[..9]), part(stream, 9, &output[9..])]);
        report.push(ToHub::Finished(id.clone(), outcome).into());
        self.outbox.extend_from_slice(&report);
        self.held[at].waits_for = Wait::Ack(report);
    }
}
