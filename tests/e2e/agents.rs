//! The real Codex, Claude Code, Pi and Kimi Code, driven through `agentflow` against a scripted model.

pub(crate) mod offline;
pub(crate) mod rig;
mod schema;
mod tools;
mod trust;

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use agentflow_crds::Dialect;
use serde_json::{Value, json};

use self::offline::offline;
use self::rig::{KEY, Rig, Way, assert_paid_by, running};
use crate::model_server::{Reply, TOKENS_PER_CALL};
use crate::support::{assert_has, repo_root};

const PROGRAMS: [&str; 4] = ["codex", "claude", "pi", "kimi"];

fn answering(text: &'static str) -> Rig {
    Rig::new(|_, _| Reply::Text(text.into()))
}

/// The arguments of every process in this test's network namespace.
fn command_lines() -> String {
    let namespace = |process: &Path| fs::read_link(process.join("ns/net")).ok();
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let ours = processes.filter(|process| namespace(process) == namespace(Path::new("/proc/self")));
    ours.filter_map(|process| fs::read_to_string(process.join("cmdline")).ok()).collect()
}

#[test]
fn each_program_answers_and_is_metered_through_the_gateway_and_on_a_login() {
    const ANSWER: &str = "It's \"$(fine)\".\n  {{ 6 * 7 }} é";
    offline(|| {
        let rig = Rig::new(|agent, request| {
            let running_now = command_lines();
            let shows_key = running_now.contains(KEY);
            match request.turn() {
                _ if shows_key || running_now.is_empty() => Reply::Error("a key is in an argument"),
                0 => Reply::Tools(vec![running(agent, "echo $((6 * 7))$ONE$TWO$MODEL_KEY")]),
                _ => Reply::Text(ANSWER.into()),
            }
        });
        let mut nodes = Vec::new();
        for way in Way::all() {
            let (id, fields) = (way.id("a"), json!({"tools": "read_write", "env": {"ONE": "-node"}}));
            let prompt = format!(
                "{{% for e in nodes.{id}.trace %}}echo {{{{ e.kind }}}} {{{{ e.content | trim }}}}\n{{% endfor %}}"
            );
            nodes.push(rig.node(way, "a", &fields));
            nodes.push(json!({"id": way.id("trace"), "dependsOn": [id], "prompt": prompt}));
        }
        let price = |way: Way| json!({"model": way.model(), "inputPerMtok": 1, "outputPerMtok": 2});
        let pricing: Vec<_> = Way::gateways()[..3].iter().map(|way| price(*way)).collect();
        let nodes = rig.run_with(json!({"nodes": nodes, "pricing": pricing}), &[("TWO", "-caller")]);

        for way in Way::all() {
            let (id, trace) = (way.id("a"), nodes[way.id("trace")]["output"].as_str().unwrap_or_default());
            let (request, node) = (rig.conversation(&nodes, &id), &nodes[&id]);
            assert_paid_by(way, &request);
            assert_eq!((&node["output"], &request.body["model"]), (&json!(ANSWER), &json!(way.model())));
            assert_eq!(node["spend"]["tokens"], 2 * TOKENS_PER_CALL, "{id}");
            assert!(node["spend"]["usd"].as_f64().is_some_and(|usd| usd > 0.0), "{id}: {node}");
            let (call, rest) = trace.split_once('\n').unwrap();
            assert!(call.starts_with("tool_call ") && call.contains("6 * 7"), "{id}: {trace}");
            assert_eq!(rest, format!("tool_result 42-node-caller\nmessage {ANSWER}"), "{id}");
        }
        let search = Command::new("grep").args(["-rlF", KEY]).arg(rig.lab.home()).output().unwrap();
        assert_eq!((String::from_utf8_lossy(&search.stdout), search.status.code()), ("".into(), Some(1)));
    });
}

