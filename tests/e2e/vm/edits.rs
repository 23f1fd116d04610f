//! A private copy and the scratchboard in a machine.

use serde_json::json;

use super::Rig;
use crate::support::{assert_has, plain};

#[test]
fn a_machine_edits_its_private_copy_and_hands_the_edits_on() {
    let Some(rig) = Rig::new() else { return };
    let lab = &rig.lab;
    lab.write("kept", "1\n");
    let commit = "git init -q; git add kept; git -c user.name=a -c user.email=a@b commit -qm first";
    lab.bash(commit);
    let edit = r#"set -e; echo 2 >kept; touch .git/own; ls /agentflow-history/info; grep -c early "$AGENTFLOW_SCRATCHBOARD""#;
    let mut pipeline = plain(&json!([
        {"id": "note", "prompt": "echo SCRATCHBOARD: early"},
        {"id": "edit", "depends_on": ["note"], "prompt": edit, "target": rig.target(&json!({}))},
        {"id": "read", "depends_on": ["edit"], "start_from": ["edit"], "prompt": "cat kept"},
    ]));
    (pipeline["use_worktree"], pipeline["scratchboard"]) = (true.into(), true.into());
    let nodes = lab.run(&pipeline)["nodes"].take();

    assert_eq!([&nodes["edit"]["output"], &nodes["read"]["output"]], ["1", "2"], "{nodes:#}");
    assert_has(nodes["edit"]["diff"].as_str().unwrap(), &["-1\n+2"]);
    assert_eq!((&*lab.read("kept"), lab.work().join(".git/own").exists()), ("1\n", false));
    rig.assert_nothing_left();
}
