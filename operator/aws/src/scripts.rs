//! What a machine runs: as it boots, and when it is told to.
//!
//! It boots with a host key that we made, so our first connection is checked. That key is no secret from those who
//! can read its user data, so all that this connection does is fetch a key that the machine has made itself.

use std::fmt::Write;
use std::net::Ipv4Addr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Instance;

/// How often a machine must hear [`beat`].
pub const BEAT: Duration = Duration::from_mins(1);
/// A machine that has not heard it for this long ends itself.
pub const ABANDONED_MINUTES: u64 = 15;

pub(crate) const BOOT_KEY_VARIABLE: &str = "AGENTFLOW_BOOT_KEY";
/// How a container ends that has no sshd.
pub(crate) const NO_SSHD: u8 = 97;
/// These are the versions that our tests run.
pub(crate) const NODE_VERSION: &str = "26.10.0";
pub(crate) const PACKAGES: [(&str, &str); 4] = [
    ("codex", "@openai/codex@0.177.4"),
    ("claude", "@anthropic-ai/claude-code@2.1.358"),
    ("pi", "@earendil-works/pi-coding-agent@1.11.0"),
    ("kimi", "@moonshot-ai/kimi-code@2.11.1"),
];
const WATCH: &str = include_str!("scripts/watch.sh");
const ADD_PACKAGES: &str = include_str!("scripts/packages.sh");
/// How user data starts that cloud-init understands by itself.
const DIRECTIVES: [&str; 4] = ["#!", "#cloud-", "#include", "## template:"];

/// What a machine boots with.
pub struct Boot<'a> {
    /// The machine's name.
    pub machine: &'a str,
    /// A private ECDSA key. Clients prefer Ed25519, so nobody else comes to trust it.
    pub host_key: &'a str,
    /// The public key that may log in, unless the machine knows it already.
    pub client_key: Option<&'a str>,
}

/// It has the machine's name, so an image of the machine passes nothing in it on.
fn dir(machine: &str) -> String {
    format!("/var/lib/{machine}")
}

fn script(variables: &[(&str, &str)], parts: &[&str]) -> String {
    let assign =
        |(name, value): &(&str, &str)| format!("{name}={}\n", shlex::try_quote(value).unwrap_or_default());
    let lines = parts.iter().flat_map(|it| it.split_inclusive('\n')).map(str::trim_start);
    let lines = lines.filter(|line| !line.starts_with('#')).map(String::from);
    variables.iter().map(assign).chain(lines).collect()
}

impl Boot<'_> {
    /// A MIME message for cloud-init.
    pub(crate) fn user_data(&self, plan: &Instance) -> String {
        let (dir, minutes) = (dir(self.machine), ABANDONED_MINUTES.to_string());
        let hook = script(&[("dir", &dir), ("minutes", &minutes)], &[WATCH, include_str!("scripts/hook.sh")]);
        let keys = [("host_key", self.host_key), ("client_key", self.client_key.unwrap_or_default())];
        let variables = [&[("dir", dir.as_str()), ("user", &plan.username)], &keys[..]].concat();
        let ours = script(&variables, &[include_str!("scripts/instance.sh")]);
        let theirs = plan.user_data.as_ref().map(|text| {
            let is_plain = !DIRECTIVES.iter().any(|it| text.starts_with(it));
            if is_plain { format!("#!/bin/bash\nset -e\n{text}") } else { text.clone() }
        });
        let parts = [format!("#cloud-boothook\n#!/bin/sh\n{hook}"), format!("#!/bin/sh\n{ours}")];
        let mut message = "Content-Type: multipart/mixed; boundary=\"-\"\nMIME-Version: 1.0\n\n".to_owned();
        for part in parts.into_iter().chain(theirs) {
            // With this type, the first line of each says what it is.
            let head = "Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: base64";
            _ = write!(message, "---\n{head}\n\n{}\n", BASE64_STANDARD.encode(part));
        }
        message + "-----\n"
    }

    /// It holds no secret: the host key comes in [`BOOT_KEY_VARIABLE`].
    pub(crate) fn container_command(&self) -> String {
        let (dir, minutes, status) = (dir(self.machine), ABANDONED_MINUTES.to_string(), NO_SSHD.to_string());
        let client_key = self.client_key.unwrap_or_default();
        let variables =
            [("dir", &*dir), ("minutes", &minutes), ("no_sshd", &status), ("client_key", client_key)];
        script(&variables, &[WATCH, ADD_PACKAGES, include_str!("scripts/container.sh")])
    }
}

/// Tells a machine that it is still wanted.
pub fn beat(machine: &str) -> String {
    format!("touch {}/beat", dir(machine))
}

/// Tells a machine never to end itself.
pub fn keep(machine: &str) -> String {
    format!("touch {}/kept", dir(machine))
}

/// Prints what [`Greeting::read`] reads.
pub fn greet(machine: &str) -> String {
    format!(
        "{} && echo \"agentflow: ${{SSH_CLIENT%% *}} $(cat {}/host_key.pub)\"",
        beat(machine),
        dir(machine)
    )
}

/// What a machine says first.
#[derive(Debug, PartialEq, Eq)]
pub struct Greeting {
    /// Our address, as it sees that.
    pub client: Ipv4Addr,
    /// Its own public key, with its type.
    pub host_key: String,
}

impl Greeting {
    /// A login may print other lines too.
    pub fn read(output: &str) -> Option<Self> {
        let mut words = output.lines().rev().find_map(|line| line.strip_prefix("agentflow: "))?.split(' ');
        let (client, kind, key) = (words.next()?.parse().ok()?, words.next()?, words.next()?);
        (kind == "ssh-ed25519").then(|| Self { client, host_key: format!("{kind} {key}") })
    }
}

/// Waits until an instance has run its user data, and fails if that has.
pub fn await_boot() -> String {
    script(&[], &[include_str!("scripts/booted.sh")])
}

/// Installs those of `agents` that a machine lacks.
pub fn install(agents: &[String]) -> String {
    let wanted = PACKAGES.iter().filter(|(name, _)| agents.iter().any(|it| it == name));
    let wanted: Vec<_> = wanted.map(|(name, package)| format!("{name}={package}")).collect();
    let as_root = script(&[("node", NODE_VERSION)], &[ADD_PACKAGES, include_str!("scripts/agents.sh")]);
    script(&[("agents", &wanted.join(" ")), ("as_root", &as_root)], &[include_str!("scripts/missing.sh")])
}
