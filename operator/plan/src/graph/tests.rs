use std::sync::Arc;

use agentflow_crds::manifest;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::{Graph, preview};

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Builds a plain pipeline of shell nodes, whose prompts default to `true`.
pub(crate) fn build(mut pipeline: Value) -> Result<Arc<Graph>, String> {
    pipeline["name"] = "test".into();
    pipeline["node_defaults"]["agent"] = "shell".into();
    for node in pipeline["nodes"].as_array_mut().unwrap() {
        node.as_object_mut().unwrap().entry("prompt").or_insert("true".into());
    }
    let document = manifest::read("test", pipeline.to_string().as_bytes()).remove(0);
    assert_eq!(document.findings(Vec::new()), []);
    let spec = document.resource.unwrap().work().unwrap().into_owned();
    Graph::build("test", spec)
        .map_err(|all| all.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
}

fn prompts(nodes: &Value) -> Vec<String> {
    let graph = build(json!({"nodes": nodes})).unwrap();
    graph.nodes().map(|node| preview(&graph, node)).collect()
}

fn dependencies(graph: &Graph, id: &str) -> Vec<String> {
    graph.dependencies(graph.find(id).unwrap()).into_iter().map(|node| graph.id(node).into()).collect()
}

#[test]
fn exclude_matches_partly_and_include_is_appended() {
    let fanout = json!({
        "matrix": {"a": [{"name": "x", "tier": 1}, {"name": "y", "tier": 2}], "b": [1, 2]},
        "exclude": [{"a": {"name": "x"}, "b": 2}, {"tier": 2, "b": 1}, {"absent": 1}],
        "include": [{"a": {"name": "z"}, "b": 9}],
    });
    let nodes =
        json!([{"id": "m", "prompt": "echo {{ item.name }}{{ item.b }}/{{ item.count }}", "fanout": fanout}]);
    assert_eq!(prompts(&nodes), ["echo x1/3", "echo y2/3", "echo z9/3"]);
}

#[test]
fn groups_form_in_order_of_appearance_and_narrow_their_dependency() {
    let graph = build(json!({"nodes": [
        {"id": "s", "fanout": {"values": [{"k": "b"}, {"k": "a"}, {"k": "b"}], "derive": {"tag": "{{ item.k }}!"}}},
        {"id": "g", "depends_on": ["s"], "fanout": {"group_by": {"from": "s", "fields": ["tag"]}},
         "prompt": "echo {{ item.tag }} {{ item.member_ids }} {{ item.members[0].index }} {{ item.scope.size }}"},
    ]}))
    .unwrap();
    assert_eq!(dependencies(&graph, "g_0"), ["s_0", "s_2"]);
    assert_eq!(preview(&graph, graph.find("g_0").unwrap()), "echo b! ['s_0', 's_2'] 0 2");
    assert_eq!(preview(&graph, graph.find("g_1").unwrap()), "echo a! ['s_1'] 1 1");
}

#[test]
fn members_fill_their_settings_and_dependencies_once() {
    let graph = build(json!({"nodes": [
        {"id": "a", "fanout": {"count": 2}},
        {"id": "b", "depends_on": ["a_{{ item.suffix }}"], "agent": "{{ item.agent }}", "timeout_seconds": "{{ item.number }}",
         "env": {"V": "{{ item.text }} {{ item.text | upper }} {{ item.absent }}"},
         "fanout": {"values": [{"agent": "shell", "text": "x"}, {"agent": "python", "text": "{{ item.index }}"}]}},
    ]}))
    .unwrap();
    assert_eq!(dependencies(&graph, "b_1"), ["a_1"]);
    let task = graph.task(graph.find("b_1").unwrap());
    assert_eq!((task.agent.to_string().as_str(), task.timeout_seconds), ("python", 2));
    assert_eq!(task.env["V"], "{{ item.index }} {{ item.text | upper }} {{ item.absent }}");
}

#[test]
fn a_bare_path_prefers_the_members_own_id() {
    let prompt = "echo {{ item.id }} {{ item.id | upper }}";
    assert_eq!(
        prompts(&json!([{"id": "n", "prompt": prompt, "fanout": {"values": [{"id": "own"}]}}])),
        ["echo own N_0"]
    );
    let mixed =
        json!([{"id": "n", "prompt": "echo {{ item.id }}", "fanout": {"values": [1, {"id": "own"}]}}]);
    assert_eq!(prompts(&mixed), ["echo n_0", "echo own"]);
}

#[test]
fn a_bare_path_inside_a_tag_is_a_value_and_never_code() {
    let cases = [
        ("{{ nodes.a_{{ item.suffix }}.output }}", "<output of a_0>"),
        ("{{ nodes['a_{{ item.suffix }}'].output }}", "<output of a_0>"),
        ("{{ \"\\\"{{ item.value }}\" | length }} {{ {{ item.number }} + 1 }}", "10 2"),
        ("{% if '{{ item.value }}' == item.value %}same{% endif %} {{ {'k': {'j': '}}'}}.k.j }}", "same }}"),
        (
            "{% raw %}{{ x.{{ item.id }} }}{% endraw %}{# ' #} nodes.{{ item.index }}",
            "{{ x.{{ item.id }} }} nodes.0",
        ),
    ];
    for (prompt, expected) in cases {
        let member =
            json!({"id": "b", "agent": "codex", "prompt": prompt, "fanout": {"values": ["' ~ 7 ~ '"]}});
        assert_eq!(prompts(&json!([{"id": "a", "fanout": {"count": 1}}, member]))[1], expected);
    }
}

#[test]
fn faults_are_named() {
    let group = json!({"id": "g", "fanout": {"count": 3}});
    let cases = [
        (json!([{"id": "a", "depends_on": ["b"]}, {"id": "b", "depends_on": ["a"]}]), "(cycle): a -> b -> a"),
        (json!([{"id": "a", "depends_on": ["a"], "fanout": {"count": 2}}]), "a_0 -> a_0"),
        (
            json!([{"id": "build"}, {"id": "b", "depends_on": ["biuld"]}]),
            "dependsOn[0]: there is no node `biuld`; did you mean `build`?",
        ),
        (json!([group, {"id": "b", "depends_on": ["g_3"]}]), "`g` has `g_0` to `g_2`"),
        (json!([{"id": "a", "on_failure_restart": ["z"]}]), "onFailureRestart[0]: there is no node `z`"),
        (json!([group, {"id": "g_1"}]), "also a member of the group `g`"),
        (
            json!([{"id": "r", "fanout": {"batches": {"from": "g", "size": 2}}}, group]),
            "must be listed before",
        ),
        (
            json!([group, {"id": "r", "fanout": {"group_by": {"from": "g", "fields": ["indx"]}}}]),
            "did you mean `index`?",
        ),
        (
            json!([{"id": "a", "fanout": {"values": [{"k": 1}], "derive": {"k": "x"}}}]),
            "has a field `k` already",
        ),
        (
            json!([{"id": "a", "fanout": {"matrix": {"x": [{"k": 1}], "y": [{"k": 2}]}}}]),
            "two different values",
        ),
        (json!([{"id": "a", "fanout": {"matrix": {"x": [{"index": 1}]}}}]), "`index`"),
        (json!([{"id": "a", "fanout": {"matrix": {"x": [1]}, "exclude": [{"x": 1}]}}]), "leaves no member"),
        (json!([{"id": "a", "fanout": {"count": 2_000_001}}]), "the limit is 2000000"),
        (json!([{"id": "a", "prompt": "echo {{ nodes.a.outptu }}"}]), "did you mean `output`?"),
        (json!([group, {"id": "a", "prompt": "echo {{ nodes.g.output }}"}]), "write `fanouts.g`"),
        (json!([{"id": "a", "prompt": "echo {{ fanouts.a.size }}"}]), "write `nodes.a`"),
        (json!([{"id": "step-1", "prompt": "echo {{ nodes.step-1 }}"}]), "write `nodes['step-1']`"),
        (json!([{"id": "a", "prompt": "echo {{ shard.x }}"}]), "`shard` is undefined"),
        (
            json!([{"id": "a", "prompt": "echo {{ item.nmber }}", "fanout": {"count": 2}}]),
            "did you mean `number`?",
        ),
        (json!([{"id": "a", "prompt": "echo \0"}]), "NUL"),
        (json!([{"id": "a", "prompt": "{% if %}"}]), "nodes[0].prompt"),
        (json!([{"id": "a", "prompt": "{{ item.id }} now"}]), "raw"),
    ];
    for (nodes, expected) in cases {
        let refusal = build(json!({"nodes": nodes})).unwrap_err();
        assert!(refusal.contains(expected) && refusal.lines().count() == 1, "{nodes}\n{refusal}");
    }
}

#[test]
fn a_group_that_cannot_be_expanded_causes_no_further_problems() {
    let refusal = build(json!({"nodes": [
        {"id": "g", "fanout": {"count": 2, "values": [1]}, "prompt": "echo {{ item.value }}", "retries": "{{ item.value }}"},
        {"id": "r", "depends_on": ["g", "g_0"], "fanout": {"batches": {"from": "g", "size": 1}}, "prompt": "echo {{ item.scope.ids }}"},
        {"id": "m", "depends_on": ["r"], "prompt": "echo {{ fanouts.g.size }} {{ nodes.r_0.output }} {{ pipeline.nodes[0].agent }}"},
    ]}));
    assert_eq!(refusal.unwrap_err().lines().count(), 1);
}

#[test]
fn too_many_dependencies_are_refused_whatever_else_is_checked() {
    let ids: Vec<_> = (0..21).map(|number| format!("n{number}")).collect();
    let mut nodes: Vec<_> = ids.iter().map(|id| json!({"id": id})).collect();
    nodes.push(json!({"id": "many", "depends_on": ids, "fanout": {"count": 990_000}}));
    nodes.push(json!({"id": "last", "when": "nodes.n0.output == 'x'"}));
    assert!(build(json!({"nodes": nodes})).unwrap_err().contains("dependencies; the limit is"));
}

#[test]
fn each_condition_must_wait_for_what_it_reads_however_far_back() {
    let reader = |id, after| json!({"id": id, "depends_on": [after], "when": "nodes.a.output == 'x'"});
    let mut nodes = vec![
        json!({"id": "a"}),
        json!({"id": "apart"}),
        reader("d", "c"),
        reader("b", "a"),
        reader("c", "b"),
    ];
    assert!(build(json!({"nodes": nodes})).is_ok());
    nodes.push(reader("e", "apart"));
    assert!(build(json!({"nodes": nodes})).unwrap_err().starts_with("nodes[5].when: reads `a`"));
}

#[test]
fn keys_that_users_choose_reach_a_template_unchanged() {
    let target = json!({"kind": "docker", "image": "i", "network_policy": {"mode": "bridge", "add_hosts": {"db.Internal": "10.0.0.1"}}});
    let schema = json!({"properties": {"headers": {"type": "object"}}});
    let prompt = "echo {% set it = pipeline.nodes[0] %}{{ it.target.network_policy.add_hosts | first }} \
        {{ it.output_schema.properties.headers.type }}";
    let nodes = json!([{"id": "a", "prompt": prompt, "target": target, "output_schema": schema}]);
    assert_eq!(prompts(&nodes), ["echo db.Internal object"]);
}
