//! However an attempt ends, its container goes.

use rustix::process::Signal;
use serde_json::json;

use super::{as_user, assert_failed, bash, containers, docker, hollow, lab, node, output, run};
use crate::support::{Lab, eventually, gate, kill, plain, send};

/// The lab's `keeper` or `worker`, and not a child that it is just starting.
fn process(lab: &Lab, role: &str) -> i32 {
    bash(lab, &format!("pgrep --oldest -f \"[l]ocal {role} $AGENTFLOW_HOME\"")).trim().parse().unwrap()
}

/// Keeps a container from ending by itself. After `docker pause`, nothing could kill it once the engine had gone.
fn freeze(container: &str) {
    docker(&format!("kill --signal STOP {container}"));
}

/// Starts a node that ignores `SIGTERM` and never ends.
fn hanging(id: &str) -> Lab {
    let lab = lab();
    lab.apply(&json!([node(id, "trap '' TERM; touch up; sleep 3600", &json!({}))]));
    eventually("the node is up", || lab.work().join("up").exists());
    lab
}

#[test]
#[ignore = "needs hack/docker-host"]
fn after_success_failure_and_a_timeout() {
    let mut late = node("late", "sleep 3600", &json!({}));
    late["timeout_seconds"] = 2.into();
    let mut unmet = node("unmet", "true", &json!({}));
    unmet["success_criteria"] = json!([{"kind": "file_exists", "path": "/usr/bin/docker"}]);
    let good = node("good", "setsid sleep 3600 >&- 2>&- & echo fine", &json!({}));
    let nodes = run(&lab(), &[good, node("bad", "exit 3", &json!({})), late, unmet]);
    assert_eq!(output(&nodes, "good"), "fine");
    assert_failed(&nodes["bad"], "ExitCode", "status 3");
    assert_failed(&nodes["late"], "Timeout", "after 2s");
    assert_failed(&nodes["unmet"], "CriteriaNotMet", "does not hold");
    assert_eq!(["good", "bad", "late", "unmet"].map(containers), ["", "", "", ""]);
}

