//! What a worker's Pod gets of the machine, for its containers and VMs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentflow_controllers::in_parts;
use agentflow_crds::{FieldPath, Problem, Task};
use agentflow_plan::Graph;
use agentflow_worker::{Permission, Pod};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::pod;

const SOCKET: &str = "/run/agentflow/docker.sock";
/// The kubelet fills it in.
const UID_VARIABLE: &str = "AGENTFLOW_POD_UID";

/// The chart's `executors`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Executors {
    allow: BTreeMap<Permission, Vec<String>>,
    docker: Docker,
    kvm: Kvm,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Docker {
    socket: PathBuf,
    group: Option<u32>,
    kubelet_dir: PathBuf,
    node_selector: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Kvm {
    resource: String,
    group: Option<u32>,
}

/// What the workers of one run need and may have.
pub(super) struct Equipment<'a> {
    executors: &'a Executors,
    needed: BTreeSet<Permission>,
    pod: Pod,
}

fn tasks(graph: &Graph, position: usize) -> impl Iterator<Item = Arc<Task>> {
    graph.distinct_nodes(position).map(|node| graph.task(node))
}

/// Each task that a run may come to.
pub(super) fn all_tasks(graph: &Graph) -> impl Iterator<Item = Arc<Task>> {
    let graphs = graph.parts().iter().map(|part| &*part.graph).chain([graph.sample()]);
    graphs.flat_map(|graph| (0..graph.declarations().len()).flat_map(|at| tasks(graph, at)))
}

impl Executors {
    pub(super) fn for_run(&self, namespace: &str, graph: &Graph) -> Equipment<'_> {
        let needed =
            all_tasks(graph).flat_map(|task| Permission::needed_by(&task.target)).map(|(_, it)| it).collect();
        let allowed = self.allow.iter().filter(|(_, names)| names.iter().any(|name| name == namespace));
        let pod = Pod {
            namespace: namespace.into(),
            granted: allowed.map(|(permission, _)| *permission).collect(),
            workspace: pod::WORKSPACE_DIR.into(),
            is_read_only: graph.spec().workspace.as_ref().is_some_and(|it| it.read_only == Some(true)),
            ..Pod::default()
        };
        let mut equipment = Equipment { executors: self, needed, pod };
        if equipment.has(Permission::Docker) {
            let volumes = self.docker.kubelet_dir.join(format!("pods/$({UID_VARIABLE})/volumes"));
            let empty_dir = |name| volumes.join("kubernetes.io~empty-dir").join(Path::new(name));
            equipment.pod.volumes = vec![
                (pod::WORKSPACE_DIR.into(), empty_dir("workspace")),
                (pod::OWN_DIR.into(), empty_dir("agentflow")),
                (SOCKET.into(), self.docker.socket.clone()),
            ];
        }
        equipment
    }
}

impl Equipment<'_> {
    pub(super) fn has(&self, permission: Permission) -> bool {
        self.needed.contains(&permission) && self.pod.granted.contains(&permission)
    }

    /// Every member of a fan-out is looked at. The worker looks again at what an agent fills in.
    pub(super) fn refusals(&self, graph: &Graph) -> Vec<Problem> {
        if self.needed.is_empty() {
            return Vec::new();
        }
        let mut problems = in_parts(graph, |part| {
            let mut seen = HashSet::new();
            let refusals = (0..part.declarations().len()).flat_map(|position| {
                let refusals = tasks(part, position).flat_map(|task| self.pod.refusals(&task.target));
                refusals
                    .map(move |(field, why)| FieldPath::node(position).key("target").key(field).problem(why))
            });
            refusals.filter(|problem| seen.insert(problem.clone())).collect()
        });
        let (spec, top) = (graph.spec(), FieldPath::default());
        let has_image = spec.workers.as_ref().is_some_and(|workers| workers.pod.image.is_some());
        let own_code = self.pod.own_code().filter(|_| has_image);
        problems.extend(own_code.map(|why| top.key("workers").key("image").problem(why)));
        if self.has(Permission::Docker) && spec.workspace.as_ref().is_some_and(|it| it.claim_name.is_some()) {
            let why = "cannot go with containers, since the machine's engine cannot find a claim";
            problems.push(top.key("workspace").key("claimName").problem(why));
        }
        problems
    }

    /// Adds to the manifest of a Pod whose only container is the worker.
    pub(super) fn fit(&self, manifest: &mut Value) {
        if self.needed.is_empty() {
            return;
        }
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let label = format!("{}/{name}/$({UID_VARIABLE})", self.pod.namespace);
        let (Executors { docker, kvm, .. }, spec) = (self.executors, &mut manifest["spec"]);
        let mut worker = spec["containers"][0].take();
        push(&mut worker["command"], format!("--pod={}", json!(Pod { label, ..self.pod.clone() })).into());
        let uid = json!({"name": UID_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}});
        push(&mut worker["env"], uid);
        let mut groups = Vec::new();
        if self.has(Permission::Docker) {
            groups.extend(docker.group);
            push(
                &mut spec["volumes"],
                json!({"name": "docker", "hostPath": {"path": docker.socket, "type": "Socket"}}),
            );
            push(&mut worker["volumeMounts"], json!({"name": "docker", "mountPath": SOCKET}));
            push(&mut worker["env"], json!({"name": "DOCKER_HOST", "value": format!("unix://{SOCKET}")}));
            // Elsewhere nothing would reap its containers.
            for (key, value) in &docker.node_selector {
                spec["nodeSelector"][key] = value.as_str().into();
            }
        }
        if self.has(Permission::Kvm) {
            groups.extend(kvm.group);
            worker["resources"]["limits"][&kvm.resource] = "1".into();
            // The usual profiles forbid the namespaces that the file servers run in.
            for profile in ["seccompProfile", "appArmorProfile"] {
                worker["securityContext"][profile] = json!({"type": "Unconfined"});
            }
        }
        spec["securityContext"]["supplementalGroups"] = groups.into();
        spec["containers"][0] = worker;
    }
}

