//! The console's API, over HTTP and MCP. Its pages are tested in `browser`.

mod clients;
mod fleets;
mod guards;
mod pipelines;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Feed, Lab, eventually};

/// A console at work, until it is dropped.
pub(crate) struct Console {
    address: String,
    token: String,
    _process: Feed,
}

/// An answer whose body is still to be read.
pub(crate) struct Answer {
    pub(crate) status: u16,
    /// In lower case.
    head: String,
    body: BufReader<TcpStream>,
}

impl Lab {
    /// `flags` begins with a space, unless it is empty.
    pub(crate) fn console(&self, flags: &str) -> Console {
        Console::of(self.verb_command(&format!("console --listen 127.0.0.1:0{flags}")), None)
    }
}

impl Console {
    fn of(mut command: Command, token: Option<&str>) -> Self {
        command.stderr(Stdio::null());
        let mut process = Feed::of(command);
        let line = process.next().unwrap();
        let (address, fragment) = line.strip_prefix("http://").unwrap().split_once('/').unwrap();
        assert_eq!(fragment.is_empty(), token.is_some(), "{line}");
        let token = token.or(fragment.strip_prefix("#token=")).unwrap().into();
        Self { address: address.into(), token, _process: process }
    }

    /// `line` has the method and the path. HTTP/1.0 has no chunks, so a body is all that follows the head.
    fn raw(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let headers = headers.join("\r\n");
        let request = format!("{line} HTTP/1.0\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        let (mut head, mut body) = (String::new(), BufReader::new(stream));
        while !head.ends_with("\r\n\r\n") {
            assert!(body.read_line(&mut head).unwrap() > 0, "{head}");
        }
        Answer { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body }
    }

    fn request(&self, method: &str, path: &str, body: &str) -> Answer {
        let (host, token) =
            (format!("host: {}", self.address), format!("authorization: Bearer {}", self.token));
        let line = format!("{method} /api/v1/{}", path.replace('#', "%23").replace('…', "%E2%80%A6"));
        self.raw(&line, &[&host, &token, "content-type: application/json"], body)
    }

    pub(crate) fn try_get(&self, path: &str) -> Answer {
        self.request("GET", path, "")
    }

    pub(crate) fn try_post(&self, path: &str, body: &Value) -> Answer {
        self.request("POST", path, &body.to_string())
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.try_get(path).expect(200)
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: &Value) -> Value {
        self.try_post(path, body).expect(200)
    }

    #[track_caller]
    pub(crate) fn apply(&self, manifest: &Value) -> Value {
        self.post("definitions", &json!({"text": manifest.to_string()}))
    }

    /// The first good answer that passes `test`.
    #[track_caller]
    pub(crate) fn get_when(&self, path: &str, test: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        eventually(path, || {
            found =
                Some(self.try_get(path)).filter(|it| it.status == 200).map(|it| it.expect(200)).filter(&test);
            found.is_some()
        });
        found.unwrap()
    }

    /// The status of an object whose run has ended.
    #[track_caller]
    pub(crate) fn ended(&self, object: &str) -> Value {
        let mut waited = self.get(&format!("{object}/wait?seconds=200"));
        assert_eq!(waited["happened"], "ended", "{waited}");
        waited["status"].take()
    }
}

impl Answer {
    fn bytes(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.body.read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[track_caller]
    pub(crate) fn expect(self, status: u16) -> Value {
        let (actual, text) = (self.status, String::from_utf8(self.bytes()).unwrap());
        assert_eq!(actual, status, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    #[track_caller]
    pub(crate) fn refuses(self, status: u16, cause: &str) {
        crate::support::assert_has(self.expect(status)["error"].as_str().unwrap(), &[cause]);
    }

    /// The name and the data of each event of a stream.
    pub(crate) fn events(self) -> impl Iterator<Item = (String, Value)> {
        assert_eq!(self.status, 200);
        let mut name = String::new();
        self.body.lines().map_while(Result::ok).filter_map(move |line| {
            line.strip_prefix("event: ").unwrap_or(&name.clone()).clone_into(&mut name);
            Some((name.clone(), serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
        })
    }
}

/// One field of each item of a list.
pub(crate) fn column(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
fn card<'a>(scene: &'a Value, id: &str) -> &'a Value {
    let found = scene["cards"].as_array().unwrap().iter().find(|card| card["id"] == id);
    found.unwrap_or_else(|| panic!("there is no card {id}: {scene}"))
}
