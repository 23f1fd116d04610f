//! The files on which a cached result depends. Only a worker can read them.

use std::path::Path;

use agentflow_crds::Task;
use serde::{Deserialize, Serialize};

/// The files whose contents are part of a node's key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sources {
    /// The pipeline's directory, relative to the worker's. The rest is relative to it.
    pub dir: String,
    /// Paths and globs of what the node reads.
    pub files: Vec<String>,
    /// The skills that go before its prompt.
    pub skills: Vec<String>,
    /// What its success criteria look at. These count as the node left them.
    pub products: Vec<String>,
    /// Whether the commit that is checked out counts, as the base of a diff.
    pub head: bool,
}

impl Sources {
    /// Those of `task`, in a pipeline whose directory is `dir`.
    pub fn of(task: &Task, dir: String) -> Self {
        let replies = task.provider.as_ref().and_then(|provider| provider.file.as_ref());
        let replies = replies.filter(|_| task.agent.calls_model());
        let cwd = Path::new(task.target.cwd.as_deref().unwrap_or_default());
        let products = task.success_criteria.iter().filter_map(|criterion| criterion.path.as_ref());
        let products = products.filter(|_| !task.target.is_remote() && !task.use_worktree);
        Self {
            dir,
            head: task.use_worktree && task.cache_files.is_empty(),
            files: task.cache_files.iter().chain(replies).cloned().collect(),
            skills: task.skills.iter().filter(|_| task.agent.calls_model()).cloned().collect(),
            products: products.map(|path| cwd.join(path).display().to_string()).collect(),
        }
    }

    /// Whether there are none. Their digest is then empty.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.skills.is_empty() && self.products.is_empty() && !self.head
    }
}
