//! One attempt: run its program, then judge what came of it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentflow_agents::Report;
use agentflow_crds::{Agent, Capture, Reason, TargetKind, Task};
use agentflow_link::{Failure, Launch, Outcome, OutputRange, Stream, Urgency};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::calls::Calls;
use crate::copies::Place;
use crate::corrections::{self, Corrections, Earlier};
use crate::docker::{self, DockerAccess};
use crate::fleet::{Asks, Carried, Visit};
use crate::host::{Cover, Host, Suspect};
use crate::model::Model;
use crate::port::{Caller, Pass, Port};
use crate::report::Transcript;
use crate::turns::Turns;
use crate::{builtin, criteria, local, skills};

/// How a shell ends when it finds no such program.
pub(crate) const NOT_FOUND: i32 = 127;

#[derive(Clone)]
pub(crate) struct Attempt {
    pub(crate) launch: Launch,
    pub(crate) worker: Arc<str>,
    pub(crate) scratch: Arc<Path>,
    /// Holds read-only copies of what other attempts have produced.
    pub(crate) files_dir: Arc<Path>,
    pub(crate) private_dir: Option<Arc<Path>>,
    pub(crate) docker: Arc<DockerAccess>,
    pub(crate) host: Arc<Host>,
    /// Empty unless it is [hosted](Self::hosted).
    pub(crate) covers: Arc<[Cover]>,
    /// Its private copy, once that is made.
    pub(crate) copy: Option<Arc<Place>>,
    pub(crate) transcript: Arc<Transcript>,
    pub(crate) calls: Arc<Calls>,
    pub(crate) asks: Arc<Asks>,
    pub(crate) turns: Arc<Turns>,
    pub(crate) carried: Arc<Mutex<Option<Carried>>>,
    pub(crate) port: Arc<Port>,
}

/// How a program ended.
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    Cancelled,
    /// The worker ended it between two turns.
    Halted(Failure),
    /// The worker ended it, because its output could not be kept.
    Cut(Failure),
}

impl Attempt {
    pub(crate) async fn run(&self, prompt: Bytes, cancelled: watch::Receiver<Option<Urgency>>) -> Outcome {
        let outcome = if self.needs_copy() {
            Box::pin(self.in_copy(prompt, cancelled)).await
        } else {
            self.start_and_judge(prompt, cancelled).await
        };
        outcome.unwrap_or_else(|cause| Outcome::failed(Reason::LaunchFailed, cause))
    }

    /// The error says why it did not start.
    pub(crate) async fn start_and_judge(
        &self,
        prompt: Bytes,
        cancelled: watch::Receiver<Option<Urgency>>,
    ) -> Result<Outcome, String> {
        self.check_permissions()?;
        if matches!(self.launch.task.target.kind, Some(TargetKind::Docker | TargetKind::Container)) {
            let run = |hosted: Self, cancelled| async move {
                Box::pin(docker::run(&hosted, prompt, cancelled)).await
            };
            return Box::pin(self.hosted(cancelled, run)).await;
        }
        if self.launch.task.target.kind == Some(TargetKind::CloudHypervisor) {
            #[cfg(target_os = "linux")]
            return Box::pin(self.hosted(cancelled, |hosted, cancelled| async move {
                crate::vm::run(&hosted, prompt, cancelled).await
            }))
            .await;
            #[cfg(not(target_os = "linux"))]
            return Err("a VM needs Linux".into());
        }
        if self.launch.task.target.kind == Some(TargetKind::Ssh) {
            return Ok(Box::pin(crate::remote::ssh::run(self, prompt, cancelled)).await);
        }
        if let Some(plan) = agentflow_aws::Plan::of(&self.launch.task.target) {
            return Ok(Box::pin(crate::aws::run(self, plan, prompt, cancelled)).await);
        }
        let outcome = self.run_here(prompt, cancelled.clone()).await?;
        Ok(self.account_for_files(outcome, cancelled).await)
    }

