//! Where a node runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::skip_serializing_none;

use crate::{PodSettings, Resources, SecretName};

/// Where a node runs. Each field belongs to some kinds only.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// Defaults to `local`: in the run's worker.
    pub kind: Option<TargetKind>,
    /// Local, Pod, SSH: the working directory, relative to the pipeline's. It is created if it is missing.
    pub cwd: Option<String>,
    /// Local, Pod, SSH: a shell command line that wraps the node's command, such as `bash -lc`.
    pub shell: Option<String>,
    /// Local, Pod, SSH: starts `shell` as a login shell.
    pub shell_login: Option<bool>,
    /// Local, Pod, SSH: starts `shell` as an interactive shell.
    pub shell_interactive: Option<bool>,
    /// Local, Pod, SSH: commands that `shell` runs first. The node fails if one does.
    pub shell_init: Option<Vec<String>>,
    /// Local, Pod: a preset for the four shell fields.
    pub bootstrap: Option<Bootstrap>,
    /// False takes nothing from the target in `nodeDefaults` and `agentDefaults`.
    pub inherit: Option<bool>,
    /// The fields of the other kinds. Manifests have them beside the local ones; the box keeps a node small.
    #[serde(flatten, deserialize_with = "unless_empty")]
    pub non_local: Option<Box<NonLocal>>,
}

impl Target {
    /// What a `pod` target lays over `workers`.
    pub fn pod_settings(&self) -> PodSettings {
        let fields = self.non_local.as_deref();
        PodSettings {
            image: fields.and_then(|it| it.image.clone()),
            resources: fields.and_then(|it| it.resources.clone()),
            ..PodSettings::default()
        }
    }

    /// Whether it is a container or VM whose workspace is not read-only.
    pub fn is_writing_guest(&self) -> bool {
        matches!(self.kind, Some(TargetKind::Docker | TargetKind::Container | TargetKind::CloudHypervisor))
            && self.non_local.as_ref().is_none_or(|it| it.workdir_read_only != Some(true))
    }

    /// Whether it is another machine, which shares no file with the worker.
    pub fn is_remote(&self) -> bool {
        matches!(self.kind, Some(TargetKind::Ssh | TargetKind::Ec2 | TargetKind::Ecs))
    }

    /// `remoteWorkdir`, as a path that is absolute or starts with `~`.
    pub fn remote_workdir(&self) -> Option<PathBuf> {
        // A new machine's user could seldom make the local path.
        let usual = matches!(self.kind, Some(TargetKind::Ec2 | TargetKind::Ecs)).then_some("workspace");
        let dir = Path::new(self.non_local.as_ref().and_then(|it| it.remote_workdir.as_deref()).or(usual)?);
        Some(if dir.starts_with("~") { dir.into() } else { Path::new("~").join(dir) })
    }

    /// The name of the machine that it shares with other nodes.
    pub fn shared(&self) -> Option<&String> {
        self.non_local.as_ref()?.shared.as_ref()
    }

    /// The name of the Secret with which it is reached.
    pub fn secret(&self) -> Option<&String> {
        Some(&self.non_local.as_ref()?.secret_ref.as_ref()?.name)
    }

    /// The `mounts` of a container or VM.
    pub fn mounts(&self) -> &[Mount] {
        self.non_local.as_ref().and_then(|it| it.mounts.as_deref()).unwrap_or_default()
    }

    /// The paths on the host that a container or VM is given, apart from the working directory.
    pub fn sources(&self) -> impl Iterator<Item = &String> {
        let boot_files = self.non_local.iter().flat_map(|it| [&it.kernel, &it.rootfs, &it.initramfs]);
        self.mounts().iter().map(|it| &it.source).chain(boot_files.flatten())
    }

    /// The `networkPolicy`, where one is written down.
    pub fn network_policy(&self) -> Option<&NetworkPolicy> {
        self.non_local.as_ref()?.network_policy.as_ref()
    }

    /// How it is connected, if it is of a kind that has a network policy.
    pub fn network_mode(&self) -> Option<NetworkMode> {
        let default = match self.kind? {
            TargetKind::Docker => NetworkMode::Bridge,
            TargetKind::CloudHypervisor => NetworkMode::None,
            _ => return None,
        };
        Some(self.network_policy().and_then(|policy| policy.mode).unwrap_or(default))
    }
}

fn unless_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<NonLocal>>, D::Error> {
    let fields = NonLocal::deserialize(deserializer)?;
    Ok((fields != NonLocal::default()).then(|| Box::new(fields)))
}

