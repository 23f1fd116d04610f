//! The layers of defaults beneath a node.

use serde_json::{Value, json};

use crate::problem::Step;
use crate::{Agent, Bootstrap, FieldPath, NonLocal, PipelineSpec, Provider, Settings, Target, TargetKind};

/// The lists that grow with each layer. Any other is replaced.
const CONCATENATED: [&str; 5] = ["envFrom", "extraArgs", "skills", "mcps", "cacheFiles"];
/// The objects whose keys come from different layers.
const MERGED: [&str; 3] = ["env", "provider", "target"];

/// A node's settings and the defaults that reach it.
pub(crate) struct Layers<'a> {
    pub spec: &'a PipelineSpec,
    node: usize,
    own: &'a Settings,
    /// Chooses among `agentDefaults`.
    pub agent: Option<Agent>,
}

impl<'a> Layers<'a> {
    pub(crate) fn new(spec: &'a PipelineSpec, node: usize, own: &'a Settings) -> Self {
        Self { spec, node, own, agent: None }
    }

    fn weakest_first(&self) -> [Option<&'a Settings>; 3] {
        let of_agent = self.agent.and_then(|agent| self.spec.agent_defaults.as_ref()?.get(&agent));
        // They describe programs, and a gate's timeout is not one of a program.
        let for_all =
            self.spec.node_defaults.as_ref().filter(|_| !self.agent.is_some_and(Agent::needs_no_worker));
        [for_all, of_agent, Some(self.own)]
    }

    /// The layers that are meant for this node's agent, and not for any.
    pub(crate) fn of_agent(&self) -> impl Iterator<Item = &'a Settings> {
        self.weakest_first().into_iter().skip(1).flatten()
    }

    /// The values that the layers give a field, weakest first.
    pub(crate) fn all<T: 'a>(
        &self,
        field: impl Fn(&'a Settings) -> &'a Option<T>,
    ) -> impl DoubleEndedIterator<Item = &'a T> {
        self.weakest_first().into_iter().flatten().filter_map(move |layer| field(layer).as_ref())
    }

    pub(crate) fn strongest<T: Clone + 'a>(
        &self,
        field: impl Fn(&'a Settings) -> &'a Option<T>,
    ) -> Option<T> {
        self.all(field).next_back().cloned()
    }

    pub(crate) fn concatenated<T: Clone + 'a>(
        &self,
        field: impl Fn(&'a Settings) -> &'a Option<Vec<T>>,
    ) -> Vec<T> {
        self.all(field).flatten().cloned().collect()
    }

    pub(crate) fn uses_worktree(&self) -> bool {
        let is_asked = self.own.start_from.as_ref().is_some_and(|names| !names.is_empty())
            || self.strongest(|layer| &layer.use_worktree).unwrap_or(self.spec.use_worktree);
        is_asked && self.agent.is_none_or(|agent| agent != Agent::Sync && !agent.needs_no_worker())
    }

    pub(crate) fn provider(&self) -> Option<Provider> {
        let merged = self
            .all(|layer| &layer.provider)
            .map(|provider| Provider::clone(provider))
            .reduce(provider_over)?;
        let provider = Provider {
            name: non_empty(merged.name),
            base_url: non_empty(merged.base_url),
            api_key_env: non_empty(merged.api_key_env),
            wire_api: non_empty(merged.wire_api),
            headers: merged.headers.filter(|headers| !headers.is_empty()),
            env: merged.env.filter(|env| !env.is_empty()),
            max_concurrent_calls: merged.max_concurrent_calls,
            file: non_empty(merged.file),
            inherit: None,
        };
        (provider != Provider::default()).then_some(provider)
    }

    pub(crate) fn target(&self) -> Target {
        let mut target = self
            .all(|layer| &layer.target)
            .map(|target| Target::clone(target))
            .reduce(target_over)
            .unwrap_or_default();
        let kind = target.kind.unwrap_or_default();
        if let (TargetKind::Local, Some(defaults)) = (kind, &self.spec.local_target_defaults) {
            let offered = local_defaults(defaults, &target);
            target = fill(target, offered);
        }
        Target {
            kind: Some(kind),
            cwd: non_empty(target.cwd),
            shell: non_empty(target.shell),
            shell_init: target.shell_init.filter(|commands| !commands.is_empty()),
            bootstrap: target.bootstrap.filter(|&bootstrap| bootstrap != Bootstrap::None),
            inherit: None,
            non_local: target.non_local.and_then(|fields| without_empty_text(&fields)),
            ..target
        }
    }

    /// Turns paths within the merged settings into paths to the layers that supplied the fields.
    pub(crate) fn blame(&self) -> impl Fn(&FieldPath) -> FieldPath {
        let top = FieldPath::default();
        let agent = self.agent.map(|agent| agent.to_string()).unwrap_or_default();
        let places =
            [top.key("nodeDefaults"), top.key("agentDefaults").key(&agent), FieldPath::node(self.node)];
        let layers = self.weakest_first().map(|layer| json!(layer));
        let local_defaults = json!(self.spec.local_target_defaults);
        move |path| {
            let mut path = path.clone();
            let supplier = match path.0.as_mut_slice() {
                [Step::Key(field), Step::Index(index), ..] if CONCATENATED.contains(&field.as_str()) => {
                    layers.iter().position(|layer| {
                        let earlier = index.checked_sub(layer[&*field].as_array().map_or(0, Vec::len));
                        earlier.map(|rest| *index = rest).is_none()
                    })
                }
                [Step::Key(field), Step::Key(key), ..] if MERGED.contains(&field.as_str()) => {
                    let supplier = layers.iter().rposition(|layer| !layer[&*field][&*key].is_null());
                    if supplier.is_none() && field == "target" && !local_defaults[&*key].is_null() {
                        return top.key("localTargetDefaults").join(&FieldPath(path.0.split_off(1)));
                    }
                    supplier.or_else(|| layers.iter().rposition(|layer| !layer[&*field].is_null()))
                }
                [Step::Key(field), ..] => layers.iter().rposition(|layer| !layer[&*field].is_null()),
                _ => None,
            };
            let [.., own] = &places;
            supplier.map_or(own, |layer| &places[layer]).join(&path)
        }
    }
}

