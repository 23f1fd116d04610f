//! Caps, spend and keys.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::{pipeline, spender};
use crate::biller::amounts;
use crate::model_server::{Gate, ModelServer, Reply, TOKENS_PER_CALL};
use crate::support::{Lab, assert_has, eventually, gate};

/// What a call with the usual usage costs at the prices of [`spec`].
pub(crate) const NANOS_PER_CALL: u64 = 10_000_000;

/// Python that calls the gateway. `call` gives the status and an error's message.
pub(crate) const CALLER: &str = "
import json, os, urllib.error, urllib.request
def send(path='/chat/completions', key=None, **more):
    body = json.dumps(dict(dict(model='m', messages=[]), **more)).encode()
    headers = dict(Authorization='Bearer ' + (key or os.environ['OPENAI_API_KEY']))
    return urllib.request.urlopen(urllib.request.Request(os.environ['OPENAI_BASE_URL'] + path, body, headers))
def call(**more):
    try:
        return 200, send(**more).read() and ''
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)['error']['message']
    except Exception as error:
        return 0, repr(error)
";

/// Nodes that call `server`, where only output costs anything.
pub(crate) fn spec(server: &ModelServer, budget: &Value, nodes: &Value) -> Value {
    let price = json!({"model": "m", "inputPerMtok": 0, "outputPerMtok": 500, "maxOutputTokens": 40});
    let defaults = json!({"model": "m", "provider": {"baseUrl": format!("{}/v1", server.origin)}});
    json!({"budget": budget, "pricing": [price], "nodeDefaults": defaults, "nodes": nodes})
}

fn searching(turn: usize) -> Reply {
    Reply::Tool("glob", json!({"pattern": format!("*.{turn}")}))
}

pub(crate) fn spend_shows_live_and_stops_at_the_cap_and_a_raised_cap_continues(lab: &Lab) {
    let pause = Gate::default();
    let held = pause.clone();
    let server = ModelServer::start_for(lab, move |request| match request.turn() {
        2 => searching(2).held(&held),
        9 => Reply::Text("reviewed".into()),
        turn => searching(turn),
    });
    let nodes = json!([
        {"id": "first", "prompt": "true"},
        {"id": "review", "agent": "builtin", "prompt": "Review.", "dependsOn": ["first"], "retries": 3},
        {"id": "report", "prompt": "echo {{ nodes.review.output }}", "dependsOn": ["review"]},
    ]);
    lab.start(spec(&server, &json!({"usd": 0.055}), &nodes));
    lab.status_when("two calls to show", |status| status["spend"]["tokens"] == 2 * TOKENS_PER_CALL);
    assert_has(&lab.verb("get pipelines"), &["Running", "$0.02/$0.055"]);
    if lab.tenant.is_some() {
        assert_has(&lab.kubectl("get pipelines"), &["$0.02/$0.055"]);
    }
    pause.open();
    let hint = format!("{} budget pipeline/test --usd", lab.mode());
    let message = "the budget of $0.055 is reached: $0.04 spent, and the next call may take $0.02";
    lab.try_verb("wait pipeline/test").expect(1).says(&[message, "by API key", &hint]);
    let stopped = lab.status();
    assert_eq!((&stopped["reason"], &stopped["auth"]), (&json!("BudgetExhausted"), &json!(["api_key"])));

    // Lowering it, like applying it again, starts nothing.
    lab.start(spec(&server, &json!({"usd": 0.05}), &nodes));
    lab.try_verb("wait pipeline/test").expect(1);
    assert_eq!(lab.nodes()["review"]["attempts"], 1);
    lab.start(spec(&server, &json!({"usd": 0.08}), &nodes));
    lab.try_verb("wait pipeline/test").expect(1).says(&["the budget of $0.08 is reached: $0.07 spent"]);
    assert_has(&lab.verb("budget pipeline/test --usd 1 --wait"), &["has a budget of $1\n", "reviewed"]);

    let (status, nodes) = (lab.status(), lab.nodes());
    assert_eq!((&status["run"], &nodes["first"]["attempts"]), (&stopped["run"], &json!(1)));
    assert_eq!(server.take_requests().len(), 10, "no answered call is made again");
    assert_eq!(amounts(&status["spend"]), (10 * NANOS_PER_CALL, 10 * TOKENS_PER_CALL));
    assert_eq!(lab.unit_in("Completed", "review")["status"]["spend"], status["spend"]);
}

