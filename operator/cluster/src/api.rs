//! The API server, spoken to in plain JSON, so that one odd object never spoils a whole list.

use std::time::Duration;

use agentflow_crds::flow::{Agentiflow, AgentiflowSpec};
use agentflow_crds::{
    ConfigMap, Key, Kind, ObjectMeta, Pipeline, PipelineSpec, Resource, Secret, Status, Unit, UnitSpec,
};
use anyhow::Context;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::{Client, Error};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) type Api = kube::Api<DynamicObject>;

pub(crate) const MANAGER: &str = "agentflow";
pub(crate) const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The operator's client. By default a request to a machine that has vanished would wait for ever.
pub(crate) async fn connect() -> anyhow::Result<Client> {
    // The server gives up on a request after a minute too.
    let silence = Duration::from_secs(u64::from(crate::watch::WATCH_SECONDS) + 15);
    let mut config = kube::Config::infer().await.context("cannot find the cluster")?;
    (config.read_timeout, config.reset_reader_on_write) = (Some(silence), true);
    Ok(crate::connection::client(config)?)
}

/// `None` is every namespace.
pub(crate) fn of_type<K: kube::Resource<DynamicType = ()>>(client: &Client, namespace: Option<&str>) -> Api {
    let resource = ApiResource::erase::<K>(&());
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

pub(crate) fn of_kind(client: &Client, kind: Kind, namespace: Option<&str>) -> Api {
    match kind {
        Kind::Pipeline => of_type::<Pipeline>(client, namespace),
        Kind::Unit => of_type::<Unit>(client, namespace),
        Kind::Agentiflow => of_type::<Agentiflow>(client, namespace),
        Kind::Secret => of_type::<Secret>(client, namespace),
        Kind::ConfigMap => of_type::<ConfigMap>(client, namespace),
    }
}

pub(crate) fn of_key(client: &Client, key: &Key) -> Api {
    of_kind(client, key.kind, Some(&key.namespace))
}

/// The HTTP status of a refusal.
pub(crate) fn code(error: &Error) -> Option<u16> {
    if let Error::Api(status) = error { Some(status.code) } else { None }
}

pub(crate) fn is_name_taken(error: &Error) -> bool {
    matches!(error, Error::Api(status) if status.reason == "AlreadyExists")
}

/// Whether the server does not know the kind of object at all.
pub(crate) fn is_unknown_kind(error: &Error) -> bool {
    matches!(error, Error::Api(status) if status.code == 404 && status.details.as_ref().is_none_or(|details| details.name.is_empty()))
}

/// Whether the same request may well succeed later.
pub(crate) fn is_transient(error: &Error) -> bool {
    code(error).is_none_or(|code| code >= 500 || code == 429)
}

/// What went wrong, in the server's own words where it has any.
pub(crate) fn explain(error: &Error) -> String {
    if is_unknown_kind(error) {
        return "the cluster has no Pipelines or Units; is the chart installed?".into();
    }
    if let Error::Api(status) = error {
        return status.message.clone();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map_or_else(String::new, |root| format!("cannot reach the API server: {root}"))
}

/// Repeats a request for as long as the server is away.
pub(crate) async fn insist<T, F: Future<Output = kube::Result<T>>>(
    request: impl Fn() -> F,
) -> kube::Result<T> {
    loop {
        match request().await {
            Err(error) if is_transient(&error) => tracing::warn!("{}", explain(&error)),
            answer => return answer,
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

/// Creates an object, or adopts one of that name that has the same owner. Returns whether it is new.
pub(crate) async fn create(api: &Api, object: &impl Serialize) -> kube::Result<bool> {
    let object: DynamicObject =
        serde_json::to_value(object).and_then(serde_json::from_value).map_err(Error::SerdeError)?;
    let options = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
    let owners = |object: &DynamicObject| {
        object.metadata.owner_references.iter().flatten().map(|it| it.uid.clone()).collect::<Vec<_>>()
    };
    let conflict = match api.create(&options, &object).await {
        Err(error) if is_name_taken(&error) => error,
        created => return created.map(|_| true),
    };
    match api.get_opt(object.metadata.name.as_deref().unwrap_or_default()).await? {
        Some(existing) if owners(&existing) == owners(&object) => Ok(false),
        Some(_) => Err(conflict),
        // It was on its way out.
        None => api.create(&options, &object).await.map(|_| true),
    }
}

/// Deletes what has these labels. A namespace that is gone, or whose roles are, has nothing left to delete.
pub(crate) async fn delete_labelled(api: &Api, labels: &str) {
    let (options, selector) = (DeleteParams::default(), ListParams::default().labels(labels));
    // The answer lists every deleted object, and nothing needs it parsed.
    let delete = || async {
        let request = kube::core::Request::new(api.resource_url()).delete_collection(&options, &selector);
        let response =
            api.clone().into_client().send(request.map_err(Error::BuildRequest)?.map(Into::into)).await?;
        let code = response.status().as_u16();
        let failure = kube::core::Status::failure("cannot delete a collection", "").with_code(code);
        if response.status().is_success() { Ok(()) } else { Err(Error::Api(failure.into())) }
    };
    if let Err(error) = insist(delete).await {
        tracing::warn!(labels, code = code(&error), "{}", explain(&error));
    }
}

/// Replaces a status. With a `uid`, a later object of the same name is left alone.
pub(crate) async fn write_status(
    api: &Api,
    name: &str,
    uid: Option<&str>,
    status: &Status,
) -> kube::Result<()> {
    let guard = uid.map(|uid| json!({"op": "test", "path": "/metadata/uid", "value": uid}));
    let steps: Value =
        guard.into_iter().chain([json!({"op": "add", "path": "/status", "value": status})]).collect();
    api.patch_status(name, &as_manager(), &json_patch(steps)?).await.map(drop)
}

/// Replaces a spec, with the fields that other managers have set.
pub(crate) async fn replace_spec(api: &Api, name: &str, spec: &Value) -> kube::Result<()> {
    api.patch(name, &as_manager(), &json_patch(json!([{"op": "add", "path": "/spec", "value": spec}]))?)
        .await
        .map(drop)
}

fn json_patch(steps: Value) -> kube::Result<Patch<()>> {
    serde_json::from_value(steps).map(Patch::Json).map_err(Error::SerdeError)
}

fn as_manager() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

/// With a `uid`, a later object of the same name refuses the change.
pub(crate) async fn annotate(
    api: &Api,
    name: &str,
    uid: Option<&str>,
    key: &str,
    value: Option<&str>,
) -> kube::Result<()> {
    // A manager of its own, so that the next apply does not take the annotation away.
    let options = PatchParams { field_manager: Some(format!("{MANAGER}-steer")), ..PatchParams::default() };
    let mut metadata = json!(ObjectMeta { uid: uid.map(String::from), ..ObjectMeta::default() });
    // Null removes it.
    metadata["annotations"] = json!({key: value});
    api.patch(name, &options, &Patch::Merge(json!({"metadata": metadata}))).await.map(drop)
}

/// An object's metadata and status, with an empty spec.
pub(crate) fn stub(kind: Kind, object: &DynamicObject) -> Resource {
    let metadata = ObjectMeta { managed_fields: None, ..object.metadata.clone() };
    let status = Status::deserialize(&object.data["status"]).ok();
    match kind {
        Kind::Pipeline => {
            Resource::Pipeline(Pipeline { metadata, status, spec: PipelineSpec::default() }.into())
        }
        Kind::Unit => Resource::Unit(Unit { metadata, status, spec: UnitSpec::default() }.into()),
        Kind::Agentiflow => {
            Resource::Agentiflow(Agentiflow { metadata, status, spec: AgentiflowSpec::default() }.into())
        }
        Kind::Secret => Resource::Secret(Secret { metadata, ..Secret::default() }.into()),
        Kind::ConfigMap => Resource::ConfigMap(ConfigMap { metadata, ..ConfigMap::default() }.into()),
    }
}

/// The object or, when its spec does not fit our types, its [`stub`] and the reason.
pub(crate) fn parse(kind: Kind, object: &DynamicObject) -> (Resource, Option<String>) {
    fn read<'a, T: Deserialize<'a>>(prefix: &str, json: &'a Value) -> Result<T, String> {
        serde_path_to_error::deserialize(json)
            .map_err(|error| format!("{prefix}{}: {}", error.path(), error.inner()))
    }
    let (mut parsed, spec) = (stub(kind, object), &object.data["spec"]);
    let fault = match &mut parsed {
        Resource::Pipeline(pipeline) => read("spec.", spec).map(|spec| pipeline.spec = spec),
        Resource::Unit(unit) => read("spec.", spec).map(|spec| unit.spec = spec),
        Resource::Agentiflow(flow) => read("spec.", spec).map(|spec| flow.spec = spec),
        Resource::Secret(secret) => {
            read("", &object.data).map(|it| **secret = Secret { metadata: secret.metadata.clone(), ..it })
        }
        Resource::ConfigMap(map) => {
            read("", &object.data).map(|it| **map = ConfigMap { metadata: map.metadata.clone(), ..it })
        }
    };
    (parsed, fault.err())
}
