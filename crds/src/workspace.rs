//! The files that a run's nodes share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Problem;

/// The files that a run's nodes share. Without `git`, `configMapRef` or `claimName`, a fresh empty directory.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workspace {
    /// A repository to check out. A run keeps to the commit that it first gets.
    pub git: Option<GitSource>,
    /// A ConfigMap whose keys become the files of a fresh directory.
    pub config_map_ref: Option<ConfigMapName>,
    /// In a cluster: a persistent volume claim in the same namespace.
    pub claim_name: Option<String>,
    /// In a cluster: keeps nodes from writing to the workspace.
    pub read_only: Option<bool>,
    /// Whether agents load its hooks, settings, skills and instructions. Defaults to `untrusted` with `git`.
    pub trust: Option<Trust>,
}

impl Workspace {
    /// `trust`, or its default.
    pub(crate) fn is_trusted(&self) -> bool {
        self.trust.map_or(self.git.is_none(), |trust| trust == Trust::Trusted)
    }
}

/// Whether the files of a workspace may configure agents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// They may.
    Trusted,
    /// They are data and nothing else.
    Untrusted,
}

/// A git repository.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitSource {
    /// An HTTP(S), SSH, git or file URL, `user@host:path`, or an absolute path. Only `trigger.repositories` makes up for it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// A branch, a tag, a commit id or a full name such as `refs/pull/1/head`. Defaults to the remote's `HEAD`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// A Secret with `password` and perhaps `username`, or with `ssh-privatekey` and `known_hosts`.
    pub secret_ref: Option<SecretName>,
}

impl GitSource {
    /// What keeps these fields from being given to git. Paths start below `git`.
    pub fn check(&self) -> Vec<Problem> {
        crate::check::git(self)
    }
}

/// A Secret in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretName {
    /// Its name.
    pub name: String,
}

/// A ConfigMap in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapName {
    /// Its name.
    pub name: String,
}
