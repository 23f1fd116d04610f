//! The console's pages in Chromium. The tests themselves are in `browser/`, as Playwright drives it from Python.

use std::process::Command;

use crate::agents::offline::{offline, skip};
use crate::support::{Done, PROGRAM, repo_root};

#[test]
fn the_console_works_in_chromium() {
    let tools = repo_root().join("target/tools/browser");
    if !tools.join("installed").exists() || Command::new("chromium").arg("--version").output().is_err() {
        return skip("Playwright or Chromium is missing; `hack/tools browser` installs them");
    }
    offline(|| {
        let mut tests = Command::new(tools.join("bin/python"));
        tests.args(["-B", "-m", "unittest", "discover", "--failfast", "-s", "tests/e2e/browser"]);
        tests.current_dir(repo_root()).env("PYTHONPATH", "hack").env("AGENTFLOW", PROGRAM);
        Done::from(tests.output().unwrap()).expect(0).says(&["\nRan 9 tests", "\nOK\n"]);
    });
}
