use std::fs;
use std::path::PathBuf;

use agentflow_crds::Usd;
use agentflow_plan::Cap;
use jiff::civil::date;
use serde_json::{Value, json};

use super::archive::Heading;
use super::*;

fn spender() -> Spender {
    Spender { namespace: "team".into(), resource: "pipeline/review".into(), repository: None }
}

fn tokens(count: u64) -> Spend {
    Spend { usd: Some(Usd::ZERO), tokens: Some(count) }
}

fn purse_with(budget: &str, charges: &[(Date, Spend)]) -> Purse {
    let limits = Limits::read("", format!("default: {{budget: {budget}}}").as_bytes()).unwrap();
    let mut purse = Purses::empty(&limits, "team");
    for (day, spend) in charges {
        purse.charge(Heading { day: *day, spender: spender(), model: None }, (*spend).into());
    }
    purse
}

fn used_up(purse: &Purse, today: Date) -> Option<Cap> {
    purse.account(today).used_up(&purse.allowance.as_ref().unwrap().caps)
}

#[test]
fn a_budget_is_low_from_four_fifths_and_whole_again_in_the_next_period() {
    let charges = [(date(2027, 1, 30), tokens(79)), (date(2027, 1, 31), tokens(1))];
    let low = |purse: &Purse, today| purse.standing(today).unwrap().low;
    assert!(!low(&purse_with("{tokens: 100}", &charges[..1]), date(2027, 1, 31)));
    assert!(low(&purse_with("{tokens: 100}", &charges), date(2027, 1, 31)));
    assert!(!low(&purse_with("{tokens: 100, per: day}", &charges), date(2027, 1, 31)));

    let mut purse = purse_with("{tokens: 80}", &charges);
    assert_eq!(used_up(&purse, date(2027, 1, 31)), Some(Cap::Tokens(80)));
    assert_eq!((used_up(&purse, date(2027, 2, 1)), low(&purse, date(2027, 2, 1))), (None, false));
    for (month, calls) in [(2, 3), (3, 4), (4, 3)] {
        purse
            .charge(Heading { day: date(2027, month, 1), spender: spender(), model: None }, tokens(1).into());
        assert_eq!(purse.report("team", Some(Date::MIN), date(2027, month, 1)).total.calls, calls);
    }
}

#[test]
fn a_clock_that_was_set_ahead_has_erased_no_spend() {
    let (today, ahead) = (date(2027, 1, 30), date(2031, 6, 1));
    let purse = purse_with("{tokens: 80}", &[(today, tokens(79)), (ahead, tokens(1))]);
    assert_eq!(used_up(&purse, today), Some(Cap::Tokens(80)));

    let store = tempfile::tempdir().unwrap();
    let runs = Runs::in_store(store.path()).unwrap();
    let load = |day| Archive::load(store.path(), &runs, day).unwrap();
    for _ in 0..2 {
        let sums = vec![(Heading { day: today, spender: spender(), model: None }, tokens(40).into())];
        load(today).0.write(Line::Summed { run: None, sums }).unwrap();
    }
    load(ahead);
    assert_eq!(load(today).1.into_values().map(|it| it.spend.tokens).collect::<Vec<_>>(), [Some(80)]);
}

#[test]
fn an_unknown_cost_blocks_its_own_cap_and_period_unless_it_is_allowed() {
    let (today, unpriced) = (date(2027, 1, 2), Spend { usd: None, tokens: Some(5) });
    let blocks = |budget, day| used_up(&purse_with(budget, &[(today, unpriced)]), day).is_some();
    assert!(blocks("{usd: 9}", today));
    assert!(!blocks("{usd: 9}", date(2027, 2, 1)));
    assert!(!blocks("{tokens: 9}", today));
    assert!(!blocks("{usd: 9, allowUnknown: true}", today));
}

/// A store whose process died with a ledger open after its first line.
struct Crashed(tempfile::TempDir);

impl Crashed {
    fn with(events: &[Value]) -> Self {
        let store = Self(tempfile::tempdir().unwrap());
        let line = |event: &Value| {
            let mut line = event.clone();
            (line["at"], line["node"], line["attempt"]) = (json!(machine::now()), json!("a"), json!(1));
            format!("{line}\n")
        };
        fs::create_dir_all(store.ledger().parent().unwrap()).unwrap();
        fs::write(store.ledger(), events.iter().map(line).collect::<String>()).unwrap();
        let opened = Line::Opened { run: "uid-1".into(), from: 1, spender: spender() };
        store.load().unwrap().archive.lock().write(opened).unwrap();
        store
    }

    fn ledger(&self) -> PathBuf {
        self.0.path().join("runs/uid-1/ledger.jsonl")
    }

    fn load(&self) -> io::Result<Treasury> {
        Treasury::load(self.0.path(), &Runs::in_store(self.0.path())?)
    }

    fn total(&self) -> Amount {
        let since = oldest_kept(day_of(machine::now()));
        self.load().unwrap().report("team", Some(since)).unwrap().total
    }
}

fn reserved(call: u64, worst: u64) -> Value {
    json!({"event": "reserved", "call": call, "model": "m", "worst": tokens(worst)})
}

#[test]
fn a_ledger_that_was_left_open_counts_once_and_its_calls_in_flight_in_full() {
    let settled = |call: u64, count| json!({"event": "settled", "call": call, "spend": tokens(count)});
    let store = Crashed::with(&[
        reserved(1, 5000),
        reserved(2, 900),
        settled(2, 7),
        reserved(3, 9),
        settled(3, 0),
        reserved(4, 100),
    ]);
    let expected = Amount { calls: 2, ..tokens(107).into() };
    assert_eq!([store.total(), store.total()], [expected; 2]);
    fs::remove_file(store.ledger()).unwrap();
    assert_eq!(store.total(), expected);
}

#[test]
fn a_lost_ledger_is_unknown_spend_and_a_damaged_archive_is_named() {
    let store = Crashed::with(&[reserved(1, 5)]);
    fs::remove_file(store.ledger()).unwrap();
    assert_eq!(store.total().spend, Spend::UNKNOWN);
    fs::write(store.0.path().join("spend.jsonl"), "damaged\n").unwrap();
    assert!(store.load().unwrap_err().to_string().contains("spend.jsonl: line 1 is damaged"));
}
