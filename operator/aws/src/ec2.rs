//! Instances.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use serde::Deserialize;

use crate::firewall::GROUP_LAG;
use crate::machine::Witness;
use crate::names::{KEPT, SNAPSHOT};
use crate::query::{Done, Items, Query, Tag};
use crate::scripts::Boot;
use crate::{Account, Error, Instance, Machine, Names, State};

const UNKNOWN: &str = "InvalidInstanceID.NotFound";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reservations {
    #[serde(default)]
    reservation_set: Items<Reservation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    instances_set: Items<Described>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Described {
    pub(crate) instance_id: String,
    instance_state: Named,
    state_reason: Option<Reason>,
    ip_address: Option<String>,
    private_ip_address: Option<String>,
    #[serde(default)]
    pub(crate) tag_set: Items<Tag>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Reason {
    code: String,
    pub(crate) message: String,
}

impl Reservations {
    pub(crate) fn instances(self) -> impl Iterator<Item = Described> {
        self.reservation_set.item.into_iter().flat_map(|it| it.instances_set.item)
    }
}

impl Described {
    pub(crate) fn state(self) -> State {
        let address = [self.ip_address, self.private_ip_address].into_iter().find_map(|it| it?.parse().ok());
        match (self.instance_state.name.as_str(), self.state_reason.unwrap_or_default()) {
            ("pending", _) => State::Starting,
            ("running", _) => address.map_or(State::Starting, State::Running),
            (_, reason) if reason.code.starts_with("Server.SpotInstance") => {
                State::Ended("was a spot instance, and AWS has reclaimed it".into())
            }
            (state, reason) => State::Ended(format!("is {state} ({})", reason.message)),
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.instance_state.name.as_str(), "shutting-down" | "terminated")
    }
}

impl Account {
    pub(crate) async fn run_instance(
        &self,
        plan: &Instance,
        names: &Names,
        boot: &Boot<'_>,
    ) -> Result<Machine, Error> {
        let image = self.image(plan.ami.as_deref()).await?;
        let group = self.group_unless(&plan.security_group_ids, plan.subnet_id.as_ref(), names).await?;
        // Without a subnet, EC2 picks a zone that has the instance type.
        let query = Query::new("RunInstances")
            .with("ClientToken", &names.machine)
            .with("ImageId", &image.image_id)
            .with("InstanceType", &plan.instance_type)
            .with("MinCount", "1")
            .with("MaxCount", "1")
            .maybe("KeyName", plan.key_name.as_ref())
            .maybe("SubnetId", plan.subnet_id.as_ref())
            .list("SecurityGroupId", plan.security_group_ids.iter().chain(&group))
            .with("UserData", BASE64_STANDARD.encode(boot.user_data(plan)))
            .with("MetadataOptions.HttpTokens", "required")
            .with("InstanceInitiatedShutdownBehavior", "terminate")
            .maybe("InstanceMarketOptions.MarketType", plan.spot.then_some("spot"))
            .tagging(&["instance", "volume"], &names.tags)
            .despite(group.as_ref().map(|_| GROUP_LAG));
        // An image may say that its volumes outlive the instance.
        let query = (1..).zip(image.volumes()).fold(query, |query, (number, (device, size))| {
            let each = format!("BlockDeviceMapping.{number}");
            query
                .with(format!("{each}.DeviceName"), device)
                .maybe(&format!("{each}.Ebs.VolumeSize"), size)
                .with(format!("{each}.Ebs.DeleteOnTermination"), "true")
        });
        let made = self.ec2::<Reservation>(query).await?.instances_set.item.pop();
        let made = made.ok_or_else(|| Error::Unfit("RunInstances made no instance".into()))?;
        Ok(Machine { id: made.instance_id, cluster: None, group })
    }

    pub(crate) async fn instance_state(&self, id: &str) -> Result<State, Error> {
        let found = self.ec2::<Reservations>(Query::new("DescribeInstances").list("InstanceId", [id])).await;
        let found = Error::allow(found, UNKNOWN)?.and_then(|it| it.instances().next());
        Ok(found.map_or(State::Unlisted, Described::state))
    }

    /// Says whether there were any.
    pub(crate) async fn end_instances(&self, prefix: &str, unsaved: Witness<'_>) -> Result<bool, Error> {
        let found: Reservations = self.ec2(Query::new("DescribeInstances").of_machines(prefix)).await?;
        let found: Vec<_> = found.instances().collect();
        let ended =
            join_all(found.iter().filter(|it| !it.is_over()).map(|it| self.end_instance(it, unsaved))).await;
        ended.into_iter().collect::<Result<(), _>>().map(|()| !found.is_empty())
    }

    pub(crate) async fn terminate(&self, id: &String) -> Result<(), Error> {
        let query = Query::new("TerminateInstances").list("InstanceId", [id]);
        self.ec2(query.despite(Some(UNKNOWN))).await.map(|Done {}| ())
    }

    /// An image that fails is no reason to go on paying.
    async fn end_instance(&self, instance: &Described, unsaved: Witness<'_>) -> Result<(), Error> {
        let has = |key| instance.tag_set.has(key);
        let saved = if has(SNAPSHOT) { self.save_image(instance).await } else { Ok(()) };
        let saved = saved.map_err(|error| Error::Unsaved(error.to_string())).inspect_err(unsaved);
        if !has(KEPT) {
            self.terminate(&instance.instance_id).await?;
        }
        saved
    }
}
