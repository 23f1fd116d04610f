//! Decides where a node's model calls go, and which key goes with them.

use agentflow_agents::model_sent;
use agentflow_crds::{Agent, Auth, Billing, Dialect, Maker, Provider, Task};

use crate::{Error, Upstream};

const KIMI_MODEL: &str = "kimi-k2.7-code";

/// How a node reaches its model.
#[derive(Clone, Debug)]
pub enum Route {
    /// It is a script that was given none.
    None,
    /// By the program's own login and settings.
    Login,
    /// A file of replies stands in for it.
    Script(Dialect),
    /// Through the gateway.
    Gateway(Box<Upstream>),
}

impl Route {
    /// What the model that the worker offers speaks.
    pub fn dialect(&self) -> Option<Dialect> {
        match self {
            Self::None | Self::Login => None,
            Self::Script(dialect) => Some(*dialect),
            Self::Gateway(upstream) => Some(upstream.dialect),
        }
    }

    /// Who pays.
    pub fn billing(&self) -> Option<Billing> {
        match self {
            Self::None => None,
            Self::Login => Some(Billing::Subscription),
            Self::Script(_) => Some(Billing::Scripted),
            Self::Gateway(_) => Some(Billing::ApiKey),
        }
    }
}

/// `outer` looks a variable up in the node's `envFrom`, and then in the caller's environment.
pub fn route(task: &Task, outer: &dyn Fn(&str) -> Option<String>) -> Result<Route, Error> {
    let absent = Provider::default();
    let node = Node { task, provider: task.provider.as_ref().unwrap_or(&absent), outer };
    if task.needs_model() {
        // That key is beyond the hub's reach, so its calls are beyond the gateway's.
        let is_in_shell =
            |error: &Error| matches!(error, Error::MissingKey(_)) && task.takes_keys_from_shell();
        node.route().or_else(|error| if is_in_shell(&error) { Ok(Route::Login) } else { Err(error) })
    } else {
        // Defaults hand providers to scripts that never call one.
        let is_offered = task.auth.is_none() && node.names_provider();
        Ok(is_offered.then(|| node.route().ok()).flatten().unwrap_or(Route::None))
    }
}

/// The route that a node has when every key that it could use is set.
pub fn sample_route(task: &Task) -> Result<Route, Error> {
    let is_address = |name: &str| name.ends_with("_BASE_URL");
    route(task, &|name| (!is_address(name)).then(|| "sample".into()))
}

/// The model that the node's program asks for, if that is known beforehand.
pub fn model_of(task: &Task) -> Option<&str> {
    model_sent(task.agent, model_named(task)?)
}

/// Without the maker that Pi's names may start with.
fn model_named(task: &Task) -> Option<&str> {
    let model = task.model.as_deref()?;
    let has_address = task.provider.as_ref().is_some_and(|provider| provider.base_url.is_some());
    let qualified = model.split_once('/').filter(|(maker, _)| !has_address && Maker::named(maker).is_some());
    Some(qualified.map_or(model, |(_, name)| name))
}

/// The model that its calls through the gateway ask for. Kimi Code chooses none at an address of ours.
pub fn model_called(task: &Task) -> Option<&str> {
    let is_moonshots = |provider: &Provider| {
        provider.base_url.is_none()
            && provider.name.as_deref().is_none_or(|it| Maker::named(it) == Some(&Maker::KIMI))
    };
    let has_default = task.agent == Agent::Kimi && task.provider.as_ref().is_none_or(is_moonshots);
    model_named(task).or(has_default.then_some(KIMI_MODEL))
}

/// A Secret made from a file usually ends in a line break.
fn trimmed(value: Option<String>) -> Option<String> {
    value.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

struct Node<'a> {
    task: &'a Task,
    provider: &'a Provider,
    outer: &'a dyn Fn(&str) -> Option<String>,
}

