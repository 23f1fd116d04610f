//! The Python clients of OpenAI and Anthropic, in `python` nodes, through the gateway.

mod llama;

use agentflow_crds::{Dialect, Usage};
use agentflow_rehearsal::{Message, ToolCall};
use serde_json::{Value, json};

use crate::agents::offline::{installed, offline};
use crate::model_server::{ModelServer, Reply};
use crate::support::{Lab, repo_root};

const KEY: &str = "dummy-key-of-the-provider";
/// Defines `CALLS`, a function for each dialect.
const PRELUDE: &str = include_str!("clients/prelude.py");

fn with_clients(test: impl FnOnce()) {
    if installed("clients", "clients/installed").is_some() {
        offline(test);
    }
}

/// A node that runs `script` after the [`PRELUDE`], with a provider at `origin`.
fn client_node(id: &str, origin: &str, script: &str) -> Value {
    json!({
        "id": id, "agent": "python", "prompt": format!("{PRELUDE}\n{script}"),
        "provider": {"baseUrl": format!("{origin}/v1"), "apiKeyEnv": "MODEL_KEY"},
        "env": {"MODEL_KEY": KEY, "PATH": repo_root().join("target/tools/clients/bin")},
    })
}

/// The result of a run, once its status is seen to show the same spend.
fn run(lab: &Lab, spec: &Value) -> Value {
    let metadata = json!({"name": "test"});
    let pipeline = json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Pipeline", "metadata": metadata, "spec": spec});
    lab.write("pipeline.json", pipeline.to_string());
    lab.ok("local apply -f pipeline.json");
    lab.ok("local wait pipeline/test --for condition=Finished");
    let result = lab.exec("local output pipeline/test -o json").json();
    let status = lab.json("local get pipeline test -o json")["status"].take();
    assert_eq!(spend(&status), spend(&result));
    result
}

/// Millionths of a dollar, and tokens.
#[track_caller]
fn spend(holder: &Value) -> (u128, u64) {
    let spend: agentflow_crds::Spend = serde_json::from_value(holder["spend"].clone()).unwrap();
    (spend.usd.unwrap().nanos() / 1000, spend.tokens.unwrap())
}

#[test]
fn every_call_arrives_whole_and_the_ledger_equals_what_the_server_reported() {
    const USAGE: Usage =
        Usage { input: 1, cache_read: 2, cache_write: 3, cache_write_1h: 4, output: 5, reasoning: 6 };
    with_clients(|| {
        let server = ModelServer::start(|_| {
            let calls = vec![ToolCall::new("f", json!({"n": 1})), ToolCall::new("g", json!({"s": "é\n"}))];
            Reply::Message(Message { calls, usage: USAGE, ..Message::saying("Héllo") })
        });
        let script =
            "print(json.dumps([call(stream) for call in CALLS.values() for stream in (False, True)]))";
        // Each class of token has a decimal place of its own in the cost.
        let price = json!({
            "model": "m", "inputPerMtok": 1, "cacheReadPerMtok": 10, "cacheWritePerMtok": 100,
            "cacheWrite1hPerMtok": 1000, "outputPerMtok": 10_000, "reasoningPerMtok": 100_000,
        });
        let nodes = [client_node("a", &server.origin, script)];
        let result = run(&Lab::new(), &json!({"budget": {"usd": 100}, "pricing": [price], "nodes": nodes}));
        assert_eq!(result["status"], "completed", "{result:#}");

        let seen: Value = serde_json::from_str(result["nodes"]["a"]["output"].as_str().unwrap()).unwrap();
        assert_eq!(seen, json!(vec![json!(["Héllo", [["f", {"n": 1}], ["g", {"s": "é\n"}]]]); 6]));
        // Chat Completions reports both kinds of cache write as one.
        assert_eq!(spend(&result), (4 * 654_321 + 2 * 650_721, 6 * USAGE.total()));
        let requests = server.take_requests();
        assert_eq!(requests.len(), 6);
        for request in requests {
            let (name, value) = match request.dialect() {
                Dialect::Messages => ("x-api-key", KEY.into()),
                Dialect::Chat | Dialect::Responses => ("authorization", format!("Bearer {KEY}")),
            };
            assert_eq!(request.header(name), Some(value.as_str()));
        }
    });
}

#[test]
fn a_refusal_at_the_cap_is_not_retried() {
    const SCRIPT: &str = "
refusals = []
for call in CALLS.values():
    for stream in False, True:
        try:
            call(stream)
        except (openai.RateLimitError, anthropic.RateLimitError) as error:
            refusals.append([error.request.headers['x-stainless-retry-count'], 'budget' in str(error)])
open('refusals', 'w').write(json.dumps(refusals))";
    with_clients(|| {
        let (lab, server) = (Lab::new(), ModelServer::answering("too dear"));
        let result = run(
            &lab,
            &json!({"budget": {"tokens": 10}, "nodes": [client_node("a", &server.origin, SCRIPT)]}),
        );
        let refusals = serde_json::from_str::<Value>(&lab.read("refusals")).ok();
        assert_eq!(refusals, Some(json!(vec![json!(["0", true]); 6])), "{result:#}");
        assert_eq!(spend(&result), (0, 0));
        assert!(server.take_requests().is_empty());
    });
}
