//! What hub and worker say to each other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::flow::Root;
use agentflow_crds::{Changes, Dialect, Reason, Spend, Task, Usage};
use serde::{Deserialize, Serialize};

use crate::changes::{Comparison, Glob};
use crate::fleet::{Answer, Ask, Member, Survey};
use crate::{Reach, Tunnel};

/// Rises when a hub could no longer serve a worker of the previous release.
pub const VERSION: u32 = 1;

/// Where a worker puts each [`ToWorker::File`], below its scratch directory.
pub const FILES_DIR: &str = "artifacts";

/// The run's scratchboard, in [`FILES_DIR`].
pub const SCRATCHBOARD_FILE: &str = "scratchboard.md";

/// The largest diff of one attempt.
pub const MAX_DIFF_BYTES: u64 = 64 << 20;

/// Names one attempt within a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    /// The node's id.
    pub node: String,
    /// From 1, counting every launch of that node.
    pub attempt: u32,
}

impl AttemptId {
    /// The [`ToWorker::File`] with the edits of its `startFrom`.
    pub fn starting_patch(&self) -> String {
        format!("{}/start.patch", self.node)
    }
}

/// From the worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHub {
    /// The first message of every connection.
    Hello(Hello),
    /// The body is part of a stream. After a reconnection, every stream starts again from 0.
    Output(AttemptId, Stream, u64),
    /// All of the attempt's output has been sent. The worker keeps it until [`ToWorker::Ack`].
    Finished(AttemptId, Outcome),
    /// The body is that of a model call. Calls are answered on this connection or not at all.
    Call(Call),
    /// Nobody waits for the rest of this call's reply.
    HangUp(u64),
    /// A request of an agent in a fleet.
    Ask(Ask),
    /// Answers [`ToWorker::Survey`], or says why a root cannot be read.
    Surveyed(Result<Survey, String>),
    /// Answers [`ToWorker::Compare`], or says why that cannot be done.
    Compared(Result<Changes, String>),
    /// Answers [`ToWorker::Glob`], or says why that cannot be done.
    Globbed(AttemptId, Result<Vec<String>, String>),
    /// Answers the [`ToWorker::Digest`] with this number. Sources that cannot be read have none.
    Digested(u64, Vec<Option<String>>),
    /// Follows the greeting, with the `shared` machines that have had no [`ToWorker::Release`].
    Sharing(Vec<String>),
    /// From a guest to its worker, about the connection with this number.
    Tunnel(u64, Tunnel),
}

/// An HTTP request to the gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Tells the worker's calls apart.
    pub number: u64,
    /// Who makes it.
    pub attempt: AttemptId,
    /// Such as `POST`.
    pub method: String,
    /// With its query.
    pub path: String,
    /// Without the attempt's token.
    pub headers: Vec<(String, String)>,
}

/// A part of the gateway's HTTP response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The status and the headers.
    Head(u16, Vec<(String, String)>),
    /// The body is the next part of the response's.
    Data,
    /// The response is whole.
    End,
    /// The response broke off.
    Cut,
}

/// How a worker introduces itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// Its [`VERSION`].
    pub version: u32,
    /// The id that it was started with.
    pub worker: String,
    /// A random number, which tells a second process with that id from the first.
    pub instance: u32,
    /// Proves that, where the byte stream does not.
    pub token: Option<String>,
    /// The commit that its workspace was checked out at.
    pub commit: Option<String>,
    /// The attempts that it has taken and that the hub has not acknowledged.
    pub held: Vec<AttemptId>,
}

/// From the hub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToWorker {
    /// The body is the next part of a read-only file that a later launch will use.
    File {
        /// Relative to [`FILES_DIR`] in the worker's scratch directory.
        path: String,
        /// Whether the file is now complete.
        last: bool,
    },
    /// The body is the scratchboard from this offset on. Each connection starts at 0.
    Notes(u64),
    /// Starts an attempt, unless the worker has it already. The body is its prompt.
    Launch(Box<Launch>),
    /// Ends an attempt.
    Cancel(AttemptId, Urgency),
    /// How long an attempt's budget lets it go on from now, if it sets a limit.
    TimeLeft(AttemptId, Option<Duration>),
    /// Answers the call with this number.
    Reply(u64, Reply),
    /// Answers the request with this number.
    Answer(u64, Answer),
    /// Asks which files these roots hold, below this directory of the worker's.
    Survey(String, Vec<Root>),
    /// Asks, for this attempt, which files match.
    Glob(AttemptId, Glob),
    /// Asks which files have changed.
    Compare(Comparison),
    /// Asks, under a number, for the digest of each of these.
    Digest(u64, Vec<crate::Sources>),
    /// Ends an attempt as `Interrupted`, once no tool call of it is at work. A model call is not waited for.
    Interrupt(AttemptId),
    /// The attempt's result is durable.
    Ack(AttemptId),
    /// From a worker to its guest, about the connection with this number.
    Tunnel(u64, Tunnel),
    /// No more launches will come for the `shared` machine of this name.
    Release(String),
    /// The run is over.
    Shutdown,
}

