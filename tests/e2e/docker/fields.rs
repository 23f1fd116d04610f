//! Each field of a target takes effect, or is refused.

use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use super::{assert_failed, bash, containers, docker, lab, node, output, run, run_as_user};
use crate::support::{Done, PROGRAM, assert_has, eventually, gate, plain};

#[test]
#[ignore = "needs hack/docker-host"]
fn a_node_sees_its_workspace_its_mounts_and_earlier_artifacts() {
    let lab = lab();
    lab.write("docs/guide", "guide\n");
    std::fs::create_dir(lab.user_home().join("out")).unwrap();
    let mounts = json!([{"source": "docs", "target": "/in", "read_only": true}, {"source": "~/out", "target": "/out"}]);
    let script =
        "pwd; cat /in/guide; touch /in/x 2>&1; echo made | tee made /out/made >~/own; echo $HOME $FROM_IMAGE";
    let mut first = node("first", script, &json!({"mounts": mounts}));
    first["success_criteria"] = json!([{"kind": "file_contains", "path": "/out/made", "value": "made"}]);
    let moved = json!({"workdir_mount": "/src", "runtime_mount": "/own", "app_mount": "/app", "workdir_read_only": true});
    let script = "touch x 2>&1; echo $PWD $HOME; ls /app; head -1 {{ nodes.first.artifacts.output_txt }}";
    let mut second = node("second", script, &moved);
    second["depends_on"] = json!(["first"]);
    let nodes = run(&lab, &[first, second]);
    let expected = "/workspace\nguide\ntouch: /in/x: Read-only file system\n/agentflow-runtime/home image";
    assert_eq!(output(&nodes, "first"), expected);
    assert_eq!(
        output(&nodes, "second"),
        "touch: x: Read-only file system\n/src /own/home\nbin\nlib\n/workspace"
    );
    assert!(lab.read("made") == "made\n" && lab.user_home().join("out/made").exists());
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_node_runs_as_its_user_behind_its_entrypoint() {
    let lab = lab();
    let script = "echo $(id -u) $WRAPPED";
    let mut wrapped = node("wrapped", script, &json!({"image": "wrapped", "user": null}));
    wrapped["env"] = json!({"WORD": "a word"});
    let nodes = [
        wrapped,
        node("bare", script, &json!({"image": "wrapped", "entrypoint": "none", "user": "77:78"})),
        json!({"id": "legacy", "prompt": script, "target": {"kind": "container", "image": "wrapped"}}),
        node("absent", script, &json!({"entrypoint": "no-such"})),
        node("deaf", script, &json!({"entrypoint": "true"})),
        node("failing", script, &json!({"entrypoint": "false"})),
        node("stranger", script, &json!({"user": "no-one"})),
    ];
    bash(&lab, "chmod 755 .");
    lab.apply(&json!(nodes));
    lab.exec("local wait pipeline/test").expect(1);
    let nodes = lab.exec("local output pipeline/test -o json").json()["nodes"].take();
    assert_eq!(["wrapped", "bare", "legacy"].map(|id| output(&nodes, id)), ["4321 yes", "77", "4321 yes"]);
    assert_has(&lab.ok("local logs pipeline/test wrapped"), &["entering with a word"]);
    assert_failed(&nodes["absent"], "LaunchFailed", "cannot start `no-such`");
    assert_failed(&nodes["deaf"], "LaunchFailed", "did not run its arguments");
    assert_failed(&nodes["failing"], "ExitCode", "ended with status 1");
    assert_failed(&nodes["failing"], "ExitCode", "`entrypoint: none`");
    assert_failed(&nodes["stranger"], "LaunchFailed", "no-one");
    assert_eq!(containers("stranger"), "");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn set_id_bits_are_gone_before_the_next_node_starts_and_it_keeps_its_own() {
    for network in ["none", "bridge"] {
        let lab = lab();
        let inside = node("setter", "touch theirs; chmod 4755 theirs", &json!({"network_policy": network}));
        let after = "stat -c %a theirs; touch own; chmod 4755 own";
        let nodes = run(&lab, &[inside, json!({"id": "next", "prompt": after, "depends_on": ["setter"]})]);
        assert_eq!(output(&nodes, "next"), "755");
        assert_eq!(bash(&lab, "stat -c %a own").trim(), "4755");
        assert_eq!(containers("setter"), "");
    }
}

#[test]
#[ignore = "needs hack/docker-host"]
fn an_ordinary_user_owns_what_its_node_writes_and_is_left_nothing_of_roots() {
    let lab = lab();
    let as_root = node(
        "root",
        "mkdir -m 700 /agentflow-runtime/d; touch /agentflow-runtime/d/roots; mkdir -m 711 closed; touch closed/su; chmod 6755 closed/su",
        &json!({"user": "0"}),
    );
    bash(&lab, "chmod 700 .");
    let outsider = node("outsider", "true", &json!({"user": "77"}));
    let nodes = run_as_user(&lab, &[node("own", "touch made ~/f", &json!({})), as_root, outsider]);
    assert_failed(&nodes["outsider"], "LaunchFailed", "user 77 cannot enter the workspace");
    assert_eq!(["own", "root"].map(|id| output(&nodes, id)), ["", ""]);
    assert_eq!(bash(&lab, "find $AGENTFLOW_HOME -ignore_readdir_race -name roots"), "");
    assert_eq!(bash(&lab, "stat -c %a closed/su").trim(), "755");
    let made = lab.work().join("made").metadata().unwrap();
    assert_eq!((made.uid(), made.gid()), (1234, 1235));
}

#[test]
#[ignore = "needs hack/docker-host"]
fn each_network_policy_gives_its_network() {
    let lab = lab();
    docker("network create own");
    let custom =
        json!({"mode": "custom", "name": "own", "aliases": ["nick"], "add_hosts": {"mirror": "192.0.2.9"}});
    let devices = "echo $(ls /sys/class/net | grep -E '^(lo|eth0|docker0)$')";
    let with = |id, script: &str, policy: Value| node(id, script, &json!({"network_policy": policy}));
    let nodes = [
        with("none", devices, json!("none")),
        with("gateway", devices, json!("gateway")),
        with("host", devices, json!("host")),
        with(
            "bridge",
            &format!("{devices}; grep ^nameserver /etc/resolv.conf"),
            json!({"dns": ["192.0.2.53"]}),
        ),
        with("custom", "grep mirror /etc/hosts; nslookup -type=a nick. | grep ^Name", custom),
        with("unknown", "true", json!("no-such")),
    ];
    let nodes = run(&lab, &nodes);
    let outputs = ["none", "gateway", "host", "bridge", "custom"].map(|id| output(&nodes, id));
    assert_eq!(
        outputs,
        ["lo", "lo", "docker0 lo", "eth0 lo\nnameserver 192.0.2.53", "192.0.2.9\tmirror\nName:\tnick"]
    );
    assert_failed(&nodes["unknown"], "LaunchFailed", "no-such");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn options_reach_the_engine_and_secrets_do_not() {
    let lab = lab();
    let options = "--read-only --hostname=box --shm-size=8m --ulimit=nofile=900:901 --label=team=a \
                   --stop-signal=SIGINT --stop-timeout=3 --pull=never --log-driver=none --platform=linux";
    let script = format!(
        r#"echo "$TOKEN" ${{AMBIENT:-unset}} $(hostname) $(ulimit -Hn); echo x 2>&- >/proc/1/fd/1; touch up; {}"#,
        gate("go")
    );
    let mut held = node(
        "held",
        &script,
        &json!({"image": "wrapped", "extra_args": options.split(' ').collect::<Vec<_>>()}),
    );
    held["env"] = json!({"TOKEN": "hush-1\nhush-2"});
    lab.write("p.json", plain(&json!([held])).to_string());
    Done::from(lab.command(&["local", "apply", "-f", "p.json"]).env("AMBIENT", "hush-3").output().unwrap())
        .expect(0);
    eventually("the node is up", || lab.work().join("up").exists());

    let shown = docker(&format!("inspect {}", containers("held")));
    let elsewhere = bash(&lab, "cat /proc/[0-9]*/cmdline 2>&- || true");
    let log = std::fs::read_to_string(std::env::var("AGENTFLOW_TEST_DOCKER").unwrap()).unwrap();
    assert!(![&shown, &elsewhere, &log].iter().any(|text| text.contains("hush-")), "{shown}");
    let shown = &serde_json::from_str::<Value>(&shown).unwrap()[0];
    let (config, host) = (&shown["Config"], &shown["HostConfig"]);
    assert_eq!(
        json!([config["Labels"]["team"], config["StopSignal"], config["StopTimeout"]]),
        json!(["a", "SIGINT", 3])
    );
    assert_eq!(
        json!([host["ReadonlyRootfs"], host["ShmSize"], host["LogConfig"]["Type"]]),
        json!([true, 8 << 20, "none"])
    );
    lab.write("go", "");
    lab.ok("local wait pipeline/test");
    assert_eq!(
        output(&lab.json("local output pipeline/test -o json")["nodes"], "held"),
        "hush-1\nhush-2 unset box 901"
    );
}

#[test]
#[ignore = "needs hack/docker-host"]
fn the_daemon_is_shared_only_when_that_is_asked_for() {
    let lab = lab();
    let other = lab.user_home().join("other.sock");
    let _listener = UnixListener::bind(&other).unwrap();
    let daemon = |id, socket: Value| {
        let script = "stat -c %i /var/run/docker.sock; echo $DOCKER_HOST $AGENTFLOW_HOST_WORKDIR; \
                      [[ $AGENTFLOW_DOCKER_CONTAINER_NAME == agentflow-* && $AGENTFLOW_HOST_RUNTIME_DIR == */runtime ]]";
        let mut fields = json!({"mount_docker_daemon": true, "docker_daemon_socket": socket});
        fields.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        node(id, script, &fields)
    };
    let nodes = [
        daemon("found", Value::Null),
        daemon("named", json!("~/other.sock")),
        daemon("plain", json!(lab.write("file", ""))),
        node("sly", "true", &json!({"mounts": [{"source": "/var/run", "target": "/r", "read_only": true}]})),
    ];
    let nodes = run(&lab, &nodes);
    for (id, socket) in [("found", "/run/docker.sock".as_ref()), ("named", other.as_path())] {
        let (inode, work) = (socket.metadata().unwrap().ino(), lab.work());
        assert_eq!(output(&nodes, id), format!("{inode}\nunix:///var/run/docker.sock {}", work.display()));
    }
    assert_failed(&nodes["plain"], "LaunchFailed", "is not a socket");
    assert_failed(&nodes["sly"], "LaunchFailed", "would expose Docker's socket");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_share_that_would_expose_too_much_is_refused() {
    let lab = lab();
    lab.write("sub/file", "");
    symlink(lab.user_home(), lab.work().join("planted")).unwrap();
    symlink(lab.work().join("sub"), lab.user_home().join("alias")).unwrap();
    let mount = |source: &str, target: &str| json!([{"source": source, "target": target}]);
    let cases = [
        (json!({"mounts": mount("planted", "/m")}), "leads out of a directory that guests can write"),
        (
            json!({"mounts": mount("~/alias", "/m"), "workdir_read_only": true}),
            "overlaps the read-only workspace",
        ),
        (json!({"mounts": mount("..", "/m")}), "would expose the keys"),
        (json!({"mounts": mount("../store", "/m")}), "would expose the keys"),
        (json!({"mounts": mount("missing", "/m")}), "missing: No such file"),
        (json!({"mounts": mount("sub", "/agentflow-app/lib")}), "overlap in the guest"),
        (json!({"dind": true, "privileged": true}), "needs an entrypoint"),
    ];
    let nodes: Vec<_> =
        cases.iter().zip(0..).map(|((more, _), at)| node(&format!("n{at}"), "true", more)).collect();
    let nodes = run(&lab, &nodes);
    for ((_, cause), at) in cases.iter().zip(0..) {
        assert_failed(&nodes[format!("n{at}")], "LaunchFailed", cause);
    }
}

#[test]
#[ignore = "needs hack/docker-host"]
fn the_engine_is_found_as_its_client_finds_it() {
    let lab = lab();
    lab.write("p.json", plain(&json!([node("a", "true", &json!({}))])).to_string());
    let run_with = |variable: &str| {
        let done = bash(&lab, &format!("{variable} {PROGRAM} run p.json --output json || true"));
        serde_json::from_str::<Value>(&done).unwrap()["nodes"]["a"].take()
    };
    assert_failed(&run_with("DOCKER_HOST=tcp://127.0.0.1:1"), "LaunchFailed", "use a unix:// socket");
    bash(&lab, "docker context create own --docker host=unix://$PWD/own.sock; docker context use own");
    assert_failed(&run_with(""), "LaunchFailed", "own.sock: there is no such socket");
    assert_eq!(run_with("DOCKER_HOST=unix:///run/docker.sock")["status"], "completed");

    lab.write("p.json", plain(&json!([node("a", "true", &json!({"engine": "podman"}))])).to_string());
    assert_failed(&run_with(""), "LaunchFailed", "cannot reach podman at /run/podman/podman.sock");
    assert_eq!(run_with("CONTAINER_HOST=unix:///run/docker.sock")["status"], "completed");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn doctor_misses_a_mounts_source_and_a_network() {
    let lab = lab();
    let fields = json!({"network_policy": "gatway", "mounts": [{"source": "absent", "target": "/m"}]});
    lab.write("p.json", crate::support::plain(&json!([node("a", "true", &fields)])).to_string());
    assert_has(&lab.exec("doctor p.json").expect(1).stdout, &["absent does not exist", "gatway not found"]);
}
