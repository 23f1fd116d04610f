//! The objects that make up one worker. Its Pod has no API token, and is `restricted` unless it has guests.

use std::net::SocketAddr;

use agentflow_controllers::{Order, Units};
use agentflow_crds::{GitQuestion, GitSource, PodSettings, Resource, SecretName, Workspace};
use agentflow_worker::{Permission, TOKEN_VARIABLE};
use serde_json::{Map, Value, json};

use super::executors::Equipment;
use crate::identity::{Claim, Identity};
use crate::{Settings, pod};

pub(super) const RUN_LABEL: &str = Units::RUN_LABEL;
/// The UID of the Pipeline or Unit.
pub(super) const OWNER_LABEL: &str = "agentflow.dev/owner";
/// The worker's number.
pub(super) const WORKER_LABEL: &str = "agentflow.dev/worker";
/// The name of a Pod on an [`Errand`].
pub(super) const QUESTION_LABEL: &str = "agentflow.dev/question";
/// Stands for the operator's process that made such a Pod.
pub(super) const ASKER_LABEL: &str = "agentflow.dev/asker";

const USER: u32 = 65532;
const HOME: &str = "/home/agent";
/// The settings that belong to a container. The others belong to the Pod.
const CONTAINER_SETTINGS: [&str; 3] = ["image", "imagePullPolicy", "resources"];

pub(super) struct Manifests<'a> {
    pub(super) order: &'a Order,
    pub(super) settings: &'a Settings,
    pub(super) identity: &'a Identity,
    pub(super) hub: SocketAddr,
}

/// Keeps the kubelet from reading `$(NAME)` in an argument as a variable.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// For the operator's image. No registry of ours serves the chart's default, so whatever answered would be a stranger's.
fn pull_policy(settings: &Settings) -> &'static str {
    if settings.image.starts_with("agentflow.dev/agentflow:") { "Never" } else { "IfNotPresent" }
}

fn merged(layers: impl IntoIterator<Item = Value>) -> Map<String, Value> {
    layers
        .into_iter()
        .filter_map(|layer| if let Value::Object(fields) = layer { Some(fields) } else { None })
        .flatten()
        .collect()
}

