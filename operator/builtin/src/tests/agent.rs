//! The loop, against models that behave and models that do not.

use std::sync::Arc;

use agentflow_crds::{Dialect, Usage};
use agentflow_rehearsal::{Message, Stop, error, turns_taken};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Barrier;

use super::{DIALECTS, Parts, Run, Site, assert_has, calling, settings};
use crate::tools::{Arguments, Outcome, Spec, Tool, Toolbox};
use crate::{History, Settings, prompt};

const CHAT: Dialect = Dialect::Chat;

/// Writes a file and edits it, reads it, and answers.
fn worker(dialect: Dialect) -> impl Fn(usize, &Value) -> Parts + Sync {
    move |_, request| {
        let message = match turns_taken(dialect, request) {
            0 => calling(&[
                ("write_file", json!({"path": "a", "content": "one"})),
                ("edit_file", json!({"path": "a", "old_string": "one", "new_string": "twö"})),
            ]),
            1 => calling(&[("read_file", json!({"path": "a"})), ("fly", json!({}))]),
            _ => Message::saying("done"),
        };
        message.respond(dialect, request)
    }
}

#[tokio::test]
async fn tools_run_in_order_and_their_results_go_back_in_every_dialect() {
    for dialect in DIALECTS {
        let site = Site::new();
        let run = Run::of(&settings(dialect), &site.tools, None, worker(dialect)).await;
        assert_eq!((run.end(), run.requests.len(), site.read("a")), (Ok("done".into()), 3, "twö".into()));
        assert_has(&run.requests[2].to_string(), r"1\ttwö");
        assert_has(&run.requests[2].to_string(), "there is no tool `fly`; you have read_file, grep");
    }
}

struct Meeting(Spec, Arc<Barrier>);

impl Tool for Meeting {
    fn spec(&self) -> &Spec {
        &self.0
    }

    fn call(&self, _: Arguments, _: usize) -> BoxFuture<'_, Outcome> {
        self.1.wait().map(|_| Ok("met".into())).boxed()
    }
}

#[tokio::test(start_paused = true)]
async fn only_calls_that_read_run_together() {
    for only_reads in [true, false] {
        let spec = Spec { name: "meet".into(), description: String::new(), schema: json!({}), only_reads };
        let (mut tools, settings) = (Toolbox::default(), settings(CHAT));
        tools.add([Box::new(Meeting(spec, Barrier::new(2).into())) as _]).unwrap();
        let messages = [calling(&[("meet", json!({})), ("meet", json!({}))]), Message::saying("done")];
        let run = Run::of(&settings, &tools, None, |count, request| messages[count].respond(CHAT, request));
        assert_eq!(tokio::time::timeout(std::time::Duration::from_secs(1), run).await.is_ok(), only_reads);
    }
}

