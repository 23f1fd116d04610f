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
fn the_triage_is_corrected_once_and_then_cached() {
    let (lab, file) = (Lab::new(), repo_root().join("examples/triage.yaml"));
    for is_cached in [false, true] {
        let result = lab.json(&format!("run {} -o json", file.display()));
        assert_eq!(result["outputs"]["verdict"]["severity"], "high", "{result:#}");
        assert_eq!(result["nodes"]["label"]["output"], "high: Totals are off by a cent.");
        assert_eq!(result["nodes"]["triage"]["cached"] == true, is_cached);
    }
}

#[test]
fn the_python_example_counts_the_manuals_lines() {
    let report = Lab::new().ok(&format!("run {}", repo_root().join("examples/count_lines.py").display()));
    let pages = fs::read_dir(repo_root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|it| it == "md"));
    let lines: usize = pages.map(|page| fs::read_to_string(page).unwrap().lines().count()).sum();
    assert_has(&report, &[&format!("{lines} lines")]);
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
