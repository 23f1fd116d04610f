//! Containers in private copies.

use serde_json::json;

use super::{hollow, lab, node, output};
use crate::support::{assert_has, plain};

#[test]
#[ignore = "needs hack/docker-host"]
fn a_container_commits_in_its_copy_and_configures_no_git_outside() {
    let lab = lab();
    lab.bash(
        "git init -q repo; cd repo; mkdir sub; echo 1 | tee top >sub/n; git add .
         git -c user.name=Ada -c user.email=a@b commit -qm first",
    );
    let mut image = hollow();
    image["entrypoint"] = "none".into();
    let script = format!(
        "set -e; echo 2 >new; git add new; git commit -qm second; git log --format=%s; ls; cat $AGENTFLOW_SCRATCHBOARD
         if touch /agentflow-history/x; then exit 1; fi
         git config core.fsmonitor 'touch {}'; echo new >.gitignore; ln -s /etc link",
        lab.work().join("pwned").display()
    );
    for (dir, seen, added) in [
        ("repo", "second\nfirst\nnew\nsub\ntop", "b/new\n"),
        ("repo/sub", "second\nStart from the workspace\nn\nnew", "b/sub/new\n"),
    ] {
        let mut pipeline = plain(&json!([node("a", &script, &image),
            {"id": "b", "depends_on": ["a"], "start_from": ["a"], "prompt": "git status >&2; cat new"}]));
        pipeline["working_dir"] = dir.into();
        (pipeline["use_worktree"], pipeline["scratchboard"]) = (true.into(), true.into());
        let nodes = lab.run(&pipeline)["nodes"].take();
        assert_eq!((output(&nodes, "a"), output(&nodes, "b")), (&*format!("{seen}\n# Scratchboard"), "2"));
        assert_has(nodes["a"]["diff"].as_str().unwrap(), &[added, "new file mode 120000"]);
    }
    assert_eq!(
        lab.bash("ls; cd repo; git status --short; git log --format=%s"),
        "pipeline.json\nrepo\nfirst\n"
    );
}
