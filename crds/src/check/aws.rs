//! The rules of the `ec2` and `ecs` targets. What is on offer in a region is left for AWS to say.

use super::Report;
use crate::names::has_only;
use crate::{NonLocal, suggest};

const INSTALLABLE: [&str; 4] = ["codex", "claude", "pi", "kimi"];
/// EC2 takes 16 KiB, with our own scripts and their encoding.
const MAX_USER_DATA_BYTES: usize = 9 << 10;

pub(super) fn fields(target: &NonLocal, report: &mut Report) {
    let words = [
        ("region", &target.region, "-", "us-east-1"),
        ("instanceType", &target.instance_type, ".-", "t3.medium"),
        ("cluster", &target.cluster, "_-:/", "agentflow"),
        ("executionRole", &target.execution_role, "+=,.@_-:/", "ecsTaskExecutionRole"),
        ("cpu", &target.cpu, ". ", "\"1024\""),
        ("memory", &target.memory, ". ", "\"2048\""),
    ];
    for (key, word, marks, example) in words {
        if word.as_ref().is_some_and(|word| word.is_empty() || !has_only(word, marks)) {
            report.key(key).add(format!("must be like {example}"));
        }
    }
    for (key, id, prefix) in [("ami", &target.ami, "ami-"), ("subnetId", &target.subnet_id, "subnet-")] {
        if let Some(id) = id {
            resource(id, prefix, &mut report.key(key));
        }
    }
    let lists = [
        ("securityGroupIds", &target.security_group_ids, "sg-"),
        ("securityGroups", &target.security_groups, "sg-"),
        ("subnets", &target.subnets, "subnet-"),
    ];
    for (key, ids, prefix) in lists {
        report.each(key, ids.iter().flatten(), |id, report| resource(id, prefix, report));
    }
    report.each("installAgents", target.install_agents.iter().flatten(), |name, report| {
        if !INSTALLABLE.contains(&name.as_str()) {
            report.add(format!("must be `codex`, `claude`, `pi` or `kimi`{}", suggest(name, INSTALLABLE)));
        }
    });
    for (key, text) in [
        ("shared", &target.shared),
        ("keyName", &target.key_name),
        ("dockerfile", &target.dockerfile),
        ("image", &target.image),
    ] {
        if let Some(text) = text {
            report.key(key).not_blank(text);
        }
    }
    let is_path = target.dockerfile.as_ref().is_none_or(|it| !it.contains('\n'));
    report.key("dockerfile").require(is_path, "must be the path of a Dockerfile, not its text");
    report
        .key("dockerfile")
        .require(target.dockerfile.is_none() || target.image.is_none(), "cannot go with `image`");
    let fits = target.user_data.as_ref().is_none_or(|it| it.len() <= MAX_USER_DATA_BYTES);
    report.key("userData").require(fits, "must be at most 9 KiB");
}

fn resource(id: &str, prefix: &str, report: &mut Report) {
    if !id.strip_prefix(prefix).is_some_and(|rest| !rest.is_empty() && has_only(rest, "")) {
        report.add(format!("must be an id such as `{prefix}0123456789abcdef0`"));
    }
}
