//! The rules of reaching another machine.

use super::Report;
use crate::{Agent, NonLocal, Task, ssh_name};

pub(super) fn fields(target: &NonLocal, report: &mut Report) {
    for (key, name) in [("host", &target.host), ("username", &target.username)] {
        report.key(key).verdict(name.as_deref().map_or(Ok(()), ssh_name));
    }
    let has_two_keys = target.host.is_some() && target.identity_file.is_some() && target.secret_ref.is_some();
    report.key("identityFile").require(!has_two_keys, "cannot go with `secretRef`, which has the key");
    report.key("secretRef").key("name").object_name(target.secret_ref.as_ref().map(|it| &it.name));
}

pub(super) fn sync(task: &Task, report: &mut Report) {
    let has_somewhere_to_go = task.agent != Agent::Sync || task.target.is_remote();
    report
        .key("agent")
        .require(has_somewhere_to_go, "`sync` needs a target whose `kind` is `ssh`, `ec2` or `ecs`");
}