/// The fields of every kind of target but `local`. "VM" stands for `cloud_hypervisor`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NonLocal {
    /// Pod, Docker, container, ECS: the image. A Pod's defaults to that of `workers`.
    pub image: Option<String>,
    /// Pod: what the container asks for and may use. Defaults to that of `workers`.
    pub resources: Option<Resources>,
    /// Docker, container: `docker`, the default, `podman`, or another client, which names its socket.
    pub engine: Option<String>,
    /// Docker, container: replaces the image's entrypoint.
    pub entrypoint: Option<String>,
    /// Docker, container: resource, lifecycle and log options of `docker run`.
    pub extra_args: Option<Vec<String>>,
    /// Docker, container, VM: where the workspace appears. Defaults to `/workspace`.
    pub workdir_mount: Option<String>,
    /// Docker, container, VM: where the node's own files appear. Defaults to `/agentflow-runtime`.
    pub runtime_mount: Option<String>,
    /// Docker, container, VM: where a read-only copy of AgentFlow appears.
    pub app_mount: Option<String>,
    /// Docker, VM: keeps the node from writing to the workspace.
    pub workdir_read_only: Option<bool>,
    /// Docker, VM: whom the node runs as. Defaults to `host`, the caller. Empty means the image's user.
    pub user: Option<String>,
    /// Docker, VM: lets the agent read the caller's login files.
    pub inherit_credentials: Option<bool>,
    /// Docker, VM: more host paths to share.
    pub mounts: Option<Vec<Mount>>,
    /// Docker, VM: the network to join.
    pub network_policy: Option<NetworkPolicy>,
    /// Docker: runs the container privileged.
    pub privileged: Option<bool>,
    /// Docker: shares the host's Docker socket, which amounts to root on the host.
    pub mount_docker_daemon: Option<bool>,
    /// Docker: the socket that `mountDockerDaemon` shares.
    pub docker_daemon_socket: Option<String>,
    /// Docker: starts a daemon inside the container. Needs `privileged`.
    pub dind: Option<bool>,
    /// VM: the kernel to boot.
    pub kernel: Option<String>,
    /// VM: holds the modules that `kernel` needs, as `agentflow rootfs` packs them.
    pub initramfs: Option<String>,
    /// VM: the directory that becomes the guest's read-only root.
    pub rootfs: Option<String>,
    /// VM: the hypervisor's program. Defaults to `cloud-hypervisor`.
    pub binary: Option<String>,
    /// VM: the file server's program. Defaults to `virtiofsd`.
    pub virtiofsd: Option<String>,
    /// VM: virtual CPUs. Defaults to 2.
    #[schemars(range(min = 1, max = 256))]
    pub cpus: Option<u32>,
    /// VM: memory in MiB. Defaults to 4096.
    #[schemars(range(min = 256))]
    pub memory_mib: Option<u32>,
    /// VM: the guest's vsock port. Defaults to 4050.
    #[schemars(range(min = 1))]
    pub guest_agent_port: Option<u16>,
    /// VM: the guest's vsock address. Defaults to 3, as each machine's vsock is its own.
    #[schemars(range(min = 3, max = 4_294_967_294_u32))]
    pub vsock_cid: Option<u32>,
    /// VM: how long booting may take. Defaults to 60.
    #[schemars(range(min = 1, max = 3600))]
    pub boot_timeout_seconds: Option<u32>,
    /// VM: how long shutting down may take. Defaults to 5.
    #[schemars(range(min = 0.1, max = 60))]
    pub shutdown_timeout_seconds: Option<f64>,
    /// VM: a program of the image that starts as root and process 1, and must run its arguments.
    pub init_path: Option<String>,
    /// VM: an `nss_wrapper` library of the image, which the node's programs preload.
    pub nss_wrapper_path: Option<String>,
    /// VM: more kernel arguments.
    pub kernel_args: Option<Vec<String>>,
    /// VM: the hypervisor's system call filter. Defaults to `"true"`.
    pub seccomp: Option<Seccomp>,
    /// SSH: the machine.
    pub host: Option<String>,
    /// SSH: its port. Defaults to the client's, usually 22.
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
    /// SSH, EC2: the account. On EC2 it defaults to `ubuntu`.
    pub username: Option<String>,
    /// SSH, EC2: the private key.
    pub identity_file: Option<String>,
    /// SSH: a Secret with `ssh-privatekey` and `known_hosts`. EC2, ECS: one with AWS's variables.
    pub secret_ref: Option<SecretName>,
    /// SSH, EC2, ECS: the working directory. Defaults to the local path, or on AWS to `~/workspace`.
    pub remote_workdir: Option<String>,
    /// SSH, EC2, ECS: lends the caller's login to an agent that runs on one.
    pub forward_credentials: Option<bool>,
    /// EC2, ECS: the region. Defaults to `us-east-1`.
    pub region: Option<String>,
    /// EC2, ECS: the agents to install. Defaults to `codex` and `claude`.
    pub install_agents: Option<Vec<String>>,
    /// EC2, ECS: nodes that give the same name share one machine.
    pub shared: Option<String>,
    /// EC2: the machine image.
    pub ami: Option<String>,
    /// EC2: the instance type. Defaults to `t3.medium`.
    pub instance_type: Option<String>,
    /// EC2: the key pair.
    pub key_name: Option<String>,
    /// EC2: the security groups.
    pub security_group_ids: Option<Vec<String>>,
    /// EC2: the subnet.
    pub subnet_id: Option<String>,
    /// EC2: what the instance runs as it boots.
    pub user_data: Option<String>,
    /// EC2: asks for a spot instance.
    pub spot: Option<bool>,
    /// EC2: ends the instance afterwards. Defaults to true.
    pub terminate: Option<bool>,
    /// EC2: saves an image of the instance afterwards.
    pub snapshot: Option<bool>,
    /// ECS: the cluster. Defaults to `agentflow`.
    pub cluster: Option<String>,
    /// ECS: a Dockerfile to build the image from.
    pub dockerfile: Option<String>,
    /// ECS: the role that pulls a private image.
    pub execution_role: Option<String>,
    /// ECS: CPU units. Defaults to `"1024"`.
    pub cpu: Option<String>,
    /// ECS: memory in MiB. Defaults to `"2048"`.
    pub memory: Option<String>,
    /// ECS: the subnets.
    pub subnets: Option<Vec<String>>,
    /// ECS: the security groups.
    pub security_groups: Option<Vec<String>>,
    /// ECS: gives the task a public address. Defaults to true.
    pub assign_public_ip: Option<bool>,
}

