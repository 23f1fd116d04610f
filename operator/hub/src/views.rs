//! The files of an Agentiflow's run directory that people read with `cat` and `tail -f`.
//!
//! They are derived from the journal and never read back, so they are not synced, and a new writer starts them afresh.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, mem};

use agentflow_crds::flow::{Agentiflow, FlowStatus, Mission};
use agentflow_fleet::Event;
use agentflow_link::Stream;
use agentflow_plan::Forest;
use agentflow_space::{Event as Space, Kind, Message};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::durable::{self, At, UNFINISHED};
use crate::ledger::LEDGER;
use crate::{Attempt, Run};

const RECORD: &str = "agentiflow.json";
const EVENTS: &str = "events.jsonl";
const CHILDREN: &str = "children.jsonl";
const LOG: &str = "log.jsonl";
const PARTICIPANTS: &str = "participants.jsonl";
const POSTS: &str = "board/posts.jsonl";
const DIRECTIVES: &str = "board/directives.jsonl";
const CLAIMS: &str = "board/claims.jsonl";
const BROADCASTS: &str = "mailboxes/broadcast.jsonl";
/// What messages, findings and spend change in the record is written at most this often.
const RECORD_PAUSE: Duration = Duration::from_secs(1);
const MAX_PENDING_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Views {
    /// What is to be appended to each file.
    pending: BTreeMap<PathBuf, Vec<u8>>,
    pending_bytes: usize,
    /// Each piece of work's holder.
    claims: BTreeMap<String, String>,
    /// When the record was written, unless it is due.
    recorded: Option<Instant>,
    /// How much of the run's history has been searched for the lead's attempts.
    history: usize,
    /// The lead's latest attempt, and how much of it is in a transcript.
    transcribed: (u32, u64),
}

impl Views {
    /// Writes all that the journal holds. A Pipeline's run has no views.
    pub(crate) fn open(run: &Run) -> io::Result<Option<Self>> {
        let Some(mission) = run.graph.mission() else { return Ok(None) };
        begin(run, mission)?;
        let (pending, claims) = (BTreeMap::new(), BTreeMap::new());
        let mut views =
            Self { pending, pending_bytes: 0, claims, recorded: None, history: 0, transcribed: (0, 0) };
        views.push(
            EVENTS,
            &line(run.state().started_at, &json!({"type": "run_started", "run": run.id.to_string()}))?,
        );
        run.fleet_events(0, |_, at, event| views.add(run, at, &event))?;
        views.flush(run).map(|()| Some(views))
    }

    /// Takes in an event that has been journalled.
    pub(crate) fn add(&mut self, run: &Run, at: Timestamp, event: &Event) -> io::Result<()> {
        let (file, kind) = match event {
            Event::Space(event) => return self.add_of_space(run, at, event),
            Event::Evidence(_) | Event::Collected { .. } => return Ok(()),
            Event::Generated { file, workflow, .. } => {
                let name = Path::new(file).file_name().unwrap_or_default();
                return replace(&run.dir.join("generated").join(name), &yaml(workflow)?);
            }
            Event::RoundBegan { .. } => (EVENTS, "round_began"),
            Event::LeadLost { .. } => (EVENTS, "lead_lost"),
            Event::RoundEnded { .. } => (EVENTS, "round"),
            Event::StopAsked { .. } => (EVENTS, "stop_asked"),
            Event::Concluded { .. } => (EVENTS, "run_stopped"),
            Event::Dispatched(_) => (CHILDREN, "started"),
            Event::ChildResumed { .. } => (CHILDREN, "resumed"),
            Event::ChildEnded { .. } => (CHILDREN, "finished"),
        };
        // An event's fields lie under the name of its variant.
        let mut fields =
            json!(event).as_object().and_then(|it| it.values().next().cloned()).unwrap_or_default();
        fields["type"] = kind.into();
        if let Event::RoundBegan { round, .. } | Event::RoundEnded { round, .. } = event {
            fields["round"] = (round + 1).into();
        }
        self.push(file, &line(at, &fields)?);
        self.recorded.take_if(|_| file == EVENTS);
        Ok(())
    }

