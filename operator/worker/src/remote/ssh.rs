//! The `ssh` target: a machine that the system's client reaches.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{NonLocal, ssh_name};
use agentflow_link::{Failure, Outcome, Urgency};
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};

use super::channels::Wire;
use super::{Machine, install, refused};
use crate::attempt::Attempt;
use crate::checkout::ssh_keys;
use crate::local::{expand_home, write_private};

/// These win over the user's configuration, which may be meant for a person at a terminal.
const ALWAYS: [&str; 10] = [
    // With less it gives no cause, and with more the cause is not its last words.
    "LogLevel=INFO",
    "BatchMode=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "ControlMaster=no",
    "NoHostAuthenticationForLocalhost=no",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
];
/// The same, but only from OpenSSH 8.7 on, so they are given only to a client that has shown them.
const IF_KNOWN: [(&str, &str); 3] =
    [("stdinnull", "no"), ("sessiontype", "default"), ("forkafterauthentication", "no")];
const ONLY_GIVEN_HOSTS: [&str; 3] =
    ["UserKnownHostsFile=known_hosts", "GlobalKnownHostsFile=/dev/null", "UpdateHostKeys=no"];
const NEEDED: &str = "the Secret needs `ssh-privatekey` (or `identity`) and `known_hosts`";
const KEPT_BYTES: usize = 8 << 10;
const LAST_MOMENT: Duration = Duration::from_secs(5);

/// Where to log in, and with what. Whatever is absent is left to the user's configuration.
#[derive(Clone, Hash)]
pub(crate) struct Destination {
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    pub(crate) user: Option<String>,
    pub(crate) identity: Option<Identity>,
    /// The text of such a file. With it, no other key counts and no configuration is read.
    pub(crate) known_hosts: Option<String>,
}

#[derive(Clone, Hash)]
pub(crate) enum Identity {
    File(PathBuf),
    /// The text of a private key.
    Key(String),
}

pub(crate) async fn run(
    attempt: &Attempt,
    prompt: Bytes,
    cancelled: watch::Receiver<Option<Urgency>>,
) -> Outcome {
    let machine = async {
        let target = attempt.launch.task.target.non_local.as_deref().cloned().unwrap_or_default();
        let secret = attempt.launch.remote.as_ref().map(|it| it.secret.clone()).unwrap_or_default();
        let destination = Destination::of(&target, &secret, &attempt.pipeline_dir()).map_err(refused)?;
        attempt.host.machines.get(destination.key(), connect(destination, attempt.scratch.clone())).await
    };
    super::run(attempt, prompt, cancelled, machine).await
}

/// Keys that are given as text are in `scratch` until the client has logged in.
pub(crate) async fn connect(destination: Destination, scratch: Arc<Path>) -> Result<Machine, Failure> {
    let keys =
        tempfile::tempdir_in(&scratch).map_err(|error| refused(format!("cannot prepare ssh: {error}")))?;
    let wire = destination.shell(keys.path()).await.map_err(refused)?;
    Machine::through_shell(destination.name(), wire).await
}

/// Logs in to a target, and installs nothing. Both results are for people. `dir` is the pipeline's.
pub async fn probe_ssh(target: &NonLocal, secret: &Secret, dir: &Path) -> Result<String, String> {
    let destination = Destination::of(target, secret, dir)?;
    let keys = tempfile::tempdir().map_err(|error| error.to_string())?;
    install::probe(&destination.name(), destination.shell(keys.path()).await?).await
}

type Secret = std::collections::BTreeMap<String, Vec<u8>>;

impl Destination {
    fn of(target: &NonLocal, secret: &Secret, dir: &Path) -> Result<Self, String> {
        let keys = target.secret_ref.as_ref().map(|_| ssh_keys(secret, NEEDED)).transpose()?;
        let (key, known_hosts) = keys.unzip();
        let file = target.identity_file.as_ref().map(|file| Identity::File(dir.join(expand_home(file))));
        Ok(Self {
            host: target.host.clone().unwrap_or_default(),
            port: target.port,
            user: target.username.clone(),
            identity: key.map(Identity::Key).or(file),
            known_hosts,
        })
    }

    fn key(&self) -> String {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        format!("ssh {} {}", self.name(), BuildHasherDefault::<DefaultHasher>::new().hash_one(self))
    }

    fn name(&self) -> String {
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let port = self.port.map(|port| format!(" port {port}")).unwrap_or_default();
        format!("{user}{}{port}", self.host)
    }

