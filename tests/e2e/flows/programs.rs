//! The real Codex, Claude Code, Pi and Kimi Code as members of a fleet.

use std::fs;
use std::process::{Child, Stdio};

use agentflow_rehearsal::{Message, Stop, ToolCall};
use serde_json::{Value, json};

use crate::agents::offline::offline;
use crate::agents::rig::of_hub;
use crate::model_server::{Gate, ModelServer, Reply, Request, TOKENS_PER_CALL};
use crate::support::{Done, Lab, eventually, executable, kill};

const PROGRAMS: [&str; 4] = ["codex", "claude", "pi", "kimi"];
const GPT: &str = "gpt-5.5";
const TEXT: &str = "fn main() {\n\tlet text = \"é $HOME\";\n\n    1\n}\n";
const INSTRUCTIONS: &str = "Mind \"the\" $(gap).";

/// The first word of its `name` is its program.
fn agent(name: &str, server: &ModelServer) -> Value {
    let program = program_of(name);
    let model = if program == "claude" { "claude-opus-5-5" } else { GPT };
    let provider = json!({"baseUrl": server.origin, "apiKeyEnv": "MODEL_KEY"});
    let prompt = format!("You are <{name}>. {INSTRUCTIONS}");
    json!({"name": name, "agent": program, "model": model, "provider": provider, "prompt": prompt, "tools": ["read_file"]})
}

fn program_of(name: &str) -> &str {
    name.split('-').next().unwrap()
}

fn caller(request: &Request) -> String {
    request.body.to_string().split_once("You are <").unwrap().1.split('>').next().unwrap().into()
}

fn reading(name: &str, path: &str) -> ToolCall {
    let (tool, key) = match program_of(name) {
        "codex" => {
            return ToolCall::new(
                "exec_command",
                json!({"cmd": format!("nl -ba {path}"), "yield_time_ms": 30_000}),
            );
        }
        "claude" => ("Read", "file_path"),
        "pi" => ("read", "path"),
        _ => ("Read", "path"),
    };
    ToolCall::new(tool, json!({key: path}))
}

fn marking(name: &str, paths: &[&str]) -> ToolCall {
    of_hub(program_of(name), "assets_mark", json!({"kind": "code:file", "depth": "reviewed", "paths": paths}))
}

fn start(lab: &Lab, agents: &[Value], mut spec: Value) -> Child {
    let names: Vec<_> = agents.iter().map(|agent| &agent["name"]).collect();
    (spec["lead"], spec["pool"], spec["agents"]) =
        (names[0].clone(), json!({"agents": names}), json!(agents));
    (spec["scope"], spec["coverage"]) =
        (json!({"authorized": true, "roots": [{"kind": "code:repo", "path": "src"}]}), json!({"reach": 1}));
    let flow = json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Agentiflow", "metadata": {"name": "test"}, "spec": spec});
    lab.write("flow.json", flow.to_string());
    let mut command = lab.bounded(crate::support::PROGRAM, "local apply -f flow.json --wait");
    command.env("CLAUDE_CODE_TMPDIR", lab.user_home()).env("MODEL_KEY", "dummy-key");
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn times(request: &Request, text: &str) -> usize {
    request.body.to_string().matches(text).count()
}

/// An agent that reaches `server` by the user's own settings.
fn on_login(lab: &Lab, name: &str, server: &ModelServer) -> Value {
    let origin = &server.origin;
    let (file, settings) = match program_of(name) {
        "claude" => {
            let env = json!({"ANTHROPIC_BASE_URL": origin, "ANTHROPIC_AUTH_TOKEN": "dummy-login"});
            (".claude/settings.json", json!({"env": env}).to_string())
        }
        "pi" => {
            let own = json!({"api": "openai-completions", "baseUrl": origin, "apiKey": "x", "models": [{"id": GPT}]});
            (".pi/agent/models.json", json!({"providers": {"own": own}}).to_string())
        }
        "kimi" => {
            let provider = format!("providers.own = {{type = 'kimi', base_url = '{origin}', api_key = 'x'}}");
            let model =
                format!("models.'{GPT}' = {{provider = 'own', model = '{GPT}', max_context_size = 200000}}");
            (".kimi-code/config.toml", format!("telemetry = false\n{provider}\n{model}\n"))
        }
        _ => {
            let provider = format!("model_providers.own = {{name = 'own', base_url = '{origin}'}}");
            let quiet = "analytics.enabled = false\nfeatures.plugins = false";
            (".codex/config.toml", format!("model_provider = 'own'\n{provider}\n{quiet}\n"))
        }
    };
    let file = lab.user_home().join(file);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, settings).unwrap();
    let mut agent = agent(name, server);
    agent["auth"] = "subscription".into();
    agent["provider"] = (program_of(name) == "pi").then(|| json!({"name": "own"})).into();
    agent
}

