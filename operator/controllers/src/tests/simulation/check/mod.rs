//! Holds a history to the seven promises in docs/architecture.md.
//!
//! It goes by what workers, the provider and the store saw, and by the files as plain JSON. It uses neither planner nor hub.

mod done;
mod leaks;
mod money;
mod nothing_lost;
mod once;
mod story;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;

use self::story::{Object, Run};
use super::work::Work;
use crate::tests::history::Seen;

/// What a thousand seeds must come to, or they prove less than they seem to: records, reasons and ends.
/// Any change deals the seeds anew, so each comes up in well over ten.
pub(super) const SITUATIONS: &str = "queued retired omitted listed called cancelled stopped budgeted exhausted \
    retried reserved settled starved Lost Rejected Timeout Completed Failed Cancelled \
    Incomplete Superseded MissingReference StorageFailed Suspended WorkerUnavailable WorkspaceLost goals_met ceiling \
    dispatched lead_lost";

type Promise = fn(&Object<'_>, &Run<'_>) -> anyhow::Result<()>;

const OF_EACH_RUN: [(&str, Promise); 7] = [
    ("an attempt starts at most once", once::in_run),
    ("a controller's death loses nothing", nothing_lost::in_run),
    ("a budget is a cap", money::in_run),
    ("done is computed, not claimed", done::in_run),
    ("data stays data", leaks::data_stays_data),
    ("a manifest borrows no privilege", leaks::stays_in_its_namespace),
    ("secrets stay out", leaks::keeps_secrets),
];

/// Returns the situations that have come up.
pub(super) fn promises<'a>(
    work: &'a Work,
    history: impl Iterator<Item = &'a Seen>,
    store: &Path,
) -> anyhow::Result<BTreeSet<String>> {
    let history: Vec<_> = history.collect();
    let objects: Vec<_> = work.objects.iter().map(|manifest| Object::of(manifest, &history)).collect();
    for object in &objects {
        for (run, (promise, check)) in object.runs.iter().flat_map(|run| OF_EACH_RUN.map(|it| (run, it))) {
            check(object, run).with_context(|| format!("{promise}: {}", run.id))?;
        }
        once::in_object(object).with_context(|| format!("{}: {}", OF_EACH_RUN[0].0, object.uid))?;
        nothing_lost::in_object(object, store)
            .with_context(|| format!("{}: {}", OF_EACH_RUN[1].0, object.uid))?;
    }
    money::in_namespaces(work, &objects).context(OF_EACH_RUN[2].0)?;
    leaks::reads_stay_in_their_namespace(&history).context(OF_EACH_RUN[5].0)?;
    leaks::no_secret_is_written(&history, store).context(OF_EACH_RUN[6].0)?;
    Ok(history.into_iter().flat_map(situations).collect())
}

fn situations(seen: &Seen) -> Vec<String> {
    match seen {
        Seen::Journal(_, line) | Seen::Ledger(_, line) => {
            let words = [
                &line["event"],
                &line["reason"],
                &line["outcome"]["failure"]["reason"],
                &line["fleet"]["concluded"]["stop_reason"],
            ];
            let of_fleet = line["fleet"].as_object().into_iter().flat_map(|it| it.keys().cloned());
            words.into_iter().filter_map(|it| it.as_str().map(Into::into)).chain(of_fleet).collect()
        }
        Seen::Status(_, status) => {
            status.reason.iter().map(ToString::to_string).chain([status.phase.to_string()]).collect()
        }
        _ => Vec::new(),
    }
}
