//! Fargate tasks. Each has a family of task definitions to itself, with the machine's name.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::account::Service;
use crate::fargate::MAX_SUBNETS;
use crate::plan::IS_ARM;
use crate::query::{Items, Query};
use crate::scripts::{BOOT_KEY_VARIABLE, Boot, NO_SSHD};
use crate::{Account, Error, Machine, Names, State, Task};

const CONTAINER: &str = "agentflow";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interfaces {
    #[serde(default)]
    network_interface_set: Items<Interface>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interface {
    association: Option<Association>,
    private_ip_address: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Association {
    public_ip: Option<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn definition(plan: &Task, names: &Names, boot: &Boot<'_>) -> Value {
    let container = json!({
        "name": CONTAINER,
        "image": plan.image,
        "essential": true,
        "user": "0",
        "entryPoint": ["/bin/sh", "-c"],
        "command": [boot.container_command()],
        "linuxParameters": {"initProcessEnabled": true},
    });
    let mut definition = json!({
        "family": names.machine,
        "networkMode": "awsvpc",
        "requiresCompatibilities": ["FARGATE"],
        "runtimePlatform": {"operatingSystemFamily": "LINUX", "cpuArchitecture": if IS_ARM { "ARM64" } else { "X86_64" }},
        "cpu": plan.cpu,
        "memory": plan.memory,
        "containerDefinitions": [container],
        "tags": names.tags,
    });
    if let Some(role) = &plan.execution_role {
        definition["executionRoleArn"] = role.as_str().into();
    }
    definition
}

/// Why a task has stopped, if it has or is about to.
pub(crate) fn ending(task: &Value) -> Option<String> {
    let container = &task["containers"][0];
    if container["exitCode"] == NO_SSHD {
        return Some("has no sshd, and could not install one; add OpenSSH's server to its image".into());
    }
    let reasons: Vec<_> =
        [&task["stoppedReason"], &container["reason"]].into_iter().filter_map(Value::as_str).collect();
    let status = container["exitCode"].as_i64().map(|code| format!(", status {code}")).unwrap_or_default();
    let has_stopped = task["desiredStatus"] == "STOPPED" || task["lastStatus"] == "STOPPED";
    has_stopped.then(|| format!("has stopped ({}{status})", reasons.join(": ")))
}

impl Account {
    async fn ecs(&self, action: &'static str, request: Value) -> Result<Value, Error> {
        self.json(Service::ECS, action, &request).await
    }

    /// The texts under `field`, from all pages.
    async fn list(
        &self,
        action: &'static str,
        mut request: Value,
        field: &str,
    ) -> Result<Vec<String>, Error> {
        let mut all = Vec::new();
        loop {
            let mut page = self.ecs(action, request.clone()).await?;
            all.extend(items(&page[field]).filter_map(Value::as_str).map(String::from));
            request["nextToken"] = page.get_mut("nextToken").map(Value::take).unwrap_or_default();
            if request["nextToken"].is_null() {
                return Ok(all);
            }
        }
    }

    pub(crate) async fn has_cluster(&self, name: &str) -> Result<bool, Error> {
        Ok(self.ecs("DescribeClusters", json!({"clusters": [name]})).await?["clusters"][0]["status"]
            == "ACTIVE")
    }

    pub(crate) async fn run_task(
        &self,
        plan: &Task,
        names: &Names,
        boot: &Boot<'_>,
    ) -> Result<Machine, Error> {
        let cluster = &plan.cluster;
        if !self.has_cluster(cluster).await? {
            // It may be given by its ARN.
            self.ecs("CreateCluster", json!({"clusterName": cluster.rsplit('/').next()})).await?;
        }
        let mut subnets = plan.subnets.clone();
        if subnets.is_empty() {
            subnets.extend(self.subnets(None).await?.into_iter().map(|it| it.subnet_id).take(MAX_SUBNETS));
        }
        let group = self.group_unless(&plan.security_groups, subnets.first(), names).await?;
        let registered = self.ecs("RegisterTaskDefinition", definition(plan, names, boot)).await?;
        let network = json!({
            "subnets": subnets,
            "securityGroups": plan.security_groups.iter().chain(&group).collect::<Vec<_>>(),
            "assignPublicIp": if plan.assign_public_ip { "ENABLED" } else { "DISABLED" },
        });
        let key = json!({"name": BOOT_KEY_VARIABLE, "value": boot.host_key});
        let request = json!({
            "clientToken": names.machine,
            "cluster": cluster,
            "taskDefinition": registered["taskDefinition"]["taskDefinitionArn"],
            "launchType": "FARGATE",
            "count": 1,
            "networkConfiguration": {"awsvpcConfiguration": network},
            "overrides": {"containerOverrides": [{"name": CONTAINER, "environment": [key]}]},
            "tags": names.tags,
        });
        let ran = self.ecs("RunTask", request).await?;
        let reason = || ran["failures"][0]["reason"].as_str().unwrap_or("it gave no reason");
        let id = ran["tasks"][0]["taskArn"].as_str();
        let id = id.ok_or_else(|| Error::Unfit(format!("Fargate did not start the task: {}", reason())))?;
        Ok(Machine { id: id.into(), cluster: Some(cluster.clone()), group })
    }

    pub(crate) async fn task_state(&self, cluster: &str, id: &str) -> Result<State, Error> {
        let found = self.ecs("DescribeTasks", json!({"cluster": cluster, "tasks": [id]})).await?;
        let Some(task) = found["tasks"].get(0) else { return Ok(State::Unlisted) };
        if let Some(why) = ending(task) {
            return Ok(State::Ended(why));
        }
        let mut details = items(&task["attachments"]).flat_map(|it| items(&it["details"]));
        let interface =
            details.find(|it| it["name"] == "networkInterfaceId").and_then(|it| it["value"].as_str());
        let Some(interface) = interface.filter(|_| task["lastStatus"] == "RUNNING") else {
            return Ok(State::Starting);
        };
        let found =
            self.ec2(Query::new("DescribeNetworkInterfaces").list("NetworkInterfaceId", [interface])).await;
        let found: Option<Interfaces> = Error::allow(found, "InvalidNetworkInterfaceID.NotFound")?;
        let address = found.and_then(|mut it| it.network_interface_set.item.pop()).and_then(|it| {
            it.association.and_then(|it| it.public_ip).unwrap_or(it.private_ip_address).parse().ok()
        });
        Ok(address.map_or(State::Starting, State::Running))
    }

    async fn families(&self, prefix: &str) -> Result<Vec<String>, Error> {
        self.list(
            "ListTaskDefinitionFamilies",
            json!({"familyPrefix": prefix, "status": "ACTIVE"}),
            "families",
        )
        .await
    }

    /// Says whether there were any.
    pub(crate) async fn stop_tasks(&self, cluster: &str, prefix: &str) -> Result<bool, Error> {
        let mut has_found = false;
        for family in self.families(prefix).await? {
            let tasks =
                self.list("ListTasks", json!({"cluster": cluster, "family": family}), "taskArns").await;
            for task in Error::allow(tasks, "ClusterNotFoundException")?.unwrap_or_default() {
                self.stop_task(cluster, &task).await?;
                has_found = true;
            }
        }
        Ok(has_found)
    }

    pub(crate) async fn stop_task(&self, cluster: &str, task: &str) -> Result<(), Error> {
        self.ecs("StopTask", json!({"cluster": cluster, "task": task, "reason": "Its work is over"}))
            .await
            .map(drop)
    }

    pub(crate) async fn remove_definitions(&self, prefix: &str) -> Result<(), Error> {
        for family in self.families(prefix).await? {
            for id in self
                .list("ListTaskDefinitions", json!({"familyPrefix": family}), "taskDefinitionArns")
                .await?
            {
                self.ecs("DeregisterTaskDefinition", json!({"taskDefinition": id})).await?;
                self.ecs("DeleteTaskDefinitions", json!({"taskDefinitions": [id]})).await?;
            }
        }
        Ok(())
    }
}
