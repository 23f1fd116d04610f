//! An operator finds the objects and the volume of an earlier release.

use serde_json::{Value, json};

use super::installation::{run_dir, state_dir, without_operator};
use crate::fixtures::{Fixture, contents};
use crate::support::{Done, Lab};

const KINDS: &str = "agentiflows,pipelines,units";

/// Sends the recorded objects that pass `test` to the API server, and has the fixture follow their new UIDs.
fn send(lab: &Lab, fixture: &mut Fixture, verb: &str, test: fn(&Value) -> bool) {
    let recorded = fixture.read("objects.jsonl");
    let mut objects: Vec<_> =
        recorded.lines().map(|line| serde_json::from_str(line).unwrap()).filter(test).collect();
    for object in &mut objects {
        object["metadata"]["resourceVersion"].take();
    }
    lab.write("objects.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    let uids = lab.kubectl(&format!("{verb} -f objects.json -o jsonpath={{.metadata.uid}},"));
    let old = objects.iter().map(|object| object["metadata"]["uid"].as_str().unwrap().into());
    fixture.changes.extend(old.zip(uids.split(',').map(String::from)));
}

#[test]
#[ignore = "needs hack/cluster"]
fn objects_of_an_earlier_release_are_taken_as_they_are() {
    let (lab, mut fixture) = (Lab::alone_in_cluster(), Fixture::new("format-1/cluster"));
    for form in [r#""namespace":"§""#, r#""namespace": "§""#] {
        fixture.changes.push((form.replace('§', "default"), form.replace('§', lab.namespace())));
    }
    let (mut objects, mut files) = (Vec::new(), Vec::new());
    // The runs of other tests come and go meanwhile.
    let runs = |objects: &[Value]| -> Vec<_> {
        objects
            .iter()
            .map(|it| &it["status"])
            .filter(|it| it["run"].is_string())
            .map(|it| contents(&run_dir(it)))
            .collect()
    };
    without_operator(&lab, || {
        send(&lab, &mut fixture, "create", |it| it["metadata"]["ownerReferences"].is_null());
        send(&lab, &mut fixture, "create", |it| it["metadata"]["ownerReferences"].is_array());
        send(&lab, &mut fixture, "replace --subresource status", |it| it["status"].is_object());
        fixture.copy("runs", &state_dir().join("runs"));
        let owned = lab.program("chown").args(["-R", "65532"]).arg(state_dir().join("runs")).output();
        Done::from(owned.unwrap()).expect(0);
        objects = lab.kubectl_list(KINDS);
        files = runs(&objects);
    });
    // A later object shows that the operator has seen to those before it.
    lab.start(json!({"template": true, "nodes": [{"id": "a", "prompt": "true"}]}));
    lab.status_when("the operator's word", |status| status["reason"] == "Template");
    lab.verb("delete pipeline/test");
    assert_eq!(lab.kubectl_list(KINDS), objects);
    assert!(files == runs(&objects) && lab.worker_pods().is_empty());
    fixture.assert_answers(&lab);
}
