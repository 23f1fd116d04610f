//! `get`.

use std::io::{self, Write};

use agentflow_console::{Backend, Seen, Selector};
use agentflow_crds::{Resource, manifest};
use anyhow::Result;
use clap::{Args, ValueEnum};
use futures::TryStreamExt;
use serde::Serialize;

use super::wait::persist;
use super::{Verbs, not_found};
use crate::exit::refuse;
use crate::terminal::{note, stdout};
use crate::view::Table;

#[derive(Args)]
pub(crate) struct Get {
    /// pipelines, agentiflows, units, secrets or configmaps, and then any names; or several KIND/NAME
    #[arg(required = true, value_name = "KIND [NAME]")]
    words: Vec<String>,
    /// What to print [default: a table]
    #[arg(short, long, value_enum, value_name = "FORM")]
    output: Option<Format>,
    /// Go on printing changes
    #[arg(short, long)]
    watch: bool,
    /// Only objects with these labels, such as agentflow.dev/pipeline=review
    #[arg(short = 'l', long, value_name = "NAME=VALUE", value_parser = label, value_delimiter = ',')]
    selector: Vec<(String, String)>,
    /// List every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Json,
    Yaml,
    Wide,
    Name,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.ends_with('!')).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.trim_start_matches('=').into()))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: &'static str,
    kind: &'static str,
    items: &'a [Resource],
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn get(&self, get: Get) -> Result<()> {
        let mut selectors = if get.watch || get.all_namespaces {
            self.selectors(&get.words)?
        } else {
            self.loose_selectors(&get.words).await?
        };
        for selector in &mut selectors {
            selector.namespace.take_if(|_| get.all_namespaces);
            selector.labels.clone_from(&get.selector);
        }
        let mut printer = Printer {
            format: get.output,
            table: Table::new(get.output == Some(Format::Wide), get.all_namespaces),
        };
        if get.watch {
            let [selector] = &selectors[..] else {
                return Err(refuse("--watch takes one kind or one object"));
            };
            let selector = Selector { watch: true, ..selector.clone() };
            return Ok(persist(async || self.watch(&selector, &mut printer).await).await?);
        }
        let objects = self.find_selected(&selectors).await?;
        match (&selectors[..], &objects[..], get.output) {
            ([Selector { name: Some(_), .. }], [_], _) => printer.each(&objects)?,
            (_, items, Some(Format::Json | Format::Yaml)) => {
                printer.document(&List { api_version: "v1", kind: "List", items })?;
            }
            (_, [], _) => note(format_args!("No {}s found.", selectors[0].kind.singular())),
            _ => printer.each(&objects)?,
        }
        Ok(())
    }

    /// Fails when an object that is asked for by name does not exist.
    pub(super) async fn find_selected(&self, selectors: &[Selector]) -> Result<Vec<Resource>> {
        let mut objects = Vec::new();
        for selector in selectors {
            let found = self.find_all(selector).await?;
            if let Some(key) = selector.key().filter(|_| found.is_empty()) {
                return Err(not_found(&key));
            }
            objects.extend(found);
        }
        Ok(objects)
    }

    async fn watch(&self, selector: &Selector, printer: &mut Printer) -> io::Result<()> {
        let mut feed = self.backend.list(selector).await?;
        // The first objects are printed together, so that their columns line up.
        let (mut batch, mut listed) = (Vec::new(), false);
        while let Some(seen) = feed.try_next().await? {
            match seen {
                Seen::Object(object) | Seen::Deleted(object) => batch.push(object),
                Seen::Listed => listed = true,
            }
            if listed {
                if printer.format == Some(Format::Yaml) {
                    batch.iter().try_for_each(|object| {
                        writeln!(io::stdout(), "---").and_then(|()| printer.document(object))
                    })?;
                } else {
                    printer.each(&batch)?;
                }
                batch.clear();
            }
        }
        Ok(())
    }
}

struct Printer {
    format: Option<Format>,
    table: Table,
}

impl Printer {
    fn each(&mut self, objects: &[Resource]) -> io::Result<()> {
        let mut out = stdout();
        match self.format {
            Some(Format::Json | Format::Yaml) => {
                objects.iter().try_for_each(|object| self.document(object))?;
            }
            Some(Format::Name) => objects.iter().try_for_each(|object| writeln!(out, "{}", object.key()))?,
            Some(Format::Wide) | None => self.table.write(objects, &mut out)?,
        }
        out.flush()
    }

    fn document(&self, value: &impl Serialize) -> io::Result<()> {
        let mut out = stdout();
        if self.format == Some(Format::Yaml) {
            out.write_all(manifest::to_yaml(value)?.as_bytes())?;
        } else {
            serde_json::to_writer_pretty(&mut out, value)?;
            writeln!(out)?;
        }
        out.flush()
    }
}
