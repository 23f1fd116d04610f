//! A namespace and a kubeconfig for each test.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::{Value, json};

use super::installation::{self, lab_dir};
use crate::support::{Done, Lab, eventually, with_stdin};

/// The claim on the lab's working directory.
pub(crate) const WORK_CLAIM: &str = "work";
pub(crate) const BUSYBOX: &str = "lab.local/busybox:1";
pub(crate) const WORKERS: &str = "app.kubernetes.io/component=worker";

static CLUSTER: RwLock<()> = RwLock::new(());
static TENANTS: AtomicU32 = AtomicU32::new(0);

#[expect(dead_code, reason = "guards are only held")]
enum Hold {
    Shared(RwLockReadGuard<'static, ()>),
    Alone(RwLockWriteGuard<'static, ()>),
}

pub(crate) struct Tenant {
    namespace: String,
    _hold: Hold,
}

impl Tenant {
    pub(crate) fn variables(lab: &Lab) -> [(&'static str, PathBuf); 2] {
        [("KUBECONFIG", lab.user_home().join("kubeconfig")), ("KUBECACHEDIR", lab_dir().join("test-cache"))]
    }
}

/// A namespace that enforces the `restricted` Pod Security Standard.
fn restricted_namespace(name: &str) -> Value {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// A static volume on `dir`, which any user may then write to.
pub(super) fn volume(name: &str, dir: &Path, class: &str) -> Value {
    fs::create_dir_all(dir).unwrap();
    fs::set_permissions(dir, PermissionsExt::from_mode(0o777)).unwrap();
    let spec = json!({"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce", "ReadWriteMany"],
                      "storageClassName": class, "hostPath": {"path": dir}});
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
}

impl Lab {
    /// A lab on the cluster, which it shares with other tests.
    pub(crate) fn in_cluster() -> Self {
        Self::enter(Hold::Shared(CLUSTER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// A lab that may disturb the operator or the API server, as no other test runs meanwhile.
    pub(super) fn alone_in_cluster() -> Self {
        Self::enter(Hold::Alone(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    fn enter(hold: Hold) -> Self {
        let namespace = format!("test-{}-{}", std::process::id(), TENANTS.fetch_add(1, Ordering::Relaxed));
        let mut lab = Self::new();
        lab.tenant = Some(Tenant { namespace: namespace.clone(), _hold: hold });
        fs::copy(lab_dir().join("kubeconfig"), lab.user_home().join("kubeconfig")).unwrap();
        lab.kubectl(&format!("config set-context --current --namespace {namespace}"));
        installation::install_once(&lab);
        lab.create_namespace_with_claim(&namespace, WORK_CLAIM, &lab.work());
        lab
    }

    pub(super) fn create_namespace_with_claim(&self, namespace: &str, claim: &str, dir: &Path) {
        self.create(&[volume(namespace, dir, ""), restricted_namespace(namespace)]);
        self.await_service_account(namespace);
        let spec = json!({"volumeName": namespace, "storageClassName": "", "accessModes": ["ReadWriteMany"],
                          "resources": {"requests": {"storage": "1Gi"}}});
        let metadata = json!({"name": claim, "namespace": namespace});
        self.create(&[
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}),
        ]);
        // A binding that loses a race is tried again only when the claim changes, or after 15 seconds.
        eventually("the claim to be bound", || {
            let nudge =
                format!("annotate pvc {claim} -n {namespace} --overwrite nudge={}", fastrand::u32(..));
            self.kubectl(&format!("{nudge} -o jsonpath={{.status.phase}}")) == "Bound"
        });
    }

    /// Until it has its default service account, a namespace refuses Pods.
    fn await_service_account(&self, namespace: &str) {
        let line = format!("get serviceaccount default -n {namespace}");
        eventually("a service account", || self.try_kubectl(&line).code == Some(0));
    }

    /// Shows a failing test what the cluster saw, and ends the lab's runs.
    pub(crate) fn leave_cluster(&self) {
        if std::thread::panicking() {
            for line in [
                "get pipelines -o jsonpath={.items[*].status}",
                "get pods,pvc",
                "events",
                &format!("logs -l {WORKERS} --all-containers"),
                "logs -n agentflow deployment/agentflow --tail 20",
            ] {
                let done = self.try_kubectl(line);
                eprintln!("$ kubectl {line}\n{}{}", done.stdout, done.stderr);
            }
        }
        // The namespace stays, as removing one costs the API server more than most tests do.
        self.try_kubectl("delete agentiflows,pipelines --all --wait=false");
    }

    /// Where objects go unless a command says otherwise.
    pub(crate) fn namespace(&self) -> &str {
        self.tenant.as_ref().map_or("default", |tenant| &tenant.namespace)
    }

    pub(crate) fn second_namespace(&self) -> String {
        let name = format!("{}-second", self.namespace());
        if self.tenant.is_some() {
            self.create(&[restricted_namespace(&name)]);
            self.await_service_account(&name);
        }
        name
    }

    /// Where the lab's workers can reach a server of the test's.
    pub(crate) fn address(&self) -> &'static str {
        if self.tenant.is_some() { "10.77.0.1" } else { "127.0.0.1" }
    }

    pub(crate) fn try_kubectl(&self, line: &str) -> Done {
        self.bounded("kubectl", line).output().unwrap().into()
    }

    /// The stdout of a kubectl command that must succeed.
    #[track_caller]
    pub(crate) fn kubectl(&self, line: &str) -> String {
        self.try_kubectl(line).expect(0).stdout
    }

    #[track_caller]
    pub(super) fn kubectl_list(&self, what: &str) -> Vec<Value> {
        let mut list = self.try_kubectl(&format!("get {what} -o json")).expect(0).json();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// `kubectl apply`, which our own checks have no part in.
    pub(crate) fn try_kubectl_apply(&self, object: &Value) -> Done {
        with_stdin(self.bounded("kubectl", "apply -f -"), &object.to_string())
    }

    #[track_caller]
    pub(super) fn create(&self, objects: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        with_stdin(self.bounded("kubectl", "create --validate=false -f -"), &list.to_string()).expect(0);
    }

    #[track_caller]
    pub(super) fn worker_pods(&self) -> Vec<Value> {
        self.kubectl_list(&format!("pods -l {WORKERS}"))
    }

    /// Waits until the operator has removed all that it made for workers in the namespace.
    #[track_caller]
    pub(super) fn await_no_workers(&self) {
        let line = format!("get pods,secrets -l {WORKERS} -o name");
        eventually("the workers to be gone", || self.kubectl(&line).is_empty());
    }
}