fn push(list: &mut Value, item: Value) {
    if let Value::Array(items) = list {
        items.push(item);
    }
}

#[cfg(test)]
mod tests {
    use agentflow_controllers::graph_of;
    use agentflow_crds::Resource;
    use agentflow_crds::flow::Catalog;

    use super::*;

    fn executors(allowed: &[&str]) -> Executors {
        let allow: BTreeMap<_, _> = allowed.iter().map(|name| (name, ["team"])).collect();
        let (docker, kvm) =
            (json!({"socket": "/d.sock", "kubeletDir": "/k"}), json!({"resource": "a/kvm", "group": 36}));
        serde_json::from_value(json!({"allow": allow, "docker": docker, "kvm": kvm})).unwrap()
    }

    fn graph(kind: &str, spec: &Value) -> Arc<Graph> {
        let object = json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        graph_of(&serde_json::from_value::<Resource>(object).unwrap(), &Catalog::default()).unwrap()
    }

    fn pipeline(targets: &[Value]) -> Value {
        let node = |(id, target)| json!({"id": format!("n{id}"), "agent": "shell", "prompt": "true", "target": target});
        json!({"nodes": targets.iter().enumerate().map(node).collect::<Vec<_>>()})
    }

    fn refusals(allowed: &[&str], graph: &Graph) -> String {
        let problems = executors(allowed).for_run("team", graph).refusals(graph);
        problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    fn vm() -> Value {
        json!({"kind": "cloud_hypervisor", "kernel": "k", "rootfs": "r"})
    }

    #[test]
    fn each_way_to_the_machine_needs_its_own_permission() {
        let docker = |field: &str, value: Value| pipeline(&[json!({"kind": "docker", field: value})]);
        let mut member = docker("mounts", json!([{"source": "{{ item.at }}", "target": "/m"}]));
        member["nodes"][0]["fanout"] = json!({"values": [{"at": "data"}, {"at": "/srv"}]});
        let mut own_image = docker("user", json!("host"));
        own_image["workers"] = json!({"image": "mine"});
        let all = ["docker", "kvm", "hostMounts", "privileged", "daemonSocket", "hostNetwork"];
        for (needed, spec) in [
            ("docker", pipeline(&[json!({"kind": "container", "image": "i"})])),
            ("kvm", pipeline(&[vm()])),
            ("hostMounts", member),
            ("privileged", docker("privileged", json!(true))),
            ("daemonSocket", docker("mountDockerDaemon", json!(true))),
            ("daemonSocket", pipeline(&[json!({"kind": "docker"}), json!({})])),
            ("daemonSocket", own_image),
            ("daemonSocket", docker("extraArgs", json!(["--log-opt=tag=a"]))),
            ("hostNetwork", docker("networkPolicy", json!({"mode": "host"}))),
        ] {
            let (graph, others) = (graph("Pipeline", &spec), all.into_iter().filter(|it| *it != needed));
            let refused = refusals(&others.collect::<Vec<_>>(), &graph);
            assert!(
                refused.ends_with(&format!("`team` in the chart's `executors.allow.{needed}`")),
                "{spec}: {refused}"
            );
            assert_eq!(refusals(&["docker", needed], &graph), "", "{spec}");
            assert!(!executors(&all).for_run("other", &graph).refusals(&graph).is_empty());
        }
    }

    #[test]
    fn an_agent_of_a_pool_needs_them_too() {
        let agents = json!([{"name": "lead"}, {"name": "b", "prompt": "p", "target": {"kind": "docker", "privileged": true}}]);
        let spec = json!({"scope": {"authorized": true}, "coverage": {"reach": 1}, "agents": agents});
        let refused = refusals(&["docker"], &graph("Agentiflow", &spec));
        assert!(refused.contains("allow.privileged") && refused.contains("allow.daemonSocket"), "{refused}");
    }

    #[test]
    fn a_pod_gets_only_what_its_run_needs_and_may_have() {
        let fitted = |allowed: &[&str], target: Value| {
            let mut manifest = json!({"spec": {"volumes": [], "containers": [{"command": [], "env": [], "volumeMounts": []}]}});
            executors(allowed).for_run("team", &graph("Pipeline", &pipeline(&[target]))).fit(&mut manifest);
            manifest["spec"].take()
        };
        let spec = fitted(&["docker", "kvm"], vm());
        assert_eq!(spec["containers"][0]["resources"], json!({"limits": {"a/kvm": "1"}}));
        assert_eq!(
            (&spec["securityContext"]["supplementalGroups"], &spec["volumes"]),
            (&json!([36]), &json!([]))
        );
        assert_eq!(fitted(&["kvm"], json!({"kind": "docker"}))["volumes"], json!([]));
        assert_eq!(fitted(&["docker"], json!({}))["volumes"], json!([]));
    }
}
