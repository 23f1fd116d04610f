//! The machine that one controller after another runs on. One seed decides its delays, its faults and its crashes.
//!
//! A write is a line, a sync, or anything that the store, the launcher or the provider is told.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::Limits;
use agentflow_gateway::{Failure, Upstream};
use agentflow_hub::machine::{self, Simulated};
use agentflow_hub::{Commons, Runs, Switchboard};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::DuplexStream;
use tokio::sync::{Notify, mpsc};
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep};

use super::disk::Disk;
use super::history::Seen;
use crate::{Controller, Launcher, Store};

/// Ten seconds before a midnight in UTC, at which no month ends.
const EPOCH: Timestamp = Timestamp::constant(1_801_353_590, 0);
pub(super) const PIPE_BYTES: usize = 64 << 10;

/// How many times the usual number of things go wrong.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Trouble {
    pub(super) outside: u32,
    pub(super) disk: u32,
}

pub(super) struct Host {
    pub(super) history: Mutex<Vec<(Duration, Seen)>>,
    pub(super) random: Mutex<fastrand::Rng>,
    trouble: Trouble,
    dir: TempDir,
    disk: Mutex<Disk>,
    began: Instant,
    /// Time that has passed between two controllers, beyond what tokio has seen.
    pub(super) skipped: Mutex<Duration>,
    power: Mutex<Power>,
    crashed: Notify,
    turns: Mutex<Turns>,
}

#[derive(Default)]
struct Power {
    lives: u32,
    /// The writes that the controller has left, and where workers reach it. `None` while there is none.
    on: Option<(usize, mpsc::UnboundedSender<DuplexStream>)>,
}

/// The tasks that wait for their turn, each with a number of its own, and their delay once that is drawn.
#[derive(Default)]
struct Turns {
    count: u64,
    delays: BTreeMap<(Option<task::Id>, u64), Option<u64>>,
}

/// One controller's time on the host.
#[derive(Clone)]
pub(super) struct Life {
    pub(super) host: Arc<Host>,
    number: u32,
}

impl Life {
    /// Never returns if the write does not happen.
    pub(super) async fn write(&self) {
        let is_current = self.host.power.lock().lives == self.number;
        if !is_current || self.host.spend_write().is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// A request that takes a while, and may fail before it is acted on or after.
    pub(super) async fn request<T>(&self, act: impl FnOnce() -> T) -> anyhow::Result<T> {
        self.host.lag().await;
        self.write().await;
        anyhow::ensure!(!self.host.is_unlucky(10), "the request was refused");
        let answer = act();
        anyhow::ensure!(!self.host.is_unlucky(10), "the answer was lost");
        Ok(answer)
    }
}

impl Host {
    pub(super) fn new(random: fastrand::Rng, trouble: Trouble) -> Arc<Self> {
        Arc::new(Self {
            history: Mutex::default(),
            random: random.into(),
            trouble,
            dir: tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap(),
            disk: Mutex::default(),
            began: Instant::now(),
            skipped: Mutex::default(),
            power: Mutex::default(),
            crashed: Notify::new(),
            turns: Mutex::default(),
        })
    }

