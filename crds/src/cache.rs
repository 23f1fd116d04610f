//! Which nodes' results may be reused.

use crate::check::{self, Report};
use crate::{Agent, Settings, Task, Tools};

impl Task {
    /// Whether it asks for the cache, and a result can stand in for running it.
    pub fn is_cached(&self) -> bool {
        self.cache == Some(true) && self.must_run().is_none()
    }

    /// Whether it is an agent that may edit the workspace.
    pub fn may_edit(&self) -> bool {
        self.agent.calls_model() && self.tools == Tools::ReadWrite
    }

    fn must_run(&self) -> Option<&'static str> {
        if self.files_findings() {
            Some("cannot go with `findings`, which only a node that runs can file")
        } else if self.schedule.is_some() {
            Some("cannot go with `schedule`, as each tick has to look afresh")
        } else if !self.agent.calls_model() && !matches!(self.agent, Agent::Shell | Agent::Python) {
            Some("is only for agents and for `shell` and `python` nodes")
        } else {
            None
        }
    }
}

/// Defaults may ask for the cache on behalf of the other nodes, so only what is in `own` is refused.
pub(crate) fn check(task: &Task, own: &Settings, report: &mut Report) {
    report
        .key("cache")
        .verdict(task.must_run().filter(|_| own.cache == Some(true)).map_or(Ok(()), |why| Err(why.into())));
    report
        .key("cacheFiles")
        .require(task.cache_files.is_empty() || task.cache.is_some(), "needs `cache: true`");
    check::globs("cacheFiles", Some(&task.cache_files), report);
}
