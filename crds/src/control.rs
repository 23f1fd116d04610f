//! What decides whether a node runs, and the nodes that no worker runs: gates and calls of other pipelines.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::check::Report;
use crate::overlay::fields;
use crate::{Agent, FieldPath, FreeForm, Node, PipelineSpec, Problem, Settings, Templated, suggest};

/// A number of dependencies, or a share of them such as `80%`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Quorum(Templated<u32>);

impl Quorum {
    /// How many of `total` it asks for. `None` if it is not valid.
    pub fn of(&self, total: u32) -> Option<u32> {
        match &self.0 {
            Templated::Text(text) if let Some(share) = text.trim().strip_suffix('%') => {
                let percent = share.trim().parse::<u64>().ok().filter(|percent| *percent <= 100)?;
                (u64::from(total) * percent).div_ceil(100).try_into().ok()
            }
            count => count.get().ok(),
        }
    }
}

/// Another Pipeline, to run as one node.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    /// A Pipeline of the same namespace with `template: true`.
    pub name: String,
    /// Values for its inputs. Text is a template, as a prompt is.
    pub inputs: Option<BTreeMap<String, FreeForm>>,
}

impl Call {
    /// What is wrong with it as a call of `callee`, as far as no template decides that.
    pub fn check_against(&self, callee: &PipelineSpec) -> Vec<Problem> {
        let (mut problems, none) = (Vec::new(), BTreeMap::new());
        let mut report = Report::new(&mut problems);
        let (report, declared) = (&mut report.key("inputs"), callee.inputs.as_ref().unwrap_or(&none));
        for (name, given) in self.inputs.iter().flatten().map(|(name, it)| (name, it.value())) {
            match declared.get(name) {
                Some(_) if given.as_str().is_some_and(|text| text.contains("{{") || text.contains("{%")) => {}
                Some(input) => report.key(name).verdict(input.take(&given).map(drop)),
                None => {
                    let hint = suggest(name, declared.keys());
                    report.key(name).add(format!("`{}` has no such input{hint}", self.name));
                }
            }
        }
        for (name, _) in declared.iter().filter(|(_, input)| input.current().is_none()) {
            let is_given = self.inputs.as_ref().is_some_and(|given| given.contains_key(name));
            report.require(is_given, &format!("needs a value for `{name}`, which `{}` requires", self.name));
        }
        problems
    }
}

impl PipelineSpec {
    /// Each node that calls another Pipeline, with the place of its `pipeline`.
    pub fn calls(&self) -> impl Iterator<Item = (FieldPath, &Call)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter_map(|(at, node)| {
            node.pipeline.as_deref().map(|it| (FieldPath::node(at).key("pipeline"), it))
        })
    }
}

impl Node {
    /// Whether it may start although a dependency has not completed.
    pub fn is_tolerant(&self) -> bool {
        self.min_completed.is_some() || self.always == Some(true)
    }

    pub(crate) fn check_control(&self, report: &mut Report) {
        let is_quorum = self.min_completed.as_ref().is_none_or(|quorum| quorum.of(0).is_some());
        report
            .key("minCompleted")
            .require(is_quorum, "must be a whole number, or a share from `0%` to `100%`");
        let is_either = self.min_completed.is_none() || self.always != Some(true);
        report.key("always").require(is_either, "cannot go with `minCompleted`");
        if self.depends_on.as_ref().is_none_or(Vec::is_empty) {
            report.key("minCompleted").require(self.min_completed.is_none(), "needs `dependsOn`");
        }
        self.when.iter().for_each(|condition| report.key("when").not_blank(condition));
        if let Some(call) = &self.pipeline {
            report.key("pipeline").key("name").object_name(Some(&call.name));
            report
                .key("prompt")
                .require(self.prompt.is_empty(), "cannot go with `pipeline`; pass text in `inputs`");
        }
    }
}

/// For a node with this `agent`, whose own settings and those for its agent are `layers`.
pub(crate) fn check_settings<'a>(
    agent: Agent,
    node: Option<&Node>,
    layers: impl Iterator<Item = &'a Settings>,
    report: &mut Report,
) {
    match (agent, node.is_some_and(|node| node.pipeline.is_some())) {
        (Agent::Pipeline, false) => report.key("pipeline").add("is required when `agent` is `pipeline`"),
        (Agent::Pipeline, true) | (_, false) => {}
        (_, true) => report.key("agent").add("must be `pipeline` when `pipeline` is set"),
    }
    if !agent.needs_no_worker() {
        return;
    }
    for (key, _) in layers.flat_map(fields) {
        let is_of_use = ["agent", "description", "timeoutSeconds", "onFailureRestart"].contains(&&*key)
            || agent == Agent::Pipeline && key.starts_with("retr");
        report.key(&key).require(is_of_use, &format!("is not for `{agent}`, which starts no program"));
    }
}
