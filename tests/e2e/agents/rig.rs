//! A lab in which each program has a scripted model, through the gateway and on a login.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use agentflow_rehearsal::ToolCall;
use serde_json::{Value, json};

use super::PROGRAMS;
use crate::conformance::pipeline;
use crate::model_server::{ModelServer, Reply, Request};
use crate::support::{Done, Lab, executable};

pub(super) const KEY: &str = "dummy-key-of-the-provider";
pub(super) const LOGIN: &str = "dummy-login";
/// The value of keys in the caller's environment that no node asks for.
pub(super) const STRAY: &str = "dummy-stray";
const STRAY_KEYS: [&str; 6] = [
    "OPENAI_API_KEY",
    "CODEX_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "KIMI_API_KEY",
    "KIMI_MODEL_API_KEY",
];

/// A program, and how it reaches its model.
#[derive(Clone, Copy)]
pub(super) struct Way {
    pub(super) agent: &'static str,
    pub(super) has_login: bool,
}

impl Way {
    pub(super) fn gateways() -> [Self; 4] {
        PROGRAMS.map(|agent| Self { agent, has_login: false })
    }

    pub(super) fn logins() -> [Self; 4] {
        PROGRAMS.map(|agent| Self { agent, has_login: true })
    }

    pub(super) fn all() -> Vec<Self> {
        [Self::gateways(), Self::logins()].concat()
    }

    /// Of its node in this `role`.
    pub(super) fn id(self, role: &str) -> String {
        format!("{}_{}_{role}", self.agent, if self.has_login { "login" } else { "gateway" })
    }

    pub(super) fn model(self) -> &'static str {
        match self.agent {
            "codex" => "gpt-5.5",
            "claude" => "claude-opus-5-5",
            _ => "vendor/model:8b",
        }
    }
}

pub(super) struct Rig {
    pub(super) lab: Lab,
    /// In the order of [`PROGRAMS`].
    servers: [ModelServer; 4],
    requests: RefCell<Vec<Request>>,
}

impl Rig {
    /// `script` is told which program asks.
    pub(super) fn new(script: impl Fn(&str, &Request) -> Reply + Clone + Send + Sync + 'static) -> Self {
        let servers = PROGRAMS.map(|agent| {
            let script = script.clone();
            ModelServer::start(move |request| script(agent, request))
        });
        let rig = Self { lab: Lab::new(), servers, requests: RefCell::default() };
        rig.log_in();
        rig
    }

    /// Each program makes its `calls`, one in a turn, and then says `done`.
    pub(super) fn calling(
        calls: impl Fn(&str, &Request) -> Vec<ToolCall> + Clone + Send + Sync + 'static,
    ) -> Self {
        Self::new(move |agent, request| {
            let call = calls(agent, request).into_iter().nth(request.turn());
            call.map_or(Reply::Text("done".into()), |call| Reply::Tools(vec![call]))
        })
    }

    pub(super) fn origin(&self, agent: &str) -> &str {
        &self.servers[PROGRAMS.iter().position(|known| *known == agent).unwrap()].origin
    }

