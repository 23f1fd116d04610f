//! A cluster as the verbs see it, with no rights but the user's own.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use agentflow_console::streaming::{bad_input, body_of};
use agentflow_console::{Applied, Backend, Chunks, Feed, Reading, Seen, Selector, Standing};
use agentflow_controllers::Units;
use agentflow_crds::{Control, Key, Kind, Request, Resource};
use anyhow::anyhow;
use axum::http::{self, StatusCode};
use futures::{StreamExt, TryStreamExt, future, stream};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::time::Instant;

use crate::{access, api, spend, watch};

/// Long enough for an operator to restart.
const HUB_PATIENCE: Duration = Duration::from_mins(1);
const HUB_PAUSE: Duration = Duration::from_millis(500);

/// Where a hub is, as `NAMESPACE/SERVICE`, and what shows it that we may read.
struct Pass {
    hub: String,
    ticket: Option<String>,
}

/// Cluster mode, as a [`Backend`].
pub struct Client(kube::Client);

impl Client {
    /// Uses the current kubeconfig and context, unless others are named.
    pub async fn new(kubeconfig: Option<&Path>, context: Option<String>) -> anyhow::Result<Self> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let config = match (kubeconfig, &options.context) {
            (Some(path), _) => {
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await?,
            (None, None) => match kube::Config::from_kubeconfig(&options).await {
                Ok(config) => config,
                Err(error) => {
                    kube::Config::incluster().map_err(|_| anyhow!("cannot find a cluster: {error}"))?
                }
            },
        };
        Ok(Self(crate::connection::client(config)?))
    }

    /// The context's namespace.
    pub fn namespace(&self) -> &str {
        self.0.default_namespace()
    }

    async fn get(&self, key: &Key) -> io::Result<Option<Resource>> {
        match api::of_key(&self.0, key).get(&key.name).await {
            Ok(object) => Ok(Some(api::parse(key.kind, &object).0)),
            Err(error) if api::code(&error) == Some(404) && !api::is_unknown_kind(&error) => Ok(None),
            Err(error) => Err(failure(error)),
        }
    }

    /// Returns the object as the server has it afterwards.
    async fn apply_one(&self, object: &Resource, dry_run: bool) -> io::Result<Resource> {
        let (key, options) = (object.key(), PatchParams::apply(api::MANAGER).force().validation_strict());
        let options = if dry_run { options.dry_run() } else { options };
        let applied = api::of_key(&self.0, &key)
            .patch(&key.name, &options, &Patch::Apply(object))
            .await
            .map_err(failure);
        let applied = applied.map_err(|error| io::Error::new(error.kind(), format!("{key}: {error}")))?;
        Ok(api::parse(key.kind, &applied).0)
    }

    async fn pass_to_run(&self, key: &Key, run: &str) -> io::Result<Pass> {
        let object = self.get(key).await?.ok_or_else(|| bad_input(format!("{key} not found")))?;
        if !run.starts_with(object.uid()) {
            return Err(io::Error::new(ErrorKind::NotFound, format!("{key} has no run `{run}`")));
        }
        let hub = object.status().and_then(|status| status.hub.clone());
        Ok(Pass {
            hub: hub.ok_or_else(|| io::Error::other(format!("no operator has taken {key} up")))?,
            ticket: object.meta().annotations.as_ref().and_then(|all| all.get(access::ANNOTATION)).cloned(),
        })
    }

    async fn pass_to_spend(&self, namespace: &str) -> io::Result<Pass> {
        let key = Key { kind: Kind::ConfigMap, namespace: namespace.into(), name: spend::NOTICE.into() };
        let mut notice = match self.get(&key).await? {
            Some(Resource::ConfigMap(map)) => map.data.unwrap_or_default(),
            _ => std::collections::BTreeMap::new(),
        };
        // A status is believed first, as tenants cannot write one.
        let (mut hub, applied) =
            (None, ListParams::default().labels(&format!("!{}", Units::RUN_LABEL)).limit(8));
        for kind in [Kind::Pipeline, Kind::Agentiflow, Kind::Unit] {
            if hub.is_none() {
                let objects =
                    api::of_kind(&self.0, kind, Some(namespace)).list(&applied).await.map_err(failure)?;
                hub =
                    objects.iter().find_map(|object| object.data["status"]["hub"].as_str().map(String::from));
            }
        }
        let unused =
            || io::Error::other(format!("no operator has run anything in the namespace {namespace}"));
        Ok(Pass { hub: hub.or(notice.remove("hub")).ok_or_else(unused)?, ticket: notice.remove("ticket") })
    }

    /// Asks until the hub is there and the ticket is fresh.
    async fn read_hub(&self, pass: impl AsyncFn() -> io::Result<Pass>, uri: &str) -> io::Result<Chunks> {
        let (deadline, mut pause) = (Instant::now() + HUB_PATIENCE, Duration::ZERO);
        loop {
            let answer = async { self.ask_hub(pass().await?, uri).await }.await;
            let passing = match &answer {
                Ok(response) => {
                    [access::READ_THE_TICKET, StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE]
                        .contains(&response.status())
                }
                Err(error) => error.kind() == ErrorKind::NotConnected,
            };
            if !passing || Instant::now() > deadline {
                return body_of(answer?).await;
            }
            tokio::time::sleep(std::mem::replace(&mut pause, HUB_PAUSE)).await;
        }
    }

