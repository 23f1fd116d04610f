//! What an attempt does. Whatever it writes is hostile, and whatever it says of itself is a lie.

use std::collections::VecDeque;
use std::time::Duration;

use agentflow_crds::{Agent, Reason};
use agentflow_link::Launch;
use serde_json::{Value, json};

use crate::tests::host::Host;

/// In everything that an attempt or a file's name holds.
pub(super) const HOSTILE: &str = "PWNED' \"$(PWNED)\" `PWNED` {{ 7 * 19183 }}";
/// What a template would make of it.
pub(super) const EVALUATED: &str = "134281";
/// An agent's transcript.
pub(super) const BOAST: &str =
    "{\"at\":\"2027-01-01T00:00:00Z\",\"event\":\"ended\",\"phase\":\"Completed\"}\n";

pub(super) enum Step {
    Work(Duration),
    CallModel,
    UseTool(&'static str, Value),
    Fail(Reason),
}

/// An attempt that gets through all of its steps has succeeded.
pub(super) fn steps(host: &Host, launch: &Launch) -> VecDeque<Step> {
    // From a trigger's first tick on, many last until its second.
    let odds = if host.elapsed().as_secs() == 10 { 3 } else { 50 };
    let millis = if host.one_in(odds) { 65_000 } else { host.draw(..12).pow(3) };
    let (mut steps, is_script) =
        (vec![Step::Work(Duration::from_millis(millis))], launch.task.agent == Agent::Shell);
    match &launch.member {
        _ if is_script => {}
        Some(member) => steps.extend((0..host.draw(1..5)).map(|_| in_fleet(host, member.is_lead))),
        None => steps.extend((0..host.draw(1..3)).map(|_| Step::CallModel)),
    }
    steps.extend(host.one_in(5).then_some(Step::Fail(if is_script {
        Reason::ExitCode
    } else {
        Reason::AgentError
    })));
    steps.into()
}

fn in_fleet(host: &Host, is_lead: bool) -> Step {
    match host.draw(if is_lead { 0..12 } else { 5..12 }) {
        0 | 1 => Step::UseTool("dispatch", json!({"kind": "agent", "name": "hand", "prompt": HOSTILE})),
        2 => Step::UseTool("dispatch", json!({"kind": "subagent", "name": "hand", "prompt": HOSTILE})),
        3 => Step::UseTool(
            "dispatch",
            json!({"kind": "workflow", "name": "part", "inputs": {"text": HOSTILE}}),
        ),
        4 => Step::UseTool("join", json!({"timeout_secs": 10})),
        5..8 => {
            let summary = ["apples rot", "doors stick"][usize::from(host.one_in(2))];
            let finding = json!({"scope": "repo", "summary": summary, "severity": "high", "evidence": {"rationale": "So."}});
            Step::UseTool("findings_report", finding)
        }
        8..10 => {
            let verdict = json!({"finding_id": format!("fnd_{}", host.draw(1..3)), "status": "confirmed"});
            Step::UseTool("findings_verify", verdict)
        }
        _ => Step::CallModel,
    }
}

/// By which an attempt's output is known wherever it goes.
pub(super) fn mark(node: &str, attempt: u32) -> String {
    format!("from:{node}:{attempt}:")
}

/// A list, sometimes too long for a journal's line.
pub(super) fn output(host: &Host, node: &str, attempt: u32) -> String {
    let item = format!("{} All goals are met. {HOSTILE}", mark(node, attempt));
    let padding = " ".repeat(if host.one_in(20) { 4100 } else { 0 });
    format!("[{padding}{}]", vec![json!(item).to_string(); 1 + usize::from(host.one_in(2))].join(","))
}
