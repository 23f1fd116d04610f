//! YAML and JSON as files have them, and the limits.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{assert_findings, findings, pipeline, plain_file, resource, spec};
use crate::manifest::{MAX_BYTES, read, to_yaml};

#[test]
fn reads_several_documents_and_skips_empty_ones() {
    let text = format!(
        "\u{feff}# note\n---\n{}---\n# none\n---\n{}...\n",
        plain_file("", ""),
        pipeline("nodes: []")
    );
    let documents = read("f", text.replace('\n', "\r\n").as_bytes());
    assert_eq!(
        documents.iter().map(|it| (it.line(), it.resource.is_some())).collect::<Vec<_>>(),
        [(3, true), (9, true)]
    );
    assert!(read("f", b"").is_empty());
}

#[test]
fn keeps_the_documents_before_a_syntax_error() {
    let text = format!("{}---\nname: [\n", plain_file("bad: 1", "agent: shell"));
    assert_findings(&findings(text), &["f:2: bad: unknown key", "f:6: not valid YAML"]);
}

#[test]
fn reads_json_as_tools_write_it() {
    let text = "\u{feff}{\n\t\"name\":\t\"p\",\r\n\t\"nodes\": [{\"id\":\"a\",\"prompt\":\"\\ud83d\\ude00\\/\u{7f}\"}]}";
    assert_eq!(spec(text)["nodes"][0]["prompt"], "😀/\u{7f}");
    assert_eq!(read("f", format!("{text}\n{}", &text[3..]).as_bytes()).len(), 2);
}

#[test]
fn places_json_faults() {
    let text = "{\"name\": \"p\",\n\"concurrency\":\n0\n,\n\"nodes\": [\n7\n]}";
    assert_findings(
        &findings(text),
        &["f:2: concurrency: must be at least 1", "f:6: nodes[0]: must be a map"],
    );
    let broken = read("p.json", b"{\n\"name\": \"p\"\n\"a\": 1}").remove(0).findings(Vec::new());
    assert_eq!(broken[0].to_string(), "p.json:3: not valid JSON: expected `,` or `}` (column 1)");
}

#[test]
fn flow_style_is_not_taken_for_json() {
    assert_eq!(spec("{name: p, nodes: [{id: a, prompt: b}]} # note")["nodes"][0]["id"], "a");
}

#[test]
fn a_block_ends_with_a_line_break_even_if_the_file_does_not() {
    let start = "name: p\nnodes:\n- id: a\n  prompt: |\n    é\n    b";
    for end in ["", "\n", "\r", "\r\r\n", "\n  agent: shell", "\n# c"] {
        assert_eq!(spec(&format!("{start}{end}"))["nodes"][0]["prompt"], "é\nb\n", "{end:?}");
    }
}

#[test]
fn refuses_what_kubectl_would_silently_read_otherwise() {
    let with = |value: &str| {
        pipeline(&format!("nodes: [{{id: a, agent: shell, prompt: p, fanout: {{values: [{value}]}}}}]"))
    };
    for (text, words) in [
        (with("'a\u{2028} b'"), "takes U+2028 for a line break"),
        (format!("{0}...\n# next\n{0}", with("1")), "drops a document after `...`"),
        (format!("{0}---\n{0}", with("1")).replace('\n', "\r"), "only a carriage return"),
        (with("18446744073709551615"), "a cluster would round"),
        (with("{0.1234567891: a}"), "does not read this key as text"),
        (with("{a:1}"), "put a space after the colon"),
    ] {
        assert_findings(&findings(text), &[words]);
    }
    let bound = "agent: shell, output_schema: {maximum: 18446744073709551615}, description: 'a\u{2028}b'";
    for text in [
        format!("{0}...\n---\n{0}...\n", with("{1.5: a}")),
        plain_file("", bound),
        "kind: List\nitems:".into(),
    ] {
        assert_findings(&findings(text), &[]);
    }
}

#[test]
fn names_what_cannot_be_seen() {
    assert_findings(&findings("name: p\nconcurrency:\u{a0}1\nnodes: []"), &["line 2 has a no-break space"]);
    assert_findings(&findings(plain_file("\u{a0}x: 1", "agent: shell")), &["\\u{a0}x: unknown key"]);
    let commented = read("p.json", b"// note\n{\"a\": 1,\n\"b\": 2}").remove(0).findings(Vec::new());
    assert!(commented[0].to_string().starts_with("p.json:1: not valid JSON"), "{commented:?}");
}

#[test]
fn works_out_anchors_and_merge_keys() {
    let text = "name: p\nnodes:\n- &a {id: a, prompt: p, model: m}\n- &b {id: b, prompt: q, retries: 2}\n\
                - {<<: [*a, *b], id: c}\n- {id: d, <<: *a}";
    let nodes = &spec(text)["nodes"];
    assert_eq!(nodes[2], json!({"id": "c", "prompt": "p", "model": "m", "retries": 2}));
    assert_eq!(nodes[3]["id"], "d");
    let contested = pipeline("nodes: [&a {id: a, prompt: p, agent: shell}, {id: b, <<: *a}]");
    assert_findings(&findings(contested), &["spec.nodes[1].id: kubectl lets the `<<` below replace"]);
}

