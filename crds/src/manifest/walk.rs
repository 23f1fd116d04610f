//! Checks a tree against a shape, and builds the value that is left once the faults are taken out.

use std::collections::HashSet;

use heck::ToSnakeCase;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::finding::{Faults, Source};
use super::leaf::scalar;
use super::scalar::kubectl_alters;
use super::shape::{Field, Object, Shape};
use super::tree::{Data, Entry, Item};
use super::{Dialect, plain};
use crate::node::Nodes;
use crate::problem::{Step, closest, did_you_mean};
use crate::{FieldPath, unsupported};

const NODE_ONLY: [&str; 4] = ["id", "prompt", "depends_on", "fanout"];
/// The schema would then let more through than it says.
const NULL_IN_SCHEMA: &str =
    r#"kubectl drops a null; write `{$null: true}` for the value, or `"null"` for the type"#;

pub(super) struct Walk<'t> {
    pub source: &'t Source,
    /// The way to the value in hand, as the file spells it.
    pub path: FieldPath,
    pub faults: Faults,
    /// The layers of a plain file's defaults that lie beneath the settings in hand, strongest first.
    pub weaker: Vec<&'t Item>,
    /// Nodes take their type one by one, as a large graph would take several times the memory as JSON.
    pub nodes: Nodes,
}

impl<'t> Walk<'t> {
    pub(super) fn new(source: &'t Source) -> Self {
        Self {
            source,
            path: FieldPath::default(),
            faults: Faults::default(),
            weaker: Vec::new(),
            nodes: Nodes::default(),
        }
    }

    fn is_plain(&self) -> bool {
        self.source.dialect == Dialect::Plain
    }

    fn is_in_schema(&self) -> bool {
        self.path.0.iter().any(|step| step.is("outputSchema") || step.is("output_schema"))
    }

    pub(super) fn fault<T>(&mut self, item: &Item, message: impl Into<String>) -> Option<T> {
        self.faults.add(item.line, &self.path, message.into());
        None
    }

    pub(super) fn at<T>(&mut self, step: Step, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.path.0.push(step);
        let result = visit(self);
        self.path.0.pop();
        result
    }

    /// The document as a `T`.
    pub(super) fn root<T: DeserializeOwned>(&mut self, shape: &Shape) -> Option<T> {
        let value = self.value(&self.source.root, shape)?;
        self.typed(&self.source.root, value)
    }

    pub(super) fn typed<T: DeserializeOwned>(&mut self, item: &Item, value: Value) -> Option<T> {
        serde_json::from_value(value).unwrap_or_else(|error| self.fault(item, error.to_string()))
    }

    pub(super) fn value(&mut self, item: &'t Item, shape: &Shape) -> Option<Value> {
        match (shape, &item.data) {
            (Shape::ServerSet, _) => None,
            (Shape::Object(object), Data::Map(_)) => Some(self.object(item, object).into()),
            (Shape::Map(values), Data::Map(_)) => Some(self.map(item, values).into()),
            (Shape::Any, Data::Map(_)) => Some(self.map(item, shape).into()),
            (Shape::List { may_be_empty: false, .. }, Data::List(items)) if items.is_empty() => {
                self.fault(item, "must not be empty")
            }
            (Shape::List { item: each, .. }, Data::List(items)) => Some(self.list(items, each).into()),
            (Shape::Any, Data::List(items)) => Some(self.list(items, shape).into()),
            _ => match scalar(item, shape, self.source.dialect) {
                // A schema's bound may be rounded.
                Ok(value) if value.is_u64() && !value.is_i64() && !self.is_in_schema() => {
                    self.fault(item, "is a number that a cluster would round; put it in quotes")
                }
                read => read.map_or_else(|message| self.fault(item, message), Some),
            },
        }
    }

    /// Items at fault keep their places, so that the paths in later problems stay true.
    pub(super) fn list(&mut self, items: &'t [Item], shape: &Shape) -> Vec<Value> {
        let is_nodes = matches!(shape, Shape::Object(object) if object.name == "Node");
        let mut values = Vec::new();
        for (index, item) in items.iter().enumerate() {
            self.at(Step::Index(index), |walk| {
                let value = walk.value(item, shape).unwrap_or_else(|| shape.placeholder());
                if is_nodes {
                    let node = walk.typed(item, value).unwrap_or_default();
                    walk.nodes.push(node);
                } else {
                    values.push(value);
                }
            });
        }
        values
    }

