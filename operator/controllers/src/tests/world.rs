//! One Pipeline and all that outlasts its controller: a store whose watch lags, Pods, and the run directories.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::flow::Catalog;
use agentflow_crds::{GitQuestion, GitSource, Key, Problem, Resource, Status};
use agentflow_hub::{Run, RunId, Runs, Switchboard};
use agentflow_plan::{Graph, NodeIx};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::fuse::Fuse;
use super::pods::{PIPE_BYTES, Pods, runtime};
use crate::{Change, Controller, Launcher, News, Order, Store, Units};

/// How late every watch is: longer than a step takes, so that the controller always acts on old news.
const LAG: Duration = Duration::from_millis(5);
/// Only a test that is failing waits this long, also by a clock that it has moved on.
const PATIENCE: Duration = Duration::from_mins(10);

pub(super) struct World {
    pub(super) pods: Pods,
    /// Every status that the object has had.
    statuses: watch::Sender<Vec<Status>>,
    /// The workers whose Pods were told to go.
    pub(super) dismissed: watch::Sender<Vec<Option<u32>>>,
    object: Resource,
    dir: TempDir,
}

impl World {
    pub(super) fn new(nodes: &Value) -> Arc<Self> {
        Self::of(json!({"nodes": nodes}))
    }

    pub(super) fn of(mut spec: Value) -> Arc<Self> {
        let dir = tempfile::tempdir().unwrap();
        spec["workingDir"] = json!(dir.path());
        spec["nodeDefaults"] = json!({"agent": "shell", "retryBackoffSeconds": 0});
        let object = json!({
            "apiVersion": "agentflow.dev/v1alpha1",
            "kind": "Pipeline",
            "metadata": {"name": "test", "namespace": "default", "uid": "uid"},
            "spec": spec,
        });
        Arc::new(Self {
            pods: Pods::default(),
            statuses: watch::Sender::new(vec![Status::default()]),
            dismissed: watch::Sender::default(),
            object: serde_json::from_value(object).unwrap(),
            dir,
        })
    }

    /// A file in the nodes' directory.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(super) fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.file(name)).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// The first run, as the disk has it.
    pub(super) fn run(&self) -> Arc<Run> {
        Runs::in_store(&self.file("store")).unwrap().open(&"uid-1".parse().unwrap()).unwrap()
    }

    pub(super) fn statuses(&self) -> Vec<Status> {
        self.statuses.borrow().clone()
    }

    /// The newest status, once that passes `test`.
    pub(super) async fn status_when(&self, test: impl Fn(&Status) -> bool) -> Status {
        let mut statuses = self.statuses.subscribe();
        statuses.wait_for(|all| all.last().is_some_and(&test)).await.unwrap().last().unwrap().clone()
    }

    /// Runs a controller until `story` ends, or crashes it after so many `writes`. Returns whether it crashed.
    pub(super) fn control(self: &Arc<Self>, writes: usize, story: impl Future<Output = ()>) -> bool {
        let fuse = Arc::new(Fuse::new(self.file("store/runs/uid-1/journal.jsonl"), writes));
        let (access, root) = (Access { world: self.clone(), fuse: fuse.clone() }, self.file("store"));
        let limits = agentflow_crds::Limits::default();
        let commons = agentflow_hub::Commons::in_store(&root, &Runs::in_store(&root).unwrap(), limits);
        let switchboard = Switchboard::new(commons.unwrap());
        let controller = Controller {
            store: Arc::new(access.clone()),
            launcher: access.clone(),
            runs: Arc::new(Runs::in_store(&self.file("store")).unwrap()),
            switchboard: switchboard.clone(),
            door: agentflow_triggers::Door::default(),
            outboxes: crate::Outboxes::default(),
        };
        // Every task of the controller goes with this runtime.
        runtime().block_on(async {
            tokio::select! {
                () = story => {}
                () = fuse.blown() => {}
                () = access.answer_calls(switchboard) => {}
                () = controller.run() => panic!("the controller has stopped"),
                () = sleep(PATIENCE) => panic!("stuck after {:#?}", self.statuses().last()),
            }
        });
        fuse.settle()
    }
}

/// One controller's way to the world.
#[derive(Clone)]
struct Access {
    world: Arc<World>,
    fuse: Arc<Fuse>,
}

impl Access {
    async fn answer_calls(&self, switchboard: Switchboard) {
        let (hub, mut calls) = mpsc::unbounded_channel();
        *self.world.pods.network.hub.lock() = Some(hub);
        while let Some((worker, call)) = calls.recv().await {
            tokio::spawn(self.clone().relay(worker, call, switchboard.clone()));
        }
    }

