//! Every metric. No label names a run, a resource or a repository, so series do not grow with those.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::{counter, gauge};
use prometheus_client::registry::{Metric, Registry};

/// That of [`Metrics::render`].
pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Those of this process.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

const QUICK: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];
const SLOW: [f64; 14] =
    [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 1800.0, 3600.0, 14400.0];

type Counter = counter::Counter<f64, AtomicU64>;
type Gauge = gauge::Gauge<f64, AtomicU64>;
type Labels = Vec<(&'static str, String)>;

/// One metric, with a series for each set of labels' values.
#[derive(Debug)]
pub struct Series<M> {
    labels: &'static [&'static str],
    family: Family<Labels, M>,
}

impl<M: Clone> Series<M> {
    fn of(&self, values: &[&str]) -> M {
        debug_assert_eq!(values.len(), self.labels.len());
        let labels = self.labels.iter().zip(values).map(|(name, value)| (*name, (*value).into()));
        self.family.get_or_create_owned(&labels.collect())
    }
}

impl Series<Counter> {
    /// Counts.
    pub fn add(&self, labels: &[&str], amount: f64) {
        self.of(labels).inc_by(amount);
    }
}

impl Series<Gauge> {
    /// Adds to what the coming scrape shows, which starts from nothing.
    pub fn show(&self, labels: &[&str], amount: f64) {
        self.of(labels).inc_by(amount);
    }
}

impl Series<Histogram> {
    /// Takes one measurement.
    pub fn observe(&self, labels: &[&str], time: Duration) {
        self.of(labels).observe(time.as_secs_f64());
    }
}

fn register<M>(
    registry: &mut Registry,
    (name, help): (&str, &str),
    labels: &'static [&'static str],
    new: fn() -> M,
) -> Series<M>
where
    Family<Labels, M>: Metric,
{
    let family = Family::new_with_constructor(new);
    registry.register(name, help.trim().trim_end_matches('.'), family.clone());
    Series { labels, family }
}

fn quick() -> Histogram {
    Histogram::new(QUICK)
}

fn slow() -> Histogram {
    Histogram::new(SLOW)
}

/// Each field's name and comment are the metric's name and help.
macro_rules! metrics {
    ($(#[doc = $help:literal] $name:ident[$($label:ident),*]: $kind:ty = $new:expr;)+) => {
        /// Every metric.
        #[derive(Debug)]
        pub struct Metrics {
            registry: Registry,
            $(#[doc = $help] pub $name: Series<$kind>,)+
        }

        impl Metrics {
            /// Each one's name, type, labels and help.
            pub const LIST: &[(&str, &str, &[&str], &str)] =
                &[$((stringify!($name), stringify!($kind), &[$(stringify!($label)),*], $help)),+];

            fn new() -> Self {
                let mut registry = Registry::with_prefix("agentflow");
                Self {
                    $($name: register(&mut registry, (stringify!($name), $help), &[$(stringify!($label)),*], $new),)+
                    registry,
                }
            }
        }
    };
}

metrics! {
    /// Runs that have not ended: `running`, `queued`, or `blocked` before they ask for a place.
    runs[namespace, state]: Gauge = Gauge::default;
    /// Runs that have ended.
    runs_finished[namespace, kind, phase, reason]: Counter = Counter::default;
    /// Time from a run's start or continuation to its end, without its wait for a turn.
    run_duration_seconds[kind]: Histogram = slow;
    /// How long runs that had to wait for a turn did.
    run_wait_seconds[namespace]: Histogram = slow;
    /// Attempts at work.
    units_running[namespace]: Gauge = Gauge::default;
    /// Attempts that have ended, as `Completed` or with their reason.
    units_finished[namespace, agent, outcome]: Counter = Counter::default;
    /// Dollars charged, as far as they are known.
    spend_usd[namespace, model]: Counter = Counter::default;
    /// Tokens charged, as far as they are known.
    spend_tokens[namespace, model]: Counter = Counter::default;
    /// Charges whose dollars or tokens are unknown.
    spend_unknown[namespace, model]: Counter = Counter::default;
    /// Known dollars spent in the budget's present period, or else this month.
    namespace_spent_usd[namespace]: Gauge = Gauge::default;
    /// Known tokens spent in the budget's present period, or else this month.
    namespace_spent_tokens[namespace]: Gauge = Gauge::default;
    /// The cap on dollars for each period.
    namespace_budget_usd[namespace]: Gauge = Gauge::default;
    /// The cap on tokens for each period.
    namespace_budget_tokens[namespace]: Gauge = Gauge::default;
    /// 1 when 80% of a cap is spent.
    namespace_budget_low[namespace]: Gauge = Gauge::default;
    /// Time of one step of a run, with its journal's sync.
    reconcile_duration_seconds[kind]: Histogram = quick;
    /// Model calls that have ended: `ok`, `provider_error`, `cut_off`, `unavailable`, `refused`, `budget_exhausted` or `cancelled`.
    gateway_calls[namespace, outcome]: Counter = Counter::default;
    /// Time from a call's arrival until it is first sent: waiting for room, and making its reservation durable.
    gateway_wait_seconds[model]: Histogram = quick;
    /// Time from a call's arrival to the end of its reply.
    gateway_call_duration_seconds[model]: Histogram = slow;
    /// Spans that no collector has taken.
    spans_dropped[cause]: Counter = Counter::default;
}

impl Metrics {
    /// The text of one scrape, with the gauges that `show` sets.
    pub fn render(&self, show: impl FnOnce(&Self)) -> String {
        static SCRAPE: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _alone = SCRAPE.lock();
        for gauge in [
            &self.runs,
            &self.units_running,
            &self.namespace_spent_usd,
            &self.namespace_spent_tokens,
            &self.namespace_budget_usd,
            &self.namespace_budget_tokens,
            &self.namespace_budget_low,
        ] {
            gauge.family.clear();
        }
        show(self);
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = encode(&mut text, &self.registry);
        text
    }
}
