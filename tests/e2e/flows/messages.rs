//! Steering a fleet and reading along.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{agent, calls, finding, flow, say, start_agent};
use crate::model_server::{Gate, ModelServer};
use crate::support::{Done, Feed, Lab, assert_has, eventually, kill};

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn field(lines: &[Value], name: &str) -> Value {
    lines.iter().map(|line| line[name].clone()).collect()
}

fn crew() -> [Value; 2] {
    [agent("boss", &json!({})), agent("owl", &json!({}))]
}

/// Reads up to the first line that holds `text`.
#[track_caller]
fn read_until(feed: &mut Feed, text: &str, read: &mut Vec<String>) {
    while read.last().is_none_or(|line| !line.contains(text)) {
        read.push(feed.next().unwrap_or_else(|| panic!("{text:?} never came: {read:#?}")));
    }
}

pub(crate) fn each_message_of_the_operator_arrives_once_or_the_command_says_why(lab: &Lab) {
    let gate = Gate::default();
    let held = gate.clone();
    let server = ModelServer::start_for(lab, move |request| match request.turn() {
        0 => calls([("goal_status", json!({}))]).held(&held),
        1 => calls([finding("A flaw")]),
        _ => say("Done."),
    });
    let mut flow = flow(&server, 1, &crew(), &json!({}));
    flow["metadata"]["annotations"] = json!({"message.agentflow.dev/1": "word-0"});
    lab.start_flow(&flow);
    eventually("the lead's first call", || gate.waiting() == 1);

    flow["metadata"]["annotations"] = json!({});
    std::thread::scope(|scope| {
        let sends =
            [1, 2, 3].map(|number| scope.spawn(move || lab.verb(&format!("send test word-{number}"))));
        lab.start_flow(&flow);
        for send in sends {
            assert_eq!(send.join().unwrap(), "agentiflow/test delivered the message to lead\n");
        }
    });
    lab.try_verb("send test astray --to owl#1").expect(1).says(&["owl#1", "unknown_participant"]);
    assert!(!lab.get("agentiflow/test")["metadata"]["annotations"].to_string().contains("message."));
    let lead = &lab.try_verb("participants test -o json").expect(0).json()["items"][0];
    assert_eq!((&lead["address"], &lead["live"]), (&json!("lead"), &json!(true)));

    gate.open();
    lab.wait_flow().expect(0);
    let conversation = server.take_requests().pop().unwrap().body["messages"].to_string();
    assert_eq!([0, 1, 2, 3].map(|number| conversation.matches(&format!("word-{number}")).count()), [1; 4]);
    let log = lines(&lab.verb("messages test -o json"));
    assert_eq!(field(&log, "seen_by"), json!([["lead"], ["lead"], ["lead"], ["lead"], null]));
    assert_eq!(log[4]["undelivered"], "unknown_participant");
    lab.try_verb("send test late").expect(1).says(&["is not running"]);
}

#[test]
fn an_urgent_message_ends_the_round_and_an_unfinished_review_says_so() {
    let (lab, never) = (Lab::new(), Gate::default());
    let held = never.clone();
    let server = ModelServer::start(move |request| {
        if request.mentions("Change course") { say("Changed.") } else { say("Too late.").held(&held) }
    });
    lab.write("a.rs", "fn main() {}\n");
    lab.start_flow(&flow(&server, 1, &crew(), &json!({"budget": {"rounds": 2}})));
    eventually("the lead's first call", || never.waiting() == 1);
    let send = |text| Done::from(lab.command(&["local", "send", "te", text, "--now"]).output().unwrap());
    send(" ").expect(2).says(&["has some text"]);
    send("Change course").expect(0);

    lab.wait_flow().expect(1).says(&[
        "agentiflow/test stopped short",
        "Stopped:  budget_exhausted:rounds, after 2 rounds",
        "Goal:     flaws is not met (0/1)",
        "Review:   INCOMPLETE",
        "Left out: a.rs",
        "agentflow local findings agentiflow/test",
        "agentflow local budget agentiflow/test --rounds N",
    ]);
    lab.verb("wait agentiflow/test --for condition=Finished");
    assert_eq!(lab.verb("output agentiflow/test"), "Changed.\n");
    let result = lab.try_verb("output agentiflow/test -o json").json();
    let fields = ["stopReason", "round", "coverage", "complete"].map(|name| &result[name]);
    assert_eq!(json!(fields), json!(["budget_exhausted:rounds", 2, 0.0, false]));
    assert_eq!(result["goals"][0]["met"], false);
    assert_has(&lab.try_verb("findings test -o markdown").stdout, &["round 1"]);
    assert_has(&lab.try_verb("attach test").expect(1).stdout, &["round 1 ended (interrupted)", "| Changed."]);
    lab.verb("attach test --no-follow");
}

