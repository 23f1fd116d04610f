//! What a pool's agent can say of how it uses its model.

use agentflow_crds::Dialect;
use agentflow_rehearsal::{Message, error};
use http::StatusCode;
use serde_json::{Value, json};

use super::{DIALECTS, Run, Site, calling, settings};
use crate::Settings;
use crate::client::TRIES;
use crate::tools::Toolbox;

fn tuned(dialect: Dialect, tuning: Value) -> Settings {
    Settings { tuning: serde_json::from_value(tuning).unwrap(), ..settings(dialect) }
}

#[tokio::test]
async fn each_dialect_has_its_own_words_for_it() {
    let expected = [
        json!({"max_completion_tokens": 900, "reasoning_effort": "xhigh"}),
        json!({"max_output_tokens": 900, "reasoning": {"effort": "xhigh", "summary": "auto"}}),
        json!({"max_tokens": 900, "output_config": {"effort": "max"}, "thinking": {"type": "adaptive", "display": "summarized"}}),
    ];
    for (dialect, expected) in DIALECTS.into_iter().zip(expected) {
        let first_request = async |tuning| {
            let done = |_, request: &Value| Message::saying("done").respond(dialect, request);
            Run::of(&tuned(dialect, tuning), &Toolbox::default(), None, done).await.requests.remove(0)
        };
        let plain = first_request(json!({})).await;
        let mut changed =
            first_request(json!({"effort": "max", "maxTokens": 900, "thinkingDisplay": "summarized"})).await;
        changed.as_object_mut().unwrap().retain(|key, value| plain[key] != *value);
        assert_eq!(changed, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn fallbacks_take_over_from_models_that_are_not_served_and_from_no_other() {
    let settings = tuned(Dialect::Chat, json!({"fallbacks": [{"model": "gone"}, {"model": "last"}]}));
    let run = Run::of(&settings, &Toolbox::default(), None, |_, request| match request["model"].as_str() {
        Some("m") => error(StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
        Some("gone") => error(StatusCode::NOT_FOUND, "no such model"),
        _ => Message::saying("done").respond(Dialect::Chat, request),
    })
    .await;
    assert_eq!((run.end(), run.requests.len()), (Ok("done".into()), TRIES as usize + 2));
    let broke = |_, _: &_| error(StatusCode::TOO_MANY_REQUESTS, "insufficient_quota");
    assert_eq!(Run::of(&settings, &Toolbox::default(), None, broke).await.requests.len(), 1);
}

#[tokio::test]
async fn the_window_and_the_percentage_say_when_to_compact() {
    let site = Site::new();
    site.write("long", "some words in a line\n".repeat(400));
    for (tuning, summaries) in [
        (json!({"contextWindowTokens": 12_000}), 0),
        (json!({"contextWindowTokens": 12_000, "compactAtPercent": 0}), 1),
        (json!({"contextWindow": "1m", "compactAtPercent": 0}), 0),
    ] {
        let run = Run::of(&tuned(Dialect::Chat, tuning), &site.tools, None, |count, request| {
            let read = || calling(&[("read_file", json!({"path": "long"}))]);
            if count == 0 { read() } else { Message::saying("done") }.respond(Dialect::Chat, request)
        })
        .await;
        assert_eq!(run.events("summary").len(), summaries);
    }
}
