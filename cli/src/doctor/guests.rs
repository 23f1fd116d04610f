//! What containers and VMs need of this machine.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use agentflow_crds::{ContainerEngine, NetworkMode, NetworkPolicy, NonLocal};
use tokio::process::Command;

use super::Check;
use super::programs::{on_path, run};
use crate::local;

const CAP_NET_ADMIN: u32 = 12;
const CAP_SYS_ADMIN: u32 = 21;

pub(super) async fn docker(kind: ContainerEngine) -> Check {
    let name = kind.to_string();
    match agentflow_worker::probe_docker(kind).await {
        Ok(engine) => Check::ok(&name, engine),
        Err(why) => Check::missing(&name, &why, &format!("install {name}, and let this user use its socket")),
    }
}

/// The engine, and if it answers, the `networks` that it must have.
pub(super) async fn containers(kind: ContainerEngine, networks: BTreeSet<String>) -> Vec<Check> {
    // Checking a file must not run what it names, and only this client knows its engine.
    if let ContainerEngine::Client(client) = &kind {
        return vec![on_path("engine", Some(client), "install it, or mend `engine`")];
    }
    let mut checks = vec![docker(kind.clone()).await];
    if matches!(checks[0].status, super::State::Missing) {
        return checks;
    }
    let fix = format!("use `none`, `gateway`, `bridge` or `host`, or make it with `{kind} network create`");
    for network in networks {
        checks.push(match agentflow_worker::probe_network(kind.clone(), &network).await {
            Ok(()) => Check::ok("network", format!("{network} exists")),
            Err(why) => Check::missing("network", &why, &fix),
        });
    }
    checks
}

pub(super) fn mount(source: &str, dir: Option<&Path>) -> Check {
    look_for("mount".into(), source, dir, "mend its `source`, or create it before the node starts", None)
}

/// `dir` is the pipeline's, if that exists yet.
pub(super) async fn vm(target: &NonLocal, dir: Option<&Path>) -> Vec<Check> {
    let mut checks = vec![
        device("kvm", "/dev/kvm", "turn virtualization on, and add this user to the group `kvm`"),
        program("cloud-hypervisor", target.binary.as_deref()),
        virtiofsd(target.virtiofsd.as_deref()).await,
    ];
    let files = [("kernel", &target.kernel), ("initramfs", &target.initramfs), ("rootfs", &target.rootfs)];
    checks.extend(files.into_iter().filter_map(|(field, path)| Some(file(field, path.as_ref()?, dir))));
    if let Some(policy) = target.network_policy.as_ref().filter(|it| it.mode == Some(NetworkMode::Tap)) {
        checks.extend([device("tun", "/dev/net/tun", "load the module `tun`"), tap(policy)]);
    }
    checks
}

fn device(name: &str, path: &str, fix: &str) -> Check {
    match File::options().read(true).write(true).open(path) {
        Ok(_) => Check::ok(name, format!("{path} opens")),
        Err(error) => Check::missing(name, &format!("cannot open {path}: {error}"), fix),
    }
}

fn program(name: &str, chosen: Option<&str>) -> Check {
    on_path(name, chosen, "install it, to run VMs")
}

/// Checking a file must not run what it names, so a chosen one is only looked for.
async fn virtiofsd(chosen: Option<&str>) -> Check {
    const NAME: &str = "virtiofsd";
    let found = program(NAME, chosen);
    if chosen.is_some() {
        return found;
    }
    let Ok(help) = run(Command::new(NAME).arg("--help")).await else { return found };
    let help = String::from_utf8_lossy(&help.stdout);
    match ["--readonly", "--translate-uid", "--translate-gid"].iter().find(|it| !help.contains(*it)) {
        Some(option) => Check::missing(NAME, &format!("has no {option}"), "install version 1.13 or later"),
        None if can_make_namespaces().await => found,
        None => Check::missing(NAME, "cannot make its sandbox", "let this user make user namespaces"),
    }
}

/// True where there is no `unshare` to ask.
async fn can_make_namespaces() -> bool {
    let mut probe = Command::new("unshare");
    probe.args((!has_capability(CAP_SYS_ADMIN)).then_some("--map-root-user"));
    run(probe.args(["--mount", "--pid", "--net", "--fork", "--mount-proc", "/bin/sh", "-c", ":"]))
        .await
        .map_or(true, |ran| ran.status.success())
}

fn file(field: &str, path: &str, dir: Option<&Path>) -> Check {
    let fix = "mend its path, or make it with `agentflow rootfs`";
    look_for(format!("VM `{field}`"), path, dir, fix, Some(field == "rootfs"))
}

fn look_for(name: String, path: &str, dir: Option<&Path>, fix: &str, is_dir: Option<bool>) -> Check {
    let Some(dir) = dir.or(path.starts_with('/').then_some(Path::new("/"))) else {
        return Check::ok(name, format!("{path} was not looked for"))
            .warning("see that the workspace has it");
    };
    match local::working_dir(dir, Some(path)).ok().and_then(|it| Path::new(&it).metadata().ok()) {
        Some(found) if is_dir.is_none_or(|it| it == found.is_dir()) => Check::ok(name, path),
        Some(found) if found.is_dir() => Check::missing(name, &format!("{path} is a directory"), fix),
        Some(_) => Check::missing(name, &format!("{path} is not a directory"), fix),
        None => Check::missing(name, &format!("{path} does not exist"), fix),
    }
}

fn tap(policy: &NetworkPolicy) -> Check {
    let fix = "make one with `ip tuntap add dev NAME mode tap user $USER vnet_hdr`, and name it in `tap`";
    match &policy.tap {
        Some(name) if agentflow_worker::has_network_device(name) => {
            Check::ok("tap", format!("{name} exists"))
        }
        Some(name) if policy.host_ip.is_none() => Check::missing("tap", &format!("there is no {name}"), fix),
        _ if has_capability(CAP_NET_ADMIN) => Check::ok("tap", "can be created"),
        _ => Check::ok("tap", "can be created only if cloud-hypervisor has CAP_NET_ADMIN").warning(fix),
    }
}

fn has_capability(number: u32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let held =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    held.is_some_and(|held| held >> number & 1 == 1)
}
