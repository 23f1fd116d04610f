//! The rules of a `cloud_hypervisor` target.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr};

use super::mounts::Taken;
use super::{Report, docker};
use crate::overlay::fields;
use crate::{NetworkMode, NetworkPolicy, NonLocal, names};

const BOOT_ARGUMENTS: [&str; 10] = [
    "--",
    "ro",
    "rw",
    "init",
    "rdinit",
    "noinitrd",
    "root",
    "rootflags",
    "rootfstype",
    "agentflow.guest_port",
];

pub(super) fn vm(target: &NonLocal, report: &mut Report) {
    let mut taken = Taken::new(&["/dev", "/proc", "/run", "/sys"]);
    taken.managed(target, report);
    taken.explicit(target, report);
    let fits_passwd = target.runtime_mount.as_ref().is_none_or(|path| !path.contains([':', '\r', '\n']));
    report
        .key("runtimeMount")
        .require(fits_passwd, "is a home directory, so it must not hold `:` or a line break");
    for (key, program) in [("binary", &target.binary), ("virtiofsd", &target.virtiofsd)] {
        report.key(key).program(program.as_deref());
    }
    // `LD_PRELOAD` would take either mark for the end of a path.
    let is_path =
        |path: &str| path.starts_with('/') && !path.contains(|it: char| it == ':' || it.is_whitespace());
    for (key, path) in [("initPath", target.custom_init()), ("nssWrapperPath", target.custom_nss_wrapper())] {
        let message = "must be an absolute path in the guest, without white space or `:`";
        report.key(key).require(path.is_none_or(is_path), message);
    }
    report
        .key("user")
        .require(target.user.as_deref().is_none_or(is_user), "must be `host`, `root` or `UID[:GID]`");
    report.each("kernelArgs", target.kernel_args.iter().flatten(), |argument, report| {
        report.require(!argument.is_empty() && !argument.contains(char::is_whitespace), "must be one word");
        report.require(argument.matches('"').count() % 2 == 0, "must close its quotes");
        let name = argument.split('=').next().unwrap_or_default();
        report.require(
            !BOOT_ARGUMENTS.contains(&name),
            "cannot change the root file system or how the guest starts",
        );
    });
    if let Some(policy) = &target.network_policy {
        let report = &mut report.key("networkPolicy");
        network_fields(policy, report);
        device(policy, report);
        let fits = policy.num_queues.is_none_or(|queues| u32::from(queues / 2) <= target.cpus.unwrap_or(2));
        report.key("numQueues").require(fits, "must be at most twice `cpus`");
        addresses(policy, report);
    }
}

fn is_user(user: &str) -> bool {
    let is_id = |id: &str| !id.starts_with('+') && id.parse::<u32>().is_ok_and(|id| id != u32::MAX);
    matches!(user, "host" | "root" | "") || user.splitn(2, ':').all(is_id)
}

fn network_fields(policy: &NetworkPolicy, report: &mut Report) {
    let mode = policy.mode.unwrap_or(NetworkMode::None);
    let message = "must be `none`, `gateway` or `tap` when `kind` is `cloud_hypervisor`";
    report
        .key("mode")
        .require(matches!(mode, NetworkMode::None | NetworkMode::Gateway | NetworkMode::Tap), message);
    super::network::hosts(policy, report);
    for (key, value) in fields(policy).filter(|(key, _)| key != "mode" && key != "hosts") {
        let is_default = value == false || value == 2 || value.as_array().is_some_and(Vec::is_empty);
        if docker::NETWORK_FIELDS.contains(&key.as_str()) {
            report.key(&key).add("is not allowed when `kind` is `cloud_hypervisor`");
        } else if mode != NetworkMode::Tap && !is_default {
            report.key(&key).add("needs `mode: tap`");
        }
    }
}

fn device(policy: &NetworkPolicy, report: &mut Report) {
    let is_interface = |name: &String| name.len() <= 15 && names::has_only(name, "_.-");
    let message = "must be an interface's name: at most 15 letters, digits, `_`, `.` or `-`";
    report.key("tap").require(policy.tap.as_ref().is_none_or(is_interface), message);
    let is_octet = |octet: &str| octet.len() == 2 && hex::decode(octet).is_ok();
    let is_mac = |mac: &String| mac.split(':').count() == 6 && mac.split(':').all(is_octet);
    report.key("mac").require(policy.mac.as_ref().is_none_or(is_mac), "must be like `52:54:00:12:34:56`");
    report.key("numQueues").require(policy.num_queues.is_none_or(|queues| queues % 2 == 0), "must be even");
}

fn addresses(policy: &NetworkPolicy, report: &mut Report) {
    let NetworkPolicy { host_ip, host_mask, guest_address, gateway, .. } = policy;
    let host = parsed(
        host_ip.as_ref(),
        |it| it.parse::<Ipv4Addr>().ok(),
        "an IPv4 address",
        &mut report.key("hostIp"),
    );
    parsed(host_mask.as_ref(), netmask, "a netmask such as `255.255.255.0`", &mut report.key("hostMask"));
    let guest =
        parsed(guest_address.as_ref(), interface, "like `10.0.0.2/24`", &mut report.key("guestAddress"));
    let route = parsed(gateway.as_ref(), address, "an IP address", &mut report.key("gateway"));
    let mut seen = HashSet::new();
    report.each("dns", policy.dns.iter().flatten(), |server, report| {
        parsed(Some(server), address, "an IP address", report);
        report.unique(server, &mut seen);
    });

    report
        .require(host_ip.is_some() == host_mask.is_some(), "needs both `hostIp` and `hostMask`, or neither");
    report
        .key("dhcp")
        .require(policy.dhcp != Some(true) || guest_address.is_none(), "cannot go with `guestAddress`");
    report.key("gateway").require(gateway.is_none() || guest_address.is_some(), "needs `guestAddress`");
    for (key, other) in [("hostIp", host.map(IpAddr::V4)), ("gateway", route)] {
        let is_alike = guest.zip(other).is_none_or(|(guest, other)| guest.is_ipv4() == other.is_ipv4());
        report.key(key).require(is_alike, "must have the IP version of `guestAddress`");
    }
}

fn parsed<T>(
    text: Option<&String>,
    parse: fn(&str) -> Option<T>,
    expected: &str,
    report: &mut Report,
) -> Option<T> {
    let value = parse(text?);
    if value.is_none() {
        report.add(format!("must be {expected}"));
    }
    value
}

fn address(text: &str) -> Option<IpAddr> {
    text.parse().ok()
}

fn netmask(text: &str) -> Option<u32> {
    let mask = text.parse::<Ipv4Addr>().ok()?.to_bits();
    (mask.leading_ones() == mask.count_ones()).then_some(mask)
}

/// An address with an optional prefix length.
fn interface(text: &str) -> Option<IpAddr> {
    let (host, prefix) = text.split_once('/').unwrap_or((text, "0"));
    let host = address(host)?;
    (prefix.parse::<u8>().ok()? <= if host.is_ipv4() { 32 } else { 128 }).then_some(host)
}
