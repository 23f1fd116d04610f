//! Why a model call failed, and what can be done about it.

use std::time::Duration;

use agentflow_link::{GATEWAY_HEADER, retry_after};
use http::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::tools::clip;

const MESSAGE_BYTES: usize = 2000;

/// Servers share no code for these faults, so they are known by their words.
const CONTEXT_IS_FULL: &[&str] = &[
    "context_length_exceeded",
    "request_too_large",
    "context length",
    "context limit",
    "context size",
    "context window",
    "maximum model length",
    "model token limit",
    "prompt is too long",
];
const OUTPUT_LIMIT: &[&str] =
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "in the completion", "output tokens"];
const TOO_HIGH: &[&str] = &["too large", "exceed", "maximum", "at most", "less than"];
const REQUEST_IS_WRONG: &[&str] = &[
    "invalid_request",
    "invalid_prompt",
    "authentication_error",
    "billing_error",
    "permission_error",
    "not_found_error",
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub remedy: Remedy,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remedy {
    None,
    /// The model is not served.
    OtherModel,
    /// After at least this long.
    Retry(Duration),
    Compact,
    LessOutput {
        /// Whether it is input and output together that do not fit.
        context_is_full: bool,
    },
    /// The model does not reason, and refuses to be asked for its reasoning.
    NoReasoning,
}

impl Fault {
    pub(crate) fn fatal(message: impl Into<String>) -> Self {
        Self { remedy: Remedy::None, message: message.into() }
    }

    pub(crate) fn passing(message: impl Into<String>) -> Self {
        Self { remedy: Remedy::Retry(Duration::ZERO), message: message.into() }
    }

    pub(crate) fn of_response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let body = serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into());
        let (message, words) = describe(&body);
        let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429);
        let is_forbidden = headers.get("x-should-retry").is_some_and(|value| value == "false");
        // Anthropic forbids a retry of every bad request, which does not rule out a better one.
        let named = named_remedy(&words, status == StatusCode::TOO_MANY_REQUESTS);
        let remedy = named.unwrap_or_else(|| match status {
            StatusCode::PAYLOAD_TOO_LARGE => Remedy::Compact,
            StatusCode::NOT_FOUND => Remedy::OtherModel,
            _ if may_pass && !is_forbidden => Remedy::Retry(retry_after(headers).unwrap_or_default()),
            _ => Remedy::None,
        });
        let who = if headers.contains_key(GATEWAY_HEADER) { "the gateway" } else { "the model's API" };
        Self { remedy, message: format!("{who} answered {}: {message}", status.as_u16()) }
    }

    /// An error in the middle of a stream.
    pub(crate) fn of_event(event: &Value) -> Self {
        let (message, words) = describe(event);
        let is_wrong = has_any(&words, REQUEST_IS_WRONG);
        let otherwise = if is_wrong { Remedy::None } else { Remedy::Retry(Duration::ZERO) };
        let remedy = named_remedy(&words, words.contains("rate_limit")).unwrap_or(otherwise);
        Self { remedy, message: format!("the model's API reported: {message}") }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::fatal(format!("cannot keep the conversation: {error}"))
    }
}

/// An error's message, and that with its codes in lower case.
fn describe(body: &Value) -> (String, String) {
    let error = if body["error"].is_null() { body } else { &body["error"] };
    let text = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into);
    let message = clip(text.trim(), MESSAGE_BYTES).into_owned();
    let words = format!("{} {} {message}", error["type"], error["code"]).to_lowercase();
    (message, words)
}

fn has_any(words: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| words.contains(phrase))
}

fn named_remedy(words: &str, is_rate_limit: bool) -> Option<Remedy> {
    let context_is_full = has_any(words, CONTEXT_IS_FULL);
    if words.contains("insufficient_quota") {
        Some(Remedy::None)
    } else if is_rate_limit {
        // OpenAI's words for a call that is larger than a whole minute's allowance.
        words.contains("request too large").then_some(Remedy::LessOutput { context_is_full: true })
    } else if has_any(words, OUTPUT_LIMIT) && has_any(words, TOO_HIGH) {
        Some(Remedy::LessOutput { context_is_full })
    } else if context_is_full {
        Some(Remedy::Compact)
    } else {
        words.contains("encrypted content is not supported").then_some(Remedy::NoReasoning)
    }
}
