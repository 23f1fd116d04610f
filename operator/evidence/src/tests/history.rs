use std::collections::BTreeSet;

use super::*;
use crate::{Circumstances, Diff, Known, Register, Standing, Tracked};

const CODE: &str = "import db\ndef search(memo):\n  log(memo)\n  run(f'select {memo}')\n  return 1\n\
    def export(name):\n  check(name)\n  eval(name)\n  return 2\ndef other(x):\n  pass";

/// What lasts from run to run.
#[derive(Default)]
struct Lane {
    open: Vec<Known>,
    register: Register,
    /// Of the next run.
    diff: Diff,
}

fn run_on(text: &str) -> Rig {
    let mut rig = Rig::new(&json!({}));
    rig.texts = FILES.iter().map(|path| ((*path).into(), text.into())).collect();
    rig
}

/// A finding on the last line that holds `code`.
fn on(text: &str, code: &str, more: &Value) -> Value {
    let line = text.lines().collect::<Vec<_>>().iter().rposition(|it| it.contains(code)).unwrap() + 1;
    with(json!({"line_range": [line, line]}), more)
}

fn checked(agent: &str, reviewed: &[&str], missing: &[&str]) -> Event {
    let owned = |paths: &[&str]| paths.iter().map(|it| (*it).into()).collect();
    let by = Caller { unit: agent.into(), agent: agent.into(), model: None };
    Event::Checked { reviewed: owned(reviewed), missing: owned(missing), by }
}

impl Lane {
    /// What is open, and then what is gone. Every unit has finished but `cut#1`.
    fn end(&mut self, rig: &Rig) -> Vec<Tracked> {
        let reviewers = BTreeSet::from([String::new(), "script:lint".into()]);
        let has_finished = &|unit: &str| unit != "cut#1";
        let run = Circumstances {
            repository: "acme/ledger",
            reviewers,
            has_finished,
            is_complete: true,
            diff: std::mem::take(&mut self.diff),
        };
        let read = |place| Ok(serde_json::from_str(&rig.journal[usize::try_from(place).unwrap()])?);
        let comparison = rig.evidence.compare(&self.open, &mut self.register, &run, &read).unwrap();
        self.open = serde_json::from_value(json!(comparison.open)).unwrap();
        comparison.open.into_iter().map(|it| it.tracked).chain(comparison.gone).collect()
    }

    fn standings(&mut self, rig: &Rig) -> Vec<Standing> {
        self.end(rig).iter().map(|it| it.status).collect()
    }

    /// The fingerprint of a run's only filing.
    fn file(&mut self, text: &str, finding: &Value) -> String {
        let mut rig = run_on(text);
        rig.file("a#1", finding);
        self.end(&rig).into_iter().find(|it| it.reported).unwrap().fingerprint
    }
}

#[test]
fn a_flaw_keeps_its_fingerprint_and_another_does_not_get_it() {
    let moved =
        format!("# one\n# two\n\n{}", CODE.replace("  run(f'select {memo}')", "\t\trun( f'select {memo}' )"));
    let (edited, copied) =
        (CODE.replace("{memo}')", "{memo} limit 1')"), format!("{CODE}\n  run(f'select {{memo}}')"));
    let (reworded, none) = (json!({"summary": "A memo becomes a query"}), json!({}));
    let widened = CODE.replace("  return 1", "  run(other)");
    let cases = [
        (moved.as_str(), on(&moved, "select", &reworded), true),
        (&moved, on(&moved, "select", &with(reworded.clone(), &json!({"cwe": []}))), false),
        (&moved, on(&moved, "select", &json!({"cwe": []})), true),
        (CODE, on(CODE, "select", &json!({"severity": "critical"})), false),
        (CODE, on(CODE, "select", &json!({"severity": "low"})), false),
        (CODE, json!({"line_range": null}), false),
        (&widened, json!({"line_range": [4, 5]}), false),
        (CODE, json!({"line_range": [2, 5]}), true),
        (CODE, on(CODE, "select", &json!({"cwe": ["CWE-943"]})), true),
        (&edited, on(&edited, "select", &none), false),
        (&copied, json!({"line_range": [4, 4]}), true),
        (&copied, on(&copied, "select", &none), false),
        (CODE, on(CODE, "select", &with(reworded.clone(), &json!({"cwe": ["CWE-200"]}))), false),
        (CODE, on(CODE, "log(", &none), false),
        (CODE, on(CODE, "eval", &none), false),
        (CODE, on(CODE, "select", &json!({"file_path": "b.rs"})), false),
    ];
    for (text, later, is_same) in cases {
        let mut lane = Lane::default();
        let first = lane.file(CODE, &on(CODE, "select", &none));
        assert_eq!(lane.file(text, &later) == first, is_same, "{later} in {text}");
    }
}