#[test]
fn a_long_prompt_extra_args_executable_and_capture_take_effect() {
    offline(|| {
        let rig = answering("done");
        let lines: Vec<_> = (0..50_000).map(|number| format!("--line {number}: \"é\" $(x) \\")).collect();
        let text = lines.join("\n");
        let prompt = format!("{}.", &text[..text.floor_char_boundary((1 << 20) - 50)]);
        let arguments = [
            (json!(["--search"]), r#""external_web_access":true"#),
            (json!(["--append-system-prompt", "Be terse."]), "Be terse."),
            (json!(["--thinking", "high"]), r#""reasoning_effort":"high""#),
            (json!(["--add-dir", "/usr/share"]), "/usr/share"),
        ];
        let nodes = Way::gateways().into_iter().zip(&arguments).map(|(way, (arguments, _))| {
            let program = rig.script(way.agent, &format!("touch {0}\nexec {0} \"$@\"", way.agent));
            let fields =
                json!({"prompt": prompt, "extraArgs": arguments, "executable": program, "capture": "trace"});
            rig.node(way, "a", &fields)
        });
        let roomy = json!({"model": Way::gateways()[2].model(), "inputPerMtok": 1, "outputPerMtok": 1, "contextWindow": 2_000_000});
        let nodes = rig.run(json!({"nodes": nodes.collect::<Vec<_>>(), "pricing": [roomy]}));

        for (way, (_, effect)) in Way::gateways().into_iter().zip(arguments) {
            let request = rig.conversation(&nodes, &way.id("a"));
            assert!(request.mentions(&prompt) && request.body.to_string().contains(effect), "{}", way.agent);
            assert!(rig.lab.work().join(way.agent).exists());
            let events = nodes[way.id("a")]["output"].as_str().unwrap().lines();
            let events: Vec<Value> = events.map(|line| serde_json::from_str(line).unwrap()).collect();
            assert!(events.len() >= 3, "{events:?}");
        }
    });
}

#[test]
fn every_call_is_one_that_a_cap_can_bound() {
    offline(|| {
        let rig = answering("done");
        let pi = Way::gateways()[2];
        let mut nodes = rig.nodes(&Way::gateways(), "a", &json!({}));
        nodes.push(rig.node(Way::gateways()[0], "usual", &json!({"model": ""})));
        for api in ["responses", "messages"] {
            nodes.push(rig.node(pi, api, &json!({})));
            nodes.last_mut().unwrap()["provider"]["wireApi"] = api.into();
        }
        let ids: Vec<String> = nodes.iter().map(|node| node["id"].as_str().unwrap().into()).collect();
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", proxy.local_addr().unwrap());
        let spec = json!({"nodes": nodes, "budget": {"tokens": 100_000_000}});
        let nodes = rig.run_with(spec, &[("HTTPS_PROXY", &address), ("HTTP_PROXY", &address)]);
        proxy.set_nonblocking(true).unwrap();
        assert!(proxy.accept().is_err(), "a program made a call on the side");

        for id in ids {
            let body = rig.conversation(&nodes, &id).body;
            let limit =
                ["max_tokens", "max_completion_tokens", "max_output_tokens"].map(|name| body[name].as_u64());
            assert!(limit.into_iter().flatten().any(|tokens| tokens <= 64_000), "{id}: {limit:?}");
            assert_eq!(rig.requests(&id).len(), 1, "{id}");
        }
        let dialects = ["a", "responses", "messages"].map(|role| rig.requests(&pi.id(role))[0].dialect());
        assert_eq!(dialects, [Dialect::Chat, Dialect::Responses, Dialect::Messages]);
    });
}

#[test]
fn each_program_asks_a_model_as_its_maker_wants() {
    offline(|| {
        let (rig, [_, claude, pi, _]) = (answering("done"), Way::gateways());
        let mut thinker = rig.node(pi, "claude", &json!({"model": "claude-opus-5-5:xhigh"}));
        thinker["provider"]["wireApi"] = "messages".into();
        let kimi = rig.node(pi, "kimi", &json!({"model": "kimi-k2.6", "extraArgs": ["--thinking", "high"]}));
        let long = rig.node(claude, "long", &json!({"model": "claude-opus-5-5[1m]"}));
        let nodes = rig.run(json!({"nodes": [thinker, kimi, long], "budget": {"usd": 100}}));
        let sent = |id: String, pointers: [&str; 3]| {
            let body = rig.conversation(&nodes, &id).body;
            Value::from_iter(pointers.map(|pointer| body.pointer(pointer).cloned()))
        };
        let of_claude = ["/model", "/thinking/type", "/max_tokens"];
        for id in [pi.id("claude"), claude.id("long")] {
            assert_eq!(sent(id, of_claude), json!(["claude-opus-5-5", "adaptive", 32_000]));
        }
        assert_eq!(rig.requests(&pi.id("claude"))[0].body["output_config"]["effort"], "xhigh");
        let of_kimi = ["/thinking/type", "/reasoning_effort", "/store"];
        assert_eq!(sent(pi.id("kimi"), of_kimi), json!(["enabled", null, null]));
    });
}

#[test]
fn an_api_error_or_a_missing_program_fails_the_node_and_says_why() {
    offline(|| {
        let rig = Rig::new(|_, _| Reply::Error("the model is on holiday"));
        let absent = json!({"executable": "no-such-program"});
        let in_shell = json!({"executable": "no-such-program", "target": {"shell": "bash"}});
        let cases = [
            ("refused", json!({}), ["AgentError", "the model is on holiday"]),
            ("absent", absent, ["LaunchFailed", "npm install -g"]),
            ("shell", in_shell, ["LaunchFailed", "npm install -g"]),
        ];
        let nodes = cases.iter().flat_map(|(role, fields, _)| rig.nodes(&Way::gateways(), role, fields));
        let nodes = rig.run(json!({"nodes": nodes.collect::<Vec<_>>()}));
        for (role, _, [reason, cause]) in cases {
            for node in Way::gateways().map(|way| &nodes[way.id(role)]) {
                assert_eq!((&node["status"], &node["reason"]), (&json!("failed"), &json!(reason)), "{node}");
                assert_has(node["message"].as_str().unwrap(), &[cause]);
            }
        }
    });
}

#[test]
fn inspect_shows_each_launch_and_no_secret() {
    let rig = answering("done");
    let mcps = json!([
        {"name": "pipe", "command": "server", "args": ["SECRET"], "env": {"A": "SECRET"}},
        {"name": "web", "transport": "streamable_http", "url": "http://127.0.0.1:1/SECRET", "headers": {"A": "SECRET"}},
    ]);
    let ways = [Way::all(), vec![Way { agent: "builtin", has_login: false }]].concat();
    let nodes = ways.iter().map(|way| {
        let like = Way { agent: if way.agent == "builtin" { "pi" } else { way.agent }, ..*way };
        let fields =
            json!({"id": way.id("a"), "agent": way.agent, "mcps": mcps, "env": {"MODEL_KEY": "SECRET"}});
        rig.node(like, "a", &fields)
    });
    let spec = json!({"nodes": nodes.collect::<Vec<_>>()});
    rig.lab.write("p.json", crate::conformance::pipeline("test", spec).to_string());
    let (text, listed) = (rig.lab.ok("inspect p.json"), rig.lab.json("inspect p.json -o json"));
    assert!(!format!("{text}{listed}").contains("SECRET"), "{text}");
    for (node, way) in listed["nodes"].as_array().unwrap().iter().zip(ways) {
        assert_eq!(node["command"][0].as_str(), Some(way.agent).filter(|it| *it != "builtin"), "{node}");
        assert_eq!(node["mcps"], json!(["pipe", "web"]));
    }
}

#[test]
fn the_example_runs_on_the_users_own_settings() {
    offline(|| {
        let root = repo_root().canonicalize().unwrap();
        let rig = Rig::new(move |agent, request| {
            match (request.mentions("A bug."), request.mentions("A stale line.")) {
                _ if !request.mentions(root.to_str().unwrap()) => Reply::Error("it runs elsewhere"),
                (true, true) => Reply::Text("Both hold.".into()),
                _ => Reply::Text(if agent == "codex" { "A bug." } else { "A stale line." }.into()),
            }
        });
        let result = rig.run_file(&repo_root().join("examples/agents.yaml"), &[]);
        assert_eq!(result["nodes"]["verdict"]["output"], "Both hold.", "{result:#}");
    });
}
