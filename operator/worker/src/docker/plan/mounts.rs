//! What is mounted in a container.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use agentflow_crds::NonLocal;
use bollard::models::{Mount, MountType};
use tempfile::TempDir;

use crate::attempt::Attempt;
use crate::docker::DockerAccess;
use crate::docker::engine::{USUAL_SOCKET, known_sockets};
use crate::guest::{APP_DIR, Share, refuse_nesting, shared_program};
use crate::host::Cover;
use crate::local;

/// In the runtime directory.
pub(super) const HOME: &str = "home";
/// In the home.
pub(super) const CODEX_HOME: &str = ".codex";

pub(super) struct Mounts {
    pub(super) workspace: Share,
    pub(super) runtime: Share,
    pub(super) app_dir: String,
    /// The user's login files, which appear in the home.
    pub(super) logins: Vec<Share>,
    /// The group that may use the daemon's socket, if that is shared.
    pub(super) daemon_group: Option<u32>,
    /// The user's own, which outlast the container, if it can write there.
    pub(super) writable: Vec<Share>,
    shares: Vec<Share>,
    /// Paths of the engine's machine, which this worker cannot see.
    unseen: Vec<agentflow_crds::Mount>,
    app: Share,
    /// Holds the runtime directory.
    pub(super) private_dir: TempDir,
}

impl Mounts {
    pub(super) async fn new(
        attempt: &Attempt,
        target: &NonLocal,
        name: &str,
        socket: &Path,
    ) -> Result<Self, String> {
        let workspace = attempt.workspace_share(target)?;
        let is_unseen =
            |it: &agentflow_crds::Mount| attempt.docker.host_paths.is_some() && it.source.starts_with('/');
        let (unseen, seen): (Vec<_>, Vec<_>) = target.mounts.iter().flatten().cloned().partition(is_unseen);
        let mut shares = vec![workspace.clone()];
        for mount in &seen {
            shares.push(attempt.mount_share(mount, false, &workspace)?);
        }
        let writable = shares.iter().filter(|share| !share.read_only).cloned().collect();
        let daemon = daemon(target, socket, &shares)?;
        let daemon_group = daemon.as_ref().and_then(|it| Some(it.source.metadata().ok()?.gid()));

        let dir = runtime_dir(&attempt.scratch, name)?;
        let inside = target.runtime_mount.as_deref().unwrap_or("/agentflow-runtime");
        let runtime = Share::of(&dir.path().join("runtime"), inside, false)?;
        let app_dir = target.app_mount.clone().unwrap_or_else(|| APP_DIR.into());
        let app = Share::of(&shared_program(&attempt.scratch).await?, &app_dir, true)?;
        shares.extend([runtime.clone(), app.clone()].into_iter().chain(daemon).chain(attempt.files_share()?));
        shares.extend(attempt.history_share()?);
        refuse_nesting(&shares)?;
        for share in shares.clone().into_iter().filter(|share| !share.read_only) {
            for Cover { path, read_only } in attempt.covers_in(&share.source) {
                let target = share.target.join(path.strip_prefix(&share.source).unwrap_or(&path));
                shares.push(Share::of(&path, target, read_only)?);
            }
        }
        shares.extend(read_only_submounts(&shares));
        let logins = logins(&attempt.login_files(target), &runtime)?;
        Ok(Self {
            workspace,
            runtime,
            app_dir,
            logins,
            daemon_group,
            writable,
            shares,
            unseen,
            app,
            private_dir: dir,
        })
    }

    pub(super) fn inodes(&self) -> Vec<(PathBuf, u64)> {
        self.shares.iter().map(|share| (share.target.clone(), share.inode)).collect()
    }

    pub(super) fn binds(&self, access: &DockerAccess) -> Result<Vec<Mount>, String> {
        let seen = self.shares.iter().chain(&self.logins);
        let unseen = self
            .unseen
            .iter()
            .map(|it| bind(it.source.clone(), it.target.as_ref(), it.read_only == Some(true)));
        seen.map(|it| bind_share(it, access)).chain(unseen.map(Ok)).collect()
    }

    /// Only `shares` and this program.
    pub(super) fn binds_of(&self, shares: &[Share], access: &DockerAccess) -> Result<Vec<Mount>, String> {
        shares.iter().chain([&self.app]).map(|it| bind_share(it, access)).collect()
    }
}

