//! A fleet whose host, operator or worker dies.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::process::Signal;
use serde_json::json;

use super::{agent, calls, finding, flow, say, start_agent};
use crate::model_server::{Gate, ModelServer};
use crate::support::{Lab, eventually, kill, send};

/// `crash` is called while the lead waits in `join`, and a unit for its model.
pub(crate) fn continues_in_the_same_round(lab: &Lab, crash: impl FnOnce()) {
    let gate = Gate::default();
    let held = gate.clone();
    let server = ModelServer::start_for(lab, move |request| match (request.agent(), request.turn()) {
        ("boss", 0) => calls([
            ("board_claim", json!({"work_unit": "core"})),
            ("board_directive", json!({"body": "Mind the ledger."})),
            finding("before the crash"),
            start_agent("helper", "Help."),
            ("join", json!({"timeout_secs": 3600})),
        ]),
        ("helper", 0) => {
            calls([("board_claim", json!({"work_unit": "core"})), finding("after that")]).held(&held)
        }
        ("helper", _) if request.mentions("Mind the ledger.") => say(&request.results()[0].to_string()),
        _ => say(request.last_result()["children"][0]["output"].as_str().unwrap_or_default()),
    });
    let agents = ["boss", "helper"].map(|name| agent(name, &json!({})));
    lab.start_flow(&flow(&server, 2, &agents, &json!({"budget": {"tokens": 1_000_000}})));
    eventually("the helper's call", || gate.waiting() == 1);
    crash();
    eventually("the call to be made again", || {
        lab.try_verb("get agentiflows").code == Some(0) && server.count() == 3
    });
    gate.open();
    lab.wait_flow().expect(0);

    let (status, nodes) = (lab.flow_status(), lab.flow_nodes());
    assert_eq!(
        (&status["round"], &status["units"]["total"], &nodes["lead"]["attempts"]),
        (&json!(1), &json!(2), &json!(1))
    );
    assert!(nodes["lead"]["output"].as_str().unwrap().contains("lead"), "the claim still stands: {nodes}");
    // Four answered calls, and the reservation of the one that the crash cut off.
    assert!(status["spend"]["tokens"].as_u64().unwrap() > 4 * 120 + 8192);
}

#[test]
fn after_a_killed_host_the_run_continues_in_the_same_round() {
    let lab = Lab::new();
    continues_in_the_same_round(&lab, || lab.crash_host());
}

#[test]
fn a_host_that_is_killed_among_tool_calls_repeats_none() {
    const UNITS: usize = 30;
    for kill_at in [1, 12, 25] {
        let lab = Lab::new();
        lab.ok("local get agentiflows");
        let (host, is_killed) = (lab.host_pid(), AtomicBool::new(false));
        let server =
            ModelServer::start(move |request| match (request.agent(), request.turn()) {
                ("boss", 0) => {
                    let starts = (1..=UNITS).map(|number| start_agent("helper", &format!("task{number}.")));
                    calls(starts.chain([
                        ("join", json!({"timeout_secs": 3600})),
                        ("board_read", json!({"limit": 500})),
                    ]))
                }
                ("boss", 1) => calls([finding("the flaw")]),
                ("boss", _) => {
                    say(&request.results()[UNITS + 1].to_string().matches("a post").count().to_string())
                }
                (_, 0) => {
                    if request.mentions(&format!("task{kill_at}.")) && !is_killed.swap(true, SeqCst) {
                        send(host, Signal::KILL);
                    }
                    calls(std::iter::repeat_n(("board_post", json!({"kind": "note", "body": "a post"})), 3))
                }
                _ => say("done"),
            });
        let agents = ["boss", "helper"].map(|name| agent(name, &json!({})));
        let status = lab.run_flow(&flow(&server, 1, &agents, &json!({})), 0);
        assert_ne!(lab.host_pid(), host);
        assert_eq!(
            (&status["units"]["completed"], &lab.flow_nodes()["lead"]["output"]),
            (&json!(UNITS + 1), &json!("90"))
        );
    }
}

#[test]
fn a_lost_lead_resumes_from_its_journal_even_when_the_host_dies_with_it() {
    let (lab, gate) = (Lab::new(), Gate::default());
    let held = gate.clone();
    let server = ModelServer::start(move |request| match request.turn() {
        0 => calls([("bash", json!({"command": "echo $PPID > worker; echo remembered"}))]),
        1 if request.mentions("Your worker was lost") && request.mentions("remembered") => {
            calls([finding("the flaw")])
        }
        1 => say("never").held(&held),
        _ => say("done"),
    });
    lab.start_flow(&flow(&server, 1, &[agent("boss", &json!({"tools": ["bash"]}))], &json!({})));
    eventually("the result to be journalled", || {
        gate.waiting() == 1 && lab.verb("logs agentiflow/test lead").contains("tool_result")
    });
    let worker = lab.pids("worker")[0];
    lab.crash_host();
    kill(worker);
    lab.wait_flow().expect(0);
    assert_eq!(
        (&lab.flow_status()["round"], &lab.flow_nodes()["lead"]["attempts"], server.count()),
        (&json!(1), &json!(2), 4)
    );
}
