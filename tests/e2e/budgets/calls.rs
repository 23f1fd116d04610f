//! What the gateway does with one call.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use agentflow_crds::Usage;
use serde_json::{Value, json};

use crate::biller::amounts;
use crate::conformance::budgets::{CALLER, spec};
use crate::conformance::{pipeline, spender};
use crate::model_server::{Gate, ModelServer, Reply};
use crate::support::{Done, Lab, assert_has, eventually};

fn script(server: &ModelServer, budget: &Value, code: &str) -> Value {
    spec(server, budget, &json!([{"id": "a", "agent": "python", "prompt": format!("{CALLER}\n{code}")}]))
}

fn run(spec: Value) -> Value {
    Lab::new().run(&pipeline("test", spec))
}

#[test]
fn what_no_cap_can_bound_is_refused_before_it_reaches_the_provider() {
    let server = ModelServer::answering("fine");
    let code = "
for more in [dict(tools=[dict(type='web_search')]), dict(previous_response_id='r'), dict(model='other'),
             dict(service_tier='priority'), dict(max_tokens=-1), dict(path='/embeddings')]:
    print(*call(**more))";
    let result = run(script(&server, &json!({"usd": 1}), code));
    let causes = [
        "402 the tool `web_search` has the provider do work",
        "402 the call refers to files or stored context",
        "402 a dollar cap needs the price of `other`",
        "402 `service_tier` changes the prices",
        "400 `max_tokens` must be a whole number",
        "404 the gateway cannot meter POST /v1/embeddings",
    ];
    assert_has(result["nodes"]["a"]["output"].as_str().unwrap(), &causes);
    assert_eq!((server.take_requests().len(), amounts(&result["spend"])), (0, (0, 0)));

    let uncapped = run(script(&server, &json!({}), "call(tools=[dict(type='web_search')])"));
    assert_eq!(uncapped["spend"], json!({"usd": null, "tokens": 120}));
    assert!(server.take_requests()[0].body["max_tokens"].is_null());
}

#[test]
fn a_call_is_charged_its_reservation_unless_it_was_turned_away_or_told_its_usage() {
    let charge = |reply: fn() -> Reply| {
        let server = ModelServer::start(move |_| reply());
        let result = run(script(&server, &json!({"tokens": 9000}), "call(max_tokens=1000, stream=True)"));
        amounts(&result["spend"]).1
    };
    assert_eq!(charge(|| Reply::Text("hi".into())), 120);
    assert_eq!(charge(|| Reply::Status(401, "wrong key")), 0);
    assert_eq!(charge(|| Reply::Status(307, "moved").header("location", "/v1/chat/completions")), 0);
    let unknown: [fn() -> Reply; 3] = [
        || Reply::Status(504, "gave up"),
        || Reply::Text("hi".into()).cut_after(1),
        || Reply::Text("hi".into()).using(Usage::default()),
    ];
    for reply in unknown {
        assert!((1300..1500).contains(&charge(reply)));
    }
}

#[test]
fn a_call_with_stale_thinking_goes_again_and_one_that_never_fits_does_not() {
    let server = ModelServer::start(|request| match request.body["thinking"]["block_binding"].is_null() {
        _ if request.mentions("large") => Reply::Status(429, "Request too large for m on tokens per min"),
        true => Reply::Error("Invalid `signature`. The block is bound to a different conversation."),
        false => Reply::Text("fine".into()),
    });
    let code = "print(call(path='/messages')[0], call(messages=['large'])[0])";
    let result = run(script(&server, &json!({"tokens": 9000}), code));
    assert_eq!((&result["nodes"]["a"]["output"], amounts(&result["spend"]).1), (&json!("200 429"), 120));
    let [_, again, _] = &server.take_requests()[..] else { panic!("{result}") };
    assert_eq!(again.header("anthropic-beta"), Some("thinking-binding-controls-2026-08-01"));
}

#[test]
fn an_answer_may_hold_the_words_of_a_header() {
    let server = ModelServer::answering("ask engineering");
    let mut spec = spec(&server, &json!({}), &json!([{"id": "a", "agent": "builtin", "prompt": "Who?"}]));
    let provider = &mut spec["nodeDefaults"]["provider"];
    (provider["headers"], provider["wireApi"]) = (json!({"X-Team": "engineering"}), json!("responses"));
    assert_eq!(run(spec)["nodes"]["a"]["output"], "ask engineering");
}

