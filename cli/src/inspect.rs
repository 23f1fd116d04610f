//! Shows an expanded graph and its launches. Variables appear by name only, as their values may be secret.

mod aws;
mod diagram;
mod flow;
mod guest;
mod machine;
mod node;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use agentflow_crds::Key;
use agentflow_plan::{Graph, Role};
use anyhow::Result;
use serde::Serialize;
use serde::ser::{SerializeMap, SerializeSeq};

use self::node::Inspected;
use crate::args::Detail;
use crate::exit::{Ended, refuse};
use crate::inputs::Given;
use crate::terminal::{printable, stdout};
use crate::verbs::budget::caps_of;
use crate::view::plural;
use crate::{local, manifests};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Form {
    #[default]
    #[value(alias = "text")]
    Summary,
    Json,
    /// A Mermaid flowchart
    Mermaid,
    /// A graph for Graphviz
    Dot,
}

/// Serialises node by node, as there may be a million.
struct Inspection<'a> {
    key: Key,
    graph: &'a Arc<Graph>,
    working_dir: &'a Path,
}

impl Inspection<'_> {
    fn nodes(&self) -> impl Iterator<Item = Inspected> {
        let shown = self.graph.nodes().filter(|node| self.graph.role(*node) != Role::Lister);
        shown.map(|node| Inspected::of(self.graph, node, self.working_dir))
    }
}

impl Serialize for Inspection<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Nodes<'a>(&'a Inspection<'a>);
        impl Serialize for Nodes<'_> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut list = serializer.serialize_seq(None)?;
                self.0.nodes().try_for_each(|node| list.serialize_element(&node))?;
                list.end()
            }
        }
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", &self.key.kind)?;
        map.serialize_entry("name", &self.key.name)?;
        map.serialize_entry("concurrency", &self.graph.spec().slots())?;
        map.serialize_entry("budget", &self.graph.spec().budget)?;
        map.serialize_entry("nodes", &Nodes(self))?;
        map.end()
    }
}

pub(crate) fn inspect(path: &Path, given: &Given, form: Form) -> Result<Ended> {
    match form {
        Form::Summary => list(path, given, Detail::Summary),
        Form::Json => list(path, given, Detail::Json),
        Form::Mermaid | Form::Dot => draw(path, given, form),
    }
}

fn draw(path: &Path, given: &Given, form: Form) -> Result<Ended> {
    let manifests = manifests::load_with(&[path.into()], given)?;
    let graphs = manifests.iter().filter_map(|it| it.graph.as_ref()).filter(|it| it.mission().is_none());
    let diagrams: Vec<_> = graphs.map(|graph| diagram::Diagram::of(graph)).collect();
    if diagrams.is_empty() {
        return Err(refuse(format!("{} has no Pipeline to draw", path.display())));
    }
    let mut out = stdout();
    match form {
        Form::Dot => diagrams.iter().try_for_each(|diagram| diagram.dot(&mut out))?,
        _ => diagram::mermaid(&diagrams, &mut out)?,
    }
    out.flush()?;
    Ok(Ended::Well)
}

fn list(path: &Path, given: &Given, detail: Detail) -> Result<Ended> {
    let mut out = stdout();
    for manifest in manifests::load_with(&[path.into()], given)? {
        let Some(graph) = &manifest.graph else { continue };
        let written = graph.spec().working_dir.as_deref();
        let working_dir = match graph.spec().workspace {
            Some(_) => format!("<workspace>/{}", written.unwrap_or_default()),
            None => local::working_dir(&manifest.dir, written)?,
        };
        manifest.warn();
        if let Some(mission) = graph.mission() {
            flow::Pool::of(manifest.object.key(), graph, mission, working_dir.as_ref())
                .write(detail, &mut out)?;
            continue;
        }
        let inspection = Inspection { key: manifest.object.key(), graph, working_dir: working_dir.as_ref() };
        if detail == Detail::Json {
            serde_json::to_writer_pretty(&mut out, &inspection).map_err(std::io::Error::from)?;
            writeln!(out)?;
        } else {
            let budget = caps_of(&manifest.object).map(|caps| format!(", within {caps}")).unwrap_or_default();
            writeln!(
                out,
                "{}: {}, {} at a time{budget}",
                inspection.key,
                plural(graph.size(), "node"),
                graph.spec().slots()
            )?;
            inspection.nodes().try_for_each(|node| writeln!(out, "\n{}", printable(&node.text())))?;
            if let Some((optimizer, node)) = graph.optimizer().and_then(|it| Some((it, it.nodes().next()?))) {
                let (rounds, launch) =
                    (graph.spec().rounds(), Inspected::of(optimizer, node, working_dir.as_ref()));
                writeln!(out, "\nBetween each two of {rounds} rounds:\n\n{}", printable(&launch.text()))?;
            }
        }
    }
    out.flush()?;
    Ok(Ended::Well)
}