impl Manifests<'_> {
    /// Of the Pod, and of its Secret.
    pub(super) fn name(&self) -> String {
        let Order { owner, worker, .. } = self.order;
        Units::child_name(owner, &worker.run, "worker", worker.number as usize)
    }

    fn metadata(&self, name: &str, worker: Option<u32>) -> Value {
        let Order { owner, run, .. } = self.order;
        let mut labels = json!({
            "app.kubernetes.io/name": "agentflow",
            "app.kubernetes.io/component": "worker",
            OWNER_LABEL: owner.uid(),
            RUN_LABEL: run.id.to_string(),
        });
        if let Some(number) = worker {
            labels[WORKER_LABEL] = number.to_string().into();
        }
        json!({"name": name, "labels": labels, "ownerReferences": [owner.as_owner()]})
    }

    fn workspace(&self) -> Workspace {
        self.order.run.graph.spec().workspace.clone().unwrap_or_default()
    }

    fn equipment(&self) -> Equipment<'_> {
        self.settings.executors.for_run(&self.order.owner.key().namespace, &self.order.run.graph)
    }

    /// The run's own claim, where the chart names a storage class and the workspace can be edited.
    pub(super) fn claim(&self) -> Option<Value> {
        let (Order { owner, run, node, .. }, workspace) = (self.order, self.workspace());
        let is_own = node.is_none() && workspace.claim_name.is_none() && workspace.read_only != Some(true);
        let (class, size) = self.settings.workspace_claim.as_ref().filter(|_| is_own)?;
        // The engine finds only an `emptyDir`.
        if self.equipment().has(Permission::Docker) {
            return None;
        }
        Some(json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": self.metadata(&Units::child_name(owner, &run.id, "workspace", run.id.sequence as usize), None),
            "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}},
        }))
    }

    /// Holds the worker's token, which those who may only view Pods must not see.
    pub(super) fn secret(&self) -> Value {
        let token = self.identity.sign(Claim::Worker(&self.order.worker.to_string()));
        let metadata = self.metadata(&self.name(), Some(self.order.worker.number));
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "stringData": {"token": token}})
    }

    /// The chart's defaults, then `spec.workers`, then the node's target.
    fn pod_settings(&self) -> Map<String, Value> {
        let graph = &self.order.run.graph;
        let workers = graph.spec().workers.as_ref().map(|workers| &workers.pod);
        let own = self.order.node.map(|node| graph.task(node).target.pod_settings());
        let mut settings = merged([
            json!({"image": self.settings.image}),
            json!(self.settings.worker_defaults),
            json!(workers),
            json!(own),
        ]);
        if settings["image"] == self.settings.image {
            settings.entry("imagePullPolicy").or_insert(pull_policy(self.settings).into());
        }
        // The defaults' may be needed for the operator's image, which init containers run.
        let pull_secrets = [Some(&self.settings.worker_defaults), workers].into_iter().flatten();
        settings.insert(
            "imagePullSecrets".into(),
            json!(pull_secrets.flat_map(|it| it.image_pull_secrets.iter().flatten()).collect::<Vec<_>>()),
        );
        settings
    }

    pub(super) fn pod(&self) -> Value {
        let mut settings = self.pod_settings();
        let container = merged(
            CONTAINER_SETTINGS
                .map(|name| settings.remove(name).map_or(Value::Null, |value| json!({name: value}))),
        );
        let workspace = self.workspace();
        let claim = workspace
            .claim_name
            .clone()
            .map(Value::from)
            .or_else(|| Some(self.claim()?["metadata"]["name"].take()));
        let read_only = workspace.read_only == Some(true);
        let ephemeral = claim.is_none() && !read_only && self.order.node.is_none();
        let is_foreign = container["image"] != self.settings.image;

        let mut volumes =
            ["agentflow", "home", "tmp"].map(|name| json!({"name": name, "emptyDir": {}})).to_vec();
        volumes.push(match claim {
            Some(claim) => json!({"name": "workspace", "persistentVolumeClaim": {"claimName": claim, "readOnly": read_only}}),
            None => json!({"name": "workspace", "emptyDir": {}}),
        });
        let files = workspace.config_map_ref;
        volumes.extend(files.map(|it| json!({"name": "files", "configMap": {"name": it.name}})));
        let secret = workspace.git.and_then(|git| git.secret_ref);
        volumes.extend(secret.as_ref().map(git_volume));

        let ours = json!({"image": self.settings.image, "imagePullPolicy": pull_policy(self.settings)});
        let resources = json!({"resources": container.get("resources")});
        let install =
            is_foreign.then(|| json!({"name": "install", "command": ["agentflow", "pod", "install"]}));
        let init = install
            .into_iter()
            .chain(self.checkout())
            .chain(self.unpack())
            .map(|step| merged([base(false), ours.clone(), resources.clone(), step]));
        let pull = if is_foreign { Value::Null } else { ours.clone() };
        let worker = merged([base(read_only), pull, container.into(), self.worker(is_foreign, ephemeral)]);

        let mut metadata = self.metadata(&self.name(), Some(self.order.worker.number));
        metadata["annotations"] = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"});
        let own = json!({
            "volumes": volumes,
            "initContainers": init.collect::<Vec<_>>(),
            "containers": [worker],
        });
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": merged([settings.into(), confinement(), own])});
        if self.order.node.is_none() {
            self.equipment().fit(&mut pod);
            super::machines::allow_for_machines(&mut pod, &self.order.run.graph);
        }
        pod
    }

    /// A container of its own, so that nodes never see the repository's credentials.
    fn checkout(&self) -> Option<Value> {
        Some(on_repository("checkout", &["checkout".into()], &self.order.git()?))
    }

    fn unpack(&self) -> Option<Value> {
        self.workspace().config_map_ref?;
        let mut mounts = mounts(false);
        mounts.push(json!({"name": "files", "mountPath": pod::CONFIG_MAP_DIR, "readOnly": true}));
        Some(json!({"name": "unpack", "command": ["agentflow", "pod", "unpack"], "volumeMounts": mounts}))
    }

    fn worker(&self, is_foreign: bool, ephemeral: bool) -> Value {
        let program = if is_foreign { &pod::INSTALLED_PROGRAM[..] } else { &["agentflow"] };
        let (id, hub) = (format!("--id={}", self.order.worker), format!("--hub={}", self.hub));
        let name = format!("--hub-name={}.{}.svc", self.settings.service, self.settings.namespace);
        let arguments =
            ["pod", "keeper", &id, &hub, &name].into_iter().chain(ephemeral.then_some("--ephemeral"));
        let env = json!([
            {"name": "HOME", "value": HOME},
            {"name": pod::CERTIFICATE_VARIABLE, "value": self.identity.certificate},
            {"name": TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": {"name": self.name(), "key": "token"}}},
        ]);
        json!({"name": "worker", "command": program.iter().copied().chain(arguments).collect::<Vec<_>>(), "env": env})
    }
}

