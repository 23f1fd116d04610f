//! JSON outputs and the cache, in a pipeline that a Python file builds.

use serde_json::{Value, json};

use crate::support::{Lab, assert_has};

const SCRIPT: &str = r#"
import json, os
from agentflow import Graph, builtin, fanout, shell

schema = {"required": ["n"], "properties": {"n": {"type": "integer"}, "gone": {"const": None}}}
model = {"name": "script", "file": "replies.json"}
with Graph("test", node_defaults={"cache": True}, workspace=json.load(open("workspace.json"))) as dag:
    ask = builtin(task_id="ask", prompt="Count.", provider=model, output_schema=schema, output_key="count")
    each = fanout(shell(task_id="each", script="cat {{ item.value }}", cache_files=["{{ item.value }}"]), ["a", "b"])
    ask >> each >> shell(task_id="last", script=open("last").read())
    shell(task_id="misfit", script="""echo '{"n": 1, "gone": 1}'""", output_schema=schema) << each
    shell(task_id="words", script="echo words") >> shell(task_id="read", script="echo {{ nodes.words.json }}")
print(dag.to_yaml())
"#;

fn cached(nodes: &Value) -> Vec<&str> {
    nodes
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, node)| node["cached"] == true)
        .map(|(id, _)| &**id)
        .collect()
}

pub(crate) fn json_is_checked_corrected_and_read_and_then_served_from_the_cache(lab: &Lab) {
    let turns = json!([{"say": "Seven."}, {"say": r#"{"n": 7, "gone": null}"#}]);
    lab.write("replies.json", json!({"conversations": [{"turns": turns}]}).to_string());
    let claim = lab.here(json!({}))["workspace"]["claimName"].take();
    lab.write("workspace.json", json!(claim.as_str().map(|it| json!({"claim_name": it}))).to_string());
    let last = "echo {{ nodes.ask.json.n }} {{ fanouts.each.nodes | sum(attribute='json.x') }}";
    for (name, text) in [("test.py", SCRIPT), ("a", r#"{"x": 1}"#), ("b", r#"{"x": 2}"#), ("last", last)] {
        lab.write(name, text);
    }
    let result_of = |verb: &str| {
        let said = lab.try_verb(&format!("{verb} --wait")).expect(1).stderr;
        (lab.try_verb("output pipeline/test -o json").json(), said)
    };

    let (first, _) = result_of("apply -f test.py");
    let nodes = &first["nodes"];
    assert_eq!(first["outputs"], json!({"count": {"n": 7, "gone": null}}), "{first:#}");
    assert_eq!((&nodes["last"]["output"], &nodes["each_0"]["json"]), (&json!("7 3"), &json!({"x": 1})));
    assert_has(nodes["misfit"]["message"].as_str().unwrap(), &["at /gone: value must be null"]);
    assert_has(nodes["read"]["message"].as_str().unwrap(), &["the output of `words` is not JSON", "line 1"]);
    assert_eq!(cached(nodes), [""; 0]);

    lab.write("b", r#"{"x": 4}"#);
    lab.write("last", format!("{last} edited"));
    lab.verb("delete pipeline/test");
    let (second, said) = result_of("apply -f test.py");
    assert_eq!(cached(&second["nodes"]), ["ask", "each_0", "words"], "{second:#}");
    assert_eq!(second["nodes"]["last"]["output"], "7 5 edited");
    assert_has(&said, &["(3 cached)"]);
    assert_eq!(lab.unit_in("Completed", "ask")["status"]["message"], "taken from the cache");
    lab.change_host();
    assert_eq!(lab.nodes(), second["nodes"]);
}
