//! `validate`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::exit::Ended;
use crate::inputs::Given;
use crate::manifests::load_with;
use crate::terminal::stdout;
use crate::view::plural;

pub(crate) fn validate(paths: &[PathBuf], given: &Given) -> Result<Ended> {
    let mut out = stdout();
    for manifest in load_with(paths, given)? {
        manifest.warn();
        let size = manifest.graph.map(|graph| match graph.mission() {
            Some(mission) => format!(
                " ({}, {})",
                plural(mission.agents.len(), "agent"),
                plural(mission.goals.len(), "goal")
            ),
            None if graph.late_groups().next().is_some() => " (its nodes depend on what has changed)".into(),
            None if graph.listers().next().is_some() => " (its nodes depend on what it finds)".into(),
            None => format!(" ({})", plural(graph.size(), "node")),
        });
        writeln!(out, "{}: {} is valid{}", manifest.place, manifest.object.key(), size.unwrap_or_default())?;
    }
    out.flush()?;
    Ok(Ended::Well)
}
