//! Turns a target into the container that the engine is asked for.

mod mounts;

use std::collections::HashMap;

use agentflow_crds::{DockerOptions, NetworkMode, NonLocal, TargetKind};
use bollard::models::{
    ContainerCreateBody, EndpointSettings, HealthConfig, HostConfig, HostConfigLogConfig, ImageInspect,
    NetworkingConfig, ResourcesUlimits,
};
use rustix::process::{getegid, geteuid};

use self::mounts::Mounts;
use super::engine::{Engine, USUAL_SOCKET};
use super::inside::Setup;
use super::log::Detour;
use super::set_id::Exposure;
use super::sweeper::Sweeper;
use super::{WORKER_LABEL, image};
use crate::attempt::Attempt;
use crate::guest::{Inside, Share, installed_program};
use crate::local;

pub(super) struct Plan<'a> {
    attempt: &'a Attempt,
    target: NonLocal,
    pub(super) options: DockerOptions,
    pub(super) name: String,
    mounts: Mounts,
    /// The UID and GID that this user has in the container.
    own_ids: (u32, u32),
}

impl<'a> Plan<'a> {
    /// Here and below, the error is a message for people.
    pub(super) async fn new(attempt: &'a Attempt, engine: &Engine) -> Result<Self, String> {
        let whole = &attempt.launch.task.target;
        let mut target = whole.non_local.as_deref().cloned().unwrap_or_default();
        target
            .user
            .get_or_insert_with(|| if whole.kind == Some(TargetKind::Docker) { "host" } else { "" }.into());
        let (options, problems) = DockerOptions::parse(target.extra_args.as_deref().unwrap_or_default());
        problems.into_iter().next().map_or(Ok(()), |(_, problem)| Err(problem))?;
        let name = format!("agentflow-{}", uuid::Uuid::new_v4().simple());
        let mounts = Mounts::new(attempt, &target, &name, &engine.socket).await?;
        let own_ids = if engine.is_rootless { (0, 0) } else { (geteuid().as_raw(), getegid().as_raw()) };
        Ok(Self { attempt, target, options, name, mounts, own_ids })
    }

    pub(super) fn image(&self) -> &str {
        self.target.image.as_deref().unwrap_or(image::DEFAULT)
    }

    pub(super) fn inside(&self) -> Inside {
        Inside {
            workspace: self.mounts.workspace.target.to_string_lossy().into(),
            is_connected: self.network_mode() != NetworkMode::None,
        }
    }

    pub(super) fn entrypoint(&self, image: &ImageInspect) -> Vec<String> {
        let mut entrypoint = match self.target.entrypoint.as_deref() {
            Some("none") => Vec::new(),
            Some(program) => vec![program.into()],
            None => image.config.as_ref().and_then(|it| it.entrypoint.clone()).unwrap_or_default(),
        };
        if entrypoint.first().is_some_and(String::is_empty) {
            entrypoint.clear();
        }
        entrypoint
    }

    pub(super) fn setup(&self, entrypoint: Vec<String>) -> Result<Vec<u8>, String> {
        if self.is_dind() && entrypoint.is_empty() {
            return Err(format!(
                "`dind` needs an entrypoint that starts the daemon, and `{}` has none",
                self.image()
            ));
        }
        let mut env = local::node_environment(self.attempt);
        env.retain(|_, _| !entrypoint.is_empty());
        let setup = Setup {
            entrypoint,
            env,
            app_dir: self.mounts.app_dir.clone(),
            runtime_dir: self.mounts.runtime.target.clone(),
            files_dir: self.attempt.files_dir.to_path_buf(),
            inodes: self.mounts.inodes(),
            is_logged: self.options.is_logged(),
        };
        setup.encode().map_err(|error| error.to_string())
    }

    /// The way by which the guest answers, if that is not its stdout.
    pub(super) fn detour(&self) -> Result<Option<Detour>, String> {
        self.options.is_logged().then(|| Detour::make(&self.mounts.runtime.source)).transpose()
    }

