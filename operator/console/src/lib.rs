//! The HTTP API over runs, and what a client needs from either mode.

mod account;
pub mod api;
pub mod approvals;
mod backend;
mod findings;
mod history;
mod keyed;
mod log_pieces;
mod logs;
mod looks;
mod messages;
mod operations;
mod progress;
mod results;
mod routes;
pub mod streaming;
mod summary;

pub use account::Entry;
pub use backend::{Applied, Backend, Chunks, Feed, Seen, Selector, Standing};
pub use findings::ReportLine;
pub use history::PastRun;
pub use log_pieces::follow_logs;
pub use messages::{Fate, Heard, Participant};
pub use operations::{METRICS_PATH, SpendQuery, metrics_response, metrics_routes, spend_routes};
pub use progress::{AttemptEnd, Row, Started, Update};
pub use routes::{Reading, View, routes};
pub use summary::{FailedNode, FinalOutput, Summary};
