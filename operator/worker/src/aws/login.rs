//! Keys for one machine, and commands over ssh with them.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use agentflow_link::Failure;
use tokio::process::Command;
use tokio::time::sleep;

use crate::remote::ssh::{self, Destination, Identity};
use crate::remote::{Machine, refused};

/// Both halves are kept in memory only.
pub(super) struct KeyPair {
    pub(super) private: String,
    pub(super) public: String,
}

impl KeyPair {
    pub(super) async fn new(kind: &str, scratch: &Path) -> Result<Self, Failure> {
        let made = async {
            let (dir, mut maker) = (tempfile::tempdir_in(scratch)?, Command::new("ssh-keygen"));
            maker.args(["-q", "-t", kind, "-N", "", "-C", "", "-f", "key"]).current_dir(&dir);
            let output = maker.stdin(Stdio::null()).kill_on_drop(true).output().await?;
            if !output.status.success() {
                return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()));
            }
            let read = |name| fs::read_to_string(dir.path().join(name));
            Ok(Self { private: read("key")?, public: read("key.pub")?.trim().into() })
        };
        made.await
            .map_err(|error| refused(format!("cannot run `ssh-keygen`, of the OpenSSH client: {error}")))
    }
}

/// It trusts one host key and no other.
#[derive(Clone)]
pub(super) struct Login {
    destination: Destination,
    scratch: Arc<Path>,
}

impl Login {
    pub(super) fn new(
        address: Ipv4Addr,
        user: &str,
        identity: Identity,
        host_key: &str,
        scratch: Arc<Path>,
    ) -> Self {
        let destination = Destination {
            host: address.to_string(),
            port: None,
            user: Some(user.into()),
            identity: Some(identity),
            known_hosts: Some(format!("{address} {host_key}\n")),
        };
        Self { destination, scratch }
    }

    pub(super) async fn connect(self) -> Result<Machine, Failure> {
        ssh::connect(self.destination, self.scratch).await
    }

    /// Whether the script has succeeded, and what it has printed. The error says why the connection has failed.
    pub(super) async fn run(&self, script: &str) -> Result<(bool, String), String> {
        let unstarted = |error| format!("cannot start `ssh`: {error}");
        let keys = tempfile::tempdir_in(&self.scratch).map_err(unstarted)?;
        let line = format!("sh -c {} 2>&1", shlex::try_quote(script).unwrap_or_default());
        let mut client = self.destination.client(keys.path())?;
        client.args([
            "-o",
            "StrictHostKeyChecking=yes",
            "-o",
            "ConnectTimeout=15",
            "--",
            &self.destination.host,
            &line,
        ]);
        let output = client.stdin(Stdio::null()).output().await.map_err(unstarted)?;
        let said = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(255) | None if said.contains("Host key verification failed") => {
                Err("it does not show its host key; the image must run its user data with cloud-init".into())
            }
            Some(255) | None => Err(ssh::cause(&said).unwrap_or_else(|| "the connection was closed".into())),
            Some(code) => Ok((code == 0, String::from_utf8_lossy(&output.stdout).into())),
        }
    }

    pub(super) async fn repeat(self, script: String, pause: Duration) {
        loop {
            sleep(pause).await;
            _ = self.run(&script).await;
        }
    }
}
