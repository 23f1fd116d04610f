//! Agents in containers, whose model is on the worker's loopback and so out of their own reach.

use std::fs;

use serde_json::{Value, json};

use super::{lab, output, target, tools};
use crate::flows::{agent, calls, flow, say, start_agent};
use crate::model_server::{ModelServer, Reply, TOKENS_PER_CALL};
use crate::support::{Done, Lab, assert_has, plain};

const KEY: &str = "dummy-key-of-the-provider";

fn asking(id: &str, agent: &str, model: &str, server: &ModelServer, more: &Value) -> Value {
    let provider = json!({"base_url": server.origin, "api_key_env": "MODEL_KEY"});
    json!({"id": id, "agent": agent, "model": model, "provider": provider, "tools": "read_write", "prompt": "Begin.",
        "target": target(more)})
}

fn run(lab: &Lab, nodes: &[Value]) -> Value {
    lab.write("p.json", plain(&json!(nodes)).to_string());
    let done = lab.command(&["run", "p.json", "-o", "json"]).env("MODEL_KEY", KEY).output().unwrap();
    Done::from(done).json()["nodes"].take()
}

fn with_programs(policy: &str) -> Value {
    let mounts = json!([{"source": tools(), "target": "/tools", "read_only": true}]);
    json!({"image": "glibc", "network_policy": policy, "mounts": mounts})
}

#[test]
#[ignore = "needs hack/docker-host"]
fn the_built_in_agent_needs_nothing_of_an_image_and_is_metered_under_every_policy() {
    let server = ModelServer::start(|request| match request.turn() {
        0 => calls([
            ("read_file", json!({"path": "note"})),
            ("bash", json!({"command": "echo $PWD$MODEL_KEY"})),
        ]),
        _ => say(&json!(request.results()).to_string()),
    });
    let lab = lab();
    lab.write("note", "a note");
    super::docker("network create inner --internal");
    let policies = ["gateway", "bridge", "host", "inner"];
    let node = |policy| {
        asking(policy, "builtin", "m", &server, &json!({"image": "empty", "network_policy": policy}))
    };
    let nodes = run(&lab, &policies.map(node));
    for id in policies {
        let said = output(&nodes, id);
        assert!(said.contains("a note") && said.contains("/workspace") && !said.contains(KEY), "{said}");
        assert_eq!(nodes[id]["spend"]["tokens"], 2 * TOKENS_PER_CALL);
    }
    assert_eq!(server.count(), 8);
}

#[test]
#[ignore = "needs hack/docker-host"]
fn codex_and_claude_code_work_with_no_network_and_no_key() {
    let script = |name| format!("{{ pwd; env; }} >{name}");
    let server = ModelServer::start(move |request| match (request.turn(), request.agent()) {
        (0, "gpt-5.5") => {
            Reply::Tool("exec_command", json!({"cmd": script("codex"), "yield_time_ms": 30_000}))
        }
        (0, _) => Reply::Tool("Bash", json!({"command": script("claude")})),
        _ => say("done"),
    });
    let (lab, programs) = (lab(), [("codex", "gpt-5.5"), ("claude", "claude-opus-5-5")]);
    let nodes =
        run(&lab, &programs.map(|(id, model)| asking(id, id, model, &server, &with_programs("gateway"))));
    for (id, _) in programs {
        assert_eq!(
            (output(&nodes, id), &nodes[id]["spend"]["tokens"]),
            ("done", &json!(2 * TOKENS_PER_CALL))
        );
        assert!(lab.read(id).starts_with("/workspace\n") && !lab.read(id).contains(KEY), "{}", lab.read(id));
    }
    assert!(server.take_requests().iter().all(|request| format!("{:?}", request.headers).contains(KEY)));
}