    fn add_of_space(&mut self, run: &Run, at: Timestamp, event: &Space) -> io::Result<()> {
        let text = line(at, event)?;
        match event {
            Space::Joined { .. } => self.push(PARTICIPANTS, &text),
            Space::Left { unit } => {
                self.push(PARTICIPANTS, &text);
                let held: Vec<_> = self.claims.extract_if(.., |_, holder| holder == unit).collect();
                for (work_unit, unit) in held {
                    self.push(CLAIMS, &line(at, &Space::Released { unit, work_unit })?);
                }
            }
            Space::Message(message) => files_of(message).for_each(|file| self.push(file, &text)),
            Space::Seen { .. } => self.push(LOG, &text),
            Space::Retracted { .. } => self.push(DIRECTIVES, &text),
            Space::Claimed { unit, work_unit, .. } => {
                self.claims.insert(work_unit.clone(), unit.clone());
                self.push(CLAIMS, &text);
            }
            Space::Released { work_unit, .. } => {
                self.claims.remove(work_unit);
                self.push(CLAIMS, &text);
            }
        }
        if self.pending_bytes > MAX_PENDING_BYTES { self.drain(run) } else { Ok(()) }
    }

    /// Brings the files up to date.
    pub(crate) fn flush(&mut self, run: &Run) -> io::Result<()> {
        self.drain(run)?;
        self.transcribe(run)?;
        let ending = run.state().ended.as_ref().map(|(ending, _)| ending.clone());
        if ending.is_some() || self.recorded.is_none_or(|at| at.elapsed() > RECORD_PAUSE) {
            replace(&run.dir.join(RECORD), &format!("{:#}\n", run.overview()))?;
            self.recorded = ending.is_none().then(Instant::now);
        }
        Ok(())
    }

    fn push(&mut self, file: impl Into<PathBuf>, line: &[u8]) {
        self.pending.entry(file.into()).or_default().extend(line);
        self.pending_bytes += line.len();
    }

    fn drain(&mut self, run: &Run) -> io::Result<()> {
        self.pending_bytes = 0;
        mem::take(&mut self.pending)
            .iter()
            .try_for_each(|(file, lines)| append(&run.dir.join(file), &lines[..]))
    }

    /// Copies what the lead has written since the last time.
    fn transcribe(&mut self, run: &Run) -> io::Result<()> {
        let state = run.state();
        let unsearched = mem::replace(&mut self.history, state.history_len())..state.history_len();
        for position in unsearched.filter(|position| state.past(*position).0 == Forest::LEAD) {
            self.copy(run, &run.past(position)?)?;
        }
        state
            .running
            .get(&Forest::LEAD)
            .map_or(Ok(()), |running| self.copy(run, &run.so_far(Forest::LEAD, running)))
    }

    fn copy(&mut self, run: &Run, attempt: &Attempt) -> io::Result<()> {
        let stdout = attempt.stream(Stream::Stdout);
        let (number, bytes) = mem::replace(&mut self.transcribed, (attempt.number, stdout.len()));
        let new = stdout.after(if number == attempt.number { bytes } else { 0 });
        if new.is_empty() {
            return Ok(());
        }
        let state = run.state();
        let begun = state
            .fleet
            .iter()
            .flat_map(|fleet| &fleet.rounds)
            .filter(|round| round.began <= attempt.started_at);
        append(&run.dir.join(format!("lead/transcript.r{}.jsonl", begun.count())), new.reader()?)
    }
}

