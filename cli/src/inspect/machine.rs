//! Shows a machine that SSH reaches. What is absent is left to the client's configuration.

use std::path::{Path, PathBuf};

use agentflow_crds::{Target, TargetKind};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Machine {
    kind: TargetKind,
    host: String,
    port: Option<u16>,
    username: Option<String>,
    identity_file: Option<String>,
    secret: Option<String>,
}

/// The pipeline's directory as the target has it.
pub(super) fn working_dir(target: &Target, local: &Path) -> PathBuf {
    target.remote_workdir().unwrap_or_else(|| local.into())
}

impl Machine {
    pub(super) fn of(target: &Target) -> Option<Self> {
        let fields = target.non_local.as_deref()?.clone();
        Some(Self {
            kind: target.kind?,
            host: fields.host?,
            port: fields.port,
            username: fields.username,
            identity_file: fields.identity_file,
            secret: target.secret().cloned(),
        })
    }

    pub(super) fn text(&self) -> String {
        let user = self.username.as_ref().map(|name| format!("{name}@")).unwrap_or_default();
        let details = [
            self.port.map(|port| format!(", port {port}")),
            self.identity_file.as_ref().map(|file| format!(", key {file}")),
            self.secret.as_ref().map(|name| format!(", keys of secret/{name}")),
        ];
        format!("{} {user}{}{}", self.kind, self.host, details.into_iter().flatten().collect::<String>())
    }
}
