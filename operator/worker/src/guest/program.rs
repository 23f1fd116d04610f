//! This program with its own loader and libraries, so that it runs whatever C library an image has.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;

const LOADER: &str = "lib/agentflow-loader";
const PROGRAM: &str = "lib/agentflow";
const BASH: &str = "bin/bash";
const GIT: &str = "/usr/bin/git";

/// The words that start what [`install_program`] has made, where that directory appears as `dir`.
pub(crate) fn installed_program(dir: &str) -> [String; 4] {
    [format!("{dir}/{LOADER}"), "--library-path".into(), format!("{dir}/lib"), format!("{dir}/{PROGRAM}")]
}

/// Puts this program, its loader and its libraries in `dir/lib`, and any static bash in `dir/bin`.
pub fn install_program(dir: &Path) -> io::Result<()> {
    place(dir, |from, to| fs::copy(from, to).map(drop))
}

/// Adds this machine's git to what [`install_program`] has made, as private copies need one in any image.
pub fn install_git(dir: &Path) -> io::Result<()> {
    if !Path::new(GIT).exists() {
        return Ok(());
    }
    let listed = Command::new(dir.join(LOADER)).args(["--list", GIT]).output()?.stdout;
    let listed = String::from_utf8_lossy(&listed);
    let libraries = listed.lines().filter_map(|line| line.split_once(" => ")?.1.split(' ').next());
    for from in libraries.chain([GIT]).map(Path::new) {
        let to = dir.join("lib").join(from.file_name().unwrap_or_default());
        if !to.exists() {
            fs::copy(from, to)?;
        }
    }
    let (script, dir) = (dir.join("bin/git"), dir.display());
    fs::write(
        &script,
        format!("#!{dir}/{BASH}\nexec {dir}/{LOADER} --library-path {dir}/lib {dir}/lib/git \"$@\"\n"),
    )?;
    fs::set_permissions(script, Permissions::from_mode(0o755))
}

/// Does as [`install_program`] does, once for each worker, to be shared read-only. The error is a message for people.
pub(crate) async fn shared_program(scratch: &Path) -> Result<PathBuf, String> {
    static PLACING: Mutex<()> = Mutex::new(());
    let dir = scratch.join(format!("program.{}", std::process::id()));
    let share = move || {
        let _alone = PLACING.lock();
        if !dir.exists() {
            let partial = tempfile::tempdir_in(dir.parent().unwrap_or(&dir))?;
            place(partial.path(), link_or_copy)?;
            fs::rename(partial.path(), &dir)?;
        }
        io::Result::Ok(dir)
    };
    let shared = tokio::task::spawn_blocking(share).await.unwrap_or_else(|error| Err(error.into()));
    shared.map_err(|error| format!("cannot share this program with a guest: {error}"))
}

/// A guest may be any user.
fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    let is_public = from.metadata()?.permissions().mode() & 0o555 == 0o555;
    if is_public && fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    fs::copy(from, to).and_then(|_| fs::set_permissions(to, Permissions::from_mode(0o755)))
}

fn place(dir: &Path, put: fn(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
    for part in ["lib", "bin"].map(|name| dir.join(name)) {
        fs::create_dir_all(&part)?;
        fs::set_permissions(&part, Permissions::from_mode(0o755))?;
    }
    // In a Pod it is a volume, and not ours.
    _ = fs::set_permissions(dir, Permissions::from_mode(dir.metadata()?.permissions().mode() | 0o755));
    own_files()?.iter().try_for_each(|(from, name)| {
        put(from, &dir.join(name))
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", from.display())))
    })
}

/// Where this program is, if it is an installed copy. What the kernel started is then the loader.
pub(crate) fn installed_dir() -> Option<PathBuf> {
    let started = std::env::current_exe().ok().filter(|started| started.ends_with(LOADER))?;
    started.ancestors().nth(2).map(Into::into)
}

/// Each file, with the name that it gets.
pub(crate) fn own_files() -> io::Result<BTreeSet<(PathBuf, PathBuf)>> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let mapped = maps.lines().filter_map(|line| line.find('/').map(|start| &line[start..]));
    let mut files = BTreeSet::new();
    // An upgrade may have replaced a file since.
    for path in mapped.map(|path| Path::new(path.trim_end_matches(" (deleted)"))) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("ld-") || path.ends_with(LOADER) {
            files.insert((path.into(), LOADER.into()));
        } else if name.contains(".so") {
            files.insert((path.into(), Path::new("lib").join(&*name)));
        }
    }
    let (started, installed) = (std::env::current_exe()?, installed_dir());
    let installed = installed.as_deref();
    let present = if started.exists() { started.as_path() } else { "/proc/self/exe".as_ref() };
    files.insert((installed.map_or_else(|| present.into(), |dir| dir.join(PROGRAM)), PROGRAM.into()));
    let bashes = ["/usr/bin/bash-static", "/bin/bash-static"].map(PathBuf::from);
    let bash = installed.map(|dir| dir.join(BASH)).into_iter().chain(bashes).find(|path| path.exists());
    files.extend(bash.map(|bash| (bash, BASH.into())));
    Ok(files)
}