impl Node<'_> {
    fn route(&self) -> Result<Route, Error> {
        let (agent, named) = (self.task.agent, self.name().and_then(Maker::named));
        let stated = self.stated_address()?;
        let maker = if stated.is_some() || self.name().is_some() { named } else { self.implied_maker()? };
        let dialect = self.dialect(maker)?;
        if self.provider.is_script() {
            return Ok(Route::Script(dialect));
        }
        let is_detailed =
            stated.is_some() || self.provider.api_key_env.is_some() || self.provider.headers.is_some();
        let is_foreign = Maker::of_agent(agent).zip(named).is_some_and(|(own, named)| own != named);
        let may_log_in = agent.calls_model() && agent != Agent::Builtin;
        match self.task.auth {
            Some(Auth::Subscription) if !may_log_in => return Err(Error::NoLogin),
            Some(Auth::Subscription) if is_detailed || is_foreign => return Err(Error::LoginWithProvider),
            Some(Auth::Subscription) => return Ok(Route::Login),
            None if may_log_in && !is_detailed && named.is_none() && self.usual_key(maker).is_none() => {
                return Ok(Route::Login);
            }
            _ => {}
        }
        if model_called(self.task).is_none() && matches!(agent, Agent::Builtin | Agent::Pi | Agent::Kimi) {
            return Err(Error::NoModel(agent));
        }
        let (address, usual_key) = match stated {
            Some(address) => (address.into(), self.key_for(address, dialect)),
            None => self.makers_place(maker.ok_or(Error::NoProvider)?, dialect)?,
        };
        let key =
            self.provider.api_key_env.as_deref().or(usual_key).map(|name| self.read_key(name)).transpose()?;
        Ok(Route::Gateway(Upstream::new(&address, dialect, key, self.provider)?.into()))
    }

    fn name(&self) -> Option<&str> {
        self.provider.name.as_deref().filter(|name| *name != "default")
    }

    fn names_provider(&self) -> bool {
        self.name().is_some() || self.provider.base_url.is_some()
    }

    /// A variable that the manifest itself sets.
    fn declared(&self, name: &str) -> Option<&str> {
        let value = self.task.env.get(name).or_else(|| self.provider.env.as_ref()?.get(name));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    fn variable(&self, name: &str) -> Option<String> {
        let value = self.task.env.get(name).or_else(|| self.provider.env.as_ref()?.get(name));
        trimmed(value.cloned().or_else(|| (self.outer)(name)))
    }

    fn stated_address(&self) -> Result<Option<&str>, Error> {
        let (field, name) = (self.provider.base_url.as_deref(), self.task.agent.address_variable());
        match (field, name.and_then(|name| self.declared(name)), name) {
            (Some(field), Some(variable), Some(name)) if !same(field, variable) => Err(Error::Conflict(name)),
            (field, variable, _) => Ok(field.or(variable)),
        }
    }

    /// The program's maker, else the one that the key or the model is named after.
    fn implied_maker(&self) -> Result<Option<&'static Maker>, Error> {
        let key = self.provider.api_key_env.as_deref();
        let owner =
            key.and_then(|key| Maker::ALL.into_iter().find(|maker| maker.key_variables.contains(&key)));
        let model = self.task.model.as_deref().unwrap_or_default();
        let is_its_model =
            |maker: &&Maker| maker.model_prefixes.iter().any(|prefix| model.starts_with(prefix));
        let by_model = match model.split_once('/') {
            Some((maker, _)) => Maker::named(maker),
            None => Maker::ALL.into_iter().find(is_its_model),
        };
        match (Maker::of_agent(self.task.agent).or(by_model), owner) {
            (Some(maker), Some(owner)) if maker != owner => {
                Err(Error::ForeignKey(key.unwrap_or_default().into()))
            }
            (maker, owner) => Ok(maker.or(owner)),
        }
    }

    fn dialect(&self, maker: Option<&Maker>) -> Result<Dialect, Error> {
        match (self.task.agent.dialect(), self.provider.wire_api.as_deref().and_then(Dialect::named)) {
            (Some(only), Some(asked)) if only != asked => Err(Error::WireApi(self.task.agent, only)),
            (only, asked) => {
                Ok(only.or(asked).or(maker.map(|it| it.addresses[0].0)).unwrap_or(Dialect::Chat))
            }
        }
    }

    fn usual_key(&self, maker: Option<&'static Maker>) -> Option<&'static str> {
        maker?.key_variables.iter().copied().find(|name| self.variable(name).is_some())
    }

    /// A key that the manifest sets under a name that the program would have read.
    fn declared_key(&self) -> Option<&'static str> {
        let names = Maker::of_agent(self.task.agent)?.key_variables;
        names.iter().copied().find(|name| self.declared(name).is_some())
    }

    /// An address of the user's own never gets a key that merely lies in the environment.
    fn key_for(&self, address: &str, dialect: Dialect) -> Option<&'static str> {
        let owner = Maker::ALL.into_iter().find(|it| it.address(dialect).is_some_and(|it| same(it, address)));
        self.declared_key().or(self.usual_key(owner)).or(owner.map(|owner| owner.key_variables[0]))
    }

    /// Without any provider, an address beside the key counts, as it does for the maker's own clients.
    fn makers_place(
        &self,
        maker: &'static Maker,
        dialect: Dialect,
    ) -> Result<(String, Option<&'static str>), Error> {
        let usual = maker.address(dialect).ok_or(Error::Unspoken(maker.names[0], dialect))?;
        let key = self.declared_key().or(self.usual_key(Some(maker))).unwrap_or(maker.key_variables[0]);
        let (is_own, name) =
            (self.name().is_none() && self.provider.api_key_env.is_none(), maker.address_variable);
        // The manifest's address gets only the manifest's key.
        let is_apart = self.declared(name).is_some() && self.declared(key).is_none();
        let moved = if is_apart { trimmed((self.outer)(name)) } else { self.variable(name) };
        Ok((moved.filter(|_| is_own).unwrap_or_else(|| usual.into()), Some(key)))
    }

    fn read_key(&self, name: &str) -> Result<(String, String), Error> {
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(Error::BadKeyName);
        }
        Ok((name.into(), self.variable(name).ok_or_else(|| Error::MissingKey(name.into()))?))
    }
}

fn same(address: &str, other: &str) -> bool {
    address.trim_end_matches('/') == other.trim_end_matches('/')
}
