//! Sending attempts.

use std::io;
use std::sync::Arc;

use agentflow_crds::{Reason, TargetKind, Task};
use agentflow_gateway::{Error, Route, access};
use agentflow_hub::Prompt;
use agentflow_link::{Frame, Launch, Outcome, ToWorker};
use agentflow_plan::{NodeIx, NodeStatus};
use jiff::Timestamp;

use super::Dispatcher;
use super::cache::Lookup;
use super::reach::reach;
use super::workers::Outgoing;

impl Dispatcher {
    pub(super) fn launch_ready(&mut self) -> io::Result<()> {
        let Some(environment) = self.environment().cloned() else { return Ok(()) };
        let unsent: Vec<_> = self.links.values_mut().flat_map(|link| link.unsent.drain(..)).collect();
        for node in unsent {
            if self.run().state().progress.is_cancelling(node) {
                self.finish(node, Outcome::failed(Reason::Stopped, "was stopped"))?;
            } else {
                let task = self.run().graph.task(node);
                let prompt = self.prompt(node, &task);
                self.send(node, (environment.route(&task), task), prompt)?;
            }
        }
        while let Some((node, task, shared)) = self.next_launch(self.now) {
            if self.start_here(node)? {
                continue;
            }
            match self.consult_cache(node, &task)? {
                Lookup::Hit => continue,
                Lookup::Pending => break,
                Lookup::Miss => {}
            }
            let worker = shared.map_or_else(|| self.hire_for(Some(node)), Ok)?;
            let prompt = self.prompt(node, &task);
            let kept = prompt.as_ref().ok().filter(|_| task.agent.calls_model());
            let route = environment.route(&task);
            let billing = route.as_ref().ok().and_then(Route::billing);
            self.writer.launch(
                node,
                (worker, billing),
                kept.map_or(&[][..], |prompt| &prompt.bytes),
                self.now,
            )?;
            self.links.entry(worker).and_modify(|link| link.load += 1);
            // A node's own worker gets the attempt when it dials, as one that never arrived.
            if shared.is_some() || prompt.is_err() || route.is_err() {
                self.send(node, (route, task), prompt)?;
            }
            self.enforce_budgets()?;
        }
        Ok(())
    }

    /// The node that can start at `now`, and its worker unless it gets one of its own.
    pub(super) fn next_launch(&self, now: Timestamp) -> Option<(NodeIx, Arc<Task>, Option<u32>)> {
        let node = self
            .run()
            .state()
            .progress
            .next(now, self.slots())
            .filter(|_| self.may_launch() && !self.awaits_digests())?;
        let task = self.run().graph.task(node);
        if task.agent.needs_no_worker() {
            Some((node, task, Some(agentflow_hub::HUB)))
        } else if task.target.kind == Some(TargetKind::Pod) {
            self.may_hire().then_some((node, task, None))
        } else {
            self.idlest_worker().map(|worker| (node, task, Some(worker)))
        }
    }

    fn prompt(&mut self, node: NodeIx, task: &Task) -> Result<Prompt, String> {
        let repeats =
            matches!(self.run().state().progress.status(node), NodeStatus::Retrying | NodeStatus::Running);
        let earlier = self.prompts.remove(&node).filter(|_| repeats);
        let prompt = earlier
            .map_or_else(|| self.writer.run().prompt(node, task.agent, &self.files_dir_of(task)), Ok)?;
        if task.retries > 0 {
            self.prompts.insert(node, prompt.clone());
        }
        Ok(prompt)
    }

    /// Queues an attempt that is in the journal, or fails it when it has no prompt, no model or no money.
    fn send(
        &mut self,
        node: NodeIx,
        (route, task): (Result<Route, Error>, Arc<Task>),
        prompt: Result<Prompt, String>,
    ) -> io::Result<()> {
        let Some(((worker, id), environment)) = self.attempt(node).zip(self.environment().cloned()) else {
            return Ok(());
        };
        let billing = self.run().state().running.get(&node).and_then(|running| running.billing);
        let route = match route {
            Ok(route) if route.billing() == billing => route,
            Ok(_) => {
                return self
                    .finish(node, Outcome::failed(Reason::LaunchFailed, "its key changed as it started"));
            }
            Err(error) => return self.finish(node, Outcome::failed(Reason::LaunchFailed, error.to_string())),
        };
        if let Some(message) = self.lacks_funds(node, billing) {
            return self.finish(node, Outcome::failed(Reason::BudgetExhausted, message));
        }
        self.note_sharing(node, &task);
        let remote = self.remote((&id, &task), prompt.as_ref().ok(), &environment);
        let ready = prompt.and_then(|prompt| {
            self.send_artifacts(worker, &prompt).map(|()| prompt.bytes).map_err(|error| error.to_string())
        });
        let body = match ready {
            Ok(body) => body,
            Err(cause) => {
                return self.finish(
                    node,
                    Outcome::failed(Reason::TemplateError, format!("cannot render the prompt: {cause}")),
                );
            }
        };
        if let Err(why) = self.send_starting_patch(worker, node, &id) {
            return self.finish(node, Outcome::failed(Reason::EditConflict, why));
        }
        let (resume, member) = (self.send_conversation(worker, node)?, self.member(node));
        let graph = &self.run().graph;
        let (spec, (task, env_from)) = (graph.spec(), environment.for_worker(graph, task, &route));
        let roots = graph.mission().map_or(&[][..], |mission| &mission.roots);
        let launch = Launch {
            id,
            working_dir: self.working_dir(),
            env_from,
            trusted: spec.trusts_workspace(),
            has_guests: graph.has_writing_guests(),
            foreseen_sources: graph.foreseen_sources(),
            guest: None,
            remote,
            access: route.dialect().map(|dialect| access(spec, task.agent, task.model.as_deref(), dialect)),
            resume,
            reach: reach(&task, &route, roots, || self.run().caps(node).on_spend()),
            member,
            task,
        };
        self.outbox.push((worker, Outgoing::Frame(Frame { message: ToWorker::Launch(launch.into()), body })));
        self.send_time_left(node, false);
        Ok(())
    }

    pub(super) fn working_dir(&self) -> String {
        self.run().graph.spec().working_dir.clone().unwrap_or_else(|| ".".into())
    }

    /// Returns the file's name. A log that is gone only means starting over.
    fn send_conversation(&mut self, worker: u32, node: NodeIx) -> io::Result<Option<String>> {
        let Some(log) = self.run().conversation(node)?.filter(|log| log.reader().is_ok()) else {
            return Ok(None);
        };
        let path = format!("{}/conversation.jsonl", self.run().graph.id(node));
        self.outbox.push((worker, Outgoing::File(path.clone(), log)));
        Ok(Some(path))
    }

    fn send_artifacts(&mut self, worker: u32, prompt: &Prompt) -> io::Result<()> {
        let run = self.writer.run();
        let Some(link) = self.links.get_mut(&worker) else { return Ok(()) };
        for &(node, artifact) in &prompt.artifacts {
            let settled = {
                let progress = &run.state().progress;
                (progress.status(node) == NodeStatus::Completed).then(|| progress.attempts(node))
            };
            if settled.is_none() || link.files.get(&(node, artifact)) != settled.as_ref() {
                let content = run.artifact(node, artifact)?;
                // A damaged log fails this node, not the link.
                content.reader()?;
                self.outbox.push((worker, Outgoing::File(run.artifact_path(node, artifact), content)));
                link.files.insert((node, artifact), settled.unwrap_or(0));
            }
        }
        Ok(())
    }
}
