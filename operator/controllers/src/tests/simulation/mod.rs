//! Seeded work, users, workers and faults around the real controller, on one thread and a paused clock.
//!
//! `SIMULATION_FROM` is the first seed and `SIMULATION_SEEDS` their number. One seed alone prints its history.

mod check;
mod pods;
mod program;
mod user;
mod work;
mod worker;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::panic;
use std::sync::{Arc, Once};
use std::time::Duration;

use agentflow_hub::machine;
use tokio::time::sleep;

use self::pods::{Employer, Pods};
use self::work::Work;
use super::host::{Host, Life, Trouble};
use super::store::{Client, Objects};

const SEEDS: u64 = 1000;
/// Far more than all timeouts and outages of a seed come to.
const PATIENCE: Duration = Duration::from_hours(3);

thread_local!(static PANICS: Cell<u32> = const { Cell::new(0) });

/// Tokio swallows the panic of a task that nobody joins.
fn count_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
}

/// Starts a controller again after each crash.
async fn keep_up(host: &Arc<Host>, work: &Work, objects: &Arc<Objects>) {
    let (pods, mut crashes) = (Arc::<Pods>::default(), host.draw(..4));
    loop {
        let writes = if crashes > 0 { host.draw(..80).try_into().unwrap() } else { usize::MAX };
        crashes = crashes.saturating_sub(1);
        let surround = |life: Life| {
            let store = Client { objects: objects.clone(), life: life.clone(), begins_stale: false };
            (store, Employer { pods: pods.clone(), life })
        };
        host.control((writes, &work.limits), surround).await;
        sleep(Duration::from_millis(1 + host.draw(..20).pow(3))).await;
        if host.one_in(2) {
            host.cut_power();
        }
    }
}

struct Simulation {
    work: Work,
    host: Arc<Host>,
    /// Why it has not come to rest.
    fault: Option<&'static str>,
}

impl Simulation {
    fn of(seed: u64) -> Self {
        count_panics();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let (runtime, mut random) = (runtime.unwrap(), fastrand::Rng::with_seed(seed));
        let trouble = Trouble { outside: random.u32(..4), disk: random.u32(..7).saturating_sub(5) };
        let (work, objects) = (Work::generate(&mut random), Arc::default());
        let host = runtime.block_on(async { Host::new(random, trouble) });
        let life = async {
            tokio::select! {
                biased;
                () = user::act(&host, &work, &objects) => None,
                () = keep_up(&host, &work, &objects) => unreachable!(),
                () = sleep(PATIENCE) => Some("it never comes to rest"),
            }
        };
        let panics = PANICS.get();
        let fault = panic::catch_unwind(panic::AssertUnwindSafe(|| runtime.block_on(life))).ok().flatten();
        runtime.block_on(async { host.crash() });
        drop(runtime);
        machine::simulate(None);
        Self { work, host, fault: (PANICS.get() > panics).then_some("a task has panicked").or(fault) }
    }

    /// What has come up in it, or the promise that it breaks.
    fn judge(&self) -> anyhow::Result<BTreeSet<String>> {
        let history = self.host.history.lock();
        let verdict = check::promises(&self.work, history.iter().map(|(_, seen)| seen), &self.host.root());
        self.fault.map_or(verdict, |fault| Err(anyhow::anyhow!(fault)))
    }

    fn transcript(&self) -> String {
        let mut text = String::new();
        for (at, seen) in &*self.host.history.lock() {
            writeln!(text, "{:9.3} {seen}", at.as_secs_f64()).unwrap();
        }
        text.replace(&*self.host.root().to_string_lossy(), "")
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn the_promises_hold_for_every_seed() {
    let (first, count) =
        (setting("SIMULATION_FROM").unwrap_or(0), setting("SIMULATION_SEEDS").unwrap_or(SEEDS));
    let (mut met, mut failures) = (BTreeMap::<_, u32>::new(), 0);
    for seed in first..first + count {
        let simulation = Simulation::of(seed);
        if count == 1 {
            println!("{}\n{}", simulation.work, simulation.transcript());
        }
        match simulation.judge() {
            Ok(situations) => situations.into_iter().for_each(|it| *met.entry(it).or_default() += 1),
            Err(broken) => {
                failures += 1;
                println!("SIMULATION_FROM={seed} SIMULATION_SEEDS=1 replays this: {broken:#}");
            }
        }
    }
    println!("seeds by what has come up in them: {met:?}");
    assert_eq!(failures, 0, "of {count} seeds from {first}");
    let unmet: Vec<_> = check::SITUATIONS.split_whitespace().filter(|it| !met.contains_key(*it)).collect();
    assert!(count < SEEDS || unmet.is_empty(), "no seed has come to {unmet:?}");
}

/// A triggered run ends without its worker's answer, the controller crashes, and the run is retried.
#[test]
fn a_retry_after_a_crash_waits_for_the_old_worker_to_go() {
    let simulation = Simulation::of(86_566);
    simulation.judge().unwrap();
    assert!(simulation.work.objects.iter().any(|it| !it["spec"]["trigger"].is_null()));
    let transcript = simulation.transcript();
    let mut lines = transcript.lines();
    for step in [r#""event":"ended""#, "Crash", "Died", r#""event":"retried""#] {
        assert!(lines.any(|line| line.contains(step)), "the seed no longer comes to {step}");
    }
}

#[test]
fn a_seed_gives_the_same_history_again() {
    let first = setting("SIMULATION_FROM").unwrap_or(0);
    for seed in first..first + setting("SIMULATION_SEEDS").unwrap_or(25) {
        let [once, again] = [seed; 2].map(|seed| Simulation::of(seed).transcript());
        let parting = once.lines().zip(again.lines()).find(|(once, again)| once != again);
        assert!(once == again, "seed {seed}: {parting:#?}");
    }
}
