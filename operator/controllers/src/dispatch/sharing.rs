//! Tells workers when no more nodes will come to a `shared` machine.

use agentflow_crds::{Agent, Task};
use agentflow_link::ToWorker;
use agentflow_plan::{NodeIx, NodeStatus};

use super::Dispatcher;

impl Dispatcher {
    pub(super) fn note_sharing(&mut self, node: NodeIx, task: &Task) {
        // A lead may dispatch anything, so an Agentiflow keeps its machines to its end.
        if let Some(name) = task.target.shared().filter(|_| self.run().graph.mission().is_none()) {
            self.sharing.entry(name.clone()).or_insert(node);
        }
    }

    /// Takes on the machines that a worker has from before its connection.
    pub(super) fn recall_sharing(&mut self, names: Vec<String>) {
        let Some(any) = self.run().graph.node(0).filter(|_| self.run().graph.mission().is_none()) else {
            return;
        };
        self.sharing.extend(names.into_iter().map(|name| (name, any)));
    }

    pub(super) fn release_machines(&mut self) {
        // The nodes of later rounds are not in the graph yet.
        if self.run().state().rounds.as_ref().is_some_and(|rounds| !rounds.is_in_last()) {
            return;
        }
        for (name, witness) in std::mem::take(&mut self.sharing) {
            // The last node holds longest, so that this seldom looks at more than one.
            let earlier =
                (0..self.run().graph.size() as usize).rev().filter_map(|it| self.run().graph.node(it));
            let witness = [witness].into_iter().chain(earlier).find(|node| self.may_come(*node, &name));
            match witness {
                Some(witness) => _ = self.sharing.insert(name, witness),
                None => self
                    .outbox
                    .extend(self.links.keys().map(|it| (*it, ToWorker::Release(name.clone()).into()))),
            }
        }
    }

    /// Whether `node` may yet lead to a launch on the machine `name`.
    fn may_come(&self, node: NodeIx, name: &String) -> bool {
        let status = self.run().state().progress.status(node);
        if status.phase().is_terminal() {
            return false;
        }
        let task = self.run().graph.task(node);
        let starts_others =
            task.agent == Agent::Pipeline || task.schedule.is_some() || !task.on_failure_restart.is_empty();
        starts_others
            || task.target.shared() == Some(name) && (status != NodeStatus::Running || task.retries > 0)
    }
}
