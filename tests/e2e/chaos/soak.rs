//! What a hub holds after many runs.

use std::fs;

use serde_json::{Value, json};

use super::leftovers::Inventory;
use super::{processes, setting};
use crate::conformance::{budgets, pipeline};
use crate::model_server::{ModelServer, Reply};
use crate::support::{Lab, eventually, figure};

/// What the allocator and the pools of threads and connections may have kept of a busier moment.
const SPARE: Usage =
    Usage { resident_kb: 0, heap_kb: 8 << 10, descriptors: 2, sockets: 2, threads: 8, children: 0 };
/// The same of connections to an API server.
const SPARE_IN_CLUSTER: usize = 24;

#[derive(Clone, Copy, Debug)]
struct Usage {
    #[expect(dead_code, reason = "only shown, as it has each page of the program that was ever read")]
    resident_kb: usize,
    heap_kb: usize,
    descriptors: usize,
    sockets: usize,
    threads: usize,
    children: usize,
}

impl Usage {
    fn of(pid: i32) -> Self {
        let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let open: Vec<_> = open.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
        Self {
            resident_kb: figure(pid, "VmRSS:").unwrap(),
            heap_kb: figure(pid, "RssAnon:").unwrap(),
            descriptors: open.len(),
            sockets: open.iter().filter(|it| it.to_string_lossy().starts_with("socket:")).count(),
            threads: figure(pid, "Threads:").unwrap(),
            children: processes::pids().filter(|it| figure(*it, "PPid:") == pid.try_into().ok()).count(),
        }
    }

    fn is_level_with(&self, start: &Self, connections: usize) -> bool {
        self.heap_kb <= start.heap_kb + SPARE.heap_kb
            && self.descriptors <= start.descriptors + SPARE.descriptors + connections
            && self.sockets <= start.sockets + SPARE.sockets + connections
            && self.threads <= start.threads + SPARE.threads
            && self.children == SPARE.children
    }
}

pub(crate) fn many_runs_leave_the_hub_as_it_was(lab: &Lab, usual_runs: usize) {
    let runs = setting("CHAOS_RUNS", usual_runs);
    let (before, server) = (Inventory::of(lab), ModelServer::start_for(lab, |_| Reply::Text("fine".into())));
    poll_in_vain(lab, &server);
    let (hub, size) = (processes::hub(lab).pid, (runs / 2).clamp(1, 10));
    let batches = runs.div_ceil(size);
    let mut start = None;
    for batch in 0..batches {
        run_batch(lab, &server, batch * size..(batch + 1) * size);
        if batch == batches / 10 {
            before.await_nothing_new(lab);
            eprintln!("{} after {} runs: {:?}", lab.mode(), (batch + 1) * size, start.insert(Usage::of(hub)));
        } else if batch % 10 == 9 {
            eprintln!("{} after {} runs: {:?}", lab.mode(), (batch + 1) * size, Usage::of(hub));
        }
    }
    before.await_nothing_new(lab);
    let connections = if lab.tenant.is_some() { SPARE_IN_CLUSTER } else { 0 };
    eventually("the hub to be as it was", || {
        let end = Usage::of(hub);
        eprintln!("{} at the end: {end:?}", lab.mode());
        end.is_level_with(&start.unwrap(), connections)
    });
}

/// A git that fails leaves an orphan to the first process, which the operator is.
fn poll_in_vain(lab: &Lab, server: &ModelServer) {
    let workspace = json!({"git": {"url": format!("{}/none.git", server.origin)}});
    lab.start(
        json!({"trigger": {"git": {}}, "workspace": workspace, "nodes": [{"id": "a", "prompt": "true"}]}),
    );
    lab.trigger_when("the poll to fail", |trigger| trigger["fault"].is_string());
    lab.verb("delete pipeline/test");
}

/// Runs that complete, fail, call a model or write much. Each is read and then deleted.
fn run_batch(lab: &Lab, server: &ModelServer, numbers: std::ops::Range<usize>) {
    let spec = |number: usize| match number % 4 {
        0 => budgets::spec(
            server,
            &json!({"usd": 1}),
            &json!([{"id": "a", "agent": "builtin", "prompt": "Hi."}]),
        ),
        1 => json!({"nodes": [{"id": "a", "prompt": "seq 3000; false"}]}),
        _ => json!({"nodes": [{"id": "a", "prompt": "echo hi", "fanout": {"count": 2}}]}),
    };
    let objects: Vec<Value> =
        numbers.clone().map(|number| pipeline(&format!("run-{number}"), spec(number))).collect();
    let apply = lab.applying("batch", &objects);
    lab.try_verb(&format!("{apply} --wait"));
    for listed in lab.list("pipelines") {
        let fails = listed["spec"]["nodes"][0]["prompt"] == "seq 3000; false";
        assert_eq!(listed["status"]["phase"], if fails { "Failed" } else { "Completed" }, "{listed}");
    }
    assert!(!lab.verb(&format!("logs pipeline/run-{}", numbers.start)).is_empty());
    lab.verb("delete pipelines --all");
}

#[test]
fn in_local_mode() {
    many_runs_leave_the_hub_as_it_was(&Lab::new(), 50);
}
