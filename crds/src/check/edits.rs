//! What can be wrong with `startFrom`.

use std::collections::HashMap;

use super::Report;
use crate::overlay::Layers;
use crate::{PipelineSpec, Settings};

const NO_COPY: &str = "is only for a script or a model, which can have a private copy";

pub(super) fn start_from(spec: &PipelineSpec, report: &mut Report) {
    let refuse = |defaults: &Settings, report: &mut Report| {
        report
            .key("startFrom")
            .require(defaults.start_from.is_none(), "cannot be a default; set it on a node");
    };
    spec.node_defaults.iter().for_each(|defaults| refuse(defaults, &mut report.key("nodeDefaults")));
    for (agent, defaults) in spec.agent_defaults.iter().flatten() {
        refuse(defaults, &mut report.key("agentDefaults").key(&agent.to_string()));
    }
    if spec.nodes.iter().all(|node| node.settings.start_from.is_none()) {
        return;
    }
    let positions: HashMap<_, _> = spec.nodes.iter().enumerate().map(|(at, node)| (&*node.id, at)).collect();
    for (position, node) in spec.nodes.iter().enumerate() {
        let mut nodes = report.key("nodes");
        let report = &mut nodes.index(position);
        let names = node.settings.start_from.as_deref().unwrap_or_default();
        let is_shared = node.settings.use_worktree == Some(false);
        report.key("useWorktree").require(names.is_empty() || !is_shared, "cannot be false with `startFrom`");
        report.key("startFrom").require(names.is_empty() || may_have_edits(spec, position), NO_COPY);
        report.each("startFrom", names, |name, report| {
            let group = || positions.get(name.split("{{").next()?.rsplit_once('_')?.0);
            if !node.depends_on.iter().flatten().any(|it| it == name) {
                report.add(format!("`{name}` must be in `dependsOn` too"));
            } else if positions.get(&**name).or_else(group).is_some_and(|at| !may_have_edits(spec, *at)) {
                report.add(format!(
                    "`{name}` has no private copy; that takes a script or a model, and `useWorktree`"
                ));
            }
        });
    }
}

fn may_have_edits(spec: &PipelineSpec, position: usize) -> bool {
    let mut layers = Layers::new(spec, position, &spec.nodes[position].settings);
    layers.agent = layers.strongest(|layer| &layer.agent).and_then(|agent| agent.get().ok());
    // Members that choose their agent may differ in their defaults.
    layers.agent.is_none() || layers.uses_worktree()
}
