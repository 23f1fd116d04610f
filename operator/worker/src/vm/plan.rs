//! Turns a target into the programs to start and what the machine is told. It touches nothing.

use std::ffi::OsString;
use std::net::IpAddr;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentflow_crds::{NetworkMode, NetworkPolicy, NonLocal, Seccomp};

use super::layout::{OWN_DIR, OWN_TAG};
use super::modules;
use super::protocol::{Address, Addressing, Mount, Network, ROOT_TAG, Setup, User};
use crate::guest::{APP_DIR, Share, installed_program, refuse_nesting};

/// The hypervisor's files, which it finds in its working directory.
pub(super) const INITRAMFS: &str = "initramfs";
const VSOCK: &str = "vsock";
/// What the kernel starts.
pub(super) const BOOT: &str = "/agentflow-boot";
/// In the runtime directory.
pub(super) const HOME: &str = "home";
const CONSOLE: &str = if cfg!(target_arch = "aarch64") { "ttyAMA0" } else { "ttyS0" };

/// What the target's paths have turned out to be.
pub(super) struct Host {
    pub user: User,
    /// Whether file servers take a chroot for their sandbox, each as root of a user namespace.
    pub is_chrooted: bool,
    pub kernel: PathBuf,
    pub initramfs: Option<PathBuf>,
    /// The file that is its memory, if it has one.
    pub memory: Option<RawFd>,
    pub root: Share,
    /// This program.
    pub own: Share,
    pub runtime: Share,
    /// The workspace, and all others.
    pub shares: Vec<Share>,
    pub files_dir: PathBuf,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub binary: String,
    pub arguments: Vec<OsString>,
    pub virtiofsd: String,
    pub servers: Vec<Server>,
    pub is_chrooted: bool,
    /// Where the hypervisor passes the guest's connection on.
    pub guest_socket: String,
    /// The user's, which follows our own.
    pub initramfs: Option<PathBuf>,
    /// The directory of this program.
    pub own: PathBuf,
    pub setup: Setup,
    pub boot_timeout: Duration,
    pub shutdown_timeout: Duration,
}

/// A virtiofsd. Its stdin is its listening socket.
#[derive(Debug)]
pub(super) struct Server {
    pub socket: String,
    /// What it serves, if the guest can write there.
    pub writable: Option<PathBuf>,
    pub arguments: Vec<OsString>,
}

impl Plan {
    /// Here and below, the error is a message for people.
    pub(super) fn new(target: &NonLocal, host: &Host) -> Result<Self, String> {
        let shares: Vec<_> = host.shares.iter().chain([&host.runtime]).cloned().collect();
        let app_dir = target.app_mount.clone().unwrap_or_else(|| APP_DIR.into());
        let app = Share { target: app_dir.clone().into(), ..host.root.clone() };
        refuse_nesting(&[&shares[..], &[app]].concat())?;
        refuse_aliases(host, &shares)?;

        let (user, port) = (user(target, host.user)?, target.guest_agent_port.unwrap_or(4050));
        let mounts: Vec<_> = shares.iter().enumerate().map(mount).collect();
        let mut servers = Vec::new();
        for (tag, share) in [(ROOT_TAG, &host.root), (OWN_TAG, &host.own)] {
            let mut unchanging = server(tag, share, host, User::ROOT);
            unchanging.arguments.push("--cache=always".into());
            servers.push(unchanging);
        }
        servers.extend(mounts.iter().zip(&shares).map(|(it, share)| server(&it.tag, share, host, user)));
        let tap = target.network_policy.as_ref().filter(|it| it.mode == Some(NetworkMode::Tap));
        let guest = ["vm".into(), "guest".into(), text(&host.runtime.target), text(&host.files_dir)];
        Ok(Self {
            binary: target.binary.clone().unwrap_or_else(|| "cloud-hypervisor".into()),
            arguments: hypervisor(target, host, &servers, tap, port),
            virtiofsd: target.virtiofsd.clone().unwrap_or_else(|| "virtiofsd".into()),
            servers,
            is_chrooted: host.is_chrooted,
            guest_socket: format!("{VSOCK}_{port}"),
            initramfs: host.initramfs.clone(),
            own: host.own.source.clone(),
            setup: Setup {
                user,
                home: text(&host.runtime.target.join(HOME)),
                mounts,
                network: tap.map(network).transpose()?,
                command: installed_program(&app_dir).into_iter().chain(guest).collect(),
                init: target.custom_init().map(Into::into),
                nss_wrapper: target.custom_nss_wrapper().map(Into::into),
                app_dir,
            },
            boot_timeout: Duration::from_secs(target.boot_timeout_seconds.unwrap_or(60).into()),
            shutdown_timeout: Duration::try_from_secs_f64(target.shutdown_timeout_seconds.unwrap_or(5.0))
                .map_err(|error| format!("`shutdownTimeoutSeconds`: {error}"))?,
        })
    }
}

pub(crate) fn cpus(target: &NonLocal) -> u64 {
    target.cpus.unwrap_or(2).into()
}

pub(crate) fn memory_mib(target: &NonLocal) -> u32 {
    target.memory_mib.unwrap_or(4096)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

/// What the guest may only read must not be within its reach by another path.
fn refuse_aliases(host: &Host, shares: &[Share]) -> Result<(), String> {
    let read_only = shares.iter().filter(|it| it.read_only).map(|it| ("the read-only share", &it.source));
    for (what, path) in [("`rootfs`", &host.root.source)].into_iter().chain(read_only) {
        let mut writable = shares.iter().filter(|it| !it.read_only).map(|it| &it.source);
        if let Some(other) = writable.find(|it| it.starts_with(path) || path.starts_with(it)) {
            return Err(format!(
                "{what} {} overlaps {}, which the guest can write; move it, or make that read-only",
                path.display(),
                other.display()
            ));
        }
    }
    Ok(())
}

fn user(target: &NonLocal, host: User) -> Result<User, String> {
    match target.user.as_deref().unwrap_or("host") {
        "host" => Ok(host),
        "root" | "" => Ok(User::ROOT),
        ids => {
            let (uid, gid) = ids.split_once(':').unwrap_or((ids, ids));
            Ok(User { uid: parsed(uid)?, gid: parsed(gid)? })
        }
    }
}

fn parsed<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("`{text}` is not valid in this target"))
}

