//! Shows an Agentiflow with its defaults filled in.

use std::io::{self, Write};
use std::path::Path;

use agentflow_crds::flow::{AssetClass, CoverageTarget, Goal, Mission, Root};
use agentflow_crds::{Key, Kind};
use agentflow_plan::{Graph, Part};
use serde::Serialize;

use super::node::{Inspected, aligned};
use crate::args::Detail;
use crate::terminal::printable;

#[derive(Serialize)]
pub(super) struct Pool<'a> {
    kind: Kind,
    name: String,
    concurrency: u32,
    lead: &'a str,
    profiles: Vec<&'a str>,
    roots: &'a [Root],
    goals: &'a [Goal],
    coverage: Option<&'a CoverageTarget>,
    /// Each kind that counts toward coverage, and from what depth.
    measured: Vec<String>,
    agents: Vec<Inspected>,
    workflows: Vec<&'a str>,
}

impl<'a> Pool<'a> {
    pub(super) fn of(key: Key, graph: &Graph, mission: &'a Mission, working_dir: &Path) -> Self {
        let most = mission.agents.get(&mission.lead).and_then(|lead| lead.settings.permission_mode);
        let agent = |part: &Part| {
            let agent = mission.agents.get(&part.name)?;
            let mode = most.unwrap_or_default().min(agent.settings.permission_mode.unwrap_or_default());
            let grants = agent.grants(part.name == mission.lead, mode, mission.has_messaging());
            let node = Inspected::of(&part.graph, part.graph.nodes().next()?, working_dir);
            Some(node.in_pool(
                grants.iter().map(ToString::to_string).collect(),
                agent.prompt.clone().unwrap_or_default(),
            ))
        };
        let measured =
            |kind: &AssetClass| Some(format!("{} at {}", kind.name, kind.ladder.get(kind.covered_from?)?));
        Self {
            kind: key.kind,
            name: key.name,
            concurrency: graph.spec().slots(),
            lead: &mission.lead,
            profiles: mission.profiles.iter().map(|profile| &*profile.id).collect(),
            roots: &mission.roots,
            goals: &mission.goals,
            coverage: mission.coverage.as_ref(),
            measured: mission.kinds.iter().filter_map(measured).collect(),
            agents: graph.parts().iter().filter_map(agent).collect(),
            workflows: mission.workflows.keys().map(String::as_str).collect(),
        }
    }

    pub(super) fn write(&self, detail: Detail, out: &mut impl Write) -> io::Result<()> {
        if detail == Detail::Json {
            serde_json::to_writer_pretty(&mut *out, self)?;
            return writeln!(out);
        }
        let root = |it: &Root| {
            let coordinates = [&it.path, &it.host, &it.url, &it.sha256, &it.resource_id];
            coordinates.into_iter().flatten().fold(it.kind.clone(), |line, value| format!("{line} {value}"))
        };
        let goal = |it: &Goal| {
            format!(
                "{}{}: {}",
                it.id,
                if it.required == Some(false) { " (optional)" } else { "" },
                it.objective.trim()
            )
        };
        let coverage =
            self.coverage.map(|it| format!("{:.0}% of {}", it.reach * 100.0, self.measured.join(", ")));
        let fields = [
            ("lead", self.lead.into()),
            ("profiles", self.profiles.join(", ")),
            ("scope", self.roots.iter().map(root).collect::<Vec<_>>().join("\n")),
            ("goals", self.goals.iter().map(goal).collect::<Vec<_>>().join("\n")),
            ("coverage", coverage.unwrap_or_default()),
            ("workflows", self.workflows.join(", ")),
        ];
        writeln!(
            out,
            "agentiflow/{}: {} units at a time\n{}",
            self.name,
            self.concurrency,
            printable(&aligned(&fields))
        )?;
        self.agents.iter().try_for_each(|agent| writeln!(out, "\n{}", printable(&agent.text())))
    }
}
