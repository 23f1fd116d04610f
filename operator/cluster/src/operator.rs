//! The process that the chart runs.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agentflow_controllers::{Controller, Outboxes, blocking};
use agentflow_crds::PodSettings;
use agentflow_gateway::Origins;
use agentflow_hub::durable::{self, At};
use agentflow_hub::{Commons, Runs, Switchboard};
use agentflow_triggers::Door;
use anyhow::{Context, Result, anyhow, bail};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use k8s_openapi::api::core::v1::Service;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::server::TlsStream;

use crate::events::Events;
use crate::identity::{Claim, Identity};
use crate::lease::Leadership;
use crate::store::KubeStore;
use crate::workers::{Executors, PodLauncher};
use crate::{access, api, pod};

const HEALTH_PORT: u16 = 8081;
const METRICS_PORT: u16 = 9090;
const API_PORT: u16 = 8443;
const WEBHOOK_PORT: u16 = 8080;
const LINK_PORT: u16 = 9443;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);

/// What the chart tells the operator.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Its own namespace.
    pub namespace: String,
    /// The name of its Service, and of its Lease.
    pub service: String,
    /// Its name in the Lease.
    pub identity: String,
    /// Where run directories are kept.
    pub state_dir: PathBuf,
    /// Its own image, which is also the workers' default.
    pub image: String,
    /// Empty for all.
    pub watch_namespaces: Vec<String>,
    /// What `spec.workers` is laid over.
    pub worker_defaults: PodSettings,
    /// The service accounts that `spec.workers` may name.
    pub service_accounts: Vec<String>,
    /// The providers that the gateway may call.
    pub origins: Origins,
    /// Where `report` and `notify` may post.
    pub recipients: Origins,
    /// What each namespace may spend and run at once.
    pub limits: agentflow_crds::Limits,
    /// The hosts whose refs it lists itself.
    pub git_hosts: Vec<String>,
    /// The origin under which forges reach its webhooks, if that is not its Service.
    pub webhook_origin: Option<String>,
    /// What workers may have of their machines.
    pub executors: Executors,
    /// The storage class and the size of the claim that each run gets.
    pub workspace_claim: Option<(String, String)>,
}

/// Leads when it may, until `SIGTERM`. Workers carry on without it.
pub async fn run_operator(settings: Settings) -> Result<()> {
    Runs::check_format(&settings.state_dir)?;
    let mut terminated = signal(SignalKind::terminate())?;
    let client = api::connect().await?;
    let leadership =
        Leadership::new(client.clone(), &settings.namespace, &settings.service, &settings.identity);
    let ready = Arc::new(AtomicBool::new(false));
    let lead = async {
        leadership.acquire().await;
        tokio::select! {
            rival = leadership.keep() => bail!("{rival} has taken the lease"),
            failed = lead(client, settings.clone(), &ready) => failed,
        }
    };
    let ended = tokio::select! {
        _ = terminated.recv() => Ok(()),
        failed = serve_health(ready.clone()) => failed,
        failed = lead => failed,
    };
    leadership.release().await;
    ended
}