#[test]
fn a_limit_is_lowered_only_after_waiting_and_an_answer_that_it_cuts_short_fails() {
    let (gate, calls) = (Gate::default(), AtomicUsize::new(0));
    let held = gate.clone();
    let server = ModelServer::start(move |request| {
        let output =
            if calls.fetch_add(1, SeqCst) < 2 { 2000 } else { request.body["max_tokens"].as_u64().unwrap() };
        Reply::Text("so far".into()).using(Usage { input: 10, output, ..Usage::default() }).held(&held)
    });
    let mut spec = script(&server, &json!({"tokens": 7000}), "print(call(max_tokens=4000))");
    spec["nodes"][0]["fanout"] = json!({"count": 3});
    let lab = Lab::new();
    lab.start(spec);
    lab.status_when("all to be at work", |status| status["units"]["running"] == 3 && gate.waiting() == 1);
    gate.open();
    lab.try_verb("wait pipeline/test").expect(1).says(&["an answer was cut short to fit the budget"]);
    let limits: Vec<_> =
        server.take_requests().iter().map(|it| it.body["max_tokens"].as_u64().unwrap()).collect();
    assert!(matches!(limits[..], [4000, 4000, 2500..2980]), "{limits:?}");
    assert_eq!(lab.status()["units"]["failed"], 1);
}

#[test]
fn a_stream_reaches_its_caller_while_the_provider_is_still_writing() {
    let gate = Gate::default();
    let paused = gate.clone();
    let server = ModelServer::start(move |_| Reply::Text("early".into()).paused_after(1, &paused));
    let lab = Lab::new();
    lab.start(script(
        &server,
        &json!({"usd": 1}),
        "for line in send(stream=True): print(line.decode().strip())",
    ));
    assert!(lab.first_line_of("a").starts_with("data: {"));
    gate.open();
    let shown = lab.completed_nodes()["a"]["output"].take();
    assert!(
        shown.as_str().is_some_and(|it| it.contains("[DONE]") && !it.contains("prompt_tokens")),
        "{shown}"
    );
    assert_eq!(lab.status()["spend"]["tokens"], 120);
}

#[test]
fn a_fan_out_of_128_meets_a_rate_limit_by_waiting() {
    // Of every 40 calls, it serves the first 16.
    let calls = AtomicUsize::new(0);
    let server = ModelServer::start(move |_| match calls.fetch_add(1, SeqCst) % 40 {
        ..16 => Reply::Text("done".into()),
        _ => Reply::Status(429, "slow down").header("retry-after-ms", "20"),
    });
    // It has no retries of its own.
    let prompt = format!(
        "{CALLER}\nfrom concurrent.futures import ThreadPoolExecutor as Pool\nprint(set(Pool(128).map(lambda _: call()[0], range(128))))"
    );
    let result =
        run(spec(&server, &json!({"usd": 100}), &json!([{"id": "a", "agent": "python", "prompt": prompt}])));
    assert_eq!(
        (&result["nodes"]["a"]["output"], &result["spend"]["tokens"]),
        (&json!("{200}"), &json!(128 * 120))
    );
    assert!(server.take_requests().len() > 256);
}

#[test]
fn a_provider_has_no_more_calls_at_once_than_its_limit_across_runs() {
    let (lab, gate) = (Lab::new(), Gate::default());
    let held = gate.clone();
    let server = ModelServer::start(move |_| Reply::Text("done".into()).held(&held));
    let mut spec = spec(
        &server,
        &json!({}),
        &json!([{"id": "a", "agent": "builtin", "prompt": "Go.", "fanout": {"count": 4}}]),
    );
    spec["nodeDefaults"]["provider"]["maxConcurrentCalls"] = 3.into();
    for name in ["one", "two"] {
        lab.write("test.json", pipeline(name, spec.clone()).to_string());
        lab.verb("apply -f test.json");
        eventually("all to be at work", || {
            lab.get(&format!("pipeline/{name}"))["status"]["units"]["running"] == 4
        });
    }
    eventually("three calls", || gate.waiting() >= 3);
    assert_eq!(server.take_requests().len(), 3);
    gate.open();
    lab.verb("wait pipeline/one pipeline/two");
}

#[test]
fn an_unpriced_model_is_refused_under_a_dollar_cap_with_the_entry_to_add() {
    let lab = Lab::new();
    let nodes = json!([
        {"id": "a", "agent": "builtin", "model": "new-model", "provider": {"name": "openai"}},
        {"id": "b", "agent": "claude", "model": "sonnet"},
        {"id": "c", "agent": "codex", "auth": "subscription"},
    ]);
    let nodes: Vec<_> = nodes
        .as_array()
        .unwrap()
        .iter()
        .cloned()
        .map(|mut it| {
            it["prompt"] = "Go.".into();
            it
        })
        .collect();
    lab.write("test.json", pipeline("test", json!({"budget": {"usd": 1}, "nodes": nodes})).to_string());
    lab.try_verb("apply -f test.json").expect(2).says(&[
        r"nodes[0].model: a dollar cap needs the price of `new-model`",
        r#"pricing: [{model: "new-model", inputPerMtok: "#,
        "nodes[1].model: a dollar cap needs the model's full name",
        "nodes[2].auth: codex would run on a subscription login",
    ]);
}

