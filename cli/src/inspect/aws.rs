//! Shows an instance or a task with its defaults filled in.

use agentflow_aws::{Plan, Wishes};
use agentflow_crds::Target;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Rented {
    #[serde(flatten)]
    plan: Plan,
    #[serde(flatten)]
    wishes: Wishes,
    shared: Option<String>,
    secret: Option<String>,
}

impl Rented {
    pub(super) fn of(target: &Target) -> Option<Self> {
        let (shared, secret) = (target.shared().cloned(), target.secret().cloned());
        Some(Self { plan: Plan::of(target)?, wishes: Wishes::of(target), shared, secret })
    }

    pub(super) fn text(&self) -> String {
        let agents = Some(self.wishes.install_agents.join(", ")).filter(|it| !it.is_empty());
        let details = [
            self.shared.as_ref().map(|name| format!("\nshared as {name}")),
            agents.map(|agents| format!("\ninstalls {agents}")),
            self.secret.as_ref().map(|name| format!("\ncredentials of secret/{name}")),
        ];
        format!("{}{}", self.plan, details.into_iter().flatten().collect::<String>())
    }
}
