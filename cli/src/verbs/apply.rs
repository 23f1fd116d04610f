//! `apply` and `delete`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use agentflow_console::{Applied, Backend, Selector};
use agentflow_crds::flow::Catalog;
use agentflow_crds::{Key, Kind, Resource};
use anyhow::Result;
use clap::Args;
use futures::{StreamExt, TryStreamExt};

use super::{Verbs, not_found};
use crate::args::MayWait;
use crate::exit::Ended;
use crate::inputs::Given;
use crate::manifests::{self, Drafts, Manifest};
use crate::terminal::{note, stdout};

const DELETIONS_AT_ONCE: usize = 16;

#[derive(Args)]
pub(crate) struct Delete {
    /// Such as pipeline/review, or a kind and then names
    #[arg(required_unless_present = "files", conflicts_with = "files", value_name = "KIND/NAME")]
    words: Vec<String>,
    /// Instead, the objects in this file or directory
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Every applied object of the kind
    #[arg(long, conflicts_with = "files")]
    all: bool,
    /// Succeed when an object does not exist
    #[arg(long)]
    ignore_not_found: bool,
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn apply(&self, files: &[PathBuf], given: &Given, wait: MayWait) -> Result<Ended> {
        let manifests = self.load(files, given).await?;
        let templates = manifests.iter().map(|it| &it.object).filter(|it| it.is_template());
        let templates: Vec<_> = templates.map(|it| it.name().to_owned()).collect();
        let with_workflows = |it: &Manifest| Some((it.object.key(), it.graph.as_ref()?.workflows()));
        let callers: BTreeMap<_, _> =
            manifests.iter().filter_map(with_workflows).map(|(key, all)| (key.name, all)).collect();
        let applied = self.submit(manifests, wait.wait).await?;
        let mut out = stdout();
        for (key, what) in &applied {
            writeln!(out, "{key} {}", format!("{what:?}").to_lowercase())?;
        }
        out.flush()?;
        let pipelines =
            |how| applied.iter().filter(move |(key, what)| key.kind == Kind::Pipeline && *what == how);
        for (caller, _) in pipelines(Applied::Unchanged) {
            let is_called =
                |key: &&Key| callers.get(&caller.name).is_some_and(|all| all.contains_key(&key.name));
            if let Some(edited) = pipelines(Applied::Configured).map(|(key, _)| key).find(is_called) {
                note(format_args!(
                    "warning: {caller} ran with an earlier {edited}; for this one: {}",
                    self.hint("rerun", caller)
                ));
            }
        }
        let starts_run =
            |key: &Key| key.kind.runs() && !(key.kind == Kind::Pipeline && templates.contains(&key.name));
        let runs: Vec<_> = applied.into_iter().map(|(key, _)| key).filter(starts_run).collect();
        self.maybe_wait(&runs, &BTreeMap::new(), wait).await
    }

    /// Reads and checks `files`, whose pools may name agents and workflows of the store.
    pub(crate) async fn load(&self, files: &[PathBuf], given: &Given) -> Result<Vec<Manifest>> {
        self.check(Drafts::read(files).with_inputs(given)?, self.namespace()).await
    }

    /// An object without a namespace counts as one of `namespace`.
    pub(super) async fn check(&self, drafts: Drafts, namespace: &str) -> Result<Vec<Manifest>> {
        let mut stored = Vec::new();
        for object in drafts.objects() {
            stored.extend(self.stored_for(object, namespace).await);
        }
        drafts.check(&stored, namespace)
    }

    /// What the store offers to a pool or to calls. What the user may not list counts as absent.
    pub(super) async fn stored_for(&self, object: &Resource, namespace: &str) -> Vec<Resource> {
        let kinds: &[_] = match object {
            Resource::Agentiflow(flow) if flow.spec.workflow_names().is_empty() => &[Kind::ConfigMap],
            Resource::Agentiflow(_) => &[Kind::Pipeline, Kind::ConfigMap],
            _ if Catalog::serves(object) => &[Kind::Pipeline],
            _ => &[],
        };
        let namespace = Some(object.meta().namespace.as_deref().unwrap_or(namespace).to_owned());
        let mut stored = Vec::new();
        for &kind in kinds {
            let selector = Selector::all(kind, namespace.clone());
            stored.extend(self.find_all(&selector).await.into_iter().flatten().filter(Catalog::takes));
        }
        stored
    }

