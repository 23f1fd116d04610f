//! What triggers do that needs only one mode, or a host of its own.

use serde_json::{Value, json};

use crate::conformance::triggers::{a_restart_neither_doubles_nor_drops_what_was_accepted, gated};
use crate::conformance::{pipeline, true_conditions};
use crate::forge::{Forge, commit, pull_request, push, webhook};
use crate::git_server::GitServer;
use crate::support::{Lab, eventually};

fn second(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
}

fn await_second(second: i64) {
    eventually("the time to pass", || jiff::Timestamp::now().as_second() > second);
}

#[test]
fn a_crashed_host_neither_doubles_nor_drops_a_webhook() {
    let lab = Lab::new();
    a_restart_neither_doubles_nor_drops_what_was_accepted(&lab, || lab.crash_host());
}

/// Moves the stored time of the last tick back, as if the host had been away for so many days.
fn stay_away(lab: &Lab, days: i64) {
    lab.crash_host();
    let is_agenda = |path: &std::path::PathBuf| {
        path.to_str().unwrap().contains("/agendas/") && path.extension().unwrap() == "json"
    };
    let path = lab.stored_files().into_iter().find(is_agenda).unwrap();
    let mut agenda: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let since = jiff::Timestamp::from_second(second(&agenda["schedule"][1]) - days * 86_400).unwrap();
    agenda["schedule"][1] = since.to_string().into();
    std::fs::write(path, agenda.to_string()).unwrap();
}