async fn lead(client: kube::Client, settings: Settings, ready: &AtomicBool) -> Result<()> {
    agentflow_worker::raise_file_limit();
    let dir = settings.state_dir.clone();
    let (runs, identity) = blocking(move || open_state(&dir)).await?;
    let (runs, identity) = (Arc::new(runs), Arc::new(identity));
    let (dir, limits, opened) = (settings.state_dir.clone(), settings.limits.clone(), runs.clone());
    let switchboard = Switchboard::new(blocking(move || Commons::in_store(&dir, &opened, limits)).await?);
    let hub = SocketAddr::new(service_ip(&client, &settings).await?, LINK_PORT);
    let events = Events::new(client.clone());
    let store = KubeStore::new(client.clone(), events.clone(), runs.clone(), &settings);

    let guard = middleware::from_fn_with_state((identity.clone(), store.clone()), access::guard);
    let commons = switchboard.commons.clone();
    let spend = agentflow_console::spend_routes(commons.clone()).route_layer(middleware::from_fn_with_state(
        (identity.clone(), store.clone(), commons),
        crate::spend::guard,
    ));
    let routes =
        TowerToHyperService::new(agentflow_console::routes(runs.clone()).route_layer(guard).merge(spend));
    let scrapes =
        axum::serve(listen(METRICS_PORT).await?, agentflow_console::metrics_routes(switchboard.clone()));
    let readers = serve_tls(listen(API_PORT).await?, &identity, move |stream| {
        http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), routes.clone())
    });
    let (calls, signer) = (switchboard.clone(), identity.clone());
    let workers = serve_tls(listen(LINK_PORT).await?, &identity, move |stream| {
        let signer = signer.clone();
        calls.clone().answer(stream, move |hello| {
            hello.token.as_ref().is_some_and(|token| signer.has_signed(Claim::Worker(&hello.worker), token))
        })
    });
    let (door, inside) =
        (Door::default(), format!("http://{}.{}.svc:{WEBHOOK_PORT}", settings.service, settings.namespace));
    door.announce(Ok(settings.webhook_origin.clone().unwrap_or(inside).trim_end_matches('/').into()));
    let webhooks = door.clone().serve(listen(WEBHOOK_PORT).await?);
    let launcher = PodLauncher::new(client, events, identity.clone(), hub, settings, runs.clone());
    launcher.resume_debts();
    ready.store(true, Ordering::Relaxed);
    tracing::info!("leading");
    tokio::select! {
        () = Controller { door, store: Arc::new(store), launcher, runs, switchboard, outboxes: Outboxes::default() }.run() => {}
        () = readers => {}
        () = webhooks => {}
        _ = scrapes => {}
        () = workers => {}
    }
    bail!("the controller has stopped")
}

fn open_state(dir: &Path) -> Result<(Runs, Identity)> {
    let path = dir.join("lock");
    let lock: File = durable::create_dir(dir)
        .and_then(|()| durable::private().create(true).append(true).open(&path).at(&path))
        .context("cannot use the state directory; a volume that root owns needs persistence.chown")?;
    lock.lock().at(&path)?;
    // Held until the process is gone.
    std::mem::forget(lock);
    let runs = Runs::in_store(dir)?;
    durable::remove_unfinished(dir);
    Ok((runs, Identity::load(dir)?))
}

/// Workers dial an address, not a name, so that they need no DNS.
async fn service_ip(client: &kube::Client, settings: &Settings) -> Result<IpAddr> {
    let services = api::of_type::<Service>(client, Some(&settings.namespace));
    let service = api::insist(|| services.get(&settings.service))
        .await
        .map_err(|error| anyhow!(api::explain(&error)))?;
    let address = service.data["spec"]["clusterIP"].as_str().and_then(|address| address.parse().ok());
    address.with_context(|| format!("the Service {} has no cluster IP", settings.service))
}

async fn listen(port: u16) -> Result<TcpListener> {
    let addresses = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    TcpListener::bind::<&[SocketAddr]>(&addresses)
        .await
        .with_context(|| format!("cannot listen on port {port}"))
}

async fn serve_health(ready: Arc<AtomicBool>) -> Result<()> {
    let readiness = move || {
        std::future::ready(if ready.load(Ordering::Relaxed) {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        })
    };
    let routes = Router::new().route("/healthz", get(async || "ok")).route("/readyz", get(readiness));
    Ok(axum::serve(listen(HEALTH_PORT).await?, routes).await?)
}

async fn serve_tls<F, E>(
    listener: TcpListener,
    identity: &Identity,
    serve: impl Fn(TlsStream<TcpStream>) -> F + Send + Sync + 'static,
) where
    F: Future<Output = Result<(), E>> + Send,
    E: std::fmt::Display,
{
    let (mut listener, serve) = (listener, Arc::new(serve));
    loop {
        let (stream, peer) = axum::serve::Listener::accept(&mut listener).await;
        pod::tune(&stream);
        let (handshake, serve) = (identity.tls.accept(stream), serve.clone());
        tokio::spawn(async move {
            if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_PATIENCE, handshake).await
                && let Err(error) = serve(stream).await
            {
                tracing::debug!(%peer, %error, "a connection failed");
            }
        });
    }
}
