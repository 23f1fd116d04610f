//! `stop`, `retry` and `rerun`.

use std::collections::BTreeMap;
use std::io::Write;

use agentflow_console::{Backend, Seen, Selector};
use agentflow_controllers::graph_of;
use agentflow_crds::flow::Catalog;
use agentflow_crds::{Control, Key, Phase, Reason, Rerun, Status};
use anyhow::Result;
use futures::TryStreamExt;

use super::wait::answered;
use super::{Verbs, fresh_token};
use crate::args::MayWait;
use crate::exit::{Ended, refuse};
use crate::manifests::refuse_any;
use crate::terminal::stdout;

pub(super) const ENDED: &str = "has already ended";
pub(super) const NOTHING_TO_RETRY: &str = "has completed; there is nothing to retry";

pub(super) fn say(key: &Key, what: &str) -> Result<()> {
    let mut out = stdout();
    writeln!(out, "{key} {what}")?;
    Ok(out.flush()?)
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn stop(&self, words: &[String], control: Control) -> Result<()> {
        for key in self.runnable(words).await? {
            say(&key, self.stop_one(&key, control).await?)?;
        }
        Ok(())
    }

    /// Returns what came of it, for people.
    pub(super) async fn stop_one(&self, key: &Key, control: Control) -> Result<&'static str> {
        Ok(match self.owned_unit(key).await? {
            Some((_, unit)) if unit.status().is_some_and(|status| status.phase.is_terminal()) => ENDED,
            Some(_) => self.stop_unit(key).await.map(|()| "stopped")?,
            None => match self.ask_to_stop(key, control).await? {
                Some(before) => {
                    let moved_on = |now: &Status| now.is_at_rest() || now.run != before.run;
                    let after = self.until(key, |standing| moved_on(&standing.status)).await?;
                    if after.status.run == before.run {
                        "stopped"
                    } else {
                        "stopped, and the run queued behind it has started"
                    }
                }
                None => ENDED,
            },
        })
    }

    /// Deletes an owned Unit or Pipeline until it shows as ended. An operator that missed the deletion brings it back as it was.
    async fn stop_unit(&self, key: &Key) -> Result<()> {
        loop {
            self.backend.delete(key).await?;
            let mut feed = self.backend.list(&Selector { watch: true, ..Selector::one(key) }).await?;
            let back = async {
                while let Some(seen) = feed.try_next().await? {
                    // A new Unit is `Pending` until its status is written.
                    if let Seen::Object(unit) = seen
                        && let Some(status) = unit.status().filter(|it| it.phase != Phase::Pending)
                    {
                        return Ok(status.phase.is_terminal());
                    }
                }
                Ok(false)
            };
            if answered(key, back).await? {
                return Ok(());
            }
        }
    }

    /// Returns the status of the run that was asked, if there is one to stop.
    pub(crate) async fn ask_to_stop(&self, key: &Key, control: Control) -> Result<Option<Status>> {
        let status = self.taken_up(key).await?.status;
        if status.trigger.as_ref().map_or(status.phase.is_terminal(), |it| it.active + it.queued == 0) {
            return Ok(None);
        }
        self.backend.steer(key, control, &fresh_token()).await?;
        Ok(Some(status))
    }

    /// A value for a steering annotation. Inputs go with it, so that they hold for one run and edit no spec.
    async fn token(&self, key: &Key, asked: &Rerun) -> Result<String> {
        if *asked == Rerun::default() {
            return Ok(fresh_token());
        }
        let mut object = self.require(key).await?;
        let problems = match object.set_inputs(&asked.inputs) {
            Ok(()) => graph_of(&object, &Catalog::of(&self.stored_for(&object, &key.namespace).await)).err(),
            Err(problems) => Some(problems),
        };
        let problems = problems.iter().flatten().map(|it| format!("{key}: {}", object.locate(it)));
        refuse_any(&problems.collect::<Vec<_>>())?;
        Ok(serde_json::to_string(&Rerun { id: fresh_token().into(), ..asked.clone() })?)
    }

    pub(super) async fn again(
        &self,
        words: &[String],
        control: Control,
        asked: Rerun,
        wait: MayWait,
    ) -> Result<Ended> {
        let (keys, mut firsts) = (self.runnable(words).await?, BTreeMap::new());
        for key in &keys {
            let (done, first) = self.again_one(key, control, &asked).await?;
            firsts.extend(first.map(|first| (key.clone(), first)));
            say(key, done)?;
        }
        self.maybe_wait(&keys, &firsts, wait).await
    }

    /// Returns what came of it, for people, and the first run that a trigger may have started for it.
    pub(super) async fn again_one(
        &self,
        key: &Key,
        control: Control,
        asked: &Rerun,
    ) -> Result<(&'static str, Option<u32>)> {
        self.require_unowned(key).await?;
        let (status, mut first) = (self.taken_up(key).await?.status, None);
        let done = match (control, status.phase, status.readable_run()) {
            (Control::Rerun, ..) if status.reason == Some(Reason::Template) => {
                return Err(refuse(format!("{key} is a template, which only others start")));
            }
            (Control::Rerun, ..) if status.trigger.is_some() => {
                first = Some(self.first_unended(key).await?);
                "triggered"
            }
            _ if status.trigger.is_some() => "continues each run that did not complete and has no successor",
            (Control::Rerun, phase, _) => {
                if phase.is_terminal() {
                    "started afresh"
                } else {
                    "queued behind its current run"
                }
            }
            (_, Phase::Completed, _) if status.reason != Some(Reason::Incomplete) => {
                return Ok((NOTHING_TO_RETRY, None));
            }
            (_, Phase::Pending | Phase::Running, _) => {
                return Err(refuse(format!("{key} is still running")));
            }
            (_, _, None) => {
                return Err(refuse(format!(
                    "{key} has no run to continue: {}",
                    status.message.unwrap_or_default()
                )));
            }
            _ => "retried",
        };
        self.backend.steer(key, control, &self.token(key, asked).await?).await?;
        // So that a `get` right after this does not show the old ending.
        self.taken_up(key).await?;
        Ok((done, first))
    }
}
