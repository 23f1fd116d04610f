//! What makes a trigger fire: the clock, a ref that moved, a webhook, or `rerun`.

use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Cause, GitQuestion, InputValues, Key, Kind, Origin, Rerun, Resource, Trigger, Webhook};
use agentflow_hub::machine::now;
use agentflow_triggers::{Answer, Delivery, Firing, News, Notice, Source, bind, sources};
use jiff::Timestamp;
use tokio::time::Instant;

use super::Supervisor;
use super::jobs::{Done, Job};
use crate::creation::listed;
use crate::{Controller, Launcher, Store, briefly};

async fn webhook_secret(store: &impl Store, owner: &Resource) -> Result<Vec<u8>, String> {
    let hook = owner.trigger().and_then(|it| it.webhook.as_ref()).ok_or("it takes no webhooks")?;
    let key = Key { kind: Kind::Secret, name: hook.secret_ref.name.clone(), ..owner.key() };
    let found =
        store.get(&owner.key(), &key).await.map_err(|error| format!("cannot read {key}: {error:#}"))?;
    let value = found.and_then(Resource::variables).and_then(|mut all| all.remove(Webhook::KEY));
    // A Secret made from a file usually ends in a line break.
    let value = value.map(|value| value.trim_ascii_end().to_vec()).filter(|value| !value.is_empty());
    value.ok_or_else(|| format!("the webhook needs {key} with the key `{}`", Webhook::KEY))
}

/// Asks the repository that the run of `firing` would check out. `None` if there is none.
async fn ask<S: Store, L: Launcher>(
    shared: &Controller<S, L>,
    owner: &Arc<Resource>,
    firing: &Firing,
    question: GitQuestion,
) -> Option<Result<String, String>> {
    let source = bind(owner, firing).ok()?.git()?;
    Some(shared.launcher.ask_git(owner, source, question).await)
}

fn firing_of(source: &Source, cause: Cause) -> Firing {
    Firing { origin: Origin { cause, ..source.origin() }, ..Firing::default() }
}

