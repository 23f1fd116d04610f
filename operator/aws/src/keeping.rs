//! What is to stay of an instance. It is marked on AWS, so that whoever ends the machine knows.

use crate::ec2::Reservations;
use crate::names::{KEPT, MACHINE, OFF, SNAPSHOT, tag};
use crate::query::{Done, Query, Tag};
use crate::{Account, Error, Machine, Names};

impl Account {
    /// Keeps a shared instance, and its security group, from every later [`end`](Self::end) and [`tidy`](Self::tidy).
    pub async fn keep(&self, machine: &Machine) -> Result<(), Error> {
        self.mark([&machine.id].into_iter().chain(&machine.group), &[tag(KEPT, "true")]).await
    }

    /// The same for one node's, in place of those that its earlier attempts have kept. Returns their ids.
    pub async fn keep_latest(&self, machine: &Machine, names: &Names) -> Result<Vec<String>, Error> {
        let kept = |query: Query| query.filter(&format!("tag:{KEPT}"), &names.lineage);
        let found: Reservations = self.ec2(kept(Query::new("DescribeInstances"))).await?;
        let earlier: Vec<_> = found.instances().filter(|it| !it.is_over()).map(|it| it.instance_id).collect();
        let groups = self.groups(kept).await?;
        let doomed: Vec<_> = earlier.iter().chain(groups.iter().map(|it| &it.group_id)).collect();
        if !doomed.is_empty() {
            // They become a part of this machine, so that its end also sees to theirs.
            let ours = tag(MACHINE, &format!("{}-earlier", names.machine));
            self.mark(doomed, &[ours, tag(KEPT, OFF), tag(SNAPSHOT, OFF)]).await?;
        }
        for id in &earlier {
            _ = self.terminate(id).await;
        }
        self.mark([&machine.id].into_iter().chain(&machine.group), &[tag(KEPT, &names.lineage)]).await?;
        Ok(earlier)
    }

    /// Has [`end`](Self::end) save an image of an instance, with the machine's name.
    pub async fn save_at_end(&self, machine: &Machine) -> Result<(), Error> {
        self.mark([&machine.id], &[tag(SNAPSHOT, "true")]).await
    }

    async fn mark(&self, ids: impl IntoIterator<Item = &String>, tags: &[Tag]) -> Result<(), Error> {
        self.ec2(Query::new("CreateTags").list("ResourceId", ids).tags("Tag", tags)).await.map(|Done {}| ())
    }
}
