//! Following, reading and steering a Pipeline.

use serde_json::{Value, json};

use super::{card, column};
use crate::conformance::pipeline;
use crate::support::{Lab, assert_has, gate, repo_root};

const TEST: &str = "pipelines/default/test";

#[test]
fn a_run_is_pushed_and_picked_up_again_after_the_host_has_died() {
    let lab = Lab::new();
    let console = lab.console("");
    let mut lists = console.try_get("objects/stream?phase=Completed").events();
    assert_eq!(lists.next().unwrap().1["total"], 0);
    let nodes = json!([
        {"id": "first", "prompt": "seq 100000"},
        {"id": "each", "prompt": "echo {{ item.number }}", "fanout": {"count": 3}, "dependsOn": ["first"]},
        {"id": "slow", "prompt": format!("echo waiting; {}", gate("go")), "dependsOn": ["each"]},
        {"id": "aside", "prompt": "true"},
    ]);
    console.apply(&pipeline("test", json!({"nodes": nodes})));
    console.get_when(&format!("{TEST}/text?node=slow&stream=stdout"), |part| part["text"] == "waiting\n");
    console.get_when(&format!("{TEST}/run"), |scene| scene["head"]["counts"]["completed"] == 5);

    let mut events = console.try_get(&format!("{TEST}/stream")).events();
    let (_, scene) = events.next().unwrap();
    assert_eq!(
        (&scene["full"], column(&scene["cards"], "shape")),
        (&json!(true), json!(["node", "group", "node", "node"]))
    );
    let each = card(&scene, "each");
    assert_eq!((&each["after"], &each["progress"][5]["completed"]), (&json!(["first"]), &json!(3)));
    let cursor = scene["cursor"].as_str().unwrap();
    let stays = console.try_get(&format!("{TEST}/stream?after={cursor}")).events().next().unwrap().1;
    assert_eq!((&stays["full"], &stays["cards"]), (&json!(false), &json!([])));
    assert_eq!(console.get(&format!("{TEST}/wait?until=changed&after=earlier"))["cursor"], cursor);
    assert_eq!(console.get(&format!("{TEST}/wait?seconds=1"))["happened"], Value::Null);

    assert_eq!(console.try_get(&format!("{TEST}/retry")).status, 405);
    console.try_post(&format!("{TEST}/retry"), &json!({})).refuses(400, "still running");
    lab.crash_host();
    assert_eq!([events.last().unwrap().0, lists.last().unwrap().0], ["error"; 2]);
    let mut lists = console.try_get("objects/stream?phase=Completed").events();
    let mut events = console.try_get(&format!("{TEST}/stream?after={cursor}")).events();
    events.next().unwrap();
    lab.write("go", "");
    let events: Vec<_> = events.collect();
    let [.., (_, last), (end, _)] = &events[..] else { panic!("{events:?}") };
    assert_eq!((&last["head"]["phase"], &**end), (&json!("Completed"), "end"));
    let changed = events.iter().filter_map(|(_, scene)| scene["cards"].as_array()).flatten();
    assert_eq!(
        changed.map(|card| json!([card["id"], card["status"]])).collect::<Value>(),
        json!([["slow", "completed"]])
    );
    assert_eq!(column(&last["criticalPath"], "card"), json!(["first", "each", "slow"]));
    assert!(lists.any(|(_, list)| list["items"][0]["name"] == "test"));

    let tail = console.get(&format!("{TEST}/text?node=first&stream=stdout&limit=13"));
    assert_eq!((&tail["text"], &tail["size"]), (&json!("99999\n100000\n"), &json!(588_895)));
    let before =
        console.get(&format!("{TEST}/text?node=first&stream=stdout&limit=6&before={}", tail["from"]));
    assert_eq!(before["text"], "99998\n");
    let members = console.get(&format!("{TEST}/nodes?card=each&offset=1"));
    assert_eq!((column(&members["items"], "result"), &members["total"]), (json!(["2", "3"]), &json!(3)));
    let ends = console.get(&format!("{TEST}/events?type=attempt_ended,run_ended&limit=2"));
    assert_eq!(column(&ends["items"], "text"), json!(["Attempt 1 completed", "The run ended as Completed"]));
    console.try_get(&format!("{TEST}/node?node=slwo")).refuses(404, "did you mean `slow`");
    console.try_get(&format!("{TEST}/nodes?limit=0")).refuses(400, "limit: must be from 1");
}

