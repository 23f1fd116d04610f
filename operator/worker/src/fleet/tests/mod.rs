//! A real worker with built-in members, whose hub is the test.

mod members;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agentflow_crds::{Agent, Dialect};
use agentflow_link::fleet::{Answer, Ask, Member, Request};
use agentflow_link::{
    Access, AttemptId, Frame, Launch, Outcome, Reader, Reply, Stream, ToHub, ToWorker, Writer,
};
use agentflow_rehearsal::{Message, ToolCall};
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::DuplexStream;
use tokio::sync::{Mutex, mpsc};

use crate::{Config, Dial};

struct Lines(Mutex<mpsc::UnboundedReceiver<DuplexStream>>);

impl Dial for Lines {
    type Io = DuplexStream;

    async fn dial(&self) -> io::Result<Option<DuplexStream>> {
        Ok(self.0.lock().await.recv().await)
    }
}

struct Hub {
    dir: tempfile::TempDir,
    lines: mpsc::UnboundedSender<DuplexStream>,
    link: (Reader<ToHub>, Writer<ToWorker>),
    /// Of the latest attempt.
    id: AttemptId,
    streams: [Vec<u8>; Stream::ALL.len()],
}

fn connect(lines: &mpsc::UnboundedSender<DuplexStream>) -> (Reader<ToHub>, Writer<ToWorker>) {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    lines.send(theirs).unwrap();
    agentflow_link::split(ours, 1 << 24)
}

fn member() -> Member {
    let tool = |name, parameters| json!({"name": name, "description": "", "parameters": parameters});
    let tools = [tool("assets_mark", json!({"type": "object"})), tool("older", Value::Null)];
    let member =
        json!({"instructions": "ORDERS", "tools": tools, "has_mail": false, "roots": [], "is_lead": false});
    serde_json::from_value(member).unwrap()
}

fn calling(name: &str, input: Value) -> Message {
    Message { calls: vec![ToolCall::new(name, input)], ..Message::saying(format!("using {name}")) }
}

impl Hub {
    fn start() -> Self {
        let (dir, (lines, dialled)) = (tempfile::tempdir().unwrap(), mpsc::unbounded_channel());
        let scratch = dir.path().join("scratch");
        std::fs::create_dir(&scratch).unwrap();
        let config = Config {
            id: "w".into(),
            scratch,
            private_dir: None,
            token: None,
            commit: None,
            ephemeral_workspace: false,
            ..Config::default()
        };
        tokio::spawn(crate::serve(config, Lines(dialled.into())));
        let id = AttemptId { node: format!("unit#{}", fastrand::u32(..)), attempt: 0 };
        Self { link: connect(&lines), dir, lines, id, streams: Default::default() }
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.dir.path().join("work").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    }

    async fn send(&mut self, message: ToWorker, body: Vec<u8>) {
        self.link.1.send(Frame { message, body: body.into() }).await.unwrap();
    }

    /// An attempt after the first continues from the one before it.
    async fn launch(&mut self, member: Member, prompt: &str) {
        self.id.attempt += 1;
        let resume = (self.id.attempt > 1).then(|| "earlier".to_owned());
        let [stdout, ..] = std::mem::take(&mut self.streams);
        self.send(ToWorker::File { path: "earlier".into(), last: true }, stdout).await;
        let mut launch = Launch {
            id: self.id.clone(),
            working_dir: self.dir.path().join("work").to_str().unwrap().into(),
            access: Some(Access { dialect: Dialect::Messages, context_window: None, output_limit: 1000 }),
            resume,
            member: Some(member),
            ..crate::guest::tests::launch(&json!({}))
        };
        let task = Arc::make_mut(&mut launch.task);
        task.agent = Agent::Builtin;
        task.env.clear();
        task.success_criteria.clear();
        self.send(ToWorker::Launch(launch.into()), prompt.into()).await;
    }

    async fn next(&mut self) -> Frame<ToHub> {
        loop {
            let frame = self.link.0.next().await.unwrap().unwrap();
            match frame.message {
                ToHub::Output(_, stream, offset) => {
                    self.streams[stream as usize].truncate(offset.try_into().unwrap());
                    self.streams[stream as usize].extend(frame.body);
                }
                ToHub::Hello(_) | ToHub::HangUp(_) => {}
                _ => return frame,
            }
        }
    }

    async fn model_call(&mut self) -> (u64, Value) {
        match self.next().await {
            Frame { message: ToHub::Call(call), body } => {
                (call.number, serde_json::from_slice(&body).unwrap())
            }
            other => panic!("{:?}", other.message),
        }
    }

    /// Answers the next model call, and returns its request.
    async fn reply(&mut self, message: Message) -> Value {
        let (number, request) = self.model_call().await;
        let body = message.respond(Dialect::Messages, &request).body().concat();
        for (reply, body) in [(Reply::Head(200, vec![]), vec![]), (Reply::Data, body), (Reply::End, vec![])] {
            self.send(ToWorker::Reply(number, reply), body).await;
        }
        request
    }

    async fn ask(&mut self) -> (Ask, Vec<u8>) {
        match self.next().await {
            Frame { message: ToHub::Ask(ask), body } => (ask, body.into()),
            other => panic!("{:?}", other.message),
        }
    }

    async fn answer(&mut self, answer: Answer) -> (Request, Vec<u8>) {
        let (ask, body) = self.ask().await;
        self.send(ToWorker::Answer(ask.number, answer), vec![]).await;
        (ask.request, body)
    }

    /// The outcome and the answer.
    async fn finished(&mut self) -> (Outcome, String) {
        let ToHub::Finished(id, outcome) = self.next().await.message else { panic!("it goes on") };
        self.send(ToWorker::Ack(id), vec![]).await;
        (outcome, String::from_utf8(self.streams[Stream::Answer as usize].clone()).unwrap())
    }
}
