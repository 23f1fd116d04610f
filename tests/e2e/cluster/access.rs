//! Who may read and steer a run, and what a manifest may not ask for.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::conformance::pipeline;
use crate::support::{Lab, assert_has, eventually, serve};

pub(super) const PROXY: &str = "/api/v1/namespaces/agentflow/services/https:agentflow:api/proxy";
const WAITS: &str = "echo confidential; sleep 600";

/// Adds a context for someone who has one of the chart's roles in the lab's namespace, and returns its flag.
pub(super) fn user_with(lab: &Lab, role: &str) -> String {
    let namespace = lab.namespace();
    lab.kubectl(&format!("create serviceaccount {role}"));
    lab.kubectl(&format!(
        "create rolebinding {role} --clusterrole agentflow-{role} --serviceaccount {namespace}:{role}"
    ));
    let token = lab.kubectl(&format!("create token {role}"));
    lab.kubectl(&format!("config set-credentials {role} --token {}", token.trim()));
    lab.kubectl(&format!("config set-context {role} --cluster lab --user {role} --namespace {namespace}"));
    let context = format!("--context {role}");
    let may_read = format!("auth can-i get pipelines {context}");
    eventually("the binding to take effect", || lab.try_kubectl(&may_read).code == Some(0));
    context
}

#[test]
#[ignore = "needs hack/cluster"]
fn an_editor_reads_and_steers_in_one_namespace_and_in_no_other() {
    let lab = Lab::in_cluster();
    let (other, editor) = (lab.second_namespace(), user_with(&lab, "edit"));
    lab.write("p.json", pipeline("test", json!({"nodes": [{"id": "a", "prompt": WAITS}]})).to_string());
    lab.verb(&format!("apply -f p.json -n {other}"));
    lab.verb(&format!("apply -f p.json {editor}"));
    lab.first_line_of("a");
    assert_eq!(lab.verb(&format!("logs pipeline/test a {editor}")), "confidential\n");
    lab.verb(&format!("stop pipeline/test {editor}"));

    for verb in ["get", "describe", "logs", "output", "wait", "stop", "retry", "rerun", "delete"] {
        let refused = lab.try_verb(&format!("{verb} pipeline/test -n {other} {editor}"));
        assert!(refused.code != Some(0) && refused.stdout.is_empty(), "{refused:?}");
        refused.says(&["forbidden"]);
    }
    lab.verb(&format!("stop pipeline/test -n {other}"));
    lab.verb(&format!("delete pipeline/test {editor}"));
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_viewer_reads_but_cannot_steer() {
    let lab = Lab::in_cluster();
    let viewer = user_with(&lab, "view");
    lab.start(json!({"nodes": [{"id": "a", "prompt": WAITS}]}));
    let unit = lab.unit_name("a");
    lab.status_when("the run to show as running", |status| status["phase"] == "Running");
    for (line, shown) in [("get units", "Running"), ("describe pipeline/test", "Running")] {
        assert_has(&lab.verb(&format!("{line} {viewer}")), &[shown]);
    }
    for line in
        ["stop pipeline/test", "rerun pipeline/test", "delete pipeline/test", &format!("stop unit/{unit}")]
    {
        let refused = lab.try_verb(&format!("{line} {viewer}"));
        assert_ne!(refused.code, Some(0));
        refused.says(&["forbidden"]);
    }
    lab.first_line_of("a");
    assert_eq!(lab.verb(&format!("logs pipeline/test a {viewer}")), "confidential\n");
    assert_eq!(lab.status()["phase"], "Running");
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_viewer_reads_findings_and_only_an_editor_dismisses_them() {
    let lab = Lab::in_cluster();
    let (viewer, editor) = (user_with(&lab, "view"), user_with(&lab, "edit"));
    let flaw =
        r#"{"scope": "repo", "summary": "Weak", "severity": "high", "evidence": {"rationale": "It is."}}"#;
    lab.start(json!({"nodes": [{"id": "a", "findings": true, "prompt": format!("echo '{flaw}'")}]}));
    lab.verb("wait pipeline/test");
    lab.try_verb(&format!("findings dismiss fnd_1 --reason mine {viewer}")).expect(1).says(&["forbidden"]);
    lab.try_verb(&format!("findings test --fail-on high {viewer}")).expect(1).says(&["1 open finding"]);
    lab.verb(&format!("findings dismiss fnd_1 --reason mine {editor}"));
    lab.kubectl("apply --server-side --force-conflicts -f test.json");
    lab.kubectl("diff --server-side -f test.json");
    assert_has(&lab.verb(&format!("findings test --fail-on high {viewer}")), &["Dismissed: mine"]);
}

/// The HTTP status and body with which the hub answers, asked through the API server.
fn read_run(lab: &Lab, user: &str, run: &Value, ticket: &str) -> String {
    let script = "import json, ssl, sys, urllib.error, urllib.request
config = json.loads(sys.argv[1])
cluster, user = config['clusters'][0]['cluster'], config['users'][0]['user']
headers = {'authorization': 'Bearer ' + user['token'], 'x-agentflow-ticket': sys.argv[3]}
request = urllib.request.Request(cluster['server'] + sys.argv[2], headers=headers)
try:
    answer = urllib.request.urlopen(request, context=ssl.create_default_context(cafile=cluster['certificate-authority']))
except urllib.error.HTTPError as refusal:
    answer = refusal
print(answer.status, answer.read().decode())";
    let config = lab.kubectl(&format!("config view --raw --minify -o json {user}"));
    let path = format!("{PROXY}/api/runs/{}?view=output", run.as_str().unwrap());
    let asked = lab.program("python3").args(["-c", script, &config, &path, ticket]).output().unwrap();
    crate::support::Done::from(asked).expect(0).stdout
}

#[test]
#[ignore = "needs hack/cluster"]
fn knowing_the_id_of_anothers_run_does_not_open_it() {
    let lab = Lab::in_cluster();
    let (other, editor) = (lab.second_namespace(), user_with(&lab, "edit"));
    let [own, theirs] = [lab.namespace(), &other].map(|namespace| {
        let manifest =
            pipeline("test", json!({"nodes": [{"id": "a", "prompt": format!("echo of {namespace}")}]}));
        lab.write("p.json", manifest.to_string());
        lab.verb(&format!("apply -f p.json -n {namespace} --wait"));
        lab.get(&format!("pipeline/test -n {namespace}"))
    });
    let (own_run, their_run) = (&own["status"]["run"], &theirs["status"]["run"]);
    let ticket = own["metadata"]["annotations"]["agentflow.dev/ticket"].as_str().unwrap();
    assert_has(&read_run(&lab, &editor, own_run, ticket), &["200 of test-"]);
    for ticket in ["", "guess", ticket] {
        let answer = read_run(&lab, &editor, their_run, ticket);
        assert!(answer.starts_with('4') && !answer.contains(&other), "{answer}");
    }

    // Nor does an object of one's own that claims to have that run.
    let claim = json!({"status": {"run": their_run}});
    lab.try_kubectl(&format!("patch pipeline/test --subresource status --type merge -p {claim} {editor}"))
        .expect(1)
        .says(&["forbidden"]);
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_manifest_borrows_no_privilege() {
    let lab = Lab::in_cluster();
    let node = json!({"id": "a", "prompt": "true"});
    let elsewhere = json!({"name": "keys", "namespace": "kube-system"});
    let git = json!({"url": "https://example.com/a.git", "secretRef": elsewhere});
    for (field, spec) in [
        (
            "namespace",
            json!({"nodes": [{"id": "a", "prompt": "true", "envFrom": [{"secretRef": elsewhere}]}]}),
        ),
        ("namespace", json!({"workspace": {"git": git}, "nodes": [node]})),
        ("hostPath", json!({"workspace": {"hostPath": "/"}, "nodes": [node]})),
        ("securityContext", json!({"workers": {"securityContext": {"privileged": true}}, "nodes": [node]})),
    ] {
        lab.try_kubectl_apply(&pipeline("test", spec)).expect(1).says(&["unknown field", field]);
    }

    let in_pod = |field: &str, value: Value| json!({"nodes": [{"id": "a", "prompt": "true", "target": {"kind": "pod", field: value}}]});
    for (index, (field, spec)) in [
        ("serviceAccountName", json!({"workers": {"serviceAccountName": "admin"}, "nodes": [node]})),
        ("privileged", in_pod("privileged", json!(true))),
        ("mounts", in_pod("mounts", json!([{"source": "/", "target": "/host"}]))),
    ]
    .into_iter()
    .enumerate()
    {
        // Either the schema or the operator may be the one to refuse.
        let applied = lab.try_kubectl_apply(&pipeline(&format!("p{index}"), spec));
        let refused =
            if applied.code == Some(0) { lab.try_verb(&format!("wait pipeline/p{index}")) } else { applied };
        refused.expect(1).says(&[field]);
    }
    assert!(lab.worker_pods().is_empty());
}

#[test]
#[ignore = "needs hack/cluster"]
fn the_gateway_calls_no_origin_that_the_chart_does_not_allow() {
    let lab = Lab::in_cluster();
    let calls = std::sync::Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let origin =
        serve(lab.address(), axum::Router::new().fallback(async move || _ = counted.fetch_add(1, SeqCst)));
    let refusal = format!(
        "the operator does not allow the provider {origin}; add it to the chart's `gateway.allowedOrigins`"
    );
    lab.start(
        json!({"nodes": [{"id": "a", "agent": "codex", "prompt": "Go.", "provider": {"baseUrl": origin}}]}),
    );
    assert_eq!(lab.status_saying(&refusal)["reason"], "InvalidSpec");

    lab.kubectl(&format!(
        "create secret generic keys --from-literal OPENAI_API_KEY=k --from-literal OPENAI_BASE_URL={origin}"
    ));
    lab.start(json!({"nodes": [{"id": "a", "agent": "codex", "prompt": "Go.", "envFrom": [{"secretRef": {"name": "keys"}}]}]}));
    lab.try_verb("wait pipeline/test").expect(1).says(&["a failed (LaunchFailed)", &refusal]);
    assert_eq!(calls.load(SeqCst), 0);
}
