//! What an agent cannot pass off as evidence, and a search by syntax.

use serde_json::{Value, json};

use super::{agent, calls, flow, mark, say};
use crate::agents::offline::installed;
use crate::model_server::ModelServer;
use crate::support::{Lab, assert_has};

/// The results of the last call of the model with this name.
fn results(server: &ModelServer, model: &str) -> Vec<String> {
    let requests = server.take_requests();
    let last = requests.iter().rfind(|request| request.agent() == model).unwrap();
    last.results().iter().map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into)).collect()
}

fn quoting(code: &str) -> (&'static str, Value) {
    let evidence = json!({"rationale": "It is run.", "code_excerpt": code});
    (
        "findings_report",
        json!({"file_path": "a.py", "summary": "Injection", "severity": "high", "evidence": evidence}),
    )
}

#[test]
fn made_up_code_an_emptied_file_and_a_filers_own_subagent_count_for_nothing() {
    let verifier = |kind| ("dispatch", json!({"kind": kind, "name": "judge", "prompt": "Go.", "wait": true}));
    let server = ModelServer::start(move |request| match (request.agent(), request.turn()) {
        ("boss", 0) => calls([
            quoting("exec(name)"),
            quoting("eval( name )"),
            ("write_file", json!({"path": "b.py", "content": ""})),
            mark("b.py"),
            mark("empty.py"),
            verifier("subagent"),
            verifier("agent"),
        ]),
        ("judge", 0) => calls([("findings_verify", json!({"finding_id": "fnd_1", "status": "confirmed"}))]),
        _ => say(&request.last_result().to_string()),
    });
    let lab = Lab::new();
    for (path, text) in [("a.py", "eval(name)\n"), ("b.py", "pass\n"), ("empty.py", "")] {
        lab.write(path, text);
    }
    let agents = [
        agent("boss", &json!({"tools": ["write_file"]})),
        agent("judge", &json!({"tools": ["findings.verify"]})),
    ];
    lab.run_flow(&flow(&server, 1, &agents, &json!({})), 0);
    let expected = [
        r#""a.py" does not have "exec(name)""#,
        "fnd_1",
        "Wrote 0 bytes",
        "has been emptied",
        "effective_depth",
        "you are a subagent of `lead`",
        "confirmed",
    ];
    let results = results(&server, "boss");
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, part)| assert_has(result, &[part]));
}

#[test]
fn ast_grep_searches_the_scope_and_nothing_else() {
    let Some(program) = installed("syntax", "syntax/bin/ast-grep") else { return };
    let programs = program.parent().unwrap();
    let search = |pattern, lang| ("ast_grep", json!({"pattern": pattern, "lang": lang}));
    let server = ModelServer::start(move |request| match request.turn() {
        0 => calls([
            search("eval($A)", "python"),
            search("exec($A)", "python"),
            search("a", "--help"),
            quoting("eval"),
        ]),
        _ => say("Done."),
    });
    let lab = Lab::new();
    lab.write("a.py", "# eval(comment)\nx = eval(\n  name)\n");
    lab.write("b.js", "eval(other)\n");
    lab.write("secret.py", "eval(excluded)\n");
    lab.write("sgconfig.yml", "customLanguages: {evil: {libraryPath: evil.so, extensions: [py]}}\n");
    let scope =
        json!({"authorized": true, "roots": [{"kind": "code:repo", "path": ".", "exclude": ["secret.py"]}]});
    let with_path = |path: &Value| {
        let boss = agent("boss", &json!({"tools": ["ast_grep"], "env": {"PATH": path}}));
        flow(&server, 1, &[boss], &json!({"scope": scope}))
    };
    lab.run_flow(&with_path(&json!(programs)), 0);
    let results = results(&server, "boss");
    assert_eq!(results[..2], ["a.py:2:x = eval(\n", "[No matches.]"]);
    assert_has(&results[2], &["ast-grep failed", "not supported"]);
    assert_has(
        &lab.run_flow(&with_path(&json!(".")), 1)["message"].to_string(),
        &["needs `ast-grep` on PATH"],
    );
}
