//! Optimizer rounds.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Lab, assert_has, repo_root};

pub(crate) fn the_optimizer_example_keeps_its_best_round_and_prints_that_pipeline(lab: &Lab) {
    let example = |name: &str| fs::read_to_string(repo_root().join("examples").join(name)).unwrap();
    lab.write("replies/optimizer.yaml", example("replies/optimizer.yaml"));
    let workspace = lab.here(json!({}))["workspace"].take();
    lab.write("first.yaml", format!("{}  workspace: {workspace}\n", example("optimizer.yaml")));
    let done = lab.try_verb("apply -f first.yaml --wait").expect(0);
    assert_has(&done.stdout, &["Version 2.1 exports any table as CSV."]);
    done.says(&["round 1 failed in", "round 2 succeeded in", "(best)\nround 3 failed in", "round 2 of 3"]);

    let object = lab.get("pipeline/release-note");
    let rounds = object["status"]["optimization"]["rounds"].as_array().unwrap();
    assert_eq!(rounds.iter().map(|it| &it["success"]).collect::<Vec<_>>(), [false, true, false]);
    assert!(!object["spec"].to_string().contains("at most 60"), "{object}");
    let result: Value = lab.try_verb("output pipeline/release-note -o json").json();
    assert_eq!(result["optimization"], object["status"]["optimization"]);
    assert_eq!(result["nodes"].as_object().unwrap().keys().collect::<Vec<_>>(), ["check", "write"]);
    assert_eq!(result["nodes"]["check"]["depends_on"], json!(["write"]));
    assert_eq!(lab.verb("output pipeline/release-note round#3.write"), "CSV export arrives!\n");
    assert_has(&lab.verb("logs pipeline/release-note write"), &["exports any table"]);
    assert_has(&lab.verb("describe pipeline/release-note"), &["(best)", "optimizer#3"]);

    lab.write("best.yaml", lab.verb("output pipeline/release-note -o pipeline"));
    assert_has(&lab.verb("apply -f best.yaml --wait"), &["Version 2.1 exports any table as CSV."]);
    lab.try_verb("output pipeline/release-note -o pipeline").expect(1).says(&["has no optimizer"]);
}
