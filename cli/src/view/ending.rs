//! What is said when a run has ended.

use agentflow_console::{FailedNode, Summary};
use agentflow_crds::flow::StopReason;
use agentflow_crds::{Key, Phase, Reason, Status};
use console::style;

use super::{counts, flow, plural, seconds, spend};
use crate::terminal::printable;

/// Which node failed, why, and the tail of its stderr.
pub(crate) fn failure(failure: &FailedNode) -> String {
    let attempts =
        if failure.attempts > 1 { format!(" after {} attempts", failure.attempts) } else { String::new() };
    let head = format!("{} failed{attempts} ({}): {}", failure.node, failure.reason, failure.message);
    let lines: Vec<_> =
        [head].into_iter().chain(failure.tail.lines().map(|line| format!("  | {line}"))).collect();
    printable(&lines.join("\n")).into()
}

/// For stderr. `hint` gives the command line of a verb.
pub(crate) fn ending(
    key: &Key,
    status: &Status,
    summary: Option<&Summary>,
    hint: impl Fn(&str) -> String,
) -> String {
    let is_short = status.reason == Some(Reason::Incomplete);
    let phase = match style(status.phase.to_string().to_lowercase()) {
        _ if is_short => style("stopped short".into()).yellow(),
        phase if status.phase == Phase::Completed => phase.green(),
        phase => phase.red(),
    };
    let phase = phase.for_stderr().bold();
    let why = status.message.as_deref().map(printable).unwrap_or_default();
    let Some(summary) = summary else { return format!("{key} {phase}: {why}") };

    let took = summary.seconds.map(|took| format!(" in {}", seconds(took))).unwrap_or_default();
    let spent = if summary.auth.is_empty() {
        String::new()
    } else {
        format!("; {}", spend(&summary.spend, &summary.auth))
    };
    let cached = if summary.cached == 0 { String::new() } else { format!(" ({} cached)", summary.cached) };
    let mut lines = vec![format!("{key} {phase}{took}: {}{cached}{spent}", counts(&summary.counts))];
    if (status.phase != Phase::Cancelled || why.starts_with(agentflow_hub::Ending::UNENDED))
        && !why.is_empty()
        && !summary.failures.iter().any(|it| why.starts_with(&format!("{}: ", it.node)))
    {
        lines.push(why.into());
    }
    lines.extend(super::rounds(status));
    lines.extend(summary.warning.as_ref().map(|warning| format!("warning: {}", printable(warning))));
    lines.extend(summary.failures.iter().map(|failed| format!("\n{}", failure(failed))));
    let more = summary.more_failures;
    lines.extend((more > 0).then(|| format!("\n{} failed too.", plural(more, "more node"))));
    if let Some(first) = summary.failures.first() {
        lines.push(format!("\nLogs:     {} {}", hint("logs"), printable(&first.node)));
    }
    if let Some(flow) = &summary.flow {
        return format!("{}\n\n{}", lines.join("\n"), flow::outcome(flow, hint).join("\n"));
    }
    lines.extend(match status.reason {
        None | Some(Reason::WorkspaceLost | Reason::BudgetUnenforceable) => None,
        Some(Reason::BudgetExhausted) if summary.exhausted != Some(StopReason::Namespace) => {
            Some(match summary.exhausted.and_then(flow::flag_of) {
                Some(flag) => format!("Continue: {} {flag}", hint("budget")),
                None => "Continue: raise the node's `budget`, and apply the file again".into(),
            })
        }
        Some(_) => Some(format!("Continue: {}", hint("retry"))),
    });
    lines.join("\n")
}

/// For stdout: what the final nodes gave. `command` prints it in full.
pub(crate) fn outputs(summary: &Summary, command: &str) -> String {
    let mut lines = Vec::new();
    for output in &summary.outputs {
        lines.extend((summary.outputs.len() > 1).then(|| format!("==> {} <==", output.node)));
        lines.push(output.text.clone());
        lines.extend(
            (output.cut > 0)
                .then(|| format!("[{} more: {command} {}]", plural(output.cut, "byte"), output.node)),
        );
    }
    lines.extend(
        (summary.more_outputs > 0)
            .then(|| format!("[{}: {command}]", plural(summary.more_outputs, "more output"))),
    );
    lines.iter().map(|line| printable(line) + "\n").collect()
}