    pub(super) fn root(&self) -> PathBuf {
        self.dir.path().into()
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(super) fn note(&self, seen: Seen) {
        self.note_all([seen]);
    }

    fn note_all(&self, all: impl IntoIterator<Item = Seen>) {
        self.history.lock().extend(all.into_iter().map(|seen| (self.elapsed(), seen)));
    }

    pub(super) fn draw(&self, range: impl RangeBounds<u64>) -> u64 {
        self.random.lock().u64(range)
    }

    pub(super) fn one_in(&self, times: u64) -> bool {
        self.draw(..times) == 0
    }

    pub(super) fn is_unlucky(&self, per_mille: u32) -> bool {
        self.draw(..1000) < u64::from(per_mille * self.trouble.outside)
    }

    /// Mostly no time or a moment, and sometimes seconds.
    pub(super) async fn lag(&self) {
        let millis = if self.is_unlucky(30) { self.draw(..2000) } else { self.draw(..12).saturating_sub(5) };
        if millis > 0 {
            sleep(Duration::from_millis(millis)).await;
        }
    }

    pub(super) fn is_on(&self) -> bool {
        self.power.lock().on.is_some()
    }

    /// A connection to the hub, if there is one.
    pub(super) fn dial(&self) -> Option<DuplexStream> {
        let power = self.power.lock();
        let ((_, hub), (ours, theirs)) = (power.on.as_ref()?, tokio::io::duplex(PIPE_BYTES));
        hub.send(theirs).ok().map(|()| ours)
    }

    /// Nothing that the controller does from here on has any effect.
    pub(super) fn crash(&self) {
        if self.power.lock().on.take().is_some() {
            self.note(Seen::Crash);
            self.crashed.notify_waiters();
        }
    }

    /// Has the controller crash at the latest after so many more `writes`.
    pub(super) fn crash_within(&self, writes: usize) {
        self.power.lock().on.iter_mut().for_each(|(left, _)| *left = writes.min(*left));
    }

    /// Between two controllers, loses what was not synced.
    pub(super) fn cut_power(&self) {
        let lucky = self.disk.lock().cut_power(self.dir.path(), &mut self.random.lock());
        self.note_all(lucky);
    }

    /// Runs a controller until it crashes, which it does at the latest after so many `writes`.
    pub(super) async fn control<S: Store, L: Launcher>(
        self: &Arc<Self>,
        (writes, limits): (usize, &Limits),
        surround: impl FnOnce(Life) -> (S, L),
    ) {
        machine::simulate(Some(self.clone()));
        let ((hub, mut calls), crashed) = (mpsc::unbounded_channel(), self.crashed.notified());
        let number = self.power.lock().lives + 1;
        *self.power.lock() = Power { lives: number, on: Some((writes, hub)) };
        let opened = Runs::in_store(self.dir.path())
            .and_then(|runs| Ok((Commons::in_store(self.dir.path(), &runs, limits.clone())?, runs)));
        let (commons, runs) = match opened {
            Ok(opened) => opened,
            Err(error) if error.kind() == io::ErrorKind::StorageFull => return self.crash(),
            Err(error) => panic!("the store does not open: {error}"),
        };
        let (store, launcher) = surround(Life { host: self.clone(), number });
        let (switchboard, mut answers) = (Switchboard::new(commons), JoinSet::new());
        let controller = Controller {
            store: Arc::new(store),
            launcher,
            runs: Arc::new(runs),
            switchboard: switchboard.clone(),
            door: agentflow_triggers::Door::default(),
            outboxes: crate::Outboxes::default(),
        };
        let answer = async {
            while let Some(call) = calls.recv().await {
                answers.spawn(switchboard.clone().answer(call, |_| true));
            }
            crashed.await;
            // What it had sent may still arrive.
            if self.one_in(2) {
                sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            biased;
            () = answer => {}
            () = controller.run() => panic!("the controller has stopped"),
        }
    }

    fn spend_write(&self) -> io::Result<()> {
        if let Some((left @ 1.., _)) = &mut self.power.lock().on {
            *left -= 1;
            return Ok(());
        }
        self.crash();
        Err(io::ErrorKind::StorageFull.into())
    }

    /// The delays go by the tasks' ids, so the order in which they came makes no difference.
    async fn wait_for_turn(self: Arc<Self>) {
        let ticket = {
            let mut turns = self.turns.lock();
            turns.count += 1;
            let ticket = (task::try_id(), turns.count);
            turns.delays.insert(ticket, None);
            ticket
        };
        task::yield_now().await;
        let millis = {
            let delays = &mut self.turns.lock().delays;
            let mut millis: Vec<_> = (0..delays.values().filter(|it| it.is_none()).count() as u64).collect();
            self.random.lock().shuffle(&mut millis);
            for (delay, millis) in delays.values_mut().filter(|it| it.is_none()).zip(millis) {
                *delay = Some(millis);
            }
            delays.remove(&ticket).flatten().unwrap_or_default()
        };
        if millis > 0 {
            sleep(Duration::from_millis(millis)).await;
        } else if self.one_in(4) {
            self.lag().await;
        }
        if !self.is_on() {
            std::future::pending::<()>().await;
        }
    }
}

impl Simulated for Host {
    fn now(&self) -> Timestamp {
        EPOCH + self.elapsed() + *self.skipped.lock()
    }

    fn turn(self: Arc<Self>) -> BoxFuture<'static, ()> {
        self.wait_for_turn().boxed()
    }

    fn before_write(&self) -> io::Result<()> {
        self.spend_write()?;
        if self.draw(..100) < self.trouble.disk.into() {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            Ok(())
        }
    }

    fn sync(&self, file: &File, path: &Path) -> io::Result<()> {
        self.before_write()?;
        let lines = self.disk.lock().sync(file, path);
        if lines.is_empty() {
            return Ok(());
        }
        self.note_all(lines);
        // It may also die before it has told anyone.
        self.spend_write()
    }

    fn call(
        self: Arc<Self>,
        upstream: &Upstream,
        body: Bytes,
    ) -> BoxFuture<'static, Result<reqwest::Response, Failure>> {
        let life = Life { number: self.power.lock().lives, host: self.clone() };
        super::provider::answer(life, upstream.clone(), body).boxed()
    }
}