#[test]
#[ignore = "needs hack/docker-host"]
fn codex_has_the_users_login_only_when_it_inherits_it() {
    let (lab, server) = (lab(), ModelServer::answering("done"));
    let own = format!(
        "model_provider = 'own'\nanalytics.enabled = false\nfeatures.plugins = false\n\
         model_providers.own = {{name = 'own', base_url = '{}', requires_openai_auth = true}}\n",
        server.origin
    );
    let home = lab.user_home().join(".codex");
    fs::create_dir(&home).unwrap();
    fs::write(home.join("config.toml"), own).unwrap();
    fs::write(home.join("auth.json"), json!({"OPENAI_API_KEY": "dummy-login"}).to_string()).unwrap();
    lab.write("look", "#!/bin/sh\nls -A ~ >seen");
    super::bash(&lab, "chmod +x look");
    let node = |id: &str, inherits: bool, executable: &str| {
        let mut target = target(&with_programs("host"));
        target["inherit_credentials"] = inherits.into();
        json!({"id": id, "agent": "codex", "model": "gpt-5.5", "auth": "subscription", "prompt": "Begin.",
            "executable": executable, "target": target})
    };
    let nodes = run(&lab, &[node("heir", true, "codex"), node("other", false, "/workspace/look")]);
    assert_eq!(output(&nodes, "heir"), "done");
    assert_eq!(lab.ok("inspect p.json").matches("it can read your login files").count(), 1);
    assert_eq!(server.take_requests()[0].header("authorization"), Some("Bearer dummy-login"));
    assert_eq!(fs::read(lab.work().join("seen")).unwrap(), b"");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_member_of_a_fleet_files_a_finding_from_a_container() {
    let server = ModelServer::start(|request| match (request.agent(), request.turn()) {
        ("lead", 0) => calls([start_agent("reader", "Read.")]),
        ("reader", 0) => calls([("read_file", json!({"path": "/workspace/a.rs"}))]),
        ("reader", 1) => calls([(
            "findings_report",
            json!({"file_path": "a.rs", "line_range": [1, 2], "summary": "a flaw", "severity": "high",
                "evidence": {"rationale": "why"}, "artifacts": [{"path": "a.rs"}]}),
        )]),
        _ => say("Done."),
    });
    let lab = lab();
    lab.write("a.rs", "one\ntwo\n");
    let boxed = json!({"tools": ["read_file"], "target": {"kind": "docker", "image": "empty", "networkPolicy": {"mode": "gateway"}}});
    let status =
        lab.run_flow(&flow(&server, 1, &[agent("lead", &boxed), agent("reader", &boxed)], &json!({})), 0);
    assert_eq!(status["findings"], 1);
}

#[test]
#[ignore = "needs hack/docker-host"]
fn the_built_in_agent_has_its_home_and_its_mounts() {
    let server = ModelServer::start(|request| match request.turn() {
        0 => calls([
            ("bash", json!({"command": "echo shell >~/f && cp ~/f /out/x"})),
            ("read_file", json!({"path": "/in/f"})),
            ("write_file", json!({"path": "/out/y", "content": "tool"})),
            ("write_file", json!({"path": "/in/y", "content": "tool"})),
        ]),
        _ => say(&json!(request.results()).to_string()),
    });
    let lab = lab();
    super::bash(&lab, "mkdir in out; echo guide >in/f");
    let mounts =
        json!([{"source": "in", "target": "/in", "read_only": true}, {"source": "out", "target": "/out"}]);
    let mut node =
        asking("mounted", "builtin", "m", &server, &json!({"network_policy": "gateway", "mounts": mounts}));
    node["env"] = json!({"PATH": "/bin"});
    assert_has(output(&run(&lab, &[node]), "mounted"), &["guide", "Read-only file system"]);
    assert_eq!([lab.read("out/x"), lab.read("out/y")], ["shell\n", "tool"]);
    assert_has(&lab.ok("inspect p.json"), &["docker busy, network gateway", "in at /in, read-only"]);
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_child_never_waits_for_the_container_of_a_lead_that_waits_for_it() {
    let server = ModelServer::start(|request| match (request.agent(), request.turn()) {
        ("lead", 0) => calls([("write_file", json!({"path": "late/f", "content": ""}))]),
        ("lead", 1) => calls([start_agent("early", "Go."), start_agent("late", "Go.")]),
        ("lead", 2 | 3) => calls([("join", json!({"timeout_secs": 3600}))]),
        _ => say("Done."),
    });
    let lab = lab();
    super::bash(&lab, "mkdir early; echo one >early/f");
    let boxed = |name, mounts: Value| {
        let target = json!({"kind": "docker", "image": "empty", "networkPolicy": {"mode": "gateway"}, "mounts": mounts});
        agent(name, &json!({"tools": ["write_file"], "target": target}))
    };
    let child = |name| boxed(name, json!([{"source": name, "target": "/in", "readOnly": true}]));
    let agents = [boxed("lead", json!([])), child("early"), child("late")];
    lab.start_flow(&flow(&server, 1, &agents, &json!({"budget": {"rounds": 1}})));
    lab.wait_flow().expect(1);
    let requests = server.take_requests();
    assert!(requests.iter().any(|it| it.agent() == "early"));
    assert!(requests.iter().any(|it| json!(it.results()).to_string().contains("could swap it for a link")));
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_wrong_answer_is_corrected_within_the_container() {
    let server = ModelServer::start(|request| say(["seven", "7"][request.turn().min(1)]));
    let (lab, agents) = (lab(), ["builtin", "claude"]);
    let node = |id| {
        let mut node = asking(id, id, "claude-opus-5-5", &server, &with_programs("gateway"));
        node["output_schema"] = json!({"type": "integer"});
        node
    };
    let nodes = run(&lab, &agents.map(node));
    for id in agents {
        assert_eq!((output(&nodes, id), &nodes[id]["spend"]["tokens"]), ("7", &json!(2 * TOKENS_PER_CALL)));
    }
}
