//! Prints manifests in another form.

use std::io::Write;
use std::path::Path;

use agentflow_crds::manifest;
use anyhow::Result;
use clap::ValueEnum;

use crate::exit::{Ended, refuse};
use crate::manifests::{Manifest, load};
use crate::terminal::stdout;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Form {
    #[default]
    Yaml,
    Json,
    /// JSON with every node and default, as templates see it in `pipeline`
    Expanded,
}

pub(crate) fn convert(path: &Path, form: Form) -> Result<Ended> {
    let documents: Result<Vec<_>> = load(&[path.into()])?.iter().map(|it| text(it, form)).collect();
    let mut out = stdout();
    out.write_all(documents?.join(if form == Form::Yaml { "---\n" } else { "" }).as_bytes())?;
    out.flush()?;
    Ok(Ended::Well)
}

fn text(Manifest { object, graph, place, .. }: &Manifest, form: Form) -> Result<String> {
    Ok(match (form, graph.as_ref().filter(|graph| graph.mission().is_none())) {
        (Form::Yaml, _) => manifest::to_yaml(object)?,
        (Form::Json, _) => serde_json::to_string_pretty(object)? + "\n",
        (Form::Expanded, Some(graph)) => format!("{:#}\n", agentflow_plan::expanded(graph)),
        (Form::Expanded, None) => return Err(refuse(format!("{place}: only a Pipeline or a Unit expands"))),
    })
}