#[test]
#[ignore = "needs hack/docker-host"]
fn nothing_of_a_container_runs_once_the_next_node_does() {
    let script = "mkfifo held; exec 3<>held; setsid flock lock sh -c 'echo >held; exec sleep 3600' >&- 2>&- & read <&3";
    let next = json!({"id": "next", "depends_on": ["locker"], "prompt": "flock --nonblock lock echo free"});
    assert_eq!(output(&run(&lab(), &[node("locker", script, &hollow()), next]), "next"), "free");
    assert_eq!(containers("locker"), "");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn after_a_stop_even_of_a_frozen_container() {
    for (id, is_frozen) in [("stopped", false), ("frozen", true)] {
        let lab = hanging(id);
        if is_frozen {
            freeze(&containers(id));
        }
        lab.ok(if is_frozen { "local stop --now pipeline/test" } else { "local stop pipeline/test" });
        lab.exec("local wait pipeline/test").expect(1);
        eventually("the container is gone", || containers(id).is_empty());
    }
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_container_that_is_killed_fails_its_node() {
    let lab = hanging("killed");
    docker(&format!("kill {}", containers("killed")));
    lab.exec("local wait pipeline/test").expect(1);
    let nodes = lab.exec("local output pipeline/test -o json").json()["nodes"].take();
    assert_failed(&nodes["killed"], "ExitCode", "the container was killed; the engine was told to");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_container_that_is_stopped_gives_its_node_time_to_end() {
    let lab = lab();
    let script = "trap 'touch tidied; exit 3' TERM; touch up; while :; do sleep 1; done";
    lab.apply(&json!([node("graceful", script, &json!({"extra_args": ["--stop-timeout=600"]}))]));
    eventually("the node is up", || lab.work().join("up").exists());
    docker(&format!("stop {}", containers("graceful")));
    lab.exec("local wait pipeline/test").expect(1);
    assert!(lab.work().join("tidied").exists());
}

#[test]
#[ignore = "needs hack/docker-host"]
fn an_ordinary_users_run_ends_and_leaves_none_of_another_users_files() {
    let lab = lab();
    bash(&lab, "chmod 755 .");
    let script = "cd /agentflow-runtime; mkdir -p cache/in; touch cache/in/foreign; chmod -R a-w cache";
    let doomed = "cd /agentflow-runtime; mkdir d; touch d/foreign /workspace/up; sleep 3600";
    let nodes = json!([
        node("locked", script, &json!({"user": "77"})),
        node("doomed", doomed, &json!({"user": "0"}))
    ]);
    lab.write("p.json", plain(&nodes).to_string());
    let steps = "as local apply -f p.json >&2; timeout 300 sh -c 'until [ -e up ]; do sleep 0.1; done'
        docker kill $(docker ps --quiet --filter label=agentflow.node=doomed) >&2
        as local wait pipeline/test >&2 || as local output pipeline/test -o json || true";
    let nodes = serde_json::from_str::<serde_json::Value>(&as_user(&lab, steps)).unwrap()["nodes"].take();
    assert_eq!(output(&nodes, "locked"), "");
    assert_failed(&nodes["doomed"], "ExitCode", "was killed");
    assert_eq!(bash(&lab, "find $AGENTFLOW_HOME -ignore_readdir_race -name foreign"), "");
    assert_eq!(["locked", "doomed"].map(containers), ["", ""]);
}

#[test]
#[ignore = "needs hack/docker-host"]
fn an_ordinary_user_can_delete_a_run_whose_workspace_has_roots_files() {
    let lab = lab();
    let mut pipeline = plain(&json!([node("rooted", "mkdir d; touch d/roots own", &json!({"user": "0"}))]));
    (pipeline["name"], pipeline["workspace"]) = ("rooted".into(), json!({}));
    lab.write("p.json", pipeline.to_string());
    as_user(&lab, "as local apply -f p.json; as local wait pipeline/rooted; as local delete pipeline/rooted");
    assert_eq!(bash(&lab, "find $AGENTFLOW_HOME/workspaces -type f -printf %f"), "roots");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_guest_ends_by_itself_when_all_of_our_processes_are_killed() {
    let lab = hanging("orphan");
    let ours = [lab.host_pid(), process(&lab, "keeper"), process(&lab, "worker")];
    for pid in ours {
        send(pid, Signal::STOP);
    }
    ours.into_iter().for_each(kill);
    eventually("the container is gone", || containers("orphan").is_empty());
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_frozen_container_is_removed_by_the_keeper_or_else_by_a_later_host() {
    for (id, has_keeper) in [("kept", true), ("unkept", false)] {
        let lab = hanging(id);
        let frozen = containers(id);
        freeze(&frozen);
        let (keeper, worker) = (process(&lab, "keeper"), process(&lab, "worker"));
        lab.crash_host();
        if !has_keeper {
            kill(keeper);
        }
        kill(worker);
        if !has_keeper {
            lab.exec("local wait pipeline/test").expect(1);
        }
        eventually("the container is gone", || !containers(id).contains(&frozen));
    }
}

#[test]
#[ignore = "needs hack/docker-host"]
fn much_output_passes_in_bounded_memory() {
    let lab = lab();
    let script = "head -c 200000000 /dev/zero; grep VmHWM /proc/$PPID/status >guest";
    let after = json!({"id": "after", "depends_on": ["loud"], "prompt": format!("touch up; {}", gate("go"))});
    lab.apply(&json!([node("loud", script, &json!({})), after]));
    eventually("the output has passed", || lab.work().join("up").exists());
    let peak = |pid| bash(&lab, &format!("grep VmHWM /proc/{pid}/status"));
    for peak in [lab.read("guest"), peak(process(&lab, "worker")), peak(lab.host_pid())] {
        assert!(peak.split_whitespace().nth(1).unwrap().parse::<u32>().unwrap() < 100_000, "{peak}");
    }
    assert!(lab.stored_files().iter().any(|file| file.metadata().is_ok_and(|it| it.len() == 200_000_000)));
    lab.write("go", "");
}
