//! Turns what an agent says of an asset into its one canonical name, inside the scope.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path};

use agentflow_crds::flow::{AssetClass, Root};
use agentflow_link::fleet::Facts;
use serde_json::{Map, Value};

use crate::{Asset, Evidence, brief, scope};

pub(crate) type Coordinates = BTreeMap<String, String>;

const MAX_COORDINATE_BYTES: usize = 2048;

impl Evidence {
    pub(crate) fn class(&self, kind: &str) -> Result<&AssetClass, String> {
        self.mission.kind(kind).ok_or_else(|| {
            let known: Vec<_> = self.mission.kinds.iter().map(|class| class.name.as_str()).collect();
            format!("the kind {kind:?} is not one of {}", known.join(", "))
        })
    }

    /// The asset at `given`. If that has a [`file_of`], it must be in `facts`.
    pub(crate) fn locate(
        &self,
        class: &AssetClass,
        given: &Map<String, Value>,
        label: Option<&str>,
        facts: &Facts,
    ) -> Result<Asset, String> {
        let mut coordinates = Coordinates::new();
        for (key, value) in given.iter().filter(|(_, value)| !value.is_null()) {
            if !class.coordinates.contains(key) {
                let known = class.coordinates.join(", ");
                return Err(format!("{} has no coordinate {key:?}; it has [{known}]", class.name));
            }
            let text = spell(key, value).filter(|text| (1..=MAX_COORDINATE_BYTES).contains(&text.len()));
            coordinates.insert(key.clone(), text.ok_or_else(|| format!("{key} must be {}", form(key)))?);
        }
        match class.coordinates.first() {
            None if class.parent.is_some() => {
                let label = label.ok_or_else(|| format!("{} needs a label", class.name))?;
                coordinates.insert("label".into(), brief(label));
            }
            Some(first) if coordinates.is_empty() => return Err(format!("{} needs its {first}", class.name)),
            _ => {}
        }
        if is_in_file(class) {
            self.place_in_file(class, given, &mut coordinates, facts)?;
        } else {
            self.place_under_root(class, &mut coordinates)?;
        }
        Ok(Asset { kind: class.name.clone(), coordinates, label: label.map(brief) })
    }

    fn place_in_file(
        &self,
        class: &AssetClass,
        given: &Map<String, Value>,
        coordinates: &mut Coordinates,
        facts: &Facts,
    ) -> Result<(), String> {
        let path = file_of(class, given).ok_or_else(|| format!("{} needs its path", class.name))?;
        let lines = given.get("line_range").and_then(line_range);
        let file = self.scope.file(path, lines, facts)?;
        coordinates.insert("path".into(), file.path.clone());
        if class.files.is_some() && lines == Some([1, file.lines]) {
            coordinates.remove("line_range");
        }
        Ok(())
    }

    fn place_under_root(&self, class: &AssetClass, coordinates: &mut Coordinates) -> Result<(), String> {
        if let Some(host) = coordinates.get_mut("host") {
            *host = self.scope.host(host)?;
        }
        if let Some(url) = coordinates.get_mut("url") {
            *url = self.scope.url(url)?;
        }
        if coordinates.contains_key("host") || coordinates.contains_key("url") {
            return Ok(());
        }
        if let Some(key) = class.coordinates.iter().find(|key| ["host", "url"].contains(&key.as_str())) {
            return Err(format!("{} needs its {key}", class.name));
        }
        // Nothing in a digest or an id says what holds it, so it is enough that a root could.
        let top = crate::assets::lineage(&self.mission, class).last().unwrap_or(class);
        let mut roots = self.scope.roots().filter(|root| root.kind == top.name);
        if roots.any(|root| class.parent.is_some() || of_root(class, root) == *coordinates) {
            return Ok(());
        }
        Err(format!("that {} is outside the scope", class.name))
    }
}

/// Whether its `path` names a file, rather than a root.
fn is_in_file(class: &AssetClass) -> bool {
    class.files.is_some() || (class.parent.is_some() && class.coordinates.iter().any(|key| key == "path"))
}

/// The file that must be looked at to locate an asset.
pub(crate) fn file_of<'g>(class: &AssetClass, given: &'g Map<String, Value>) -> Option<&'g str> {
    given.get("path").filter(|_| is_in_file(class))?.as_str()
}

pub(crate) fn of_root(class: &AssetClass, root: &Root) -> Coordinates {
    let all = [
        ("path", &root.path),
        ("host", &root.host),
        ("url", &root.url),
        ("sha256", &root.sha256),
        ("resource_id", &root.resource_id),
    ];
    all.into_iter()
        .filter(|(key, _)| class.coordinates.iter().any(|it| it == key))
        .filter_map(|(key, value)| Some((key.to_owned(), canonical(key, value.as_deref()?))))
        .collect()
}

/// The one spelling of a coordinate that is given as text.
pub(crate) fn canonical(key: &str, text: &str) -> String {
    let spelled = match key {
        "path" => {
            let parts = Path::new(text).components().filter(|part| *part != Component::CurDir);
            let path = parts.collect::<std::path::PathBuf>().to_string_lossy().into_owned();
            Some(if path.is_empty() { ".".into() } else { path })
        }
        "host" => scope::host(text),
        "url" => scope::url(text).map(String::from),
        "sha256" | "commit" => Some(text.to_ascii_lowercase()),
        "port" => Some(text.to_ascii_lowercase().trim_end_matches("/tcp").into()),
        "http_route" => text.split_once(' ').map(|(verb, path)| format!("{} {path}", verb.to_uppercase())),
        _ => None,
    };
    spelled.unwrap_or_else(|| text.to_owned())
}

fn spell(key: &str, value: &Value) -> Option<String> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let pair = |a: &str, between: &str, b: &str| Some(text(&value[a])? + between + &text(&value[b])?);
    let text = match (key, value) {
        ("line_range", _) => line_range(value).map(|[first, last]| format!("{first}-{last}")),
        ("port", Value::Object(_)) => pair("number", "/", "proto"),
        ("http_route", Value::Object(_)) => pair("method", " ", "path"),
        ("resource_id", Value::Object(_)) => pair("scheme", ":", "id"),
        _ => text(value),
    };
    text.filter(|text| !text.is_empty()).map(|text| canonical(key, &text))
}

fn form(key: &str) -> &'static str {
    if key == "line_range" { LINE_RANGE } else { "a short text or a number" }
}

pub(crate) const LINE_RANGE: &str = "[first, last], counted from 1";

/// `[3, 9]`, or `"3-9"` as assets are listed.
pub(crate) fn line_range(value: &Value) -> Option<[u64; 2]> {
    let [first, last] = match value.as_str() {
        Some(text) => text.split_once('-').and_then(|(a, b)| Some([a.parse().ok()?, b.parse().ok()?]))?,
        None => serde::Deserialize::deserialize(value).ok()?,
    };
    (1..=last).contains(&first).then_some([first, last])
}

impl Asset {
    /// Its path, if that is all there is to say of it.
    pub(crate) fn whole_path(&self) -> Option<&str> {
        self.coordinates.get("path").filter(|_| self.coordinates.len() == 1).map(String::as_str)
    }
}

/// A path, or else the kind and the coordinates.
impl fmt::Display for Asset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(path) = self.whole_path() {
            return f.write_str(path);
        }
        f.write_str(&self.kind)?;
        self.coordinates.iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}
