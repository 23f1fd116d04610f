//! What the end of an attempt means for its run.

use std::io;

use agentflow_crds::Reason;
use agentflow_plan::{Event, Graph, Role, Verdict};
use jiff::{SignedDuration, Timestamp};

use super::{HUB, Past, State, find};
use crate::journal::Extent;
use crate::record::Finished;
use crate::steering::Steering;

impl State {
    pub(super) fn finish(
        &mut self,
        graph: &Graph,
        finished: &Finished,
        at: Timestamp,
        extent: Extent,
    ) -> io::Result<()> {
        let node = find(graph, &finished.node)?;
        if finished.cached {
            self.begin_unsent(node, at);
        }
        let running = self.running.remove(&node).filter(|running| running.attempt == finished.attempt);
        let running = running.ok_or_else(|| io::Error::other("the attempt was never launched"))?;
        let edited_on = match running.worker {
            HUB => self.has_edits.then(|| self.edits_behind(graph, node)).flatten(),
            worker => finished.outcome.edited.then_some(worker),
        };
        self.has_edits |= edited_on.is_some();
        let outcome = &finished.outcome;
        let verdict = match outcome.failure.as_ref().map(|failure| failure.reason) {
            None if graph.role(node) == Role::Periodic => {
                let seconds = graph.task(node).schedule.as_ref().map_or(0, |it| it.every_seconds);
                Verdict::Ticked(running.since + SignedDuration::from_secs(seconds.into()))
            }
            None => Verdict::Succeeded,
            Some(Reason::Stopped) => Verdict::Cancelled,
            Some(Reason::TemplateError | Reason::Unauthorized | Reason::EditConflict) => Verdict::Hopeless,
            Some(Reason::BudgetExhausted) => Verdict::Unfunded,
            Some(_) => Verdict::Failed,
        };
        self.clock.add(node, at.duration_since(running.since));
        self.latest[node.index()] = self.history.len().try_into().ok();
        let has_output = outcome.output.is_some_and(|output| !output.blank);
        self.history.push(Past {
            node,
            extent,
            succeeded: outcome.failure.is_none(),
            has_output,
            cached: finished.cached,
            billing: running.billing,
            edited_on,
        });
        finished.steering.iter().try_for_each(|steering| self.steer(graph, &finished.node, steering))?;
        self.progress.apply(Event::Finished(node, verdict, at));
        self.scratchboard.add(finished, self.progress.status(node));
        if running.was_refunded && self.exhausted.is_none() {
            self.progress.apply(Event::Fund(node));
        }
        Ok(())
    }

    fn steer(&mut self, graph: &Graph, watcher: &str, steering: &Steering) -> io::Result<()> {
        for id in &steering.cancel {
            self.progress.apply(Event::Dismiss(find(graph, id)?));
        }
        for id in &steering.rerun {
            let member = find(graph, id)?;
            self.calls.entry(member).and_modify(|call| call.is_void = true);
            self.progress.apply(Event::Rerun(member));
        }
        if let Some(why) = steering.rejected.last() {
            let earlier = self.rejections.as_ref().map_or(0, |(count, _)| *count);
            self.rejections = Some((earlier + steering.rejected.len(), format!("{watcher}: {why}")));
        }
        Ok(())
    }
}
