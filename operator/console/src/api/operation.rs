//! What an operation is, whichever way it is called.

use std::io;
use std::marker::PhantomData;

use agentflow_crds::{Key, Kind, Resource};
use axum::response::sse;
use bytes::Bytes;
use futures::TryStreamExt;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Desk, Later};
use crate::streaming::{bad_input, missing};
use crate::{Chunks, Feed, Seen, Selector};

pub(super) type Arguments = Map<String, Value>;
type Perform = dyn for<'a> Fn(&'a At<'a>, Arguments) -> Later<'a, Answer> + Send + Sync;

/// The kinds that have runs, as paths spell them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Collection {
    Pipelines,
    Agentiflows,
    Units,
}

impl Collection {
    pub(super) const ALL: [Self; 3] = [Self::Pipelines, Self::Agentiflows, Self::Units];

    pub(super) fn kind(self) -> Kind {
        [Kind::Pipeline, Kind::Agentiflow, Kind::Unit][self as usize]
    }

    /// The key of an object, if it can exist. The kind may be singular.
    pub(super) fn key(kind: &str, namespace: &str, name: &str) -> io::Result<Key> {
        let singular = kind.strip_suffix('s').unwrap_or(kind);
        let found = Self::ALL.map(Self::kind).into_iter().find(|it| it.singular() == singular);
        let kind =
            found.ok_or_else(|| missing(format!("`{kind}` is not pipelines, agentiflows or units")))?;
        let key = Key { kind, namespace: namespace.into(), name: name.into() };
        // Both go into the URL of a cluster's API.
        let is_name = |part| agentflow_crds::check_namespace(part).is_ok();
        if is_name(namespace) && name.split('.').all(is_name) { Ok(key) } else { Err(not_found(&key)) }
    }
}

fn not_found(key: &Key) -> io::Error {
    missing(format!("{key} not found"))
}

/// What an operation is about.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Scope {
    Store,
    Object,
    /// One run of an object, which the argument `run` chooses.
    Run,
}

/// Where an operation is carried out.
pub(super) struct At<'a> {
    pub(super) desk: &'a dyn Desk,
    pub(super) key: Option<Key>,
    pub(super) run: Option<String>,
}

impl At<'_> {
    pub(super) fn key(&self) -> io::Result<&Key> {
        self.key.as_ref().ok_or_else(|| bad_input("name an `object`"))
    }

    /// An object that has runs of its own, or may get some.
    pub(super) async fn object(&self) -> io::Result<Resource> {
        let key = self.key()?;
        let Some(Seen::Object(object)) = self.desk.list(Selector::one(key)).await?.try_next().await? else {
            return Err(not_found(key));
        };
        match object.owner() {
            Some(owner) => Err(missing(format!("{key} is a part of {owner}; name that instead"))),
            None => Ok(object),
        }
    }
}

pub(super) enum Answer {
    Json(Bytes),
    Events(Feed<sse::Event>),
    File(Chunks),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Media {
    Json,
    Events,
    File,
}

/// What an operation returns.
pub(super) trait Reply {
    const MEDIA: Media = Media::Json;
    /// The answer, or the data of an event.
    type Shape: JsonSchema;

    fn into_answer(self) -> io::Result<Answer>;
}

impl<T: Serialize + JsonSchema> Reply for T {
    type Shape = T;

    fn into_answer(self) -> io::Result<Answer> {
        Ok(Answer::Json(serde_json::to_vec(&self)?.into()))
    }
}

/// A `T` as the hub wrote it.
pub(super) struct Relayed<T>(pub(super) Bytes, pub(super) PhantomData<T>);

impl<T: JsonSchema> Reply for Relayed<T> {
    type Shape = T;

    fn into_answer(self) -> io::Result<Answer> {
        Ok(Answer::Json(self.0))
    }
}

/// Events whose data is a `T`.
pub(super) struct Pushed<T>(pub(super) Feed<sse::Event>, pub(super) PhantomData<T>);

impl<T: JsonSchema> Reply for Pushed<T> {
    const MEDIA: Media = Media::Events;
    type Shape = T;

    fn into_answer(self) -> io::Result<Answer> {
        Ok(Answer::Events(self.0))
    }
}

pub(super) struct File(pub(super) Chunks);

impl Reply for File {
    const MEDIA: Media = Media::File;
    type Shape = String;

    fn into_answer(self) -> io::Result<Answer> {
        Ok(Answer::File(self.0))
    }
}

/// One row of the table.
pub(super) struct Operation {
    pub(super) name: &'static str,
    pub(super) scope: Scope,
    /// The last segment of its path.
    pub(super) segment: &'static str,
    /// Whether its arguments come in the body of a POST, instead of the query of a GET.
    pub(super) is_post: bool,
    pub(super) changes_things: bool,
    pub(super) is_tool: bool,
    pub(super) about: String,
    /// The schema of its arguments, with no references.
    pub(super) input: Value,
    pub(super) media: Media,
    pub(super) output: fn(&mut SchemaGenerator) -> Schema,
    perform: Box<Perform>,
}

impl Operation {
    /// The documentation of `I` describes it.
    pub(super) fn new<I: DeserializeOwned + JsonSchema, O: Reply>(
        name: &'static str,
        scope: Scope,
        segment: &'static str,
        perform: impl AsyncFn(&At<'_>, I) -> io::Result<O> + Copy + Send + Sync + 'static,
    ) -> Self {
        let mut generator =
            SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator();
        let mut input = I::json_schema(&mut generator);
        let about = input.remove("description").and_then(|it| Some(it.as_str()?.replace('\n', " ")));
        input.ensure_object().entry("properties").or_insert(Map::new().into());
        Self {
            name,
            scope,
            segment,
            is_post: false,
            changes_things: false,
            is_tool: O::MEDIA != Media::Events,
            about: about.unwrap_or_default(),
            input: input.into(),
            media: O::MEDIA,
            output: SchemaGenerator::subschema_for::<O::Shape>,
            perform: Box::new(move |at, arguments| {
                Box::pin(async move { perform(at, parse(arguments.into())?).await?.into_answer() })
            }),
        }
    }

    pub(super) fn posted(self) -> Self {
        Self { is_post: true, ..self }
    }

    pub(super) fn changing(self) -> Self {
        Self { changes_things: true, ..self.posted() }
    }

    pub(super) fn for_pages(self) -> Self {
        Self { is_tool: false, ..self }
    }

    /// The schema of its arguments, with `run` where that is one.
    pub(super) fn arguments(&self) -> Value {
        let mut input = self.input.clone();
        if self.scope == Scope::Run {
            let about = "A run's number or id, instead of the latest run.";
            input["properties"]["run"] = serde_json::json!({"type": "string", "description": about});
        }
        input
    }

    pub(super) async fn call(
        &self,
        desk: &dyn Desk,
        key: Option<Key>,
        mut arguments: Arguments,
    ) -> io::Result<Answer> {
        let run = match (self.scope == Scope::Run).then(|| arguments.remove("run")).flatten() {
            None | Some(Value::Null) => None,
            Some(Value::String(run)) => Some(run),
            Some(number) => Some(number.to_string()),
        };
        (self.perform)(&At { desk, key, run }, arguments).await
    }
}

fn parse<T: DeserializeOwned>(arguments: Value) -> io::Result<T> {
    serde_path_to_error::deserialize(arguments).map_err(|error| bad_input(error.to_string()))
}
