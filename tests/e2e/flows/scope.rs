//! What a scope holds, and what keeps a built-in agent inside it.

use serde_json::json;

use super::{agent, calls, flow, mark, say};
use crate::model_server::ModelServer;
use crate::support::{Lab, assert_has};

#[test]
fn coverage_is_of_the_real_files_and_tools_and_evidence_stay_inside_the_roots() {
    let lab = Lab::new();
    for name in ["src/a.rs", "src/b.rs", "src/.hidden", "src/out.log", "src/vendor/c.rs", "other.rs"] {
        lab.write(name, format!("first of {name}\nsecond\n"));
    }
    lab.write(".gitignore", "*.log\n");
    let server = ModelServer::start(move |request| match request.turn() {
        0 => calls([
            ("read_file", json!({"path": "other.rs"})),
            ("read_file", json!({"path": "src/vendor/c.rs"})),
            ("bash", json!({"command": "cat other.rs src/b.rs"})),
            ("read_file", json!({"path": "./src/a.rs", "limit": 1})),
        ]),
        1 => calls([
            mark("other.rs"),
            mark("src/a.rs"),
            mark("src/b.rs"),
            ("read_file", json!({"path": "src/a.rs", "offset": 2})),
        ]),
        2 => calls([mark("./src/a.rs")]),
        _ => say("done"),
    });
    let roots = json!([{"kind": "code:repo", "path": "src", "exclude": ["vendor/**"]}]);
    let spec = json!({"scope": {"authorized": true, "roots": roots}, "coverage": {"reach": 1}, "budget": {"rounds": 1}});
    let lead = agent("boss", &json!({"tools": ["read_file", "bash"]}));
    let status = lab.run_flow(&flow(&server, 1, &[lead], &spec), 1);

    let results = server.take_requests().pop().unwrap().results();
    let (outside, marked) = ("outside the scope", "effective_depth");
    let expected = [
        outside,
        outside,
        "other.rs: Permission denied",
        "goes on",
        outside,
        "from line 2",
        marked,
        "second",
        marked,
    ];
    assert_eq!(results.len(), expected.len());
    for (result, words) in results.iter().zip(expected) {
        assert_has(&result.to_string(), &[words]);
    }
    let unreviewed = status["unreviewed"].as_array().unwrap();
    assert!(unreviewed.len() == 1 && unreviewed[0].to_string().contains("src/.hidden"), "{status:#}");
}
