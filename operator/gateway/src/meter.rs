//! Reads what a reply says that it used, as the reply passes.

use agentflow_crds::{Dialect, Usage};
use bytes::{Bytes, BytesMut};
use memchr::memmem;
use serde_json::{Map, Value};

use crate::{Receipt, Request};

/// A reply, or one event of a stream, that is longer than this is passed on unread.
const MAX_READ_BYTES: usize = 64 << 20;
/// An event without any of these is only text.
const WORDS: [&[u8]; 6] =
    [br#""usage""#, ERROR, br#""length""#, b"stop_reason", b"message_stop", b"response.incomplete"];
const ERROR: &[u8] = br#""error""#;
/// Events that may come before a provider has taken a call on.
const PRELUDE: [&str; 5] =
    ["keepalive", "ping", "response.created", "response.in_progress", "response.queued"];
/// OpenAI's tiers of service that cost more than the usual one.
const PREMIUM_TIERS: [&str; 3] = ["fast", "priority", "ultrafast"];

/// Follows one reply.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Meter {
    dialect: Dialect,
    streams: bool,
    hides_usage: bool,
    caches_long: bool,
    has_one_answer: bool,
    /// All of a plain reply, or the unfinished line of a stream.
    unread: BytesMut,
    /// Later counts replace earlier ones.
    counts: Map<String, Value>,
    is_final: bool,
    has_ended: bool,
    is_cut_short: bool,
    is_premium: bool,
    /// Whether it has said anything but a prelude and errors.
    has_begun: bool,
    /// The first. It is null if it cannot be read.
    error: Option<Value>,
}

impl Meter {
    /// `hides_usage` leaves out the event with the usage, for a caller that does not expect it.
    pub fn new(dialect: Dialect, streams: bool, hides_usage: bool) -> Self {
        let (unread, counts) = (BytesMut::new(), Map::new());
        Self {
            dialect,
            streams,
            hides_usage,
            caches_long: false,
            has_one_answer: true,
            unread,
            counts,
            is_final: false,
            has_ended: false,
            is_cut_short: false,
            is_premium: false,
            has_begun: false,
            error: None,
        }
    }

    /// For the reply to `request`. A server may send a whole one, which `is_json`, though asked for a stream.
    pub fn of(request: &Request, is_json: bool) -> Self {
        Self {
            caches_long: request.caches_long,
            has_one_answer: request.answers == 1,
            ..Self::new(request.dialect, request.streams && !is_json, request.hides_usage)
        }
    }

