//! What scripts file, and the history of fleets and of lanes.

mod formats;

use serde_json::{Value, json};

use crate::conformance::findings::{fingerprint, linter, standings};
use crate::conformance::pipeline;
use crate::flows::{agent, calls, flow, say};
use crate::model_server::ModelServer;
use crate::support::{Lab, assert_has, gate};

fn printing(id: &str, stdout: &str) -> Value {
    json!({"id": id, "findings": true, "env": {"TEXT": stdout}, "prompt": "printf %s \"$TEXT\""})
}

#[test]
fn a_script_whose_findings_cannot_be_filed_fails_and_says_why() {
    let lab = Lab::new();
    lab.write("a.py", "one\n");
    let flaw = |path: &str, line: u32| json!({"file_path": path, "line_range": [line, line], "summary": "Odd", "severity": "low", "evidence": {"rationale": "So."}});
    let sarif = |run: Value| json!({"version": "2.1.0", "runs": [run]});
    let cases = [
        (json!("Checking"), "summary is missing"),
        (flaw("a.py", 2), "no line 2"),
        (flaw("../home", 1), "outside the workspace"),
        (json!({"reviewed": ["none.py"]}), "none.py"),
        (json!({"reviewed": "a.py"}), "`reviewed`"),
        (json!({"runs": []}), "2.1.0"),
        (sarif(json!({"results": [], "invocations": [{"executionSuccessful": false}]})), "tool has failed"),
    ];
    let cases = cases.map(|(value, cause)| (value.to_string(), cause));
    let cases = [&cases[..], &[("Checking...".into(), "not JSON")]].concat();
    let nodes: Vec<_> =
        cases.iter().enumerate().map(|(index, it)| printing(&format!("n{index}"), &it.0)).collect();
    lab.start(json!({"nodes": nodes}));
    lab.try_verb("wait pipeline/test").expect(1);
    let report = lab.try_verb("findings test -o json --fail-on critical").expect(1).json();
    assert_eq!(report["setbacks"].as_array().unwrap().len(), cases.len());
    for (setback, (_, cause)) in report["setbacks"].as_array().unwrap().iter().zip(cases) {
        assert_has(setback["message"].as_str().unwrap(), &["cannot file its findings", cause]);
    }
}

#[test]
fn a_gate_passes_neither_a_run_at_work_nor_one_that_reviews_nothing() {
    let lab = Lab::new();
    lab.start(json!({"nodes": [{"id": "a", "prompt": "true"}]}));
    lab.verb("wait pipeline/test");
    lab.try_verb("findings test --fail-on high").expect(2).says(&["findings: true"]);
    lab.start(json!({"nodes": [{"id": "a", "findings": true, "prompt": gate("go")}]}));
    lab.try_verb("findings test --fail-on high").expect(1).says(&["still running"]);
    lab.write("go", "");
    lab.verb("wait pipeline/test");
    lab.verb("findings test --fail-on high");
    lab.try_verb("findings test --fail-on grave").expect(2).says(&["critical"]);
    lab.try_verb("findings dismiss fnd_1 --reason=").expect(2).says(&["reason"]);
}

#[test]
fn a_retried_run_is_compared_with_the_one_before_it_and_a_deleted_object_leaves_nothing() {
    let lab = Lab::new();
    lab.write("words", "Text is run");
    lab.write("a.py", "eval(a)\n");
    lab.start(json!({"nodes": [linter(), {"id": "flaky", "prompt": "test -e go"}]}));
    lab.try_verb("wait pipeline/test").expect(1);
    assert_eq!(standings(&lab.report()), ["a.py:1 new"]);
    lab.write("go", "");
    lab.verb("retry pipeline/test --wait");
    let report = lab.report();
    assert_eq!((standings(&report), &report["complete"]), (vec!["a.py:1 new".into()], &json!(true)));

    lab.verb("delete pipeline/test");
    assert_eq!(std::fs::read_dir(lab.home().join("findings")).unwrap().count(), 0);
}

