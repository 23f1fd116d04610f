//! Holds a node to its `outputSchema`: an agent is told the schema, and is asked again while its answer is wrong.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use agentflow_agents::{Remains, Report, Tally};
use agentflow_crds::{Agent, MAX_JSON_BYTES, Reason, Spend, Task, Usage};
use agentflow_link::{Failure, Stream, Urgency};
use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::attempt::{Attempt, Exit};
use crate::local::{self, Process};
use crate::port::Pass;
use crate::report::Transcript;

/// How often one attempt asks again.
const MAX_CORRECTIONS: u32 = 2;

/// The prompt, followed for an agent by the form that its answer must have.
pub(crate) fn with_schema(prompt: Bytes, task: &Task) -> Bytes {
    let Some(schema) = task.output_schema.as_ref().filter(|_| task.agent.calls_model()) else {
        return prompt;
    };
    let demand = format!(
        "\n\nYour final answer must be one JSON value that fits this JSON Schema, with no text around it:\n{}",
        schema.value()
    );
    [&prompt, demand.as_bytes()].concat().into()
}

/// What an agent is told of its `answer`, having been corrected `so_far` times, unless that is to stand.
pub(crate) fn objection(attempt: &Attempt, answer: &str, so_far: u32) -> Option<String> {
    let schema = attempt.launch.task.output_schema.as_ref().filter(|_| so_far < MAX_CORRECTIONS)?;
    let why = schema.judge(answer.as_bytes()).err()?;
    attempt.say(&format!("asking again, as the answer {why}"));
    Some(format!("Your answer {why}\nAnswer again with only the corrected JSON value."))
}

/// Why what a node has finally said does not fit its schema.
pub(crate) fn misfit(task: &Task, transcript: &Transcript) -> Option<String> {
    let schema = task.output_schema.as_ref()?;
    let stream = if task.agent.calls_model() { Stream::Answer } else { Stream::Stdout };
    let mut answer = Vec::new();
    let read = transcript.stream(stream).reader(MAX_JSON_BYTES + 1).read_to_end(&mut answer);
    let judged = read.map_err(|error| format!("cannot be read: {error}")).and_then(|_| schema.judge(&answer));
    judged.err().map(|why| format!("the output {why}"))
}

/// The starts of an attempt's program that came before its last.
#[derive(Clone, Copy, Default)]
pub(crate) struct Earlier {
    /// Where the last start's events begin.
    offset: u64,
    tally: Tally,
    used: Option<(Spend, Option<Usage>)>,
}

impl Earlier {
    /// The report of the last start, with what all of them have used.
    pub(crate) fn report(&mut self, agent: Agent, transcript: &Transcript, dir: &Path) -> io::Result<Report> {
        let remains = Remains { stderr: &transcript.last_words()?, runtime_dir: Some(dir) };
        let events = transcript.stream(Stream::Stdout).reader_from(self.offset);
        let mut report = agentflow_agents::report(agent, events, remains)?;
        self.tally.take_from(agent, &mut report);
        if let Some((spend, usage)) = self.used {
            report.add(spend, usage);
        }
        Ok(report)
    }
}

/// The further starts of one attempt's program.
pub(crate) struct Corrections {
    /// For a program that has no conversation to go on with.
    prompt: Bytes,
    began: Instant,
    pub(crate) earlier: Earlier,
    /// The conversation lies in their files.
    processes: Vec<Process>,
}

impl Corrections {
    pub(crate) fn new(task: &Task, prompt: Bytes) -> Self {
        let prompt = task.output_schema.as_ref().map(|_| prompt).unwrap_or_default();
        Self { prompt, began: Instant::now(), earlier: Earlier::default(), processes: Vec::new() }
    }

    /// Starts the program again for as long as it has to be corrected, and returns how it last ended.
    pub(crate) async fn make(
        &mut self,
        attempt: &Attempt,
        mut exit: Exit,
        pass: Option<&Pass>,
        cancelled: &watch::Receiver<Option<Urgency>>,
    ) -> Exit {
        let task = &attempt.launch.task;
        let rounds =
            if task.output_schema.is_some() && task.agent.calls_model() { MAX_CORRECTIONS } else { 0 };
        for so_far in 0..rounds {
            let is_done = matches!(exit, Exit::Code(0)) && cancelled.borrow().is_none();
            let (reader, earlier) = (attempt.clone(), self.earlier);
            let look = move || is_done.then(|| wrong_answer(&reader, earlier, so_far)).flatten();
            let Ok(Some((earlier, report, mut prompt))) = tokio::task::spawn_blocking(look).await else {
                break;
            };
            self.earlier = earlier;
            if report.session.is_none() {
                self.earlier.tally = Tally::default();
                let (first, answer) =
                    (String::from_utf8_lossy(&self.prompt), report.answer.unwrap_or_default());
                prompt = format!("{first}\n\nYou have already answered:\n{answer}\n\n{prompt}");
            }
            exit = match local::start(attempt, pass, report.session.as_ref(), prompt.as_bytes(), cancelled)
                .await
            {
                Ok(process) => {
                    let rest = self.for_time_left(attempt);
                    self.processes.push_mut(process).supervise(&rest, cancelled.clone()).await
                }
                Err(message) => Exit::Cut(Failure { reason: Reason::LaunchFailed, message }),
            };
        }
        exit
    }

    fn for_time_left(&self, attempt: &Attempt) -> Attempt {
        let (mut rest, used) = (attempt.clone(), self.began.elapsed().as_secs());
        let limit = &mut Arc::make_mut(&mut rest.launch.task).timeout_seconds;
        *limit = limit.saturating_sub(used.try_into().unwrap_or(u32::MAX));
        rest
    }
}

/// If the last start gave a wrong answer: what then lies behind, its report, and what the agent is told.
fn wrong_answer(attempt: &Attempt, mut earlier: Earlier, so_far: u32) -> Option<(Earlier, Report, String)> {
    let (agent, transcript) = (attempt.launch.task.agent, &attempt.transcript);
    let report =
        earlier.report(agent, transcript, &attempt.runtime_dir()).ok().filter(|it| it.error.is_none())?;
    let objection = objection(attempt, report.answer.as_deref().unwrap_or_default(), so_far)?;
    let stdout = transcript.stream(Stream::Stdout);
    if stdout.shape().trailing_newlines == 0 {
        transcript.append(Stream::Stdout, b"\n").ok()?;
    }
    (earlier.offset, earlier.used) = (stdout.shape().len, Some((report.spend, report.usage)));
    Some((earlier, report, objection))
}
