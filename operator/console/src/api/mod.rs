//! The console's API, over HTTP and as MCP tools. It runs in the user's own process, with the user's own rights.

mod definitions;
mod guard;
mod hidden;
mod http;
mod markdown;
mod mcp;
mod objects;
mod openapi;
mod operation;
mod pages;
mod runs;
mod sse;
mod steering;
mod table;
mod wait;

use std::io::{self, ErrorKind};

use agentflow_crds::Key;
use futures::future::LocalBoxFuture;

pub(crate) use self::definitions::Definition;
pub use self::definitions::{Defined, Submission};
pub use self::guard::{Guard, TOKEN_VARIABLE};
pub use self::hidden::{has_hidden, restore_hidden};
pub use self::http::Server;
pub use self::mcp::serve_stdio;
pub use self::pages::Pages;
pub use self::steering::{Action, Approve, Rerun, Say, Stop};
use crate::{Chunks, Feed, Reading, Seen, Selector, Standing};

/// An answer that takes time.
pub type Later<'a, T> = LocalBoxFuture<'a, io::Result<T>>;

/// A [`Backend`](crate::Backend) and the verbs that change things, as the API needs them.
pub trait Desk {
    /// `local` or `cluster`.
    fn mode(&self) -> &'static str;

    /// The namespace of a request that names none.
    fn namespace(&self) -> &str;

    /// As [`Backend::list`](crate::Backend::list).
    fn list(&self, selector: Selector) -> Later<'_, Feed<Seen>>;

    /// As [`Backend::standings`](crate::Backend::standings).
    fn standings<'a>(&'a self, key: &'a Key) -> Later<'a, Feed<Standing>>;

    /// As [`Backend::read`](crate::Backend::read).
    fn read<'a>(&'a self, key: &'a Key, run: &'a str, reading: Reading) -> Later<'a, Chunks>;

    /// Steers an object that exists, and says for people what came of it.
    fn act<'a>(&'a self, key: &'a Key, action: Action) -> Later<'a, String>;

    /// Checks manifests and, if asked, applies them. It reads no file and runs no program for them.
    fn define(&self, submission: Submission, applies: bool) -> Later<'_, Defined>;
}

/// The error of a request that does not fit the state of its object.
pub fn conflict(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::ResourceBusy, message.into())
}