#[test]
fn a_lost_or_damaged_ledger_never_reads_as_nothing_spent_and_a_torn_line_is_charged() {
    let (lab, server) = (Lab::new(), ModelServer::answering("fine"));
    lab.start(script(&server, &json!({"tokens": 9000}), "call(max_tokens=1000); exit(1)"));
    lab.try_verb("wait pipeline/test").expect(1);
    let path = lab.stored_files().into_iter().find(|path| path.ends_with("ledger.jsonl")).unwrap();
    let text = fs::read_to_string(&path).unwrap();
    lab.change_host();
    fs::write(&path, &text[..text.len() - 9]).unwrap();
    lab.try_verb("retry pipeline/test --wait").expect(1);
    assert!((1400..1600).contains(&amounts(&lab.status()["spend"]).1));

    lab.change_host();
    fs::remove_file(&path).unwrap();
    lab.try_verb("retry pipeline/test --wait").expect(1).says(&["ledger.jsonl"]);
    assert_eq!((&lab.status()["reason"], server.take_requests().len()), (&json!("StateLost"), 2));
}

#[test]
fn an_edit_that_queues_another_run_can_lower_the_cap_of_this_one_but_not_lift_it() {
    let (lab, server) = (Lab::new(), ModelServer::answering("fine"));
    let code = "import time\nwhile not os.path.exists('go'): time.sleep(0.02)\nwhile call(max_tokens=100)[0] == 200: pass";
    lab.start(script(&server, &json!({"tokens": 9000}), code));
    lab.unit_in("Running", "a");
    for budget in [json!({"tokens": 2000}), json!({})] {
        lab.start(script(&server, &budget, "print('next')"));
        let generation = lab.get("pipeline/test")["metadata"]["generation"].take();
        lab.status_when("the edit to be seen", |status| status["observedGeneration"] == generation);
    }
    lab.write("go", "");
    assert_eq!(lab.completed_nodes()["a"]["output"], "next");
    assert!((12..=16).contains(&server.take_requests().len()));
}

#[test]
fn a_provider_gets_its_headers_and_no_key_but_the_one_that_is_named() {
    let (lab, server) = (Lab::new(), ModelServer::answering("fine"));
    let node =
        |id, provider: Value| json!({"id": id, "agent": "builtin", "prompt": "Go.", "provider": provider});
    let nodes = json!([
        node("keyless", json!({"headers": {"X-Team": "billing"}})),
        node("missing", json!({"apiKeyEnv": "UNSET"}))
    ]);
    lab.write("test.json", pipeline("test", spec(&server, &json!({}), &nodes)).to_string());
    let done: Done = lab
        .verb_command("apply -f test.json --wait")
        .env("OPENAI_API_KEY", "a-stray-key")
        .output()
        .unwrap()
        .into();
    done.expect(1).says(&["missing failed (LaunchFailed): the provider's key is missing: set UNSET"]);
    let [request] = &server.take_requests()[..] else { panic!("there is not one call") };
    assert_eq!((request.header("x-team"), request.header("authorization")), (Some("billing"), None));
}

#[test]
fn a_key_that_the_provider_refuses_is_not_tried_again() {
    let server = ModelServer::start(|_| Reply::Status(401, "no such key"));
    let result = run(spec(
        &server,
        &json!({}),
        &json!([{"id": "a", "agent": "builtin", "prompt": "Go.", "retries": 3}]),
    ));
    assert_eq!((&result["nodes"]["a"]["reason"], server.take_requests().len()), (&json!("Unauthorized"), 1));
}

#[test]
fn a_lowered_cap_holds_back_the_calls_that_wait_in_line() {
    let (lab, gate) = (Lab::new(), Gate::default());
    let held = gate.clone();
    let server = ModelServer::start(move |_| Reply::Text("done".into()).held(&held));
    let mut spec = spec(
        &server,
        &json!({"usd": 9}),
        &json!([{"id": "a", "agent": "builtin", "prompt": "Go.", "fanout": {"count": 12}}]),
    );
    (spec["concurrency"], spec["nodeDefaults"]["provider"]["maxConcurrentCalls"]) = (12.into(), 1.into());
    lab.start(spec);
    lab.status_when("all to be in line", |status| status["units"]["running"] == 12 && gate.waiting() == 1);
    lab.verb("budget pipeline/test --usd 0.04");
    lab.status_when("the new cap", |status| status["spendSummary"] == "$0.00/$0.04");
    gate.open();
    lab.try_verb("wait pipeline/test").expect(1);
    assert_eq!(server.count(), 3);
}

