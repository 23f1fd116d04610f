//! Tells what kind of object a document is, and reads what surrounds its spec.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use k8s_openapi::ByteString;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use strum::VariantArray;

use super::finding::{Faults, Source};
use super::shape::{ServerSet, Shape};
use super::tree::{Data, Item};
use super::walk::Walk;
use super::{Dialect, plain};
use crate::check::Report;
use crate::flow::AgentiflowSpec;
use crate::names::{self, MAX_LABEL, MAX_SUBDOMAIN};
use crate::problem::{Step, not_a_choice};
use crate::{Kind, ObjectMeta, Pipeline, PipelineSpec, Resource, UnitSpec, unsupported};

/// The API server's limits.
const MAX_DATA_BYTES: usize = 1 << 20;
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

type Texts = Option<BTreeMap<String, String>>;

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only the schema is used")]
struct Envelope<T> {
    api_version: String,
    kind: String,
    metadata: Metadata,
    #[schemars(flatten)]
    body: T,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only the schema is used")]
struct Metadata {
    name: String,
    namespace: Option<String>,
    labels: Texts,
    annotations: Texts,
    uid: Option<ServerSet>,
    resource_version: Option<ServerSet>,
    generation: Option<ServerSet>,
    creation_timestamp: Option<ServerSet>,
    deletion_timestamp: Option<ServerSet>,
    deletion_grace_period_seconds: Option<ServerSet>,
    managed_fields: Option<ServerSet>,
    self_link: Option<ServerSet>,
    owner_references: Option<ServerSet>,
    finalizers: Option<ServerSet>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only the schema is used")]
struct Work<T> {
    spec: T,
    status: Option<ServerSet>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only the schema is used")]
struct SecretBody {
    data: Texts,
    string_data: Texts,
    r#type: Option<String>,
    immutable: Option<bool>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only the schema is used")]
struct ConfigMapBody {
    data: Texts,
    binary_data: Texts,
    immutable: Option<bool>,
}

pub(super) fn shape(kind: Kind) -> &'static Shape {
    static PIPELINE: LazyLock<Arc<Shape>> = LazyLock::new(Shape::of::<Envelope<Work<PipelineSpec>>>);
    static UNIT: LazyLock<Arc<Shape>> = LazyLock::new(Shape::of::<Envelope<Work<UnitSpec>>>);
    static FLOW: LazyLock<Arc<Shape>> = LazyLock::new(Shape::of::<Envelope<Work<AgentiflowSpec>>>);
    static SECRET: LazyLock<Arc<Shape>> = LazyLock::new(Shape::of::<Envelope<SecretBody>>);
    static CONFIG_MAP: LazyLock<Arc<Shape>> = LazyLock::new(Shape::of::<Envelope<ConfigMapBody>>);
    match kind {
        Kind::Pipeline => &PIPELINE,
        Kind::Unit => &UNIT,
        Kind::Agentiflow => &FLOW,
        Kind::Secret => &SECRET,
        Kind::ConfigMap => &CONFIG_MAP,
    }
}

/// The items of a list as `get` prints it, or else `root` alone.
pub(super) fn unlisted(mut root: Item) -> Vec<Item> {
    let is_list = root.text_of("kind").map_or(root.entries().len() == 1, |kind| kind.ends_with("List"));
    if let Data::Map(entries) = &mut root.data
        && let [items] =
            &mut entries.iter_mut().filter(|entry| &*entry.key == "items").collect::<Vec<_>>()[..]
        && is_list
    {
        if items.value.is_null() {
            return Vec::new();
        } else if let Data::List(items) = &mut items.value.data {
            return std::mem::take(items).into();
        }
    }
    vec![root]
}

pub(super) fn read(source: &Source) -> (Option<Resource>, Faults) {
    let (root, mut walk) = (&source.root, Walk::new(source));
    let has = |key| root.get(key).is_some();
    let resource = match source.dialect {
        _ if !matches!(root.data, Data::Map(_)) => {
            walk.fault(root, "a document must be a map: a resource or a pipeline")
        }
        Dialect::Resource => resource(&mut walk),
        Dialect::Plain if let (false, Some(steps)) = (has("nodes"), root.get("steps")) => {
            walk.at(Step::Key("steps".into()), |walk| walk.fault(steps, unsupported::STEPS))
        }
        Dialect::Plain if !has("nodes") && plain::FLOW_KEYS.into_iter().any(has) => {
            plain::flow(&mut walk).map(|flow| Resource::Agentiflow(flow.into()))
        }
        Dialect::Plain => plain::pipeline(&mut walk).map(|pipeline| Resource::Pipeline(pipeline.into())),
    };
    (resource, walk.faults)
}

fn resource(walk: &mut Walk) -> Option<Resource> {
    let kind = kind(walk)?;
    let mut object: Value = walk.root(shape(kind))?;
    object["apiVersion"] = api_version(kind).into();
    object["kind"] = kind.to_string().into();
    let mut problems = Vec::new();
    let report = &mut Report::new(&mut problems);
    match kind {
        Kind::Secret => data(&mut object, "stringData", "data", report),
        Kind::ConfigMap => data(&mut object, "data", "binaryData", report),
        Kind::Unit => {
            report.key("spec").key("prompt").require(!object["spec"]["prompt"].is_null(), "is required");
        }
        Kind::Pipeline | Kind::Agentiflow => {}
    }
    let mut resource: Resource = walk.typed(&walk.source.root, object)?;
    match &mut resource {
        Resource::Pipeline(pipeline) => pipeline.spec.nodes = std::mem::take(&mut walk.nodes.0).into(),
        Resource::Secret(secret) => {
            for (key, text) in secret.string_data.take().into_iter().flatten() {
                secret.data.get_or_insert_default().insert(key, ByteString(text.into()));
            }
        }
        Resource::Unit(_) | Resource::Agentiflow(_) | Resource::ConfigMap(_) => {}
    }
    metadata(resource.meta_mut(), kind, &mut report.key("metadata"));
    walk.faults.adopt(problems, walk.source);
    Some(resource)
}

pub(super) fn api_version(kind: Kind) -> String {
    if kind.runs() { <Pipeline as kube::Resource>::api_version(&()).into() } else { "v1".into() }
}

fn kind(walk: &mut Walk) -> Option<Kind> {
    let root = &walk.source.root;
    let mut refuse = |key: &str, message: String| {
        walk.at(Step::Key(key.into()), |walk| walk.fault(root.get(key).unwrap_or(root), message))
    };
    let names: Vec<_> = Kind::VARIANTS.iter().map(Kind::to_string).collect();
    let kind = match root.text_of("kind") {
        None => refuse("kind", "is required".into())?,
        Some("Kustomization") => refuse(
            "kind",
            "is for Kustomize; pipe `kubectl kustomize DIR` into this command, with `-` as the file".into(),
        )?,
        Some(name) => match names.iter().position(|known| known == name) {
            Some(position) => Kind::VARIANTS[position],
            None => refuse("kind", not_a_choice(name, &names))?,
        },
    };
    let expected = api_version(kind);
    if root.text_of("apiVersion").is_some_and(|given| given != expected) {
        refuse("apiVersion", format!("must be `{expected}` for a {kind}"));
    }
    Some(kind)
}

fn metadata(metadata: &mut ObjectMeta, kind: Kind, report: &mut Report) {
    let longest = if kind.runs() { MAX_LABEL } else { MAX_SUBDOMAIN };
    report.key("name").verdict(names::subdomain(metadata.name.as_deref().unwrap_or_default(), longest));
    metadata.namespace.take_if(|namespace| namespace.is_empty());
    if let Some(namespace) = &metadata.namespace {
        report.key("namespace").verdict(names::namespace(namespace));
    }
    for (key, value) in metadata.labels.iter().flatten() {
        report.key("labels").key(key).verdict(names::qualified_key(key));
        report.key("labels").key(key).verdict(names::label_value(value));
    }
    let mut size = 0;
    for (key, value) in metadata.annotations.iter().flatten() {
        report.key("annotations").key(key).verdict(names::qualified_key(&key.to_ascii_lowercase()));
        size += key.len() + value.len();
    }
    if size > MAX_ANNOTATION_BYTES {
        report
            .key("annotations")
            .add(format!("are larger than the limit of {} KiB", MAX_ANNOTATION_BYTES >> 10));
    }
}

/// Checks the maps of plain and of base64 values in a Secret or ConfigMap, and empties what does not decode.
fn data(object: &mut Value, plain: &str, encoded: &str, report: &mut Report) {
    let mut sizes = BTreeMap::new();
    for field in [encoded, plain] {
        let mut report = report.key(field);
        for (key, value) in object.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
            let report = &mut report.key(key);
            report.verdict(names::data_key(key));
            let size = if field == encoded {
                decoded_size(value, report)
            } else {
                value.as_str().map_or(0, str::len)
            };
            // A Secret's `stringData` is laid over its `data`, but a ConfigMap's two maps must not meet.
            let is_repeated = sizes.insert(key.clone(), size).is_some();
            report.require(!is_repeated || encoded != "binaryData", "is in `binaryData` too");
        }
    }
    if sizes.values().sum::<usize>() > MAX_DATA_BYTES {
        report.add(format!("the data is larger than the limit of {} MiB", MAX_DATA_BYTES >> 20));
    }
}

fn decoded_size(value: &mut Value, report: &mut Report) -> usize {
    // `base64` wraps its output, and an API server overlooks the line breaks.
    *value = value.as_str().unwrap_or_default().replace(['\r', '\n'], "").into();
    let Ok(bytes) = ByteString::deserialize(&*value) else {
        report.add("must be base64");
        *value = "".into();
        return 0;
    };
    bytes.0.len()
}