/// The lead gives a directive, writes a workflow and waits for a unit, which talks, and files its finding once `gate` opens.
fn talkative(gate: &Gate) -> ModelServer {
    let gate = gate.clone();
    ModelServer::start(move |request| match (request.agent(), request.turn()) {
        ("boss", 0) => calls([("board_directive", json!({"body": "No fixes"})), start_agent("owl", "Look.")]),
        ("boss", 1) => {
            let definition = "{name: plan, nodes: [{id: a, agent: owl, prompt: Look again.}]}";
            calls([("workflows_generate", json!({"definition": definition})), ("join", json!({}))])
        }
        ("owl", 0) => calls([
            ("board_claim", json!({"work_unit": "src"})),
            ("board_post", json!({"kind": "note", "body": "Started\u{1b}[2J\n00:00:00Z  forged"})),
            ("msg_send", json!({"to": "role:fox", "body": "Anybody?"})),
        ]),
        ("owl", 1) => {
            calls([finding("A flaw"), ("msg_send", json!({"to": "parent", "body": "Filed"}))]).held(&gate)
        }
        _ => say("Done."),
    })
}

#[test]
fn watchers_and_the_run_directory_carry_on_through_a_crash_and_repeat_nothing() {
    let (lab, gate) = (Lab::new(), Gate::default());
    let server = talkative(&gate);
    lab.start_flow(&flow(&server, 1, &crew(), &json!({})));
    eventually("the unit's second call", || gate.waiting() == 1);
    assert!(server.take_requests().iter().any(|it| it.agent() == "owl" && it.mentions("No fixes")));
    assert_has(&lab.verb("participants test"), &["owl#1     owl     lead     live    2      0        src"]);
    assert_eq!(
        field(&lines(&lab.verb("messages test --kind post,directive -o json")), "from"),
        json!(["lead", "owl#1"])
    );

    let watch = |line, text| {
        let mut command = lab.verb_command(line);
        command.stderr(Stdio::null());
        let (mut feed, mut read) = (Feed::of(command), Vec::new());
        read_until(&mut feed, text, &mut read);
        (feed, read)
    };
    // Ending a watcher leaves the run going.
    drop(watch("attach test", "round 1 began"));
    let feeds = [watch("attach test", "goal flaws is not met (0/1)"), watch("messages test -f", "Anybody?")];
    let run = lab.home().join("runs").join(lab.flow_status()["run"].as_str().unwrap());
    let host = lab.host_pid();
    fs::write(run.join("log.jsonl"), "{\"torn").unwrap();
    kill(host);
    gate.open();

    let [account, log] = feeds.map(|(mut feed, mut read)| {
        read.extend(&mut feed);
        assert!(feed.succeeds());
        read.join("\n")
    });
    for text in [&account, &log] {
        assert_eq!(
            ["| No fixes", "| Anybody?", "| Filed"].map(|it| text.matches(it).count()),
            [1; 3],
            "{text}"
        );
        assert_has(
            text,
            &["(direct, undelivered: no_live_participant)", "| Started\\u{1b}[2J", "| 00:00:00Z  forged"],
        );
    }
    assert_has(&log, &["lead has seen msg_4"]);
    let events =
        ["lead dispatched owl#1", "owl#1 filed fnd_1 (high)", "owl#1 ended (done)", "stopped (goals_met)"];
    assert_has(&account, &events);
    assert_has(&account, &["goal flaws is met (1/1)"]);

    let text = |file: &str| fs::read_to_string(run.join(file)).unwrap();
    let types = |file| field(&lines(&text(file)), "type");
    assert_eq!(types("events.jsonl"), json!(["run_started", "round_began", "round", "run_stopped"]));
    assert_eq!(field(&lines(&text("events.jsonl"))[1..3], "round"), json!([1, 1]));
    assert_eq!(types("children.jsonl"), json!(["started", "finished"]));
    assert_eq!(types("board/claims.jsonl"), json!(["claimed", "released"]));
    assert_eq!(lines(&text("log.jsonl")).iter().filter(|line| line["type"] == "message").count(), 4);
    assert_eq!(field(&lines(&text("mailboxes/lead.jsonl")), "body"), json!(["Filed"]));
    assert_has(&text("generated/plan-1.yaml"), &["prompt: Look again."]);
    assert_eq!(text("usage.jsonl"), text("ledger.jsonl"));
    assert_eq!(text("lead/transcript.r1.jsonl"), text("logs/lead.1.stdout"));
    assert_has(&text("agentiflow.json"), &[r#""stopReason": "goals_met""#]);
    lab.ok(&format!("validate {}", run.join("agentiflow.yaml").display()));
}