#[tokio::test]
async fn a_journal_cut_anywhere_continues_without_repeating_a_call() {
    for dialect in DIALECTS {
        let settings = settings(dialect);
        let whole = Run::of(&settings, &Site::new().tools, None, worker(dialect)).await.journal;
        for cut in whole.match_indices('\n').flat_map(|(end, _)| [end, end + 1]) {
            let (site, kept) = (Site::new(), &whole[..cut]);
            let count = |text| {
                kept.split_inclusive('\n').filter(|it| it.starts_with(text) && it.ends_with('\n')).count()
            };
            let (replies, results) = (count(r#"{"type":"reply""#), count(r#"{"type":"result""#));
            let run = Run::of(&settings, &site.tools, Some(kept), worker(dialect)).await;
            assert_eq!((run.end(), run.requests.len()), (Ok("done".into()), 3 - replies));
            assert_eq!(site.path("a").exists(), replies == 0);
            assert_eq!(run.events("earlier").len(), replies + results);
            assert_eq!(run.journal.matches("result is unknown").count(), replies.min(2) * 2 - results);
            assert!(run.requests.iter().all(|request| request.to_string().contains("has been restarted")));

            let again = Run::of(&settings, &site.tools, Some(&run.journal), worker(dialect)).await;
            assert_eq!((again.end(), again.requests.len()), (Ok("done".into()), 0));
        }
    }
}

#[tokio::test]
async fn after_a_refusal_by_the_budget_the_same_call_is_made() {
    let (site, settings) = (Site::new(), settings(CHAT));
    let stopped = Run::of(&settings, &site.tools, None, |count, request| match count {
        0 => worker(CHAT)(count, request),
        _ => error(StatusCode::TOO_MANY_REQUESTS, "insufficient_quota"),
    });
    let stopped = stopped.await;
    let continued = Run::of(&settings, &site.tools, Some(&stopped.journal), worker(CHAT)).await;
    assert_eq!(stopped.requests[1..], continued.requests[..1]);
}

#[test]
fn damage_within_a_journal_is_an_error() {
    let error =
        History::read(&b"{\"type\":\"note\",\"text\":\"\"}\n{\"type\":\"reply\"}\n"[..], |_, _, _| {})
            .unwrap_err();
    assert_has(&error.to_string(), "line 2 is damaged");
}

#[tokio::test]
async fn a_reply_that_is_cut_off_refused_or_empty_is_no_answer() {
    let write = calling(&[("write_file", json!({"path": "a", "content": "half"}))]);
    let cases = [
        (Message { stop: Stop::Length, ..Message::saying("half") }, "cut off by the output limit", 3),
        (Message { stop: Stop::Length, ..write }, "cut off by the output limit", 3),
        (Message { stop: Stop::Refusal, ..Message::saying("no") }, "the model refused: no", 1),
        (Message::saying(" \n"), "was empty", 3),
    ];
    for (dialect, (message, cause, calls)) in
        DIALECTS.into_iter().flat_map(|it| cases.iter().map(move |case| (it, case)))
    {
        let site = Site::new();
        let run =
            Run::of(&settings(dialect), &site.tools, None, |_, request| message.respond(dialect, request))
                .await;
        assert_has(&run.end().unwrap_err(), cause);
        assert_eq!((run.requests.len(), site.path("a").exists()), (*calls, false));
    }
}

#[tokio::test]
async fn a_continued_agent_is_not_told_to_be_brief_for_an_earlier_limit() {
    let (site, settings) = (Site::new(), settings(CHAT));
    let half = Message { stop: Stop::Length, ..Message::saying("half") };
    let cut = Run::of(&settings, &site.tools, None, |_, request| half.respond(CHAT, request)).await;
    let asks_for_less = |request: &Value| request.to_string().contains("more briefly");
    assert!(asks_for_less(&cut.requests[1]));
    let noted = cut.journal.find("more briefly").unwrap();
    let kept = &cut.journal[..=noted + cut.journal[noted..].find('\n').unwrap()];
    let whole = Message::saying("whole");
    let continued =
        Run::of(&settings, &site.tools, Some(kept), |_, request| whole.respond(CHAT, request)).await;
    assert!(!asks_for_less(&continued.requests[0]));
}

/// Reads a big file `reads` times in each turn until it has seen `summaries`, and takes `bytes` in a request.
fn reader(bytes: usize, reads: usize, summaries: usize) -> impl Fn(usize, &Value) -> Parts + Sync {
    let written = std::sync::atomic::AtomicUsize::new(0);
    move |_, request| {
        let (size, order) = (request["messages"].to_string().len(), std::sync::atomic::Ordering::Relaxed);
        let message = if size > bytes {
            return error(StatusCode::BAD_REQUEST, "prompt is too long");
        } else if request["messages"][0]["content"] == prompt::SUMMARISER {
            Message::saying(format!("SUMMARY {}", written.fetch_add(1, order) + 1))
        } else if written.load(order) < summaries {
            calling(&vec![("read_file", json!({"path": "big"})); reads])
        } else {
            Message::saying("done")
        };
        Message { usage: Usage { input: size as u64 / 3, ..Usage::default() }, ..message }
            .respond(CHAT, request)
    }
}

#[tokio::test]
async fn a_full_context_is_summed_up_whether_or_not_its_size_is_known() {
    const BYTES: usize = 150_000;
    for context_window in [Some(50_000), None] {
        let (site, settings) = (Site::new(), Settings { context_window, ..settings(CHAT) });
        site.write("big", format!("{}\n", "x".repeat(99)).repeat(1000));
        let run = Run::of(&settings, &site.tools, None, reader(BYTES, 1, 2)).await;
        assert_eq!((run.end(), run.events("summary").len()), (Ok("done".into()), 2));
        let overflowed = run.requests.iter().any(|request| request["messages"].to_string().len() > BYTES);
        assert_eq!(overflowed, context_window.is_none());
        let last = run.requests.last().unwrap()["messages"].as_array().unwrap();
        assert_eq!(
            last[1..],
            [
                json!({"role": "user", "content": format!("TASK\n\n{}", prompt::after_compaction("SUMMARY 2"))})
            ]
        );

        let resumed = Run::of(&settings, &site.tools, Some(&run.journal), reader(BYTES, 1, 0)).await;
        assert_eq!(resumed.events("earlier").len(), 2);
    }
}

#[tokio::test]
async fn a_context_that_can_never_suffice_ends_the_run() {
    let site = Site::new();
    site.write("big", "a line\n".repeat(10_000));
    for (bytes, cause) in [(10, "the prompt is too long for the model"), (4000, "a single step fills it")] {
        let run = Run::of(&settings(CHAT), &site.tools, None, reader(bytes, 10, usize::MAX)).await;
        assert_has(&run.end().unwrap_err(), cause);
    }
}