    pub(super) fn container(&self) -> Result<ContainerCreateBody, String> {
        let own = [(WORKER_LABEL, &*self.attempt.worker), ("agentflow.node", &self.attempt.launch.id.node)];
        let labels = self.options.labels.clone().into_iter().chain(self.attempt.docker.labels.clone());
        let first = installed_program(&self.mounts.app_dir).into_iter().chain(["container".into()]);
        Ok(ContainerCreateBody {
            image: Some(self.image().into()),
            entrypoint: Some(first.collect()),
            cmd: Some(vec!["init".into()]),
            user: self.user(),
            env: Some(self.environment()?),
            working_dir: Some(self.inside().workspace),
            labels: Some(labels.chain(own.map(|(name, value)| (name.into(), value.into()))).collect()),
            hostname: self.options.hostname.clone(),
            stop_signal: self.options.stop_signal.clone(),
            stop_timeout: self.options.stop_timeout,
            healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            open_stdin: Some(true),
            // The guest then sees the end of its stream, even if the worker is killed.
            stdin_once: Some(true),
            // An engine's storage cannot be on an overlay.
            volumes: self.is_dind().then(|| vec!["/var/lib/docker".into()]),
            networking_config: self.aliases(),
            host_config: Some(self.host_config()?),
            ..Default::default()
        })
    }

    /// For after `container`, whose image and labels it has.
    pub(super) fn sweeper(&self, container: &ContainerCreateBody) -> Result<Sweeper, String> {
        let Mounts { runtime, writable, private_dir, .. } = &self.mounts;
        let exposure = Exposure::from_now(writable.iter().map(|share| share.source.clone()).collect());
        let disarmer = self.errand(container, &["disarm", &exposure.since.to_string()], writable)?;
        // What is set-id for the caller, a node on this machine could leave too.
        let is_caller = self.is_host_user() && !self.is_dind() && !geteuid().is_root();
        Ok(Sweeper {
            dir: private_dir.path().into(),
            container: self.errand(container, &["sweep"], std::slice::from_ref(runtime))?,
            exposure: (!is_caller).then_some((exposure, disarmer.into())),
            platform: self.options.platform.clone().unwrap_or_default(),
        })
    }

    /// A container like `container`, in which root runs this program's `command` on `shares`.
    fn errand(
        &self,
        container: &ContainerCreateBody,
        command: &[&str],
        shares: &[Share],
    ) -> Result<ContainerCreateBody, String> {
        let ContainerCreateBody { image, entrypoint, labels, healthcheck, .. } = container.clone();
        let host_config = HostConfig {
            auto_remove: Some(true),
            mounts: Some(self.mounts.binds_of(shares, &self.attempt.docker)?),
            network_mode: Some("none".into()),
            ..Default::default()
        };
        let dirs = shares.iter().map(|share| share.target.to_string_lossy().into());
        Ok(ContainerCreateBody {
            image,
            entrypoint,
            labels,
            healthcheck,
            cmd: Some(command.iter().map(ToString::to_string).chain(dirs).collect()),
            user: Some("0:0".into()),
            host_config: Some(host_config),
            ..Default::default()
        })
    }

