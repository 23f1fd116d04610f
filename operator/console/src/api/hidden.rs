//! Keeps the values that may be secrets out of a definition, and puts them back when it returns.

use std::io;

use agentflow_crds::{ObjectMeta, Resource};
use serde_json::Value;

use crate::streaming::bad_input;

const HIDDEN: &str = "<hidden>";
/// Where a key may be any part of an address after its host.
const SECRET_PATHS: [&str; 2] = ["mcps", "notify"];
const SECRET_MAPS: [&str; 2] = ["env", "headers"];
/// The user names the keys below these, so `env` means nothing there.
const FREE_FORM: [&str; 3] = ["inputs", "fanout", "outputSchema"];

/// What a person would have written.
pub(super) fn shown(mut object: Resource) -> io::Result<Resource> {
    object.set_status(None);
    let ObjectMeta { name, namespace, labels, mut annotations, .. } = std::mem::take(object.meta_mut());
    // One of these is a ticket, and another is a copy of the spec.
    let is_machinery = |key: &str| key.contains("agentflow.dev/") || key.contains("kubernetes.io/");
    annotations.get_or_insert_default().retain(|key, _| !is_machinery(key));
    annotations.take_if(|all| all.is_empty());
    *object.meta_mut() = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
    edited(&object, &Value::Null, &mut |secret, _, value, _| {
        *value = secret.hidden(value);
        Ok(())
    })
}

/// Whether [`restore_hidden`] has anything to do.
pub fn has_hidden(object: &Resource) -> bool {
    restore_hidden(object, None).is_err()
}

/// `object` with the value that `stored` has in the place of each `<hidden>`.
pub fn restore_hidden(object: &Resource, stored: Option<&Resource>) -> io::Result<Resource> {
    edited(object, &serde_json::to_value(stored)?, &mut |secret, name, value, stored| {
        let unknown = || {
            bad_input(format!("{}: `{name}` has `{HIDDEN}`, and no stored value there to keep", object.key()))
        };
        *value = secret.restored(value, stored).ok_or_else(unknown)?;
        Ok(())
    })
}

/// A value that may hold a key.
#[derive(Clone, Copy)]
enum Secret {
    Text,
    /// They are hidden as one, so that adding another does not shift them.
    Arguments,
    /// It stays valid, as a definition is checked before anything is put back.
    Address {
        has_secret_path: bool,
    },
}

impl Secret {
    fn at(holder: &str, key: &str) -> Option<Self> {
        match key {
            "args" | "extraArgs" if holder != "target" => Some(Self::Arguments),
            "url" | "baseUrl" | "apiUrl" => {
                Some(Self::Address { has_secret_path: SECRET_PATHS.contains(&holder) })
            }
            _ => None,
        }
    }

    fn hidden(self, value: &Value) -> Value {
        match (self, value) {
            (Self::Text, _) => HIDDEN.into(),
            (Self::Arguments, Value::Array(all)) if !all.is_empty() => vec![HIDDEN].into(),
            (Self::Address { has_secret_path }, Value::String(url)) => {
                hidden_address(url, has_secret_path).into()
            }
            _ => value.clone(),
        }
    }

    /// `None` if `stored` is not what `value` hides.
    fn restored(self, value: &Value, stored: &Value) -> Option<Value> {
        match (self, value) {
            (Self::Text, _) if value == HIDDEN => stored.as_str().map(Value::from),
            (Self::Arguments, Value::Array(all)) => {
                let parts = all
                    .iter()
                    .map(|it| if it == HIDDEN { stored.as_array().cloned() } else { Some(vec![it.clone()]) });
                parts.collect::<Option<Vec<_>>>().map(|parts| parts.concat().into())
            }
            (Self::Address { .. }, Value::String(url)) if url.contains(HIDDEN) => {
                (self.hidden(stored) == *value).then(|| stored.clone())
            }
            _ => Some(value.clone()),
        }
    }
}

/// It goes by the text, as an address may be a template.
fn hidden_address(url: &str, has_secret_path: bool) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| *scheme != "ssh") else {
        return url.into();
    };
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let authority =
        authority.rsplit_once('@').map_or(authority.into(), |(_, host)| format!("{HIDDEN}@{host}"));
    let shown = rest.find(|c| matches!(c, '?' | '#') || has_secret_path).filter(|at| at + 1 < rest.len());
    let rest = shown.map_or(rest.into(), |at| format!("{}{HIDDEN}", &rest[..=at]));
    format!("{scheme}://{authority}{rest}")
}

/// Is given a secret's name, its value, and what the stored object has in its place.
type Edit<'a> = dyn FnMut(Secret, &str, &mut Value, &Value) -> io::Result<()> + 'a;

