//! How what we make is named and tagged, so that anyone can find it again.

use ring::digest::{SHA256, digest};

use crate::query::Tag;

pub(crate) const MACHINE: &str = "agentflow:machine";
/// No sweep removes what has it. Its value may say which node's attempts it stands for.
pub(crate) const KEPT: &str = "agentflow:kept";
/// Whoever ends an instance that has it saves an image first.
pub(crate) const SNAPSHOT: &str = "agentflow:snapshot";
/// As a value, takes either back. Removing a tag would need one more permission.
pub(crate) const OFF: &str = "false";
const MAX_VALUE_CHARS: usize = 255;

/// What one machine is known by.
#[derive(Clone, Debug)]
pub struct Names {
    /// Of the machine and of all that is made for it. It is also the token that makes a launch happen once.
    pub machine: String,
    pub(crate) tags: Vec<Tag>,
    /// The same for each attempt of its node.
    pub(crate) lineage: String,
}

impl Names {
    /// For a new machine of `worker`, whose id is its run's with `-w` and a number.
    pub fn new(installation: &str, worker: &str, node: &str) -> Self {
        let machine = format!("{}{:012x}", Self::prefix(worker), fastrand::u64(..1 << 48));
        let run = worker.rsplit_once("-w").map_or(worker, |(run, _)| run);
        let tags = [
            ("Name", &*format!("agentflow {node}")),
            ("agentflow:installation", installation),
            ("agentflow:run", run),
            ("agentflow:node", node),
            (MACHINE, &machine),
        ]
        .map(|(key, value)| tag(key, value));
        Self { machine, tags: tags.into(), lineage: short_digest(&format!("{run} {node}")) }
    }

    /// How the names of all of a worker's machines start.
    pub fn prefix(worker: &str) -> String {
        format!("agentflow-{}-", short_digest(worker))
    }
}

fn short_digest(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..10])
}

/// ECS takes only these characters, and no value that starts with `aws:`, as a host of that name would give.
pub(crate) fn tag(key: &str, value: &str) -> Tag {
    let fit = |c: char| if c.is_ascii_alphanumeric() || " +-=._:/@".contains(c) { c } else { '_' };
    let is_reserved = value.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aws:"));
    let chars = is_reserved.then_some('_').into_iter().chain(value.chars().map(fit));
    Tag { key: key.into(), value: chars.take(MAX_VALUE_CHARS).collect() }
}
