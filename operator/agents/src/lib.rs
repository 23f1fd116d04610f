//! How each agent is launched, and how its output is read. Nothing here starts a process or writes a file.

mod builtin;
mod claude;
mod codex;
mod context;
mod environment;
mod error;
mod kimi;
mod launch;
mod login;
mod mcp;
mod member;
mod model;
mod pi;
mod python;
mod report;
mod repository;
mod results;
pub mod serving;
mod shell;
#[cfg(test)]
mod tests;
mod trace;

pub use codex::sandbox_probe;
pub use context::{Context, Gateway};
pub use environment::distrustful_git;
pub use error::Error;
pub use launch::{Launch, install_hint, launch};
pub use login::{Login, login};
pub use member::{Fleet, Session, core_tools, recap};
pub use model::model_sent;
pub use report::{Remains, Report, Tally, refusal, report};
pub use results::ToolResults;
pub use trace::{TraceEvent, TraceKind, last_text, trace};
