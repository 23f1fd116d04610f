//! Which fields each kind of target has, and the rules of the simple kinds.

use serde_json::Value;

use super::{Report, aws, docker, mounts, remote, vm};
use crate::overlay::fields;
use crate::{NonLocal, ShellWrapper, Target, TargetKind};

#[rustfmt::skip]
fn fields_of(kind: TargetKind) -> &'static [&'static str] {
    match kind {
        TargetKind::Local => &["cwd", "shell", "shellLogin", "shellInteractive", "shellInit", "bootstrap"],
        TargetKind::Pod => {
            &["cwd", "shell", "shellLogin", "shellInteractive", "shellInit", "bootstrap", "image", "resources"]
        }
        TargetKind::Container => {
            &["image", "engine", "entrypoint", "extraArgs", "workdirMount", "runtimeMount", "appMount"]
        }
        TargetKind::Docker => &[
            "image", "engine", "entrypoint", "extraArgs", "workdirMount", "runtimeMount", "appMount",
            "workdirReadOnly", "user", "inheritCredentials", "mounts", "networkPolicy", "privileged",
            "mountDockerDaemon", "dockerDaemonSocket", "dind",
        ],
        TargetKind::CloudHypervisor => &[
            "kernel", "rootfs", "binary", "virtiofsd", "cpus", "memoryMib", "workdirMount", "runtimeMount",
            "appMount", "workdirReadOnly", "user", "inheritCredentials", "mounts", "networkPolicy",
            "guestAgentPort", "vsockCid", "bootTimeoutSeconds", "shutdownTimeoutSeconds", "initPath",
            "nssWrapperPath", "kernelArgs", "seccomp", "initramfs",
        ],
        TargetKind::Ssh => &[
            "host", "port", "username", "identityFile", "secretRef", "remoteWorkdir", "forwardCredentials",
            "cwd", "shell", "shellLogin", "shellInteractive", "shellInit",
        ],
        TargetKind::Ec2 => &[
            "region", "ami", "instanceType", "keyName", "identityFile", "securityGroupIds", "subnetId",
            "username", "installAgents", "userData", "spot", "terminate", "snapshot", "shared", "secretRef",
            "remoteWorkdir", "forwardCredentials",
        ],
        TargetKind::Ecs => &[
            "region", "cluster", "image", "dockerfile", "cpu", "memory", "subnets", "securityGroups",
            "assignPublicIp", "installAgents", "shared", "executionRole", "secretRef", "remoteWorkdir",
            "forwardCredentials",
        ],
    }
}

pub(super) fn target(target: &Target, report: &mut Report) {
    let kind = target.kind.unwrap_or_default();
    only_fields_of(kind, target, report);
    if kind == TargetKind::Pod {
        report.adopt(target.pod_settings().check());
    }
    if matches!(kind, TargetKind::Local | TargetKind::Pod) {
        return local(target, report);
    }
    if kind == TargetKind::Ssh {
        local(target, report);
    }
    let absent = NonLocal::default();
    let target = target.non_local.as_deref().unwrap_or(&absent);
    for (key, value) in fields(target) {
        no_nul_within(&value, &mut report.key(&key));
    }
    let mut required = |key, text: &Option<String>| {
        if text.as_ref().is_none_or(|text| text.trim().is_empty()) {
            report.key(key).add(format!("is required when `kind` is `{kind}`"));
        }
    };
    match kind {
        TargetKind::Docker => docker::docker(target, report),
        TargetKind::Container => {
            required("image", &target.image);
            docker::engine_and_options(target, report);
            mounts::Taken::new(&[]).managed(target, report);
        }
        TargetKind::CloudHypervisor => {
            required("kernel", &target.kernel);
            required("rootfs", &target.rootfs);
            vm::vm(target, report);
        }
        TargetKind::Ssh => required("host", &target.host),
        TargetKind::Ec2 | TargetKind::Ecs => aws::fields(target, report),
        TargetKind::Local | TargetKind::Pod => {}
    }
    // It is a bare argument of another program, which must not take it for an option.
    let is_word =
        target.image.as_ref().is_none_or(|it| !it.starts_with('-') && !it.contains(char::is_whitespace));
    report.key("image").require(is_word, "must not start with `-` or hold white space");
    remote::fields(target, report);
    report.key("port").at_least_one(target.port.map(u32::from));
}

pub(super) fn only_fields_of(kind: TargetKind, target: &Target, report: &mut Report) {
    if kind == TargetKind::Local && target.non_local.is_none() {
        return;
    }
    for (key, _) in fields(target) {
        if key != "kind" && key != "inherit" && !fields_of(kind).contains(&key.as_str()) {
            report.key(&key).add(format!("is not allowed when `kind` is `{kind}`"));
        }
    }
}

fn local(target: &Target, report: &mut Report) {
    report.key("cwd").no_nul(target.cwd.as_ref());
    if let Err(problems) = ShellWrapper::of(target) {
        report.adopt(problems);
    }
}

fn no_nul_within(value: &Value, report: &mut Report) {
    match value {
        Value::String(text) => report.no_nul(Some(text)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| no_nul_within(item, &mut report.index(index)));
        }
        Value::Object(fields) => fields.iter().for_each(|(key, it)| no_nul_within(it, &mut report.key(key))),
        _ => {}
    }
}
