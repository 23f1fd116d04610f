//! Lists and watches the objects that have runs.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::time::Duration;

use agentflow_crds::{Key, Phase, Resource, Status};
use futures::future::join_all;
use futures::stream::{self, SelectAll};
use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use tokio::time::Instant;

use super::operation::{At, Collection, Pushed};
use super::sse;
use crate::looks::{Limit, Moment, Page, has_text};
use crate::streaming::bad_input;
use crate::{Feed, Seen, Selector};

const PAUSE: Duration = Duration::from_millis(500);

/// Says which store this serves.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetInfo {}

#[derive(Serialize, JsonSchema)]
pub(super) struct Info {
    /// `local` or `cluster`.
    mode: &'static str,
    /// That of a request that names none.
    namespace: String,
    version: &'static str,
}

pub(super) async fn info(at: &At<'_>, _: GetInfo) -> io::Result<Info> {
    Ok(Info {
        mode: at.desk.mode(),
        namespace: at.desk.namespace().into(),
        version: env!("CARGO_PKG_VERSION"),
    })
}

/// A Pipeline, an Agentiflow or a Unit, without its spec.
#[skip_serializing_none]
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Object {
    kind: Collection,
    namespace: String,
    name: String,
    created_at: Option<Moment>,
    labels: BTreeMap<String, String>,
    description: Option<String>,
    /// Whether it is a workflow for others, with no runs of its own.
    template: bool,
    /// What starts its runs, for people.
    trigger: Option<String>,
    status: Status,
}

impl Object {
    fn of(object: &Resource) -> Self {
        let Key { kind, namespace, name } = object.key();
        let trigger = object.trigger().map(|it| {
            let (git, webhook) = (it.git.as_ref().map(|_| "git"), it.webhook.as_ref().map(|_| "webhook"));
            let causes: Vec<_> = [it.schedule.as_deref(), git, webhook].into_iter().flatten().collect();
            if causes.is_empty() { "request".into() } else { causes.join(", ") }
        });
        Self {
            kind: Collection::ALL.into_iter().find(|it| it.kind() == kind).unwrap_or(Collection::Units),
            namespace,
            name,
            created_at: object.meta().creation_timestamp.as_ref().map(|time| Moment(time.0)),
            labels: object.meta().labels.clone().unwrap_or_default(),
            description: object.work().and_then(|work| work.description.clone()),
            template: object.is_template(),
            trigger,
            status: object.status().cloned().unwrap_or_default(),
        }
    }
}

/// Shows one object's status: the phase, spend and goals of its latest run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetObject {}

pub(super) async fn get(at: &At<'_>, _: GetObject) -> io::Result<Object> {
    Ok(Object::of(&at.object().await?))
}

/// Lists Pipelines, Agentiflows and Units with their statuses, newest first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Filter {
    /// Only these kinds, instead of all that the user may list.
    kind: Vec<Collection>,
    /// `*` for all of them.
    namespace: Option<String>,
    /// Only those in one of these phases.
    phase: Vec<Phase>,
    /// Only those whose name or description has this text, in any case.
    search: Option<String>,
    /// Only those with all of these labels, each as `NAME` or `NAME=VALUE`.
    label: Vec<String>,
    /// Only those that have a trigger, or only the others.
    triggered: Option<bool>,
    /// How many to skip.
    offset: usize,
    limit: Limit<200>,
}

impl Filter {
    fn passes(&self, it: &Object) -> bool {
        let has_label = |label: &String| match label.split_once('=') {
            Some((name, value)) => it.labels.get(name).is_some_and(|it| it == value),
            None => it.labels.contains_key(label),
        };
        (self.phase.is_empty() || self.phase.contains(&it.status.phase))
            && self.triggered.is_none_or(|wanted| wanted == it.trigger.is_some())
            && self.label.iter().all(has_label)
            && it.description.iter().chain([&it.name]).any(|text| has_text(text, self.search.as_deref()))
    }
}

