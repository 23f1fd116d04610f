//! What is said of a Pod that is slow to start, or that has containers which are not ours.

use std::convert::Infallible;
use std::sync::Arc;

use agentflow_controllers::{Launcher, News, Order, graph_of};
use agentflow_crds::{PodSettings, Request, Resource};
use agentflow_hub::{Record, Runs, WorkerId, Writer};
use axum::body::{Body, Bytes};
use axum::http::{Method, Uri};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{Instant, timeout};

use super::{PodLauncher, SLOW_START, fate};
use crate::Settings;
use crate::events::Events;
use crate::identity::Identity;

fn pod(status: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "resourceVersion": "1"}, "status": status})
}

fn waiting(reason: &str) -> Value {
    json!({"phase": "Pending", "containerStatuses": [{"name": "worker", "state": {"waiting": {"reason": reason}}}]})
}

/// An API server that creates anything, and whose one Pod keeps this status.
fn api_server(status: &Value) -> kube::Client {
    let list = json!({"metadata": {"resourceVersion": "1"}, "items": [pod(status)]}).to_string();
    let answer = async move |method: Method, uri: Uri, body: Bytes| match method {
        Method::POST => Body::from(body),
        _ if uri.query().is_some_and(|query| query.contains("watch=true")) => {
            Body::from_stream(stream::pending::<Result<Bytes, Infallible>>())
        }
        _ => Body::from(list),
    };
    kube::Client::new(axum::Router::new().fallback(answer), "default")
}

/// The news of a run's first worker, and the run's journal.
fn employ(dir: &TempDir, status: &Value) -> (BoxStream<'static, News>, Writer) {
    let owner: Resource = serde_json::from_value(json!({
        "apiVersion": "agentflow.dev/v1alpha1",
        "kind": "Unit",
        "metadata": {"name": "test", "namespace": "default", "uid": "uid"},
        "spec": {"agent": "shell", "prompt": "true"},
    }))
    .unwrap();
    let (worker, runs): (WorkerId, _) = ("uid-1-w1".parse().unwrap(), Runs::in_store(dir.path()).unwrap());
    let run = runs
        .create(
            &worker.run,
            &owner.key(),
            graph_of(&owner, &agentflow_crds::flow::Catalog::default()).unwrap(),
            Request::default(),
            agentflow_crds::Origin::default(),
        )
        .unwrap();
    let mut journal = Writer::new(run.clone()).unwrap();
    journal.record(Record::Hired { worker: 1, node: None }, Timestamp::now()).unwrap();
    let settings = Settings {
        limits: agentflow_crds::Limits::default(),
        namespace: "agentflow".into(),
        service: "agentflow".into(),
        identity: "operator".into(),
        state_dir: dir.path().into(),
        image: "agentflow".into(),
        watch_namespaces: Vec::new(),
        worker_defaults: PodSettings::default(),
        service_accounts: Vec::new(),
        executors: crate::Executors::default(),
        workspace_claim: None,
        git_hosts: Vec::new(),
        webhook_origin: None,
        recipients: agentflow_gateway::Origins::none(),
        origins: agentflow_gateway::Origins::default(),
    };
    let (client, identity) = (api_server(status), Arc::new(Identity::load(dir.path()).unwrap()));
    let hub = ([127, 0, 0, 1], 9443).into();
    let launcher =
        PodLauncher::new(client.clone(), Events::new(client), identity, hub, settings, runs.into());
    (launcher.employ(Order { worker, run, owner: Arc::new(owner), node: None }), journal)
}

/// The next obstacle that is told of, if one is before a slow start would be.
async fn next_obstacle(news: &mut BoxStream<'static, News>) -> Option<String> {
    let mut told = news.filter(|news| std::future::ready(*news != News::Waiting(None)));
    match timeout(SLOW_START * 2, told.next()).await.ok()? {
        Some(News::Waiting(cause)) => cause,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_stays_in_creation_is_called_slow_once() {
    let (dir, began) = (tempfile::tempdir().unwrap(), Instant::now());
    let (mut news, _) = employ(&dir, &waiting("ContainerCreating"));
    let cause = next_obstacle(&mut news).await.unwrap();
    assert!(cause.starts_with("the Pod test-worker-"), "{cause}");
    assert!(cause.ends_with("is slow to start; `kubectl describe pod` says why"), "{cause}");
    assert!(began.elapsed() >= SLOW_START);
    assert_eq!(next_obstacle(&mut news).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_known_cause_is_not_replaced_by_slowness() {
    let dir = tempfile::tempdir().unwrap();
    let (mut news, _) = employ(&dir, &waiting("ImagePullBackOff"));
    assert!(next_obstacle(&mut news).await.unwrap().ends_with("cannot start: ImagePullBackOff"));
    assert_eq!(next_obstacle(&mut news).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_has_dialled_is_never_called_slow() {
    let dir = tempfile::tempdir().unwrap();
    let (mut news, mut journal) = employ(&dir, &waiting("ContainerCreating"));
    assert_eq!(news.next().await, Some(News::Waiting(None)));
    journal.record(Record::Joined { worker: 1, instance: 0, commit: None }, Timestamp::now()).unwrap();
    assert_eq!(next_obstacle(&mut news).await, None);
}

#[test]
fn an_injected_container_neither_hides_a_workers_end_nor_takes_its_blame() {
    let runs = |name| json!({"name": name, "state": {"running": {}}});
    let ended = |name, code, reason| json!({"name": name, "state": {"terminated": {"exitCode": code, "reason": reason}}});
    let (starved, stopped) = (ended("worker", 137, "OOMKilled"), ended("proxy", 143, "Error"));
    let unborn = json!({"name": "worker", "state": {"waiting": {"reason": "PodInitializing"}}});
    for (phase, init, containers, cause) in [
        ("Running", json!([]), json!([stopped, runs("worker")]), None),
        ("Running", json!([]), json!([runs("proxy"), starved]), Some("OOMKilled, exit status 137")),
        ("Failed", json!([]), json!([stopped, starved]), Some("OOMKilled, exit status 137")),
        // The kubelet stops a sidecar that is an init container once the others have ended.
        ("Failed", json!([stopped]), json!([starved]), Some("OOMKilled, exit status 137")),
        ("Succeeded", json!([stopped]), json!([ended("worker", 0, "Completed")]), Some("its worker left")),
        (
            "Failed",
            json!([stopped, ended("checkout", 1, "Error")]),
            json!([unborn]),
            Some("Error, exit status 1"),
        ),
        ("Failed", json!([ended("proxy-init", 2, "Error")]), json!([unborn]), Some("Error, exit status 2")),
    ] {
        let status = json!({"phase": phase, "initContainerStatuses": init, "containerStatuses": containers});
        let expected =
            cause.map_or(News::Waiting(None), |cause| News::Gone(format!("the Pod p ended: {cause}")));
        assert_eq!(fate::of("p", &serde_json::from_value(pod(&status)).unwrap()), expected, "{status}");
    }
}

#[test]
fn a_claim_that_is_being_bound_stalls_nothing() {
    for (why, stalls) in
        [("pod has unbound immediate PersistentVolumeClaims", false), ("1 Insufficient cpu", true)]
    {
        let condition = json!({"type": "PodScheduled", "status": "False", "message": format!("0/1 nodes are available: {why}.")});
        let pod =
            serde_json::from_value(json!({"metadata": {}, "status": {"conditions": [condition]}})).unwrap();
        assert_eq!(fate::of("p", &pod) != News::Waiting(None), stalls);
    }
}