/// Empty text is how a layer takes back what a weaker one says.
pub(crate) fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

pub(crate) fn provider_over(weak: Provider, strong: Provider) -> Provider {
    if strong.inherit == Some(false) {
        return strong;
    }
    Provider {
        name: strong.name.or(weak.name),
        base_url: strong.base_url.or(weak.base_url),
        api_key_env: strong.api_key_env.or(weak.api_key_env),
        wire_api: strong.wire_api.or(weak.wire_api),
        headers: strong.headers.or(weak.headers),
        env: strong.env.or(weak.env),
        max_concurrent_calls: strong.max_concurrent_calls.or(weak.max_concurrent_calls),
        file: strong.file.or(weak.file),
        inherit: None,
    }
}

pub(crate) fn target_over(weak: Target, strong: Target) -> Target {
    let kinds_differ = weak.kind.zip(strong.kind).is_some_and(|(weak, strong)| weak != strong);
    if kinds_differ || strong.inherit == Some(false) { strong } else { fill(strong, weak) }
}

/// What `localTargetDefaults` offers to `target`. `bootstrap: none` turns down a preset with its shell fields.
fn local_defaults(defaults: &Target, target: &Target) -> Target {
    if target.bootstrap == Some(Bootstrap::None) && defaults.bootstrap == Some(Bootstrap::Kimi) {
        Target { cwd: defaults.cwd.clone(), ..Target::default() }
    } else {
        Target { non_local: None, ..defaults.clone() }
    }
}

fn fill(strong: Target, weak: Target) -> Target {
    Target {
        kind: strong.kind.or(weak.kind),
        cwd: strong.cwd.or(weak.cwd),
        shell: strong.shell.or(weak.shell),
        shell_login: strong.shell_login.or(weak.shell_login),
        shell_interactive: strong.shell_interactive.or(weak.shell_interactive),
        shell_init: strong.shell_init.or(weak.shell_init),
        bootstrap: strong.bootstrap.or(weak.bootstrap),
        inherit: None,
        non_local: match (weak.non_local, strong.non_local) {
            (Some(weak), Some(strong)) => from_fields(fields(&weak).chain(fields(&strong))),
            (weak, strong) => strong.or(weak),
        },
    }
}

/// `user` and `nssWrapperPath` keep their empty text, which differs from their defaults.
fn without_empty_text(target: &NonLocal) -> Option<Box<NonLocal>> {
    from_fields(
        fields(target).filter(|(name, value)| value != "" || name == "user" || name == "nssWrapperPath"),
    )
}

/// The fields of a struct that are set, by their names in a manifest.
pub(crate) fn fields<T: serde::Serialize>(object: &T) -> serde_json::map::IntoIter {
    match json!(object) {
        Value::Object(fields) => fields.into_iter(),
        _ => serde_json::Map::new().into_iter(),
    }
}

fn from_fields(fields: impl Iterator<Item = (String, Value)>) -> Option<Box<NonLocal>> {
    serde_json::from_value(fields.collect()).ok()
}
