//! The messages between hub and worker, and their framing over any byte stream.

mod anchor;
mod cache;
pub mod changes;
mod digest;
pub mod fleet;
mod frame;
mod message;
mod provider;
mod proxy;
mod quote;

pub use cache::Sources;
pub use digest::digest;
pub use frame::{Frame, Reader, Writer, split};
pub use message::{
    Access, AttemptId, Call, FILES_DIR, Failure, GuestPaths, Hello, Launch, MAX_DIFF_BYTES, Outcome,
    OutputRange, Remote, Reply, SCRATCHBOARD_FILE, Stream, ToHub, ToWorker, Urgency, VERSION,
};
pub use provider::{GATEWAY_HEADER, error_body, retry_after};
pub use proxy::{Reach, Tunnel};

/// The largest request that an agent may send to a model.
pub const MAX_CALL_BYTES: usize = 32 << 20;

/// How much of a stream or a file one frame carries.
pub const CHUNK_BYTES: usize = 64 << 10;
