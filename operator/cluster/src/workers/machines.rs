//! The AWS machines of a worker whose Pod has gone without a word.
//!
//! A Pod that is told to end removes its machines itself. For any other, the journal says where they may be, and
//! their names say whose they are. Only a Pod of the tenant's has the credentials to remove them.

use std::collections::BTreeSet;

use agentflow_aws::scripts::ABANDONED_MINUTES;
use agentflow_aws::{Names, Plan, SECRET_KEYS, Site};
use agentflow_controllers::Order;
use agentflow_crds::{FieldPath, Problem};
use agentflow_plan::Graph;
use serde_json::{Value, json};

use super::PodLauncher;
use super::executors::all_tasks;
use super::manifest::{Errand, errand_pod, literal};

/// Leaves time to save an image, and to wait until a security group is let go.
const GRACE_SECONDS: u32 = 25 * 60;

/// Lets a Pod that may have machines outlast its deletion.
pub(super) fn allow_for_machines(pod: &mut Value, graph: &Graph) {
    if all_tasks(graph).any(|task| Plan::of(&task.target).is_some()) {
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

/// Each with the Secret that reaches it.
fn sites(order: &Order) -> BTreeSet<(Site, Option<String>)> {
    let (graph, state) = (&order.run.graph, order.run.state());
    let launched =
        graph.nodes().filter(|node| state.progress.attempts(*node) > 0).map(|node| graph.task(node));
    launched
        .filter_map(|task| Some((Plan::of(&task.target)?.site(), task.target.secret().cloned())))
        .collect()
}

impl PodLauncher {
    /// Returns `cause`, with what could not be removed.
    pub(super) async fn remove_machines(&self, order: &Order, mut cause: String) -> String {
        // One that has never dialled has made nothing.
        if order.node.is_some() || order.may_start() || order.run.state().ended.is_some() {
            return cause;
        }
        for (site, secret) in sites(order) {
            let prefix = format!("--prefix={}", Names::prefix(&order.worker.to_string()));
            let command =
                ["agentflow", "pod", "sweep", &prefix, &literal(&format!("--site={}", json!(site)))];
            let variable = |name, key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": name, "key": key, "optional": true}}});
            let env: Vec<_> =
                secret.iter().flat_map(|name| SECRET_KEYS.map(|key| variable(name, key))).collect();
            let container = json!({"name": "worker", "command": command, "env": env});
            let workers = order.run.graph.spec().workers.clone().map(|it| it.pod);
            let errand = Errand { name: "aws", component: "sweeper", workers, container, volume: None };
            let mut pod = errand_pod(&self.0.settings, &order.owner, &self.0.asker, errand);
            allow_for_machines(&mut pod, &order.run.graph);
            if let Err(why) = self.run_errand(&order.owner, &pod, ("remove them", "was to remove them")).await
            {
                cause = format!(
                    "{cause}; its machines in {} end themselves after {ABANDONED_MINUTES} minutes, since {why}",
                    site.region
                );
            }
        }
        cause
    }
}
