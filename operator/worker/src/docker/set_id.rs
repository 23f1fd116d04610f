//! Takes away what a container has left in its mounts with which others on this machine could become its users.
//!
//! A filter like a VM's would also stop package managers, which set these bits in the container's own files.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::{fremovexattr, lgetxattr};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

const SET_ID: u32 = libc::S_ISUID | libc::S_ISGID;
const CAPABILITIES: &str = "security.capability";

/// Directories in which a container of another user's can write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exposure {
    /// Or single files.
    pub dirs: Vec<PathBuf>,
    /// The second at which it began. No process can set a file's change time back.
    pub since: i64,
}

impl Exposure {
    pub(super) fn from_now(dirs: Vec<PathBuf>) -> Self {
        // The clock that stamps files lags a little.
        Self { dirs, since: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed() - 1 }
    }

    /// Clears the set-id bits and capabilities of the files that have changed since. False if that takes more rights.
    pub fn disarm(&self) -> bool {
        let visit = |entry: walkdir::Result<walkdir::DirEntry>| match entry {
            Ok(entry) if entry.file_type().is_file() => self.disarm_file(entry.path()).is_ok(),
            Ok(_) => true,
            // The container's user may have closed it.
            Err(error) => error.path().is_none_or(|dir| !dir.metadata().is_ok_and(|it| self.covers(&it))),
        };
        self.dirs.iter().flat_map(WalkDir::new).map(visit).filter(|is_done| !is_done).count() == 0
    }

    fn covers(&self, file: &Metadata) -> bool {
        file.ctime() >= self.since
    }

    fn disarm_file(&self, path: &Path) -> io::Result<()> {
        let has_capabilities = || lgetxattr(path, CAPABILITIES, &mut [0_u8; 0][..]).is_ok();
        match path.symlink_metadata() {
            Ok(it) if self.covers(&it) && (it.mode() & SET_ID != 0 || has_capabilities()) => {}
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => return Ok(()),
        }
        // Another node may have put something else there meanwhile.
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        let opened = file.metadata()?;
        if opened.is_file() && self.covers(&opened) {
            tracing::warn!(path = %path.display(), "clearing set-id bits in a container's mount");
            file.set_permissions(Permissions::from_mode(opened.mode() & !SET_ID))?;
            if has_capabilities() {
                fremovexattr(&file, CAPABILITIES)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_files_that_have_changed_in_the_directory_lose_their_bits() {
        let [dir, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let exposure = Exposure::from_now(vec![dir.path().into()]);
        let paths = [dir.path().join("sub"), dir.path().join("sub/file"), other.path().join("file")];
        fs::create_dir(&paths[0]).unwrap();
        std::os::unix::fs::symlink(other.path(), dir.path().join("link")).unwrap();
        for path in &paths {
            _ = fs::write(path, "");
            fs::set_permissions(path, Permissions::from_mode(0o6755)).unwrap();
        }
        let modes = || paths.each_ref().map(|path| path.metadata().unwrap().mode() & 0o7777);
        assert!(Exposure { since: i64::MAX, ..exposure.clone() }.disarm());
        assert_eq!(modes(), [0o6755; 3]);
        assert!(exposure.disarm());
        assert_eq!(modes(), [0o6755, 0o755, 0o6755]);
    }
}
