//! Writes a run's Units, and the Pipelines of its dispatched workflows, behind its back.
//!
//! A node is only marked when it changes, and its Unit is made when its turn comes. So however far the
//! API server lags, nothing piles up, and a Unit that has ended by then costs two writes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use agentflow_controllers::{Piece, Units};
use agentflow_crds::{Kind, Phase, Resource, Status};
use agentflow_hub::RunId;
use agentflow_plan::NodeIx;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::api;

/// Lets a short node end before its Unit is first written.
const GATHER: Duration = Duration::from_millis(250);
const BATCH: usize = 128;
/// For all runs together.
const PARALLEL_WRITES: usize = 12;

/// A run, with the namespace that keeps a forged Unit from speaking for it.
type Place = (String, RunId);
/// What tells one status of an object from another.
type Mark = (Phase, u32);

#[derive(Clone)]
pub(super) struct Mirror(Arc<Inner>);

struct Inner {
    client: kube::Client,
    runs: Mutex<BTreeMap<Place, Shown>>,
    turns: Semaphore,
}

#[derive(Default)]
struct Shown {
    /// The objects that exist.
    written: HashMap<(Kind, usize), Mark>,
    stale: BTreeSet<Piece>,
    is_draining: bool,
}

fn mark(status: Option<&Status>) -> Mark {
    // A new Unit is `Pending` without a write.
    status.filter(|it| it.phase != Phase::Pending).map_or((Phase::Pending, 0), |it| {
        (it.phase, it.attempts.or(it.units.map(|all| all.total - all.pending - all.running)).unwrap_or(0))
    })
}

fn locate(unit: &Resource) -> Option<(Place, (Kind, usize))> {
    let run = unit.meta().labels.as_ref()?.get(Units::RUN_LABEL)?.parse().ok()?;
    Some(((unit.key().namespace, run), (unit.kind(), Units::index_in(unit.name())?)))
}

impl Mirror {
    pub(super) fn new(client: kube::Client) -> Self {
        Self(Arc::new(Inner { client, runs: Mutex::default(), turns: Semaphore::new(PARALLEL_WRITES) }))
    }

    /// Notes a Unit that a list has shown.
    pub(super) fn found(&self, unit: &Resource) {
        if let Some((place, index)) = locate(unit) {
            self.0.runs.lock().entry(place).or_default().written.entry(index).or_insert(mark(unit.status()));
        }
    }

    /// Notes that a Unit was deleted, and returns its run if it was one of ours.
    pub(super) fn lost(&self, unit: &Resource) -> Option<RunId> {
        let (place, index) = locate(unit)?;
        let mut runs = self.0.runs.lock();
        let shown = runs.get_mut(&place)?;
        shown.written.remove(&index)?;
        // Nothing else would forget a run whose owner had gone before its Units were listed.
        if shown.written.is_empty() && !shown.is_draining {
            runs.remove(&place);
        }
        Some(place.1)
    }

    /// The runs that have Units.
    pub(super) fn places(&self) -> Vec<Place> {
        self.0.runs.lock().keys().cloned().collect()
    }

    /// How many Units of a run show that they have ended.
    pub(super) fn ended(&self, namespace: &str, run: &RunId) -> usize {
        let runs = self.0.runs.lock();
        let shown = runs.get(&(namespace.into(), run.clone()));
        shown.map_or(0, |shown| {
            shown
                .written
                .iter()
                .filter(|((kind, _), (phase, _))| *kind == Kind::Unit && phase.is_terminal())
                .count()
        })
    }

    pub(super) fn show(&self, units: &Units, changed: Vec<NodeIx>) {
        if changed.is_empty()
            || units.owner.kind() == Kind::Unit
            || units.owner.meta().deletion_timestamp.is_some()
        {
            return;
        }
        let place = (units.owner.key().namespace, units.run.id.clone());
        if units.owner.trigger().is_none() {
            self.remove(&place.0, &place.1.owner, 0..place.1.sequence);
        }
        let mut runs = self.0.runs.lock();
        let shown = runs.entry(place.clone()).or_default();
        shown.stale.extend(units.pieces(changed));
        if !std::mem::replace(&mut shown.is_draining, true) {
            tokio::spawn(self.clone().drain(place, units.clone()));
        }
    }

