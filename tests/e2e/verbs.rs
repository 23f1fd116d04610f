//! The verbs, on whichever store the lab has.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Done, Lab, PROGRAM, eventually, executable, kill};

pub(crate) fn secret(name: &str, keys: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys})
}

/// A Pipeline whose nodes are shell nodes unless they say otherwise.
pub(crate) fn pipeline(name: &str, mut spec: Value) -> Value {
    spec["nodeDefaults"]["agent"] = "shell".into();
    json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Pipeline", "metadata": {"name": name}, "spec": spec})
}

pub(crate) fn true_conditions(status: &Value) -> Vec<&str> {
    let conditions = status["conditions"].as_array().unwrap().iter();
    conditions.filter(|it| it["status"] == "True").map(|it| it["type"].as_str().unwrap()).collect()
}

/// A node that reports having spent 25 cents.
pub(crate) fn spender(lab: &Lab, id: &str) -> Value {
    let result = json!({"type": "result", "subtype": "success", "result": "paid", "total_cost_usd": 0.25});
    executable(&lab.work().join("agent"), &format!("cat > /dev/null\necho '{result}'"));
    json!({"id": id, "agent": "claude", "executable": "./agent", "prompt": "Pay."})
}

/// Unless they are given a name, these mean `pipeline/test`.
impl Lab {
    pub(crate) fn mode(&self) -> &'static str {
        if self.tenant.is_some() { "cluster" } else { "local" }
    }

    pub(crate) fn verb_command(&self, line: &str) -> Command {
        self.bounded(PROGRAM, &format!("{} {line}", self.mode()))
    }

    pub(crate) fn try_verb(&self, line: &str) -> Done {
        self.verb_command(line).output().unwrap().into()
    }

    /// The stdout of a verb that must succeed.
    #[track_caller]
    pub(crate) fn verb(&self, line: &str) -> String {
        self.try_verb(line).expect(0).stdout
    }

    #[track_caller]
    pub(crate) fn get(&self, what: &str) -> Value {
        self.try_verb(&format!("get {what} -o json")).expect(0).json()
    }

    #[track_caller]
    pub(crate) fn list(&self, what: &str) -> Vec<Value> {
        serde_json::from_value(self.get(what)["items"].take()).unwrap()
    }

    /// Applies a spec, and leaves its manifest in `test.json`.
    #[track_caller]
    pub(crate) fn start(&self, spec: Value) -> String {
        self.write("test.json", pipeline("test", spec).to_string());
        self.verb("apply -f test.json")
    }

    pub(crate) fn store_secret(&self, name: &str, keys: &Value) {
        self.write("secret.json", secret(name, keys).to_string());
        self.verb("apply -f secret.json");
    }

    /// Makes a spec's nodes run in the lab's own directory, so that they share files with the test.
    pub(crate) fn here(&self, mut spec: Value) -> Value {
        if self.tenant.is_some() {
            spec["workspace"]["claimName"] = crate::cluster::WORK_CLAIM.into();
        }
        spec
    }

    #[track_caller]
    pub(crate) fn start_here(&self, spec: Value) -> String {
        self.start(self.here(spec))
    }

    #[track_caller]
    pub(crate) fn status(&self) -> Value {
        self.get("pipeline/test")["status"].take()
    }

    /// The first status that passes `test`.
    #[track_caller]
    pub(crate) fn status_when(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        self.status_of_when("pipeline/test", what, test)
    }

    #[track_caller]
    pub(crate) fn status_of_when(&self, object: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        eventually(what, || {
            status = self.get(object)["status"].take();
            test(&status)
        });
        status
    }

    /// The first status whose message holds `cause`.
    #[track_caller]
    pub(crate) fn status_saying(&self, cause: &str) -> Value {
        self.status_when(cause, |status| status["message"].as_str().is_some_and(|it| it.contains(cause)))
    }

    /// The result of a run that must complete.
    #[track_caller]
    pub(crate) fn completed_nodes(&self) -> Value {
        self.verb("wait pipeline/test");
        self.nodes()
    }

    #[track_caller]
    pub(crate) fn nodes(&self) -> Value {
        self.try_verb("output pipeline/test -o json").json()["nodes"].take()
    }

    /// A node's Unit once it is in `phase`. A cluster writes Units after the fact.
    #[track_caller]
    pub(crate) fn unit_in(&self, phase: &str, id: &str) -> Value {
        let mut found = None;
        eventually(&format!("the Unit of {id} to be {phase}"), || {
            let mut units = self.list("units -l agentflow.dev/pipeline=test").into_iter();
            found = units.find(|unit| unit["spec"]["id"] == id && unit["status"]["phase"] == phase);
            found.is_some()
        });
        found.unwrap()
    }

    /// The name of a running node's Unit.
    #[track_caller]
    pub(crate) fn unit_name(&self, id: &str) -> String {
        self.unit_in("Running", id)["metadata"]["name"].as_str().unwrap().into()
    }

    /// Waits for a node to print a line, and returns it.
    #[track_caller]
    pub(crate) fn first_line_of(&self, id: &str) -> String {
        let mut logs = String::new();
        eventually(&format!("{id} to print a line"), || {
            logs = self.try_verb(&format!("logs pipeline/test {id}")).stdout;
            logs.contains('\n')
        });
        logs.lines().next().unwrap().into()
    }

    /// Takes away the worker of a node whose script begins with `echo $PPID`.
    #[track_caller]
    pub(crate) fn lose_worker_of(&self, id: &str) {
        let pid = self.first_line_of(id).parse().unwrap();
        if self.tenant.is_some() {
            self.kubectl(&format!("delete pods -l {}", crate::cluster::WORKERS));
        } else {
            kill(pid);
        }
    }

    /// Has another host read the file store back. A cluster's operator is shared, and stays.
    pub(crate) fn change_host(&self) {
        self.ok("local down");
    }
}