#[test]
fn other_code_or_another_severity_gets_no_fingerprint_by_steps_or_in_another_store() {
    let (range, replaced) = (json!({"line_range": [2, 5]}), CODE.replace("log(memo)", "run(other)"));
    let mut lane = Lane::default();
    let first = lane.file(CODE, &range);
    assert_ne!(Lane::default().file(&replaced, &range), first);
    assert_ne!(Lane::default().file(CODE, &with(range.clone(), &json!({"severity": "critical"}))), first);
    assert_ne!(lane.file(&replaced, &range), first);

    let mut lane = Lane::default();
    let first = lane.file(CODE, &json!({"line_range": [4, 4]}));
    assert_eq!(lane.file(&replaced, &json!({"line_range": [4, 4]})), first);
    assert_ne!(lane.file(&replaced, &json!({"line_range": [3, 4]})), first);
}

#[test]
fn every_line_of_a_long_range_counts() {
    let code = (1..=60).map(|line| format!("step({line})")).collect::<Vec<_>>().join("\n");
    let (edited, up_to) = (code.replace("(45)", "(input)"), |last: u32| json!({"line_range": [2, last]}));
    for (earlier, text, later, is_same) in [
        (50, &code, 50, true),
        (50, &code, 53, true),
        (50, &code, 47, true),
        (32, &code, 35, true),
        (50, &code, 54, false),
        (30, &code, 50, false),
        (50, &edited, 50, false),
    ] {
        let mut lane = Lane::default();
        let first = lane.file(&code, &up_to(earlier));
        assert_eq!(lane.file(text, &up_to(later)) == first, is_same, "{earlier} and {later}");
    }
    assert_ne!(Lane::default().file(&code, &up_to(50)), Lane::default().file(&edited, &up_to(50)));

    let mut lane = Lane::default();
    let first = lane.file(&code, &up_to(50));
    lane.open =
        serde_json::from_str(&json!(lane.open).to_string().replace(r#""ends""#, r#""unread""#)).unwrap();
    lane.register = Register::default();
    assert_eq!(lane.file(&code, &up_to(50)), first, "what an earlier release has kept");
    assert_eq!(lane.open[0].tracked.status, Standing::Open);
}

#[test]
fn stores_and_lanes_agree_on_a_fingerprint() {
    let (mut lane, moved) = (Lane::default(), format!("# one\n{CODE}"));
    let first = lane.file(CODE, &on(CODE, "select", &json!({})));
    assert_eq!(
        Lane::default().file(&moved, &on(&moved, "select", &json!({"summary": "Other words"}))),
        first
    );
    let mut other = Lane { register: lane.register, ..Lane::default() };
    assert_eq!(other.file(CODE, &json!({"line_range": [2, 5], "cwe": []})), first);
    assert_eq!(
        (other.open[0].tracked.status, other.open[0].tracked.rule.as_deref()),
        (Standing::New, Some("CWE-89"))
    );
}

#[test]
fn twins_keep_their_own_fingerprints_wherever_lines_are_added() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..20 {
        let mut lines: Vec<_> =
            (0..6).flat_map(|n| [format!("def f{n}():"), "eval(x)".into(), "return".into()]).collect();
        let (mut lane, mut first) = (Lane::default(), None);
        for round in 0..4 {
            let mut rig = run_on(&lines.join("\n"));
            let mut places: Vec<_> = (1..=lines.len()).filter(|line| lines[line - 1] == "eval(x)").collect();
            random.shuffle(&mut places);
            for line in places {
                rig.file(
                    "a#1",
                    &json!({"line_range": [line, line], "summary": format!("Words {}", random.u8(..))}),
                );
            }
            let mut all = lane.end(&rig);
            all.sort_by_key(|it| it.finding().line_range);
            let names: Vec<_> = all.into_iter().map(|it| it.fingerprint).collect();
            assert_eq!(names.iter().collect::<HashSet<_>>().len(), 6);
            assert_eq!(names, *first.get_or_insert(names.clone()), "{lines:?}");
            lines.insert(random.usize(..=lines.len()), format!("step{round}()"));
        }
    }
}

#[test]
fn only_a_finished_review_of_the_whole_file_by_the_same_reviewer_loses_a_finding() {
    type Step = fn(&mut Rig);
    let cases: [(Step, Standing); 9] = [
        (|_| (), Standing::Open),
        (|rig| rig.review("a#1", &["b.rs"]), Standing::Open),
        (|rig| rig.review("cut#1", &["a.rs"]), Standing::Open),
        (|rig| rig.record(&checked("script:lint", &["a.rs"], &[])), Standing::Open),
        (
            |rig| {
                let part = json!({"path": "a.rs", "line_range": [1, 9]});
                for (depth, coordinates) in [("reviewed", part), ("unreviewed", json!({"path": "a.rs"}))] {
                    let mark = json!({"kind": "file", "depth": depth, "coordinates": coordinates});
                    rig.call("a#1", Tool::AssetsMark, &mark).unwrap();
                }
            },
            Standing::Open,
        ),
        (
            |rig| {
                rig.review("a#1", &["a.rs"]);
                let verdict = json!({"kind": "file", "coordinates": {"path": "a.rs"}, "status": "disputed"});
                rig.call("b#1", Tool::AssetsVerify, &verdict).unwrap();
            },
            Standing::Open,
        ),
        (|rig| rig.record(&checked("lead", &[], &["b.rs"])), Standing::Open),
        (|rig| rig.record(&checked("lead", &[], &["a.rs"])), Standing::Gone),
        (|rig| rig.review("b#1", &["a.rs"]), Standing::Gone),
    ];
    for (index, (step, standing)) in cases.into_iter().enumerate() {
        let (mut lane, mut rig) = (Lane::default(), run_on(CODE));
        lane.file(CODE, &on(CODE, "select", &json!({})));
        step(&mut rig);
        assert_eq!(lane.standings(&rig), [standing], "case {index}");
    }
}

#[test]
fn a_finding_follows_its_code_into_a_renamed_file_and_is_new_again_after_it_was_gone() {
    let (mut lane, mut renamed, mut clean) = (Lane::default(), run_on(CODE), run_on(CODE));
    let (first, there) =
        (lane.file(CODE, &on(CODE, "select", &json!({}))), on(CODE, "select", &json!({"file_path": "b.rs"})));
    renamed.file("a#1", &there);
    renamed.record(&checked("lead", &[], &["a.rs"]));
    assert_eq!(lane.standings(&renamed), [Standing::Open]);
    clean.review("a#1", &["b.rs"]);
    assert_eq!(lane.standings(&clean), [Standing::Gone]);
    assert_eq!(lane.standings(&clean), []);
    assert_eq!((lane.file(CODE, &there), lane.open[0].tracked.status), (first.clone(), Standing::New));

    // Back at its first place it is the same, unless it is still open at the second.
    let here = on(CODE, "select", &json!({}));
    let register = serde_json::from_value(json!(lane.register)).unwrap();
    assert_eq!(Lane { register, ..Lane::default() }.file(CODE, &here), first);
    assert_ne!(lane.file(CODE, &here), first);
}

#[test]
fn a_finding_without_a_file_goes_only_when_everything_is_reviewed() {
    let (mut lane, mut rig) = (Lane::default(), run_on(CODE));
    let about =
        |words| json!({"scope": "repo", "file_path": null, "line_range": null, "cwe": [], "summary": words});
    let first = lane.file(CODE, &about("No request is ever authenticated"));
    assert_eq!(lane.file(CODE, &about("No request is authenticated at all")), first);
    rig.review("a#1", &FILES[..2]);
    assert_eq!(lane.standings(&rig), [Standing::Open]);
    rig.review("a#1", &FILES);
    lane.diff.is_limited = true;
    assert_eq!(lane.standings(&rig), [Standing::Open]);
    assert_eq!(lane.standings(&rig), [Standing::Gone]);
}
