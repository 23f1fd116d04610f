//! What a caller is sent.

use std::time::Duration;

use agentflow_gateway::{Rejection, Upstream};
use agentflow_link::{Frame, GATEWAY_HEADER, Reply, ToWorker, error_body};
use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderValue, StatusCode};
use reqwest::Response;

use crate::ledger::LastCall;
use crate::switchboard::WeakDownlink;

/// All that a caller is told of a provider's headers.
const PASSED_HEADERS: [&str; 6] =
    ["content-type", "request-id", "retry-after", "retry-after-ms", "x-request-id", "x-should-retry"];
const MAX_WHOLE_BYTES: usize = 4 << 20;

/// An answer of the gateway's own.
#[derive(Debug)]
pub(super) enum Refusal {
    /// A cap is in the way. This form ends every agent program at once.
    Budget(String),
    /// Calling again would not help.
    Final(StatusCode, String),
    /// Calling again may.
    Passing(String),
}

impl Refusal {
    /// For metrics and traces.
    pub(super) fn outcome(&self) -> &'static str {
        match self {
            Self::Budget(_) => "budget_exhausted",
            Self::Final(..) => "refused",
            Self::Passing(_) => "unavailable",
        }
    }
}

/// Sends one call's reply. Dropping it before the end tells the caller that the reply broke off.
#[derive(Debug)]
pub(crate) struct Replier {
    downlink: WeakDownlink,
    call: u64,
    stage: Stage,
}

#[derive(Debug, PartialEq, Eq)]
enum Stage {
    Silent,
    Begun,
    Ended,
}

impl Replier {
    pub(crate) fn new(downlink: WeakDownlink, call: u64) -> Self {
        Self { downlink, call, stage: Stage::Silent }
    }

    fn send(&self, reply: Reply, body: Bytes) {
        self.downlink.send(Frame { message: ToWorker::Reply(self.call, reply), body });
    }

    pub(super) fn head(&mut self, status: StatusCode, headers: &HeaderMap) {
        let passed = PASSED_HEADERS.into_iter();
        let passed = passed.filter_map(|name| Some((name.into(), headers.get(name)?.to_str().ok()?.into())));
        self.send(Reply::Head(status.as_u16(), passed.collect()), Bytes::new());
        self.stage = Stage::Begun;
    }

    pub(super) fn data(&self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.send(Reply::Data, bytes);
        }
    }

    pub(super) fn end(&mut self) {
        self.send(Reply::End, Bytes::new());
        self.stage = Stage::Ended;
    }

    pub(super) fn whole(&mut self, reply: &Whole) {
        self.head(reply.status, &reply.headers);
        self.data(reply.body.clone());
        self.end();
    }

    pub(super) fn refuse(mut self, refusal: &Refusal) {
        self.send_refusal(refusal);
    }

    fn send_refusal(&mut self, refusal: &Refusal) {
        let (status, kind, message) = match refusal {
            Refusal::Budget(message) => (StatusCode::TOO_MANY_REQUESTS, "insufficient_quota", message),
            Refusal::Final(status, message) => (*status, "invalid_request_error", message),
            Refusal::Passing(message) => (StatusCode::BAD_GATEWAY, "api_error", message),
        };
        let retries = matches!(refusal, Refusal::Passing(_)).to_string();
        let headers =
            [("content-type", "application/json"), ("x-should-retry", &retries), (GATEWAY_HEADER, "true")];
        let headers = headers.map(|(name, value)| (name.into(), value.into()));
        self.send(Reply::Head(status.as_u16(), headers.into()), Bytes::new());
        self.data(error_body(kind, message).into());
        self.end();
    }
}

impl Drop for Replier {
    fn drop(&mut self) {
        match self.stage {
            Stage::Silent => {
                self.send_refusal(&Refusal::Final(StatusCode::UNAUTHORIZED, "the attempt has ended".into()));
            }
            Stage::Begun => self.send(Reply::Cut, Bytes::new()),
            Stage::Ended => {}
        }
    }
}

fn refuses_key(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// A short response, such as an error, without the key.
pub(super) struct Whole {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    /// What it means, if it is an error.
    pub(super) rejection: Rejection,
}

impl Whole {
    pub(super) async fn read(mut response: Response, upstream: &Upstream) -> Self {
        let mut body = BytesMut::new();
        while let Ok(Some(chunk)) = response.chunk().await
            && body.len() < MAX_WHOLE_BYTES
        {
            body.extend_from_slice(&chunk);
        }
        let rejection = Rejection::of(response.status(), &body, upstream);
        if refuses_key(response.status()) || rejection == Rejection::Lasting {
            // Or Claude Code tries the same call for three minutes.
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        Self {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: upstream.redact(&body),
            rejection,
        }
    }

    pub(super) fn as_last_call(&self) -> LastCall {
        if refuses_key(self.status) {
            return LastCall::Unauthorized;
        }
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let words =
            body["error"]["message"].as_str().unwrap_or_default().chars().take(200).collect::<String>();
        LastCall::Trouble(format!("the provider answered {} {words}", self.status.as_u16()).trim_end().into())
    }

    /// Whether the same call may be served after a wait.
    pub(super) fn is_busy(&self) -> bool {
        self.rejection == Rejection::Busy && self.header("x-should-retry") != Some("false")
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        agentflow_link::retry_after(&self.headers)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
