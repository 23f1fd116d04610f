//! `agentflow doctor`.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::agents::offline::offline;
use crate::support::{Done, Lab, assert_has, executable, plain};

const KEY: &str = "dummy-key-that-is-never-shown";

/// Puts a shell script on the `PATH` of [`bare`].
pub(crate) fn install(lab: &Lab, name: &str, script: &str) {
    executable(&lab.work().join("bin").join(name), script);
}

/// A command line on a machine that has only what the test has installed, and `env`.
pub(crate) fn bare(lab: &Lab, line: &str, env: &[(&str, &str)]) -> Done {
    let mut command = without_docker(lab, line);
    command.env("PATH", lab.work().join("bin")).envs(env.iter().copied()).output().unwrap().into()
}

/// No test may reach the caller's engine.
fn without_docker(lab: &Lab, line: &str) -> Command {
    let mut command = lab.command(&line.split(' ').collect::<Vec<_>>());
    command.env("DOCKER_HOST", format!("unix://{}/no-docker", lab.work().display()));
    command
}

/// Each check's status, detail and fix, by its name.
fn checks(done: &Done) -> BTreeMap<String, String> {
    let text = |check: &Value, key| check[key].as_str().unwrap_or_default().to_owned();
    let line = |check| ["status", "detail", "fix"].map(|key| text(check, key)).join(" | ");
    done.json()["checks"].as_array().unwrap().iter().map(|it| (text(it, "name"), line(it))).collect()
}

#[test]
fn the_pinned_programs_are_the_tested_ones() {
    offline(|| {
        let found =
            checks(&Done::from(without_docker(&Lab::new(), "doctor -o json").output().unwrap()).expect(0));
        for name in ["store", "bash", "python3", "git", "codex", "claude", "pi", "kimi"] {
            assert!(found[name].starts_with("ok"), "{name}: {}", found[name]);
        }
    });
}

#[test]
fn it_names_what_is_lacking_with_its_fix_and_shows_no_key() {
    let lab = Lab::new();
    install(&lab, "codex", "[ $1 = --version ] && echo codex-cli 0.106.0");
    install(&lab, "claude", "exit 3");
    install(&lab, "kimi", "echo kimi, version 1.52.0");
    install(&lab, "node", "echo v20.19.2");
    let env = [("OPENAI_API_KEY", KEY), ("ANTHROPIC_API_KEY", " ")];
    let done = bare(&lab, "doctor -o json", &env).expect(0);
    let found = checks(&done);
    for (name, parts) in [
        ("git", ["missing", "install git"]),
        ("docker", ["missing", "no-docker"]),
        ("cloud-hypervisor", ["missing", "not on PATH"]),
        ("codex", ["warning | 0.106.0", "is tested with"]),
        ("codex sandbox", ["cannot start", "Landlock"]),
        ("claude", ["missing", "exit status: 3"]),
        ("pi", ["missing", "npm install"]),
        ("kimi", ["missing", "archived kimi-cli"]),
        ("node", ["missing | 20.19.2", "Node.js 22.19.0 or later"]),
        ("openai key", ["ok", "OPENAI_API_KEY is set"]),
        ("anthropic key", ["missing", "set ANTHROPIC_API_KEY"]),
        ("codex billing", ["api_key", "https://api.openai.com with OPENAI_API_KEY"]),
        ("claude billing", ["ok", "subscription"]),
        ("builtin billing", ["ok", "openai models: api_key"]),
    ] {
        assert_has(&found[name], &parts);
    }
    let table = bare(&lab, "doctor", &env).expect(0).stdout;
    assert_has(&table, &["MISSING  git", "fix: install git"]);
    assert!(!(table + &done.stdout).contains(KEY));
    assert!(!lab.home().exists());
}

#[test]
fn a_store_that_cannot_be_used_is_a_failure() {
    let lab = Lab::new();
    lab.write("later/format", "99");
    lab.write("later/runs/.keep", "");
    for (home, expected) in [("later", "upgrade agentflow"), ("later/format/below", "set AGENTFLOW_HOME")] {
        let done = bare(&lab, "doctor -o json", &[("AGENTFLOW_HOME", home)]).expect(1);
        assert_has(&checks(&done)["store"], &["missing", expected]);
    }
}

#[test]
fn with_a_file_it_checks_only_what_that_needs() {
    let lab = Lab::new();
    let mut pipeline = plain(&json!([
        {"id": "a", "agent": "claude", "model": "claude-opus-5-5", "prompt": "Go.", "fanout": {"count": 3}},
    ]));
    pipeline["budget"] = json!({"usd": 1});
    lab.write("test.json", pipeline.to_string());
    let found = checks(&bare(&lab, "doctor test.json -o json", &[]).expect(1));
    assert_eq!(found.keys().collect::<Vec<_>>(), ["a billing", "claude", "store"]);
    assert_has(&found["a billing"], &["missing", "allowSubscription"]);

    install(&lab, "claude", "echo 9.9.9");
    let done = bare(&lab, "doctor test.json -o json", &[("ANTHROPIC_API_KEY", KEY)]).expect(0);
    assert_eq!(done.json()["ready"], true);
    assert_has(&checks(&done)["a billing"], &["ok | api_key"]);
    bare(&lab, "doctor absent.json", &[]).expect(2).says(&["absent.json"]);
}

#[test]
fn it_misses_the_secrets_that_posting_needs() {
    let lab = Lab::new();
    let spec = json!({
        "nodes": [{"id": "a", "prompt": "true"}],
        "report": {"github": {"secretRef": {"name": "github"}}},
        "notify": {"url": "https://hooks.example.com/a", "secretRef": {"name": "notify"}},
    });
    lab.write("test.json", crate::verbs::pipeline("test", spec).to_string());
    let found = checks(&bare(&lab, "doctor test.json -o json", &[]).expect(1));
    assert_has(&found["secret/github"], &["missing"]);
    assert_has(&found["secret/notify"], &["missing"]);
}

#[test]
fn it_reads_secrets_and_replies_but_runs_nothing_that_a_file_names() {
    let lab = Lab::new();
    install(&lab, "mine", "echo > ran");
    lab.write("replies.yaml", "conversations:\n- turns: []\n");
    let nodes = json!([
        {"id": "a", "agent": "claude", "executable": "bin/mine", "auth": "api_key", "prompt": "Go.",
         "env_from": [{"secret_ref": {"name": "keys"}}], "mcps": [{"name": "s", "command": "server"}]},
        {"id": "b", "agent": "builtin", "provider": {"name": "script", "file": "replies.yaml"}, "prompt": "Go."},
    ]);
    lab.write("test.json", plain(&nodes).to_string());
    let found = checks(&bare(&lab, "doctor test.json -o json", &[]).expect(1));
    assert_has(&found["bin/mine"], &["ok"]);
    assert_has(&found["server"], &["missing"]);
    assert_has(&found["secret/keys"], &["missing"]);
    assert_has(&found["a billing"], &["missing | ANTHROPIC_API_KEY is not set"]);
    assert_has(&found["replies"], &["missing", "replies.yaml:2"]);
    assert!(!lab.work().join("ran").exists());

    let data = json!({"ANTHROPIC_API_KEY": KEY});
    lab.store_secret("keys", &data);
    let found = checks(&bare(&lab, "doctor test.json -o json", &[]).expect(1));
    assert_has(&found["a billing"], &["ok | api_key"]);
    assert!(!found.contains_key("secret/keys"));
}
