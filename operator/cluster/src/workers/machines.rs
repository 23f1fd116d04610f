//! What a worker's Pod needs for AWS machines, and the Pod that removes those which it has left.
//!
//! The journal says where they may be, and their names say whose they are. Only a Pod of the tenant's has the
//! credentials to remove them.

use std::collections::BTreeSet;
use std::sync::Arc;

use agentflow_aws::{Names, Plan, SECRET_KEYS, Site};
use agentflow_crds::{FieldPath, Problem, Task};
use agentflow_plan::Graph;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::PodLauncher;
use super::debts::Debt;
use super::executors::all_tasks;
use super::manifest::{Errand, errand_pod, literal};
use crate::api;

/// Leaves time to save an image, and to wait until a security group is let go.
pub(super) const GRACE_SECONDS: u32 = 25 * 60;

/// A site, with the Secret that reaches it.
pub(super) type Place = (Site, Option<String>);

pub(super) fn places(tasks: impl Iterator<Item = Arc<Task>>) -> BTreeSet<Place> {
    tasks.filter_map(|task| Some((Plan::of(&task.target)?.site(), task.target.secret().cloned()))).collect()
}

/// Lets a Pod that may have machines outlast its deletion.
pub(super) fn allow_for_machines(pod: &mut Value, graph: &Graph) {
    if !places(all_tasks(graph)).is_empty() {
        pod["spec"]["terminationGracePeriodSeconds"] = GRACE_SECONDS.into();
    }
}

/// A machine belongs to one worker.
pub(super) fn refusal(graph: &Graph) -> Option<Problem> {
    let has_several = graph.spec().workers.as_ref().is_some_and(|it| it.replicas > Some(1));
    let path = || FieldPath::default().key("workers").key("replicas");
    (has_several && all_tasks(graph).any(|task| task.target.shared().is_some()))
        .then(|| path().problem("must be 1 where a target is `shared`"))
}

impl PodLauncher {
    /// Has a Pod remove a worker's machines at one place. That Pod has no owner, since the object may be gone.
    ///
    /// Returns what it has said of an image that it could not save.
    pub(super) async fn sweep(&self, debt: &Debt, (site, secret): &Place) -> Result<Option<String>, String> {
        let account = debt.workers.as_ref().and_then(|it| it.service_account_name.as_ref());
        if let Some(name) = account.filter(|name| !self.allows_account(name)) {
            return Err(format!("the chart no longer allows the service account `{name}`"));
        }
        // Without it the service account's role would be used, and would find nothing in another AWS account.
        if let Some(name) = secret {
            let secrets = api::of_type::<Secret>(&self.0.client, Some(&debt.owner.namespace));
            secrets.get(name).await.map_err(|error| api::explain(&error))?;
        }
        let prefix = format!("--prefix={}", Names::prefix(&debt.worker));
        let command = ["agentflow", "pod", "sweep", &prefix, &literal(&format!("--site={}", json!(site)))];
        let variable = |name, key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": name, "key": key, "optional": true}}});
        let env: Vec<_> = secret.iter().flat_map(|name| SECRET_KEYS.map(|key| variable(name, key))).collect();
        let container = json!({"name": "worker", "command": command, "env": env});
        let errand = Errand {
            name: "aws",
            component: "sweeper",
            workers: debt.workers.clone(),
            container,
            volume: None,
        };
        let mut pod = errand_pod(&self.0.settings, (&debt.owner.name, &debt.uid), &self.0.asker, errand);
        pod["spec"]["terminationGracePeriodSeconds"] = GRACE_SECONDS.into();
        let said =
            self.run_errand(&debt.owner.namespace, &pod, ("remove them", "was to remove them")).await?;
        Ok(said.strip_prefix(crate::pod::MACHINES_REPORT).map(Into::into))
    }
}