#[test]
fn programs_as_units_get_mail_mark_only_what_they_read_and_are_seen_to_be_refused() {
    const LOGINS: [&str; 4] = ["codex-login", "claude-login", "pi-login", "kimi-login"];
    offline(|| {
        let (lab, sent, units) = (Lab::new(), Gate::default(), [&PROGRAMS[..], &LOGINS].concat());
        let dispatch =
            |name: &&str| ToolCall::new("dispatch", json!({"kind": "agent", "name": name, "prompt": "Go."}));
        let mut opening: Vec<_> = units.iter().map(dispatch).collect();
        opening.push(ToolCall::new("msg_send", json!({"to": "broadcast", "body": "A-LETTER"})));
        opening.push(ToolCall::new("board_directive", json!({"body": "A-DIRECTIVE"})));
        let server = ModelServer::start(move |request| {
            let name = caller(request);
            let file = format!("src/{name}.rs");
            match (name.as_str(), request.turn()) {
                ("builtin", 0) => Reply::Tools(opening.clone()),
                ("builtin", 1) => {
                    sent.open();
                    Reply::Tool("join", json!({}))
                }
                (_, 0) => Reply::Tools(vec![reading(&name, &file)]).held(&sent),
                (_, 1) => Reply::Tools(vec![marking(&name, &[&file, "src/unread.rs"])]),
                _ if PROGRAMS.contains(&&*name) => {
                    Reply::Message(Message { stop: Stop::Refusal, ..Message::saying("No.") })
                }
                _ => Reply::Text("All done.".into()),
            }
        });
        for name in units.iter().chain(&["unread"]) {
            lab.write(&format!("src/{name}.rs"), TEXT);
        }
        let mut agents: Vec<_> =
            ["builtin"].iter().chain(&PROGRAMS).map(|name| agent(name, &server)).collect();
        agents[1..4].iter_mut().for_each(|agent| agent["effort"] = "low".into());
        agents.extend(LOGINS.map(|name| on_login(&lab, name, &server)));
        // A checkout is not trusted.
        for line in ["init", "add src", "-c user.name=A -c user.email=a@example.com commit -m a"] {
            Done::from(lab.bounded("git", line).output().unwrap()).expect(0);
        }
        let spec = json!({"budget": {"rounds": 1}, "workspace": {"git": {"url": lab.work()}}});
        Done::from(start(&lab, &agents, spec).wait_with_output().unwrap())
            .expect(1)
            .says(&["budget_exhausted"]);

        let requests = server.take_requests();
        let last = |name: &str| requests.iter().rfind(|it| caller(it) == name).unwrap();
        assert_eq!(
            (times(last("builtin"), "the model refused"), times(last("builtin"), "All done.")),
            (4, LOGINS.len())
        );
        for name in units {
            let request = last(name);
            assert_eq!(times(request, r#"effort":"low""#) > 0, PROGRAMS[..3].contains(&name), "{name}");
            assert!(request.mentions(INSTRUCTIONS), "{name}");
            let counts = ["A-LETTER", "A-DIRECTIVE", "effective_depth", "you have not read"]
                .map(|it| times(request, it));
            assert_eq!(counts, [1; 4], "{name}");
            let tools = request.body["tools"].to_string();
            assert!(!tools.contains(r#""name":"Grep""#) && !tools.contains(r#""name":"grep""#), "{name}");
        }
        let letter = lab.json("local messages test --kind broadcast -o json");
        assert_eq!(letter["seen_by"].as_array().unwrap().len(), PROGRAMS.len() + LOGINS.len());
    });
}

#[test]
fn each_program_leads_one_conversation_through_a_turn_limit_and_an_interrupt() {
    offline(|| {
        for name in PROGRAMS {
            let (lab, never) = (Lab::new(), Gate::default());
            lab.write("src/a.rs", TEXT);
            lab.write("src/b.rs", TEXT);
            let held = never.clone();
            let server = ModelServer::start(move |request| {
                let read = times(request, "let text");
                match (read, request.mentions("A-LETTER"), request.mentions("effective_depth")) {
                    (0, ..) => Reply::Tools(vec![reading(name, "src/a.rs")]),
                    (1, ..) => Reply::Tools(vec![reading(name, "src/b.rs")]),
                    (_, false, _) => Reply::Text("Too late.".into()).held(&held),
                    (_, _, false) => Reply::Tools(vec![marking(name, &["src/a.rs", "src/b.rs"])]),
                    _ => Reply::Text("All done.".into()),
                }
            });
            let spec = json!({"budget": {"rounds": 3}, "round": {"leadMaxTurns": 2}});
            let mut run = start(&lab, &[agent(name, &server)], spec);
            eventually("the second round", || never.waiting() == 1 || run.try_wait().unwrap().is_some());
            lab.exec("local send test A-LETTER --now");
            Done::from(run.wait_with_output().unwrap()).expect(0);
            let requests = server.take_requests();
            let last = requests.last().unwrap();
            assert!(last.mentions("# Round 2") && !requests[1].mentions("# Round 1"), "{name}");
            assert_eq!(times(last, "$(gap)"), 1, "{name}");
            assert_eq!(last.body["tools"], requests[0].body["tools"], "{name}");
            assert!(!last.mentions("conversation was lost"), "{name}");
        }
    });
}

#[test]
fn a_lead_on_a_login_pays_for_each_round_once() {
    offline(|| {
        for name in ["codex-login", "claude-login"] {
            let (lab, server) = (Lab::new(), ModelServer::answering("Nothing yet."));
            lab.write("src/a.rs", TEXT);
            let run = start(&lab, &[on_login(&lab, name, &server)], json!({"budget": {"rounds": 2}}));
            Done::from(run.wait_with_output().unwrap()).expect(1).says(&["budget_exhausted"]);
            assert_eq!(
                server.take_requests().iter().map(Request::turn).collect::<Vec<_>>(),
                [0, 1],
                "{name}"
            );
            assert_eq!(lab.flow_status()["spend"]["tokens"], 2 * TOKENS_PER_CALL, "{name}");
        }
    });
}

#[test]
fn a_script_leads_a_program_through_its_rounds() {
    offline(|| {
        let lab = Lab::new();
        lab.write("src/a.rs", TEXT);
        let mark = json!({"tool": "assets.mark", "input": {"kind": "code:file", "depth": "reviewed", "paths": ["src/a.rs"]}});
        let turns = json!([{"run": "cat src/a.rs"}, {"calls": [mark]}, {"say": "Done."}]);
        lab.write("replies.json", json!({"conversations": [{"node": "lead", "turns": turns}]}).to_string());
        for name in ["codex", "claude"] {
            let provider = json!({"name": "script", "file": "replies.json"});
            let lead = json!({"name": name, "agent": name, "prompt": "Lead.", "provider": provider, "tools": ["bash"]});
            let run = start(&lab, &[lead], json!({"budget": {"rounds": 2}, "round": {"leadMaxTurns": 1}}));
            Done::from(run.wait_with_output().unwrap()).expect(0).says(&["coverage_reached"]);
            lab.ok("local delete agentiflow/test");
        }
    });
}

#[test]
fn a_lead_whose_session_went_with_its_worker_is_told_what_it_did() {
    offline(|| {
        let (lab, never) = (Lab::new(), Gate::default());
        let held = never.clone();
        let server = ModelServer::start(move |request| match request.turn() {
            0 if request.mentions("conversation was lost") => Reply::Text("Back.".into()),
            0 => Reply::Tools(vec![reading("claude", "src/a.rs")]),
            _ => Reply::Text("Never.".into()).held(&held),
        });
        lab.write("src/a.rs", TEXT);
        let program = lab.work().join("program");
        executable(&program, "echo $PPID > worker\nexec claude \"$@\"");
        let mut lead = agent("claude", &server);
        lead["executable"] = json!(program);
        let run = start(&lab, &[lead], json!({"budget": {"rounds": 1}}));
        eventually("its result", || {
            never.waiting() == 1 && lab.ok("local logs agentiflow/test lead").contains("let text")
        });
        kill(lab.pids("worker")[0]);
        Done::from(run.wait_with_output().unwrap()).expect(1).says(&["budget_exhausted"]);
        let last = server.take_requests().pop().unwrap();
        assert!(last.turn() == 0 && last.mentions("let text") && last.mentions("worker was lost"));
    });
}

#[test]
fn an_urgent_message_ends_a_round_on_a_login_and_opens_the_next() {
    offline(|| {
        let (lab, never) = (Lab::new(), Gate::default());
        let held = never.clone();
        let server = ModelServer::start(move |request| {
            let reply = Reply::Text("Heard.".into());
            if request.mentions("A-LETTER") { reply } else { reply.held(&held) }
        });
        lab.write("src/a.rs", TEXT);
        let run = start(&lab, &[on_login(&lab, "claude-login", &server)], json!({"budget": {"rounds": 2}}));
        eventually("its call", || never.waiting() == 1);
        lab.ok("local send test A-LETTER --now");
        Done::from(run.wait_with_output().unwrap()).expect(1).says(&["budget_exhausted"]);
        assert_eq!(lab.json("local messages test -o json")["seen_by"], json!(["lead"]));
    });
}