    fn host_config(&self) -> Result<HostConfig, String> {
        let (options, policy) = (&self.options, self.target.network_policy.clone().unwrap_or_default());
        let ulimit = |(name, &(soft, hard)): (&String, &(i64, i64))| ResourcesUlimits {
            name: Some(name.clone()),
            soft: Some(soft),
            hard: Some(hard),
        };
        let network = match self.network_mode() {
            NetworkMode::Bridge => "bridge",
            NetworkMode::Host => "host",
            NetworkMode::Custom => self.custom_network(),
            NetworkMode::None | NetworkMode::Gateway | NetworkMode::Tap => "none",
        };
        Ok(HostConfig {
            auto_remove: Some(true),
            log_config: Some(HostConfigLogConfig {
                typ: if options.is_logged() { options.log_driver.clone() } else { Some("none".into()) },
                config: options.is_logged().then(|| options.log_options.clone().into_iter().collect()),
            }),
            mounts: Some(self.mounts.binds(&self.attempt.docker)?),
            group_add: self.mounts.daemon_group.map(|group| vec![group.to_string()]),
            privileged: self.target.privileged,
            // A device file left in a share would work for whoever opens it on this machine.
            cap_drop: (self.target.privileged != Some(true)).then(|| vec!["MKNOD".into()]),
            network_mode: Some(network.into()),
            dns: policy.dns,
            extra_hosts: policy
                .add_hosts
                .map(|it| it.iter().map(|(host, ip)| format!("{host}:{ip}")).collect()),
            init: options.init,
            oom_kill_disable: options.oom_kill_disable,
            readonly_rootfs: options.read_only,
            nano_cpus: options.nano_cpus,
            cpu_shares: options.cpu_shares,
            cpuset_cpus: options.cpuset_cpus.clone(),
            memory: options.memory,
            memory_reservation: options.memory_reservation,
            memory_swap: options.memory_swap,
            pids_limit: options.pids_limit,
            shm_size: options.shm_size,
            ulimits: Some(options.ulimits.iter().map(ulimit).collect()),
            ..Default::default()
        })
    }

    pub(super) fn network_mode(&self) -> NetworkMode {
        self.attempt.launch.task.target.network_mode().unwrap_or(NetworkMode::Bridge)
    }

    fn custom_network(&self) -> &str {
        self.target.network_policy.as_ref().and_then(|it| it.name.as_deref()).unwrap_or_default().trim()
    }

    fn aliases(&self) -> Option<NetworkingConfig> {
        let aliases = self.target.network_policy.as_ref()?.aliases.clone().filter(|it| !it.is_empty())?;
        let endpoint = EndpointSettings { aliases: Some(aliases), ..Default::default() };
        Some(NetworkingConfig {
            endpoints_config: Some(HashMap::from([(self.custom_network().into(), endpoint)])),
        })
    }

    fn is_dind(&self) -> bool {
        self.target.dind == Some(true)
    }

    fn is_host_user(&self) -> bool {
        self.target.user.as_deref() == Some("host")
    }

    fn user(&self) -> Option<String> {
        if self.is_dind() {
            Some("0:0".into())
        } else if self.is_host_user() {
            Some(format!("{}:{}", self.own_ids.0, self.own_ids.1))
        } else {
            self.target.user.clone()
        }
    }

    /// Nothing of the node's own, which may be secret.
    fn environment(&self) -> Result<Vec<String>, String> {
        let (mut env, home) = (Vec::new(), self.mounts.runtime.target.join(mounts::HOME));
        if self.is_host_user() {
            env.push(format!("HOME={}", home.display()));
        }
        if !self.mounts.logins.is_empty() {
            env.push(format!("CODEX_HOME={}", home.join(mounts::CODEX_HOME).display()));
        }
        if self.is_dind() {
            env.push("AGENTFLOW_DIND=1".into());
        }
        if self.is_dind() && self.is_host_user() {
            env.push(format!("AGENTFLOW_RUN_UID={}", self.own_ids.0));
            env.push(format!("AGENTFLOW_RUN_GID={}", self.own_ids.1));
        }
        if self.target.mount_docker_daemon == Some(true) {
            let on_host = |share| mounts::on_host(share, &self.attempt.docker);
            env.push(format!("DOCKER_HOST=unix://{USUAL_SOCKET}"));
            env.push(format!("AGENTFLOW_HOST_WORKDIR={}", on_host(&self.mounts.workspace)?));
            env.push(format!("AGENTFLOW_HOST_RUNTIME_DIR={}", on_host(&self.mounts.runtime)?));
            env.push(format!("AGENTFLOW_DOCKER_CONTAINER_NAME={}", self.name));
        }
        Ok(env)
    }
}
