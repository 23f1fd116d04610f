//! The workflows of a pool.

use std::collections::HashSet;
use std::sync::Arc;

use super::pool::OTHER_TARGET;
use crate::check::{Report, messages};
use crate::flow::catalog::ALL;
use crate::flow::{Catalog, Mission};
use crate::{Agent, FieldPath, PipelineSpec, Problem, Settings, Target, Templated};

pub(super) fn resolve(mission: &mut Mission, catalog: &Catalog, report: &mut Report) {
    let (listed, mut seen) = (mission.spec.workflow_names().to_vec(), HashSet::new());
    report.key("pool").each("workflows", &listed, |name, report| report.unique(name, &mut seen));
    for (name, workflow) in
        catalog.workflows.iter().filter(|(name, _)| seen.contains(ALL) || listed.contains(name))
    {
        let place = mission.spec.place_of_workflow(name);
        if mission.agents.contains_key(name) {
            report.adopt(vec![
                place.problem(format!("`{name}` names both a workflow and an agent of the pool")),
            ]);
            continue;
        }
        for price in workflow.pricing.iter().flatten() {
            let pricing = mission.spec.pricing.get_or_insert_default();
            if pricing.iter().all(|known| known.model != price.model) {
                pricing.push(price.clone());
            }
        }
        match mission.bind(workflow.clone()) {
            Ok(bound) => _ = mission.workflows.insert(name.clone(), bound),
            Err(problems) => {
                report.adopt(
                    problems.iter().map(|it| place.problem(format!("workflow `{name}`: {it}"))).collect(),
                );
            }
        }
    }
}

impl Mission {
    /// `workflow` with the flow's `target` on each node, or what it asks for that a flow cannot give.
    pub fn bind(&self, mut workflow: PipelineSpec) -> Result<PipelineSpec, Vec<Problem>> {
        let top = FieldPath::default();
        let mut problems: Vec<_> =
            workflow.frame_fields().map(|key| top.key(key).problem(messages::NOT_IN_TEMPLATE)).collect();
        let message =
            "cannot be set in an Agentiflow's workflow; put both in the pool, for the lead to start";
        problems.extend(workflow.calls().map(|(place, _)| place.problem(message)));
        if let Some(bound) = &self.spec.target {
            let mut clear = |path: FieldPath, settings: &mut Settings| {
                if settings.target.take().is_some_and(|own| !own.is_like(bound)) {
                    problems.push(path.key("target").problem(OTHER_TARGET));
                }
            };
            workflow.node_defaults.iter_mut().for_each(|settings| clear(top.key("nodeDefaults"), settings));
            for (agent, settings) in workflow.agent_defaults.iter_mut().flatten() {
                clear(top.key("agentDefaults").key(&agent.to_string()), settings);
            }
            for (index, node) in Arc::make_mut(&mut workflow.nodes).iter_mut().enumerate() {
                let settings = Arc::make_mut(&mut node.settings);
                clear(FieldPath::node(index), settings);
                let is_gate = settings.agent == Some(Templated::Value(Agent::Approval));
                settings.target = Some(bound.clone()).filter(|_| !is_gate);
            }
            if workflow.local_target_defaults.take().is_some_and(|own| !own.is_like(bound)) {
                problems.push(top.key("localTargetDefaults").problem(OTHER_TARGET));
            }
        }
        if problems.is_empty() { Ok(PipelineSpec { template: None, ..workflow }) } else { Err(problems) }
    }
}

impl Target {
    /// Whether the two are the same, be the default kind written or not.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let spelt_out =
            |it: &Self| Self { kind: Some(it.kind.unwrap_or_default()), inherit: None, ..it.clone() };
        spelt_out(self) == spelt_out(other)
    }
}
