//! The administrator's limits, and what an operator sees. `cluster::limits` tells the same stories on Kubernetes.

pub(crate) mod budgets;
pub(crate) mod metrics;
mod traces;
pub(crate) mod turns;

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::conformance::pipeline;
use crate::support::{Lab, assert_has, eventually, with_stdin};

/// Spend is counted by the month, so a test of it does not begin just before one ends.
pub(crate) fn keep_within_one_month() {
    let month_in =
        |seconds| (Timestamp::now() + Duration::from_secs(seconds)).to_zoned(TimeZone::UTC).month();
    while month_in(0) != month_in(180) {
        std::thread::sleep(Duration::from_secs(1));
    }
}

impl Lab {
    #[track_caller]
    fn set_limits(&self, limits: &Value) {
        with_stdin(self.verb_command("limits -f -"), &limits.to_string()).expect(0);
    }

    /// A run is counted a moment before or after its status shows it.
    #[track_caller]
    fn metrics_with(&self, parts: &[&str]) -> String {
        let mut scrape = String::new();
        eventually(&format!("{parts:?}"), || {
            scrape = self.verb("metrics");
            parts.iter().all(|part| scrape.contains(part))
        });
        scrape
    }

    #[track_caller]
    fn start_as(&self, name: &str, spec: Value) {
        self.write("named.json", pipeline(name, spec).to_string());
        self.verb("apply -f named.json");
    }

    /// Waits until a Pipeline's status has this value in this field.
    #[track_caller]
    fn await_status(&self, name: &str, field: &str, value: &str) -> Value {
        let what = format!("the {field} of {name} to be {value}");
        self.status_of_when(&format!("pipeline/{name}"), &what, |status| status[field] == value)
    }
}

#[test]
fn limits_are_checked_kept_and_shown() {
    let lab = Lab::new();
    lab.write("good.yaml", "default:\n  budget: {usd: 5}\n");
    lab.write("bad.yaml", "default:\n  budget: {per: week}\n  concurentRuns: 2\n");
    lab.verb("limits -f good.yaml");
    lab.try_verb("limits -f bad.yaml").expect(2).says(&["bad.yaml:2", "bad.yaml:3", "concurrentRuns"]);
    lab.try_verb("limits -f absent.yaml").expect(2).says(&["absent.yaml"]);
    lab.change_host();
    assert_has(&lab.verb("limits"), &["usd: 5"]);
    assert_has(&lab.verb("spend -n any"), &["Budget:    $5 a month, $5.00 left; it renews on"]);
    lab.try_verb("spend --since 2001-01-01").expect(2).says(&["kept only since"]);

    lab.change_host();
    std::fs::write(lab.home().join("limits.json"), "{\"default\": 3}").unwrap();
    lab.try_verb("get pipelines").expect(1).says(&["limits.json"]);
}
