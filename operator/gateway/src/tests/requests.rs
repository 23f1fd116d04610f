use agentflow_crds::{Dialect, PipelineSpec, Price};
use serde_json::{Value, json};

use crate::{Request, Terms, price_of};

fn try_read(dialect: Dialect, mut fields: Value) -> Result<Request, String> {
    fields["model"] = "m".into();
    Request::read(dialect, fields.to_string().into())
}

fn read(fields: Value) -> Request {
    try_read(Dialect::Responses, fields).unwrap()
}

fn held_to(limit: u64) -> Terms {
    Terms { limit: Some(limit), ..Terms::default() }
}

fn sent(dialect: Dialect, fields: Value, limit: Option<u64>, is_openai: bool) -> Value {
    sent_on(dialect, fields, Terms { limit, is_openai, ..Terms::default() })
}

fn sent_on(dialect: Dialect, fields: Value, terms: Terms) -> Value {
    let body = try_read(dialect, fields).unwrap().body(terms).unwrap();
    let mut body: Value = serde_json::from_slice(&body).unwrap();
    body.as_object_mut().unwrap().remove("model");
    body
}

#[test]
fn a_limit_replaces_every_other_under_the_name_that_the_server_reads() {
    let given = json!({"max_tokens": 900, "max_completion_tokens": 5000, "n_predict": 70});
    assert_eq!(read(given.clone()).output, Some(5000));
    assert_eq!(sent(Dialect::Chat, given.clone(), Some(9), false), json!({"max_tokens": 9}));
    assert_eq!(sent(Dialect::Chat, given.clone(), Some(9), true), json!({"max_tokens": 9}));
    assert_eq!(sent(Dialect::Chat, json!({}), Some(9), true), json!({"max_completion_tokens": 9}));
    assert_eq!(sent(Dialect::Responses, json!({}), Some(9), false), json!({"max_output_tokens": 9}));
    assert_eq!(sent(Dialect::Chat, given.clone(), None, false), given);
    let thinks = json!({"max_tokens": 9000, "thinking": {"type": "enabled", "budget_tokens": 8000}});
    assert_eq!(sent(Dialect::Messages, thinks.clone(), Some(9000), false), thinks);
    assert_eq!(sent(Dialect::Messages, thinks, Some(1280), false)["thinking"]["budget_tokens"], 1024);
}

