//! Containers that need a root with every capability. Where it lacks one, `hack/test-vm` runs these.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{containers, docker, hollow, lab, node, output, run, run_as_user};
use crate::support::Lab;
use crate::vm::say_skipped;

fn capable_lab() -> Option<Lab> {
    let held = rustix::thread::capabilities(None).unwrap().permitted;
    if !held.contains(rustix::thread::CapabilitySet::SYS_RESOURCE) {
        say_skipped("root lacks a capability, so no privileged container was run");
        return None;
    }
    Some(lab())
}

#[test]
#[ignore = "needs hack/docker-host"]
fn only_a_privileged_container_mounts_and_makes_devices() {
    let Some(lab) = capable_lab() else { return };
    let script = "mount -t tmpfs own /tmp && echo mounted; mknod /etc/null c 1 3 && echo made; true";
    let nodes = [node("mighty", script, &json!({"privileged": true})), node("meek", script, &json!({}))];
    let nodes = run(&lab, &nodes);
    assert_eq!(["mighty", "meek"].map(|id| output(&nodes, id)), ["mounted\nmade", ""]);
}

#[test]
#[ignore = "needs hack/docker-host"]
fn dind_gives_an_ordinary_user_a_daemon_that_goes_with_the_container() {
    let Some(lab) = capable_lab() else { return };
    let script = "docker images --quiet; tar -c -C /usr bin/busybox | docker import - inner >&2 &&
        docker run --rm --network none inner /bin/busybox echo nested >said";
    let mut fields = hollow();
    (fields["dind"], fields["privileged"]) = (true.into(), true.into());
    let nodes = run_as_user(&lab, &[node("dind", script, &fields)]);
    assert_eq!((output(&nodes, "dind"), &*lab.read("said")), ("", "nested\n"));
    assert_eq!(lab.work().join("said").metadata().unwrap().uid(), 1234);
    assert_eq!(
        [containers("dind"), docker("volume ls --quiet"), docker("images --quiet inner")],
        ["", "", ""]
    );
}
