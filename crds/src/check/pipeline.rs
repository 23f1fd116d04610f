//! What can be wrong with a pipeline before its nodes are expanded.

use std::collections::HashSet;

use super::{Report, budget, messages, target, workers, workspace};
use crate::problem::alternatives;
use crate::{Fanout, PipelineSpec, Problem, Settings, TargetKind, Templated, inputs, names};

pub(crate) const FANOUT_MODES: [&str; 9] =
    ["count", "values", "matrix", "groupBy", "batches", "changed", "items", "glob", "findings"];
const TEMPLATE_GLOBALS: [&str; 4] = ["fanout", "fanouts", "nodes", "pipeline"];

/// What a Pipeline and an Agentiflow have in common.
pub(crate) fn frame(spec: &PipelineSpec, report: &mut Report) {
    report.key("workingDir").no_nul(spec.working_dir.as_ref());
    inputs::check(spec.inputs.as_ref(), &mut report.key("inputs"));
    report.key("concurrency").at_least_one(spec.concurrency);
    budget::budget(spec.budget.as_ref(), &mut report.key("budget"));
    budget::pricing(spec.pricing.as_deref(), report);
    workspace::workspace(spec, report);
    super::posting::posting(spec, report);
    super::trigger::trigger(spec, report);
    workers::workers(spec, &mut report.key("workers"));
}

pub(crate) fn pipeline(spec: &PipelineSpec) -> Vec<Problem> {
    let mut problems = Vec::new();
    let report = &mut Report::new(&mut problems);
    frame(spec, report);
    report.key("maxIterations").at_least_one(spec.max_iterations);
    for key in spec.frame_fields().filter(|_| spec.template == Some(true)) {
        report.key(key).add(messages::NOT_IN_TEMPLATE);
    }
    spec.inputs.iter().for_each(|_| inputs::misplaced(spec, report));
    defaults(spec, report);
    super::edits::start_from(spec, report);
    crate::optimizer::check(spec, report);
    report.key("nodes").not_empty(Some(&*spec.nodes));
    let has_calls = spec.calls().next().is_some();
    let mut ids = HashSet::with_capacity(spec.nodes.len());
    report.each("nodes", &*spec.nodes, |node, report| {
        report.key("id").verdict(names::node_id(&node.id));
        report.key("id").unique(&node.id, &mut ids);
        choices(&node.settings, report);
        node.check_control(report);
        let message = "cannot hold `#` in a pipeline that calls another, whose nodes are named so";
        report.key("id").require(!has_calls || !node.id.contains('#'), message);
        if let Some(fanout) = &node.fanout {
            mode(fanout, &mut report.key("fanout"));
            member_fields(fanout, &mut report.key("fanout"));
            if let Some(files) = &fanout.changed {
                files.check(spec.inputs.as_ref(), &mut report.key("fanout").key("changed"));
            }
            let hides_inputs = spec.inputs.is_some() && fanout.alias.as_deref() == Some("inputs");
            report.key("fanout").key("as").require(!hides_inputs, "would hide the pipeline's `inputs`");
        }
    });
    problems
}

fn defaults(spec: &PipelineSpec, report: &mut Report) {
    if let Some(settings) = &spec.node_defaults {
        choices(settings, &mut report.key("nodeDefaults"));
    }
    for (agent, settings) in spec.agent_defaults.iter().flatten() {
        choices(settings, &mut report.key("agentDefaults").key(&agent.to_string()));
        let message = "cannot be set here, as the agent chooses these defaults; set it in `nodeDefaults`";
        report
            .key("agentDefaults")
            .key(&agent.to_string())
            .key("agent")
            .require(settings.agent.is_none(), message);
    }
    if let Some(defaults) = &spec.local_target_defaults {
        let report = &mut report.key("localTargetDefaults");
        report.key("kind").require(defaults.kind.unwrap_or_default() == TargetKind::Local, "must be `local`");
        report.key("inherit").require(defaults.inherit.is_none(), "has no meaning in the weakest layer");
        target::only_fields_of(TargetKind::Local, defaults, report);
    }
}

fn choices(settings: &Settings, report: &mut Report) {
    budget::budget(settings.budget.as_deref(), &mut report.key("budget"));
    report.key("agent").verdict(settings.agent.as_ref().map_or(Ok(()), Templated::fits));
    report.key("tools").verdict(settings.tools.as_ref().map_or(Ok(()), Templated::fits));
    report.key("capture").verdict(settings.capture.as_ref().map_or(Ok(()), Templated::fits));
}

fn mode(fanout: &Fanout, report: &mut Report) {
    let Fanout { count, values, matrix, group_by, batches, changed, items, glob, findings, .. } = fanout;
    let given = [
        count.is_some(),
        values.is_some(),
        matrix.is_some(),
        group_by.is_some(),
        batches.is_some(),
        changed.is_some(),
        items.is_some(),
        glob.is_some(),
        findings.is_some(),
    ];
    if given.into_iter().filter(|&given| given).count() != 1 {
        report.add(format!("needs exactly one of {}", alternatives(&FANOUT_MODES)));
    }
    report.key("count").at_least_one(*count);
    report.key("limit").at_least_one(fanout.limit);
    report
        .key("limit")
        .require(fanout.limit.is_none() || fanout.is_listed(), "needs `items`, `glob` or `findings`");
    if let Some(expression) = items {
        report.key("items").not_blank(expression);
    }
    report.key("glob").not_empty(glob.as_ref());
    report.each("glob", glob.iter().flatten(), |pattern, report| report.not_blank(pattern));
    report.key("values").not_empty(values.as_ref());
    report.key("matrix").not_empty(matrix.as_ref());
    report.key("batches").key("size").at_least_one(batches.as_ref().map(|batches| batches.size));
    for (key, objects) in [("include", &fanout.include), ("exclude", &fanout.exclude)] {
        report.key(key).require(objects.is_none() || matrix.is_some(), "needs `matrix`");
        report.key(key).not_empty(objects.as_ref());
        report.each(key, objects.iter().flatten(), |it, report| {
            report.require(it.is_object(), "must be a map");
        });
    }
}

fn member_fields(fanout: &Fanout, report: &mut Report) {
    if let Some(alias) = &fanout.alias {
        field_name(alias, &TEMPLATE_GLOBALS, &mut HashSet::new(), &mut report.key("as"));
    }
    let mut seen = HashSet::new();
    report.each("matrix", fanout.matrix.iter().flatten(), |axis, report| {
        field_name(&axis.name, &Fanout::RESERVED, &mut seen, &mut report.key("name"));
        report.key("values").not_empty(Some(&axis.values));
    });
    seen.clear();
    report.each("derive", fanout.derive.iter().flatten(), |derived, report| {
        field_name(&derived.name, &Fanout::RESERVED, &mut seen, &mut report.key("name"));
    });
    if let Some(group_by) = &fanout.group_by {
        let report = &mut report.key("groupBy");
        report.key("fields").not_empty(Some(&group_by.fields));
        seen.clear();
        report.each("fields", &group_by.fields, |name, report| {
            field_name(name, &Fanout::REDUCER_FIELDS, &mut seen, report);
        });
    }
}

fn field_name<'a>(name: &'a str, reserved: &[&str], seen: &mut HashSet<&'a str>, report: &mut Report) {
    report.verdict(names::identifier(name));
    report.unique(name, seen);
    if reserved.contains(&name) {
        report.add(format!("`{name}` is reserved; choose a name other than {}", alternatives(reserved)));
    }
}
