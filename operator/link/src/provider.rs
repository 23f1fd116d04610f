//! What the gateway and the built-in agent both know of a provider's refusals.

use std::time::{Duration, SystemTime};

use http::HeaderMap;

/// Marks a refusal as the gateway's own, which no provider has seen.
pub const GATEWAY_HEADER: &str = "x-agentflow-refusal";

/// The body of an error that clients of every dialect understand.
pub fn error_body(kind: &str, message: &str) -> String {
    serde_json::json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}})
        .to_string()
}

/// How long a reply asks its caller to wait.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let span = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date =
        || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    span("retry-after-ms", 1000.0).or_else(|| span("retry-after", 1.0)).or_else(date)
}
