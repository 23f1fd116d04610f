//! What work may leave behind: processes, files in the store, and objects in a cluster.

use std::collections::BTreeSet;

use super::processes::{self, Role};
use crate::support::{Lab, eventually};

/// Other tests may have left something in a cluster, so only what is new counts.
pub(super) struct Inventory(BTreeSet<String>);

impl Inventory {
    pub(super) fn of(lab: &Lab) -> Self {
        let mut find = lab.program("find");
        find.current_dir(lab.store_dir()).args("( -mindepth 2 ! -path ./host/* )".split(' '));
        let files = find.output().map(|found| String::from_utf8(found.stdout).unwrap()).unwrap_or_default();
        let kinds = "get pipelines,agentiflows,units,pods,secrets -o name";
        let objects = if lab.tenant.is_some() { lab.kubectl(kinds) } else { String::new() };
        let workers = processes::all(lab).into_iter().filter(|it| it.role > Role::Hub);
        let workers = workers.map(|it| format!("{:?} {} of {:?}", it.role, it.pid, it.run));
        Self(files.lines().chain(objects.lines()).map(String::from).chain(workers).collect())
    }

    #[track_caller]
    pub(super) fn await_nothing_new(&self, lab: &Lab) {
        let mut new = Shown(Vec::new());
        eventually("everything to be removed", || {
            new.0 = Self::of(lab).0.difference(&self.0).cloned().collect();
            new.0.is_empty()
        });
    }
}

/// Tells a failing test what was left.
struct Shown(Vec<String>);

impl Drop for Shown {
    fn drop(&mut self) {
        self.0.iter().for_each(|left| eprintln!("left: {left}"));
    }
}
