//! Gives each object a task of its own, and passes the store's changes on.

use std::collections::HashMap;
use std::sync::Arc;

use agentflow_crds::Resource;
use agentflow_hub::{RunId, Runs, Switchboard};
use futures::StreamExt;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::{Change, Launcher, Store, lifetime};

/// Makes runs of what a store holds.
#[derive(Debug)]
pub struct Controller<S, L> {
    /// Where objects live.
    pub store: Arc<S>,
    /// Where workers come from.
    pub launcher: L,
    /// The run directories.
    pub runs: Arc<Runs>,
    /// Where workers' calls arrive.
    pub switchboard: Switchboard,
    /// Where webhooks arrive.
    pub door: agentflow_triggers::Door,
    /// What is still to be posted.
    pub outboxes: crate::Outboxes,
}

struct Mailbox {
    object: watch::Sender<Arc<Resource>>,
    deleted_units: mpsc::UnboundedSender<(RunId, String)>,
}

impl<S: Store, L: Launcher> Controller<S, L> {
    /// Reconciles until the store's changes end. Dropping the future leaves every worker at work.
    pub async fn run(self) {
        let this = Arc::new(self);
        let mut changes = this.store.changes();
        let mut mailboxes: HashMap<String, Mailbox> = HashMap::new();
        let mut tasks = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                change = changes.next() => match change {
                    Some(Change::Object(object)) => {
                        if let Some(mailbox) = mailboxes.get(object.uid()).filter(|it| !it.object.is_closed()) {
                            mailbox.object.send_replace(object);
                            continue;
                        }
                        let uid = object.uid().to_owned();
                        let (object, objects) = watch::channel(object);
                        let (deleted_units, deletions) = mpsc::unbounded_channel();
                        mailboxes.insert(uid.clone(), Mailbox { object, deleted_units });
                        let this = this.clone();
                        tasks.spawn(async move {
                            lifetime::attend(this, objects, deletions).await;
                            uid
                        });
                    }
                    Some(Change::UnitDeleted(run, node)) => {
                        if let Some(mailbox) = mailboxes.get(&run.owner) {
                            _ = mailbox.deleted_units.send((run, node));
                        }
                    }
                    None => return,
                },
                Some(ended) = tasks.join_next() => match ended {
                    Ok(uid) if mailboxes.get(&uid).is_some_and(|it| it.object.is_closed()) => _ = mailboxes.remove(&uid),
                    Ok(_) => {}
                    // Everything is in the journals, so a fresh start is the safe way on.
                    Err(error) => return tracing::error!(%error, "a reconciler failed"),
                },
            }
        }
    }
}
