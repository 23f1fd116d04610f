//! What users do while processes are killed. Each job is judged by what its nodes and its model have noted themselves.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::model::Model;
use super::processes::run_of;
use crate::biller::amounts;
use crate::conformance::{budgets, pipeline};
use crate::flows::{agent, flow};
use crate::forge::{Forge, commit, pull_request, webhook};
use crate::model_server::TOKENS_PER_CALL;
use crate::support::{Done, Lab, eventually};

/// Notes the attempt as `WORKER/NODE/NUMBER`, and makes that its output.
const BEGIN: &str = "echo $AGENTFLOW_ATTEMPT >> record; echo $AGENTFLOW_ATTEMPT; sleep 0.1";
const CAP_NANOS: u64 = 95_000_000;

pub(super) struct Jobs<'a> {
    lab: &'a Lab,
    model: Model,
    forge: Forge,
    /// The runs that have had a process killed. No other may lose an attempt.
    pub(super) hit: Mutex<HashSet<String>>,
    accepted: Mutex<BTreeSet<String>>,
}

impl<'a> Jobs<'a> {
    pub(super) fn new(lab: &'a Lab) -> Self {
        let (trigger, nodes) =
            (json!({"webhook": webhook(lab, json!({}))}), json!([{"id": "a", "prompt": BEGIN}]));
        let spec = lab.here(json!({"trigger": trigger, "historyLimit": 1000, "nodes": nodes}));
        lab.verb(&lab.applying("hooked", &[pipeline("hooked", spec)]));
        let (model, forge) = (Model::start(lab), Forge::of(lab, "pipeline/hooked"));
        Self { lab, model, forge, hit: Mutex::default(), accepted: Mutex::default() }
    }

    /// Grows while work gets on.
    pub(super) fn progress(&self) -> usize {
        self.lab.read("record").len() + self.model.server.count()
    }

    /// Each number gives another job.
    pub(super) fn run(&self, number: u32) {
        let name = format!("job-{number}");
        let object = match number % 6 {
            0 | 5 => self.graph(&name),
            1 => self.capped_agent(&name),
            2 => self.fleet(&name),
            3 => return self.deliver(number),
            _ => self.abandoned(&name),
        };
        self.insist(&format!("delete {object} --ignore-not-found"));
        let listed = self.insist(&format!("get {} -o name", object.split_once('/').unwrap().0)).stdout;
        assert!(!listed.lines().any(|line| line.ends_with(&format!("/{name}"))), "{object} is back");
    }

    /// A user tries again until a command has answered.
    fn insist(&self, line: &str) -> Done {
        let mut answer = None;
        eventually(line, || {
            let done = self.lab.try_verb(line);
            if done.code.is_some_and(|code| code != 0 && code < 128) {
                eprintln!("{line}: {}", done.stderr.trim());
            }
            answer.insert(done).code == Some(0)
        });
        answer.unwrap()
    }

    /// Has `retry` continue the run until it ends with `reason`. `failed` is called before each retry.
    fn see_through(&self, object: &str, reason: &Value, mut failed: impl FnMut()) -> Value {
        for _ in 0..100 {
            self.insist(&format!("wait {object} --for condition=Finished"));
            let status = self.insist(&format!("get {object} -o json")).json()["status"].take();
            if status["phase"] == "Completed" || status["phase"] == "Failed" {
                if status["reason"] == *reason {
                    return status;
                }
                assert!(
                    self.was_hit(&status) && status["reason"] != "StateLost",
                    "{object} has failed: {status:#}"
                );
                failed();
                self.lab.try_verb(&format!("retry {object}"));
            }
        }
        panic!("{object} does not end");
    }

    fn was_hit(&self, status: &Value) -> bool {
        self.hit.lock().unwrap().contains(status["run"].as_str().unwrap())
    }

