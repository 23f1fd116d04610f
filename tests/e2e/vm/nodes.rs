//! What a node finds in its machine, and what comes out of it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{Rig, gate};
use crate::flows::{agent, calls, finding, flow, say};
use crate::model_server::{Gate, ModelServer, TOKENS_PER_CALL};
use crate::support::{Done, assert_has, eventually, executable, figure};

const SECRET: &str = "a-secret-that-only-the-node-sees";

const FACTS: &str = r#"
echo "who $(id -u) $(id -G) $(id -un) $(stat -c %u:%g mine) $PWD $HOME $(nproc)"
echo "devices" /sys/class/net/* "$(grep -c -e 'CapEff:.0*$' -e 'NoNewPrivs:.1' /proc/self/status)"
echo "secret $(printf %s "$SECRET" | wc -c) ambient ${AGENTFLOW_HOME:-none} $(grep -o my.word /proc/cmdline)"
for dir in /bin /agentflow-app /data/in /out /tmp . ~; do touch $dir/new 2>/dev/null && echo "wrote $dir"; done
cat /data/in/file {{ nodes.before.artifacts.stdout_log }}
orphan=$(sleep 0 >/dev/null & echo $!); while [ -e /proc/$orphan ]; do sleep 0.1; done
for mode in 4755 2755 755; do chmod $mode new && echo "mode $mode"; done
echo oops >&2; echo $$ > ready
"#;

#[test]
fn a_node_runs_without_privilege_and_sees_only_its_shares() {
    let Some(rig) = Rig::new() else { return };
    let lab = &rig.lab;
    lab.write("mine", "");
    lab.write("../in, put/file", "input\n");
    lab.write("../out/old", "");
    let target = rig.target(&json!({
        "user": "1234:5678", "workdir_mount": "/tmp/my work", "kernel_args": ["bare", "my.word"],
        "seccomp": "log", "guest_agent_port": 99, "vsock_cid": 77,
        "mounts": [{"source": "../in, put", "target": "/data/in"}, {"source": "../out", "target": "/out", "read_only": false}],
    }));
    let prompt = format!("{FACTS}{}; exit 3", gate("go"));
    lab.apply(&json!([
        {"id": "before", "prompt": "echo earlier"},
        {"id": "a", "prompt": prompt, "target": target, "env": {"SECRET": SECRET}, "depends_on": ["before"]},
        {"id": "b", "prompt": gate("done")},
    ]));
    rig.await_line("ready");
    let programs = rig.programs();
    assert!(programs.len() > 6 && programs.iter().all(|(_, words)| !words.contains(SECRET)), "{programs:?}");
    lab.write("go", "");
    lab.unit_in("Failed", "a");
    rig.assert_nothing_left();
    let logs = rig.found("-path *.machine/*.log");
    assert_has(&logs, &["cloud-hypervisor-vmm.log", "cloud-hypervisor-console.log", "virtiofsd-000.log"]);
    assert!(logs.lines().all(|log| !String::from_utf8_lossy(&fs::read(log).unwrap()).contains(SECRET)));

    lab.write("done", "");
    lab.exec("local wait pipeline/test").expect(1).says(&["a failed (ExitCode): exited with status 3"]);
    let node = &lab.exec("local output pipeline/test -o json").json()["nodes"]["a"];
    let wanted = [
        "who 1234 5678 agentflow1234 1234:5678 /tmp/my work /agentflow-runtime/home 1",
        "devices /sys/class/net/lo 2",
        &format!("secret {} ambient none my.word", SECRET.len()),
        "wrote /out\nwrote /tmp\nwrote .\nwrote /agentflow-runtime/home\ninput\nearlier\nmode 755",
    ];
    assert_eq!(node["output"], wanted.join("\n"), "{node}");
    let owner = |name| fs::metadata(lab.work().join(name)).map(|it| (it.uid(), it.gid())).unwrap();
    assert_eq!([owner("new"), owner("../out/new")], [owner("mine"); 2]);
}

#[test]
fn root_in_the_guest_cannot_write_to_a_read_only_share_and_much_output_passes_in_little_memory() {
    const MOST_KB: usize = 100_000;
    let Some(rig) = Rig::new() else { return };
    let lab = &rig.lab;
    let prompt = "mount -o remount,rw /workspace && ! touch new && ! mknod ~/device b 8 0 \
                  && dd if=/dev/zero bs=1000000 count=200";
    let target = rig.target(&json!({"user": "root", "workdir_read_only": true, "seccomp": "false"}));
    let after = format!("echo $PPID > worker; {}", gate("done"));
    lab.apply(&json!([{"id": "a", "prompt": prompt, "target": target}, {"id": "b", "prompt": after, "depends_on": ["a"]}]));
    rig.await_line("worker");
    let worker = lab.pids("worker")[0];
    for pid in [worker, lab.host_pid()] {
        let peak = figure(pid, "VmHWM:").unwrap();
        assert!(peak < MOST_KB, "{peak} kB");
    }
    lab.write("done", "");
    lab.ok("local wait pipeline/test");
    assert_eq!(rig.found("-size 200000000c").lines().count(), 1);
    rig.assert_nothing_left();
}

#[test]
fn an_agent_with_no_network_device_and_no_key_does_metered_work_and_files_a_finding() {
    const KEY: &str = "dummy-key-that-stays-outside";
    let Some(rig) = Rig::new() else { return };
    rig.lab.write("notes", "what the workspace holds");
    let inspected = Gate::default();
    let held = inspected.clone();
    let server = ModelServer::start(move |request| match request.turn() {
        0 => calls([("read_file", json!({"path": "notes"}))]).held(&held),
        1 => calls([finding("a flaw seen from inside")]),
        _ => say("Done."),
    });
    let mut target = rig.target(&json!({"networkPolicy": {"mode": "gateway"}}));
    for (plain, resource) in [("memory_mib", "memoryMib"), ("boot_timeout_seconds", "bootTimeoutSeconds")] {
        target[resource] = target.as_object_mut().unwrap().remove(plain).unwrap();
    }
    let lead = agent("lead", &json!({"tools": ["read_file"]}));
    let mut flow = flow(&server, 1, &[lead], &json!({"target": target, "workingDir": rig.lab.work()}));
    flow["spec"]["agentDefaults"]["provider"]["apiKeyEnv"] = "MY_KEY".into();
    let file = rig.lab.write("../home/flow.json", flow.to_string());
    let applied = rig.lab.command(&["local", "apply", "-f"]).arg(file).env("MY_KEY", KEY).output().unwrap();
    Done::from(applied).expect(0);
    let hypervisor = || rig.programs().into_iter().find(|(_, words)| words.starts_with("cloud"));
    eventually("the hypervisor", || hypervisor().is_some());
    assert!(!hypervisor().unwrap().1.contains("--net"));
    assert!(rig.programs().iter().all(|(_, words)| !words.contains(KEY)));
    inspected.open();
    rig.lab.wait_flow().expect(0);

    let (status, requests) = (rig.lab.flow_status(), server.take_requests());
    assert_eq!(status["findings"], 1);
    assert_eq!(status["spend"]["tokens"], TOKENS_PER_CALL * requests.len() as u64);
    assert!(requests.iter().all(|it| it.headers["authorization"] == format!("Bearer {KEY}")));
    assert_has(&requests[1].last_result().to_string(), &["what the workspace holds"]);
    rig.assert_nothing_left();
}

#[test]
fn an_init_of_the_image_starts_as_root_and_first_and_the_node_preloads_its_library() {
    let Some(rig) = Rig::new() else { return };
    let lab = &rig.lab;
    let script = "read own rest </proc/self/stat; export INIT=\"$$ $own $(id -u)\"; exec \"$@\"";
    executable(&lab.user_home().join("vm/rootfs/sbin/mine"), script);
    lab.write("../home/vm/rootfs/lib/nss.so", "");
    let prompt = "echo $INIT, $(id -u) $(id -G) $(grep -c 'NoNewPrivs:.1' /proc/$$/status) $LD_PRELOAD $NSS_WRAPPER_GROUP";
    let target =
        rig.target(&json!({"user": "7:8", "init_path": "/sbin/mine", "nss_wrapper_path": "/lib/nss.so"}));
    let lacking = rig.target(&json!({"init_path": "/sbin/none"}));
    let nodes = json!([{"id": "a", "prompt": prompt, "target": target}, {"id": "b", "prompt": "true", "target": lacking}]);
    lab.apply(&nodes);
    lab.exec("local wait pipeline/test").expect(1);
    let nodes = lab.nodes();
    assert_eq!(nodes["a"]["output"], "1 1 0, 7 8 1 /lib/nss.so /etc/group", "{nodes:#}");
    assert_has(nodes["b"]["message"].as_str().unwrap(), &["cannot find `initPath`, /sbin/none"]);
    rig.assert_nothing_left();
}
