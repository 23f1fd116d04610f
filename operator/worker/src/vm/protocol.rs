//! What the worker and a machine's first process say before the stream becomes the guest's link.

use std::io::{self, ErrorKind};
use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The virtio-fs tag of the root file system.
pub(super) const ROOT_TAG: &str = "root";
/// Where a root file system keeps its image's variables, as a JSON list of `NAME=value`.
pub(super) const IMAGE_ENVIRONMENT: &str = "/.agentflow-environment.json";
/// The stream's last byte, once every write has reached the host. No text holds it.
pub(super) const SYNCED: u8 = 0xff;
const MAX_MESSAGE_BYTES: u32 = 1 << 20;

/// How the machine is to be set up. It holds no secret: those come later, over the link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Setup {
    pub user: User,
    pub home: String,
    /// Where this program appears.
    pub app_dir: String,
    pub mounts: Vec<Mount>,
    pub network: Option<Network>,
    /// What runs as `user`, with the stream as its stdin.
    pub command: Vec<String>,
    /// A program of the image that is to run `command`.
    pub init: Option<String>,
    /// A library that the image must have.
    pub nss_wrapper: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    pub(super) const ROOT: Self = Self { uid: 0, gid: 0 };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Mount {
    pub tag: String,
    pub target: String,
    /// That of the directory which the worker has checked.
    pub inode: u64,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Network {
    pub addressing: Addressing,
    /// Replaces those of a lease, unless it is empty.
    pub dns: Vec<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Addressing {
    /// The device is only brought up.
    None,
    Dhcp,
    Static(Address),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Address {
    pub ip: IpAddr,
    pub prefix: u8,
    pub gateway: Option<IpAddr>,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

/// The worker's side. The error says why the machine is not ready.
pub(super) async fn request(stream: &mut impl Stream, setup: &Setup) -> io::Result<()> {
    send(stream, setup).await?;
    receive::<Result<(), String>>(stream).await?.map_err(io::Error::other)
}

/// The first process's side.
pub(super) async fn obey<T>(
    stream: &mut impl Stream,
    apply: impl AsyncFnOnce(Setup) -> io::Result<T>,
) -> io::Result<T> {
    let applied = apply(receive(stream).await?).await;
    send(stream, &applied.as_ref().map(drop).map_err(ToString::to_string)).await?;
    applied
}

async fn send(stream: &mut impl Stream, message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let len = u32::try_from(json.len()).map_err(io::Error::other)?;
    stream.write_all(&[&len.to_be_bytes()[..], &json].concat()).await
}

/// Reads no byte past the message, since the link's frames follow.
async fn receive<T: DeserializeOwned>(stream: &mut impl Stream) -> io::Result<T> {
    let len = stream.read_u32().await?;
    if len > MAX_MESSAGE_BYTES {
        return Err(io::Error::new(ErrorKind::InvalidData, format!("a message of {len} bytes is too long")));
    }
    let mut json = vec![0; len as usize];
    stream.read_exact(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setup() -> Setup {
        let address = Address { ip: "fd00::2".parse().unwrap(), prefix: 64, gateway: None };
        Setup {
            user: User { uid: 7, gid: 8 },
            home: "/a \"b\"\n".into(),
            app_dir: "/app".into(),
            mounts: vec![Mount { tag: "t".into(), target: "/é".into(), inode: 1, read_only: true }],
            network: Some(Network { addressing: Addressing::Static(address), dns: Vec::new() }),
            command: vec!["guest".into()],
            init: Some("/sbin/init".into()),
            nss_wrapper: None,
        }
    }

    #[tokio::test]
    async fn the_setup_arrives_whole_and_what_follows_is_left_for_the_link() {
        let (mut worker, mut init) = tokio::io::duplex(4096);
        let guest = async {
            let got = obey(&mut init, async |setup| Ok(setup)).await.unwrap();
            init.write_all(&[9]).await.unwrap();
            got
        };
        let wanted = setup();
        let (asked, got) = tokio::join!(request(&mut worker, &wanted), guest);
        asked.unwrap();
        assert_eq!((got, worker.read_u8().await.unwrap()), (wanted, 9));
    }

    #[tokio::test]
    async fn the_worker_learns_why_a_setup_failed() {
        let ((mut worker, mut init), setup) = (tokio::io::duplex(3), setup());
        let refuse = obey(&mut init, async |_| Err::<(), _>(io::Error::other("cannot mount /x")));
        let (asked, _) = tokio::join!(request(&mut worker, &setup), refuse);
        assert_eq!(asked.unwrap_err().to_string(), "cannot mount /x");
    }

    #[tokio::test]
    async fn a_bad_answer_is_an_error() {
        let answers: [(&[u8], _); 3] = [
            (b"\xff\xff\xff\xff", ErrorKind::InvalidData),
            (b"\0\0\0\x01?", ErrorKind::InvalidData),
            (b"\0\0\0\x09{", ErrorKind::UnexpectedEof),
        ];
        for (answer, kind) in answers {
            let mut stream = tokio::io::join(answer, tokio::io::sink());
            assert_eq!(request(&mut stream, &setup()).await.unwrap_err().kind(), kind);
        }
    }
}
