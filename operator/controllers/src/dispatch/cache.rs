//! Takes a node's result from the cache instead of launching it, and keeps the results of those that were launched.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead};
use std::task::Poll;

use agentflow_crds::{Backoff, Task};
use agentflow_gateway::Route;
use agentflow_hub::{Cache, Excerpt, Prompt, Run};
use agentflow_link::{Sources, ToWorker};
use agentflow_plan::{Artifact, NodeIx, NodeStatus};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Dispatcher;

/// The most nodes whose files one question is about.
const MAX_FORESIGHT: usize = 4096;

pub(super) enum Lookup {
    Hit,
    Miss,
    /// A worker is reading the node's files.
    Pending,
}

pub(super) struct Reuse {
    cache: Cache,
    /// The digest of each launch whose result may be kept.
    launches: HashMap<NodeIx, Sha256>,
    /// The digests that workers gave, each with how long the history was when it was asked for.
    digests: HashMap<Sources, (usize, Option<String>)>,
    question: Option<Question>,
    /// How many lookups in a row have hit. The more, the further ahead a question looks.
    streak: usize,
    /// How much of the history the next two cover.
    seen: usize,
    /// How long the history was after the last attempt that did run.
    settled: usize,
    /// Whether an agent or a cycle of this run may have changed the workspace.
    is_disturbed: bool,
}

struct Question {
    number: u64,
    worker: u32,
    history: usize,
    sources: Vec<Sources>,
}

impl Reuse {
    pub(super) fn new(run: &Run) -> Self {
        Self {
            cache: Cache::of(run),
            launches: HashMap::new(),
            digests: HashMap::new(),
            question: None,
            streak: 0,
            seen: 0,
            settled: 0,
            is_disturbed: false,
        }
    }

    /// An answer comes on the connection that had the question, or not at all.
    pub(super) fn note_redial(&mut self, worker: u32) {
        self.question.take_if(|question| question.worker == worker);
    }

    pub(super) fn take_digests(&mut self, number: u64, digests: Vec<Option<String>>) {
        if let Some(Question { history, sources, .. }) = self.question.take_if(|it| it.number == number) {
            let digests = digests.into_iter().chain(std::iter::repeat(None));
            self.digests.extend(sources.into_iter().zip(digests.map(|digest| (history, digest))));
        }
    }

    fn catch_up(&mut self, run: &Run) -> io::Result<()> {
        let state = run.state();
        for position in std::mem::replace(&mut self.seen, state.history_len())..self.seen {
            if state.is_cached(position) {
                continue;
            }
            self.settled = position + 1;
            let (node, succeeded) = state.past(position);
            let task = run.graph.task(node);
            self.is_disturbed |= !succeeded && !task.on_failure_restart.is_empty()
                || task.may_edit() && run.past(position)?.outcome.sources.is_none();
        }
        Ok(())
    }
}

impl Dispatcher {
    /// Whether launches wait for a worker to read files.
    pub(super) fn awaits_digests(&self) -> bool {
        let asked = self.reuse.question.as_ref().and_then(|question| self.links.get(&question.worker));
        asked.is_some_and(|link| link.downlink.is_open())
    }

    /// Only a node's first attempt is looked up: a retry or a cycle asks for another result.
    pub(super) fn consult_cache(&mut self, node: NodeIx, task: &Task) -> io::Result<Lookup> {
        let run = self.writer.run().clone();
        // A round that took results from the one before it would look cheaper than it is.
        let is_measured = run.graph.applied().is_some();
        if !task.is_cached() || is_measured || run.state().progress.status(node) == NodeStatus::Retrying {
            return Ok(Lookup::Miss);
        }
        self.reuse.catch_up(&run)?;
        self.reuse.launches.remove(&node);
        // The commit that is checked out here says nothing about the base of a diff that is made elsewhere.
        let has_unknown_base = task.use_worktree && task.target.is_remote();
        let is_unkeyed = (self.reuse.is_disturbed || has_unknown_base) && task.cache_files.is_empty();
        if is_unkeyed || run.member(node).is_some() {
            return Ok(Lookup::Miss);
        }
        let Some(launch) = self.launch_digest(node) else { return Ok(Lookup::Miss) };
        if run.state().progress.attempts(node) == 0 && !run.origin.no_cache {
            let Poll::Ready(sources) = self.digest_of(node, task) else { return Ok(Lookup::Pending) };
            let key = sources.and_then(|sources| key(&run, task, launch.clone(), &sources));
            if let Some(hit) = key.and_then(|key| self.reuse.cache.get(&key)) {
                self.reuse.streak += 1;
                return self.writer.reuse(node, hit, self.now).map(|()| Lookup::Hit);
            }
        }
        self.reuse.streak = 0;
        self.reuse.launches.insert(node, launch);
        Ok(Lookup::Miss)
    }

    /// Follows the end of an attempt. A cache that cannot be written fails no run.
    pub(super) fn fill_cache(&mut self, node: NodeIx) -> io::Result<()> {
        let run = self.writer.run();
        let status = run.state().progress.status(node);
        let launch = (status != NodeStatus::Retrying).then(|| self.reuse.launches.remove(&node)).flatten();
        if let Some(launch) = launch.filter(|_| status == NodeStatus::Completed)
            && let Some(attempt) = run.result(node)?
            && let Some(sources) = &attempt.outcome.sources
            && let Some(key) = key(run, &run.graph.task(node), launch, sources)
            && let Err(error) = self.reuse.cache.put(&key, &attempt)
        {
            tracing::warn!(run = %run.id, %error, "cannot cache a result");
        }
        Ok(())
    }

