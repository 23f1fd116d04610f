//! Reading and steering an Agentiflow.

use serde_json::{Value, json};

use super::{Console, card, column};
use crate::flows::{agent, calls, flow, say, start_agent};
use crate::model_server::{Gate, ModelServer, Reply, Request, TOKENS_PER_CALL};
use crate::support::{Lab, assert_has, eventually};

pub(super) const TEST: &str = "agentiflows/default/test";
const PROOF: &str = "<script>alert(1)</script>";

fn play(request: &Request, gate: &Gate) -> Reply {
    let workflow = json!({"name": "own", "nodes": [{"id": "step", "agent": "echo", "prompt": "Echo."}]});
    let flaw = json!({"scope": "file", "file_path": "src/a.rs", "summary": "A flaw", "severity": "high",
        "evidence": {"rationale": "It is."}, "artifacts": [{"path": "proof.html"}]});
    match (request.agent(), request.turn()) {
        ("boss", 0) => calls([
            ("board_directive", json!({"body": "Be brief."})),
            ("workflows_generate", json!({"definition": workflow.to_string()})),
        ]),
        ("boss", 1) => {
            calls([("dispatch", json!({"file": "generated/own-1.yaml", "wait": true}))]).held(gate)
        }
        ("boss", 2) => say("Nothing yet."),
        ("boss", 3) => calls([start_agent("owl", "Review a.rs.")]),
        ("boss", 4) => calls([("join", json!({}))]),
        ("owl", 0) => calls([
            ("board_claim", json!({"work_unit": "src/a.rs"})),
            ("msg_send", json!({"to": "nobody#1", "body": "Astray."})),
            ("read_file", json!({"path": "src/a.rs"})),
        ]),
        ("owl", 1) => calls([
            ("findings_report", flaw),
            (
                "assets_mark",
                json!({"kind": "code:file", "coordinates": {"path": "src/a.rs"}, "depth": "reviewed"}),
            ),
        ]),
        _ => say("Done."),
    }
}

/// Runs a fleet that does a little of everything, and returns how many model calls it made.
pub(super) fn run_a_fleet(lab: &Lab, console: &Console) -> u64 {
    let gate = Gate::default();
    let held = gate.clone();
    let server = ModelServer::start(move |request| play(request, &held));
    for (name, text) in [("src/a.rs", "fn a() {}\n"), ("src/b.rs", "fn b() {}\n"), ("proof.html", PROOF)] {
        lab.write(name, text);
    }
    let agents = ["boss", "owl", "echo"].map(|name| agent(name, &json!({"findingsProfile": "summary"})));
    console.apply(&flow(&server, 1, &agents, &json!({})));
    eventually("the lead's second call", || gate.waiting() == 1);
    let sent = console.post(&format!("{TEST}/messages"), &json!({"body": "Look at a.rs."}));
    assert_eq!(sent["message"], "delivered the message to lead");
    gate.open();
    assert_eq!(console.ended(TEST)["stopReason"], "goals_met");
    server.take_requests().len() as u64
}

#[test]
fn a_fleet_shows_its_rounds_messages_findings_and_spend() {
    let lab = Lab::new();
    let console = lab.console("");
    let calls = run_a_fleet(&lab, &console);
    // All of it is read back from the disk.
    lab.change_host();
    let get = |path: &str| console.get(&format!("{TEST}/{path}"));

    let scene = get("run");
    assert_eq!(column(&scene["cards"], "id"), json!(["lead", "own#1", "own#1.step", "owl#1"]));
    let (rounds, owl) = (&scene["rounds"], &card(&scene, "owl#1")["child"]);
    let told = ["number", "decision", "attempts", "children", "findings"].map(|field| column(rounds, field));
    assert_eq!(json!(told), json!([[1, 2], ["Nothing yet.", "Done."], [[1], [2]], [1, 1], [0, 1]]));
    assert_eq!([0, 1].map(|round| &rounds[round]["goals"][0]["met"]), [false, true]);
    assert_eq!(
        json!([owl["round"], owl["parent"], owl["status"], owl["sent"]]),
        json!([2, "lead", "done", 1])
    );
    assert_eq!(card(&scene, "own#1")["child"]["written"], json!({"by": "lead", "round": 1}));
    assert_has(get("generated?file=generated/own-1.yaml")["text"].as_str().unwrap(), &["Echo."]);
    assert_eq!(
        get("trace?node=lead&attempt=1")["events"].as_array().unwrap().last().unwrap()["content"],
        "Nothing yet."
    );

    let messages = get("messages")["items"].take();
    assert_eq!(column(&messages, "kind"), json!(["directive", "operator", "direct"]));
    assert_eq!(
        (&messages[1]["seenBy"], &messages[2]["undelivered"]["reason"]),
        (&json!(["lead"]), &json!("unknown_participant"))
    );
    for filter in
        ["undelivered=true", "kind=direct,post", "search=astray", &format!("after={}", messages[1]["place"])]
    {
        assert_eq!(
            column(&get(&format!("messages?{filter}"))["items"], "body"),
            json!(["Astray."]),
            "{filter}"
        );
    }
    assert_eq!(column(&get("messages?participant=lead")["items"], "kind"), json!(["directive", "operator"]));
    assert_eq!(get(&format!("messages?until={}", messages[0]["at"].as_str().unwrap()))["total"], 1);
    let claim = &get("claims")["items"][0];
    assert_eq!((&claim["holder"], &claim["releasedAt"]), (&json!("owl#1"), &owl["endedAt"]));
    assert_eq!(column(&get("participants")["items"], "address"), json!(["lead", "owl#1"]));
    console.try_post(&format!("{TEST}/messages"), &json!({"body": "Late."})).refuses(409, "is not running");

    let spend = get("spend");
    for lines in [&spend["byAgent"], &spend["byModel"]] {
        let buckets = lines.as_array().unwrap().iter().flat_map(|line| line["tokens"].as_array().unwrap());
        assert_eq!(buckets.filter_map(Value::as_u64).sum::<u64>(), calls * TOKENS_PER_CALL);
    }
    assert_eq!(column(&spend["byAgent"], "name"), json!(["boss", "owl", "own"]));
    assert_eq!(get("node?node=owl#1")["attempts"][0]["spend"]["tokens"], 3 * TOKENS_PER_CALL);

    let files = get("assets?under=src")["items"].take();
    assert_eq!(
        json!(["name", "covered", "severity"].map(|it| column(&files, it))),
        json!([["a.rs", "b.rs"], [1, 0], ["high", null]])
    );
    for filter in ["severity=low", "status=dismissed", "search=absent"] {
        assert_eq!(get(&format!("findings?{filter}"))["count"], 0, "{filter}");
    }
    let fingerprint = get("findings?severity=high")["items"][0]["fingerprint"].take();
    let one = format!("finding?fingerprint={}", fingerprint.as_str().unwrap());
    let digest = get(&one)["record"]["artifacts"][0]["sha256"].take();
    let artifact = console.try_get(&format!("{TEST}/artifact?sha256={}", digest.as_str().unwrap()));
    assert_has(&artifact.head, &["content-type: application/octet-stream", "attachment", "nosniff"]);
    assert_eq!(artifact.bytes(), PROOF.as_bytes());
    lab.verb("findings dismiss fnd_1 --reason known");
    assert_eq!(
        (&get("findings?status=dismissed")["count"], &get(&one)["record"]["dismissal"]["reason"]),
        (&json!(1), &json!("known"))
    );
}
