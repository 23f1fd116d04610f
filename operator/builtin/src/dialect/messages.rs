//! Anthropic Messages.

use std::collections::BTreeMap;

use agentflow_crds::flow::{Effort, Tuning};
use serde_json::{Map, Value, json};

use super::{Query, Reader, Stop, arguments, present, text, tokens, with};
use crate::conversation::{Call, Message, Part, Reply};
use crate::fault::{Fault, Remedy};

const COUNTS: [&str; 4] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];

pub(super) fn body(query: &Query<'_>) -> Value {
    let question = query.question;
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for (role, blocks) in question.messages.iter().map(turn) {
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    let mut system = json!({"type": "text", "text": question.system});
    if question.cache_key.is_some() {
        // The last mark writes the cache, and the one before it is where the previous call did.
        let users = turns.iter_mut().rev().filter(|(role, _)| *role == "user");
        for block in users.take(2).filter_map(|(_, blocks)| blocks.last_mut()).chain([&mut system]) {
            block["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    if let (Some(text), Some((_, blocks))) = (question.standing, turns.last_mut()) {
        blocks.push(json!({"type": "text", "text": text}));
    }
    let messages = turns.into_iter().map(|(role, content)| with(json!({"role": role}), "content", content));
    let tools = question.tools.iter();
    let tools = tools
        .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}));
    let Tuning { effort, thinking_display: display, .. } = *query.tuning;
    let thinks = effort.is_some() || display.is_some();
    let body = json!({
        "system": [system],
        "max_tokens": query.output_limit,
        "thinking": present([("type", json!(thinks.then_some("adaptive"))), ("display", json!(display))]),
        "output_config": present([("effort", json!(effort.and_then(Effort::of_anthropic)))]),
    });
    with(with(body, "messages", messages), "tools", tools)
}

fn turn(message: &Message<'_>) -> (&'static str, Vec<Value>) {
    match message {
        Message::User(text) => ("user", vec![json!({"type": "text", "text": text})]),
        Message::Assistant(reply) => ("assistant", reply.parts.iter().map(block).collect()),
        Message::Tool(result) => {
            let block = json!({
                "type": "tool_result", "tool_use_id": result.id, "content": result.output, "is_error": result.failed,
            });
            ("user", vec![block])
        }
    }
}

fn block(part: &Part) -> Value {
    match part {
        Part::Text { text, .. } => json!({"type": "text", "text": text}),
        Part::Reasoning { native, .. } => native.clone(),
        Part::Call(call) => {
            let input = call.parsed_arguments().unwrap_or_default();
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
        }
    }
}

#[derive(Default)]
pub(super) struct Reading {
    blocks: BTreeMap<Option<u64>, Map<String, Value>>,
    usage: Map<String, Value>,
    stop: Option<Stop>,
}

impl Reading {
    fn take_delta(&mut self, index: Option<u64>, delta: &Value) {
        let block = self.blocks.entry(index).or_default();
        for field in ["text", "thinking", "signature", "partial_json"] {
            match (delta[field].as_str(), block.get_mut(field)) {
                (Some(more), Some(Value::String(sofar))) => sofar.push_str(more),
                (Some(first), _) => _ = block.insert(field.into(), first.into()),
                (None, _) => {}
            }
        }
    }

    /// Counts are running totals.
    fn take_usage(&mut self, usage: &Value) {
        let given = COUNTS.into_iter().filter(|name| usage[name].as_u64().is_some_and(|count| count > 0));
        self.usage.extend(given.map(|name| (name.into(), usage[name].clone())));
    }
}

impl Reader for Reading {
    fn take(&mut self, mut event: Value) -> Result<(), Fault> {
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            "message_start" => self.take_usage(&event["message"]["usage"]),
            "content_block_start" => {
                if let Value::Object(block) = event["content_block"].take() {
                    self.blocks.insert(index, block);
                }
            }
            "content_block_delta" => self.take_delta(index, &event["delta"]),
            "message_delta" => {
                self.take_usage(&event["usage"]);
                self.stop = match text(&event["delta"]["stop_reason"]) {
                    "" => self.stop,
                    "max_tokens" | "pause_turn" => Some(Stop::CutOff),
                    "refusal" => Some(Stop::Refused),
                    "model_context_window_exceeded" => {
                        let message = "the model's context filled up during its reply".into();
                        return Err(Fault { remedy: Remedy::Compact, message });
                    }
                    _ => Some(Stop::Finished),
                };
            }
            _ => {}
        }
        Ok(())
    }

    fn stop(&self) -> Option<Stop> {
        self.stop
    }

    fn into_reply(self) -> Reply {
        let parts = self.blocks.into_values().map(Value::Object).filter_map(part).collect();
        Reply { parts, tokens: tokens(&self.usage.into(), &COUNTS) }
    }
}

fn part(block: Value) -> Option<Part> {
    match text(&block["type"]) {
        "text" => Some(Part::Text { text: text(&block["text"]).into(), phase: None }),
        "thinking" | "redacted_thinking" => {
            Some(Part::Reasoning { text: text(&block["thinking"]).into(), native: block })
        }
        "tool_use" => {
            let input = if text(&block["partial_json"]).is_empty() { "input" } else { "partial_json" };
            let (id, name) = (text(&block["id"]).into(), text(&block["name"]).into());
            Some(Part::Call(Call { id, name, arguments: arguments(&block[input]), extra: Value::Null }))
        }
        _ => None,
    }
}