#[test]
fn a_run_is_approved_stopped_retried_and_run_again() {
    let lab = Lab::new();
    let console = lab.console("");
    let callee =
        pipeline("callee", json!({"template": true, "nodes": [{"id": "inner", "prompt": "echo called"}]}));
    let nodes = json!([
        {"id": "list", "prompt": "echo '[1, 2]'"},
        {"id": "call", "agent": "pipeline", "pipeline": {"name": "callee"}, "dependsOn": ["list"]},
        {"id": "each", "prompt": "true", "fanout": {"items": "nodes.list.json"}, "dependsOn": ["list", "call"]},
        {"id": "ask", "agent": "approval", "prompt": "Say {{ inputs.word }}?", "dependsOn": ["each"]},
        {"id": "say", "prompt": format!("{}; echo {{{{ inputs.word }}}}", gate("go")), "dependsOn": ["ask"]},
    ]);
    console.apply(&callee);
    console.apply(&pipeline("test", json!({"inputs": {"word": {"default": "one"}}, "nodes": nodes})));
    let act = |verb: &str, body: Value| console.post(&format!("{TEST}/{verb}"), &body)["message"].take();
    let await_gate = || {
        assert_eq!(console.get(&format!("{TEST}/wait?until=approval&seconds=200"))["gates"], json!(["ask"]));
    };

    await_gate();
    let scene = console.get(&format!("{TEST}/run"));
    assert_eq!(
        (&card(&scene, "ask")["awaitingApproval"], &card(&scene, "each")["counts"]["completed"]),
        (&json!(true), &json!(2))
    );
    assert_eq!(
        (&card(&scene, "call#1")["after"], &card(&scene, "call#1.inner")["frame"]),
        (&json!(["call"]), &json!("call#1"))
    );
    assert_eq!(console.get(&format!("{TEST}/text?node=ask&stream=prompt"))["text"], "Say one?");
    assert_eq!(act("approve", json!({"comment": "Go on."})), "ask approved");
    console.try_post(&format!("{TEST}/approve"), &json!({})).refuses(409, "no gate");
    console.get_when(&format!("{TEST}/node?node=say"), |node| node["card"]["status"] == "running");
    assert_eq!(act("stop", json!({"node": "say"})), "stopped");
    console.ended(TEST);
    lab.write("go", "");
    assert_eq!(act("retry", json!({})), "retried");
    assert_eq!(console.ended(TEST)["phase"], "Completed");
    assert_eq!(
        column(&console.get(&format!("{TEST}/node?node=say"))["attempts"], "status"),
        json!(["cancelled", "completed"])
    );

    console.try_post(&format!("{TEST}/rerun"), &json!({"inputs": {"wrod": "x"}})).refuses(400, "wrod");
    assert_eq!(act("rerun", json!({"inputs": {"word": "two"}})), "started afresh");
    await_gate();
    assert_eq!(console.get(&format!("{TEST}/text?node=ask&stream=prompt"))["text"], "Say two?");
    assert_eq!(act("stop", json!({"now": true})), "stopped");
    assert_eq!(
        column(&console.get(&format!("{TEST}/runs"))["items"], "phase"),
        json!(["Cancelled", "Completed"])
    );
    assert_eq!(console.get(&format!("{TEST}/text?node=say&run=1"))["text"], "one");
    console.try_get(&format!("{TEST}/run?run=3")).refuses(404, "not kept");
    console.try_get("pipelines/default/callee/run").refuses(409, "has no run");
    console.try_post("pipelines/default/callee/rerun", &json!({})).refuses(400, "is a template");
    assert_eq!(column(&console.get("objects?search=TES")["items"], "name"), json!(["test"]));
    assert_eq!(console.get("objects")["total"], 2);
}

