//! Runs a test where the agent programs can reach nothing but loopback.

use std::io::Write;
use std::process::Command;

use crate::support::repo_root;

const MARKER: &str = "AGENTFLOW_TEST_OFFLINE";

/// Runs the calling test again in a network namespace, with the pinned programs first on `PATH`, and calls
/// `test` there.
pub(crate) fn offline(test: impl FnOnce()) {
    if std::env::var_os(MARKER).is_some() {
        return test();
    }
    let tools = repo_root().join("target/tools/bin");
    if !super::PROGRAMS.iter().all(|program| tools.join(program).exists()) {
        return skip("the pinned agent programs are missing; hack/tools installs them");
    }
    let Some(mut command) = namespace() else {
        return skip("`unshare`, `ip` and `setpriv` cannot make a network namespace for this user");
    };
    let output = command
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &test_name(), "--include-ignored", "--nocapture"])
        .env_clear()
        .env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()))
        .env("TMPDIR", std::env::temp_dir())
        .env(MARKER, "1")
        .output()
        .unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}{stderr}");
}

/// A command that runs its further arguments in a new network namespace. Only root can do without a new user
/// namespace. Others keep their uid, because the programs name directories in /tmp after it.
fn namespace() -> Option<Command> {
    let unshare = |flags: &[&str]| {
        let mut command = Command::new("unshare");
        let script = r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up &&
            exec setpriv --inh-caps=-all --ambient-caps=-all "$@""#;
        command.args(flags).args(["sh", "-c", script, "sh"]);
        command
    };
    let works =
        |flags: &&[&str]| unshare(flags).arg("true").output().is_ok_and(|probe| probe.status.success());
    [&["--net"][..], &["--net", "--map-current-user", "--keep-caps"]].into_iter().find(works).map(unshare)
}

pub(crate) fn skip(reason: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{reason}");
    // Unlike `eprintln!`, this is not captured for a test that passes.
    std::io::stderr().write_all(format!("SKIPPED {}: {reason}\n", test_name()).as_bytes()).unwrap();
}

/// A path below `target/tools` that `hack/tools GROUP` installs. Without it the test is skipped.
pub(crate) fn installed(group: &str, path: &str) -> Option<std::path::PathBuf> {
    let path = crate::support::repo_root().join("target/tools").join(path);
    if !path.exists() {
        skip(&format!("{} is missing; `hack/tools {group}` installs it", path.display()));
    }
    path.exists().then_some(path)
}

fn test_name() -> String {
    std::thread::current().name().unwrap().into()
}
