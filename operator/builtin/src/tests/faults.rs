//! What is tried again, what is asked differently, and what is final.

use std::time::Duration;

use agentflow_crds::Dialect;
use agentflow_rehearsal::{Message, error};
use http::{HeaderMap, StatusCode};
use serde_json::json;
use tokio::time::Instant;

use super::{DIALECTS, Run, assert_has, settings};
use crate::client::TRIES;
use crate::fault::{Fault, Remedy};
use crate::tools::Toolbox;

const SOON: Remedy = Remedy::Retry(Duration::ZERO);

fn remedy(status: u16, headers: &[(&str, &str)], body: &str) -> Remedy {
    let headers: HeaderMap =
        headers.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap())).collect();
    Fault::of_response(status.try_into().unwrap(), &headers, body.as_bytes()).remedy
}

#[test]
fn the_status_and_headers_say_whether_and_when_to_retry() {
    let after = |millis| Remedy::Retry(Duration::from_millis(millis));
    for (status, header, expected) in [
        (500, None, SOON),
        (529, None, SOON),
        (429, Some(("retry-after", "7")), after(7000)),
        (429, Some(("retry-after-ms", "250")), after(250)),
        (429, Some(("retry-after", "-1")), SOON),
        (429, Some(("retry-after", "1e99")), SOON),
        (503, Some(("x-should-retry", "false")), Remedy::None),
        (400, None, Remedy::None),
        (401, None, Remedy::None),
        (403, None, Remedy::None),
        (413, None, Remedy::Compact),
    ] {
        assert_eq!(remedy(status, header.as_slice(), "<html>"), expected, "{status} {header:?}");
    }
    let date = "Fri, 01 Jan 2100 00:00:00 GMT";
    assert!(
        matches!(remedy(429, &[("retry-after", date)], ""), Remedy::Retry(wait) if wait > Duration::from_hours(1))
    );
}

#[test]
fn the_words_of_an_error_say_what_to_change() {
    let less = |context_is_full| Remedy::LessOutput { context_is_full };
    for (message, expected) in [
        ("prompt is too long: 210000 tokens > 200000 maximum", Remedy::Compact),
        ("Your input exceeds the context window of this model.", Remedy::Compact),
        ("the request exceeds the available context size, try increasing it", Remedy::Compact),
        ("Invalid request: Your request exceeded model token limit: 131072", Remedy::Compact),
        ("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000", less(true)),
        (
            "This model's maximum context length is 4096 tokens. (904 in the messages, 4096 in the completion)",
            less(true),
        ),
        ("max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens", less(false)),
        ("Unsupported parameter: 'max_tokens'", Remedy::None),
        ("Encrypted content is not supported with this model.", Remedy::NoReasoning),
    ] {
        let body = json!({"error": {"message": message}}).to_string();
        assert_eq!(remedy(400, &[("x-should-retry", "false")], &body), expected, "{message}");
    }
    assert_eq!(
        remedy(429, &[], r#"{"error":{"code":"insufficient_quota","message":"spent"}}"#),
        Remedy::None
    );
    assert_eq!(remedy(429, &[], r#"{"error":"would exceed 8,000 output tokens per minute"}"#), SOON);
    assert_eq!(remedy(429, &[], "Request too large for gpt-5.5 on tokens per min (TPM)"), less(true));
}

#[tokio::test(start_paused = true)]
async fn a_call_is_repeated_after_a_rate_limit_and_after_a_cut() {
    for dialect in DIALECTS {
        let began = Instant::now();
        let run = Run::of(&settings(dialect), &Toolbox::default(), None, |count, request| {
            let mut response = Message::saying("done").respond(dialect, request);
            if count == 0 {
                response = error(StatusCode::TOO_MANY_REQUESTS, "slow down");
                response.headers_mut().insert("retry-after", 90.into());
            } else if count == 1 {
                response.body_mut().truncate(2);
            }
            response
        })
        .await;
        assert_eq!((run.end(), run.events("warning").len()), (Ok("done".into()), 2));
        assert_eq!(run.requests[0], run.requests[2]);
        assert_eq!(began.elapsed().as_secs(), 90, "on the runtime's simulated clock");
    }
}

#[tokio::test(start_paused = true)]
async fn retries_come_to_an_end() {
    let down = |_, _: &_| error(StatusCode::BAD_GATEWAY, "down");
    let run = Run::of(&settings(Dialect::Chat), &Toolbox::default(), None, down).await;
    assert_eq!(run.requests.len(), TRIES as usize);
    assert_has(&run.end().unwrap_err(), "answered 502: down");
}

#[tokio::test]
async fn a_request_is_changed_to_what_the_model_takes() {
    let dialect = Dialect::Responses;
    let run = Run::of(&settings(dialect), &Toolbox::default(), None, |_, request| {
        if request["max_output_tokens"].as_u64() > Some(1500) {
            error(StatusCode::BAD_REQUEST, "max_output_tokens is too large")
        } else if request["include"].is_array() {
            error(StatusCode::BAD_REQUEST, "Encrypted content is not supported with this model.")
        } else {
            Message::saying("done").respond(dialect, request)
        }
    })
    .await;
    assert_eq!((run.end(), &run.requests[3]["max_output_tokens"]), (Ok("done".into()), &json!(1024)));
}

#[tokio::test]
async fn a_document_in_place_of_a_stream_is_final() {
    let page = |_, _: &_| error(StatusCode::OK, "welcome");
    let run = Run::of(&settings(Dialect::Chat), &Toolbox::default(), None, page).await;
    assert_has(&run.end().unwrap_err(), "welcome (this is no event stream");
    assert_eq!(run.requests.len(), 1);
}
