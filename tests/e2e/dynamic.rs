//! What run-time fan-outs, conditions, gates, calls and periodic nodes do with bad input, stops and crashes.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::conformance::dynamic::asking;
use crate::conformance::pipeline;
use crate::support::{Done, Feed, Lab, assert_has, eventually, gate, plain};

fn apply_with(lab: &Lab, callees: &[(&str, Value)], spec: Value) {
    let callees =
        callees.iter().map(|(name, nodes)| pipeline(name, json!({"template": true, "nodes": nodes})));
    let all: Vec<_> = callees.chain([pipeline("test", spec)]).map(|it| it.to_string()).collect();
    lab.write("all.yaml", all.join("\n---\n"));
    lab.verb("apply -f all.yaml");
}

fn call(id: &str, name: &str) -> Value {
    json!({"id": id, "agent": "pipeline", "pipeline": {"name": name}})
}

#[test]
fn a_bad_list_or_condition_names_its_node_and_cause_and_other_work_stays() {
    let group = |id: &str, fanout: Value| json!({"id": id, "depends_on": ["plan"], "fanout": fanout, "prompt": "echo {{ item.value }}"});
    let result = Lab::new().run(&plain(&json!([
        {"id": "plan", "prompt": r#"echo '{"files": [{"a": 1}, {"b": 2}], "none": []}'; touch 1.txt 2.txt"#},
        group("text", json!({"items": "nodes.plan.output"})),
        group("map", json!({"items": "{{ nodes.plan.json }}"})),
        group("absent", json!({"items": "nodes.plan.json.flies"})),
        group("many", json!({"items": "nodes.plan.json.files", "limit": 1})),
        group("files", json!({"glob": ["*.txt"], "limit": 1})),
        {"id": "lacking", "depends_on": ["plan"], "fanout": {"items": "nodes.plan.json.files"}, "env": {"A": "{{ item.a }}"}, "prompt": "true"},
        {"id": "unsure", "depends_on": ["plan"], "when": "nodes.plan.output", "prompt": "true"},
        {"id": "lenient", "depends_on": ["text"], "min_completed": 0, "prompt": "true"},
        group("empty", json!({"items": "nodes.plan.json.none"})),
        {"id": "batch", "depends_on": ["empty"], "fanout": {"batches": {"from": "empty", "size": 2}}, "prompt": "false", "output_key": "none"},
        {"id": "sum", "depends_on": ["batch"], "prompt": "echo {{ fanouts.empty.outputs }} {{ fanouts.batch.size }}"},
    ])));
    let nodes = &result["nodes"];
    assert_eq!(result["outputs"], json!({"none": []}));
    let causes = [
        ("text", "cannot list `fanout.items`: it must give a list, and gave text"),
        ("map", "gave a map, with `files`, `none`"),
        ("absent", "flies"),
        ("many", "there are 2 items, and `fanout.limit` is 1"),
        ("files", "cannot list `fanout.glob`: there are more than 1 items"),
        ("lacking", "`lacking_1` has no `a`"),
        ("unsure", "cannot decide `when`: it is text"),
    ];
    for (id, cause) in causes {
        assert_eq!(nodes[id]["status"], "failed", "{id}");
        assert_has(nodes[id]["message"].as_str().unwrap(), &[cause]);
    }
    assert_eq!(
        [&result["status"], &nodes["lenient"]["status"], &nodes["sum"]["output"]],
        ["failed", "skipped", "[] 0"]
    );
}

#[test]
fn found_values_stay_text() {
    let (lab, hostile) = (Lab::new(), "$(touch pwned) {{ 7 * 7 }} '\"");
    lab.write("list.json", json!([hostile]).to_string());
    lab.write("in/-n $(x).txt", "");
    let result = lab.run(&plain(&json!([
        {"id": "plan", "prompt": "cat list.json"},
        {"id": "each", "depends_on": ["plan"], "fanout": {"items": "nodes.plan.json"}, "env": {"V": "{{ item.value }}"},
         "prompt": r#"echo {{ item.value }}; echo "$V""#},
        {"id": "file", "fanout": {"glob": ["in/"]}, "prompt": "ls {{ item.path }}"},
    ])));
    assert_eq!(result["nodes"]["each_0"]["output"], format!("{hostile}\n{hostile}"));
    assert_eq!(result["nodes"]["file_0"]["output"], "in/-n $(x).txt");
    assert!(!lab.work().join("pwned").exists());
}

#[test]
fn too_few_completed_fail_the_run_and_a_retry_redoes_what_had_to_do_without() {
    let lab = Lab::new();
    lab.start(json!({"nodes": [
        {"id": "w", "fanout": {"count": 3}, "prompt": "[ {{ item.index }} = 0 ] || [ -e mended ]"},
        {"id": "merge", "dependsOn": ["w"], "minCompleted": 2, "prompt": "echo merged"},
        {"id": "tell", "dependsOn": ["merge"], "always": true, "prompt": "echo {{ nodes.merge.status }}"},
    ]}));
    lab.try_verb("wait pipeline/test")
        .expect(1)
        .says(&["merge: 1 of its 3 dependencies completed, and it needs 2; w_"]);
    assert_eq!(lab.nodes()["tell"]["output"], "skipped");
    lab.write("mended", "");
    lab.verb("retry pipeline/test --wait");
    let nodes = lab.nodes();
    assert_eq!((&nodes["tell"]["output"], &nodes["w_0"]["attempts"]), (&json!("completed"), &json!(1)));
}

#[test]
fn a_bad_envelope_is_rejected_with_its_cause_and_steers_nothing_outside_the_group() {
    let lab = Lab::new();
    let actions = json!({"analysis": "seen", "actions": [
        {"kind": "explode"}, {"kind": "cancel", "node_ids": ["other", "w_1"]}, {"kind": "rerun", "node_ids": ["w_0", "w_0"]}]});
    let ticks = format!(
        "case {{{{ item.tick_number }}}} in 1) echo 'all is well';; 2) echo '```json\n{actions}\n```';; *) touch go;; esac"
    );
    let result = lab.run(&plain(&json!([
        {"id": "w", "fanout": {"count": 3}, "prompt": format!("echo >> ran{{{{ item.index }}}}; [ {{{{ item.index }}}} = 0 ] || {}", gate("go"))},
        {"id": "other", "prompt": gate("go")},
        {"id": "watch", "depends_on": ["w_0"], "prompt": ticks,
         "schedule": {"every_seconds": 1, "until_fanout_settles_from": "w", "actuation": "output_json"}},
    ])));
    let statuses =
        ["w_0", "w_1", "w_2", "other", "watch"].map(|id| result["nodes"][id]["status"].as_str().unwrap());
    assert_eq!(statuses, ["completed", "cancelled", "completed", "completed", "completed"]);
    assert_eq!(
        (&result["status"], &result["reason"], &*lab.read("ran0")),
        (&json!("completed"), &Value::Null, "\n\n")
    );
    assert_has(
        result["message"].as_str().unwrap(),
        &["3 actions were rejected, the last: watch: `other` is no member of `w`"],
    );
    let logs = lab.verb(&format!(
        "logs pipeline/{} watch",
        lab.list("pipelines")[0]["metadata"]["name"].as_str().unwrap()
    ));
    assert_has(
        &logs,
        &["rejected: its output is no envelope", "rejected: bad action: unknown variant `explode`"],
    );
}

#[test]
fn a_gate_times_out_and_can_send_work_back() {
    let lab = Lab::new();
    lab.start(json!({"concurrency": 1, "nodes": [
        {"id": "late", "agent": "approval", "timeoutSeconds": 1, "prompt": "Now?"},
        {"id": "draft", "prompt": "echo {{ nodes.check.output or 'first' }}"},
        {"id": "check", "agent": "approval", "dependsOn": ["draft"], "onFailureRestart": ["draft"], "prompt": "Take {{ nodes.draft.output }}?"},
    ]}));
    asking(&lab, "pipeline/test", "Take first?");
    lab.verb("approve test check --reject -m second");
    asking(&lab, "pipeline/test", "Take second?");
    lab.try_verb("approve test late").expect(1).says(&["`late` of pipeline/test is not waiting"]);
    lab.verb("approve test");
    lab.try_verb("wait pipeline/test").expect(1).says(&["late failed (Timeout): got no answer in 1 seconds"]);
    assert_eq!(lab.nodes()["check"]["status"], "completed");
}

#[test]
fn nested_calls_lists_and_gates_outlive_their_host_and_run_nothing_twice() {
    let lab = Lab::new();
    let inner = json!([
        {"id": "each", "fanout": {"items": "range(3) | list"}, "prompt": format!("echo {{{{ item.value }}}} >> ran; {}", gate("go"))},
        {"id": "ask", "agent": "approval", "prompt": "On?"},
        {"id": "sum", "dependsOn": ["each", "ask"], "prompt": "echo {{ fanouts.each.size }}"},
    ]);
    let mut calls = call("outer", "middle");
    calls["fanout"] = json!({"items": "['a', 'b']"});
    let after = json!({"id": "after", "dependsOn": ["outer"], "fanout": {"items": "fanouts.outer.outputs"}, "prompt": "echo {{ item.value }}"});
    let callees = [("inner", inner), ("middle", json!([call("deep", "inner")]))];
    apply_with(&lab, &callees, json!({"concurrency": 6, "nodes": [calls, after]}));
    eventually("all members to start", || {
        lab.work().join("ran").exists() && lab.read("ran").lines().count() == 6
    });
    lab.crash_host();
    // The run keeps the pipelines as they were.
    lab.verb("delete pipeline/inner");
    lab.try_verb("approve test").expect(2).says(&["2 gates", "outer_0#1.deep#1.ask"]);
    lab.verb("approve test outer_0#1.deep#1");
    lab.verb("approve test");
    lab.write("go", "");
    assert_eq!(lab.completed_nodes()["after_1"]["output"], "3");
    lab.change_host();
    assert_eq!((lab.nodes().as_object().unwrap().len(), lab.read("ran").lines().count()), (20, 6));
}

#[test]
fn logs_follow_a_called_node_from_before_its_call() {
    let lab = Lab::new();
    let inner = json!([{"id": "each", "fanout": {"items": "['only']"}, "prompt": "echo {{ item.value }}"}]);
    let mut outer = call("outer", "middle");
    outer["dependsOn"] = json!(["first"]);
    let callees = [("inner", inner), ("middle", json!([call("deep", "inner")]))];
    apply_with(&lab, &callees, json!({"nodes": [{"id": "first", "prompt": gate("go")}, outer]}));
    let found = Feed::of(lab.verb_command("logs test outer#1.deep#1.each -f"));
    let misspelt = lab.verb_command("logs test outer#1.depe -f").stderr(Stdio::piped()).spawn().unwrap();
    lab.try_verb("logs test outer#1.deep#1.each").expect(2).says(&["there is no node"]);
    lab.try_verb("logs test first#1.each -f").expect(2).says(&["there is no node"]);
    lab.write("go", "");
    assert_eq!(found.collect::<Vec<_>>(), ["only"]);
    Done::from(misspelt.wait_with_output().unwrap()).expect(2).says(&["there is no node"]);
}

#[test]
fn a_call_ends_its_nodes_when_it_times_out_or_is_stopped() {
    let lab = Lab::new();
    let slow = json!([{"id": "wait", "prompt": "echo $$ >> pids; exec sleep 600"}, {"id": "then", "dependsOn": ["wait"], "always": true, "prompt": "touch then"}]);
    let mut hurried = call("hurried", "slow");
    hurried["timeoutSeconds"] = 1.into();
    apply_with(&lab, &[("slow", slow)], json!({"nodes": [hurried, call("patient", "slow")]}));
    eventually("both to start", || lab.work().join("pids").exists());
    eventually("the timeout", || lab.nodes()["hurried"]["reason"] == "Timeout");
    fs::remove_file(lab.work().join("then")).expect("what always runs has run after the timeout");
    lab.verb("stop pipeline/test");
    let nodes = lab.nodes();
    assert_eq!(
        ["patient", "patient#1.wait", "hurried#1.wait"].map(|id| &nodes[id]["status"]),
        ["cancelled"; 3]
    );
    assert!(!lab.work().join("then").exists() && !lab.pids("pids").into_iter().any(crate::support::is_alive));
}

#[test]
fn a_call_is_checked_against_its_pipeline_and_waits_for_one_that_is_missing() {
    let lab = Lab::new();
    let callee = pipeline(
        "w",
        json!({"template": true, "inputs": {"n": {"type": "integer"}, "m": {}}, "nodes": [call("again", "w")]}),
    );
    let mut node = call("a", "w");
    node["pipeline"]["inputs"] = json!({"n": "x", "o": 1});
    lab.write("bad.yaml", format!("{callee}\n---\n{}", pipeline("test", json!({"nodes": [node]}))));
    let causes = [
        "inputs.n: must be a whole number",
        "`w` has no such input",
        "needs a value for `m`",
        "cannot call itself: w -> w",
    ];
    lab.exec("validate bad.yaml").expect(2).says(&causes);

    lab.write("test.json", pipeline("test", json!({"nodes": [call("a", "w")]})).to_string());
    lab.exec("run test.json").expect(2).says(&["there is no Pipeline `w` with `template: true`"]);
    lab.verb("apply -f test.json");
    assert_eq!(lab.status_saying("there is no Pipeline `w`")["reason"], "MissingReference");
    lab.write(
        "w.json",
        pipeline("w", json!({"template": true, "nodes": [{"id": "b", "prompt": "echo in"}]})).to_string(),
    );
    lab.verb("apply -f w.json");
    assert_eq!(lab.completed_nodes()["a"]["output"], "in");
}

#[test]
fn fail_fast_reaches_into_calls_and_closes_gates() {
    let lab = Lab::new();
    let inner = json!([{"id": "a", "prompt": format!("touch began; {}", gate("go"))}, {"id": "b", "dependsOn": ["a"], "prompt": "true"}]);
    let nodes = json!([call("m", "w"), {"id": "ask", "agent": "approval", "prompt": "On?"}, {"id": "bad", "prompt": format!("{}; false", gate("began"))}]);
    apply_with(&lab, &[("w", inner)], json!({"failFast": true, "nodes": nodes}));
    lab.status_when("the gate to close", |status| status["units"]["cancelled"] == 1);
    lab.write("go", "");
    lab.try_verb("wait pipeline/test").expect(1);
    let nodes = lab.nodes();
    assert_eq!(["m#1.a", "m#1.b", "m"].map(|id| &nodes[id]["status"]), ["completed", "skipped", "cancelled"]);
}

#[test]
fn work_behind_a_node_that_is_left_out_still_counts_as_an_input() {
    let lab = Lab::new();
    let inner = json!([{"id": "read", "prompt": "cat v"}, {"id": "check", "dependsOn": ["read"], "prompt": "[ {{ nodes.read.output }} = good ]"}]);
    let mut again = call("again", "w");
    (again["dependsOn"], again["onFailureRestart"]) = (json!(["first", "off"]), json!(["fix"]));
    let read = |id: &str, after: Value| json!({"id": id, "dependsOn": after, "cache": true, "cacheFiles": ["f"], "prompt": "cat f"});
    let nodes = json!([
        {"id": "first", "prompt": "echo old > f"},
        read("before", json!(["first"])),
        {"id": "edit", "dependsOn": ["before"], "prompt": "cp source f"},
        {"id": "unwanted", "dependsOn": ["edit"], "when": "false", "fanout": {"items": "nodes.edit.json"}, "prompt": "true"},
        read("after", json!(["first", "unwanted"])),
        {"id": "fix", "prompt": "[ -e v ] && echo good > v || echo bad > v"},
        {"id": "off", "dependsOn": ["fix"], "when": "false", "prompt": "true"},
        again,
    ]);
    lab.write("source", "old\n");
    apply_with(&lab, &[("w", inner)], json!({"nodes": nodes}));
    assert_eq!(lab.completed_nodes()["again#2.read"]["output"], "good");
    lab.write("source", "new\n");
    lab.verb("rerun pipeline/test --wait");
    assert_eq!(lab.nodes()["after"]["output"], "new");
}

#[test]
fn a_raised_budget_continues_a_call_where_it_stopped() {
    let lab = Lab::new();
    let inner = json!([{"id": "a", "prompt": "echo >> ran"}, {"id": "ask", "dependsOn": ["a"], "agent": "approval", "prompt": "On?"}]);
    apply_with(&lab, &[("w", inner)], json!({"nodes": [call("m", "w")]}));
    asking(&lab, "pipeline/test", "On?");
    lab.verb("budget pipeline/test --wall-clock 1ms");
    lab.status_when("the cap", |status| status["reason"] == "BudgetExhausted");
    lab.verb("budget pipeline/test --wall-clock 1h");
    asking(&lab, "pipeline/test", "On?");
    lab.verb("approve test m -m yes");
    assert_eq!((&lab.completed_nodes()["m"]["output"], &*lab.read("ran")), (&json!("yes"), "\n"));
}