    /// A wire to `sh` there, which ends with an error that says why. `keys` is a private directory.
    async fn shell(&self, keys: &Path) -> Result<impl Wire + use<>, String> {
        for name in self.user.iter().chain([&self.host]) {
            ssh_name(name).map_err(|why| format!("`{name}` {why}"))?;
        }
        let unstarted = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => "`ssh` was not found; install the OpenSSH client".into(),
            _ => format!("cannot start `ssh`: {error}"),
        };
        let (settings, mut client) = (self.settings(keys).await?, self.client(keys)?);
        let chosen =
            |name: &str| settings.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        for (name, value) in IF_KNOWN.into_iter().filter(|(name, _)| chosen(name).is_some()) {
            client.args(["-o", &format!("{name}={value}")]);
        }
        // The user's `no` would take a changed key too, and so is not left to apply.
        let takes_new_keys =
            matches!(chosen("stricthostkeychecking"), Some("accept-new" | "false" | "no" | "off"));
        let checking = if takes_new_keys { "accept-new" } else { "yes" };
        client.args(["-o", &format!("StrictHostKeyChecking={checking}"), "--", &self.host, "exec sh"]);
        client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(wire(client.spawn().map_err(unstarted)?))
    }

    /// What the user's configuration amounts to, if it is read.
    async fn settings(&self, keys: &Path) -> Result<String, String> {
        if self.known_hosts.is_some() {
            return Ok(String::new());
        }
        let settings = self.client(keys)?.args(["-G", "--", &self.host]).stdin(Stdio::null()).output().await;
        Ok(settings.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default())
    }

    /// The client with its options. Files are named from `keys`, since ssh expands `%` and more in a path.
    pub(crate) fn client(&self, keys: &Path) -> Result<Command, String> {
        let (mut client, mut options) = (Command::new("ssh"), ALWAYS.to_vec());
        client.env_remove(crate::TOKEN_VARIABLE).kill_on_drop(true).process_group(0);
        client.args(self.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        client.args(self.user.iter().flat_map(|user| ["-l", user]));
        let write = |name, text: &str| {
            write_private(&keys.join(name), text.as_bytes())
                .map_err(|error| format!("cannot prepare ssh: {error}"))
        };
        if let Some(hosts) = &self.known_hosts {
            write("known_hosts", hosts)?;
            client.args(["-F", "/dev/null"]).current_dir(keys);
            options.extend(ONLY_GIVEN_HOSTS);
        }
        match &self.identity {
            Some(Identity::Key(key)) => {
                write("key", key)?;
                client.args(["-i", "key"]).current_dir(keys);
                options.extend(["IdentitiesOnly=yes", "IdentityAgent=none"]);
            }
            Some(Identity::File(file)) => {
                let unusable = |error| format!("cannot use the key {}: {error}", file.display());
                // Of one that is missing ssh would only warn, and go on with other keys.
                let file = file.metadata().and_then(|_| std::path::absolute(file)).map_err(unusable)?;
                if file.to_string_lossy().contains(['%', '$']) {
                    _ = std::os::unix::fs::symlink(file, keys.join("key"));
                    client.args(["-i", "key"]).current_dir(keys);
                } else {
                    client.arg("-i").arg(file);
                }
                options.push("IdentitiesOnly=yes");
            }
            None => {}
        }
        client.args(options.into_iter().flat_map(|option| ["-o", option]));
        Ok(client)
    }
}

fn wire(mut client: Child) -> impl Wire {
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (client.stdin.take(), client.stdout.take(), client.stderr.take())
    else {
        unreachable!("all are piped")
    };
    let last_words = tokio::spawn(last_words(stderr));
    let ending = stream::once(async move {
        let said = timeout(LAST_MOMENT, last_words).await.ok().and_then(Result::ok).unwrap_or_default();
        let status = timeout(LAST_MOMENT, client.wait()).await.ok().and_then(Result::ok);
        let unexplained =
            || status.map_or("it was closed".into(), |status| format!("ssh ended with {status}"));
        Err(io::Error::other(cause(&said).unwrap_or_else(unexplained)))
    });
    let read = ReaderStream::with_capacity(stdout, agentflow_link::CHUNK_BYTES).chain(ending).boxed();
    tokio::io::join(StreamReader::new(read), stdin)
}

async fn last_words(mut stderr: ChildStderr) -> String {
    let mut kept = Vec::new();
    while stderr.read_buf(&mut kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
    String::from_utf8_lossy(&kept).into()
}

/// The end of what the client has said, or what its long warnings amount to.
pub(crate) fn cause(said: &str) -> Option<String> {
    if said.contains("Host key verification failed") {
        return Some(if said.contains("host key is known for") {
            "its host key is not known; add it to `known_hosts`, as logging in with `ssh` does".into()
        } else if said.contains("HAS CHANGED") {
            "its host key has changed, so this may be another machine; if you expect that, mend `known_hosts`"
                .into()
        } else {
            "its host key is not accepted by `known_hosts`".into()
        });
    }
    let is_news = |line: &&str| !line.is_empty() && !line.starts_with("Warning: Permanently added");
    let lines: Vec<_> = said.lines().map(str::trim).filter(is_news).collect();
    let last = lines[lines.len().saturating_sub(2)..].join("; ").replace("ssh: ", "").replace("error: ", "");
    Some(last.chars().filter(|it| !it.is_control()).take(500).collect()).filter(|_| !lines.is_empty())
}