    async fn run_here(
        &self,
        prompt: Bytes,
        cancelled: watch::Receiver<Option<Urgency>>,
    ) -> Result<Outcome, String> {
        if self.launch.task.agent == Agent::Sync {
            // Its files have arrived, and it is given its output to judge.
            self.transcript.keep(Stream::Stdout, &prompt).map_err(|failure| failure.message)?;
            return Ok(self.judge(Exit::Code(0), local::working_dir(self)?, None, Earlier::default()).await);
        }
        let prompt = corrections::with_schema(
            skills::before(self.with_scratchboard(prompt), self).await?,
            &self.launch.task,
        );
        if self.launch.task.agent == Agent::Builtin {
            let (exit, dir) = Box::pin(builtin::run(self, prompt, cancelled)).await?;
            return Ok(self.judge(exit, dir, None, Earlier::default()).await);
        }
        let visit = self.visit()?;
        let prompt = match &visit {
            Some(visit) => visit.prompt(self, prompt).await?,
            None => prompt,
        };
        let (pass, session) =
            (self.pass(visit.as_ref()).await?, visit.as_ref().and_then(|it| it.session.as_ref()));
        let mut process = local::start(self, pass.as_ref(), session, &prompt, &cancelled).await?;
        let mut corrections = Corrections::new(&self.launch.task, prompt);
        let exit = process.supervise(self, cancelled.clone()).await;
        let exit = Box::pin(corrections.make(self, exit, pass.as_ref(), &cancelled)).await;
        drop(pass);
        // The program's files last until it has been judged.
        Ok(self.judge(exit, process.dir.clone(), visit, corrections.earlier).await)
    }

    /// The outcome of a guest that was stopped, timed out or was cut short, and gave no result.
    pub(crate) fn ended_from_outside(&self, exit: Exit) -> Outcome {
        debug_assert!(!matches!(exit, Exit::Code(0)), "criteria are judged by the guest");
        outcome(
            &self.launch.task,
            self.explained(exit),
            None,
            &self.transcript,
            (Path::new(""), &Suspect::default()),
        )
    }

    fn explained(&self, exit: Exit) -> Exit {
        match (exit, self.turns.halted()) {
            (Exit::Cancelled, Some(why)) => Exit::Halted(why),
            (exit, _) => exit,
        }
    }

    async fn judge(&self, exit: Exit, dir: PathBuf, visit: Option<Visit>, earlier: Earlier) -> Outcome {
        let exit = self.explained(exit);
        let judged = async {
            let mut report = self.report(&exit, earlier).await?;
            if let Some((visit, report)) = visit.zip(report.as_mut()) {
                Box::pin(visit.end(self, &exit, report)).await;
            }
            let (task, transcript) = (self.launch.task.clone(), self.transcript.clone());
            let reads_much = !task.success_criteria.is_empty() || task.output_schema.is_some();
            let suspect = self.suspect();
            let judge = move || outcome(&task, exit, report, &transcript, (&dir, &suspect));
            io::Result::Ok(if reads_much { tokio::task::spawn_blocking(judge).await? } else { judge() })
        };
        judged.await.unwrap_or_else(|error| {
            Outcome::failed(Reason::StorageFailed, format!("cannot read the output: {error}"))
        })
    }

    /// `None` for a script.
    async fn report(&self, exit: &Exit, earlier: Earlier) -> io::Result<Option<Report>> {
        let (agent, is_halted) = (self.launch.task.agent, matches!(exit, Exit::Halted(_)));
        if !agent.calls_model() {
            return Ok(None);
        }
        let (transcript, runtime_dir) = (self.transcript.clone(), self.runtime_dir());
        tokio::task::spawn_blocking(move || report(agent, is_halted, &transcript, &runtime_dir, earlier))
            .await?
            .map(Some)
    }

    /// The pipeline's `workingDir`.
    pub(crate) fn pipeline_dir(&self) -> PathBuf {
        local::expand_home(&self.launch.working_dir)
    }

    /// The run's own workspace, which is the worker's directory, or else the user's `workingDir`.
    pub(crate) fn workspace(&self) -> PathBuf {
        Some(self.pipeline_dir()).filter(|dir| dir.is_absolute()).unwrap_or_else(|| ".".into())
    }