/// The executors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TargetKind {
    /// A process in the run's worker.
    #[default]
    Local,
    /// In a cluster: a Pod for each attempt.
    Pod,
    /// A container, with a checked policy for mounts, network and privilege.
    Docker,
    /// A `docker` target with fewer fields, which runs as the image's user.
    Container,
    /// A virtual machine.
    CloudHypervisor,
    /// Another machine.
    Ssh,
    /// A new EC2 instance.
    Ec2,
    /// A Fargate task.
    Ecs,
}

/// A preset for a local target's shell fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bootstrap {
    /// An interactive login bash that first runs the user's `kimi` shell function.
    Kimi,
    /// No preset, whatever the defaults say.
    None,
}

/// A host path that a container or VM sees.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    /// The path on the host, relative to the pipeline's working directory.
    pub source: String,
    /// The absolute path inside.
    pub target: String,
    /// Defaults to false for Docker and true for a VM.
    pub read_only: Option<bool>,
}

/// The network of a container or VM.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkPolicy {
    /// Defaults to `bridge` for Docker and `none` for a VM.
    pub mode: Option<NetworkMode>,
    /// What `gateway` lets commands reach through a proxy, such as `pypi.org:443`, `*.example.com` or
    /// `10.0.0.0/8`. Defaults to nothing, or to an Agentiflow's `host` and `url` roots.
    pub hosts: Option<Vec<String>>,
    /// Docker: the network that `custom` joins.
    pub name: Option<String>,
    /// Docker: the container's names on a `custom` network.
    pub aliases: Option<Vec<String>>,
    /// Docker: host names, each with an address or `host-gateway`.
    pub add_hosts: Option<BTreeMap<String, String>>,
    /// Name servers.
    pub dns: Option<Vec<String>>,
    /// VM: an existing TAP device. By default one is created.
    pub tap: Option<String>,
    /// VM: the guest's MAC address.
    pub mac: Option<String>,
    /// VM: the host's IPv4 address on the device.
    pub host_ip: Option<String>,
    /// VM: the netmask of `hostIp`.
    pub host_mask: Option<String>,
    /// VM: the guest asks for its address.
    pub dhcp: Option<bool>,
    /// VM: the guest's address, such as `192.168.249.2/24`.
    pub guest_address: Option<String>,
    /// VM: the guest's default route.
    pub gateway: Option<String>,
    /// VM: an even number of queues. Defaults to 2.
    #[schemars(range(min = 2, max = 256))]
    pub num_queues: Option<u16>,
}

/// How a container or VM is connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NetworkMode {
    /// It is not.
    None,
    /// It has no network, but its worker carries model calls, fleet tools and connections to `hosts`.
    Gateway,
    /// Docker: through the default bridge.
    Bridge,
    /// Docker: it shares the host's network.
    Host,
    /// Docker: to an existing network.
    Custom,
    /// VM: through a TAP device.
    Tap,
}

/// What the hypervisor does about a system call that it should not need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Seccomp {
    /// Forbids it.
    True,
    /// Allows it.
    False,
    /// Allows and logs it.
    Log,
}
