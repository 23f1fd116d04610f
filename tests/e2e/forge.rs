//! Sends webhooks as GitHub and GitLab do.

use std::io::{self, Write};
use std::net::TcpStream;

use ring::hmac;
use serde_json::{Value, json};

use crate::support::{Lab, eventually};

pub(crate) const SECRET: &str = "only the forge knows";
pub(crate) const REPOSITORY: &str = "acme/ledger";

pub(crate) struct Forge {
    address: String,
    path: String,
}

/// A trigger's `webhook`, whose Secret this applies.
pub(crate) fn webhook(lab: &Lab, mut filters: Value) -> Value {
    let data = json!({"secret": format!("{SECRET}\n")});
    lab.store_secret("hook", &data);
    filters["secretRef"]["name"] = "hook".into();
    filters
}

/// A commit id for a run that checks nothing out.
pub(crate) fn commit(number: u32) -> String {
    format!("{number:040x}")
}

pub(crate) fn pull_request(action: &str, number: u32, commit: &str) -> Value {
    let repository = json!({"full_name": REPOSITORY, "clone_url": "https://example.com/acme/ledger.git"});
    json!({"action": action, "number": number, "repository": repository, "pull_request": {
        "number": number, "title": "Mend it", "draft": false, "updated_at": "2026-05-01T10:00:00Z",
        "head": {"ref": "topic", "sha": commit, "repo": repository}, "base": {"ref": "main", "repo": repository},
    }})
}

pub(crate) fn push(branch: &str, before: &str, after: &str) -> Value {
    let name = format!("refs/heads/{branch}");
    json!({"ref": name, "before": before, "after": after, "repository": {"full_name": REPOSITORY}})
}

pub(crate) fn signature(secret: &str, body: &str) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
    format!("X-Hub-Signature-256: sha256={}", hex::encode(tag))
}

impl Forge {
    /// For the address that an object's status shows.
    pub(crate) fn of(lab: &Lab, object: &str) -> Self {
        let mut url = None;
        eventually("the webhook's address", || {
            url = lab.get(object)["status"]["trigger"]["webhook"].as_str().map(String::from);
            url.is_some()
        });
        let url = url.unwrap();
        let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
        let address = match lab.tenant {
            Some(_) => {
                assert_eq!(address, "agentflow.agentflow.svc:8080");
                lab.kubectl("get service agentflow -n agentflow -o jsonpath={.spec.clusterIP}") + ":8080"
            }
            None => address.into(),
        };
        Self { address, path: path.into() }
    }

    /// The answer's status and body.
    pub(crate) fn post(&self, headers: &[&str], body: &str) -> (u16, String) {
        self.send(self.connect(), headers, body).unwrap()
    }

    pub(crate) fn github(&self, payload: &Value) -> (u16, String) {
        self.deliver(self.connect(), payload).unwrap()
    }

    /// For a hub that may be away, or die before it answers.
    pub(crate) fn try_github(&self, payload: &Value) -> io::Result<(u16, String)> {
        self.deliver(TcpStream::connect(&self.address)?, payload)
    }

    /// A Service takes a moment to find a new operator.
    fn connect(&self) -> TcpStream {
        let mut connected = None;
        eventually("the webhook's port", || {
            connected = TcpStream::connect(&self.address).ok();
            connected.is_some()
        });
        connected.unwrap()
    }

    fn deliver(&self, stream: TcpStream, payload: &Value) -> io::Result<(u16, String)> {
        let (body, is_push) = (payload.to_string(), payload.get("after").is_some());
        let event = format!("X-GitHub-Event: {}", if is_push { "push" } else { "pull_request" });
        self.send(stream, &[&event, &signature(SECRET, &body)], &body)
    }

    fn send(&self, mut stream: TcpStream, headers: &[&str], body: &str) -> io::Result<(u16, String)> {
        let length = format!("Content-Length: {}", body.len());
        let has_length = headers.iter().any(|it| it.starts_with("Content-Length"));
        let head = headers.iter().copied().chain((!has_length).then_some(&*length)).collect::<Vec<_>>();
        let request = format!("POST /{} HTTP/1.1\r\nHost: hooks\r\nConnection: close\r\n", self.path);
        write!(stream, "{request}{}\r\n\r\n{body}", head.join("\r\n"))?;
        let answer = io::read_to_string(stream)?;
        let (_, text) = answer.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok((answer[9..12].parse().unwrap(), text.trim().into()))
    }

    #[track_caller]
    pub(crate) fn accepts(&self, payload: &Value) {
        assert_eq!(self.github(payload), (202, "accepted".into()));
    }

    #[track_caller]
    pub(crate) fn ignores(&self, payload: &Value, why: &str) {
        let (status, text) = self.github(payload);
        assert!(status == 200 && text.contains(why), "{status} {text}");
    }
}
