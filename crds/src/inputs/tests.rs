use serde_json::{Value, json};

use crate::{PipelineSpec, Problem, Rerun, Resource};

fn spec(mut spec: Value) -> PipelineSpec {
    spec.as_object_mut().unwrap().entry("nodes").or_insert(json!([{"id": "a", "prompt": "Go."}]));
    serde_json::from_value(spec).unwrap()
}

fn listed(problems: &[Problem]) -> String {
    problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n")
}

/// As a run is admitted.
fn bound(spec: &PipelineSpec, values: Value) -> Result<PipelineSpec, String> {
    let bound = spec.bind(&serde_json::from_value(values).unwrap()).map_err(|it| listed(&it))?;
    Some(listed(&bound.check())).filter(|it| !it.is_empty()).map_or(Ok(bound), Err)
}

#[test]
fn a_given_value_takes_the_inputs_type_or_is_refused() {
    let cases = [
        (json!({}), json!(12), Ok(json!("12"))),
        (json!({}), json!("[1]"), Ok(json!("[1]"))),
        (json!({"default": 1}), json!("12"), Ok(json!(12))),
        (json!({"default": 1}), json!("1.5"), Err("inputs.x: must be a whole number")),
        (json!({"type": "number"}), json!("2.0"), Ok(json!(2))),
        (json!({"type": "boolean"}), json!("false"), Ok(json!(false))),
        (json!({"type": "boolean"}), json!("no"), Err("must be `true` or `false`")),
        (json!({"type": "list"}), json!(r#"["a", 1]"#), Ok(json!(["a", 1]))),
        (json!({"type": "list"}), json!("a,b"), Err("must be a list")),
        (json!({"enum": ["low", "high"]}), json!("hihg"), Err("did you mean `high`?")),
        (json!({}), json!(null), Err("must be text")),
        (json!({}), json!("a".repeat(200_000)), Err("the limit is 131072")),
    ];
    for (input, given, expected) in cases {
        let got = bound(&spec(json!({"inputs": {"x": input}})), json!({"x": given}));
        match (got.map(|it| it.inputs.unwrap()["x"].current().unwrap()), expected) {
            (Err(why), Err(words)) => assert!(why.contains(words), "{why}"),
            (got, expected) => assert_eq!(got, expected.map_err(String::from)),
        }
    }
}

#[test]
fn missing_unknown_and_misplaced_inputs_are_named() {
    let needy = spec(json!({"inputs": {"focus": {}}}));
    assert_eq!(listed(&needy.check()), "");
    let expected = "inputs: there is no input `focsu`; did you mean `focus`?\ninputs.focus: is required and has no value";
    assert_eq!(bound(&needy, json!({"focsu": "a"})).unwrap_err(), expected);

    let faulty = spec(json!({
        "inputs": {"a-b": {}, "n": {"type": "integer", "default": "3"}},
        "nodes": [{"id": "a", "prompt": "{{ inputs.n }}", "env": {"N": "{{ inputs.n }}"}}],
    }));
    let places: Vec<_> = faulty.check().iter().map(|problem| problem.path.to_string()).collect();
    assert_eq!(places, ["inputs.a-b", "inputs.n.default", "nodes[0].env.N"]);
}

fn source(url: &str, reference: &str, value: &str) -> Result<(String, Option<String>), String> {
    let git = json!({"url": url, "ref": reference});
    let written = spec(json!({"inputs": {"x": {}, "y": {"default": "y"}}, "workspace": {"git": git}}));
    let git = bound(&written, json!({"x": value}))?.workspace.unwrap().git.unwrap();
    Ok((git.url, git.reference))
}

#[test]
fn a_value_in_a_url_or_ref_is_never_an_option_a_transport_or_a_host() {
    let (x, in_path) = ("{{ inputs.x }}", "https://host/{{inputs.x}}.git");
    assert_eq!(source(in_path, x, "a/b"), Ok(("https://host/a/b.git".into(), Some("a/b".into()))));
    assert_eq!(source(x, "main", "git@host:a").unwrap().0, "git@host:a");
    assert_eq!(source("/repo", x, "").unwrap().1, None);
    let refused = [
        (
            x,
            "main",
            &["--upload-pack=x", "ext::x", "ftp://host/a", "https://a:b@host/c", "", "/{{ inputs.y }}"][..],
        ),
        (in_path, "main", &["../a", "a/../../b", "%2e%2e/a", "a?b", "a#", "/a", ""]),
        ("host:{{ inputs.x }}", "main", &["//other/a", ":x", "-x"]),
        ("https://host{{ inputs.x }}", "main", &[".other/a"]),
        ("{{ inputs.x }}://host/a", "main", &["ssh"]),
        ("/repo", x, &["--force", "+a", "a:b", "a b", "a\n", "{{inputs.y}}"]),
        ("/repo", "{{ inputs.x | upper }}", &["a"]),
        ("/repo", "{{ inputs.z }}", &["a"]),
    ];
    for (url, reference, values) in refused {
        for value in values {
            let refusal = source(url, reference, value).expect_err(value);
            assert!(refusal.starts_with("workspace.git."), "{value}: {refusal}");
        }
    }
}

#[test]
fn a_rerun_annotation_gives_values_only_as_json() {
    let values = |text: &str| {
        let metadata = json!({"name": "a", "annotations": {"agentflow.dev/rerun": text}});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        Rerun::of(&serde_json::from_value::<Resource>(object).unwrap()).map(|it| json!(it.inputs))
    };
    assert_eq!(values("monday"), Ok(json!({})));
    assert_eq!(values(r#"{"inputs": {"a": 1}}"#), Ok(json!({"a": 1})));
    assert!(listed(&values(r#"{"a": 1}"#).unwrap_err()).contains("must be like"));
}
