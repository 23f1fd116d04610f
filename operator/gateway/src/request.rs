//! Reads a model call for the most that it can use, and holds it to an output limit.

use std::collections::BTreeMap;

use agentflow_crds::{Dialect, Price};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use serde_with::{As, Map as Pairs, Same};

use crate::content::Content;
use crate::work::{description_tokens, server_work};

/// What a provider adds by itself: a chat template, and instructions for tools or a response format.
const TEMPLATE_TOKENS: u64 = 256;
const INSTRUCTION_TOKENS: u64 = 1024;
/// The largest window that a header can ask for.
const EXTENDED_WINDOW: u64 = 1_000_000;
const LEAST_OUTPUT: u64 = 256;
/// Anthropic's least budget for thinking, which must also be below the output limit.
const LEAST_THINKING: u64 = 1024;

/// Every name under which some server takes an output limit.
const LIMITS: [&str; 5] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict"];
const ANSWER_COUNTS: [&str; 3] = ["n", "best_of", "n_cmpl"];
const STORED_CONTEXT: [&str; 4] = ["previous_response_id", "conversation", "prompt", "cached_content"];
/// Fields of Messages that refer to such context only with this key.
const CONTINUATIONS: [(&str, &str); 2] = [("thread", "previous_message_id"), ("resumption", "token")];
/// These have other prices, unless they have one of [`USUAL_TIERS`].
const TIERS: [&str; 3] = ["service_tier", "speed", "inference_geo"];
const USUAL_TIERS: [&str; 6] = ["auto", "default", "flex", "global", "standard", "standard_only"];
/// Lets Anthropic be told to drop thinking that no longer fits its conversation.
const THINKING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// What the gateway changes in a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// The output limit to hold it to.
    pub limit: Option<u64>,
    /// Whether OpenAI serves the model.
    pub is_openai: bool,
    /// Whether to ask for the usual tier of service, where the call leaves that to the account.
    pub pins_tier: bool,
    /// Whether to have the provider drop thinking that it would refuse.
    pub drops_stale_thinking: bool,
}

impl Terms {
    /// What to send in place of the caller's headers.
    pub fn headers(&self, given: &[(String, String)]) -> Vec<(String, String)> {
        let mut headers = given.to_vec();
        if self.drops_stale_thinking {
            match headers.iter_mut().find(|(name, _)| name == "anthropic-beta") {
                Some((_, betas)) => betas.extend([",", THINKING_BETA]),
                None => headers.push(("anthropic-beta".into(), THINKING_BETA.into())),
            }
        }
        headers
    }
}

/// One call.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Request {
    /// The model that it asks for.
    pub model: String,
    /// The output limit that it gives.
    pub output: Option<u64>,
    /// The least output limit that it can be given.
    pub least_output: u64,
    /// How many answers it asks for.
    pub answers: u64,
    /// Whether it may write to a cache for an hour.
    pub caches_long: bool,
    /// Whether it asks for a stream.
    pub streams: bool,
    /// Whether it did not ask for the usage that the gateway does.
    pub hides_usage: bool,
    /// The field that has the provider do work that nothing bounds.
    pub server_work: Option<String>,
    /// The field that gives it other prices than the table's.
    pub other_prices: Option<&'static str>,
    pub(crate) dialect: Dialect,
    inline_input: u64,
    is_open_ended: bool,
    has_max_tokens: bool,
    names_tier: bool,
    /// The one field that limits its output, if no server could read it otherwise than we do.
    only_limit: Option<&'static str>,
    thinking: Option<u64>,
    body: Bytes,
}

