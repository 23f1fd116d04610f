//! Server-sent events.

use std::convert::Infallible;
use std::io;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, future};
use serde::Serialize;

use super::http::Refusal;
use crate::Feed;

pub(super) fn event(name: &str, data: &impl Serialize) -> io::Result<Event> {
    Event::default().event(name).json_data(data).map_err(io::Error::other)
}

/// An error is the last event.
pub(super) fn response(events: Feed<Event>) -> Response {
    let events = events.scan(false, |has_failed, next| {
        let is_over = std::mem::replace(has_failed, next.is_err());
        let next = next.or_else(|error| event("error", &Refusal { error: error.to_string() }));
        future::ready(next.ok().filter(|_| !is_over).map(Ok::<_, Infallible>))
    });
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}
