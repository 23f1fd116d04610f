//! What only a cluster has: the way to it, the operator, and the processes of a worker's Pod.

use std::net::SocketAddr;
use std::path::PathBuf;

use agentflow_cluster::{Client, Executors, Settings, pod};
use agentflow_crds::PodSettings;
use agentflow_worker::Pod;
use anyhow::Result;
use clap::{Args, Subcommand};

use crate::args::Verb;
use crate::exit::Ended;
use crate::verbs::Verbs;
use crate::{block_on, start_logging};

#[derive(Args)]
pub(crate) struct Connection {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, help_heading = "Where")]
    namespace: Option<String>,
    /// The kubeconfig's context, instead of the current one
    #[arg(long, global = true, help_heading = "Where")]
    context: Option<String>,
    /// The kubeconfig, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE", help_heading = "Where")]
    kubeconfig: Option<PathBuf>,
}

impl Connection {
    /// What a command needs to reach the same cluster, with a space before each word.
    fn options(&self) -> Result<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        let given = [("kubeconfig", kubeconfig.as_deref()), ("context", self.context.as_deref())];
        let given = given.into_iter().filter_map(|(name, value)| Some((name, value?)));
        given.map(|(name, value)| Ok(format!(" --{name} {}", shlex::try_quote(value)?))).collect()
    }
}

#[derive(Args)]
pub(crate) struct Operator {
    /// Its own namespace
    #[arg(long)]
    namespace: String,
    /// The name of its Service and its Lease
    #[arg(long)]
    service: String,
    /// Its name in the Lease
    #[arg(long)]
    identity: String,
    /// Where run directories are kept
    #[arg(long)]
    state_dir: PathBuf,
    /// Its own image, which is also the workers' default
    #[arg(long)]
    image: String,
    /// A namespace to watch [default: all]
    #[arg(long)]
    watch_namespace: Vec<String>,
    /// What spec.workers is laid over, as JSON
    #[arg(long, value_parser = pod_settings, default_value = "{}")]
    worker_defaults: Box<PodSettings>,
    /// A service account that spec.workers may name
    #[arg(long)]
    allow_service_account: Vec<String>,
    /// A provider that the gateway may call, such as `https://api.anthropic.com`
    #[arg(long)]
    allow_origin: Vec<String>,
    /// Where `report` and `notify` may post, such as `https://api.github.com`
    #[arg(long)]
    allow_recipient: Vec<String>,
    /// The chart's `limits`, as JSON
    #[arg(long, value_parser = limits, default_value = "{}")]
    limits: Box<agentflow_crds::Limits>,
    /// A git host whose refs the operator may list itself, such as `github.com`
    #[arg(long)]
    git_host: Vec<String>,
    /// The origin under which forges reach the webhooks
    #[arg(long)]
    webhook_origin: Option<String>,
    /// The chart's `executors`, as JSON
    #[arg(long, value_parser = from_json::<Executors>, default_value = "{}")]
    executors: Box<Executors>,
    /// Gives each run a claim of this class for its workspace
    #[arg(long)]
    workspace_storage_class: Option<String>,
    /// The size of that claim
    #[arg(long, default_value = "10Gi")]
    workspace_size: String,
}

fn from_json<T: serde::de::DeserializeOwned>(json: &str) -> Result<Box<T>, String> {
    serde_json::from_str(json).map_err(|error| error.to_string())
}

fn limits(json: &str) -> Result<Box<agentflow_crds::Limits>, String> {
    agentflow_crds::Limits::read("limits", json.as_bytes()).map(Box::new)
}

fn pod_settings(json: &str) -> Result<Box<PodSettings>, String> {
    let settings = from_json::<PodSettings>(json)?;
    settings.check().first().map_or(Ok(settings.clone()), |problem| Err(problem.to_string()))
}

#[derive(Subcommand)]
pub(crate) enum PodRole {
    Install,
    Checkout {
        #[arg(long)]
        url: String,
        #[arg(long = "ref")]
        reference: Option<String>,
    },
    Ask {
        #[arg(long)]
        url: String,
        #[arg(long = "ref")]
        reference: Option<String>,
        #[arg(long, value_parser = from_json::<agentflow_crds::GitQuestion>)]
        question: Box<agentflow_crds::GitQuestion>,
    },
    Unpack,
    Reaper,
    Sweep {
        #[arg(long, value_parser = from_json::<agentflow_aws::Site>)]
        site: Box<agentflow_aws::Site>,
        #[arg(long)]
        prefix: String,
    },
    Keeper(Worker),
    Worker(Worker),
}

#[derive(Args)]
pub(crate) struct Worker {
    #[arg(long)]
    id: String,
    #[arg(long)]
    hub: SocketAddr,
    #[arg(long)]
    hub_name: String,
    #[arg(long)]
    ephemeral: bool,
    #[arg(long, value_parser = from_json::<Pod>)]
    pod: Option<Box<Pod>>,
}

pub(crate) async fn execute(connection: Connection, verb: Verb) -> Result<Ended> {
    let options = connection.options()?;
    let client = Client::new(connection.kubeconfig.as_deref(), connection.context).await?;
    let default_namespace = client.namespace().to_owned();
    Verbs::new(client, "cluster", connection.namespace, default_namespace, |_| Ok(()))?
        .reached_with(options)
        .execute(verb)
        .await
}

pub(crate) fn operator(operator: Operator) -> Result<Ended> {
    start_logging();
    crate::operations::check_variables().map_err(crate::exit::refuse)?;
    let settings = Settings {
        limits: *operator.limits,
        namespace: operator.namespace,
        service: operator.service,
        identity: operator.identity,
        state_dir: operator.state_dir,
        image: operator.image,
        watch_namespaces: operator.watch_namespace,
        worker_defaults: *operator.worker_defaults,
        service_accounts: operator.allow_service_account,
        origins: agentflow_gateway::Origins::only(&operator.allow_origin).map_err(anyhow::Error::msg)?,
        recipients: agentflow_gateway::Origins::only(&operator.allow_recipient)
            .map_err(anyhow::Error::msg)?,
        git_hosts: operator.git_host,
        webhook_origin: operator.webhook_origin,
        executors: *operator.executors,
        workspace_claim: operator.workspace_storage_class.map(|class| (class, operator.workspace_size)),
    };
    block_on(Box::pin(agentflow_cluster::run_operator(settings))).map(|()| Ended::Well)
}

pub(crate) fn pod(role: PodRole) -> Result<Ended> {
    start_logging();
    match role {
        PodRole::Install => pod::install()?,
        PodRole::Checkout { url, reference } => pod::checkout(&url, reference.as_deref())?,
        PodRole::Ask { url, reference, question } => pod::ask(url, reference, &question)?,
        PodRole::Unpack => pod::unpack()?,
        PodRole::Reaper => block_on(agentflow_cluster::run_reaper())?,
        PodRole::Sweep { site, prefix } => block_on(pod::sweep(&site, &prefix))?,
        PodRole::Keeper(Worker { id, .. }) => block_on(pod::run_keeper(id))?,
        PodRole::Worker(Worker { id, hub, hub_name, ephemeral, pod }) => {
            block_on(pod::run_worker(id, hub, hub_name, ephemeral, pod.map(|pod| *pod)))?;
        }
    }
    Ok(Ended::Well)
}
