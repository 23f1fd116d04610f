//! Runs whose graphs grow, and whose nodes do without some of their dependencies.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::graph::tests::{build, seeded};
use crate::{Current, Forest};

const START: Timestamp = Timestamp::UNIX_EPOCH;

/// Nodes end as their ids begin: `bad` fails, and `off` is left out. A list is empty.
fn played(pipeline: Value) -> (String, Option<Phase>) {
    play_on(&mut Progress::new(build(pipeline).unwrap().at_start().unwrap()), "bad")
}

fn play_on(progress: &mut Progress, failing: &str) -> (String, Option<Phase>) {
    while let Some(node) = progress.next(Timestamp::MAX, 1) {
        let (graph, id) = (Current(progress.graph.clone()), progress.graph.id(node).into_owned());
        if id.starts_with("off") {
            progress.apply(Event::Omit(node));
            continue;
        }
        progress.apply(Event::Launched(node));
        let verdict = if id.starts_with(failing) { Verdict::Failed } else { Verdict::Succeeded };
        if verdict == Verdict::Succeeded && graph.role(node) == Role::Lister {
            graph.adopt(graph.with_list(node, &[]).unwrap());
            progress.follow(Arc::clone(&graph));
        }
        progress.apply(Event::Finished(node, verdict, START));
    }
    let statuses: Vec<_> = progress.graph.nodes().map(|node| &progress.status(node).name()[..4]).collect();
    (statuses.join(" "), progress.outcome())
}

#[test]
fn a_failure_is_excused_only_if_every_way_on_allows_it() {
    let after =
        |id: &str, on: &[&str], key: &str, value: Value| json!({"id": id, "depends_on": on, key: value});
    let enough = |least: Value| after("m", &["bad", "ok"], "min_completed", least);
    let plain = after("p", &["bad"], "retries", json!(0));
    let cases = [
        (vec![enough(json!(2))], "comp", Phase::Completed),
        (vec![enough(json!("67%"))], "skip", Phase::Failed),
        (vec![enough(json!("66%")), plain.clone()], "comp skip", Phase::Failed),
        (vec![plain, after("m", &["p"], "min_completed", json!(0))], "skip comp", Phase::Completed),
        (vec![after("m", &["bad"], "always", json!(true))], "comp", Phase::Failed),
        (
            vec![enough(json!(3)), after("n", &["m"], "min_completed", json!(0))],
            "skip comp",
            Phase::Completed,
        ),
    ];
    for (more, statuses, phase) in cases {
        let nodes = [vec![json!({"id": "ok", "fanout": {"count": 2}}), json!({"id": "bad"})], more].concat();
        for fail_fast in [false, true].into_iter().filter(|it| !it || phase == Phase::Completed) {
            let found = played(json!({"fail_fast": fail_fast, "nodes": nodes}));
            assert_eq!(found, (format!("comp comp fail {statuses}"), Some(phase)), "{nodes:?}");
        }
        assert_eq!(played(json!({"fail_fast": true, "nodes": nodes})).1, Some(phase), "{nodes:?}");
    }
}

#[test]
fn neither_a_cycle_nor_tolerance_gets_past_what_must_hold() {
    let list = |id: &str| json!({"id": id, "fanout": {"items": "[]"}});
    let cycle = |on: &str| json!({"id": "c", "depends_on": [on], "on_failure_restart": ["c"]});
    let enough = |on: Value| json!({"id": "m", "depends_on": on, "min_completed": 1});
    let cases = [
        (json!([{"id": "bad", "agent": "approval"}, cycle("bad")]), "fail skip"),
        (json!([list("bad"), cycle("bad")]), "fail skip"),
        (
            json!([{"id": "bad"}, {"id": "m", "depends_on": ["bad"], "min_completed": 1, "on_failure_restart": ["bad"]}]),
            "fail skip",
        ),
        (
            json!([{"id": "bad"}, {"id": "g", "depends_on": ["bad"], "fanout": {"items": "[]"}}, enough(json!(["g"]))]),
            "fail skip skip",
        ),
        (json!([{"id": "bad"}, list("empty"), enough(json!(["bad", "empty"]))]), "fail comp skip"),
    ];
    for (nodes, statuses) in cases {
        assert_eq!(played(json!({"nodes": nodes})), (statuses.into(), Some(Phase::Failed)), "{nodes}");
    }
}

#[test]
fn a_retry_redoes_what_did_without_a_node_unless_a_list_was_made_from_that() {
    let nodes = json!([
        {"id": "bad1"},
        {"id": "cycle", "depends_on": ["bad1"], "on_failure_restart": ["cycle"]},
        {"id": "bad2"},
        {"id": "list", "depends_on": ["bad2"], "min_completed": 0, "fanout": {"items": "[]"}},
    ]);
    for (event, attempts) in [(Event::Retry, [2, 2, 1, 1]), (Event::RetryUnfinished, [2, 1, 1, 1])] {
        let mut progress = Progress::new(build(json!({"nodes": nodes})).unwrap().at_start().unwrap());
        assert_eq!(play_on(&mut progress, "bad").1, Some(Phase::Failed));
        progress.apply(event);
        assert_eq!(play_on(&mut progress, "none"), ("comp comp fail comp".into(), Some(Phase::Completed)));
        assert_eq!([0, 1, 2, 3].map(|node| progress.attempts(NodeIx(node))), attempts);
    }
}

