//! A crash after each single write of a run, under watches that lag.

use std::collections::HashSet;
use std::sync::Arc;

use agentflow_crds::Phase;
use serde_json::{Value, json};

use super::world::{NOTE, World};

/// Fewer than the run's journal lines, statuses, Pods and messages can come to.
const FEWEST_WRITES: usize = 25;

/// A retry, a dependency and a node in a Pod of its own.
fn fixed_nodes() -> Value {
    json!([
        {"id": "a", "prompt": format!("{NOTE}; [ ${{AGENTFLOW_ATTEMPT##*/}} != 1 ]"), "retries": 2},
        {"id": "b", "prompt": NOTE, "retries": 1, "dependsOn": ["a"]},
        {"id": "own", "prompt": NOTE, "retries": 1, "target": {"kind": "pod"}},
    ])
}

/// Runs `nodes` with one crash. `None` once the run has no such write.
fn crash_after(nodes: &Value, writes: usize, meanwhile: impl Fn(&World)) -> Option<Arc<World>> {
    let world = World::new(nodes);
    let crashed = world.crash_and_recover(writes, meanwhile);

    let (statuses, launched) = (world.statuses(), world.lines("launched"));
    let story = format!("after {writes} writes, {launched:?} and {:#?}", statuses.last());
    assert_eq!(launched.iter().collect::<HashSet<_>>().len(), launched.len(), "{story}");
    assert!(statuses.iter().all(|status| status.run.as_deref() == Some("uid-1")), "{story}");
    let mut from_the_end_on = statuses.iter().skip_while(|status| !status.phase.is_terminal());
    assert!(from_the_end_on.all(|status| status.phase == Phase::Completed), "{story}");
    crashed.then_some(world)
}

fn crash_after_each_write(nodes: &Value, meanwhile: impl Fn(&World), check: impl Fn(&World)) {
    let crashes = (1..)
        .map_while(|writes| crash_after(nodes, writes, &meanwhile))
        .inspect(|world| check(world))
        .count();
    assert!(crashes >= FEWEST_WRITES, "{crashes}");
}

#[test]
fn workers_that_outlive_a_crash_run_each_attempt_exactly_once() {
    crash_after_each_write(
        &fixed_nodes(),
        |_| {},
        |world| {
            let mut launched = world.lines("launched");
            launched.sort();
            assert_eq!(launched, ["a/1", "a/2", "b/1", "own/1"]);
        },
    );
}

#[test]
fn no_attempt_runs_again_after_its_pod_is_collected() {
    crash_after_each_write(
        &fixed_nodes(),
        |world| world.pods.collect(None),
        |world| {
            let (run, launched) = (world.run(), world.lines("launched"));
            for node in run.graph.nodes() {
                let last = format!("{}/{}", run.graph.id(node), run.state().progress.attempts(node));
                assert!(launched.contains(&last), "{last} is not in {launched:?}");
            }
        },
    );
}

#[test]
fn a_run_that_grows_does_so_once_wherever_it_crashes() {
    let call = |id: &str, when: &str| json!({"id": id, "agent": "pipeline", "pipeline": {"name": "w"}, "when": when});
    let nodes = json!([
        call("call", "true"),
        call("unsure", "'text'"),
        {"id": "file", "dependsOn": ["call"], "fanout": {"glob": ["launched"]}, "prompt": NOTE},
        {"id": "off", "dependsOn": ["file"], "when": "false", "prompt": NOTE},
        {"id": "sum", "dependsOn": ["off", "unsure"], "minCompleted": 0, "prompt": NOTE},
    ]);
    let check = |world: &World| assert_eq!(world.lines("launched"), ["call#1.each_0/1", "file_0/1", "sum/1"]);
    crash_after_each_write(&nodes, |_| {}, check);
}
