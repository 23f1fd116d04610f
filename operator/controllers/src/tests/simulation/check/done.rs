//! What a journal or a status says has happened, has.

use std::collections::BTreeSet;

use agentflow_crds::Approval;
use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::story::{Object, Run, failure, items, text};
use crate::tests::history::Wish;
use crate::tests::simulation::program::mark;

pub(super) fn in_run(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    for (at, line) in run.lines("finished").filter(|(_, line)| failure(line).is_empty()) {
        let is_hubs = run.lines("launched").any(|(_, it)| it["node"] == line["node"] && it["worker"] == 0);
        let has_succeeded = run.attempt_of(line).is_some_and(|it| it.output.is_some() && it.over < Some(at));
        ensure!(is_hubs || has_succeeded, "no worker has reported {line}");
    }
    for (at, status) in
        object.statuses_of(run).filter(|(_, it)| it.finished_at.is_some() && it.phase.is_terminal())
    {
        let is_durable =
            run.lines("ended").any(|(when, line)| when < at && line["phase"] == *status.phase.to_string());
        ensure!(is_durable, "it is shown as {} before that is durable", status.phase);
        let units = status.units.unwrap_or_default();
        ensure!(units.running + units.pending == 0, "it has ended with {units:?}");
    }
    run.lines("ended").try_for_each(|(at, line)| end_is_true(object, run, at, line))?;
    starts_are_in_order(object, run)
}

fn end_is_true(object: &Object<'_>, run: &Run<'_>, at: usize, end: &Value) -> Result<()> {
    let before = || run.journal.iter().filter(|it| it.0 < at).map(|it| it.1);
    match (text(&end["phase"]), text(&end["reason"])) {
        ("Completed", "") if object.is_flow() => goal_is_met(object, run, at)?,
        ("Completed", "") => {
            for node in object.nodes().iter().filter(|it| !is_left_out(object, it) && !may_fail(object, it)) {
                ensure!(has_completed(object, run, node, at), "it has completed without {}", node["id"]);
            }
        }
        ("Completed", "Incomplete") => {
            ensure!(
                object.is_flow() || object.wished(at, |it| *it == Wish::DeleteUnit) > 0,
                "nobody has cancelled a node"
            );
        }
        ("Cancelled", "Superseded") => {
            ensure!(object.spec["trigger"]["overlap"] == "replace", "nothing replaces it");
        }
        ("Cancelled", _) => {
            // A run that cannot start gives way to the next.
            let stops =
                object.wished(at, |it| matches!(it, Wish::Stop | Wish::Delete | Wish::Edit(_) | Wish::Rerun));
            ensure!(stops > 0, "nobody has stopped it");
        }
        ("Failed", "WorkerUnavailable" | "WorkspaceLost") => {
            ensure!(
                before().any(|it| it["event"] == "retired" || it["event"] == "ended"),
                "it has lost no worker"
            );
        }
        ("Failed", _) => {
            let has_cause = |it: &Value| {
                !failure(it).is_empty() || it["event"] == "exhausted" || it["event"] == "cancelled"
            };
            let has_quorum = object.nodes().iter().any(|it| it["minCompleted"] == 1);
            ensure!(before().any(has_cause) || has_quorum, "nothing has failed");
        }
        _ => bail!("no run ends with {end}"),
    }
    Ok(())
}

/// Counts what agents have asked to be recorded, which is the most that can have been.
fn goal_is_met(object: &Object<'_>, run: &Run<'_>, at: usize) -> Result<()> {
    let (target, reports) = (&object.spec["goals"][0]["target"], run.tool_calls("findings_report", at));
    let flaws: BTreeSet<_> = reports.iter().map(|call| text(&call.arguments["summary"])).collect();
    let verdicts = run.tool_calls("findings_verify", at);
    let impartial = verdicts.iter().filter(|verdict| {
        let own = reports.iter().filter(|report| report.node == verdict.node && report.at < verdict.at);
        !own.filter_map(|report| report.answer).any(|answer| answer["id"] == verdict.arguments["finding_id"])
    });
    let confirmed: BTreeSet<_> = impartial.map(|verdict| text(&verdict.arguments["finding_id"])).collect();
    let count = if target["verified"] == true { flaws.len().min(confirmed.len()) } else { flaws.len() };
    ensure!(Some(count as u64) >= target["countGte"].as_u64(), "{count} findings pass for {target}");
    Ok(())
}

