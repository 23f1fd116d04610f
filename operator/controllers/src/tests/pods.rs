//! Real workers, each on a thread that stands for its Pod.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use agentflow_hub::WorkerId;
use agentflow_worker::{Config, Dial};
use parking_lot::Mutex;
use tokio::io::DuplexStream;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{oneshot, watch};

use super::host::{Host, PIPE_BYTES};

pub(super) fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// The workers that cannot get through.
type CutOff = watch::Sender<HashSet<u32>>;

struct Phone(u32, Arc<Host>, CutOff);

impl Dial for Phone {
    type Io = DuplexStream;

    async fn dial(&self) -> io::Result<Option<DuplexStream>> {
        let (worker, mut cut_off) = (self.0, self.2.subscribe());
        let Some(mut hub) = (!cut_off.borrow().contains(&worker)).then(|| self.1.dial()).flatten() else {
            return Ok(None);
        };
        let (ours, mut theirs) = tokio::io::duplex(PIPE_BYTES);
        tokio::spawn(async move {
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut theirs, &mut hub) => {}
                _ = cut_off.wait_for(|workers| workers.contains(&worker)) => {}
            }
            drop(hub);
        });
        Ok(Some(ours))
    }
}

struct Pod {
    /// Dropping it kills the worker.
    power: oneshot::Sender<()>,
    /// Closes when the worker has ended.
    alive: watch::Receiver<()>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
pub(super) struct Pods {
    pub(super) cut_off: CutOff,
    existing: Mutex<BTreeMap<u32, Pod>>,
}

impl Pods {
    /// Adopts one that exists, as the API server has us do.
    pub(super) fn create(&self, host: &Arc<Host>, worker: &WorkerId, scratch: PathBuf) {
        self.existing.lock().entry(worker.number).or_insert_with(|| {
            let config = Config { id: worker.to_string(), scratch, ..Config::default() };
            let phone = Phone(worker.number, host.clone(), self.cut_off.clone());
            let ((power, killed), (life, alive)) = (oneshot::channel(), watch::channel(()));
            let thread = std::thread::spawn(move || {
                runtime().block_on(async {
                    tokio::select! {
                        served = agentflow_worker::serve(config, phone) => served.unwrap(),
                        _ = killed => {}
                    }
                });
                drop(life);
            });
            Pod { power, alive, thread }
        });
    }

    pub(super) async fn ended(&self, worker: u32) {
        let alive = self.existing.lock().get(&worker).map(|pod| pod.alive.clone());
        if let Some(mut alive) = alive {
            _ = alive.changed().await;
        }
    }

    /// Removes one Pod or all, and every sign that they were there.
    pub(super) fn collect(&self, worker: Option<u32>) {
        for (_, pod) in self.existing.lock().extract_if(.., |number, _| worker.is_none_or(|it| it == *number))
        {
            drop(pod.power);
            pod.thread.join().unwrap();
        }
    }
}
