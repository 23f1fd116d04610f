//! Follows a run: its scenes as they change, or one thing that is waited for.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentflow_hub::{Follower, Run};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Scene, Study};
use crate::streaming::Sink;

const AWAIT_PAUSE: Duration = Duration::from_millis(100);

/// One line of a stream.
#[derive(Serialize, Deserialize)]
pub(crate) struct Push<S> {
    pub(crate) cursor: String,
    pub(crate) is_last: bool,
    pub(crate) scene: S,
}

struct Watcher(Follower, watch::Receiver<()>);

impl Watcher {
    fn of(run: &Run) -> Self {
        Self(run.follow(), run.ledger.follow())
    }

    /// Returns once `pause` has passed and the run or its ledger has changed, or at once when the run has ended.
    fn wait(&mut self, pause: Duration, sink: &mut Sink) -> io::Result<()> {
        let Self(journal, ledger) = self;
        let spent = async {
            tokio::time::sleep(pause).await;
            ledger.changed().await
        };
        sink.wait(async {
            tokio::select! {
                changed = journal.changed(pause) => changed,
                Ok(()) = spent => Ok(()),
            }
        })?
    }
}

pub(super) fn write(study: &Study, after: Option<&str>, sink: &mut Sink) -> io::Result<()> {
    let (run, mut watcher) = (&study.run, Watcher::of(&study.run));
    let mut sent: Option<Arc<Scene>> = None;
    loop {
        let may_lag = sent.is_some() && run.state().ended.is_none();
        let (scene, pause) = study.scene(may_lag)?;
        let is_last = scene.head.finished_at.is_some();
        if sent.as_ref().is_none_or(|sent| sent.cursor != scene.cursor) {
            let known = sent.as_ref().or(Some(&scene).filter(|it| Some(&*it.cursor) == after));
            sink.line(&Push { cursor: scene.cursor.clone(), is_last, scene: news(run, &scene, known) })?;
        }
        if is_last {
            return Ok(());
        } else if scene.cursor == run.cursor() {
            watcher.wait(pause, sink)?;
        } else {
            // The change that this scene lacks may be the last for a long time.
            sink.wait(async {
                tokio::time::timeout(pause, watcher.0.changed(pause)).await.unwrap_or(Ok(()))
            })??;
        }
        sent = Some(scene);
    }
}

/// What a reader lacks who has the `known` scene.
fn news(run: &Run, scene: &Scene, known: Option<&Arc<Scene>>) -> Scene {
    let mut old: HashMap<_, _> = known.iter().flat_map(|it| &it.cards).map(|card| (&card.id, card)).collect();
    let changed = scene.cards.iter().filter(|card| old.remove(&card.id) != Some(card)).cloned().collect();
    if known.is_some() && old.is_empty() {
        scene.with(run, changed, false)
    } else {
        scene.with(run, scene.cards.clone(), true)
    }
}

/// What to wait for, short of the run's end.
#[derive(Serialize, Deserialize)]
pub(crate) enum Awaited {
    /// Another cursor than this one, or than the present one.
    Change(Option<String>),
    Approval,
}

/// How a run stood when the waiting was over.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sign {
    pub(crate) cursor: String,
    pub(crate) has_ended: bool,
    pub(crate) gates: Vec<String>,
}

impl Awaited {
    pub(super) fn write(self, study: &Study, sink: &mut Sink) -> io::Result<()> {
        let (run, mut watcher) = (&study.run, Watcher::of(&study.run));
        let first = run.cursor();
        loop {
            let gates: Vec<_> =
                run.waiting_gates().into_iter().map(|node| run.graph.id(node).into()).collect();
            let sign = Sign { cursor: run.cursor(), has_ended: run.state().ended.is_some(), gates };
            let has_come = match &self {
                Self::Change(after) => sign.cursor != *after.as_ref().unwrap_or(&first),
                Self::Approval => !sign.gates.is_empty(),
            };
            if has_come || sign.has_ended {
                return sink.line(&sign);
            }
            watcher.wait(AWAIT_PAUSE, sink)?;
        }
    }
}
