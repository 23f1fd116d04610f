//! A `container` target asks in `extraArgs` for what a `docker` target has fields for.

use serde_json::json;

use crate::{Mount, NetworkMode, NetworkPolicy, NonLocal, TargetKind, Task};

impl Task {
    /// Makes such a target the `docker` target that means the same, so that every rule and policy for those holds.
    pub(crate) fn spell_out_container(&mut self) {
        let is_legacy = self.target.kind == Some(TargetKind::Container);
        let Some(target) = self.target.non_local.as_deref_mut().filter(|_| is_legacy) else { return };
        let given = target.extra_args.clone().unwrap_or_default();
        let (mut arguments, mut others) = (given.iter().peekable(), Vec::new());
        while let Some(argument) = arguments.next() {
            let joined = argument.split_once('=');
            let (option, value) = joined.unwrap_or((argument, arguments.peek().map_or("", |next| next)));
            if argument == "--privileged" {
                target.privileged = Some(true);
            } else if let ("-e" | "--env", Some((name, text))) = (option, value.split_once('=')) {
                self.env.insert(name.into(), text.into());
                arguments.next_if(|_| joined.is_none());
            } else if take(target, option, value).is_some() {
                arguments.next_if(|_| joined.is_none());
            } else {
                others.push(argument.clone());
            }
        }
        if others.len() < given.len() {
            target.extra_args = Some(others);
            target.user.get_or_insert_default();
            self.target.kind = Some(TargetKind::Docker);
        }
    }
}

/// `None` leaves the option to be judged as any other.
fn take(target: &mut NonLocal, option: &str, value: &str) -> Option<()> {
    match option {
        _ if value.is_empty() => return None,
        "-u" | "--user" => target.user = Some(value.into()),
        "-v" | "--volume" => target.mounts.get_or_insert_default().push(mount(value)?),
        "--net" | "--network" => {
            let mode = serde_json::from_value(json!(value)).ok();
            let mode =
                mode.filter(|it| matches!(it, NetworkMode::None | NetworkMode::Bridge | NetworkMode::Host));
            let name = mode.is_none().then(|| value.into());
            let mode = mode.or(Some(NetworkMode::Custom));
            target.network_policy = Some(NetworkPolicy { mode, name, ..NetworkPolicy::default() });
        }
        _ => return None,
    }
    Some(())
}

/// A source that is no path names one of Docker's volumes.
fn mount(text: &str) -> Option<Mount> {
    let (source, rest) = text.split_once(':').filter(|_| text.starts_with(['/', '.']))?;
    let (target, access) = rest.split_once(':').unwrap_or((rest, "rw"));
    let mount = Mount { source: source.into(), target: target.into(), read_only: Some(access == "ro") };
    matches!(access, "ro" | "rw").then_some(mount)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{PipelineSpec, Task};

    fn task(target: &Value, env: &Value) -> Option<Task> {
        let settings =
            serde_json::from_value(json!({"agent": "shell", "target": target, "env": env})).unwrap();
        Task::resolve(&PipelineSpec::default(), 0, &settings).ok()
    }

    fn legacy(line: &str) -> Option<Task> {
        task(
            &json!({"kind": "container", "image": "i", "extraArgs": line.split(' ').collect::<Vec<_>>()}),
            &json!({}),
        )
    }

    #[test]
    fn its_options_mean_what_the_fields_do() {
        let docker = json!({
            "kind": "docker", "image": "i", "user": "", "privileged": true, "extraArgs": ["--cpus", "1"],
            "networkPolicy": {"mode": "host"}, "mounts": [{"source": "/a", "target": "/b", "readOnly": true}],
        });
        let same = legacy("--network host --cpus 1 --volume=/a:/b:ro --privileged -e A=b=c").unwrap();
        assert_eq!(Some(same), task(&docker, &json!({"A": "b=c"})));
        for line in [
            "-v data:/b",
            "-v /a:/workspace/b",
            "-v /a:/b:z",
            "--net container:x",
            "-e HOME",
            "--user",
            "--pid=host",
        ] {
            assert_eq!(legacy(line), None, "{line}");
        }
    }
}
