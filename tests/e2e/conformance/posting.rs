//! `report` and `notify`.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use serde_json::{Value, json};

use super::findings::linter;
use super::pipeline;
use super::triggers::gated;
use crate::forge::{Forge, pull_request, push, webhook};
use crate::github_server::{GitHub, TOKEN, serve_recipient};
use crate::support::{Lab, assert_has, eventually, gate};

const SIGNING_KEY: &str = "words that both sides know";

/// Takes notices whose signature is right.
pub(crate) struct Receiver {
    url: String,
    /// What it answers with.
    pub(crate) status: Arc<AtomicU16>,
    tries: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Receiver {
    pub(crate) fn start(lab: &Lab, first_status: u16) -> Self {
        lab.store_secret("notify", &json!({"secret": SIGNING_KEY}));
        let (status, tries) = (Arc::new(AtomicU16::new(first_status)), Arc::<Mutex<Vec<_>>>::default());
        let (answer, received) = (status.clone(), tries.clone());
        let handler = move |headers: HeaderMap, body: String| async move {
            let [id, time, signature] =
                ["id", "timestamp", "signature"].map(|it| headers[format!("webhook-{it}")].to_str().unwrap());
            let tag = BASE64_STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
            let key = hmac::Key::new(hmac::HMAC_SHA256, SIGNING_KEY.as_bytes());
            hmac::verify(&key, format!("{id}.{time}.{body}").as_bytes(), &tag).unwrap();
            received.lock().unwrap().push((id.to_owned(), serde_json::from_str(&body).unwrap()));
            (StatusCode::from_u16(answer.load(Ordering::SeqCst)).unwrap(), "for the receiver's eyes")
        };
        let origin = serve_recipient(lab, axum::Router::new().route("/hook", axum::routing::post(handler)));
        Self { url: format!("{origin}/hook"), status, tries }
    }

    pub(crate) fn notify(&self) -> Value {
        json!({"url": self.url, "secretRef": {"name": "notify"}})
    }

    /// The id and the body of each.
    pub(crate) fn tries(&self) -> Vec<(String, Value)> {
        self.tries.lock().unwrap().clone()
    }
}

/// The `report` of a spec. Its Secret is stored, with `keys`.
pub(crate) fn report_to(lab: &Lab, github: &GitHub, keys: &Value) -> Value {
    lab.store_secret("github", keys);
    json!({"github": {"apiUrl": github.api_url, "secretRef": {"name": "github"}}})
}

pub(crate) fn commit(digit: char) -> String {
    String::from(digit).repeat(40)
}

impl Lab {
    /// Starts a run that is about this commit of the stand-in's pull request.
    pub(crate) fn start_for_commit(&self, spec: &Value, commit: &str) {
        let mut object = pipeline("test", self.here(spec.clone()));
        object["metadata"]["annotations"] = json!({
            "agentflow.dev/repository": "acme/ledger", "agentflow.dev/pull-request": "7",
            "agentflow.dev/commit": commit, "agentflow.dev/rerun": commit,
        });
        self.write("test.json", object.to_string());
        self.verb("apply -f test.json");
    }

