//! What the cache reuses, and what it must not.

use serde_json::{Value, json};

use crate::model_server::{ModelServer, Reply};
use crate::support::{Lab, assert_has};

/// Prints something new each time that it runs.
const FRESH: &str = "cat /proc/sys/kernel/random/uuid";

fn cached_pipeline(nodes: &Value) -> Value {
    json!({"name": "test", "node_defaults": {"agent": "shell", "cache": true}, "nodes": nodes})
}

fn hits(lab: &Lab, pipeline: &Value) -> Vec<String> {
    let result = lab.run(pipeline);
    assert_eq!(result["status"], "completed", "{result:#}");
    let nodes = result["nodes"].as_object().unwrap();
    nodes.iter().filter(|(_, node)| node["cached"] == true).map(|(id, _)| id.clone()).collect()
}

#[test]
fn a_hit_needs_the_same_launch_and_the_same_files() {
    let lab = Lab::new();
    let nodes = |version: &str, seconds: u32| {
        lab.write("src/deep/a.rs", version);
        cached_pipeline(&json!([
            {"id": "limits", "prompt": FRESH, "timeout_seconds": seconds, "retries": seconds, "description": version},
            {"id": "large", "prompt": "seq 100000; printf '\\xff'"},
            {"id": "prompt", "prompt": format!("echo {version}")},
            {"id": "env", "prompt": FRESH, "env": {"A": version}},
            {"id": "glob", "prompt": FRESH, "cache_files": ["src/**/*.rs"]},
            {"id": "path", "prompt": "cat {{ nodes.prompt.artifacts.output_txt }}", "depends_on": ["prompt"]},
            {"id": "reader", "prompt": "cksum < {{ nodes.large.artifacts.stdout_log }}", "depends_on": ["large"]},
            {"id": "writer", "prompt": format!("echo {version} > written"), "cache": false},
            {"id": "written", "prompt": FRESH, "cache_files": ["written"], "depends_on": ["writer"]},
            {"id": "misspelt", "prompt": FRESH, "cache_files": ["scr/*"]},
            {"id": "product", "prompt": "touch made", "success_criteria": [{"kind": "file_exists", "path": "made"}]},
        ]))
    };
    assert_eq!(hits(&lab, &nodes("1", 500)), [""; 0]);
    let all = ["env", "glob", "large", "limits", "path", "product", "prompt", "reader", "written"];
    assert_eq!(hits(&lab, &nodes("1", 500)), all);
    std::fs::remove_file(lab.work().join("made")).unwrap();
    assert_eq!(hits(&lab, &nodes("2", 600)), ["large", "limits", "reader"]);
}

#[test]
fn each_file_of_a_run_time_group_is_its_members_key() {
    let lab = Lab::new();
    let node = json!({"id": "each", "prompt": FRESH, "fanout": {"glob": ["*.txt"]}, "cache_files": ["{{ item.path }}"]});
    let pipeline = cached_pipeline(&json!([node]));
    for name in ["-a.txt", "b[.txt", "c.txt"] {
        lab.write(name, "old");
    }
    assert_eq!(hits(&lab, &pipeline), [""; 0]);
    lab.write("c.txt", "new");
    assert_eq!(hits(&lab, &pipeline), ["each_0", "each_1"]);
    assert_has(&lab.ok("inspect pipeline.json -o mermaid"), &["each × ?<br>shell"]);
}

#[test]
fn members_and_namespaces_have_their_own_results_and_no_cache_replaces_them() {
    let lab = Lab::new();
    let pipeline =
        cached_pipeline(&json!([{"id": "a", "prompt": FRESH, "fanout": {"count": 2}, "output_key": "all"}]));
    let first = lab.run(&pipeline)["outputs"]["all"].take();
    assert_ne!(first[0], first[1]);
    let after = |line: &str, namespace: &str| {
        lab.ok(&format!("local -n {namespace} {line} --wait"));
        lab.json(&format!("local -n {namespace} output pipeline/test -o json"))["outputs"]["all"].take()
    };
    assert_ne!(after("apply -f pipeline.json", "other"), first);
    assert_eq!(after("apply -f pipeline.json", "default"), first);
    let second = after("rerun pipeline/test --no-cache", "default");
    assert_ne!(second, first);
    assert_eq!(after("rerun pipeline/test", "default"), second);
    assert_ne!(lab.json("run pipeline.json --no-cache -o json")["outputs"]["all"], second);
}

