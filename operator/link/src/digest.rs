//! How both ends name a file by its content.

use std::io::{self, Read};

use ring::digest::{Context, SHA256};

use crate::CHUNK_BYTES;

/// The SHA-256 of all that is left to read, in hexadecimal.
pub fn digest(mut content: impl Read) -> io::Result<String> {
    let (mut hasher, mut part) = (Context::new(&SHA256), vec![0; CHUNK_BYTES]);
    loop {
        match content.read(&mut part)? {
            0 => return Ok(hex::encode(hasher.finish())),
            count => hasher.update(&part[..count]),
        }
    }
}
