//! What runs inside a worker's Pod.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io};

use agentflow_aws::{Account, Site, Variables};
use agentflow_controllers::blocking;
use agentflow_hub::durable::{self, At};
use agentflow_worker::{Config, Dial, Pod, TOKEN_VARIABLE};
use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use rustix::net::sockopt;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::identity;

pub(crate) const WORKSPACE_DIR: &str = "/workspace";
pub(crate) const CREDENTIALS_DIR: &str = "/agentflow-git";
pub(crate) const CONFIG_MAP_DIR: &str = "/agentflow-files";
/// A volume for our own files.
pub(crate) const OWN_DIR: &str = "/agentflow";
pub(crate) const SCRATCH_DIR: &str = "/agentflow/scratch";
pub(crate) const CERTIFICATE_VARIABLE: &str = "AGENTFLOW_HUB_CERTIFICATE";
/// Starts what [`install`] has copied, whatever C library the image has.
pub(crate) const INSTALLED_PROGRAM: [&str; 4] = [LOADER, "--library-path", LIB_DIR, PROGRAM];

/// Starts a keeper's termination message, if that is about its machines.
pub(crate) const MACHINES_REPORT: &str = agentflow_hub::Ending::UNENDED;

const LIB_DIR: &str = "/agentflow/lib";
const LOADER: &str = "/agentflow/lib/agentflow-loader";
const PROGRAM: &str = "/agentflow/lib/agentflow";
/// Goes last on `PATH`.
const BIN_DIR: &str = "/agentflow/bin";
/// Below the volume's root, which belongs to root, and which git would therefore distrust.
const CHECKOUT_DIR: &str = "/workspace/repo";
const COMMIT_FILE: &str = "/agentflow/commit";
const TERMINATION_LOG: &str = "/dev/termination-log";
const UNPACKED_FILE: &str = "/agentflow/unpacked";

const DIAL_PATIENCE: Duration = Duration::from_secs(3);
/// A peer that has not answered for this long is gone.
const SILENCE: Duration = Duration::from_secs(15);

/// Copies this program with its loader and libraries, and a bash and a git for images that have none.
pub fn install() -> Result<()> {
    agentflow_worker::install_program(OWN_DIR.as_ref())?;
    Ok(agentflow_worker::install_git(OWN_DIR.as_ref())?)
}

/// Checks the workspace out, and leaves its commit for the worker.
pub fn checkout(url: &str, reference: Option<&str>) -> Result<()> {
    let credentials = Some(Path::new(CREDENTIALS_DIR)).filter(|dir| dir.exists());
    let commit = agentflow_worker::checkout(url, reference, credentials, CHECKOUT_DIR.as_ref())
        .map_err(|why| anyhow!(why))?;
    Ok(fs::write(COMMIT_FILE, commit)?)
}

/// Asks a repository, and leaves the answer where the kubelet shows it.
pub fn ask(url: String, reference: Option<String>, question: &agentflow_crds::GitQuestion) -> Result<()> {
    let keys =
        Some(Path::new(CREDENTIALS_DIR)).filter(|dir| dir.exists()).map(agentflow_worker::mounted_keys);
    let source = agentflow_crds::GitSource { url, reference, secret_ref: None };
    let answer =
        agentflow_worker::ask_git(&source, question, env::vars_os().collect(), keys.transpose()?.as_ref());
    Ok(fs::write(TERMINATION_LOG, answer.map_err(|why| anyhow!(why))?)?)
}

/// Makes the workspace from a ConfigMap's keys, unless an earlier worker has. A mount has only links, and is read-only.
pub fn unpack() -> Result<()> {
    let (dir, partial) = (Path::new(CHECKOUT_DIR), Path::new(CHECKOUT_DIR).with_extension("partial"));
    if !dir.exists() {
        durable::allow_missing(fs::remove_dir_all(&partial))?;
        fs::create_dir(&partial).at(&partial)?;
        for entry in fs::read_dir(CONFIG_MAP_DIR)? {
            let entry = entry?;
            // The kubelet's own entries start as no key can.
            if !entry.file_name().as_bytes().starts_with(b"..") {
                fs::write(partial.join(entry.file_name()), fs::read(entry.path())?).at(&partial)?;
            }
        }
        fs::rename(&partial, dir).at(dir)?;
    }
    Ok(fs::write(UNPACKED_FILE, "")?)
}

