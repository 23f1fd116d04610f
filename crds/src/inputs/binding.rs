//! Gives a spec's inputs the values of one run.

use serde::{Deserialize, Serialize};

use super::{InputValues, Inputs, fill_git};
use crate::check::Report;
use crate::{Control, FieldPath, PipelineSpec, Problem, Resource, Workspace, suggest};

const NO_VALUE: &str = "is required and has no value";

/// The value of the annotation `agentflow.dev/rerun`, when it gives the run that it asks for inputs of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rerun {
    /// Anything that tells this request from the last.
    #[serde(default)]
    pub id: serde_json::Value,
    /// For this run alone.
    #[serde(default)]
    pub inputs: InputValues,
    /// True runs cached nodes again, and replaces their results.
    #[serde(default, rename = "noCache", skip_serializing_if = "std::ops::Not::not")]
    pub no_cache: bool,
}

impl Rerun {
    /// What the annotation of `object` asks for. One that is no JSON object asks for nothing special.
    pub fn of(object: &Resource) -> Result<Self, Vec<Problem>> {
        let key = Control::Rerun.annotation();
        let annotation = object.meta().annotations.as_ref().and_then(|all| all.get(key));
        let Some(json) = annotation.filter(|text| text.starts_with('{')) else {
            return Ok(Self::default());
        };
        serde_json::from_str(json).map_err(|error| {
            let message = format!(r#"`{key}` must be like `{{"id": 1, "inputs": {{"a": "b"}}}}`: {error}"#);
            vec![FieldPath::default().key("inputs").problem(message)]
        })
    }
}

/// Runs `step`, and returns what it reports.
fn reported(step: impl FnOnce(&mut Report)) -> Result<(), Vec<Problem>> {
    let mut problems = Vec::new();
    step(&mut Report::new(&mut problems));
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

fn set(inputs: Option<&mut Inputs>, values: &InputValues, report: &mut Report) {
    let mut none = Inputs::new();
    let (inputs, report) = (inputs.unwrap_or(&mut none), &mut report.key("inputs"));
    for (name, given) in values {
        match inputs.get_mut(name) {
            Some(input) => report.key(name).verdict(input.take(given).map(|it| input.value = Some(it))),
            None => report.add(unknown(name, inputs)),
        }
    }
}

pub(super) fn unknown(name: &str, inputs: &Inputs) -> String {
    format!("there is no input `{}`{}", name.escape_debug(), suggest(name, inputs.keys()))
}

fn unset(inputs: Option<&Inputs>) -> impl Iterator<Item = &String> {
    inputs.into_iter().flatten().filter(|(_, input)| input.current().is_none()).map(|(name, _)| name)
}

fn bind(
    (inputs, workspace): (&mut Option<Inputs>, &mut Option<Workspace>),
    values: &InputValues,
) -> Result<(), Vec<Problem>> {
    reported(|report| {
        set(inputs.as_mut(), values, report);
        for name in unset(inputs.as_ref()).filter(|name| !values.contains_key(*name)) {
            report.key("inputs").key(name).add(NO_VALUE);
        }
    })?;
    reported(|report| {
        if let Some(git) = workspace.as_mut().and_then(|workspace| workspace.git.as_mut()) {
            *git = fill_git(git, inputs.as_ref(), &mut report.key("workspace").key("git"));
        }
    })
}

impl crate::GitSource {
    /// The source as a run with these `values` would have it. An input that has no value yet leaves a stand-in.
    #[must_use]
    pub fn filled(&self, inputs: Option<&Inputs>, values: &InputValues) -> Self {
        let (mut inputs, mut problems) = (inputs.cloned(), Vec::new());
        let report = &mut Report::new(&mut problems);
        set(inputs.as_mut(), values, report);
        fill_git(self, inputs.as_ref(), report)
    }
}

impl PipelineSpec {
    /// The spec of one run: `values` are in its inputs, each of which then has one, and in its repository's URL and ref.
    pub fn bind(&self, values: &InputValues) -> Result<Self, Vec<Problem>> {
        let mut bound = self.clone();
        bind((&mut bound.inputs, &mut bound.workspace), values).map(|()| bound)
    }
}

impl Resource {
    /// The inputs that it declares.
    pub fn inputs(&self) -> Option<&Inputs> {
        match self {
            Self::Pipeline(pipeline) => pipeline.spec.inputs.as_ref(),
            Self::Agentiflow(flow) => flow.spec.inputs.as_ref(),
            _ => None,
        }
    }

    /// Whether it declares an input of this name.
    pub fn has_input(&self, name: &str) -> bool {
        self.inputs().is_some_and(|inputs| inputs.contains_key(name))
    }

    /// Writes `values` into its spec, as an edit would.
    pub fn set_inputs(&mut self, values: &InputValues) -> Result<(), Vec<Problem>> {
        let inputs = match self {
            Self::Pipeline(pipeline) => pipeline.spec.inputs.as_mut(),
            Self::Agentiflow(flow) => flow.spec.inputs.as_mut(),
            _ => None,
        };
        reported(|report| set(inputs, values, report))
    }

    /// One problem for each input that would keep it from running as it is.
    pub fn unset_inputs(&self) -> Vec<Problem> {
        let hint = |name| format!("{NO_VALUE}; give it a `value`, or pass `--input {name}=VALUE`");
        unset(self.inputs()).map(|it| FieldPath::default().key("inputs").key(it).problem(hint(it))).collect()
    }

    /// A copy whose spec is [bound](PipelineSpec::bind) to `values`.
    pub fn bind(&self, values: &InputValues) -> Result<Self, Vec<Problem>> {
        let mut bound = self.clone();
        match &mut bound {
            Self::Pipeline(it) => bind((&mut it.spec.inputs, &mut it.spec.workspace), values),
            Self::Agentiflow(it) => bind((&mut it.spec.inputs, &mut it.spec.workspace), values),
            _ => bind((&mut None, &mut None), values),
        }
        .map(|()| bound)
    }
}