pub(crate) fn a_lost_attempt_keeps_its_spend_and_its_call_in_flight_is_charged(lab: &Lab) {
    let (never, calls) = (Gate::default(), AtomicUsize::new(0));
    let held = never.clone();
    let server = ModelServer::start_for(lab, move |_| match calls.fetch_add(1, SeqCst) {
        1 => Reply::Text("never".into()).held(&held),
        _ => Reply::Text("paid".into()),
    });
    let prompt = format!("{CALLER}\nprint(os.getppid())\ncall()\ncall(max_tokens=40)");
    lab.start(spec(&server, &json!({"usd": 1}), &json!([{"id": "a", "agent": "python", "prompt": prompt}])));
    eventually("the second call", || never.waiting() == 1);
    lab.lose_worker_of("a");
    let unit = lab.unit_in("Failed", "a")["status"].take();
    assert_eq!((&unit["reason"], amounts(&unit["spend"]).0), (&json!("Lost"), 3 * NANOS_PER_CALL));
    eventually("the provider to be hung up on", || never.waiting() == 0);

    lab.try_verb("wait pipeline/test").expect(1);
    lab.verb("retry pipeline/test --wait");
    assert_eq!(amounts(&lab.status()["spend"]).0, 5 * NANOS_PER_CALL);
}

