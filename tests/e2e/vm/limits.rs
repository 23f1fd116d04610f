//! Machines that must wait, that run out of time or memory, and that inherit a login.

use serde_json::{Value, json};

use super::{Rig, say_skipped};
use crate::support::{Done, assert_has, executable, plain};

impl Rig {
    fn run_with(&self, nodes: &Value, variable: (&str, &str)) -> Done {
        self.lab.write("p.json", plain(nodes).to_string());
        self.lab.command(&["run", "p.json", "--output", "json"]).envs([variable]).output().unwrap().into()
    }
}

#[test]
fn machines_that_do_not_fit_together_take_turns() {
    let Some(rig) = Rig::new() else { return };
    // The first two wait for each other, so a third would find both there.
    let prompt = "touch here.{{ item.number }} came.{{ item.number }}; set -- here.*; echo $#
                  until set -- came.*; [ $# -gt 1 ]; do sleep 1; done; sleep 3; rm here.{{ item.number }}";
    let nodes =
        json!([{"id": "a", "fanout": {"count": 3}, "prompt": prompt, "target": rig.target(&json!({}))}]);
    let result = rig.run_with(&nodes, ("AGENTFLOW_GUEST_MEMORY_MIB", "1100")).expect(0).json();
    let nodes = result["nodes"].as_object().unwrap();
    assert!(nodes.len() == 3 && nodes.values().all(|it| it["output"] != "3"), "{result}");
    let waits = rig.lab.program("grep").args(["-rl", "waiting for memory"]).arg(rig.lab.home()).output();
    assert_eq!(Done::from(waits.unwrap()).stdout.lines().count(), 1);
    rig.assert_nothing_left();
}

#[test]
fn a_boot_that_hangs_and_a_node_that_the_kernel_kills_leave_the_console_in_the_log() {
    let Some(rig) = Rig::new() else { return };
    if !rustix::process::geteuid().is_root() {
        return say_skipped("making a TAP needs root");
    }
    // Nothing serves DHCP there.
    let unanswered =
        json!({"mode": "tap", "host_ip": "203.0.113.5", "host_mask": "255.255.255.255", "dhcp": true});
    let hangs = rig.target(&json!({"boot_timeout_seconds": 2, "network_policy": unanswered}));
    let hangs = json!({"id": "hangs", "prompt": "true", "target": hangs});
    let small = rig.target(&json!({"memory_mib": 256}));
    let eats = "echo 1000 > /proc/self/oom_score_adj; exec dd if=/dev/zero of=/dev/null bs=200M count=1";
    let silent =
        json!({"mode": "tap", "host_ip": "203.0.113.6", "host_mask": "255.255.255.255", "dhcp": true});
    let late = rig.target(&json!({"boot_timeout_seconds": 60, "network_policy": silent}));
    let late = json!({"id": "late", "prompt": "true", "timeout_seconds": 2, "target": late});
    rig.lab.apply(&json!([hangs, late, {"id": "eats", "prompt": eats, "target": small}]));
    rig.lab.exec("local wait pipeline/test").expect(1).says(&["`bootTimeoutSeconds` (2) passed", "signal 9"]);
    assert_eq!(rig.lab.nodes()["late"]["reason"], "Timeout", "the timeout counts from before the boot");
    let logs = rig.lab.exec("local logs pipeline/test eats");
    assert_has(&(logs.stdout + &logs.stderr), &["cloud-hypervisor-console.log", "Out of memory"]);
    rig.assert_nothing_left();
}

#[test]
fn a_login_is_copied_only_when_it_is_inherited() {
    let Some(rig) = Rig::new() else { return };
    let login = rig.lab.write("../home/login/auth.json", "{\"dummy\": true}");
    let script = "exec >/workspace/$SEEN; echo ran; cd ~/.codex && stat -c %a auth.json && cat auth.json";
    executable(&rig.lab.work().join("codex"), script);
    let nodes = [("heir", true), ("other", false)].map(|(id, inherits)| {
        let target = rig.target(&json!({"inherit_credentials": inherits, "network_policy": "gateway"}));
        json!({"id": id, "agent": "codex", "auth": "subscription", "executable": "/workspace/codex", "prompt": "Go.", "env": {"SEEN": id}, "target": target})
    });
    let done = rig.run_with(&json!(nodes), ("CODEX_HOME", login.parent().unwrap().to_str().unwrap()));
    assert_eq!(
        [rig.lab.read("heir"), rig.lab.read("other")],
        ["ran\n600\n{\"dummy\": true}", "ran\n"],
        "{done:?}"
    );
    assert_eq!(rig.found("-name auth.json"), "");
}
