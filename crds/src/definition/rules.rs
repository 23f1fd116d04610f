//! The mistakes that an API server refuses by itself.
//!
//! A rule refuses only what `validate` refuses, and leaves what it cannot be sure of to the operator.
//! The server prices each rule for the largest object that could exist, so none may search a text or a list
//! of unlimited length within a node.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::ValidationRule;
use serde_json::json;
use strum::VariantArray;

use super::{Schema, at, unique_by};
use crate::check::{FANOUT_MODES, messages};
use crate::names::MAX_LABEL;
use crate::problem::alternatives;
use crate::{Agent, Capture, Maker, Tools};

/// More than fit in etcd's 1.5 MiB.
const MAX_NODES: i64 = 1 << 16;
/// A loop takes the server quadratic time, and runs again with every write of the status.
const MAX_VISITED: usize = 250;

/// Mistakes in the node `N` unless a default makes up for them: the mistake, the defaults that could, and why.
fn incomplete_nodes() -> [(String, &'static str, &'static str); 5] {
    let target = "has(self.agentDefaults) || has(self.nodeDefaults) && has(self.nodeDefaults.target)";
    let shell = "has(self.localTargetDefaults) || has(self.agentDefaults) \
                 || has(self.nodeDefaults) && has(self.nodeDefaults.target)";
    [
        (
            "!has(N.agent)".into(),
            "has(self.nodeDefaults) && has(self.nodeDefaults.agent)",
            "`agent` is required",
        ),
        (
            "has(N.target) && !has(N.target.shell) && !has(N.target.bootstrap) \
             && (N.target.?shellLogin.orValue(false) || N.target.?shellInteractive.orValue(false) \
             || has(N.target.shellInit) && size(N.target.shellInit) > 0)"
                .into(),
            shell,
            "`shellInit`, `shellLogin` and `shellInteractive` need `shell`, such as `shell: bash`",
        ),
        (
            "has(N.target) && N.target.?dind.orValue(false) && !N.target.?privileged.orValue(false)".into(),
            target,
            "`dind` needs `privileged: true`",
        ),
        (
            "has(N.target) && has(N.target.kind) && N.target.kind == 'container' && !has(N.target.image)"
                .into(),
            target,
            "`image` is required when `kind` is `container`",
        ),
        (
            format!(
                "has(N.provider) && N.provider.?name.orValue('') in {} && N.?agent.orValue('') == 'codex' \
                 && !has(N.provider.baseUrl) && !has(N.provider.env) && !has(N.env)",
                list(Maker::KIMI.names)
            ),
            "has(self.nodeDefaults) || has(self.agentDefaults)",
            "codex cannot use this `provider`, which does not serve the Responses API",
        ),
    ]
}

pub(super) fn pipeline(root: &mut Schema) {
    let spec = any_kind(root);
    for (mistake, excuse, message) in incomplete_nodes() {
        let mistake = mistake.replace("N.", "n.");
        let rule =
            format!("{excuse} || size(self.nodes) > {MAX_VISITED} || !self.nodes.exists(n, {mistake})");
        let added = require(spec, &rule, message);
        added.field_path = Some(".nodes".into());
        added.message_expression =
            Some(format!("'node `%s`: {message}'.format([self.nodes.filter(n, {mistake})[0].id])"));
    }
    for key in ["budget", "workspace", "workers", "workingDir", "trigger", "report", "notify"] {
        let rule = format!("!self.?template.orValue(false) || !has(self.{key})");
        require(spec, &rule, messages::NOT_IN_TEMPLATE).field_path = Some(format!(".{key}"));
    }
    super::trigger_rules::add(spec);
    defaults(spec);
    let nodes = at(spec, "nodes");
    nodes.max_items = Some(MAX_NODES);
    // A key that is repeated is an error. A list of type `map` would double the object with `managedFields`.
    let distinct = "size(self.transformMapEntry(i, n, {n.id: i})) == size(self)";
    require(
        nodes,
        &format!("size(self) > {MAX_VISITED} || {distinct}"),
        "each node needs an `id` of its own",
    );
    own_settings(at(nodes, "*"));
    require(at(nodes, "*"), "has(self.prompt) || has(self.pipeline)", "`prompt` is required");
    fanout(at(nodes, "*.fanout"));
}

pub(super) fn unit(root: &mut Schema) {
    let spec = any_kind(root);
    at(spec, "workspace.git").required = Some(vec!["url".into()]);
    // One without a prompt only shows a node of a run. If that lists a group's members, it has no agent.
    for (mistake, _, message) in incomplete_nodes() {
        require(spec, &format!("!has(self.prompt) || !({})", mistake.replace("N.", "self.")), message);
    }
    own_settings(spec);
}

