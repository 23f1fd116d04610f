//! Our own agent loop. Its host lends it a model, a journal and tools.

mod agent;
mod client;
mod compaction;
mod conversation;
mod dialect;
mod fault;
mod inbox;
mod journal;
mod prompt;
#[cfg(test)]
mod tests;
pub mod tools;

use std::io;

use agentflow_link::fleet::Mail;
use bytes::Bytes;
use futures::stream::BoxStream;
use http::{Request, Response};

pub use agent::{Agent, Settings};
pub use inbox::Inbox;
pub use journal::History;
pub use prompt::system_prompt;

/// A response's body. An error means that it broke off.
pub type Body = BoxStream<'static, io::Result<Bytes>>;

/// Marks, as an extension, a request that offers tools.
#[derive(Clone, Copy)]
pub struct Turn;

/// What the loop needs from the process that it runs in.
pub trait Host: Sync {
    /// Posts to the model's API. The request has a path, but no origin or key.
    fn call(&self, request: Request<Bytes>) -> impl Future<Output = io::Result<Response<Body>>> + Send;

    /// Appends whole lines to the journal.
    fn record(&self, lines: &[u8]) -> io::Result<()>;

    /// Is shown each tool's result, once the model has had it.
    fn note(&self, _tool: &str, _arguments: &str, _output: &str) {}

    /// What the model is told of an answer that will not do, having been corrected `so_far` times.
    fn objection(&self, _answer: &str, _so_far: u32) -> Option<String> {
        None
    }

    /// What the model is to be told now, having been told all up to the mark `since`.
    fn mail(&self, _since: u64) -> impl Future<Output = Mail> + Send {
        std::future::ready(Mail::default())
    }

    /// The model has seen its mail up to this mark.
    fn seen(&self, _through: u64) -> impl Future<Output = ()> + Send {
        std::future::ready(())
    }
}
