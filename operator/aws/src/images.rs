//! Machine images: the one to start from, and the one that `snapshot` leaves.

use std::time::Duration;

use serde::Deserialize;

use crate::ec2::{Described, Reason};
use crate::names::{KEPT, MACHINE, SNAPSHOT};
use crate::plan::IS_ARM;
use crate::query::{Done, Items, Query};
use crate::{Account, Error, Polling, partition};

/// Its volumes are captured within moments, so an image that takes longer no longer needs its instance.
const SAVING_PATIENCE: Duration = Duration::from_mins(15);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Images {
    #[serde(default)]
    images_set: Items<Image>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "these are EC2's names")]
pub(crate) struct Image {
    pub(crate) image_id: String,
    image_state: String,
    architecture: String,
    creation_date: String,
    state_reason: Reason,
    block_device_mapping: Items<Device>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Device {
    device_name: String,
    ebs: Option<Volume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    volume_size: Option<String>,
}

impl Image {
    /// Each device's name, and its size in GiB.
    pub(crate) fn volumes(&self) -> impl Iterator<Item = (&String, Option<&String>)> {
        let devices = self.block_device_mapping.item.iter();
        devices.filter_map(|it| Some((&it.device_name, it.ebs.as_ref()?.volume_size.as_ref())))
    }
}

impl Account {
    async fn newest(&self, query: Query) -> Result<Option<Image>, Error> {
        let found = self.ec2::<Images>(query).await?.images_set.item;
        Ok(found.into_iter().max_by(|a, b| a.creation_date.cmp(&b.creation_date)))
    }

    /// By default, Canonical's newest Ubuntu 24.04.
    pub(crate) async fn image(&self, id: Option<&str>) -> Result<Image, Error> {
        let (debian, ours) = if IS_ARM { ("arm64", "arm64") } else { ("amd64", "x86_64") };
        let query = match id {
            Some(id) => Query::new("DescribeImages").list("ImageId", [id]),
            None => Query::new("DescribeImages")
                .list("Owner", [partition::canonical(&self.region)])
                .filter("name", format!("ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{debian}-server-*")),
        };
        let name = id.unwrap_or("of Ubuntu 24.04");
        match self.newest(query).await? {
            Some(image) if image.architecture == ours => Ok(image),
            Some(Image { architecture, .. }) => Err(Error::Unfit(format!(
                "the image {name} is for {architecture}, and this program, which must run there, is for {ours}"
            ))),
            None => Err(Error::Unfit(format!("the region has no image {name}; name one in `ami`"))),
        }
    }

    /// It has the machine's name, so it is made once however many try.
    pub(crate) async fn save_image(&self, instance: &Described) -> Result<(), Error> {
        let name = instance.tag_set.get(MACHINE).unwrap_or(&instance.instance_id);
        let mut tags = instance.tag_set.item.clone();
        tags.retain(|it| !it.key.starts_with("aws:") && ![KEPT, SNAPSHOT].contains(&it.key.as_str()));
        let query = Query::new("CreateImage").with("InstanceId", &instance.instance_id).with("Name", name);
        let made = self.ec2::<Done>(query.tagging(&["image", "snapshot"], &tags)).await;
        Error::allow(made, "InvalidAMIName.Duplicate")?;
        let polling = Polling::new(SAVING_PATIENCE);
        loop {
            let found = self
                .newest(Query::new("DescribeImages").list("Owner", ["self"]).filter("name", name))
                .await?;
            match found.filter(|it| !["pending", "transient"].contains(&&*it.image_state)) {
                Some(image) if image.image_state != "available" => {
                    return Err(Error::Unfit(image.state_reason.message));
                }
                None if polling.again().await => {}
                _ => return Ok(()),
            }
        }
    }
}