#[test]
fn fail_fast_spares_only_the_nodes_that_always_run() {
    let nodes = json!([{"id": "bad"}, {"id": "other"}, {"id": "clean", "depends_on": ["bad", "other"], "always": true}]);
    assert_eq!(
        played(json!({"fail_fast": true, "nodes": nodes})),
        ("fail skip comp".into(), Some(Phase::Failed))
    );
}

#[test]
fn a_branch_that_is_left_out_ends_where_it_joins_another() {
    let nodes = json!([{"id": "off"}, {"id": "behind", "depends_on": ["off"]}, {"id": "on"}, {"id": "join", "depends_on": ["behind", "on"]}]);
    assert_eq!(played(json!({"nodes": nodes})), ("skip skip comp comp".into(), Some(Phase::Completed)));
}

#[test]
fn a_tick_goes_first_but_never_starves_its_group() {
    let watch = json!({"id": "watch", "schedule": {"every_seconds": 1, "until_fanout_settles_from": "w"}});
    let mut progress =
        Progress::new(build(json!({"nodes": [{"id": "w", "fanout": {"count": 2}}, watch]})).unwrap());
    let mut order = Vec::new();
    while let Some(node) = progress.next(Timestamp::MAX, 1) {
        progress.apply(Event::Launched(node));
        progress.apply(Event::Finished(
            node,
            if node.0 == 2 { Verdict::Ticked(START) } else { Verdict::Succeeded },
            START,
        ));
        order.push(node.0);
    }
    assert_eq!((order, progress.outcome()), (vec![2, 0, 2, 1], Some(Phase::Completed)));
}

#[test]
fn no_tick_starts_before_the_last_ones_cancels_have_taken_effect() {
    let watch = json!({"id": "watch", "schedule": {"every_seconds": 1, "until_fanout_settles_from": "w"}});
    let mut progress =
        Progress::new(build(json!({"nodes": [{"id": "w", "fanout": {"count": 1}}, watch]})).unwrap());
    let [member, watch] = [0, 1].map(NodeIx);
    let steered =
        [Event::Dismiss(member), Event::Rerun(member), Event::Finished(watch, Verdict::Ticked(START), START)];
    for event in [Event::Launched(watch), Event::Launched(member)].into_iter().chain(steered) {
        progress.apply(event);
    }
    assert_eq!(progress.next(Timestamp::MAX, 4), None);
    progress.apply(Event::Finished(member, Verdict::Cancelled, START));
    assert_eq!(
        (progress.next(Timestamp::MAX, 4), progress.status(member)),
        (Some(watch), NodeStatus::Queued)
    );
}

#[test]
fn what_could_not_be_kept_at_run_time_is_refused_beforehand() {
    let listed = |key: &str, value: Value| json!({"id": "g", "depends_on": ["a"], "fanout": {"items": "[]"}, key: value});
    let watch = json!({"id": "m", "schedule": {"every_seconds": 1, "until_fanout_settles_from": "w"}});
    let cases = [
        (json!([listed("model", json!("{{ item.model }}"))]), "model: cannot take what is found at run time"),
        (json!([listed("target", json!({"cwd": "{{ item.value }}"}))]), "target: cannot take what is found"),
        (json!([listed("on_failure_restart", json!(["a"]))]), "would list the members of `g` again"),
        (
            json!([listed("retries", json!(0)), {"id": "b", "depends_on": ["g_0"]}]),
            "found at run time, so name the group",
        ),
        (
            json!([listed("retries", json!(0)), {"id": "b", "prompt": "echo {{ nodes.g.output }}"}]),
            "write `fanouts.g`",
        ),
        (
            json!([{"id": "b", "fanout": {"items": "nodes.a.output.split()"}}]),
            "reads `a`, which may not have run",
        ),
        (json!([{"id": "b", "fanout": {"items": "item.value"}}]), "fanout.items: `item.value` is undefined"),
        (json!([{"id": "b", "fanout": {"count": 1, "limit": 1}}]), "needs `items`, `glob` or `findings`"),
        (json!([{"id": "b", "when": "1 +"}]), "nodes[1].when"),
        (json!([{"id": "b", "depends_on": ["a"], "min_completed": "101%"}]), "a share from `0%` to `100%`"),
        (json!([{"id": "b", "agent": "approval", "model": "m"}]), "model: is not for `approval`"),
        (json!([{"id": "b", "agent": "pipeline"}]), "pipeline: is required when `agent` is `pipeline`"),
        (json!([{"id": "w", "depends_on": ["m"], "fanout": {"count": 1}}, watch]), "`w` waits for this node"),
    ];
    for (mut nodes, expected) in cases {
        nodes.as_array_mut().unwrap().insert(0, json!({"id": "a"}));
        let refusal = build(json!({"nodes": nodes})).unwrap_err();
        assert!(refusal.contains(expected) && refusal.lines().count() == 1, "{nodes}\n{refusal}");
    }
}

