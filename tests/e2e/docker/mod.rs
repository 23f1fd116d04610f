//! Nodes in real containers, on the private engine of hack/docker-host. hack/test runs these.

mod agents;
mod boundaries;
mod ecs;
mod edits;
mod endings;
mod fields;
mod logs;
mod privileged;
mod pulls;

use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};

use crate::support::{Done, Lab, PROGRAM, assert_has, over, plain, repo_root};

/// `busy` has busybox and no C library, `wrapped` an entrypoint too, and `empty` nothing. `glibc` is `busy` with
/// what Claude Code needs, and looks for programs in /tools/bin. For `hollow`, see [`hollow`].
const IMAGES: &str = r#"
    import() { tar -c -C root . | docker import "${@:2}" - "$1"; }
    mkdir root && touch root/.keep && import empty
    mkdir -p root/{bin,etc,usr/bin} && mkdir -m 1777 root/tmp && cp /bin/busybox root/bin
    for name in $(/bin/busybox --list); do [[ -e root/bin/$name ]] || ln -s busybox "root/bin/$name"; done
    import busy -c 'ENV FROM_IMAGE=image' -c 'CMD ["false"]'
    printf '#!/bin/sh\necho "entering with $WORD"; cat; export WRAPPED=yes; exec "$@"\n' >root/bin/enter
    chmod +x root/bin/enter && import wrapped -c 'ENTRYPOINT ["enter"]' -c 'USER 4321'
    cp /bin/bash-static root/bin/bash
    cp --parents -L $(ldd "$TOOLS/bin/claude" | grep -o '/[^ ]*') root
    import glibc -c 'ENV PATH=/tools/bin:/bin'
    rm -r root && mkdir -p root/{etc/alternatives,run,var/log} && mkdir -m 1777 root/tmp && ln -s /run root/var/run
    ln -s usr/{bin,sbin,lib,lib64} root && cp -P /etc/alternatives/iptables* root/etc/alternatives
    cp "$ENTRYPOINT" root/enter && echo root:x:0:0::/:/bin/sh >root/etc/passwd
    echo root:x:0: >root/etc/group && import hollow -c 'ENTRYPOINT ["/enter"]'
"#;

fn lab() -> Lab {
    static IMPORTED: Once = Once::new();
    assert!(std::env::var_os("AGENTFLOW_TEST_DOCKER").is_some(), "run this under hack/docker-host");
    IMPORTED.call_once(|| _ = bash(&Lab::new(), IMAGES));
    Lab::new()
}

fn tools() -> std::path::PathBuf {
    repo_root().join("target/tools")
}

#[track_caller]
fn bash(lab: &Lab, script: &str) -> String {
    let mut bash = lab.program("bash");
    bash.env("TOOLS", tools()).env("ENTRYPOINT", repo_root().join("hack/agents-entrypoint"));
    Done::from(bash.args(["-euo", "pipefail", "-c", script]).output().unwrap()).expect(0).stdout
}

#[track_caller]
fn docker(line: &str) -> String {
    Done::from(Command::new("docker").args(line.split(' ')).output().unwrap()).expect(0).stdout.trim().into()
}

/// A `busy` container, unless `more` says otherwise.
fn target(more: &Value) -> Value {
    over(json!({"kind": "docker", "image": "busy", "network_policy": "none"}), more)
}

/// The default image's entrypoint, with this machine's programs.
fn hollow() -> Value {
    json!({"image": "hollow", "mounts": [{"source": "/usr", "target": "/usr", "read_only": true}]})
}

fn node(id: &str, script: &str, more: &Value) -> Value {
    json!({"id": id, "prompt": script, "target": target(more)})
}

/// The result of each node. No node's failure ends another.
fn run(lab: &Lab, nodes: &[Value]) -> Value {
    lab.run(&plain(&json!(nodes)))["nodes"].take()
}

/// The same as user 1234 of group 1235, who may use the engine.
fn run_as_user(lab: &Lab, nodes: &[Value]) -> Value {
    lab.write("p.json", plain(&json!(nodes)).to_string());
    serde_json::from_str::<Value>(&as_user(lab, "as run p.json --output json || true")).unwrap()["nodes"]
        .take()
}

/// Runs `script`, in which `as` is this program as that user.
fn as_user(lab: &Lab, script: &str) -> String {
    let script = format!(
        "cp {PROGRAM} ../agentflow; chown -R 1234 ..
        as() {{ setpriv --reuid 1234 --regid 1235 --groups $(stat -c %g /run/docker.sock) ../agentflow \"$@\"; }}
        {script}; as local down >&2"
    );
    bash(lab, &script)
}

/// The ids of the containers that a node of this id has, in whatever state.
fn containers(node: &str) -> String {
    docker(&format!("ps --all --quiet --filter label=agentflow.node={node}"))
}

#[track_caller]
fn output<'a>(nodes: &'a Value, id: &str) -> &'a str {
    assert_eq!(nodes[id]["status"], "completed", "{:#}", nodes[id]);
    nodes[id]["output"].as_str().unwrap()
}

#[track_caller]
fn assert_failed(node: &Value, reason: &str, cause: &str) {
    assert_eq!(node["reason"], reason, "{node:#}");
    assert_has(node["message"].as_str().unwrap(), &[cause]);
}