    /// Where the attempt keeps files of its own. Whoever creates it removes it.
    pub(crate) fn runtime_dir(&self) -> PathBuf {
        let attempt = if self.keeps_home() { 0 } else { self.launch.id.attempt };
        self.scratch.join(format!("{}.{attempt}.runtime", self.launch.id.node))
    }

    pub(crate) fn prompt_file(&self) -> PathBuf {
        self.runtime_dir().with_extension("prompt")
    }

    pub(crate) fn model(&self) -> Result<Model, String> {
        Model::of(self)
    }

    async fn pass(&self, visit: Option<&Visit>) -> Result<Option<Pass>, String> {
        let model = self.launch.access.as_ref().map(|_| self.model()).transpose()?;
        if model.is_none() && visit.is_none() {
            return Ok(None);
        }
        let pass = self.port.admit(Caller { model, guest: visit.map(|visit| visit.guest.clone()) }).await;
        pass.map(Some).map_err(|error| format!("cannot open a loopback port for model calls: {error}"))
    }
}

/// Reads what an agent has printed, and adds its answer to the transcript.
fn report(
    agent: Agent,
    is_halted: bool,
    transcript: &Transcript,
    runtime_dir: &Path,
    mut earlier: Earlier,
) -> io::Result<Report> {
    let mut report = earlier.report(agent, transcript, runtime_dir)?;
    if is_halted {
        report.answer =
            agentflow_agents::last_text(agent, transcript.stream(Stream::Stdout).reader(u64::MAX))?;
    }
    transcript.append(Stream::Answer, report.answer.as_deref().unwrap_or_default().as_bytes())?;
    Ok(report)
}

fn outcome(
    task: &Task,
    exit: Exit,
    report: Option<Report>,
    transcript: &Transcript,
    (dir, suspect): (&Path, &Suspect),
) -> Outcome {
    let (spend, usage, agent_error) =
        report.map_or((None, None, None), |it| (Some(it.spend), it.usage, it.error));
    let output = output_range(task, transcript);
    let failure = |reason, message| Some(Failure { reason, message });
    let (exit_code, failure) = match (exit, agent_error) {
        (Exit::TimedOut, _) => {
            (124, failure(Reason::Timeout, format!("timed out after {}s", task.timeout_seconds)))
        }
        (Exit::Cancelled, _) => (130, failure(Reason::Stopped, "was stopped".into())),
        (Exit::Halted(why), _) => (130, Some(why)),
        (Exit::Cut(why), _) => (137, Some(why)),
        (Exit::Signal(signal), _) => {
            (128 + signal, failure(Reason::ExitCode, format!("was killed by signal {signal}")))
        }
        (Exit::Code(NOT_FOUND), Some(error)) => {
            let hint = agentflow_agents::install_hint(task.agent);
            (NOT_FOUND, failure(Reason::LaunchFailed, format!("{error}; {hint}")))
        }
        (Exit::Code(code), Some(error)) => (code, failure(Reason::AgentError, error)),
        (Exit::Code(0), None) => {
            let read_output = || transcript.stream(output.stream).reader(output.bytes);
            let unmet = corrections::misfit(task, transcript)
                .or_else(|| criteria::unmet(&task.success_criteria, read_output, dir, suspect));
            (0, unmet.and_then(|message| failure(Reason::CriteriaNotMet, message)))
        }
        (Exit::Code(code), None) => (code, failure(Reason::ExitCode, format!("exited with status {code}"))),
    };
    Outcome { exit_code: Some(exit_code), failure, output: Some(output), spend, usage, ..Outcome::default() }
}

fn output_range(task: &Task, transcript: &Transcript) -> OutputRange {
    let answered = task.agent.calls_model() && task.capture == Capture::Final;
    let stream = if answered { Stream::Answer } else { Stream::Stdout };
    let shape = transcript.stream(stream).shape();
    let dropped = match task.capture {
        Capture::Final => shape.trailing_newlines,
        Capture::Trace => shape.trailing_newlines.min(1),
    };
    OutputRange { stream, bytes: shape.len - dropped, blank: !shape.has_text }
}