    /// All that a worker would be given and that bears on the result. `None` if the launch is going to fail.
    fn launch_digest(&self, node: NodeIx) -> Option<Sha256> {
        let (run, environment) = (self.writer.run(), self.environment()?);
        let task = run.graph.task(node);
        let route = environment.route(&task).ok()?;
        let (task, variables) = environment.for_worker(&run.graph, task, &route);
        let address = if let Route::Gateway(upstream) = &route { Some(upstream.origin()) } else { None };
        let spec = run.graph.spec();
        let repository = spec.workspace.as_ref().and_then(|it| it.git.as_ref()).map(|git| &git.url);
        // What a stranger's code has had a hand in serves nobody else.
        let trust = (spec.trusts_workspace(), run.origin.lane().pull_request);
        let place = (run.graph.id(node), self.working_dir(), repository, trust);
        let launch = json!([env!("CARGO_PKG_VERSION"), place, essence(&task), variables, address]);
        let prompt = run.prompt(node, task.agent, "").ok()?;
        let mut hash =
            Sha256::new_with_prefix(launch.to_string()).chain_update(Sha256::digest(&prompt.bytes));
        for content in handed_to(run, node, &task, &prompt)? {
            hash.update(content.len().to_le_bytes());
            let mut content = content.reader().ok()?;
            while let chunk @ [_, ..] = content.fill_buf().ok()? {
                hash.update(chunk);
                let len = chunk.len();
                content.consume(len);
            }
        }
        Some(hash)
    }

    /// The digest of a node's files from after its dependencies ended. If there is none yet, a worker is asked.
    fn digest_of(&mut self, node: NodeIx, task: &Task) -> Poll<Option<String>> {
        let sources = Sources::of(task, self.working_dir());
        if sources.is_empty() {
            return Poll::Ready(Some(String::new()));
        }
        let run = self.writer.run();
        let is_fresh = |history: usize| {
            history >= self.reuse.settled || run.state().last_input(&run.graph, node) < Some(history)
        };
        if let Some((_, digest)) = self.reuse.digests.get(&sources).filter(|(history, _)| is_fresh(*history))
        {
            return Poll::Ready(digest.clone());
        }
        let Some(worker) = self.idlest_worker() else {
            return Poll::Ready(None);
        };
        let (number, sources) = (fastrand::u64(..), self.sources_from(node));
        self.outbox.push((worker, ToWorker::Digest(number, sources.clone()).into()));
        let history = run.state().history_len();
        self.reuse.question = Some(Question { number, worker, history, sources });
        Poll::Pending
    }

    /// The sources of `first`, and of as many later nodes as are likely to hit too.
    fn sources_from(&self, first: NodeIx) -> Vec<Sources> {
        let (graph, count) = (&self.run().graph, (1 + 8 * self.reuse.streak).min(MAX_FORESIGHT));
        let tasks =
            (first.index()..).map_while(|index| graph.node(index)).take(count).map(|it| graph.task(it));
        let sources =
            tasks.filter(|task| task.is_cached()).map(|task| Sources::of(&task, self.working_dir()));
        sources.filter(|it| !it.is_empty()).collect::<HashSet<_>>().into_iter().collect()
    }
}

/// What a node is given of other nodes, beside its prompt.
fn handed_to(run: &Run, node: NodeIx, task: &Task, prompt: &Prompt) -> Option<Vec<Excerpt>> {
    let mut all = Vec::new();
    if !task.start_from.is_empty() {
        all.push(run.starting_patch(node).ok()?);
    }
    // Only their notes are sure to be on the scratchboard.
    let authors = if run.graph.has_scratchboard(node) { run.graph.dependencies(node) } else { Vec::new() };
    let outputs = authors.into_iter().map(|author| (author, Artifact::OutputTxt));
    for (other, artifact) in prompt.artifacts.iter().copied().chain(outputs) {
        all.push(run.artifact(other, artifact).ok()?);
    }
    Some(all)
}

/// A task without what only limits or describes it.
fn essence(task: &Task) -> Task {
    Task {
        description: None,
        output_key: None,
        env_from: Vec::new(),
        timeout_seconds: 0,
        retries: 0,
        retry_backoff_seconds: 0.0,
        retry_backoff_max_seconds: 0.0,
        retry_backoff_strategy: Backoff::default(),
        on_failure_restart: Vec::new(),
        ..task.clone()
    }
}

/// A node that names no files depends on the whole of a checkout.
fn key(run: &Run, task: &Task, mut launch: Sha256, sources: &str) -> Option<String> {
    let is_checkout = run.graph.spec().workspace.as_ref().is_some_and(|workspace| workspace.git.is_some());
    if is_checkout && task.cache_files.is_empty() {
        launch.update(run.state().commit.as_ref()?);
    }
    Some(hex::encode(launch.chain_update(sources).finalize()))
}
