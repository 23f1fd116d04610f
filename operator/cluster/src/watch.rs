//! Watches that outlast the API server's absence, and what they missed meanwhile.

use std::collections::HashMap;
use std::{io, mem};

use agentflow_console::{Feed, Seen};
use agentflow_crds::{Kind, Resource};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Config, Error, Event, watcher};

use crate::api::{self, Api};

/// The server ends a watch after this long, so one that is silent for longer has lost its connection.
pub(crate) const WATCH_SECONDS: u32 = 60;

type Events = BoxStream<'static, watcher::Result<Event<DynamicObject>>>;

/// Lists, then watches, and after an error pauses and goes on.
pub(crate) fn all(api: Api, config: Config) -> Events {
    let start = move || watcher(api.clone(), config.clone().timeout(WATCH_SECONDS)).boxed();
    let events = stream::unfold((start(), start, false), |(mut events, start, failed)| async move {
        if failed {
            tokio::time::sleep(api::RETRY_PAUSE).await;
        }
        let event = events.next().await?;
        if event.as_ref().is_err_and(needs_new_list) {
            events = start();
        }
        let failed = event.is_err();
        Some((event, (events, start, failed)))
    });
    events.boxed()
}

/// Whether the watch's version is too old, or too new for a server that was restored. The watcher would ask for
/// that version for ever, unless it hears "too old" in the middle of a stream.
fn needs_new_list(error: &Error) -> bool {
    let code = match error {
        Error::WatchStartFailed(error) | Error::WatchFailed(error) => api::code(error),
        Error::WatchError(status) => Some(status.code),
        _ => None,
    };
    matches!(code, Some(410 | 504))
}

pub(crate) fn named(name: &str) -> Config {
    Config::default().fields(&format!("metadata.name={name}"))
}

/// Each form of one object. It ends when that is gone.
pub(crate) fn one(api: Api, name: &str) -> BoxStream<'static, DynamicObject> {
    let (mut is_listed, config, name) = (false, named(name), name.to_owned());
    let forms = all(api, config).flat_map(move |event| {
        stream::iter(match event {
            Ok(Event::Init) => {
                is_listed = false;
                vec![]
            }
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                is_listed = true;
                vec![Some(object)]
            }
            Ok(Event::InitDone) if is_listed => vec![],
            Ok(Event::InitDone) => vec![None],
            Ok(Event::Delete(object)) => vec![Some(object), None],
            Err(error) => {
                tracing::warn!(name, "cannot watch: {error}");
                vec![]
            }
        })
    });
    forms.scan((), |(), form| future::ready(form)).boxed()
}

/// What a client is shown. Once it has begun, it ends only with a refusal.
pub(crate) fn feed(events: Events, kind: Kind) -> Feed<Seen> {
    let mut audience =
        Audience { kind, has_begun: false, shown: HashMap::new(), unconfirmed: HashMap::new() };
    events.flat_map(move |event| stream::iter(audience.tell(event))).boxed()
}

struct Audience {
    kind: Kind,
    has_begun: bool,
    /// By UID, without their specs.
    shown: HashMap<String, Resource>,
    /// Those that the list in hand has not had yet.
    unconfirmed: HashMap<String, Resource>,
}

impl Audience {
    fn tell(&mut self, event: watcher::Result<Event<DynamicObject>>) -> Vec<io::Result<Seen>> {
        match event {
            Ok(Event::Init) => {
                self.unconfirmed.extend(self.shown.drain());
                Vec::new()
            }
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                let stub = api::stub(self.kind, &object);
                self.unconfirmed.remove(stub.uid());
                self.shown.insert(stub.uid().into(), stub);
                vec![Ok(Seen::Object(api::parse(self.kind, &object).0))]
            }
            Ok(Event::Delete(object)) => {
                let object = api::parse(self.kind, &object).0;
                self.shown.remove(object.uid());
                vec![Ok(Seen::Deleted(object))]
            }
            Ok(Event::InitDone) => {
                self.has_begun = true;
                let deleted = mem::take(&mut self.unconfirmed).into_values().map(Seen::Deleted);
                deleted.chain([Seen::Listed]).map(Ok).collect()
            }
            Err(Error::InitialListFailed(error) | Error::WatchStartFailed(error))
                if api::code(&error) != Some(410) && !(self.has_begun && api::is_transient(&error)) =>
            {
                vec![Err(crate::client::failure(error))]
            }
            Err(_) => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use axum::http::{StatusCode, Uri};
    use futures::TryStreamExt;
    use serde_json::json;

    use super::*;

    /// A server whose one object is deleted after the first list, and that answers every watch with `code`.
    fn forgetful(code: u16, is_in_stream: bool) -> Api {
        let has_listed = Arc::new(AtomicBool::new(false));
        let answer = async move |uri: Uri| {
            let refusal = json!({"kind": "Status", "status": "Failure", "code": code});
            let object =
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "uid": "1"}});
            if !uri.query().is_some_and(|query| query.contains("watch=true")) {
                let items = Vec::from_iter((!has_listed.swap(true, Ordering::Relaxed)).then_some(object));
                (StatusCode::OK, json!({"metadata": {"resourceVersion": "7"}, "items": items}).to_string())
            } else if is_in_stream {
                (StatusCode::OK, json!({"type": "ERROR", "object": refusal}).to_string())
            } else {
                (StatusCode::from_u16(code).unwrap(), refusal.to_string())
            }
        };
        api::of_kind(
            &kube::Client::new(axum::Router::new().fallback(answer), "default"),
            Kind::ConfigMap,
            None,
        )
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_that_the_server_lacks_leads_to_a_new_list_and_to_what_was_deleted_meanwhile() {
        let patience = std::time::Duration::from_mins(1);
        for (code, is_in_stream) in [(410, true), (410, false), (504, true), (504, false)] {
            let feed = feed(all(forgetful(code, is_in_stream), Config::default()), Kind::ConfigMap);
            let seen = tokio::time::timeout(patience, feed.take(4).try_collect::<Vec<_>>()).await;
            let seen = seen.unwrap().unwrap();
            assert!(matches!(seen[..], [Seen::Object(_), Seen::Listed, Seen::Deleted(_), Seen::Listed]));
            let forms = tokio::time::timeout(patience, one(forgetful(code, is_in_stream), "a").count()).await;
            assert_eq!(forms, Ok(1));
        }
    }
}
