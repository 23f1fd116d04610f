//! Rounds of a pipeline, and the edits between them, as a fold of a journal with no I/O or clock.

mod brief;
mod edit;
mod order;
mod rounds;
mod rules;
#[cfg(test)]
mod tests;

pub use edit::{Draft, Edit};
pub use rounds::{ATTEMPTS, Event, Round, Rounds, Score, Step, Try};
pub use rules::{MAX_EDIT_BYTES, Rules};
