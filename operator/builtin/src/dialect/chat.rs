//! OpenAI Chat Completions, and the many servers that imitate it.

use agentflow_crds::flow::Effort;
use serde_json::{Value, json};

use super::{Query, Reader, Stop, arguments, list, present, text, tokens, with};
use crate::conversation::{Call, Message, Part, Reply};
use crate::fault::Fault;

/// Reasoning goes back in the field that it came in.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// A router's form of it, with the signatures that Claude and Gemini insist on.
const DETAILS: &str = "reasoning_details";
const EXTRA: &str = "extra_content";

pub(super) fn body(query: &Query<'_>) -> Value {
    let question = query.question;
    let system = json!({"role": "system", "content": question.system});
    let messages = question.messages.iter().map(|message| match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant(reply) => assistant(reply),
        Message::Tool(result) => json!({"role": "tool", "tool_call_id": result.id, "content": result.output}),
    });
    let tools = question.tools.iter().map(|tool| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
        json!({"type": "function", "function": function})
    });
    let mut messages: Vec<_> = std::iter::once(system).chain(messages).collect();
    if let Some(standing) = question.standing {
        // Some chat templates insist that roles take turns.
        let earlier = messages.pop_if(|last| last["role"] == "user");
        let earlier = earlier.map(|last| format!("{}\n\n", text(&last["content"]))).unwrap_or_default();
        messages.push(json!({"role": "user", "content": earlier + standing}));
    }
    let body = json!({
        "max_completion_tokens": query.output_limit,
        "stream_options": {"include_usage": true},
        "reasoning_effort": query.tuning.effort.and_then(Effort::of_openai),
    });
    with(with(body, "messages", messages), "tools", tools)
}

fn assistant(reply: &Reply) -> Value {
    let mut message = json!({"role": "assistant", "content": reply.text()});
    if reply.calls().next().is_some() {
        let calls = reply.calls().map(|call| {
            let function = json!({"name": call.name, "arguments": call.valid_arguments()});
            let (id, extra) = (json!(call.id), call.extra.clone());
            present([("id", id), ("type", json!("function")), ("function", function), (EXTRA, extra)])
        });
        message["tool_calls"] = calls.collect();
    }
    for part in &reply.parts {
        match part {
            Part::Reasoning { text, native: Value::String(field) } => message[field] = text.as_str().into(),
            Part::Reasoning { native: details @ Value::Array(_), .. } => message[DETAILS] = details.clone(),
            _ => {}
        }
    }
    message
}

#[derive(Default)]
pub(super) struct Reading {
    text: String,
    reasoning: Option<(&'static str, String)>,
    details: Vec<Value>,
    calls: Vec<(Option<u64>, Call)>,
    refused: bool,
    stop: Option<Stop>,
    tokens: Option<usize>,
}

impl Reading {
    fn take_call(&mut self, delta: &Value) {
        let (index, id, name) =
            (delta["index"].as_u64(), text(&delta["id"]), text(&delta["function"]["name"]));
        // Some servers give every call the same index, or none. A call begins with its name.
        let begins_another = |call: &Call| {
            let is_new = if id.is_empty() { index.is_none() } else { id != call.id };
            is_new && !name.is_empty() && !call.name.is_empty()
        };
        let latest = self.calls.iter().rposition(|(known, _)| *known == index);
        let position = latest.filter(|&at| !begins_another(&self.calls[at].1)).unwrap_or_else(|| {
            self.calls.push((index, Call::default()));
            self.calls.len() - 1
        });
        let call = &mut self.calls[position].1;
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        call.arguments += &arguments(&delta["function"]["arguments"]);
        if !delta[EXTRA].is_null() {
            call.extra = delta[EXTRA].clone();
        }
    }

    /// A text comes in pieces, of which the last has its signature. What is encrypted comes whole.
    fn take_detail(&mut self, piece: &Value) {
        let goes_on = |last: &&mut Value| {
            let is_same = ["type", "index"].into_iter().all(|key| last[key] == piece[key]);
            is_same && piece["data"].is_null() && text(&last["signature"]).is_empty()
        };
        let Some(Value::Object(last)) = self.details.last_mut().filter(goes_on) else {
            return self.details.push(piece.clone());
        };
        for (key, value) in piece.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match (key.as_str(), last.get_mut(key)) {
                ("text" | "summary", Some(Value::String(sofar))) => sofar.push_str(text(value)),
                _ => _ = last.insert(key.clone(), value.clone()),
            }
        }
    }
}

impl Reader for Reading {
    fn take(&mut self, event: Value) -> Result<(), Fault> {
        let choice = &event["choices"][0];
        let delta = &choice["delta"];
        self.text.extend([text(&delta["content"]), text(&delta["refusal"])]);
        self.refused |= !text(&delta["refusal"]).is_empty();
        if let Some(field) = REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty()) {
            self.reasoning.get_or_insert((field, String::new())).1 += text(&delta[field]);
        }
        for piece in list(&delta[DETAILS]) {
            self.take_detail(piece);
        }
        for call in list(&delta["tool_calls"]) {
            self.take_call(call);
        }
        // Moonshot puts the usage in the choice.
        let counted = |usage| tokens(usage, &["prompt_tokens", "completion_tokens"]);
        self.tokens = counted(&event["usage"]).or(counted(&choice["usage"])).or(self.tokens);
        self.stop = match text(&choice["finish_reason"]) {
            "" => self.stop,
            "length" => Some(Stop::CutOff),
            "content_filter" => Some(Stop::Refused),
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                return Err(Fault::passing(format!("the server ended the model's reply with `{reason}`")));
            }
            _ => Some(if self.refused { Stop::Refused } else { Stop::Finished }),
        };
        Ok(())
    }

    fn stop(&self) -> Option<Stop> {
        self.stop
    }

    fn into_reply(self) -> Reply {
        let reasoning = self.reasoning.map(|(field, text)| Part::Reasoning { text, native: field.into() });
        let details = Some(self.details).filter(|details| !details.is_empty());
        let details = details.map(|details| Part::Reasoning { text: String::new(), native: details.into() });
        let text = Part::Text { text: self.text, phase: None };
        let calls = self.calls.into_iter().map(|(_, call)| Part::Call(call));
        let parts = reasoning.into_iter().chain(details).chain([text]).chain(calls).collect();
        Reply { parts, tokens: self.tokens }
    }
}
