//! Runs that wait for something outside themselves.

use std::time::Duration;

use agentflow_crds::{Phase, Reason, Status};
use serde_json::json;

use super::world::World;

async fn held_by(world: &World, reason: Reason) -> Status {
    world.status_when(|it| it.reason == Some(reason)).await
}

fn end_after(world: &std::sync::Arc<World>, outage: Duration) -> Status {
    *world.host.skipped.lock() += outage;
    world.control(usize::MAX, async { _ = world.status_when(|it| it.phase.is_terminal()).await });
    world.statuses().pop().unwrap()
}

#[test]
fn a_call_does_not_time_out_under_suspend() {
    let world = World::new(
        &json!([{"id": "a", "agent": "pipeline", "pipeline": {"name": "w"}, "timeoutSeconds": 3600}]),
    );
    world.pods.cut_off.send_replace([1].into());
    world.control(usize::MAX, async {
        world.status_when(|it| it.phase == Phase::Running).await;
        world.suspend(true);
        held_by(&world, Reason::Suspended).await;
    });
    world.suspend(false);
    world.pods.cut_off.send_replace([].into());
    assert_eq!(end_after(&world, Duration::from_hours(2)).phase, Phase::Completed);
}

#[test]
fn a_fan_out_waits_a_day_for_the_findings_of_another_run() {
    let world = World::new(&json!([{"id": "a", "prompt": "true", "fanout": {"findings": {"from": "w"}}}]));
    world.control(usize::MAX, async { _ = held_by(&world, Reason::Queued).await });
    *world.host.skipped.lock() += Duration::from_hours(23);
    let shown = world.statuses().len();
    world.control(usize::MAX, async {
        let is_settled = |it: &Status| it.reason == Some(Reason::Queued) || it.phase.is_terminal();
        let status = world.status_when(|it| is_settled(it) && world.statuses().len() > shown).await;
        assert_eq!(status.reason, Some(Reason::Queued));
    });
    let message = end_after(&world, Duration::from_hours(1)).message.unwrap();
    assert!(message.contains("the run of `w` has not ended in a day"), "{message}");
}

#[test]
fn a_triggered_object_is_not_ready_while_its_run_lacks_a_secret() {
    let node = json!({"id": "a", "prompt": "true", "envFrom": [{"secretRef": {"name": "keys"}}]});
    let world = World::of(json!({"trigger": {"schedule": "@every 1s"}, "nodes": [node]}));
    world.control(usize::MAX, async {
        let conditions = held_by(&world, Reason::MissingReference).await.conditions;
        let holding: Vec<_> =
            conditions.iter().filter(|it| it.status == "True").map(|it| &it.type_).collect();
        assert_eq!(holding, ["Stalled"]);
    });
}
