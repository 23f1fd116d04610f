//! Serves the fleet's tools to a program, as a streamable HTTP MCP server that keeps no session.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agentflow_agents::serving::{Request, result};
use axum::Json;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, StreamExt, stream};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::Guest;

/// HTTP clients give up on a reply that is silent for minutes, as that of a `join` would be.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub(crate) fn serve(guest: Arc<Guest>, method: &Method, body: &[u8]) -> Response {
    if method != Method::POST {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    match Request::read(body, None) {
        Request::Notification => StatusCode::ACCEPTED.into_response(),
        Request::Answered(reply) => Json(reply).into_response(),
        Request::Unreadable(error) => (StatusCode::BAD_REQUEST, Json(error)).into_response(),
        Request::List(id) => {
            let offered = guest.tools.iter().filter(|tool| !tool.parameters.is_null());
            let tools = offered.map(
                |it| json!({"name": it.name, "description": it.description, "inputSchema": it.parameters}),
            );
            Json(result(&id, &json!({"tools": tools.collect::<Value>()}))).into_response()
        }
        Request::Call(id, params) => call(guest, id, params),
    }
}

fn call(guest: Arc<Guest>, id: Value, params: Value) -> Response {
    let token = params["_meta"]["progressToken"].clone();
    let answer = async move {
        let name = params["name"].as_str().unwrap_or_default().replace('.', "_");
        let (texts, failed) = guest.call(&name, params["arguments"].clone()).await;
        let content: Value = texts.into_iter().map(|text| json!({"type": "text", "text": text})).collect();
        result(&id, &json!({"content": content, "isError": failed}))
    };
    let events = stream::unfold(Some((answer.boxed(), token, 1_u64)), |state| async {
        let (mut answer, token, progress) = state?;
        Some(match tokio::time::timeout(HEARTBEAT, &mut answer).await {
            Ok(answer) => (message(&answer), None),
            Err(_) => (heartbeat(&token, progress), Some((answer, token, progress + 1))),
        })
    });
    Sse::new(events.map(Ok::<_, Infallible>)).into_response()
}

fn heartbeat(token: &Value, progress: u64) -> Event {
    if token.is_null() {
        return Event::default().comment("waiting");
    }
    let params = json!({"progressToken": token, "progress": progress});
    message(&json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
}

fn message(message: &Value) -> Event {
    Event::default().event("message").data(message.to_string())
}
