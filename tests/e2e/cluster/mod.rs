//! The operator on a real Kubernetes. These tests run only under `hack/cluster`, and on no other cluster.

mod access;
mod agents;
mod applying;
mod aws;
mod chaos;
mod chart;
mod console;
mod deletion;
mod dns;
mod example;
mod executors;
mod fixtures;
mod gitops;
mod inputs;
mod installation;
mod limits;
mod link;
mod outages;
mod proxy;
mod reading;
mod restarts;
mod tenant;
mod workers;
mod writes;

pub(crate) use installation::{mending, state_dir};
pub(crate) use tenant::{BUSYBOX, Tenant, WORK_CLAIM, WORKERS};

mod conformance {
    crate::conformance::suite!(lab: in_cluster, ignored: true);
}
