//! One object's letters, each in a file beside the runs, and what its status shows of them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::{fs, io};

use agentflow_crds::{Channel, Delivery, DeliveryState, Status};
use agentflow_hub::durable::{self, At};
use agentflow_hub::{RunId, Runs};
use agentflow_post::{Parcel, Tries};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use crate::{blocking, briefly};

const MAX_SHOWN: usize = 10;

/// Something to post. This is a stored format. It stays as long as its run, so that it is never written twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Letter {
    pub(super) sequence: u32,
    pub(super) channel: Channel,
    /// The end that it tells of, as a run that is continued has several. `None` tells of a start.
    ended_at: Option<Timestamp>,
    pub(super) tries: Tries,
    /// Dropped after the last try.
    pub(super) parcel: Option<Box<Parcel>>,
}

/// A run has one report, which each newer one replaces, and a notice for each of its ends.
type Slot = (u32, Channel, i128);

impl Letter {
    pub(super) fn new(sequence: u32, channel: Channel, ended_at: Option<Timestamp>) -> Self {
        Self { sequence, channel, ended_at, tries: Tries::new(agentflow_hub::machine::now()), parcel: None }
    }

    fn slot(&self) -> Slot {
        let end = self.ended_at.filter(|_| self.channel == Channel::Notify);
        (self.sequence, self.channel, end.map_or(0, Timestamp::as_nanosecond))
    }

    fn file_name(&self) -> String {
        let (sequence, channel, end) = self.slot();
        format!("{sequence}.{channel}.{end}.json")
    }

    fn is_pending(&self) -> bool {
        self.tries.state == DeliveryState::Pending
    }

    fn is_in(&self, letters: &BTreeMap<Slot, Self>) -> bool {
        letters.get(&self.slot()).is_some_and(|held| held.ended_at == self.ended_at)
    }
}

/// The outboxes of the objects that are being reconciled.
#[derive(Debug, Default)]
pub struct Outboxes(parking_lot::Mutex<HashMap<String, Weak<Outbox>>>);

impl Outboxes {
    pub(super) async fn open(
        &self,
        runs: Arc<Runs>,
        owner: &str,
        status: watch::Sender<Status>,
    ) -> Arc<Outbox> {
        let dir = runs.outbox_dir(owner);
        let letters = if dir.exists() { blocking(move || read(&dir)).await } else { BTreeMap::new() };
        let outbox = Outbox {
            runs,
            owner: owner.into(),
            letters: Mutex::new(letters),
            is_sealed: Arc::default(),
            status,
            news: watch::Sender::new(()),
        };
        outbox.show(&*outbox.letters.lock().await);
        let outbox = Arc::new(outbox);
        self.0.lock().insert(owner.into(), Arc::downgrade(&outbox));
        outbox
    }

    pub(super) fn of(&self, owner: &str) -> Option<Arc<Outbox>> {
        self.0.lock().get(owner)?.upgrade()
    }

    /// Keeps an outbox in memory from now on, so that its directory can be removed while its last letters go out.
    pub(crate) async fn seal(&self, owner: &str) {
        if let Some(outbox) = self.of(owner) {
            briefly(move || *outbox.is_sealed.lock() = true).await;
        }
    }

    pub(super) fn close(&self, owner: &str) {
        self.0.lock().remove(owner);
    }
}

/// A letter that cannot be read is no reason to hold back the others.
fn read(dir: &Path) -> BTreeMap<Slot, Letter> {
    let warn = |error: &io::Error| tracing::warn!("cannot read what is to be posted: {error}");
    let files = fs::read_dir(dir).at(dir).inspect_err(warn).into_iter().flatten().flatten();
    let paths = files.map(|file| file.path()).filter(|path| path.extension().is_some_and(|it| it == "json"));
    let letters = paths.filter_map(|path| durable::read_json::<Letter>(&path).inspect_err(warn).ok());
    letters.map(|letter| (letter.slot(), letter)).collect()
}

#[derive(Debug)]
pub(super) struct Outbox {
    runs: Arc<Runs>,
    owner: String,
    /// Held while files are written, so that they change in the same order.
    letters: Mutex<BTreeMap<Slot, Letter>>,
    /// Held by the thread that writes, which outlasts a task that is dropped.
    is_sealed: Arc<parking_lot::Mutex<bool>>,
    status: watch::Sender<Status>,
    /// Changes with each new letter.
    pub(super) news: watch::Sender<()>,
}

impl Outbox {
    pub(super) async fn has(&self, letter: &Letter) -> bool {
        letter.is_in(&*self.letters.lock().await)
    }