#[test]
fn a_pull_request_begins_with_its_base_and_shares_dismissals_within_its_repository() {
    let lab = Lab::new();
    let run = |repository: &str, number: Option<&str>, dismissed: &Value| {
        let mut object = pipeline("test", json!({"nodes": [linter()]}));
        let annotations = &mut object["metadata"]["annotations"];
        *annotations = dismissed.clone();
        annotations["agentflow.dev/repository"] = repository.into();
        annotations["agentflow.dev/rerun"] = format!("{repository}{number:?}").into();
        if let Some(number) = number {
            annotations["agentflow.dev/pull-request"] = number.into();
            annotations["agentflow.dev/commit"] = "a".repeat(40).into();
        }
        lab.write("test.json", object.to_string());
        lab.verb("apply -f test.json --wait");
        lab.report()
    };
    lab.write("words", "Text is run");
    lab.write("old.py", "eval(old)\n");
    assert_eq!(standings(&run("acme/a", None, &json!({}))), ["old.py:1 new"]);
    lab.write("added.py", "eval(added)\n");
    let pull = run("acme/a", Some("7"), &json!({}));
    assert_eq!(standings(&pull), ["added.py:1 new", "old.py:1 open"]);

    let dismissed =
        json!({format!("dismissed.agentflow.dev/{}", fingerprint(&pull, "added.py")): "From git"});
    assert_eq!(standings(&run("acme/b", None, &dismissed)), ["added.py:1 new", "old.py:1 new"]);
    assert_eq!(standings(&run("acme/a", Some("8"), &dismissed)), ["added.py:1 dismissed", "old.py:1 open"]);
    assert_eq!(standings(&run("acme/a", None, &json!({}))), ["added.py:1 new", "old.py:1 open"]);
    // The latest run is of another repository.
    let elsewhere = fingerprint(&run("acme/b", Some("1"), &json!({})), "old.py").to_owned();
    assert_ne!(elsewhere, fingerprint(&pull, "old.py"));
    lab.verb(&format!("findings dismiss {} --reason known", fingerprint(&pull, "old.py")));
    assert_eq!(standings(&run("acme/a", Some("7"), &json!({}))), ["added.py:1 open", "old.py:1 dismissed"]);
}

#[test]
fn a_fleet_sees_that_a_file_was_deleted_and_its_workflows_linter_covers_nothing() {
    let server = ModelServer::start(|request| match request.turn() {
        0 => calls([
            ("read_file", json!({"path": "a.txt"})),
            ("dispatch", json!({"kind": "workflow", "name": "lint"})),
        ]),
        1 => {
            let flaw = json!({"file_path": "a.txt", "line_range": [1, 1], "summary": "Weak", "severity": "low",
                "evidence": {"rationale": "It is."}});
            calls([("findings_report", flaw), ("join", json!({}))])
        }
        _ => say("Done."),
    });
    let lab = Lab::new();
    for (name, text) in [("words", "Text is run"), ("a.txt", "md5\n"), ("b.py", "eval(b)\n")] {
        lab.write(name, text);
    }
    lab.write("lint.json", pipeline("lint", json!({"template": true, "nodes": [linter()]})).to_string());
    lab.verb("apply -f lint.json");
    let more = json!({"pool": {"agents": ["lead"], "workflows": ["lint"]}});
    lab.run_flow(&flow(&server, 1, &[agent("lead", &json!({"tools": ["read_file"]}))], &more), 0);
    let first = lab.report();
    assert_eq!(
        (standings(&first), &first["covered"]),
        (vec!["a.txt:1 new".into(), "b.py:1 new".into()], &json!(0))
    );

    std::fs::remove_file(lab.work().join("a.txt")).unwrap();
    lab.write("b.py", "pass\n");
    lab.write("c.py", "eval(c)\n");
    lab.verb("rerun agentiflow/test --wait");
    assert_eq!(standings(&lab.report()), ["a.txt:1 gone", "b.py:1 gone", "c.py:1 new"]);
}

