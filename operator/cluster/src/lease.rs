//! Sees to it that one operator leads.
//!
//! A leader that cannot reach the API server carries on, so that runs do too. It is the lock on the
//! state directory that keeps two from ever writing the same journal.

use std::time::Duration;

use agentflow_crds::ObjectMeta;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use tokio::time::{Instant, sleep, timeout};

use crate::api;

const DURATION_SECONDS: u16 = 15;
const RENEW_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Leadership {
    leases: kube::Api<Lease>,
    name: String,
    identity: String,
}

impl Leadership {
    pub(crate) fn new(client: kube::Client, namespace: &str, name: &str, identity: &str) -> Self {
        Self {
            leases: kube::Api::namespaced(client, namespace),
            name: name.into(),
            identity: identity.into(),
        }
    }

    fn rival<'a>(&self, lease: &'a Lease) -> Option<&'a str> {
        lease
            .spec
            .as_ref()?
            .holder_identity
            .as_deref()
            .filter(|holder| !holder.is_empty() && *holder != self.identity)
    }

    /// Waits until the lease is free, or has not been renewed for its duration by our own clock.
    pub(crate) async fn acquire(&self) {
        let mut seen = (None, Instant::now());
        loop {
            let attempt = async {
                let lease = self.leases.get_opt(&self.name).await?.unwrap_or_default();
                if lease.metadata.resource_version != seen.0 {
                    seen = (lease.metadata.resource_version.clone(), Instant::now());
                }
                let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
                let duration = seconds.and_then(|it| it.try_into().ok()).unwrap_or(DURATION_SECONDS.into());
                let held = self.rival(&lease).is_some() && seen.1.elapsed() < Duration::from_secs(duration);
                if held { Ok(false) } else { self.write(lease, Some(&self.identity)).await.map(|()| true) }
            };
            match attempt.await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!("cannot take the lease: {}", api::explain(&error)),
            }
            sleep(api::RETRY_PAUSE).await;
        }
    }

    /// Renews the lease until another operator has it, and returns that one's name.
    pub(crate) async fn keep(&self) -> String {
        loop {
            sleep(RENEW_PAUSE).await;
            match timeout(RENEW_PAUSE, self.hand_to(Some(&self.identity))).await {
                Ok(Ok(Some(rival))) => return rival,
                Ok(Ok(None)) => {}
                Ok(Err(error)) => tracing::warn!("cannot renew the lease: {}", api::explain(&error)),
                Err(_) => tracing::warn!("cannot renew the lease: the API server does not answer"),
            }
        }
    }

    /// Lets the next operator start without waiting.
    pub(crate) async fn release(&self) {
        _ = timeout(api::RETRY_PAUSE * 2, self.hand_to(None)).await;
    }

    /// Returns the rival instead, if one holds the lease.
    async fn hand_to(&self, holder: Option<&str>) -> kube::Result<Option<String>> {
        let lease = self.leases.get_opt(&self.name).await?.unwrap_or_default();
        match self.rival(&lease) {
            Some(rival) => Ok(Some(rival.into())),
            None => self.write(lease, holder).await.map(|()| None),
        }
    }

    /// Fails when the lease has changed since it was read.
    async fn write(&self, lease: Lease, holder: Option<&str>) -> kube::Result<()> {
        let (mut spec, now) = (lease.spec.unwrap_or_default(), Some(MicroTime(Timestamp::now())));
        if holder.is_some() && holder != spec.holder_identity.as_deref() {
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            spec.acquire_time.clone_from(&now);
        }
        (spec.holder_identity, spec.renew_time) = (holder.map(String::from), now);
        spec.lease_duration_seconds = Some(DURATION_SECONDS.into());
        let lease = Lease {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..lease.metadata },
            spec: Some(spec),
        };
        let options = PostParams::default();
        match lease.metadata.resource_version {
            Some(_) => self.leases.replace(&self.name, &options, &lease).await.map(drop),
            None => self.leases.create(&options, &lease).await.map(drop),
        }
    }
}