impl<S: Store, L: Launcher> Supervisor<'_, S, L> {
    pub(super) fn next_tick(&self) -> Option<Timestamp> {
        self.trigger()?.ticks()?.after(self.agenda.ticked_until()?)
    }

    pub(super) fn tick(&mut self, trigger: &Trigger, ready_since: Timestamp) {
        let now = now();
        self.agenda.heed_clock(now);
        self.ready_since = Some(ready_since.min(now));
        let since = self.agenda.ticked_until();
        let Some(tick) = trigger.ticks().zip(since).and_then(|(ticks, since)| ticks.last_due(since, now))
        else {
            return;
        };
        if self.agenda.tick(trigger, tick, ready_since, now) {
            for source in sources(&self.owner.object, &InputValues::new()) {
                self.agenda.fire(firing_of(&source, Cause::Schedule));
            }
        }
    }

    /// Runs every repository's usual branch. With only a webhook, it repeats the newest run that is still wanted.
    pub(super) fn fire_by_hand(&mut self) {
        let Rerun { inputs, no_cache, .. } = match Rerun::of(&self.owner.object) {
            Ok(rerun) => rerun,
            Err(problems) => return self.agenda.last_skip = Some(listed(&self.owner.object, &problems)),
        };
        let only_hears = self.trigger().is_some_and(|it| it.schedule.is_none() && it.git.is_none());
        let firings: Vec<_> = if only_hears && !self.agenda.runs.is_empty() {
            self.agenda
                .runs
                .values()
                .rfind(|it| it.superseded.is_none())
                .map(|it| it.firing.clone())
                .into_iter()
                .collect()
        } else {
            sources(&self.owner.object, &inputs).iter().map(|it| firing_of(it, Cause::Request)).collect()
        };
        if firings.is_empty() {
            self.agenda.last_skip =
                Some("`rerun` found no open pull request or branch that has had a run".into());
        }
        for mut firing in firings {
            (firing.origin.cause, firing.origin.no_cache) = (Cause::Request, no_cache);
            self.agenda.fire(Firing { inputs: inputs.clone(), ..firing });
        }
    }

    pub(super) fn poll_pause(&self) -> Option<Duration> {
        self.trigger()?.git.as_ref()?.pause().try_into().ok()
    }

    pub(super) fn poll(&mut self) {
        let Some(pause) = self.poll_pause().filter(|_| self.next_poll <= Instant::now()) else { return };
        self.next_poll = Instant::now() + pause;
        for source in sources(&self.owner.object, &InputValues::new()) {
            let (shared, owner) = (self.owner.shared.clone(), self.owner.object.clone());
            let Some(git) = source.git.clone() else { continue };
            self.start(Job::Poll(source.name.clone()), async move {
                match shared.launcher.ask_git(&owner, git, GitQuestion::Tip).await {
                    Ok(commit) => Done::Polled(source.into(), commit),
                    Err(cause) => Done::Failed(cause),
                }
            });
        }
    }

    pub(super) fn take_tip(&mut self, source: &Source, commit: String) {
        let mut firing = firing_of(source, Cause::Git);
        let before = self.agenda.moved(firing.origin.lane().to_string(), &commit);
        if before.is_some() && self.poll_pause().is_some() {
            (firing.origin.base, firing.origin.commit) = (before, Some(commit));
            self.agenda.fire(firing);
        }
    }

    /// Asks repositories what the filters need to know. When one does not answer, the run goes ahead and says why.
    pub(super) fn vet(&mut self, trigger: &Trigger) {
        let mut has_admitted = true;
        while std::mem::take(&mut has_admitted) {
            for (number, firing) in self.agenda.unvetted() {
                let paths = trigger.webhook.as_ref().and_then(|hook| hook.paths.clone());
                let question = match firing.origin.cause {
                    Cause::Schedule if trigger.skip_unchanged != Some(false) => Some(GitQuestion::Tip),
                    // Or the results of its earlier run would stand for good.
                    Cause::PullRequest if self.agenda.has_run(&firing.origin.lane()) => None,
                    Cause::Push | Cause::PullRequest => paths
                        .filter(|paths| !paths.is_empty())
                        .map(|paths| GitQuestion::Touches { base: firing.origin.base.clone(), paths }),
                    _ => None,
                };
                let Some(question) = question.filter(|_| firing.origin.repository.is_some()) else {
                    self.agenda.admit(trigger, number, None);
                    has_admitted = true;
                    continue;
                };
                let (shared, owner) = (self.owner.shared.clone(), self.owner.object.clone());
                self.start(Job::Vet(number), async move {
                    let answer = ask(&shared, &owner, &firing, question.clone()).await;
                    let answer = answer.and_then(|it| it.inspect_err(|cause| tracing::warn!("{cause}")).ok());
                    match (question, answer) {
                        (GitQuestion::Tip, commit) => Done::Vetted(number, commit),
                        (_, Some(it)) if it == "false" => {
                            Done::Unwanted(number, "no changed file matches `paths`")
                        }
                        _ => Done::Vetted(number, None),
                    }
                });
            }
        }
    }

    pub(super) fn check_secret(&mut self) {
        let (store, owner) = (self.owner.shared.store.clone(), self.owner.object.clone());
        if self.deliveries.is_some() {
            self.start(Job::Secret, async move {
                webhook_secret(&*store, &owner).await.map_or_else(Done::Failed, |_| Done::HasSecret)
            });
        }
    }

    pub(super) fn receive(&mut self, Delivery { headers, body, answer }: Delivery) {
        let (store, owner) = (self.owner.shared.store.clone(), self.owner.object.clone());
        self.start(Job::Delivery(fastrand::u64(..)), async move {
            let notice = match webhook_secret(&*store, &owner).await {
                Ok(secret) => briefly(move || Notice::read(&headers, &body, &secret)).await,
                // The sender is not known yet, so it is not told which Secret.
                Err(_) => Err(Answer::unavailable("the webhook's secret cannot be read")),
            };
            Done::Delivered(answer, notice.into())
        });
    }

    pub(super) fn take_notice(&mut self, notice: &Notice) -> Answer {
        let object = self.owner.object.clone();
        let Some(hook) = self.trigger().and(object.trigger()).and_then(|it| it.webhook.as_ref()) else {
            return Answer::ignored("the object no longer takes webhooks");
        };
        let mut firing = match notice.firing(&object) {
            Ok(_) if self.agenda.has_seen(notice.digest) => {
                return Answer::ignored("it was delivered before");
            }
            Ok(firing) => firing,
            Err(why) => return Answer::ignored(why),
        };
        let is_pull_request = firing.origin.pull_request.is_some();
        match self.agenda.overtaken_by(&firing) {
            Some(_) if is_pull_request => return Answer::ignored("a later one has arrived"),
            // Its changes have had no run, and it must not take the branch back.
            Some(newest) => firing.origin.commit = Some(newest),
            None => {}
        }
        if notice.news == News::Closed {
            self.agenda.close(&firing.origin.lane(), "its pull request or branch is gone");
        } else if let Some(why) = notice.held_back_by(hook) {
            if is_pull_request {
                self.agenda.outdate(&firing.origin);
            }
            return Answer::ignored(why);
        } else if self.agenda.is_full() {
            return Answer::unavailable("too many runs are waiting");
        } else if let Err(problems) = bind(&object, &firing) {
            return Answer::unfit(&listed(&object, &problems));
        } else {
            self.agenda.fire(firing);
        }
        self.agenda.saw(notice.digest);
        Answer::accepted()
    }
}
