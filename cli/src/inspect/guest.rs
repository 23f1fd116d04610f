//! Shows a container or a VM with its defaults filled in.

use agentflow_crds::{Mount, NetworkMode, Target, TargetKind};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Guest {
    kind: TargetKind,
    /// Of a VM, its `rootfs`.
    image: String,
    network: NetworkMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    network_name: Option<String>,
    hosts: Vec<String>,
    /// The working directory comes first.
    mounts: Vec<Mount>,
}

impl Guest {
    pub(super) fn of(target: &Target) -> Option<Self> {
        let kind = target
            .kind
            .filter(|it| !matches!(it, TargetKind::Local | TargetKind::Pod) && !target.is_remote())?;
        let fields = target.non_local.as_deref().cloned().unwrap_or_default();
        let policy = fields.network_policy.unwrap_or_default();
        let workdir = Mount {
            source: ".".into(),
            target: fields.workdir_mount.unwrap_or_else(|| "/workspace".into()),
            read_only: fields.workdir_read_only.or(Some(false)),
        };
        let filled = |it: &Mount| Mount {
            read_only: it.read_only.or(Some(kind == TargetKind::CloudHypervisor)),
            ..it.clone()
        };
        Some(Self {
            kind,
            image: fields.rootfs.or(fields.image).unwrap_or_else(|| agentflow_worker::DEFAULT_IMAGE.into()),
            network: target.network_mode().unwrap_or(NetworkMode::Bridge),
            network_name: policy.name,
            hosts: policy.hosts.unwrap_or_default(),
            mounts: [workdir].into_iter().chain(target.mounts().iter().map(filled)).collect(),
        })
    }

    pub(super) fn text(&self) -> String {
        let hosts =
            if self.hosts.is_empty() { String::new() } else { format!(" to {}", self.hosts.join(", ")) };
        let network =
            self.network_name.clone().unwrap_or_else(|| format!("{:?}", self.network).to_lowercase());
        let head = format!("{} {}, network {network}{hosts}", self.kind, self.image);
        let mount = |it: &Mount| {
            let access = if it.read_only == Some(true) { "read-only" } else { "writable" };
            format!("{} at {}, {access}", it.source, it.target)
        };
        [head].into_iter().chain(self.mounts.iter().map(mount)).collect::<Vec<_>>().join("\n")
    }
}
