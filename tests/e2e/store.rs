//! The file store: damage and privacy.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::processes::{BROOD, assert_gone};
use crate::support::{Done, Lab, assert_has, eventually, gate, is_alive};

/// Starts a run, and kills the host while its second node is at work. Returns the journal.
fn interrupt(lab: &Lab) -> PathBuf {
    lab.apply(&json!([
        {"id": "a", "prompt": "echo $$ >> a"},
        {"id": "b", "prompt": format!("echo $$ >> b; {}", gate("go")), "depends_on": ["a"]},
    ]));
    lab.pids("b");
    eventually("the status to be saved", || lab.status()["phase"] == "Running");
    let run = lab.status()["run"].as_str().unwrap().to_owned();
    lab.crash_host();
    lab.home().join("runs").join(run).join("journal.jsonl")
}

#[test]
fn a_torn_last_line_is_dropped() {
    let lab = Lab::new();
    let journal = interrupt(&lab);
    File::options()
        .append(true)
        .open(&journal)
        .unwrap()
        .write_all(br#"{"at":"2027-01-01T00:00:00Z","event":"fini"#)
        .unwrap();
    lab.write("go", "");
    lab.ok("local wait pipeline/test");
    assert_eq!((lab.pids("a").len(), lab.pids("b").len()), (1, 1));
    assert!(
        fs::read_to_string(journal).unwrap().lines().all(|line| serde_json::from_str::<Value>(line).is_ok())
    );
}

#[test]
fn a_lost_or_damaged_journal_fails_the_run_and_starts_nothing() {
    let damages: [fn(&PathBuf); 3] = [
        |journal| fs::remove_dir_all(journal.parent().unwrap()).unwrap(),
        |journal| fs::write(journal, "").unwrap(),
        |journal| {
            fs::write(journal, fs::read_to_string(journal).unwrap().replacen(r#""launched""#, "launched", 1))
                .unwrap();
        },
    ];
    for damage in damages {
        let lab = Lab::new();
        damage(&interrupt(&lab));
        lab.exec("local wait pipeline/test").expect(1).says(&["journal.jsonl"]);
        assert_eq!(lab.status()["reason"], "StateLost");
        assert_gone(&lab.pids("b"));
        lab.exec("local retry pipeline/test").expect(2);
        assert_eq!(lab.pids("a").len(), 1);
        lab.write("go", "");
        lab.ok("local rerun pipeline/test --wait");
    }
}

#[test]
fn a_damaged_resource_is_named() {
    let lab = Lab::new();
    lab.apply(&json!([{"id": "a", "prompt": "true"}]));
    lab.ok("local down");
    let resource =
        lab.stored_files().into_iter().find(|file| file.starts_with(lab.home().join("resources"))).unwrap();
    fs::write(&resource, "{").unwrap();
    lab.exec("local get pipelines").expect(1).says(&[resource.to_str().unwrap()]);
}

#[test]
fn what_a_crash_left_half_made_is_removed_and_blocks_nothing() {
    let lab = Lab::new();
    let hook = crate::forge::webhook(&lab, json!({}));
    lab.ok("local down");
    let left = ["runs/.tmp0-1/journal.jsonl", "agendas/.tmpAbc", "agendas/0.caller", "resources/.tmpAbc"];
    for name in left.iter().chain(&["webhook-address"]) {
        lab.write(&format!("../store/{name}"), "");
    }
    lab.start(json!({"trigger": {"webhook": hook}, "nodes": [{"id": "a", "prompt": "true"}]}));
    lab.trigger_when("the webhook's address", |trigger| trigger["webhook"].is_string());
    assert_eq!(left.map(|name| lab.home().join(name).exists()), [false; 4]);
}

#[test]
fn deleting_the_store_ends_everything() {
    let lab = Lab::new();
    lab.apply(&json!([{"id": "a", "prompt": BROOD}]));
    let pids = [lab.pids("pids"), vec![lab.host_pid()]].concat();
    eventually("the store to be gone", || fs::remove_dir_all(lab.home()).is_ok());
    eventually("every process to end", || !pids.iter().copied().any(is_alive));
}

#[test]
fn a_store_may_lie_under_a_long_path() {
    let lab = Lab::new();
    let home = lab.home().join("é ".repeat(60));
    let exec = |args: &[&str]| {
        Done::from(lab.command(args).env("AGENTFLOW_HOME", &home).output().unwrap()).expect(0)
    };
    lab.write("p.yaml", "name: p\nnodes: [{id: a, agent: shell, prompt: echo hi}]");
    assert_eq!(exec(&["run", "p.yaml"]).stdout, "hi\n");
    exec(&["local", "down"]);
}

#[test]
fn secrets_reach_nodes_and_nothing_else() {
    let lab = Lab::new();
    lab.write(
        "pipeline.yaml",
        "
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata: {name: test}
spec:
  nodes:
    - id: a
      agent: shell
      env: {LEVEL: node, LITERAL: hunter2-literal}
      envFrom:
        - configMapRef: {name: settings}
        - secretRef: {name: keys}
        - {secretRef: {name: keys}, prefix: X_}
        - secretRef: {name: absent, optional: true}
      prompt: |
        cat /proc/$$/cmdline /proc/$PPID/cmdline
        echo; echo $LEVEL $COLOUR $(printf %s \"$TOKEN$X_TOKEN\" | wc -c)
",
    );
    lab.write(
        "references.yaml",
        "
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {TOKEN: hunter2}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {LEVEL: map, COLOUR: teal, TOKEN: weaker}}
",
    );
    lab.exec("local apply -f pipeline.yaml --wait")
        .expect(2)
        .says(&["secret/keys does not exist", "configmap/settings"]);
    lab.ok("local apply -f pipeline.yaml");
    eventually("the cause", || lab.status()["reason"] == "MissingReference");
    lab.ok("local apply -f references.yaml");
    lab.ok("local wait pipeline/test");
    assert!(lab.ok("local output pipeline/test").ends_with("\nnode teal 14\n"));

    let shown = [
        "inspect .",
        "inspect . -o json",
        "local describe pipeline test",
        "local describe secret keys",
        "local get units -o yaml",
        "local logs pipeline/test",
    ];
    let shown = shown.map(|line| lab.ok(line)).concat() + &lab.status().to_string();
    assert!(!shown.contains("hunter2"), "{shown}");
    assert_has(&shown, &["LITERAL", "secret/keys", "TOKEN: 7 bytes"]);
    for file in lab.stored_files() {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{}", file.display());
        assert!(!file.ends_with("journal.jsonl") || !fs::read_to_string(file).unwrap().contains("hunter2"));
    }
}