    /// Gives the user settings with which each program reaches its server by itself.
    fn log_in(&self) {
        let [codex, claude, pi, kimi] = PROGRAMS.map(|agent| self.origin(agent));
        let model = Way::logins()[2].model();
        let oauth = json!({"accessToken": LOGIN, "expiresAt": 1_u64 << 42, "scopes": ["user:inference"]});
        let own =
            json!({"baseUrl": pi, "api": "openai-completions", "apiKey": LOGIN, "models": [{"id": model}]});
        let for_codex = format!(
            "model_provider = 'own'\nanalytics.enabled = false\nfeatures.plugins = false\n\
             model_providers.own = {{name = 'own', base_url = '{codex}', requires_openai_auth = true}}\n"
        );
        let for_kimi = format!(
            "telemetry = false\nproviders.own = {{type = 'kimi', base_url = '{kimi}', api_key = '{LOGIN}'}}\n\
             models.'{model}' = {{provider = 'own', model = '{model}', max_context_size = 200000}}\n"
        );
        for (file, text) in [
            (".codex/config.toml", for_codex),
            (".codex/auth.json", json!({"OPENAI_API_KEY": LOGIN}).to_string()),
            (".claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": claude}}).to_string()),
            (".claude/.credentials.json", json!({"claudeAiOauth": oauth}).to_string()),
            (".pi/agent/models.json", json!({"providers": {"own": own}}).to_string()),
            (".kimi-code/config.toml", for_kimi),
        ] {
            write(&self.lab.user_home().join(file), &text);
        }
    }

    /// The node `way.id(role)`, whose prompt names it, with `fields` laid over it.
    pub(super) fn node(&self, way: Way, role: &str, fields: &Value) -> Value {
        let id = way.id(role);
        let mut node = json!({"id": id, "agent": way.agent, "model": way.model(), "timeoutSeconds": 180});
        if way.has_login {
            node["auth"] = "subscription".into();
            node["provider"] = (way.agent == "pi").then(|| json!({"name": "own"})).into();
        } else {
            node["provider"] = json!({"baseUrl": self.origin(way.agent), "apiKeyEnv": "MODEL_KEY"});
        }
        node.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        node["prompt"] =
            format!("This is the node {id}. {}", node["prompt"].as_str().unwrap_or("Begin.")).into();
        node
    }

    pub(super) fn nodes(&self, ways: &[Way], role: &str, fields: &Value) -> Vec<Value> {
        ways.iter().map(|way| self.node(*way, role, fields)).collect()
    }

    pub(super) fn run(&self, spec: Value) -> Value {
        self.run_with(spec, &[])
    }

    /// The result of each node. The caller has `env`, the provider's key and stray ones.
    pub(super) fn run_with(&self, spec: Value, env: &[(&str, &str)]) -> Value {
        let file = self.lab.write("pipeline.json", pipeline("test", spec).to_string());
        let keys = STRAY_KEYS.map(|name| (name, STRAY));
        self.run_file(&file, &[&keys[..], &[("MODEL_KEY", KEY)], env].concat())["nodes"].take()
    }

    pub(super) fn run_file(&self, file: &Path, env: &[(&str, &str)]) -> Value {
        let mut command = self.lab.command(&["run", file.to_str().unwrap(), "--output", "json"]);
        // Claude Code would otherwise share a directory in /tmp with every other process of the same uid.
        command.env("CLAUDE_CODE_TMPDIR", self.lab.user_home()).envs(env.iter().copied());
        Done::from(command.output().unwrap()).json()
    }

    /// The calls that a node has made.
    pub(super) fn requests(&self, id: &str) -> Vec<Request> {
        let mut requests = self.requests.borrow_mut();
        requests.extend(self.servers.iter().flat_map(ModelServer::take_requests));
        requests.iter().filter(|request| caller(request) == id).cloned().collect()
    }

    /// The last call of a node that has completed, which holds its whole conversation.
    #[track_caller]
    pub(super) fn conversation(&self, nodes: &Value, id: &str) -> Request {
        assert_eq!(nodes[id]["status"], "completed", "{id}: {:#}", nodes[id]);
        self.requests(id).pop().unwrap()
    }

    /// A shell script that can stand for a program.
    pub(super) fn script(&self, name: &str, text: &str) -> PathBuf {
        let program = self.lab.user_home().join(name);
        executable(&program, text);
        program
    }
}

/// The node that makes a call.
pub(super) fn caller(request: &Request) -> String {
    let body = request.body.to_string();
    body.split_once("This is the node ").unwrap().1.split('.').next().unwrap().into()
}

/// A call of the program's shell tool.
pub(super) fn running(agent: &str, command: &str) -> ToolCall {
    match agent {
        "codex" => ToolCall::new("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
        "pi" => ToolCall::new("bash", json!({"command": command})),
        _ => ToolCall::new("Bash", json!({"command": command})),
    }
}

/// A call of a tool that the hub runs.
pub(crate) fn of_hub(agent: &str, tool: &str, input: Value) -> ToolCall {
    match agent {
        "codex" => ToolCall { namespace: Some("mcp__agentflow".into()), ..ToolCall::new(tool, input) },
        _ => ToolCall::new(format!("mcp__agentflow__{tool}"), input),
    }
}

/// A call that reads a file, with a tool that `read_only` allows.
pub(super) fn reading(agent: &str, path: &str) -> ToolCall {
    match agent {
        "codex" => running(agent, &format!("cat {path}")),
        "claude" => ToolCall::new("Read", json!({"file_path": path})),
        "pi" => ToolCall::new("read", json!({"path": path})),
        _ => ToolCall::new("Read", json!({"path": path})),
    }
}

/// Asserts that the call carries the key or the login that `way` asks for, and no other.
#[track_caller]
pub(super) fn assert_paid_by(way: Way, request: &Request) {
    let (own, other) = if way.has_login { (LOGIN, KEY) } else { (KEY, LOGIN) };
    let headers = format!("{:?}", request.headers);
    assert!(headers.contains(own) && !headers.contains(other) && !headers.contains(STRAY), "{headers}");
}

pub(super) fn write(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
}
