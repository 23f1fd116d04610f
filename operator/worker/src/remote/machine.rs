//! The near side of a worker on another machine, and those that one worker keeps.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::Agent;
use agentflow_link::Failure;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, BufReader, DuplexStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::channels::{self, Opener, Wire};
use super::inside::Service;
use super::{install, is_plain, lost, refused};

/// How long after one channel the whole wire may be found dead.
const LAST_MOMENT: Duration = Duration::from_secs(1);

/// One wire and one remote worker, for any number of attempts. With the last clone, both go.
#[derive(Clone)]
pub(crate) struct Machine(Arc<Inner>);

struct Inner {
    name: String,
    scratch: String,
    opener: Opener,
    /// Why the wire has ended.
    ended: watch::Receiver<Option<String>>,
    /// The agents whose login it has. It is held while scratch files are sent, so that each goes once.
    lent: tokio::sync::Mutex<BTreeSet<Agent>>,
    _driver: JoinSet<()>,
}

impl Machine {
    /// The far end of `wire` is a POSIX shell, which reads its commands there.
    pub(crate) async fn through_shell(name: String, wire: impl Wire) -> Result<Self, Failure> {
        let wire = install::start(&name, wire).await?;
        Self::over(name, wire).await
    }

    /// The far end of `wire` is the stdin and stdout of `agentflow remote keeper`.
    pub(crate) async fn over(name: String, wire: impl Wire) -> Result<Self, Failure> {
        let mut wire = BufReader::new(wire);
        let unstarted = |error| lost(format!("cannot start AgentFlow on {name}: {error}"));
        let greeting = install::hear_soon(&mut wire).await.map_err(unstarted)?;
        // The directory's name goes into scripts.
        let Some(scratch) = greeting.strip_prefix(super::GREETING).filter(|dir| is_plain(dir)) else {
            return Err(refused(format!("{name} runs another release of AgentFlow, which said: {greeting}")));
        };
        let (opener, drive) = channels::connect(wire).await.map_err(unstarted)?;
        let ((end, ended), mut driver) = (watch::channel(None), JoinSet::new());
        driver.spawn(async move { _ = end.send(Some(drive.await.to_string())) });
        let (scratch, lent) = (scratch.into(), tokio::sync::Mutex::default());
        Ok(Self(Arc::new(Inner { name, scratch, opener, ended, lent, _driver: driver })))
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.0.ended.borrow().is_none()
    }

    pub(super) fn name(&self) -> &str {
        &self.0.name
    }

    /// A private directory there, which goes with the connection. No script has to quote its path.
    pub(super) fn scratch(&self) -> &str {
        &self.0.scratch
    }

    pub(super) fn lent(&self) -> &tokio::sync::Mutex<BTreeSet<Agent>> {
        &self.0.lent
    }

    pub(super) async fn open(&self, service: Service) -> io::Result<DuplexStream> {
        self.0.opener.open(&service.to_string()).await
    }

    /// What it means that a channel has broken with `error`.
    pub(super) async fn loss(&self, error: io::Error) -> Failure {
        let mut ended = self.0.ended.clone();
        _ = timeout(LAST_MOMENT, ended.wait_for(Option::is_some)).await;
        let cause = ended.borrow().clone().unwrap_or_else(|| error.to_string());
        lost(format!("lost the connection to {}: {cause}", self.0.name))
    }

    /// Ends all that `earlier` has started, whose far side may not have noticed yet that it was lost.
    async fn succeed(&self, earlier: &Self) -> io::Result<()> {
        let id = earlier.scratch().rsplit('/').next().unwrap_or_default();
        let mut channel = self.0.opener.open(&format!("{}/{id}", Service::End)).await?;
        channel.read(&mut [0]).await.map(drop)
    }
}

type Connecting = Shared<BoxFuture<'static, Result<Machine, Failure>>>;

/// The machines of one worker, by whatever tells them apart.
#[derive(Default)]
pub(crate) struct Machines(Mutex<HashMap<String, Slot>>);

struct Slot {
    latest: Connecting,
    /// The last one that was lost, until another has taken its place.
    lost: Option<Machine>,
}

impl Machines {
    /// The machine that is known by `key`. Those who ask while `connect` runs share its result, whatever it is.
    pub(crate) async fn get(
        &self,
        key: String,
        connect: impl Future<Output = Result<Machine, Failure>> + Send + 'static,
    ) -> Result<Machine, Failure> {
        self.slot(key, connect).await
    }

    fn slot(
        &self,
        key: String,
        connect: impl Future<Output = Result<Machine, Failure>> + Send + 'static,
    ) -> Connecting {
        let mut slots = self.0.lock();
        let lost = match slots.get(&key).map(|slot| (slot, slot.latest.peek())) {
            Some((_, Some(Ok(machine)))) if !machine.is_alive() => Some(machine.clone()),
            Some((slot, Some(Err(_)))) => slot.lost.clone(),
            Some((slot, _)) => return slot.latest.clone(),
            None => None,
        };
        let latest = replace(lost.clone(), connect).boxed().shared();
        // It goes on when those who asked are stopped.
        tokio::spawn(latest.clone().map(drop));
        slots.insert(key, Slot { latest: latest.clone(), lost });
        latest
    }
}

async fn replace(
    lost: Option<Machine>,
    connect: impl Future<Output = Result<Machine, Failure>>,
) -> Result<Machine, Failure> {
    let machine = connect.await?;
    if let Some(lost) = lost
        && let Err(error) = machine.succeed(&lost).await
    {
        return Err(machine.loss(error).await);
    }
    Ok(machine)
}
