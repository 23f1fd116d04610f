//! The references that come from JSON Schemas: the resources' fields, their status, and the API's operations.

use std::fmt::Write;

use agentflow_crds::{Status, manifest};
use serde_json::{Map, Value};

use super::page::anchor;
use super::{codes, table};

const FIELDS: &str = "\
# Fields

The `spec` of a [Pipeline](#pipelinespec), an [Agentiflow](#agentiflowspec) and a [Unit](#unitspec), and then each type
that they use. A [plain file](../manifests.md#resources-and-plain-files) spells the same fields in `snake_case`.
Secrets, ConfigMaps and `metadata` are as in Kubernetes. `kubectl explain pipeline.spec` and
[an editor](../manifests.md#editors) show the same descriptions.
";

const STATUS: &str = "\
# Status

The `status` of a Pipeline, an Agentiflow and a Unit, as `get -o yaml` shows it, with every [reason](#reason).
[Working with runs](../commands.md#status) has the conditions.
";

const OPERATIONS: &str = "\
# API operations

[The API and MCP](../api.md) says how to call them. Routes lie below `/api/v1/`, and `OBJECT` stands for
`pipelines/NAMESPACE/NAME`, or the same with `agentiflows` or `units`. An operation's name is also that of its MCP tool,
except for the streams, `parse_markdown` and `get_openapi`, which are not tools. `openapi.json` also has the answers.

An argument `run` is the number or id of a run, and defaults to the latest.
";

/// A type that has all the fields of one of these shows only its others.
const BASES: [&str; 4] = ["Settings", "AgentSettings", "Budget", "Changed"];

pub(super) fn fields() -> String {
    let roots = ["PipelineSpec", "Node", "Settings", "AgentiflowSpec", "UnitSpec"];
    let schema = manifest::schema();
    let of_resources = schema["definitions"].as_object().unwrap().iter();
    let types =
        of_resources.filter_map(|(name, it)| Some((name.strip_prefix("Resource")?.into(), it.clone())));
    FIELDS.to_owned() + &Types::new(types.collect(), &roots).sections()
}

pub(super) fn status() -> String {
    let mut root = schemars::schema_for!(Status).to_value();
    let mut types: Map<_, _> = serde_json::from_value(root["$defs"].take()).unwrap();
    types.insert("Fields".into(), root);
    STATUS.to_owned()
        + &Types::new(types, &["Fields", "Phase", "Reason"]).sections().replace(", required |", " |")
}

pub(super) fn operations(openapi: &Value) -> String {
    let (mut text, mut types) = (OPERATIONS.to_owned(), Types::new(Map::new(), &[]));
    for (path, methods) in entries(&openapi["paths"]) {
        let path = path.trim_start_matches("/api/v1/").replace("{collection}/{namespace}/{name}", "OBJECT");
        for (method, operation) in entries(methods) {
            let (name, method) = (words(&operation["operationId"]), method.to_uppercase());
            writeln!(text, "\n## `{name}`\n\n`{method} {path}`. {}", words(&operation["description"]))
                .unwrap();
            let body = &operation["requestBody"]["content"]["application/json"]["schema"];
            let mut rows = types.rows(body, &Value::Null);
            for it in items(&operation["parameters"]).filter(|it| it["in"] == "query") {
                rows.push(types.row(words(&it["name"]), &it["schema"], it["required"] == true));
            }
            if rows.iter().any(|[name, ..]| name != "`run`") {
                write!(text, "\n{}", table(["Argument", "Type", "Meaning"], rows)).unwrap();
            } else if !rows.is_empty() {
                text += "It takes `run`.\n";
            }
        }
    }
    text
}

struct Types {
    all: Map<String, Value>,
    /// Those that get a section, in order. It grows as they name others.
    wanted: Vec<String>,
}

impl Types {
    fn new(all: Map<String, Value>, roots: &[&str]) -> Self {
        Self { all, wanted: roots.iter().map(ToString::to_string).collect() }
    }

    fn sections(mut self) -> String {
        let (roots, mut sections) = (self.wanted.len(), Vec::new());
        while let Some(name) = self.wanted.get(sections.len()).cloned() {
            sections.push(format!("\n## {name}\n\n{}", self.section(&name)));
        }
        sections[roots..].sort();
        sections.concat()
    }

    fn section(&mut self, name: &str) -> String {
        let schema = self.all[name].clone();
        if schema["properties"].is_null() {
            let row = |it: &Value| [codes(choices(it)), words(&it["description"]).into()];
            return table(["Value", "Meaning"], items(&schema["oneOf"]).map(row));
        }
        let is_within =
            |base: &Value| entries(&base["properties"]).all(|(key, _)| !schema["properties"][key].is_null());
        let base = BASES.into_iter().find(|base| *base != name && self.all.get(*base).is_some_and(is_within));
        let (lead, base) = base.map_or((String::new(), Value::Null), |base| {
            (format!("The fields of {}, and:\n\n", self.link(base)), self.all[base].clone())
        });
        lead + &table(["Field", "Type", "Meaning"], self.rows(&schema, &base))
    }

    fn rows(&mut self, object: &Value, base: &Value) -> Vec<[String; 3]> {
        let is_shown = |(name, field): &(&String, &Value)| {
            base["properties"][name] != **field && !words(&field["description"]).starts_with("Refused")
        };
        let is_required = |name: &str| items(&object["required"]).any(|it| it == name);
        let shown = entries(&object["properties"]).filter(is_shown);
        shown.map(|(name, field)| self.row(name, field, is_required(name))).collect()
    }

    fn row(&mut self, name: &str, field: &Value, is_required: bool) -> [String; 3] {
        let required = if is_required { ", required" } else { "" };
        let default = Some(&field["default"]).filter(|it| it.as_u64() > Some(0) || !words(it).is_empty());
        let default = default.filter(|_| self.all.is_empty()).map(|it| format!(" Defaults to `{it}`."));
        let meaning = words(&field["description"]).to_owned() + &default.unwrap_or_default().replace('"', "");
        [format!("`{name}`"), self.type_of(field) + required, meaning.trim().into()]
    }

    fn type_of(&mut self, schema: &Value) -> String {
        let choices = choices(schema);
        if let Some((_, name)) = words(&schema["$ref"]).rsplit_once('/') {
            return self.named(name.strip_prefix("Resource").unwrap_or(name));
        } else if !choices.is_empty() {
            return codes(choices);
        } else if schema["anyOf"].is_array() {
            let forms = items(&schema["anyOf"]).filter(|it| it["type"] != "null" && it["pattern"].is_null());
            return forms.map(|it| self.type_of(it)).collect::<Vec<_>>().join(" or ");
        }
        match words(schema["type"].get(0).unwrap_or(&schema["type"])) {
            "array" => format!("list of {}", self.type_of(&schema["items"])),
            "object" => format!("map of {}", self.type_of(&schema["additionalProperties"])),
            "" => "any".into(),
            other => other.into(),
        }
    }

    /// A type gets a section if it has more to say than a cell can.
    fn named(&mut self, name: &str) -> String {
        let schema = self.all[name].clone();
        if let Some(own) = name.strip_prefix("io.k8s.apimachinery.pkg.apis.meta.v1.") {
            format!("Kubernetes {own}")
        } else if schema["properties"].is_object() || schema["oneOf"].is_array() {
            self.link(name)
        } else {
            self.type_of(&schema)
        }
    }

    fn link(&mut self, name: &str) -> String {
        if !self.wanted.iter().any(|it| it == name) {
            self.wanted.push(name.into());
        }
        format!("[{name}](#{})", anchor(name))
    }
}

fn choices(schema: &Value) -> Vec<&str> {
    let own = items(&schema["enum"]).chain([&schema["const"]]).filter_map(Value::as_str);
    own.chain(items(&schema["oneOf"]).flat_map(choices)).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn words(text: &Value) -> &str {
    text.as_str().unwrap_or_default()
}
