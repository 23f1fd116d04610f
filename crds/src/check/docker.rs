//! The rules of a `docker` target.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use super::Report;
use super::mounts::{Taken, no_comma};
use crate::overlay::fields;
use crate::{DockerOptions, NetworkMode, NetworkPolicy, NonLocal, names};

/// The fields of `networkPolicy` that a VM does not have.
pub(super) const NETWORK_FIELDS: [&str; 3] = ["name", "aliases", "addHosts"];

pub(super) fn docker(target: &NonLocal, report: &mut Report) {
    let mut taken = Taken::new(&["/var/run/docker.sock"]);
    taken.managed(target, report);
    taken.explicit(target, report);
    report.each("mounts", target.mounts.iter().flatten(), |it, report| {
        no_comma(&it.source, &mut report.key("source"));
    });
    let user = target.user.as_deref().unwrap_or("host");
    report.key("user").require(!user.contains(char::is_whitespace), "must not hold white space");
    engine_and_options(target, report);
    if let Some(socket) = &target.docker_daemon_socket {
        let report = &mut report.key("dockerDaemonSocket");
        report.require(target.mount_docker_daemon == Some(true), "needs `mountDockerDaemon: true`");
        report.require(socket.starts_with('/') || socket.starts_with("~/"), "must be an absolute path");
        no_comma(socket, report);
    }
    if target.dind == Some(true) {
        dind(target, user, &mut report.key("dind"));
    }
    if let Some(policy) = &target.network_policy {
        network(policy, &mut report.key("networkPolicy"));
    }
}

fn dind(target: &NonLocal, user: &str, report: &mut Report) {
    report.require(target.privileged == Some(true), "needs `privileged: true`");
    report.require(target.mount_docker_daemon != Some(true), "cannot go with `mountDockerDaemon`");
    report.require(
        target.entrypoint.is_none(),
        "cannot go with `entrypoint`: the image's own starts the daemon",
    );
    let is_usual = matches!(user, "host" | "" | "root" | "root:root" | "0" | "0:0");
    report.require(is_usual, "needs `user` to be `host`, `root` or the image's own");
    let is_read_only =
        DockerOptions::parse(target.extra_args.as_deref().unwrap_or_default()).0.read_only == Some(true);
    report.require(!is_read_only, "cannot go with `--read-only` in `extraArgs`");
}

pub(super) fn engine_and_options(target: &NonLocal, report: &mut Report) {
    report.key("engine").program(target.engine.as_deref());
    for (index, problem) in DockerOptions::parse(target.extra_args.as_deref().unwrap_or_default()).1 {
        report.key("extraArgs").index(index).add(problem);
    }
}

fn network(policy: &NetworkPolicy, report: &mut Report) {
    for (key, _) in fields(policy) {
        let is_known = NETWORK_FIELDS.contains(&key.as_str()) || matches!(&*key, "mode" | "dns" | "hosts");
        report.key(&key).require(is_known, "is not allowed when `kind` is `docker`");
    }
    super::network::hosts(policy, report);
    if policy.mode == Some(NetworkMode::Gateway) {
        let message = "cannot go with `mode: gateway`, where the worker resolves names";
        report.key("dns").require(policy.dns.as_ref().is_none_or(Vec::is_empty), message);
        report.key("addHosts").require(policy.add_hosts.as_ref().is_none_or(BTreeMap::is_empty), message);
    }
    let message = "must be `none`, `gateway`, `bridge`, `host` or `custom` when `kind` is `docker`";
    report.key("mode").require(policy.mode != Some(NetworkMode::Tap), message);
    if policy.mode == Some(NetworkMode::Custom) {
        custom_network(policy.name.as_deref().unwrap_or_default().trim(), &mut report.key("name"));
    } else {
        report.key("name").require(policy.name.is_none(), "needs `mode: custom`");
        report
            .key("aliases")
            .require(policy.aliases.as_ref().is_none_or(Vec::is_empty), "needs `mode: custom`");
    }
    for (key, entries) in [("aliases", &policy.aliases), ("dns", &policy.dns)] {
        let mut seen = HashSet::new();
        report.each(key, entries.iter().flatten(), |entry, report| {
            report.not_blank(entry);
            report.require(
                key != "dns" || entry.trim().is_empty() || entry.parse::<IpAddr>().is_ok(),
                "must be an IP address",
            );
            report.unique(entry, &mut seen);
        });
    }
    for (host, address) in policy.add_hosts.iter().flatten() {
        let mut hosts = report.key("addHosts");
        let report = &mut hosts.key(host);
        report.require(!host.is_empty() && names::has_only(host, "-_."), "is not a host name");
        let is_address = address == "host-gateway" || address.parse::<IpAddr>().is_ok();
        report.require(is_address, "must be an IP address or `host-gateway`");
    }
}

fn custom_network(name: &str, report: &mut Report) {
    report.require(!name.is_empty(), "is required when `mode` is `custom`");
    let is_built_in = matches!(name, "none" | "bridge" | "host") || name.starts_with("container:");
    report.require(!is_built_in, "must name a network of your own, not one of Docker's modes");
    no_comma(name, report);
}
