//! A model's provider that bills each call as it gets it, whatever becomes of the reply.

use std::time::Duration;

use agentflow_gateway::{Failure, Upstream};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::history::{Bill, Seen};
use super::host::Life;

pub(super) const NAMESPACES: [&str; 2] = ["red", "blue"];

pub(super) fn key_of(namespace: &str) -> String {
    format!("sk-planted-key-of-{namespace}")
}

pub(super) fn pricing() -> Value {
    json!([{"model": "m", "inputPerMtok": 1, "outputPerMtok": 10}])
}

pub(super) fn request(run: &str, node: &str, streams: bool) -> Bytes {
    let messages = json!([{"role": "user", "content": format!("{run} {node}")}]);
    json!({"model": "m", "max_tokens": 2000, "stream": streams, "messages": messages}).to_string().into()
}

pub(super) async fn answer(
    life: Life,
    upstream: Upstream,
    body: Bytes,
) -> Result<reqwest::Response, Failure> {
    life.write().await;
    let (host, request) = (&life.host, serde_json::from_slice::<Value>(&body).unwrap());
    let (run, node) = request["messages"][0]["content"].as_str().and_then(|it| it.split_once(' ')).unwrap();
    let has_key = |namespace: &&str| upstream.redact(key_of(namespace).as_bytes()) == "[key]";
    let (namespace, limit) = (NAMESPACES.into_iter().find(has_key), request["max_tokens"].as_u64().unwrap());
    let fate = if host.is_unlucky(100) { host.draw(1..8) } else { 0 };
    let (input, output) = match fate {
        1..=3 => (0, 0),
        _ => (host.draw(1..=body.len() as u64), host.draw(1..2 * limit).min(limit)),
    };
    let (tokens, nanodollars) = (input + output, input * 1000 + output * 10_000);
    host.note(Seen::Billed(run.into(), Bill { node: node.into(), namespace, tokens, nanodollars }));
    sleep(Duration::from_millis(host.draw(1..400))).await;

    let quoted =
        json!({"error": {"message": format!("it failed with {}", key_of(namespace.unwrap_or_default()))}});
    let choices = json!([{"index": 0, "finish_reason": "stop", "message": {}, "delta": {}}]);
    let whole = json!({"choices": choices, "usage": {"prompt_tokens": input, "completion_tokens": output}});
    let (status, kind, text) = match fate {
        1 | 4 => return Err(Failure { was_sent: fate == 4, message: "the connection broke".into() }),
        2 => (429, "application/json", quoted.to_string()),
        3 => (401, "application/json", quoted.to_string()),
        5 => (500, "application/json", quoted.to_string()),
        6 => (200, "application/json", json!({"choices": choices}).to_string()),
        7 => (200, "text/event-stream", "data: {\"choices\":[{\"del".into()),
        _ if request["stream"] == true => {
            (200, "text/event-stream", format!("data: {whole}\n\ndata: [DONE]\n\n"))
        }
        _ => (200, "application/json", whole.to_string()),
    };
    Ok(http::Response::builder().status(status).header("content-type", kind).body(text).unwrap().into())
}
