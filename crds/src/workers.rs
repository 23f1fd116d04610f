//! The Pods that do a run's work in a cluster. Each field is written as a Pod has it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{FreeForm, Problem, SecretName};

/// The Pods that do a run's work in a cluster.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workers {
    /// How many Pods share the nodes. Defaults to 1. More need `workspace.claimName` or `workspace.readOnly`.
    #[schemars(range(min = 1, max = Workers::MAX_REPLICAS))]
    pub replicas: Option<u32>,
    /// What each of them is like.
    #[serde(flatten)]
    pub pod: PodSettings,
}

impl Workers {
    /// The most Pods that share a run.
    pub(crate) const MAX_REPLICAS: u32 = 64;
}

/// What a worker's Pod is like. Absent fields come from the operator's defaults.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSettings {
    /// The image that nodes run in. Defaults to the operator's own.
    pub image: Option<String>,
    /// When the image is pulled.
    pub image_pull_policy: Option<PullPolicy>,
    /// What the container asks for and may use.
    pub resources: Option<Resources>,
    /// A service account that the operator allows.
    pub service_account_name: Option<String>,
    /// Labels that the Pod's machine must have.
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Taints that the Pod's machine may have.
    pub tolerations: Option<Vec<Toleration>>,
    /// The runtime class, such as one for a sandbox.
    pub runtime_class_name: Option<String>,
    /// Secrets with which to pull the image.
    pub image_pull_secrets: Option<Vec<SecretName>>,
}

impl PodSettings {
    /// What an API server would refuse in a Pod with these settings.
    pub fn check(&self) -> Vec<Problem> {
        crate::check::pod_settings(self)
    }
}

/// When an image is pulled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PullPolicy {
    /// For every Pod.
    Always,
    /// When the machine lacks it.
    IfNotPresent,
    /// Not at all.
    Never,
}

/// Amounts of `cpu`, `memory`, `ephemeral-storage` and extended resources.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What is set aside for the container, such as `{cpu: 500m, memory: 1Gi}`.
    pub requests: Option<BTreeMap<String, Quantity>>,
    /// The most that it may use.
    pub limits: Option<BTreeMap<String, Quantity>>,
}

/// An amount such as `2`, `0.5`, `500m` or `1Gi`. It is kept as text, however it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "FreeForm")]
pub struct Quantity(pub String);

impl From<FreeForm> for Quantity {
    fn from(written: FreeForm) -> Self {
        Self(match written.value() {
            Value::String(text) => text,
            other => other.to_string(),
        })
    }
}

impl Quantity {
    /// Its size, if it is well formed and not negative.
    pub(crate) fn amount(&self) -> Option<f64> {
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.' || c == '+';
        let (number, suffix) = self.0.split_at(self.0.find(|c| !is_numeric(c)).unwrap_or(self.0.len()));
        let scale = |base: f64, first: i32, suffixes: &[&str]| {
            (first..).zip(suffixes).find(|(_, it)| **it == suffix).map(|(power, _)| base.powi(power))
        };
        let scale = scale(1000.0, -3, &["n", "u", "m", "", "k", "M", "G", "T", "P", "E"])
            .or_else(|| scale(1024.0, 1, &["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]))
            .or_else(|| Some(10_f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))?;
        Some(number.parse::<f64>().ok()? * scale)
    }
}

impl JsonSchema for Quantity {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    /// It has no type, as Kubernetes' integer-or-string would refuse `0.5`.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-preserve-unknown-fields": true,
            "minimum": 0,
            "pattern": r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$",
        })
    }
}

/// Lets a Pod run on a machine with a matching taint.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Toleration {
    /// The taint's key. Without one, `Exists` matches every taint.
    pub key: Option<String>,
    /// How the taint's value is matched. Defaults to `Equal`.
    pub operator: Option<TolerationOperator>,
    /// The value that `Equal` matches.
    pub value: Option<String>,
    /// The taint's effect. Defaults to any.
    pub effect: Option<TaintEffect>,
    /// How long the Pod stays once its machine gets a `NoExecute` taint. By default it stays for good.
    pub toleration_seconds: Option<u32>,
}

/// How a taint's value is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    /// It is `value`.
    Equal,
    /// It may be anything.
    Exists,
}

/// What a taint does to Pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    /// They are not placed there.
    NoSchedule,
    /// They are placed elsewhere if they can be.
    PreferNoSchedule,
    /// They are evicted too.
    NoExecute,
}
