//! A machine's life, whichever service has it.

use std::fmt;
use std::net::Ipv4Addr;
use std::time::Duration;

use crate::scripts::Boot;
use crate::{Account, Error, Names, Plan, Polling, Site};

/// What was just made may be missing from a list for a moment.
const LISTING_LAG: Duration = Duration::from_secs(3);

/// Hears of a failed snapshot before its instance is ended, after which nobody could tell.
pub type Witness<'a> = &'a (dyn Fn(&Error) + Sync);

/// An instance or a task.
#[derive(Debug)]
pub struct Machine {
    /// An instance's id, or a task's ARN.
    pub(crate) id: String,
    /// Absent on EC2.
    pub(crate) cluster: Option<String>,
    /// Its security group, if that is ours.
    pub(crate) group: Option<String>,
}

/// How a machine is, by AWS's word.
#[derive(Debug, PartialEq, Eq)]
pub enum State {
    /// It is too new to be listed, or has ended too long ago.
    Unlisted,
    /// It has no address yet.
    Starting,
    /// It has this address.
    Running(Ipv4Addr),
    /// It will not answer again. The text goes after its name.
    Ended(String),
}

impl Machine {
    /// The id of its security group, if that is ours.
    pub fn own_group(&self) -> Option<&str> {
        self.group.as_deref()
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.cluster.is_some() { "task" } else { "instance" };
        write!(f, "the {kind} {}", self.id.rsplit('/').next().unwrap_or_default())
    }
}

impl Account {
    /// Whatever comes of this, [`end`](Self::end) and [`tidy`](Self::tidy) undo it.
    pub async fn launch(&self, plan: &Plan, names: &Names, boot: &Boot<'_>) -> Result<Machine, Error> {
        match plan {
            Plan::Ec2(instance) => self.run_instance(instance, names, boot).await,
            Plan::Ecs(task) => self.run_task(task, names, boot).await,
        }
    }

    /// Looks up what a launch would start from, and makes nothing. The result is for people.
    pub async fn probe(&self, plan: &Plan) -> Result<String, Error> {
        let (subnet, found) = match plan {
            Plan::Ec2(it) => (it.subnet_id.as_ref(), self.image(it.ami.as_deref()).await?.image_id),
            Plan::Ecs(it) => {
                let verb = if self.has_cluster(&it.cluster).await? { "exists" } else { "will be made" };
                (it.subnets.first(), format!("the cluster {verb}"))
            }
        };
        self.subnets(subnet).await.map(|_| format!("{plan}: {found}"))
    }

    /// Asks how it is.
    pub async fn state(&self, machine: &Machine) -> Result<State, Error> {
        match &machine.cluster {
            None => self.instance_state(&machine.id).await,
            Some(cluster) => self.task_state(cluster, &machine.id).await,
        }
    }

    /// Stops the bill for each machine whose name starts with `prefix`. Where one `may_exist`, it looks for a while.
    /// Returns whether it has found one.
    pub async fn end(
        &self,
        site: &Site,
        prefix: &str,
        may_exist: bool,
        unsaved: Witness<'_>,
    ) -> Result<bool, Error> {
        let polling = Polling::new(LISTING_LAG);
        loop {
            let has_found = match &site.cluster {
                None => self.end_instances(prefix, unsaved).await?,
                Some(cluster) => self.stop_tasks(cluster, prefix).await?,
            };
            if has_found || !may_exist || !polling.again().await {
                return Ok(has_found);
            }
        }
    }

    /// Stops the bill for a machine that no list shows.
    pub async fn end_unlisted(&self, machine: &Machine) -> Result<(), Error> {
        match &machine.cluster {
            None => self.terminate(&machine.id).await,
            // AWS forgets a task soon after it has stopped.
            Some(cluster) => {
                Error::allow(self.stop_task(cluster, &machine.id).await, "InvalidParameterException")
                    .map(drop)
            }
        }
    }

    /// Removes what was made for those machines. It waits until they have let go of it.
    pub async fn tidy(&self, site: &Site, prefix: &str) -> Result<(), Error> {
        let repository =
            async { if site.has_repository { self.remove_repository(prefix).await } else { Ok(()) } };
        let definitions =
            async { if site.cluster.is_some() { self.remove_definitions(prefix).await } else { Ok(()) } };
        let (repository, definitions, groups) =
            futures::join!(repository, definitions, self.remove_groups(prefix));
        repository.and(definitions).and(groups)
    }

    /// Both, for machines whose worker is gone. A failed snapshot is no reason to try again.
    pub async fn sweep(&self, site: &Site, prefix: &str, unsaved: Witness<'_>) -> Result<(), Error> {
        match self.end(site, prefix, true, unsaved).await {
            Ok(_) | Err(Error::Unsaved(_)) => self.tidy(site, prefix).await,
            Err(error) => Err(error),
        }
    }
}
