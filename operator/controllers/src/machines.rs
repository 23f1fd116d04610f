//! Rented machines: whether a graph's can be made, and whether a run's have ended.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use agentflow_aws::Plan;
use agentflow_crds::{FieldPath, Problem, Task};
use agentflow_hub::{Ending, Record, Run, Writer};
use agentflow_plan::Graph;

use crate::reconcile::Reconciler;
use crate::{Launcher, Store, briefly, in_parts};

/// The first node that names a `shared` machine.
struct Sharer {
    id: String,
    plan: Plan,
    secret: Option<String>,
}

type Fault = (String, String);

/// What AWS or a worker would refuse. A stored run is not held to this, so that it still opens.
pub(crate) fn problems(graph: &Graph) -> Vec<Problem> {
    let sharers = RefCell::new(HashMap::new());
    in_parts(graph, |part| {
        let nodes =
            (0..part.declarations().len()).flat_map(|at| part.distinct_nodes(at).map(move |it| (at, it)));
        let mut problems = Vec::new();
        for (position, node) in nodes {
            let task = part.task(node);
            let Some(plan) = Plan::of(&task.target) else { continue };
            let own = if let Plan::Ecs(it) = &plan { it.faults() } else { Vec::new() };
            let shared = disagreement(&mut sharers.borrow_mut(), &part.id(node), &task, &plan);
            let faults = own.into_iter().map(|(field, why)| (field.into(), why)).chain(shared);
            problems.extend(
                faults.map(|(field, why)| FieldPath::node(position).key("target").key(&field).problem(why)),
            );
        }
        problems
    })
}

fn disagreement(sharers: &mut HashMap<String, Sharer>, id: &str, task: &Task, plan: &Plan) -> Option<Fault> {
    let (name, secret) = (task.target.shared()?, task.target.secret());
    let first = || Sharer { id: id.into(), plan: plan.clone(), secret: secret.cloned() };
    let first = sharers.entry(name.clone()).or_insert_with(first);
    let is_other_account = first.secret.as_ref().zip(secret).is_some_and(|(one, other)| one != other);
    let field = plan.difference(&first.plan).or_else(|| is_other_account.then(|| "secretRef".into()))?;
    Some((field, format!("differs from that of `{}`, which also shares `{name}`", first.id)))
}

impl<S: Store, L: Launcher> Reconciler<S, L> {
    /// Holds the status of an ended run back until its machines are gone, or it can say why they are not.
    pub(crate) async fn await_machines(&self, run: &Arc<Run>) -> io::Result<()> {
        let said =
            run.state().ended.as_ref().and_then(|(ending, _)| ending.message.clone()).unwrap_or_default();
        if self.status.current().phase.is_terminal() || said.starts_with(Ending::UNENDED) {
            return Ok(());
        }
        let mut objects = self.objects.clone();
        let fault = tokio::select! {
            biased;
            fault = self.shared.launcher.unended(&run.id) => fault,
            // The launcher goes on without the object.
            _ = objects.wait_for(|object| object.meta().deletion_timestamp.is_some()) => None,
        };
        let (Some(fault), run) = (fault.filter(|it| !said.contains(it)), run.clone()) else { return Ok(()) };
        briefly(move || {
            let mut writer = Writer::new(run)?;
            writer.record(Record::Unended { fault }, agentflow_hub::machine::now())?;
            writer.commit().map(drop)
        })
        .await
    }
}
