//! `stop --run` and `retry --run`, which leave a trigger's other runs and its queue alone.

use std::time::Duration;

use agentflow_console::{Backend, PastRun};
use agentflow_crds::{Aim, Control, Key, Status};
use anyhow::{Result, bail};

use super::steer::{ENDED, NOTHING_TO_RETRY, say};
use super::wait::{as_ended, went_well, within};
use super::{Verbs, fresh_token};
use crate::args::MayWait;
use crate::exit::{Ended, refuse};
use crate::terminal::note;
use crate::view::{self, Progress};

/// One annotation holds the requests for all runs, so another command may replace ours before it is seen.
const ASK_AGAIN: Duration = Duration::from_secs(5);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

impl<B: Backend> Verbs<B> {
    pub(super) async fn stop_run(&self, words: &[String], name: &str, control: Control) -> Result<()> {
        let (key, run, status) = self.chosen(words, name).await?;
        let done = if run.phase.is_terminal() {
            ENDED
        } else if status.trigger.is_none() {
            self.stop_one(&key, control).await?
        } else {
            loop {
                self.aim(&key, control, &run).await?;
                if let Ok(ended) = tokio::time::timeout(ASK_AGAIN, self.await_end(&key, &run.id)).await {
                    break ended.map(|()| "stopped")?;
                }
            }
        };
        say(&key, &format!("run {} {done}", run.number))
    }

    pub(super) async fn retry_run(&self, words: &[String], name: &str, wait: MayWait) -> Result<Ended> {
        let (key, run, status) = self.chosen(words, name).await?;
        let number = run.number;
        if !run.phase.is_terminal() {
            return Err(refuse(format!("run {number} of {key} is still running")));
        } else if went_well(&Status { phase: run.phase, reason: run.reason, ..Status::default() }) {
            return say(&key, &format!("run {number} {NOTHING_TO_RETRY}")).map(|()| Ended::Well);
        } else if status.trigger.is_none() && status.run.as_ref() == Some(&run.id) {
            return self.again(words, Control::Retry, agentflow_crds::Rerun::default(), wait).await;
        } else if status.trigger.is_none() {
            return Err(refuse(format!(
                "run {number} of {key} cannot be continued: a later run has followed it"
            )));
        }
        self.aim(&key, Control::Retry, &run).await?;
        if !self.reopens(&key, &run).await? {
            bail!(
                "run {number} of {key} was not continued: a later run of its branch or pull request has followed it, \
                 that was closed, or the work was edited"
            );
        }
        say(&key, &format!("run {number} retried"))?;
        if wait.wait { within(wait.timeout, self.follow_run(&key, &run.id)).await } else { Ok(Ended::Well) }
    }

    async fn chosen(&self, words: &[String], name: &str) -> Result<(Key, PastRun, Status)> {
        let Ok([key]) = <[Key; 1]>::try_from(self.runnable(words).await?) else {
            return Err(refuse("--run goes with one object"));
        };
        self.require_unowned(&key).await?;
        let (run, standing) = (self.past_run(&key, name).await?, self.taken_up(&key).await?);
        Ok((key, run, standing.status))
    }

    async fn aim(&self, key: &Key, control: Control, run: &PastRun) -> Result<()> {
        let value = serde_json::to_string(&Aim { id: fresh_token().into(), run: run.number })?;
        Ok(self.backend.steer(key, control, &value).await?)
    }

    /// Whether the ended `run` goes on. While the trigger looks into that, it counts the run as one at work.
    async fn reopens(&self, key: &Key, run: &PastRun) -> Result<bool> {
        loop {
            let active = self.taken_up(key).await?.status.trigger.map_or(0, |it| it.active);
            let runs = self.history(key).await?;
            if runs.iter().any(|now| now.id == run.id && now.finished_at != run.finished_at) {
                return Ok(true);
            } else if active == runs.iter().filter(|it| !it.phase.is_terminal()).count() {
                return Ok(false);
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    async fn await_end(&self, key: &Key, run: &str) -> Result<()> {
        while self.summary(key, run).await?.ending.is_none() {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
        Ok(())
    }

    async fn follow_run(&self, key: &Key, run: &str) -> Result<Ended> {
        let Some(summary) = self.show_updates(key, run, &Progress::new(key)).await? else {
            bail!("{key} was deleted");
        };
        let status = as_ended(Status::default(), &summary);
        let hint = |verb: &str| match verb {
            "budget" => self.hint(verb, key),
            _ => format!("{} --run {run}", self.hint(verb, key)),
        };
        note(view::ending(key, &status, Some(&summary), hint));
        Ok(if went_well(&status) { Ended::Well } else { Ended::Badly })
    }
}