pub(super) fn flow(root: &mut Schema) {
    let spec = any_kind(root);
    super::trigger_rules::add(spec);
    require(at(spec, "scope.authorized"), "self", messages::UNAUTHORIZED);
    require(at(spec, "coverage.reach"), "self > 0.0", messages::REACH);
    let in_pool =
        "!has(self.pool) || !has(self.pool.agents) || self.?lead.orValue('lead') in self.pool.agents";
    require(spec, in_pool, "must be in `pool.agents`").field_path = Some(".lead".into());
    for (list, key) in [("goals", "id"), ("agents", "name"), ("profiles", "id")] {
        unique_by(at(spec, list), key);
    }
    changed(at(spec, "scope.roots.*.changed"));
    let target = at(spec, "goals.*.target");
    require(target, "has(self.findings) != has(self.asset)", messages::ONE_TARGET);
    require(
        target,
        "has(self.asset) == has(self.depthAtLeast)",
        "`depthAtLeast` goes with `asset`, which needs it",
    );
    let counted = "!has(self.findings) || has(self.countGte) != self.?allJudged.orValue(false)";
    require(target, counted, "`findings` needs exactly one of `countGte` or `allJudged`");
    let verified =
        "!has(self.target.verifyCheck) || has(self.verifyWith) || self.target.?verified.orValue(false)";
    require(at(spec, "goals.*"), verified, "`verifyCheck` needs `verified` or `verifyWith`");
    concatenated_settings(at(spec, "agents.*"));
    concatenated_settings(at(spec, "agentDefaults"));
}

/// Adds the rules that all kinds have, and returns the spec.
fn any_kind(root: &mut Schema) -> &mut Schema {
    let message = format!("`metadata.name` must be at most {MAX_LABEL} characters");
    require(root, &format!("size(self.metadata.name) <= {MAX_LABEL}"), &message);
    let spec = at(root, "spec");
    let inside =
        "!has(self.workspace) || !has(self.workingDir) || !self.workingDir.matches('^(/|[.][.](/|$))')";
    require(spec, inside, messages::OUTSIDE_WORKSPACE).field_path = Some(".workingDir".into());
    let shared = "self.?workers.?replicas.orValue(1) == 1 || self.?workspace.?claimName.hasValue() \
                  || self.?workspace.?readOnly.orValue(false)";
    require(spec, shared, messages::UNSHARED_WORKSPACE).field_path = Some(".workers.replicas".into());
    require(
        at(spec, "workspace"),
        "!has(self.git) || !has(self.claimName)",
        "`claimName` cannot go with `git`",
    );
    require(
        at(spec, "workspace"),
        "!has(self.configMapRef) || !(has(self.git) || has(self.claimName))",
        "`configMapRef` cannot go with `git` or `claimName`",
    );
    // These are on the object, as the server would repeat a text at fault.
    let git = at(spec, "workspace.git");
    let url_rules = [
        ("self.url.matches('^(/|[{][{]|[^-/][^/]*:.)')", messages::URL_FORMS),
        ("!self.url.matches('^[a-zA-Z0-9]+::')", messages::URL_HELPER),
        ("!self.url.matches('^[a-z]+://[^/]*:[^/]*@')", messages::URL_PASSWORD),
    ];
    for (rule, message) in url_rules {
        require(git, &format!("!has(self.url) || {rule}"), message).field_path = Some(".url".into());
    }
    let is_ref = "self.contains('{{') || !self.matches('^$|^[-+]|[ ~^:?*]|[.][.]')";
    require(at(git, "ref"), is_ref, messages::REF_FORMS);
    spec
}

fn defaults(spec: &mut Schema) {
    for (key, names) in choices() {
        // A default counts only where nothing stronger replaces it.
        let replaced = if key == "agent" { "" } else { "has(self.agentDefaults) || " };
        let rule = format!(
            "!has(self.nodeDefaults) || !has(self.nodeDefaults.{key}) || {} \
             || {replaced}size(self.nodes) > {MAX_VISITED} || self.nodes.all(n, has(n.{key}))",
            is_choice(&format!("self.nodeDefaults.{key}"), &names)
        );
        require(spec, &rule, &format!("must be {}", alternatives(&names))).field_path =
            Some(format!(".nodeDefaults.{key}"));
    }
    concatenated_settings(at(spec, "nodeDefaults"));
    let (by_agent, agents) = (at(spec, "agentDefaults"), names::<Agent>());
    by_agent.max_properties = agents.len().try_into().ok();
    let message = format!("each key must be {}", alternatives(&agents));
    require(by_agent, &format!("self.all(key, key in {})", list(&agents)), &message);
    require(at(by_agent, "*"), "!has(self.agent)", "`agent` cannot be set here; set it in `nodeDefaults`");
    require(at(spec, "localTargetDefaults.kind"), "self == 'local'", "must be `local`");
}