/// The objects that pass a filter, and the feeds of their changes.
struct Listing {
    filter: Filter,
    objects: BTreeMap<Key, Object>,
    changes: SelectAll<Feed<Seen>>,
}

impl Listing {
    async fn open(at: &At<'_>, filter: Filter, watch: bool) -> io::Result<Self> {
        let namespace =
            Some(filter.namespace.as_deref().unwrap_or(at.desk.namespace())).filter(|it| *it != "*");
        namespace
            .map(agentflow_crds::check_namespace)
            .transpose()
            .map_err(|why| bad_input(format!("namespace: {why}")))?;
        let kinds =
            Collection::ALL.into_iter().filter(|it| filter.kind.is_empty() || filter.kind.contains(it));
        let read = async |kind: Collection| {
            let all = Selector::all(kind.kind(), namespace.map(String::from));
            let (mut feed, mut objects) =
                (at.desk.list(Selector { watch, without_parts: true, ..all }).await?, Vec::new());
            while let Some(Seen::Object(object)) = feed.try_next().await? {
                objects.push((object.key(), Object::of(&object)));
            }
            io::Result::Ok((objects, feed))
        };
        let mut lists = join_all(kinds.map(read)).await;
        if filter.kind.is_empty() && lists.iter().any(Result::is_ok) {
            lists.retain(|list| {
                !list.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
            });
        }
        let (objects, feeds): (Vec<_>, Vec<_>) = lists.into_iter().collect::<io::Result<_>>()?;
        let objects = objects.into_iter().flatten().filter(|(_, it)| filter.passes(it)).collect();
        Ok(Self { filter, objects, changes: stream::select_all(feeds) })
    }

    fn page(&self) -> Page<&Object> {
        let mut all: Vec<_> = self.objects.values().collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.created_at));
        Page::of(all, self.filter.offset, self.filter.limit.0)
    }

    /// Takes in the next change that shows. Returns false when the listing must begin again, as deletions may be lost.
    async fn change(&mut self) -> io::Result<bool> {
        loop {
            let (key, now) = match self.changes.try_next().await? {
                Some(Seen::Object(it)) => {
                    (it.key(), Some(Object::of(&it)).filter(|it| self.filter.passes(it)))
                }
                Some(Seen::Deleted(it)) => (it.key(), None),
                Some(Seen::Listed) | None => return Ok(false),
            };
            if self.objects.get(&key) != now.as_ref() {
                self.objects.remove(&key);
                self.objects.extend(now.map(|now| (key, now)));
                return Ok(true);
            }
        }
    }

    /// The same for at least one change, and all that come until `due`.
    async fn changes_until(&mut self, due: Instant) -> io::Result<bool> {
        let mut goes_on = self.change().await?;
        while goes_on
            && Instant::now() < due
            && let Ok(next) = tokio::time::timeout_at(due, self.change()).await
        {
            goes_on = next?;
        }
        Ok(goes_on)
    }
}

pub(super) async fn list(at: &At<'_>, filter: Filter) -> io::Result<Page<Object>> {
    Listing::open(at, filter, false).await?.page().try_map(|object| Ok(object.clone()))
}

/// Sends the same as `list_objects` in an event `objects`, at once and whenever it has changed.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Watch(Filter);

pub(super) async fn watch(at: &At<'_>, Watch(filter): Watch) -> io::Result<Pushed<Page<Object>>> {
    let events =
        stream::try_unfold((Listing::open(at, filter, true).await?, None), |(mut listing, due)| async move {
            if let Some(due) = due
                && !listing.changes_until(due).await?
            {
                return Ok(None);
            }
            let event = sse::event("objects", &listing.page())?;
            Ok(Some((event, (listing, Some(Instant::now() + PAUSE)))))
        });
    Ok(Pushed(events.boxed(), PhantomData))
}