fn dependencies<'a>(object: &Object<'a>, node: &Value) -> Vec<&'a Value> {
    items(&node["dependsOn"]).iter().filter_map(|id| object.declaration(text(id))).collect()
}

fn is_left_out(object: &Object<'_>, node: &Value) -> bool {
    let needs = dependencies(object, node);
    node["when"] == "false" || !needs.is_empty() && needs.iter().all(|it| is_left_out(object, it))
}

/// Whether every way on from it leads to a `minCompleted`. A node with `always` is no way on.
fn may_fail(object: &Object<'_>, node: &Value) -> bool {
    let next: Vec<_> = object
        .nodes()
        .iter()
        .filter(|it| it["always"] != true && items(&it["dependsOn"]).contains(&node["id"]))
        .collect();
    !next.is_empty() && next.iter().all(|it| !it["minCompleted"].is_null() || may_fail(object, it))
}

fn has_completed(object: &Object<'_>, run: &Run<'_>, node: &Value, by: usize) -> bool {
    let (id, fanout) = (text(&node["id"]), &node["fanout"]);
    let listed = run
        .lines("listed")
        .find(|(at, line)| *at < by && line["node"] == id)
        .map(|it| items(&it.1["values"]));
    let members = match listed {
        _ if fanout.is_null() => vec![id.to_owned()],
        None if fanout["count"].is_null() => return false,
        listed => (0..listed.map_or(2, <[_]>::len)).map(|index| format!("{id}_{index}")).collect(),
    };
    members.iter().all(|member| {
        let launches =
            run.lines("launched").filter(|(at, line)| *at < by && line["node"] == **member).count();
        let launches = u32::try_from(launches).unwrap();
        match text(&node["agent"]) {
            "approval" => {
                let yes = Wish::Approve(Approval::annotation(run.id, member, launches));
                object.wished(by, |wish| *wish == yes) > 0
            }
            "pipeline" => (1..=launches).any(|call| {
                ["first", "last"]
                    .iter()
                    .all(|inner| run.success(&format!("{member}#{call}.{inner}"), by).is_some())
            }),
            _ => run.success(member, by).is_some(),
        }
    })
}

/// A node starts after what it needs, and with what that has written. In a cycle, either may be of another pass.
fn starts_are_in_order(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    for (at, line) in run.lines("launched").filter(|_| !object.has_cycle()) {
        let Some(node) = object.declaration(text(&line["node"])) else { continue };
        ensure!(node["when"] != "false", "{} runs against its `when`", line["node"]);
        if node["always"] == true || !node["minCompleted"].is_null() {
            continue;
        }
        // A list outlasts the `retry` of what it was made from.
        let at = run.lines("listed").find(|(_, it)| it["node"] == node["id"]).map_or(at, |it| it.0.min(at));
        for need in dependencies(object, node).into_iter().filter(|it| !is_left_out(object, it)) {
            ensure!(
                has_completed(object, run, need, at),
                "{} has started before {}",
                line["node"],
                need["id"]
            );
            let name = format!("nodes.{}.", text(&need["id"]));
            let is_read =
                text(&node["prompt"]).contains(&name) || text(&node["fanout"]["items"]).contains(&name);
            if let Some((attempt, source)) = run.attempt_of(line).zip(run.success(text(&need["id"]), at)) {
                let has_it = attempt.prompt.contains(&mark(source.node, source.number));
                ensure!(has_it || !is_read, "{} has not got the output of {}", line["node"], need["id"]);
            }
        }
    }
    Ok(())
}
