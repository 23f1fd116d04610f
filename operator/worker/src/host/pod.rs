//! What a worker in a Pod may do to the machine beneath it.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use agentflow_crds::{ContainerEngine, DockerOptions, NetworkMode, Target, TargetKind};
use serde::{Deserialize, Serialize};

use crate::DockerAccess;

/// Each is a list of namespaces in the chart's `executors.allow`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Permission {
    /// Containers on the machine's engine.
    Docker,
    /// VMs on the machine's KVM.
    Kvm,
    /// The machine's directories.
    HostMounts,
    /// Privileged containers.
    Privileged,
    /// The engine's socket, in a container or in reach of a process in the Pod.
    DaemonSocket,
    /// The machine's network, or another of the engine's.
    HostNetwork,
}

impl Permission {
    /// What a target needs, each with the field that asks for it.
    pub fn needed_by(target: &Target) -> Vec<(&'static str, Self)> {
        let (kind, fields) = (target.kind.unwrap_or_default(), target.non_local.as_deref().cloned());
        let fields = fields.unwrap_or_default();
        let (options, _) = DockerOptions::parse(&fields.extra_args.unwrap_or_default());
        let is_container = matches!(kind, TargetKind::Docker | TargetKind::Container);
        let needs = [
            ("kind", Self::Docker, is_container),
            ("kind", Self::Kvm, kind == TargetKind::CloudHypervisor),
            (
                "mounts",
                Self::HostMounts,
                is_container && fields.mounts.iter().flatten().any(|it| it.source.starts_with('/')),
            ),
            ("privileged", Self::Privileged, fields.privileged == Some(true)),
            ("extraArgs", Self::Privileged, options.oom_kill_disable == Some(true)),
            // The engine itself connects to wherever a driver is told to, with the machine's credentials.
            ("extraArgs", Self::DaemonSocket, options.is_logged()),
            ("mountDockerDaemon", Self::DaemonSocket, fields.mount_docker_daemon == Some(true)),
            (
                "networkPolicy",
                Self::HostNetwork,
                matches!(target.network_mode(), Some(NetworkMode::Host | NetworkMode::Custom)),
            ),
        ];
        needs.into_iter().filter(|(.., is_needed)| *is_needed).map(|(field, it, _)| (field, it)).collect()
    }

    /// Says which value gives it.
    pub fn advice(self, namespace: &str) -> String {
        format!("needs the namespace `{namespace}` in the chart's `executors.allow.{self}`")
    }
}

/// What the operator tells a worker about its Pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pod {
    /// Its namespace.
    pub namespace: String,
    /// What that is allowed.
    pub granted: BTreeSet<Permission>,
    /// Its workspace's volume.
    pub workspace: PathBuf,
    /// Whether that is read-only, which the engine does not know.
    pub is_read_only: bool,
    /// Paths in the Pod, each with its path on the machine. It is empty unless the Pod has the engine.
    pub volumes: Vec<(PathBuf, PathBuf)>,
    /// The value of [`Pod::LABEL`] for its containers.
    pub label: String,
}

impl Pod {
    /// Names the Pod that a container must not outlive, as `NAMESPACE/NAME/UID`.
    pub const LABEL: &str = "agentflow.dev/pod";

    /// Each field of `target` that this Pod cannot or may not serve, and why.
    pub fn refusals(&self, target: &Target) -> Vec<(&'static str, String)> {
        let lacking = Permission::needed_by(target).into_iter().filter(|(_, it)| !self.granted.contains(it));
        let mut refusals: Vec<_> = lacking.map(|(field, it)| (field, it.advice(&self.namespace))).collect();
        let fields = target.non_local.as_deref().cloned().unwrap_or_default();
        let leaves = |source: &str| {
            source.starts_with('~') || Path::new(source).components().any(|it| it == Component::ParentDir)
        };
        let sources = || fields.mounts.iter().flatten().map(|mount| &*mount.source);
        let is_vm = target.kind == Some(TargetKind::CloudHypervisor);
        let impossible = [
            (
                "mounts",
                is_vm && sources().any(|it| it.starts_with('/')),
                "in a cluster, a VM can mount only from the workspace",
            ),
            (
                "networkPolicy",
                target.network_mode() == Some(NetworkMode::Tap),
                "a Pod cannot make a TAP device; use `gateway`",
            ),
            (
                "dockerDaemonSocket",
                fields.docker_daemon_socket.is_some(),
                "in a cluster, the chart's `executors.docker.socket` names it",
            ),
            (
                "engine",
                ContainerEngine::of(target) != ContainerEngine::Docker,
                "in a cluster, the chart's `executors.docker.socket` chooses it",
            ),
            (
                "secretRef",
                target.kind == Some(TargetKind::Ssh) && fields.secret_ref.is_none(),
                "in a cluster, it must name a Secret with `ssh-privatekey` and `known_hosts`",
            ),
            (
                "dockerfile",
                fields.dockerfile.is_some(),
                "a Pod cannot build it; push an image, and name that in `image`",
            ),
            ("mounts", sources().any(leaves), "in a cluster, a source must not have `~` or `..`"),
        ];
        refusals.extend(impossible.into_iter().filter(|it| it.1).map(|(field, _, why)| (field, why.into())));
        let own_code = [
            ("kind", target.kind.unwrap_or_default() == TargetKind::Local),
            ("binary", fields.binary.is_some()),
            ("virtiofsd", fields.virtiofsd.is_some()),
        ];
        refusals.extend(
            own_code.into_iter().filter(|it| it.1).filter_map(|(field, _)| Some((field, self.own_code()?))),
        );
        refusals
    }

    /// Why the manifest's own code may not run in this Pod, if it may not.
    pub fn own_code(&self) -> Option<String> {
        let is_exposed = !self.volumes.is_empty() && !self.granted.contains(&Permission::DaemonSocket);
        let advice = || Permission::DaemonSocket.advice(&self.namespace);
        is_exposed.then(|| {
            format!("runs code beside the engine's socket, in a run with containers, so it {}", advice())
        })
    }

    pub(super) fn check(&self, target: &Target) -> Result<(), String> {
        self.refusals(target).first().map_or(Ok(()), |(field, why)| Err(format!("target.{field}: {why}")))
    }

    /// Whether `real` is or holds something of the worker's own, of its kernel's or of the machine's.
    pub(super) fn is_private(&self, real: &Path) -> bool {
        let overlaps = |dir: &&str| real.starts_with(dir) || Path::new(dir).starts_with(real);
        !real.starts_with(&self.workspace)
            && ["/agentflow", "/dev", "/proc", "/run", "/sys", "/var/run"].iter().any(overlaps)
    }

    /// How the engine knows this Pod's files and containers.
    pub fn docker_access(&self) -> DockerAccess {
        DockerAccess {
            host_paths: Some(self.volumes.clone()),
            labels: [(Self::LABEL.into(), self.label.clone())].into(),
        }
    }
}
