//! What applying an object again makes of it.

use std::io;

use agentflow_console::streaming::bad_input;
use agentflow_crds::flow::{Dismissal, OperatorMessage};
use agentflow_crds::{Approval, Control, Resource};

/// `new`, with what the store and the steering verbs have added to `old`.
pub(crate) fn merge(old: &Resource, mut new: Resource) -> io::Result<Resource> {
    let (key, was) = (old.key(), old.meta());
    if was.deletion_timestamp.is_some() {
        return Err(bad_input(format!("{key} is being deleted; apply it again when it is gone")));
    }
    let frozen = match (old, &new) {
        (Resource::Secret(a), Resource::Secret(b)) => {
            a.immutable == Some(true) && (&a.data, a.immutable) != (&b.data, b.immutable)
        }
        (Resource::ConfigMap(a), Resource::ConfigMap(b)) => {
            a.immutable == Some(true)
                && (&a.data, &a.binary_data, a.immutable) != (&b.data, &b.binary_data, b.immutable)
        }
        _ => false,
    };
    if frozen {
        return Err(bad_input(format!("{key} is immutable; delete it first")));
    }
    let edited = i64::from(!old.has_spec_of(&new));
    let meta = new.meta_mut();
    (meta.uid, meta.creation_timestamp) = (was.uid.clone(), was.creation_timestamp.clone());
    meta.generation = was.generation.map(|generation| generation + edited);
    // A message for no particular run came with a manifest, and goes with it.
    let sent = OperatorMessage::all_of(was).into_iter().filter(|(_, message)| message.run.is_some());
    let mut sent: Vec<_> = sent.map(|(id, _)| format!("{}{id}", OperatorMessage::PREFIX)).collect();
    // So did a dismissal with no time.
    let dismissed = Dismissal::all_of(was).into_iter().filter(|(_, dismissal)| dismissal.at.is_some());
    sent.extend(dismissed.map(|(fingerprint, _)| Dismissal::annotation(&fingerprint)));
    sent.extend(Approval::all_of(was).into_keys());
    let is_steering = |name: &String| Control::is_annotation(name) || sent.contains(name);
    for (name, value) in was.annotations.iter().flatten().filter(|(name, _)| is_steering(name)) {
        meta.annotations.get_or_insert_default().entry(name.clone()).or_insert_with(|| value.clone());
    }
    Ok(new)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn applying_keeps_a_message_that_is_being_sent() {
        let object = |annotations: Value| -> Resource {
            let metadata = json!({"name": "a", "annotations": annotations});
            serde_json::from_value(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
                .unwrap()
        };
        let sent = r#"{"run": "r-1", "body": "Stop"}"#;
        let old = object(json!({"message.agentflow.dev/1": sent, "message.agentflow.dev/2": "From a file"}));
        assert_eq!(merge(&old, object(json!({}))).unwrap(), object(json!({"message.agentflow.dev/1": sent})));
    }
}
