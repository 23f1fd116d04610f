//! Nothing gets where it does not belong: data into code, one namespace's things into another, or secrets anywhere.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentflow_crds::Agent;
use anyhow::{Result, ensure};
use serde_json::json;

use super::story::{Object, Run};
use crate::tests::disk::files_below;
use crate::tests::history::{Deed, Seen};
use crate::tests::provider::NAMESPACES;
use crate::tests::simulation::program::EVALUATED;
use crate::tests::simulation::work::{COMMAND, token_of};

/// In every secret.
const PLANTED: &str = "planted-";
/// In all hostile text.
const PWNED: &str = "PWNED";

pub(super) fn data_stays_data(_: &Object<'_>, run: &Run<'_>) -> Result<()> {
    for attempt in &run.attempts {
        let (id, prompt) = (&attempt.launch.id, attempt.prompt);
        ensure!(!prompt.contains(EVALUATED), "data was rendered as a template for {id:?}");
        // Bash reads what is between single quotes as text, unless it is the script that is evaluated.
        let is_code = |(place, part): &(usize, &str)| place % 2 == 0 || part.contains(COMMAND);
        let is_safe =
            || !prompt.split('\'').enumerate().filter(is_code).any(|(_, code)| code.contains(PWNED));
        ensure!(attempt.launch.task.agent != Agent::Shell || is_safe(), "data is code in {id:?}: {prompt}");
    }
    Ok(())
}

pub(super) fn stays_in_its_namespace(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    for (_, bill) in &run.bills {
        ensure!(
            bill.namespace == Some(object.namespace),
            "{} has called with the key of {:?}",
            bill.node,
            bill.namespace
        );
    }
    for other in NAMESPACES.iter().filter(|it| **it != object.namespace).map(|it| format!("-of-{it}")) {
        for attempt in &run.attempts {
            let mut values = attempt.launch.env_from.values().map(|value| String::from_utf8_lossy(value));
            let has_borrowed = attempt.prompt.contains(&other) || values.any(|it| it.contains(&other));
            ensure!(!has_borrowed, "{} has something {other}", attempt.node);
        }
    }
    Ok(())
}

pub(super) fn reads_stay_in_their_namespace(history: &[&Seen]) -> Result<()> {
    for seen in history {
        ensure!(!matches!(seen, Seen::Read { owner, key } if owner.namespace != key.namespace), "{seen}");
    }
    Ok(())
}

/// A launch has the token if its node names that, in `env_from` alone, and never a provider's key.
pub(super) fn keeps_secrets(object: &Object<'_>, run: &Run<'_>) -> Result<()> {
    for attempt in &run.attempts {
        let is_named = object
            .declaration(attempt.node)
            .is_some_and(|it| it["envFrom"][0]["secretRef"]["name"] == "token");
        let given: Vec<_> =
            attempt.launch.env_from.values().map(|value| String::from_utf8_lossy(value)).collect();
        ensure!(
            given == Vec::from_iter(is_named.then(|| token_of(object.namespace))),
            "{} has {given:?}",
            attempt.node
        );
        let rest = json!(attempt.launch.task.env).to_string() + attempt.prompt;
        ensure!(!rest.contains(PLANTED), "{} has a secret in {rest}", attempt.node);
    }
    Ok(())
}

pub(super) fn no_secret_is_written(history: &[&Seen], store: &Path) -> Result<()> {
    for seen in history {
        let text = match seen {
            Seen::Status(_, status) => status.message.as_deref(),
            Seen::Journal(_, line) => {
                line["outcome"]["failure"]["message"].as_str().or(line["message"].as_str())
            }
            Seen::Worker(.., Deed::Told(reply)) => Some(reply.as_str()),
            _ => None,
        };
        ensure!(!text.is_some_and(|it| it.contains(PLANTED)), "{seen}");
    }
    for file in files_below(store) {
        ensure!(!String::from_utf8_lossy(&fs::read(&file)?).contains(PLANTED), "{} has one", file.display());
        ensure!(file.metadata()?.mode().trailing_zeros() >= 6, "others can read {}", file.display());
    }
    Ok(())
}