pub(crate) fn a_key_reaches_only_the_provider_and_a_token_dies_with_its_attempt(lab: &Lab) {
    const KEY: &str = "the-real-key-of-the-provider";
    let server = ModelServer::start_for(lab, |request| match request.body["user"].as_str() {
        Some(_) => Reply::Status(401, "the key the-real-key-of-the-provider is wrong"),
        None => Reply::Text("fine".into()),
    });
    let data = json!({"MODEL_KEY": format!("{KEY}\n"), "OPENAI_API_KEY": KEY, "OTHER": "kept"});
    lab.store_secret("keys", &data);
    let calls = format!(
        "{CALLER}\nassert call()[0] == 200\nopen('token', 'w').write(os.environ['OPENAI_API_KEY'])\nprint(*call(user='u'))"
    );
    let late = format!("{CALLER}\nprint(*call(key=open('token').read()))");
    let looks = "env; tr '\\0' '\\n' < /proc/$PPID/environ; true";
    let nodes = json!([
        {"id": "calls", "agent": "python", "prompt": calls},
        {"id": "late", "agent": "python", "prompt": late, "dependsOn": ["calls"]},
        {"id": "looks", "prompt": format!("{looks}; {}", gate("go")), "dependsOn": ["late"]},
    ]);
    let mut spec = lab.here(spec(&server, &json!({}), &nodes));
    spec["nodeDefaults"]["provider"]["apiKeyEnv"] = "MODEL_KEY".into();
    spec["nodeDefaults"]["envFrom"] = json!([{"secretRef": {"name": "keys"}}]);
    lab.write("test.json", pipeline("test", spec).to_string());
    let applied =
        lab.verb_command("apply -f test.json").envs([("ANTHROPIC_API_KEY", KEY), ("A_COPY", KEY)]).output();
    assert!(applied.unwrap().status.success());
    lab.first_line_of("looks");
    let pods = lab.tenant.as_ref().map(|_| lab.kubectl("get pods -o json")).unwrap_or_default();
    lab.write("go", "");

    let nodes = lab.completed_nodes();
    assert_eq!(nodes["calls"]["output"], "401 the key [key] is wrong");
    assert_eq!(nodes["late"]["output"], "401 this token belongs to no running attempt");
    assert_has(nodes["looks"]["output"].as_str().unwrap(), &["OTHER=kept"]);
    assert!(!format!("{nodes}{pods}").contains(KEY) && !pods.contains(r#""keys""#), "{nodes}");
    let sent: Vec<_> =
        server.take_requests().iter().map(|it| it.header("authorization").unwrap().to_owned()).collect();
    assert_eq!(sent, [format!("Bearer {KEY}"), format!("Bearer {KEY}")]);
}

pub(crate) fn a_nodes_cap_stops_only_that_node(lab: &Lab) {
    let server = ModelServer::start_for(lab, |request| match request.turn() {
        4 => Reply::Text("done".into()),
        turn => searching(turn),
    });
    let with_cap = |usd: f64| {
        let nodes = json!([
            {"id": "capped", "agent": "builtin", "prompt": "Go.", "fanout": {"count": 2}, "budget": {"usd": usd}},
            {"id": "free", "agent": "builtin", "prompt": "Go."},
        ]);
        spec(&server, &json!({}), &nodes)
    };
    lab.start(with_cap(0.03));
    lab.try_verb("wait pipeline/test")
        .expect(1)
        .says(&["the node's budget of $0.03 is reached: $0.02 spent"]);
    let (stopped, nodes) = (lab.status(), lab.nodes());
    assert_eq!((&stopped["reason"], &nodes["free"]["output"]), (&json!("BudgetExhausted"), &json!("done")));
    assert_eq!(amounts(&nodes["capped_1"]["spend"]).0, 2 * NANOS_PER_CALL);

    lab.start(with_cap(0.06));
    assert_eq!(lab.completed_nodes()["free"]["attempts"], 1);
    let status = lab.status();
    assert_eq!((&status["run"], amounts(&status["spend"]).0), (&stopped["run"], 15 * NANOS_PER_CALL));
}

pub(crate) fn time_is_capped_for_a_run_and_for_a_node(lab: &Lab) {
    let with_caps = |run: &str, node: &str| {
        let nodes = json!([
            {"id": "slow", "prompt": gate("go"), "retries": 5, "budget": {"wallClock": node}},
            {"id": "next", "prompt": "echo done", "dependsOn": ["slow"]},
        ]);
        json!({"budget": {"wallClock": run}, "nodes": nodes})
    };
    lab.start_here(with_caps("1h", "1s"));
    lab.try_verb("wait pipeline/test")
        .expect(1)
        .says(&["slow failed (BudgetExhausted): ran out of `budget.wallClock`"]);
    lab.start_here(with_caps("1h", "1h"));
    eventually("the second attempt", || lab.nodes()["slow"]["attempts"] == 2);
    lab.start_here(with_caps("1s", "1h"));
    lab.try_verb("wait pipeline/test").expect(1).says(&["the budget of 1s is used up"]);
    assert_eq!(lab.status()["reason"], "BudgetExhausted");
    lab.write("go", "");
    assert_has(&lab.verb("budget pipeline/test --wall-clock 1h --wait"), &["done"]);
}

pub(crate) fn a_subscription_is_named_and_refused_under_a_cap_unless_accepted(lab: &Lab) {
    let with_budget = |budget: Value| {
        let mut nodes = ["a", "b", "c"].map(|id| spender(lab, id));
        (nodes[1]["dependsOn"], nodes[2]["dependsOn"]) = (json!(["a"]), json!(["b"]));
        let nodes: Vec<_> = [json!({"id": "script", "prompt": "true"})].into_iter().chain(nodes).collect();
        json!({"budget": budget, "nodeDefaults": {"model": "claude-sonnet-4-5"}, "nodes": nodes})
    };
    lab.start_here(with_budget(json!({"usd": 0.4})));
    lab.try_verb("wait pipeline/test")
        .says(&["a: claude would run on a subscription login", "allowSubscription"]);
    assert_eq!(
        (&lab.status()["reason"], &lab.nodes()["script"]["attempts"]),
        (&json!("BudgetUnenforceable"), &json!(0))
    );

    lab.start_here(with_budget(json!({"usd": 0.4, "allowSubscription": true})));
    lab.try_verb("wait pipeline/test").expect(1).says(&["the budget of $0.40 is reached: $0.50 spent"]);
    lab.start_here(with_budget(json!({})));
    assert_eq!(lab.completed_nodes()["c"]["auth"], "subscription");
    let status = lab.status();
    assert_eq!(
        (&status["auth"], &status["spendSummary"]),
        (&json!(["subscription"]), &json!("$0.75 (subscription)"))
    );
}
