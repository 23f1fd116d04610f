//! A run and a follower of its logs, while the hub is replaced.

use serde_json::json;

use super::processes;
use crate::conformance::pipeline;
use crate::support::{Feed, Lab};

pub(crate) fn loses_no_line_and_repeats_none(lab: &Lab, replace: impl FnOnce()) {
    let prompt = "until [ -e enough ]; do echo $((n += 1)); echo err >&2; sleep 0.2; done; echo $n > count";
    let spec = lab.here(json!({"nodes": [{"id": "a", "prompt": prompt}]}));
    lab.verb(&lab.applying("carried", &[pipeline("carried", spec)]));
    let mut follower = Feed::of(lab.command(&[lab.mode(), "logs", "pipeline/carried", "-f"]));
    let mut lines: Vec<_> = follower.by_ref().take(4).collect();
    replace();
    lab.write("enough", "");
    lab.verb("wait pipeline/carried");
    lines.extend(follower.by_ref());
    assert!(follower.succeeds());

    let counted: Vec<_> = (1..=lab.pids("count")[0]).map(|number| number.to_string()).collect();
    let (errors, numbers): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line == "err");
    assert_eq!((&numbers, errors.len()), (&counted, counted.len()));
    let node = &lab.try_verb("output pipeline/carried -o json").json()["nodes"]["a"];
    assert_eq!((&node["output"], &node["attempts"]), (&json!(counted.join("\n")), &json!(1)));
}

#[test]
fn in_local_mode() {
    let lab = Lab::new();
    loses_no_line_and_repeats_none(&lab, || processes::kill_hub(&lab));
}

#[test]
fn a_follower_does_not_ask_for_ever_for_a_log_that_is_gone() {
    let lab = Lab::new();
    lab.apply(
        &json!([{"id": "a", "prompt": "seq 50000"}, {"id": "b", "prompt": "seq 5000", "depends_on": ["a"]}]),
    );
    lab.verb("wait pipeline/test");
    lab.bash("rm ../store/runs/*/logs/b.1.stdout");
    lab.try_verb("logs pipeline/test -f").expect(1).says(&["b.1.stdout"]);
}
