//! The `ssh` target with the user's own configuration. Each test has much in it, as each host is sent the program.

mod faults;

use std::fs;

use serde_json::{Value, json};

use crate::flows::{agent, calls, flow, say, start_agent};
use crate::model_server::ModelServer;
use crate::sshd::{Sshd, USER};
use crate::support::{Lab, assert_has, executable, gate, plain, repo_root};

fn target() -> Value {
    json!({"kind": "ssh", "host": "build", "remote_workdir": "~"})
}

/// A plain pipeline whose nodes run in the home of the lab's sshd.
fn on_host(nodes: &Value) -> Value {
    let mut pipeline = plain(nodes);
    pipeline["node_defaults"]["target"] = target();
    pipeline
}

#[test]
fn one_host_serves_the_example_many_nodes_logins_and_a_fleet() {
    let lab = Lab::new();
    let sshd = Sshd::start(&lab);
    the_example_runs(&lab);
    let programs = sshd.home().join(".cache/agentflow/programs");
    let installed = || {
        let dirs = programs.read_dir().unwrap().map(|it| it.unwrap().path().join("lib/agentflow"));
        dirs.map(|it| it.metadata().unwrap().modified().unwrap()).collect::<Vec<_>>()
    };
    let first = installed();
    nodes_share_one_connection(&lab, &sshd);
    fields_have_their_meaning(&lab, &sshd);
    edits_and_notes_travel_both_ways(&lab);
    a_patch_from_there_fits_here(&lab, &sshd);
    a_login_is_lent_only_when_asked(&lab);
    a_fleet_files_a_finding(&lab, &sshd);
    assert_eq!((first.len(), installed()), (1, first));
}

fn the_example_runs(lab: &Lab) {
    let example = fs::read_to_string(repo_root().join("examples/remote.yaml")).unwrap();
    lab.write("remote.yaml", &example);
    assert_has(&lab.ok("doctor remote.yaml"), &["build is Linux"]);
    assert_has(&lab.ok("inspect remote.yaml"), &["target    ssh build", "cwd       ~/agentflow-example"]);
    assert_has(
        &lab.ok("run remote.yaml"),
        &[&format!("yaml: {} lines", example.lines().count()), "md: 0 lines"],
    );
}

/// The server allows one session, and each node waits for all.
fn nodes_share_one_connection(lab: &Lab, sshd: &Sshd) {
    let prompt =
        format!("touch at{{{{ item.index }}}}; set -- at*; [ $# -lt 20 ] || touch all; {}", gate("all"));
    let mut pipeline = on_host(&json!([{"id": "a", "prompt": prompt, "fanout": {"count": 20}}]));
    pipeline["concurrency"] = 20.into();
    let before = sshd.connection_count();
    assert_eq!(lab.run(&pipeline)["status"], "completed");
    assert_eq!(sshd.connection_count(), before + 1);
}

fn edits_and_notes_travel_both_ways(lab: &Lab) {
    let target = json!({"remote_workdir": "~/copied"});
    let mut pipeline = on_host(&json!([
        {"id": "a", "prompt": "echo 1 >n; echo SCRATCHBOARD: noted", "target": target},
        {"id": "b", "depends_on": ["a"], "start_from": ["a"], "target": target,
         "prompt": "echo 2 >>n; ls ~/copied; tail -1 $AGENTFLOW_SCRATCHBOARD"},
    ]));
    (pipeline["use_worktree"], pipeline["scratchboard"]) = (true.into(), true.into());
    let last = lab.run(&pipeline)["nodes"]["b"].take();
    assert_eq!(last["output"], "- noted", "{last:#}");
    assert_has(last["diff"].as_str().unwrap(), &["+++ b/n\n@@ -0,0 +1,2 @@\n+1\n+2\n"]);
}

/// From a linked worktree and from a part of it, neither of which is a repository there.
fn a_patch_from_there_fits_here(lab: &Lab, sshd: &Sshd) {
    lab.bash(
        "git init -q first; cd first; mkdir part; echo 1 | tee n part/n; git add .
         git -c user.name=a -c user.email=a@b commit -qm a; git worktree add -q ../linked",
    );
    let mut pipeline = on_host(&json!([
        {"id": "send", "agent": "sync", "prompt": "full"},
        {"id": "a", "depends_on": ["send"], "cache": true, "prompt": "echo 2 >>n; cat n"},
        {"id": "b", "depends_on": ["a"], "start_from": ["a"], "prompt": "cat n", "target": {"kind": "local"}},
    ]));
    pipeline["use_worktree"] = true.into();
    for dir in ["linked", "linked/part"] {
        pipeline["working_dir"] = dir.into();
        pipeline["node_defaults"]["target"]["remote_workdir"] = dir.into();
        let nodes = lab.run(&pipeline)["nodes"].take();
        assert_eq!(nodes["b"]["output"], "1\n2", "{nodes:#}");
    }
    // No commit here tells of this.
    fs::write(sshd.home().join("linked/part/n"), "0\n").unwrap();
    pipeline["nodes"][0] = json!({"id": "send", "prompt": "true"});
    assert_eq!(lab.run(&pipeline)["nodes"]["a"]["output"], "0\n2");
}