fn edited(object: &Resource, stored: &Value, edit: &mut Edit<'_>) -> io::Result<Resource> {
    let mut json = serde_json::to_value(object)?;
    if let Some(spec) = json.get_mut("spec") {
        walk("spec", spec, &stored["spec"], edit)?;
    }
    Ok(serde_json::from_str(&json.to_string())?)
}

fn walk(holder: &str, value: &mut Value, stored: &Value, edit: &mut Edit<'_>) -> io::Result<()> {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields.iter_mut().filter(|(key, _)| !FREE_FORM.contains(&key.as_str())) {
                if let Some(map) = value.as_object_mut().filter(|_| SECRET_MAPS.contains(&key.as_str())) {
                    map.iter_mut()
                        .try_for_each(|(name, value)| edit(Secret::Text, name, value, &stored[key][name]))?;
                } else if let Some(secret) = Secret::at(holder, key) {
                    edit(secret, key, value, &stored[key])?;
                } else {
                    walk(key, value, &stored[key], edit)?;
                }
            }
        }
        Value::Array(items) => {
            let label = |item: &Value| Some(item.get("id").or(item.get("name"))?.as_str()?.to_owned());
            let labelled =
                stored.as_array().into_iter().flatten().filter_map(|item| Some((label(item)?, item)));
            let labelled: std::collections::HashMap<_, _> = labelled.collect();
            for (index, item) in items.iter_mut().enumerate() {
                let same = label(item).map_or(stored.get(index), |label| labelled.get(&label).copied());
                walk(holder, item, same.unwrap_or(&Value::Null), edit)?;
            }
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pipeline(nodes: &Value) -> Resource {
        let annotations = json!({"agentflow.dev/ticket": "secret-0", "note": "kept"});
        let object = json!({
            "apiVersion": "agentflow.dev/v1alpha1", "kind": "Pipeline", "metadata": {"name": "p", "annotations": annotations},
            "spec": {"inputs": {"env": {"default": "staging"}}, "nodes": nodes},
        });
        serde_json::from_str(&object.to_string()).expect("a Pipeline")
    }

    fn node(id: &str, secret: &str) -> Value {
        let schema = json!({"properties": {"env": {"enum": ["test"]}}});
        json!({"id": id, "prompt": "p", "outputSchema": schema, "env": {"KEY": secret}, "mcps": [{"name": "m", "headers": {"X": secret}}]})
    }

    #[test]
    fn a_hidden_value_comes_back_to_its_own_node_only() {
        let stored = pipeline(&json!([node("a", "secret-1"), node("b", "secret-2")]));
        let text = serde_json::to_string(&shown(stored.clone()).expect("shown")).expect("JSON");
        assert!(!text.contains("secret-") && text.contains("staging") && text.contains("kept"), "{text}");

        let reordered = pipeline(&json!([node("b", HIDDEN), node("a", "new")]));
        assert!(has_hidden(&reordered) && !has_hidden(&stored));
        let restored = restore_hidden(&reordered, Some(&stored)).expect("restored");
        assert_eq!(restored, pipeline(&json!([node("b", "secret-2"), node("a", "new")])));

        let error =
            restore_hidden(&pipeline(&json!([node("c", HIDDEN)])), Some(&stored)).expect_err("unknown");
        assert!(error.to_string().contains("no stored value"), "{error}");
    }

    #[test]
    fn an_address_keeps_its_host_and_gets_its_key_back_only_there() {
        for (url, has_secret_path, expected) in [
            ("https://a.test/key/mcp?x=key", true, "https://a.test/<hidden>"),
            ("https://a.test?key", true, "https://a.test?<hidden>"),
            ("http://a.test:80/", true, "http://a.test:80/"),
            ("https://me:k@y@a.test/v1?key=é", false, "https://<hidden>@a.test/v1?<hidden>"),
            ("https://a.test/{{ inputs.repository }}", false, "https://a.test/{{ inputs.repository }}"),
            ("ssh://git@a.test/b", false, "ssh://git@a.test/b"),
        ] {
            let (secret, url) = (Secret::Address { has_secret_path }, json!(url));
            assert_eq!(secret.hidden(&url), expected);
            assert_eq!(secret.restored(&json!(expected), &url), Some(url.clone()));
            assert_eq!(secret.restored(&json!("https://b.test/<hidden>"), &url), None);
        }
    }

    #[test]
    fn arguments_come_back_between_those_that_were_added() {
        let restored = |stored| Secret::Arguments.restored(&json!(["a", HIDDEN, "z"]), &stored);
        assert_eq!(restored(json!(["--key", "k"])), Some(json!(["a", "--key", "k", "z"])));
        assert_eq!(restored(Value::Null), None);
    }
}
