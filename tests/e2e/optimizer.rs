//! Optimizer rounds under budgets, stops and bad answers, and beside the other features of a pipeline.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::conformance::budgets::spec;
use crate::conformance::pipeline;
use crate::model_server::{Gate, ModelServer, Reply, Request};
use crate::support::{Done, Lab, assert_has, eventually, gate};

const NO_EDIT: &str = "nodes: []";

fn is_optimizer(request: &Request) -> bool {
    request.mentions("You improve a pipeline")
}

fn with_rounds(mut spec: Value, rounds: u32) -> Value {
    (spec["optimizer"], spec["nRun"]) = ("builtin".into(), rounds.into());
    spec
}

fn round_dir(lab: &Lab, round: u32) -> PathBuf {
    let run = lab.status()["run"].take();
    lab.home().join(format!("runs/{}/optimization/round-00{round}", run.as_str().unwrap()))
}

#[test]
fn one_cap_holds_for_all_rounds_and_the_optimizer_and_the_cheapest_round_is_kept() {
    let server = ModelServer::start(|request| match request.turn() {
        0 if is_optimizer(request) => {
            let text = request.body.to_string();
            let trace = text.split(r#"trace\":\""#).nth(1).unwrap().split('\\').next().unwrap();
            Reply::Tool("read_file", json!({"path": trace}))
        }
        _ if is_optimizer(request) => {
            let prompt = if request.mentions("Round 1 of") { "Be quick." } else { "Be slow." };
            let reason =
                format!("Its trace has a search: {}", request.last_result().to_string().contains("*.slow"));
            Reply::Text(json!({"reason": reason, "nodes": [{"id": "a", "prompt": prompt}]}).to_string())
        }
        0 if request.mentions("Be slow.") => Reply::Tool("glob", json!({"pattern": "*.slow"})),
        turn => Reply::Text(format!("after {turn} searches")),
    });
    let (lab, nodes) = (Lab::new(), json!([{"id": "a", "agent": "builtin", "prompt": "Be slow."}]));
    lab.start(with_rounds(spec(&server, &json!({"usd": 0.045}), &nodes), 3));
    lab.try_verb("wait pipeline/test").expect(1).says(&["the budget of $0.045 is reached", "round 1 of 3"]);
    assert_eq!((server.count(), &lab.nodes()["a"]["output"]), (3, &json!("after 1 searches")));

    lab.change_host();
    assert_has(&lab.verb("budget pipeline/test --usd 1 --wait"), &["after 0 searches"]);
    let status = lab.status();
    let costs: Vec<_> =
        status["optimization"]["rounds"].as_array().unwrap().iter().map(|it| &it["spend"]["usd"]).collect();
    assert_eq!(costs, [0.02, 0.01, 0.02]);
    assert_eq!(
        (server.count(), &status["spend"]["usd"], &status["optimization"]["best"]),
        (9, &json!(0.09), &json!(2))
    );

    let file = |name: &str| fs::read_to_string(round_dir(&lab, 1).join(name)).unwrap();
    assert_has(&file("optimizer-validation.json"), &[r#""valid": true"#, "Its trace has a search: true"]);
    assert_has(&file("graph_report.json"), &["traces/a.jsonl", "after 1 searches"]);
    assert_has(&file("traces/a.jsonl"), &["*.slow"]);
    assert_has(&file("attempts/attempt-001/optimizer-result.json"), &["Be quick."]);
    assert_has(&file("pipeline.original.py"), &["Be slow."]);
}

#[test]
fn three_bad_answers_fail_the_run_and_retry_and_stop_lose_no_round() {
    const HOSTILE: &str = "\"\"\"''' \\ \u{1}é𝄞\n\"); import os; os.mkdir('evil') #";
    let pause = Gate::default();
    let (held, asked) = (pause.clone(), std::sync::atomic::AtomicUsize::new(0));
    let server = ModelServer::start(move |_| match asked.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
        0 => Reply::Error("out of order"),
        1 => Reply::Text("nodes: [{id: a, env: {A: b}}]".into()),
        2 => Reply::Text("nodes: [{id: a, prompt: 'true'}]".into()),
        3 => Reply::Text(NO_EDIT.into()).held(&held),
        _ => Reply::Text(
            json!({"nodes": [{"id": "b", "prompt": format!("cat <<'E'\n{HOSTILE}\nE")}]}).to_string(),
        ),
    });
    let script = format!("echo ran >> log; [ $(wc -l < log) = 1 ] || {{ {}; }}", gate("go"));
    let nodes = json!([{"id": "a", "prompt": script}, {"id": "b", "prompt": "exit 3"}]);
    let (lab, mut spec) = (Lab::new(), with_rounds(spec(&server, &Value::Null, &nodes), 2));
    spec["optimizeNodes"] = json!(["b"]);
    lab.start(spec);
    lab.try_verb("wait pipeline/test").expect(1).says(&["no valid edit in 3 attempts", "`a` is fixed"]);
    assert_eq!(lab.status()["reason"], "OptimizerFailed");
    let file = |name: &str| fs::read_to_string(round_dir(&lab, 1).join(name)).unwrap();
    assert_has(&file("attempts/attempt-002/optimizer-prompt.txt"), &["out of order"]);
    assert_has(&file("optimizer-prompt.txt"), &["nodes[0].env: unknown key"]);

    let stop = || {
        lab.verb("stop pipeline/test");
        lab.try_verb("wait pipeline/test").expect(1).says(&["cancelled"]);
        lab.change_host();
    };
    lab.verb("retry pipeline/test");
    eventually("the optimizer to be asked again", || pause.waiting() == 1);
    stop();
    lab.verb("retry pipeline/test");
    lab.status_when("the second round", |status| {
        status["units"]["total"] == 8 && lab.read("log") == "ran\nran\n"
    });
    stop();
    assert_eq!(lab.status()["optimization"]["rounds"].as_array().unwrap().len(), 1);
    lab.write("go", "");
    lab.verb("retry pipeline/test --wait");
    assert_eq!(
        (lab.read("log").lines().count(), server.count(), &lab.nodes()["b"]["output"]),
        (3, 5, &json!(HOSTILE))
    );

    let mut python = lab.program("python3");
    python.env("PYTHONUTF8", "1").arg(round_dir(&lab, 1).join("pipeline.edited.py"));
    assert_eq!(
        Done::from(python.output().unwrap()).expect(0).stdout,
        lab.verb("output pipeline/test -o pipeline") + "\n"
    );
}

#[test]
fn when_no_round_succeeds_the_run_fails_as_the_best_did_and_retry_continues_that() {
    let server = ModelServer::answering("nodes: [{id: a, prompt: 'exit 4'}]");
    let nodes =
        json!([{"id": "a", "prompt": "true"}, {"id": "b", "prompt": "cat mended", "dependsOn": ["a"]}]);
    let (lab, mut spec) = (Lab::new(), with_rounds(spec(&server, &Value::Null, &nodes), 2));
    spec["optimizeNodes"] = json!(["a"]);
    lab.start(spec);
    lab.try_verb("wait pipeline/test").expect(1).says(&["round#1.b failed", "1 completed, 1 failed"]);
    lab.write("mended", "yes");
    assert_has(&lab.verb("retry pipeline/test --wait"), &["yes"]);
    assert_eq!((server.count(), &lab.status()["optimization"]["rounds"][0]["success"]), (1, &json!(true)));
}

#[test]
fn each_round_starts_from_the_same_files_and_the_patch_is_the_best_ones() {
    let server = ModelServer::start(|request| match request.turn() {
        _ if is_optimizer(request) => Reply::Text("nodes: [{id: fix, prompt: Idle.}]".into()),
        0 if request.mentions("Write.") => {
            Reply::Tool("write_file", json!({"path": "good", "content": "1\n"}))
        }
        0 => Reply::Tool("write_file", json!({"path": "bad", "content": "1\n"})),
        _ => Reply::Text("Done.".into()),
    });
    let lab = Lab::new();
    for line in ["init", "-c user.name=A -c user.email=a@example.com commit --allow-empty -m a"] {
        Done::from(lab.bounded("git", line).output().unwrap()).expect(0);
    }
    let inner = json!({"template": true, "nodes": [{"id": "hello", "prompt": "echo called >> calls", "cache": true}]});
    lab.write("inner.json", pipeline("inner", inner).to_string());
    lab.verb("apply -f inner.json");
    let nodes = json!([
        {"id": "fix", "agent": "builtin", "prompt": "Write.", "tools": "read_write", "useWorktree": true,
            "successCriteria": [{"kind": "file_exists", "path": "good"}]},
        {"id": "each", "fanout": {"items": "[1, 2]"}, "prompt": "echo {{ item.value }}"},
        {"id": "call", "agent": "pipeline", "pipeline": {"name": "inner"}, "dependsOn": ["each"]},
        {"id": "ask", "agent": "approval", "prompt": "Go?", "dependsOn": ["call"]},
    ]);
    lab.start(with_rounds(spec(&server, &Value::Null, &nodes), 2));
    for round in [1, 2] {
        lab.status_saying(&format!("`round#{round}.ask` asks"));
        lab.verb("approve pipeline/test ask");
    }
    let nodes = lab.completed_nodes();
    assert_eq!(
        (&nodes["each_1"]["output"], &nodes["call#1.hello"]["status"]),
        (&json!("2"), &json!("completed"))
    );
    assert_eq!(
        (lab.read("calls").lines().count(), &lab.status()["optimization"]["rounds"][1]["success"]),
        (2, &json!(false))
    );
    for line in ["output pipeline/test -o patch", "output pipeline/test fix -o patch"] {
        let patch = lab.verb(line);
        assert!(patch.contains("b/good") && !patch.contains("b/bad"), "{patch}");
    }
}

#[test]
fn with_no_node_to_change_the_optimizer_is_not_asked() {
    let (lab, server) = (Lab::new(), ModelServer::answering(NO_EDIT));
    lab.start(with_rounds(spec(&server, &Value::Null, &json!([{"id": "a", "prompt": "echo x >>log"}])), 3));
    lab.try_verb("wait pipeline/test").expect(0).says(&["the optimizer may change no node"]);
    assert_eq!((server.count(), &*lab.read("log")), (0, "x\n"));
}

#[test]
fn run_prints_a_pipeline_that_stands_for_its_file() {
    let (lab, server) = (Lab::new(), ModelServer::answering("nodes: [{id: a, prompt: echo mended}]"));
    let call = |name| json!({"id": "call", "agent": "pipeline", "pipeline": {"name": name}});
    let mut spec =
        with_rounds(spec(&server, &Value::Null, &json!([{"id": "a", "prompt": "false"}, call("outer")])), 2);
    spec["optimizeNodes"] = json!(["a"]);
    let objects = [
        pipeline("mine", spec),
        pipeline("outer", json!({"template": true, "nodes": [call("inner")]})),
        pipeline("inner", json!({"template": true, "nodes": [{"id": "b", "prompt": "echo x >>called"}]})),
    ];
    lab.write("p.yaml", objects.map(|it| it.to_string()).join("\n---\n"));
    let best = lab.ok("run p.yaml -o pipeline");
    assert_has(&best, &["name: mine\n", "name: outer\n", "name: inner\n"]);
    lab.write("best.yaml", best);
    assert_has(&lab.ok("run best.yaml"), &["mended"]);
    assert_eq!(lab.read("called"), "x\nx\nx\n");
}