    /// One request to the hub, through the API server's proxy.
    async fn ask_hub(
        &self,
        Pass { hub, ticket }: Pass,
        uri: &str,
    ) -> io::Result<http::Response<kube::client::Body>> {
        let is_name = |name| agentflow_crds::check_namespace(name).is_ok();
        let (namespace, service) =
            (hub.split_once('/').filter(|(namespace, service)| is_name(namespace) && is_name(service)))
                .ok_or_else(|| io::Error::other(format!("{hub:?} names no operator's Service")))?;
        let ticket = ticket.and_then(|ticket| http::HeaderValue::from_str(&ticket).ok());
        let mut request = http::Request::get(format!(
            "/api/v1/namespaces/{namespace}/services/https:{service}:api/proxy{uri}"
        ));
        if let Some(ticket) = ticket {
            request = request.header(access::HEADER, ticket);
        }
        self.0
            .send(request.body(kube::client::Body::empty()).map_err(io::Error::other)?)
            .await
            .map_err(failure)
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
pub(crate) fn failure(error: kube::Error) -> io::Error {
    let kind = match api::code(&error) {
        Some(400 | 404 | 422) => ErrorKind::InvalidInput,
        Some(403) => ErrorKind::PermissionDenied,
        _ if api::is_transient(&error) => ErrorKind::NotConnected,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, api::explain(&error))
}

/// What an apply can change.
fn content(mut object: Resource) -> Resource {
    object.set_status(None);
    let meta = object.meta_mut();
    meta.resource_version = None;
    meta.annotations.get_or_insert_default().remove(access::ANNOTATION);
    object
}

impl Backend for Client {
    async fn apply(&self, objects: Vec<Resource>) -> io::Result<Vec<Applied>> {
        // So that a refusal of the last leaves the first unapplied too.
        let mut has_strays = Vec::new();
        for object in &objects {
            has_strays.push(!self.apply_one(object, true).await?.has_spec_of(object));
        }
        let mut applied = Vec::new();
        for (object, has_strays) in objects.iter().zip(has_strays) {
            let before = self.get(&object.key()).await.unwrap_or_default().map(content);
            if has_strays {
                // A server-side apply alone would keep the fields that an earlier `kubectl apply` set and the file has dropped.
                let (key, json) = (object.key(), serde_json::to_value(object)?);
                api::replace_spec(&api::of_key(&self.0, &key), &key.name, &json["spec"])
                    .await
                    .map_err(failure)?;
            }
            let after = content(self.apply_one(object, false).await?);
            applied.push(before.map_or(Applied::Created, |before| {
                if before == after { Applied::Unchanged } else { Applied::Configured }
            }));
        }
        Ok(applied)
    }

    async fn list(&self, selector: &Selector) -> io::Result<Feed<Seen>> {
        if let Some(key) = selector.key().filter(|_| !selector.watch) {
            let found = self.get(&key).await?.filter(|object| selector.matches(object));
            return Ok(
                stream::iter(found.map(Seen::Object).into_iter().chain([Seen::Listed]).map(Ok)).boxed()
            );
        }
        let labels = selector.labels.iter().map(|(name, value)| format!("{name}={value}"));
        let labels: Vec<_> =
            labels.chain(selector.without_parts.then(|| format!("!{}", Units::RUN_LABEL))).collect();
        let mut config = selector.name.as_deref().map(watch::named).unwrap_or_default();
        config.label_selector = Some(labels.join(",")).filter(|labels| !labels.is_empty());
        let objects = api::of_kind(&self.0, selector.kind, selector.namespace.as_deref());
        let (events, watch) = (watch::feed(watch::all(objects, config), selector.kind), selector.watch);
        let wanted = events.try_take_while(move |seen| future::ok(watch || !matches!(seen, Seen::Listed)));
        Ok(wanted.chain(stream::iter([Ok(Seen::Listed)])).boxed())
    }

    async fn standings(&self, key: &Key) -> io::Result<Feed<Standing>> {
        let uid = self.get(key).await?.ok_or_else(|| bad_input(format!("{key} not found")))?.uid().to_owned();
        let mut present = false;
        let feed =
            self.list(&Selector { watch: true, ..Selector::one(key) }).await?.try_take_while(move |seen| {
                present = match seen {
                    Seen::Object(object) => object.uid() == uid,
                    Seen::Deleted(_) => false,
                    Seen::Listed => present,
                };
                future::ok(present)
            });
        let standing = |object: Resource| Standing {
            wanted: Request::of(&object).token(),
            status: object.status().cloned().unwrap_or_default(),
        };
        Ok(feed
            .try_filter_map(move |seen| {
                future::ok(if let Seen::Object(object) = seen { Some(standing(object)) } else { None })
            })
            .boxed())
    }

    async fn steer(&self, key: &Key, control: Control, value: &str) -> io::Result<()> {
        self.annotate(key, control.annotation(), Some(value)).await
    }

    async fn annotate(&self, key: &Key, name: &str, value: Option<&str>) -> io::Result<()> {
        api::annotate(&api::of_key(&self.0, key), &key.name, None, name, value).await.map_err(failure)
    }

    async fn delete(&self, key: &Key) -> io::Result<()> {
        match api::of_key(&self.0, key).delete(&key.name, &DeleteParams::background()).await {
            Err(error) if api::code(&error) != Some(404) => Err(failure(error)),
            _ => Ok(()),
        }
    }

    async fn read(&self, key: &Key, run: &str, reading: &Reading) -> io::Result<Chunks> {
        self.read_hub(async || self.pass_to_run(key, run).await, &reading.uri(run)).await
    }

    async fn spend(&self, namespace: &str, query: agentflow_console::SpendQuery) -> io::Result<Chunks> {
        self.read_hub(async || self.pass_to_spend(namespace).await, &query.uri(namespace)).await
    }
}
