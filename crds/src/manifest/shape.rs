//! The schema of the resource types, in the form that the walk needs.

use std::collections::HashMap;
use std::sync::Arc;

use heck::ToSnakeCase;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};
use strum::VariantArray;

use super::Dialect;
use crate::{Agent, unsupported};

/// What a value must look like.
#[derive(Debug)]
pub(super) enum Shape {
    Any,
    /// What a server sets. It is left out of an input.
    ServerSet,
    Bool,
    Text,
    Choice(Vec<String>),
    Number(Range),
    List {
        item: Arc<Shape>,
        may_be_empty: bool,
    },
    /// The keys are the user's.
    Map(Arc<Shape>),
    Object(Object),
}

#[derive(Debug)]
pub(super) struct Range {
    pub min: f64,
    pub max: f64,
    pub is_whole: bool,
    /// Text may stand in for the number until a fan-out fills it in.
    pub or_text: bool,
}

#[derive(Debug)]
pub(super) struct Object {
    /// The name of its Rust type.
    pub name: String,
    pub fields: Vec<Field>,
}

#[derive(Debug)]
pub(super) struct Field {
    pub name: String,
    snake_name: String,
    pub description: String,
    pub shape: Arc<Shape>,
    pub is_required: bool,
    /// False for the keys in [`unsupported`].
    pub is_supported: bool,
}

/// Stands for [`Shape::ServerSet`] in a schema.
#[derive(JsonSchema)]
pub(super) struct ServerSet;

impl Field {
    fn new(name: &str, shape: Arc<Shape>, is_required: bool) -> Self {
        Self {
            name: name.into(),
            snake_name: name.to_snake_case(),
            description: String::new(),
            shape,
            is_required,
            is_supported: true,
        }
    }

    pub(super) fn spelling(&self, dialect: Dialect) -> &str {
        match dialect {
            Dialect::Resource => &self.name,
            Dialect::Plain => &self.snake_name,
        }
    }
}

impl Shape {
    pub(super) fn of<T: JsonSchema>() -> Arc<Self> {
        let mut generator = SchemaGenerator::default();
        let root = generator.subschema_for::<T>();
        generator.subschema_for::<unsupported::SpecKeys>();
        generator.subschema_for::<unsupported::UnitKeys>();
        generator.subschema_for::<unsupported::AgentKeys>();
        Compiler { definitions: generator.definitions(), compiled: HashMap::new() }.shape(root.as_value(), "")
    }

    /// Whether some field within this shape is called `name`.
    pub(super) fn has_field(&self, name: &str) -> bool {
        match self {
            Self::List { item, .. } | Self::Map(item) => item.has_field(name),
            Self::Object(object) => {
                object.fields.iter().any(|it| it.name == name || it.shape.has_field(name))
            }
            _ => false,
        }
    }

    /// Takes the place of a value at fault that cannot be left out.
    pub(super) fn placeholder(&self) -> Value {
        match self {
            Self::Any | Self::ServerSet | Self::Map(_) => Map::new().into(),
            Self::Bool => false.into(),
            Self::Text => "".into(),
            Self::Choice(choices) => choices.first().cloned().into(),
            Self::Number(_) => 1.into(),
            Self::List { .. } => Value::Array(Vec::new()),
            Self::Object(object) => {
                let required = object.fields.iter().filter(|field| field.is_required);
                required.map(|field| (field.name.clone(), field.shape.placeholder())).collect()
            }
        }
    }
}

struct Compiler<'a> {
    definitions: &'a Map<String, Value>,
    compiled: HashMap<&'a str, Arc<Shape>>,
}

impl<'a> Compiler<'a> {
    fn shape(&mut self, schema: &'a Value, name: &str) -> Arc<Shape> {
        // An `Option` is its value or null.
        let inner = schema["anyOf"].get(0).unwrap_or(schema);
        if let Some((_, name)) = inner["$ref"].as_str().and_then(|reference| reference.rsplit_once('/')) {
            return self.named(name);
        }
        let range = |is_whole, or_text| {
            let bound = |key: &str| schema[key].as_f64().or(inner[key].as_f64());
            let max = bound("maximum").unwrap_or(if is_whole { u32::MAX.into() } else { f64::MAX });
            Shape::Number(Range { min: bound("minimum").unwrap_or(0.0), max, is_whole, or_text })
        };
        Arc::new(match inner["type"].get(0).unwrap_or(&inner["type"]).as_str() {
            _ if name == "ServerSet" => Shape::ServerSet,
            _ if inner["x-kubernetes-int-or-string"] == true => range(true, true),
            _ if let Some(choices) = choices(inner) => Shape::Choice(choices),
            Some("boolean") => Shape::Bool,
            Some("string") => Shape::Text,
            Some("integer") => range(true, false),
            Some("number") => range(false, false),
            Some("array") => Shape::List {
                item: self.shape(&inner["items"], ""),
                may_be_empty: inner["minItems"].is_null(),
            },
            Some("object") if inner["properties"].is_null() => self.map(&inner["additionalProperties"]),
            Some("object") => Shape::Object(self.object(inner, name)),
            _ => Shape::Any,
        })
    }

    fn named(&mut self, name: &'a str) -> Arc<Shape> {
        if !self.compiled.contains_key(name) {
            let shape = self.shape(&self.definitions[name], name);
            self.compiled.insert(name, shape);
        }
        self.compiled[name].clone()
    }

    fn map(&mut self, values: &'a Value) -> Shape {
        let values = self.shape(values, "");
        match &*values {
            // The schema leaves the keys of `agentDefaults` open only to keep the CRD small.
            Shape::Object(object) if object.name == "Settings" => {
                let fields =
                    Agent::VARIANTS.iter().map(|it| Field::new(&it.to_string(), values.clone(), false));
                Shape::Object(Object { name: "AgentDefaults".into(), fields: fields.collect() })
            }
            _ => Shape::Map(values),
        }
    }

    fn object(&mut self, schema: &'a Value, name: &str) -> Object {
        let mut fields = self.fields(schema);
        let refused: &[_] = match name {
            "PipelineSpec" => &["SpecKeys"],
            "UnitSpec" => &["SpecKeys", "UnitKeys"],
            "AgentDefinition" | "AgentSettings" => &["AgentKeys"],
            _ => &[],
        };
        for keys in refused {
            fields.extend(
                self.fields(&self.definitions[*keys])
                    .into_iter()
                    .map(|it| Field { is_supported: false, ..it }),
            );
        }
        Object { name: name.into(), fields }
    }

    fn fields(&mut self, schema: &'a Value) -> Vec<Field> {
        let is_required =
            |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        let properties = schema["properties"].as_object().into_iter().flatten();
        let field = |(name, field): (&String, &'a Value)| Field {
            description: field["description"].as_str().unwrap_or_default().into(),
            ..Field::new(name, self.shape(field, ""), is_required(name))
        };
        properties.map(field).collect()
    }
}

fn choices(schema: &Value) -> Option<Vec<String>> {
    if let Some(variants) = schema["oneOf"].as_array() {
        return Some(variants.iter().filter_map(choices).flatten().collect());
    }
    let values = schema["enum"].as_array().map_or(std::slice::from_ref(&schema["const"]), Vec::as_slice);
    values.iter().map(|value| value.as_str().map(String::from)).collect()
}
