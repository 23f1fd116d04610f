//! What a run was created to execute, as its directory keeps it. This is a stored format.

use std::io;
use std::path::Path;
use std::sync::Arc;

use agentflow_crds::PipelineSpec;
use agentflow_crds::flow::{Mission, Workflows};
use agentflow_plan::Graph;

use crate::durable;
use crate::state::refusal;

const MISSION: &str = "mission.json";
const SPEC: &str = "spec.json";
/// The Pipelines that a Pipeline calls, as they were when its run began.
const WORKFLOWS: &str = "workflows.json";

pub(crate) enum Work {
    Pipeline(Box<PipelineSpec>, Workflows),
    Flow(Box<Mission>),
    Built(Arc<Graph>),
}

pub(crate) fn write(dir: &Path, graph: &Graph) -> io::Result<()> {
    match graph.mission() {
        Some(mission) => durable::write_json(&dir.join(MISSION), mission)?,
        None => durable::write_json(&dir.join(SPEC), graph.spec())?,
    }
    if graph.spec().calls().next().is_some() {
        durable::write_json(&dir.join(WORKFLOWS), &graph.workflows())?;
    }
    Ok(())
}

impl Work {
    pub(crate) fn read(dir: &Path) -> io::Result<Self> {
        if let Some(mission) = durable::read_json_if_there(&dir.join(MISSION))? {
            return Ok(Self::Flow(mission));
        }
        let spec: Box<PipelineSpec> = durable::read_json(&dir.join(SPEC))?;
        let workflows = spec.calls().next().map(|_| durable::read_json(&dir.join(WORKFLOWS))).transpose()?;
        Ok(Self::Pipeline(spec, workflows.unwrap_or_default()))
    }

    pub(crate) fn build(self, name: &str, dir: &Path) -> io::Result<Arc<Graph>> {
        let (built, file) = match self {
            Self::Built(graph) => return Ok(graph),
            Self::Flow(mission) => (Graph::of_mission(name, *mission), MISSION),
            Self::Pipeline(spec, workflows) => (Graph::calling(name, *spec, &workflows), SPEC),
        };
        let invalid = |why| io::Error::other(format!("{} is not valid: {why}", dir.join(file).display()));
        built.map_err(refusal).map_err(invalid)
    }
}