    /// A fan-out, a retry, a cycle and a long output.
    fn graph(&self, name: &str) -> String {
        let once = |id| format!("{BEGIN}; ! mkdir {name}.{id} 2>/dev/null");
        let nodes = json!([
            {"id": "fan", "prompt": BEGIN, "fanout": {"count": 4}, "retries": 1},
            {"id": "long", "prompt": format!("{BEGIN}; seq 3000")},
            {"id": "flaky", "prompt": once("flaky"), "retries": 1},
            {"id": "draft", "prompt": BEGIN},
            {"id": "check", "prompt": once("check"), "dependsOn": ["draft"], "onFailureRestart": ["draft"]},
            {"id": "last", "prompt": format!("{BEGIN}; echo {{{{ fanouts.fan.outputs | join(' ') }}}}"), "dependsOn": ["fan", "flaky"]},
        ]);
        let spec = self.lab.here(json!({"nodeDefaults": {"retryBackoffSeconds": 0}, "nodes": nodes}));
        let object = format!("pipeline/{name}");
        self.insist(&self.lab.applying(name, &[pipeline(name, spec)]));
        let followed = self.insist(&format!("logs {object} -f")).stdout;
        assert_distinct(followed.lines());

        let results = || self.insist(&format!("output {object} -o json")).json()["nodes"].take();
        let mut earlier = Vec::new();
        let status = self.see_through(&object, &Value::Null, || earlier.push(results()));
        let (nodes, begun) = (results(), self.begun_by(status["run"].as_str().unwrap()));
        let mark = |id: &str| begun[id].last().unwrap().clone();
        for (id, node) in nodes.as_object().unwrap() {
            let rest = match &**id {
                "long" => (1..=3000).map(|number| number.to_string()).collect(),
                "last" => vec![["fan_0", "fan_1", "fan_2", "fan_3"].map(mark).join(" ")],
                _ => Vec::new(),
            };
            assert!(node["output"] == [vec![mark(id)], rest].concat().join("\n"), "{object}: {id}: {node}");
            assert!(mark(id).ends_with(&format!("/{}", node["attempts"])), "{object}: {id}: {begun:?}");
            let planned = if ["flaky", "draft", "check"].contains(&&**id) { 2 } else { 1 };
            assert!(self.was_hit(&status) || begun[id].len() == planned, "{object}: {begun:?}");
            let mut completed =
                earlier.iter().map(|nodes| &nodes[id]).filter(|it| it["status"] == "completed");
            assert!(planned == 2 || completed.all(|then| then == node), "{object}: {id} has run again");
            assert!(!earlier.is_empty() || followed.contains(&mark(id)), "{object}: {id}: {followed}");
        }
        object
    }

    /// The marks of each node's attempts.
    fn begun_by(&self, run: &str) -> BTreeMap<String, Vec<String>> {
        let mut begun = BTreeMap::<_, Vec<_>>::new();
        for mark in self.lab.read("record").lines().filter(|mark| run_of(mark) == run) {
            begun.entry(mark.split('/').nth(1).unwrap().to_owned()).or_default().push(mark.to_owned());
        }
        // A node of a Pod that was deleted by force may begin after its successor.
        let number = |mark: &String| mark.rsplit('/').next().unwrap().parse::<u32>().unwrap();
        for marks in begun.values_mut() {
            marks.sort_by_key(number);
        }
        begun
    }

    /// An agent that never stops by itself.
    fn capped_agent(&self, name: &str) -> String {
        let nodes = json!([{"id": "a", "agent": "builtin", "prompt": format!("Search <{name}>.")}]);
        let spec =
            budgets::spec(&self.model.server, &json!({"usd": crate::biller::dollars(CAP_NANOS)}), &nodes);
        let object = format!("pipeline/{name}");
        self.insist(&self.lab.applying(name, &[pipeline(name, self.lab.here(spec))]));
        let status = self.see_through(&object, &json!("BudgetExhausted"), || {});
        let billed = self.model.account(name).calls * budgets::NANOS_PER_CALL;
        assert!((billed..=CAP_NANOS).contains(&amounts(&status["spend"]).0), "{billed} billed: {status:#}");
        object
    }

