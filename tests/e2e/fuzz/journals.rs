//! Journals, ledgers and the patches in them. The seeds are the runs of a fixture.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fs, io};

use agentflow_hub::{Run, RunId, Runs};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Verdict, fuzz, same, seeds};
use crate::fixtures::{Fixture, contents};

/// A copy of the fixture's runs.
struct Bench {
    dir: tempfile::TempDir,
    runs: Runs,
    files: BTreeMap<String, Vec<u8>>,
}

impl Bench {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Fixture::new("format-1/whole").copy("store/runs", &dir.path().join("runs"));
        Self { runs: Runs::in_store(dir.path()).unwrap(), files: contents(&dir.path().join("runs")), dir }
    }

    /// The file is made anew, as one that is cut short would be synced when it is closed.
    fn write(&self, file: &str, text: &[u8]) {
        let path = self.dir.path().join("runs").join(file);
        fs::remove_file(&path).and_then(|()| fs::write(&path, text)).unwrap();
    }

    /// Opens a run with one of its files replaced.
    fn open(&self, file: &str, text: &[u8]) -> io::Result<Arc<Run>> {
        let id: RunId = file.split('/').next().unwrap().parse().unwrap();
        self.write(file, text);
        self.runs.forget(&id);
        self.runs.open(&id)
    }
}

/// Reads what a command can ask about a run.
fn account(run: &Arc<Run>) -> String {
    for node in run.graph.nodes() {
        _ = run.write_node_json(node, 100, &mut io::sink());
        let _read = (run.gate(node), run.ledger.spend_of(node), run.starting_patch(node));
    }
    let _read = (run.patch(), run.records(0, |_, _, _| Ok(())), run.evidence());
    let _flow = run.graph.mission().map(|_| (run.overview(), run.flow_status()));
    format!("{} {}", run.spend_summary(), run.state().journal_len)
}

/// The first line names the file that the rest replaces.
fn journal(bench: &Bench, input: &[u8]) -> Verdict {
    let named = |file: &&String| input.starts_with(file.as_bytes()) && input.get(file.len()) == Some(&b'\n');
    let Some(file) = bench.files.keys().find(named).filter(|it| it.contains(".jsonl")) else {
        return Ok("no file".into());
    };
    let (run, text) = (file.split('/').next().unwrap(), &input[file.len() + 1..]);
    // Most mutations only break the JSON, which a few show as well.
    let mut lines = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    if !text.len().is_multiple_of(8) && lines.any(|line| line.is_err()) {
        return Ok("skipped".into());
    }
    for name in bench.files.keys().filter(|it| it.starts_with(run) && it.contains(".jsonl")) {
        bench.write(name, &bench.files[name]);
    }
    let whole_lines = &text[..text.iter().rposition(|it| *it == b'\n').map_or(0, |at| at + 1)];
    let read = |text| bench.open(file, text).map(|run| account(&run)).map_err(|error| error.to_string());
    let outcome = read(text);
    if whole_lines != text {
        same("a torn line counts", &outcome, &read(whole_lines))?;
    }
    let Err(error) = outcome else { return Ok("opens".into()) };
    error.split_once(".jsonl: ").map(|(_, cause)| cause.into()).ok_or(format!("no file is named\n{error}"))
}

#[test]
fn a_damaged_journal_or_ledger_is_read_or_named() {
    let bench = Bench::new();
    let files = bench.files.iter().filter(|(name, text)| name.contains(".jsonl") && !text.is_empty());
    let seeds: Vec<_> = files.map(|(name, text)| [name.as_bytes(), b"\n", text].concat()).collect();
    for seed in &seeds {
        assert_eq!(journal(&bench, seed), Ok("opens".into()));
    }
    fuzz(seeds, 300, |input| journal(&bench, input));
}

#[test]
fn damaged_patches_merge_to_a_patch_or_say_why_not() {
    let bench = Bench::new();
    let file = bench.files.keys().find(|name| name.ends_with("/spec.json")).unwrap();
    let nodes =
        ["a", "b"].map(|id| json!({"id": id, "agent": "shell", "prompt": "true", "useWorktree": true}));
    bench.write(file, json!({"nodes": nodes}).to_string().as_bytes());
    let file = file.replace("spec.json", "journal.jsonl");
    let created: Value =
        serde_json::Deserializer::from_slice(&bench.files[&file]).into_iter().next().unwrap().unwrap();
    let merge = |[a, b]: [&str; 2]| {
        let [a, b] = [("a", a), ("b", b)].map(|(node, diff)| {
            json!({"at": created["at"], "event": "finished", "node": node, "attempt": 1, "cached": true,
                   "startedAt": created["at"], "outcome": {"hasDiff": true}, "diff": diff})
        });
        bench
            .open(&file, format!("{created}\n{a}\n{b}\n").as_bytes())
            .unwrap()
            .patch()
            .map(|it| it.read().unwrap())
    };
    fuzz(seeds(include_str!("seeds/diffs.txt")), 300, |input| {
        let Some((one, other)) = str::from_utf8(input).ok().and_then(|it| it.split_once("and\n")) else {
            return Ok("no pair".into());
        };
        let merged = merge([one, other]);
        let is_lost =
            merged.as_ref().is_ok_and(Vec::is_empty) && one.contains("\n@@ ") && other.contains("\n@@ ");
        same("edits are lost", &is_lost, &false)?;
        Ok(merged.err().unwrap_or_default())
    });
}
