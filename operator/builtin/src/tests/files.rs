//! The file tools.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{Site, assert_has};
use crate::system_prompt;

#[tokio::test]
async fn no_tool_leaves_the_workspace() {
    let (site, outside) = (Site::new(), "outside the workspace");
    let secret = site.root.path().join("secret");
    let links =
        [("up", ".."), ("link", "../secret"), ("absolute", secret.to_str().unwrap()), ("in", "store")];
    for (name, target) in links.into_iter().chain([("dangling", "../new")]) {
        symlink(target, site.path(name)).unwrap();
    }
    let through_root = site.path("../secret");
    let escapes = [
        "../secret",
        "up/secret",
        "link",
        "absolute",
        "dangling",
        "up/new",
        secret.to_str().unwrap(),
        through_root.to_str().unwrap(),
    ];
    for (path, cause) in
        escapes.map(|path| (path, outside)).into_iter().chain([("store/key", "hidden"), ("in/key", "hidden")])
    {
        for (tool, mut arguments) in [
            ("read_file", json!({})),
            ("grep", json!({"pattern": "S"})),
            ("glob", json!({"pattern": "*"})),
            ("write_file", json!({"content": "x"})),
            ("edit_file", json!({"old_string": "SECRET", "new_string": "x"})),
        ] {
            arguments["path"] = path.into();
            assert_has(&site.call(tool, arguments).await, cause);
        }
    }
    assert_has(&site.call("write_file", json!({"path": "a/../../new", "content": ""})).await, "`..`");
    assert_has(&site.call("glob", json!({"pattern": "../*"})).await, "leads outside");
    assert_eq!(site.call("grep", json!({"pattern": "SECRET"})).await, "[No matches.]");
    assert_eq!(site.call("glob", json!({"pattern": "*"})).await, "absolute\ndangling\nin\nlink\nup\n");
    assert_eq!((site.read("../secret"), site.path("../new").exists()), ("SECRET\n".into(), false));
}

#[tokio::test]
async fn artifacts_can_be_read_but_not_written() {
    let site = Site::new();
    let path = site.root.path().join("artifacts/out");
    fs::write(&path, "made\n").unwrap();
    assert_eq!(site.call("read_file", json!({"path": path})).await, "1\tmade\n");
    assert_eq!(
        site.call("grep", json!({"path": path, "pattern": "m"})).await,
        format!("{}:1:made\n", path.display())
    );
    assert_has(&site.call("write_file", json!({"path": path, "content": ""})).await, "outside");
}

#[tokio::test]
async fn following_the_remarks_reads_every_byte_of_any_text() {
    let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(1));
    let line = |_| "aé€😀".repeat(random.choice([0, 1, 30, 79, 80, 81, 400]).unwrap()) + "\n";
    let text: String = (0..60).map(line).collect();
    site.write("f", &text);
    let (mut seen, mut next) = (String::new(), Some((1, 0)));
    while let Some((offset, skip)) = next.take() {
        let output = site.call("read_file", json!({"path": "f", "offset": offset, "skip_bytes": skip})).await;
        for line in output.lines() {
            let numbers: Vec<usize> =
                line.split([' ', ',', '.']).filter_map(|word| word.parse().ok()).collect();
            match (line.split_once('\t'), &numbers[..]) {
                (Some((_, text)), _) => seen.extend([text, "\n"]),
                (None, &[offset]) => next = Some((offset, 0)),
                (None, &[offset, skip]) => next = seen.pop().map(|_| (offset, skip)),
                _ => panic!("{output}"),
            }
        }
    }
    assert_eq!(seen, text);
}

#[tokio::test]
async fn odd_files_and_arguments_get_a_clear_answer() {
    let site = Site::new();
    site.write("dir/lines", "a\r\nb\r\nc");
    site.write("binary", b"a\0b");
    site.write("empty", "");
    assert!(std::process::Command::new("mkfifo").arg(site.path("fifo")).status().unwrap().success());
    for (arguments, expected) in [
        (json!({"path": site.path("dir/lines"), "offset": 2}), "2\tb\n3\tc\n"),
        (
            json!({"path": "dir/../dir/lines", "limit": 1}),
            "1\ta\n[The file goes on: continue with offset 2.]",
        ),
        (json!({"path": "dir/lines", "offset": u64::MAX}), "the file ends at line 3"),
        (
            json!({"path": "dir/lines", "offset": 3, "skip_bytes": 99}),
            "within 99 bytes of the start of line 3",
        ),
        (json!({"path": "empty"}), "The file is empty"),
        (json!({"path": "binary"}), "binary file"),
        (json!({"path": "fifo"}), "not a regular file"),
        (json!({"path": ""}), "is a directory"),
        (json!({"path": "absent"}), "No such file"),
        (json!({"path": "empty", "limit": "all"}), "bad arguments: limit: invalid type"),
        (json!({"file": "empty"}), "unknown field `file`"),
    ] {
        assert_has(&site.call("read_file", arguments).await, expected);
    }
    assert_has(&site.call("write_file", json!({"path": "fifo", "content": ""})).await, "not a regular file");
    assert_eq!(site.call("grep", json!({"pattern": "^A", "ignore_case": true})).await, "dir/lines:1:a\n");
    assert_has(&site.call("grep", json!({"pattern": "("})).await, "unclosed group");
}