#[test]
fn a_group_has_failed_only_if_the_pipeline_cannot_do_without_its_failures() {
    let lab = Lab::new();
    let console = lab.console("");
    for (needed, status) in [(2, "completed"), (3, "failed")] {
        let nodes = json!([
            {"id": "each", "prompt": "test {{ item.number }} != 2", "fanout": {"count": 3}},
            {"id": "sum", "prompt": "true", "dependsOn": ["each"], "minCompleted": needed},
        ]);
        console.apply(&pipeline("test", json!({"nodes": nodes})));
        console.ended(TEST);
        let scene = console.get(&format!("{TEST}/run"));
        assert_eq!(
            json!([card(&scene, "each")["status"], card(&scene, "each")["counts"]["failed"]]),
            json!([status, 1])
        );
    }
}

#[test]
fn a_definition_hides_the_keys_in_addresses_and_arguments_and_saving_it_keeps_them() {
    let lab = Lab::new();
    let console = lab.console("");
    let mcps = json!([
        {"name": "far", "transport": "streamable_http", "url": "https://mcp.test/hunter2/mcp?key=hunter2"},
        {"name": "near", "command": "server", "args": ["--key", "hunter2"]},
    ]);
    let provider = json!({"name": "openai-compatible", "baseUrl": "https://models.test/v1"});
    let node = json!({"id": "a", "agent": "codex", "prompt": "Go.", "mcps": mcps, "provider": provider, "extraArgs": ["-chunter2"]});
    let spec = json!({
        "suspend": true, "trigger": {"schedule": "0 0 1 1 *"}, "budget": {"tokens": 1}, "nodes": [node],
        "workspace": {"git": {"url": "https://hunter2@forge.test/acme/ledger"}},
        "notify": {"url": "https://chat.test/hooks/hunter2", "secretRef": {"name": "notify"}},
    });
    console.apply(&pipeline("test", spec));
    let text = console.get(&format!("{TEST}/definition"))["text"].take();
    assert!(!text.to_string().contains("hunter2"), "{text}");
    assert_eq!(console.post("definitions", &json!({"text": text}))["objects"][0]["applied"], "unchanged");
    let moved = text.as_str().unwrap().replace("mcp.test", "other.test");
    console.try_post("definitions", &json!({"text": moved})).refuses(400, "no stored value");
}

#[test]
fn a_node_with_a_private_copy_shows_its_diff() {
    let lab = Lab::new();
    let console = lab.console("");
    let setup =
        "git init -q && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first";
    lab.bash(setup);
    let node = json!({"id": "edit", "useWorktree": true, "prompt": "echo added > new.txt"});
    console.apply(&pipeline("test", json!({"nodes": [node]})));
    assert_eq!(console.ended(TEST)["phase"], "Completed");
    let diff = console.get(&format!("{TEST}/text?node=edit&stream=diff"));
    assert_has(diff["text"].as_str().unwrap(), &["+++ b/new.txt", "+added"]);
    assert_eq!(console.get(&format!("{TEST}/node?node=edit"))["attempts"][0]["bytes"]["diff"], diff["size"]);
}

#[test]
fn optimizer_rounds_show_what_became_of_each_edit_and_which_is_kept() {
    let lab = Lab::new();
    let console = lab.console("");
    lab.verb(&format!("apply -f {}", repo_root().join("examples/optimizer.yaml").display()));
    let path = "pipelines/default/release-note";
    assert_eq!(console.ended(path)["phase"], "Completed");
    let scene = console.get(&format!("{path}/run"));
    let kept = ["round#1", "round#2", "round#3"].map(|id| &card(&scene, id)["kept"]);
    assert_eq!(json!([kept, scene["head"]["optimization"]["best"]]), json!([[null, true, null], 2]));
    assert_has(card(&scene, "optimizer#1")["result"].as_str().unwrap(), &["Refused", "`check` is fixed"]);
    assert_eq!(card(&scene, "optimizer#3")["result"], "A shorter prompt costs less.");
    let steps = column(&scene["criticalPath"], "card");
    assert_eq!(
        json!([steps[0], steps[2], steps[8]]),
        json!(["round#1.write", "optimizer#1", "round#3.check"])
    );
    assert_eq!(console.get(&format!("{path}/node?node=write"))["card"]["id"], "round#2.write");
}
