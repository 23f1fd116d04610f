//! Finds what a target names on this machine.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use agentflow_crds::{Mount, NetworkPolicy, NonLocal};
use rustix::process::{getegid, geteuid};

use super::layout::OWN_DIR;
use super::plan::{HOME, Host};
use super::protocol::User;
use crate::attempt::Attempt;
use crate::guest::Share;
use crate::local;

/// Here and below, the error is a message for people.
pub(super) fn find(
    attempt: &Attempt,
    target: &NonLocal,
    workspace: &Share,
    [runtime, own]: [&Path; 2],
    memory: Option<&File>,
) -> Result<Host, String> {
    let named = |field: &str, path: &str, is_dir: bool| {
        let mount = Mount { source: path.into(), target: "/".into(), read_only: None };
        let share = attempt.mount_share(&mount, true, workspace).and_then(|share| of_kind(share, is_dir));
        share.map_err(|why| format!("`{field}`: {why}"))
    };
    let kernel = named("kernel", target.kernel.as_deref().unwrap_or_default(), false)?.source;
    let initramfs = target.initramfs.as_deref().filter(|it| !it.is_empty());
    let initramfs = initramfs.map(|path| named("initramfs", path, false)).transpose()?.map(|it| it.source);
    let root = named("rootfs", target.rootfs.as_deref().unwrap_or_default(), true)?;
    let mut shares = vec![workspace.clone()];
    for mount in target.mounts.iter().flatten() {
        shares.push(of_kind(attempt.mount_share(mount, true, workspace)?, true)?);
    }
    shares.extend(attempt.files_share()?);
    shares.extend(attempt.history_share()?);
    make_home(attempt, target, &runtime.join(HOME))
        .map_err(|error| format!("cannot make a home: {error}"))?;
    let runtime = Share::of(runtime, target.runtime_mount.as_deref().unwrap_or("/agentflow-runtime"), false)?;
    let user = User { uid: geteuid().as_raw(), gid: getegid().as_raw() };
    let is_chrooted = user.uid != 0 && has_masked_proc();
    Ok(Host {
        user,
        is_chrooted,
        kernel,
        initramfs,
        memory: memory.map(File::as_raw_fd),
        root,
        own: Share::of(own, OWN_DIR, true)?,
        runtime,
        shares,
        files_dir: attempt.files_dir.to_path_buf(),
    })
}

/// A Pod or a container hides parts of /proc, so the kernel refuses virtiofsd's usual sandbox a new one.
fn has_masked_proc() -> bool {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let mut points = mounts.lines().filter_map(|line| line.split(' ').nth(1));
    points.any(|point| {
        point.starts_with("/proc/") && !point.starts_with("/proc/sys/fs/") && !point.starts_with("/proc/fs/")
    })
}

fn of_kind(share: Share, is_dir: bool) -> Result<Share, String> {
    match (is_dir, &share.source) {
        (true, path) if !path.is_dir() => Err(format!("{} is not a directory", path.display())),
        (false, path) if !path.is_file() => Err(format!("{} is not a file", path.display())),
        _ => Ok(share),
    }
}

fn make_home(attempt: &Attempt, target: &NonLocal, home: &Path) -> io::Result<()> {
    local::create_private_dir(home)?;
    for file in attempt.login_files(target) {
        let dir = home.join(".codex");
        local::create_private_dir(&dir)?;
        let path = dir.join(file.file_name().unwrap_or_default());
        io::copy(
            &mut File::open(file)?,
            &mut File::options().write(true).create_new(true).mode(0o600).open(path)?,
        )?;
    }
    Ok(())
}

/// Refuses what the hypervisor would let pass. No other machine can take `hostIp` while the result is held.
pub(super) fn claim_tap(policy: &NetworkPolicy) -> Result<Option<UnixDatagram>, String> {
    if let Some(name) = &policy.tap {
        match (has_network_device(name), policy.host_ip.is_some()) {
            (true, true) => {
                return Err(format!("the TAP {name} exists and keeps its address; leave `hostIp` out"));
            }
            (false, false) => return Err(format!("there is no TAP {name}; create it, or give `hostIp`")),
            _ => {}
        }
    }
    let Some(ip) = &policy.host_ip else { return Ok(None) };
    // Such a name belongs to the network namespace, and goes with its process.
    let lock = SocketAddr::from_abstract_name(format!("agentflow-tap-{ip}"));
    lock.and_then(|it| UnixDatagram::bind_addr(&it)).map(Some).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => format!("another VM has `hostIp` {ip}; give each its own network"),
        _ => format!("cannot claim {ip}: {error}"),
    })
}

/// Whether this process's network has a device of that name.
pub fn has_network_device(name: &str) -> bool {
    let devices = fs::read_to_string("/proc/self/net/dev").unwrap_or_default();
    devices.lines().filter_map(|line| line.split_once(':')).any(|(device, _)| device.trim() == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tap_is_refused_when_it_would_not_be_what_was_asked_for() {
        let claim = |tap: Option<&str>, ip: Option<&str>| {
            claim_tap(&NetworkPolicy {
                tap: tap.map(Into::into),
                host_ip: ip.map(Into::into),
                ..Default::default()
            })
        };
        assert!(claim(Some("no-such-tap"), None).unwrap_err().contains("there is no TAP"));
        assert!(claim(Some("lo"), Some("203.0.113.9")).unwrap_err().contains("leave `hostIp` out"));
        let own = format!("test-{}", fastrand::u64(..));
        let _held = claim(None, Some(&own)).unwrap();
        assert!(claim(None, Some(&own)).unwrap_err().contains("another VM"));
    }
}