    fn fleet(&self, name: &str) -> String {
        let agents = ["boss", "helper"].map(|it| agent(it, &json!({"prompt": format!("Review <{name}>.")})));
        let mut manifest =
            flow(&self.model.server, 2, &agents, &self.lab.here(json!({"budget": {"tokens": 9_000_000}})));
        manifest["metadata"]["name"] = name.into();
        let object = format!("agentiflow/{name}");
        self.insist(&self.lab.applying(name, &[manifest]));
        let status = self.see_through(&object, &Value::Null, || {});
        let (account, report) =
            (self.model.account(name), self.insist(&format!("findings {name} -o json")).json());
        let findings = report["findings"].as_array().unwrap();
        let kept: Vec<_> = findings.iter().map(|it| it["summary"].as_str().unwrap()).collect();
        assert!(
            kept.len() >= 2 && account.filed.iter().all(|it| kept.contains(&&**it)),
            "{object}: {report}"
        );
        assert!(findings.iter().all(|it| it["duplicates"] == json!([])), "{object}: {report}");
        assert!(self.was_hit(&status) || kept.len() == 2 && !account.filed.is_empty(), "{object}: {report}");
        assert!(status["spend"]["tokens"].as_u64() >= Some(account.calls * TOKENS_PER_CALL), "{status:#}");
        object
    }

    /// It is deleted while it starts or runs.
    fn abandoned(&self, name: &str) -> String {
        let nodes = json!([{"id": "a", "prompt": format!("{BEGIN}; sleep 600"), "fanout": {"count": 2}}]);
        self.insist(&self.lab.applying(name, &[pipeline(name, self.lab.here(json!({"nodes": nodes})))]));
        self.insist(&format!("describe pipeline/{name}"));
        format!("pipeline/{name}")
    }

    /// A forge delivers again until it is answered.
    fn deliver(&self, number: u32) {
        eventually("a webhook to be taken", || {
            // In local mode, this brings the host back.
            self.lab.try_verb("get pipeline/hooked");
            let answer = self.forge.try_github(&pull_request("opened", number, &commit(number)));
            answer.is_ok_and(|(status, text)| status == 202 || text.contains("delivered before"))
        });
        self.accepted.lock().unwrap().insert(commit(number));
    }

    /// Judges what concerns all jobs, and removes the trigger. Returns how many attempts have begun.
    pub(super) fn close(self) -> usize {
        let (accepted, mut runs) = (self.accepted.lock().unwrap(), Vec::new());
        eventually("each webhook's run to end", || {
            runs = serde_json::from_value::<Vec<Value>>(
                self.insist("runs pipeline/hooked -o json").json()["items"].take(),
            )
            .unwrap();
            runs.len() >= accepted.len() && runs.iter().all(|run| run["finishedAt"].is_string())
        });
        let mut commits: Vec<_> = runs.iter().map(|run| run["commit"].as_str().unwrap()).collect();
        commits.sort_unstable();
        assert_eq!(commits, Vec::from_iter(&*accepted));
        for run in &runs {
            assert!(run["phase"] == "Completed" || self.was_hit(&json!({"run": run["id"]})), "{run}");
        }
        self.insist("delete pipeline/hooked");
        self.insist("delete secret/hook");
        let record = self.lab.read("record");
        assert_distinct(
            record.lines().map(|mark| format!("{} {}", run_of(mark), mark.split_once('/').unwrap().1)),
        );
        record.lines().count()
    }
}

/// Lines of a long output may come again with another attempt, so only marks count.
#[track_caller]
fn assert_distinct(lines: impl Iterator<Item: AsRef<str>>) {
    let mut seen = HashSet::new();
    for line in lines.filter(|line| line.as_ref().contains('/')) {
        assert!(seen.insert(line.as_ref().to_owned()), "twice: {}", line.as_ref());
    }
}
