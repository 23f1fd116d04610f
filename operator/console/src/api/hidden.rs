//! Keeps the values that may be secrets out of a definition, and puts them back when it returns.

use std::io;

use agentflow_crds::{ObjectMeta, Resource};
use serde_json::Value;

use crate::streaming::bad_input;

const HIDDEN: &str = "<hidden>";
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
    edited(&object, &Value::Null, &mut |_, value, _| {
        *value = HIDDEN.into();
        Ok(())
    })
}

/// Whether [`restore_hidden`] has anything to do.
pub fn has_hidden(object: &Resource) -> bool {
    restore_hidden(object, None).is_err()
}

/// `object` with the value that `stored` has in the place of each `<hidden>`.
pub fn restore_hidden(object: &Resource, stored: Option<&Resource>) -> io::Result<Resource> {
    edited(object, &serde_json::to_value(stored)?, &mut |name, value, stored| {
        if value == HIDDEN {
            let unknown = || {
                bad_input(format!(
                    "{}: `{name}` is `{HIDDEN}`, and has no stored value there to keep",
                    object.key()
                ))
            };
            *value = stored.as_str().ok_or_else(unknown)?.into();
        }
        Ok(())
    })
}

/// Is given a secret's name, its value, and what the stored object has in its place.
type Edit<'a> = dyn FnMut(&str, &mut Value, &Value) -> io::Result<()> + 'a;

fn edited(object: &Resource, stored: &Value, edit: &mut Edit<'_>) -> io::Result<Resource> {
    let mut json = serde_json::to_value(object)?;
    if let Some(spec) = json.get_mut("spec") {
        walk(spec, &stored["spec"], edit)?;
    }
    Ok(serde_json::from_str(&json.to_string())?)
}

fn walk(value: &mut Value, stored: &Value, edit: &mut Edit<'_>) -> io::Result<()> {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields.iter_mut().filter(|(key, _)| !FREE_FORM.contains(&key.as_str())) {
                match value.as_object_mut().filter(|_| SECRET_MAPS.contains(&key.as_str())) {
                    Some(map) => {
                        map.iter_mut().try_for_each(|(name, value)| edit(name, value, &stored[key][name]))?;
                    }
                    None => walk(value, &stored[key], edit)?,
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
                walk(item, same.unwrap_or(&Value::Null), edit)?;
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
}