#[tokio::test]
async fn searches_skip_what_git_ignores_unless_it_is_named() {
    let site = Site::new();
    for file in [".git/x.rs", ".ci/a.rs", "out/b.rs", "src/c.rs", "src/c.log", "src/kept.log", "src/out/d.rs"]
    {
        site.write(file, "needle");
    }
    site.write(".gitignore", "/out\n*.log\n");
    site.write("src/.gitignore", "!kept.log\n");
    symlink("/dev/zero", site.path(".ci/.gitignore")).unwrap();
    for (pattern, path, expected) in [
        ("*.{rs,log}", ".", ".ci/a.rs\nsrc/c.rs\nsrc/kept.log\nsrc/out/d.rs\n"),
        ("src/*.rs", ".", "src/c.rs\n"),
        ("./*.rs", "src", "src/c.rs\n"),
        ("*.log", "src", "src/kept.log\n"),
        ("*", "out", "out/b.rs\n"),
    ] {
        assert_eq!(site.call("glob", json!({"pattern": pattern, "path": path})).await, expected);
    }
    assert_eq!(
        site.call("grep", json!({"pattern": "ne+d", "glob": "*.log"})).await,
        "src/kept.log:1:needle\n"
    );
}

#[tokio::test]
async fn a_search_says_what_it_left_out() {
    let site = Site::new();
    site.write("many", "needle\n".repeat(500));
    site.write("wide", format!("{}pin{}", "x".repeat(5000), "x".repeat(5 << 20)));
    assert_has(&site.call("grep", json!({"pattern": "needle"})).await, "needle\n[There are more matches.");
    let wide = site.call("grep", json!({"pattern": "pin"})).await;
    assert_has(&wide, "xpinx");
    assert_has(&wide, "could not be searched in full: 1");
}

#[tokio::test]
async fn an_edit_changes_only_what_it_names() {
    let site = Site::new();
    let cases: [(&[u8], _, _, &[u8], _); 6] = [
        (b"\xff a b", "a", false, b"\xff 1\n2 b", "Replaced 1 match"),
        (b"a\r\nb\r\nc\r\n", "a\nb", false, b"1\r\n2\r\nc\r\n", "Replaced 1 match"),
        (b"a a", "a", true, b"1\n2 1\n2", "Replaced 2 matches"),
        (b"aaa", "aa", false, b"aaa", "more than once"),
        (b"a", "b", false, b"a", "not in the file"),
        (b"a", "", true, b"a", "is empty"),
    ];
    for (before, old, all, after, says) in cases {
        site.write("f", before);
        let edit = json!({"path": "f", "old_string": old, "new_string": "1\n2", "replace_all": all});
        assert_has(&site.call("edit_file", edit).await, says);
        assert_eq!(fs::read(site.path("f")).unwrap(), after);
    }
}

#[tokio::test]
async fn a_write_keeps_the_mode_and_a_symlink_but_not_a_hard_link() {
    let site = Site::new();
    fs::hard_link(site.path("../secret"), site.path("tool")).unwrap();
    fs::set_permissions(site.path("tool"), fs::Permissions::from_mode(0o750)).unwrap();
    symlink("tool", site.path("alias")).unwrap();
    for path in ["alias", "new/dir/file"] {
        assert_eq!(site.call("write_file", json!({"path": path, "content": "new"})).await, "Wrote 3 bytes.");
    }
    assert_eq!(["tool", "new/dir/file", "../secret"].map(|name| site.read(name)), ["new", "new", "SECRET\n"]);
    assert_eq!(fs::metadata(site.path("tool")).unwrap().permissions().mode() & 0o777, 0o750);
}

#[tokio::test]
async fn edits_of_one_file_at_once_all_land() {
    let site = Site::new();
    site.write("f", "END");
    let edit = json!({"path": "f", "old_string": "END", "new_string": "+END"});
    futures::future::join_all((0..40).map(|_| site.call("edit_file", edit.clone()))).await;
    assert_eq!(site.read("f"), "+".repeat(40) + "END");
}

#[test]
fn the_repository_instructs_only_when_it_may() {
    let site = Site::new();
    let prompt = |inherits| system_prompt(&site.workspace, true, inherits, None);
    site.write("CLAUDE.md", "SECOND");
    assert_has(&prompt(true).unwrap(), "SECOND");
    site.write("AGENTS.md", "FIRST");
    assert!(prompt(true).unwrap().ends_with("FIRST") && !prompt(false).unwrap().contains("FIRST"));
    fs::remove_file(site.path("AGENTS.md")).unwrap();
    symlink("../secret", site.path("AGENTS.md")).unwrap();
    assert_has(&prompt(true).unwrap_err(), "cannot read AGENTS.md: the path leads outside");
}
