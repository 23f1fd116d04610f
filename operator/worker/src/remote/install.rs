//! Puts this program on a machine through its shell, unless it is there already, and starts it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::time::Duration;

use agentflow_link::Failure;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::channels::Wire;
use super::{digest, lost, refused};
use crate::guest::own_files;

const SCRIPT: &str = include_str!("install.sh");
/// Starts each line of ours, among whatever a login prints.
pub(super) const MARK: &str = "agentflow: ";
const MAX_LINE_BYTES: u64 = 8 << 10;
const PATIENCE: Duration = Duration::from_secs(30);
const UPLOAD_CHUNK_BYTES: usize = 1 << 20;

struct Program {
    digest: String,
    /// Each with its name and size. They are held open, so that an upgrade cannot change them under the digest.
    files: Vec<(String, u64, File)>,
}

impl Program {
    async fn own() -> io::Result<&'static Self> {
        static OWN: OnceCell<Program> = OnceCell::const_new();
        OWN.get_or_try_init(|| async { tokio::task::spawn_blocking(Self::read).await? }).await
    }

    fn read() -> io::Result<Self> {
        let (mut files, mut contents) = (Vec::new(), Vec::new());
        for (path, name) in own_files()? {
            let (file, name) = (File::open(path)?, name.to_string_lossy().into_owned());
            contents.push(format!("{name} {}", digest(&file)?));
            files.push((name, file.metadata()?.len(), file));
        }
        contents.sort_unstable();
        Ok(Self { digest: digest(contents.join("\n").as_bytes())?, files })
    }

    fn offer(&self) -> String {
        let files: Vec<_> = self.files.iter().map(|(name, size, _)| format!("{name}:{size}")).collect();
        format!("{} {}\n", self.digest, files.join(" "))
    }

    /// Returns only if it cannot be read. A wire that breaks is explained by what is read from it.
    async fn send(&self, name: &str, wire: &mut (impl AsyncWrite + Unpin)) -> io::Error {
        let Some((.., file)) = self.files.iter().find(|it| it.0 == name) else {
            return ErrorKind::NotFound.into();
        };
        match tokio::fs::File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).await {
            Ok(file) => {
                _ = tokio::io::copy_buf(&mut BufReader::with_capacity(UPLOAD_CHUNK_BYTES, file), wire).await;
            }
            Err(error) => return error,
        }
        _ = wire.flush().await;
        std::future::pending().await
    }
}

/// The next line of ours, without its mark.
async fn hear(wire: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    loop {
        let mut line = Vec::new();
        if (&mut *wire).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? == 0 {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed"));
        }
        if let Some(said) = line.strip_prefix(MARK.as_bytes()) {
            return Ok(String::from_utf8_lossy(said).trim_end().into());
        }
    }
}

/// The same, if it comes soon.
pub(super) async fn hear_soon(wire: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    let silent = |_| io::Error::other(format!("no answer came within {} seconds", PATIENCE.as_secs()));
    timeout(PATIENCE, hear(wire)).await.map_err(silent)?
}

/// A wire that breaks is explained by what is read from it.
async fn tell(wire: &mut (impl AsyncWrite + Unpin), text: &str) {
    _ = wire.write_all(text.as_bytes()).await;
    _ = wire.flush().await;
}

/// Returns the wire once the shell at its far end has become a remote keeper.
pub(super) async fn start(name: &str, wire: impl Wire) -> Result<impl Wire, Failure> {
    let (read, mut write) = tokio::io::split(wire);
    let mut read = BufReader::new(read);
    let unreached = |error| lost(format!("cannot reach {name}: {error}"));
    let unread = |error| refused(format!("cannot read this program, to send it to {name}: {error}"));
    tell(&mut write, SCRIPT).await;
    let (mut said, program) =
        tokio::try_join!(async { hear_soon(&mut read).await.map_err(unreached) }, async {
            Program::own().await.map_err(unread)
        })?;
    loop {
        let heard = match said.split_once(' ').unwrap_or((&said, "")) {
            ("system", system) => {
                same_system(system).map_err(|why| refused(format!("{name} {why}")))?;
                tell(&mut write, &program.offer()).await;
                hear_soon(&mut read).await
            }
            ("send", file) => tokio::select! {
                heard = hear(&mut read) => heard,
                error = program.send(file, &mut write) => return Err(unread(error)),
            },
            ("installed", _) => return Ok(tokio::io::join(read, write)),
            (_, why) => return Err(refused(format!("cannot install AgentFlow on {name}: {why}"))),
        };
        said = heard.map_err(unreached)?;
    }
}

/// Asks the shell at the far end of `wire` only what system it runs on. Both results are for people.
pub(super) async fn probe(name: &str, wire: impl Wire) -> Result<String, String> {
    let mut wire = BufReader::new(wire);
    tell(&mut wire, SCRIPT).await;
    let said = hear_soon(&mut wire).await.map_err(|error| format!("cannot reach {name}: {error}"))?;
    let system = said.trim_start_matches("system ");
    same_system(system).map(|()| format!("{name} is {system}")).map_err(|why| format!("{name} {why}"))
}

/// `system` is what `uname -sm` prints.
fn same_system(system: &str) -> Result<(), String> {
    let own = format!("Linux {}", std::env::consts::ARCH);
    (system == own)
        .then_some(())
        .ok_or(format!("is `{system}`, and this build of AgentFlow runs only on `{own}`"))
}
