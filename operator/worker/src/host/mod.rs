//! Keeps the machine safe from its guests, whichever executor runs them: what they may ask for, how many fit,
//! and what they can do through the files that they share.

mod capacity;
mod covers;
mod paths;
mod pod;
mod repository;
mod shares;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use agentflow_link::{Outcome, Stream, Urgency};
use tokio::sync::watch;

use self::capacity::{Need, Room};
pub(crate) use self::covers::{Cover, lay_covers};
pub(crate) use self::paths::Suspect;
pub use self::pod::{Permission, Pod};
pub use self::repository::disarm_repositories;
use self::shares::{Guests, Shares};
use crate::Config;
use crate::attempt::{Attempt, Exit};
use crate::aws::Leases;
use crate::copies::Copies;
use crate::remote::Machines;

/// What the guests of one worker have in common.
pub(crate) struct Host {
    pub(crate) pod: Option<Pod>,
    pub(crate) copies: Copies,
    pub(crate) machines: Machines,
    pub(crate) leases: Leases,
    room: Room,
    guests: Guests,
}

impl Host {
    pub(crate) fn new(config: &Config) -> Self {
        let shared = config.private_dir.as_ref().unwrap_or(&config.scratch);
        Self {
            pod: config.pod.clone(),
            copies: Copies::default(),
            machines: Machines::default(),
            leases: Leases::new(config.installation.clone()),
            room: Room::new(shared.join("guests")),
            guests: Guests::default(),
        }
    }
}

impl Attempt {
    /// Has `execute` run the attempt once there is room. The attempt that it gets names each path of the host
    /// without symlinks, and has the [`Cover`]s to lay over its shares. Its guest must be gone when it returns.
    pub(crate) async fn hosted<F: Future<Output = Result<Outcome, String>>>(
        &self,
        mut cancelled: watch::Receiver<Option<Urgency>>,
        execute: impl FnOnce(Self, watch::Receiver<Option<Urgency>>) -> F,
    ) -> Result<Outcome, String> {
        let admitted = async {
            let waits = || self.say("waiting for memory or CPUs that other guests hold");
            let place = match Need::of(&self.launch.task.target)? {
                Some(need) => Some(self.host.room.take(need, waits).await?),
                None => None,
            };
            Ok::<_, String>((place, self.host.guests.enter(self).await?))
        };
        let (_place, stay) = tokio::select! {
            admitted = admitted => admitted?,
            Ok(_) = cancelled.wait_for(Option::is_some) => return Ok(self.ended_from_outside(Exit::Cancelled)),
        };
        let outcome = execute(self.within(&stay.shares), cancelled).await;
        self.explain_read_only_git(&stay.shares);
        for moved in stay.leave().await? {
            self.say(&format!(
                "what a guest made could run programs when git reads it, and is now {}",
                moved.display()
            ));
        }
        outcome
    }

    /// Git's own words do not say why a writable workspace has a read-only part.
    fn explain_read_only_git(&self, shares: &Shares) {
        let is_refusal = |line: &str| line.contains(".git/") && line.contains("Read-only file system");
        if !shares.covers.is_empty()
            && self.transcript.last_words().is_ok_and(|it| it.lines().any(is_refusal))
        {
            self.say(
                "`.git` is read-only in a guest, since git on this machine runs what is written there; commit in a \
                 later local node, or in a clone",
            );
        }
    }

    /// Refuses what this worker's Pod may not do. An agent can fill in a template after the operator has looked.
    pub(crate) fn check_permissions(&self) -> Result<(), String> {
        self.host.pod.as_ref().map_or(Ok(()), |pod| pod.check(&self.launch.task.target))
    }

    /// The directories whose symlinks a guest may have made.
    pub(crate) fn suspect(&self) -> Suspect {
        let workspace = self.launch.has_guests.then(|| [self.workspace(), self.own_workspace()]);
        Suspect::new(workspace.into_iter().flatten().chain(self.host.guests.written()))
    }

    /// Whether what is at `path` may be a repository that a running guest has made.
    pub(crate) fn is_planted(&self, path: &std::path::Path) -> bool {
        self.host.guests.could_plant(path)
    }

    fn within(&self, shares: &Shares) -> Self {
        let mut attempt = Self { covers: shares.covers.clone().into(), ..self.clone() };
        attempt.launch.working_dir.clone_from(&shares.workspace);
        Arc::make_mut(&mut attempt.launch.task).target.non_local = Some(shares.fields.clone().into());
        attempt
    }

    /// Adds a line of the worker's own to the node's log.
    pub(crate) fn say(&self, line: &str) {
        _ = self.transcript.keep(Stream::Stderr, format!("agentflow: {line}\n").as_bytes());
    }
}
