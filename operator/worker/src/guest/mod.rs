//! Runs one attempt in a container or a VM. The guest is this program, working for a relay over one byte stream.

mod program;
mod relay;
mod requests;
mod shares;
#[cfg(test)]
pub(crate) mod tests;

use std::io;
use std::path::PathBuf;

use tokio::io::{AsyncRead, AsyncWrite};

pub use self::program::{install_git, install_program};
pub(crate) use self::program::{installed_dir, installed_program, own_files, shared_program};
pub(crate) use self::relay::{Inside, MAX_FRAME_BYTES, relay, relay_to};
pub(crate) use self::shares::{Share, refuse_nesting};
use crate::Config;
use crate::session::Worker;

/// The default of `appMount`.
pub(crate) const APP_DIR: &str = "/agentflow-app";

/// Works for the relay at the other end of `io`, until that ends. Whoever calls it must then end all processes.
///
/// `scratch` is a directory that it can write. `files_dir` is a read-only share of the outer worker's
/// artifacts, at the path that it has there, because prompts name it.
pub async fn serve_guest(
    io: impl AsyncRead + AsyncWrite + Send + 'static,
    scratch: PathBuf,
    files_dir: PathBuf,
) -> io::Result<()> {
    let config = Config { id: "guest".into(), scratch, ..Config::default() };
    match Worker::new(config, files_dir).work(io).await {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        ended => ended,
    }
}
