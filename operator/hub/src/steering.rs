//! Reads what a periodic node wants done to the group that it watches.

use std::io;

use agentflow_crds::{Actuation, MAX_JSON_BYTES, Schedule, parse_answer};
use agentflow_link::{Outcome, OutputRange, Stream};
use agentflow_plan::{NodeIx, NodeStatus};
use serde::{Deserialize, Serialize};

use crate::blob::Blob;
use crate::{Excerpt, Run, Running};

const MAX_REJECTIONS: usize = 20;

/// What one tick's actions came to. It is part of the tick's end, so that it takes effect once.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Steering {
    pub(crate) cancel: Vec<String>,
    pub(crate) rerun: Vec<String>,
    /// Why the others were not taken.
    pub(crate) rejected: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Envelope {
    analysis: Option<String>,
    /// Read one by one, so that a bad one does not take the others with it.
    actions: Option<Vec<serde_json::Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Action {
    kind: Kind,
    #[serde(default)]
    node_ids: Vec<String>,
    reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Cancel,
    Rerun,
}

/// Someone else's text, within one short line.
fn quoted(text: &str) -> String {
    format!("{:.200}", text.escape_debug().to_string())
}

fn read_envelope(said: &Excerpt) -> io::Result<Result<Envelope, String>> {
    // One byte more shows that the limit is passed.
    let said = said.head(MAX_JSON_BYTES + 1).read()?;
    if said.trim_ascii().is_empty() {
        return Ok(Ok(Envelope::default()));
    }
    let shaped = |json: serde_json::Value| {
        Envelope::deserialize(json).map_err(|error| format!("has the wrong shape: {error}"))
    };
    let read = parse_answer(&said).and_then(shaped);
    Ok(read
        .map_err(|why| format!("its output is no envelope of `analysis` and `actions`; it {}", quoted(&why))))
}

impl Run {
    /// Takes the actions out of a tick that has succeeded. Its `analysis` becomes its output, and its stderr tells the rest.
    pub(crate) fn steering(
        &self,
        node: NodeIx,
        running: &mut Running,
        outcome: &mut Outcome,
    ) -> io::Result<Option<Box<Steering>>> {
        let task = self.graph.task(node);
        let steers = |schedule: &&Schedule| {
            schedule.actuation == Some(Actuation::OutputJson) && outcome.failure.is_none()
        };
        let Some(schedule) = task.schedule.as_ref().filter(steers) else { return Ok(None) };
        let said = self.said(node, &running.streams);
        let (mut steering, mut notes) = (Steering::default(), Vec::new());
        let envelope = read_envelope(&said)?;
        let Envelope { analysis, actions } =
            envelope.map_err(|why| steering.rejected.push(why)).unwrap_or_default();
        let read = |action: serde_json::Value| {
            Action::deserialize(action).map_err(|error| format!("bad action: {}", quoted(&error.to_string())))
        };
        let mut actions: Vec<Action> = actions
            .into_iter()
            .flatten()
            .filter_map(|it| read(it).map_err(|why| steering.rejected.push(why)).ok())
            .collect();
        actions.sort_by_key(|action| action.kind);
        let mut taken = std::collections::HashSet::new();
        for Action { kind, node_ids, reason } in &actions {
            for id in node_ids {
                match self.steerable(node, schedule, *kind, id) {
                    Ok(member) if !taken.insert((*kind == Kind::Cancel, member)) => {}
                    Ok(member) => {
                        let (list, done) = match kind {
                            Kind::Cancel => (&mut steering.cancel, "cancels"),
                            Kind::Rerun => (&mut steering.rerun, "reruns"),
                        };
                        list.push(self.graph.id(member).into());
                        let reason =
                            reason.as_ref().map(|it| format!(": {}", quoted(it))).unwrap_or_default();
                        notes.push(format!("agentflow: {done} `{id}`{reason}\n"));
                    }
                    Err(why) => steering.rejected.push(why),
                }
            }
        }
        steering.rejected.truncate(MAX_REJECTIONS);
        notes.extend(steering.rejected.iter().map(|why| format!("agentflow: rejected: {why}\n")));

        let name = |ending| format!("{}.{}.{ending}", self.graph.id(node), running.attempt);
        let (stderr, answer) = (name(Stream::Stderr.name()), name("analysis"));
        running.streams[Stream::Stderr as usize].append(
            notes.concat().as_bytes(),
            &self.dir,
            || stderr,
            true,
        )?;
        if let Some(analysis) = analysis {
            let mut blob = Blob::default();
            blob.append(analysis.as_bytes(), &self.dir, || answer, true)?;
            let (bytes, blank) = (blob.len(), analysis.trim().is_empty());
            running.streams[Stream::Answer as usize] = blob;
            outcome.output = Some(OutputRange { stream: Stream::Answer, bytes, blank });
        }
        Ok((!notes.is_empty()).then(|| steering.into()))
    }

    /// The member that `watcher` calls `id`, if this can be done to it.
    fn steerable(
        &self,
        watcher: NodeIx,
        schedule: &Schedule,
        kind: Kind,
        id: &str,
    ) -> Result<NodeIx, String> {
        let (graft, group) = (self.graph.graft_of(watcher), &schedule.until_fanout_settles_from);
        let graph = graft.map_or(&self.graph, |graft| &graft.graph);
        let member = graph
            .find(id)
            .filter(|it| graph.graft_of(*it).is_none() && graph.declared(*it).id == *group && id != group);
        let member = member.ok_or_else(|| format!("`{}` is no member of `{group}`", quoted(id)))?;
        let member = graft.map_or(member, |graft| graft.outer(member));
        let progress = &self.state().progress;
        match (kind, progress.status(member)) {
            (Kind::Cancel, NodeStatus::Queued | NodeStatus::Running | NodeStatus::Retrying) => Ok(member),
            (Kind::Cancel, status) => Err(format!("cannot cancel `{id}`, which is {}", status.name())),
            (Kind::Rerun, NodeStatus::Pending) => Err(format!("cannot rerun `{id}`, which is pending")),
            (Kind::Rerun, _) if !progress.ask(member, |it, _| it.may_rerun()) => {
                Err(format!("cannot rerun `{id}`, as nothing more starts in this run"))
            }
            (Kind::Rerun, _) => Ok(member),
        }
    }
}