    /// Visits each entry of a map, and reports the keys that cannot be taken as they are written.
    pub(super) fn each_entry(&mut self, map: &'t Item, mut visit: impl FnMut(&mut Self, &'t Entry)) {
        let mut seen = HashSet::with_capacity(map.entries().len());
        for entry in map.entries() {
            self.at(Step::Key(entry.key.to_string()), |walk| {
                let flaw = match walk.source.dialect {
                    _ if !seen.insert(&entry.key) => Some("is given more than once"),
                    _ if entry.is_bare && entry.key.contains(':') && entry.value.is_null() => {
                        Some("has no value; put a space after the colon")
                    }
                    Dialect::Resource if kubectl_alters(entry) => {
                        Some("kubectl does not read this key as text; put it in quotes")
                    }
                    Dialect::Resource if entry.is_contested => {
                        Some("kubectl lets the `<<` below replace this key; move the `<<` above it")
                    }
                    _ => None,
                };
                if let Some(flaw) = flaw {
                    walk.fault::<()>(&entry.value, flaw);
                }
                visit(walk, entry);
            });
        }
    }

    fn map(&mut self, item: &'t Item, shape: &Shape) -> Map<String, Value> {
        let mut values = Map::new();
        self.each_entry(item, |walk, entry| {
            if walk.is_plain() || !entry.value.is_null() {
                values.extend(walk.value(&entry.value, shape).map(|value| (entry.key.to_string(), value)));
            } else if &*entry.key != "default" && walk.is_in_schema() {
                walk.fault::<()>(&entry.value, NULL_IN_SCHEMA);
            }
        });
        values
    }

    fn object(&mut self, item: &'t Item, object: &Object) -> Map<String, Value> {
        if self.is_plain() {
            self.enter(item, object);
        }
        let mut values = Map::new();
        self.each_entry(item, |walk, entry| match walk.field_for(&entry.key, item, object) {
            Some(field) => {
                values.extend(walk.field(&entry.value, field, item).map(|it| (field.name.clone(), it)));
            }
            None => values.extend(walk.unknown(entry, item, object)),
        });
        // Only a node that runs another pipeline does without a prompt.
        let needs_prompt = object.name == "Node" && !values.contains_key("pipeline");
        for field in object.fields.iter().filter(|it| it.is_required || needs_prompt && it.name == "prompt") {
            if !values.contains_key(&field.name) {
                self.missing(item, field.spelling(self.source.dialect));
                values.insert(field.name.clone(), field.shape.placeholder());
            }
        }
        values
    }

    /// Reports that `object` lacks `key`, unless a fault explains that already.
    pub(super) fn missing(&mut self, object: &Item, key: &str) {
        let path = self.path.key(key);
        if !self.faults.is_dropped(&path) {
            self.faults.add(object.get(key).unwrap_or(object).line, &path, "is required".into());
        }
    }

    fn spelling<'o>(&self, field: &'o Field, object: &Object) -> Option<&'o str> {
        match self.source.dialect {
            Dialect::Resource => Some(&field.name),
            Dialect::Plain => plain::spelling(field, object),
        }
    }

    fn field_for<'o>(&self, key: &str, item: &Item, object: &'o Object) -> Option<&'o Field> {
        let key = if self.is_plain() { plain::usual_key(key, item, object) } else { key };
        object.fields.iter().find(|field| self.spelling(field, object) == Some(key))
    }

    fn field(&mut self, item: &'t Item, field: &Field, owner: &'t Item) -> Option<Value> {
        let value = match self.source.dialect {
            Dialect::Plain => self.import(item, field, owner)?,
            Dialect::Resource if item.is_null() => return None,
            Dialect::Resource => match plain::long_form(item, field) {
                Some(form) => self.fault(item, format!("in a resource this is written as `{form}`"))?,
                None => self.value(item, &field.shape)?,
            },
        };
        if field.is_supported {
            return Some(value);
        }
        self.fault(item, unsupported::key(&field.name, &value)?)
    }

    /// Reports an unknown key. A misspelt one still yields the field that was meant, so that nothing else misses it.
    fn unknown(&mut self, entry: &'t Entry, owner: &'t Item, object: &Object) -> Option<(String, Value)> {
        let key = entry.key.to_snake_case();
        if object.name == "Settings" && NODE_ONLY.contains(&key.as_str()) {
            return self.fault(&entry.value, "belongs to a node; defaults cannot set it");
        }
        let known: Vec<_> =
            object.fields.iter().filter_map(|it| Some((self.spelling(it, object)?, it))).collect();
        let Some(&(spelling, field)) = meant(&key, &known) else {
            return self.fault(&entry.value, "unknown key");
        };
        self.fault::<()>(&entry.value, format!("unknown key{}", did_you_mean(spelling)));
        if owner.get(spelling).is_some() {
            return None;
        }
        // It is only a guess, so what is wrong with the value goes unsaid.
        let faults = std::mem::take(&mut self.faults);
        let value = self.field(&entry.value, field, owner);
        self.faults = faults;
        self.faults.drop_sibling(&self.path, spelling);
        Some((field.name.clone(), value?))
    }
}

/// The field that `key`, in snake case, misspells. Failing that, one whose name has a word more or less.
fn meant<'a, 'o>(key: &str, known: &'a [(&'o str, &'o Field)]) -> Option<&'a (&'o str, &'o Field)> {
    let names = || known.iter().map(|(spelling, _)| spelling.to_snake_case());
    let extends = |long: &str, short: &str| {
        long.starts_with(&format!("{short}_")) || long.ends_with(&format!("_{short}"))
    };
    let name =
        closest(key, names()).or_else(|| names().find(|name| extends(name, key) || extends(key, name)))?;
    known.get(names().position(|other| other == name)?)
}
