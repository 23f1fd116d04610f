//! How the hub asks a worker which files have changed, or are there.

use agentflow_crds::flow::Root;
use serde::{Deserialize, Serialize};

/// All that one run wants compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The working directory, relative to the worker's.
    pub dir: String,
    /// Whether edits that are not committed count, as they do in a directory that the run did not check out.
    pub counts_edits: bool,
    /// One for each list.
    pub queries: Vec<Query>,
    /// The files that have open findings from earlier runs.
    pub watched: Vec<String>,
}

/// Asks for one list of changed files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    /// The list's key in the answer.
    pub key: String,
    /// The field that asks, for messages.
    pub field: String,
    /// Which files count.
    pub root: Root,
    /// The first that the repository has is compared. Without one, every file counts.
    pub baselines: Vec<Baseline>,
    /// More files are an error.
    pub limit: u32,
    /// Whether binary files are skipped.
    pub wants_text: bool,
}

/// Asks for the files that match patterns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Glob {
    /// The working directory, relative to the worker's.
    pub dir: String,
    /// As in a `.gitignore`.
    pub patterns: Vec<String>,
    /// Listing stops one file past this.
    pub limit: u32,
}

/// What files can be compared with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// This very commit. A force push may have taken it away.
    Commit(String),
    /// The merge base with this branch of the remote, or else as [`Named`](Self::Named).
    Branch(String),
    /// The merge base with whatever has this name. It is an error if nothing has.
    Named(String),
}
