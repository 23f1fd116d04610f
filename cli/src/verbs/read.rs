//! `logs` and `output`.

use std::io::Write;

use agentflow_console::streaming::json_lines;
use agentflow_console::{Backend, Reading, Summary, View};
use agentflow_controllers::Units;
use agentflow_crds::flow::Workflows;
use agentflow_crds::{Key, Kind, PipelineSpec, Resource};
use anyhow::{Context, Result};
use futures::TryStreamExt;

use super::Verbs;
use crate::args::{Flow, Part};
use crate::exit::refuse;
use crate::local::written_name;
use crate::terminal::stdout;

/// What is printed of a run.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Product {
    #[default]
    #[value(alias = "text")]
    Summary,
    Json,
    /// The edits made in private copies, for `git apply`
    Patch,
    /// The notes that nodes left for each other
    Scratchboard,
    /// The manifest with the nodes of its optimizer's best round, for `apply`
    Pipeline,
}

impl Product {
    /// Refuses what a run of `graph` would turn out not to have, before that costs anything.
    pub(crate) fn check(self, graph: &agentflow_plan::Graph) -> Result<()> {
        let lacking = match self {
            Self::Patch if !graph.spec().may_have_patch() => {
                "`--output patch` needs a node with `useWorktree`"
            }
            Self::Scratchboard if !graph.spec().scratchboard => {
                "`--output scratchboard` needs `scratchboard: true`"
            }
            Self::Pipeline if graph.optimizer().is_none() => {
                return Err(refuse("`--output pipeline` needs an `optimizer`, and `nRun` above 1"));
            }
            _ => return Ok(()),
        };
        // An Agentiflow's workflows may have either.
        if graph.mission().is_some() { Ok(()) } else { Err(refuse(lacking)) }
    }

    fn view(self) -> View {
        match self {
            Self::Summary => View::Output,
            Self::Json => View::Result,
            Self::Patch => View::Patch,
            Self::Scratchboard => View::Scratchboard,
            Self::Pipeline => View::BestNodes,
        }
    }
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn logs(&self, part: Part, follow: bool) -> Result<()> {
        let (key, run, node) = self.locate(part).await?;
        if follow {
            return Ok(
                agentflow_console::follow_logs(&self.backend, (&key, &run), node, &mut stdout()).await?
            );
        }
        self.print(&key, &run, &Reading { view: View::Logs, node, ..Reading::default() }).await
    }

    pub(super) async fn output(&self, part: Part, product: Product) -> Result<()> {
        let (key, run, node) = self.locate(part).await?;
        self.produce(&key, &run, node, product).await
    }

    pub(super) async fn produce(
        &self,
        key: &Key,
        run: &str,
        node: Option<String>,
        product: Product,
    ) -> Result<()> {
        let reading = Reading { view: product.view(), node, ..Reading::default() };
        if product != Product::Pipeline {
            return self.print(key, run, &reading).await;
        }
        // The run's own spec has what was filled in for that run alone, such as its inputs and its commit.
        let nodes = json_lines(self.backend.read(key, run, &reading).await?).try_next().await?;
        let object = self.require(key).await?;
        let mut spec = object.work().context("it is no Pipeline")?.without_rounds();
        let name = written_name(&object);
        spec.title.take_if(|title| title == name && name != key.name);
        spec.nodes = nodes.context("the hub sent no nodes")?;
        let (callees, mut out) = (self.callees(key, &spec).await?, stdout());
        out.write_all(spec.manifest(name)?.as_bytes())?;
        for (name, callee) in callees {
            write!(out, "---\n{}", callee.manifest(&name)?)?;
        }
        Ok(out.flush()?)
    }

    /// The Pipelines that `spec` calls, itself or through others. One that `run` has brought along wins.
    async fn callees(&self, owner: &Key, spec: &PipelineSpec) -> Result<Workflows> {
        let names = |spec: &PipelineSpec| spec.calls().map(|(_, call)| call.name.clone()).collect::<Vec<_>>();
        let (mut found, mut wanted) = (Workflows::new(), names(spec));
        while let Some(name) = wanted.pop() {
            if found.contains_key(&name) {
                continue;
            }
            let key = Key { name: name.clone(), ..owner.clone() };
            let (own, shared) = (self.find(&key.private_to(owner)).await?, self.find(&key).await?);
            let Some(callee) = own.or(shared).and_then(|it| Some(it.work()?.into_owned())) else { continue };
            wanted.extend(names(&callee));
            found.insert(name, callee);
        }
        Ok(found)
    }

    pub(super) async fn print(&self, key: &Key, run: &str, reading: &Reading) -> Result<()> {
        let (mut chunks, mut out) = (self.backend.read(key, run, reading).await?, stdout());
        while let Some(chunk) = chunks.try_next().await? {
            out.write_all(&chunk)?;
            out.flush()?;
        }
        Ok(())
    }

    pub(super) async fn summary(&self, key: &Key, run: &str) -> Result<Summary> {
        let mut lines = json_lines(self.backend.read(key, run, &Reading::default()).await?);
        lines.try_next().await?.context("the hub sent no summary")
    }

    /// The owner, the run and the node that `part` names.
    pub(super) async fn locate(&self, part: Part) -> Result<(Key, String, Option<String>)> {
        let (word, node) = (self.with_kind(&part.object).await?, part.node);
        // `logs pipeline NAME` means the same as in `get`.
        let (words, node) = if word.contains('/') {
            (vec![word], node)
        } else {
            ([word].into_iter().chain(node).collect(), None)
        };
        let key = self.runnable(&words).await?.remove(0);
        if let Some((owner, unit)) = self.owned_unit(&key).await? {
            if part.which.run.is_some() {
                return Err(refuse(format!("{key} is a part of one run; --run goes with {owner}")));
            } else if node.is_some() && key.kind == Kind::Unit {
                return Err(refuse(format!("{key} is one node; leave the node's name out")));
            }
            let run = unit
                .status()
                .and_then(|status| status.run.clone())
                .with_context(|| format!("{key} has not started"))?;
            let id = Units::id_of(&unit).map(|id| node.map_or(id.clone(), |node| format!("{id}.{node}")));
            return Ok((owner, run, id));
        }
        let run = self.run_of(&key, &part.which).await?;
        Ok((key, run, node))
    }

    /// The Agentiflow that is named, and its run.
    pub(super) async fn flow_run(&self, flow: &Flow) -> Result<(Key, String)> {
        let key = self.flow_key(&flow.name).await?;
        let run = self.run_of(&key, &flow.which).await?;
        Ok((key, run))
    }

    pub(super) async fn require_unowned(&self, key: &Key) -> Result<()> {
        match self.owned_unit(key).await? {
            Some((owner, _)) => Err(refuse(format!("{key} belongs to {owner}; name that instead"))),
            None => Ok(()),
        }
    }

    /// A Unit or a Pipeline that shows a part of another object's run, and that object.
    pub(super) async fn owned_unit(&self, key: &Key) -> Result<Option<(Key, Resource)>> {
        if key.kind == Kind::Agentiflow {
            return Ok(None);
        }
        let unit = self.require(key).await?;
        Ok(unit.owner().map(|owner| (owner, unit)))
    }
}
