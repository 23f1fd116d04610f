//! The one installation of the chart that all tests share, and ways to disturb it.

use std::fs;
use std::path::PathBuf;
use std::sync::Once;

use serde_json::{Value, json};

use crate::github_server::POSTING_PORTS;
use crate::model_server::ALLOWED_PORTS;
use crate::support::{Done, Lab, eventually, kill, repo_root};

pub(super) const OPERATOR: &str = "-n agentflow -l app.kubernetes.io/component=operator";

pub(super) fn lab_dir() -> PathBuf {
    std::env::var_os("LAB_DIR").expect("cluster tests run under hack/cluster").into()
}

pub(crate) fn state_dir() -> PathBuf {
    lab_dir().join("operator-state")
}

/// The directory of the run that a status is about.
pub(super) fn run_dir(status: &Value) -> PathBuf {
    state_dir().join("runs").join(status["run"].as_str().unwrap())
}

pub(super) fn install_once(lab: &Lab) {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        if !state_dir().exists() {
            // A file system of its own, so that a test can fill it.
            lab.bash(&format!("mkdir {0}; mount -t tmpfs -o size=4g state {0}", state_dir().display()));
            lab.create_namespace_with_claim("agentflow", "state", &state_dir());
        }
        install(lab, &json!({}));
    });
}

/// Runs Helm on our chart, with the suite's values and then `values`.
pub(super) fn helm(lab: &Lab, line: &str, values: &Value) -> Done {
    let origin = |port| format!("http://{}:{port}", lab.address());
    let origins: Vec<_> = ALLOWED_PORTS.map(origin).collect();
    let usual = json!({
        "gateway": {"allowedOrigins": origins},
        "posting": {"allowedOrigins": POSTING_PORTS.map(origin).collect::<Vec<_>>()},
        "triggers": {"gitHosts": [lab.address()]},
        "image": {"repository": "agentflow.dev/agentflow", "tag": "dev"},
        "persistence": {"existingClaim": "state"},
        "workers": {"allowedServiceAccounts": ["builder"], "defaults": {"nodeSelector": {"kubernetes.io/os": "linux"}}},
    });
    let mut helm = lab.bounded("helm", &format!("{line} -n agentflow agentflow"));
    helm.arg(repo_root().join("charts/agentflow"));
    for (name, values) in [("usual-values.json", &usual), ("values.json", values)] {
        helm.arg("-f").arg(lab.write(name, values.to_string()));
    }
    helm.output().unwrap().into()
}

fn install(lab: &Lab, values: &Value) {
    helm(lab, "upgrade --install", values).expect(0);
    lab.kubectl("rollout status -n agentflow deployment/agentflow");
    await_operator(lab);
}

/// Waits until the API server can reach a leader.
fn await_operator(lab: &Lab) {
    let line = "get endpointslices -n agentflow -o jsonpath={.items[*].endpoints[*].conditions.ready}";
    eventually("the operator to be ready", || lab.try_kubectl(line).stdout == "true");
}

/// Runs `work` and then `mend`, even if `work` fails, so that later tests meet a whole cluster.
pub(crate) fn mending<T>(work: impl FnOnce() -> T, mend: impl FnOnce()) -> T {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    mend();
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub(super) fn with_values(lab: &Lab, values: &Value, work: impl FnOnce()) {
    let changed = || {
        install(lab, values);
        work();
    };
    mending(changed, || install(lab, &json!({})));
}

pub(super) fn without_operator(lab: &Lab, work: impl FnOnce()) {
    let scale =
        |replicas| lab.kubectl(&format!("scale -n agentflow deployment/agentflow --replicas {replicas}"));
    scale(0);
    let down = || {
        eventually("the operator to be gone", || lab.kubectl_list(&format!("pods {OPERATOR}")).is_empty());
        work();
    };
    mending(down, || {
        scale(1);
        await_operator(lab);
    });
}

pub(super) fn without_api_server(lab: &Lab, work: impl FnOnce()) {
    let tell = |word| {
        let mut switch = lab.program(lab_dir().join("apiserver").to_str().unwrap());
        Done::from(switch.arg(word).output().unwrap()).expect(0);
    };
    tell("stop");
    mending(work, || {
        tell("start");
        await_operator(lab);
    });
}

/// Deletes the operator's Pod, and returns once another is ready.
pub(super) fn replace_operator(lab: &Lab) {
    lab.kubectl(&format!("delete pods {OPERATOR}"));
    await_operator(lab);
}

/// `kill -9` of the operator's process. The kubelet starts it again.
pub(super) fn crash_operator(lab: &Lab) {
    let pod = lab.kubectl(&format!("get pods {OPERATOR} -o jsonpath={{.items[0].metadata.name}}"));
    let is_operator = |pid: &i32| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        line.contains("agentflow\0operator\0") && line.contains(&pod)
    };
    // `hack/cluster` has a pid namespace of its own, so these are only the cluster's processes.
    let entries = fs::read_dir("/proc").unwrap();
    let mut pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    kill(pids.find(is_operator).unwrap());
}
