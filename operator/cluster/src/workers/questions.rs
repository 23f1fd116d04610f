//! Asks repositories on a trigger's behalf.
//!
//! The operator itself only lists refs, and only on the hosts that the chart names. Any other question is asked
//! by a Pod in the object's namespace, so that a manifest reaches nothing that its own workers could not.

use std::collections::BTreeMap;
use std::time::Duration;

use agentflow_controllers::blocking;
use agentflow_crds::{GitQuestion, GitSource, Kind, Resource};
use futures::{StreamExt, future};
use k8s_openapi::api::core::v1::{Pod, Secret};
use serde_json::Value;

use super::manifest::{ASKER_LABEL, OWNER_LABEL, QUESTION_LABEL, question_pod};
use super::{PodLauncher, fate};
use crate::{api, watch};

/// Leaves time to pull the image, and to fetch a long history.
const PATIENCE: Duration = Duration::from_mins(10);
/// A redirect could lead to any address.
const NO_REDIRECTS: [(&str, &str); 3] = [
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "http.followRedirects"),
    ("GIT_CONFIG_VALUE_0", "false"),
];

impl PodLauncher {
    pub(super) async fn ask(
        &self,
        owner: &Resource,
        source: GitSource,
        question: GitQuestion,
    ) -> Result<String, String> {
        let is_known =
            source.host().is_some_and(|host| self.0.settings.git_hosts.iter().any(|it| it == host));
        if is_known && question == GitQuestion::Tip {
            let keys = self.keys_of(owner, &source).await?;
            let _turn = self.0.listing.acquire().await;
            let variables =
                std::env::vars_os().chain(NO_REDIRECTS.map(|(name, it)| (name.into(), it.into())));
            let variables = variables.collect();
            return blocking(move || agentflow_worker::ask_git(&source, &question, variables, keys.as_ref()))
                .await;
        }
        let pod = question_pod(&self.0.settings, owner, &source, &question, &self.0.asker);
        self.run_errand(&owner.key().namespace, &pod, ("ask git", "asked git")).await
    }

    /// Returns the Pod's answer. The words say what it is to do, and what it did.
    pub(super) async fn run_errand(
        &self,
        namespace: &str,
        pod: &Value,
        (to_do, did): (&str, &str),
    ) -> Result<String, String> {
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        let uid = pod["metadata"]["labels"][OWNER_LABEL].as_str().unwrap_or_default();
        let (pods, labels) =
            (api::of_type::<Pod>(&self.0.client, Some(namespace)), format!("{OWNER_LABEL}={uid}"));
        // Those that an earlier operator has left.
        api::delete_labelled(&pods, &format!("{labels},{ASKER_LABEL},{ASKER_LABEL}!={}", self.0.asker)).await;
        let asked = async {
            let created = api::insist(|| api::create(&pods, pod)).await;
            created.map_err(|error| format!("cannot create a Pod to {to_do}: {}", api::explain(&error)))?;
            answer_of(pods.clone(), name).await
        };
        let answer = tokio::time::timeout(PATIENCE, asked).await;
        api::delete_labelled(&pods, &format!("{labels},{QUESTION_LABEL}={name}")).await;
        let answer = answer.unwrap_or_else(|_| Err(format!("the Pod {name} did not answer")));
        // Without its name, so that the same fault is not written to the status again.
        answer.map_err(|cause| cause.replace(name, &format!("that {did}")))
    }

    async fn keys_of(
        &self,
        owner: &Resource,
        source: &GitSource,
    ) -> Result<Option<BTreeMap<String, Vec<u8>>>, String> {
        let Some(named) = &source.secret_ref else { return Ok(None) };
        let found = self.api::<Secret>(owner).get(&named.name).await.map_err(|it| api::explain(&it))?;
        Ok(api::parse(Kind::Secret, &found).0.variables())
    }
}

async fn answer_of(pods: api::Api, name: &str) -> Result<String, String> {
    let mut answers = watch::one(pods, name).filter_map(|pod| future::ready(fate::answer(name, &pod)));
    answers.next().await.unwrap_or_else(|| Err(format!("the Pod {name} was deleted")))
}