/// What every Pod has.
fn confinement() -> Value {
    json!({
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 2,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "fsGroup": USER,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
    })
}

fn git_volume(secret: &SecretName) -> Value {
    json!({"name": "git", "secret": {"secretName": secret.name, "defaultMode": 0o440}})
}

/// One of our own commands on a repository, in a container that has its credentials.
fn on_repository(name: &str, arguments: &[String], git: &GitSource) -> Value {
    let reference = git.reference.iter().map(|reference| format!("--ref={reference}"));
    let arguments = arguments.iter().cloned().chain([format!("--url={}", git.url)]).chain(reference);
    let command: Vec<_> =
        ["agentflow".into(), "pod".into()].into_iter().chain(arguments.map(|it| literal(&it))).collect();
    let mut mounts = mounts(false);
    let secret = git.secret_ref.as_ref();
    mounts
        .extend(secret.map(|_| json!({"name": "git", "mountPath": pod::CREDENTIALS_DIR, "readOnly": true})));
    json!({"name": name, "command": command, "volumeMounts": mounts})
}

/// A Pod that asks a repository one question, and leaves the answer as its termination message.
pub(super) fn question_pod(
    settings: &Settings,
    owner: &Resource,
    git: &GitSource,
    question: &GitQuestion,
    asker: &str,
) -> Value {
    let workers = owner.work().and_then(|spec| spec.workers.clone()).map(|it| it.pod);
    let container = on_repository("worker", &["ask".into(), format!("--question={}", json!(question))], git);
    let volume = git.secret_ref.as_ref().map(git_volume);
    let errand = Errand { name: "git", component: "trigger", workers, container, volume };
    let mut pod = errand_pod(settings, (owner.name(), owner.uid()), asker, errand);
    pod["metadata"]["ownerReferences"] = json!([owner.as_owner()]);
    pod
}

/// One command of ours, which runs with a tenant's rights.
pub(super) struct Errand {
    /// A part of its Pod's name.
    pub(super) name: &'static str,
    pub(super) component: &'static str,
    pub(super) workers: Option<PodSettings>,
    pub(super) container: Value,
    pub(super) volume: Option<Value>,
}

/// For the object with this name and UID.
pub(super) fn errand_pod(
    settings: &Settings,
    (owner, uid): (&str, &str),
    asker: &str,
    errand: Errand,
) -> Value {
    let Errand { name, component, workers, container, volume } = errand;
    let name = format!("{}-{name}-{:016x}", Units::name_part(owner), fastrand::u64(..));
    let mut spec = merged([json!(settings.worker_defaults), json!(workers)]);
    let resources = spec.remove("resources");
    spec.retain(|name, _| !CONTAINER_SETTINGS.contains(&name.as_str()));
    spec.insert("imagePullSecrets".into(), json!(settings.worker_defaults.image_pull_secrets));
    let ours =
        json!({"image": settings.image, "imagePullPolicy": pull_policy(settings), "resources": resources});
    let volumes = ["agentflow", "home", "tmp", "workspace"].map(|name| json!({"name": name, "emptyDir": {}}));
    let volumes: Vec<_> = volumes.into_iter().chain(volume).collect();
    let own = json!({"volumes": volumes, "containers": [merged([base(false), ours, container])]});
    let labels = json!({
        "app.kubernetes.io/name": "agentflow",
        "app.kubernetes.io/component": component,
        OWNER_LABEL: uid,
        QUESTION_LABEL: name,
        ASKER_LABEL: asker,
    });
    let metadata = json!({"name": name, "labels": labels});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": merged([spec.into(), confinement(), own])})
}

fn mounts(read_only_workspace: bool) -> Vec<Value> {
    let writable = [("agentflow", pod::OWN_DIR), ("home", HOME), ("tmp", "/tmp")];
    let workspace =
        json!({"name": "workspace", "mountPath": pod::WORKSPACE_DIR, "readOnly": read_only_workspace});
    writable.iter().map(|(name, path)| json!({"name": name, "mountPath": path})).chain([workspace]).collect()
}

/// What every container has.
fn base(read_only_workspace: bool) -> Value {
    json!({
        "workingDir": pod::WORKSPACE_DIR,
        "env": [{"name": "HOME", "value": HOME}],
        "volumeMounts": mounts(read_only_workspace),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}
