//! A fleet's scope: what it holds, what the tools reach in it, and what counts as read.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use agentflow_crds::flow::Root;
use agentflow_link::fleet::{FileFact, Question};
use serde_json::{Value, json};

use super::{Site, assert_has};
use crate::tools::{Reads, Scope};

impl Site {
    fn scoped(self, roots: Value) -> Result<Self, String> {
        let roots: Vec<Root> = serde_json::from_value(roots).unwrap();
        let scope = Scope::of(&self.workspace, &roots)?;
        Ok(Self::in_dir(self.root, scope))
    }

    fn fact(&self, reads: &Reads, path: &str) -> Result<FileFact, String> {
        let found =
            self.workspace.fact(&Question { path: path.into(), store: true, ..Question::default() }, reads);
        found.map(|(fact, _)| fact).map_err(|error| error.to_string())
    }

    fn reads(&self) -> Reads {
        Reads::new(Arc::clone(&self.workspace))
    }

    /// Calls a tool, and returns the first line of `path` that is still unread.
    async fn unread_after(&self, reads: &Reads, tool: &str, arguments: Value, path: &str) -> Option<u64> {
        reads.note(tool, &arguments.to_string(), &self.call(tool, arguments).await);
        self.fact(reads, path).unwrap().first_unread
    }
}

fn planted() -> Site {
    let site = Site::new();
    for name in [
        "top.rs",
        "src/a.rs",
        "src/.env",
        "src/a.log",
        "src/gen/b.rs",
        "src/.git/HEAD",
        "doc/c.md",
        "doc/d.txt",
    ] {
        site.write(name, "needle\n");
    }
    site.write(".gitignore", "*.log\n");
    site.write("src/logo.png", b"\0");
    std::fs::write(site.path("src").join(OsStr::from_bytes(b"\xff")), "").unwrap();
    symlink("../top.rs", site.path("src/link")).unwrap();
    let roots = json!([
        {"kind": "k", "path": "./src/", "exclude": ["gen"]},
        {"kind": "k", "path": "src/a.rs"},
        {"kind": "k", "path": "doc", "include": ["*.md"]},
        {"kind": "k", "host": "example.com"},
    ]);
    site.scoped(roots).unwrap()
}

#[test]
fn a_survey_has_each_file_of_the_scope_once() {
    let survey = planted().workspace.survey().unwrap();
    assert_eq!(survey.files, ["doc/c.md", "src/.env", "src/a.rs"]);
    let causes = json!({
        "src/link": "it is a symlink", "src/logo.png": "it is a binary file", "src/\u{fffd}": "its name is not UTF-8",
    });
    assert_eq!(json!(survey.unreadable), causes);
    let whole = Site::new().scoped(json!([{"kind": "k", "path": "."}])).unwrap();
    assert!(whole.workspace.survey().unwrap().files.is_empty(), "the store is no part of a scope");
    for (path, cause) in
        [("gone", "No such file"), ("..", "leads outside"), ("/", "leads outside"), ("store", "hidden")]
    {
        assert_has(&Site::new().scoped(json!([{"kind": "k", "path": path}])).err().unwrap(), cause);
    }
}

#[tokio::test]
async fn the_file_tools_stay_inside_the_roots() {
    let site = planted();
    for path in ["top.rs", "src/../top.rs", "src/link", "src/gen/b.rs"] {
        assert_has(&site.call("read_file", json!({"path": path})).await, "outside the scope");
        assert_has(&site.call("write_file", json!({"path": path, "content": ""})).await, "outside the scope");
    }
    let found = site.call("grep", json!({"pattern": "needle"})).await;
    assert_eq!(found, "doc/c.md:1:needle\ndoc/d.txt:1:needle\nsrc/.env:1:needle\nsrc/a.rs:1:needle\n");
    assert_eq!(site.call("glob", json!({"pattern": "*.rs"})).await, "src/a.rs\n");
    assert_has(&site.call("write_file", json!({"path": "src/new/e.rs", "content": ""})).await, "Wrote");
}

