//! What the targets on other machines have in common.

use std::str::FromStr;

use crate::names;

/// What a `sync` node sends, as its prompt says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum SyncMode {
    /// `.git`, and the files that git does not ignore.
    Repo,
    /// All but `.agentflow`, `node_modules` and `.venv`.
    Full,
}

impl FromStr for SyncMode {
    type Err = &'static str;

    fn from_str(prompt: &str) -> Result<Self, Self::Err> {
        let is_named = |mode: &Self| prompt.trim().eq_ignore_ascii_case(&mode.to_string());
        [Self::Repo, Self::Full]
            .into_iter()
            .find(is_named)
            .ok_or("the prompt of a `sync` node must be `repo` or `full`")
    }
}

/// Checks a host or a user. It is an argument of ssh, whose `ProxyCommand` or `Match exec` may paste it into a script.
pub fn ssh_name(name: &str) -> Result<(), String> {
    let is_plain = !name.starts_with('-') && !name.contains("@-") && names::has_only(name, "._-:@");
    is_plain
        .then_some(())
        .ok_or_else(|| "must not start with `-`, and may hold only letters, digits and `._-:@`".into())
}
