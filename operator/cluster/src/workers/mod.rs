//! Workers as Pods.

mod debts;
mod executors;
mod fate;
mod machines;
mod manifest;
mod questions;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use agentflow_controllers::{Launcher, News, Order, Workspaces, forbidden_providers, forbidden_recipients};
use agentflow_crds::{FieldPath, GitQuestion, GitSource, Problem, Resource};
use agentflow_hub::{Run, RunId, Runs, Surroundings};
use agentflow_plan::Graph;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::runtime::events::EventType;
use tokio::sync::{RwLock, Semaphore, mpsc};
use tokio::time::{Duration, Instant, sleep_until};

use self::debts::Debts;
pub use self::executors::Executors;
use self::manifest::{Manifests, OWNER_LABEL, RUN_LABEL, WORKER_LABEL};
use crate::events::Events;
use crate::identity::Identity;
use crate::{Settings, api, pod, watch};

/// Leaves time to pull a large image.
const SLOW_START: Duration = Duration::from_mins(3);

#[derive(Clone)]
pub(crate) struct PodLauncher(Arc<Inner>);

struct Inner {
    client: kube::Client,
    events: Events,
    identity: Arc<Identity>,
    hub: SocketAddr,
    settings: Settings,
    /// Shared by each creation. A dismissal waits for those, so that it misses no Pod.
    creating: RwLock<()>,
    /// Bounds the git processes of the operator.
    listing: Semaphore,
    /// Stands for this process.
    asker: String,
    debts: Debts,
}

impl PodLauncher {
    pub(crate) fn new(
        client: kube::Client,
        events: Events,
        identity: Arc<Identity>,
        hub: SocketAddr,
        settings: Settings,
        runs: Arc<Runs>,
    ) -> Self {
        Self(Arc::new(Inner {
            client,
            events,
            identity,
            hub,
            settings,
            creating: RwLock::new(()),
            listing: Semaphore::new(8),
            asker: fastrand::u64(..).to_string(),
            debts: Debts::new(runs),
        }))
    }

    fn allows_account(&self, name: &String) -> bool {
        let Settings { service_accounts, worker_defaults, .. } = &self.0.settings;
        service_accounts.iter().chain(&worker_defaults.service_account_name).any(|it| it == name)
    }

    fn api<K: kube::Resource<DynamicType = ()>>(&self, owner: &Resource) -> api::Api {
        api::of_type::<K>(&self.0.client, Some(&owner.key().namespace))
    }

    fn manifests<'a>(&'a self, order: &'a Order) -> Manifests<'a> {
        Manifests { order, settings: &self.0.settings, identity: &self.0.identity, hub: self.0.hub }
    }

    fn tell(&self, order: &Order, type_: EventType, reason: &str, note: &str) {
        // A node's own Pod shows in its Unit, and a fan-out has too many for events.
        if order.node.is_none() {
            self.0.events.send(&order.owner.key(), order.owner.uid(), type_, reason, note);
        }
    }

    async fn create(&self, order: &Order) -> kube::Result<()> {
        let _creating = self.0.creating.read().await;
        if !order.may_start() {
            return Ok(());
        }
        let manifests = self.manifests(order);
        // A claim that is gone is not replaced by an empty one: the Pod then waits for it, and says so.
        if let Some(claim) = manifests.claim().filter(|_| !order.continues_work()) {
            api::create(&self.api::<PersistentVolumeClaim>(&order.owner), &claim).await?;
        }
        api::create(&self.api::<Secret>(&order.owner), &manifests.secret()).await?;
        if api::create(&self.api::<Pod>(&order.owner), &manifests.pod()).await? {
            self.tell(
                order,
                EventType::Normal,
                "WorkerCreated",
                &format!("Created the Pod {}", manifests.name()),
            );
        }
        Ok(())
    }

