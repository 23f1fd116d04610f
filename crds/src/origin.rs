//! Why a run began, and what it is about. This is a stored format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::Display;

/// Why a run began, and what it is about. Every text here may be a stranger's.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Origin {
    /// What started it.
    pub cause: Cause,
    /// The path of the workspace's repository on its host, such as `acme/ledger`.
    pub repository: Option<String>,
    /// The branch that was pushed, polled or named, or the one that a pull request comes from.
    pub branch: Option<String>,
    /// The commit to check out, if the trigger knew it. The run's state has the one that was checked out.
    pub commit: Option<String>,
    /// The branch that a pull request goes into, or the commit that a pushed branch had before.
    pub base: Option<String>,
    /// The pull request or merge request.
    pub pull_request: Option<PullRequest>,
    /// The commit of the last run in the same lane that completed, as of this run's start.
    pub last_commit: Option<String>,
    /// Whether it was asked to take nothing from the cache.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_cache: bool,
}

/// What starts a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    /// Applying or editing an object without a trigger, or `rerun`.
    #[default]
    Request,
    /// A tick of `trigger.schedule`.
    Schedule,
    /// A ref that `trigger.git` saw move.
    Git,
    /// A webhook for a push.
    Push,
    /// A webhook for a pull request.
    PullRequest,
}

/// A pull request or merge request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PullRequest {
    /// Its number in the repository.
    pub number: u64,
    /// Its title.
    pub title: String,
    /// Whether it comes from another repository.
    pub fork: bool,
}

/// The runs of one object that follow each other: those of one repository's branch, or of one pull request.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Lane {
    /// As in [`Origin`].
    pub repository: Option<String>,
    /// `None` for a pull request, and for a default branch whose name is not known.
    pub branch: Option<String>,
    /// The pull request's number.
    pub pull_request: Option<u64>,
}

impl Origin {
    /// The lane that the run belongs to.
    pub fn lane(&self) -> Lane {
        let pull_request = self.pull_request.as_ref().map(|it| it.number);
        let branch = self.branch.clone().filter(|_| pull_request.is_none());
        Lane { repository: self.repository.clone(), branch, pull_request }
    }
}

impl std::fmt::Display for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.repository.as_deref().unwrap_or_default())?;
        match (self.pull_request, &self.branch) {
            (Some(number), _) => write!(f, "#{number}"),
            (None, Some(branch)) => write!(f, "@{branch}"),
            (None, None) => Ok(()),
        }
    }
}
