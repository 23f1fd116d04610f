//! How a conversation is sent back in each dialect.

use agentflow_crds::Dialect;
use agentflow_rehearsal::Message;
use http::Response;
use serde_json::{Value, json};

use super::streams::{CHAT, MESSAGES, RESPONSES};
use super::{Run, Site, settings};

/// The requests before and after the model has sent `stream`. The second is the same after a restart.
async fn around(dialect: Dialect, stream: &str) -> [Value; 2] {
    let (site, settings) = (Site::new(), settings(dialect));
    let run = Run::of(&settings, &site.tools, None, |count, _| match count {
        0 => Response::new(vec![stream.to_owned().into()]),
        _ => agentflow_rehearsal::error(http::StatusCode::UNAUTHORIZED, "no"),
    })
    .await;
    let done = |_, request: &_| Message::saying("done").respond(dialect, request);
    assert_eq!(Run::of(&settings, &site.tools, Some(&run.journal), done).await.requests, run.requests[1..]);
    assert_eq!(run.requests[0]["tools"], run.requests[1]["tools"]);
    run.requests.try_into().unwrap()
}

#[tokio::test]
async fn messages_keeps_thinking_intact_and_marks_what_to_cache() {
    let [first, second] = around(Dialect::Messages, MESSAGES).await;
    let [task, reply, results] = &second["messages"].as_array().unwrap()[..] else { panic!("{second}") };
    assert_eq!(
        reply["content"],
        json!([
            {"type": "thinking", "thinking": "hm", "signature": "SIG"},
            {"type": "redacted_thinking", "data": "XX"},
            {"type": "text", "text": "sö"},
            {"type": "tool_use", "id": "a", "name": "grep", "input": {"x": 1}},
            {"type": "tool_use", "id": "b", "name": "glob", "input": {}},
        ])
    );
    assert_eq!((task, &results["content"][1]["is_error"]), (&first["messages"][0], &json!(true)));
    for block in [&second["system"][0], &task["content"][0], &results["content"][1]] {
        assert_eq!(block["cache_control"], json!({"type": "ephemeral"}));
    }
    assert_eq!(second.to_string().matches("cache_control").count(), 3);
}

#[tokio::test]
async fn responses_refers_to_nothing_stored() {
    let [first, second] = around(Dialect::Responses, RESPONSES).await;
    let text = json!([{"type": "output_text", "text": "sö"}]);
    assert_eq!(
        second["input"].as_array().unwrap()[1..4],
        [
            json!({"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "hm"}], "encrypted_content": "SIG"}),
            json!({"type": "message", "role": "assistant", "phase": "commentary", "content": text}),
            json!({"type": "function_call", "call_id": "a", "name": "grep", "arguments": r#"{"x":1}"#}),
        ]
    );
    assert_eq!(
        (&second["store"], &second["include"]),
        (&json!(false), &json!(["reasoning.encrypted_content"]))
    );
    assert!(first["prompt_cache_key"].is_string() && first["prompt_cache_key"] == second["prompt_cache_key"]);
}

#[tokio::test]
async fn chat_returns_reasoning_but_not_broken_arguments() {
    let [_, second] = around(Dialect::Chat, &CHAT.replace(":1}", ":")).await;
    let (reply, result) = (&second["messages"][2], &second["messages"][3]);
    assert_eq!((&reply["reasoning_content"], &reply["content"]), (&json!("hm"), &json!("sö")));
    assert_eq!(reply["tool_calls"][0]["function"], json!({"name": "grep", "arguments": "{}"}));
    super::assert_has(result["content"].as_str().unwrap(), "the arguments are not a JSON object");
    assert_eq!((&result["tool_call_id"], &second["max_completion_tokens"]), (&json!("a"), &json!(4096)));
}

#[tokio::test]
async fn chat_returns_the_signatures_that_routers_and_gemini_insist_on() {
    let thought = |text: &str, signature: Value| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let sealed = |data: &str| json!({"type": "reasoning.encrypted", "index": 0, "data": data});
    let extra = json!({"google": {"thought_signature": "G"}});
    let deltas = [
        json!({"reasoning": "h", "reasoning_details": [thought("h", Value::Null)]}),
        json!({"reasoning": "m", "reasoning_details": [thought("m", Value::Null), thought("", json!("SIG"))]}),
        json!({"reasoning_details": [sealed("X"), sealed("Y")]}),
        json!({"tool_calls": [{"id": "a", "function": {"name": "grep", "arguments": "{}"}, "extra_content": extra}]}),
    ];
    let event =
        |delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}));
    let [_, second] = around(Dialect::Chat, &deltas.map(event).concat()).await;
    let reply = &second["messages"][2];
    assert_eq!(reply["reasoning_details"], json!([thought("hm", json!("SIG")), sealed("X"), sealed("Y")]));
    assert_eq!((&reply["reasoning"], &reply["tool_calls"][0]["extra_content"]), (&json!("hm"), &extra));
}
