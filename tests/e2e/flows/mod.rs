//! Agentiflows. Each agent's model has the agent's name, so that one server can script them all.

mod claims;
pub(crate) mod crashes;
pub(crate) mod dispatch;
pub(crate) mod envelope;
mod evidence;
pub(crate) mod example;
pub(crate) mod messages;
mod programs;
pub(crate) mod resources;
mod scope;

use agentflow_rehearsal::ToolCall;
use serde_json::{Value, json};

use crate::model_server::{ModelServer, Reply, Request};
use crate::support::{Done, Lab, over};

/// A built-in agent. `more` is laid over it.
pub(crate) fn agent(name: &str, more: &Value) -> Value {
    over(json!({"name": name, "model": name, "prompt": format!("You are {name}.")}), more)
}

/// `agentiflow/test`, which looks for `count` findings. The first of `agents` leads. `more` is laid over its spec.
pub(crate) fn flow(server: &ModelServer, count: u32, agents: &[Value], more: &Value) -> Value {
    let names: Vec<_> = agents.iter().map(|agent| &agent["name"]).collect();
    let spec = json!({
        "lead": names[0],
        "goals": [{"id": "flaws", "objective": "Find flaws.", "target": {"findings": {}, "countGte": count}}],
        "scope": {"authorized": true},
        "budget": {"rounds": 20},
        "pool": {"agents": names},
        "agents": agents,
        "agentDefaults": {"provider": {"baseUrl": format!("{}/v1", server.origin)}},
    });
    json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Agentiflow", "metadata": {"name": "test"}, "spec": over(spec, more)})
}

pub(crate) fn say(text: &str) -> Reply {
    Reply::Text(text.into())
}

/// Calls of several tools in one turn.
pub(crate) fn calls(calls: impl IntoIterator<Item = (&'static str, Value)>) -> Reply {
    Reply::Tools(calls.into_iter().map(|(name, arguments)| ToolCall::new(name, arguments)).collect())
}

pub(crate) fn start_agent(name: &str, prompt: &str) -> (&'static str, Value) {
    ("dispatch", json!({"kind": "agent", "name": name, "prompt": prompt}))
}

/// A finding about the whole scope. Different words make different findings.
pub(crate) fn finding(words: &str) -> (&'static str, Value) {
    (
        "findings_report",
        json!({"scope": "repo", "summary": words, "severity": "high", "evidence": {"rationale": words}}),
    )
}

/// What a built-in agent sends, in the Chat dialect.
impl Request {
    pub(crate) fn agent(&self) -> &str {
        self.body["model"].as_str().unwrap()
    }

    /// Every tool's result so far, as JSON where it is that.
    pub(crate) fn results(&self) -> Vec<Value> {
        let results =
            self.body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
        let read = |content: &Value| {
            serde_json::from_str(content.as_str().unwrap()).unwrap_or_else(|_| content.clone())
        };
        results.map(|message| read(&message["content"])).collect()
    }

    pub(crate) fn last_result(&self) -> Value {
        self.results().pop().unwrap_or_default()
    }

    /// The names of the tools that it offers.
    pub(crate) fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
    }

    /// The lead's round, from 0.
    pub(crate) fn round(&self) -> usize {
        (1..100).take_while(|round| self.mentions(&format!("# Round {round}\n"))).count()
    }
}

/// These mean `agentiflow/test`, on whichever store the lab has.
impl Lab {
    #[track_caller]
    pub(crate) fn start_flow(&self, flow: &Value) -> String {
        let mut flow = flow.clone();
        flow["spec"] = self.here(flow["spec"].take());
        // Outside the working directory, which is the scope.
        let path = self.user_home().join("flow.json");
        std::fs::write(&path, flow.to_string()).unwrap();
        self.verb(&format!("apply -f {}", path.display()))
    }

    pub(crate) fn wait_flow(&self) -> Done {
        self.try_verb("wait agentiflow/test")
    }

    /// The status of a run that must end with this exit status.
    #[track_caller]
    pub(crate) fn run_flow(&self, flow: &Value, code: i32) -> Value {
        self.start_flow(flow);
        self.wait_flow().expect(code);
        self.flow_status()
    }

    #[track_caller]
    pub(crate) fn flow_status(&self) -> Value {
        self.get("agentiflow/test")["status"].take()
    }

    #[track_caller]
    pub(crate) fn flow_status_when(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        self.status_of_when("agentiflow/test", what, test)
    }

    #[track_caller]
    pub(crate) fn flow_nodes(&self) -> Value {
        self.try_verb("output agentiflow/test -o json").json()["nodes"].take()
    }
}

/// The call that marks a file as reviewed.
pub(crate) fn mark(path: &str) -> (&'static str, Value) {
    ("assets_mark", json!({"kind": "code:file", "depth": "reviewed", "paths": [path]}))
}
