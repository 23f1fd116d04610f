//! The variables that a run's nodes draw on. Providers' keys among them stay here.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use agentflow_crds::{Kind, Task};
use agentflow_gateway::{Error, Keys, Network, Origins, Route, model_called, route};
use agentflow_plan::Graph;

type Variables = BTreeMap<String, Vec<u8>>;

/// What a worker gets of a target's Secret, which may hold a provider's key too.
const TARGET_KEYS: &[&str] = &["ssh-privatekey", "identity", "known_hosts"];

/// The content of each Secret and ConfigMap that exists, as it was when the run started or resumed.
pub type Referenced = HashMap<(Kind, String), Variables>;

/// What a run gets from where it runs.
#[derive(Default)]
pub struct Surroundings {
    /// The environment of whoever asked for the run, if nodes may draw on it.
    pub variables: BTreeMap<String, String>,
    /// The providers that it may call.
    pub origins: Origins,
}

/// Everything that `envFrom` and `apiKeyEnv` can mean in one run.
pub struct Environment {
    referenced: Referenced,
    surroundings: Surroundings,
    pub(crate) network: Network,
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}

impl Environment {
    /// Of both sources.
    pub fn new(referenced: Referenced, surroundings: Surroundings) -> Self {
        Self { referenced, network: Network::new(&surroundings.variables), surroundings }
    }

    /// How a task reaches its model.
    pub fn route(&self, task: &Task) -> Result<Route, Error> {
        let referenced = self.env_from(task);
        let route = route(task, &|name| {
            let value = referenced.get(name).map(|value| String::from_utf8_lossy(value).into());
            value.or_else(|| self.surroundings.variables.get(name).cloned())
        })?;
        self.surroundings.origins.allow(task, route)
    }

    /// The task and its `envFrom`, as a worker may have them.
    pub fn for_worker(&self, graph: &Graph, task: Arc<Task>, route: &Route) -> (Arc<Task>, Variables) {
        let mut variables = self.env_from(&task);
        if !graph.calls_models() {
            return (task, variables);
        }
        let provider_env = task.provider.as_ref().and_then(|provider| provider.env.as_ref());
        let keys = Keys::new(graph.key_variables(), |name| {
            let written =
                [Some(&task.env), provider_env, Some(&self.surroundings.variables)].into_iter().flatten();
            let written = written.filter_map(|env| env.get(name)).map(|value| value.clone().into_bytes());
            // A script may be handed a key on purpose, under another name.
            let all = written.chain(variables.get(name).cloned()).filter(|_| task.agent.calls_model());
            all.collect::<Vec<_>>()
        });
        variables.retain(|name, value| !keys.hides(name, value));
        let model =
            if matches!(route, Route::Gateway(_)) { model_called(&task) } else { task.model.as_deref() };
        (Arc::new(Task { model: model.map(Into::into), ..keys.redact(&task) }), variables)
    }

    /// The keys with which a task's target is reached.
    pub fn target_secret(&self, task: &Task) -> Variables {
        let secret = task.target.secret().and_then(|name| self.referenced.get(&(Kind::Secret, name.clone())));
        let wanted = secret
            .into_iter()
            .flatten()
            .filter(|(key, _)| TARGET_KEYS.contains(&key.as_str()) || key.starts_with("AWS_"));
        wanted.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Later sources win.
    fn env_from(&self, task: &Task) -> Variables {
        let mut all = Variables::new();
        for source in &task.env_from {
            let prefix = source.prefix.as_deref().unwrap_or_default();
            let found =
                source.named().and_then(|(kind, named)| self.referenced.get(&(kind, named.name.clone())));
            all.extend(
                found.into_iter().flatten().map(|(name, value)| (format!("{prefix}{name}"), value.clone())),
            );
        }
        all
    }
}
