//! `inspect -o mermaid` and `-o dot`.

use serde_json::json;

use crate::support::{Lab, plain};

#[test]
fn groups_are_folded_restarts_are_drawn_and_labels_stay_text() {
    let lab = Lab::new();
    let nodes = json!([
        {"id": "end", "agent": "claude", "model": "<b>\"m\"\\\n`#`&", "prompt": "x"},
        {"id": "each_one", "prompt": "x", "fanout": {"count": 300}, "depends_on": ["end"]},
        {"id": "pair", "prompt": "x", "fanout": {"count": 300}, "depends_on": ["each_one_{{ item.suffix }}"]},
        {"id": "check", "prompt": "x", "depends_on": ["pair_007"], "on_failure_restart": ["end"]},
    ]);
    lab.write("p.json", plain(&nodes).to_string());
    let mermaid = r#"flowchart TD
    n0["end<br>claude #60;b#62;#34;m#34;#92; #96;#35;#96;#38;"]
    n1[["each_one × 300<br>shell"]]
    n2[["pair × 300<br>shell"]]
    n3["check<br>shell"]
    n0 --> n1
    n1 --> n2
    n2 --> n3
    n3 -. on failure .-> n0
"#;
    assert_eq!(lab.ok("inspect p.json -o mermaid"), mermaid);
    let dot = r#"digraph "test" {
    node [shape=box];
    "end" [label="end\nclaude <b>\"m\"\\ `#`&amp;"];
    "each_one" [label="each_one × 300\nshell", shape=box3d];
    "pair" [label="pair × 300\nshell", shape=box3d];
    "check" [label="check\nshell"];
    "end" -> "each_one";
    "each_one" -> "pair";
    "pair" -> "check";
    "check" -> "end" [label="on failure", style=dashed, constraint=false];
}
"#;
    assert_eq!(lab.ok("inspect p.json -o dot"), dot);
}
