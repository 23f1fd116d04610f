//! The model behind the mixed work, and its own record of what it has billed and been told.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::flows::{calls, finding, say, start_agent};
use crate::model_server::{ModelServer, Reply, Request};
use crate::support::Lab;

/// What one job has had of it.
#[derive(Clone, Default)]
pub(super) struct Account {
    pub(super) calls: u64,
    /// The summaries of the findings that an agent was told are filed.
    pub(super) filed: Vec<String>,
}

pub(super) struct Model {
    pub(super) server: ModelServer,
    accounts: Arc<Mutex<HashMap<String, Account>>>,
}

impl Model {
    /// Each call must name its job, as `<NAME>`.
    pub(super) fn start(lab: &Lab) -> Self {
        let (accounts, flaws) = (Arc::<Mutex<HashMap<String, Account>>>::default(), AtomicU32::new(0));
        let kept = accounts.clone();
        let server = ModelServer::start_for(lab, move |request| {
            // So that some kills meet a call in flight.
            std::thread::sleep(Duration::from_millis(15));
            let body = request.body.to_string();
            let job = body[body.find("<job-").unwrap() + 1..].split('>').next().unwrap();
            let mut accounts = kept.lock().unwrap();
            let account = accounts.entry(job.into()).or_default();
            account.calls += 1;
            account.filed.extend(filed_in(request));
            let has_result = request.body["messages"].as_array().unwrap().last().unwrap()["role"] == "tool";
            match request.agent() {
                "m" => Reply::Tool("glob", json!({"pattern": format!("*.{}", request.turn())})),
                _ if has_result => say("done"),
                "boss" => {
                    calls([start_agent("helper", "One."), start_agent("helper", "Two."), ("join", json!({}))])
                }
                _ => calls([finding(&format!("flaw {}", flaws.fetch_add(1, Ordering::Relaxed)))]),
            }
        });
        Self { server, accounts }
    }

    pub(super) fn account(&self, job: &str) -> Account {
        self.accounts.lock().unwrap().get(job).cloned().unwrap_or_default()
    }
}

fn filed_in(request: &Request) -> Option<String> {
    let [.., call, result] = &request.body["messages"].as_array()?[..] else { return None };
    let arguments: Value =
        serde_json::from_str(call["tool_calls"][0]["function"]["arguments"].as_str()?).ok()?;
    arguments["summary"].as_str().filter(|_| result["content"].to_string().contains("fnd_")).map(String::from)
}
