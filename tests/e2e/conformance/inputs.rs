//! `spec.inputs`, from the command line and from a lead.

use serde_json::json;

use super::pipeline;
use crate::flows::{agent, calls, flow, say};
use crate::git_server::GitServer;
use crate::model_server::ModelServer;
use crate::support::{Lab, assert_has};

/// It has no space, so that it is one word of a command line.
const HOSTILE: &str = "$(false)'\"{{inputs.ref}}`false`=;";

pub(crate) fn applied_inputs_stay_and_those_of_a_rerun_hold_for_one_run(lab: &Lab) {
    let server = GitServer::start(lab);
    let old = server.commit("old");
    server.commit("new");
    let url = server.public_url().replace("public", "{{ inputs.area }}");
    let spec = json!({
        "inputs": {"word": {}, "area": {"default": "public"}, "ref": {"default": "main"}, "times": {"default": 1}},
        "workspace": {"git": {"url": url, "ref": "{{ inputs.ref }}"}},
        "nodes": [{"id": "a", "prompt": "echo $(cat src/version) {{ inputs.word }} {{ inputs.times * 2 }}"}],
    });
    lab.write("test.json", pipeline("test", spec).to_string());
    lab.try_verb("apply -f test.json").expect(2).says(&["inputs.word: is required", "--input word=VALUE"]);
    let apply = format!("apply -f test.json --input word={HOSTILE}");
    lab.verb(&apply);
    assert_eq!(lab.completed_nodes()["a"]["output"], format!("new {HOSTILE} 2"));

    for (input, words) in [("times=x", "a whole number"), ("ref=--all", "git.ref"), ("wrod=a", "`word`?")] {
        lab.try_verb(&format!("rerun pipeline/test --input {input}")).expect(2).says(&[words]);
    }
    lab.verb(&format!("rerun pipeline/test --input ref={old} --input times=4"));
    assert_eq!(lab.completed_nodes()["a"]["output"], format!("old {HOSTILE} 8"));
    assert_eq!(lab.try_verb("output pipeline/test -o json").json()["inputs"]["times"], 4);
    let described = lab.verb("describe pipeline/test");
    let (stored, ran) = described.split_once("\nRun inputs:").unwrap();
    assert_has(stored, &[r#"ref="main", times=1"#]);
    assert_has(ran, &[&format!(r#"ref="{old}", times=4"#)]);
    let run = lab.status()["run"].take();
    assert_has(&lab.verb(&format!("{apply} --wait")), &["unchanged"]);
    assert_eq!(lab.status()["run"], run);

    lab.verb("apply -f test.json --input word=next");
    assert_eq!(lab.completed_nodes()["a"]["output"], "new next 2");
}

pub(crate) fn a_lead_reads_the_flows_inputs_and_gives_a_workflow_its_own(lab: &Lab) {
    let nodes = json!([{"id": "a", "prompt": "echo {{ inputs.word }} {{ inputs.times + 1 }}"}]);
    let inputs = json!({"word": {"description": "What to say."}, "times": {"default": 1}});
    lab.write(
        "echo.json",
        pipeline("echo", json!({"template": true, "inputs": inputs, "nodes": nodes})).to_string(),
    );
    lab.verb("apply -f echo.json");
    let dispatch =
        |inputs| ("dispatch", json!({"kind": "workflow", "name": "echo", "wait": true, "inputs": inputs}));
    let server = ModelServer::start_for(lab, move |request| match request.turn() {
        0 => calls([json!({}), json!({"word": HOSTILE, "times": 2}), json!({"word": "b"})].map(dispatch)),
        _ => say("done"),
    });
    let more = json!({
        "inputs": {"focus": {"value": "{{ inputs.other }}"}, "other": {"default": "twice"}},
        "goals": [{"id": "a", "objective": "Find {{ inputs.focus }}.", "target": {"findings": {}, "countGte": 1}}],
        "pool": {"agents": ["boss"], "workflows": ["echo"]},
        "budget": {"rounds": 1},
    });
    lab.run_flow(
        &flow(&server, 1, &[agent("boss", &json!({"prompt": "Mind {{ inputs.focus }}."}))], &more),
        1,
    );

    let request = server.take_requests().pop().unwrap();
    assert_has(
        &request.body.to_string(),
        &["Mind {{ inputs.other }}.", "Find {{ inputs.other }}.", "What to say."],
    );
    let results = request.results();
    assert_has(&results[0].to_string(), &["inputs.word: is required"]);
    assert_eq!(
        (&results[1]["output"], &results[2]["output"]),
        (&json!(format!("{HOSTILE} 3")), &json!("b 2"))
    );
    lab.change_host();
    assert_eq!(lab.flow_nodes()["echo#2.a"]["output"], "b 2");
}

#[test]
fn files_are_checked_shown_and_run_with_the_given_inputs() {
    let lab = Lab::new();
    let nodes = json!([{"id": "a", "agent": "python", "prompt": "print('{{ inputs.word }}')"}]);
    lab.write("p.json", json!({"name": "p", "inputs": {"word": {}}, "nodes": nodes}).to_string());
    lab.exec("validate p.json").expect(2).says(&["inputs.word: is required"]);
    lab.exec("validate p.json --input wrod=a").expect(2).says(&["did you mean `word`?"]);
    lab.ok("validate p.json --input word=a");
    lab.ok("convert p.json");
    assert_has(&lab.ok("inspect p.json --input word=shown"), &["print('shown')"]);
    assert_eq!(lab.ok(&format!("run p.json --input word={HOSTILE}")).trim_end(), HOSTILE);
}