fn bind_share(share: &Share, access: &DockerAccess) -> Result<Mount, String> {
    Ok(bind(on_host(share, access)?, &share.target, share.read_only))
}

fn bind(source: String, target: &Path, read_only: bool) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(source),
        target: Some(target.to_string_lossy().into()),
        read_only: Some(read_only),
        ..Default::default()
    }
}

/// Before version 25, the engine leaves what is mounted below a read-only bind writable.
fn read_only_submounts(shares: &[Share]) -> Vec<Share> {
    let table = fs::read("/proc/self/mounts").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let unescape =
        |word: &str| escapes.iter().fold(word.to_owned(), |word, (from, to)| word.replace(from, to));
    let mut found = BTreeMap::new();
    for point in table.lines().filter_map(|line| line.split(' ').nth(1)).map(unescape).map(PathBuf::from) {
        for share in shares.iter().filter(|share| share.read_only) {
            let Ok(target) = point.strip_prefix(&share.source).map(|rest| share.target.join(rest)) else {
                continue;
            };
            // A later mount may hide it.
            let inner = Share::of(&point, &target, true).ok().filter(|it| it.source == point);
            found
                .extend(inner.filter(|_| shares.iter().all(|it| it.target != target)).map(|it| (target, it)));
        }
    }
    found.into_values().collect()
}

/// The path that the engine knows a share's source by.
pub(super) fn on_host(share: &Share, access: &DockerAccess) -> Result<String, String> {
    let mapped = |(own, host): &(PathBuf, PathBuf)| Some(host.join(share.source.strip_prefix(own).ok()?));
    let path = match &access.host_paths {
        Some(paths) => paths.iter().find_map(mapped).map(|path| path.components().collect()),
        None => Some(share.source.clone()),
    };
    let path: PathBuf = path.ok_or_else(|| format!("the engine cannot see {}", share.source.display()))?;
    path.into_os_string().into_string().map_err(|path| format!("{} is not UTF-8 text", path.display()))
}

/// The socket if it is asked for. Otherwise no share may hold it.
fn daemon(target: &NonLocal, active: &Path, shares: &[Share]) -> Result<Option<Share>, String> {
    if target.mount_docker_daemon == Some(true) {
        let path = target.docker_daemon_socket.as_deref().map_or_else(|| active.into(), local::expand_home);
        let share = Share::of(&path, USUAL_SOCKET, false)?;
        let is_socket = share.source.metadata().is_ok_and(|it| it.file_type().is_socket());
        return if is_socket { Ok(Some(share)) } else { Err(format!("{} is not a socket", path.display())) };
    }
    let sockets: Vec<_> = known_sockets().chain(fs::canonicalize(active)).collect();
    match shares.iter().find(|share| sockets.iter().any(|socket| socket.starts_with(&share.source))) {
        Some(share) => Err(format!(
            "sharing {} would expose Docker's socket, which needs `mountDockerDaemon: true`",
            share.source.display()
        )),
        None => Ok(None),
    }
}

/// Any user of the container can write in it. Its parent keeps this machine's users out.
fn runtime_dir(scratch: &Path, name: &str) -> Result<TempDir, String> {
    let create = || {
        let parent = tempfile::Builder::new()
            .prefix(name)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(scratch)?;
        let runtime = parent.path().join("runtime");
        open_dir(&runtime).and_then(|()| open_dir(&runtime.join(HOME))).map(|()| parent)
    };
    create().map_err(|error| format!("cannot write in {}: {error}", scratch.display()))
}

fn open_dir(dir: &Path) -> std::io::Result<()> {
    fs::create_dir(dir).and_then(|()| fs::set_permissions(dir, Permissions::from_mode(0o777)))
}

fn logins(files: &[PathBuf], runtime: &Share) -> Result<Vec<Share>, String> {
    let dir = Path::new(HOME).join(CODEX_HOME);
    if !files.is_empty() {
        // The engine would make it, as root's.
        open_dir(&runtime.source.join(&dir))
            .map_err(|error| format!("cannot make a home for Codex: {error}"))?;
    }
    let inside = |file: &Path| runtime.target.join(&dir).join(file.file_name().unwrap_or_default());
    files.iter().map(|file| Share::of(file, inside(file), true)).collect()
}
