//! What kubectl stores of a file is what our reader makes of it, unless that says why it cannot be.

use agentflow_crds::{Resource, manifest};

use crate::support::{Lab, assert_has};

/// It never runs. `§` is its name, and it ends where a block may follow.
const CLEAN: &str = "\
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata: {name: §}
spec:
  template: true
  nodes:
    - id: é
      agent: shell
      prompt: |
        echo 日本
        echo two
";

/// Fan-out values, apart by `|`.
const SAME: &str = "0o17|0x1F|0X1F|-0b11|1e3|1.e3|.5|.5_|5.|1_000|+1|-0|2.0|1e19|1e400|9007199254740993|0.1234567891|\
    123456789012345678901234567890|2001-01-01|2001-1-1 10:00:00|1:30|=|~|True|!!str 1|!!float 1|a#b # c|'a''b'|\
    \"\\e\\N\\L\\U0001F600\"|{b: 1, a: ~}|{1: a, 1.5: b, true: c}|{'<<': 1}|{<<: [{a: 1}, {a: 2, b: 3}]}|\
    {<<: {a: 1}, a: 2}|[&a {k: 1}, *a]|[a: b]|>-\n            a\n\n             b\n            c";
const REFUSED: &[(&str, &str)] = &[
    ("no", "kubectl reads as `false`"),
    ("y", "kubectl reads as `true`"),
    ("{on: 1}", "does not read this key as text"),
    ("010", "octal"),
    (".inf", "infinity"),
    ("18446744073709551615", "would round"),
    ("{a: 1, a: 2}", "more than once"),
    ("{a: 2, <<: {a: 1}}", "move the `<<`"),
    ("{a:1}", "space after the colon"),
    ("'a\u{85}b'", "line break"),
    ("!!binary aGk=", "tags are not supported"),
];

fn with_value(value: &str) -> String {
    format!("{CLEAN}      fanout:\n        values:\n          - {value}\n")
}

/// Ways to save `CLEAN` that change nothing.
fn saved() -> Vec<String> {
    let item = format!("items:\n- {}", CLEAN.trim_end().replace('\n', "\n  "));
    vec![
        CLEAN.into(),
        CLEAN.trim_end().into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\r\r\n"),
        format!("# a\n---\n# only a comment\n--- # b\n{CLEAN}...\n---\n"),
        CLEAN.replace("agent: shell", "<<: [&base {agent: shell}, *base] # merged"),
        format!("apiVersion: v1\nkind: List\n{item}\n"),
    ]
}

fn ours(bytes: &[u8]) -> Result<Resource, String> {
    let mut documents = manifest::read("f", bytes);
    let findings = documents.iter().flat_map(|it| it.findings(Vec::new()));
    findings.map(|it| it.message).next().map_or_else(|| Ok(documents.remove(0).resource.unwrap()), Err)
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_file_means_what_it_means_to_kubectl_or_is_refused_with_the_cause() {
    let (lab, saved) = (Lab::in_cluster(), saved());
    let texts = saved.iter().cloned().chain(SAME.split('|').map(with_value));
    let texts: Vec<_> =
        (100..).zip(texts).map(|(number, text)| text.replace('§', &format!("p{number}"))).collect();
    for (number, text) in texts.iter().enumerate() {
        lab.write(&format!("é/{number} ü.yaml"), text);
    }
    lab.kubectl("apply -f é");
    let stored =
        lab.kubectl_list("pipelines").into_iter().map(|it| serde_json::from_value::<Resource>(it).unwrap());
    let stored: Vec<_> = stored.collect();
    assert_eq!(stored.len(), texts.len());
    for (text, stored) in texts.iter().zip(&stored) {
        assert_eq!(ours(text.as_bytes()).unwrap().work(), stored.work(), "{text:?}");
    }
    assert!(stored[..saved.len()].iter().all(|it| it.work() == stored[0].work()));

    let clean = CLEAN.replace('§', "p");
    let utf16 = "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let files =
        [(utf16, "save it as UTF-8"), (format!("{clean}...\n{clean}").into_bytes(), "drops a document")];
    let values = REFUSED.iter().map(|(value, cause)| (with_value(value).replace('§', "p").into(), *cause));
    for (bytes, cause) in values.chain(files) {
        assert_has(&ours(&bytes).unwrap_err(), &[cause]);
    }
}