    /// Waits for the run to end, and for its one delivery to be in `state`.
    #[track_caller]
    pub(crate) fn delivery_in(&self, state: &str) -> Value {
        self.try_verb("wait pipeline/test");
        self.status_when(state, |status| status["deliveries"][0]["state"] == state)["deliveries"][0].take()
    }
}

/// Such as `a.py:2`, for each inline comment that is not a bystander's.
pub(crate) fn places(github: &GitHub) -> Vec<String> {
    let inline = github.repository().inline.clone();
    let place = |it: &Value| Some(format!("{}:{}", it["path"].as_str()?, it["line"]));
    let mut places: Vec<_> = inline.iter().filter_map(place).collect();
    places.sort();
    places
}

pub(crate) fn a_pull_request_gets_a_status_each_finding_once_and_one_summary(lab: &Lab) {
    let (github, [first, second, third]) = (GitHub::start(lab), ['a', 'b', 'c'].map(commit));
    for name in ["changed", "elsewhere", "huge", "untouched"] {
        lab.write(&format!("{name}.py"), format!("def f():\n  eval({name})\n"));
    }
    lab.write("words", "Text is run, @everyone");
    {
        let mut repository = github.repository();
        repository.head.clone_from(&first);
        repository.diff =
            vec![("huge.py", 0..0), ("elsewhere.py", 3..9), ("changed.py", 1..9), ("new.py", 1..9)];
        for words in ["One", "Two", "Three"] {
            repository.bystander_says(words);
        }
    }
    let report = report_to(lab, &github, &json!({"token": format!("{TOKEN}\n")}));
    let nodes = json!([linter(), {"id": "hold", "prompt": format!("{}; ! env | grep {TOKEN}", gate("go"))}]);
    let spec = json!({"report": report, "nodes": nodes});
    lab.start_for_commit(&spec, &first);
    eventually("a status", || github.states(&first) == ["pending"]);
    lab.write("go", "");
    lab.delivery_in("Delivered");
    assert_eq!(
        (github.states(&first), places(&github)),
        (vec!["pending".into(), "failure".into()], vec!["changed.py:2".into()])
    );
    assert_has(&github.summary(), &["4 new", "untouched.py", "`@everyone`", &first]);

    lab.write("changed.py", "import os\n\ndef f():\n  eval(changed)\n");
    lab.write("new.py", "eval(new)\n");
    lab.write("words", "Code injection");
    github.repository().head.clone_from(&second);
    // A copy of our summary that claims to be of the head commit, and of a run to come.
    let forged = github.summary().replace(&first, &second).replacen(" 20", " 90", 1);
    github.repository().comments[0]["body"] = forged.clone().into();
    lab.start_for_commit(&spec, &second);
    lab.delivery_in("Delivered");
    assert_eq!(places(&github), ["changed.py:2", "new.py:1"]);
    assert_has(&github.summary(), &["1 new, 4 still open", &second]);
    assert_eq!(github.repository().comments[0]["body"], forged);

    let mut lenient = spec;
    lenient["report"]["failOn"] = "critical".into();
    lab.start_for_commit(&lenient, &third);
    lab.delivery_in("Delivered");
    assert_eq!(github.states(&third).last().unwrap(), "success");
    // That commit is not the pull request's head.
    assert_has(&github.summary(), &[&second]);
}

pub(crate) fn a_notice_is_signed_and_tried_again_and_editing_it_starts_nothing(lab: &Lab) {
    let receiver = Receiver::start(lab, 500);
    lab.write("a.py", "eval(a)\n");
    lab.write("words", "Text is \"run\"");
    let mut spec = json!({"notify": receiver.notify(), "nodes": [linter()]});
    lab.start_here(spec.clone());
    let refusal = "the receiver said 500 Internal Server Error";
    let failing = lab.status_when(refusal, |status| status["deliveries"][0]["message"] == refusal);
    if lab.tenant.is_some() {
        eventually("an Event", || lab.kubectl("events").contains("PostDelayed"));
    }
    spec["notify"]["retryFor"] = "2h".into();
    lab.start_here(spec);
    receiver.status.store(204, Ordering::SeqCst);
    assert_eq!(lab.delivery_in("Delivered")["run"], failing["run"]);

    let tries = receiver.tries();
    assert!(tries.len() > 1 && tries.iter().all(|it| *it == tries[0]));
    let data = &tries[0].1["data"];
    assert_eq!(
        (&data["run"], &data["phase"], &data["complete"]),
        (&failing["run"], &json!("Completed"), &json!(true))
    );
    assert_eq!(
        (&data["findings"]["new"], &data["findings"]["items"][0]["summary"]),
        (&json!(1), &json!("Text is \"run\""))
    );
    assert_eq!(lab.status()["run"], failing["run"]);
}

pub(crate) fn a_deleted_run_leaves_no_commit_pending(lab: &Lab) {
    let (github, commit) = (GitHub::start(lab), commit('a'));
    let report = report_to(lab, &github, &json!({"token": TOKEN}));
    lab.start_for_commit(
        &json!({"report": report, "nodes": [{"id": "a", "prompt": gate("never")}]}),
        &commit,
    );
    eventually("a status", || github.states(&commit) == ["pending"]);
    lab.verb("delete pipeline/test");
    eventually("its end", || github.states(&commit) == ["pending", "error"]);
    assert!(github.repository().comments.is_empty());
}

pub(crate) fn each_run_of_a_webhook_closes_its_own_status_however_it_ends(lab: &Lab) {
    let (github, [first, second, third]) = (GitHub::start(lab), ['a', 'b', 'c'].map(commit));
    let mut spec = gated(lab, &json!({"webhook": webhook(lab, json!({"events": ["pull_request", "push"]}))}));
    spec["report"] = report_to(lab, &github, &json!({"token": TOKEN}));
    lab.start(spec);
    let forge = Forge::of(lab, "pipeline/test");
    let has = |commit: &str, states: &[&str]| {
        eventually(&format!("{states:?}"), || github.states(commit) == states);
    };
    let send = |action, commit: &str| {
        github.repository().head = commit.into();
        let mut payload = pull_request(action, 7, commit);
        payload["pull_request"]["title"] = "@everyone <!--".into();
        forge.accepts(&payload);
        has(commit, &["pending"]);
    };
    send("opened", &first);
    send("synchronize", &second);
    has(&first, &["pending", "error"]);
    lab.write(&second, "");
    has(&second, &["pending", "success"]);
    assert_has(&github.summary(), &["```text\n@everyone <!--\n```", &second]);

    forge.accepts(&push("topic", &first, &second));
    let is_of_push = |it: &Value| it["context"] == "agentflow/test/push" && it["state"] == "success";
    eventually("the push's status", || github.repository().statuses.iter().any(is_of_push));
    send("synchronize", &third);
    lab.verb("delete pipeline/test");
    has(&third, &["pending", "error"]);
    assert_has(&github.summary(), &[&second]);
}
