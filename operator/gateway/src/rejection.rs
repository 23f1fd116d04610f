//! What a provider's error means for the bill, and for the call.

use http::StatusCode;
use serde_json::Value;

use crate::Upstream;

/// Codes of a 429 that is about money, from OpenAI, Moonshot and Anthropic.
const NO_MONEY: [&str; 3] = ["insufficient_quota", "exceeded_current_quota", "spend_limit_reached"];
/// OpenAI's 429 for a call that is larger than a whole minute's allowance.
const NEVER_FITS: &str = "Request too large";
/// Anthropic's newer models take their thinking back only after the very messages that it followed.
const STALE_THINKING: &str = "bound to a different conversation";

/// The kinds of error that are treated differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The provider has too many calls.
    Busy,
    /// It looks like that, but no wait would help.
    Lasting,
    /// It would take the call without some of the model's earlier thinking.
    StaleThinking,
    /// Any other, for which it did no work.
    Unserved,
    /// It may have done work, and bill that.
    MaybeServed,
}

impl Rejection {
    /// Of a response with this status.
    pub fn of(status: StatusCode, body: &[u8], upstream: &Upstream) -> Self {
        let body = String::from_utf8_lossy(body);
        let says = |words: &str| body.contains(words);
        match status.as_u16() {
            429 | 503 | 529 if NO_MONEY.into_iter().chain([NEVER_FITS]).any(says) => Self::Lasting,
            429 | 503 | 529 => Self::Busy,
            400 if says(STALE_THINKING) => Self::StaleThinking,
            // Azure bills a prompt that it has read before it refuses it.
            400 if says("content_filter") || upstream.is_azure() && says("context_length_exceeded") => {
                Self::MaybeServed
            }
            300..=407 | 409..=498 => Self::Unserved,
            _ => Self::MaybeServed,
        }
    }

    /// Of an `error` that is all that a reply with the status 200 has said.
    pub fn of_event(error: &Value, upstream: &Upstream) -> Self {
        let status = [&error["code"], &error["type"]].into_iter().find_map(|code| match code.as_str() {
            Some("rate_limit_error" | "rate_limit_exceeded" | "insufficient_quota") => Some(429),
            Some("overloaded_error" | "server_is_overloaded" | "slow_down") => Some(503),
            Some("context_length_exceeded") => Some(400),
            // OpenRouter gives the status that it would have sent.
            _ => code.as_u64()?.try_into().ok(),
        });
        let status = status.and_then(|status| StatusCode::from_u16(status).ok());
        status.map_or(Self::MaybeServed, |status| Self::of(status, error.to_string().as_bytes(), upstream))
    }

    /// Whether the call has cost nothing.
    pub fn is_free(self) -> bool {
        self != Self::MaybeServed
    }
}
