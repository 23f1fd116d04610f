//! The console has the rights of whoever started it.

use serde_json::json;

use super::access::user_with;
use crate::conformance::pipeline;
use crate::console::column;
use crate::support::Lab;

#[test]
#[ignore = "needs hack/cluster"]
fn a_console_shows_and_steers_only_what_its_user_may() {
    let lab = Lab::in_cluster();
    let (own, other) = (lab.namespace(), lab.second_namespace());
    let [viewer, editor] = ["view", "edit"].map(|role| lab.console(&format!(" {}", user_with(&lab, role))));
    // A gate needs no Pod.
    let manifest =
        pipeline("test", json!({"nodes": [{"id": "ask", "agent": "approval", "prompt": "Confidential?"}]}));
    let (test, theirs) = (format!("pipelines/{own}/test"), format!("pipelines/{other}/test"));
    let elsewhere = json!({"text": manifest.to_string(), "namespace": other});
    let admin = lab.console("");
    admin.post("definitions", &elsewhere);
    editor.try_post("definitions", &elsewhere).refuses(403, "forbidden");
    viewer.try_post("definitions", &json!({"text": manifest.to_string()})).refuses(403, "forbidden");
    editor.apply(&manifest);

    assert_eq!(viewer.get(&format!("{test}/wait?until=approval&seconds=200"))["gates"], json!(["ask"]));
    let events = viewer.try_get(&format!("{test}/stream")).events();
    assert_eq!(viewer.get(&format!("{test}/text?node=ask&stream=prompt"))["text"], "Confidential?");
    assert_eq!(column(&viewer.get("objects")["items"], "namespace"), json!([own]));
    assert!(!viewer.get(&format!("{test}/definition")).to_string().contains("ticket"));
    for verb in ["approve", "stop", "rerun"] {
        viewer.try_post(&format!("{test}/{verb}"), &json!({})).refuses(403, "forbidden");
    }

    let their_run = admin.get_when(&format!("{theirs}/run"), |_| true)["head"]["id"].take();
    let their_run = their_run.as_str().unwrap();
    for path in [
        format!("objects?namespace={other}"),
        "objects/stream?namespace=*".into(),
        format!("{theirs}/run?run={their_run}"),
    ] {
        editor.try_get(&path).refuses(403, "forbidden");
    }
    editor.try_get(&format!("{test}/run?run={their_run}")).refuses(404, "has no run");

    editor.post(&format!("{test}/approve"), &json!({}));
    assert_eq!(events.last().unwrap().0, "end");
    assert_eq!(viewer.ended(&test)["phase"], "Completed");
    admin.post(&format!("{theirs}/stop"), &json!({}));
}