impl Run {
    /// How it stands, as `agentiflow.json` and `run --output json` have it.
    pub fn overview(&self) -> Value {
        let state = self.state();
        let ending = state.ended.as_ref().map(|(ending, _)| ending);
        let flow = FlowStatus {
            goals_summary: None,
            coverage_summary: None,
            units_summary: None,
            ..self.flow_status()
        };
        let mut overview = json!({
            "name": self.graph.name(),
            "run": self.id.to_string(),
            "status": ending.map_or("running".into(), |ending| ending.phase.to_string().to_lowercase()),
            "reason": ending.and_then(|ending| ending.reason),
            "message": ending.and_then(|ending| ending.message.as_ref()),
            "spend": self.ledger.spend(),
        });
        if let Some(inputs) = &self.graph.spec().inputs {
            overview["inputs"] = inputs.iter().map(|(name, input)| (name, input.current())).collect();
        }
        if let Some(changes) = &state.changes {
            overview["changes"] = json!(changes.lists);
        }
        if let Some(optimization) = self.optimization() {
            overview["optimization"] = json!(optimization);
        }
        if !state.billing.is_empty() {
            overview["auth"] = json!(state.billing);
        }
        for (name, value) in json!(flow).as_object().into_iter().flatten() {
            overview[name] = value.clone();
        }
        overview
    }
}

/// Empties the files in place, so that a `tail -f` stays with them.
fn begin(run: &Run, mission: &Mission) -> io::Result<()> {
    // Release 0.1.0 counted from 0.
    _ = fs::remove_file(run.dir.join("lead/transcript.r0.jsonl"));
    let fixed = [EVENTS, CHILDREN, LOG, PARTICIPANTS, POSTS, DIRECTIVES, CLAIMS, BROADCASTS];
    let mut files = Vec::from(fixed.map(|file| run.dir.join(file)));
    for dir in ["board", "generated", "lead", "mailboxes"].map(|dir| run.dir.join(dir)) {
        durable::create_dir(&dir)?;
        files.extend(fs::read_dir(&dir).at(&dir)?.flatten().map(|entry| entry.path()));
    }
    for file in files {
        durable::create(&file).at(&file)?;
    }
    let usage = run.dir.join("usage.jsonl");
    durable::allow_missing(fs::remove_file(&usage))
        .and_then(|()| std::os::unix::fs::symlink(LEDGER, &usage))
        .at(&usage)?;
    replace(
        &run.dir.join("agentiflow.yaml"),
        &yaml(&Agentiflow::new(run.graph.name(), mission.spec.clone()))?,
    )
}

fn files_of(message: &Message) -> impl Iterator<Item = String> {
    let is_for_all = message.to.as_deref().is_some_and(|to| to == "broadcast");
    let (shared, recipients) = match message.kind {
        Kind::Directive => (Some(DIRECTIVES), &[][..]),
        Kind::Post => (Some(POSTS), &message.recipients[..]),
        _ if is_for_all => (Some(BROADCASTS), &[][..]),
        _ => (None, &message.recipients[..]),
    };
    let mailboxes = recipients.iter().map(|unit| format!("mailboxes/{}.jsonl", unit.replace('/', "_")));
    [LOG].into_iter().chain(shared).map(String::from).chain(mailboxes)
}

fn line(at: Timestamp, fields: &impl Serialize) -> io::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Line<T> {
        at: Timestamp,
        #[serde(flatten)]
        fields: T,
    }
    let mut line = serde_json::to_vec(&Line { at, fields })?;
    line.push(b'\n');
    Ok(line)
}

/// By way of JSON, so that it has no tags and reads as a manifest does.
fn yaml(value: &impl Serialize) -> io::Result<String> {
    serde_yaml::to_string::<Value>(&serde_json::to_value(value)?).map_err(io::Error::other)
}

fn append(path: &Path, mut content: impl Read) -> io::Result<()> {
    let file = durable::private().create(true).append(true).open(path);
    file.and_then(|mut file| io::copy(&mut content, &mut file)).map(drop).at(path)
}

/// A reader sees the old text or the new.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_file_name(format!("{UNFINISHED}.view"));
    durable::create(&draft)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .and_then(|()| fs::rename(&draft, path))
        .at(path)
}
