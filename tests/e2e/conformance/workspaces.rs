//! Empty workspaces and git checkouts.

use serde_json::{Value, json};

use crate::git_server::{GitServer, PASSWORD, USERNAME};
use crate::support::Lab;

/// A workspace on the server's private repository, whose Secret holds `password`.
fn private(lab: &Lab, server: &GitServer, reference: &str, password: &str) -> Value {
    let data = json!({"username": USERNAME, "password": password});
    lab.store_secret("git", &data);
    json!({"git": {"url": server.private_url(), "ref": reference, "secretRef": {"name": "git"}}})
}

pub(crate) fn an_empty_workspace_is_shared_by_nodes_and_fresh_for_each_run(lab: &Lab) {
    lab.start(json!({"workspace": {}, "nodes": [
        {"id": "write", "prompt": "ls -A; echo once >> note"},
        {"id": "read", "prompt": "cat note", "dependsOn": ["write"]},
    ]}));
    let first = lab.completed_nodes();
    assert_eq!((&first["write"]["output"], &first["read"]["output"]), (&json!(""), &json!("once")));
    lab.verb("rerun pipeline/test");
    assert_eq!(lab.completed_nodes()["read"]["output"], "once");
    assert!(!lab.work().join("note").exists());
}

pub(crate) fn a_checkout_takes_a_branch_a_tag_or_a_commit_and_hides_its_password(lab: &Lab) {
    let server = GitServer::start(lab);
    let first = server.commit("one");
    let tagged = server.commit("two");
    server.tag("v2");
    let newest = server.commit("three");
    let script =
        format!("cat version; git rev-parse HEAD; ! {{ env; cat ../.git/config; }} | grep {PASSWORD}");
    for (reference, version, commit) in
        [("main", "three", &newest), ("v2", "two", &tagged), (&first, "one", &first)]
    {
        let workspace = private(lab, &server, reference, PASSWORD);
        lab.start(
            json!({"workspace": workspace, "workingDir": "src", "nodes": [{"id": "a", "prompt": script}]}),
        );
        assert_eq!(lab.completed_nodes()["a"]["output"], format!("{version}\n{commit}"));
        assert_eq!(lab.status()["commit"], **commit);
    }
}

pub(crate) fn a_run_keeps_its_commit_when_the_branch_moves_and_its_worker_is_replaced(lab: &Lab) {
    let server = GitServer::start(lab);
    let (pinned, url) = (server.commit("old"), server.public_url());
    let script = format!(
        "echo $PPID >&2; until git ls-remote --exit-code {url} go >&2; do sleep 0.2; done; cat src/version"
    );
    lab.start(json!({"workspace": {"git": {"url": url}},
                     "nodes": [{"id": "a", "prompt": script, "retries": 1, "retryBackoffSeconds": 0}]}));
    lab.status_when("the commit", |status| status["commit"] == pinned);
    let moved = server.commit("new");
    lab.lose_worker_of("a");
    crate::support::eventually("a second attempt", || lab.nodes()["a"]["attempts"] == 2);
    server.tag("go");
    assert_eq!(
        (&lab.completed_nodes()["a"]["output"], &lab.status()["commit"]),
        (&json!("old"), &json!(pinned))
    );

    assert_eq!(lab.verb("rerun pipeline/test --wait").lines().last(), Some("new"));
    assert_eq!(lab.status()["commit"], moved);
}

pub(crate) fn a_checkout_that_fails_shows_its_cause(lab: &Lab) {
    let server = GitServer::start(lab);
    server.commit("one");
    for (reference, password, cause) in [
        ("no-such-branch", PASSWORD, "no-such-branch"),
        ("main", "not-the-password", "Authentication failed"),
    ] {
        let workspace = private(lab, &server, reference, password);
        lab.start(json!({"workspace": workspace, "nodes": [{"id": "a", "prompt": "true"}]}));
        let status = lab.status_saying(cause);
        assert!(super::true_conditions(&status).contains(&"Stalled"), "{status}");
        assert!(!status.to_string().contains(password), "{status}");
        lab.verb("delete pipeline/test");
    }
}
