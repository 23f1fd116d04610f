//! One Pipeline and all that outlasts its controller: a store whose watch lags, Pods with real workers, and the host.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{GitQuestion, GitSource, Key, Kind, Limits, Problem, Resource, Status};
use agentflow_hub::{Run, RunId, Runs, machine};
use agentflow_plan::Graph;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::time::sleep;

use super::history::Seen;
use super::host::{Host, Life, Trouble};
use super::pods::{Pods, runtime};
use super::store::{Client, Objects};
use crate::{Launcher, News, Order};

/// Notes each attempt in the file `launched`.
pub(super) const NOTE: &str = "echo ${AGENTFLOW_ATTEMPT#*/} >> launched";

/// How late the news of a Pod is: longer than a step takes.
const LAG: Duration = Duration::from_millis(5);
/// Only a test that is failing waits this long, also by a clock that it has moved on.
const PATIENCE: Duration = Duration::from_mins(10);

pub(super) struct World {
    pub(super) pods: Pods,
    pub(super) host: Arc<Host>,
    /// The workers whose Pods were told to go.
    pub(super) dismissed: watch::Sender<Vec<Option<u32>>>,
    objects: Arc<Objects>,
    dir: TempDir,
}

impl World {
    pub(super) fn new(nodes: &Value) -> Arc<Self> {
        Self::of(json!({"nodes": nodes}))
    }

    /// Cuts the power after so many `writes`, and has another controller end the run. Returns whether it cut.
    pub(super) fn crash_and_recover(self: &Arc<Self>, writes: usize, meanwhile: impl Fn(&Self)) -> bool {
        let crashed = self.control(writes, async { _ = self.status_when(|it| it.phase.is_terminal()).await });
        meanwhile(self);
        // Whatever the last one has shown, the next starts from an older status and must come to the end by itself.
        let shown = self.statuses().len();
        self.control(usize::MAX, async {
            _ = self.status_when(|it| it.phase.is_terminal() && self.statuses().len() > shown).await;
        });
        crashed
    }

    pub(super) fn of(mut spec: Value) -> Arc<Self> {
        let (dir, objects) = (tempfile::tempdir().unwrap(), Arc::<Objects>::default());
        spec["workingDir"] = json!(dir.path());
        spec["nodeDefaults"] = json!({"agent": "shell", "retryBackoffSeconds": 0});
        let nodes = json!([{"id": "each", "agent": "shell", "prompt": NOTE, "fanout": {"items": "[1]"}}]);
        for (name, spec) in [("uid", spec), ("w", json!({"template": true, "nodes": nodes}))] {
            objects.apply(&json!({
                "apiVersion": "agentflow.dev/v1alpha1",
                "kind": "Pipeline",
                "metadata": {"name": name, "namespace": "default", "uid": name},
                "spec": spec,
            }));
        }
        let host = Host::new(fastrand::Rng::with_seed(0), Trouble::default());
        Arc::new(Self { pods: Pods::default(), host, dismissed: watch::Sender::default(), objects, dir })
    }

    pub(super) fn suspend(&self, is_suspended: bool) {
        let key = Key { kind: Kind::Pipeline, namespace: "default".into(), name: "uid".into() };
        let mut manifest = json!(self.objects.get(&key));
        manifest["spec"]["suspend"] = is_suspended.into();
        self.objects.apply(&manifest);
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
        Runs::in_store(&self.host.root()).unwrap().open(&"uid-1".parse().unwrap()).unwrap()
    }

    /// Every status that the object has had.
    pub(super) fn statuses(&self) -> Vec<Status> {
        let of =
            |(_, seen): &(_, Seen)| if let Seen::Status(_, it) = seen { Some(*it.clone()) } else { None };
        self.host.history.lock().iter().filter_map(of).collect()
    }

    /// The newest status, once that passes `test`.
    pub(super) async fn status_when(&self, test: impl Fn(&Status) -> bool) -> Status {
        loop {
            if let Some(status) = self.statuses().pop().filter(&test) {
                return status;
            }
            self.objects.changed.notified().await;
        }
    }

    /// Runs a controller until `story` ends, or cuts the power after so many `writes`. Returns whether it did.
    pub(super) fn control(self: &Arc<Self>, writes: usize, story: impl Future<Output = ()>) -> bool {
        let surround = |life: Life| {
            let client = Client { objects: self.objects.clone(), life: life.clone(), begins_stale: true };
            (client, Access { world: self.clone(), life })
        };
        let limits = Limits::default();
        // Every task of the controller goes with this runtime.
        let has_crashed = runtime().block_on(async {
            tokio::select! {
                () = story => false,
                () = self.host.control((writes, &limits), surround) => true,
                () = sleep(PATIENCE) => panic!("stuck after {:#?}", self.statuses().last()),
            }
        });
        self.host.crash();
        self.host.cut_power();
        machine::simulate(None);
        has_crashed
    }
}

/// One controller's way to the Pods.
#[derive(Clone)]
struct Access {
    world: Arc<World>,
    life: Life,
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
                this.life.write().await;
                this.world.pods.create(&this.world.host, &order.worker, this.scratch_dir(&order.worker.run));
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
        self.life.write().await;
        self.world.dismissed.send_modify(|all| all.push(worker));
        if worker.is_none_or(|worker| !self.world.pods.cut_off.borrow().contains(&worker)) {
            self.world.pods.collect(worker);
        }
        Ok(())
    }

    async fn ask_git(&self, _: &Resource, _: GitSource, _: GitQuestion) -> Result<String, String> {
        unreachable!("there is no repository")
    }

    async fn discard_workspaces(&self, _: &Resource, _: crate::Workspaces<'_>) -> anyhow::Result<()> {
        self.life.write().await;
        Ok(())
    }
}
