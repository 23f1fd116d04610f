//! Copies files to another machine: the near side lists them, and the far side asks for those that it lacks.

mod ledger;
mod source;
mod target;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use agentflow_link::{CHUNK_BYTES, Failure, Frame, Reader, Writer};
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::DuplexStream;
use tokio::runtime::Handle;

pub(super) use self::source::{Choice, Source};
pub(super) use self::target::receive;
use super::inside::Service;
use super::{Machine, digest, refused};

const MAX_FRAME_BYTES: usize = 64 << 20;
/// Where the far side keeps what it had of its own at the paths that are sent.
const REPLACED_DIR: &str = ".agentflow-replaced";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Content {
    Dir,
    /// With this digest.
    File(String),
    Link(OsString),
    /// A device, a socket or a named pipe.
    Special,
}

impl Content {
    fn of(
        path: &Path,
        metadata: &Metadata,
        open: impl FnOnce(&Path) -> io::Result<File>,
    ) -> io::Result<Self> {
        Ok(match metadata.file_type() {
            kind if kind.is_dir() => Self::Dir,
            kind if kind.is_file() => Self::File(digest(open(path)?)?),
            kind if kind.is_symlink() => Self::Link(fs::read_link(path)?.into()),
            _ => Self::Special,
        })
    }
}

/// It follows the entries of all directories above it.
#[derive(Serialize, Deserialize)]
struct Entry {
    path: OsString,
    content: Content,
    mode: u32,
}

#[derive(Serialize, Deserialize)]
enum Order {
    /// A working directory may hold files of others. Any other is the remote worker's own.
    Begin {
        dir: String,
        is_workdir: bool,
    },
    Entry(Entry),
    Listed,
    /// The body is the next part of the next file that is wanted. An empty one ends the file.
    Part,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// The positions of entries.
    Wanted(Vec<usize>),
    Done(Tally),
    Failed(String),
}

/// What a transfer has changed.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    written: usize,
    removed: usize,
    /// How many paths were moved out of the way, and where to.
    set_aside: Option<(usize, String)>,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} written, {} removed", self.written, self.removed)?;
        self.set_aside
            .iter()
            .try_for_each(|(count, dir)| write!(f, ", and {count} of its own moved to {dir}"))
    }
}

enum Error {
    /// For people.
    Files(String),
    Wire(io::Error),
}

/// Explains an error with the file that it is about.
fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::Files(format!("{}: {error}", path.display()))
}

/// A channel for a thread that may block.
struct Peer<In, Out>(Reader<In>, Writer<Out>, Handle);

impl<In: DeserializeOwned, Out: Serialize> Peer<In, Out> {
    fn new(channel: DuplexStream) -> Self {
        let (reader, writer) = agentflow_link::split(channel, MAX_FRAME_BYTES);
        Self(reader, writer, Handle::current())
    }

    fn say(&mut self, message: Out, body: Bytes) -> Result<(), Error> {
        self.2.block_on(self.1.send(Frame { message, body })).map_err(Error::Wire)
    }

    fn hear(&mut self) -> Result<Frame<In>, Error> {
        self.2
            .block_on(self.0.next())
            .unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
            .map_err(Error::Wire)
    }
}

fn out_of_turn() -> Error {
    Error::Wire(io::Error::other("a message came out of turn"))
}

/// Makes `dir` on the machine hold the source's files. Dropping the future breaks the transfer off.
pub(super) async fn send(machine: &Machine, source: Source, dir: String) -> Result<Tally, Failure> {
    let sent = async {
        let mut channel = machine.open(Service::Files).await.map_err(Error::Wire)?;
        let (mut near, far) = tokio::io::duplex(CHUNK_BYTES);
        let sending = tokio::task::spawn_blocking(move || offer(&mut Peer::new(far), &source, dir));
        let carry = async {
            _ = tokio::io::copy_bidirectional(&mut near, &mut channel).await;
            drop(near);
            std::future::pending().await
        };
        tokio::select! {
            sent = sending => sent.map_err(|error| Error::Files(error.to_string()))?,
            never = carry => never,
        }
    };
    match sent.await {
        Ok(tally) => Ok(tally),
        Err(Error::Files(why)) => Err(refused(format!("cannot send files to {}: {why}", machine.name()))),
        Err(Error::Wire(error)) => Err(machine.loss(error).await),
    }
}

fn offer(peer: &mut Peer<Reply, Order>, source: &Source, dir: String) -> Result<Tally, Error> {
    let mut paths = Vec::new();
    peer.say(Order::Begin { dir, is_workdir: source.is_workdir() }, Bytes::new())?;
    source.list(&mut |entry| {
        paths.push(matches!(entry.content, Content::File(_)).then(|| entry.path.clone()));
        peer.say(Order::Entry(entry), Bytes::new())
    })?;
    peer.say(Order::Listed, Bytes::new())?;
    loop {
        match peer.hear()?.message {
            // The far side gets each file once, and only what was listed.
            Reply::Wanted(positions) => positions.into_iter().try_for_each(|position| {
                let path = paths.get_mut(position).and_then(Option::take).ok_or_else(out_of_turn)?;
                send_file(peer, source, path.as_ref())
            })?,
            Reply::Done(tally) => return Ok(tally),
            Reply::Failed(why) => return Err(Error::Files(why.chars().take(2000).collect())),
        }
    }
}

fn send_file(peer: &mut Peer<Reply, Order>, source: &Source, path: &Path) -> Result<(), Error> {
    let file = source.open(path).map_err(at(path))?;
    loop {
        let mut part = Vec::with_capacity(CHUNK_BYTES);
        let count = (&file).take(CHUNK_BYTES as u64).read_to_end(&mut part).map_err(at(path))?;
        peer.say(Order::Part, part.into())?;
        if count == 0 {
            return Ok(());
        }
    }
}

/// Whether a path is a repository's `.git`, or in one.
fn is_in_git(path: &Path) -> bool {
    path.iter().any(|part| part == ".git")
}

/// A copy of git's lock would block the repository.
fn is_git_lock(path: &Path) -> bool {
    is_in_git(path) && path.extension().is_some_and(|it| it == "lock")
}
