//! Where workers come from: processes, or Pods.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use agentflow_crds::{GitQuestion, GitSource, Problem, Resource, TargetKind};
use agentflow_gateway::{Network, Origins};
use agentflow_hub::{Run, RunId, Surroundings, WorkerId};
use agentflow_plan::{Graph, NodeIx};
use futures::stream::BoxStream;

/// What controllers need to have workers. Each method may be called again with the same arguments.
pub trait Launcher: Send + Sync + 'static {
    /// What a valid graph in `namespace` asks for that these workers cannot or may not give.
    fn refusals(&self, namespace: &str, graph: &Graph) -> Vec<Problem>;

    /// The keys that a run may borrow, and the providers that it may call. It blocks.
    fn surroundings(&self, run: &Run) -> Surroundings;

    /// Where `report` and `notify` may post. By default, nowhere.
    fn recipients(&self) -> Origins {
        Origins::none()
    }

    /// The proxy and the certificates with which a run's results are posted.
    fn network(&self, _run: &Run) -> Network {
        Network::new(&BTreeMap::new())
    }

    /// The scratch directory of a run's workers, as they see it.
    fn scratch_dir(&self, run: &RunId) -> PathBuf;

    /// Starts a worker if it may and has not been started, and gives news of it up to [`News::Gone`].
    fn employ(&self, order: Order) -> BoxStream<'static, News>;

    /// Ends one worker of a run or all of them, with all that they started.
    fn dismiss(
        &self,
        owner: &Resource,
        run: &RunId,
        worker: Option<u32>,
    ) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// What has gone wrong in ending the machines that a run's dismissed workers had rented. It waits until that is known.
    fn unended(&self, _run: &RunId) -> impl Future<Output = Option<String>> + Send {
        std::future::ready(None)
    }

    /// Asks a repository what `owner`'s trigger needs to know. An error is one line, with no secret in it.
    fn ask_git(
        &self,
        owner: &Resource,
        source: GitSource,
        question: GitQuestion,
    ) -> impl Future<Output = Result<String, String>> + Send;

    /// Removes workspaces that were made for an object's runs.
    fn discard_workspaces(
        &self,
        owner: &Resource,
        which: Workspaces<'_>,
    ) -> impl Future<Output = anyhow::Result<()>> + Send;
}

/// Some of an object's workspaces.
#[derive(Clone, Copy, Debug)]
pub enum Workspaces<'a> {
    /// Those of all its runs.
    All,
    /// Those of all its other runs.
    AllBut(&'a RunId),
    /// That of one run.
    Of(&'a RunId),
}

/// The worker that a run wants.
#[derive(Clone, Debug)]
pub struct Order {
    /// Its id.
    pub worker: WorkerId,
    /// The run that it works for.
    pub run: Arc<Run>,
    /// The Pipeline or Unit of that run.
    pub owner: Arc<Resource>,
    /// The node that it is for, when it is not for all.
    pub node: Option<NodeIx>,
}

impl Order {
    /// False once the worker is let go, and once it has dialled, since it may have run something by then.
    pub fn may_start(&self) -> bool {
        self.run.state().workers.get(&self.worker.number).is_some_and(|worker| !worker.joined)
    }

    /// What the worker checks out: the spec's ref at first, and from then on the commit that this gave.
    pub fn git(&self) -> Option<GitSource> {
        let git = self.run.graph.spec().workspace.as_ref()?.git.clone()?;
        Some(GitSource { reference: self.run.state().commit.clone().or(git.reference), ..git })
    }

    /// Whether an earlier worker may have changed the run's workspace, which must then not be made anew.
    pub fn continues_work(&self) -> bool {
        let state = self.run.state();
        (0..state.history_len()).any(|position| {
            let (node, succeeded) = state.past(position);
            succeeded && self.run.graph.task(node).target.kind != Some(TargetKind::Pod)
        })
    }
}

/// What became of a worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum News {
    /// What keeps it from working, or `None` when nothing does any more.
    Waiting(Option<String>),
    /// Neither it nor anything that it started is left, for this cause.
    Gone(String),
}
