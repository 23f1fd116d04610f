//! Reads what `docker save` and `docker export` write.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::tree::Tree;
use crate::vm::context::Context;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const MAX_JSON_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    config: PathBuf,
    layers: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Config {
    config: Option<Settings>,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(rename = "Env")]
    env: Option<Vec<String>>,
}

/// Unpacks the image in `file`, and returns its variables.
pub(super) fn unpack(mut file: File, tree: &mut Tree, scratch: &Path) -> io::Result<Vec<String>> {
    if !file.metadata()?.is_file() || is_compressed(&file)? {
        let mut plain = tempfile::tempfile_in(scratch)?;
        io::copy(&mut decompressed(file)?.take(super::tree::MAX_BYTES), &mut plain)?;
        file = plain;
    }
    let archive = Members::of(file).cannot("read it as a tar archive")?;
    let Ok(images) = archive.json::<Vec<Manifest>>("manifest.json".as_ref()) else {
        let has = |name: &str| archive.places.contains_key(Path::new(name));
        if has("oci-layout") || (has("repositories") && has("manifest.json")) {
            let message =
                "it is a saved image without a readable manifest.json; use `docker save` or `docker export`";
            return Err(io::Error::other(message));
        }
        (&archive.file).rewind()?;
        return tree.unpack(BufReader::new(&archive.file)).map(|()| Vec::new());
    };
    let [image] = &images[..] else {
        return Err(io::Error::other(format!("it holds {} images; save only one", images.len())));
    };
    for layer in &image.layers {
        tree.white_out(decompressed(archive.open(layer)?)?)?;
        tree.unpack(decompressed(archive.open(layer)?)?)?;
    }
    Ok(archive.json::<Config>(&image.config)?.config.and_then(|it| it.env).unwrap_or_default())
}

fn is_compressed(mut file: &File) -> io::Result<bool> {
    let mut start = Vec::new();
    file.take(4).read_to_end(&mut start)?;
    file.rewind()?;
    Ok(start.starts_with(GZIP) || start.starts_with(ZSTD))
}

/// An archive's manifest does not say how its layers are packed.
fn decompressed<'a>(bytes: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut bytes = BufReader::new(bytes);
    match bytes.fill_buf()? {
        start if start.starts_with(ZSTD) => {
            Err(io::Error::other("zstd is not supported; use `docker export`"))
        }
        start if start.starts_with(GZIP) => Ok(Box::new(MultiGzDecoder::new(bytes))),
        _ => Ok(Box::new(bytes)),
    }
}

/// Where each file of an archive begins, and its length.
struct Members {
    file: File,
    places: HashMap<PathBuf, (u64, u64)>,
}

impl Members {
    fn of(mut file: File) -> io::Result<Self> {
        file.rewind()?;
        let (mut places, mut links) = (HashMap::new(), Vec::new());
        for entry in tar::Archive::new(&file).entries_with_seek()? {
            let entry = entry?;
            let path = normalised(&entry.path()?);
            // A layer that an image has twice is a link the second time.
            links.extend(
                entry.link_name()?.map(|target| (normalised(&path.with_file_name(&*target)), path.clone())),
            );
            places.insert(path, (entry.raw_file_position(), entry.size()));
        }
        if places.is_empty() {
            return Err(io::Error::other("it is empty"));
        }
        for (target, link) in links {
            places.extend(places.get(&target).map(|place| (link, *place)));
        }
        Ok(Self { file, places })
    }

    fn open(&self, name: &Path) -> io::Result<impl Read> {
        let missing = || io::Error::other(format!("it lacks `{}`", name.to_string_lossy().escape_debug()));
        let &(start, len) = self.places.get(&normalised(name)).ok_or_else(missing)?;
        (&self.file).seek(SeekFrom::Start(start))?;
        Ok((&self.file).take(len))
    }

    fn json<T: DeserializeOwned>(&self, name: &Path) -> io::Result<T> {
        serde_json::from_reader(BufReader::new(self.open(name)?.take(MAX_JSON_BYTES)))
            .cannot("read the image's configuration")
    }
}

fn normalised(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => _ = plain.pop(),
            _ => {}
        }
    }
    plain
}
