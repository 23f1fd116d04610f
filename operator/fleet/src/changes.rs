//! A scope that is limited to the files that have changed.

use agentflow_crds::flow::Root;
use agentflow_link::fleet::Survey;

use crate::Fleet;

impl Fleet {
    /// The roots whose files a worker must list, as they are not limited to what has changed.
    pub fn unlimited_roots(&self) -> Vec<Root> {
        self.mission.roots.iter().filter(|it| it.path.is_some() && it.changed.is_none()).cloned().collect()
    }

    /// The `survey` of those roots, and what has changed in the others.
    pub fn with_changes(&self, mut survey: Survey) -> Survey {
        if let Some(changes) = &self.changes {
            // Only a worker's own listing says which files were empty.
            survey.empty = None;
            survey.files.extend(changes.files().map(|file| file.path.clone()));
            survey.files.sort();
            survey.files.dedup();
            survey
                .unreadable
                .extend(changes.skipped().into_iter().map(|(it, why)| (it.clone(), why.clone())));
        }
        survey
    }

    /// Whether all of the scope is limited to changed files, and there are none.
    pub fn has_nothing_to_review(&self) -> bool {
        self.changes.as_ref().is_some_and(|changes| changes.is_empty())
            && self.mission.roots.iter().all(|root| root.changed.is_some())
    }

    /// What agents are told of the root at `index`, if it is limited.
    pub(crate) fn limit_line(&self, index: usize) -> Option<String> {
        let list = self.changes.as_ref()?.lists.get(&index.to_string()).filter(|list| !list.whole)?;
        let (count, base) = (list.files.len(), &list.base);
        Some(format!(
            "  Review only the files that have changed since commit {base} ({count}). The rest is context.\n"
        ))
    }
}
