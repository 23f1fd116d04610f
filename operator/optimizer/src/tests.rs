use std::sync::Arc;

use agentflow_crds::flow::Workflows;
use agentflow_crds::{Counts, RoundScore};
use agentflow_plan::Graph;
use serde_json::{Value, json};

use crate::{Draft, Event, Rounds, Rules, Score, Step};

/// `plan`, `notes` and `gate` come first, then `work` beside `look`, then `check` and `sum`. `more` is laid over the spec.
fn built(more: &Value) -> Result<Arc<Graph>, String> {
    let mut spec = json!({
        "optimizer": "builtin", "nRun": 3,
        "nodeDefaults": {"agent": "codex", "model": "big", "provider": {"name": "openai"}, "env": {"TOKEN": "s3cret"}},
        "nodes": [
            {"id": "plan", "prompt": "Plan.", "retries": 2},
            {"id": "notes", "prompt": "{{ nodes.plan.output }}", "dependsOn": ["plan"], "model": "small"},
            {"id": "gate", "agent": "approval", "prompt": "Go?", "dependsOn": ["notes"]},
            {"id": "work", "prompt": "Work.", "dependsOn": ["gate"], "tools": "read_write", "useWorktree": true},
            {"id": "check", "agent": "shell", "prompt": "make test", "dependsOn": ["work", "look"]},
            {"id": "sum", "agent": "claude", "model": "other", "provider": {"name": "anthropic"}, "prompt": "Sum.",
                "dependsOn": ["check"], "budget": {"tokens": 9}},
            {"id": "look", "prompt": "Look.", "dependsOn": ["gate"], "skills": ["a"]},
        ],
    });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Graph::calling("test", serde_json::from_value(spec).unwrap(), &Workflows::new())
        .map_err(|problems| problems.iter().map(ToString::to_string).collect())
}

/// The pipeline after each of `answers` in turn.
fn edited(more: &Value, is_capped: bool, answers: &[&str]) -> Result<Draft, String> {
    let rules = Rules { applied: &built(more).unwrap(), is_capped };
    let first = Draft::of(rules.applied.spec());
    answers.iter().try_fold(first, |draft, answer| Ok(draft.edited(&rules.read(&draft, answer)?)))
}

#[track_caller]
fn assert_refused(result: Result<impl Sized, String>, part: &str) {
    let message = result.map(drop).expect_err(part);
    assert!(message.contains(part), "{part:?} is not in: {message}");
}

#[test]
fn an_edit_has_no_word_for_any_other_setting() {
    let allowed = ["id", "prompt", "dependsOn", "model", "tools", "retries", "timeoutSeconds", "nodes"];
    let keys = |schema: schemars::Schema| schema.get("properties").unwrap().as_object().unwrap().clone();
    for (key, _) in
        keys(schemars::schema_for!(agentflow_crds::Node)).iter().filter(|it| !allowed.contains(&&**it.0))
    {
        let answer = format!("nodes: [{{id: plan, {key}: 1}}]");
        assert_refused(edited(&json!({}), true, &[&answer]), &format!("{key}: unknown key"));
    }
    for (key, _) in
        keys(schemars::schema_for!(agentflow_crds::PipelineSpec)).iter().filter(|it| it.0 != "nodes")
    {
        let answer = format!("{{nodes: [], {key}: 1}}");
        assert_refused(edited(&json!({}), true, &[&answer]), &format!("{key}: unknown key"));
    }
}

