//! Which nodes' results may be reused.

use crate::check::Report;
use crate::{Agent, Settings, Task, Tools};

impl Task {
    /// Whether it asks for the cache, and a result can stand in for running it.
    pub fn is_cached(&self) -> bool {
        self.cache == Some(true) && self.must_run().is_none()
    }

    /// Whether it is an agent that may edit the workspace.
    pub fn may_edit(&self) -> bool {
        self.agent.calls_model() && self.tools == Tools::ReadWrite && !self.use_worktree
    }

    fn must_run(&self) -> Option<&'static str> {
        if self.files_findings() {
            Some("cannot go with `findings`, which only a node that runs can file")
        } else if self.schedule.is_some() {
            Some("cannot go with `schedule`, as each tick has to look afresh")
        } else if !self.agent.calls_model() && !matches!(self.agent, Agent::Shell | Agent::Python) {
            Some("is only for agents and for `shell` and `python` nodes")
        } else if self.target.is_remote()
            && !self.use_worktree
            && (self.may_edit() || !self.agent.calls_model())
        {
            Some(
                "on a remote target needs `useWorktree`, or an agent that only reads, as edits there cannot be seen",
            )
        } else {
            None
        }
    }
}

/// Defaults may ask for the cache on behalf of the other nodes, so only what the node itself has in `own` is refused.
pub(crate) fn check(task: &Task, own: &Settings, report: &mut Report) {
    report
        .key("cache")
        .verdict(task.must_run().filter(|_| own.cache == Some(true)).map_or(Ok(()), |why| Err(why.into())));
    report
        .key("cacheFiles")
        .require(task.cache_files.is_empty() || task.cache.is_some(), "needs `cache: true`");
    report.each("cacheFiles", &task.cache_files, |path, report| {
        report.not_blank(path);
        let is_below = !path.starts_with('/') && path.split('/').all(|part| part != "..");
        report.require(is_below, "must not start with `/`, or have `..` as a part");
        // A member's file may have any name.
        let is_written = own.cache_files.iter().flatten().all(|it| !it.contains("{{"));
        if let Some(Err(error)) = is_written.then(|| crate::trigger::glob(path)) {
            report.add(format!("is not a valid glob: {}", error.kind()));
        }
    });
}