#[test]
fn missed_ticks_make_one_run_or_none_and_a_restart_repeats_no_tick() {
    for (missed, expected) in [("run", &["1 Completed"][..]), ("skip", &[])] {
        let lab = Lab::new();
        // Half a day from now, so that no real tick comes.
        let hour = (jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
        let trigger = json!({"schedule": format!("0 {hour} * * *"), "missed": missed});
        lab.start(json!({"trigger": trigger, "nodes": [{"id": "a", "prompt": "echo tick >> ticks"}]}));
        lab.trigger_when("the next tick", |it| it["nextTick"].is_string());
        stay_away(&lab, 30);
        lab.trigger_when("the missed ticks", |it| it["lastTick"].is_string());
        lab.verb("wait pipeline/test");
        lab.crash_host();
        lab.verb("rerun pipeline/test --wait");
        assert_eq!(lab.read("ticks").lines().count(), expected.len() + 1, "{missed}");
        let ticks = lab.runs().into_iter().filter(|run| run["cause"] == "schedule").count();
        assert_eq!(ticks, expected.len(), "{missed}");
    }
}

#[test]
fn suspend_holds_ticks_and_webhooks_and_an_edit_starts_nothing() {
    let lab = Lab::new();
    let trigger = json!({"schedule": "@every 1s", "webhook": webhook(&lab, json!({}))});
    let mut spec = json!({"trigger": trigger, "suspend": true, "nodes": [{"id": "a", "prompt": "true"}]});
    lab.start(spec.clone());
    Forge::of(&lab, "pipeline/test").accepts(&pull_request("opened", 1, &commit(1)));
    await_second(jiff::Timestamp::now().as_second() + 2);
    let status = lab.status_when("the webhook to wait", |status| status["trigger"]["queued"] == 1);
    assert_eq!((&status["reason"], true_conditions(&status)), (&json!("Suspended"), vec!["Ready"]));
    assert!(lab.runs().is_empty());

    (spec["suspend"], spec["trigger"]["schedule"]) = (false.into(), Value::Null);
    lab.start(spec.clone());
    lab.await_runs(&["1 Completed"]);
    spec["nodes"][0]["prompt"] = "echo edited".into();
    lab.start(spec);
    lab.verb("wait pipeline/test");
    lab.await_runs(&["1 Completed"]);
    lab.verb("rerun pipeline/test --wait");
    assert_eq!(lab.runs()[1]["pullRequest"]["number"], 1);
    assert_eq!(lab.verb("output pipeline/test"), "edited\n");
}

#[test]
fn skip_and_replace_hold_for_a_whole_repository_and_stop_empties_the_queue() {
    for (overlap, expected) in
        [("skip", &["1 Running"][..]), ("replace", &["1 Superseded", "2 Running"]), ("queue", &["1 Running"])]
    {
        let lab = Lab::new();
        lab.start(gated(
            &lab,
            &json!({"webhook": webhook(&lab, json!({"events": ["push"]})), "overlap": overlap}),
        ));
        let forge = Forge::of(&lab, "pipeline/test");
        forge.accepts(&push("main", &commit(1), &commit(2)));
        lab.await_runs(&["1 Running"]);
        forge.accepts(&push("other", &commit(2), &commit(3)));
        lab.await_runs(expected);
        lab.trigger_when(overlap, |it| it["queued"] == u32::from(overlap == "queue"));
        lab.verb("stop pipeline/test");
        lab.verb("wait pipeline/test --for condition=Finished");
        let runs = lab.runs();
        assert_eq!((runs.len(), &runs.last().unwrap()["reason"]), (expected.len(), &json!("Stopped")));
    }
}

#[test]
fn stop_and_retry_of_one_run_leave_the_others_and_the_queue_alone() {
    let lab = Lab::new();
    let mut spec =
        gated(&lab, &json!({"webhook": webhook(&lab, json!({"events": ["pull_request", "push"]}))}));
    spec["inputs"]["commit"]["default"] = "none".into();
    lab.start(spec.clone());
    let forge = Forge::of(&lab, "pipeline/test");
    forge.accepts(&pull_request("opened", 1, &commit(1)));
    forge.accepts(&pull_request("opened", 2, &commit(2)));
    lab.await_runs(&["1 Running", "2 Running"]);
    lab.try_verb("retry test --run 1").expect(2).says(&["still running"]);
    assert_eq!(lab.verb("stop test --run 1"), "pipeline/test run 1 stopped\n");
    lab.await_runs(&["1 Stopped", "2 Running"]);
    lab.verb("stop test --now --run acme/ledger#2");
    lab.write(&commit(1), "");
    lab.verb("retry test --run 1 --wait");
    lab.await_runs(&["1 Completed", "2 Stopped"]);

    forge.accepts(&push("main", &commit(3), &commit(4)));
    lab.await_runs(&["1 Completed", "2 Stopped", "3 Running"]);
    forge.accepts(&push("main", &commit(4), &commit(5)));
    lab.verb("stop test --run 3");
    lab.await_runs(&["1 Completed", "2 Stopped", "3 Stopped", "4 Running"]);
    lab.try_verb("retry test --run 3").expect(1).says(&["was not continued"]);
    lab.try_verb("stop test --run 9").expect(2).says(&["has no run `9`"]);
    lab.verb("stop test --run 4");

    // The annotation still holds the retry of run 3.
    spec["trigger"] = Value::Null;
    lab.start(spec);
    lab.status_when("the trigger to be gone", |it| it["trigger"].is_null() && it["request"].is_string());
    lab.await_runs(&["1 Completed", "2 Stopped", "3 Stopped", "4 Stopped"]);
}

#[test]
fn without_a_trigger_only_the_newest_run_can_be_retried() {
    let lab = Lab::new();
    lab.start(json!({"nodes": [{"id": "a", "prompt": "test -e mended"}]}));
    lab.try_verb("wait test").expect(1);
    lab.try_verb("rerun test --wait").expect(1);
    lab.write("mended", "");
    lab.try_verb("retry test --run 1").expect(2).says(&["a later run has followed it"]);
    assert_eq!(lab.verb("stop test --run 1"), "pipeline/test run 1 has already ended\n");
    lab.verb("retry test --run 2 --wait");
}

#[test]
fn webhooks_that_arrive_out_of_order_never_take_a_lane_back() {
    let lab = Lab::new();
    let hook = webhook(&lab, json!({"events": ["push", "pull_request"]}));
    lab.start(gated(&lab, &json!({"webhook": hook, "overlap": "side_by_side"})));
    let forge = Forge::of(&lab, "pipeline/test");
    forge.accepts(&push("main", &commit(2), &commit(3)));
    lab.await_runs(&["1 Running"]);
    forge.accepts(&push("main", &commit(1), &commit(2)));
    let late = &lab.await_runs(&["1 Superseded", "2 Running"])[1];
    assert_eq!((&late["base"], &late["commit"]), (&json!(commit(1)), &json!(commit(3))));
    forge.accepts(&push("main", &commit(3), &commit(2)));
    let forced_back = &lab.await_runs(&["1 Superseded", "2 Superseded", "3 Running"])[2];
    assert_eq!((&forced_back["base"], &forced_back["commit"]), (&json!(commit(1)), &json!(commit(2))));

    let mut update = pull_request("synchronize", 1, &commit(5));
    update["before"] = commit(4).into();
    forge.accepts(&update);
    forge.ignores(&pull_request("opened", 1, &commit(4)), "a later one");
    lab.await_runs(&["1 Superseded", "2 Superseded", "3 Running", "4 Running"]);
    let mut draft = pull_request("synchronize", 1, &commit(6));
    draft["pull_request"]["draft"] = true.into();
    forge.ignores(&draft, "draft");
    lab.await_runs(&["1 Superseded", "2 Superseded", "3 Running", "4 Superseded"]);
}

#[test]
fn down_keeps_what_is_queued_and_a_rerun_that_is_put_back_starts_nothing() {
    let lab = Lab::new();
    let mut object =
        pipeline("test", gated(&lab, &json!({"webhook": webhook(&lab, json!({})), "overlap": "queue"})));
    object["metadata"]["annotations"]["agentflow.dev/rerun"] = "1".into();
    lab.write("test.json", object.to_string());
    lab.verb("apply -f test.json");
    let forge = Forge::of(&lab, "pipeline/test");
    for number in [1, 2] {
        forge.accepts(&pull_request("opened", number, &commit(number)));
    }
    lab.await_runs(&["1 Running"]);
    lab.write(&commit(2), "");
    lab.ok("local down");
    lab.await_runs(&["1 Stopped", "2 Completed"]);
    lab.verb("rerun pipeline/test --wait");
    lab.verb("apply -f test.json --wait");
    lab.await_runs(&["1 Stopped", "2 Completed", "3 Completed"]);
}

#[test]
fn an_input_in_the_ref_chooses_the_checkout_and_the_lane() {
    for listed in [false, true] {
        let lab = Lab::new();
        let server = GitServer::start(&lab);
        server.commit("old");
        server.git("branch old");
        server.commit("new");
        let repositories = listed.then(|| json!([{"url": server.public_url()}]));
        lab.start(json!({
            "trigger": {"schedule": "0 0 29 2 *", "repositories": repositories},
            "inputs": {"ref": {"default": "main"}},
            "workspace": {"git": {"url": server.public_url(), "ref": "{{ inputs.ref }}"}},
            "nodes": [{"id": "a", "prompt": "cat src/version"}],
        }));
        lab.verb("rerun pipeline/test --wait");
        lab.verb("rerun pipeline/test --input ref=old --wait");
        assert_eq!(lab.verb("output pipeline/test --run public@main"), "new\n");
        assert_eq!(lab.verb("output pipeline/test --run public@old"), "old\n");
    }
}

#[test]
fn a_trigger_can_be_added_and_taken_away_and_history_is_limited_without_one() {
    let lab = Lab::new();
    let mut spec = json!({"historyLimit": 2, "nodes": [{"id": "a", "prompt": "echo ran >> log"}]});
    lab.start(spec.clone());
    lab.verb("wait pipeline/test");
    for _ in 0..2 {
        lab.verb("rerun pipeline/test --wait");
    }
    lab.await_runs(&["2 Completed", "3 Completed"]);
    spec["trigger"]["schedule"] = "0 0 29 2 *".into();
    lab.start(spec.clone());
    lab.trigger_when("the next tick", |it| it["nextTick"].is_string());
    lab.verb("rerun pipeline/test --wait");
    lab.await_runs(&["3 Completed", "4 Completed"]);
    spec["trigger"] = Value::Null;
    lab.start(spec);
    lab.status_when("the trigger to be gone", |status| status["trigger"].is_null());
    lab.verb("wait pipeline/test");
    lab.verb("delete pipeline/test");
    let left: Vec<_> = lab.stored_files().into_iter().map(|it| it.display().to_string()).collect();
    assert!(!left.iter().any(|it| it.contains("/runs/") || it.contains("/agendas/")), "{left:?}");
}

#[test]
fn a_triggered_object_keeps_no_secret_of_its_caller_and_down_stops_its_runs() {
    let lab = Lab::new();
    let nodes = json!([{"id": "a", "prompt": "echo key=${MY_KEY-none}; sleep 600"}]);
    let spec = json!({"trigger": {"schedule": "@every 1s"}, "nodes": nodes});
    lab.write("test.json", pipeline("test", spec).to_string());
    let applied = lab.verb_command("apply -f test.json").env("MY_KEY", "hush").output().unwrap();
    assert!(applied.status.success());
    assert_eq!(lab.first_line_of("a"), "key=none");
    lab.ok("local down");
    assert_eq!(lab.runs()[0]["reason"], "Stopped");
}

#[test]
fn a_trigger_that_can_call_a_model_needs_a_cap_and_a_secret() {
    let lab = Lab::new();
    let secret = json!([{"secretRef": {"name": "keys"}}]);
    for (budget, more, words) in [
        (json!({"wallClock": "1h"}), json!({"envFrom": secret}), "budget: needs `usd` or `tokens`"),
        (json!({"tokens": 9}), json!({}), "must name a Secret that holds `ANTHROPIC_API_KEY`"),
        (
            json!({"tokens": 9}),
            json!({"envFrom": secret, "env": {"ANTHROPIC_API_KEY": "k"}}),
            "not from the manifest",
        ),
        (
            json!({"tokens": 9, "allowSubscription": true}),
            json!({"auth": "subscription"}),
            "a login cannot be capped",
        ),
    ] {
        let mut node = more;
        (node["id"], node["agent"], node["prompt"]) = ("a".into(), "claude".into(), "Review.".into());
        let spec = json!({"trigger": {"schedule": "@daily"}, "budget": budget, "nodes": [node]});
        lab.write("test.json", pipeline("test", spec).to_string());
        lab.exec("validate test.json").expect(2).says(&[words]);
    }
}
