//! Whether `ec2` and `ecs` targets have credentials, and what they start from. It makes nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentflow_aws::{Account, Plan, Variables};
use agentflow_crds::{ContainerEngine, Task};
use agentflow_hub::Environment;

use super::Check;
use super::programs::on_path;
use crate::local;

#[derive(PartialEq)]
pub(super) struct Rental {
    plan: Plan,
    secret_name: Option<String>,
    secret: BTreeMap<String, Vec<u8>>,
    /// The pipeline's, if that exists yet.
    dir: Option<PathBuf>,
}

impl Rental {
    pub(super) fn of(task: &Task, environment: &Environment, dir: Option<&Path>) -> Option<Self> {
        Some(Self {
            plan: Plan::of(&task.target)?,
            secret_name: task.target.secret().cloned(),
            secret: environment.target_secret(task),
            dir: dir.map(Into::into),
        })
    }

    async fn account(&self) -> Check {
        let mut secret = self.secret.clone();
        secret.entry("AWS_MAX_ATTEMPTS".into()).or_insert_with(|| "3".into());
        let (variables, region) =
            (Variables::of_target(self.secret_name.as_ref(), &secret), self.plan.site().region);
        match async { Account::open(&variables?, &region).await?.probe(&self.plan).await }.await {
            Ok(found) => Check::ok("aws", found),
            Err(error) => Check::missing(
                "aws",
                &error.to_string(),
                "mend the target, or your credentials and their rights",
            ),
        }
    }

    fn file(&self, field: &str, path: Option<&String>) -> Option<Check> {
        let (path, dir) = path.zip(self.dir.as_ref())?;
        Some(if local::working_dir(dir, Some(path)).is_ok_and(|it| Path::new(&it).is_file()) {
            Check::ok(field, path)
        } else {
            Check::missing(field, &format!("{path} is not a file"), "mend its path")
        })
    }
}

pub(super) async fn checks(rentals: &[Rental]) -> Vec<Check> {
    let mut checks: Vec<_> = rentals
        .first()
        .into_iter()
        .flat_map(|_| ["ssh", "ssh-keygen"].map(|name| on_path(name, None, "install the OpenSSH client")))
        .collect();
    for rental in rentals {
        checks.push(rental.account().await);
        match &rental.plan {
            Plan::Ec2(instance) => {
                checks.extend(rental.file("identityFile", instance.identity_file.as_ref()));
            }
            #[cfg(target_os = "linux")]
            Plan::Ecs(task) if task.dockerfile.is_some() => {
                checks.extend(rental.file("dockerfile", task.dockerfile.as_ref()));
                checks.push(super::guests::docker(ContainerEngine::Docker).await);
            }
            Plan::Ecs(_) => {}
        }
    }
    checks
}