    /// Takes a new letter, unless the run has moved on while that was written.
    pub(super) async fn put(&self, mut letter: Letter, still_holds: impl Fn() -> bool) -> io::Result<()> {
        let mut letters = self.letters.lock().await;
        if letter.is_in(&letters) || !still_holds() {
            return Ok(());
        }
        letters.get(&letter.slot()).into_iter().for_each(|earlier| letter.tries.heed(&earlier.tries));
        let is_spent = |_: &Slot, it: &mut Letter| !it.is_pending() && !self.runs.has(&self.run_of(it));
        let spent: Vec<_> = letters.extract_if(.., is_spent).map(|(_, letter)| letter.file_name()).collect();
        let saved = letter.clone();
        self.write(move |dir| {
            if !dir.exists() {
                durable::create_dir(dir)?;
                dir.ancestors().skip(1).take(2).try_for_each(durable::sync)?;
            }
            spent
                .iter()
                .try_for_each(|name| durable::allow_missing(fs::remove_file(dir.join(name))))
                .at(dir)?;
            durable::write_json(&dir.join(saved.file_name()), &saved)
        })
        .await?;
        letters.insert(letter.slot(), letter);
        self.show(&letters);
        self.news.send_replace(());
        Ok(())
    }

    /// The letter to try next, and when. A rate limit that one has met holds for all.
    pub(super) async fn next(&self, channel: Channel) -> Option<(Letter, Timestamp)> {
        let letters = self.letters.lock().await;
        let pending = || letters.values().filter(|it| it.channel == channel && it.is_pending());
        let limit = pending().filter(|it| it.tries.limited).map(|it| it.tries.due).max();
        let first = pending().min_by_key(|it| it.tries.due)?;
        Some((first.clone(), first.tries.due.max(limit.unwrap_or_default())))
    }

    /// Keeps the outcome of a try, unless a newer letter has taken the place of this one.
    pub(super) async fn note(&self, mut letter: Letter) {
        let mut letters = self.letters.lock().await;
        if !letter.is_in(&letters) {
            letters.entry(letter.slot()).and_modify(|newer| newer.tries.heed(&letter.tries));
            return;
        }
        if !letter.is_pending() {
            letter.parcel = None;
        }
        let saved = letter.clone();
        // At worst it is tried once more after a restart.
        if let Err(error) =
            self.write(move |dir| durable::write_json(&dir.join(saved.file_name()), &saved)).await
        {
            tracing::warn!("cannot keep what was posted: {error}");
        }
        letters.insert(letter.slot(), letter);
        self.show(&letters);
    }

    async fn write(&self, write: impl FnOnce(&Path) -> io::Result<()> + Send + 'static) -> io::Result<()> {
        let (dir, is_sealed) = (self.runs.outbox_dir(&self.owner), self.is_sealed.clone());
        blocking(move || {
            let is_sealed = is_sealed.lock();
            if *is_sealed { Ok(()) } else { write(&dir) }
        })
        .await
    }

    pub(super) fn run_of(&self, letter: &Letter) -> RunId {
        RunId { owner: self.owner.clone(), sequence: letter.sequence }
    }

    /// Pending letters come first, since commands and the local host go by whether any is shown.
    fn show(&self, letters: &BTreeMap<Slot, Letter>) {
        let newest = letters.keys().next_back().map(|slot| slot.0);
        let matters =
            |it: &&Letter| Some(it.sequence) == newest || it.tries.state != DeliveryState::Delivered;
        let mut shown: Vec<_> = letters.values().rev().filter(matters).collect();
        shown.sort_by_key(|it| !it.is_pending());
        let delivery = |letter: &Letter| Delivery {
            to: letter.channel,
            run: self.run_of(letter).to_string(),
            state: letter.tries.state,
            attempts: letter.tries.count,
            message: letter.tries.message.clone(),
        };
        let shown: Vec<_> = shown.into_iter().take(MAX_SHOWN).map(delivery).collect();
        self.status
            .send_if_modified(|status| std::mem::replace(&mut status.deliveries, shown) != status.deliveries);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_sealed_outbox_still_hands_out_its_letters_and_writes_nothing() {
        let (store, outboxes) = (tempfile::tempdir().unwrap(), Outboxes::default());
        let runs = Arc::new(Runs::in_store(store.path()).unwrap());
        let outbox = outboxes.open(runs.clone(), "a", watch::Sender::default()).await;
        outbox.put(Letter::new(1, Channel::Report, None), || true).await.unwrap();
        outboxes.seal("a").await;
        fs::remove_dir_all(runs.outbox_dir("a")).unwrap();
        outbox.put(Letter::new(1, Channel::Notify, None), || true).await.unwrap();
        outbox.note(outbox.next(Channel::Notify).await.unwrap().0).await;
        assert!(!runs.outbox_dir("a").exists());
    }
}
