use agentflow_crds::Reason;
use agentflow_crds::flow::{Root, Tool};
use agentflow_link::fleet::{Answer, FileFact, Mail, Member, Question, Request};
use agentflow_link::{Reply, ToWorker};
use agentflow_rehearsal::Message;
use serde_json::{Value, json};

use super::{Hub, calling, connect, member};

fn result(text: &str) -> Answer {
    Answer::Result { text: text.into(), failed: false }
}

fn look(path: &str, store: bool) -> Answer {
    Answer::Look(vec![Question { path: path.into(), store, ..Question::default() }])
}

fn last_blocks(request: &Value) -> &Value {
    &request["messages"].as_array().unwrap().last().unwrap()["content"]
}

impl Hub {
    /// Answers a call that has been asked to look at `path`.
    async fn fact(&mut self, path: &str) -> FileFact {
        let (Request::Tool { facts, .. }, _) = self.answer(result("marked")).await else { panic!("no call") };
        facts[path].clone().unwrap()
    }
}

#[tokio::test]
async fn a_call_outlasts_its_connection_and_brings_the_facts_that_are_asked_for() {
    let (mut hub, text) = (Hub::start(), "line\n".repeat(100_000));
    hub.write("big", &text);
    hub.launch(Member { core_tools: Some([Tool::Grep].into()), ..member() }, "TASK").await;
    let request = hub.reply(calling("assets.mark", json!({"facts": "mine"}))).await;
    let names: Vec<_> = request["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["grep", "assets_mark"]);
    assert!(request["system"].to_string().contains("ORDERS"));

    let (first, _) = hub.ask().await;
    hub.link = connect(&hub.lines);
    assert_eq!(hub.ask().await.0, first);
    hub.send(ToWorker::Answer(first.number, look("./big", true)), vec![]).await;
    hub.answer(Answer::Done).await;
    hub.answer(Answer::Result { text: "the start is missing".into(), failed: true }).await;
    let (head, tail) = (hub.answer(Answer::Done).await, hub.answer(Answer::Done).await);
    let fact = hub.fact("./big").await;
    let offset = head.1.len() as u64;
    assert_eq!(tail.0, Request::Upload { sha256: fact.sha256.unwrap(), offset, last: true });
    assert!([head.1, tail.1].concat() == text.as_bytes());
    assert_eq!((&*fact.path, fact.lines, fact.first_unread), ("big", 100_000, Some(1)));

    assert_eq!(last_blocks(&hub.reply(calling("older", json!({}))).await)[0]["content"], "marked");
    hub.answer(Answer::Result { text: "no".into(), failed: true }).await;
    assert_eq!(last_blocks(&hub.reply(Message::saying("done")).await)[0]["is_error"], true);
    assert_eq!(hub.finished().await.1, "done");
}

#[tokio::test]
async fn a_lead_keeps_its_conversation_its_mail_and_what_it_read_from_round_to_round() {
    let mut hub = Hub::start();
    hub.write("a", "one\ntwo\n");
    let lead = Member { is_lead: true, has_mail: true, max_turns: Some(1), ..member() };
    let mail = |messages: Option<&str>| {
        Answer::Mail(Mail { messages: messages.map(Into::into), standing: Some("STANDS".into()), through: 7 })
    };
    hub.launch(lead.clone(), "MISSION").await;
    assert_eq!(hub.answer(mail(Some("LETTER"))).await.0, Request::Mail(0));
    let first = hub.reply(calling("read_file", json!({"path": "a"}))).await;
    let told = json!({"type": "text", "text": "MISSION\n\nLETTER", "cache_control": {"type": "ephemeral"}});
    assert_eq!(*last_blocks(&first), json!([told, {"type": "text", "text": "STANDS"}]));
    assert_eq!(hub.answer(Answer::Done).await.0, Request::Seen(7));
    assert_eq!(hub.answer(mail(None)).await.0, Request::Mail(7));
    let (outcome, answer) = hub.finished().await;
    assert_eq!((outcome.failure.unwrap().reason, &*answer), (Reason::TurnLimit, "using read_file"));

    hub.launch(Member { max_turns: None, ..lead }, "DIGEST").await;
    assert_eq!(hub.answer(mail(None)).await.0, Request::Mail(7));
    let second = hub.reply(calling("assets_mark", json!({}))).await;
    assert_eq!(second["messages"][0]["content"], json!([told]));
    let blocks = last_blocks(&second);
    assert_eq!(
        [&blocks[0]["content"], &blocks[1]["text"], &blocks[2]["text"]],
        ["1\tone\n2\ttwo\n", "DIGEST", "STANDS"]
    );
    hub.answer(look("a", false)).await;
    assert_eq!(hub.fact("a").await.first_unread, None);
}

#[tokio::test]
async fn an_interrupt_abandons_a_model_call_but_waits_for_a_tool() {
    let mut hub = Hub::start();
    let lead = Member { is_lead: true, ..member() };
    hub.launch(lead.clone(), "ONE").await;
    hub.model_call().await;
    hub.send(ToWorker::Interrupt(hub.id.clone()), vec![]).await;
    assert_eq!(hub.finished().await.0.failure.unwrap().reason, Reason::Interrupted);

    hub.launch(lead, "TWO").await;
    hub.reply(calling("assets_mark", json!({}))).await;
    let (ask, _) = hub.ask().await;
    hub.send(ToWorker::Interrupt(hub.id.clone()), vec![]).await;
    hub.send(ToWorker::Answer(ask.number, look("a", false)), vec![]).await;
    hub.answer(result("all of it")).await;
    assert_eq!(hub.finished().await.0.failure.unwrap().reason, Reason::Interrupted);
    assert!(String::from_utf8_lossy(&hub.streams[0]).contains("all of it"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn commands_reach_only_the_roots_of_the_working_directory() {
    let mut hub = Hub::start();
    let (inside, outside) = (hub.write("src/a", "inside\n"), hub.write("b", "outside\n"));
    let roots = vec![Root { path: Some("src".into()), ..Root::default() }];
    hub.launch(Member { roots, ..member() }, "TASK").await;
    let command =
        "cat src/a b; echo more | tee -a b src/c new >/dev/null; mktemp >/dev/null && echo has a tmp";
    hub.reply(calling("bash", json!({"command": command}))).await;
    let output = last_blocks(&hub.reply(calling("assets_mark", json!({}))).await).to_string();
    assert!(
        output.contains("inside") && !output.contains("outside") && output.contains("has a tmp"),
        "{output}"
    );
    assert!(inside.with_file_name("c").exists() && !outside.with_file_name("new").exists());
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "outside\n");
    hub.answer(look("src/a", false)).await;
    assert_eq!(hub.fact("src/a").await.first_unread, None);
}

#[tokio::test]
async fn a_call_that_fails_or_breaks_off_is_no_turn() {
    let mut hub = Hub::start();
    hub.launch(Member { max_turns: Some(1), ..member() }, "TASK").await;
    for (status, end) in [(500, Reply::End), (200, Reply::Cut)] {
        let (number, _) = hub.model_call().await;
        hub.send(ToWorker::Reply(number, Reply::Head(status, vec![])), vec![]).await;
        hub.send(ToWorker::Reply(number, end), vec![]).await;
    }
    hub.reply(Message::saying("done")).await;
    assert_eq!(hub.finished().await.0.failure, None);
}
