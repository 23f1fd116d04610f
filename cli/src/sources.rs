//! Reads what a command names: a file, a directory, a Python file or stdin.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use agentflow_crds::manifest;

use crate::python;

/// Of the files that a directory stands for. A Python file runs only when it is named.
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub(crate) fn origin(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".into() } else { path.display().to_string() }
}

pub(crate) fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if is_stdin(path) || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !hidden
            && !file.is_dir()
            && file
                .extension()
                .is_some_and(|it| EXTENSIONS.iter().any(|known| it.eq_ignore_ascii_case(known)))
    });
    files.sort();
    Ok(files)
}

pub(crate) fn bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // One byte more, so that the reader sees that the limit is passed.
    source.take(manifest::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    if is_stdin(path) { bounded(io::stdin()) } else { bounded(File::open(path)?) }
}

/// A file's manifests, and the directory that their paths start from.
pub(crate) fn read(path: &Path) -> io::Result<(Vec<u8>, PathBuf)> {
    let bytes = if python::is_script(path) { python::output_of(path) } else { bytes(path) }?;
    // A pipe, such as /dev/stdin or `<(...)`, lies nowhere.
    let file = Some(path).filter(|path| !is_stdin(path) && !path.starts_with("/dev") && path.is_file());
    let dir = file.map(fs::canonicalize).transpose()?.and_then(|file| file.parent().map(PathBuf::from));
    Ok((bytes, dir.unwrap_or_else(|| ".".into())))
}
