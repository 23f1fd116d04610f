//! A model that a test scripts. It speaks Chat Completions, Responses and Messages, streaming or not.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use agentflow_crds::{Dialect, Usage};
use agentflow_rehearsal::{Message, ToolCall, error, turns_taken};
use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Response, StatusCode, Uri};
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::watch;

use crate::support::{Lab, serve_at};

/// The ports that the suite's operator may call. A cluster has a network of its own, so they are free.
pub(crate) const ALLOWED_PORTS: Range<u16> = 18_000..18_040;

/// What a call uses, unless its reply says otherwise.
pub(crate) const USAGE: Usage =
    Usage { input: 60, cache_read: 40, cache_write: 0, cache_write_1h: 0, output: 20, reasoning: 0 };
pub(crate) const TOKENS_PER_CALL: u64 = USAGE.input + USAGE.cache_read + USAGE.output;

/// One turn of the model.
pub(crate) enum Reply {
    Text(String),
    /// A call of the tool with this name and input.
    Tool(&'static str, Value),
    Tools(Vec<ToolCall>),
    /// Any text, calls, stop reason and usage.
    Message(Message),
    /// Status 400 with this message.
    Error(&'static str),
    /// An error with this status and message.
    Status(u16, &'static str),
    /// This status and JSON body.
    Raw(u16, Value),
    /// What the methods below make.
    Altered(Box<Self>, Change),
}

pub(crate) enum Change {
    Usage(Usage),
    Header(&'static str, String),
    Cut(usize),
    Hold(Gate),
    Pause(usize, Gate),
}

impl Reply {
    pub(crate) fn using(self, usage: Usage) -> Self {
        Self::Altered(self.into(), Change::Usage(usage))
    }

    pub(crate) fn header(self, name: &'static str, value: &str) -> Self {
        Self::Altered(self.into(), Change::Header(name, value.into()))
    }

    /// The connection breaks after so many events. A reply that is no stream counts as one.
    pub(crate) fn cut_after(self, events: usize) -> Self {
        Self::Altered(self.into(), Change::Cut(events))
    }

    /// Nothing is sent until `gate` opens. Other calls are served meanwhile.
    pub(crate) fn held(self, gate: &Gate) -> Self {
        Self::Altered(self.into(), Change::Hold(gate.clone()))
    }

    /// After so many events, the rest waits until `gate` opens.
    pub(crate) fn paused_after(self, events: usize, gate: &Gate) -> Self {
        Self::Altered(self.into(), Change::Pause(events, gate.clone()))
    }
}

/// Closed at first, and open for good once it is opened.
#[derive(Clone, Default)]
pub(crate) struct Gate(watch::Sender<bool>);

impl Gate {
    pub(crate) fn open(&self) {
        self.0.send_replace(true);
    }

    /// How many replies it holds back. One whose caller has hung up no longer counts.
    pub(crate) fn waiting(&self) -> usize {
        self.0.receiver_count()
    }

    async fn opened(&self) {
        self.0.subscribe().wait_for(|is_open| *is_open).await.unwrap();
    }
}

/// A call that the server received.
#[derive(Clone)]
pub(crate) struct Request {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Whether any string in the body holds `text`.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }

    /// Whether a tool has answered in this conversation.
    pub(crate) fn has_tool_result(&self) -> bool {
        let body = self.body.to_string();
        [r#""type":"tool_result""#, r#"_call_output""#, r#""role":"tool""#].iter().any(|it| body.contains(it))
    }

    /// How many turns the model has had in this conversation.
    pub(crate) fn turn(&self) -> usize {
        turns_taken(self.dialect(), &self.body)
    }

    /// Only the end of the path counts.
    pub(crate) fn dialect(&self) -> Dialect {
        match self.uri.path().rsplit('/').next() {
            Some("responses") => Dialect::Responses,
            Some("completions") => Dialect::Chat,
            _ => Dialect::Messages,
        }
    }
}

/// Serves until the process ends.
pub(crate) struct ModelServer {
    /// `http://HOST:PORT`
    pub origin: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl ModelServer {
    pub(crate) fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_on(("127.0.0.1", 0), script)
    }

    /// Serves where the lab's gateway may call.
    pub(crate) fn start_for(lab: &Lab, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        static NEXT: AtomicU16 = AtomicU16::new(ALLOWED_PORTS.start);
        let port = if lab.tenant.is_some() { NEXT.fetch_add(1, Ordering::Relaxed) } else { 0 };
        Self::start_on((lab.address(), port), script)
    }

    fn start_on(address: (&str, u16), script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let (script, received) = (Arc::new(script), Arc::clone(&requests));
        let handler = axum::routing::post(move |uri, headers, Json(body)| async move {
            let request = Request { uri, headers, body };
            received.lock().unwrap().push(request.clone());
            respond(&request, script(&request)).await
        });
        let router = axum::Router::new().fallback(handler).layer(DefaultBodyLimit::disable());
        Self { origin: serve_at(address, router), requests }
    }

    /// Gives every call the same answer.
    pub(crate) fn answering(text: &'static str) -> Self {
        Self::start(|_| Reply::Text(text.into()))
    }

    /// How many calls [`take_requests`](Self::take_requests) would give.
    pub(crate) fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// The calls since this was last asked, in order.
    pub(crate) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

async fn respond(request: &Request, reply: Reply) -> Response<Body> {
    let mut changes = Vec::new();
    let (mut head, parts) = encode(request, reply, &mut changes).into_parts();
    let mut body = stream::iter(parts).map(Ok).boxed();
    for change in changes {
        match change {
            Change::Usage(_) => {}
            Change::Header(name, value) => _ = head.headers.insert(name, value.parse().unwrap()),
            Change::Hold(gate) => gate.opened().await,
            Change::Cut(events) => body = body.take(events).chain(stream::once(breakage())).boxed(),
            Change::Pause(events, gate) => {
                let paused = body.enumerate().then(move |(sent, part)| {
                    let gate = gate.clone();
                    async move {
                        if sent == events {
                            gate.opened().await;
                        }
                        part
                    }
                });
                body = paused.boxed();
            }
        }
    }
    Response::from_parts(head, Body::from_stream(body))
}

async fn breakage() -> io::Result<Bytes> {
    // The server sends what it has only when it is made to wait.
    tokio::task::yield_now().await;
    Err(io::ErrorKind::ConnectionReset.into())
}

/// Collects the reply's `changes`, and applies the one of its usage.
fn encode(request: &Request, reply: Reply, changes: &mut Vec<Change>) -> Response<Vec<Bytes>> {
    let calling = |calls| Message { calls, usage: USAGE, ..Message::default() };
    let mut message = match reply {
        Reply::Text(text) => Message { usage: USAGE, ..Message::saying(text) },
        Reply::Tool(name, input) => calling(vec![ToolCall::new(name, input)]),
        Reply::Tools(calls) => calling(calls),
        Reply::Message(message) => message,
        Reply::Error(message) => return error(StatusCode::BAD_REQUEST, message),
        Reply::Status(code, message) => return error(StatusCode::from_u16(code).unwrap(), message),
        Reply::Raw(code, body) => {
            return error(StatusCode::from_u16(code).unwrap(), "").map(|_| vec![body.to_string().into()]);
        }
        Reply::Altered(reply, change) => {
            changes.insert(0, change);
            return encode(request, *reply, changes);
        }
    };
    for change in changes {
        if let Change::Usage(usage) = change {
            message.usage = *usage;
        }
    }
    message.respond(request.dialect(), &request.body)
}
