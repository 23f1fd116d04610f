//! The console's pages, which the binary carries.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use axum::http::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::streaming::missing;

const EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/pages.rs"));
const INDEX: &str = "index.html";
const MEDIA_TYPES: [(&str, &str); 7] = [
    ("html", "text/html; charset=utf-8"),
    ("js", "text/javascript; charset=utf-8"),
    ("css", "text/css; charset=utf-8"),
    ("json", "application/json"),
    ("svg", "image/svg+xml"),
    ("png", "image/png"),
    ("woff2", "font/woff2"),
];
/// A smaller body fits in one packet anyway.
const COMPRESSED_FROM: usize = 1400;

/// Where the pages come from.
#[derive(Debug)]
pub enum Pages {
    /// This program.
    Embedded,
    /// A directory, for someone who works on them.
    In(PathBuf),
}

impl Pages {
    /// The file at `path`, or else the page that shows the view of that name.
    pub(super) fn response(&self, path: &str, headers: &HeaderMap, compresses: bool) -> io::Result<Response> {
        let path = path.trim_start_matches('/');
        // An object's name, which comes third, may have a dot.
        let is_view = media_type(path).is_none() || path.split('/').count() > 2;
        let found = self.file(path).or_else(|| self.file(INDEX).filter(|_| is_view));
        let (media_type, content) = found.ok_or_else(|| missing("there is no such file"))?;
        let tag = format!("W/\"{}\"", hex::encode(&Sha256::digest(&content)[..12]));
        let is_known = headers.get(IF_NONE_MATCH).is_some_and(|known| *known == tag);
        let head = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-cache"), (ETAG, &tag)];
        Ok(if is_known {
            (StatusCode::NOT_MODIFIED, head).into_response()
        } else {
            (head, encoded(content.into_owned().into(), headers, compresses)?).into_response()
        })
    }

    fn file(&self, path: &str) -> Option<(&'static str, Cow<'static, [u8]>)> {
        let content = match self {
            Self::Embedded => EMBEDDED.iter().find(|(name, _)| *name == path)?.1.into(),
            Self::In(_) if path.contains("..") => return None,
            Self::In(dir) => std::fs::read(dir.join(path)).ok()?.into(),
        };
        Some((media_type(path)?, content))
    }
}

fn media_type(path: &str) -> Option<&'static str> {
    let extension = Path::new(path).extension()?;
    MEDIA_TYPES.iter().find(|(known, _)| extension == *known).map(|(_, media_type)| *media_type)
}

/// `content`, compressed if the client takes that and it pays.
pub(super) fn encoded(content: Bytes, headers: &HeaderMap, compresses: bool) -> io::Result<Response> {
    let accepted = headers.get(ACCEPT_ENCODING).and_then(|it| it.to_str().ok()).unwrap_or_default();
    if !compresses || content.len() < COMPRESSED_FROM || !accepted.split(',').any(|it| it.trim() == "gzip") {
        return Ok(content.into_response());
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&content)?;
    Ok(([(CONTENT_ENCODING, "gzip"), (VARY, "accept-encoding")], encoder.finish()?).into_response())
}
