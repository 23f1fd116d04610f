//! Subnets, and the security group that a machine gets when it is given none.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;

use crate::names::KEPT;
use crate::query::{Done, Items, Query, Tag};
use crate::{Account, Error, Machine, Names, Polling};

pub(crate) const GROUP_LAG: &str = "InvalidGroup.NotFound";
const ANYWHERE: &str = "0.0.0.0/0";
/// A machine holds its group until it is quite gone.
const RELEASE_PATIENCE: Duration = Duration::from_mins(5);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Subnets {
    #[serde(default)]
    subnet_set: Items<Subnet>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Subnet {
    pub(crate) subnet_id: String,
    vpc_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Groups {
    #[serde(default)]
    security_group_info: Items<Group>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Group {
    pub(crate) group_id: String,
    #[serde(default)]
    tag_set: Items<Tag>,
}

fn ssh_rule(action: &'static str, group: &str, range: &str) -> Query {
    let query = Query::new(action).with("GroupId", group).despite(Some(GROUP_LAG));
    let rule = [("IpProtocol", "tcp"), ("FromPort", "22"), ("ToPort", "22"), ("IpRanges.1.CidrIp", range)];
    rule.into_iter().fold(query, |query, (name, value)| query.with(format!("IpPermissions.1.{name}"), value))
}

impl Account {
    /// This one, or else those of the default VPC. There is at least one.
    pub(crate) async fn subnets(&self, id: Option<&String>) -> Result<Vec<Subnet>, Error> {
        let query = Query::new("DescribeSubnets");
        let query =
            if id.is_some() { query.list("SubnetId", id) } else { query.filter("default-for-az", "true") };
        let found = self.ec2::<Subnets>(query).await?.subnet_set.item;
        let lack = "the region has no default VPC; name a subnet in the target";
        if found.is_empty() { Err(Error::Unfit(lack.into())) } else { Ok(found) }
    }

    /// Makes a group that lets ssh in, unless some are `given`.
    pub(crate) async fn group_unless(
        &self,
        given: &[String],
        subnet: Option<&String>,
        names: &Names,
    ) -> Result<Option<String>, Error> {
        if !given.is_empty() {
            return Ok(None);
        }
        let query = Query::new("CreateSecurityGroup")
            .with("GroupName", &names.machine)
            .with("GroupDescription", "Lets AgentFlow reach one machine")
            .maybe("VpcId", self.subnets(subnet).await?.pop().map(|it| it.vpc_id))
            .tagging(&["security-group"], &names.tags);
        let group = match self.ec2::<Group>(query).await {
            // An earlier try has made it.
            Err(error) if error.has_code("InvalidGroup.Duplicate") => {
                self.groups(|it| it.of_machines(&names.machine)).await?.pop().ok_or(error)?
            }
            made => made?,
        };
        self.admit(&group.group_id, ANYWHERE).await.map(|()| Some(group.group_id))
    }

    async fn admit(&self, group: &str, range: &str) -> Result<(), Error> {
        let admitted = self.ec2::<Done>(ssh_rule("AuthorizeSecurityGroupIngress", group, range)).await;
        Error::allow(admitted, "InvalidPermission.Duplicate").map(drop)
    }

    /// Closes a group of ours to all but `client`. Only the machine can tell which address that is.
    pub async fn admit_only(&self, machine: &Machine, client: Ipv4Addr) -> Result<(), Error> {
        let Some(group) = &machine.group else { return Ok(()) };
        self.admit(group, &format!("{client}/32")).await?;
        let revoked = self.ec2::<Done>(ssh_rule("RevokeSecurityGroupIngress", group, ANYWHERE)).await;
        Error::allow(revoked, "InvalidPermission.NotFound").map(drop)
    }

    pub(crate) async fn groups(&self, narrow: impl Fn(Query) -> Query) -> Result<Vec<Group>, Error> {
        let found: Groups = self.ec2(narrow(Query::new("DescribeSecurityGroups"))).await?;
        Ok(found.security_group_info.item)
    }

    pub(crate) async fn remove_groups(&self, prefix: &str) -> Result<(), Error> {
        let groups = self.groups(|it| it.of_machines(prefix)).await?;
        let doomed = groups.iter().filter(|it| !it.tag_set.has(KEPT));
        join_all(doomed.map(|it| self.remove_group(&it.group_id))).await.into_iter().collect()
    }

    async fn remove_group(&self, id: &str) -> Result<(), Error> {
        let polling = Polling::new(RELEASE_PATIENCE);
        loop {
            match self.ec2::<Done>(Query::new("DeleteSecurityGroup").with("GroupId", id)).await {
                Err(error) if error.has_code("DependencyViolation") && polling.again().await => {}
                removed => return Error::allow(removed, GROUP_LAG).map(drop),
            }
        }
    }
}
