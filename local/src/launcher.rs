//! Workers as processes.
//!
//! A worker's log is locked before the worker starts, and it and its keeper inherit that lock. So any
//! host, also a later one, learns of their end by waiting for the lock.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use agentflow_controllers::{Launcher, News, Order, Workspaces, blocking, in_parts};
use agentflow_crds::{FieldPath, GitQuestion, GitSource, Key, Kind, Problem, Resource, TargetKind};
use agentflow_gateway::{Network, Origins};
use agentflow_hub::durable::{self, At};
use agentflow_hub::{Run, RunId, Surroundings, WorkerId};
use agentflow_plan::Graph;
use agentflow_worker::{WORKER_VARIABLE, kill_remains_of, remove_containers_of};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use tokio::process::Child;
use tokio::sync::Semaphore;

use crate::Home;
use crate::caller::{Caller, Limits};
use crate::store::FileStore;
use crate::worker::{Assignment, Checkout, FAREWELL};

/// How long a worker that was told to shut down may take.
const SHUTDOWN_PATIENCE: Duration = Duration::from_millis(300);
const QUESTIONS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct ProcessLauncher {
    pub(crate) home: Home,
    pub(crate) store: FileStore,
}

/// What a graph asks for that only a cluster has.
pub fn refusals(graph: &Graph) -> Vec<Problem> {
    let workspace = graph.spec().workspace.clone().unwrap_or_default();
    let fields =
        [("claimName", workspace.claim_name.is_some()), ("readOnly", workspace.read_only == Some(true))];
    let fields = fields
        .into_iter()
        .filter(|(_, set)| *set)
        .map(|(name, _)| FieldPath::default().key("workspace").key(name));
    fields.map(|path| path.problem("needs a cluster")).chain(in_parts(graph, pod_targets)).collect()
}

fn pod_targets(graph: &Graph) -> Vec<Problem> {
    let is_pod = |node| graph.task(node).target.kind == Some(TargetKind::Pod);
    let pods = (0..graph.declarations().len()).filter(|position| graph.distinct_nodes(*position).any(is_pod));
    pods.map(|position| FieldPath::node(position).key("target").key("kind").problem("`pod` needs a cluster"))
        .collect()
}

fn log_path(home: &Home, worker: &WorkerId) -> PathBuf {
    home.workers(&worker.run).join(format!("{worker}.log"))
}

impl ProcessLauncher {
    /// The environment of whoever asked for a run.
    fn variables(&self, run: &Run) -> BTreeMap<String, String> {
        let env =
            Caller::load(&self.home, &run.id.owner, &run.state().request).into_iter().flat_map(|it| it.env);
        env.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
    }

    /// `None` when an earlier host has started it, or it is no longer wanted.
    fn start(&self, order: &Order) -> io::Result<Option<Child>> {
        // Held throughout, so that the run cannot end and miss this worker.
        let state = order.run.state();
        if !order.may_start() {
            return Ok(None);
        }
        let (worker, path) = (&order.worker, log_path(&self.home, &order.worker));
        durable::create_dir(&self.home.workers(&worker.run))?;
        let log = durable::private().create(true).append(true).open(&path).at(&path)?;
        match log.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.map_err(io::Error::from).and_then(|()| log.set_len(0)).at(&path)?,
        }
        let mut caller = Caller::load(&self.home, &worker.run.owner, &state.request)?;
        caller.drop_keys(&order.run.graph);
        let assignment = self.assign(order, caller.limits)?;
        let mut command = tokio::process::Command::from(crate::own_program());
        command.args(["local", "keeper"]).arg(self.home.path()).arg(worker.to_string());
        command.env_clear().envs(caller.env).env(WORKER_VARIABLE, worker.to_string());
        // Not an argument, because a URL is nothing for every user of the machine to see.
        let path = Assignment::path(&self.home, worker);
        let file = durable::private().write(true).create(true).truncate(true).open(&path);
        file.and_then(|mut file| file.write_all(&serde_json::to_vec(&assignment)?)).at(&path)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn().map(Some)
    }

    fn assign(&self, order: &Order, limits: Limits) -> io::Result<Assignment> {
        let run = &order.worker.run;
        let workspace = order
            .run
            .graph
            .spec()
            .workspace
            .as_ref()
            .map(|_| self.home.workspaces(&run.owner).join(run.sequence.to_string()));
        if let Some(dir) = workspace.as_ref().filter(|dir| !dir.exists() && order.continues_work()) {
            return Err(io::Error::other("the workspace is gone; `rerun` starts afresh")).at(dir);
        }
        let files = order.run.graph.spec().workspace.as_ref().and_then(|it| it.config_map_ref.as_ref());
        if let Some((dir, files)) = workspace.as_ref().filter(|dir| !dir.exists()).zip(files) {
            // It takes its name only once it is whole.
            let partial = dir.with_extension("partial");
            remove_tree(&partial)?;
            fs::rename(self.unpack(Kind::ConfigMap, files.name.clone(), order, partial)?, dir).at(dir)?;
        }
        let checkout = order.git().map(|git| {
            let dir = self.home.workers(run).join(format!("{}.credentials", order.worker));
            let credentials = git.secret_ref.map(|secret| self.unpack(Kind::Secret, secret.name, order, dir));
            Ok::<_, io::Error>(Checkout {
                url: git.url,
                reference: git.reference,
                credentials: credentials.transpose()?,
            })
        });
        Ok(Assignment { limits, workspace, checkout: checkout.transpose()? })
    }

    /// Writes a Secret's or a ConfigMap's keys as files in `dir`, as a cluster would mount them.
    fn unpack(&self, kind: Kind, name: String, order: &Order, dir: PathBuf) -> io::Result<PathBuf> {
        let owner = order.owner.key();
        let key = Key { kind, name, ..owner.clone() };
        durable::create_dir(&dir)?;
        let found = self
            .store
            .referenced(&owner, &key)
            .ok_or_else(|| io::Error::other(format!("{key} not found")))?;
        let (texts, binaries) = match &*found {
            Resource::Secret(secret) => (&None, &secret.data),
            Resource::ConfigMap(map) => (&map.data, &map.binary_data),
            _ => (&None, &None),
        };
        let texts = texts.iter().flatten().map(|(name, text)| (name, text.as_bytes()));
        for (name, bytes) in texts.chain(binaries.iter().flatten().map(|(name, bytes)| (name, &*bytes.0))) {
            let file = durable::private().write(true).create(true).truncate(true).open(dir.join(name));
            file.and_then(|mut file| file.write_all(bytes)).at(&dir)?;
        }
        Ok(dir)
    }

    async fn follow(self, order: Order) -> io::Result<String> {
        let (log, worker) = (log_path(&self.home, &order.worker), order.worker.to_string());
        if let Some(mut keeper) = blocking(move || self.start(&order)).await? {
            tokio::spawn(async move { keeper.wait().await });
        }
        Ok(blocking(move || await_end(&log, &worker)).await)
    }
}

