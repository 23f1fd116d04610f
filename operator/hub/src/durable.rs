//! Private files that survive a crash, and errors that name their file.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::machine;

/// What the names of unfinished files and directories start with.
pub const UNFINISHED: &str = ".tmp";

/// Puts a path in front of an error.
pub trait At<T> {
    /// The same result, its error naming `path`.
    fn at(self, path: &Path) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> io::Result<T> {
        self.map_err(Into::into)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

/// Options that create a file for its owner alone.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Creates or empties a file for its owner alone.
pub fn create(path: &Path) -> io::Result<File> {
    private().create(true).write(true).truncate(true).open(path)
}

/// Creates a directory and its parents for their owner alone.
pub fn create_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Removes what a crash has left half made or half removed, as far as it can. The caller must have the store's lock.
pub fn remove_unfinished(store: &Path) {
    let dirs = ["agendas", "resources", "runs"].into_iter().flat_map(|dir| store.join(dir).read_dir());
    for entry in
        dirs.flatten().flatten().filter(|it| it.file_name().to_string_lossy().starts_with(UNFINISHED))
    {
        _ = std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path()));
    }
}

/// Makes a file's content or a directory's entries durable.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path).and_then(|file| machine::sync(&file, path, File::sync_all)).at(path)
}

/// Replaces `path` with `value` as JSON. After a crash it holds the old value or the new one.
pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    let write = || {
        let file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(dir)?;
        let mut writer = BufWriter::new(file.as_file());
        serde_json::to_writer(&mut writer, value)?;
        writeln!(writer)?;
        machine::sync(writer.into_inner()?, path, File::sync_data)?;
        Ok::<_, io::Error>(file.persist(path)?)
    };
    write().at(path)?;
    sync(dir)
}

/// Reads what [`write_json`] wrote.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    serde_json::from_slice(&std::fs::read(path).at(path)?).at(path)
}

/// The same, or `None` if there is no such file.
pub fn read_json_if_there<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    allow_missing(read_json(path).map(Some))
}

/// Treats a missing file as success.
pub fn allow_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}
