//! `report` and `notify` from a CI job, and when things go wrong.

use std::collections::HashSet;
use std::fs;
use std::process::{Child, Stdio};
use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::conformance::findings::linter;
use crate::conformance::pipeline;
use crate::conformance::posting::{Receiver, commit, places, report_to};
use crate::git_server::GitServer;
use crate::github_server::{GitHub, JOB_TOKEN, Mishap, TOKEN};
use crate::model_server::ModelServer;
use crate::support::{Done, Lab, assert_has, eventually, gate};

/// `agentflow run`, as a job for this commit of the stand-in's pull request calls it.
fn job(lab: &Lab, spec: Value, commit: &str) -> Child {
    lab.write("job.json", pipeline("test", spec).to_string());
    let line = format!("run job.json --repository acme/ledger --pull-request 7 --commit {commit}");
    lab.bounded(crate::support::PROGRAM, &line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn outcome(job: Child) -> Done {
    job.wait_with_output().unwrap().into()
}

fn script(text: &str) -> Value {
    json!([{"id": "a", "prompt": text}])
}

/// A pull request whose one file has a flaw.
fn flawed(lab: &Lab, commit: &str) -> GitHub {
    lab.write("a.py", "eval(a)\n");
    lab.write("words", "Text is run");
    let github = GitHub::start(lab);
    github.repository().head = commit.into();
    github.repository().diff = vec![("a.py", 1..2)];
    github
}

#[test]
fn a_job_of_an_app_waits_out_rate_limits_and_repeats_nothing_whose_answer_was_lost() {
    let (lab, commit) = (Lab::new(), commit('a'));
    let github = flawed(&lab, &commit);
    // GitHub hands its keys out in PKCS #1.
    for line in [
        "genrsa -traditional -out key.pem 2048",
        "rsa -in key.pem -RSAPublicKey_out -outform DER -out key.der",
    ] {
        Done::from(lab.bounded("openssl", line).output().unwrap()).expect(0);
    }
    github.repository().app_key = fs::read(lab.work().join("key.der")).unwrap();
    let report = report_to(&lab, &github, &json!({"appId": "42", "privateKey": lab.read("key.pem")}));
    github.repository().mishaps =
        [("reviews", Mishap::Exhausted), ("reviews", Mishap::AnswerLost), ("comments", Mishap::AnswerLost)]
            .into();
    let done = outcome(job(&lab, json!({"report": report, "nodes": [linter()]}), &commit)).expect(0);
    done.says(&["report: delivered"]);
    assert_eq!((places(&github), github.repository().too_early), (vec!["a.py:1".into()], 0));
    assert_has(&github.summary(), &["1 new"]);
    assert_eq!(github.states(&commit).iter().filter(|state| *state == "failure").count(), 1);
}

#[test]
fn an_incomplete_review_is_no_success_and_a_pause_that_github_asks_for_is_kept() {
    let (lab, commit) = (Lab::new(), commit('a'));
    let github = flawed(&lab, &commit);
    let mut report = report_to(&lab, &github, &json!({"token": JOB_TOKEN}));
    report["failOn"] = "critical".into();
    // It befalls the first status, whose place the result is likely to take meanwhile.
    github.repository().mishaps = [("aaaa", Mishap::TooFast)].into();
    let nodes = json!([linter(), {"id": "breaks", "findings": true, "prompt": "exit 3"}]);
    outcome(job(&lab, json!({"report": report, "nodes": nodes}), &commit)).expect(1);
    assert_eq!((github.states(&commit).pop().unwrap(), github.repository().too_early), ("error".into(), 0));
    assert_has(&github.summary().to_lowercase(), &["incomplete"]);
    assert_has(&github.description(), &["Incomplete review: breaks: failed (ExitCode)"]);
}

#[test]
fn a_status_says_what_was_not_reviewed() {
    let (lab, model) = (Lab::new(), ModelServer::answering("I will not."));
    let (server, github) = (GitServer::start(&lab), GitHub::start(&lab));
    lab.write("origin/a.js", "//\0");
    lab.write("origin/b.py", "pass");
    let commit = server.commit("one");
    let report = report_to(&lab, &github, &json!({"token": TOKEN}));
    for (include, description) in [
        ("*.js", "0 gone; 1 unreadable file not reviewed"),
        ("*.py", "Incomplete review: review_0: recorded nothing"),
        ("*", "Incomplete review: 2 files count, as there is no commit to compare with, and `limit` is 1"),
    ] {
        let node = json!({"id": "review", "agent": "builtin", "model": "m", "provider": {"baseUrl": model.origin},
            "findings": true, "fanout": {"changed": {"since": "last_run", "include": [include], "limit": 1}}, "prompt": "Go."});
        outcome(job(&lab, json!({"report": report, "workingDir": "origin", "nodes": [node]}), &commit));
        assert_has(&github.description(), &[description]);
    }
}

#[test]
fn a_job_that_ends_after_its_successor_overwrites_nothing() {
    let (slow, quick, commit) = (Lab::new(), Lab::new(), commit('a'));
    let github = flawed(&slow, &commit);
    let spec = |lab, text: &str| json!({"report": report_to(lab, &github, &json!({"token": JOB_TOKEN})), "nodes": script(text)});
    let earlier = job(&slow, spec(&slow, &format!("{}; exit 1", gate("go"))), &commit);
    eventually("a status", || github.states(&commit) == ["pending"]);
    outcome(job(&quick, spec(&quick, "echo 'All is well ``` @ada'"), &commit)).expect(0);
    slow.write("go", "");
    outcome(earlier).expect(1).says(&["report: delivered"]);
    assert_eq!(github.states(&commit).pop().unwrap(), "success");
    assert_has(&github.summary(), &["````text\nAll is well ``` @ada\n````"]);
}

#[test]
fn what_is_not_posted_survives_a_crash_and_pruning_and_is_posted_once() {
    let (lab, [first, second]) = (Lab::new(), ['a', 'b'].map(commit));
    let (github, receiver) = (flawed(&lab, &second), Receiver::start(&lab, 503));
    github.repository().outage_for = Some(first.clone());
    let report = report_to(&lab, &github, &json!({"token": TOKEN}));
    let spec =
        json!({"historyLimit": 1, "report": report, "notify": receiver.notify(), "nodes": script("true")});
    for commit in [&first, &second] {
        lab.start_for_commit(&spec, commit);
        lab.verb("wait pipeline/test");
    }
    eventually("the later run's report", || github.states(&second).pop().is_some_and(|it| it == "success"));
    let ids = || receiver.tries().into_iter().map(|(id, _)| id).collect::<HashSet<_>>();
    eventually("a try of each notice", || ids().len() == 2);
    lab.crash_host();
    github.repository().outage_for = None;
    receiver.status.store(200, Ordering::SeqCst);
    let all_delivered =
        |status: &Value| status["deliveries"].as_array().unwrap().iter().all(|it| it["state"] == "Delivered");
    lab.status_when("all to be posted", all_delivered);
    assert_eq!(github.states(&first), ["success"]);
    assert_has(&github.summary(), &[&second]);
    let count = receiver.tries().len();
    assert_eq!(ids().len(), 2);

    lab.change_host();
    lab.verb("rerun pipeline/test --wait");
    assert_eq!(receiver.tries().len(), count + 1);
    lab.verb("delete pipeline/test");
    assert!(!lab.stored_files().iter().any(|path| path.starts_with(lab.home().join("outbox"))));
}

#[test]
fn a_job_gives_up_on_a_refusal_or_when_its_patience_ends_and_shows_no_secret() {
    let (lab, commit) = (Lab::new(), commit('a'));
    let (github, receiver) = (flawed(&lab, &commit), Receiver::start(&lab, 500));
    let mut notify = receiver.notify();
    notify["retryFor"] = "1s".into();
    let report = report_to(&lab, &github, &json!({"token": "ghp_revoked"}));
    let done =
        outcome(job(&lab, json!({"report": report, "notify": notify, "nodes": script("true")}), &commit));
    let done = done.expect(0);
    done.says(&[
        "report: given up: GitHub said 401",
        "Bad credentials",
        "notify: given up: the receiver said 500",
    ]);
    for shown in [done.stderr, lab.verb("describe pipelines"), lab.verb("get pipelines -o json")] {
        assert_has(&shown, &["the receiver said 500"]);
        assert!(!shown.contains("ghp_revoked") && !shown.contains("eyes"), "{shown}");
    }
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let lab = Lab::new();
    let named = json!({"name": "keys"});
    let (report, notify) =
        (json!({"github": {"secretRef": named}}), json!({"url": "https://example.com", "secretRef": named}));
    let shares = json!({"envFrom": [{"secretRef": named}]});
    let git = json!({"git": {"url": "https://example.com/a/b", "secretRef": named}});
    let fanned = json!({"id": "a", "prompt": "true", "fanout": {"changed": {"since": "base"}}, "envFrom": shares["envFrom"]});
    let listed =
        json!({"schedule": "@daily", "repositories": [{"url": "https://example.com/c/d"}, git["git"]]});
    for (mut spec, field) in [
        (json!({"report": report, "nodeDefaults": shares}), "report.github.secretRef: `keys` is also named"),
        (json!({"report": report, "nodes": [fanned]}), "report.github.secretRef: `keys` is also named"),
        (json!({"notify": notify, "trigger": listed}), "notify.secretRef: `keys` is also named"),
        (json!({"notify": notify, "workspace": git}), "notify.secretRef: `keys` is also named"),
        (json!({"notify": {"url": "file:///etc/passwd", "secretRef": named}}), "notify.url"),
        (json!({"notify": {"url": "https://example.com"}}), "secretRef"),
        (json!({"report": {"github": {"secretRef": named, "apiUrl": "https://a:b@example.com"}}}), "apiUrl"),
        (json!({"report": {"github": {"secretRef": named, "context": ""}}}), "context"),
        (json!({"report": {"github": {"secretRef": named}, "retryFor": "soon"}}), "report.retryFor"),
        (json!({"report": report, "template": true}), "report: cannot be set in a workflow"),
    ] {
        spec.as_object_mut().unwrap().entry("nodes").or_insert(script("true"));
        lab.write("x.json", pipeline("test", spec).to_string());
        lab.exec("validate x.json").expect(2).says(&[field]);
    }
    let mut agent = shares;
    agent["name"] = "helper".into();
    agent["prompt"] = "Help.".into();
    let spec = json!({"scope": {"authorized": true}, "budget": {"usd": 1}, "agentDefaults": {"model": "claude-sonnet-4-6"},
                      "agents": [agent], "report": report});
    let flow = json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Agentiflow", "metadata": {"name": "x"}, "spec": spec});
    lab.write("x.json", flow.to_string());
    lab.exec("validate x.json").expect(2).says(&["`keys` is also named"]);

    lab.write(
        "x.json",
        pipeline("test", json!({"report": report, "nodes": script("touch ran")})).to_string(),
    );
    for (options, cause) in [
        (String::new(), "needs `workspace.git`, or `--repository` and `--commit`"),
        (" --repository a/b --commit main".into(), "--commit must be a full commit id"),
        (format!(" --repository a/../b --commit {}", commit('a')), "--repository must be like"),
        (format!(" --repository a/b --commit {}", commit('a')), "secret/keys does not exist"),
    ] {
        lab.exec(&format!("run x.json{options}")).expect(2).says(&[cause]);
    }
    assert!(!lab.work().join("ran").exists());
}

#[test]
fn a_status_goes_to_the_commit_that_was_checked_out() {
    let lab = Lab::new();
    let (server, github) = (GitServer::start(&lab), GitHub::start(&lab));
    let (older, newer) = (server.commit("one"), server.commit("two"));
    server.git("clone --bare . ../acme/ledger.git");
    let workspace = json!({"git": {"url": lab.work().join("acme/ledger.git")}});
    let report = report_to(&lab, &github, &json!({"token": TOKEN}));
    let spec = json!({"report": report, "workspace": workspace, "nodes": script("cat src/version")});
    assert_eq!(outcome(job(&lab, spec, &older)).expect(0).stdout.trim(), "one");
    assert_eq!(lab.ok("run job.json").trim(), "two");
    assert!([older, newer].iter().all(|commit| github.states(commit).last().unwrap() == "success"));
}
