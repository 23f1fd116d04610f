//! Children: starting them, waiting for them, and what they may do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::{agent, calls, finding, flow, say, start_agent};
use crate::conformance::pipeline;
use crate::model_server::{Gate, ModelServer, Reply, Request};
use crate::support::{Lab, assert_has, eventually};

/// Has the lead make `turns` and file a finding. Returns its results, and every request of the run.
fn lead_calling(
    lab: &Lab,
    turns: Vec<Vec<(&'static str, Value)>>,
    others: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    (agents, more): (&[Value], &Value),
) -> (Vec<Value>, Vec<Request>) {
    let server =
        ModelServer::start_for(lab, move |request| match (request.agent(), turns.get(request.turn())) {
            ("boss", Some(turn)) if !request.tools().is_empty() => calls(turn.clone()),
            ("boss", None) if request.turn() == turns.len() => calls([finding("the lead's flaw")]),
            ("boss", None) => say("done"),
            _ => others(request),
        });
    lab.run_flow(&flow(&server, 1, agents, more), 0);
    let requests = server.take_requests();
    let last = requests.iter().rfind(|request| request.agent() == "boss").unwrap();
    (last.results(), requests)
}

fn plain(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| agent(name, &json!({}))).collect()
}

#[test]
fn dispatch_and_join_answer_each_form_of_their_arguments() {
    let turns = vec![vec![
        start_agent("echo", "first {{ 1 + 1 }}"),
        ("dispatch", json!({"agent": "echo", "prompt": "fail"})),
        ("join", json!({})),
        ("join", json!({})),
        ("join", json!({"handle": "echo#1"})),
        ("dispatch", json!({"name": "echo", "prompt": "a subagent's task"})),
        start_agent("ecko", "Go."),
        ("join", json!({"handles": ["echo#9"]})),
        ("catalog_search", json!({"query": "REPEATS"})),
        ("agents_get", json!({"name": "echo"})),
    ]];
    let echo = |request: &Request| match request.body["messages"][1]["content"].as_str().unwrap() {
        "fail" => Reply::Error("it went wrong"),
        task => say(task),
    };
    let agents = [
        agent("boss", &json!({})),
        agent("echo", &json!({"description": "Repeats.", "env": {"TOKEN": "private"}})),
    ];
    let (results, requests) = lead_calling(&Lab::new(), turns, echo, (&agents, &json!({})));
    assert_eq!((&results[0]["address"], &results[1]["participant"]), (&json!("echo#1"), &json!("echo#2")));
    let (done, failed) = (&results[2]["children"][0], &results[2]["children"][1]);
    assert_eq!(
        (&done["output"], &done["success"], &done["tokens"]),
        (&json!("first {{ 1 + 1 }}"), &json!(true), &json!(120))
    );
    assert!(
        failed["status"] == "failed" && failed["error"].as_str().unwrap().contains("it went wrong"),
        "{failed}"
    );
    assert_eq!((&results[3], &results[4]), (&json!({"children": []}), done));
    assert_eq!(results[5]["output"], "a subagent's task");
    assert_has(
        &json!(results[6..8]).to_string(),
        &["no agent `ecko`", "did you mean `echo`", "you have no child `echo#9`"],
    );
    assert_eq!(
        (&results[8]["matches"][0]["name"], &results[9]["prompt"]),
        (&json!("echo"), &json!("You are echo."))
    );
    assert!(!json!(results).to_string().contains("private"));
    let can_send = |task| {
        requests
            .iter()
            .any(|it| it.agent() == "echo" && it.mentions(task) && it.tools().contains(&"msg_send"))
    };
    assert_eq!((can_send("first"), can_send("a subagent's")), (true, false));
}

