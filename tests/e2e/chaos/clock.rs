//! A time of day that jumps. libfaketime tells it to the product's processes alone, from a file in the store.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::processes;
use crate::conformance::pipeline;
use crate::support::{Done, Feed, Lab, eventually, gate, repo_root};

const HOUR: i64 = 60;

pub(crate) struct Clock<'a> {
    lab: &'a Lab,
    /// What a process needs to go by it.
    pub(crate) variables: BTreeMap<&'static str, String>,
}

impl<'a> Clock<'a> {
    /// `store` is where the hub sees its store.
    pub(crate) fn of(lab: &'a Lab, store: &Path) -> Self {
        let library = repo_root().join("target/tools/faketime/lib/faketime/libfaketimeMT.so.1");
        fs::copy(library, lab.store_dir().join("libfaketime.so"))
            .expect("`hack/tools clock` installs libfaketime");
        let [library, file] = ["libfaketime.so", "clock"].map(|name| store.join(name).display().to_string());
        let switches = ["FAKETIME_NO_CACHE", "DONT_FAKE_MONOTONIC"].map(|name| (name, "1".into()));
        let variables =
            [("LD_PRELOAD", library), ("FAKETIME_TIMESTAMP_FILE", file)].into_iter().chain(switches);
        let clock = Self { lab, variables: variables.collect() };
        clock.set(0);
        clock
    }

    /// Puts it so many minutes ahead of the true time.
    fn set(&self, minutes: i64) {
        let [draft, file] = ["clock.new", "clock"].map(|name| self.lab.store_dir().join(name));
        fs::write(&draft, format!("{minutes:+}m")).unwrap();
        fs::set_permissions(&draft, PermissionsExt::from_mode(0o644)).unwrap();
        fs::rename(draft, file).unwrap();
    }

    /// A local worker gets its variables from here. A Pod's clock stays true.
    fn apply(&self, name: &str, spec: Value) {
        let mut apply =
            self.lab.verb_command(&self.lab.applying(name, &[pipeline(name, self.lab.here(spec))]));
        Done::from(apply.envs(self.variables.iter().filter(|_| self.lab.tenant.is_none())).output().unwrap())
            .expect(0);
    }
}

/// An API server's certificate is valid from an hour before it was made, so the clock goes no further back.
pub(crate) fn no_limit_is_cut_short_or_drawn_out_and_no_tick_repeats(clock: &Clock<'_>) {
    let hub = processes::hub(clock.lab).pid;
    limits_hold(clock);
    ticks_follow(clock);
    assert_eq!(processes::hub(clock.lab).pid, hub, "the hub has kept its lease");
    clock.set(0);
}

fn limits_hold(clock: &Clock<'_>) {
    let lab = clock.lab;
    clock.apply("test", json!({"budget": {"wallClock": "20m"}, "nodes": [
        {"id": "a", "prompt": format!("echo up; {}", gate("go")), "timeoutSeconds": 900},
        {"id": "b", "prompt": "! mkdir tried", "dependsOn": ["a"], "retries": 1, "retryBackoffSeconds": 1},
        {"id": "c", "prompt": "sleep 600", "dependsOn": ["b"], "budget": {"wallClock": "1s"}},
    ]}));
    lab.first_line_of("a");
    clock.set(72 * HOUR);
    // In a cluster, this takes a new ticket.
    assert_eq!(lab.first_line_of("a"), "up");
    lab.write("go", "");
    eventually("b to fail once", || lab.work().join("tried").exists());
    lab.nodes();
    clock.set(-40);
    lab.try_verb("wait pipeline/test").expect(1);
    let nodes = lab.nodes();
    let endings = ["a", "b", "c"].map(|id| json!([nodes[id]["attempts"], nodes[id]["reason"]]));
    assert_eq!(json!(endings), json!([[1, null], [2, null], [1, "BudgetExhausted"]]));
}

fn ticks_follow(clock: &Clock<'_>) {
    let (lab, start) = (clock.lab, Timestamp::now());
    let first = start + SignedDuration::from_hours(12);
    let schedule = first.strftime("%M %H * * *").to_string();
    // The clock, the days from the first tick to the next, and the runs so far.
    let steps =
        [(0, 0, 0), (72 * HOUR, 3, 1), (-40, 0, 1), (13 * HOUR, 1, 2), (11 * HOUR, 1, 2), (13 * HOUR, 1, 2)];
    for (generation, (minutes, days, runs)) in (1..).zip(steps) {
        clock.set(minutes);
        // The edit spares the test the wait for the hub's next look at the time.
        let nodes = json!([{"id": "a", "prompt": "true"}]);
        clock.apply(
            "daily",
            json!({"trigger": {"schedule": schedule}, "historyLimit": 10 + generation, "nodes": nodes}),
        );
        let next = (first + SignedDuration::from_hours(24 * days)).strftime("%FT%R:00Z").to_string();
        eventually(&format!("the next tick to be at {next}"), || {
            let status = lab.get("pipeline/daily")["status"].take();
            let is_idle = status["trigger"]["active"] == 0 && status["trigger"]["queued"] == 0;
            status["observedGeneration"] == generation && status["trigger"]["nextTick"] == next && is_idle
        });
        let phases: Vec<_> = lab.runs_of("pipeline/daily").iter().map(|run| run["phase"].clone()).collect();
        assert_eq!(phases, vec!["Completed"; runs], "at {minutes} minutes");
    }
}

#[test]
fn in_local_mode() {
    let lab = Lab::new();
    fs::create_dir_all(lab.home().join("host")).unwrap();
    let (clock, mut command) = (Clock::of(&lab, &lab.home()), lab.command(&["local", "host"]));
    command.arg(lab.home()).envs(&clock.variables);
    let mut host = Feed::of(command);
    assert_eq!(host.next(), None, "it closes stdout when it listens");
    no_limit_is_cut_short_or_drawn_out_and_no_tick_repeats(&clock);
}
