use agentflow_crds::{Dialect, PipelineSpec, Price, Provider};
use serde_json::{Value, json};

use super::meters::stream;
use crate::{Meter, Rejection, Tariff, Upstream, price_of};

const AZURE: &str = "own.openai.azure.com";

fn at(host: &str) -> Upstream {
    Upstream::new(&format!("https://{host}"), Dialect::Chat, None, &Provider::default()).unwrap()
}

fn listed() -> Price {
    price_of(&PipelineSpec::default(), "claude-sonnet-4-5").unwrap()
}

/// For a million tokens of input, which are listed at $3, with `more` in the reply's usage.
fn charge(price: Price, host: &str, tier: &str, mut more: Value) -> String {
    (more["input_tokens"], more["output_tokens"]) = (1_000_000.into(), 0.into());
    let mut meter = Meter::new(Dialect::Responses, false, false);
    meter.feed(json!({"usage": more, "service_tier": tier}).to_string().as_bytes());
    meter.end();
    let usd = Tariff::new(price, &at(host)).charge(&meter.receipt().unwrap()).usd;
    usd.map_or("unknown".into(), |usd| usd.to_string())
}

#[test]
fn what_an_account_adds_to_a_list_price_is_charged() {
    let own_key = json!({"cost": 0.25, "is_byok": true, "cost_details": {"upstream_inference_cost": 5}});
    for (host, tier, more, expected) in [
        ("api.openai.com", "default", json!({}), "$3"),
        ("eu.api.openai.com", "default", json!({}), "$3.30"),
        ("api.anthropic.com", "", json!({"inference_geo": "global"}), "$3"),
        ("api.anthropic.com", "", json!({"inference_geo": "us"}), "$3.30"),
        ("proxy", "priority", json!({}), "unknown"),
        ("router", "priority", json!({"cost": 6, "is_byok": false}), "$6"),
        ("router", "", json!({"cost": 1, "is_byok": false}), "$3"),
        ("router", "", own_key, "$5.25"),
        ("proxy", "", json!({"cost": 900}), "$3"),
    ] {
        assert_eq!(charge(listed(), host, tier, more.clone()), expected, "{host} {tier} {more}");
    }
    let own = Price { model: "own".into(), ..listed() };
    assert_eq!(charge(own, "eu.api.openai.com", "priority", json!({"inference_geo": "us"})), "$3");
    let dearest = |host| Tariff::new(listed(), &at(host)).dearest.rates.output_per_mtok.to_string();
    assert_eq!(["api.anthropic.com", "eu.api.openai.com", "proxy"].map(dearest), ["$16.50", "$16.50", "$15"]);
}

#[test]
fn an_error_is_free_only_if_the_provider_did_no_work() {
    for (host, status, body, expected) in [
        ("any", 429, "slow down", Rejection::Busy),
        ("any", 429, "exceeded_current_quota_error", Rejection::Lasting),
        ("any", 429, "enforced_spend_limit_reached", Rejection::Lasting),
        ("any", 400, "context_length_exceeded", Rejection::Unserved),
        (AZURE, 400, "context_length_exceeded", Rejection::MaybeServed),
        ("any", 400, "content_filter", Rejection::MaybeServed),
        ("any", 408, "", Rejection::MaybeServed),
        ("any", 500, "", Rejection::MaybeServed),
    ] {
        assert_eq!(Rejection::of(status.try_into().unwrap(), body.as_bytes(), &at(host)), expected, "{body}");
    }
}

#[test]
fn a_stream_is_free_if_it_only_turns_the_call_away() {
    let event = |kind: &str| json!({"type": kind});
    let failed = |code: &str| json!({"type": "response.failed", "response": {"error": {"code": code}}});
    let overloaded = || json!({"type": "error", "error": {"type": "overloaded_error"}});
    for (events, is_free) in [
        (vec![event("ping"), overloaded()], true),
        (vec![event("message_start"), overloaded()], false),
        (vec![event("response.created"), event("response.in_progress"), failed("rate_limit_exceeded")], true),
        (vec![json!({"type": "error", "code": "slow_down"}), failed("slow_down")], true),
        (vec![event("response.output_item.added"), failed("rate_limit_exceeded")], false),
        (vec![failed("server_error")], false),
        (vec![json!({"error": {"code": 429}, "choices": [{"finish_reason": "error"}]})], true),
        (vec![json!({"error": {"code": 502}})], false),
    ] {
        let mut meter = Meter::new(Dialect::Responses, true, false);
        meter.feed(stream(&events, "").as_bytes());
        let rejection = meter.lone_error().map(|error| Rejection::of_event(error, &at("any")));
        assert_eq!(rejection.is_some_and(Rejection::is_free), is_free, "{events:?}");
    }
}
