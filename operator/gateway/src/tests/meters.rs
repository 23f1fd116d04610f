use agentflow_crds::{Dialect, Usage};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::{Meter, Request};

pub(super) fn stream(events: &[Value], end: &str) -> String {
    let events = events.iter().map(|event| format!(": ping\r\nevent: e\r\ndata: {event}\r\n\r\n"));
    events.chain([end.into()]).collect()
}

fn usage([input, cache_read, cache_write, cache_write_1h, output, reasoning]: [u64; 6]) -> Usage {
    Usage { input, cache_read, cache_write, cache_write_1h, output, reasoning }
}

fn chat_usage() -> Value {
    json!({
        "prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 40},
        "completion_tokens": 30, "completion_tokens_details": {"reasoning_tokens": 10}, "total_tokens": 130,
    })
}

fn streams() -> Vec<(Dialect, String, Usage)> {
    let text = json!({"choices": [{"delta": {"content": "data: {\"usage\": 1}\n"}}], "usage": null});
    let running =
        json!({"choices": [{"delta": {}}], "usage": {"prompt_tokens": 100, "completion_tokens": 1}});
    let moonshot =
        json!({"prompt_tokens": 9, "cached_tokens": 4, "completion_tokens": 2, "total_tokens": 18});
    let responses = json!({
        "input_tokens": 100, "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 50},
        "output_tokens": 30, "output_tokens_details": {"reasoning_tokens": 10},
    });
    let opening = json!({
        "input_tokens": 5, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_1h_input_tokens": 20}, "output_tokens": 1,
    });
    let closing = json!({"input_tokens": 0, "cache_read_input_tokens": null, "output_tokens": 77});
    let chat = [text.clone(), running, json!({"choices": [], "usage": chat_usage()})];
    let in_choice = [text, json!({"choices": [{"finish_reason": "stop", "usage": moonshot}]})];
    let responses = [
        json!({"type": "response.created", "response": {"usage": null}}),
        json!({"type": "response.incomplete", "response": {"usage": responses}}),
    ];
    let messages = [
        json!({"type": "message_start", "message": {"usage": opening}}),
        json!({"type": "content_block_delta", "delta": {"text": "message_stop"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": closing}),
        json!({"type": "message_stop"}),
    ];
    vec![
        (Dialect::Chat, stream(&chat, "data: [DONE]\n\n"), usage([60, 40, 0, 0, 20, 10])),
        (Dialect::Chat, stream(&in_choice, "data:[DONE]"), usage([5, 4, 0, 0, 2, 7])),
        (Dialect::Responses, stream(&responses, ""), usage([10, 40, 50, 0, 20, 10])),
        (Dialect::Messages, stream(&messages, ""), usage([5, 40, 10, 20, 77, 0])),
    ]
}

#[test]
fn a_stream_passes_unchanged_however_it_is_split_and_has_its_whole_usage_or_none() {
    let mut random = fastrand::Rng::with_seed(7);
    for (dialect, text, expected) in std::iter::repeat_n(streams(), 50).flatten() {
        let (mut meter, mut rest, mut shown) =
            (Meter::new(dialect, true, false), Bytes::from(text.clone()), Vec::new());
        while !rest.is_empty() {
            // A stream that is cut here must not be settled on an opening count.
            assert!(meter.usage().is_none_or(|usage| usage == expected), "{:?}", meter.usage());
            let chunk = rest.split_to(random.usize(1..=rest.len().min(90)));
            shown.extend(meter.feed(&chunk));
            assert!(
                !text.as_bytes()[shown.len()..text.len() - rest.len()].contains(&b'\n'),
                "a whole line is held back"
            );
        }
        shown.extend(meter.end());
        assert_eq!((shown, meter.usage()), (text.into_bytes(), Some(expected)));
    }
}

#[test]
fn a_caller_that_did_not_ask_for_usage_gets_every_event_but_that() {
    let (_, text, expected) = streams().remove(0);
    let mut meter = Meter::new(Dialect::Chat, true, true);
    let shown: Vec<u8> = text.as_bytes().chunks(7).flat_map(|it| meter.feed(it)).collect();
    let wanted: String =
        text.split_inclusive('\n').filter(|line| !line.contains(r#""choices":[]"#)).collect();
    assert_eq!((String::from_utf8(shown).unwrap(), meter.usage()), (wanted, Some(expected)));
    assert!(meter.has_ended());
}

#[test]
fn a_plain_reply_counts_only_when_it_is_whole_and_its_counts_are_believable() {
    let read = |usage: Value, missing: usize| {
        let (mut meter, text) =
            (Meter::new(Dialect::Chat, false, false), format!("{:#}", json!({"usage": usage})));
        meter.feed(&text.as_bytes()[..text.len() - missing]);
        meter.end();
        meter.usage()
    };
    assert_eq!(read(chat_usage(), 0), Some(usage([60, 40, 0, 0, 20, 10])));
    assert_eq!(read(chat_usage(), 1), None);
    let counts = |input: Value, output: Value| json!({"prompt_tokens": input, "completion_tokens": output});
    for odd in
        [Value::Null, counts(json!(0), json!(0)), counts(json!(5), json!(-1)), counts(json!("5"), json!(1))]
    {
        assert_eq!(read(odd, 0), None);
    }
}

#[test]
fn an_answer_that_is_cut_short_is_known() {
    let incomplete = json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}});
    for (dialect, event) in [
        (Dialect::Responses, incomplete),
        (Dialect::Chat, json!({"choices": [{"finish_reason": "length"}]})),
        (Dialect::Messages, json!({"delta": {"stop_reason": "max_tokens"}})),
    ] {
        let mut meter = Meter::new(dialect, true, false);
        meter.feed(stream(&[event], "").as_bytes());
        assert!(meter.is_cut_short(), "{dialect}");
    }
}

#[test]
fn counts_are_read_in_the_light_of_the_request() {
    let read = |dialect, mut request: Value, reply: String| {
        request["model"] = "m".into();
        let mut meter = Meter::of(&Request::read(dialect, request.to_string().into()).unwrap(), false);
        meter.feed(reply.as_bytes());
        meter.end();
        meter.usage()
    };
    let each =
        stream(&[json!({"choices": [{"finish_reason": "stop", "usage": chat_usage()}]})], "data: [DONE]");
    assert_eq!(read(Dialect::Chat, json!({"stream": true, "n": 2}), each), None);

    let written = json!({"input_tokens": 5, "cache_creation_input_tokens": 30, "output_tokens": 2});
    let for_an_hour = json!({"cache_control": {"ttl": "1h"}});
    let reply = json!({"usage": written}).to_string();
    assert_eq!(read(Dialect::Messages, for_an_hour, reply), Some(usage([5, 0, 0, 30, 2, 0])));

    let passes = json!([{"type": "compaction", "input_tokens": 900, "output_tokens": 40}, written]);
    let reply = json!({"usage": {"input_tokens": 5, "output_tokens": 2, "iterations": passes}}).to_string();
    assert_eq!(read(Dialect::Messages, json!({}), reply), Some(usage([905, 0, 30, 0, 42, 0])));
}

#[test]
fn only_the_providers_own_error_is_a_failure() {
    for (streams, text, has_failed) in [
        (true, r#"data: {"type":"response.completed","response":{"error":null}}"#, false),
        (false, r#"{"content":[{"type":"tool_use","input":{"error":"words"}}]}"#, false),
        (true, r#"data: {"type":"response.failed","response":{"error":{}}}"#, true),
        (true, r#"data: {"type":"error","message":"key"}"#, true),
        (false, r#"{"choices":[{"error":{"message":"key"}}]}"#, true),
        (true, r#"{"error":"no stream"}"#, true),
        (false, r#"{"error":"cut"#, true),
    ] {
        let mut meter = Meter::new(Dialect::Responses, streams, false);
        meter.feed(text.as_bytes());
        meter.end();
        assert_eq!(meter.has_failed(), has_failed, "{text}");
    }
}
