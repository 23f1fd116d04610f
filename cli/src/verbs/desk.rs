//! The verbs, as the console's API calls them.

use std::io;

use agentflow_console::api::{
    Action, Approve, Defined, Desk, Later, Rerun, Say, Stop, Submission, conflict, has_hidden, restore_hidden,
};
use agentflow_console::{Backend, Chunks, Feed, Reading, Seen, Selector, Standing};
use agentflow_controllers::Units;
use agentflow_crds::{Approval, Control, Key, Kind};
use anyhow::Result;
use futures::{FutureExt, TryFutureExt};

use super::Verbs;
use super::runs::WhichRun;
use crate::exit::refuse;
use crate::manifests::{self, Drafts};

impl<B: Backend> Desk for Verbs<B> {
    fn mode(&self) -> &'static str {
        self.mode
    }

    fn namespace(&self) -> &str {
        self.namespace()
    }

    fn list(&self, selector: Selector) -> Later<'_, Feed<Seen>> {
        async move { self.backend.list(&selector).await }.boxed_local()
    }

    fn standings<'a>(&'a self, key: &'a Key) -> Later<'a, Feed<Standing>> {
        self.backend.standings(key).boxed_local()
    }

    fn read<'a>(&'a self, key: &'a Key, run: &'a str, reading: Reading) -> Later<'a, Chunks> {
        async move { self.backend.read(key, run, &reading).await }.boxed_local()
    }

    fn act<'a>(&'a self, key: &'a Key, action: Action) -> Later<'a, String> {
        self.carry_out(key, action).map_err(for_api).boxed_local()
    }

    fn define(&self, submission: Submission, applies: bool) -> Later<'_, Defined> {
        self.take_in(submission, applies).map_err(for_api).boxed_local()
    }
}

/// What is no failure to read or write is a verb's own objection.
fn for_api(error: anyhow::Error) -> io::Error {
    error.downcast().unwrap_or_else(|error| conflict(format!("{error:#}")))
}

impl<B: Backend> Verbs<B> {
    async fn carry_out(&self, key: &Key, action: Action) -> Result<String> {
        Ok(match action {
            Action::Stop(Stop { node: Some(_), now: true }) => {
                return Err(refuse("`now` is for a whole run"));
            }
            Action::Stop(Stop { node, now }) => {
                let part = if let Some(node) = node { self.part_of(key, &node).await? } else { key.clone() };
                self.stop_one(&part, if now { Control::StopNow } else { Control::Stop }).await?.into()
            }
            Action::Retry => {
                self.again_one(key, Control::Retry, &agentflow_crds::Rerun::default()).await?.0.into()
            }
            Action::Rerun(Rerun { inputs, no_cache }) => {
                let asked = agentflow_crds::Rerun { inputs, no_cache, ..Default::default() };
                self.again_one(key, Control::Rerun, &asked).await?.0.into()
            }
            Action::Approve(Approve { node, reject, comment }) => {
                let (run, mut done) = (self.run_of(key, &WhichRun::default()).await?, Vec::new());
                let answer = Approval { approved: !reject, comment: comment.unwrap_or_default() };
                self.answer_gates((key, &run), node, &answer, |line| {
                    done.push(line);
                    Ok(())
                })
                .await?;
                done.join(", ")
            }
            Action::Say(_) if key.kind != Kind::Agentiflow => {
                return Err(refuse(format!("{key} is not an Agentiflow")));
            }
            Action::Say(Say { body, to, urgent }) => {
                self.deliver(key, &WhichRun::default(), to.unwrap_or("lead".into()), body, urgent).await?
            }
        })
    }

    /// The Unit or the Pipeline that shows a node or a child of the latest run.
    async fn part_of(&self, key: &Key, id: &str) -> Result<Key> {
        let run = self.run_of(key, &WhichRun::default()).await?;
        let labels =
            vec![(Units::owner_label(key.kind).into(), key.name.clone()), (Units::RUN_LABEL.into(), run)];
        for kind in [Kind::Pipeline, Kind::Unit] {
            let selector =
                Selector { labels: labels.clone(), ..Selector::all(kind, Some(key.namespace.clone())) };
            let parts = self.find_all(&selector).await?;
            if let Some(part) = parts.iter().find(|part| Units::id_of(part).is_some_and(|it| it == id)) {
                return Ok(part.key());
            }
        }
        Err(conflict(format!("{key} has no single node or child `{id}` that can be stopped")).into())
    }

    async fn take_in(
        &self,
        Submission { text, namespace, inputs }: Submission,
        applies: bool,
    ) -> Result<Defined> {
        let namespace = namespace.as_deref().unwrap_or(self.namespace());
        let mut manifests = self.check(Drafts::sent(&text).with_inputs(&inputs.into())?, namespace).await?;
        manifests::place_in(&mut manifests, None, namespace)?;
        for manifest in &mut manifests {
            if has_hidden(&manifest.object) {
                let stored = self.find(&manifest.object.key()).await?;
                manifest.object = restore_hidden(&manifest.object, stored.as_ref())?;
            }
        }
        let warnings =
            manifests.iter().flat_map(|it| it.missing.iter().chain(&it.warnings)).cloned().collect();
        let objects = if applies {
            self.submit_placed(manifests, false)
                .await?
                .into_iter()
                .map(|(key, what)| (key, Some(what)))
                .collect()
        } else {
            manifests.iter_mut().try_for_each(self.prepare)?;
            manifests.iter().map(|manifest| (manifest.object.key(), None)).collect()
        };
        Ok(Defined { objects, warnings })
    }
}
