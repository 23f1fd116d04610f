//! Hosts that cannot be used, and connections and attempts that end early.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::on_host;
use crate::sshd::Sshd;
use crate::support::{
    Lab, assert_has, eventually, executable, figure, is_alive, kill, send, with_enough_time,
};

/// Writes the pids of its shell, of an orphan in a session of its own, and of the worker there.
const LINGER: &str = "echo $$ $(setsid sleep 600 >&- 2>&- & echo $!) $PPID >pids; sleep 600";

#[track_caller]
fn assert_refused(lab: &Lab, target: &Value, reason: &str, cause: &str) {
    let node =
        lab.run(&on_host(&json!([{"id": "a", "prompt": "true", "target": target}])))["nodes"]["a"].take();
    assert_has(node["message"].as_str().unwrap(), &[cause]);
    assert_eq!(node["reason"], reason);
}

#[test]
fn a_host_that_cannot_be_used_is_refused_with_the_cause() {
    let (lab, usual) = (Lab::new(), json!({}));
    let sshd = Sshd::start(&lab);
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    assert_refused(&lab, &json!({"port": deaf.local_addr().unwrap().port()}), "Lost", "Connection refused");
    assert_refused(&lab, &json!({"username": "stranger"}), "Lost", "Permission denied");
    assert_refused(&lab, &json!({"identity_file": "none"}), "LaunchFailed", "cannot use the key");

    executable(&sshd.at("uname"), "echo Darwin arm64");
    for (prelude, cause) in [
        ("mount --bind uname \"$(command -v uname)\"", "build is `Darwin arm64`"),
        ("mount -t tmpfs -o noexec home home", "mounted noexec"),
        ("mount -t tmpfs -o size=1m home home", "No space left on device"),
    ] {
        fs::write(sshd.at("prelude"), prelude).unwrap();
        assert_refused(&lab, &usual, "LaunchFailed", cause);
    }

    fs::write(sshd.at("known_hosts"), "").unwrap();
    assert_refused(&lab, &usual, "Lost", "cannot reach build: its host key is not known");
    let config = fs::read_to_string(sshd.at("ssh_config")).unwrap();
    fs::write(
        sshd.at("ssh_config"),
        config + "StrictHostKeyChecking no\nLogLevel QUIET\nStdinNull yes\nSessionType none\n",
    )
    .unwrap();
    assert_has(&lab.ok("doctor pipeline.json"), &["build is Linux"]);
    sshd.make_key("host_key");
    assert_refused(&lab, &usual, "Lost", "cannot reach build: its host key has changed");
    assert_has(&lab.exec("doctor pipeline.json").expect(1).stdout, &["host key has changed"]);
}

fn parent(pid: i32) -> i32 {
    figure(pid, "PPid:").unwrap().try_into().unwrap()
}

#[track_caller]
fn await_end(pids: &[i32]) {
    eventually("the processes there to end", || !pids.iter().any(|pid| is_alive(*pid)));
}

#[test]
fn however_an_attempt_ends_nothing_stays_and_no_finished_work_is_lost() {
    let lab = Lab::new();
    let sshd = Sshd::start(&lab);
    let nodes = json!([
        {"id": "here", "prompt": "echo $PPID >worker", "target": {"kind": "local"}},
        {"id": "done", "prompt": "echo x >>done; echo kept", "depends_on": ["here"]},
        {"id": "a", "prompt": LINGER, "depends_on": ["done"], "retries": 3, "retry_backoff_seconds": 0},
    ]);
    lab.write("test.json", on_host(&nodes).to_string());
    lab.verb("apply -f test.json");

    let dropped = sshd.pids("pids");
    sshd.drop_connections();
    await_end(&dropped);

    // The server hangs, so only our side learns of this one. The next connection ends its processes.
    let unnoticed = sshd.pids("pids");
    let server = parent(parent(unnoticed[2]));
    send(server, Signal::STOP);
    sshd.drop_connections();
    let orphaned = sshd.pids("pids");
    let survivors = unnoticed.iter().filter(|pid| is_alive(**pid)).count();
    send(server, Signal::CONT);
    assert_eq!(survivors, 0);

    kill(lab.pids("worker")[0]);
    await_end(&orphaned);

    let last = sshd.pids("pids");
    kill(last[2]);
    lab.try_verb("wait pipeline/test")
        .expect(1)
        .says(&["a failed after 4 attempts (Lost): lost the connection to build"]);
    await_end(&last);
    let nodes = lab.nodes();
    assert_eq!((&nodes["a"]["reason"], &nodes["a"]["attempts"]), (&json!("Lost"), &json!(4)));
    assert_eq!((&nodes["done"]["output"], &*sshd.read("done")), (&json!("kept"), "x\n"));

    lab.verb("retry pipeline/test");
    let stopped = sshd.pids("pids");
    lab.verb("stop pipeline/test");
    await_end(&stopped);

    let nodes = with_enough_time(|seconds| {
        let nodes = lab.run(&on_host(&json!([
            {"id": "first", "prompt": "true"},
            {"id": "a", "prompt": LINGER, "timeout_seconds": seconds, "depends_on": ["first"]},
        ])));
        sshd.read("pids").ends_with('\n').then_some(nodes)
    });
    assert_eq!(nodes["nodes"]["a"]["reason"], "Timeout");
    await_end(&sshd.pids("pids"));
    let workers = sshd.home().join(".cache/agentflow/workers");
    eventually("the scratch files to go", || workers.read_dir().unwrap().count() == 0);
}
