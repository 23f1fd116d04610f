//! Delivers one object's letters, one at a time on each channel, so that no two runs race for a comment.

use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Channel, Key, Kind, Resource};
use agentflow_hub::machine;
use agentflow_post::{Fault, Parcel};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::outbox::{Letter, Outbox};
use crate::status::Publisher;
use crate::{Controller, Launcher, Store};

/// How long a deletion waits for the last letters.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Courier<S, L> {
    shared: Arc<Controller<S, L>>,
    objects: watch::Receiver<Arc<Resource>>,
    outbox: Arc<Outbox>,
}

impl<S: Store, L: Launcher> Courier<S, L> {
    pub(crate) async fn open(
        shared: Arc<Controller<S, L>>,
        objects: watch::Receiver<Arc<Resource>>,
        status: &Publisher,
    ) -> Self {
        let owner = objects.borrow().uid().to_owned();
        let outbox = shared.outboxes.open(shared.runs.clone(), &owner, status.editor()).await;
        Self { shared, objects, outbox }
    }

    /// Delivers letters during `life`, and then those that are due, such as that of a run which a deletion has ended.
    pub(crate) async fn work_during<T>(self, life: impl Future<Output = T>) -> T {
        let (closing, closed) = watch::channel(false);
        let (over, finished) = watch::channel(false);
        let life = async {
            let outcome = life.await;
            closing.send_replace(true);
            _ = timeout(FAREWELL_PATIENCE, finished.clone().wait_for(|over| *over)).await;
            outcome
        };
        let rounds = async {
            tokio::join!(
                self.serve(Channel::Report, closed.clone()),
                self.serve(Channel::Notify, closed.clone())
            );
            over.send_replace(true);
            std::future::pending().await
        };
        let outcome = tokio::select! { biased; outcome = life => outcome, never = rounds => never };
        self.shared.outboxes.close(self.objects.borrow().uid());
        outcome
    }

    async fn serve(&self, channel: Channel, mut closed: watch::Receiver<bool>) {
        let mut news = self.outbox.news.subscribe();
        loop {
            let is_closed = *closed.borrow_and_update();
            let next = self.outbox.next(channel).await;
            let wait = next
                .as_ref()
                .map(|(_, due)| due.duration_since(machine::now()).try_into().unwrap_or_default());
            match next {
                // Boxed, so that an object at rest has no room to keep for it.
                Some((letter, _)) if wait == Some(Duration::ZERO) => Box::pin(self.deliver(letter)).await,
                _ if is_closed => return,
                _ => tokio::select! {
                    biased;
                    _ = news.changed() => {}
                    _ = closed.changed() => {}
                    () = async { sleep(wait.unwrap_or_default()).await }, if wait.is_some() => {}
                },
            }
        }
    }

    async fn deliver(&self, mut letter: Letter) {
        let owner = self.objects.borrow().clone();
        let recipient = letter.parcel.as_ref().and_then(|it| super::current(&owner, it.recipient.clone()));
        match letter.parcel.as_mut().zip(recipient) {
            Some((parcel, recipient)) => {
                parcel.recipient = recipient;
                let outcome = self.post(&owner.key(), parcel).await;
                letter.tries.note(outcome, parcel.recipient.patience().unwrap_or_default(), machine::now());
            }
            None => letter.tries.give_up("it was taken out of the spec"),
        }
        if let Some(why) = &letter.tries.message {
            let (run, state) = (self.outbox.run_of(&letter), letter.tries.state);
            tracing::warn!(object = %owner.key(), %run, %state, "cannot {}: {why}", letter.channel);
        }
        self.outbox.note(letter).await;
    }

    /// The Secret is read for each try, so that one that was mended or replaced counts at once.
    async fn post(&self, owner: &Key, parcel: &Parcel) -> Result<(), Fault> {
        let key = Key { kind: Kind::Secret, name: parcel.recipient.secret().into(), ..owner.clone() };
        let found = self.shared.store.get(owner, &key).await;
        let found = found.map_err(|error| Fault::passing(format!("cannot read {key}: {error:#}")))?;
        let secret = found.and_then(Resource::variables);
        let secret = secret.ok_or_else(|| Fault::passing(format!("{key} does not exist")))?;
        parcel.post(&secret, &self.shared.launcher.recipients()).await
    }
}
