//! What each of our MCP servers does alike. They offer only tools, and keep no session.

use serde_json::{Value, json};

/// The first is offered to a client that asks for none of them.
const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];

/// What is left to do for one message of a client.
#[derive(Debug)]
pub enum Request {
    /// Nothing.
    Notification,
    /// Send this.
    Answered(Value),
    /// Send this error.
    Unreadable(Value),
    /// List the tools, under this id.
    List(Value),
    /// Call a tool, under this id and with these `params`.
    Call(Value, Value),
}

impl Request {
    /// `instructions` tell the client's model what the tools are for.
    pub fn read(message: &[u8], instructions: Option<&str>) -> Self {
        let Ok(mut request @ Value::Object(_)) = serde_json::from_slice(message) else {
            return Self::Unreadable(error(&Value::Null, -32700, "this is not a JSON object"));
        };
        let (id, params) = (request["id"].take(), request["params"].take());
        match request["method"].as_str().filter(|_| !id.is_null()) {
            None => Self::Notification,
            Some("initialize") => {
                let version = VERSIONS.into_iter().find(|it| params["protocolVersion"] == *it);
                let mut greeting = json!({
                    "protocolVersion": version.unwrap_or(VERSIONS[0]),
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "agentflow", "version": env!("CARGO_PKG_VERSION")},
                });
                if let Some(text) = instructions {
                    greeting["instructions"] = text.into();
                }
                Self::Answered(result(&id, &greeting))
            }
            Some("ping") => Self::Answered(result(&id, &json!({}))),
            Some("tools/list") => Self::List(id),
            Some("tools/call") => Self::Call(id, params),
            Some(other) => Self::Answered(error(&id, -32601, &format!("there is no method `{other}`"))),
        }
    }
}

/// The answer to the request with this id.
pub fn result(id: &Value, result: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn error(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}
