//! A worker that can no longer be reached.

use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Phase, Reason};
use serde_json::json;
use tokio::time::{pause, resume, sleep};

use super::world::World;

/// Its node's first attempt lasts until the file `hold` is gone, at the latest with the world.
fn world() -> Arc<World> {
    let prompt = "echo x >> launched; [ $(wc -l < launched) = 2 ] || while [ -e hold ]; do sleep 0.02; done";
    let world = World::new(&json!([{"id": "a", "prompt": prompt, "retries": 1}]));
    std::fs::write(world.file("hold"), "").unwrap();
    world
}

async fn cut_off_at_work(world: &World) {
    while world.lines("launched").is_empty() {
        sleep(Duration::from_millis(10)).await;
    }
    world.pods.cut_off.send_replace([1].into());
    world.pods.cut_off.closed().await;
}

/// Lets time pass at once, and returns why the run is stalled by then.
async fn obstacle_after(world: &World, seconds: u64) -> Option<(Reason, String)> {
    pause();
    sleep(Duration::from_secs(seconds)).await;
    resume();
    let status = world.statuses().pop().unwrap();
    status.reason.zip(status.message)
}

#[test]
fn a_silent_worker_is_shown_then_dismissed_and_its_attempt_is_lost_only_once_it_is_gone() {
    let world = world();
    world.control(usize::MAX, async {
        cut_off_at_work(&world).await;
        let shown = (Reason::WorkerUnavailable, "worker 1 is out of touch; it is replaced after 5m".into());
        assert_eq!(obstacle_after(&world, 150).await, Some(shown));
        assert_eq!(*world.dismissed.borrow(), []);

        obstacle_after(&world, 240).await;
        assert_eq!(*world.dismissed.borrow(), [Some(1)]);
        assert_eq!((world.run().state().history_len(), world.run().state().hired), (0, 1));

        world.pods.collect(Some(1));
        assert_eq!(world.status_when(|it| it.phase.is_terminal()).await.phase, Phase::Completed);
    });
    assert_eq!(world.run().past(0).unwrap().outcome.failure.unwrap().reason, Reason::Lost);
    assert_eq!(world.lines("launched").len(), 2);
}

#[test]
fn a_worker_that_is_back_in_time_carries_on_unhindered_by_old_news_of_its_pod() {
    let world = world();
    world.control(usize::MAX, async {
        cut_off_at_work(&world).await;
        assert!(obstacle_after(&world, 150).await.is_some_and(|(_, why)| why.contains("out of touch")));
        world.pods.cut_off.send_replace([].into());
        world.status_when(|it| it.reason.is_none()).await;

        assert_eq!(obstacle_after(&world, 330).await, None);
        assert_eq!(*world.dismissed.borrow(), []);
        std::fs::remove_file(world.file("hold")).unwrap();
        assert_eq!(world.status_when(|it| it.phase.is_terminal()).await.phase, Phase::Completed);
    });
    assert_eq!(world.lines("launched").len(), 1);
}
