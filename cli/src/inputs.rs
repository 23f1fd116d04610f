//! `--input NAME=VALUE`.

use agentflow_crds::{InputValues, Inputs, Resource, suggest};
use anyhow::Result;
use clap::Args;
use serde_json::Value;

use crate::exit::refuse;

#[derive(Args, Default)]
pub(crate) struct Given {
    /// A value for one of `spec.inputs`. A list is written as JSON. It can be repeated
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = pair)]
    pairs: Vec<(String, Value)>,
}

impl From<InputValues> for Given {
    fn from(values: InputValues) -> Self {
        Self { pairs: values.into_iter().collect() }
    }
}

fn pair(text: &str) -> Result<(String, Value), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

/// Such as `ref="main", repository (required)`.
pub(crate) fn summary(inputs: &Inputs) -> String {
    let shown = inputs.iter().map(|(name, input)| match input.current() {
        Some(value) => format!("{name}={value}"),
        None => format!("{name} (required)"),
    });
    shown.collect::<Vec<_>>().join(", ")
}

impl Given {
    /// Each of them. Of two with one name, the later counts.
    pub(crate) fn values(&self) -> InputValues {
        self.pairs.iter().cloned().collect()
    }

    /// Those that `object` declares.
    pub(crate) fn values_for(&self, object: &Resource) -> InputValues {
        self.values().into_iter().filter(|(name, _)| object.has_input(name)).collect()
    }

    /// Refuses a name that none of `objects` declares.
    pub(crate) fn require_declared<'a>(&self, objects: impl Iterator<Item = &'a Resource>) -> Result<()> {
        let declared: Vec<_> = objects.filter_map(Resource::inputs).flat_map(|it| it.keys()).collect();
        match self.pairs.iter().find(|(name, _)| !declared.contains(&name)) {
            Some((name, _)) => {
                let hint = suggest(name, &declared);
                Err(refuse(format!("--input: `spec.inputs` has no `{}`{hint}", name.escape_debug())))
            }
            None => Ok(()),
        }
    }
}