#[test]
fn a_provider_that_breaks_a_calls_bounds_fails_the_run_and_what_is_assumed_is_named() {
    let server = ModelServer::start(|_| {
        Reply::Text("long".into()).using(Usage { input: 9, output: 50_000, ..Usage::default() })
    });
    let result = run(script(&server, &json!({"tokens": 9000}), "call(max_tokens=50)"));
    assert_has(result["message"].as_str().unwrap(), &["the provider reports more than"]);

    let (lab, server) = (Lab::new(), ModelServer::start(|_| Reply::Status(500, "on fire")));
    lab.start(script(&server, &json!({"usd": 0.05}), "while call(max_tokens=40)[0] == 500: pass"));
    lab.try_verb("wait pipeline/test")
        .expect(1)
        .says(&["$0.04 is assumed for calls that reported no usage", "500 on fire"]);
    assert_eq!(lab.status()["assumedSpend"]["usd"], 0.04);
}

#[test]
fn no_key_gets_out_through_an_error_in_a_good_reply_a_template_or_the_targets_shell() {
    const KEY: &str = "a-long-and-real-key-of-the-provider";
    let server = ModelServer::start(|_| {
        Reply::Raw(200, json!({"error": {"message": format!("bad {KEY} header-secret")}}))
    });
    let lab = Lab::new();
    fs::write(lab.user_home().join(".bash_profile"), format!("export MODEL_KEY={KEY} KIMI_API_KEY={KEY}"))
        .unwrap();
    let shows = lab.write("shows", "#!/bin/sh\nenv\n");
    fs::set_permissions(shows, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let nodes = json!([
        {"id": "error", "agent": "python", "prompt": format!("{CALLER}\nprint(send().read())")},
        {"id": "template", "prompt": "echo {{ pipeline | tojson }}"},
        {"id": "shell", "agent": "claude", "executable": "./shows", "capture": "trace", "prompt": "Go.", "target": {"shell": "bash", "shellLogin": true}},
    ]);
    let mut spec = spec(&server, &json!({}), &nodes);
    spec["nodeDefaults"]["provider"]["apiKeyEnv"] = "MODEL_KEY".into();
    spec["nodeDefaults"]["provider"]["headers"] = json!({"X-Key": "header-secret"});
    spec["nodeDefaults"]["env"] = json!({"MODEL_KEY": KEY});
    let nodes = lab.run(&pipeline("test", spec))["nodes"].to_string();
    assert_has(&nodes, &["bad [key] [key]", "[hidden]", "ANTHROPIC_API_KEY=agentflow-"]);
    assert!(!nodes.contains(KEY) && !nodes.contains("header-secret"), "{nodes}");
}

#[test]
fn a_key_that_only_the_kimi_bootstrap_has_is_used_outside_the_gateway_and_shown_so() {
    let lab = Lab::new();
    fs::write(
        lab.user_home().join(".bash_profile"),
        "kimi() { export ANTHROPIC_API_KEY=own ANTHROPIC_BASE_URL=there; }",
    )
    .unwrap();
    let mut node = spender(&lab, "a");
    lab.write("agent", lab.read("agent") + "echo $ANTHROPIC_API_KEY $ANTHROPIC_BASE_URL > seen\n");
    (node["provider"], node["target"]) = (json!({"name": "kimi"}), json!({"bootstrap": "kimi"}));
    let result = lab.run(&pipeline("test", json!({"nodes": [node]})));
    assert_eq!((lab.read("seen").as_str(), &result["auth"]), ("own there\n", &json!(["subscription"])));
}

#[test]
fn an_agent_whose_last_answer_was_cut_off_has_not_succeeded() {
    let cut = json!({"choices": [{"finish_reason": "length"}], "usage": {"prompt_tokens": 1, "completion_tokens": 1}});
    let (lab, server) = (Lab::new(), ModelServer::start(move |_| Reply::Raw(200, cut.clone())));
    let node = spender(&lab, "a");
    lab.write("calls.py", format!("{CALLER}\nos.environ.update(OPENAI_BASE_URL=os.environ['ANTHROPIC_BASE_URL'] + '/v1')\ncall(key=os.environ['ANTHROPIC_API_KEY'], max_tokens=300)"));
    lab.write("agent", lab.read("agent") + "python3 calls.py\n");
    let result = lab.run(&pipeline("test", spec(&server, &json!({}), &json!([node]))));
    assert_eq!(result["nodes"]["a"]["message"], "its last answer was cut off by the output limit");
}