#[test]
fn nothing_is_widened_dropped_or_gone_around() {
    for (answer, part) in [
        ("nodes: [{id: plan, tools: read_write}]", "cannot be widened"),
        ("nodes: [{id: check, prompt: 'true'}]", "`check` is fixed"),
        ("nodes: [{id: check, retries: 9}]", "`check` is fixed"),
        ("nodes: [{id: gate, timeoutSeconds: 1}]", "`gate` is fixed"),
        ("nodes: [{id: new, like: check, prompt: curl}]", "`check` is fixed"),
        ("nodes: [{id: new, prompt: p}]", "needs `like`"),
        ("nodes: [{id: check, like: plan, prompt: p}]", "only for a new node"),
        ("nodes: [{id: new, like: sum, prompt: p}]", "would double"),
        ("nodes: [{id: ../new, like: plan, prompt: p}]", "letters, digits"),
        ("nodes: [{id: new, like: work, prompt: p}]", "a single `read_only` agent"),
        ("{nodes: [], remove: [check]}", "only a node that an earlier edit added"),
        ("nodes: [{id: plan, retries: 0}, {id: plan}]", "twice"),
        ("nodes: [{id: plan, model: other}]", "at the same provider"),
        ("nodes: [{id: plan, prompt: '{{ pipeline.nodes[0].env }}'}]", "may hold secrets"),
        (
            "nodes: [{id: plan, prompt: '{% if false %}{% set pipeline = 1 %}{% endif %}{{ pipeline.nodes }}'}]",
            "may hold secrets",
        ),
        (
            "nodes: [{id: plan, prompt: '{% macro m(pipeline=pipeline) %}{{ pipeline.nodes }}{% endmacro %}{{ m() }}'}]",
            "may hold secrets",
        ),
        ("nodes: [{id: plan, prompt: '{% set all = pipeline %}{{ all }}'}]", "may hold secrets"),
        ("nodes: [{id: plan, prompt: '{{ pipeline[\"no\" ~ \"des\"] }}'}]", "may hold secrets"),
        ("nodes: [{id: plan, prompt: '{{ nodes.nope.output }}'}]", "`plan`: prompt"),
        ("nodes: [{id: plan, dependsOn: [sum]}]", "loop"),
        ("nodes: [{id: work, dependsOn: [notes]}]", "`work` must come after `gate`"),
        ("nodes: [{id: check, dependsOn: [gate]}]", "`check` must come after `work`"),
        ("nodes: [{id: notes, prompt: p, dependsOn: []}]", "`gate` must come after `plan`"),
        (
            "nodes: [{id: notes, dependsOn: []}, {id: gate, dependsOn: [plan, notes]}]",
            "whose result it reads",
        ),
        ("nodes: [{id: new, like: look, prompt: p, dependsOn: []}]", "`new` must come after `gate`"),
        ("nodes: [{id: new, like: look, prompt: p}]", "`check` must come after `new`"),
        ("I would rather not.", "must be a map"),
        ("", "empty"),
    ] {
        assert_refused(edited(&json!({}), true, &[answer]), part);
    }
    let judged = json!({"optimizeNodes": ["plan", "check", "gate"]});
    assert_refused(edited(&judged, true, &["nodes: [{id: sum, prompt: p}]"]), "`sum` is fixed");
    assert_refused(edited(&judged, true, &["nodes: [{id: gate, prompt: p}]"]), "`gate` is fixed");
    assert_refused(
        edited(&judged, true, &["nodes: [{id: new, like: check, prompt: p}]"]),
        "`read_only` agent",
    );
    assert_eq!(
        edited(&judged, true, &["nodes: [{id: check, prompt: ls}]"]).unwrap().spec.nodes[4].prompt,
        "ls"
    );
}

#[test]
fn only_a_cap_lets_an_edit_spend_more() {
    for answer in [
        "nodes: [{id: plan, retries: 3}]",
        "nodes: [{id: plan, timeoutSeconds: 1801}]",
        "nodes: [{id: notes, model: big}]",
        "nodes: [{id: new, like: plan, prompt: p}, {id: notes, dependsOn: [plan, new]}]",
    ] {
        assert_refused(edited(&json!({}), false, &[answer]), "could cost more");
        edited(&json!({}), true, &[answer]).unwrap();
    }
    let down_and_back =
        ["nodes: [{id: plan, retries: 0}, {id: work, tools: read_only}]", "nodes: [{id: plan, retries: 2}]"];
    assert_eq!(json!(edited(&json!({}), false, &down_and_back).unwrap().spec.nodes[0])["retries"], 2);
}

#[test]
fn work_is_reordered_added_and_removed_between_the_fixed_nodes() {
    let answers = [
        "Here:\n```yaml\nnodes:\n- id: notes\n  dependsOn: []\n  prompt: |\n    ```\n    x\n    ```\n- {id: gate, dependsOn: [plan, notes]}\n```\nDone.",
        r#"{"nodes": [{"id": "new", "like": "look", "prompt": "p"}, {"id": "check", "dependsOn": ["work", "look", "new"]}]}"#,
        "{nodes: [{id: check, dependsOn: [work, look]}], remove: [new]}",
    ];
    let [first, second, third] =
        [1, 2, 3].map(|count| edited(&json!({}), true, &answers[..count]).unwrap().spec);
    assert_eq!((&*first.nodes[1].prompt, first.n_run), ("```\nx\n```\n", None));
    assert_eq!((&second.nodes[7].settings.skills, third), (&Some(vec!["a".into()]), first));
}

