//! Which runs may be at work, under the administrator's limits.
//!
//! A free place goes to the namespace that has the fewest, within it to the resource that has the fewest, and there
//! to the run that has waited longest. Ties take turns.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::Limits;
use agentflow_telemetry::Metrics;
use futures::{Stream, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::RunId;

/// How long a place is kept for a run that has workers and no controller, as after a restart.
const KEPT_FOR: Duration = Duration::from_mins(2);
/// Waiting runs look this often whether a kept place has lapsed.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub(crate) struct Turns(Arc<Mutex<Queue>>);

#[derive(Debug, Default)]
struct Queue {
    limits: Arc<Limits>,
    runs: HashMap<RunId, Entry>,
    /// When each namespace and each resource was last served, or else began to wait.
    rounds: HashMap<Party, u64>,
    clock: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Party {
    Namespace(Arc<str>),
    Resource(Arc<str>),
}

#[derive(Debug)]
struct Entry {
    namespace: Arc<str>,
    owner: Arc<str>,
    place: Place,
    wake: watch::Sender<()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    /// Something else holds the run back, so it must not take another's place.
    Unwanted,
    Awaited(Timestamp),
    Held,
    Kept(Instant),
}

impl Entry {
    fn parties(&self) -> [Party; 2] {
        [Party::Namespace(self.namespace.clone()), Party::Resource(self.owner.clone())]
    }
}

impl Queue {
    fn put(&mut self, run: &RunId, namespace: &str, place: Place) {
        let (namespace, owner) = (namespace.into(), run.owner.as_str().into());
        self.runs.insert(run.clone(), Entry { namespace, owner, place, wake: watch::Sender::default() });
    }

    /// Gives out every free place.
    fn admit(&mut self) {
        let now = Instant::now();
        self.runs.retain(|_, entry| !matches!(entry.place, Place::Kept(until) if until <= now));
        while let Some(entry) = self.next().and_then(|run| self.runs.get_mut(&run)) {
            entry.place = Place::Held;
            entry.wake.send_replace(());
            self.clock += 1;
            self.rounds.extend(entry.parties().map(|party| (party, self.clock)));
        }
    }

    fn next(&mut self) -> Option<RunId> {
        let (mut total, mut places) = (0, HashMap::<Party, u32>::new());
        for entry in self.runs.values().filter(|entry| entry.place != Place::Unwanted) {
            let held = u32::from(!matches!(entry.place, Place::Awaited(_)));
            total += held;
            entry.parties().into_iter().for_each(|party| *places.entry(party).or_default() += held);
        }
        // Whoever is new joins the end of the round, or those that come and go would always be first.
        self.rounds.retain(|party, _| places.contains_key(party));
        for party in places.keys() {
            self.rounds.entry(party.clone()).or_insert(self.clock);
        }
        let has_room = |held, limit: Option<u32>| limit.is_none_or(|limit| held < limit);
        let candidates = self.runs.iter().filter_map(|(run, entry)| {
            let Place::Awaited(since) = entry.place else { return None };
            let claims = entry.parties().map(|party| (places[&party], self.rounds[&party]));
            has_room(claims[0].0, self.limits.runs_in(&entry.namespace)).then_some((claims, since, run))
        });
        has_room(total, self.limits.concurrent_runs).then(|| candidates.min())?.map(|(.., run)| run.clone())
    }
}

impl Turns {
    pub(crate) fn set_limits(&self, limits: &Arc<Limits>) {
        let mut queue = self.0.lock();
        queue.limits = limits.clone();
        queue.admit();
        // Their budgets may have changed too.
        queue.runs.values().for_each(|entry| entry.wake.send_replace(()));
    }

    /// Keeps a place for a run that was at work under an earlier process.
    pub(crate) fn keep(&self, run: &RunId, namespace: &str) {
        self.0.lock().put(run, namespace, Place::Kept(Instant::now() + KEPT_FOR));
    }

    /// A run that `is_at_work` has its place, whatever the limits have become.
    pub(crate) fn join(&self, run: &RunId, namespace: &str, is_at_work: bool) -> Turn {
        self.0.lock().put(run, namespace, if is_at_work { Place::Held } else { Place::Unwanted });
        Turn {
            turns: self.clone(),
            run: run.clone(),
            namespace: namespace.into(),
            is_held: is_at_work,
            has_ended: false,
        }
    }

    pub(crate) fn knows(&self, namespace: &str) -> bool {
        self.0.lock().runs.values().any(|entry| *entry.namespace == *namespace)
    }

    pub(crate) fn show(&self, metrics: &Metrics) {
        for entry in self.0.lock().runs.values() {
            let state = match entry.place {
                Place::Unwanted => "blocked",
                Place::Awaited(_) => "queued",
                Place::Held | Place::Kept(_) => "running",
            };
            metrics.runs.show(&[&entry.namespace, state], 1.0);
        }
    }
}

/// One run's claim to a place.
#[derive(Debug)]
pub struct Turn {
    turns: Turns,
    run: RunId,
    namespace: String,
    is_held: bool,
    has_ended: bool,
}

impl Turn {
    /// Whether the run may be at work.
    pub fn is_held(&self) -> bool {
        self.is_held
    }

    /// Stands in line as of `since` or, without that, steps out of it.
    pub fn ask(&mut self, since: Option<Timestamp>) {
        let (mut queue, wanted) = (self.turns.0.lock(), since.map_or(Place::Unwanted, Place::Awaited));
        let Some(entry) = queue.runs.get_mut(&self.run) else { return };
        if entry.place != Place::Held || since.is_none() {
            entry.place = wanted;
            queue.admit();
        }
        self.is_held = queue.runs.get(&self.run).is_some_and(|entry| entry.place == Place::Held);
    }

    /// Has an item whenever it is worth asking again, or the limits have changed.
    pub fn calls(&self) -> impl Stream<Item = ()> + use<> {
        let calls = self.turns.0.lock().runs.get(&self.run).map(|entry| entry.wake.subscribe());
        stream::unfold((calls, self.turns.clone()), async |(calls, turns)| {
            let mut calls = calls?;
            while timeout(LOOK_AGAIN, calls.changed()).await.ok().transpose().ok()?.is_none() {
                turns.0.lock().admit();
            }
            Some(((), (Some(calls), turns)))
        })
    }

    /// Why the run waits, for people.
    pub fn explain(&self) -> String {
        let limits = self.turns.0.lock().limits.clone();
        let own = limits
            .runs_in(&self.namespace)
            .map(|most| format!("{most} in the namespace `{}`", self.namespace));
        let limits: Vec<_> =
            own.into_iter().chain(limits.concurrent_runs.map(|most| format!("{most} in all"))).collect();
        format!("waits for its turn, as the administrator limits concurrent runs to {}", limits.join(" and "))
    }

    /// Lets the place go with this. Otherwise it is kept for a while, as the run's workers carry on.
    pub fn end(&mut self) {
        self.has_ended = true;
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.is_held && !self.has_ended {
            return self.turns.keep(&self.run, &self.namespace);
        }
        let mut queue = self.turns.0.lock();
        queue.runs.remove(&self.run);
        queue.admit();
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    fn under(limits: &str) -> Turns {
        let turns = Turns::default();
        turns.set_limits(&Limits::read("", limits.as_bytes()).unwrap().into());
        turns
    }

    /// The first letter of a resource's name is its namespace.
    fn arrive(turns: &Turns, owner: &str, sequence: u32) -> Turn {
        let mut turn = turns.join(&RunId { owner: owner.into(), sequence }, &owner[..1], false);
        turn.ask(Some(Timestamp::UNIX_EPOCH));
        turn
    }

    fn at_work(line: &mut [Turn]) -> Vec<String> {
        for turn in &mut *line {
            turn.ask(Some(Timestamp::UNIX_EPOCH));
        }
        line.iter().filter(|turn| turn.is_held()).map(|turn| turn.run.to_string()).collect()
    }

    fn end_first(line: &mut Vec<Turn>) -> String {
        let first = at_work(line).remove(0);
        line.extract_if(.., |turn| turn.run.to_string() == first).for_each(|mut turn| turn.end());
        first
    }

    #[test]
    fn neither_a_namespace_nor_a_resource_with_forty_runs_starves_the_others() {
        let turns = under("concurrentRuns: 1");
        let mut line: Vec<_> = (1..=40).map(|sequence| arrive(&turns, "aMany", sequence)).collect();
        line.extend(
            [("aFew", 1), ("b", 1), ("b", 2)].map(|(owner, sequence)| arrive(&turns, owner, sequence)),
        );
        let order: Vec<_> = (0..43).map(|_| end_first(&mut line)).collect();
        assert!(["aFew-1", "b-1", "b-2"].iter().all(|run| order[..6].contains(&(*run).into())), "{order:?}");
        let many: Vec<_> = order.into_iter().filter(|run| run.starts_with("aMany")).collect();
        assert_eq!(many, (1..=40).map(|sequence| format!("aMany-{sequence}")).collect::<Vec<_>>());
    }

    #[test]
    fn namespaces_that_come_and_go_do_not_starve_one_with_a_backlog() {
        let turns = under("concurrentRuns: 1");
        let mut line: Vec<_> = (1..=9).map(|sequence| arrive(&turns, "a", sequence)).collect();
        let mut served = 0;
        for sequence in 1..=12 {
            for owner in ["b", "c"] {
                if line.iter().all(|turn| turn.run.owner != owner) {
                    line.push(arrive(&turns, owner, sequence));
                }
            }
            served += u32::from(end_first(&mut line).starts_with('a'));
        }
        assert!((4..=6).contains(&served), "{served}");
    }

    #[tokio::test]
    async fn a_full_namespace_holds_nobody_else_up_and_a_raised_limit_admits_at_once() {
        let turns = under("{concurrentRuns: 3, default: {concurrentRuns: 2}}");
        let mut line =
            [("a", 1), ("a", 2), ("a", 3), ("b", 1), ("b", 2)].map(|(it, number)| arrive(&turns, it, number));
        assert_eq!(at_work(&mut line), ["a-1", "a-2", "b-1"]);
        assert!(line[2].explain().ends_with("to 2 in the namespace `a` and 3 in all"));
        let mut calls = Box::pin(line[2].calls());
        turns.set_limits(&Arc::default());
        assert_eq!(calls.next().now_or_never(), Some(Some(())));
        assert_eq!(at_work(&mut line).len(), 5);
    }

    #[tokio::test(start_paused = true)]
    async fn a_place_is_kept_for_a_run_without_a_controller_but_not_for_ever() {
        let turns = under("concurrentRuns: 1");
        drop(arrive(&turns, "a", 1));
        let (mut line, began) = ([arrive(&turns, "b", 1)], Instant::now());
        assert!(at_work(&mut line).is_empty());
        Box::pin(line[0].calls()).next().await;
        assert!(began.elapsed() >= KEPT_FOR);
        assert_eq!(at_work(&mut line), ["b-1"]);
    }
}