/// For a node's own settings, which no default replaces.
fn own_settings(node: &mut Schema) {
    for (key, names) in choices() {
        require(at(node, key), &is_choice("self", &names), &format!("must be {}", alternatives(&names)));
    }
    concatenated_settings(node);
    let criterion = at(node, "successCriteria.*");
    let message = "`value` goes with `output_contains`, `output_regex` and `file_contains`, which need it";
    require(
        criterion,
        "has(self.value) != (self.kind == 'file_exists' || self.kind == 'file_nonempty')",
        message,
    );
    let message = "`path` goes with `file_exists`, `file_nonempty` and `file_contains`, which need it";
    require(criterion, "has(self.path) == self.kind.startsWith('file_')", message);
    let local = "!has(self.schedule) || self.?target.?kind.orValue('local') == 'local'";
    require(node, local, "`schedule` needs a target whose `kind` is `local`");
    // Only the first argument is sure to be an option.
    let isolated = "self.?kind.orValue('') != 'docker' || !has(self.extraArgs) || size(self.extraArgs) == 0 \
                    || !(self.extraArgs[0] in ['--privileged', '--network', '--mount', '--volume', '-v'])";
    // A policy is replaced as a whole.
    let proxied = "!has(self.hosts) || self.?mode.orValue('') == 'gateway'";
    require(at(node, "target.networkPolicy"), proxied, messages::HOSTS_NEED_GATEWAY).field_path =
        Some(".hosts".into());
    require(at(node, "target"), isolated, "`extraArgs` takes only resource and lifecycle options");
}

/// For the lists that a stronger layer can only add to.
fn concatenated_settings(layer: &mut Schema) {
    let message = "needs exactly one of `secretRef` or `configMapRef`";
    require(at(layer, "envFrom.*"), "has(self.secretRef) != has(self.configMapRef)", message);
    unique_by(at(layer, "mcps"), "name");
    let server = at(layer, "mcps.*");
    for (transport, needed, foreign) in [("stdio", "command", "url"), ("streamable_http", "url", "command")] {
        let other = format!("self.?transport.orValue('stdio') != '{transport}'");
        let message = format!("`{needed}` is required when `transport` is `{transport}`");
        require(server, &format!("{other} || has(self.{needed})"), &message);
        // Blank text counts as none, and a template may become blank.
        let rule =
            format!("{other} || !has(self.{foreign}) || self.{foreign} < '!' || self.{foreign} >= '{{'");
        require(server, &rule, &format!("`{foreign}` is not allowed when `transport` is `{transport}`"));
    }
}

fn fanout(fanout: &mut Schema) {
    // Without `dyn`, a rule cannot name a list whose items have no type.
    let given = FANOUT_MODES.map(|mode| format!("(has(dyn(self).{mode}) ? 1 : 0)")).join(" + ");
    require(
        fanout,
        &format!("{given} == 1"),
        &format!("needs exactly one of {}", alternatives(&FANOUT_MODES)),
    );
    let rule = "has(self.matrix) || !has(dyn(self).include) && !has(dyn(self).exclude)";
    require(fanout, rule, "`include` and `exclude` need `matrix`");
    changed(at(fanout, "changed"));
    unique_by(at(fanout, "matrix"), "name");
    unique_by(at(fanout, "derive"), "name");
}

fn changed(changed: &mut Schema) {
    require(changed, "has(self.since) || has(self.ref)", crate::Changed::NEEDS_BASELINE);
}

pub(super) fn require<'a>(schema: &'a mut Schema, rule: &str, message: &str) -> &'a mut ValidationRule {
    let rule =
        ValidationRule { rule: rule.into(), message: Some(message.into()), ..ValidationRule::default() };
    schema.x_kubernetes_validations.get_or_insert_default().push_mut(rule)
}

/// The fields that hold one of some names, or a template.
fn choices() -> [(&'static str, Vec<String>); 3] {
    [("agent", names::<Agent>()), ("tools", names::<Tools>()), ("capture", names::<Capture>())]
}

fn is_choice(field: &str, names: &[String]) -> String {
    format!("{field}.trim() in {} || {field}.contains('{{{{')", list(names))
}

fn names<T: VariantArray + ToString>() -> Vec<String> {
    T::VARIANTS.iter().map(T::to_string).collect()
}

fn list(names: &[impl serde::Serialize]) -> String {
    json!(names).to_string().replace('"', "'")
}
