//! Whoever applies the work, steers it at odd moments, and answers its gates.

use std::cell::RefCell;
use std::time::Duration;

use agentflow_crds::Key;
use agentflow_hub::RunId;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::work::{Work, cap, furniture};
use crate::Change;
use crate::tests::history::{Seen, Wish};
use crate::tests::host::Host;
use crate::tests::provider::NAMESPACES;
use crate::tests::store::Objects;

/// Longer than any delay of the store or outage of the host.
const QUIET: Duration = Duration::from_secs(25);
/// By then a trigger has had its last tick.
const LAST_TICK: Duration = Duration::from_secs(75);

/// Returns when all is at rest.
pub(super) async fn act(host: &Host, work: &Work, objects: &Objects) {
    let owners: Vec<_> = work.objects.iter().map(|it| Owner::new(host, objects, it.clone())).collect();
    let furnish = |namespace| {
        let is_late = host.one_in(12);
        async move {
            if is_late {
                sleep(Duration::from_millis(host.draw(..3000))).await;
            }
            for manifest in furniture(namespace) {
                objects.apply(&manifest);
            }
        }
    };
    let steer = async {
        tokio::join!(biased; join_all(NAMESPACES.map(furnish)), join_all(owners.iter().map(Owner::steer)));
        rest(host, &owners).await;
        if host.one_in(4) {
            host.crash();
            rest(host, &owners).await;
        }
    };
    tokio::select! {
        biased;
        () = steer => {}
        _ = join_all(owners.iter().map(Owner::answer_gates)) => {}
    }
}

async fn rest(host: &Host, owners: &[Owner<'_>]) {
    loop {
        let seen = host.history.lock().len();
        sleep(QUIET).await;
        if host.history.lock().len() == seen && host.is_on() && owners.iter().all(Owner::is_at_rest) {
            return;
        }
    }
}

struct Owner<'a> {
    host: &'a Host,
    objects: &'a Objects,
    key: Key,
    manifest: RefCell<Value>,
}

fn set_edition(manifest: &mut Value, edition: u32) {
    let defaults = if manifest["kind"] == "Pipeline" { "nodeDefaults" } else { "agentDefaults" };
    manifest["spec"][defaults]["env"] = json!({"EDITION": edition.to_string()});
}

impl<'a> Owner<'a> {
    fn new(host: &'a Host, objects: &'a Objects, mut manifest: Value) -> Self {
        set_edition(&mut manifest, 0);
        Self { host, objects, key: objects.apply(&manifest), manifest: manifest.into() }
    }

    fn is_at_rest(&self) -> bool {
        self.objects.get(&self.key).is_none_or(|object| {
            let is_done = object.trigger().is_none() || self.host.elapsed() > LAST_TICK + QUIET;
            is_done && object.status().is_some_and(agentflow_crds::Status::is_at_rest)
        })
    }

    fn change(&self, wish: Wish, change: impl FnOnce(&mut Value)) {
        let manifest = &mut *self.manifest.borrow_mut();
        if manifest["metadata"]["deletionTimestamp"].is_null() {
            change(manifest);
            self.host.note(Seen::Wished(self.key.name.clone(), wish));
            self.objects.apply(manifest);
        }
    }

    fn annotate(&self, wish: Wish, annotation: &str, value: String) {
        self.change(wish, |it| it["metadata"]["annotations"][annotation] = value.into());
    }

    /// Often only until the next status, which is when things are in flux.
    async fn pause(&self) {
        let pause = Duration::from_millis(self.host.draw(..20).pow(3));
        if self.host.one_in(3) {
            _ = timeout(pause, self.objects.changed.notified()).await;
        } else {
            sleep(pause).await;
        }
    }

    async fn steer(&self) {
        let (host, mut edition) = (self.host, 0);
        if !self.manifest.borrow()["spec"]["trigger"].is_null() {
            sleep(Duration::from_secs([0, 9, 69][usize::try_from(host.draw(..3)).unwrap()])).await;
        }
        for turn in 0..host.draw(..7) {
            self.pause().await;
            if host.one_in(6) {
                host.crash_within(host.draw(..12).try_into().unwrap());
            }
            let control =
                |wish, name: &str| self.annotate(wish, &format!("agentflow.dev/{name}"), turn.to_string());
            match host.draw(..16) {
                0 => control(Wish::Rerun, "rerun"),
                1..=4 => control(Wish::Retry, "retry"),
                5 => control(Wish::Stop, "stop"),
                6 => control(Wish::Stop, "stop-now"),
                7 => {
                    edition += 1;
                    self.change(Wish::Edit(edition), |it| set_edition(it, edition));
                }
                8..=10 if !self.manifest.borrow()["spec"]["budget"].is_null() => {
                    let budget = cap(&mut host.random.lock());
                    self.change(Wish::Budget(budget.clone()), |it| it["spec"]["budget"] = budget);
                }
                11 => {
                    self.change(Wish::Suspend(true), |it| it["spec"]["suspend"] = true.into());
                    self.pause().await;
                    self.change(Wish::Suspend(false), |it| it["spec"]["suspend"] = false.into());
                }
                12 => self.delete_unit(),
                13 if host.one_in(2) => {
                    self.change(Wish::Delete, |it| {
                        it["metadata"]["deletionTimestamp"] = it["metadata"]["creationTimestamp"].clone();
                    });
                }
                14 => host.crash(),
                _ => {}
            }
        }
    }

    fn delete_unit(&self) {
        let run = RunId { owner: self.key.name.clone(), sequence: 1 };
        let is_flow = self.manifest.borrow()["kind"] == "Agentiflow";
        let node = if is_flow { "hand#1".into() } else { format!("n{}", self.host.draw(..3)) };
        self.host.note(Seen::Wished(self.key.name.clone(), Wish::DeleteUnit));
        self.objects.tell(Change::UnitDeleted(run, node));
    }

    /// With only what the status says, and not always.
    async fn answer_gates(&self) {
        let mut considered = Vec::new();
        loop {
            let message = self.objects.get(&self.key).and_then(|it| it.status()?.message.clone());
            let annotation = message.as_ref().and_then(|it| it.rsplit_once("annotation ")?.1.split_once('='));
            let Some((annotation, _)) = annotation.filter(|it| !considered.iter().any(|old| old == it.0))
            else {
                self.objects.changed.notified().await;
                continue;
            };
            considered.push(annotation.to_owned());
            self.pause().await;
            match self.host.draw(..8) {
                0 => {}
                1 => self.annotate(Wish::Reject, annotation, "reject".into()),
                _ => self.annotate(Wish::Approve(annotation.into()), annotation, "approve".into()),
            }
        }
    }
}
