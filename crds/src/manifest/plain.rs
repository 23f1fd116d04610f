//! What a plain file may say that a resource says in another way.

use std::sync::{Arc, LazyLock};

use heck::ToSnakeCase;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Number, Value, json};

use super::Dialect;
use super::scalar::Reading;
use super::shape::{Field, Object, Shape};
use super::tree::{Data, Item};
use super::walk::Walk;
use crate::flow::{Agentiflow, AgentiflowSpec};
use crate::problem::Step;
use crate::{FieldPath, Pipeline, PipelineSpec, names};

pub(super) static SPEC: LazyLock<Arc<Shape>> = LazyLock::new(Shape::of::<PipelineSpec>);
pub(super) static FLOW: LazyLock<Arc<Shape>> = LazyLock::new(Shape::of::<PlainFlow>);

/// A plain file that has one of these, and no `nodes`, is an Agentiflow.
pub(super) const FLOW_KEYS: [&str; 4] = ["lead", "goals", "scope", "pool"];

#[derive(Deserialize, JsonSchema)]
struct PlainFlow {
    name: String,
    #[serde(flatten)]
    spec: AgentiflowSpec,
}

/// Second names of keys: the type, the second name and the usual one.
pub(super) const SYNONYMS: [(&str, &str, &str); 6] = [
    ("Target", "mount_docker_socket", "mount_docker_daemon"),
    ("Target", "network", "network_policy"),
    ("NetworkPolicy", "network", "name"),
    ("Fanout", "as_", "as"),
    ("GroupBy", "from_", "from"),
    ("Batches", "from_", "from"),
];

/// The Pipeline that a plain file describes.
pub(super) fn pipeline(walk: &mut Walk) -> Option<Pipeline> {
    let mut spec: PipelineSpec = walk.root(&SPEC)?;
    if spec.title.is_none() {
        walk.missing(&walk.source.root, "name");
    }
    let name = names::slug(spec.title.as_deref().unwrap_or_default());
    spec.title.take_if(|title| *title == name);
    spec.nodes = std::mem::take(&mut walk.nodes.0).into();
    Some(Pipeline::new(&name, spec))
}

/// The Agentiflow that a plain file describes.
pub(super) fn flow(walk: &mut Walk) -> Option<Agentiflow> {
    let PlainFlow { name, spec } = walk.root(&FLOW)?;
    if spec.goals.as_ref().is_none_or(Vec::is_empty) && spec.coverage.is_none() {
        let problem = FieldPath::default().key("goals").problem("is required, unless there is `coverage`");
        walk.faults.adopt(vec![problem], walk.source);
    }
    Some(Agentiflow::new(&names::slug(&name), spec))
}

/// What a plain file calls `field`, if it has it.
pub(super) fn spelling<'a>(field: &'a Field, object: &Object) -> Option<&'a str> {
    match field.name.as_str() {
        "title" if object.name == "PipelineSpec" => Some("name"),
        "inherit" => None,
        _ => Some(field.spelling(Dialect::Plain)),
    }
}

/// `word` as a plain file spells it, if it names a field.
pub(super) fn respelt(word: &str) -> String {
    let is_field = word.contains(char::is_uppercase) && (SPEC.has_field(word) || FLOW.has_field(word));
    if is_field { word.to_snake_case() } else { word.into() }
}

/// The usual name of `key`, unless `item` has that one too.
pub(super) fn usual_key<'a>(key: &'a str, item: &Item, object: &Object) -> &'a str {
    let synonym = SYNONYMS.iter().find(|(owner, second, _)| *second == key && *owner == object.name);
    synonym.map(|(_, _, usual)| *usual).filter(|usual| item.get(usual).is_none()).unwrap_or(key)
}

/// How a resource writes `item`, if that is a plain file's shorthand.
pub(super) fn long_form(item: &Item, field: &Field) -> Option<&'static str> {
    match (field.name.as_str(), &item.data) {
        ("provider", _) if item.text().is_some() => Some("{name: ...}"),
        ("networkPolicy", _) if item.text().is_some() => Some("{mode: ...}"),
        ("workflows", _) if item.text() == Some("all") => Some(r#"["*"]"#),
        ("matrix", Data::Map(_)) => Some("[{name: ..., values: [...]}]"),
        ("derive", Data::Map(_)) => Some("[{name: ..., value: ...}]"),
        _ => None,
    }
}

/// Numbers and booleans may be written as text.
pub(super) fn coerced<'a>(reading: Reading<'a>, shape: &Shape) -> Reading<'a> {
    let coerced = match (shape, &reading) {
        (Shape::Number(_), Reading::Text(text)) => {
            text.trim().parse().ok().and_then(Number::from_f64).map(Reading::Number)
        }
        (Shape::Bool, Reading::Text(text)) => boolean(text),
        (Shape::Bool, Reading::Number(number)) => boolean(&number.to_string()),
        (Shape::Choice(choices), Reading::Bool(value)) if choices.iter().any(|it| it == "true") => {
            Some(Reading::Text(if *value { "true" } else { "false" }))
        }
        _ => None,
    };
    coerced.unwrap_or(reading)
}

fn boolean(text: &str) -> Option<Reading<'static>> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(Reading::Bool(true)),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(Reading::Bool(false)),
        _ => None,
    }
}