    async fn relay(self, worker: u32, call: DuplexStream, switchboard: Switchboard) {
        let ((mut from_worker, mut to_worker), (said, mut heard)) =
            (tokio::io::split(call), tokio::io::duplex(PIPE_BYTES));
        let (from_relay, mut to_hub) = tokio::io::duplex(PIPE_BYTES);
        tokio::spawn(switchboard.answer(tokio::io::join(from_relay, said), |_| true));
        let down = async {
            let mut bytes = Vec::new();
            while heard.read_buf(&mut bytes).await? > 0 {
                self.fuse.pass().await;
                to_worker.write_all(&std::mem::take(&mut bytes)).await?;
            }
            Ok::<_, std::io::Error>(())
        };
        let mut cut_off = self.world.pods.network.cut_off.subscribe();
        tokio::select! {
            _ = down => {}
            _ = tokio::io::copy(&mut from_worker, &mut to_hub) => {}
            _ = cut_off.wait_for(|workers| workers.contains(&worker)) => {}
        }
        _ = to_hub.shutdown().await;
    }
}

impl Store for Access {
    /// Begins one write in the past, and never catches up.
    fn changes(&self) -> BoxStream<'static, Change> {
        let first = self.world.statuses.borrow().len().saturating_sub(2);
        let world = self.world.clone();
        let change = move |version| {
            let world = world.clone();
            async move {
                let mut statuses = world.statuses.subscribe();
                let status = statuses.wait_for(|all| all.len() > version).await.unwrap()[version].clone();
                sleep(LAG).await;
                let mut object = world.object.clone();
                object.set_status(Some(status));
                Change::Object(Arc::new(object))
            }
        };
        stream::iter(first..).then(change).boxed()
    }

    async fn get(&self, _: &Key, _: &Key) -> anyhow::Result<Option<Resource>> {
        Ok(None)
    }

    async fn catalog(&self, _: &Key) -> anyhow::Result<Catalog> {
        let note = "echo ${AGENTFLOW_ATTEMPT#*/} >> launched";
        let nodes = json!([{"id": "each", "agent": "shell", "prompt": note, "fanout": {"items": "[1]"}}]);
        let workflow = json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Pipeline", "metadata": {"name": "w"},
            "spec": {"template": true, "nodes": nodes}});
        Ok(Catalog::of([&serde_json::from_value(workflow)?]))
    }

    async fn write_status(&self, _: &Key, _: &str, status: &Status) -> anyhow::Result<()> {
        self.fuse.pass().await;
        self.world.statuses.send_modify(|all| all.push(status.clone()));
        Ok(())
    }

    fn show_units(&self, _: &Units, changed: Vec<NodeIx>) {
        _ = changed.is_empty() || self.fuse.permits();
    }

    fn drop_units(&self, _: &Resource, _: &RunId) {}

    async fn release(&self, _: &Resource, _: Option<&str>) -> anyhow::Result<()> {
        unreachable!("nothing is deleted")
    }
}

impl Launcher for Access {
    fn refusals(&self, _: &str, _: &Graph) -> Vec<Problem> {
        Vec::new()
    }

    fn surroundings(&self, _: &agentflow_hub::Run) -> agentflow_hub::Surroundings {
        agentflow_hub::Surroundings::default()
    }

    fn scratch_dir(&self, _: &RunId) -> PathBuf {
        self.world.dir.path().into()
    }

    /// A Pod's watch is so late that its worker has dialled before it is heard to be waiting.
    fn employ(&self, order: Order) -> BoxStream<'static, News> {
        let (this, world, worker) = (self.clone(), self.world.clone(), order.worker.number);
        let waiting = async move {
            if order.may_start() {
                this.fuse.pass().await;
                this.world.pods.create(&order.worker, this.scratch_dir(&order.worker.run));
            }
            let mut follower = order.run.follow();
            tokio::select! {
                () = async { while order.may_start() && follower.changed(LAG).await.is_ok() {} } => {}
                () = this.world.pods.ended(worker) => {}
            }
            News::Waiting(Some("old news".into()))
        };
        let gone = async move {
            world.pods.ended(worker).await;
            sleep(LAG).await;
            News::Gone("its Pod is gone".into())
        };
        waiting.into_stream().chain(gone.into_stream()).boxed()
    }

    /// The Pod of a worker that is cut off stays, as on a dead machine.
    async fn dismiss(&self, _: &Resource, _: &RunId, worker: Option<u32>) -> anyhow::Result<()> {
        self.fuse.pass().await;
        self.world.dismissed.send_modify(|all| all.push(worker));
        if worker.is_none_or(|worker| !self.world.pods.network.cut_off.borrow().contains(&worker)) {
            self.world.pods.collect(worker);
        }
        Ok(())
    }

    async fn ask_git(&self, _: &Resource, _: GitSource, _: GitQuestion) -> Result<String, String> {
        unreachable!("there is no repository")
    }

    async fn discard_workspaces(&self, _: &Resource, _: crate::Workspaces<'_>) -> anyhow::Result<()> {
        self.fuse.pass().await;
        Ok(())
    }
}
