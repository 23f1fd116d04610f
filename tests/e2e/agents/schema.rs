//! `outputSchema` with the real programs.

use serde_json::json;

use super::offline::offline;
use super::rig::{Rig, Way};
use crate::model_server::{Reply, TOKENS_PER_CALL};
use crate::support::assert_has;

#[test]
fn each_program_is_corrected_in_its_own_conversation_and_is_metered_for_it() {
    offline(|| {
        let answers = [r#"{"count": "seven"}"#, "```json\n{\"count\": 7}\n```"];
        let rig = Rig::new(move |_, request| Reply::Text(answers[request.turn().min(1)].into()));
        let fields = json!({"outputSchema": {"properties": {"count": {"type": "integer"}}}});
        let nodes = rig.run(json!({"nodes": rig.nodes(&Way::all(), "a", &fields)}));
        for id in Way::all().into_iter().map(|way| way.id("a")) {
            let request = rig.conversation(&nodes, &id);
            assert!(request.mentions(r#"{"type":"integer"}"#) && request.mentions("at /count: want integer"));
            assert_eq!(nodes[&id]["json"], json!({"count": 7}), "{id}");
            assert_eq!(nodes[&id]["spend"]["tokens"], 2 * TOKENS_PER_CALL, "{id}");
        }
    });
}

#[test]
fn a_program_without_a_conversation_gets_the_whole_task_again_and_only_twice() {
    let rig = Rig::new(|_, _| Reply::Error("no model is called"));
    let result = json!({"type": "result", "subtype": "success", "result": "seven", "total_cost_usd": 0.25});
    let program = rig.script("agent", &format!("cat > last-prompt; printf %s '{result}'"));
    let fields = json!({"executable": program, "outputSchema": {"type": "integer"}});
    let way = Way { agent: "claude", has_login: true };
    let node = rig.run(json!({"nodes": [rig.node(way, "a", &fields)]}))[way.id("a")].take();
    assert_eq!((&node["reason"], &node["spend"]["usd"]), (&json!("CriteriaNotMet"), &json!(0.75)), "{node}");
    assert_has(&rig.lab.read("last-prompt"), &["Begin.", "JSON Schema", "seven", "is not JSON"]);
}
