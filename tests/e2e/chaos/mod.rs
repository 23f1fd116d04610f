//! Faults with real processes. Each scenario is written once; `cluster::chaos` runs it on Kubernetes.
//!
//! `CHAOS_KILLS`, `CHAOS_RUNS` and `CHAOS_SEED` choose a longer or another form, and `--nocapture` shows the figures.

pub(crate) mod clock;
pub(crate) mod disk;
mod jobs;
pub(crate) mod kills;
mod leftovers;
mod model;
mod processes;
pub(crate) mod restart;
pub(crate) mod soak;

use std::path::PathBuf;

use serde_json::Value;

use crate::support::Lab;

/// Where the operator sees its volume.
pub(crate) const OPERATOR_STORE: &str = "/var/lib/agentflow";

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

impl Lab {
    /// The file store, or the operator's volume.
    fn store_dir(&self) -> PathBuf {
        if self.tenant.is_some() { crate::cluster::state_dir() } else { self.home() }
    }

    /// The command line that applies these objects.
    fn applying(&self, name: &str, objects: &[Value]) -> String {
        let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
        self.write(&format!("{name}.yaml"), documents.join("\n---\n"));
        format!("apply -f {name}.yaml")
    }
}
