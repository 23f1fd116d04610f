//! `kill -9` of the host and of workers.

use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::processes::{BROOD, assert_gone};
use crate::support::{Done, Lab, eventually, gate, is_alive, kill, plain, with_enough_time};

#[test]
fn a_new_host_adopts_running_nodes_and_what_ended_without_it() {
    let lab = with_enough_time(|seconds| {
        let lab = Lab::new();
        lab.apply(&json!([
            {"id": "ends", "prompt": format!("echo before; echo $$ >> ends; {}; seq 100000 | tail -1", gate("go1"))},
            {"id": "runs", "prompt": format!("seq 50000; echo $$ >> runs; {}; echo after", gate("go2"))},
            {"id": "late", "prompt": "echo $$ >> late; sleep 600", "timeout_seconds": 2 * seconds},
        ]));
        let began = || lab.read("late").ends_with('\n');
        eventually("the node to begin or fail", || began() || lab.status()["units"]["failed"] == 1);
        began().then_some(lab)
    });
    let [ends, _, late] = ["ends", "runs", "late"].map(|name| lab.pids(name)[0]);
    let first = lab.host_pid();
    kill(first);
    lab.write("go1", "");
    eventually("the worker to carry on alone", || !is_alive(ends) && !is_alive(late));

    assert_ne!(lab.host_pid(), first);
    lab.write("go2", "");
    lab.exec("local wait pipeline/test").expect(1);
    let nodes = &lab.json("local output pipeline/test -o json")["nodes"];
    let counted: Vec<_> = (1..=50_000).map(|number| number.to_string()).collect();
    assert_eq!(nodes["runs"]["output"], format!("{}\nafter", counted.join("\n")));
    assert_eq!(
        (&nodes["ends"]["output"], &nodes["late"]["reason"]),
        (&json!("before\n100000"), &json!("Timeout"))
    );
    assert_eq!(["ends", "runs", "late"].map(|name| lab.pids(name).len()), [1; 3]);
}

#[test]
fn no_node_runs_twice_wherever_the_host_is_killed() {
    let (lab, mut random) = (Lab::new(), fastrand::Rng::with_seed(3));
    let step = "echo {{ item.id }} >> ran; sleep 0.01; echo {{ item.number }}";
    let nodes = json!([
        {"id": "a", "prompt": step, "fanout": {"count": 150}},
        {"id": "b", "prompt": step, "depends_on": ["a_{{ item.suffix }}"], "fanout": {"count": 150}},
        {"id": "sum", "prompt": format!("{}; echo {{{{ fanouts.b.outputs | map('int') | sum }}}}", gate("go")), "depends_on": ["b"]},
    ]);
    lab.write("p.json", plain(&nodes).to_string());
    let mut waiter = lab.command(&["local", "apply", "-f", "p.json", "--wait"]);
    let waiter = waiter.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("a host", || lab.json("local status -o json")["running"] == true);
    for _ in 0..40 {
        let host = lab.host_pid();
        std::thread::sleep(Duration::from_millis(random.u64(..60)));
        kill(host);
    }
    lab.write("go", "");
    assert!(Done::from(waiter.wait_with_output().unwrap()).expect(0).stdout.ends_with("\n11325\n"));
    let ran = lab.read("ran");
    let distinct: std::collections::HashSet<_> = ran.lines().collect();
    assert_eq!((ran.lines().count(), distinct.len()), (300, 300));
}

/// A node whose first attempt leaves a brood and says who its worker and keeper are.
fn doomed() -> String {
    format!("[ -e pids ] && exit; echo $PPID $(cut -d' ' -f4 /proc/$PPID/stat) > workers\n{BROOD}")
}

#[test]
fn a_killed_workers_nodes_are_lost_and_retry_runs_only_those() {
    // The worker alone, or its keeper too; under a live host, or none.
    for (keeper_too, host_too) in [(false, false), (true, false), (false, true), (true, true)] {
        let lab = Lab::new();
        lab.apply(&json!([
            {"id": "done", "prompt": "echo $$ >> done"},
            {"id": "lost", "prompt": doomed(), "depends_on": ["done"]},
            {"id": "next", "prompt": "echo $$ >> next", "depends_on": ["lost"]},
        ]));
        let (pids, workers) = (lab.pids("pids"), lab.pids("workers"));
        let victims = [host_too.then(|| lab.host_pid()), keeper_too.then_some(workers[1]), Some(workers[0])];
        victims.into_iter().flatten().for_each(kill);

        lab.exec("local wait pipeline/test").expect(1).says(&["lost failed (Lost)"]);
        assert_gone(&pids);
        let units = lab.json("local get units -o json");
        assert_eq!(
            (&units["items"][1]["status"]["reason"], &units["items"][2]["status"]["phase"]),
            (&json!("Lost"), &json!("Skipped"))
        );
        lab.ok("local retry pipeline/test --wait");
        assert_eq!((lab.pids("done").len(), lab.pids("next").len()), (1, 1));
    }
}

#[test]
fn a_lost_attempt_uses_one_retry_on_a_new_worker_with_the_same_environment() {
    let lab = Lab::new();
    let prompt = format!("echo $WHO; {}", doomed());
    lab.write(
        "p.json",
        plain(&json!([{"id": "a", "prompt": prompt, "retries": 1, "retry_backoff_seconds": 0}])).to_string(),
    );
    Done::from(lab.command(&["local", "apply", "-f", "p.json"]).env("WHO", "me").output().unwrap()).expect(0);
    lab.pids("pids");
    lab.crash_host();
    kill(lab.pids("workers")[0]);
    lab.ok("local wait pipeline/test");
    let node = &lab.json("local output pipeline/test -o json")["nodes"]["a"];
    assert_eq!((&node["output"], &node["attempts"]), (&json!("me"), &json!(2)));
}
