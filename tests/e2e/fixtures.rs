//! What earlier releases have stored opens whole, and what later ones have is left alone.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::forge::Forge;
use crate::support::{Lab, assert_has, eventually, repo_root, serve};

/// Stands for every server that a fixture may still call.
const NOWHERE: &str = "http://127.0.0.1:1";

/// A fixture, and the texts to replace in it.
pub(crate) struct Fixture {
    dir: PathBuf,
    pub(crate) changes: Vec<(String, String)>,
}

impl Fixture {
    pub(crate) fn new(name: &str) -> Self {
        Self { dir: repo_root().join("tests/fixtures").join(name), changes: Vec::new() }
    }

    pub(crate) fn changed(&self, text: &str) -> String {
        self.changes.iter().fold(text.into(), |text, (old, new)| text.replace(old, new))
    }

    pub(crate) fn read(&self, name: &str) -> String {
        self.changed(&fs::read_to_string(self.dir.join(name)).unwrap())
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub(crate) fn copy(&self, part: &str, to: &Path) {
        for (name, bytes) in contents(&self.dir.join(part)) {
            let path = to.join(self.changed(&name));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(
                path,
                str::from_utf8(&bytes).map_or_else(|_| bytes.clone(), |it| self.changed(it).into()),
            )
            .unwrap();
        }
    }

    /// Asks what the release that wrote it was asked.
    pub(crate) fn assert_answers(&self, lab: &Lab) {
        for (line, then) in self.json("answers.json").as_object().unwrap() {
            let done = lab.try_verb(line);
            let values = serde_json::Deserializer::from_str(&done.stdout).into_iter::<Value>();
            let now =
                if then.is_string() { json!(done.stdout) } else { values.map(Result::unwrap).collect() };
            assert_eq!(as_far_as(&now, then), as_far_as(then, then), "{line}: {}", done.stderr);
        }
    }
}

/// Every file below `dir`, by its path from there.
pub(crate) fn contents(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = walkdir::WalkDir::new(dir).follow_links(true).into_iter().map(Result::unwrap);
    let name = |path: &Path| path.strip_prefix(dir).unwrap().to_str().unwrap().to_owned();
    let files = entries.filter(|it| it.file_type().is_file());
    files.map(|it| (name(it.path()), fs::read(it.path()).unwrap())).collect()
}

/// An answer may gain fields, and its sentences may change.
fn as_far_as(now: &Value, then: &Value) -> Value {
    match now {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, _)| then.get(name).is_some() && *name != "message");
            kept.map(|(name, field)| (name.clone(), as_far_as(field, &then[name]))).collect()
        }
        Value::Array(items) => items.iter().enumerate().map(|(at, it)| as_far_as(it, &then[at])).collect(),
        _ => now.clone(),
    }
}

#[test]
fn a_pipeline_of_the_first_release_opens_whole_and_reruns_nothing() {
    let (lab, fixture) = (Lab::new(), Fixture::new("format-1"));
    fixture.copy("store", &lab.home());
    lab.write("pipeline.yaml", fixture.read("pipeline.yaml"));
    assert_eq!(lab.ok("local apply -f pipeline.yaml"), "secret/keys unchanged\npipeline/test unchanged\n");
    lab.exec("local wait pipeline/test").expect(1);
    assert_eq!(lab.json("local output pipeline/test -o json"), fixture.json("result.json"));
}

#[test]
fn a_flow_of_the_first_release_keeps_its_evidence_its_messages_and_its_spend() {
    let (lab, fixture) = (Lab::new(), Fixture::new("format-1/flow"));
    fixture.copy("store", &lab.home());
    lab.exec("local wait agentiflow/t").expect(0);
    assert_eq!(lab.json("local output agentiflow/t -o json"), fixture.json("result.json"));
    let then = fixture.json("report.json");
    assert_eq!(as_far_as(&lab.json("local findings t -o json"), &then), as_far_as(&then, &then));
    assert!(lab.ok("local messages t").contains("One flaw."));
}

#[test]
fn runs_that_were_suspended_or_left_a_machine_give_the_same_answers() {
    let (lab, fixture) = (Lab::new(), Fixture::new("format-1/paused"));
    fixture.copy("store", &lab.home());
    fixture.assert_answers(&lab);
}

/// Restores the whole store as if it was written yesterday. Returns that day, and what its servers are sent.
fn restore_whole(lab: &Lab) -> (Fixture, String, impl Fn() -> String + use<>) {
    let (mut fixture, requests) = (Fixture::new("format-1/whole"), Arc::new(Mutex::new(String::new())));
    let heard = requests.clone();
    let origin = serve(
        "127.0.0.1",
        axum::Router::new().fallback(async move |uri: axum::http::Uri, body: String| {
            heard.lock().unwrap().extend([uri.path(), " ", &body, "\n"]);
            "[]"
        }),
    );
    let day = fixture.json("answers.json")["runs unit/single -o json"][0]["items"][0]["startedAt"].take();
    let yesterday = (Timestamp::now() - 24.hours()).to_string()[..10].to_owned();
    let quoted = |url: &str| [format!("{url}\""), format!("{url}/")];
    fixture.changes = quoted(NOWHERE).into_iter().zip(quoted(&origin)).collect();
    fixture.changes.push((day.as_str().unwrap()[..10].into(), yesterday.clone()));
    fixture.copy("store", &lab.home());
    (fixture, yesterday, move || requests.lock().unwrap().clone())
}

