//! A fleet's messages and board, as a pure fold of [`Event`]s.
//!
//! A message's recipients are settled when it is sent, and recorded with it. Its text stays in the journal.

mod address;
mod board;
mod event;
mod inbox;
mod mail;
mod space;
#[cfg(test)]
mod tests;
mod tools;

pub use self::address::{LEAD, OPERATOR};
pub use self::event::{Event, Kind, Message, PostKind, Undelivered};
pub use self::space::{Participant, Read, Space};
pub use self::tools::{MAX_BODY_BYTES, spec};
