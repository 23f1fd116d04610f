//! The three model APIs: a conversation in, a streamed reply out.

mod chat;
mod messages;
mod responses;

use std::pin::pin;
use std::time::Duration;

use agentflow_crds::Dialect;
use agentflow_crds::flow::Tuning;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Uri};
use serde_json::Value;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use crate::client::Question;
use crate::conversation::{Part, Reply};
use crate::fault::Fault;
use crate::{Body, Turn};

/// A model may think for minutes without a word.
const SILENCE: Duration = Duration::from_mins(10);
/// How long the end of a stream is awaited once the reply is whole. Hanging up would lose its usage.
const LINGER: Duration = Duration::from_secs(30);
const STREAM_BYTES: usize = 128 << 20;

pub(crate) struct Query<'a> {
    pub question: &'a Question<'a>,
    pub model: &'a str,
    pub tuning: &'a Tuning,
    pub output_limit: u32,
    pub asks_for_reasoning: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Completion {
    pub reply: Reply,
    pub stop: Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stop {
    Finished,
    CutOff,
    Refused,
}

/// Puts a reply together from the events of one dialect.
trait Reader: Default {
    fn take(&mut self, event: Value) -> Result<(), Fault>;

    /// Why the reply ended, once it has.
    fn stop(&self) -> Option<Stop>;

    fn into_reply(self) -> Reply;
}

pub(crate) fn request(dialect: Dialect, query: &Query<'_>) -> Request<Bytes> {
    let mut body = match dialect {
        Dialect::Chat => chat::body(query),
        Dialect::Responses => responses::body(query),
        Dialect::Messages => messages::body(query),
    };
    (body["model"], body["stream"]) = (query.model.into(), true.into());
    if let Some(fields) = body.as_object_mut() {
        // Servers refuse an empty list of tools.
        fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
    }
    // Boxing drops the spare capacity, which would be held for the whole call.
    let mut request = Request::new(body.to_string().into_bytes().into_boxed_slice().into());
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, Uri::from_static(dialect.path()));
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if !query.question.tools.is_empty() {
        request.extensions_mut().insert(Turn);
    }
    if dialect == Dialect::Messages {
        request.headers_mut().insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        if query.tuning.extends_window() {
            request.headers_mut().insert("anthropic-beta", HeaderValue::from_static("context-1m-2025-08-07"));
        }
    }
    request
}

pub(crate) async fn read(dialect: Dialect, body: Body) -> Result<Completion, Fault> {
    match dialect {
        Dialect::Chat => read_with::<chat::Reading>(body).await,
        Dialect::Responses => read_with::<responses::Reading>(body).await,
        Dialect::Messages => read_with::<messages::Reading>(body).await,
    }
}

async fn read_with<R: Reader>(body: Body) -> Result<Completion, Fault> {
    let mut total = 0;
    let bounded = body.and_then(move |chunk| {
        total += chunk.len();
        std::future::ready(if total > STREAM_BYTES {
            Err(std::io::Error::other("it is endless"))
        } else {
            Ok(chunk)
        })
    });
    // Some servers leave out the blank line after their last event.
    let mut events = pin!(SseByteStream::new(bounded.chain(futures::stream::iter([Ok("\n\n".into())]))));
    let mut reader = R::default();
    let ending = loop {
        let patience = if reader.stop().is_some() { LINGER } else { SILENCE };
        let data = match timeout(patience, events.next()).await {
            Ok(Some(Ok(event))) => event.data.unwrap_or_default(),
            Ok(Some(Err(error))) => break error.to_string(),
            Ok(None) => break "the stream ended".into(),
            Err(_) => break "the server fell silent".into(),
        };
        match serde_json::from_str::<Value>(&data) {
            Ok(event)
                if !event["error"].is_null() || event["type"] == "error" || event["object"] == "error" =>
            {
                return Err(Fault::of_event(&event));
            }
            Ok(event) if event.is_object() => reader.take(event)?,
            _ if matches!(data.trim(), "" | "[DONE]") => {}
            _ => break "an event is not a JSON object".into(),
        }
    };
    let stop =
        reader.stop().ok_or_else(|| Fault::passing(format!("the model's reply is incomplete: {ending}")))?;
    Ok(Completion { reply: tidy(reader.into_reply()), stop })
}

/// Mends what a server may send but would not take back.
fn tidy(mut reply: Reply) -> Reply {
    reply.parts.retain(|part| !matches!(part, Part::Text { text, .. } if text.trim().is_empty()));
    for part in &mut reply.parts {
        if let Part::Call(call) = part
            && call.id.is_empty()
        {
            call.id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
        }
    }
    reply
}

/// The object of those `fields` that are not null, or null if all are.
fn present<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let fields: Vec<_> = fields.into_iter().filter(|(_, value)| !value.is_null()).collect();
    if fields.is_empty() { Value::Null } else { fields.into_iter().collect() }
}

/// Adds a list to an object. `json!` would copy it.
fn with(mut object: Value, key: &str, items: impl IntoIterator<Item = Value>) -> Value {
    object[key] = items.into_iter().collect();
    object
}

/// Empty unless it is a string.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A call's arguments, which some servers send parsed.
fn arguments(value: &Value) -> String {
    if value.is_object() { value.to_string() } else { text(value).into() }
}

/// The sum of the `counts` in `usage`. A server that does not count sends zeros or nothing.
fn tokens(usage: &Value, counts: &[&str]) -> Option<usize> {
    let sum = counts.iter().filter_map(|name| usage[name].as_u64()).fold(0, u64::saturating_add);
    usize::try_from(sum).ok().filter(|sum| *sum > 0)
}
