//! Makes the list of a run-time fan-out: from an expression, a worker's files or a review's findings.

use std::io;

use agentflow_crds::{Fanout, FindingsSource, Reason};
use agentflow_hub::Record;
use agentflow_link::changes::Glob;
use agentflow_link::{AttemptId, Outcome, ToWorker};
use agentflow_plan::{MAX_VALUE_BYTES, NodeIx, operand};
use serde_json::{Value, json};

use super::Dispatcher;

/// Who is to answer a lister.
pub(super) enum Asked {
    Worker(u32),
    /// The store, which may have said that it waits for the run of this object.
    Store(Option<String>),
}

impl Dispatcher {
    pub(super) fn tend_lister(&mut self, node: NodeIx, is_late: bool) -> io::Result<()> {
        let run = self.writer.run().clone();
        let is_asked = self.asked.get(&node).is_some_and(|asked| match asked {
            Asked::Worker(worker) => self.links.get(worker).is_some_and(|link| link.downlink.is_open()),
            Asked::Store(_) => true,
        });
        if run.graph.has_listed(node) {
            return self.finish(node, Outcome::default());
        }
        let (Some(fanout), Some((_, id))) = (run.graph.declared(node).fanout.as_deref(), self.attempt(node))
        else {
            return Ok(());
        };
        let asked = match &fanout.items {
            _ if let Some(Asked::Store(Some(from))) = self.asked.get(&node).filter(|_| is_late) => Err(
                format!("the run of `{}` has not ended in a day; `retry` waits again", from.escape_debug()),
            ),
            _ if is_asked => Ok(()),
            Some(expression) => return self.take_list(&id, run.scope(node).list(expression)),
            None => self.ask_for_list(node, &id, fanout),
        };
        asked.or_else(|cause| self.take_list(&id, Err(cause)))
    }

    fn ask_for_list(&mut self, node: NodeIx, id: &AttemptId, fanout: &Fanout) -> Result<(), String> {
        let scope = self.writer.run().scope(node);
        if let Some(source) = &fanout.findings {
            let from =
                source.from.as_ref().map(|it| scope.text(it)).transpose()?.map(|it| it.trim().to_owned());
            self.lookups.push((id.clone(), FindingsSource { from, ..source.clone() }));
            self.asked.insert(node, Asked::Store(None));
        } else if let Some(worker) = self.idlest_worker() {
            let patterns = fanout.glob.iter().flatten().map(|it| scope.text(it)).collect::<Result<_, _>>()?;
            let glob = Glob { dir: self.working_dir(), patterns, limit: fanout.most_members() };
            self.outbox.push((worker, ToWorker::Glob(id.clone(), glob).into()));
            self.asked.insert(node, Asked::Worker(worker));
        }
        Ok(())
    }

    /// The findings that listers have come to want since the last call.
    pub(crate) fn take_lookups(&mut self) -> Vec<(AttemptId, FindingsSource)> {
        std::mem::take(&mut self.lookups)
    }

    pub(super) fn note_unended(&mut self, id: &AttemptId, from: String) {
        self.asked
            .extend(self.writer.running(id, agentflow_hub::HUB).map(|node| (node, Asked::Store(Some(from)))));
    }

    pub(super) fn awaited_review(&self) -> Option<(Reason, String)> {
        self.asked.iter().find_map(|(node, asked)| {
            let Asked::Store(Some(from)) = asked else { return None };
            let message = format!(
                "`{}` takes the findings of `{}` once its run has ended",
                self.run().graph.id(*node),
                from.escape_debug()
            );
            Some((Reason::Queued, message))
        })
    }

    pub(super) fn take_files(
        &mut self,
        id: &AttemptId,
        files: Result<Vec<String>, String>,
    ) -> io::Result<()> {
        let member = |path: String| {
            let (dir, name) = path.rsplit_once('/').unwrap_or((".", &path));
            json!({"path": operand(&path), "dir": operand(dir), "name": name})
        };
        self.take_list(id, files.map(|files| files.into_iter().map(member).collect()))
    }

    pub(super) fn take_list(&mut self, id: &AttemptId, values: Result<Vec<Value>, String>) -> io::Result<()> {
        let run = self.writer.run().clone();
        let Some(node) = self.writer.running(id, agentflow_hub::HUB) else { return Ok(()) };
        let Some(fanout) = run.graph.declared(node).fanout.as_deref().filter(|it| it.is_listed()) else {
            return Ok(());
        };
        let vetted =
            values.and_then(|values| match (fanout.most_members(), json!(values).to_string().len() as u64) {
                (limit, _) if values.len() > limit as usize => {
                    // A worker stops counting there.
                    let count = if fanout.glob.is_some() {
                        format!("more than {limit}")
                    } else {
                        values.len().to_string()
                    };
                    Err(format!("there are {count} items, and `fanout.limit` is {limit}"))
                }
                (_, bytes) if bytes > MAX_VALUE_BYTES => {
                    Err(format!("the list has {bytes} bytes, and the limit is {MAX_VALUE_BYTES}"))
                }
                _ => run
                    .graph
                    .with_list(node, &values)
                    .map(|_| values)
                    .map_err(|problems| agentflow_fleet::listed(&problems)),
            });
        match vetted {
            Ok(values) => {
                self.writer.record(Record::Listed { node: id.node.clone(), values }, self.now)?;
                self.caps_are_checked = false;
                self.finish(node, Outcome::default())
            }
            Err(cause) => {
                let source = [("items", fanout.items.is_some()), ("glob", fanout.glob.is_some())];
                let key = source.into_iter().find(|it| it.1).map_or("findings", |it| it.0);
                self.finish(
                    node,
                    Outcome::failed(Reason::FanoutFailed, format!("cannot list `fanout.{key}`: {cause}")),
                )
            }
        }
    }
}