#[test]
fn a_repeated_key_cannot_smuggle_a_limit_and_nested_keys_keep_their_order() {
    let text =
        r#"{"max_tokens":99999,"model":"m","tools":[{"z":1,"a":2}],"max\u005ftokens":5,"stream":true}"#;
    let body = Request::read(Dialect::Chat, text.into()).unwrap().body(held_to(5)).unwrap();
    let expected = r#"{"max_tokens":5,"model":"m","stream":true,"stream_options":{"include_usage":true},"tools":[{"z":1,"a":2}]}"#;
    assert_eq!(body, expected);
    let forwarded =
        |text: &'static str| Request::read(Dialect::Chat, text.into()).unwrap().body(held_to(5)).unwrap();
    assert_eq!(
        forwarded(r#"{"max_tokens":99,"model":"m","max_tokens":5}"#),
        r#"{"max_tokens":5,"model":"m"}"#
    );
    let held = r#"{"model": "m", "max_tokens": 5}"#;
    assert_eq!(forwarded(held), held, "a call that is within its limit is not copied");
}

#[test]
fn a_limit_or_a_count_that_servers_read_differently_is_refused() {
    for (fields, cause) in [
        (json!({"max_tokens": -1}), "`max_tokens` must be a whole number above 0"),
        (json!({"max_tokens": 0}), "`max_tokens` must be"),
        (json!({"n": "9"}), "`n` must be"),
        (json!({"Max_Tokens": 9}), "`Max_Tokens`, which is not in lower case"),
    ] {
        assert!(try_read(Dialect::Chat, fields).unwrap_err().contains(cause), "{cause}");
    }
    assert!(try_read(Dialect::Messages, json!({"max_tokens": 0})).is_err());
    assert!(Request::read(Dialect::Chat, "[]".into()).unwrap_err().contains("no JSON object"));
}

#[test]
fn input_is_bounded_by_its_bytes_and_by_the_window_where_the_request_does_not_hold_it() {
    let said = |part: Value| json!({"input": [{"role": "user", "content": [part]}]});
    let text =
        |text: &str| read(said(json!({"type": "input_text", "text": text}))).input(None, false).unwrap();
    assert_eq!(text(&"x".repeat(1000)) - text(""), 1000);
    assert_eq!(text("é\u{fdfa}") - text(""), 2 + 33);
    let image = |url: String| {
        read(said(json!({"type": "input_image", "image_url": url}))).input(None, false).unwrap()
    };
    assert_eq!(image("x".repeat(900_000)), image("https://example.com/a.png".into()));
    assert!(image(String::new()) > 50_000);

    let price = Price { context_window: Some(200_000), ..Price::default() };
    for fields in [
        json!({"previous_response_id": "r"}),
        json!({"conversation": {"id": "c"}}),
        json!({"thread": {"type": "continue", "previous_message_id": "m"}}),
        json!({"resumption": {"type": "enabled", "token": "t"}}),
        json!({"input": [{"type": "image_generation_call", "id": "i", "result": null}]}),
        json!({"input": [{"type": "video_read_call_output", "output": {"frames": [{"image_url": "u"}]}}]}),
        json!({"input": [{"type": "item_reference", "id": "i"}]}),
        json!({"input": [{"id": "i"}]}),
        json!({"input": [{"type": "reasoning", "id": "i", "summary": []}]}),
        said(json!({"type": "input_file", "file_id": "f"})),
        said(json!({"type": "tool_result", "content": [{"type": "document", "source": {"type": "url"}}]})),
    ] {
        let request = read(fields);
        let bounds = [(None, false), (Some(&price), false), (Some(&price), true)];
        assert_eq!(
            bounds.map(|(price, long)| request.input(price, long)),
            [None, Some(200_000), Some(1_000_000)]
        );
    }
    for fields in [
        said(json!({"type": "tool_use", "input": {"type": "image", "url": "u", "file": "f"}})),
        said(json!({"type": "search_result", "source": "a page", "content": []})),
        said(json!({"type": "document", "source": {"type": "text", "data": "words"}})),
        json!({"thread": {"type": "create"}, "resumption": {"type": "enabled"}}),
    ] {
        assert!(read(fields).input(None, false).unwrap() < 1000);
    }
    let references = vec![json!({"type": "tool_reference", "tool_name": "a"}); 10];
    let mut repeats = said(json!({"type": "tool_result", "content": references}));
    repeats["tools"] = json!([{"name": "a", "description": "x".repeat(5000), "defer_loading": true}]);
    assert!(read(repeats).input(None, false).unwrap() > 50_000);
}

#[test]
fn a_tool_that_the_provider_runs_is_found_wherever_it_is_defined() {
    let places = |tool: Value| {
        let addition =
            json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}});
        [
            json!({"tools": [tool]}),
            json!({"input": [{"type": "additional_tools", "tools": [tool]}]}),
            json!({"input": [{"type": "configuration_update", "tools": {"add": [{"definition": tool}]}}]}),
            json!({"input": [{"type": "configuration_update", "tools": {"replace": [{"definition": tool}]}}]}),
            json!({"messages": [{"role": "system", "tools": [tool]}]}),
            json!({"messages": [{"role": "system", "content": [addition]}]}),
            json!({"messages": [{"content": [{"type": "compaction", "tool_changes": [addition]}]}]}),
        ]
        .map(|fields| read(fields).server_work)
    };
    for kind in ["web_search", "shell", "tool_search", "yet_unknown"] {
        assert_eq!(places(json!({"type": kind})).to_vec(), vec![Some(format!("the tool `{kind}`")); 7]);
    }
    assert!(places(json!({"type": "web_search", "execution": "client"}))[0].is_some());
    for own in [
        json!({"name": "Read"}),
        json!({"type": "function"}),
        json!({"type": "bash_20250124"}),
        json!({"type": "browser_toolset_20260801"}),
        json!({"type": "wait_20261101"}),
        json!({"type": "tool_search", "execution": "client"}),
        json!({"type": "shell", "environment": {"type": "local"}}),
    ] {
        assert_eq!(places(own), [const { None }; 7]);
    }
}

