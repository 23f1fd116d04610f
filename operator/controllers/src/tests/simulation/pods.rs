//! Where simulated workers come from, and how their ends become known.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use agentflow_crds::{GitQuestion, GitSource, Problem, Resource};
use agentflow_hub::{Run, RunId, Surroundings, WorkerId};
use agentflow_plan::Graph;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::worker::Worker;
use crate::tests::history::{Deed, Seen};
use crate::tests::host::{Host, Life};
use crate::{Launcher, News, Order, Workspaces};

#[derive(Default)]
pub(super) struct Pods {
    /// A Pod whose worker has ended may be collected at once, so nothing is left of it.
    alive: Mutex<BTreeMap<WorkerId, AbortHandle>>,
    ended: Notify,
}

impl Pods {
    fn start(self: &Arc<Self>, host: &Arc<Host>, id: &WorkerId) {
        self.alive.lock().entry(id.clone()).or_insert_with(|| {
            let (pods, host, id) = (self.clone(), host.clone(), id.clone());
            host.note(Seen::Worker(id.run.to_string(), id.number, Deed::Born));
            let life = async move {
                Worker::new(host.clone(), id.clone()).serve().await;
                pods.end(&host, |it| *it == id);
            };
            tokio::spawn(life).abort_handle()
        });
    }

    fn end(&self, host: &Host, which: impl Fn(&WorkerId) -> bool) {
        for (id, task) in self.alive.lock().extract_if(.., |id, _| which(id)) {
            task.abort();
            host.note(Seen::Worker(id.run.to_string(), id.number, Deed::Died));
        }
        self.ended.notify_waiters();
    }
}

/// One controller's way to the Pods.
#[derive(Clone)]
pub(super) struct Employer {
    pub(super) pods: Arc<Pods>,
    pub(super) life: Life,
}

impl Launcher for Employer {
    fn refusals(&self, _: &str, _: &Graph) -> Vec<Problem> {
        Vec::new()
    }

    fn surroundings(&self, _: &Run) -> Surroundings {
        Surroundings::default()
    }

    fn scratch_dir(&self, _: &RunId) -> PathBuf {
        "/scratch".into()
    }

    fn employ(&self, order: Order) -> BoxStream<'static, News> {
        let Self { pods, life } = self.clone();
        let news = async move {
            life.host.lag().await;
            if order.may_start() {
                life.write().await;
                pods.start(&life.host, &order.worker);
            }
            life.host.lag().await;
            let waiting = life.host.is_unlucky(100).then(|| News::Waiting(Some("old news".into())));
            let gone = async move {
                while pods.alive.lock().contains_key(&order.worker) {
                    pods.ended.notified().await;
                }
                life.host.lag().await;
                News::Gone("its Pod is gone".into())
            };
            stream::iter(waiting).chain(gone.into_stream())
        };
        news.flatten_stream().boxed()
    }

    async fn dismiss(&self, _: &Resource, run: &RunId, worker: Option<u32>) -> anyhow::Result<()> {
        let which = |id: &WorkerId| id.run == *run && worker.is_none_or(|it| it == id.number);
        self.life.request(|| self.pods.end(&self.life.host, which)).await
    }

    async fn ask_git(&self, _: &Resource, _: GitSource, _: GitQuestion) -> Result<String, String> {
        unreachable!("there is no repository")
    }

    async fn discard_workspaces(&self, _: &Resource, _: Workspaces<'_>) -> anyhow::Result<()> {
        self.life.request(|| ()).await
    }
}
