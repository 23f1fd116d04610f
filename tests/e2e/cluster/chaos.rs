//! The scenarios of [`crate::chaos`].

use serde_json::json;

use super::installation::with_values;
use crate::chaos::{OPERATOR_STORE, clock, disk, kills, restart, soak};
use crate::support::Lab;

#[test]
#[ignore = "needs hack/cluster"]
fn kills_lose_nothing_repeat_nothing_and_leave_nothing() {
    kills::lose_nothing_repeat_nothing_and_leave_nothing(&Lab::alone_in_cluster(), 7);
}

#[test]
#[ignore = "needs hack/cluster"]
fn many_runs_leave_the_operator_as_it_was() {
    soak::many_runs_leave_the_hub_as_it_was(&Lab::alone_in_cluster(), 4);
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_run_outlasts_a_full_and_a_read_only_volume() {
    let lab = Lab::alone_in_cluster();
    disk::a_run_says_what_ails_the_disk_and_goes_on_once_that_is_mended(&disk::Disk::of(&lab));
}

/// One upgrade gives the operator its false clock and another image, and a second takes both away.
#[test]
#[ignore = "needs hack/cluster"]
fn helm_upgrades_and_a_jumping_clock_lose_nothing() {
    let lab = Lab::alone_in_cluster();
    let clock = clock::Clock::of(&lab, OPERATOR_STORE.as_ref());
    let env: Vec<_> =
        clock.variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    let jumps = || clock::no_limit_is_cut_short_or_drawn_out_and_no_tick_repeats(&clock);
    lab.bash("ctr -n k8s.io images tag --force agentflow.dev/agentflow:{dev,next}");
    let values = json!({"env": env, "image": {"tag": "next"}});
    restart::loses_no_line_and_repeats_none(&lab, || with_values(&lab, &values, jumps));
}