/// The top of a request, with any key as often as it is given.
#[derive(Deserialize)]
struct Fields(#[serde(with = "As::<Pairs<Same, Same>>")] Vec<(String, Value)>);

impl Request {
    /// The error is for the caller.
    pub fn read(dialect: Dialect, body: Bytes) -> Result<Self, String> {
        let Fields(given) = serde_json::from_slice(&body)
            .map_err(|error| format!("the request is no JSON object: {error}"))?;
        let (count, fields) = (given.len(), Map::from_iter(given));
        let limits: Vec<_> = LIMITS.into_iter().filter(|key| fields.contains_key(*key)).collect();
        let get = |key: &str| fields.get(key).filter(|value| is_set(value));
        // Some servers ignore the case of keys, and would see a field that we do not.
        if let Some(key) = fields.keys().find(|key| key.chars().any(|c| c.is_uppercase() || !c.is_ascii())) {
            return Err(format!("the request has a field `{key}`, which is not in lower case"));
        }
        let largest = |keys: &[&str]| {
            let numbers =
                keys.iter().filter_map(|key| Some((key, fields.get(*key).filter(|it| !it.is_null())?)));
            let numbers = numbers.map(|(key, it)| it.as_u64().filter(|it| *it > 0).ok_or(key));
            let numbers = numbers.collect::<Result<Vec<_>, _>>();
            numbers
                .map(|all| all.into_iter().max())
                .map_err(|key| format!("`{key}` must be a whole number above 0"))
        };
        let content = Content::of(&fields);
        let instructs = ["tools", "functions", "response_format", "output_config", "text", "thinking"];
        let added = TEMPLATE_TOKENS
            + if instructs.into_iter().any(|key| get(key).is_some()) { INSTRUCTION_TOKENS } else { 0 }
            + content.tools.iter().copied().filter_map(description_tokens).sum::<u64>();
        let thinking = get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
        let streams = get("stream").is_some();
        let wants_usage = get("stream_options").is_some_and(|options| options["include_usage"] == true);
        let is_usual = |tier: &Value| tier.as_str().is_some_and(|tier| USUAL_TIERS.contains(&tier));
        let continues = |(key, inner): (&str, &str)| get(key).is_some_and(|it| is_set(&it[inner]));
        let is_stored = STORED_CONTEXT.into_iter().any(|key| get(key).is_some())
            || CONTINUATIONS.into_iter().any(continues);
        Ok(Self {
            model: get("model").and_then(Value::as_str).ok_or("the request names no `model`")?.into(),
            // Some servers take 0 for no limit, whichever dialect they speak.
            output: largest(&LIMITS)?,
            least_output: LEAST_OUTPUT + thinking.map_or(0, |_| LEAST_THINKING),
            answers: largest(&ANSWER_COUNTS)?.unwrap_or(1),
            caches_long: content.caches_long,
            streams,
            hides_usage: dialect == Dialect::Chat && streams && !wants_usage,
            server_work: server_work(&fields, &content),
            other_prices: TIERS.into_iter().find(|key| get(key).is_some_and(|tier| !is_usual(tier))),
            dialect,
            inline_input: (body.len() as u64).saturating_sub(content.removed) + content.added + added,
            is_open_ended: content.is_open_ended || is_stored,
            has_max_tokens: get("max_tokens").is_some(),
            names_tier: get("service_tier").is_some_and(|tier| tier != "auto"),
            only_limit: limits.first().copied().filter(|_| limits.len() == 1 && count == fields.len()),
            thinking,
            body,
        })
    }

    /// The most input tokens that it can have. What it does not hold itself is bounded by the model's window.
    pub fn input(&self, price: Option<&Price>, extends_window: bool) -> Option<u64> {
        if !self.is_open_ended {
            return Some(self.inline_input);
        }
        let window = u64::from(price?.context_window?);
        Some(self.inline_input.max(if extends_window { window.max(EXTENDED_WINDOW) } else { window }))
    }

    /// What to send: the call with its usage asked for, on these `terms`.
    pub fn body(&self, terms: Terms) -> serde_json::Result<Bytes> {
        let limit_field = self.limit_field(terms.is_openai);
        let limit =
            terms.limit.filter(|_| terms.limit != self.output || self.only_limit != Some(limit_field));
        let pins_tier = terms.pins_tier && !self.names_tier;
        if limit.is_none() && !self.hides_usage && !pins_tier && !terms.drops_stale_thinking {
            return Ok(self.body.clone());
        }
        // Only the top is rewritten, since the order of keys further down matters to models and caches.
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(&self.body)?;
        let object = |key: &str| -> Map<String, Value> {
            fields.get(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
        };
        let mut changes = Vec::from_iter(pins_tier.then(|| ("service_tier", json!("default"))));
        changes.extend(self.thinking_on(terms, object("thinking")).map(|thinking| ("thinking", thinking)));
        if self.hides_usage {
            let mut options = object("stream_options");
            options.insert("include_usage".into(), true.into());
            changes.push(("stream_options", options.into()));
        }
        if let Some(limit) = limit {
            changes.push((limit_field, limit.into()));
            fields.retain(|key, _| !LIMITS.contains(&key.as_str()));
        }
        let changes = changes.into_iter().map(|(key, value)| Ok((key, to_raw_value(&value)?)));
        let changes = changes.collect::<serde_json::Result<Vec<_>>>()?;
        let mut all: BTreeMap<&str, &RawValue> =
            fields.iter().map(|(key, value)| (key.as_str(), *value)).collect();
        all.extend(changes.iter().map(|(key, value)| (*key, &**value)));
        let mut body = Vec::with_capacity(self.body.len() + 128);
        serde_json::to_writer(&mut body, &all).map(|()| body.into())
    }

    /// Its `thinking`, if that must change.
    fn thinking_on(&self, terms: Terms, mut thinking: Map<String, Value>) -> Option<Value> {
        let is_too_low = |limit: &u64| self.thinking >= Some(*limit) && Some(*limit) != self.output;
        let lowered = terms.limit.filter(is_too_low).map(|limit| LEAST_THINKING.max(limit / 2));
        thinking.extend(lowered.map(|tokens| ("budget_tokens".into(), tokens.into())));
        if terms.drops_stale_thinking {
            // A model that has thought without being asked to does so adaptively.
            thinking.entry("type").or_insert("adaptive".into());
            thinking.insert("block_binding".into(), json!({"prefix_mismatch_behavior": "drop_block"}));
        }
        (lowered.is_some() || terms.drops_stale_thinking).then(|| thinking.into())
    }

    /// OpenAI's newer models refuse `max_tokens`, and several other servers ignore anything else.
    fn limit_field(&self, is_openai: bool) -> &'static str {
        match self.dialect {
            Dialect::Responses => "max_output_tokens",
            Dialect::Chat if is_openai && !self.has_max_tokens => "max_completion_tokens",
            Dialect::Chat | Dialect::Messages => "max_tokens",
        }
    }
}

pub(crate) fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}