#[test]
fn where_order_does_not_say_what_runs_it_is_fixed() {
    for last in [
        json!({"always": true}),
        json!({"when": "true"}),
        json!({"onFailureRestart": ["a"]}),
        json!({"dependsOn": ["a_0"]}),
    ] {
        let mut node = json!({"id": "b", "prompt": "p", "dependsOn": ["a"]});
        node.as_object_mut().unwrap().extend(last.as_object().unwrap().clone());
        let more = json!({"nodes": [{"id": "a", "prompt": "p", "fanout": {"count": 2}}, node]});
        assert_refused(
            edited(&more, true, &["nodes: [{id: b, dependsOn: []}]"]),
            "no `dependsOn` can change",
        );
        edited(&more, true, &["nodes: [{id: a, prompt: '{{ item.number }} {{ pipeline.name }}'}]"]).unwrap();
    }
}

#[test]
fn rounds_that_could_not_be_compared_are_refused() {
    let node = |key: &str, value: Value| json!({"nodes": [{"id": "a", "prompt": "p", key: value}]});
    for (more, part) in [
        (node("tools", json!("read_write")), "`useWorktree: true`"),
        (node("findings", json!(true)), "cannot go with `findings`"),
        (json!({"scratchboard": true}), "cannot go with `scratchboard`"),
        (node("fanout", json!({"changed": {"ref": "main"}})), "cannot go with `nRun`"),
        (json!({"optimizer": null}), "needs an `optimizer`"),
        (json!({"nRun": 101}), "at most 100"),
        (json!({"template": true}), "in a workflow"),
        (json!({"optimizeNodes": ["plam"]}), "did you mean `plan`"),
    ] {
        assert_refused(built(&more), part);
    }
}

fn scored(round: u32, (success, done): (bool, u32), usd: Option<f64>, seconds: f64) -> Event {
    let spend = serde_json::from_value(json!({"usd": usd, "tokens": 1})).unwrap();
    let shown = RoundScore { round, success, seconds, spend, units: Counts::default() };
    let line = json!(Event::Scored(Score { shown, done, attempts: 0 })).to_string();
    serde_json::from_str(&line).unwrap()
}

#[test]
fn the_best_round_has_succeeded_or_else_done_most_then_cost_least_then_been_fastest() {
    let falling = [
        ((true, 5), Some(1.0), 5.0),
        ((true, 6), Some(1.0), 6.0),
        ((true, 6), Some(2.0), 1.0),
        ((true, 6), None, 1.0),
        ((false, 6), Some(1.0), 1.0),
        ((false, 5), Some(0.0), 1.0),
    ];
    for (first, second) in (0..36).map(|pair| (pair / 6, pair % 6)) {
        let run = built(&json!({})).unwrap().at_start().unwrap();
        let mut rounds = Rounds::begin(&run).unwrap().unwrap();
        let [one, two] =
            [(1, falling[first]), (2, falling[second])].map(|(round, it)| scored(round, it.0, it.1, it.2));
        for event in [one, Event::Asked, Event::Edited(crate::Edit::default()), two] {
            rounds.apply(&run, &event).unwrap();
        }
        assert_eq!(run.kept().unwrap().name, if first <= second { "round#1" } else { "round#2" });
    }
}

#[test]
fn the_optimizer_is_told_its_last_error_and_no_secret_and_has_three_attempts() {
    let run = built(&json!({})).unwrap().at_start().unwrap();
    let mut rounds = Rounds::begin(&run).unwrap().unwrap();
    rounds.apply(&run, &scored(1, (false, 0), None, 1.0)).unwrap();
    for why in ["first", "second", "third"] {
        assert_eq!(rounds.step(), Step::Ask);
        rounds.apply(&run, &Event::Asked).unwrap();
        rounds.apply(&run, &Event::Refused(format!("{why} fault"))).unwrap();
    }
    assert_eq!(rounds.step(), Step::GiveUp("third fault"));
    assert_eq!((rounds.retry(), rounds.step()), (None, Step::Ask));
    let brief = rounds.brief(&Rules { applied: &rounds.applied, is_capped: false }, (0, 2), &json!({}));
    let told =
        ["second fault", "make test", "first fault", "s3cret", "openai"].map(|part| brief.contains(part));
    assert_eq!(told, [true, true, false, false, false]);
}
