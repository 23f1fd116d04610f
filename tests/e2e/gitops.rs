//! What ships for Argo CD and GitHub Actions, under their own languages' tools.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agents::offline::installed;
use crate::conformance::pipeline;
use crate::support::{Done, Lab, assert_has, eventually, gate, repo_root, with_stdin};

fn tool(name: &str) -> Option<String> {
    Some(installed("gitops", &format!("gitops/bin/{name}"))?.to_str().unwrap().into())
}

fn example(name: &str) -> PathBuf {
    repo_root().join("examples").join(name)
}

fn lua_literal(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(", "));
    let text = |text: &str| {
        format!("\"{}\"", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<Vec<_>>().concat())
    };
    match value {
        Value::Null => "nil".into(),
        Value::String(string) => text(string),
        Value::Array(items) => table(items.iter().map(lua_literal).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(name, it)| format!("[{}] = {}", text(name), lua_literal(it))).collect())
        }
        plain => plain.to_string(),
    }
}

/// What Argo CD shows for `object`, as `STATUS: MESSAGE`. As there, the check sees no library.
pub(crate) fn health(lab: &Lab, object: &Value) -> Option<String> {
    let script = format!(
        "local check = setfenv(assert(loadfile({})), {{obj = {}, ipairs = ipairs, pairs = pairs}})\n\
         local health = check()\nio.write(health.status, ': ', health.message or '')",
        lua_literal(&json!(example("argocd/health.lua"))),
        lua_literal(object),
    );
    Some(with_stdin(lab.bounded(&tool("lua")?, "-"), &script).expect(0).stdout)
}

#[test]
fn argo_cd_reads_the_health_of_each_state() {
    let lab = Lab::new();
    if tool("lua").is_none() {
        return;
    }
    let shows = |object: &Value, expected: &str| assert_has(&health(&lab, object).unwrap(), &[expected]);
    let is = |expected| {
        eventually(expected, || health(&lab, &lab.get("pipeline/test")).unwrap().contains(expected));
    };
    let mut spec =
        json!({"suspend": true, "nodes": [{"id": "a", "prompt": format!("{}; test -e well", gate("go"))}]});
    shows(&pipeline("unseen", spec.clone()), "Progressing");
    lab.start(spec.clone());
    lab.status_when("the hold", |status| status["reason"] == "Suspended");
    is("Suspended");
    spec["suspend"] = false.into();
    lab.start(spec.clone());
    shows(&lab.unit_in("Running", "a"), "Progressing");
    lab.status_when("the run", |status| status["phase"] == "Running");
    is("Progressing: Running");
    lab.write("go", "");
    lab.try_verb("wait pipeline/test").expect(1);
    is("Degraded: ");
    shows(&lab.unit_in("Failed", "a"), "Degraded");
    lab.write("well", "");
    lab.verb("retry pipeline/test --wait");
    is("Healthy: Completed");
    shows(&lab.unit_in("Completed", "a"), "Healthy");

    let mut edited = lab.get("pipeline/test");
    edited["metadata"]["generation"] = 99.into();
    shows(&edited, "Progressing: Waiting for the operator");
    lab.start(json!({"template": true, "nodes": spec["nodes"]}));
    lab.status_when("a template", |status| status["reason"] == "Template");
    is("Healthy: a workflow");

    let mut triggered =
        json!({"trigger": {"schedule": "@every 876000h"}, "nodes": [{"id": "a", "prompt": "exit 1"}]});
    lab.start(triggered.clone());
    lab.try_verb("rerun pipeline/test --wait").expect(1);
    is("Healthy: ");
    triggered["trigger"] = json!({"webhook": {"secretRef": {"name": "absent"}}});
    lab.start(triggered);
    lab.trigger_when("a fault", |trigger| trigger["fault"].is_string());
    is("Degraded: the webhook needs secret/absent");
}

#[test]
fn the_workflow_for_github_actions_passes_actionlint_and_its_commands_exist() {
    let (lab, Some(actionlint)) = (Lab::new(), tool("actionlint")) else { return };
    let workflow = example("github-actions/workflow.yml");
    Done::from(lab.program(&actionlint).arg(&workflow).output().unwrap()).expect(0);
    lab.write("review.yaml", fs::read(example("github-actions/review.yaml")).unwrap());
    lab.ok("validate review.yaml");

    let text = fs::read_to_string(workflow).unwrap().replace("\\\n", "");
    for verb in ["run", "local findings"] {
        let help = lab.ok(&format!("{verb} --help"));
        let calls = text.lines().filter(|line| line.contains(&format!("agentflow {verb} ")));
        let options: Vec<_> =
            calls.flat_map(str::split_whitespace).filter(|word| word.starts_with("--")).collect();
        assert!(!options.is_empty());
        assert_has(&help, &options);
    }
}
