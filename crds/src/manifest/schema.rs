//! A JSON Schema for editors, made from the shapes that reading a file follows.

use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::shape::{Field, Object, Shape};
use super::{Dialect, object, plain};
use crate::{Agent, Capture, Kind, Tools};

/// The schema of any one document: a resource, or a plain file.
pub fn schema() -> Value {
    let mut writer = Writer { dialect: Dialect::Resource, definitions: Map::new() };
    let of_kind = |kind: &Kind| {
        let version = json!({"properties": {"apiVersion": {"const": object::api_version(*kind)}}});
        let is_it = json!({"required": ["kind"], "properties": {"kind": {"const": kind.to_string()}}});
        json!({"if": is_it, "then": {"allOf": [version, writer.shape(object::shape(*kind))]}})
    };
    let kinds: Vec<_> = Kind::VARIANTS.iter().map(of_kind).collect();
    writer.dialect = Dialect::Plain;
    let (pipeline, flow) = (writer.shape(&plain::SPEC), writer.shape(&plain::FLOW));
    let has_any = |keys: &[&str]| json!({"anyOf": keys.iter().map(|key| json!({"required": [key]})).collect::<Value>()});
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "agentflow",
        "type": "object",
        "if": has_any(&["apiVersion", "kind"]),
        "then": {"required": ["kind"], "properties": {"kind": {"enum": names(Kind::VARIANTS)}}, "allOf": kinds},
        "else": {"required": ["name"], "if": has_any(&plain::FLOW_KEYS), "then": flow, "else": pipeline},
        "definitions": writer.definitions,
    })
}

fn names(variants: &[impl ToString]) -> Vec<String> {
    variants.iter().map(ToString::to_string).collect()
}

struct Writer {
    dialect: Dialect,
    definitions: Map<String, Value>,
}

impl Writer {
    fn shape(&mut self, shape: &Shape) -> Value {
        match shape {
            Shape::Any | Shape::ServerSet => json!({}),
            Shape::Bool => json!({"type": "boolean"}),
            Shape::Text => json!({"type": "string"}),
            Shape::Choice(choices) => {
                let flags = choices.iter().filter_map(|it| it.parse::<bool>().ok()).map(Value::from);
                let flags = flags.filter(|_| self.dialect == Dialect::Plain);
                json!({"enum": choices.iter().map(|it| json!(it)).chain(flags).collect::<Value>()})
            }
            Shape::Number(range) => {
                let kind = if range.is_whole { "integer" } else { "number" };
                let number = json!({"type": kind, "minimum": range.min, "maximum": range.max});
                if range.or_text { json!({"anyOf": [number, {"type": "string"}]}) } else { number }
            }
            Shape::List { item, may_be_empty } => {
                json!({"type": "array", "items": self.shape(item), "minItems": u8::from(!may_be_empty)})
            }
            Shape::Map(values) => json!({"type": "object", "additionalProperties": self.shape(values)}),
            Shape::Object(object) => self.object(object),
        }
    }

    fn object(&mut self, object: &Object) -> Value {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for field in &object.fields {
            let is_plain = self.dialect == Dialect::Plain;
            let Some(key) = (if is_plain { plain::spelling(field, object) } else { Some(&*field.name) })
            else {
                continue;
            };
            let synonyms =
                plain::SYNONYMS.iter().filter(|it| is_plain && (it.0, it.2) == (&object.name, key));
            let keys: Vec<_> = synonyms.map(|it| it.1).chain([key]).collect();
            required.extend((field.is_required && keys.len() == 1).then_some(key));
            let schema = self.field(field, object);
            properties.extend(keys.into_iter().map(|key| (key.into(), schema.clone())));
        }
        let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        self.defined(&object.name, schema)
    }

    /// A reference to `schema`. One type's name may stand for several, as in the two dialects.
    fn defined(&mut self, name: &str, schema: Value) -> Value {
        let mut name = format!("{:?}{}", self.dialect, name.replace(|it: char| !it.is_alphanumeric(), ""));
        while self.definitions.get(&name).is_some_and(|other| *other != schema) {
            name.push('_');
        }
        let reference = json!({"$ref": format!("#/definitions/{name}")});
        self.definitions.insert(name, schema);
        reference
    }