/// Removes from AWS the machines whose names start with `prefix`, and says so where the kubelet shows it.
pub async fn sweep(site: &Site, prefix: &str) -> Result<()> {
    let account = Account::open(&Variables::with_secret(&BTreeMap::new()), &site.region).await?;
    let report = Mutex::new("removed".to_owned());
    let unsaved = |error: &_| *report.lock() = format!("{MACHINES_REPORT}cannot save {prefix}*: {error}");
    account.sweep(site, prefix, &unsaved).await?;
    Ok(fs::write(TERMINATION_LOG, report.into_inner())?)
}

/// The first process of the Pod of the worker `id`. When it leaves, the kernel ends all others.
///
/// Its success tells the operator that no machine is left.
pub async fn run_keeper(id: String) -> Result<()> {
    let (kept, scratch) = (keep_worker().await, Path::new(SCRATCH_DIR));
    if agentflow_worker::has_machines(&id, scratch) {
        let id = id.clone();
        blocking(move || {
            agentflow_worker::kill_descendants();
            agentflow_worker::remove_machines_of(&id, scratch);
        })
        .await;
    }
    kept?;
    if let Some(faults) = agentflow_worker::machine_faults(scratch, |_| true) {
        fs::write(TERMINATION_LOG, format!("{MACHINES_REPORT}{faults}"))?;
    }
    ensure!(!agentflow_worker::has_machines(&id, scratch), "something is left on AWS");
    Ok(())
}

async fn keep_worker() -> Result<()> {
    // Nodes run as the same user, and could otherwise read the token from this environment.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let mut terminated = signal(SignalKind::terminate())?;
    // This has the loader's arguments too.
    let line = fs::read("/proc/self/cmdline")?;
    let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|byte| *byte == 0);
    let mut words = words.map(|word| OsStr::from_bytes(if word == b"keeper" { b"worker" } else { word }));
    let mut worker = Command::new(words.next().context("there is no command line")?);
    let path = env::var("PATH").unwrap_or_else(|_| "/usr/local/bin:/usr/bin:/bin".into());
    worker.args(words).env("PATH", format!("{path}:{BIN_DIR}"));
    tokio::select! {
        _ = terminated.recv() => Ok(()),
        status = blocking(move || agentflow_worker::keep(&mut worker)) => {
            let status = status?;
            ensure!(status.success(), "the worker ended with {status}");
            Ok(())
        }
    }
}

/// Works for the hub at `address`, or at `host` if its Service has been made anew.
pub async fn run_worker(
    id: String,
    address: SocketAddr,
    host: String,
    ephemeral_workspace: bool,
    pod: Option<Pod>,
) -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let variable = |name| env::var(name).with_context(|| format!("{name} is not set"));
    let (tls, name) = identity::connector(&variable(CERTIFICATE_VARIABLE)?)?;
    let commit = fs::read_to_string(COMMIT_FILE).ok();
    let is_filled = commit.is_some() || Path::new(UNPACKED_FILE).exists();
    env::set_current_dir(if is_filled { CHECKOUT_DIR } else { WORKSPACE_DIR })?;
    durable::create_dir(SCRATCH_DIR.as_ref())?;
    let config = Config {
        id,
        scratch: SCRATCH_DIR.into(),
        private_dir: Some(SCRATCH_DIR.into()),
        token: Some(variable(TOKEN_VARIABLE)?),
        commit,
        ephemeral_workspace,
        installation: host.clone(),
        pod,
    };
    Ok(agentflow_worker::serve(config, Hub { address, host, tls, name, dials: Cell::new(0) }).await?)
}

struct Hub {
    address: SocketAddr,
    host: String,
    dials: Cell<u32>,
    tls: TlsConnector,
    name: ServerName<'static>,
}

impl Dial for Hub {
    type Io = TlsStream<TcpStream>;

    async fn dial(&self) -> io::Result<Option<Self::Io>> {
        let connect = async {
            // Mostly by address, which needs no DNS.
            let by_name = self.dials.replace(self.dials.get().wrapping_add(1)) % 4 == 3;
            let stream = if by_name {
                TcpStream::connect((self.host.as_str(), self.address.port())).await?
            } else {
                TcpStream::connect(self.address).await?
            };
            tune(&stream);
            self.tls.connect(self.name.clone(), stream).await
        };
        Ok(tokio::time::timeout(DIAL_PATIENCE, connect).await.ok().and_then(Result::ok))
    }
}

/// Sends small frames at once, and notices a peer whose machine has gone.
pub(crate) fn tune(stream: &TcpStream) {
    _ = stream.set_nodelay(true);
    _ = sockopt::set_socket_keepalive(stream, true);
    _ = sockopt::set_tcp_keepidle(stream, SILENCE / 3);
    _ = sockopt::set_tcp_keepintvl(stream, SILENCE / 3);
    _ = sockopt::set_tcp_keepcnt(stream, 2);
}