#[test]
fn other_work_on_the_server_and_other_prices_are_named() {
    for (name, fields) in [
        ("context_management", json!({"context_management": [{"type": "compaction"}]})),
        ("compaction", json!({"compaction": {"type": "summarize"}})),
        ("compaction_trigger", json!({"input": [{"type": "compaction_trigger"}]})),
        ("deferred_tools", json!({"deferred_tools": {}})),
        ("mcp_servers", json!({"mcp_servers": [{}]})),
        ("modalities", json!({"modalities": ["text", "image"]})),
        ("multi_agent", json!({"multi_agent": {"enabled": true}})),
        ("reasoning.mode", json!({"reasoning": {"mode": "pro"}})),
    ] {
        assert_eq!(read(fields).server_work, Some(format!("`{name}`")));
    }
    let plain = json!({
        "background": false, "context_management": {"edits": [{"type": "clear_thinking"}]}, "modalities": ["text"],
        "multi_agent": {"enabled": false}, "reasoning": {"mode": "standard"},
    });
    assert_eq!(read(plain).server_work, None);
    assert_eq!(read(json!({"service_tier": "priority"})).other_prices, Some("service_tier"));
    assert_eq!(read(json!({"service_tier": "auto"})).other_prices, None);
}

#[test]
fn only_a_cache_mark_says_how_long_a_call_is_cached() {
    let image = json!({"type": "input_image", "prompt_cache_breakpoint": {"ttl": "12h"}});
    for (fields, is_long) in [
        (json!({"system": [{"cache_control": {"ttl": "1h"}}]}), true),
        (json!({"tools": [{"cache_control": {"ttl": "1h"}}]}), true),
        (json!({"prompt_cache_options": {"ttl": "12h"}}), true),
        (json!({"input": [{"content": [image]}]}), true),
        (json!({"cache_control": {"ttl": "5m"}}), false),
        (json!({"tools": [{"parameters": {"properties": {"ttl": {"type": "integer"}}}}]}), false),
    ] {
        assert_eq!(read(fields.clone()).caches_long, is_long, "{fields}");
    }
}

#[test]
fn a_tier_that_is_left_to_the_account_is_pinned_and_stale_thinking_is_dropped() {
    let pinned = |fields| sent_on(Dialect::Responses, fields, Terms { pins_tier: true, ..Terms::default() });
    for (given, tier) in [(Value::Null, "default"), (json!("auto"), "default"), (json!("flex"), "flex")] {
        assert_eq!(pinned(json!({"service_tier": given})), json!({"service_tier": tier}));
    }
    let terms = Terms { drops_stale_thinking: true, ..held_to(1280) };
    let thinks = json!({"max_tokens": 9000, "thinking": {"type": "enabled", "budget_tokens": 8000}});
    let binding = json!({"prefix_mismatch_behavior": "drop_block"});
    assert_eq!(
        sent_on(Dialect::Messages, thinks, terms)["thinking"],
        json!({"type": "enabled", "budget_tokens": 1024, "block_binding": binding})
    );
    let headers = terms.headers(&[("anthropic-beta".into(), "own".into())]);
    assert_eq!(headers, [("anthropic-beta".into(), "own,thinking-binding-controls-2026-08-01".into())]);
}

#[test]
fn a_specs_price_replaces_the_shipped_one_and_keeps_its_limits() {
    let (mut spec, model) = (PipelineSpec::default(), "claude-sonnet-4-5");
    let shipped = price_of(&spec, model).unwrap();
    assert_eq!(shipped.rates.output_per_mtok.to_string(), "$15");
    spec.pricing = Some(vec![Price { model: model.into(), ..Price::default() }]);
    let own = price_of(&spec, model).unwrap();
    assert_eq!((own.rates, own.context_window), (Price::default().rates, shipped.context_window));
    assert_eq!(price_of(&spec, "claude-sonnet"), None);
}