    /// Deletes the Units of some of an object's runs.
    pub(super) fn remove(&self, namespace: &str, owner: &str, sequences: std::ops::Range<u32>) {
        let place = |sequence| (namespace.to_owned(), RunId { owner: owner.into(), sequence });
        for (place, shown) in
            self.0.runs.lock().extract_if(place(sequences.start)..place(sequences.end), |_, _| true)
        {
            // A task that is still writing them deletes them when it has stopped.
            if !shown.is_draining {
                let has_pipelines = shown.written.keys().any(|(kind, _)| *kind == Kind::Pipeline);
                tokio::spawn(self.clone().delete(place, has_pipelines));
            }
        }
    }

    /// Ten times as fast as leaving them to the garbage collector.
    async fn delete(self, (namespace, run): Place, has_pipelines: bool) {
        for kind in has_pipelines.then_some(Kind::Pipeline).into_iter().chain([Kind::Unit]) {
            let objects = api::of_kind(&self.0.client, kind, Some(&namespace));
            api::delete_labelled(&objects, &format!("{}={run}", Units::RUN_LABEL)).await;
        }
    }

    async fn drain(self, place: Place, units: Units) {
        tokio::time::sleep(GATHER).await;
        loop {
            let batch = self.0.runs.lock().get_mut(&place).map(|shown| {
                let batch: Vec<_> = std::iter::from_fn(|| shown.stale.pop_first()).take(BATCH).collect();
                shown.is_draining = !batch.is_empty();
                batch
            });
            let batch = match batch {
                None => return self.delete(place, units.owner.kind() == Kind::Agentiflow).await,
                Some(batch) if batch.is_empty() => return,
                Some(batch) => batch,
            };
            let writes = futures::stream::iter(batch)
                .map(|piece| self.write(&place, &units, piece))
                .buffer_unordered(PARALLEL_WRITES);
            let faults: Vec<_> =
                writes.filter_map(|written| std::future::ready(written.err())).collect().await;
            if let Some((_, fault)) = faults.first() {
                tracing::warn!(run = %place.1, "cannot write {} objects: {fault}", faults.len());
                self.with(&place, |shown| shown.stale.extend(faults.iter().map(|(piece, _)| piece)));
                tokio::time::sleep(api::RETRY_PAUSE * 2).await;
            }
        }
    }

    fn with<T>(&self, place: &Place, change: impl FnOnce(&mut Shown) -> T) -> Option<T> {
        self.0.runs.lock().get_mut(place).map(change)
    }

    /// The error names a piece to try again.
    async fn write(&self, place: &Place, units: &Units, piece: Piece) -> Result<(), (Piece, String)> {
        let _turn = self.0.turns.acquire().await;
        let Some(written) = self.with(place, |shown| shown.written.get(&piece.place()).copied()) else {
            return Ok(());
        };
        let Some(mut object) = units.object(piece).map_err(|error| (piece, error.to_string()))? else {
            return Ok(());
        };
        let status = object.status().cloned();
        object.set_status(None);
        let objects = api::of_kind(&self.0.client, object.kind(), Some(&place.0));
        let mut current = written;
        let request = async {
            if current.is_none() && api::create(&objects, &object).await? {
                current = Some(mark(None));
                self.with(place, |shown| shown.written.insert(piece.place(), mark(None)));
            }
            if let Some(status) = status.filter(|status| current != Some(mark(Some(status)))) {
                api::write_status(&objects, object.name(), None, &status).await?;
                self.with(place, |shown| shown.written.insert(piece.place(), mark(Some(&status))));
            }
            Ok(())
        };
        request.await.map_err(|error: kube::Error| {
            if api::code(&error) == Some(404) {
                self.with(place, |shown| shown.written.remove(&piece.place()));
            }
            (piece, api::explain(&error))
        })
    }
}
