//! Event stream in, result out.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use agentflow_crds::{Agent, Spend, Usage, Usd};
use serde::de::DeserializeOwned;

use crate::{Session, builtin, claude, codex, kimi, pi};

/// The longest event that is read. Longer ones, such as a tool's huge output, are skipped.
const EVENT_LIMIT_MIB: usize = 16;

/// What a model agent's event stream says about its run.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The agent's last answer.
    pub answer: Option<String>,
    /// Why the run failed, whatever the program's exit status.
    pub error: Option<String>,
    /// What the program says that it used.
    pub spend: Spend,
    /// The tokens behind `spend`, when the program gives them all and no cost.
    pub usage: Option<Usage>,
    /// The conversation, once the program has one to go on with.
    pub session: Option<Session>,
}

impl Report {
    /// Adds what earlier starts of the program have used.
    pub fn add(&mut self, spend: Spend, usage: Option<Usage>) {
        self.spend += spend;
        self.usage = self.usage.zip(usage).map(|(own, more)| by_class(&own, &more, u64::saturating_add));
    }
}

/// What a program has reported of one session so far. All but Pi report that again when the session goes on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    usd: Option<Usd>,
    tokens: u64,
    usage: Usage,
}

impl Tally {
    /// Leaves in `report` only what is new.
    pub fn take_from(&mut self, agent: Agent, report: &mut Report) {
        if agent == Agent::Pi {
            return;
        }
        if let Some(usd) = &mut report.spend.usd {
            *usd = self.usd.replace(*usd).and_then(|earlier| usd.checked_sub(earlier)).unwrap_or(*usd);
        }
        if let Some(tokens) = &mut report.spend.tokens {
            *tokens = tokens.checked_sub(std::mem::replace(&mut self.tokens, *tokens)).unwrap_or(*tokens);
        }
        if let Some(usage) = &mut report.usage {
            let earlier = std::mem::replace(&mut self.usage, *usage);
            *usage = by_class(usage, &earlier, |now, earlier| now.checked_sub(earlier).unwrap_or(now));
        }
    }
}

/// The failure of an agent whose model has refused, in these `words`.
pub fn refusal(words: &str) -> String {
    let words = words.trim();
    let colon = if words.is_empty() { "" } else { ": " };
    format!("the model refused{colon}{}", &words[..words.floor_char_boundary(500)])
}

fn by_class(one: &Usage, other: &Usage, join: fn(u64, u64) -> u64) -> Usage {
    Usage {
        input: join(one.input, other.input),
        cache_read: join(one.cache_read, other.cache_read),
        cache_write: join(one.cache_write, other.cache_write),
        cache_write_1h: join(one.cache_write_1h, other.cache_write_1h),
        output: join(one.output, other.output),
        reasoning: join(one.reasoning, other.reasoning),
    }
}

/// What a program leaves besides its stdout.
#[derive(Clone, Copy, Default)]
pub struct Remains<'a> {
    /// The end of its stderr.
    pub stderr: &'a str,
    /// The [`Context::runtime_dir`](crate::Context::runtime_dir) of its launch.
    pub runtime_dir: Option<&'a Path>,
}

/// A report in the making.
#[derive(Default)]
pub(crate) struct Reading {
    answer: Option<String>,
    /// An event too long to read came after `answer`, and may have been a later answer.
    answer_in_doubt: bool,
    /// The last complaint, which explains a stream that never ends properly.
    pub warning: Option<String>,
    /// How the run ended.
    pub end: Option<Result<(), String>>,
    /// What spoils a run that the program itself takes for a success.
    pub fault: Option<String>,
    pub spend: Option<Spend>,
    pub session: Option<Session>,
    usage: Usage,
}

/// One line of an agent's stream, with only the fields that a report needs.
pub(crate) trait Event: DeserializeOwned {
    fn record(self, reading: &mut Reading);
}