/// Single nodes, listed groups, their reducers and calls, each with any earlier dependencies and tolerance.
fn pipelines() -> impl Strategy<Value = Value> {
    (prop::collection::vec((0..5_u8, any::<u8>(), 0..6_u8), 1..7), any::<bool>()).prop_map(|(nodes, fail_fast)| {
        let node = |(index, &(sort, mask, tolerance)): (usize, &(u8, u8, u8))| {
            let mut on: Vec<_> = (0..index).filter(|it| mask >> it & 1 == 1).map(|it| format!("n{it}")).collect();
            let mut node = json!({"id": format!("n{index}")});
            match (sort, nodes[..index].iter().position(|it| it.0 == 0)) {
                (0, _) => node["fanout"] = json!({"items": "[]"}),
                (1, Some(source)) => {
                    node["fanout"] = json!({"batches": {"from": format!("n{source}"), "size": 2}});
                    on.push(format!("n{source}"));
                }
                (2, _) => node = json!({"id": node["id"], "agent": "pipeline", "prompt": "", "pipeline": {"name": "w"}}),
                _ => {}
            }
            match tolerance {
                0 => node["always"] = true.into(),
                1 if !on.is_empty() => node["min_completed"] = "50%".into(),
                _ => {}
            }
            node["depends_on"] = on.into();
            node
        };
        json!({"fail_fast": fail_fast, "nodes": nodes.iter().enumerate().map(node).collect::<Vec<_>>()})
    })
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn a_growing_run_keeps_its_places_its_order_and_its_slots_and_ends(outer in pipelines(), slots in 1..4_u32, seed: u64) {
        let inner = build(json!({"nodes": [{"id": "g", "fanout": {"items": "[]"}}, {"id": "sum", "depends_on": ["g"]}]})).unwrap();
        let graph = Current(build(outer).unwrap().at_start().unwrap());
        let (mut forest, mut random) = (Forest::new(Arc::clone(&graph)), fastrand::Rng::with_seed(seed));
        let (mut running, mut ids, mut retries) = (Vec::new(), Vec::new(), 2);
        loop {
            while let Some(node) = forest.next(Timestamp::MAX, slots) {
                for status in graph.dependencies(node).into_iter().map(|it| forest.status(it)) {
                    prop_assert!(status.phase().is_terminal());
                    prop_assert!(matches!(status, NodeStatus::Completed | NodeStatus::Skipped) || graph.declared(node).is_tolerant());
                }
                if graph.role(node) == Role::Work && random.u8(..8) == 0 {
                    forest.apply(Event::Omit(node));
                    continue;
                }
                forest.apply(Event::Launched(node));
                running.push(node);
                if graph.role(node) == Role::Call {
                    graph.graft(format!("{}#{}", graph.id(node), forest.attempts(node)), &inner, true, Some(node)).unwrap();
                    forest.grow();
                }
            }
            ids.extend(graph.nodes().skip(ids.len()).map(|node| graph.id(node).into_owned()));
            for (node, id) in graph.nodes().zip(&ids) {
                prop_assert_eq!((graph.find(id), &*graph.id(node)), (Some(node), &**id));
            }
            prop_assert_eq!(*forest.tally(), graph.nodes().map(|node| forest.status(node)).collect::<Tally>());
            prop_assert!(running.iter().filter(|node| graph.role(**node).needs_worker()).count() <= slots as usize);
            prop_assert!(running.iter().filter(|it| graph.role(**it) == Role::Call).count() <= slots as usize);
            prop_assert_eq!(running.is_empty(), forest.outcome().is_some());
            if running.is_empty() && retries == 0 {
                break;
            } else if running.is_empty() {
                retries -= 1;
                forest.apply(Event::Retry);
                continue;
            }
            let at = random.usize(..running.len());
            if forest.called_by(running[at]).is_some_and(|it| forest.of_graft(it.index).outcome().is_none()) {
                continue;
            }
            let (node, succeeds) = (running.swap_remove(at), random.u8(..4) > 0);
            if succeeds && graph.role(node) == Role::Lister {
                graph.adopt(graph.with_list(node, &vec![Value::Null; random.usize(..4)]).unwrap());
                forest.expand(node);
            }
            forest.apply(Event::Finished(node, if succeeds { Verdict::Succeeded } else { Verdict::Failed }, START));
        }
    }
}