#[test]
fn one_slot_serves_a_chain_of_parents_that_join_their_children_down_to_the_depth_limit() {
    let nested = |request: &Request| match (request.turn(), request.last_result()) {
        (0, _) => calls([start_agent("nest", "Go on."), ("join", json!({"timeout_secs": 3600}))]),
        (_, joined) => say(&format!(
            "({})",
            joined["children"][0]["output"].as_str().unwrap_or(&request.results()[0].to_string())
        )),
    };
    let turns = vec![vec![start_agent("nest", "Go."), ("join", json!({"timeout_secs": 3600}))]];
    let (results, _) =
        lead_calling(&Lab::new(), turns, nested, (&plain(&["boss", "nest"]), &json!({"concurrency": 1})));
    let output = results[1]["children"][0]["output"].as_str().unwrap();
    assert!(output.starts_with("(((((\"") && output.contains("at most 5 deep"), "{output}");
}

#[test]
fn one_limit_on_concurrency_covers_all_descendants() {
    let (lab, gate, started) = (Lab::new(), Gate::default(), Arc::new(AtomicUsize::new(0)));
    let (held, counted) = (gate.clone(), started.clone());
    let server = ModelServer::start(move |request| match (request.agent(), request.turn()) {
        ("boss", 0) => {
            calls([start_agent("middle", "Go."), start_agent("middle", "Go."), ("join", json!({}))])
        }
        ("boss", 1) => calls([finding("the flaw")]),
        ("middle", 0) => {
            calls(std::iter::repeat_n(start_agent("leaf", "Go."), 3).chain([("join", json!({}))]))
        }
        ("leaf", _) => {
            counted.fetch_add(1, SeqCst);
            say("done").held(&held)
        }
        _ => say("done"),
    });
    lab.start_flow(&flow(&server, 1, &plain(&["boss", "middle", "leaf"]), &json!({"concurrency": 2})));
    lab.flow_status_when("two leaves beside their parked parents", |it| {
        it["units"]["running"] == 5 && it["units"]["pending"] == 4
    });
    eventually("their calls", || gate.waiting() == 2);
    assert_eq!(started.load(SeqCst), 2);
    gate.open();
    lab.wait_flow().expect(0);
    assert_eq!(started.load(SeqCst), 6);
}

#[test]
fn a_child_has_its_grants_and_its_turns_and_never_more_than_its_parents_mode() {
    let agents = [
        agent("boss", &json!({})),
        agent(
            "careful",
            &json!({"permissionMode": "readonly", "tools": ["*"], "dispatchableAgents": ["writer"]}),
        ),
        agent("writer", &json!({"tools": ["write_file"], "maxTurns": 2})),
    ];
    let others = |request: &Request| match (request.agent(), request.turn()) {
        ("careful", 0) => calls([
            ("dispatch", json!({"name": "writer", "prompt": "denied"})),
            start_agent("careful", "Again."),
        ]),
        ("careful", _) => say(&json!(request.results()).to_string()),
        _ => calls([
            ("write_file", json!({"path": request.body["messages"][1]["content"], "content": "x"})),
            ("board_directive", json!({"body": "Obey."})),
        ]),
    };
    let run = |name, prompt| ("dispatch", json!({"name": name, "prompt": prompt}));
    let lab = Lab::new();
    let (results, requests) = lead_calling(
        &lab,
        vec![vec![run("writer", "allowed"), run("careful", "Go.")]],
        others,
        (&agents, &json!({})),
    );
    assert_eq!((lab.read("allowed").as_str(), lab.work().join("denied").exists()), ("x", false));
    assert_eq!(requests.iter().filter(|request| request.agent() == "writer").count(), 4);
    let writer = requests.iter().rfind(|request| request.agent() == "writer").unwrap();
    assert_has(&writer.last_result().to_string(), &["there is no tool `board_directive`"]);
    assert_eq!(lab.flow_nodes()["writer#1"]["reason"], "TurnLimit");
    assert_has(results[1]["output"].as_str().unwrap(), &["the pool has no agent `careful` for you to start"]);
    let careful = requests.iter().find(|request| request.agent() == "careful").unwrap().tools();
    assert!(
        careful.contains(&"grep")
            && !["bash", "findings_verify", "board_directive"].iter().any(|it| careful.contains(it))
    );
}

