//! A crash after every third write of a run with an optimizer.

use std::fs;

use agentflow_crds::Phase;
use serde_json::json;

use super::world::{NOTE, World};

#[test]
fn no_round_and_no_attempt_of_the_optimizer_runs_twice() {
    let edit = json!({"nodes": [{"id": "a", "prompt": NOTE}]}).to_string();
    let replies = json!({"conversations": [
        {"node": "optimizer#1", "turns": [{"say": "No."}]},
        {"node": "optimizer#2", "prompt": "was refused", "turns": [{"say": edit}]},
    ]});
    let spec = json!({
        "optimizer": "builtin", "nRun": 2, "optimizeNodes": ["a"],
        "agentDefaults": {"builtin": {"provider": {"name": "script", "file": "replies.json"}}},
        "nodes": [{"id": "a", "prompt": format!("{NOTE}; false")}],
    });
    let crash_after = |writes: &usize| {
        let world = World::of(spec.clone());
        fs::write(world.file("replies.json"), replies.to_string()).unwrap();
        let crashed = world.crash_and_recover(*writes, |_| {});
        let (run, last) = (world.run(), world.statuses().pop().unwrap());
        assert_eq!(last.phase, Phase::Completed, "after {writes} writes: {last:#?}");
        assert_eq!(world.lines("launched"), ["round#1.a/1", "round#2.a/1"], "after {writes} writes");
        assert_eq!((run.graph.size(), run.state().history_len()), (4, 4), "after {writes} writes");
        assert!(world.host.root().join("runs/uid-1/optimization/round-002/graph_report.json").exists());
        crashed
    };
    assert!((1..1000).step_by(3).take_while(crash_after).count() >= 7);
}