impl Launcher for ProcessLauncher {
    fn refusals(&self, _: &str, graph: &Graph) -> Vec<Problem> {
        refusals(graph)
    }

    /// Without its caller's file the run has no worker either, and says so.
    fn surroundings(&self, run: &Run) -> Surroundings {
        let variables = if run.graph.calls_models() { self.variables(run) } else { BTreeMap::new() };
        Surroundings { variables, ..Surroundings::default() }
    }

    fn recipients(&self) -> Origins {
        Origins::default()
    }

    fn network(&self, run: &Run) -> Network {
        Network::new(&self.variables(run))
    }

    fn scratch_dir(&self, run: &RunId) -> PathBuf {
        self.home.workers(run)
    }

    fn employ(&self, order: Order) -> BoxStream<'static, News> {
        let gone = self.clone().follow(order);
        gone.map(|cause| News::Gone(cause.unwrap_or_else(|error| error.to_string()))).into_stream().boxed()
    }

    async fn dismiss(&self, _: &Resource, run: &RunId, worker: Option<u32>) -> anyhow::Result<()> {
        let dir = self.home.workers(run);
        let Ok(files) = fs::read_dir(&dir) else { return Ok(()) };
        let only = worker.map(|number| log_path(&self.home, &WorkerId { run: run.clone(), number }));
        for log in files
            .flatten()
            .map(|file| file.path())
            .filter(|path| path.extension().is_some_and(|it| it == "log"))
            .filter(|path| only.as_ref().is_none_or(|only| only == path))
        {
            let worker = log.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let (id, own_log) = (worker.clone(), log.clone());
            if tokio::time::timeout(SHUTDOWN_PATIENCE, blocking(move || await_end(&own_log, &id)))
                .await
                .is_err()
            {
                blocking(move || end_remains(&log, &worker)).await;
            }
        }
        if only.is_none() {
            let kept = self.home.machines();
            blocking(move || {
                agentflow_worker::keep_unended_machines(&dir, &kept);
                discard(&dir);
            })
            .await;
        }
        Ok(())
    }

    fn unended(&self, run: &RunId) -> impl Future<Output = Option<String>> + Send {
        let is_ours = |worker: &str| worker.parse::<WorkerId>().is_ok_and(|it| it.run == *run);
        std::future::ready(agentflow_worker::machine_faults(&self.home.machines(), is_ours))
    }

    async fn ask_git(
        &self,
        owner: &Resource,
        source: GitSource,
        question: GitQuestion,
    ) -> Result<String, String> {
        static TURNS: Semaphore = Semaphore::const_new(QUESTIONS_AT_ONCE);
        let keys = source.secret_ref.as_ref().map(|named| {
            let key = Key { kind: Kind::Secret, name: named.name.clone(), ..owner.key() };
            let secret = self.store.referenced(&owner.key(), &key);
            secret.and_then(|it| Resource::clone(&it).variables()).ok_or(format!("{key} not found"))
        });
        let (keys, home, uid) = (keys.transpose()?, self.home.clone(), owner.uid().to_owned());
        let _turn = TURNS.acquire().await;
        blocking(move || {
            let caller = Caller::standing(&home, &uid).map_err(|error| error.to_string())?;
            agentflow_worker::ask_git(&source, &question, caller.env, keys.as_ref())
        })
        .await
    }

    async fn discard_workspaces(&self, owner: &Resource, which: Workspaces<'_>) -> anyhow::Result<()> {
        let dir = self.home.workspaces(owner.uid());
        let Ok(all) = fs::read_dir(&dir) else { return Ok(()) };
        let of = |run: &RunId| dir.join(run.sequence.to_string());
        let doomed = match which {
            Workspaces::All => vec![dir.clone()],
            Workspaces::AllBut(run) => {
                all.flatten().map(|it| it.path()).filter(|it| *it != of(run)).collect()
            }
            Workspaces::Of(run) => vec![of(run)],
        };
        blocking(move || doomed.iter().for_each(|it| discard(it))).await;
        Ok(())
    }
}

