//! What the host does for the command line, beside the routes that read runs.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentflow_console::Selector;
use agentflow_console::streaming::{Sink, bad_input, respond};
use agentflow_controllers::{Change, Units};
use agentflow_crds::{Control, Key, Resource};
use agentflow_hub::{Runs, Switchboard, durable};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::Response;
use axum::routing::post;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::HostInfo;
use crate::caller::Caller;
use crate::listing::Listing;
use crate::store::FileStore;

pub(crate) const PATH: &str = "/api/local";

/// One request. The answer is JSON lines.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    Apply(Vec<Resource>, Caller),
    List(Selector),
    Standings(Key),
    Steer(Key, Control, String, Caller),
    Annotate(Key, String, Option<String>),
    Delete(Key),
    Limit(agentflow_crds::Limits),
    Info,
    Down,
}

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) store: FileStore,
    pub(crate) runs: Arc<Runs>,
    pub(crate) home: crate::Home,
    pub(crate) switchboard: Switchboard,
    pub(crate) info: HostInfo,
    pub(crate) down: Arc<Notify>,
}

impl Api {
    pub(crate) fn routes(self) -> Router {
        let runs = agentflow_console::routes(self.runs.clone())
            .merge(agentflow_console::spend_routes(self.switchboard.commons.clone()))
            .merge(agentflow_console::metrics_routes(self.switchboard.clone()));
        Router::new().route(PATH, post(call)).layer(DefaultBodyLimit::disable()).with_state(self).merge(runs)
    }

    fn answer(&self, call: Call, sink: &mut Sink) -> io::Result<()> {
        match call {
            Call::Apply(objects, caller) => {
                self.store.apply(objects, &caller)?.iter().try_for_each(|it| sink.line(it))
            }
            Call::List(selector) => self.listing(&selector).write(sink),
            Call::Standings(key) => {
                let mut standings = self.store.existing(&key)?.standing.subscribe();
                loop {
                    let standing = standings.borrow_and_update().clone();
                    sink.line(&standing)?;
                    if sink.wait(standings.changed())?.is_err() {
                        return Ok(());
                    }
                }
            }
            Call::Steer(key, control, value, caller) => {
                self.store.steer(&key, control, &value, Some(&caller))
            }
            Call::Annotate(key, name, value) => self.store.annotate(&key, &name, value.as_deref(), None),
            Call::Delete(key) => self.delete(&key, sink),
            Call::Limit(limits) => {
                // So that the file and the host agree on which of two was the later.
                static SETTING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
                let _alone = SETTING.lock();
                durable::write_json(&self.home.limits_file(), &limits)?;
                self.switchboard.commons.set_limits(limits);
                Ok(())
            }
            Call::Info => {
                let busy = self.store.entries().iter().filter(|entry| entry.is_busy()).count();
                sink.line(&HostInfo { active_runs: busy, ..self.info.clone() })
            }
            Call::Down => {
                self.down.notify_one();
                Ok(())
            }
        }
    }

    fn listing<'a>(&'a self, selector: &'a Selector) -> Listing<'a> {
        Listing { store: &self.store, runs: &self.runs, selector }
    }

    fn delete(&self, key: &Key, sink: &mut Sink) -> io::Result<()> {
        let Some(mut standing) = self.store.entry(key).map(|entry| entry.standing.subscribe()) else {
            return self.cancel(key, sink);
        };
        self.store.delete(key)?;
        sink.wait(standing.wait_for(|_| false)).map(drop)
    }

    /// An object with an owner is a view of that owner's journal, so deleting one only cancels its nodes.
    fn cancel(&self, key: &Key, sink: &mut Sink) -> io::Result<()> {
        let selector = Selector::one(key);
        let found = self.listing(&selector).runs_with_units().find_map(|units| {
            let object = units.object(units.piece(key.kind, &key.name)?).ok()??;
            Some((Units::id_of(&object)?.clone(), units))
        });
        // The client has seen it, so it has gone since, perhaps by this very request to a host that then died.
        let Some((id, units)) = found else { return Ok(()) };
        let nodes = units.run.graph.select(&id).map_err(bad_input)?;
        let has_ended =
            || nodes.iter().all(|node| units.run.state().progress.status(*node).phase().is_terminal());
        if has_ended() {
            return Err(bad_input(format!("{key} has ended, and is kept as long as {}", units.owner.key())));
        }
        let mut follower = units.run.follow();
        self.store.tell(Change::UnitDeleted(units.run.id.clone(), id));
        while !has_ended() && units.run.state().ended.is_none() {
            sink.wait(follower.changed(Duration::from_millis(10)))??;
        }
        Ok(())
    }
}

async fn call(State(api): State<Api>, body: Bytes) -> Response {
    respond(move |sink| {
        let call = serde_json::from_slice(&body).map_err(|error| {
            bad_input(format!(
                "the host, version {}, does not understand the request: {error}",
                api.info.version
            ))
        })?;
        drop(body);
        api.answer(call, sink)
    })
    .await
}
