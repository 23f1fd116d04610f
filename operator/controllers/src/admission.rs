//! Whether an object can run. `validate` and the controller both ask here, so they give the same answer.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use agentflow_agents::{Context, Gateway, Launch};
use agentflow_crds::flow::{Catalog, Mission};
use agentflow_crds::{Agent, Budgets, FieldPath, PipelineSpec, Problem, Resource, Task};
use agentflow_gateway::{Caps, Origins, Route, access, enforceable, model_called, sample_route};
use agentflow_plan::{Graph, NodeIx};

/// A field of a node, and what is wrong with it.
type Fault = (Option<&'static str>, String);

/// The graph of an object that runs, or everything that is wrong with it.
/// What a pool names and `catalog` lacks is not looked at here, and must be there before the graph is run.
pub fn graph_of(object: &Resource, catalog: &Catalog) -> Result<Arc<Graph>, Vec<Problem>> {
    let served = crate::unattended::with_a_repository(object);
    let object = served.as_ref().unwrap_or(object);
    let (built, mut problems) = if let Resource::Agentiflow(flow) = object {
        let (mission, problems) = Mission::draft(&flow.spec, catalog);
        (Graph::of_mission(object.name(), mission), problems)
    } else {
        let lacks_prompt = matches!(object, Resource::Unit(unit) if unit.spec.prompt.is_none());
        let problem = lacks_prompt.then(|| FieldPath::node(0).key("prompt").problem("is required"));
        let spec = object.work().unwrap_or_default().into_owned();
        let (workflows, _) = catalog.callees(&spec);
        (Graph::calling(object.name(), spec, &workflows), Vec::from_iter(problem))
    };
    match &built {
        Ok(graph) => problems.extend(in_parts(graph, |part| unusable_models(graph.spec(), part))),
        Err(found) => problems.extend_from_slice(found),
    }
    problems.extend(built.iter().flat_map(|graph| crate::machines::problems(graph)));
    problems.extend(built.iter().flat_map(|graph| crate::posting::shared_secrets(graph)));
    problems.extend(built.iter().flat_map(|graph| crate::unattended::problems(object, graph)));
    problems.extend(built.iter().flat_map(|graph| in_parts(graph, |part| part.spec().circular_schemas())));
    if problems.is_empty() { built } else { Err(distinct(problems)) }
}

/// What `check` finds in a Pipeline's graph and those that it calls, or in each agent and workflow of an Agentiflow.
pub fn in_parts(graph: &Graph, check: impl Fn(&Graph) -> Vec<Problem>) -> Vec<Problem> {
    let own = if graph.mission().is_none() { check(graph) } else { Vec::new() };
    let of_parts =
        graph.parts().iter().flat_map(|part| check(&part.graph).into_iter().map(|it| graph.blame(part, it)));
    distinct(own.into_iter().chain(of_parts).collect())
}

fn distinct(mut problems: Vec<Problem>) -> Vec<Problem> {
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert(problem.clone()));
    problems
}

/// The budgets that hold for the nodes of `part` in a run of `whole`.
pub fn budgets_within(whole: &PipelineSpec, part: &Graph) -> Budgets {
    let mut budgets = Budgets::of(part.spec());
    budgets.run = whole.budget.clone().unwrap_or_default();
    budgets
}

fn unusable_models(whole: &PipelineSpec, part: &Graph) -> Vec<Problem> {
    let budgets = budgets_within(whole, part);
    model_problems(part, |node, task| {
        let route = sample_route(task).map_err(|error| fault(&error))?;
        let caps = Caps::of(&budgets, &part.declared(node).id, task.agent);
        enforceable(whole, task, &route, &caps).map_err(|error| fault(&error))?;
        let launch = (task.agent != Agent::Builtin).then(|| sample_launch(whole, task)).transpose();
        launch.map(drop).map_err(|error| (error.field(), error.to_string()))
    })
}

/// The nodes and agents that name a provider outside `origins`.
pub fn forbidden_providers(graph: &Graph, origins: &Origins) -> Vec<Problem> {
    in_parts(graph, |part| {
        model_problems(part, |_, task| {
            // Without one, a node may well be meant to use its own login.
            let route = task.provider.as_ref().and_then(|_| sample_route(task).ok()).unwrap_or(Route::None);
            origins.allow(task, route).map(drop).map_err(|error| fault(&error))
        })
    })
}

fn fault(error: &agentflow_gateway::Error) -> Fault {
    (Some(error.field()), error.to_string())
}

/// Each fault once for each entry of `nodes`.
pub(crate) fn model_problems(
    graph: &Graph,
    check: impl Fn(NodeIx, &Task) -> Result<(), Fault>,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    for position in (0..graph.declarations().len()).take_while(|_| graph.calls_models()) {
        let tasks = graph.distinct_nodes(position).map(|node| (node, graph.task(node)));
        let faults =
            tasks.filter(|(_, task)| task.needs_model()).filter_map(|(node, task)| check(node, &task).err());
        let (path, mut seen) = (FieldPath::node(position), HashSet::new());
        for (field, message) in faults.filter(|fault| seen.insert(fault.clone())) {
            problems.push(field.map_or(path.clone(), |field| path.key(field)).problem(message));
        }
    }
    problems
}

/// How a task's program is launched when every key that it could use is set.
pub fn sample_launch(spec: &PipelineSpec, task: &Task) -> Result<Launch, agentflow_agents::Error> {
    let route = sample_route(task).unwrap_or(Route::None);
    let model = if matches!(route, Route::Gateway(_)) { model_called(task) } else { task.model.as_deref() };
    let access = route.dialect().map(|dialect| access(spec, task.agent, model, dialect));
    agentflow_agents::launch(&Context {
        task: &Task { model: model.map(Into::into), ..task.clone() },
        gateway: access.as_ref().map(|access| Gateway {
            origin: "http://<gateway>",
            token: "<token>",
            access,
        }),
        trusted: spec.trusts_workspace(),
        confined: false,
        fleet: None,
        session: None,
        env: &|name| task.env.get(name).cloned(),
        declared: &task.env.keys().map(String::as_str).collect::<Vec<_>>(),
        dir: Path::new("<cwd>"),
        runtime_dir: Path::new("<runtime>"),
        prompt_file: Path::new("<prompt>"),
    })
}
