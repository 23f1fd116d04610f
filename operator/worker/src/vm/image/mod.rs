//! Turns a container image into what a VM boots from.

mod archive;
#[cfg(test)]
mod tests;
mod tree;

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use self::tree::Tree;
use super::context::Context;
use super::initramfs::Initramfs;
use super::modules;
use super::protocol::IMAGE_ENVIRONMENT;

/// What `agentflow rootfs` is asked for.
#[derive(Debug)]
pub struct Conversion {
    /// An archive of `docker save` or `docker export`, or else the name of an image that `engine` has.
    pub image: PathBuf,
    /// The client program that saves a named image.
    pub engine: String,
    /// One kernel's modules, as in `/lib/modules/RELEASE`. By default they are the image's, if it has any.
    pub modules: Option<PathBuf>,
    /// A directory that is empty or does not exist.
    pub output: PathBuf,
}

impl Conversion {
    /// Makes everything or nothing. Returns each field of a target that it has made a file for, with that file.
    pub fn run(&self) -> io::Result<Vec<(&'static str, PathBuf)>> {
        let output = std::path::absolute(&self.output)?;
        if fs::read_dir(&output).map_or(output.exists(), |mut entries| entries.next().is_some()) {
            return Err(io::Error::other(format!("{} is not empty; name a new directory", output.display())));
        }
        let parent = output.parent().unwrap_or(&output);
        let partial = fs::create_dir_all(parent)
            .and_then(|()| tempfile::tempdir_in(parent))
            .cannot(format_args!("write in {}", parent.display()))?;
        let dir = partial.path().join("made");
        fs::create_dir(&dir)?;
        let mut tree = Tree::create(&dir.join("rootfs"))?;
        let variables = archive::unpack(self.archive(partial.path())?, &mut tree, partial.path())
            .cannot(format_args!("unpack {}", self.image.display()))?;
        let environment = tree.place(IMAGE_ENVIRONMENT.as_ref())?;
        tree::remove(&environment)?;
        fs::write(environment, serde_json::to_vec(&variables)?)?;
        self.add_kernel(&tree, &dir)?;
        fs::rename(&dir, &output).cannot(format_args!("create {}", output.display()))?;
        let made = ["kernel", "initramfs", "rootfs"].map(|field| (field, output.join(field)));
        Ok(made.into_iter().filter(|(_, path)| path.exists()).collect())
    }

    fn archive(&self, scratch: &Path) -> io::Result<File> {
        if self.image.exists() && !self.image.is_dir() {
            return File::open(&self.image).cannot(format_args!("open {}", self.image.display()));
        }
        let (file, mut save) = (tempfile::tempfile_in(scratch)?, Command::new(&self.engine));
        save.args(["save", "--"]).arg(&self.image).stdin(Stdio::null()).stdout(file.try_clone()?);
        let cause = match save.output() {
            Ok(saved) if saved.status.success() => return Ok(file),
            Ok(saved) => String::from_utf8_lossy(&saved.stderr).trim().into(),
            Err(error) => error.to_string(),
        };
        let (image, engine) = (self.image.display(), &self.engine);
        Err(io::Error::other(format!("there is no file {image}, and `{engine} save` failed: {cause}")))
    }

    fn add_kernel(&self, tree: &Tree, dir: &Path) -> io::Result<()> {
        if let Some(given) = &self.modules {
            let given = given.canonicalize().cannot(format_args!("open {}", given.display()))?;
            let release = given.file_name().unwrap_or_default().to_string_lossy();
            return pack_modules(&release, |file| Ok(given.join(file)), dir);
        }
        let Some(release) = release_in(tree)? else { return Ok(()) };
        let in_image = |file: &str| tree.resolve(format!("{}/{release}/{file}", modules::DIR));
        pack_modules(&release, in_image, dir)?;
        match tree.resolve(format!("/boot/vmlinuz-{release}")).or_else(|_| in_image("vmlinuz")) {
            Ok(kernel) => fs::copy(kernel, dir.join("kernel")).map(drop).cannot("copy the image's kernel"),
            Err(_) => Ok(()),
        }
    }
}

/// Of the kernel that the image has modules for.
fn release_in(tree: &Tree) -> io::Result<Option<String>> {
    let entries = tree.resolve(modules::DIR).and_then(fs::read_dir).into_iter().flatten().flatten();
    let mut releases: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    releases.retain(|it| tree.resolve(format!("{}/{it}/{}", modules::DIR, modules::INDEX)).is_ok());
    if releases.len() > 1 {
        return Err(io::Error::other("the image has several kernels; give one's modules with `--modules`"));
    }
    Ok(releases.pop())
}

fn pack_modules(release: &str, find: impl Fn(&str) -> io::Result<PathBuf>, dir: &Path) -> io::Result<()> {
    let index = find(modules::INDEX)
        .and_then(fs::read_to_string)
        .cannot(format_args!("read {release}/{}, which `depmod` makes", modules::INDEX))?;
    let mut initramfs = Initramfs::new(BufWriter::new(File::create(dir.join("initramfs"))?));
    let names = [&modules::TO_BOOT[..], &modules::FOR_NETWORK].concat();
    for file in modules::files(&index, &names).into_iter().chain([modules::INDEX]) {
        let from = find(file).cannot(format_args!("find {}", file.escape_debug()))?;
        initramfs.copy(&from, &Path::new(modules::DIR).join(release).join(file))?;
    }
    initramfs.finish().map(drop)
}
