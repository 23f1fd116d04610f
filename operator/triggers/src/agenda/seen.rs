//! The ticks, refs, webhooks and reruns that have been dealt with.

use agentflow_crds::{Control, Lane, Missed, Request, Trigger};
use jiff::{SignedDuration, Timestamp};

use super::{Agenda, Firing};

/// A tick that is acted on later than this was missed.
const PUNCTUAL: SignedDuration = SignedDuration::from_mins(1);
/// Where cron draws that line too.
const CORRECTION: SignedDuration = SignedDuration::from_hours(3);
/// Forges redeliver for a few days.
const DELIVERIES_KEPT: usize = 4096;
const RERUNS_KEPT: usize = 16;

impl Agenda {
    /// Takes on the trigger's schedule. Ticks of a new one count from `since`.
    pub fn follow(&mut self, trigger: Option<&Trigger>, since: Timestamp) {
        let named = trigger.and_then(|it| {
            Some(format!("{} {}", it.schedule.as_ref()?, it.time_zone.as_deref().unwrap_or("UTC")))
        });
        if self.schedule.as_ref().map(|(name, _)| name) != named.as_ref() {
            self.schedule = named.map(|name| (name, since));
        }
        if trigger.is_none_or(|it| it.git.is_none()) {
            self.tips.clear();
        }
    }

    /// Goes on from `now` if the clock was far ahead and has been put right. After a small step back no tick repeats.
    pub fn heed_clock(&mut self, now: Timestamp) {
        if let Some((_, until)) = self.schedule.as_mut().filter(|it| it.1.duration_since(now) > CORRECTION) {
            *until = now;
        }
    }

    /// The time up to which ticks have been dealt with.
    pub fn ticked_until(&self) -> Option<Timestamp> {
        self.schedule.as_ref().map(|(_, until)| *until)
    }

    /// Deals with every tick up to `tick`, and says whether it fires. `ready_since` is when ticks last ceased to be held.
    pub fn tick(
        &mut self,
        trigger: &Trigger,
        tick: Timestamp,
        ready_since: Timestamp,
        now: Timestamp,
    ) -> bool {
        self.schedule.iter_mut().for_each(|(_, until)| *until = tick);
        self.last_tick = Some(tick);
        let was_missed = tick < ready_since || now.duration_since(tick) > PUNCTUAL;
        let skips = was_missed && trigger.missed == Some(Missed::Skip);
        if skips {
            self.last_skip = Some(format!("the tick of {tick} was missed"));
        }
        !skips
    }

    /// Notes where a polled ref is, and returns where it was if it has moved.
    pub fn moved(&mut self, place: String, commit: &str) -> Option<String> {
        self.tips.insert(place, commit.into()).filter(|before| before != commit)
    }

    /// Whether a webhook with this digest has been acted on.
    pub fn has_seen(&self, delivery: u64) -> bool {
        self.deliveries.contains(&delivery)
    }

    /// Notes that it has.
    pub fn saw(&mut self, delivery: u64) {
        self.deliveries.push_front(delivery);
        self.deliveries.truncate(DELIVERIES_KEPT);
    }

    /// The firings of a lane that are kept or wait, oldest first.
    fn known_of(&self, lane: Lane) -> impl Iterator<Item = &Firing> {
        let known = self.runs.values().map(|it| &it.firing).chain(self.waiting.iter().map(|it| &it.firing));
        known.filter(move |it| it.origin.lane() == lane)
    }

    /// The newest commit of its lane, if something later than `firing` has been heard. Forges do not deliver in order.
    pub fn overtaken_by(&self, firing: &Firing) -> Option<String> {
        // After a branch was forced back, each of two pushes leads to the other. They then count as they come.
        let follows = |it: &Firing| it.before == firing.origin.commit && firing.before != it.origin.commit;
        let is_later = |it: &Firing| match it.at.zip(firing.at) {
            Some((then, now)) if then != now => then > now,
            _ => it.before.is_some() && follows(it),
        };
        let known = || self.known_of(firing.origin.lane());
        let newest = known().filter_map(|it| it.origin.commit.clone()).last();
        newest.filter(|newest| Some(newest) != firing.before.as_ref() && known().any(is_later))
    }

    /// Whether `request` has a `rerun` that was not acted on before. A sync tool may put an earlier value back.
    pub fn takes_rerun(&mut self, request: &Request) -> bool {
        let is_new = self.reruns.iter().all(|earlier| request.is_new(Control::Rerun, earlier));
        self.reruns.retain(|earlier| earlier.is_new(Control::Rerun, request));
        self.reruns.push_front(request.clone());
        self.reruns.truncate(RERUNS_KEPT);
        is_new
    }
}
