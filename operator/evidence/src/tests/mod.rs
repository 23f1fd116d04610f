//! A hub and a worker in small: calls are answered, their looks served, and their events stored and applied.

mod assets;
mod findings;
mod forms;
mod history;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use agentflow_crds::flow::{Catalog, Mission, Tool};
use agentflow_link::fleet::{Anchor, Caller, Denial, Facts, FileFact, Question, Survey};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Event, Evidence, locator};

const FILES: [&str; 3] = ["a.rs", "b.rs", "src/Cargo.toml"];

struct Rig {
    evidence: Evidence,
    journal: Vec<String>,
    /// Units and the files that they have read.
    read: HashSet<(String, String)>,
    /// The files whose content matters.
    texts: HashMap<String, String>,
    uploads: usize,
}

impl Rig {
    fn new(more: &Value) -> Self {
        Self::of_files(more, &FILES)
    }

    fn of_files(more: &Value, files: &[&str]) -> Self {
        let defaults = json!({"model": "claude-sonnet-4-5"});
        let spec = with(json!({"scope": {"authorized": true}, "agentDefaults": defaults}), more);
        let mission = Mission::resolve(&serde_json::from_value(spec).unwrap(), &Catalog::of([])).unwrap();
        let evidence = Evidence::new(Arc::new(mission));
        let mut rig =
            Self { evidence, journal: Vec::new(), read: HashSet::new(), texts: HashMap::new(), uploads: 0 };
        let unreadable = [("logo.png".into(), "it is binary".into())].into();
        rig.record(&Event::Surveyed(Survey {
            files: files.iter().map(|it| (*it).into()).collect(),
            unreadable,
            empty: None,
        }));
        rig
    }

    fn with_goal(target: &Value, more: &Value) -> Self {
        Self::new(
            &json!({"goals": [with(json!({"id": "goal", "objective": "Meet it.", "target": target}), more)]}),
        )
    }

    fn record(&mut self, event: &Event) {
        let line = serde_json::to_string(event).unwrap();
        let stored: Event = serde_json::from_str(&line).unwrap();
        assert_eq!(stored, *event);
        self.evidence.apply(&stored, Timestamp::UNIX_EPOCH, self.journal.len() as u64);
        self.journal.push(line);
    }

    /// Every file has 100 lines. One whose name starts with a number has that many MiB.
    fn fact(&self, unit: &str, Question { path, store, lines, .. }: &Question) -> Result<FileFact, String> {
        let path = locator::canonical("path", path);
        if path.starts_with("missing") {
            return Err("there is no such file".into());
        }
        let anchor =
            |(text, lines): (&String, _)| Anchor::of(text.lines().map(|it| Ok(it.into())), lines).unwrap();
        Ok(FileFact {
            is_under_root: !path.starts_with("outside"),
            lines: 100,
            misquoted: None,
            first_unread: (!self.read.contains(&(unit.into(), path.clone()))).then_some(41),
            bytes: path.split('-').next().unwrap().parse::<u64>().map_or(10, |size| size << 20),
            sha256: store.then(|| format!("digest of {path}")),
            anchor: self.texts.get(&path).zip(*lines).map(anchor),
            path,
        })
    }

    fn call(&mut self, unit: &str, tool: Tool, given: &Value) -> Result<Value, String> {
        let caller = Caller { unit: unit.into(), agent: unit.split('#').next().unwrap().into(), model: None };
        let mut facts = Facts::new();
        for _ in 0..3 {
            let read = |place| Ok(serde_json::from_str(&self.journal[usize::try_from(place).unwrap()])?);
            match self.evidence.call(&caller, tool, given, &facts, &read) {
                Err(Denial::Invalid(message)) => return Err(message),
                Err(Denial::Look(questions)) => {
                    for question in questions {
                        self.uploads += usize::from(question.store);
                        facts.insert(question.path.clone(), self.fact(unit, &question));
                    }
                }
                Ok(effect) => {
                    effect.events.iter().for_each(|event| self.record(event));
                    return if effect.failed { Err(effect.reply.to_string()) } else { Ok(effect.reply) };
                }
            }
        }
        panic!("{tool} keeps looking");
    }

    /// Files an injection in `a.rs`, with `more` laid over it, and gives its id.
    #[track_caller]
    fn file(&mut self, unit: &str, more: &Value) -> String {
        self.call(unit, Tool::FindingsReport, &summary(more)).unwrap()["id"].as_str().unwrap().into()
    }

    fn judge(&mut self, unit: &str, id: &str, status: &str) -> Result<Value, String> {
        self.call(unit, Tool::FindingsVerify, &json!({"finding_id": id, "status": status}))
    }

    /// Reads files and marks them.
    #[track_caller]
    fn review(&mut self, unit: &str, paths: &[&str]) {
        self.read.extend(paths.iter().map(|path| (unit.into(), (*path).into())));
        self.call(unit, Tool::AssetsMark, &json!({"kind": "file", "depth": "reviewed", "paths": paths}))
            .unwrap();
    }

    fn goal(&self) -> (bool, u32) {
        let goal = self.evidence.goals().remove(0);
        (goal.met, goal.current)
    }

    fn covered(&self) -> (u32, u32) {
        let coverage = self.evidence.coverage();
        (coverage.covered, coverage.total)
    }
}

fn with(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn summary(more: &Value) -> Value {
    let base = json!({"file_path": "a.rs", "line_range": [10, 12], "summary": "SQL injection", "severity": "high",
        "cwe": ["CWE-89"], "evidence": {"rationale": "It is not bound."}});
    with(base, more)
}

fn report(more: &Value) -> Value {
    let base = json!({
        "title": "Unbound query", "category": "Injection", "attack_vector": "Network", "tickets": "None",
        "ownership": {"owner": "Unknown", "product": "ledger", "affected_component": "db", "source_repository": "Unknown"},
        "rating": {"impact": "High", "likelihood": "High", "risk_rating": "Critical", "risk_factor": "High", "cvss_v3": 9.1},
        "description": "A memo becomes SQL.", "impact": "All entries.", "location": {"input": "memo", "output": "query"},
        "root_cause": "It is formatted in.", "call_chain": [{"label": "search"}],
        "evidence": [{"claim": "Here.", "file": "./a.rs", "lines": [11, 11]}], "replication_steps": ["Send a quote."],
        "remediation": "Bind it.", "recommended_patch": {"diff": "-a\n+b"}, "ci_cd_detection": "Unknown",
        "regression_test": "Unknown", "cross_references": "None", "references": "None", "cwe": ["CWE-89"],
    });
    with(base, more)
}

#[track_caller]
fn assert_refused(result: Result<Value, String>, parts: &[&str]) {
    let message = result.unwrap_err();
    for part in parts {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}
