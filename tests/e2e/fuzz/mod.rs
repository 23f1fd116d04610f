//! The parsers that we wrote, on mutations of good input. `FUZZ_SECONDS=60` runs each for a minute, on new ones.

mod engine;
mod journals;
mod manifests;
mod scripts;
mod streams;
mod templates;

use self::engine::{Verdict, fuzz};

/// In a file of seeds, a line of `%%` ends each.
fn seeds(text: &str) -> Vec<Vec<u8>> {
    text.split("\n%%\n").map(Into::into).collect()
}

/// Fails with `promise` unless the two are equal.
fn same<T: PartialEq + std::fmt::Debug>(promise: &str, one: &T, other: &T) -> Result<(), String> {
    if one == other { Ok(()) } else { Err(format!("{promise}\n{one:?}\n{other:?}")) }
}
