//! A private store, home and working directory for each test.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::Tenant;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_agentflow");
/// Only a test that is failing waits this long. Kubernetes itself may need a minute after an outage.
const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) fn repo_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

pub(crate) struct Lab {
    /// Its namespace, if its store is a cluster.
    pub(crate) tenant: Option<Tenant>,
    dir: TempDir,
}

impl Lab {
    pub(crate) fn new() -> Self {
        let lab = Self { tenant: None, dir: tempfile::tempdir().unwrap() };
        fs::create_dir(lab.work()).unwrap();
        fs::create_dir(lab.user_home()).unwrap();
        lab
    }

    pub(crate) fn work(&self) -> PathBuf {
        self.dir.path().join("work")
    }

    /// `AGENTFLOW_HOME`.
    pub(crate) fn home(&self) -> PathBuf {
        self.dir.path().join("store")
    }

    pub(crate) fn user_home(&self) -> PathBuf {
        self.dir.path().join("home")
    }

    /// Comes first on `PATH`.
    pub(crate) fn programs(&self) -> PathBuf {
        self.dir.path().join("programs")
    }

    pub(crate) fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// Empty when the file does not exist.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.work().join(name)).unwrap_or_default()
    }

    /// Any program, in the lab's environment.
    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.work())
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", format!("{}:{}", self.programs().display(), std::env::var("PATH").unwrap()));
        command.env("HOME", self.user_home()).env("AGENTFLOW_HOME", self.home());
        command.envs(self.tenant.is_some().then(|| Tenant::variables(self)).into_iter().flatten());
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(PROGRAM);
        command.args(args);
        command
    }

    /// The words of `line` after `program`, which is ended if it hangs.
    pub(crate) fn bounded(&self, program: &str, line: &str) -> Command {
        let mut command = self.program("timeout");
        command.arg((PATIENCE * 2).as_secs().to_string()).arg(program).args(line.split(' '));
        command
    }

    /// Runs a command line whose words hold no spaces.
    pub(crate) fn exec(&self, line: &str) -> Done {
        self.command(&line.split(' ').collect::<Vec<_>>()).output().unwrap().into()
    }

    /// The stdout of a command line that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        self.exec(line).expect(0).stdout
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(line)).unwrap()
    }

    /// The result of `run --output json`.
    #[track_caller]
    pub(crate) fn run(&self, pipeline: &Value) -> Value {
        self.write("pipeline.json", pipeline.to_string());
        self.exec("run pipeline.json --output json").json()
    }

    /// Applies [`plain`] nodes as `pipeline/test`.
    #[track_caller]
    pub(crate) fn apply(&self, nodes: &Value) -> String {
        self.write("test.json", plain(nodes).to_string());
        self.ok("local apply -f test.json")
    }

    pub(crate) fn host_pid(&self) -> i32 {
        serde_json::from_value(self.json("local status -o json")["pid"].take()).unwrap()
    }

    #[track_caller]
    pub(crate) fn bash(&self, script: &str) -> String {
        Done::from(self.program("bash").args(["-ec", script]).output().unwrap()).expect(0).stdout
    }

    pub(crate) fn crash_host(&self) {
        kill(self.host_pid());
    }

    /// Waits for a node to write a line of pids to a file.
    #[track_caller]
    pub(crate) fn pids(&self, name: &str) -> Vec<i32> {
        eventually(name, || self.read(name).ends_with('\n'));
        self.read(name).split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    /// Every file of the store.
    pub(crate) fn stored_files(&self) -> Vec<PathBuf> {
        let found = self.program("find").arg(self.home()).args(["-type", "f"]).output().unwrap();
        String::from_utf8(found.stdout).unwrap().lines().map(PathBuf::from).collect()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        _ = self.command(&["local", "down"]).output();
        if self.tenant.is_some() {
            self.leave_cluster();
        }
    }
}

/// A plain pipeline called `test`, whose nodes are shell nodes unless they say otherwise.
pub(crate) fn plain(nodes: &Value) -> Value {
    json!({"name": "test", "node_defaults": {"agent": "shell"}, "nodes": nodes})
}

/// `base` with each field of `more`.
pub(crate) fn over(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Writes a shell script that can be run.
pub(crate) fn executable(path: &Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// A script that waits until the test creates `file`.
pub(crate) fn gate(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.02; done")
}

#[derive(Debug)]
pub(crate) struct Done {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Done {
    #[track_caller]
    pub(crate) fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub(crate) fn says(&self, parts: &[&str]) {
        assert_has(&self.stderr, parts);
    }
}

/// The lines that a command prints, as they come.
pub(crate) struct Feed {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Feed {
    pub(crate) fn of(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    pub(crate) fn succeeds(mut self) -> bool {
        self.child.wait().unwrap().success()
    }
}

impl Iterator for Feed {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        self.lines.next().map(Result::unwrap)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            send(self.child.id().cast_signed(), Signal::TERM);
            _ = self.child.wait();
        }
    }
}

/// Serves on a free port of `host` until the process ends, and returns `http://HOST:PORT`.
pub(crate) fn serve(host: &str, router: axum::Router) -> String {
    serve_at((host, 0), router)
}

pub(crate) fn serve_at(address: (&str, u16), router: axum::Router) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind(address)).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, router).into_future()));
    origin
}

pub(crate) fn with_stdin(command: Command, input: &str) -> Done {
    feed_stdin(command, input.as_bytes()).into()
}

pub(crate) fn feed_stdin(mut command: Command, input: &[u8]) -> Output {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

/// The outcome of the first `attempt` whose node got ready within the timeout that it is given, in seconds.
pub(crate) fn with_enough_time<T>(attempt: impl FnMut(u32) -> Option<T>) -> T {
    [1, 4, 16, 64].into_iter().find_map(attempt).expect("the node never got ready")
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for: {what}");
        // Asking less and less often leaves the processor to what is waited for.
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_secs(1)));
    }
}

pub(crate) fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub(crate) fn send(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// `kill -9`, and wait for it to take effect.
pub(crate) fn kill(pid: i32) {
    send(pid, Signal::KILL);
    eventually("the process to die", || !is_alive(pid));
}

/// A number in the status of a process.
pub(crate) fn figure(pid: i32, name: &str) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
