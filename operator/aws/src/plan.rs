//! A target with its defaults filled in.

use std::fmt;

use agentflow_crds::{NonLocal, Target, TargetKind};
use serde::{Deserialize, Serialize};

/// A machine runs this very program, so it has this processor.
pub(crate) const IS_ARM: bool = cfg!(target_arch = "aarch64");
/// Docker Hub limits the pulls from each address, and this mirror of it does not need an account.
const DEFAULT_IMAGE: &str = "public.ecr.aws/docker/library/ubuntu:24.04";

/// What a machine is made from. Nodes that share it agree on all of this.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(missing_docs, reason = "these are the kinds of target")]
pub enum Plan {
    Ec2(Instance),
    Ecs(Task),
}

/// The fields of an `ec2` target.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "`NonLocal` describes each field")]
pub struct Instance {
    pub region: String,
    pub ami: Option<String>,
    pub instance_type: String,
    pub key_name: Option<String>,
    pub identity_file: Option<String>,
    pub security_group_ids: Vec<String>,
    pub subnet_id: Option<String>,
    pub username: String,
    /// Not shown, as it may hold a secret.
    #[serde(skip)]
    pub user_data: Option<String>,
    pub spot: bool,
}

/// The fields of an `ecs` target.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "`NonLocal` describes each field")]
pub struct Task {
    pub region: String,
    pub cluster: String,
    /// Empty until a `dockerfile` has been built.
    pub image: String,
    pub dockerfile: Option<String>,
    pub execution_role: Option<String>,
    pub cpu: String,
    pub memory: String,
    pub subnets: Vec<String>,
    pub security_groups: Vec<String>,
    pub assign_public_ip: bool,
}

/// What each node may ask of its machine, shared or not.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "`NonLocal` describes each field")]
pub struct Wishes {
    pub install_agents: Vec<String>,
    pub terminate: bool,
    pub snapshot: bool,
}

/// Where a machine's remains may be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    /// Its region.
    pub region: String,
    /// Absent on EC2.
    pub(crate) cluster: Option<String>,
    pub(crate) has_repository: bool,
}

fn fields(target: &Target) -> NonLocal {
    target.non_local.as_deref().cloned().unwrap_or_default()
}

impl Wishes {
    /// Of an `ec2` or `ecs` target.
    pub fn of(target: &Target) -> Self {
        let it = fields(target);
        Self {
            install_agents: it.install_agents.unwrap_or_else(|| vec!["codex".into(), "claude".into()]),
            terminate: it.terminate != Some(false),
            snapshot: it.snapshot == Some(true),
        }
    }
}

impl Plan {
    /// `None` for a target of another kind.
    pub fn of(target: &Target) -> Option<Self> {
        let kind = target.kind.filter(|it| matches!(it, TargetKind::Ec2 | TargetKind::Ecs))?;
        let (it, or) =
            (fields(target), |text: Option<String>, default: &str| text.unwrap_or_else(|| default.into()));
        let region = or(it.region, "us-east-1");
        Some(if kind == TargetKind::Ec2 {
            Self::Ec2(Instance {
                region,
                ami: it.ami,
                instance_type: or(it.instance_type, if IS_ARM { "t4g.medium" } else { "t3.medium" }),
                key_name: it.key_name,
                identity_file: it.identity_file,
                security_group_ids: it.security_group_ids.unwrap_or_default(),
                subnet_id: it.subnet_id,
                username: or(it.username, "ubuntu"),
                user_data: it.user_data,
                spot: it.spot == Some(true),
            })
        } else {
            let image = or(it.image, if it.dockerfile.is_some() { "" } else { DEFAULT_IMAGE });
            // Fargate pulls from a private repository only with a role. This is the name that AWS suggests.
            let is_private =
                it.dockerfile.is_some() || [".dkr.ecr", ".dkr-ecr"].iter().any(|host| image.contains(host));
            Self::Ecs(Task {
                region,
                cluster: or(it.cluster, "agentflow"),
                image,
                dockerfile: it.dockerfile,
                execution_role: it
                    .execution_role
                    .or_else(|| is_private.then(|| "ecsTaskExecutionRole".into())),
                cpu: or(it.cpu, "1024"),
                memory: or(it.memory, "2048"),
                subnets: it.subnets.unwrap_or_default(),
                security_groups: it.security_groups.unwrap_or_default(),
                assign_public_ip: it.assign_public_ip != Some(false),
            })
        })
    }

    /// Where it is made.
    pub fn site(&self) -> Site {
        match self {
            Self::Ec2(it) => Site { region: it.region.clone(), cluster: None, has_repository: false },
            Self::Ecs(it) => Site {
                region: it.region.clone(),
                cluster: Some(it.cluster.clone()),
                has_repository: it.dockerfile.is_some(),
            },
        }
    }

    /// The account that nodes run as.
    pub fn user(&self) -> &str {
        match self {
            Self::Ec2(it) => &it.username,
            Self::Ecs(_) => "root",
        }
    }

    /// The first field in which it differs from `other`.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let [ours, theirs] = [self, other].map(|it| serde_json::json!(it));
        let differs = |field: &&String| ours[*field] != theirs[*field];
        [&"kind".to_owned()]
            .into_iter()
            .chain(ours.as_object()?.keys())
            .find(differs)
            .cloned()
            .or_else(|| (self != other).then(|| "userData".into()))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ec2(Instance { region, ami, instance_type, spot, .. }) => {
                let (ami, market) =
                    (ami.as_deref().unwrap_or("Ubuntu 24.04"), if *spot { "spot " } else { "" });
                write!(f, "ec2 {market}{instance_type} from {ami} in {region}")
            }
            Self::Ecs(Task { region, cluster, image, dockerfile, cpu, memory, .. }) => {
                let image = dockerfile.as_ref().unwrap_or(image);
                write!(f, "ecs {cpu} CPU units and {memory} MiB from {image} in {region}, cluster {cluster}")
            }
        }
    }
}
