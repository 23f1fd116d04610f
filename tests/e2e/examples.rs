//! The examples that need no agent program.

use std::fs;

use crate::support::{Done, Lab, assert_has, repo_root};

#[test]
fn the_quickstart_reports_on_this_repositorys_manual() {
    let lab = Lab::new();
    let mut apply = lab.command(&["local", "apply", "-f", "examples/quickstart.yaml", "--wait"]);
    let report = Done::from(apply.current_dir(repo_root()).output().unwrap()).expect(0).stdout;
    let lines = fs::read_to_string(repo_root().join("docs/pipelines.md")).unwrap().lines().count();
    let row = report.lines().find(|row| row.starts_with("pipelines.md")).unwrap();
    assert_eq!(row.split_whitespace().nth(1), Some(lines.to_string().as_str()), "{report}");
    assert_has(&report, &["total"]);
}

#[test]
fn every_example_is_valid() {
    let mut validate = Lab::new().command(&["validate", "examples"]);
    assert_has(
        &Done::from(validate.current_dir(repo_root()).output().unwrap()).expect(0).stdout,
        &["quickstart", "agents"],
    );
}

#[test]
fn the_edits_of_three_nodes_make_one_file() {
    let lab = Lab::new();
    let mut run = lab.command(&["run", "examples/edits.yaml", "--output", "patch"]);
    let patch = Done::from(run.current_dir(repo_root()).output().unwrap()).expect(0).stdout;
    assert!(patch.ends_with("notes.txt\n@@ -0,0 +1,5 @@\n+Notes\n+one\n+two\n+three\n+The end\n"), "{patch}");
}