fn journals(lab: &Lab) -> BTreeMap<String, Vec<u8>> {
    let mut files = contents(&lab.home().join("runs"));
    files.retain(|name, _| name.ends_with("/journal.jsonl") || name.ends_with("/ledger.jsonl"));
    files
}

/// The id of an object's latest run, from its file.
fn stored_run(lab: &Lab, prefix: &str) -> String {
    let (_, bytes) =
        contents(&lab.home().join("resources")).into_iter().find(|it| it.0.starts_with(prefix)).unwrap();
    serde_json::from_slice::<Value>(&bytes).unwrap()["status"]["run"].as_str().unwrap().into()
}

#[test]
fn a_whole_store_gives_the_same_answers_and_finishes_what_was_left() {
    let lab = Lab::new();
    let (fixture, day, requests) = restore_whole(&lab);
    let (mut before, unfinished) = (journals(&lab), stored_run(&lab, "pipeline.unfinished"));
    let machine = contents(&lab.home().join("machines")).pop_first().unwrap().0;
    fixture.assert_answers(&lab);
    let spend = &fixture.json("answers.json")["output agentiflow/audit -n paid -o json"][0]["spend"];
    assert_eq!(lab.json(&format!("local spend -n paid --since {day} -o json"))["total"]["usd"], spend["usd"]);

    lab.ok("local approve unfinished -m yes");
    lab.ok("local wait pipeline/unfinished");
    let nodes = lab.json("local output pipeline/unfinished -o json")["nodes"].take();
    assert_eq!((&nodes["last"]["output"], &nodes["lost"]["attempts"]), (&json!("yes once kept"), &json!(2)));
    let mut after = journals(&lab);
    let [old, new] =
        [&mut before, &mut after].map(|it| it.remove(&format!("{unfinished}/journal.jsonl")).unwrap());
    assert!(new.starts_with(&old) && before == after, "another run has begun or changed");

    eventually("the letters to be posted, and the machine to be looked for", || {
        let heard = requests();
        heard.matches("run.ended").count() >= 2
            && heard.contains("/repos/acme/ledger/")
            && heard.contains(machine.rsplit('/').next().unwrap())
    });
    assert_eq!(lab.get("pipeline/review")["status"]["trigger"]["queued"], 1);
    let first = &fixture.json("answers.json")["runs pipeline/review -o json"][0]["items"][0];
    let push = crate::forge::push("main", &crate::forge::commit(0), first["commit"].as_str().unwrap());
    Forge::of(&lab, "pipeline/review").ignores(&push, "before");

    // The release is a part of a cached result's key.
    let [kept, now] = ["output pipeline/cached", "rerun pipeline/cached --wait"].map(|line| lab.verb(line));
    assert_eq!(now.contains(kept.trim()), env!("CARGO_PKG_VERSION") == "0.1.0", "{kept} is now {now}");
}

#[test]
fn a_store_of_a_later_format_is_refused_by_every_verb_and_left_untouched() {
    let lab = Lab::new();
    Fixture::new("format-1").copy("store", &lab.home());
    fs::write(lab.home().join("format"), "2\n").unwrap();
    lab.write("p.yaml", "name: p\nnodes: [{id: a, agent: shell, prompt: 'true'}]");
    let before = contents(&lab.home());
    let help = lab.ok("local --help");
    let verbs = help.split("\n\n").find_map(|part| part.strip_prefix("Commands:\n")).unwrap().lines();
    let lines = verbs.filter_map(|line| match line.split_whitespace().next()? {
        "help" => None,
        "apply" => Some("local apply -f p.yaml".into()),
        "send" => Some("local send test Hello".into()),
        "budget" => Some("local budget pipeline/test --usd 1".into()),
        verb @ ("console" | "mcp" | "spend" | "status" | "limits" | "metrics" | "down") => {
            Some(format!("local {verb}"))
        }
        verb => Some(format!("local {verb} pipeline/test")),
    });
    let operator = format!(
        "operator --namespace n --service s --identity i --image i --state-dir {}",
        lab.home().display()
    );
    for line in lines.chain(["run p.yaml".into(), operator]) {
        lab.exec(&line).expect(1).says(&["the store has format 2", "upgrade agentflow"]);
    }
    assert_has(&lab.exec("doctor").stdout, &["the store has format 2"]);
    assert!(contents(&lab.home()) == before && !lab.home().join("host").exists());
}

#[test]
fn a_record_of_a_later_release_is_named_and_its_run_is_kept_for_that_release() {
    let lab = Lab::new();
    let _restored = restore_whole(&lab);
    let journal = lab.home().join("runs").join(stored_run(&lab, "pipeline.unfinished")).join("journal.jsonl");
    let known = fs::read_to_string(&journal).unwrap();
    let later = format!("{known}{}\n", json!({"at": Timestamp::now(), "event": "teleported"}));
    fs::write(&journal, &later).unwrap();
    let words = ["journal.jsonl: line 8 has `teleported`", "upgrade agentflow"];
    for verb in ["output", "logs", "approve"] {
        lab.try_verb(&format!("{verb} pipeline/unfinished")).expect(1).says(&words);
    }
    eventually("the status to say so", || lab.verb("describe pipeline/unfinished").contains(words[0]));
    assert_eq!(fs::read_to_string(&journal).unwrap(), later);

    fs::write(&journal, known).unwrap();
    lab.ok("local approve unfinished -m yes");
    lab.ok("local wait pipeline/unfinished");
}
