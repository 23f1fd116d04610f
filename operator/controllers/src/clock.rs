//! A live run's time. It passes as real time does, so setting the machine's clock neither ends nor prolongs anything.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};

/// Less than this is drift, or a pause between two readings.
const STEP_SECONDS: i64 = 2;

/// The time of day, less the steps that it has taken since the run was taken up.
pub(crate) struct RunClock {
    last: Reading,
    correction: SignedDuration,
}

struct Reading {
    time_of_day: Timestamp,
    timers: tokio::time::Instant,
    awake: Instant,
    /// Unlike the others, this also counts while the machine sleeps.
    since_boot: Duration,
}

impl Reading {
    fn at(time_of_day: Timestamp) -> Self {
        let since_boot = clock_gettime(ClockId::Boottime).try_into().unwrap_or_default();
        Self { time_of_day, timers: tokio::time::Instant::now(), awake: Instant::now(), since_boot }
    }

    /// How far the time of day was set since `earlier`.
    fn step_since(&self, earlier: &Self) -> SignedDuration {
        let slept =
            self.since_boot.saturating_sub(earlier.since_boot).saturating_sub(self.awake - earlier.awake);
        let passed = SignedDuration::try_from(self.timers - earlier.timers + slept).unwrap_or_default();
        let step = self.time_of_day.duration_since(earlier.time_of_day) - passed;
        let seconds = (step + SignedDuration::from_millis(500) * i32::from(step.signum())).as_secs();
        SignedDuration::from_secs(if seconds.abs() < STEP_SECONDS { 0 } else { seconds })
    }
}

impl RunClock {
    /// It starts no earlier than the journal's last line. Any later time counts as spent without a hub.
    pub(crate) fn new(time_of_day: Timestamp, last_line: Timestamp) -> Self {
        let correction = last_line.duration_since(time_of_day).max(SignedDuration::ZERO);
        Self { last: Reading::at(time_of_day), correction }
    }

    pub(crate) fn read(&mut self, time_of_day: Timestamp) -> Timestamp {
        let earlier = std::mem::replace(&mut self.last, Reading::at(time_of_day));
        self.correction -= self.last.step_since(&earlier);
        time_of_day.checked_add(self.correction).unwrap_or(time_of_day)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn time_passes_from_the_last_line_on_whatever_the_time_of_day_does() {
        let hour = |hours: i64| Timestamp::UNIX_EPOCH + SignedDuration::from_hours(hours);
        let mut clock = RunClock::new(hour(90), hour(100));
        for (time_of_day, expected) in [(91, 101), (500, 102), (3, 103), (4, 104)] {
            tokio::time::advance(Duration::from_hours(1)).await;
            assert!(clock.read(hour(time_of_day)).duration_since(hour(expected)).abs().as_mins() < 1);
        }
    }
}
