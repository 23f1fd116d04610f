//! What was acknowledged is kept, every run ends, and nothing is left of what is over.

use std::fs;
use std::path::Path;

use agentflow_crds::Reason;
use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::story::{Object, Run, failure, text};
use crate::tests::history::{Deed, Wish};

/// For these, the hub may overrule a worker that has succeeded.
const OVERRULING: [&str; 2] = ["Stopped", "BudgetExhausted"];

pub(super) fn in_run(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    for attempt in &run.attempts {
        let (id, Some(acknowledged)) = (&attempt.launch.id, attempt.acknowledged) else { continue };
        let kept = run.line_of("finished", attempt).filter(|(at, _)| *at < acknowledged);
        let (_, line) = kept.with_context(|| format!("{id:?} was acknowledged before it was durable"))?;
        let is_believed = failure(line).is_empty() || OVERRULING.contains(&failure(line));
        ensure!(attempt.output.is_none() || is_believed, "{id:?} has succeeded, and is kept as {line}");
    }
    for (at, line) in run.lines("finished").filter(|(_, line)| failure(line) == "Lost") {
        let is_over = run.attempt_of(line).is_none_or(|attempt| {
            run.deeds.iter().any(|it| it.0 < at && it.1 == attempt.worker && matches!(it.2, Deed::Died))
        });
        ensure!(is_over, "its worker was alive at {line}");
    }
    let count = |kind: fn(&Deed) -> bool| run.deeds.iter().filter(|it| kind(it.2)).count();
    let is_abandoned = object.released == Some(true);
    ensure!(
        is_abandoned || count(|it| matches!(it, Deed::Born)) == count(|it| matches!(it, Deed::Died)),
        "a worker is left"
    );
    let last = text(&run.journal[run.journal.len() - 1].1["event"]);
    ensure!(last == "ended" || object.released.is_some() || last == "created", "it has not ended");
    tools_take_effect_once(run)?;
    failures_use_retries(object, run)
}

fn tools_take_effect_once(run: &Run<'_>) -> Result<()> {
    let calls = run.tool_calls("dispatch", usize::MAX);
    let children = run.lines("fleet").filter(|(_, line)| !line["fleet"]["dispatched"].is_null()).count();
    let answered = calls.iter().filter(|call| call.answer.is_some()).count();
    ensure!(
        (answered..=calls.len()).contains(&children),
        "{} dispatches have made {children} children",
        calls.len()
    );
    for call in run.tool_calls("findings_report", usize::MAX) {
        let is_kept = |id| run.lines("fleet").any(|(_, line)| line["fleet"]["evidence"]["id"] == id);
        ensure!(call.answer.is_none_or(|it| is_kept(text(&it["id"]))), "a finding of {} is lost", call.node);
    }
    Ok(())
}

/// A lost attempt counts as any failed one.
fn failures_use_retries(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    let is_any = |line: &Value, events: &[&str]| events.contains(&text(&line["event"]));
    let is_undisturbed = !run
        .journal
        .iter()
        .any(|it| is_any(it.1, &["retried", "budgeted", "stopped", "cancelled", "exhausted"]))
        && run.lines("ended").any(|(_, line)| line["reason"] == "NodeFailed");
    for pass in run.journal.split(|it| is_any(it.1, &["retried", "budgeted"])).filter(|_| !object.has_cycle())
    {
        for (_, line) in pass.iter().filter(|it| it.1["event"] == "finished") {
            let Some(retries) = object.declaration(text(&line["node"])).and_then(|it| it["retries"].as_u64())
            else {
                continue;
            };
            let of_node = || pass.iter().map(|it| it.1).filter(|it| it["node"] == line["node"]);
            let launches = of_node().filter(|it| it["event"] == "launched").count() as u64;
            let has_given_up = of_node()
                .next_back()
                .is_some_and(|it| ["Lost", "ExitCode", "AgentError"].contains(&failure(it)));
            let is_right =
                launches <= retries + 1 && !(is_undisturbed && has_given_up && launches <= retries);
            ensure!(is_right, "{} has had {launches} attempts with {retries} retries", line["node"]);
        }
    }
    Ok(())
}

pub(super) fn in_object(object: &Object<'_>, store: &Path) -> Result<()> {
    for (_, status) in &object.statuses {
        ensure!(
            !matches!(status.reason, Some(Reason::StateLost | Reason::InvalidSpec)),
            "{:?}",
            status.message
        );
    }
    let dir = |run: &Run<'_>| store.join("runs").join(run.id);
    if object.wished(usize::MAX, |wish| *wish == Wish::Delete) > 0 {
        let has_leftovers = object.released.context("it was deleted, and is still there")?;
        ensure!(has_leftovers || !object.runs.iter().any(|run| dir(run).exists()), "its runs are left");
        return Ok(());
    }
    let kept = object.spec["historyLimit"].as_u64().map_or(usize::MAX, |it| it.try_into().unwrap());
    for run in object.runs.iter().rev().take(kept) {
        files_hold_all(run, &dir(run)).context(run.id.to_owned())?;
    }
    wishes_are_answered(object)
}

fn files_hold_all(run: &Run<'_>, dir: &Path) -> Result<()> {
    let journal = fs::read_to_string(dir.join("journal.jsonl")).context("its journal is gone")?;
    let durable = run.journal.iter().filter(|it| it.1["event"] != "created").count() + 1;
    ensure!(
        journal.matches('\n').count() == durable,
        "its journal is not the {durable} lines that were durable"
    );
    ensure!(durable > 1, "it has never begun");
    for (_, line) in run.lines("finished").filter(|(_, line)| failure(line).is_empty()) {
        let Some(output) = run.attempt_of(line).and_then(|attempt| attempt.output) else { continue };
        let blob = &line[text(&line["outcome"]["output"]["stream"])];
        let kept = blob
            .as_str()
            .map_or_else(|| fs::read_to_string(dir.join(text(&blob["file"]))), |it| Ok(it.into()));
        ensure!(kept.is_ok_and(|it| it == output), "the output is lost of {line}");
    }
    Ok(())
}

fn wishes_are_answered(object: &Object<'_>) -> Result<()> {
    let is_stopped = object.wished(usize::MAX, |wish| *wish == Wish::Stop) > 0;
    let Some(last) = object.runs.last() else { return is_stopped.then_some(()).context("it has had no run") };
    let shown = object.statuses.last().and_then(|(_, status)| status.run.as_deref());
    ensure!(shown == Some(last.id), "its status is about {shown:?}");
    let (mut edition, mut asked_at) = (0, 0);
    for (at, wish) in object.wishes.iter().filter(|_| !object.has_trigger() && !is_stopped) {
        match wish {
            Wish::Edit(number) => (edition, asked_at) = (*number, *at),
            Wish::Rerun => asked_at = *at,
            _ => {}
        }
    }
    ensure!(last.lines("created").any(|(at, _)| at >= asked_at), "an edit or a `rerun` has had no run");
    for run in &object.runs {
        let mut editions = run.attempts.iter().filter_map(|it| it.launch.task.env.get("EDITION")).peekable();
        let is_last = run.id == last.id && asked_at > 0;
        let wanted = if is_last { Some(edition.to_string()) } else { editions.peek().copied().cloned() };
        ensure!(
            editions.all(|it| Some(it) == wanted.as_ref()),
            "{} is not all of the edition {wanted:?}",
            run.id
        );
    }
    Ok(())
}
