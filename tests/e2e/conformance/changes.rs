//! Fan-outs and scopes that are limited to the files that have changed.

use serde_json::{Value, json};

use crate::flows::{agent, calls, flow, say};
use crate::forge::{Forge, REPOSITORY, pull_request, webhook};
use crate::git_server::GitServer;
use crate::model_server::ModelServer;
use crate::support::{Lab, assert_has, gate};

fn review(changed: &Value, script: &str) -> Value {
    json!([
        {"id": "each", "prompt": script, "fanout": {"changed": changed}},
        {"id": "batch", "dependsOn": ["each"], "fanout": {"batches": {"from": "each", "size": 2}},
         "prompt": "echo {{ item.scope.outputs | join('+') }}"},
        {"id": "all", "dependsOn": ["batch"], "prompt": "echo all {{ fanouts.batch.outputs | join(' ') }}"},
    ])
}

pub(crate) fn a_fan_out_takes_the_files_changed_since_the_last_completed_run(lab: &Lab) {
    let server = GitServer::start(lab);
    lab.write("origin/-n $(false)", "odd");
    lab.write("origin/gone", "soon");
    server.commit("one");
    let nodes = review(&json!({"since": "last_run"}), "! grep -q bad {{ item.path }} && cat {{ item.path }}");
    lab.start(json!({"workspace": {"git": {"url": server.public_url()}}, "nodes": nodes}));
    assert_eq!(lab.completed_nodes()["all"]["output"], "all odd+soon one");

    server.git("rm gone");
    lab.write("origin/new", "fresh");
    server.commit("bad");
    lab.try_verb("rerun pipeline/test --wait").expect(1);
    server.commit("three");
    assert_eq!(lab.verb("rerun pipeline/test --wait").lines().last(), Some("all fresh+three"));
    let result = lab.try_verb("output pipeline/test -o json").json();
    assert_eq!(result["changes"]["each"]["deleted"], json!(["gone"]));
    lab.unit_in("Completed", "each_1");

    lab.try_verb("rerun pipeline/test --wait").expect(0).says(&["no file to review has changed"]);
    assert_eq!(lab.nodes()["all"]["output"], "all ");
}

pub(crate) fn a_pull_request_is_compared_with_where_it_left_its_base(lab: &Lab) {
    let server = GitServer::start(lab);
    lab.write("origin/untouched", "");
    server.commit("one");
    server.git("checkout -b topic");
    let head = server.commit("two");
    server.git("checkout main");
    lab.write("origin/untouched", "but on main");
    server.commit("one");
    let repositories = json!([{"name": REPOSITORY, "url": server.public_url()}]);
    let trigger = json!({"webhook": webhook(lab, json!({})), "repositories": repositories});
    lab.start(
        json!({"trigger": trigger, "nodes": review(&json!({"since": "base"}), "echo {{ item.path }}")}),
    );
    Forge::of(lab, "pipeline/test").accepts(&pull_request("opened", 1, &head));
    lab.await_runs(&["1 Completed"]);
    assert_eq!(lab.verb("output pipeline/test --run 1").trim_end(), "all src/version");
}

pub(crate) fn a_scope_is_limited_to_what_changed_and_costs_nothing_when_nothing_has(lab: &Lab) {
    let repository = GitServer::start(lab);
    lab.write("origin/src/context", "as it was");
    let base = repository.commit("one");
    repository.commit("two");
    let server = ModelServer::start_for(lab, |request| match request.turn() {
        0 => calls(["src/context", "src/version"].map(|path| ("read_file", json!({"path": path})))),
        1 => calls([(
            "assets_mark",
            json!({"kind": "code:file", "depth": "reviewed", "paths": ["src/version"]}),
        )]),
        _ => say("done"),
    });
    let root = json!({"kind": "code:repo", "path": "src", "changed": {"ref": "{{ inputs.base }}"}});
    let more = json!({
        "inputs": {"base": {"default": "main"}},
        "workspace": {"git": {"url": repository.public_url()}},
        "scope": {"authorized": true, "roots": [root]},
        "coverage": {"reach": 1},
    });
    lab.write(
        "flow.json",
        flow(&server, 1, &[agent("boss", &json!({"tools": ["read_file"]}))], &more).to_string(),
    );
    lab.verb("apply -f flow.json --wait");
    let status = lab.flow_status();
    assert_eq!((&status["stopReason"], &status["complete"]), (&json!("nothing_changed"), &json!(true)));
    assert!(server.take_requests().is_empty());

    lab.verb(&format!("rerun agentiflow/test --input base={base} --wait"));
    assert_eq!(lab.flow_status()["stopReason"], "coverage_reached");
    assert_has(
        &server.take_requests().pop().unwrap().body.to_string(),
        &[&base, "Coverage: 0/1", "as it was"],
    );
}

#[test]
fn the_list_is_made_once_and_outlasts_the_host() {
    let lab = Lab::new();
    let server = GitServer::start(&lab);
    server.commit("one");
    for name in ["a", "b", "c"] {
        lab.write(&format!("origin/{name}"), name);
    }
    let script = format!("echo waits >&2; {}; cat {{{{ item.path }}}}", gate("go"));
    let spec =
        |changed| json!({"workingDir": "origin", "concurrency": 1, "nodes": review(&changed, &script)});
    lab.start(spec(json!({"ref": "main", "limit": 2})));
    lab.try_verb("wait pipeline/test").expect(1).says(&["3 files have changed, and `limit` is 2"]);
    server.git("add a");
    server.git("commit --message a");

    lab.verb("retry pipeline/test");
    lab.first_line_of("each_0");
    lab.crash_host();
    lab.write("origin/go", "");
    assert_eq!(lab.completed_nodes()["all"]["output"], "all b+c");
}
