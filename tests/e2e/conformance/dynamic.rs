//! Pipelines whose shape is decided while they run.

use std::fs;

use serde_json::{Value, json};

use super::findings::linter;
use super::{pipeline, true_conditions};
use crate::support::{Lab, assert_has, eventually, repo_root};

fn apply_example(lab: &Lab, name: &str) {
    lab.write("example.yaml", fs::read(repo_root().join(format!("examples/dynamic/{name}.yaml"))).unwrap());
    lab.verb("apply -f example.yaml");
}

fn nodes_of(lab: &Lab, name: &str) -> Value {
    lab.verb(&format!("wait pipeline/{name}"));
    lab.try_verb(&format!("output pipeline/{name} -o json")).json()["nodes"].take()
}

/// The status of an object whose message holds `question`.
pub(crate) fn asking(lab: &Lab, object: &str, question: &str) -> Value {
    lab.status_of_when(object, question, |status| {
        status["message"].as_str().is_some_and(|it| it.contains(question))
    })
}

pub(crate) fn the_examples_list_tolerate_call_ask_and_steer(lab: &Lab) {
    for name in ["survey", "monitor", "release"] {
        apply_example(lab, name);
    }

    let nodes = nodes_of(lab, "survey");
    let report = "web has 2 of 2 up\nmoney has 1 of 3 up\napi.txt is of web\nledger.txt is of money\nshop.txt is of web";
    assert_eq!(nodes["report"]["output"], report);
    assert_eq!([&nodes["probe_3"]["status"], &nodes["probe_4"]["status"]], ["failed", "skipped"]);
    assert_eq!(nodes["probe_4"]["message"], "its `when` does not hold");
    assert_eq!(lab.get("pipeline/survey")["status"]["message"], "1 failed, as the pipeline allows");

    let nodes = nodes_of(lab, "monitor");
    assert_eq!(nodes["report"]["output"], "shard 1 is done, shard 2 is done, shard 3 is done");
    assert_eq!([&nodes["worker_0"]["attempts"], &nodes["worker_1"]["attempts"]], [1, 2]);
    assert_has(nodes["monitor"]["output"].as_str().unwrap(), &[" hung"]);
    assert_has(&lab.verb("logs pipeline/monitor monitor"), &["agentflow: cancels `worker_1`: it hangs"]);

    let status = asking(lab, "pipeline/release", "Roll out to eu and us?");
    assert_eq!(
        (&status["reason"], true_conditions(&status)),
        (&json!("AwaitingApproval"), vec!["Reconciling"])
    );
    assert_has(&lab.verb("approve release --reject -m later"), &["production#1.ask rejected"]);
    lab.try_verb("wait pipeline/release").expect(1).says(&["production#1.ask: was rejected: later"]);
    assert_has(&lab.verb("output pipeline/release tell"), &["failed"]);

    lab.verb("retry pipeline/release");
    asking(lab, "pipeline/release", "Roll out to eu and us?");
    assert_has(&lab.verb("approve release --list"), &["==> production#1.ask (until "]);
    lab.verb("approve release production#1.ask -m fine");
    let nodes = nodes_of(lab, "release");
    assert_eq!(nodes["staging"]["output"], "staging/eu unasked");
    assert_eq!(nodes["tell"]["output"], "completed production/eu production/us fine");
    assert_eq!([&nodes["production#1.build"]["attempts"], &nodes["production#1.ask"]["attempts"]], [1, 2]);
    lab.try_verb("approve release").expect(1).says(&["has no gate that waits"]);
    assert!(!lab.get("pipeline/release")["metadata"]["annotations"].to_string().contains("approval."));
    eventually("the Unit of a called pipeline's member", || {
        let units = lab.list("units -l agentflow.dev/pipeline=release");
        let is_done =
            |id| units.iter().any(|it| it["spec"]["id"] == id && it["status"]["phase"] == "Completed");
        ["production", "production#1.ask", "production#1.deploy", "production#1.deploy_1"]
            .into_iter()
            .all(is_done)
    });
}

