//! Reading resources.

use serde_json::json;

use super::{assert_findings, findings, pipeline, resource, spec};
use crate::manifest::read;

fn core(kind: &str, metadata: &str, body: &str) -> String {
    format!("apiVersion: v1\nkind: {kind}\nmetadata: {{{metadata}}}\n{body}\n")
}

#[test]
fn drops_nulls_status_and_what_a_server_sets() {
    let text = "apiVersion: agentflow.dev/v1alpha1\nkind: Unit\nstatus: {phase: on}\n\
                metadata: {name: u, uid: x, generation: 3, creationTimestamp: ~, labels: {a: b, c: ~}}\n\
                spec: {prompt: p, model: ~, env: {A: ~}, retries: 2.0}";
    let read = json!(resource(text));
    assert_eq!(read["metadata"], json!({"name": "u", "labels": {"a": "b"}}));
    assert_eq!(read["spec"], json!({"prompt": "p", "env": {}, "retries": 2}));
    assert_eq!(read.get("status"), None);
}

#[test]
fn says_where_kubectl_would_surprise() {
    let node =
        "id: n, agent: shell, prompt: p, env: {ON: x}, retries: 010, fanout: {values: [no, {'y': 'y'}]}";
    let expected = [
        "spec.concurrency: must be a number, not text",
        "spec.nodes[0].id: must be text, not a word that kubectl reads as `false`; put it in quotes",
        "spec.nodes[0].env.ON: kubectl does not read this key as text",
        "spec.nodes[0].retries: must be a number, not a number with a leading zero",
        "spec.nodes[0].fanout.values[0]: is a word that kubectl reads as `false`",
    ];
    assert_findings(&findings(pipeline(&format!("concurrency: '2', nodes: [{{{node}}}]"))), &expected);
    assert_eq!(spec(&pipeline("failFast: yes, nodes: [{id: !!str n, prompt: p}]"))["failFast"], true);
}

#[test]
fn reads_the_items_of_a_list() {
    let items = "items:\n- {apiVersion: v1, kind: Secret, metadata: {name: a}}\n\
                 - {apiVersion: v1, kind: ConfigMap, metadata: {name: B}}";
    for head in ["", "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: ''}\n"] {
        let text = format!("{head}{items}");
        assert_eq!(read("f", text.as_bytes()).len(), 2);
        assert_findings(&findings(&text), &[&format!("f:{}: metadata.name: must be", text.lines().count())]);
    }
}

#[test]
fn folds_string_data_into_data() {
    let secret =
        json!(resource(&core("Secret", "name: s", "data: {a: \"eH\\nk=\", b: eA==}\nstringData: {b: z}")));
    assert_eq!(secret["data"], json!({"a": "eHk=", "b": "eg=="}));
    assert_eq!(secret.get("stringData"), None);
}

#[test]
fn never_repeats_a_secret() {
    let found =
        findings(core("Secret", "name: s", "data: {a: hunter2!, b/c: eA==}\nstringData: {d: 123456}"));
    assert_findings(
        &found,
        &["data.a: must be base64", "data.b/c: the key must be", "stringData.d: must be text"],
    );
    let found = [found, findings(core("Secret", "name: s", "stringData:\n  a: !hunter2"))].concat().concat();
    assert!(!found.contains("hunter") && !found.contains("123456"), "{found}");
}

#[test]
fn checks_kinds_and_metadata() {
    let long = "x".repeat(64);
    let unit = "apiVersion: agentflow.dev/v1alpha1\nkind: Unit\n";
    let cases = [
        (
            core("Deployment", "name: d", ""),
            "f:2: kind: must be `Secret`, `ConfigMap`, `Pipeline`, `Unit` or `Agentiflow`, not `Deployment`",
        ),
        (core("pipeline", "name: d", ""), "did you mean `Pipeline`?"),
        (
            core("Unit", "name: u", "spec: {agent: shell, prompt: p}"),
            "f:1: apiVersion: must be `agentflow.dev/v1alpha1`",
        ),
        ("kind: Secret\nmetadata: {name: s}".into(), "f:1: apiVersion: is required"),
        ("apiVersion: v1".into(), "f:1: kind: is required"),
        (core("Secret", "", ""), "f:3: metadata.name: is required"),
        (core("Secret", "name: s, namespace: a.b", ""), "metadata.namespace: must be"),
        (core("Secret", "name: s, labels: {a: b c}", ""), "metadata.labels.a: must be"),
        (
            core("Secret", "name: s, annotations: {a/b/c: d}", ""),
            "metadata.annotations.a/b/c: the key's name",
        ),
        (
            core("ConfigMap", "name: c", "data: {a: x}\nbinaryData: {a: eA==}"),
            "data.a: is in `binaryData` too",
        ),
        (core("ConfigMap", "name: c", &format!("data: {{a: '{}'}}", long.repeat(1 << 15))), "limit of 1 MiB"),
        (format!("{unit}metadata: {{name: {long}}}\nspec: {{agent: shell, prompt: p}}"), "must be 1 to 63"),
        (format!("{unit}metadata: {{name: u}}\nspec: {{agent: shell}}"), "f:4: spec.prompt: is required"),
        (format!("{unit}metadata: {{name: u}}"), "f:1: spec: is required"),
    ];
    for (text, expected) in cases {
        assert_findings(&findings(text), &[expected]);
    }
    assert_findings(&findings(core("ConfigMap", &format!("name: {long}"), "")), &[]);
}
