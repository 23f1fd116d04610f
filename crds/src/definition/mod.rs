//! The custom resource definitions, made from the Rust types.

mod rules;
#[cfg(test)]
mod server_tests;
#[cfg(test)]
mod tests;
mod trigger_rules;

use std::io;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSON, JSONSchemaProps as Schema,
    JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use serde_json::json;

use crate::flow::{Agentiflow, FlowStatus};
use crate::manifest::to_yaml;
use crate::{Kind, Phase, Pipeline, Unit};

/// The definitions of Pipeline, Unit and Agentiflow.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let phase = || column("Phase", "string", ".status.phase");
    let reason = || column("Reason", "string", ".status.reason");
    let age = || column("Age", "date", ".metadata.creationTimestamp");
    let wide = |name, path| Column { priority: Some(1), ..column(name, "string", path) };
    let pipeline = vec![
        phase(),
        column("Spend", "string", ".status.spendSummary"),
        column("Completed", "integer", ".status.units.completed"),
        column("Units", "integer", ".status.units.total"),
        reason(),
        age(),
        wide("Next tick", ".status.trigger.nextTick"),
        wide("Run", ".status.run"),
        wide("Message", ".status.message"),
    ];
    let unit = vec![
        phase(),
        column("Pipeline", "string", r".metadata.labels.agentflow\.dev/pipeline"),
        column("Node", "string", ".spec.id"),
        column("Agent", "string", ".spec.agent"),
        column("Attempts", "integer", ".status.attempts"),
        column("Spend", "string", ".status.spendSummary"),
        reason(),
        age(),
        wide("Agentiflow", r".metadata.labels.agentflow\.dev/agentiflow"),
        wide("Message", ".status.message"),
    ];
    let flow = vec![
        phase(),
        column("Round", "integer", ".status.round"),
        column("Goals", "string", ".status.goalsSummary"),
        column("Coverage", "string", ".status.coverageSummary"),
        column("Spend", "string", ".status.spendSummary"),
        column("Units", "string", ".status.unitsSummary"),
        // A column shows the first of these that is there.
        column("Reason", "string", ".status['stopReason','reason']"),
        age(),
        wide("Next tick", ".status.trigger.nextTick"),
        wide("Run", ".status.run"),
        wide("Message", ".status.message"),
    ];
    vec![
        completed(Pipeline::crd(), "pl", &pipeline, rules::pipeline),
        completed(Unit::crd(), "un", &unit, rules::unit),
        completed(Agentiflow::crd(), "af", &flow, rules::flow),
    ]
}

/// [`crds`] as one YAML file.
pub fn crds_yaml() -> io::Result<String> {
    Ok(crds().iter().map(to_yaml).collect::<io::Result<Vec<_>>>()?.join("---\n"))
}

fn column(name: &str, type_: &str, path: &str) -> Column {
    Column { name: name.into(), type_: type_.into(), json_path: path.into(), ..Column::default() }
}

fn completed(
    mut crd: CustomResourceDefinition,
    short_name: &str,
    columns: &[Column],
    add_rules: fn(&mut Schema),
) -> CustomResourceDefinition {
    crd.spec.names.short_names = Some(vec![short_name.into()]);
    crd.spec.names.categories = Some(vec!["agentflow".into()]);
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.into());
        for root in version.schema.iter_mut().filter_map(|it| it.open_api_v3_schema.as_mut()) {
            tighten(root);
            status(at(root, "status"));
            if crd.spec.names.kind != Kind::Agentiflow.to_string() {
                without_flow_fields(at(root, "status"));
            }
            if crd.spec.names.kind == Kind::Unit.to_string() {
                at(root, "status").properties.get_or_insert_default().remove("trigger");
            }
            add_rules(root);
            if crd.spec.names.kind == Kind::Pipeline.to_string() {
                // They repeat a node's fields, and a definition has to stay small enough to apply.
                for defaults in ["spec.nodeDefaults", "spec.agentDefaults.*", "spec.localTargetDefaults"] {
                    undescribe_fields(at(root, defaults));
                }
            }
        }
    }
    crd
}

/// Has an API server store just what the Rust types can read, and nothing that was not written.
fn tighten(schema: &mut Schema) {
    schema.default = None;
    // The server then drops a null, as reading a manifest does. But a server-side apply that empties an object
    // makes it null, and would be refused.
    schema.nullable.take_if(|_| schema.type_.as_deref() != Some("object"));
    schema.description = schema.description.take().map(|text| text.replace('\n', " "));
    if schema.format.as_deref() == Some("uint32") || schema.x_kubernetes_int_or_string.is_some() {
        schema.maximum.get_or_insert(u32::MAX.into());
    }
    // Kubernetes has no unsigned formats.
    schema.format.take_if(|format| format.starts_with("uint"));
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        tighten(item);
        item.nullable = item.x_kubernetes_preserve_unknown_fields;
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        tighten(value);
    }
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(tighten);
}

fn undescribe_fields(schema: &mut Schema) {
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        item.description = None;
        undescribe_fields(item);
    }
    for field in schema.properties.iter_mut().flat_map(|fields| fields.values_mut()) {
        field.description = None;
        undescribe_fields(field);
    }
}

fn status(status: &mut Schema) {
    // An object that no controller has seen must not look up to date.
    status.default = Some(JSON(json!({"phase": Phase::Pending, "observedGeneration": -1})));
    for amount in ["spend.usd", "spend.tokens", "assumedSpend.usd", "assumedSpend.tokens"] {
        at(status, amount).nullable = Some(true);
    }
    unique_by(at(status, "conditions"), "type");
}

fn without_flow_fields(status: &mut Schema) {
    let flow = schemars::schema_for!(FlowStatus);
    status
        .properties
        .iter_mut()
        .for_each(|all| all.retain(|name, _| flow.as_value()["properties"][name].is_null()));
}

fn unique_by(list: &mut Schema, key: &str) {
    list.x_kubernetes_list_type = Some("map".into());
    list.x_kubernetes_list_map_keys = Some(vec![key.into()]);
}

/// The schema at a dotted `path`, in which `*` stands for a list's items or a map's values.
/// A wrong path makes a field without a type, which a test finds.
fn at<'a>(schema: &'a mut Schema, path: &str) -> &'a mut Schema {
    path.split_terminator('.').fold(schema, |schema, step| {
        match (step, &mut schema.items, &mut schema.additional_properties) {
            ("*", Some(JSONSchemaPropsOrArray::Schema(inner)), _)
            | ("*", _, Some(JSONSchemaPropsOrBool::Schema(inner))) => inner,
            _ => schema.properties.get_or_insert_default().entry(step.into()).or_default(),
        }
    })
}