    /// Returns why the worker is gone, or nothing when the news is no longer wanted.
    async fn follow(&self, order: &Order, news: &mpsc::UnboundedSender<News>) -> Option<String> {
        let name = self.manifests(order).name();
        while let Err(error) = self.create(order).await {
            let cause = format!("cannot create the Pod {name}: {}", api::explain(&error));
            if matches!(api::code(&error), Some(400 | 422)) || api::is_name_taken(&error) {
                return Some(cause);
            }
            // A quota frees up, and a service account or a runtime class may yet be created.
            news.send(News::Waiting(Some(cause))).ok()?;
            tokio::time::sleep(api::RETRY_PAUSE * 2).await;
        }
        self.note_debt(order, &name).await;
        let mut forms = watch::one(self.api::<Pod>(&order.owner), &name);
        let (mut said, mut slow, slow_at) = (None, None, Instant::now() + SLOW_START);
        loop {
            let pod = tokio::select! {
                pod = forms.next() => pod,
                () = news.closed() => return None,
                // Why a volume will not mount is told only in the Pod's events.
                () = sleep_until(slow_at), if slow.is_none() => {
                    let hint = format!("the Pod {name} is slow to start; `kubectl describe pod` says why");
                    slow = Some(hint);
                    if order.may_start() && said.as_ref().is_none_or(|said| *said == News::Waiting(None)) {
                        news.send(said.insert(News::Waiting(slow.clone())).clone()).ok()?;
                    }
                    continue;
                }
            };
            let Some(pod) = pod else { return Some(format!("the Pod {name} was deleted")) };
            let waiting = match fate::of(&name, &pod) {
                News::Gone(cause) => return Some(cause),
                News::Waiting(cause) => {
                    News::Waiting(cause.or_else(|| slow.clone().filter(|_| order.may_start())))
                }
            };
            if said.as_ref() != Some(&waiting) {
                news.send(said.insert(waiting).clone()).ok()?;
            }
        }
    }
}

impl Launcher for PodLauncher {
    fn refusals(&self, namespace: &str, graph: &Graph) -> Vec<Problem> {
        let settings = &self.0.settings;
        let asked =
            graph.spec().workers.as_ref().and_then(|workers| workers.pod.service_account_name.as_ref());
        let refused = asked.filter(|name| !self.allows_account(name)).map(|name| {
            let path = FieldPath::default().key("workers").key("serviceAccountName");
            path.problem(format!("`{name}` is not in the chart's `workers.allowedServiceAccounts`"))
        });
        let unequipped = settings.executors.for_run(namespace, graph).refusals(graph);
        refused
            .into_iter()
            .chain(forbidden_providers(graph, &settings.origins))
            .chain(forbidden_recipients(graph, &settings.recipients))
            .chain(unequipped)
            .chain(machines::refusal(graph))
            .collect()
    }

    /// A manifest borrows nothing from the operator's own environment.
    fn surroundings(&self, _: &Run) -> Surroundings {
        Surroundings { origins: self.0.settings.origins.clone(), ..Surroundings::default() }
    }

    fn recipients(&self) -> agentflow_gateway::Origins {
        self.0.settings.recipients.clone()
    }

    fn scratch_dir(&self, _: &RunId) -> PathBuf {
        pod::SCRATCH_DIR.into()
    }

    fn employ(&self, order: Order) -> BoxStream<'static, News> {
        let (this, (sender, mut news)) = (self.clone(), mpsc::unbounded_channel());
        // A task, so that a creation is never dropped half-way.
        tokio::spawn(async move {
            let Some(cause) = this.follow(&order, &sender).await else { return };
            let cause = match this.0.debts.faults(&order.run.id, Some(order.worker.number)).await {
                Some(fault) if !cause.contains(&fault) => format!("{cause}; {fault}"),
                _ => cause,
            };
            let is_wanted = order.run.state().workers.contains_key(&order.worker.number);
            if is_wanted && sender.send(News::Gone(cause.clone())).is_ok() {
                this.tell(&order, EventType::Warning, "WorkerLost", &cause);
            }
        });
        stream::poll_fn(move |context| news.poll_recv(context)).boxed()
    }

    async fn dismiss(&self, owner: &Resource, run: &RunId, worker: Option<u32>) -> anyhow::Result<()> {
        drop(self.0.creating.write().await);
        let labels = format!(
            "{RUN_LABEL}={run},{WORKER_LABEL}{}",
            worker.map(|number| format!("={number}")).unwrap_or_default()
        );
        let (pods, secrets) = (self.api::<Pod>(owner), self.api::<Secret>(owner));
        tokio::join!(api::delete_labelled(&pods, &labels), api::delete_labelled(&secrets, &labels));
        Ok(())
    }

    async fn unended(&self, run: &RunId) -> Option<String> {
        self.0.debts.faults(run, None).await
    }

    async fn ask_git(
        &self,
        owner: &Resource,
        source: GitSource,
        question: GitQuestion,
    ) -> Result<String, String> {
        self.ask(owner, source, question).await
    }

    async fn discard_workspaces(&self, owner: &Resource, which: Workspaces<'_>) -> anyhow::Result<()> {
        if self.0.settings.workspace_claim.is_some() {
            let runs = match which {
                Workspaces::All => String::new(),
                Workspaces::AllBut(run) => format!(",{RUN_LABEL}!={run}"),
                Workspaces::Of(run) => format!(",{RUN_LABEL}={run}"),
            };
            api::delete_labelled(
                &self.api::<PersistentVolumeClaim>(owner),
                &format!("{OWNER_LABEL}={}{runs}", owner.uid()),
            )
            .await;
        }
        Ok(())
    }
}
