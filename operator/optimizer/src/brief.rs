//! What the optimizer is told. It sees what nodes do, and none of their variables, providers or targets.

use std::fmt::Write;

use agentflow_crds::Node;
use serde_json::{Value, json};

use crate::rules::MAX_ADDED;
use crate::{Draft, Rounds, Rules};

const TASK: &str = include_str!("task.md");
/// Of the pipeline's nodes, in all.
const PIPELINE_BYTES: usize = 200_000;

impl Rounds {
    /// The prompt of the optimizer's attempt at `position` among those after the round at `index`.
    pub fn brief(&self, rules: &Rules<'_>, (index, position): (usize, usize), report: &Value) -> String {
        let round = &self.all[index];
        let mut text =
            format!("Round {} of {} has ended.\n\n{TASK}", index + 1, self.applied.spec().rounds());
        text += if rules.is_capped {
            "- `model` can be one that another node uses with the same agent and provider.\n"
        } else {
            "- The run has no cap on its spend, so `model` cannot change, `retries` and `timeoutSeconds` can only fall, \
             and no node can be added.\n"
        };
        if !rules.may_rewire() {
            text += "- In this pipeline, no node can be added and no `dependsOn` can change.\n";
        } else if rules.is_capped {
            _ = writeln!(text, "- Up to {MAX_ADDED} nodes can be added in all.");
        }
        let history = self.all[..=index].iter().map(|round| {
            let reason = round.edit.as_ref().and_then(|edit| edit.reason.as_ref());
            json!({"after_edit": reason, "score": round.score.map(|score| score.shown)})
        });
        section(&mut text, "The pipeline, one node a line", nodes(rules, &round.draft));
        section(&mut text, "Each round so far", history);
        section(&mut text, "The report of this round", [report.clone()]);
        if let Some(why) = position.checked_sub(1).and_then(|earlier| round.tries[earlier].refusal.as_ref()) {
            _ = write!(
                text,
                "\n# Your last answer was refused\n\n{why}\n\nGive the whole edit again, mended.\n"
            );
        }
        text
    }
}

/// JSON has no raw line breaks, so no text in it can pass for a heading.
fn section(text: &mut String, title: &str, lines: impl IntoIterator<Item = Value>) {
    _ = writeln!(text, "\n# {title}\n");
    for line in lines {
        _ = writeln!(text, "{line}");
    }
}

fn nodes(rules: &Rules<'_>, draft: &Draft) -> Vec<Value> {
    let mut room = PIPELINE_BYTES;
    let fits = |node: &Value| room.checked_sub(node.to_string().len()).map(|left| room = left).is_some();
    let all = draft.spec.nodes.iter().filter_map(|node| described(rules, draft, node));
    let mut shown: Vec<_> = all.filter(fits).collect();
    let left_out = draft.spec.nodes.len() - shown.len();
    shown.extend((left_out > 0).then(|| json!({"nodes_left_out": left_out})));
    shown
}

fn described(rules: &Rules<'_>, draft: &Draft, node: &Node) -> Option<Value> {
    let position = rules.position(draft.origin(&node.id))?;
    let (task, own) = (json!(rules.tasks(position).next()?), json!(node));
    let mut shown = json!({"fixed": !rules.is_open(position), "like": draft.added.get(&node.id)});
    let of_node = ["id", "prompt", "dependsOn", "fanout", "when", "minCompleted", "always"];
    let settings = [
        "agent",
        "model",
        "tools",
        "retries",
        "timeoutSeconds",
        "successCriteria",
        "outputSchema",
        "onFailureRestart",
    ];
    for key in of_node.into_iter().chain(settings) {
        shown[key] = if own[key].is_null() { &task } else { &own }[key].clone();
    }
    shown.as_object_mut()?.retain(|_, value| !value.is_null() && *value != json!([]));
    Some(shown)
}
