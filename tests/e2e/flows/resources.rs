//! Agentiflows as objects: their files, their catalog, their names and their child Pipelines.

use std::fs;

use serde_json::{Value, json};

use crate::conformance::{pipeline, true_conditions};
use crate::support::{Lab, assert_has, eventually, gate};

/// An Agentiflow whose agents answer from `replies.json`.
fn flow(name: &str, mut spec: Value) -> Value {
    spec["scope"] = json!({"authorized": true});
    spec["agentDefaults"]["provider"] = json!({"name": "script", "file": "replies.json"});
    json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Agentiflow", "metadata": {"name": name}, "spec": spec})
}

fn agent_map(name: &str) -> Value {
    let metadata = json!({"name": "an-agent", "labels": {"agentflow.dev/agent": name}});
    let data = json!({"agent.md": format!("---\nname: {name}\n---\nFrom a map.")});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn template(nodes: &Value) -> Value {
    pipeline("w", json!({"template": true, "nodes": nodes}))
}

/// A lead that starts the workflow `w` so many times, and waits for that.
fn write_replies(lab: &Lab, starts: usize) {
    let start = json!({"tool": "dispatch", "input": {"kind": "workflow", "name": "w"}});
    let turns =
        json!([{"calls": vec![start; starts]}, {"calls": [{"tool": "join", "input": {}}]}, {"say": "Done."}]);
    lab.write("replies.json", json!({"conversations": [{"node": "lead", "turns": turns}]}).to_string());
}

fn status_when(lab: &Lab, object: &str, field: &str, wanted: &str) -> Value {
    lab.status_of_when(object, &format!("{object} to have {field} {wanted}"), |status| {
        status[field] == wanted
    })
}

/// The name of the child Pipeline with this handle, once it is running.
fn running_child(lab: &Lab, handle: &str) -> String {
    let mut found = None;
    eventually(&format!("{handle} to run"), || {
        found = lab.list("pipelines -l agentflow.dev/agentiflow=test").into_iter().find(|it| {
            it["metadata"]["annotations"]["agentflow.dev/handle"] == handle
                && it["status"]["units"]["completed"] == 1
        });
        found.is_some()
    });
    found.unwrap()["metadata"]["name"].as_str().unwrap().into()
}

pub(crate) fn a_flow_waits_for_its_workflow_and_shows_each_start_of_it_as_a_pipeline(lab: &Lab) {
    write_replies(lab, 2);
    let spec = json!({"budget": {"rounds": 1}, "pool": {"agents": ["lead", "verifier", "mapped"], "workflows": ["w"]}});
    lab.write("map.json", agent_map("mapped").to_string());
    lab.write("flow.json", flow("test", lab.here(spec)).to_string());
    lab.try_verb("apply -f flow.json").expect(2).says(&["there is no agent `mapped`"]);
    lab.verb("apply -f map.json");
    lab.try_verb("apply -f flow.json").expect(0).says(&["warning", "there is no Pipeline `w`"]);
    let waiting = status_when(lab, "agentiflow/test", "reason", "MissingReference");
    assert_eq!((&waiting["phase"], &waiting["run"]), (&json!("Pending"), &Value::Null));

    let second = format!("{}; echo two", gate("go"));
    let nodes = json!([{"id": "a", "prompt": "echo one"}, {"id": "b", "prompt": second, "dependsOn": ["a"]}]);
    lab.write("w.json", template(&nodes).to_string());
    lab.verb("apply -f w.json --wait");
    let settled = status_when(lab, "pipeline/w", "reason", "Template");
    assert_eq!((true_conditions(&settled), &settled["run"]), (vec!["Ready", "Finished"], &Value::Null));

    let [kept, stopped] = ["w#1", "w#2"].map(|handle| running_child(lab, handle));
    lab.verb(&format!("stop pipeline/{stopped}"));
    lab.try_verb(&format!("wait pipeline/{stopped}")).expect(1).says(&["cancelled"]);
    lab.try_verb(&format!("rerun pipeline/{kept}")).expect(2).says(&["belongs to agentiflow/test"]);
    lab.write("go", "");
    lab.verb(&format!("wait pipeline/{kept}"));
    assert_eq!(lab.verb(&format!("output pipeline/{kept} b")).trim(), "two");
    assert_has(&lab.verb(&format!("logs pipeline/{kept}")), &["one", "two"]);
    eventually("its Units", || lab.list(&format!("units -l agentflow.dev/pipeline={kept}")).len() == 2);

    lab.try_verb("wait test").expect(1);
    assert_has(&lab.verb("get af"), &["ROUND", "COVERAGE", "0%", "budget_exhausted:rounds"]);
    assert_has(&lab.verb("describe te"), &["all-judged", "Complete:    no", "Unreviewed:", "1 round"]);
    if lab.tenant.is_some() {
        assert_has(&lab.kubectl("get af"), &["ROUND", "COVERAGE", "0%", "budget_exhausted:rounds"]);
    }
    lab.verb("delete agentiflow/test");
    eventually("only the template to be left", || {
        lab.list("pipelines").len() == 1 && lab.list("units").is_empty()
    });
}

#[test]
fn run_takes_agents_and_workflows_from_its_file_and_keeps_them_to_itself() {
    let lab = Lab::new();
    write_replies(&lab, 1);
    let spec = json!({"budget": {"rounds": 1}, "pool": {"agents": ["lead", "verifier", "mapped"], "workflows": ["w"]}});
    for word in ["first", "second"] {
        let workflow = template(&json!([{"id": "a", "prompt": format!("echo {word} > said")}]));
        let items = json!([flow("test", spec.clone()), workflow, agent_map("mapped")]);
        lab.write("sub/all.json", json!({"items": items}).to_string());
        lab.exec("run sub/all.json").expect(1);
        assert_eq!(lab.read("said").trim(), word, "a flow works in the current directory");
    }
    lab.write("flow.json", flow("other", spec).to_string());
    lab.exec("run flow.json").expect(2).says(&["there is no agent `mapped`"]);
    lab.ok("local delete agentiflows --all");
    eventually("what they brought to go", || {
        lab.list("pipelines").is_empty() && lab.list("configmaps").is_empty()
    });
}

#[test]
fn a_waiting_flow_is_named_by_any_unique_end_and_can_be_stopped_and_given_rounds() {
    let lab = Lab::new();
    let items = ["audit-api", "audit-web"].map(|name| flow(name, json!({"pool": {"workflows": ["w"]}})));
    lab.write("flows.json", json!({"items": items}).to_string());
    lab.try_verb("apply -f flows.json --wait").expect(2).says(&["there is no Pipeline `w`"]);
    lab.verb("apply -f flows.json");
    lab.try_verb("stop audit").expect(2).says(&["fits several agentiflows: audit-api, audit-web"]);
    lab.try_verb("delete agentiflow/web").expect(2).says(&["not found"]);
    assert_eq!(lab.verb("budget af/api --rounds 3"), "agentiflow/audit-api has a budget of 3 rounds\n");
    lab.write(
        "web.json",
        pipeline("web", json!({"nodes": [{"id": "a", "prompt": gate("never")}]})).to_string(),
    );
    lab.verb("apply -f web.json");
    assert_eq!(lab.verb("stop web"), "pipeline/web stopped\n");
    assert_eq!(lab.verb("stop t-web"), "agentiflow/audit-web stopped\n");
    assert_eq!(lab.get("audit-w")["status"]["phase"], "Cancelled");
    lab.verb("delete agentiflow/audit-api");
}

#[test]
fn files_are_copied_in_from_the_project_and_then_the_user_and_a_broken_one_is_never_passed_over() {
    let lab = Lab::new();
    let agent = |name: &str, prompt: &str| format!("---\nname: {name}\n---\n{prompt}");
    let user = lab.user_home().join(".config/agentflow/agents");
    fs::create_dir_all(&user).unwrap();
    for name in ["a", "b", "c"] {
        fs::write(user.join(format!("{name}.md")), agent(name, "user")).unwrap();
    }
    lab.write(".agentflow/agents/a.md", agent("a", "current"));
    lab.write(".agentflow/agents/b.md", agent("b", "current"));
    lab.write("sub/.agentflow/agents/a.md", agent("a", "beside"));
    lab.write(".agentflow/profiles/mine.toml", "id = 'mine'\nincludes = ['more']");
    lab.write(".agentflow/profiles/more.yaml", "id: more\nincludes: [sca]");
    let spec =
        json!({"engagementProfiles": ["mine"], "pool": {"agents": ["lead", "verifier", "a", "b", "c"]}});
    lab.write("sub/flow.json", flow("test", spec).to_string());
    let shown = lab.json("inspect sub/flow.json --output json");
    assert_eq!([0, 1, 2].map(|index| &shown["agents"][index]["prompt"]), ["beside", "current", "user"]);
    assert_eq!(shown["profiles"], json!(["mine", "more", "sca"]));

    lab.write("frozen.yaml", lab.ok("convert sub/flow.json"));
    lab.write(".agentflow/agents/b.md", "---\nname: b\ntools: [grap]\n---\n");
    lab.write("sub/.agentflow/agents/a.md", "---\nname: a\ntarget: {kind: ssh}\n---\n");
    let faults = ["2 problems", "b.md:3: tools[0]: there is no tool `grap`", "a.md:1: target.host"];
    lab.exec("validate sub/flow.json").expect(2).says(&faults);
    lab.ok("validate frozen.yaml");
}

#[test]
fn model_problems_of_the_whole_pool_are_listed_with_the_others() {
    let lab = Lab::new();
    let mut object =
        flow("test", json!({"budget": {"usd": 1}, "coverage": {"reach": 0}, "pool": {"workflows": ["w"]}}));
    object["spec"]["agentDefaults"] = Value::Null;
    object["spec"]["agents"] = json!([{"name": "lead", "model": "claude-unpriced"}]);
    let workflow =
        template(&json!([{"id": "a", "agent": "builtin", "model": "gpt-unpriced", "prompt": "p"}]));
    lab.write("all.json", json!({"items": [object, workflow]}).to_string());
    let faults = [
        "3 problems",
        "coverage.reach",
        "spec.agents[0].model",
        "workflows[0]: workflow `w`: nodes[0].model",
    ];
    lab.exec("validate all.json").expect(2).says(&faults);
}
