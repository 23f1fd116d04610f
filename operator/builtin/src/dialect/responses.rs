//! OpenAI Responses, with nothing stored on the server.

use agentflow_crds::flow::{Effort, ThinkingDisplay};
use serde_json::{Value, json};

use super::{Query, Reader, Stop, arguments, list, present, text, tokens, with};
use crate::conversation::{Call, Message, Part, Reply};
use crate::fault::Fault;

pub(super) fn body(query: &Query<'_>) -> Value {
    let question = query.question;
    let standing = question.standing.map(|text| Message::User(text.into()));
    let input = question.messages.iter().chain(&standing).flat_map(|message| match message {
        Message::User(text) => {
            vec![
                json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}),
            ]
        }
        Message::Assistant(reply) => reply.parts.iter().filter_map(item).collect(),
        Message::Tool(result) => {
            vec![json!({"type": "function_call_output", "call_id": result.id, "output": result.output})]
        }
    });
    // A strict schema cannot have optional arguments.
    let tools = question.tools.iter().map(|tool| {
        json!({
            "type": "function", "name": tool.name, "description": tool.description,
            "parameters": tool.schema, "strict": false,
        })
    });
    let effort = query.tuning.effort.and_then(Effort::of_openai);
    let summary = (query.tuning.thinking_display == Some(ThinkingDisplay::Summarized)).then_some("auto");
    let body = json!({
        "reasoning": present([("effort", json!(effort)), ("summary", json!(summary))]),
        "instructions": question.system,
        "max_output_tokens": query.output_limit,
        "store": false,
        "include": query.asks_for_reasoning.then_some(["reasoning.encrypted_content"]),
        "prompt_cache_key": question.cache_key,
    });
    with(with(body, "input", input), "tools", tools)
}

fn item(part: &Part) -> Option<Value> {
    match part {
        Part::Text { text, phase } => {
            let content = json!([{"type": "output_text", "text": text}]);
            let mut item = json!({"type": "message", "role": "assistant", "content": content});
            if let Some(phase) = phase {
                item["phase"] = phase.as_str().into();
            }
            Some(item)
        }
        Part::Reasoning { native, .. } => {
            // Without either, the item only refers to one that the server did not store.
            let is_whole =
                !text(&native["encrypted_content"]).is_empty() || !list(&native["content"]).is_empty();
            is_whole.then(|| native.clone())
        }
        Part::Call(call) => Some(json!({
            "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.valid_arguments(),
        })),
    }
}

/// Deltas are passed over, since every item is sent again when it is done.
#[derive(Default)]
pub(super) struct Reading {
    items: Vec<Value>,
    stop: Option<Stop>,
    tokens: Option<usize>,
}

impl Reader for Reading {
    fn take(&mut self, mut event: Value) -> Result<(), Fault> {
        let response = &event["response"];
        match text(&event["type"]) {
            "response.output_item.done" => self.items.push(event["item"].take()),
            "response.failed" => return Err(Fault::of_event(response)),
            kind @ ("response.completed" | "response.incomplete") => {
                if !list(&response["output"]).is_empty() {
                    self.items = list(&response["output"]).to_vec();
                }
                let mut contents = self.items.iter().flat_map(|item| list(&item["content"]));
                let refused = contents.any(|content| content["type"] == "refusal")
                    || response["incomplete_details"]["reason"] == "content_filter";
                let cut_off = kind == "response.incomplete" || response["status"] == "incomplete";
                self.stop = Some(match (refused, cut_off) {
                    (true, _) => Stop::Refused,
                    (_, true) => Stop::CutOff,
                    _ => Stop::Finished,
                });
                self.tokens = tokens(&response["usage"], &["input_tokens", "output_tokens"]);
            }
            _ => {}
        }
        Ok(())
    }

    fn stop(&self) -> Option<Stop> {
        self.stop
    }

    fn into_reply(self) -> Reply {
        Reply { parts: self.items.into_iter().filter_map(part).collect(), tokens: self.tokens }
    }
}

fn part(mut item: Value) -> Option<Part> {
    let contents = list(&item["summary"]).iter().chain(list(&item["content"]));
    let words = contents.flat_map(|content| [text(&content["text"]), text(&content["refusal"])]).collect();
    match text(&item["type"]) {
        "message" => Some(Part::Text { text: words, phase: item["phase"].as_str().map(Into::into) }),
        "reasoning" => {
            // The API sends this field, but refuses it as input.
            item.as_object_mut()?.remove("status");
            Some(Part::Reasoning { text: words, native: item })
        }
        "function_call" => Some(Part::Call(Call {
            id: text(&item["call_id"]).into(),
            name: text(&item["name"]).into(),
            arguments: arguments(&item["arguments"]),
            extra: Value::Null,
        })),
        _ => None,
    }
}