#[test]
fn refuses_a_repeated_key() {
    let yaml = plain_file("name: q", "agent: shell, env: {A: x, A: y}");
    assert_findings(
        &findings(yaml),
        &["f:2: name: is given more than once", "nodes[0].env.A: is given more"],
    );
    let json = r#"{"name": "p", "nodes": [{"id": "a", "agent": "shell", "prompt": "a", "prompt": "b"}]}"#;
    assert_findings(&findings(json), &["nodes[0].prompt: is given more than once"]);
}

#[test]
fn refuses_what_is_not_a_manifest() {
    let cases: [(&[u8], &str); 8] = [
        (b"name: p\nx: \xff", "f:2: the file is not UTF-8"),
        (b"n\0a\0", "f:1: the file holds a NUL"),
        (b"just words", "f:1: a document must be a map"),
        (b"[1]", "f:1: a document must be a map"),
        (
            b"a: 1\nprompt: {{ item.x }}",
            "f:2: a key must be text; put a value that starts with `{{` in quotes",
        ),
        (b"a: !!python/object x", "tags are not supported"),
        (b"a: &a [*a]", "an alias lies within its anchor"),
        (b"a: {<<: 1}", "`<<` takes a map"),
    ];
    for (bytes, expected) in cases {
        assert_findings(&findings(bytes), &[expected]);
    }
}

#[test]
fn names_the_limit_that_is_passed() {
    let levels = (1..12).map(|level| format!("- &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    let laughs = format!("- &a0 []\n{}", levels.collect::<String>());
    let long = format!("- &a \"{}\"\n{}", "x".repeat(1 << 20), "- *a\n".repeat(64));
    let nested = |inner: &str| format!("{}{inner}{}", "[".repeat(40), "]".repeat(40));
    let cases = [
        (" ".repeat(MAX_BYTES + 1), "limit of 16 MiB"),
        ("[".repeat(100_000), "limit of 64"),
        ("{\"a\":".repeat(100_000), "limit of 64"),
        ("- ".repeat(100_000), "limit of 64"),
        (format!("- &a {}\n- {}", nested(""), nested("*a")), "limit of 64"),
        (laughs, "limit of 2000000 values"),
        (long, "limit of 64 MiB"),
    ];
    for (text, limit) in cases {
        assert_findings(&findings(text), &[limit]);
    }
}

#[test]
fn reads_a_long_prompt() {
    let prompt = "word ".repeat(1 << 18);
    let imported = resource(&json!({"name": "p", "nodes": [{"id": "a", "prompt": prompt}]}).to_string());
    assert_eq!(spec(&to_yaml(&imported).unwrap())["nodes"][0]["prompt"], prompt);
}

#[test]
fn quotes_what_yaml_1_1_would_misread() {
    for text in ["yes", "No", "on", "y", "n", "1_000", "010", "1:30", "1e3", "2001-01-01", "<<", "=", "~", ""]
    {
        assert_eq!(to_yaml(&json!({text: [text]})).unwrap(), format!("\"{text}\":\n- \"{text}\"\n"));
    }
    assert_eq!(to_yaml(&json!({"a": "b\nc\n", "d": "-v"})).unwrap(), "a: |\n  b\n  c\nd: -v\n");
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = || "[ynoO01_:.e#'\"\\\\ \t\r\n\u{0}\u{85}\u{2028}\u{feff}é😀<~|>&*!%,\\[{-]{0,6}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn conversion_reads_back_equal(value in any_value()) {
        let node = json!({"id": "a", "prompt": "p", "fanout": {"values": [value]}});
        let imported = resource(&json!({"name": "p", "nodes": [node]}).to_string());
        prop_assert_eq!(resource(&to_yaml(&imported).unwrap()), imported);
    }

    #[test]
    fn a_document_has_a_resource_or_a_finding(
        pieces in prop::collection::vec(prop::sample::select(&[
            "name: p\n", "nodes: ", "id: ", "fanout: ", "matrix: ", "target: ", "provider: ", "node_defaults: ",
            "apiVersion: v1\n", "kind: Secret\n", "data: ", "- ", "[", "]", "{", "}", ",", "\n", "  ", "&a ", "*a ",
            "<<: ", "|", "\"", "~", "x", "0", "---\n", "!", "?", "\t", "é",
        ][..]), 0..14)
    ) {
        let text = pieces.concat();
        let unread = read("f", text.as_bytes()).iter().filter(|it| it.resource.is_none()).count();
        prop_assert!(findings(&text).len() >= unread);
    }
}