impl<'t> Walk<'t> {
    /// Notes which defaults lie beneath `item`, if it is a node or a layer of defaults.
    pub(super) fn enter(&mut self, item: &'t Item, object: &Object) {
        let root = &self.source.root;
        let base = root.get("node_defaults");
        self.weaker = match (object.name.as_str(), self.path.0.len()) {
            ("Node", _) => {
                let agent = item.text_of("agent").or_else(|| base?.text_of("agent")).unwrap_or_default();
                let layers = root.get("agent_defaults").map_or(&[][..], Item::entries).iter();
                // A fan-out may make the node any agent.
                let reaching = layers.filter(|layer| *layer.key == *agent.trim() || agent.contains("{{"));
                reaching.map(|layer| &layer.value).chain(base).collect()
            }
            ("Settings", 2) => base.into_iter().collect(),
            ("Settings", _) => Vec::new(),
            _ => return,
        };
    }

    /// The way to the value in hand from its node or layer of defaults.
    fn setting(&self) -> Option<&[Step]> {
        match &self.path.0[..] {
            [layer, rest @ ..] if layer.is("node_defaults") => Some(rest),
            [list, _, rest @ ..] if list.is("nodes") || list.is("agent_defaults") => Some(rest),
            _ => None,
        }
    }

    /// What the defaults give for the value in hand.
    fn inherited(&self) -> Option<&'t Item> {
        let descend = |layer: &'t Item, steps: &[Step]| {
            steps
                .iter()
                .try_fold(layer, |item, step| if let Step::Key(key) = step { item.get(key) } else { None })
        };
        let local = || match self.setting()? {
            [target, rest @ ..] if target.is("target") && rest.len() == 1 => {
                descend(self.source.root.get("local_target_defaults")?, rest)
            }
            _ => None,
        };
        let setting = self.setting()?;
        self.weaker.iter().find_map(|layer| descend(layer, setting)).or_else(local).filter(|it| !it.is_null())
    }

    /// The value that a resource has for `field` of `owner`, which the file gives as `item`.
    pub(super) fn import(&mut self, item: &'t Item, field: &Field, owner: &'t Item) -> Option<Value> {
        match (field.name.as_str(), Reading::of(item, Dialect::Plain)) {
            (_, Reading::Null) => self.null(item, field),
            ("provider", reading) => {
                let is_shorthand = matches!(reading, Reading::Text(_));
                let mut provider = match reading {
                    Reading::Text(name) => json!({"name": name.trim()}),
                    _ => self.value(item, &field.shape)?,
                };
                if self.inherited().is_some_and(|weaker| is_shorthand || weaker.text().is_some()) {
                    provider["inherit"] = false.into();
                }
                Some(provider)
            }
            ("workflows", Reading::Text("all")) => Some(json!(["*"])),
            ("shellInit", Reading::Text(command)) => Some(json!([command])),
            ("networkPolicy", Reading::Text(name)) if name.trim().is_empty() => {
                self.fault(item, "must not be empty")
            }
            ("networkPolicy", Reading::Text(name)) => {
                let kind = owner
                    .text_of("kind")
                    .or_else(|| self.weaker.iter().find_map(|it| it.get("target")?.text_of("kind")));
                Some(network_policy(name.trim(), kind == Some("cloud_hypervisor")))
            }
            ("matrix", Reading::Map) => {
                let values = Shape::List { item: Shape::Any.into(), may_be_empty: false };
                Some(self.named_list(item, "values", &values))
            }
            ("derive", Reading::Map) => Some(self.named_list(item, "value", &Shape::Any)),
            ("matrix" | "derive", other) => {
                self.fault(item, format!("must be a map, not {}", other.description()))
            }
            _ => self.value(item, &field.shape),
        }
    }

    /// A resource cannot hold a null, so one that has an effect becomes a value with that effect.
    fn null(&mut self, item: &Item, field: &Field) -> Option<Value> {
        if matches!(field.name.as_str(), "user" | "nssWrapperPath") {
            return Some("".into());
        }
        let is_layered = match self.setting()? {
            [_] => true,
            [object, _] => object.is("target") || object.is("provider"),
            _ => false,
        };
        self.inherited().filter(|_| is_layered && field.is_supported)?;
        match (field.name.as_str(), &*field.shape) {
            ("bootstrap", _) => Some("none".into()),
            ("provider" | "target", _) => Some(json!({"inherit": false})),
            ("cache", _) => Some(false.into()),
            ("successCriteria" | "onFailureRestart", _) => Some(json!([])),
            (_, Shape::List { .. } | Shape::Map(_)) if self.setting()?.len() == 2 => {
                Some(field.shape.placeholder())
            }
            (name, Shape::Text) if !matches!(name, "agent" | "tools" | "capture") => Some("".into()),
            _ => self.fault(item, "null cannot undo this default; give a value, or leave the key out"),
        }
    }

    /// An ordered map as a list, since an API server would sort its keys.
    fn named_list(&mut self, map: &'t Item, key: &str, shape: &Shape) -> Value {
        let mut list = Vec::new();
        self.each_entry(map, |walk, entry| {
            let value = walk.value(&entry.value, shape).unwrap_or_else(|| shape.placeholder());
            list.push(json!({"name": entry.key, key: value}));
        });
        list.into()
    }
}

fn network_policy(shorthand: &str, is_vm: bool) -> Value {
    match (shorthand, is_vm) {
        ("none" | "gateway", _) | ("bridge" | "host", false) => json!({"mode": shorthand}),
        (name, false) => json!({"mode": "custom", "name": name}),
        ("tap", true) => json!({
            "mode": "tap",
            "hostIp": "192.168.249.1",
            "hostMask": "255.255.255.0",
            "guestAddress": "192.168.249.2/24",
            "gateway": "192.168.249.1",
        }),
        (device, true) => json!({"mode": "tap", "tap": device, "dhcp": true}),
    }
}
