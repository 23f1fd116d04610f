//! The `ec2` and `ecs` targets, against moto. `cloud.py` stands before it, and boots a real sshd for each machine.

mod endings;
mod fields;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::agents::offline::{offline, skip};
use crate::support::{Done, Lab, eventually, over, plain, repo_root};

pub(crate) const KEY_ID: &str = "AKIADUMMYDUMMYDUMMY0";
pub(crate) const SECRET: &str = "dummy-secret-of-the-tests";

pub(crate) struct Cloud {
    pub(crate) url: String,
    server: Child,
    answers: BufReader<ChildStdout>,
    dir: TempDir,
}

/// Runs a test where only loopback can be reached.
fn with_cloud(test: impl FnOnce(&Lab, &mut Cloud)) {
    if !rustix::process::geteuid().is_root() {
        return skip("only root can boot the machines");
    }
    offline(|| {
        let lab = Lab::new();
        let mut cloud = Cloud::start(&lab);
        let tested = std::panic::catch_unwind(AssertUnwindSafe(|| test(&lab, &mut cloud)));
        assert!(tested.is_ok(), "{}", lab.exec("local describe pipeline/test").stdout);
    });
}

impl Cloud {
    /// The caller has a network namespace of its own.
    pub(crate) fn start(lab: &Lab) -> Self {
        let (python, dir) = (repo_root().join("target/tools/aws/bin/python"), tempfile::tempdir().unwrap());
        assert!(python.exists(), "moto is missing; `hack/tools aws ssh` installs it");
        fs::set_permissions(&dir, PermissionsExt::from_mode(0o777)).unwrap();
        let mut server = lab.program(python.to_str().unwrap());
        server.arg("-B").arg(repo_root().join("tests/e2e/aws/cloud.py")).arg(lab.address()).arg(dir.path());
        server.envs([("AWS_EC2_METADATA_DISABLED", "true"), ("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")]);
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(server.stdout.take().unwrap());
        let mut cloud = Self { url: String::new(), server, answers, dir };
        cloud.url = cloud.answer().as_str().unwrap().into();
        cloud
    }

    fn answer(&mut self) -> Value {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// Calls a method of `cloud.py`.
    pub(crate) fn ask(&mut self, call: &Value) -> Value {
        writeln!(self.server.stdin.as_ref().unwrap(), "{call}").unwrap();
        self.answer()
    }

    pub(crate) fn fail(&mut self, action: &str, status: u16, code: &str, times: u32) {
        self.ask(&json!(["fail", action, status, code, times]));
    }

    /// The fields of each request for `action`.
    pub(crate) fn sent(&mut self, action: &str) -> Vec<Value> {
        serde_json::from_value(self.ask(&json!(["sent", action]))).unwrap()
    }

    /// The kind of each thing of ours that there is.
    pub(crate) fn left(&mut self) -> String {
        serde_json::from_value::<Vec<String>>(self.ask(&json!(["left"]))).unwrap().join(" ")
    }

    /// Machines see it in `/mnt`.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Waits until a node has made the file, and removes it.
    #[track_caller]
    pub(crate) fn take(&self, name: &str) {
        eventually(name, || fs::remove_file(self.file(name)).is_ok());
    }

    /// A command line that calls this cloud, with no credentials.
    fn anonymous(&self, lab: &Lab, line: &str) -> Command {
        let mut command = lab.bounded(crate::support::PROGRAM, line);
        command.envs([("AWS_ENDPOINT_URL", &*self.url), ("AWS_EC2_METADATA_DISABLED", "true")]);
        command
    }

    fn command(&self, lab: &Lab, line: &str) -> Command {
        let mut command = self.anonymous(lab, line);
        command.envs([("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", SECRET)]);
        command
    }

    fn exec(&self, lab: &Lab, line: &str) -> Done {
        self.command(lab, line).output().unwrap().into()
    }

    /// The result of each of these [`plain`] nodes.
    pub(crate) fn run(&self, lab: &Lab, nodes: &Value) -> Value {
        run_with(lab, self.command(lab, RUN), nodes)
    }
}

impl Drop for Cloud {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        _ = self.server.wait();
        let logs = (0..).map_while(|number| fs::read_to_string(self.file(&format!("{number}/log"))).ok());
        logs.filter(|_| std::thread::panicking()).for_each(|log| eprintln!("a machine said: {log}"));
    }
}

const RUN: &str = "run p.json --output json";

fn run_with(lab: &Lab, mut command: Command, nodes: &Value) -> Value {
    lab.write("p.json", plain(nodes).to_string());
    Done::from(command.output().unwrap()).json()["nodes"].take()
}

/// A shell node on a machine of this kind, with no agents unless `more` says otherwise.
pub(crate) fn node(id: &str, kind: &str, script: &str, more: &Value) -> Value {
    let target = over(json!({"kind": kind, "install_agents": []}), more);
    json!({"id": id, "prompt": script, "target": target})
}

fn after(mut node: Value, other: &str) -> Value {
    node["depends_on"] = json!([other]);
    node
}

#[track_caller]
pub(crate) fn assert_failed(node: &Value, reason: &str, causes: &[&str]) {
    assert_eq!(node["reason"], reason, "{node:#}");
    crate::support::assert_has(node["message"].as_str().unwrap(), causes);
}
