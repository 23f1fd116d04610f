//! Holds the stored formats to tests/fixtures. They are tested here, where the lines of all three journals are in sight.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use agentflow_crds::flow::{Mission, Workflows};
use agentflow_crds::{PipelineSpec, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use walkdir::{DirEntry, WalkDir};

use crate::ledger::line;
use crate::record::Entry;

fn files_below(dir: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    entries.filter(|it| it.file_type().is_file()).map(DirEntry::into_path).collect()
}

/// The lines of each fixture whose path holds `part`.
fn stored(part: &str) -> Vec<Value> {
    let files = files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures"));
    let files = files
        .into_iter()
        .filter(|path| path.to_str().unwrap().rsplit("fixtures").next().unwrap().contains(part));
    let text: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
    assert!(!text.is_empty(), "there is no {part}");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each kind that a `T` can have where `probe` has an unknown one is at `pointer` in some line of `file`.
fn assert_covered<T: DeserializeOwned>(file: &str, pointer: &str, mut probe: Value) {
    let kind_of = |line: &Value| match line.pointer(pointer)? {
        Value::Object(fields) => fields.keys().next().cloned(),
        name => name.as_str().map(String::from),
    };
    let found: BTreeSet<_> = stored(file).iter().filter_map(kind_of).collect();
    probe["at"] = "2027-01-01T00:00:00Z".into();
    let refusal = serde_json::from_value::<T>(probe).err().unwrap().to_string();
    let known = refusal.strip_prefix("unknown variant `?`").unwrap().split('`').skip(1).step_by(2);
    let missing: Vec<_> = known.filter(|kind| !found.contains(*kind)).collect();
    assert!(missing.is_empty(), "no {file} has {missing:?} at {pointer}; see tests/fixtures/README.md");
}

#[test]
fn every_kind_of_record_has_a_fixture() {
    let in_fleet = |event: Value| json!({"event": "fleet", "fleet": event});
    for (pointer, probe) in [
        ("/event", json!({"event": "?"})),
        ("/optimized", json!({"event": "optimized", "optimized": "?"})),
        ("/fleet", in_fleet(json!("?"))),
        ("/fleet/evidence/type", in_fleet(json!({"evidence": {"type": "?"}}))),
        ("/fleet/space/type", in_fleet(json!({"space": {"type": "?"}}))),
    ] {
        assert_covered::<Entry>("journal.jsonl", pointer, probe);
    }
    assert_covered::<line::Line>("ledger.jsonl", "/event", json!({"event": "?"}));
    assert_covered::<super::Line>("spend.jsonl", "/event", json!({"event": "?"}));
}

fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, it)| holds(&now[name], it)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        (Value::Number(now), Value::Number(then)) => now.as_f64() == then.as_f64(),
        _ => now == then,
    }
}

/// A field that is renamed, and has a default, would be dropped without an error.
fn assert_read_whole<T: DeserializeOwned + Serialize>(part: &str) {
    for then in stored(part) {
        let read: T = serde_json::from_value(then.clone()).unwrap_or_else(|error| panic!("{error}: {then}"));
        let now = serde_json::to_value(read).unwrap();
        assert!(holds(&now, &then), "{part}:\n{then}\nis read as\n{now}");
    }
}

#[test]
fn every_stored_field_is_still_read() {
    assert_read_whole::<Entry>("journal.jsonl");
    assert_read_whole::<line::Line>("ledger.jsonl");
    assert_read_whole::<super::Line>("spend.jsonl");
    assert_read_whole::<PipelineSpec>("spec.json");
    assert_read_whole::<Mission>("mission.json");
    assert_read_whole::<Workflows>("workflows.json");
    assert_read_whole::<Resource>("resources/");
    assert_read_whole::<Resource>("objects.jsonl");
}