fn fields_have_their_meaning(lab: &Lab, sshd: &Sshd) {
    fs::copy(sshd.at("key"), lab.work().join("my %d key")).unwrap();
    lab.write("only-here", "");
    lab.write("replies.yaml", "conversations: [{turns: [{say: scripted}]}]");
    let spelt = json!({"remote_workdir": "", "host": sshd.address, "port": sshd.port, "username": USER,
        "identity_file": "my %d key", "cwd": "sub", "shell": "bash -c", "shell_init": ["export A=set"]});
    let nodes = lab.run(&on_host(&json!([
        {"id": "spelt", "prompt": "echo $A $B $PWD", "env": {"B": "$(b)"}, "target": spelt},
        {"id": "large", "prompt": "seq 400000"},
        {"id": "python", "agent": "python", "depends_on": ["large"],
         "prompt": "print(len(open({{ nodes.large.artifacts.output_txt }}).readlines()))"},
        {"id": "unmet", "prompt": "true", "success_criteria": [{"kind": "file_exists", "path": lab.work().join("only-here")}]},
        {"id": "absent", "agent": "codex", "executable": "no-such-program", "prompt": "Begin."},
        {"id": "scripted", "agent": "builtin", "provider": {"name": "script", "file": "replies.yaml"}, "prompt": "Begin."},
        {"id": "mode", "agent": "sync", "prompt": "{{ 'all' }}"},
    ])))["nodes"]
        .take();
    assert_eq!(nodes["spelt"]["output"], format!("set $(b) {}/sub", lab.work().display()), "{nodes}");
    assert_eq!(nodes["python"]["output"], "400000");
    assert_eq!(nodes["scripted"]["output"], "scripted");
    assert_eq!(nodes["unmet"]["reason"], "CriteriaNotMet");
    assert_has(&nodes["absent"]["message"].to_string(), &["on build: ", "`no-such-program` was not found"]);
    assert_has(&nodes["mode"]["message"].to_string(), &["`repo` or `full`"]);
}

fn a_login_is_lent_only_when_asked(lab: &Lab) {
    let answer = r#"cat >/dev/null; echo '{"type":"result","subtype":"success","result":"'$(cat $CLAUDE_CONFIG_DIR/.cred*)'"}'"#;
    executable(&lab.work().join("lent/agent"), answer);
    fs::create_dir(lab.user_home().join(".claude")).unwrap();
    fs::write(lab.user_home().join(".claude/.credentials.json"), "dummy-login").unwrap();
    let node = |id, agent, is_lent| {
        json!({"id": id, "agent": agent, "executable": "./agent", "prompt": "Begin.", "depends_on": ["send"],
            "target": {"forward_credentials": is_lent}})
    };
    let send = json!({"id": "send", "agent": "sync", "prompt": "full"});
    let mut pipeline = on_host(&json!([
        send,
        node("lent", "claude", true),
        node("own", "claude", false),
        node("none", "codex", true)
    ]));
    pipeline["working_dir"] = "lent".into();
    let nodes = lab.run(&pipeline)["nodes"].take();
    assert_eq!(
        (&nodes["lent"]["output"], &nodes["own"]["output"]),
        (&json!("dummy-login"), &json!("")),
        "{nodes}"
    );
    assert_has(&nodes["none"]["message"].to_string(), &["finds no login of codex"]);
}

fn a_fleet_files_a_finding(lab: &Lab, sshd: &Sshd) {
    let server = ModelServer::start(|request| match (request.agent(), request.turn()) {
        ("lead", 0) => calls([start_agent("reader", "Read.")]),
        ("reader", 0) => calls([("read_file", json!({"path": "a.rs"}))]),
        ("reader", 1) => calls([(
            "findings_report",
            json!({"file_path": "a.rs", "line_range": [1, 2], "summary": "only there", "severity": "high",
                "evidence": {"rationale": "why"}, "artifacts": [{"path": "a.rs"}]}),
        )]),
        _ => say("Done."),
    });
    // The scope is listed here, and the lines are read there.
    lab.write("a.rs", "one\n");
    fs::write(sshd.home().join("agentflow-example/a.rs"), "one\ntwo\n").unwrap();
    let agents = ["lead", "reader"].map(|name| agent(name, &json!({"tools": ["read_file"]})));
    let there = json!({"target": {"kind": "ssh", "host": "build", "remoteWorkdir": "agentflow-example"}});
    assert_eq!(lab.run_flow(&flow(&server, 1, &agents, &there), 0)["findings"], 1);
}