pub(crate) fn a_fan_out_takes_the_open_findings_of_another_run_once_it_has_ended(lab: &Lab) {
    lab.write("words", "It runs text.");
    lab.write("a.py", "eval(one)\n");
    lab.write("b.py", "pass\neval(two)\n");
    let mut lint = linter();
    lint["dependsOn"] = json!(["ask"]);
    let own = json!({"id": "own", "dependsOn": ["lint"], "fanout": {"findings": {}}, "prompt": "echo {{ item.location }}"});
    lab.start_here(json!({"nodes": [{"id": "ask", "agent": "approval", "prompt": "Review?"}, lint, own]}));
    let each = |id: &str, findings: Value| json!({"id": id, "fanout": {"findings": findings}, "prompt": "echo {{ item.location }} {{ item.standing }}"});
    let nodes = json!([
        each("all", json!({"from": "{{ inputs.review }}", "severity": "high"})),
        each("sure", json!({"from": "pipeline/test", "confirmed": true})),
        {"id": "sum", "dependsOn": ["all", "sure"], "prompt": "echo {{ fanouts.all.outputs | join(',') }} {{ fanouts.sure.size }}"},
    ]);
    lab.write(
        "fix.json",
        pipeline("fix", json!({"inputs": {"review": {"default": "test"}}, "nodes": nodes})).to_string(),
    );
    lab.verb("apply -f fix.json");
    asking(lab, "pipeline/fix", "takes the findings of `test` once its run has ended");
    asking(lab, "pipeline/test", "Review?");
    lab.verb("approve test");
    assert_eq!(nodes_of(lab, "fix")["sum"]["output"], "a.py:1 new,b.py:2 new 0");
    assert_eq!(lab.nodes()["own_1"]["output"], "b.py:2");

    let fingerprint = super::findings::fingerprint(&lab.report(), "a.py").to_owned();
    lab.verb(&format!("findings dismiss {fingerprint} --reason no --in test"));
    lab.verb("rerun pipeline/fix --wait");
    assert_eq!(nodes_of(lab, "fix")["sum"]["output"], "b.py:2 new 0");
    lab.try_verb("rerun pipeline/fix --input review=tset --wait")
        .expect(1)
        .says(&["(FanoutFailed): cannot list `fanout.findings`: there is no Pipeline or Agentiflow `tset`"]);
}

pub(crate) fn a_gate_in_a_dispatched_workflow_waits_for_a_person(lab: &Lab) {
    let start = json!({"tool": "dispatch", "input": {"kind": "workflow", "name": "w"}});
    let turns = json!([{"calls": [start]}, {"calls": [{"tool": "join", "input": {}}]}, {"say": "Done."}]);
    lab.write("replies.json", json!({"conversations": [{"node": "lead", "turns": turns}]}).to_string());
    let nodes = json!([
        {"id": "ask", "agent": "approval", "prompt": "Which?"},
        {"id": "each", "dependsOn": ["ask"], "fanout": {"items": "nodes.ask.output.split(',')"}, "prompt": "echo {{ item.value }}"},
    ]);
    let spec = json!({"scope": {"authorized": true}, "budget": {"rounds": 1}, "pool": {"agents": ["lead", "verifier"], "workflows": ["w"]},
        "agentDefaults": {"provider": {"name": "script", "file": "replies.json"}}});
    let flow = json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Agentiflow", "metadata": {"name": "test"}, "spec": lab.here(spec)});
    lab.write(
        "all.yaml",
        format!("{}\n---\n{flow}", pipeline("w", json!({"template": true, "nodes": nodes}))),
    );
    lab.verb("apply -f all.yaml");
    let message = asking(lab, "agentiflow/test", "`w#1.ask` asks")["message"].take();
    if lab.tenant.is_some() {
        let annotation =
            message.as_str().unwrap().split(' ').find(|word| word.starts_with("approval.")).unwrap();
        lab.kubectl(&format!("annotate agentiflow test {annotation}:x,y"));
    } else {
        lab.verb("approve agentiflow/test -m x,y");
    }
    lab.verb("wait agentiflow/test --for condition=Finished");
    assert_eq!(lab.verb("output agentiflow/test w#1.each_1"), "y\n");
}
