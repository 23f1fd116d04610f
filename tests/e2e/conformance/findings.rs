//! Findings from run to run.

use serde_json::{Value, json};

use crate::flows::{calls, say};
use crate::model_server::ModelServer;
use crate::support::{Lab, assert_has};

/// Files each line of a `*.py` that has `eval`, in the words of the file `words`.
pub(crate) const LINTER: &str = r#"
import glob, json
paths = sorted(glob.glob("*.py"))
for path in paths:
    for number, line in enumerate(open(path), 1):
        if "eval" in line:
            flaw = {"file_path": path, "line_range": [number, number], "severity": "high", "cwe": [95]}
            print(json.dumps(flaw | {"summary": open("words").read(), "evidence": {"rationale": "It runs text."}}))
print(json.dumps({"reviewed": paths}))
"#;

pub(crate) fn linter() -> Value {
    json!({"id": "lint", "agent": "python", "findings": true, "prompt": LINTER})
}

impl Lab {
    #[track_caller]
    pub(crate) fn report(&self) -> Value {
        self.try_verb("findings test -o json").expect(0).json()
    }

    #[track_caller]
    pub(crate) fn report_of_rerun(&self) -> Value {
        self.try_verb("rerun pipeline/test --wait");
        self.report()
    }
}

/// Such as `a.py:2 new`, for each finding that is open, dismissed or gone.
pub(crate) fn standings(report: &Value) -> Vec<String> {
    let all = ["findings", "dismissed", "gone"].into_iter().flat_map(|list| report[list].as_array().unwrap());
    let line = |it: &Value| {
        let status = if it["dismissal"].is_null() { it["status"].as_str().unwrap() } else { "dismissed" };
        format!("{}:{} {status}", it["file_path"].as_str().unwrap(), it["line_range"][0])
    };
    let mut lines: Vec<_> = all.map(line).collect();
    lines.sort();
    lines
}

pub(crate) fn fingerprint<'a>(report: &'a Value, path: &str) -> &'a str {
    let mut all = report["findings"].as_array().unwrap().iter();
    all.find(|it| it["file_path"] == path).unwrap()["fingerprint"].as_str().unwrap()
}

pub(crate) fn findings_are_told_apart_across_runs_and_a_dismissal_lasts(lab: &Lab) {
    for name in ["moves", "fixed", "deleted"] {
        lab.write(&format!("{name}.py"), format!("def f():\n  eval({name})\n"));
    }
    lab.write("words", "Text is run");
    lab.start_here(json!({"historyLimit": 1, "nodes": [linter()]}));
    lab.verb("wait pipeline/test");
    let first = lab.report();
    assert_eq!(standings(&first), ["deleted.py:2 new", "fixed.py:2 new", "moves.py:2 new"]);
    lab.try_verb("findings pipeline/test --fail-on high")
        .expect(1)
        .says(&["3 open findings at high or above"]);
    lab.verb("findings test --fail-on critical");

    lab.write("moves.py", "import os\n\ndef f():\n    eval(moves)\n");
    lab.write("fixed.py", "def f():\n  pass\n");
    std::fs::remove_file(lab.work().join("deleted.py")).unwrap();
    lab.write("words", "Code injection");
    let second = lab.report_of_rerun();
    assert_eq!(standings(&second), ["deleted.py:2 gone", "fixed.py:2 gone", "moves.py:4 open"]);
    assert_eq!(second["compared_with"], first["run"]);
    let id = fingerprint(&first, "moves.py");
    assert_eq!(fingerprint(&second, "moves.py"), id);

    lab.try_verb("findings dismiss 0123456789abcdef --reason no").expect(2).says(&["no finding"]);
    lab.try_verb(&format!("findings restore {id}")).expect(2).says(&["not dismissed"]);
    assert_has(&lab.verb(&format!("findings dismiss {id} --reason trusted")), &["pipeline/test", id]);
    lab.verb("apply -f test.json");
    lab.change_host();
    lab.write("moves.py", "def f():\n  eval(moves)\n");
    assert_eq!(standings(&lab.report_of_rerun()), ["moves.py:2 dismissed"]);
    assert_has(&lab.verb("findings test --fail-on info"), &["1 dismissed", "Dismissed: trusted"]);
    lab.verb("findings restore fnd_1 --in test");
    assert_eq!(standings(&lab.report()), ["moves.py:2 open"]);
}

pub(crate) fn a_node_that_has_not_reviewed_a_file_loses_no_finding_and_passes_no_gate(lab: &Lab) {
    let server = ModelServer::start_for(lab, |request| {
        let flaw = json!({"file_path": "a.py", "line_range": [1, 1], "summary": "Weak", "severity": "low",
            "evidence": {"rationale": "It is."}});
        let mark = crate::flows::mark("a.py");
        match request.turn() {
            0 => calls([("read_file", json!({"path": "a.py"}))]),
            1 if request.mentions("md5(") => calls([("findings_report", flaw), mark]),
            1 if request.mentions("sha256(") => calls([mark]),
            _ => say("I will not help."),
        }
    });
    let provider = json!({"baseUrl": format!("{}/v1", server.origin)});
    let agent = |id| json!({"id": id, "agent": "builtin", "model": "m", "provider": provider, "prompt": id});
    let mut nodes = [agent("Review"), agent("Chat"), linter()];
    nodes[0]["findings"] = true.into();
    lab.write("a.py", "md5(x)\n");
    lab.start_here(json!({"nodes": nodes}));
    lab.verb("wait pipeline/test");
    assert_has(&lab.verb("findings test --fail-on medium"), &["is complete", "1 new", "filed by Review"]);
    for request in server.take_requests() {
        assert_eq!(request.tools().contains(&"findings_report"), !request.mentions("Chat"));
    }

    // The linter still goes through the file.
    lab.write("a.py", "crc(x)\n");
    assert_eq!(standings(&lab.report_of_rerun()), ["a.py:1 open"]);
    let refused = lab.try_verb("findings test --fail-on critical").expect(1);
    refused.says(&["incomplete", "Review: recorded nothing"]);
    assert_has(&refused.stdout, &["INCOMPLETE", "I will not help.", "filed in an earlier run"]);

    lab.write("a.py", "sha256(x)\n");
    assert_eq!(standings(&lab.report_of_rerun()), ["a.py:1 gone"]);
    lab.verb("findings test --fail-on info");
}