#[test]
fn a_cycle_runs_its_nodes_and_what_it_mended_is_not_taken_for_granted() {
    let lab = Lab::new();
    let pipeline = cached_pipeline(&json!([
        {"id": "fix", "prompt": "echo x >> work"},
        {"id": "test", "prompt": "[ $(wc -l < work) -ge 2 ]", "depends_on": ["fix"], "on_failure_restart": ["fix"]},
    ]));
    for _ in 0..2 {
        lab.write("work", "");
        assert_eq!(hits(&lab, &pipeline), [""; 0]);
        assert_eq!(lab.read("work"), "x\nx\n");
    }
}

#[test]
fn a_hit_calls_no_model_and_an_agent_that_edits_runs_again_with_what_follows_it() {
    let server = ModelServer::start(|request| match request.turn() {
        0 if request.mentions("Do edit.") => Reply::Tool("bash", json!({"command": "echo x >> edited"})),
        _ => Reply::Text("done".into()),
    });
    let lab = Lab::new();
    let agent = |id: &str, after: &[&str]| {
        json!({"id": id, "agent": "builtin", "model": "m", "provider": {"base_url": server.origin}, "depends_on": after,
            "tools": "read_write", "prompt": format!("Do {id}.")})
    };
    let pipeline =
        cached_pipeline(&json!([agent("look", &[]), agent("edit", &["look"]), agent("review", &["edit"])]));
    assert_eq!(hits(&lab, &pipeline), [""; 0]);
    assert_eq!(server.take_requests().len(), 4);
    assert_eq!(hits(&lab, &pipeline), ["look"]);
    assert_eq!((server.take_requests().len(), lab.read("edited")), (3, "x\nx\n".into()));
}

#[test]
fn a_hit_restores_its_diff_and_notes_and_follows_what_it_starts_from() {
    let lab = Lab::new();
    let commit = || {
        let script =
            "git init -q && git add file && git -c user.name=a -c user.email=a@b commit -qm a --allow-empty";
        lab.bash(script);
    };
    let pipeline = |word: &str| {
        let mut pipeline = cached_pipeline(&json!([
            {"id": "edit", "prompt": format!("echo {word} >> file"), "use_worktree": true},
            {"id": "next", "prompt": "cat file", "depends_on": ["edit"], "start_from": ["edit"]},
            {"id": "note", "prompt": format!("echo SCRATCHBOARD: {word}")},
            {"id": "read", "prompt": "cat $AGENTFLOW_SCRATCHBOARD", "depends_on": ["note"]},
        ]));
        pipeline["scratchboard"] = true.into();
        pipeline
    };
    lab.write("file", "");
    commit();
    assert_eq!(hits(&lab, &pipeline("one")), [""; 0]);
    let mut edited = pipeline("one");
    edited["nodes"][3]["env"] = json!({"A": "b"});
    let nodes = lab.run(&edited)["nodes"].take();
    assert_eq!(
        ["edit", "next", "note", "read"].map(|id| nodes[id]["cached"] == true),
        [true, true, true, false]
    );
    assert_has(nodes["next"]["diff"].as_str().unwrap(), &["+one"]);
    assert_has(nodes["read"]["output"].as_str().unwrap(), &["one"]);
    assert_eq!(hits(&lab, &pipeline("two")), [""; 0]);
    commit();
    assert_eq!(hits(&lab, &pipeline("two")), ["note", "read"]);
}

#[test]
fn what_cannot_work_is_refused() {
    let lab = Lab::new();
    let nodes = json!([
        {"id": "a", "prompt": "x", "cache": true, "findings": true},
        {"id": "b", "prompt": "x", "cacheFiles": ["../up"]},
        {"id": "c", "prompt": "x", "outputSchema": {"const": null}},
        {"id": "d", "prompt": "x", "outputSchema": {"$ref": "other.json"}},
    ]);
    lab.write("p.json", crate::conformance::pipeline("p", json!({"nodes": nodes})).to_string());
    let said = lab.exec("validate p.json").expect(2).stderr;
    assert_has(
        &said,
        &["[0].cache: cannot go with `findings`", "needs `cache: true`", "cacheFiles[0]: must not"],
    );
    assert_has(&said, &["outputSchema.const: kubectl drops a null", "nothing is fetched"]);
}