fn mount((index, share): (usize, &Share)) -> Mount {
    let Share { inode, read_only, .. } = *share;
    Mount { tag: format!("share{index}"), target: text(&share.target), inode, read_only }
}

/// Whoever writes in the guest, the file belongs to `host`. What belongs to `host` looks like `guest`'s.
fn server(tag: &str, share: &Share, host: &Host, guest: User) -> Server {
    let (sandbox, host) =
        if host.is_chrooted { ("--sandbox=chroot", User::ROOT) } else { ("--sandbox=namespace", host.user) };
    let fixed =
        ["--fd=0", sandbox, "--seccomp=kill", "--modcaps=-mknod:-setfcap:-fsetid", "--log-level=warn"];
    let mut arguments = fixed.map(OsString::from).to_vec();
    // Root would use handles, which go stale on FUSE and need a capability that reaches past the sandbox.
    arguments.push("--inode-file-handles=never".into());
    arguments.extend(["--shared-dir".into(), share.source.clone().into()]);
    for (kind, host, guest) in [("uid", host.uid, guest.uid), ("gid", host.gid, guest.gid)] {
        arguments.push(format!("--translate-{kind}=squash-guest:0:{host}:{}", u32::MAX).into());
        arguments.push(format!("--translate-{kind}=host:{host}:{guest}:1").into());
    }
    arguments.extend(share.read_only.then(|| "--readonly".into()));
    Server { socket: tag.into(), writable: (!share.read_only).then(|| share.source.clone()), arguments }
}

fn hypervisor(
    target: &NonLocal,
    host: &Host,
    servers: &[Server],
    tap: Option<&NetworkPolicy>,
    port: u16,
) -> Vec<OsString> {
    let seccomp = match target.seccomp.unwrap_or(Seccomp::True) {
        Seccomp::True => "true",
        Seccomp::False => "false",
        Seccomp::Log => "log",
    };
    let size = format!("size={}M,shared=on", memory_mib(target));
    let zone = host.memory.map(|fd| ("--memory-zone", format!("id=ram,{size},file=/proc/self/fd/{fd}")));
    let options = [
        ("--initramfs", INITRAMFS.into()),
        ("--cmdline", command_line(target, tap.is_some(), port)),
        ("--cpus", format!("boot={}", cpus(target))),
        ("--memory", if zone.is_some() { "size=0".into() } else { size }),
        ("--vsock", format!("cid={},socket={VSOCK}", target.vsock_cid.unwrap_or(3))),
        ("--seccomp", seccomp.into()),
        ("--serial", "tty".into()),
        ("--console", "off".into()),
    ];
    let options = options.into_iter().chain(zone).chain(tap.map(|policy| ("--net", device(policy))));
    let mut arguments = vec!["--kernel".into(), host.kernel.clone().into()];
    arguments.extend(options.flat_map(|(name, value)| [name.into(), value.into()]));
    arguments.push("--fs".into());
    arguments
        .extend(servers.iter().map(|Server { socket, .. }| format!("tag={socket},socket={socket}").into()));
    arguments
}

/// The kernel hands words that it does not know to the first process, unless they come before `rdinit`.
fn command_line(target: &NonLocal, has_device: bool, port: u16) -> String {
    let program = installed_program(OWN_DIR);
    let [loader, option, libraries, _] = &program;
    let modules =
        [&modules::TO_BOOT[..], if has_device { &modules::FOR_NETWORK } else { &[] }].concat().join(",");
    let mut words = vec![format!("console={CONSOLE} quiet panic=-1 cryptomgr.notests")];
    words.extend(target.kernel_args.iter().flatten().cloned());
    words.push(format!("rdinit={loader} -- {option} {libraries} {BOOT} {modules}"));
    words.push(format!("{} vm init {port}", program.join(" ")));
    words.join(" ")
}

fn device(policy: &NetworkPolicy) -> String {
    let given =
        [("tap", &policy.tap), ("mac", &policy.mac), ("ip", &policy.host_ip), ("mask", &policy.host_mask)];
    let given = given.into_iter().filter_map(|(name, value)| Some(format!(",{name}={}", value.as_ref()?)));
    format!("num_queues={}{}", policy.num_queues.unwrap_or(2), given.collect::<String>())
}

fn network(policy: &NetworkPolicy) -> Result<Network, String> {
    let addressing = match &policy.guest_address {
        Some(address) => {
            let (ip, prefix) = address.split_once('/').map_or((&**address, None), |(ip, it)| (ip, Some(it)));
            let ip: IpAddr = parsed(ip)?;
            let prefix = prefix.map_or(Ok(if ip.is_ipv4() { 32 } else { 128 }), parsed)?;
            Addressing::Static(Address {
                ip,
                prefix,
                gateway: policy.gateway.as_deref().map(parsed).transpose()?,
            })
        }
        None if policy.dhcp == Some(true) => Addressing::Dhcp,
        None => Addressing::None,
    };
    let dns = policy.dns.iter().flatten().map(|server| parsed(server)).collect::<Result<_, _>>()?;
    Ok(Network { addressing, dns })
}

#[cfg(test)]
mod tests;