#[test]
fn a_review_of_the_changed_files_follows_git_and_holds_a_pull_request_only_to_its_own_flaws() {
    let server = ModelServer::start(|request| {
        let body = request.body.to_string();
        let path = body.split_once("Review <").unwrap().1.split_once('>').unwrap().0;
        let flaw = json!({"file_path": path, "line_range": [1, 1], "summary": "Weak", "severity": "high",
            "evidence": {"rationale": "It is."}});
        let mark = crate::flows::mark(path);
        match request.turn() {
            0 => calls([("read_file", json!({"path": path}))]),
            1 if request.mentions("hurried") => calls([("findings_report", flaw)]),
            1 if request.mentions("md5(") => calls([("findings_report", flaw), mark]),
            1 => calls([mark]),
            _ => say("Done."),
        }
    });
    let lab = Lab::new();
    let node = json!({"id": "review", "agent": "builtin", "model": "m", "provider": {"baseUrl": server.origin},
        "findings": true, "fanout": {"changed": {"since": "base", "exclude": ["vendor"]}}, "prompt": "Review <{{ item.path }}>."});
    let mut object = pipeline("test", json!({"workingDir": "repo", "nodes": [node]}));
    object["metadata"]["annotations"] = json!({"agentflow.dev/pull-request": "1", "agentflow.dev/commit": "a".repeat(40), "agentflow.dev/base": "main"});
    lab.write("test.json", object.to_string());
    let commit = |script: &str| {
        let script = format!("{script}; git add -A; git -c user.name=a -c user.email=a@b commit -qm x");
        lab.bash(&format!("mkdir -p repo; cd repo; {script}"));
    };
    commit("git init -qb main; echo 'sha(a)' > a.py");
    commit(
        r"git checkout -qb pull; echo 'md5(a)' > a.py; echo 'md5(b)' > b.py; echo 'md5(c)' > c.py; printf '\0' > d.png",
    );
    lab.verb("apply -f test.json --wait");
    let first = lab.report();
    assert_eq!(standings(&first), ["a.py:1 new", "b.py:1 new", "c.py:1 new"]);
    assert_eq!((&first["complete"], &first["unreviewed"][0]["name"]), (&json!(true), &json!("d.png")));

    commit("git mv b.py moved.py; echo hurried >> c.py");
    let second = lab.report_of_rerun();
    assert_eq!(standings(&second), ["a.py:1 open", "c.py:1 open", "moved.py:1 open"]);
    assert_eq!(fingerprint(&second, "moved.py"), fingerprint(&first, "b.py"));
    lab.try_verb("findings test --fail-on critical").expect(1).says(&["1 file not reviewed"]);

    commit("git checkout -q main a.py; git rm -q moved.py; echo 'sha(c)' > c.py");
    assert_eq!(standings(&lab.report_of_rerun()), ["a.py:1 open", "c.py:1 gone", "moved.py:1 gone"]);
    assert_has(&lab.verb("findings test --fail-on info"), &["inherited"]);

    commit("git rm -q c.py; echo 'md5(h)' > h.py");
    assert_eq!(standings(&lab.report_of_rerun()), ["a.py:1 open", "h.py:1 new"]);
    // No reviewer runs for the next three commits.
    for (hide, place) in
        [(r"printf '\0' >> h.py", "h.py:1 open"), ("mkdir vendor; git mv h.py vendor", "vendor/h.py:1 open")]
    {
        commit(hide);
        assert_eq!(standings(&lab.report_of_rerun()), ["a.py:1 open", place]);
        lab.try_verb("findings test --fail-on high").expect(1).says(&["1 open finding"]);
    }
    commit("git rm -q vendor/h.py");
    assert_eq!(standings(&lab.report_of_rerun()), ["a.py:1 open", "vendor/h.py:1 gone"]);
    lab.verb("findings test --fail-on info");

    // What a review has left undone is not taken as done by the next.
    object["spec"]["nodes"][0]["fanout"]["changed"]["since"] = "last_run".into();
    lab.write("test.json", object.to_string());
    commit("echo hurried > e.py");
    lab.verb("apply -f test.json --wait");
    assert_eq!(lab.report_of_rerun()["message"], "1 file not reviewed");
}
