//! The graph of a Pipeline whose nodes run other Pipelines. Each call is grafted on when it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agentflow_crds::flow::Workflows;
use agentflow_crds::{FieldPath, InputValues, PipelineSpec, Problem};

use super::grafts::Pool;
use super::{Graph, NodeIx, Part};

impl Graph {
    /// As [`build`](Self::build), with the `workflows` that it calls. A call of one that is absent is not checked.
    pub fn calling(
        name: &str,
        mut spec: PipelineSpec,
        workflows: &Workflows,
    ) -> Result<Arc<Self>, Vec<Problem>> {
        let (mut places, mut problems) = (BTreeMap::new(), wrong_calls(&spec, workflows));
        for (place, call) in spec.calls() {
            if let Err(circle) = reach(&call.name, &place, workflows, &mut Vec::new(), &mut places) {
                problems.push(place.key("name").problem(format!("a pipeline cannot call itself: {circle}")));
            }
        }
        if places.is_empty() && problems.is_empty() && spec.rounds() == 1 {
            return Self::build(name, spec);
        }
        let mut parts = Vec::new();
        for (name, place) in places {
            let callee = &workflows[&name];
            problems.extend(wrong_calls(callee, workflows).iter().map(|it| blame(&name, &place, it)));
            match Self::build(&name, callee.clone()) {
                Ok(graph) => parts.push(Part { name, is_workflow: true, graph, place }),
                Err(found) => problems.extend(found.iter().map(|it| blame(&name, &place, it))),
            }
            let known: BTreeSet<_> = spec.pricing.iter().flatten().map(|price| price.model.clone()).collect();
            for price in callee.pricing.iter().flatten().filter(|price| !known.contains(&price.model)) {
                spec.pricing.get_or_insert_default().push(price.clone());
            }
        }
        Part::optimizer(&spec).map_or_else(|found| problems.extend(found), |part| parts.extend(part));
        let built = Self::build_with(name, spec, None, |graph| graph.take_on(Pool { mission: None, parts }));
        problems.extend(built.iter().flat_map(|graph| graph.unfit_for_rounds()));
        match built {
            Ok(graph) if problems.is_empty() => Ok(graph),
            built => Err(built.err().into_iter().flatten().chain(problems).collect()),
        }
    }

    /// What a Pipeline was built with. An Agentiflow's are in its mission.
    pub fn workflows(&self) -> Workflows {
        let called = self.parts().iter().filter(|part| part.is_workflow && self.mission().is_none());
        called.map(|part| (part.name.clone(), part.graph.spec.clone())).collect()
    }

    /// The graph that `node` runs with these inputs.
    pub fn callee(&self, node: NodeIx, inputs: &InputValues) -> Result<Arc<Self>, Vec<Problem>> {
        let name = self.declared(node).pipeline.as_ref().map_or("", |call| &call.name);
        let missing = || vec![FieldPath::default().key("pipeline").problem(format!("there is no `{name}`"))];
        self.parts()
            .iter()
            .find(|part| part.is_workflow && part.name == name)
            .ok_or_else(missing)?
            .bound(inputs)
    }

    /// A problem in the graph of one of its parts, as a problem of the object.
    pub fn blame(&self, part: &Part, problem: Problem) -> Problem {
        match self.mission() {
            Some(mission) => mission.blame(&part.name, part.is_workflow, problem),
            None if !part.is_workflow => super::rounds::blame_optimizer(problem),
            None => blame(&part.name, &part.place, &problem),
        }
    }
}

fn blame(callee: &str, place: &FieldPath, problem: &Problem) -> Problem {
    place.problem(format!("pipeline `{callee}`: {problem}"))
}

fn wrong_calls(spec: &PipelineSpec, workflows: &Workflows) -> Vec<Problem> {
    let calls = spec
        .calls()
        .filter_map(|(place, call)| Some((place, call.check_against(workflows.get(&call.name)?))));
    let placed = |(place, found): (FieldPath, Vec<Problem>)| {
        found.into_iter().map(move |problem| Problem { path: place.join(&problem.path), ..problem })
    };
    calls.flat_map(placed).collect()
}

/// Notes `place` for each workflow that is first reached from it. The error spells a circle of calls.
fn reach<'a>(
    name: &'a str,
    place: &FieldPath,
    workflows: &'a Workflows,
    way: &mut Vec<&'a str>,
    places: &mut BTreeMap<String, FieldPath>,
) -> Result<(), String> {
    if way.contains(&name) {
        return Err(format!("{} -> {name}", way.join(" -> ")));
    }
    let Some(callee) = workflows.get(name).filter(|_| !places.contains_key(name)) else { return Ok(()) };
    places.insert(name.into(), place.clone());
    way.push(name);
    callee.calls().try_for_each(|(_, call)| reach(&call.name, place, workflows, way, places))?;
    way.pop();
    Ok(())
}
