//! TAP devices, in a network namespace of the test's own.

use serde_json::json;

use super::{Rig, say_skipped};
use crate::support::{Done, PROGRAM, assert_has, plain};

/// Serves leases, names and a page on a TAP that exists beforehand, and lists the devices after the run.
const HOST: &str = r#"set -e; PATH=$PATH:/usr/sbin:/sbin
ip link set lo up; ip tuntap add dev mine0 mode tap vnet_hdr
ip addr add 10.9.0.1/24 dev mine0; ip -6 addr add fd09::1/64 dev mine0 nodad; ip link set mine0 up
echo 02:00:00:00:00:08,10.9.0.78,2m > "$HOME/moving"
dnsmasq -d --dhcp-authoritative --dhcp-hostsfile="$HOME/moving" -C /dev/null --no-resolv --no-hosts --no-ping --address=/page.test/10.9.0.1 --local=/test/ -l "$HOME/leases" \
  --dhcp-range=10.9.0.50,10.9.0.60 --dhcp-host=02:00:00:00:00:07,10.9.0.77 >&2 & names=$!
busybox httpd -f -p 8080 -h "$PWD" >&2 & pages=$!
(until [ -e began-moved ]; do sleep 1; done; sed -i s/78/79/ "$HOME/moving"; kill -HUP $names; exec sleep 9999) >&2 & mover=$!
trap 'kill $names $pages $mover' EXIT
"$0" run pipeline.json --output json
ip -o link > devices"#;

#[test]
fn a_tap_is_created_or_found_and_the_guest_is_given_or_asks_for_its_address() {
    let Some(rig) = Rig::new() else { return };
    if !rustix::process::geteuid().is_root() {
        return say_skipped("making a TAP needs root");
    }
    let six = json!({"mode": "tap", "tap": "mine0", "guest_address": "fd09::2/64", "gateway": "fd09::1", "dns": ["fd09::1"]});
    let cases = [
        ("created", json!("tap"), "192.168.249.1", "192.168.249.2/24"),
        (
            "leased",
            json!({"mode": "tap", "tap": "mine0", "dhcp": true, "mac": "02:00:00:00:00:07"}),
            "page.test",
            "10.9.0.77/24",
        ),
        (
            "moved",
            json!({"mode": "tap", "tap": "mine0", "dhcp": true, "mac": "02:00:00:00:00:08"}),
            "page.test",
            "10.9.0.79/24",
        ),
        ("six", six, "[fd09::1]", "fd09::2/64"),
    ];
    let nodes = cases.iter().map(|(id, policy, host, address)| {
        let prompt = format!("set -e; touch began-{id}; until ip addr | grep -q {address}; do sleep 2; done; ip addr; ip route; ip -6 route; cat /etc/resolv.conf; wget -qO- 'http://{host}:8080/page'");
        json!({"id": id, "prompt": prompt, "target": rig.target(&json!({"network_policy": policy}))})
    });
    let mut pipeline = plain(&nodes.collect());
    pipeline["concurrency"] = 1.into();
    rig.lab.write("pipeline.json", pipeline.to_string());
    rig.lab.write("page", "from the host");
    let ran = rig.lab.program("unshare").args(["--net", "sh", "-c", HOST, PROGRAM]).output().unwrap();
    let nodes = Done::from(ran).expect(0).json()["nodes"].take();
    let output = |id: &str| nodes[id]["output"].as_str().unwrap();
    for (id, _, _, address) in cases {
        assert_has(output(id), &[address, "from the host"]);
    }
    assert_has(output("created"), &["default via 192.168.249.1"]);
    assert_has(output("leased"), &["default via 10.9.0.1", "nameserver 10.9.0.1"]);
    assert_has(output("moved"), &["default via 10.9.0.1"]);
    assert!(!output("moved").contains("10.9.0.78"), "it keeps an address that it was refused");
    assert_has(output("six"), &["default via fd09::1", "nameserver fd09::1"]);
    let devices = rig.lab.read("devices");
    assert!(devices.contains("mine0") && !devices.contains("vmtap"), "{devices}");
    rig.assert_nothing_left();
}