/// Also removes what a node has made read-only, as module caches are.
fn remove_tree(dir: &Path) -> io::Result<()> {
    let remove = || durable::allow_missing(fs::remove_dir_all(dir));
    remove().or_else(|_| remove_by_force(dir).and_then(|()| remove())).at(dir)
}

/// `rm` goes on past what it cannot remove.
fn remove_by_force(dir: &Path) -> io::Result<()> {
    let run = |program, options: &[&str]| std::process::Command::new(program).args(options).arg(dir).output();
    run("chmod", &["-R", "u+rwX"]).and_then(|_| run("rm", &["-rf"])).map(drop)
}

/// What another user has written may be beyond this one, and must not keep a run from ending.
fn discard(dir: &Path) {
    if let Err(error) = remove_tree(dir) {
        tracing::warn!(%error, "cannot remove all of a run's files; remove the rest as root");
    }
}

/// Does what the keeper could not.
fn end_remains(log: &Path, worker: &str) {
    kill_remains_of(worker);
    remove_containers_of(worker, log.parent().unwrap_or(log));
    agentflow_worker::disarm_repositories(log.parent().unwrap_or(log));
    agentflow_worker::remove_machines_of(worker, log.parent().unwrap_or(log));
}

/// Waits until nothing is left of a worker, and says how it ended.
fn await_end(log: &Path, worker: &str) -> String {
    let text = File::open(log).and_then(|file| file.lock_shared().and_then(|()| io::read_to_string(file)));
    let text = text.unwrap_or_default();
    if !text.contains(FAREWELL) {
        end_remains(log, worker);
    }
    let error = text.lines().find_map(|line| line.strip_prefix("error: "));
    error.or_else(|| text.lines().last()).unwrap_or("the worker was killed").into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn removing_a_workspace_follows_no_link() {
        // Root never needs the force.
        for remove in [remove_tree, remove_by_force] {
            let dir = tempfile::tempdir().unwrap();
            let [locked, kept] = ["work/locked", "kept/inner"].map(|name| dir.path().join(name));
            fs::create_dir_all(&locked).and(fs::create_dir_all(&kept)).unwrap();
            std::os::unix::fs::symlink(dir.path().join("kept"), locked.join("out")).unwrap();
            fs::set_permissions(&locked, std::os::unix::fs::PermissionsExt::from_mode(0o500)).unwrap();
            remove(&dir.path().join("work")).unwrap();
            assert!(kept.exists() && !locked.exists());
        }
    }

    #[tokio::test]
    async fn dismissing_a_worker_that_does_not_answer_ends_it_and_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::from(dir.path().to_owned());
        let run = RunId { owner: uuid::Uuid::new_v4().to_string(), sequence: 1 };
        durable::create_dir(&home.workers(&run)).unwrap();
        let [mut silent, mut other] = [1, 2].map(|number| {
            let worker = WorkerId { run: run.clone(), number };
            let log = File::create(log_path(&home, &worker)).unwrap();
            log.lock().unwrap();
            let mut command = tokio::process::Command::new("sleep");
            command.arg("600").env(WORKER_VARIABLE, worker.to_string()).stdout(log).kill_on_drop(true);
            command.spawn().unwrap()
        });
        let launcher = ProcessLauncher { store: FileStore::open(home.clone()).unwrap(), home };
        launcher.dismiss(&Resource::Secret(Box::default()), &run, Some(1)).await.unwrap();
        let ended = tokio::time::timeout(Duration::from_mins(2), silent.wait()).await;
        assert_eq!(ended.unwrap().unwrap().signal(), Some(libc::SIGKILL));
        assert!(other.try_wait().unwrap().is_none() && launcher.scratch_dir(&run).exists());
    }
}
