//! Lets in only those who have the token, and no page of another site.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName};
use sha2::{Digest, Sha256};

/// The variable that sets the token, instead of a new one at each start.
pub const TOKEN_VARIABLE: &str = "AGENTFLOW_CONSOLE_TOKEN";
const LEAST_TOKEN_BYTES: usize = 16;

/// What a request must show.
#[derive(Debug)]
pub struct Guard {
    /// Comparing digests takes a time that says nothing about the token.
    digest: [u8; 32],
    hosts: Vec<String>,
}

impl Guard {
    /// A token that nobody can guess.
    pub fn fresh_token() -> String {
        uuid::Uuid::new_v4().simple().to_string()
    }

    /// `hosts` are the names that it may be reached by, beside `localhost` and any address.
    pub fn new(token: &str, hosts: Vec<String>) -> Result<Self, String> {
        if token.len() < LEAST_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "{TOKEN_VARIABLE} must have {LEAST_TOKEN_BYTES} or more ASCII characters, and no spaces"
            ));
        }
        if let Some(host) =
            hosts.iter().find(|it| !it.parse::<Authority>().is_ok_and(|parsed| parsed.host() == *it))
        {
            return Err(format!("`{host}` is not a host's name; leave out the scheme and the port"));
        }
        Ok(Self { digest: Sha256::digest(token).into(), hosts })
    }

    /// Another site can point a name of its own at this address, but then that name is the `Host`.
    pub(super) fn check_site(&self, headers: &HeaderMap) -> Result<(), String> {
        let authority = text(headers, &HOST).and_then(|host| host.parse::<Authority>().ok());
        let authority =
            authority.filter(|it| !it.as_str().contains('@')).ok_or("the request names no Host")?;
        let host = authority.host();
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        if host.trim_matches(['[', ']']).parse::<IpAddr>().is_err()
            && !names.any(|it| it.eq_ignore_ascii_case(host))
        {
            return Err(format!(
                "the console does not answer to `{host}`; start it with --allow-host if it should"
            ));
        }
        let own =
            text(headers, &ORIGIN).and_then(|it| it.strip_prefix("http://").or(it.strip_prefix("https://")));
        if headers.contains_key(ORIGIN) && own.is_none_or(|own| authority != own) {
            return Err("a page of another origin may not use the console".into());
        }
        Ok(())
    }

    /// Never a cookie, which every port of the same host would get.
    pub(super) fn has_token(&self, headers: &HeaderMap) -> bool {
        let shown = text(headers, &AUTHORIZATION).and_then(|it| it.split_once(' '));
        shown.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && Sha256::digest(token)[..] == self.digest
        })
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
