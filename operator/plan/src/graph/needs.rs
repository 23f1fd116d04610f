//! What a run of a graph needs from around it.

use std::collections::BTreeSet;

use agentflow_crds::{EnvSource, Key, Kind, Maker, TargetKind, Task};

use super::Graph;

impl Graph {
    /// The Secrets and ConfigMaps that the run reads, and whether a run can do without each.
    pub fn references(&self, namespace: &str) -> impl Iterator<Item = (Key, bool)> {
        let key = move |(kind, name): &(Kind, String)| Key {
            kind: *kind,
            namespace: namespace.into(),
            name: name.clone(),
        };
        self.references.iter().map(move |(named, optional)| (key(named), *optional))
    }

    /// Whether some node runs in the run's own workers, not in a Pod for itself.
    pub fn needs_workers(&self) -> bool {
        self.needs_workers
    }

    /// Whether some node's container or VM may be able to write the workspace.
    pub fn has_writing_guests(&self) -> bool {
        self.has_writing_guests
    }

    /// What the guests of an Agentiflow may mount or boot from. A pipeline has none, as its guests can take turns.
    pub fn foreseen_sources(&self) -> Vec<String> {
        self.mission().iter().flat_map(|_| &self.sources).cloned().collect()
    }

    /// Whether some node may call a model.
    pub fn calls_models(&self) -> bool {
        !self.key_variables.is_empty()
    }

    /// The variables that may hold a key with which an agent could get around the gateway.
    pub fn key_variables(&self) -> &BTreeSet<String> {
        &self.key_variables
    }

    pub(super) fn note_needs(&mut self, task: &Task) {
        if task.may_call_model() && !self.calls_models() {
            self.key_variables
                .extend(Maker::ALL.iter().flat_map(|it| it.key_variables).map(|&name| name.into()));
        }
        self.key_variables.extend(task.provider.as_ref().and_then(|provider| provider.api_key_env.clone()));
        self.needs_workers |= task.target.kind != Some(TargetKind::Pod) && !task.agent.needs_no_worker();
        self.has_writing_guests |= task.target.is_writing_guest();
        self.sources.extend(task.target.sources().cloned());
        self.references.extend(task.target.secret().map(|name| ((Kind::Secret, name.clone()), false)));
        for (kind, reference) in task.env_from.iter().filter_map(EnvSource::named) {
            *self.references.entry((kind, reference.name.clone())).or_insert(true) &=
                reference.optional == Some(true);
        }
    }
}
