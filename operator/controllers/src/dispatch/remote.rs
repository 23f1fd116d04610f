//! What a launch on another machine needs beyond the usual.

use agentflow_crds::Task;
use agentflow_hub::{Environment, Prompt};
use agentflow_link::{AttemptId, Remote, SCRATCHBOARD_FILE};

use super::Dispatcher;

impl Dispatcher {
    /// Where a prompt says that artifacts are. For another machine it is a stand-in, which no script has to quote.
    pub(super) fn files_dir_of(&self, task: &Task) -> String {
        if task.target.is_remote() {
            format!("/agentflow-artifacts-{}", self.run().id.owner)
        } else {
            self.files_dir.clone()
        }
    }

    pub(super) fn remote(
        &self,
        (id, task): (&AttemptId, &Task),
        prompt: Option<&Prompt>,
        environment: &Environment,
    ) -> Option<Remote> {
        let named = prompt.into_iter().flat_map(|prompt| &prompt.artifacts);
        task.target.is_remote().then(|| Remote {
            files_dir: self.files_dir_of(task),
            files: (named.map(|&(node, artifact)| self.run().artifact_path(node, artifact)))
                .chain(task.scratchboard.then(|| SCRATCHBOARD_FILE.into()))
                .chain((!task.start_from.is_empty()).then(|| id.starting_patch()))
                .collect(),
            secret: environment.target_secret(task),
            prefix: String::new(),
        })
    }
}