/// Reads an agent's whole stdout. An agent that calls no model has nothing to report.
pub fn report(agent: Agent, stdout: impl BufRead, remains: Remains<'_>) -> io::Result<Report> {
    let mut reading = Reading::default();
    match agent {
        Agent::Builtin => reading.read::<builtin::Event>(stdout)?,
        Agent::Codex => reading.read::<codex::Event>(stdout)?,
        Agent::Claude => reading.read::<claude::Event>(stdout)?,
        Agent::Pi => reading.read::<pi::Event>(stdout)?,
        Agent::Kimi => {
            reading.read::<kimi::Event>(stdout)?;
            for journal in remains.runtime_dir.into_iter().flat_map(kimi::journals) {
                reading.read::<kimi::Record>(BufReader::new(File::open(journal)?))?;
            }
        }
        Agent::Shell | Agent::Python | Agent::Sync | Agent::Approval | Agent::Pipeline => {
            return Ok(Report { answer: None, error: None, spend: Spend::NONE, usage: None, session: None });
        }
    }
    Ok(reading.finish(agent, remains.stderr))
}

pub(crate) fn unavailable(server: &str, cause: &str) -> String {
    format!("the MCP server `{server}` is unavailable: {cause}")
}

/// Visits each line of a stream, or the start of one that is too long, and says which it is.
pub(crate) fn each_line(mut stream: impl BufRead, mut visit: impl FnMut(&[u8], bool)) -> io::Result<()> {
    let (limit, mut line) = (EVENT_LIMIT_MIB << 20, Vec::new());
    while stream.by_ref().take(limit as u64).read_until(b'\n', &mut line)? > 0 {
        let is_whole = line.len() < limit || line.ends_with(b"\n");
        if !is_whole {
            stream.skip_until(b'\n')?;
        }
        visit(&line, is_whole);
        line.clear();
    }
    Ok(())
}

impl Reading {
    fn read<E: Event>(&mut self, stream: impl BufRead) -> io::Result<()> {
        each_line(stream, |line, is_whole| {
            let is_object = line.trim_ascii_start().starts_with(b"{");
            if !is_whole {
                self.answer_in_doubt |= is_object && self.end.is_none();
            } else if is_object && let Ok(event) = serde_json::from_slice::<E>(line) {
                event.record(self);
            }
        })
    }

    pub(crate) fn answer(&mut self, text: String) {
        self.answer = Some(text);
        self.answer_in_doubt = false;
    }

    /// Adds what some calls used. Programs print zeros when the server sent no usage.
    pub(crate) fn count(&mut self, usage: Usage, usd: Option<Usd>) {
        *self.spend.get_or_insert(Spend::NONE) +=
            Spend { usd, tokens: Some(usage.total()).filter(|&it| it > 0) };
        self.usage = by_class(&self.usage, &usage, u64::saturating_add);
    }

    fn finish(self, agent: Agent, stderr: &str) -> Report {
        // A program that breaks off may have had a call in flight.
        let spend = self.spend.filter(|_| self.end.is_some()).unwrap_or(Spend::UNKNOWN);
        let error = match (self.end, complaint(stderr).or(self.warning.as_deref()).or(last_line(stderr))) {
            (Some(Err(message)), _) => Some(message),
            _ if self.answer_in_doubt => Some(format!(
                "{agent} printed an event of over {EVENT_LIMIT_MIB} MiB, and no answer after it"
            )),
            (Some(Ok(())), _) => self.fault,
            (None, Some(warning)) => Some(format!("{agent} ended without a result, after: {warning}")),
            (None, None) => Some(format!("{agent} ended without a result")),
        };
        let usage =
            Some(self.usage).filter(|usage| spend.usd.is_none() && spend.tokens == Some(usage.total()));
        Report { answer: self.answer, error, spend, usage, session: self.session }
    }
}

fn complaint(stderr: &str) -> Option<&str> {
    stderr.lines().rev().find_map(|line| line.strip_prefix("error: ").or(line.strip_prefix("Error: ")))
}

fn last_line(stderr: &str) -> Option<&str> {
    stderr.trim().lines().last()
}
