use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;
use tar::EntryType::{self, Char, Directory, Link, Regular, Symlink};
use tempfile::TempDir;

use super::Conversion;

/// Each entry has a kind, a name, and its content or target. Names are written as they are.
fn tar(entries: &[(EntryType, &str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, data) in entries {
        let mut header = tar::Header::new_gnu();
        let (content, target) = if kind == Regular { (data, &[][..]) } else { (&[][..], data) };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target);
        header.set_entry_type(kind);
        header.set_mode(if kind == Directory { 0 } else { 0o6777 });
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn saved(lower: &[u8], upper: &[u8]) -> Vec<u8> {
    let manifest = json!([{"Config": "c.json", "Layers": ["a/layer.tar", "b/layer.tar"]}]).to_string();
    tar(&[
        (Regular, "blob", &gzip(upper)),
        (Symlink, "b/layer.tar", b"../blob"),
        (Regular, "a/layer.tar", lower),
        (Regular, "c.json", br#"{"config": {"Env": ["A=b"]}}"#),
        (Regular, "./manifest.json", manifest.as_bytes()),
    ])
}

struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn convert(&self, archive: &[u8]) -> io::Result<Vec<&'static str>> {
        let (image, output) = (self.path("image"), self.path("out"));
        fs::write(&image, archive).unwrap();
        let made = Conversion { image, output, engine: "false".into(), modules: None }.run()?;
        Ok(made.into_iter().map(|(field, _)| field).collect())
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path("out/rootfs").join(name)).ok()
    }
}

#[test]
fn layers_add_replace_and_delete() {
    let lower = tar(&[
        (Directory, "usr/bin/", b""),
        (Symlink, "bin", b"/usr/bin"),
        (Regular, "gone", b"x"),
        (Regular, "opaque/old", b"x"),
        (Regular, "becomes/file", b"x"),
        (Symlink, "was-link", b"usr"),
    ]);
    let upper = tar(&[
        (Regular, "bin/tool", b"tool"),
        (Link, "twin", b"bin/tool"),
        (Regular, ".wh.gone", b""),
        (Regular, "opaque/new", b"new"),
        (Regular, "opaque/.wh..wh..opq", b""),
        (Regular, "becomes", b"file"),
        (Directory, "was-link", b""),
        (Regular, "was-link/.wh..wh..opq", b""),
        (Char, "device", b""),
    ]);
    let bench = Bench::new();
    assert_eq!(bench.convert(&saved(&lower, &upper)).unwrap(), ["rootfs"]);
    for (name, text) in
        [("usr/bin/tool", "tool"), ("twin", "tool"), ("opaque/new", "new"), ("becomes", "file")]
    {
        assert_eq!(bench.read(name).as_deref(), Some(text), "{name}");
    }
    for name in ["gone", ".wh.gone", "opaque/old", "device"] {
        assert!(!bench.path("out/rootfs").join(name).exists(), "{name}");
    }
    assert_eq!(bench.read(".agentflow-environment.json").unwrap(), r#"["A=b"]"#);
    assert_eq!(fs::metadata(bench.path("out/rootfs/twin")).unwrap().permissions().mode(), 0o100_755);
    assert!(bench.convert(&lower).unwrap_err().to_string().contains("is not empty"));
}

#[test]
fn an_image_with_a_kernel_gives_it_and_its_modules() {
    let export = tar(&[
        (Symlink, "lib", b"/usr/lib"),
        (Regular, "usr/lib/modules/6.1/modules.dep", b"virtiofs.ko: fuse.ko\nsound.ko:\n"),
        (Regular, "lib/modules/6.1/virtiofs.ko", b"1"),
        (Regular, "lib/modules/6.1/fuse.ko", b"2"),
        (Regular, "boot/vmlinuz-6.1", b"kernel"),
    ]);
    let bench = Bench::new();
    assert_eq!(bench.convert(&gzip(&export)).unwrap(), ["kernel", "initramfs", "rootfs"]);
    let (mut file, mut names) = (fs::File::open(bench.path("out/initramfs")).unwrap(), Vec::new());
    while let Ok(entry) = cpio::NewcReader::new(&mut file) {
        names.push(entry.entry().name().replace("lib/modules", ""));
        entry.finish().unwrap();
    }
    assert_eq!(
        names,
        ["lib", "", "/6.1", "/6.1/fuse.ko", "/6.1/virtiofs.ko", "/6.1/modules.dep", "TRAILER!!!"]
    );
}

#[test]
fn no_archive_reaches_outside() {
    let bench = Bench::new();
    fs::create_dir(bench.path("outside")).unwrap();
    fs::write(bench.path("outside/file"), "mine").unwrap();
    let (dir, file) =
        (bench.path("outside").display().to_string(), bench.path("outside/file").display().to_string());
    let links = tar(&[
        (Symlink, "dir", dir.as_bytes()),
        (Symlink, "up", b"../../../outside"),
        (Symlink, "file", file.as_bytes()),
        (Symlink, ".agentflow-environment.json", file.as_bytes()),
    ]);
    let entries: [(EntryType, &str, &[u8]); 13] = [
        (Regular, "../../../outside/file", b"x"),
        (Regular, &file, b"x"),
        (Regular, "dir/file", b"x"),
        (Regular, "up/new", b"x"),
        (Regular, "file", b"x"),
        (Directory, "dir", b""),
        (Link, "stolen", file.as_bytes()),
        (Link, "stolen", b"up/file"),
        (Link, "stolen", b"../../../outside/file"),
        (Regular, "dir/.wh.file", b""),
        (Regular, "up/.wh..wh..opq", b""),
        (Regular, ".wh...", b""),
        (Symlink, "lib/modules/1/modules.dep", file.as_bytes()),
    ];
    let state = || {
        let names: Vec<_> = fs::read_dir(&dir).unwrap().map(|it| it.unwrap().file_name()).collect();
        let links = std::os::unix::fs::MetadataExt::nlink(&fs::metadata(&file).unwrap());
        (names, fs::read(&file).unwrap(), links, fs::metadata(&dir).unwrap().permissions())
    };
    let before = state();
    // A refusal below is thus the entry's, and not the links'.
    bench.convert(&saved(&links, &tar(&[(Regular, "plain", b"x")]))).unwrap();
    fs::remove_dir_all(bench.path("out")).unwrap();
    for entry in entries {
        let made = bench.convert(&saved(&links, &tar(&[entry])));
        assert_eq!(state(), before, "{}", entry.1);
        assert!(made.as_ref().map_or(true, |made| made == &["rootfs"]), "{}", entry.1);
        assert_eq!(fs::remove_dir_all(bench.path("out")).is_ok(), made.is_ok());
    }
}

#[test]
fn a_bad_archive_is_named_and_leaves_nothing() {
    let whole = tar(&[(Regular, "a", &[1; 2000])]);
    let cases: [(&[u8], _); 7] = [
        (b"", "it is empty"),
        (&[7; 600], "as a tar archive"),
        (&saved(&whole[..1000], &whole), "EOF"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (&tar(&[(Regular, "manifest.json", b"[]")]), "holds 0 images"),
        (&tar(&[(Regular, "oci-layout", b"{}")]), "without a readable manifest"),
        (
            &tar(&[(Regular, "manifest.json", b"[{"), (Regular, "repositories", b"{}")]),
            "without a readable manifest",
        ),
    ];
    for (archive, cause) in cases {
        let bench = Bench::new();
        let error = bench.convert(archive).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(fs::read_dir(bench.0.path()).unwrap().count(), 1);
    }
}
