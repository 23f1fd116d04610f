//! `kill -9` of any of the product's processes, during mixed work.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;

use super::jobs::Jobs;
use super::leftovers::Inventory;
use super::processes::{self, Process, Role};
use super::setting;
use crate::support::{Lab, eventually, is_alive};

const USERS: usize = 3;
/// So that the shortest form has each kind of job.
const FEWEST_JOBS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Blow {
    One(Role),
    /// The hub dies in the middle of a line of each journal and ledger.
    TornHub,
    /// A worker's Pod is deleted by force. In local mode, its keeper and the host die with it.
    Machine,
}

/// Dealt out again and again, each time in another order.
const DECK: [Blow; 7] = [
    Blow::One(Role::Command),
    Blow::One(Role::Hub),
    Blow::One(Role::Keeper),
    Blow::One(Role::Worker),
    Blow::One(Role::Node),
    Blow::TornHub,
    Blow::Machine,
];

pub(crate) fn lose_nothing_repeat_nothing_and_leave_nothing(lab: &Lab, usual_kills: usize) {
    let (kills, seed) = (setting("CHAOS_KILLS", usual_kills), setting("CHAOS_SEED", 1));
    let (before, jobs) = (Inventory::of(lab), Jobs::new(lab));
    let (next, is_over) = (AtomicU32::new(0), AtomicBool::new(false));
    let dealt = std::thread::scope(|scope| {
        for _ in 0..USERS {
            scope.spawn(|| {
                let _end = Ending(&is_over);
                while !is_over.load(SeqCst) || next.load(SeqCst) < FEWEST_JOBS {
                    jobs.run(next.fetch_add(1, SeqCst));
                }
            });
        }
        let _end = Ending(&is_over);
        Killer { lab, jobs: &jobs, is_over: &is_over, random: Rng::with_seed(seed as u64) }.deal(kills)
    });
    let attempts = jobs.close();
    before.await_nothing_new(lab);
    eprintln!("{}, seed {seed}: {next:?} jobs, {attempts} script attempts, {dealt:?}", lab.mode());
}

/// Ends the others' work when one thread has finished or failed.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

struct Killer<'a> {
    lab: &'a Lab,
    jobs: &'a Jobs<'a>,
    is_over: &'a AtomicBool,
    random: Rng,
}

impl Killer<'_> {
    fn deal(mut self, kills: usize) -> BTreeMap<Blow, u32> {
        let (mut deck, mut dealt) = (DECK, BTreeMap::new());
        for index in (0..DECK.len()).cycle().take(kills) {
            if index == 0 {
                self.random.shuffle(&mut deck);
            }
            let (progress, pause, pick) =
                (self.jobs.progress(), self.random.u64(..200), self.random.usize(..));
            eventually("work to get on", || self.is_over.load(SeqCst) || self.jobs.progress() > progress);
            std::thread::sleep(Duration::from_millis(pause));
            eventually("a process to kill", || self.is_over.load(SeqCst) || self.strike(deck[index], pick));
            *dealt.entry(deck[index]).or_default() += 1;
        }
        dealt
    }

    /// False if there was nothing to kill.
    fn strike(&self, blow: Blow, pick: usize) -> bool {
        let role = match blow {
            Blow::One(role) => role,
            Blow::TornHub => Role::Hub,
            Blow::Machine => Role::Worker,
        };
        let all = processes::all(self.lab);
        let fitting: Vec<_> = all.iter().filter(|process| process.role == role).collect();
        let Some(victim) = pick.checked_rem(fitting.len()).map(|index| fitting[index]) else { return false };
        self.jobs.hit.lock().unwrap().extend(victim.run.clone());
        match (blow, &victim.run) {
            (Blow::TornHub, _) => victim.kill() && self.tear_journals(victim),
            (Blow::Machine, Some(run)) if self.lab.tenant.is_some() => self
                .lab
                .kubectl(&format!("delete pods -l agentflow.dev/run={run} --force"))
                .contains("deleted"),
            (Blow::Machine, _) => {
                let is_with_it =
                    |it: &&Process| it.role == Role::Hub || it.role == Role::Keeper && it.run == victim.run;
                all.iter().filter(is_with_it).for_each(|process| _ = process.kill());
                victim.kill()
            }
            (Blow::One(_), _) => victim.kill(),
        }
    }

    /// False if the next hub was quicker to take the store's lock.
    fn tear_journals(&self, dying: &Process) -> bool {
        let store = self.lab.store_dir();
        let lock =
            File::open(store.join(if self.lab.tenant.is_some() { "lock" } else { "host/lock" })).unwrap();
        let threads = || fs::read_dir(format!("/proc/{}/task", dying.pid)).map_or(0, Iterator::count);
        while is_alive(dying.pid) || threads() > 1 {
            std::thread::sleep(Duration::from_millis(1));
        }
        if lock.try_lock().is_err() {
            return false;
        }
        for run in fs::read_dir(store.join("runs")).unwrap().map(|entry| entry.unwrap().path()) {
            for name in ["journal.jsonl", "ledger.jsonl"] {
                if let Ok(mut file) = File::options().append(true).open(run.join(name)) {
                    file.write_all(br#"{"at":"2027-01-01T00:00:00Z","event":"fini"#).unwrap();
                }
            }
        }
        true
    }
}

#[test]
fn in_local_mode() {
    lose_nothing_repeat_nothing_and_leave_nothing(&Lab::new(), 3 * DECK.len());
}