#[test]
fn a_fact_is_of_the_real_file_and_never_of_one_outside() {
    let site = planted();
    let fact = |path: &str| site.fact(&site.reads(), path);
    let top = fact("./src/link").unwrap();
    assert_eq!(
        (&*top.path, top.is_under_root, top.lines, top.first_unread, top.bytes),
        ("top.rs", false, 1, Some(1), 7)
    );
    assert!(!fact(site.path("src/gen/b.rs").to_str().unwrap()).unwrap().is_under_root);
    site.write("empty", "");
    let empty = fact("empty").unwrap();
    assert!(empty.first_unread.is_none() && empty.sha256.unwrap().starts_with("e3b0c44298fc"));
    for (path, cause) in
        [("../secret", "outside"), ("store/key", "hidden"), ("src", "directory"), ("no", "No such")]
    {
        assert_has(&fact(path).unwrap_err(), cause);
    }
}

#[tokio::test]
async fn read_file_counts_for_exactly_the_lines_that_it_showed() {
    let site = Site::new();
    let text = format!("one\r\n\nthree\n{}\nfive", "é".repeat(700));
    site.write("a", &text);
    site.write("twin", &text);
    let reads = site.reads();
    for (arguments, unread) in [
        (json!({"path": "a", "offset": 3, "limit": 1}), Some(1)),
        (json!({"path": "./a", "limit": 1}), Some(2)),
        (json!({"path": "a"}), Some(4)),
        (json!({"path": "a", "offset": 4, "skip_bytes": 798}), Some(4)),
        (json!({"path": "a", "offset": 4}), Some(4)),
        (json!({"path": "a", "offset": 4, "skip_bytes": 798}), None),
    ] {
        assert_eq!(
            site.unread_after(&reads, "read_file", arguments.clone(), "a").await,
            unread,
            "{arguments}"
        );
    }
    assert_eq!(site.fact(&reads, "twin").unwrap().first_unread, Some(1));
    site.write("a", text.replace("three", "3"));
    assert_eq!(site.fact(&reads, "a").unwrap().first_unread, Some(3));
    assert_eq!(site.unread_after(&reads, "grep", json!({"pattern": "^3"}), "a").await, None);
}

#[test]
fn any_result_counts_by_its_content_for_a_file_that_it_names() {
    const TEXT: &str = "fn a() {\n    10: x\n}\n\nfn b() {\n    10: x\n}\n";
    let site = Site::new();
    site.write("src/my file.rs", TEXT);
    let each = |write: fn(usize) -> String| {
        (1..).zip(TEXT.lines()).fold(String::new(), |mut all, (number, line)| {
            _ = writeln!(all, "{}{line}", write(number));
            all
        })
    };
    let (cat, absolute) =
        ("cat 'src/my file.rs'", json!({"file_path": site.path("src/my file.rs")}).to_string());
    for (call, output, unread) in [
        (cat, format!("Exit code: 0\nOutput:\n{}", TEXT.trim()), None),
        ("cd src && cat './my file.rs'", TEXT.into(), None),
        (&absolute, each(|number| format!("{number:>6}\t")), None),
        (&absolute, each(|number| format!("{number}→")), None),
        ("grep -rn ''", each(|number| format!("src/my file.rs:{number}:")), None),
        (cat, json!({"output": TEXT}).to_string(), None),
        ("cat other.rs", TEXT.into(), Some(1)),
        ("cat 'lib/my file.rs'", TEXT.into(), Some(1)),
        (cat, TEXT.strip_suffix("}\n").unwrap().into(), Some(7)),
        (cat, TEXT.replace("b() {\n    10: x", "b() {\n…3 tokens truncated…"), Some(6)),
    ] {
        let reads = site.reads();
        reads.note_content(call, &output);
        assert_eq!(site.fact(&reads, "src/my file.rs").unwrap().first_unread, unread, "{call}\n{output}");
    }
}
