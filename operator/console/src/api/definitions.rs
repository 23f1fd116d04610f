//! Reads, checks and applies manifests.

use std::io::{self, ErrorKind};

use agentflow_crds::{InputValues, Key};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::hidden::shown;
use super::operation::At;
use crate::Applied;
use crate::streaming::bad_input;

/// Gives an object's manifest. What may be a key, such as a value under `env`, reads `<hidden>`, and applying that keeps it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Definition {
    /// YAML.
    pub(crate) text: String,
}

pub(super) async fn read(at: &At<'_>, _: Read) -> io::Result<Definition> {
    Ok(Definition { text: agentflow_crds::manifest::to_yaml(&shown(at.object().await?)?)? })
}

/// Creates or updates the objects of a manifest. A new or edited Pipeline, Agentiflow or Unit starts a run.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// Resources or plain files, as YAML or JSON. Agents that it names must be in it, or in the store.
    pub text: String,
    /// The namespace of objects that name none, instead of the default.
    pub namespace: Option<String>,
    /// Values for `spec.inputs`.
    #[serde(default)]
    pub inputs: InputValues,
}

/// Checks a manifest as `apply` would, and changes nothing.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Validate(Submission);

/// What came of a [`Submission`].
#[derive(Debug, Default)]
pub struct Defined {
    /// Each with what applying did to it, if it was applied.
    pub objects: Vec<(Key, Option<Applied>)>,
    /// What does not keep them from being applied.
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Accepted {
    objects: Vec<Named>,
    warnings: Vec<String>,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct Named {
    /// Such as `pipelines` or `secrets`.
    kind: String,
    namespace: String,
    name: String,
    applied: Option<Applied>,
}

impl From<Defined> for Accepted {
    fn from(Defined { objects, warnings }: Defined) -> Self {
        let named = |(Key { kind, namespace, name }, applied)| Named {
            kind: kind.singular() + "s",
            namespace,
            name,
            applied,
        };
        Self { objects: objects.into_iter().map(named).collect(), warnings }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Validated {
    valid: bool,
    /// Each begins with `definition:LINE` where it has a line.
    problems: Vec<String>,
    #[serde(flatten)]
    accepted: Accepted,
}

async fn define(at: &At<'_>, submission: Submission, applies: bool) -> io::Result<Accepted> {
    let checked = submission.namespace.as_deref().map(agentflow_crds::check_namespace).transpose();
    checked.map_err(|why| bad_input(format!("namespace: {why}")))?;
    at.desk.define(submission, applies).await.map(Accepted::from)
}

pub(super) async fn apply(at: &At<'_>, submission: Submission) -> io::Result<Accepted> {
    define(at, submission, true).await
}

pub(super) async fn validate(at: &At<'_>, Validate(submission): Validate) -> io::Result<Validated> {
    match define(at, submission, false).await {
        Ok(accepted) => Ok(Validated { valid: true, problems: Vec::new(), accepted }),
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            // Several problems come under a line that counts them.
            let text = error.to_string();
            let list = text.split_once(" problems\n").filter(|(count, _)| count.parse::<usize>().is_ok());
            let problems =
                list.map_or_else(|| vec![text.clone()], |(_, list)| list.lines().map(String::from).collect());
            Ok(Validated { valid: false, problems, accepted: Defined::default().into() })
        }
        Err(error) => Err(error),
    }
}