pub(crate) fn a_workflow_runs_as_a_child_pipeline_inside_the_flows_budget(lab: &Lab) {
    let nodes = json!([
        {"id": "part", "prompt": "echo {{ item.value }}", "fanout": {"values": ["a", "b"]}},
        {"id": "sum", "prompt": "echo {% for it in fanouts.part.nodes %}{{ it.output }}{% endfor %}", "dependsOn": ["part"]},
    ]);
    lab.write("deep.json", pipeline("deep", json!({"template": true, "nodes": nodes})).to_string());
    lab.verb("apply -f deep.json");
    let turns = vec![vec![
        ("dispatch", json!({"kind": "workflow", "name": "deep", "wait": true})),
        ("run_workflow", json!({"workflow": "deep"})),
        ("join", json!({})),
        ("workflows_get", json!({"id": "deep"})),
    ]];
    let more = json!({"pool": {"agents": ["boss"], "workflows": ["*"]}});
    let (results, _) = lead_calling(lab, turns, |_| say(""), (&plain(&["boss"]), &more));
    assert_eq!(
        (&results[0]["output"], &results[2]["children"][0]["handle"]),
        (&json!("ab"), &json!("deep#2"))
    );
    assert_eq!(results[3]["steps"][1]["dependsOn"], json!(["part"]));
    assert_eq!(lab.flow_nodes()["deep#2.sum"]["depends_on"], json!(["deep#2.part_0", "deep#2.part_1"]));
    eventually("two child Pipelines", || {
        let children = lab
            .list("pipelines")
            .into_iter()
            .filter(|it| it["metadata"]["ownerReferences"][0]["name"] == "test");
        children.filter(|child| child["status"]["phase"] == "Completed").count() == 2
    });
}

#[test]
fn a_generated_prompt_cannot_hold_up_the_run() {
    let spin = "{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}";
    let workflow = json!({"name": "spin", "nodes": [{"id": "a", "agent": "echo", "prompt": spin}]});
    let turns = vec![
        vec![("workflows_generate", json!({"definition": workflow.to_string()}))],
        vec![("dispatch", json!({"file": "generated/spin-1.yaml", "wait": true}))],
    ];
    let agents = plain(&["boss", "echo"]);
    let (results, _) = lead_calling(&Lab::new(), turns, |_: &Request| say("Done."), (&agents, &json!({})));
    assert_has(&json!(results).to_string(), &["the limit of 200000 steps"]);
}

#[test]
fn a_generated_workflow_is_validated_and_held_to_the_pool() {
    let written = "Here it is:\n```yaml\nname: pair\nnodes:\n  - {id: a, agent: echo, prompt: one}\n  - {id: b, agent: echo, prompt: '{{ nodes.a.output }} two', dependsOn: [a]}\n```";
    let own = |node: Value| {
        ("workflows_generate", json!({"definition": json!({"name": "own", "nodes": [node]}).to_string()}))
    };
    let turns = vec![
        vec![
            own(json!({"id": "a", "agent": "shell", "prompt": "id"})),
            own(
                json!({"id": "a", "agent": "echo", "prompt": "Go.", "envFrom": [{"secretRef": {"name": "other"}}], "target": {"kind": "pod"}}),
            ),
            own(json!({"id": "a", "agent": "echo", "prompt": "Go.", "dependsOn": ["missing"]})),
            ("workflows_generate", json!({"description": "Two steps."})),
        ],
        vec![("dispatch", json!({"kind": "workflow", "file": "generated/pair-1.yaml", "wait": true}))],
    ];
    let others = move |request: &Request| match request.agent() {
        "boss" => say(written),
        _ => say(request.body["messages"][1]["content"].as_str().unwrap()),
    };
    let (results, requests) =
        lead_calling(&Lab::new(), turns, others, (&plain(&["boss", "echo"]), &json!({})));
    let refusals = [
        "`shell` is not an agent of the pool",
        "envFrom: unknown key",
        "target: unknown key",
        "there is no node `missing`",
    ];
    assert_has(&json!(results[..3]).to_string(), &refusals);
    assert_eq!((&results[3]["steps"], &results[4]["output"]), (&json!(["a", "b"]), &json!("one two")));
    let step = requests.iter().find(|request| request.agent() == "echo").unwrap();
    assert!(
        step.mentions("You are echo.")
            && step.tools().contains(&"findings_report")
            && !step.tools().contains(&"dispatch")
    );
}