    /// `firsts` has, for a triggered object, the first run that the command may have started.
    pub(super) async fn maybe_wait(
        &self,
        keys: &[Key],
        firsts: &BTreeMap<Key, u32>,
        wait: MayWait,
    ) -> Result<Ended> {
        let all = async {
            let mut ended = Ended::Well;
            for key in keys.iter().filter(|_| wait.wait) {
                if self.is_triggered(key).await? {
                    let first = match firsts.get(key) {
                        Some(first) => *first,
                        None => self.first_unended(key).await?,
                    };
                    ended = ended.max(self.follow_trigger(key, first).await?);
                    continue;
                }
                let (outcome, status) = self.conclude(key, super::Product::Summary).await?;
                self.await_posts(key, &status).await?;
                ended = ended.max(outcome);
            }
            Ok(ended)
        };
        super::wait::within(wait.timeout, all).await
    }

    /// Applies checked manifests. A caller that will wait is told now of an object that its run would wait for.
    pub(crate) async fn submit(
        &self,
        mut manifests: Vec<Manifest>,
        will_wait: bool,
    ) -> Result<Vec<(Key, Applied)>> {
        manifests::place_in(&mut manifests, self.asked_namespace.as_deref(), &self.default_namespace)?;
        self.submit_placed(manifests, will_wait).await
    }

    /// The same for manifests that have their namespaces.
    pub(super) async fn submit_placed(
        &self,
        mut manifests: Vec<Manifest>,
        will_wait: bool,
    ) -> Result<Vec<(Key, Applied)>> {
        manifests.iter_mut().try_for_each(self.prepare)?;
        // Secrets, ConfigMaps and workflows first, so that no run starts without them.
        manifests.sort_by_key(|manifest| manifest.object.starts_run());
        let keys: Vec<_> = manifests.iter().map(|manifest| manifest.object.key()).collect();
        if will_wait {
            self.require_references(&manifests, &keys).await?;
        }
        manifests.iter().for_each(Manifest::warn);
        let objects = manifests.into_iter().map(|manifest| manifest.object).collect();
        Ok(keys.into_iter().zip(self.backend.apply(objects).await?).collect())
    }

    async fn require_references(&self, manifests: &[Manifest], applied: &[Key]) -> Result<()> {
        let mut problems = Vec::new();
        for manifest @ Manifest { object, place, missing, .. } in
            manifests.iter().filter(|it| it.object.starts_run())
        {
            problems
                .extend(missing.iter().map(|line| format!("{line}; apply it first, or add it to the file")));
            for (key, optional, field) in manifest.references() {
                // Someone who may not read Secrets may still use them, so only a plain "no" counts.
                let comes_along = applied.contains(&key) || applied.contains(&key.private_to(&object.key()));
                if !optional && !comes_along && matches!(self.find(&key).await, Ok(None)) {
                    problems.push(format!(
                        "{place}: {field}: {key} does not exist; apply it first, or add it to the file"
                    ));
                }
            }
        }
        manifests::refuse_any(&problems)
    }

    pub(super) async fn delete(&self, delete: Delete) -> Result<()> {
        let mut keys = Vec::new();
        if delete.all {
            for selector in self.selectors(&delete.words)? {
                keys.extend(
                    self.find_all(&selector)
                        .await?
                        .iter()
                        .filter(|it| it.owner().is_none())
                        .map(Resource::key),
                );
            }
        } else if delete.files.is_empty() {
            keys = self.keys(&delete.words)?;
        } else {
            let mut manifests = Drafts::read(&delete.files).named()?;
            manifests::place_in(&mut manifests, self.asked_namespace.as_deref(), &self.default_namespace)?;
            keys.extend(manifests.iter().map(|manifest| manifest.object.key()));
        }
        let (mut out, mut missing) = (stdout(), None);
        // Each waits for its run to stop, so many go at once.
        let deletions = futures::stream::iter(keys).map(|key| async move {
            let is_there = self.find(&key).await?.is_some();
            if is_there {
                self.backend.delete(&key).await?;
            }
            anyhow::Ok((key, is_there))
        });
        let mut deletions = deletions.buffered(DELETIONS_AT_ONCE);
        while let Some((key, was_there)) = deletions.try_next().await? {
            if !was_there {
                missing.get_or_insert(key);
                continue;
            }
            writeln!(out, "{key} deleted")?;
            out.flush()?;
        }
        missing.filter(|_| !delete.ignore_not_found).map_or(Ok(()), |key| Err(not_found(&key)))
    }
}
