//! What is kept of a run while people look at it, so that ten readers cost little more than one.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use agentflow_evidence::Review;
use agentflow_hub::{Run, RunId};
use parking_lot::{Mutex, MutexGuard};

use super::Scene;
use super::chronicle::Chronicle;

const KEPT_UNUSED: Duration = Duration::from_mins(2);
const LEAST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// Between those, making a live run's scenes takes this part of the time.
const TIME_SHARE: u32 = 40;

#[derive(Default)]
pub(crate) struct Shelf(Mutex<HashMap<RunId, Weak<Study>>>);

/// A run, and what has been worked out about it.
pub(crate) struct Study {
    pub(super) run: Arc<Run>,
    chronicle: Mutex<Chronicle>,
    /// The latest, and until when it may stand for a run that has moved on.
    scene: Mutex<Option<(Arc<Scene>, Instant)>>,
    /// The latest, and the place in the run that it stands for.
    review: Mutex<Option<(Arc<Review>, String)>>,
    is_used: AtomicBool,
}

impl Shelf {
    pub(crate) fn study(&self, run: &Arc<Run>) -> Arc<Study> {
        let mut studies = self.0.lock();
        studies.retain(|_, study| study.strong_count() > 0);
        let kept = studies.get(&run.id).and_then(Weak::upgrade).filter(|it| Arc::ptr_eq(&it.run, run));
        let study = kept.unwrap_or_else(|| {
            let (chronicle, scene, review) = Default::default();
            let study = Arc::new(Study { run: run.clone(), chronicle, scene, review, is_used: false.into() });
            studies.insert(run.id.clone(), Arc::downgrade(&study));
            tokio::spawn(keep(study.clone()));
            study
        });
        study.is_used.store(true, Ordering::Relaxed);
        study
    }
}

async fn keep(study: Arc<Study>) {
    loop {
        tokio::time::sleep(KEPT_UNUSED).await;
        if !study.is_used.swap(false, Ordering::Relaxed) && Arc::strong_count(&study) == 1 {
            return;
        }
    }
}

impl Study {
    /// Up to date.
    pub(super) fn chronicle(&self) -> io::Result<MutexGuard<'_, Chronicle>> {
        let mut chronicle = self.chronicle.lock();
        chronicle.catch_up(&self.run).inspect_err(|_| *chronicle = Chronicle::default())?;
        Ok(chronicle)
    }

    /// That of an ended run is kept. A live one's also depends on the runs that end meanwhile.
    pub(super) fn review(&self) -> io::Result<Option<Arc<Review>>> {
        let (mut kept, cursor) = (self.review.lock(), self.run.cursor());
        if !kept.as_ref().is_some_and(|(review, of)| review.head.ended && *of == cursor) {
            *kept = self.run.review()?.map(|review| (review.into(), cursor));
        }
        Ok(kept.as_ref().map(|(review, _)| review.clone()))
    }

    /// The scene, and how long it is until another is worth making. With `may_lag`, it can be that much behind.
    pub(super) fn scene(&self, may_lag: bool) -> io::Result<(Arc<Scene>, Duration)> {
        let mut kept = self.scene.lock();
        if let Some((scene, due)) = &*kept {
            let pause = due.saturating_duration_since(Instant::now());
            if may_lag && !pause.is_zero() || scene.cursor == self.run.cursor() {
                return Ok((scene.clone(), pause));
            }
        }
        // Read first, so that what it stands for is all in the scene.
        let cursor = self.run.cursor();
        let (mut chronicle, began) = (self.chronicle()?, Instant::now());
        let scene = Arc::new(Scene::of(&self.run, &mut chronicle, cursor)?);
        let pause = (began.elapsed() * TIME_SHARE).clamp(LEAST_PAUSE, LONGEST_PAUSE);
        *kept = Some((scene.clone(), Instant::now() + pause));
        Ok((scene, pause))
    }
}
