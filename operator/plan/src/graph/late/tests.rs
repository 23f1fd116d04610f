use std::sync::Arc;

use agentflow_crds::{Change, ChangeList, ChangedFile, Phase};
use serde_json::{Value, json};

use super::members_for;
use crate::graph::tests::build;
use crate::{Event, Graph, NodeStatus, Progress, preview};

fn each(more: &Value) -> Value {
    let mut node = json!({"id": "each", "fanout": {"changed": {"ref": "main"}}});
    node.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    node
}

fn review(paths: &[&str]) -> Arc<Graph> {
    let sample = build(json!({"nodes": [
        {"id": "first"},
        each(&json!({"depends_on": ["first"], "prompt": "echo {{ item.path }}", "env": {"F": "{{ item.path }}"}})),
        {"id": "fix", "depends_on": ["each_{{ item.suffix }}"], "fanout": {"changed": {"ref": "main"}}},
        {"id": "batch", "depends_on": ["each"], "fanout": {"batches": {"from": "each", "size": 2}}},
        {"id": "dirs", "depends_on": ["each"], "fanout": {"group_by": {"from": "each", "fields": ["dir"]}}},
        {"id": "count", "depends_on": ["batch"], "prompt": "echo {{ fanouts.each.size }}"},
        {"id": "ask", "agent": "claude"},
    ]}));
    let file = |path: &&str| ChangedFile { path: (*path).into(), change: Change::Added, previous_path: None };
    let members =
        members_for(&ChangeList { files: paths.iter().map(file).collect(), ..ChangeList::default() });
    sample
        .unwrap()
        .at_start()
        .unwrap()
        .expanded(&["each", "fix"].map(|id| (id.into(), members.clone())).into())
        .unwrap()
}

#[test]
fn reducers_take_late_members_as_any_others() {
    let graph = review(&["-a", "src/b", "src/{{ c }}"]);
    let node = |id| graph.find(id).unwrap();
    assert_eq!(["each_0", "each_2"].map(|id| preview(&graph, node(id))), ["echo ./-a", "echo src/{{ c }}"]);
    assert_eq!(graph.dependencies(node("fix_1")), [node("each_1")]);
    assert_eq!(graph.late_members(node("batch_0")), Some(("each", vec![0, 1])));
    assert_eq!(graph.late_members(node("dirs_1")), Some(("each", vec![1, 2])));
    assert_eq!(graph.late_members(node("count")), None);
}

#[test]
fn without_members_scripts_keep_their_order_and_no_model_is_called() {
    let graph = review(&[]);
    let node = |id| graph.find(id).unwrap();
    assert_eq!((graph.size(), preview(&graph, node("count"))), (3, "echo 0".into()));
    assert_eq!(graph.dependencies(node("count")), [node("first")]);
    let progress = Progress::new(graph.clone());
    let statuses = ["first", "count", "ask"].map(|id| progress.status(node(id)));
    assert_eq!(statuses, [NodeStatus::Queued, NodeStatus::Pending, NodeStatus::Skipped]);
}

#[test]
fn a_run_that_awaits_its_members_is_not_over_until_it_is_ended() {
    let awaiting = build(json!({"nodes": [each(&json!({"agent": "claude"}))]})).unwrap().at_start().unwrap();
    assert!(awaiting.size() == 0 && awaiting.calls_models());
    for (event, phase) in [(Event::Stop, Phase::Cancelled), (Event::Starve, Phase::Failed)] {
        let mut progress = Progress::new(awaiting.clone());
        assert_eq!(progress.outcome(), None);
        progress.apply(event);
        assert_eq!(progress.outcome(), Some(phase));
        progress.apply(Event::Retry);
        assert_eq!(progress.outcome(), None);
    }
}

#[test]
fn mistakes_show_before_the_members_are_known() {
    let derived = json!({"changed": {"ref": "main"}, "derive": {"tool": "{{ item.dir }}/x"}});
    let cases = [
        (json!([each(&json!({"prompt": "echo {{ item.pth }}"}))]), "did you mean `path`?"),
        (json!([each(&json!({})), {"id": "b", "depends_on": ["each_0"]}]), "so name the group"),
        (json!([each(&json!({"extra_args": ["{{ item.path }}"]}))]), "extraArgs: cannot take a changed file"),
        (json!([{"id": "a", "fanout": derived, "executable": "{{ item.tool }}"}]), "executable: cannot take"),
        (json!([{"id": "a", "fanout": {"changed": {}}}]), "needs `since` or `ref`"),
        (json!([{"id": "a", "fanout": {"changed": {"ref": "--all"}}}]), "changed.ref: must be a branch"),
    ];
    for (nodes, words) in cases {
        let refusal = build(json!({"nodes": nodes})).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
    let workflow = build(json!({"template": true, "nodes": [each(&json!({}))]}));
    assert!(workflow.unwrap_err().contains("cannot be set in a workflow"));
}
