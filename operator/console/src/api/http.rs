//! Serves the pages, the operations and MCP over HTTP.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::time::Duration;

use agentflow_crds::manifest::MAX_BYTES;
use axum::Json;
use axum::body::Body;
use axum::http::header::{ALLOW, CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};

use super::openapi::never_null;
use super::operation::{Answer, Arguments, Collection, Media, Operation, Scope};
use super::pages::encoded;
use super::table::OPERATIONS;
use super::{Desk, Guard, Pages, mcp, sse};
use crate::streaming::{bad_input, missing};

pub(super) const PREFIX: &str = "/api/v1/";
const MCP_PATH: &str = "/mcp";
/// Leaves room for the escapes of the largest manifest.
pub(super) const BODY_BYTES: usize = 2 * MAX_BYTES;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const SAFETY_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; font-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

/// The body of every error.
#[derive(Serialize, JsonSchema)]
pub(super) struct Refusal {
    /// For people.
    pub(super) error: String,
}

/// The console.
pub struct Server<'a> {
    /// What it shows and steers.
    pub desk: &'a dyn Desk,
    /// Whom it lets in.
    pub guard: Guard,
    /// Its pages.
    pub pages: Pages,
}

impl Server<'_> {
    /// Answers connections for ever, on this thread.
    pub async fn serve(&self, listener: TcpListener) -> Infallible {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    // Within one machine, compressing takes longer than it saves.
                    Ok((stream, peer)) => connections.push(self.converse(stream, !peer.ip().is_loopback())),
                    Err(_) => _ = tokio::time::timeout(ACCEPT_PAUSE, connections.next()).await,
                },
                Some(()) = connections.next() => {}
            }
        }
    }

    async fn converse(&self, stream: TcpStream, compresses: bool) {
        _ = stream.set_nodelay(true);
        let service = service_fn(|request| async move {
            let mut response =
                Box::pin(self.respond(request, compresses)).await.unwrap_or_else(|error| failure(&error));
            let headers = response.headers_mut();
            for (name, value) in SAFETY_HEADERS {
                headers.insert(name, HeaderValue::from_static(value));
            }
            headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
            Ok::<_, Infallible>(response)
        });
        // A client that goes away is no fault of ours.
        _ = http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }

    async fn respond(&self, request: Request<Incoming>, compresses: bool) -> io::Result<Response> {
        let (request, body) = request.into_parts();
        let path = request.uri.path();
        if let Err(why) = self.guard.check_site(&request.headers) {
            return Ok(refusal(StatusCode::FORBIDDEN, why));
        } else if !path.starts_with("/api/") && path != MCP_PATH {
            let is_read = matches!(request.method, Method::GET | Method::HEAD);
            return if is_read {
                self.pages.response(path, &request.headers, compresses)
            } else {
                Ok(only("GET, HEAD"))
            };
        } else if !self.guard.has_token(&request.headers) {
            let refusal = refusal(
                StatusCode::UNAUTHORIZED,
                "send the console's token as `Authorization: Bearer TOKEN`",
            );
            return Ok(([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response());
        }
        let answer = if path == MCP_PATH {
            self.converse_in_mcp(&request, body).await
        } else {
            self.operate(&request, body).await
        };
        Ok(match answer? {
            Ok(Answer::Json(json)) => {
                ([(CONTENT_TYPE, "application/json")], encoded(json, &request.headers, compresses)?)
                    .into_response()
            }
            Ok(Answer::Events(events)) => sse::response(events),
            Ok(Answer::File(chunks)) => {
                let head = [(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")];
                (head, Body::from_stream(chunks)).into_response()
            }
            Err(response) => response,
        })
    }

    async fn converse_in_mcp(&self, request: &Parts, body: Incoming) -> io::Result<Result<Answer, Response>> {
        if request.method != Method::POST {
            return Ok(Err(only("POST")));
        }
        let reply = mcp::reply(self.desk, &json_body(request, body).await?).await;
        Ok(reply.map(|it| Answer::Json(it.to_string().into())).ok_or(StatusCode::ACCEPTED.into_response()))
    }

    async fn operate(&self, request: &Parts, body: Incoming) -> io::Result<Result<Answer, Response>> {
        let rest = request.uri.path().strip_prefix(PREFIX).unwrap_or_default();
        let segments: Vec<_> =
            rest.splitn(4, '/').map(|it| percent_decode_str(it).decode_utf8_lossy()).collect();
        let is_store = segments.len() < 3;
        let segment = if is_store { rest } else { segments.get(3).map_or("", |it| it) };
        let here =
            || OPERATIONS.iter().filter(|it| (it.scope == Scope::Store) == is_store && it.segment == segment);
        let method = |operation: &Operation| if operation.is_post { "POST" } else { "GET" };
        let Some(operation) = here().find(|it| method(it) == request.method) else {
            let methods: Vec<_> = here().map(method).collect();
            let unknown = || missing(format!("there is no such route; {PREFIX}openapi.json lists them"));
            return if methods.is_empty() { Err(unknown()) } else { Ok(Err(only(&methods.join(", ")))) };
        };
        let key =
            (!is_store).then(|| Collection::key(&segments[0], &segments[1], &segments[2])).transpose()?;
        let arguments = match request.uri.query() {
            _ if !operation.is_post => of_query(operation, request)?,
            Some(query) if !query.is_empty() => {
                return Err(bad_input("a POST takes its arguments in its body"));
            }
            _ => serde_json::from_slice(&json_body(request, body).await?)
                .map_err(|error| bad_input(format!("the body is no JSON object: {error}")))?,
        };
        operation.call(self.desk, key, arguments).await.map(Ok)
    }
}

async fn json_body(request: &Parts, body: Incoming) -> io::Result<Bytes> {
    let media_type = request.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json")) {
        return Err(io::Error::new(
            ErrorKind::Unsupported,
            "send the body as `Content-Type: application/json`",
        ));
    }
    let read = axum::body::to_bytes(Body::new(body), BODY_BYTES).await;
    read.map_err(|error| bad_input(format!("cannot read a body of up to {} MiB: {error}", BODY_BYTES >> 20)))
}

/// Gives each value the type that its schema has. A list has commas between its items.
fn of_query(operation: &Operation, request: &Parts) -> io::Result<Arguments> {
    let pairs: Vec<(String, String)> = serde_urlencoded::from_str(request.uri.query().unwrap_or_default())
        .map_err(|error| bad_input(error.to_string()))?;
    let mut arguments = Arguments::new();
    for (name, text) in pairs {
        let value = match never_null(operation.input["properties"][&name].clone())["type"].as_str() {
            Some("integer" | "boolean") => {
                serde_json::from_str(&text).ok().filter(|it: &Value| !it.is_null()).unwrap_or(text.into())
            }
            Some("array") => text.split(',').filter(|_| !text.is_empty()).collect(),
            _ => text.into(),
        };
        if arguments.insert(name.clone(), value).is_some() {
            return Err(bad_input(format!("`{name}` is given twice")));
        }
    }
    let resumes = operation.media == Media::Events && operation.scope == Scope::Run;
    if let Some(cursor) =
        request.headers.get("last-event-id").and_then(|it| it.to_str().ok()).filter(|_| resumes)
    {
        arguments.insert("after".into(), cursor.into());
    }
    Ok(arguments)
}

fn refusal(status: StatusCode, error: impl Into<String>) -> Response {
    (status, Json(Refusal { error: error.into() })).into_response()
}

fn only(methods: &str) -> Response {
    ([(ALLOW, methods)], refusal(StatusCode::METHOD_NOT_ALLOWED, format!("this takes only {methods}")))
        .into_response()
}

fn failure(error: &io::Error) -> Response {
    let status = match error.kind() {
        ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
        ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::ResourceBusy => StatusCode::CONFLICT,
        ErrorKind::Unsupported => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        _ => StatusCode::BAD_GATEWAY,
    };
    refusal(status, error.to_string())
}
