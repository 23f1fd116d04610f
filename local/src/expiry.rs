//! Each `agentflow run` makes an object of its own. The old ones make way for the new.

use std::cmp::Reverse;
use std::sync::Arc;

use agentflow_crds::{Key, Resource};
use jiff::{SignedDuration, Timestamp};

use crate::entry::Entry;

/// The annotation that names the series to which an object belongs.
pub const SERIES: &str = "agentflow.dev/series";
/// Unless the new object has a `historyLimit`.
const KEPT: u32 = 100;
/// The command that waits for a run has long read its result by then.
const YOUNG: SignedDuration = SignedDuration::from_mins(10);

fn series_of(object: &Resource) -> Option<(String, &String)> {
    let series = object.meta().annotations.as_ref()?.get(SERIES)?;
    Some((object.key().namespace, series))
}

/// The ended objects of the series that `new` joins, beyond those that it keeps.
pub(crate) fn outdated_by(new: &Resource, all: impl FnOnce() -> Vec<Arc<Entry>>) -> Vec<Key> {
    let Some(series) = series_of(new) else { return Vec::new() };
    let ended = all().into_iter().filter_map(|entry| {
        let object = entry.object();
        let is_over = series_of(&object).as_ref() == Some(&series) && !entry.needs_host();
        let ended_at = entry.standing.borrow().status.finished_at.as_ref().filter(|_| is_over)?.0;
        Some((ended_at, object.key()))
    });
    let mut ended: Vec<_> = ended.collect();
    ended.sort_by_key(|(ended_at, _)| Reverse(*ended_at));
    let kept = new.work().and_then(|spec| spec.history_limit).unwrap_or(KEPT).max(1);
    let surplus = ended.into_iter().skip(kept as usize - 1);
    surplus.filter(|(at, _)| Timestamp::now().duration_since(*at) > YOUNG).map(|(_, key)| key).collect()
}
