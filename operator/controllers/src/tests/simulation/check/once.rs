//! An attempt starts at most once, and what has ended goes on only for a cause.

use anyhow::{Result, ensure};

use super::story::{Object, Run, failure, text};
use crate::tests::history::Wish;

/// In the schedule of a generated trigger.
const TICKS: usize = 2;

fn reopens(wish: &Wish) -> bool {
    matches!(wish, Wish::Retry | Wish::Budget(_))
}

pub(super) fn in_run(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    for (place, attempt) in run.attempts.iter().enumerate() {
        let (id, launched) = (&attempt.launch.id, run.line_of("launched", attempt));
        let is_durable =
            launched.is_some_and(|(at, line)| at < attempt.started && line["worker"] == attempt.worker);
        ensure!(is_durable, "{id:?} was sent before it was durable");
        for earlier in run.attempts[..place].iter().filter(|it| it.node == attempt.node) {
            ensure!(earlier.number < attempt.number, "{id:?} has started after attempt {}", earlier.number);
            ensure!(
                earlier.over.is_some_and(|at| at < attempt.started),
                "{id:?} runs beside the attempt before it"
            );
        }
    }
    // A crash may keep the first line from becoming a run.
    let mut after_creation = run.journal.iter().skip_while(|(_, line)| line["event"] == "created");
    ensure!(after_creation.all(|(_, line)| line["event"] != "created"), "it has silently started again");
    successes_stand(object, run)?;
    ends_stand(object, run)
}

fn successes_stand(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    for (ended, success) in
        run.lines("finished").filter(|it| failure(it.1).is_empty() && it.1["node"] != "lead")
    {
        let again = run.lines("launched").find(|(at, line)| *at > ended && line["node"] == success["node"]);
        let Some((again, _)) = again else { continue };
        let restarts = |node| object.declaration(node).is_some_and(|it| !it["onFailureRestart"].is_null());
        let has_cycled = run
            .journal
            .iter()
            .any(|(at, it)| *at < again && !failure(it).is_empty() && restarts(text(&it["node"])));
        // Only what had to do without a dependency is repeated by `retry`.
        let has_followers =
            object.nodes().iter().any(|it| it["always"] == true || !it["minCompleted"].is_null());
        let is_retried = run.lines("retried").any(|(at, _)| (ended..again).contains(&at));
        let is_repeated = is_retried && (has_followers || object.has_cycle());
        ensure!(has_cycled || is_repeated, "{} has completed, and runs again for no cause", success["node"]);
    }
    Ok(())
}

fn ends_stand(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    let after_ends = run.journal.windows(2).filter(|pair| pair[0].1["event"] == "ended").map(|pair| pair[1]);
    for (count, (at, line)) in after_ends.enumerate() {
        let is_asked =
            ["retried", "budgeted"].contains(&text(&line["event"])) && count < object.wished(at, reopens);
        ensure!(is_asked, "it goes on after its end with {line}");
    }
    // A triggered object's phase is also that of what is queued.
    let shown: Vec<_> = object.statuses_of(run).filter(|_| !object.has_trigger()).collect();
    let reverts =
        shown.windows(2).filter(|pair| pair[0].1.phase.is_terminal() && pair[0].1.phase != pair[1].1.phase);
    for (count, pair) in reverts.enumerate() {
        let [(_, before), (at, after)] = [pair[0], pair[1]];
        ensure!(count < object.wished(at, reopens), "{} has reverted to {}", before.phase, after.phase);
    }
    Ok(())
}

pub(super) fn in_object(object: &Object<'_>) -> Result<()> {
    let is_cause =
        |wish: &Wish| *wish == Wish::Rerun || matches!(wish, Wish::Edit(_)) && !object.has_trigger();
    for (count, run) in object.runs.iter().enumerate() {
        let causes = object.wished(run.journal[0].0, is_cause) + if object.has_trigger() { TICKS } else { 1 };
        ensure!(count < causes, "nothing has asked for {}", run.id);
    }
    let shown = object.statuses.iter().filter_map(|(_, status)| status.run.as_ref());
    ensure!(shown.is_sorted(), "the status has gone back to an earlier run");
    Ok(())
}