    fn field(&mut self, field: &Field, object: &Object) -> Value {
        let (usual, is_plain) = (self.shape(&field.shape), self.dialect == Dialect::Plain);
        let templated =
            |choices| vec![json!({"enum": choices}), json!({"type": "string", "pattern": r"\{\{"})];
        let is_task = matches!(&*object.name, "Node" | "Settings" | "UnitSpec");
        let mut forms = match &*field.name {
            "agent" if is_task => templated(names(Agent::VARIANTS)),
            "tools" if is_task => templated(names(Tools::VARIANTS)),
            "capture" if is_task => templated(names(Capture::VARIANTS)),
            "provider" | "shellInit" | "networkPolicy" if is_plain => vec![usual, json!({"type": "string"})],
            "workflows" if is_plain => vec![usual, json!({"const": "all"})],
            "matrix" if is_plain => {
                vec![json!({"type": "object", "additionalProperties": {"type": "array"}})]
            }
            "derive" if is_plain => vec![json!({"type": "object"})],
            _ => vec![usual],
        };
        forms.extend((!field.is_required).then(|| json!({"type": "null"})));
        let mut schema = json!({"anyOf": forms});
        if !field.is_supported {
            schema["description"] = "Refused, unless it asks for nothing.".into();
        } else if !field.description.is_empty() {
            let words = field.description.replace('\n', " ");
            let respelt = || words.split('`').map(plain::respelt).collect::<Vec<_>>().join("`");
            schema["description"] = if is_plain { respelt() } else { words.clone() }.into();
        }
        schema
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    use serde::Deserialize;

    use super::*;
    use crate::Validator;
    use crate::manifest::read;

    fn files(path: &Path) -> Vec<PathBuf> {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
            Err(_) => vec![path.into()],
        }
    }

    #[test]
    fn every_case_and_example_fits_as_it_is_and_as_a_resource() {
        let (validator, root) = (Validator::new(schema()).unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")));
        let mut checked = 0;
        for file in ["../tests/cases", "../examples"].iter().flat_map(|dir| files(&root.join(dir))) {
            let bytes = std::fs::read(&file).unwrap();
            let documents = read("file", &bytes);
            if documents.is_empty() || documents.iter().any(|it| !it.findings(Vec::new()).is_empty()) {
                continue;
            }
            let as_json = serde_json::from_slice(&bytes).map(|value| vec![value]);
            let as_yaml =
                || serde_yaml::Deserializer::from_slice(&bytes).map(|it| Value::deserialize(it).unwrap());
            let written = as_json.unwrap_or_else(|_| as_yaml().filter(Value::is_object).collect());
            for value in written.into_iter().chain(documents.iter().map(|it| json!(it.resource))) {
                assert_eq!(validator.check(&value), Ok(()), "{}", file.display());
                checked += 1;
            }
        }
        assert!(checked > 60, "{checked}");
    }

    #[test]
    fn mistakes_are_found_in_both_dialects() {
        let validator = Validator::new(schema()).unwrap();
        for (plain, resource, words) in [
            (json!({"dependsOn": []}), json!({"depends_on": []}), "not allowed"),
            (json!({"agent": "cladue"}), json!({"agent": "cladue"}), "'claude'"),
            (json!({"provider": 1}), json!({"provider": "kimi"}), "provider: want object"),
            (json!({"fanout": {"count": 0}}), json!({"fanout": {"matrix": {"a": [1]}}}), "fanout/"),
        ] {
            let [plain, resource] = [plain, resource].map(|mut node| {
                (node["id"], node["prompt"]) = ("a".into(), "b".into());
                [node]
            });
            let resource = json!({
                "apiVersion": "agentflow.dev/v1alpha1", "kind": "Pipeline", "metadata": {"name": "a"},
                "spec": {"nodes": resource},
            });
            for document in [json!({"name": "a", "nodes": plain}), resource] {
                let faults = validator.check(&document).unwrap_err();
                assert!(faults.contains(words), "{faults}");
            }
        }
    }
}
