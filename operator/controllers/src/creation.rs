//! Starts an object's next run, or shows why it has none.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::flow::Catalog;
use agentflow_crds::{Control, InputValues, Origin, Phase, Problem, Reason, Request, Rerun, Resource};
use agentflow_hub::Run;
use agentflow_plan::Graph;
use agentflow_triggers::{Agenda, Source, sources};

use crate::reconcile::Reconciler;
use crate::{Controller, Launcher, Store, briefly, graph_of};

/// ConfigMaps are not watched, so a missing agent or workflow is asked for again.
pub(crate) const ASK_AGAIN: Duration = Duration::from_secs(1);

pub(crate) enum Obstacle {
    Invalid(String),
    Missing(String),
}

impl<S: Store, L: Launcher> Reconciler<S, L> {
    /// Without a run, it returns when the status says why, or when the object has changed.
    /// `earlier` is what the last run answered.
    pub(crate) async fn create(&mut self, earlier: Option<&Request>) -> io::Result<Option<Arc<Run>>> {
        let since = self.waiting.take().filter(|since| !self.request.supersedes(since));
        if since.as_ref().is_some_and(|since| {
            [Control::Stop, Control::StopNow].iter().any(|it| self.request.is_new(*it, since))
        }) {
            self.conclude(self.without_run(
                Phase::Cancelled,
                Reason::Stopped,
                "stopped before it began".into(),
            ));
            return Ok(None);
        }
        let (graph, mut origin) = loop {
            match self.prepare(earlier).await {
                Ok(prepared) => break prepared,
                Err(Obstacle::Invalid(message)) => {
                    self.fail(Reason::InvalidSpec, message);
                    return Ok(None);
                }
                Err(Obstacle::Missing(message)) => {
                    self.status.set(
                        &self.object,
                        self.without_run(Phase::Pending, Reason::MissingReference, message),
                    );
                }
            }
            if let Ok(Ok(())) = tokio::time::timeout(ASK_AGAIN, self.objects.changed()).await {
                self.waiting = Some(self.request.clone());
                self.objects.mark_changed();
                return Ok(None);
            }
        };
        if self.object.is_template() {
            let message = "a workflow for others to start".into();
            self.conclude(self.without_run(Phase::Completed, Reason::Template, message));
            return Ok(None);
        }
        let (runs, id) = (self.shared.runs.clone(), self.latest.next());
        let (key, request) = (self.object.key(), self.request.clone());
        let create = move || {
            origin.last_commit =
                runs.agenda::<Agenda>(&id.owner)?.last_commit(&origin.lane(), request.work());
            runs.create(&id, &key, graph, request, origin)
        };
        let run = briefly(create).await?;
        self.latest = run.id.clone();
        Ok(Some(run))
    }

    /// The graph of the run that the object asks for by itself, and what that run is about.
    async fn prepare(&self, earlier: Option<&Request>) -> Result<(Arc<Graph>, Origin), Obstacle> {
        let object = &self.object;
        let invalid = |problems: Vec<Problem>| Obstacle::Invalid(listed(object, &problems));
        // A `rerun` gives its values to one run, and not to the next edit's.
        let is_asked = earlier.is_none_or(|earlier| self.request.is_new(Control::Rerun, earlier));
        let Rerun { inputs: values, no_cache, .. } =
            if is_asked { Rerun::of(object).map_err(invalid)? } else { Rerun::default() };
        let bound = if object.is_template() || object.inputs().is_none() && values.is_empty() {
            object.clone()
        } else {
            object.bind(&values).map_err(invalid)?.into()
        };
        let mut origin = sources(&bound, &InputValues::new()).first().map(Source::origin).unwrap_or_default();
        origin.no_cache = no_cache;
        origin.name_by(object.meta()).map_err(Obstacle::Invalid)?;
        let bound = match bound.git().zip(origin.commit.clone()) {
            Some((git, commit)) => {
                let git = agentflow_crds::GitSource { reference: Some(commit), ..git };
                Arc::unwrap_or_clone(bound).checking_out(git).into()
            }
            None => bound,
        };
        Ok((admit(&self.shared, bound).await?, origin))
    }
}

pub(crate) fn listed(object: &Resource, problems: &[Problem]) -> String {
    problems.iter().map(|problem| object.locate(problem)).collect::<Vec<_>>().join("\n")
}

/// The graph of an object, if it can run here and now.
pub(crate) async fn admit<S: Store, L: Launcher>(
    shared: &Arc<Controller<S, L>>,
    object: Arc<Resource>,
) -> Result<Arc<Graph>, Obstacle> {
    let (shared, mut catalog, mut missing) = (shared.clone(), Catalog::default(), Vec::new());
    if Catalog::serves(&object) {
        let unread = |error| Obstacle::Missing(format!("cannot list agents and workflows: {error:#}"));
        catalog = shared.store.catalog(&object.key()).await.map_err(unread)?;
        missing = catalog.missing_for(&object);
    }
    briefly(move || {
        let invalid = |problems: Vec<Problem>| Obstacle::Invalid(listed(&object, &problems));
        let graph = graph_of(&object, &catalog).map_err(invalid)?;
        match shared.launcher.refusals(&object.key().namespace, &graph) {
            refused if !refused.is_empty() => Err(invalid(refused)),
            _ if !missing.is_empty() => Err(Obstacle::Missing(listed(&object, &missing))),
            _ => Ok(graph),
        }
    })
    .await
}
