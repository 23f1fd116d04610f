//! Finds a program as starting it would.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

/// The file that a process in `dir` would start as `program`.
pub fn find_program(program: &str, search_path: &OsStr, dir: &Path) -> Option<PathBuf> {
    let places = std::env::split_paths(if program.contains('/') { OsStr::new("") } else { search_path });
    let mut paths = places.map(|place| dir.join(place).join(program));
    paths.find(|path| access(path, Access::EXEC_OK).is_ok() && path.is_file())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_a_file_that_can_be_run_is_found() {
        let dir = tempfile::tempdir().unwrap();
        for place in ["directory/tool", "plain", "bin"] {
            fs::create_dir_all(dir.path().join(place)).unwrap();
        }
        for (file, mode) in [("plain/tool", 0o644), ("bin/tool", 0o755)] {
            fs::write(dir.path().join(file), "").unwrap();
            fs::set_permissions(dir.path().join(file), fs::Permissions::from_mode(mode)).unwrap();
        }
        let find = |program, path: &str| find_program(program, path.as_ref(), dir.path());
        assert_eq!(find("tool", "/absent:directory:plain:bin"), Some(dir.path().join("bin/tool")));
        assert_eq!((find("tool", "directory:plain"), find("./tool", "bin")), (None, None));
    }
}
