//! `GET /api/runs/{run}?view=...`.

use std::io;
use std::sync::Arc;

use agentflow_hub::{Run, Runs};
use agentflow_plan::{NodeIx, Role};
use axum::Router;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::get;
use serde::{Deserialize, Serialize};

use crate::looks::{self, Shelf};
use crate::streaming::{Sink, bad_input, respond};
use crate::{Summary, account, approvals, findings, logs, messages, progress, results};

/// What can be read from a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    /// A [`Summary`], as one JSON line.
    #[default]
    Summary,
    /// An [`Update`](crate::Update) a line, until the run ends.
    Progress,
    /// Every node's status and output, as one JSON object.
    Result,
    /// A [`PastRun`](crate::PastRun) a line, for each run of this one's object.
    History,
    /// Output, byte for byte.
    Output,
    /// The `spec.nodes` of an optimizer's best round, as one JSON line.
    BestNodes,
    /// The edits of a node, a group or the run, as `git apply` takes them.
    Patch,
    /// The scratchboard, as Markdown.
    Scratchboard,
    /// What attempts wrote.
    Logs,
    /// The same, for [`follow_logs`](crate::follow_logs).
    LogPieces,
    /// A fleet's [`Entry`](crate::Entry) a line.
    Account,
    /// A [`Heard`](crate::Heard) a line.
    Messages,
    /// The operator's [`Reading::message`] as it was logged, once it is.
    Delivery,
    /// A [`Participant`](crate::Participant) a line.
    Participants,
    /// A [`ReportLine`](crate::ReportLine) a line.
    Findings,
    /// Whether any run of its object has had [`Reading::fingerprint`], as one JSON line.
    Fingerprint,
    /// The content of [`Reading::artifact`].
    Artifact,
    /// The answer to [`Reading::look`].
    Look,
    /// A [`Gate`](approvals::Gate) a line, for each that waits.
    Gates,
    /// Why attempt [`Reading::after`] of one node failed, or `null`, as one JSON line once it has ended.
    Decision,
}

/// One request for a [`View`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// What to read.
    pub view: View,
    /// A node or a group, instead of the whole run.
    pub node: Option<String>,
    /// Logs, account and messages: go on until the nodes or the run have ended.
    pub follow: bool,
    /// Progress, account and messages: the cursor or place of the last line that the client has.
    pub after: Option<usize>,
    /// Progress: how many rows the client can show.
    pub rows: usize,
    /// Delivery: the id under which the message was sent.
    pub message: Option<String>,
    /// Fingerprint: a finding's.
    pub fingerprint: Option<String>,
    /// Artifact: its SHA-256 digest.
    pub artifact: Option<String>,
    /// Look: one of the console's questions, as JSON.
    pub look: Option<String>,
}

impl Reading {
    /// The path and query that ask for it.
    pub fn uri(&self, run: &str) -> String {
        format!("/api/runs/{run}?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }
}

/// The routes that read runs.
pub fn routes(runs: Arc<Runs>) -> Router {
    Router::new().route("/api/runs/{run}", get(read)).with_state((runs, Arc::default()))
}

async fn read(
    State((runs, shelf)): State<(Arc<Runs>, Arc<Shelf>)>,
    Path(run): Path<String>,
    Query(reading): Query<Reading>,
) -> Response {
    respond(move |sink| write(&runs, &shelf, &run, &reading, sink)).await
}

fn write(runs: &Runs, shelf: &Shelf, run: &str, reading: &Reading, sink: &mut Sink) -> io::Result<()> {
    let id = run.parse().map_err(bad_input)?;
    if reading.view == View::History {
        return crate::history::write(runs, id, sink);
    }
    if reading.view == View::Look && !runs.has(&id) {
        return Err(crate::streaming::missing(format!("run {} is not kept", id.sequence)));
    }
    let run = runs.open(&id)?;
    let mut follower = run.follow();
    let is_unknown =
        || run.graph.is_awaiting() || reading.node.as_ref().is_some_and(|id| is_to_come(&run, id, reading));
    while reading.follow && is_unknown() && run.state().ended.is_none() {
        sink.wait(follower.changed(std::time::Duration::ZERO))??;
    }
    let nodes = reading.node.as_ref().map(|id| select(&run, id, reading)).transpose().map_err(bad_input)?;
    match reading.view {
        View::Summary | View::History => sink.line(&Summary::of(&run)?),
        View::Progress => progress::write(&run, reading, sink),
        View::Result => results::write_json(&run, nodes, sink),
        View::Output => results::write_outputs(&run, nodes, sink),
        View::BestNodes if nodes.is_some() => {
            Err(bad_input("a pipeline is the whole run's; leave the node's name out"))
        }
        View::BestNodes => sink.line(&run.kept_nodes()?),
        View::Patch => results::write_patch(&run, reading.node.as_deref().zip(nodes), sink),
        View::Scratchboard => results::write_scratchboard(&run, nodes.is_some(), sink),
        View::Account => account::write(&run, reading, sink),
        View::Messages => messages::write_log(&run, reading, sink),
        View::Delivery => messages::write_delivery(
            &run,
            reading.message.as_deref().ok_or_else(|| bad_input("name a `message`"))?,
            sink,
        ),
        View::Participants => messages::write_participants(&run, sink),
        View::Findings => findings::write_report(&run, sink),
        View::Fingerprint => {
            sink.line(&run.knows_finding(reading.fingerprint.as_deref().unwrap_or_default())?)
        }
        View::Artifact => findings::write_artifact(&run, reading.artifact.as_deref(), sink),
        View::Look => looks::write(&shelf.study(&run), reading.look.as_deref().unwrap_or_default(), sink),
        View::Gates => approvals::write_gates(&run, nodes, sink),
        View::Decision => approvals::write_decision(&run, nodes.as_deref(), reading.after, sink),
        View::Logs => logs::write(&run, nodes.as_deref(), reading.follow, logs::Lines::default(), sink),
        View::LogPieces => crate::log_pieces::write(&run, nodes.as_deref(), reading.follow, sink),
    }
}

/// Whether `id` names a group that is yet to be listed, or lies in a call that is yet to begin.
fn is_to_come(run: &Run, id: &str, reading: &Reading) -> bool {
    let is_open = |id: &str, role| {
        matches!(select(run, id, reading).as_deref(), Ok(&[node]) if run.graph.role(node) == role
            && !run.state().progress.status(node).phase().is_terminal())
    };
    let is_uncalled = |mark: usize| {
        let call = id[mark..].find('.').map_or(id, |dot| &id[..mark + dot]);
        is_open(&id[..mark], Role::Call) && select(run, call, reading).is_err()
    };
    is_open(id, Role::Lister) || id.match_indices('#').any(|(mark, _)| is_uncalled(mark))
}

/// A bare id means a node of an optimizer's best round, but of the one at work to whoever waits for it.
fn select(run: &Run, id: &str, reading: &Reading) -> Result<Vec<NodeIx>, String> {
    let state = run.state();
    let waits = (reading.follow || reading.view == View::Gates) && state.ended.is_none();
    let round = state.rounds.as_ref().filter(|_| waits).and_then(|it| run.graph.graft_at(it.last().graft));
    let at_work = round.and_then(|round| run.graph.select(&format!("{}.{id}", round.name)).ok());
    at_work.map_or_else(|| run.graph.select(id), Ok)
}
