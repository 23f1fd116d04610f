//! What arrives in parts: the link's frames, providers' replies and agents' events. And webhooks.

use std::fmt::Debug;
use std::io::{self, BufReader};

use agentflow_agents::{Remains, report, trace};
use agentflow_crds::{Agent, Dialect};
use agentflow_gateway::Meter;
use agentflow_link::{Frame, ToHub, ToWorker, split};
use agentflow_triggers::Notice;
use axum::http::{HeaderMap, HeaderName};
use futures::{FutureExt, SinkExt, StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio_util::io::StreamReader;

use super::{Verdict, fuzz, same, seeds};
use crate::forge;

const FRAME_LIMIT: usize = 4096;

/// A size of parts that differs from one input to the next.
fn part_size(input: &[u8]) -> usize {
    input.len() % 23 + 1
}

/// The frames up to the first error, and that.
fn receive<M: DeserializeOwned>(wire: &[u8], part: usize) -> (Vec<Frame<M>>, Option<String>) {
    let parts: Vec<_> = wire.chunks(part).map(|it| io::Result::Ok(io::Cursor::new(it.to_vec()))).collect();
    let line = tokio::io::join(StreamReader::new(stream::iter(parts)), tokio::io::sink());
    let (mut reader, mut frames) = (split::<M, ()>(line, FRAME_LIMIT).0, Vec::new());
    loop {
        match reader.next().now_or_never().unwrap() {
            Some(Ok(frame)) => frames.push(frame),
            end => return (frames, end.and_then(Result::err).map(|it| it.to_string())),
        }
    }
}

/// A line is a message, and perhaps a tab and a body. After `!` it is sent as it is.
fn frames<M: Serialize + DeserializeOwned + Clone + PartialEq + Debug>(input: &[u8]) -> Verdict {
    let frame = |line: &[u8]| {
        let (message, body) = line.split_at(line.iter().position(|it| *it == b'\t').unwrap_or(line.len()));
        let lengths = [message, body].map(|part| u32::try_from(part.len()).unwrap().to_be_bytes());
        line.strip_prefix(b"!").map_or_else(|| [lengths.as_flattened(), line].concat(), Vec::from)
    };
    let wire: Vec<_> = input.split(|it| *it == b'\n').flat_map(frame).collect();
    let whole = receive::<M>(&wire, usize::MAX);
    same("parts are read differently", &whole, &receive(&wire, part_size(input)))?;
    let (near, far) = tokio::io::duplex(1 << 20);
    let (mut writer, mut reader) = (split::<(), M>(near, usize::MAX).1, split::<M, ()>(far, usize::MAX).0);
    for frame in &whole.0 {
        writer.send(frame.clone()).now_or_never().unwrap().unwrap();
        let passed = reader.next().now_or_never().flatten().unwrap().unwrap();
        same("a frame changes when it is passed on", frame, &passed)?;
    }
    Ok(whole.1.unwrap_or_default())
}

#[test]
fn frames_to_the_hub_are_the_same_in_any_parts_and_when_passed_on() {
    fuzz(seeds(include_str!("seeds/to-hub.txt")), 1000, frames::<ToHub>);
}

#[test]
fn frames_to_a_worker_are_the_same_in_any_parts_and_when_passed_on() {
    fuzz(seeds(include_str!("seeds/to-worker.txt")), 1000, frames::<ToWorker>);
}

fn metered(input: &[u8]) -> Verdict {
    let mut outcome = Vec::new();
    for dialect in [Dialect::Chat, Dialect::Responses, Dialect::Messages] {
        let read = |hides_usage, part| {
            let mut meter = Meter::new(dialect, !input.starts_with(b"{"), hides_usage);
            let mut shown: Vec<_> = input.chunks(part).flat_map(|it| meter.feed(it)).collect();
            shown.extend(meter.end());
            (shown, (meter.usage(), meter.is_cut_short(), meter.lone_error().is_some()))
        };
        let ((shown, metered), hidden) = (read(false, usize::MAX), read(true, usize::MAX));
        same("the reply is changed", &shown.as_slice(), &input)?;
        same("hiding the usage changes it", &metered, &hidden.1)?;
        same("parts are read differently", &hidden, &read(true, part_size(input)))?;
        outcome.push((metered.0.map(|usage| usage.total() > 1000), metered.1, metered.2));
    }
    Ok(format!("{outcome:?}"))
}

#[test]
fn a_reply_passes_whole_and_has_one_usage_in_any_parts() {
    fuzz(seeds(include_str!("seeds/replies.txt")), 500, metered);
}

fn events(input: &[u8]) -> Verdict {
    let lines = || input.split(|it| *it == b'\n');
    let noisy: Vec<_> = lines().flat_map(|line| [line, b"\r\nA banner \xff\n"].concat()).collect();
    let mut outcome = Vec::new();
    for agent in [Agent::Builtin, Agent::Codex, Agent::Claude, Agent::Pi, Agent::Kimi] {
        let whole = report(agent, input, Remains::default()).unwrap();
        let in_parts =
            report(agent, BufReader::with_capacity(part_size(input), &noisy[..]), Remains::default());
        same("parts and other lines change the report", &whole, &in_parts.unwrap())?;
        let is_traced = lines().flat_map(|line| trace(agent, line)).count() > 1;
        outcome.push((whole.error.is_some(), whole.usage.is_some(), is_traced));
    }
    Ok(format!("{outcome:?}"))
}

#[test]
fn an_agents_report_rests_on_its_events_alone() {
    fuzz(seeds(include_str!("seeds/events.txt")), 500, events);
}

/// What a webhook says, with `event` as a header and a signature of `signed`.
fn notice(event: &str, signed: &str, body: &str) -> Result<String, String> {
    let signature = forge::signature(forge::SECRET, signed);
    let pairs = [event, &signature].into_iter().filter_map(|line| line.split_once(": "));
    let headers: HeaderMap =
        pairs.filter_map(|(name, it)| name.parse::<HeaderName>().ok().zip(it.parse().ok())).collect();
    let mut notice = Notice::read(&headers, body.as_bytes(), forge::SECRET.as_bytes()).map_err(|it| it.1)?;
    notice.digest = 0;
    Ok(format!("{notice:?}"))
}

/// The first line is the header that names the event.
fn webhook(input: &[u8]) -> Verdict {
    let Some((event, body)) = str::from_utf8(input).ok().and_then(|it| it.split_once('\n')) else {
        return Ok("no text".into());
    };
    let form =
        format!("payload={}", body.bytes().map(|it| format!("%{it:02x}")).collect::<Vec<_>>().concat());
    let read = notice(event, body, body);
    same("a form is read differently", &read, &notice(event, &form, &form))?;
    same("another body's signature passes", &notice(event, body, &form).is_ok(), &false)?;
    same(
        "git could take a base for an option",
        &read.iter().any(|it| it.contains("base: Some(\"-")),
        &false,
    )?;
    Ok(read.err().unwrap_or_default())
}

#[test]
fn a_webhook_is_the_same_as_a_form_and_needs_its_signature() {
    let (one, other) = (forge::commit(1), forge::commit(2));
    let request = json!({"project": {"path_with_namespace": "a/b"}, "object_attributes": {
        "action": "update", "oldrev": one, "iid": 7, "title": "A-b", "source_branch": "topic",
        "target_branch": "main", "last_commit": {"id": other}, "source_project_id": 1, "target_project_id": 1,
        "updated_at": "2026-05-01 10:00:00 UTC",
    }});
    let seeds = [
        format!("X-GitHub-Event: push\n{}", forge::push("main", &one, &other)),
        format!("X-GitHub-Event: pull_request\n{}", forge::pull_request("opened", 7, &one)),
        format!("X-Gitlab-Event: Merge Request Hook\n{request}"),
    ];
    for seed in &seeds {
        assert_eq!(webhook(seed.as_bytes()), Ok(String::new()), "{seed}");
    }
    fuzz(seeds.map(Vec::from).into(), 300, webhook);
}
