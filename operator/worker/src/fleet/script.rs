//! What a member tells the hub once it has succeeded: which watched files are missing and, for a script, the findings
//! and the reviewed files that it has printed.

use std::io::{self, BufReader};
use std::path::Path;

use agentflow_crds::Reason;
use agentflow_crds::flow::{Root, Tool};
use agentflow_link::fleet::{Answer, Member, Question, Request};
use agentflow_link::{Failure, Outcome, Stream, Urgency};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Seat, sarif};
use crate::attempt::Attempt;
use crate::local;

const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const MAX_FINDINGS: usize = 25_000;
/// Findings that are filed together share a sync of the journal.
const AT_ONCE: usize = 32;

/// What a script has printed. Paths are absolute.
#[derive(Default)]
pub(super) struct Printed {
    /// The arguments of `findings.report`, and whether their lines may lie beyond the file's end, as a linter's do.
    pub(super) findings: Vec<(Value, bool)>,
    /// Files and directories.
    pub(super) reviewed: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reviewed {
    reviewed: Vec<String>,
}

impl Attempt {
    /// A script whose findings cannot all be filed has failed.
    pub(crate) async fn account_for_files(
        &self,
        outcome: Outcome,
        mut cancelled: watch::Receiver<Option<Urgency>>,
    ) -> Outcome {
        let has_news = |it: &&Member| !it.watched.is_empty() || !self.launch.task.agent.calls_model();
        let Some(member) = self.launch.member.as_ref().filter(has_news).filter(|_| outcome.failure.is_none())
        else {
            return outcome;
        };
        let (reason, message) = tokio::select! {
            biased;
            told = Box::pin(self.tell(member)) => match told {
                Err(why) if !self.launch.task.agent.calls_model() => {
                    (Reason::CriteriaNotMet, format!("cannot file its findings: {why}"))
                }
                _ => return outcome,
            },
            Ok(_) = cancelled.wait_for(Option::is_some) => match self.turns.halted() {
                Some(why) => (why.reason, why.message),
                None => (Reason::Stopped, "was stopped".into()),
            },
        };
        Outcome { failure: Some(Failure { reason, message }), ..outcome }
    }

    async fn tell(&self, member: &Member) -> Result<(), String> {
        let Some(seat) = self.seat()? else { return Ok(()) };
        let (attempt, site, mut missing) = (self.clone(), seat.site.clone(), member.watched.clone());
        let look = move || {
            missing.retain(|path| site.lacks(path));
            let printed = attempt.printed()?;
            Ok::<_, String>((attempt.files_in(&printed.reviewed)?, missing, printed.findings))
        };
        let (reviewed, missing, findings) =
            tokio::task::spawn_blocking(look).await.map_err(|it| it.to_string())??;
        let filings = stream::iter(findings).map(|(finding, is_loose)| seat.file(finding, is_loose));
        filings.buffered(AT_ONCE).try_collect::<()>().await?;
        match seat.ask(Request::Checked { reviewed, missing }).await {
            Answer::Result { text, failed: true } => Err(text),
            _ => Ok(()),
        }
    }

    fn printed(&self) -> Result<Printed, String> {
        let stdout = self.transcript.stream(Stream::Stdout);
        if self.launch.task.agent.calls_model() {
            return Ok(Printed::default());
        } else if stdout.shape().len > MAX_OUTPUT_BYTES {
            return Err(format!("its stdout has over {} MiB", MAX_OUTPUT_BYTES >> 20));
        }
        Printed::read(BufReader::new(stdout.reader(u64::MAX)), &local::working_dir(self)?)
    }

    /// The text files at or below `paths`, but those that git ignores.
    fn files_in(&self, paths: &[String]) -> Result<Vec<String>, String> {
        let mut files = Vec::new();
        for path in paths {
            let root = Root { path: Some(path.clone()), ..Root::default() };
            files
                .extend(super::site(&self.site_dir(), &[root], self.private_dir.as_deref())?.survey()?.files);
        }
        Ok(files)
    }
}

impl Printed {
    /// Reads JSON values that follow each other, from a script that ran in `dir`.
    fn read(stdout: impl io::Read, dir: &Path) -> Result<Self, String> {
        let (mut printed, absolute) = (Self::default(), |path: &str| dir.join(path).display().to_string());
        for value in serde_json::Deserializer::from_reader(stdout).into_iter::<Value>() {
            let value =
                value.map_err(|error| format!("its stdout is not JSON, so log to stderr: {error}"))?;
            for mut item in if let Value::Array(items) = value { items } else { vec![value] } {
                if item.get("runs").is_some() {
                    sarif::read(&item, dir, &mut printed)?;
                } else if item.get("reviewed").is_some() {
                    let Reviewed { reviewed } =
                        Reviewed::deserialize(item).map_err(|it| format!("`reviewed`: {it}"))?;
                    printed.reviewed.extend(reviewed.iter().map(|path| absolute(path)));
                } else {
                    if let Some(Value::String(path)) = item.get_mut("file_path") {
                        *path = absolute(path);
                    }
                    printed.findings.push((item, false));
                }
            }
        }
        if printed.findings.len() > MAX_FINDINGS {
            return Err(format!("it has printed more than {MAX_FINDINGS}"));
        }
        Ok(printed)
    }
}

impl Seat {
    async fn file(&self, mut finding: Value, is_loose: bool) -> Result<(), String> {
        if let Some(path) = finding["file_path"].as_str().filter(|_| is_loose)
            && let Ok(range) = <[u64; 2]>::deserialize(&finding["line_range"])
            && let Ok(file) =
                self.look(Question { path: path.into(), store: false, ..Question::default() }).await
        {
            finding["line_range"] =
                json!((file.lines > 0).then(|| range.map(|line| line.clamp(1, file.lines))));
        }
        let name: String = finding["summary"].as_str().unwrap_or_default().chars().take(80).collect();
        let filed = self.call(&Tool::FindingsReport.wire_name(), finding).await;
        filed.map(drop).map_err(|why| format!("{name:?}: {}", why.replace('\n', " ")))
    }
}