    /// Takes in the next part of the reply, and gives what to pass on: a stream's whole lines.
    pub fn feed(&mut self, chunk: &[u8]) -> Bytes {
        self.unread.extend_from_slice(chunk);
        let partial = memchr::memrchr(b'\n', chunk).filter(|_| self.streams).map(|at| chunk.len() - at - 1);
        let lines = match partial {
            Some(partial) => self.unread.split_to(self.unread.len() - partial),
            None if self.unread.len() > MAX_READ_BYTES => return self.unread.split().freeze(),
            None => return Bytes::new(),
        };
        let mut shown = BytesMut::with_capacity(lines.len());
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            if !(self.read_line(line) && self.hides_usage) {
                shown.extend_from_slice(line);
            }
        }
        shown.freeze()
    }

    /// Takes in the reply's proper end, and gives what is left to pass on.
    pub fn end(&mut self) -> Bytes {
        let rest = self.unread.split().freeze();
        if self.streams {
            self.read_line(&rest);
        } else if let Some(reply) = self.read_event(&rest) {
            self.take(&reply["usage"]);
            self.is_final = true;
        }
        self.has_ended = true;
        rest
    }

    /// Whether the reply has said its last word, after which a caller may hang up.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether the answer ran into its output limit.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// Whether the provider has reported an error, in which it may quote a key.
    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    /// The error that is all that the reply has said.
    pub fn lone_error(&self) -> Option<&Value> {
        self.error.as_ref().filter(|_| !self.has_begun && self.usage().is_none())
    }

    /// Reads what any event, or a whole reply, may tell.
    fn read_event(&mut self, text: &[u8]) -> Option<Value> {
        let Ok(event) = serde_json::from_slice::<Value>(text) else {
            self.note_unreadable(text);
            return None;
        };
        let kind = event["type"].as_str().unwrap_or_default();
        let errors = [&event, &event["response"], &event["choices"][0]].map(|part| &part["error"]);
        let error = errors.into_iter().find(|it| !it.is_null());
        match error.or((kind == "error" || event["object"] == "error").then_some(&event)) {
            Some(error) => _ = self.error.get_or_insert_with(|| error.clone()),
            None => self.has_begun |= !PRELUDE.contains(&kind),
        }
        // Only the last is the tier that served it.
        if let Some(tier) = event["service_tier"].as_str().or(event["response"]["service_tier"].as_str()) {
            self.is_premium = PREMIUM_TIERS.contains(&tier);
        }
        self.note_ending(&event);
        Some(event)
    }

    fn note_unreadable(&mut self, text: &[u8]) {
        if memmem::find(text, ERROR).is_some() {
            self.error.get_or_insert_default();
        }
    }

    fn note_ending(&mut self, event: &Value) {
        let mut reasons =
            event["choices"].as_array().into_iter().flatten().map(|choice| &choice["finish_reason"]).chain(
                [event, &event["delta"], &event["response"]]
                    .into_iter()
                    .flat_map(|it| [&it["stop_reason"], &it["incomplete_details"]["reason"]]),
            );
        self.is_cut_short |= reasons
            .any(|reason| matches!(reason.as_str(), Some("length" | "max_tokens" | "max_output_tokens")));
    }

    /// What the provider says of the whole call. A count of no input is a server's way of not knowing.
    pub fn receipt(&self) -> Option<Receipt> {
        let receipt = Receipt::read(self.dialect, &self.counts.clone().into(), self.caches_long)?;
        let is_known = self.is_final && receipt.usage.all_input() > 0;
        is_known.then_some(Receipt { is_premium: self.is_premium, ..receipt })
    }

    /// What the whole call used.
    pub fn usage(&self) -> Option<Usage> {
        self.receipt().map(|receipt| receipt.usage)
    }

    /// Returns whether the line is an event with nothing but usage.
    fn read_line(&mut self, line: &[u8]) -> bool {
        let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else {
            self.note_unreadable(line);
            return false;
        };
        if data == b"[DONE]" && self.dialect == Dialect::Chat {
            (self.is_final, self.has_ended) = (true, true);
        }
        let matters = !self.has_begun || WORDS.iter().any(|word| memmem::find(data, word).is_some());
        let Some(event) = matters.then(|| self.read_event(data)).flatten() else { return false };
        match (self.dialect, event["type"].as_str().unwrap_or_default()) {
            (Dialect::Chat, _) => return self.read_chunk(&event),
            (Dialect::Responses, "response.completed" | "response.incomplete" | "response.failed") => {
                self.take(&event["response"]["usage"]);
                (self.is_final, self.has_ended) = (true, true);
            }
            (Dialect::Messages, "message_start") => {
                self.take(&event["message"]["usage"]);
                // It is only the opening count.
                self.counts.remove("output_tokens");
            }
            (Dialect::Messages, "message_delta") => {
                self.take(&event["usage"]);
                self.is_final |= !event["delta"]["stop_reason"].is_null();
            }
            (Dialect::Messages, "message_stop") => (self.is_final, self.has_ended) = (true, true),
            _ => {}
        }
        false
    }

    fn read_chunk(&mut self, chunk: &Value) -> bool {
        let choice = &chunk["choices"][0];
        // Moonshot puts it into the choice, where it leaves out the other choices.
        let in_choice = self.has_one_answer.then_some(&choice["usage"]);
        let usage = [&chunk["usage"]].into_iter().chain(in_choice).find(|usage| usage.is_object());
        let Some(usage) = usage else { return false };
        self.take(usage);
        self.is_final = self.has_one_answer && choice["finish_reason"].is_string() || choice.is_null();
        choice.is_null() && chunk["error"].is_null()
    }

    fn take(&mut self, usage: &Value) {
        let counts = usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null());
        for (name, count) in counts {
            // Some servers repeat the input as 0 at the end.
            if *count != 0 || !self.counts.contains_key(name) {
                self.counts.insert(name.clone(), count.clone());
            }
        }
    }
}
