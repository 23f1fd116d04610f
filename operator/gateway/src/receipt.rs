//! What a reply's counts mean.

use agentflow_crds::{Dialect, Usage, Usd};
use serde_json::Value;

/// What a provider says of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    /// Its tokens.
    pub usage: Usage,
    /// Whether it was kept within a region.
    pub(crate) is_regional: bool,
    /// Whether it was served in a tier above the usual one.
    pub(crate) is_premium: bool,
    /// What a router says that it charged.
    pub(crate) billed: Option<Usd>,
}

impl Receipt {
    /// `counts` is a reply's `usage`. Where it does not say how long it caches, `caches_long` does.
    pub(crate) fn read(dialect: Dialect, counts: &Value, caches_long: bool) -> Option<Self> {
        let usage_of = |counts| usage_of(dialect, counts, caches_long);
        // Anthropic's totals leave out compactions, advisers and the tries of other models.
        let passes = counts["iterations"].as_array().into_iter().flatten().filter_map(usage_of);
        let (all, total) = (passes.fold(Usage::default(), plus), usage_of(counts)?);
        Some(Self {
            usage: if all.total() > total.total() { all } else { total },
            is_regional: counts["inference_geo"] == "us",
            is_premium: false,
            billed: billed(counts),
        })
    }
}

fn plus(one: Usage, other: Usage) -> Usage {
    Usage {
        input: one.input.saturating_add(other.input),
        cache_read: one.cache_read.saturating_add(other.cache_read),
        cache_write: one.cache_write.saturating_add(other.cache_write),
        cache_write_1h: one.cache_write_1h.saturating_add(other.cache_write_1h),
        output: one.output.saturating_add(other.output),
        reasoning: one.reasoning.saturating_add(other.reasoning),
    }
}

/// A `cost` is known to be dollars only beside `is_byok`. With the user's own key, it is only the router's fee.
fn billed(counts: &Value) -> Option<Usd> {
    let upstream = &counts["cost_details"]["upstream_inference_cost"];
    let elsewhere = if counts["is_byok"].as_bool()? { upstream.as_f64()? } else { 0.0 };
    (counts["cost"].as_f64()? + elsewhere).try_into().ok()
}

fn usage_of(dialect: Dialect, counts: &Value, caches_long: bool) -> Option<Usage> {
    let first = |places: &[&Value]| places.iter().find_map(|count| count.as_u64());
    let (input, output) = match dialect {
        Dialect::Chat => ("prompt_tokens", "completion_tokens"),
        Dialect::Responses | Dialect::Messages => ("input_tokens", "output_tokens"),
    };
    let (of_input, of_output) = (&counts[format!("{input}_details")], &counts[format!("{output}_details")]);
    let (mut input, output) = (counts[input].as_u64()?, counts[output].as_u64()?);
    let reasoning =
        first(&[&of_output["reasoning_tokens"], &of_output["thinking_tokens"]]).unwrap_or(0).min(output);
    let written = &counts["cache_creation_input_tokens"];
    let mut cache_write =
        first(&[written, &of_input["cache_write_tokens"], &of_input["cache_creation_tokens"]]).unwrap_or(0);
    let mut cache_read = first(&[
        &counts["cache_read_input_tokens"],
        &of_input["cached_tokens"],
        &counts["cached_tokens"],
        &counts["prompt_cache_hit_tokens"],
    ])
    .unwrap_or(0);
    let mut unlisted = 0;
    if dialect != Dialect::Messages {
        // Some servers count reasoning only in the total. Cached tokens are part of the input here.
        unlisted = counts["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input.saturating_add(output));
        cache_write = cache_write.min(input);
        cache_read = cache_read.min(input - cache_write);
        input -= cache_write + cache_read;
    }
    let long_lived = first(&[
        &counts["cache_creation"]["ephemeral_1h_input_tokens"],
        &of_input["cache_write_tokens_details"]["ttl_12h_tokens"],
    ]);
    let cache_write_1h = long_lived.or(caches_long.then_some(cache_write)).unwrap_or(0).min(cache_write);
    Some(Usage {
        input,
        cache_read,
        cache_write: cache_write - cache_write_1h,
        cache_write_1h,
        output: output - reasoning,
        reasoning: reasoning + unlisted,
    })
}