/// What a worker needs for one attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// Which attempt this is.
    pub id: AttemptId,
    /// How it runs.
    pub task: Arc<Task>,
    /// The pipeline's directory, relative to the worker's.
    pub working_dir: String,
    /// What the task's `envFrom` amounts to.
    pub env_from: BTreeMap<String, Vec<u8>>,
    /// Whether the workspace's files may configure the agent.
    pub trusted: bool,
    /// Whether a container or VM of the run can write the workspace, so that nothing in it can be relied on.
    #[serde(default)]
    pub has_guests: bool,
    /// What other guests of the run may need of the host while this one waits for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub foreseen_sources: Vec<String>,
    /// Present inside a container or VM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guest: Option<GuestPaths>,
    /// Present when its target is another machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<Remote>,
    /// Absent when it calls no model, or does so on a login of its own.
    pub access: Option<Access>,
    /// A [`ToWorker::File`] with the stdout of the earlier attempt whose conversation it continues.
    pub resume: Option<String>,
    /// What it is in its fleet.
    pub member: Option<Member>,
    /// Present under the network policy `gateway`.
    pub reach: Option<Reach>,
}

/// What a worker needs to run an attempt on another machine. Only `prefix` goes there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    /// Stands in the prompt for that machine's [`FILES_DIR`], which is known only once it has been reached.
    pub files_dir: String,
    /// Each [`ToWorker::File`] that the prompt names.
    pub files: Vec<String>,
    /// What the target's `secretRef` holds for reaching it.
    pub secret: BTreeMap<String, Vec<u8>>,
    /// Where the working directory is in its repository on this side, which the worker fills in. A diff starts at the top.
    #[serde(default)]
    pub prefix: String,
}

/// Where a container or VM has what it was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuestPaths {
    /// This program.
    pub app_dir: String,
    /// The target's `mounts`.
    pub mounts: Vec<String>,
}

/// What an attempt must know of the model that its worker offers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    /// What the model speaks.
    pub dialect: Dialect,
    /// The most input tokens of one call, if that is known.
    pub context_window: Option<u32>,
    /// The output limit that calls should ask for. The gateway reserves it, so it is kept modest.
    pub output_limit: u32,
}

/// How fast an attempt is ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Urgency {
    /// `SIGTERM`, a second, then `SIGKILL`.
    Graceful,
    /// `SIGKILL`.
    Now,
}

/// What an attempt writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// The program's stdout.
    Stdout,
    /// The program's stderr.
    Stderr,
    /// An agent's last answer.
    Answer,
    /// The changes in its private copy, as `git apply` takes them.
    Diff,
}

impl Stream {
    /// Each stream, at the index that it casts to.
    pub const ALL: [Self; 4] = [Self::Stdout, Self::Stderr, Self::Answer, Self::Diff];

    /// The ending of its log file.
    pub fn name(self) -> &'static str {
        ["stdout", "stderr", "answer", "diff"][self as usize]
    }
}

/// How an attempt ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// 124 after a timeout, 130 after a stop, and 128 plus its number after a signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Absent when it succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Absent when no program ran to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<OutputRange>,
    /// Absent when no model was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spend: Option<Spend>,
    /// The tokens behind `spend`, from a program that gives no cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The digest of its [`Sources`](crate::Sources), if the cache may keep the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<String>,
    /// Whether it succeeded in a workspace that has been changed, and that will go with the worker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub edited: bool,
    /// Whether [`Stream::Diff`] is whole.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_diff: bool,
}

impl Outcome {
    /// A failure with nothing else to show.
    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self { failure: Some(Failure { reason, message: message.into() }), ..Self::default() }
    }
}

/// Why an attempt did not succeed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// For programs.
    pub reason: Reason,
    /// For people.
    pub message: String,
}

/// The node's output is the start of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputRange {
    /// Which stream.
    pub stream: Stream,
    /// How much of it.
    pub bytes: u64,
    /// Whether that is all white space.
    pub blank: bool,
}
