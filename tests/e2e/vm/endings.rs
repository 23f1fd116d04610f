//! However an attempt ends, its machine is gone.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Rig, gate};
use crate::support::{assert_has, eventually, kill, with_enough_time};

const LINGER: &str = "trap 'echo bye; exit' TERM; echo $$ > ready; sleep 6000 & wait";

impl Rig {
    /// Applies a node that lingers in a machine, which has a TAP if this user may create one.
    fn linger(&self, seconds: u32, host_ip: &str) {
        let tap =
            json!({"network_policy": {"mode": "tap", "host_ip": host_ip, "host_mask": "255.255.255.255"}});
        let target = self.target(&if rustix::process::geteuid().is_root() { tap } else { json!({}) });
        self.lab.apply(&json!([
            {"id": "a", "prompt": LINGER, "target": target, "timeout_seconds": seconds},
            {"id": "b", "prompt": format!("echo $PPID > worker; {}", gate("done"))},
        ]));
    }

    fn node(&self) -> Value {
        self.lab.write("done", "");
        self.lab.exec("local wait pipeline/test").expect(1);
        self.lab.exec("local output pipeline/test -o json").json()["nodes"]["a"].take()
    }
}

fn has_tap(host_ip: &str) -> bool {
    fs::read_to_string("/proc/net/fib_trie").unwrap().contains(&format!(" {host_ip}\n"))
}

/// Each test has its own address, of those that are kept for documentation.
fn ended_by(host_ip: &str, end: impl FnOnce(&Rig)) -> Option<Rig> {
    let rig = Rig::new()?;
    rig.linger(3600, host_ip);
    rig.await_line("ready");
    assert_eq!(has_tap(host_ip), rustix::process::geteuid().is_root());
    end(&rig);
    rig.assert_nothing_left();
    eventually("the TAP to go", || !has_tap(host_ip));
    Some(rig)
}

#[test]
fn a_stop_lets_the_node_have_a_last_word() {
    let Some(rig) = ended_by("203.0.113.1", |rig| drop(rig.lab.ok("local stop pipeline/test"))) else {
        return;
    };
    let node = rig.node();
    assert_eq!((&node["exit_code"], &node["output"]), (&json!(130), &json!("bye")));
}

#[test]
fn a_killed_hypervisor_loses_the_attempt() {
    let Some(rig) = ended_by("203.0.113.2", |rig| {
        kill(rig.programs().iter().find(|(_, words)| words.starts_with("cloud")).unwrap().0);
        rig.lab.unit_in("Failed", "a");
    }) else {
        return;
    };
    assert_has(
        &rig.node()["message"].to_string(),
        &["the VM was lost", "cloud-hypervisor ended with signal: 9"],
    );
}

#[test]
fn a_killed_worker_takes_its_machines_along() {
    ended_by("203.0.113.3", |rig| {
        kill(rig.lab.pids("worker")[0]);
        eventually("the machine to go", || rig.programs().is_empty());
    });
}

#[test]
fn a_timeout_lets_the_node_have_a_last_word() {
    let rig = with_enough_time(|seconds| {
        let Some(rig) = Rig::new() else { return Some(None) };
        rig.linger(seconds * 2, "203.0.113.4");
        // The longest is more than other waits allow.
        std::thread::sleep(Duration::from_secs(u64::from(seconds) * 2));
        rig.lab.unit_in("Failed", "a");
        rig.assert_nothing_left();
        assert_eq!(rig.node()["exit_code"], 124);
        rig.lab.read("ready").ends_with('\n').then_some(Some(rig))
    });
    let Some(rig) = rig else { return };
    assert_eq!(rig.node()["output"], "bye");
    eventually("the TAP to go", || !has_tap("203.0.113.4"));
}

#[test]
fn a_machine_that_does_not_come_up_says_why() {
    let Some(rig) = Rig::new() else { return };
    let not_a_kernel = rig.target(&json!({"kernel": "../home/image.tar"}));
    let no_modules = rig.target(&json!({"initramfs": rig.lab.write("../home/empty", "")}));
    let nodes = [("a", not_a_kernel), ("b", no_modules)];
    rig.lab.apply(&json!(nodes.map(|(id, target)| json!({"id": id, "prompt": "true", "target": target}))));
    rig.lab
        .exec("local wait pipeline/test")
        .expect(1)
        .says(&["a failed (LaunchFailed)", "b failed (LaunchFailed)"]);
    let logs = rig.lab.exec("local logs pipeline/test");
    assert_has(&(logs.stdout + &logs.stderr), &["cloud-hypervisor-vmm.log", "find in `initramfs`"]);
    rig.assert_nothing_left();
}
