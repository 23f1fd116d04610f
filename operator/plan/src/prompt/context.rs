//! What templates see: `nodes`, `fanouts`, `item`, `pipeline` and `inputs`.

use std::sync::{Arc, OnceLock};

use agentflow_template::{Value, from_json};
use parking_lot::Mutex;
use strum::VariantArray;

use super::{Artifact, Results, Text, bytes, pipeline};
use crate::{Graph, NodeIx, NodeStatus, Role, lazy};

/// In `item`, these win over a member's fields of the same name.
pub(crate) const NODE_FIELDS_OF_ITEM: [&str; 4] = ["id", "agent", "depends_on", "fanout_group"];
const RESULT_FIELDS: [&str; 8] =
    ["status", "output", "final_response", "stdout", "stderr", "trace", "diff", "artifacts"];
const SUBSET_FIELDS: [&str; 7] = ["ids", "size", "nodes", "outputs", "final_responses", "statuses", "values"];

const LONG_TEXT_BYTES: usize = 16 << 10;

type KeptText = ((NodeIx, Text), Value);

#[derive(Clone)]
pub(super) struct Context {
    graph: Arc<Graph>,
    results: Arc<dyn Results>,
    /// A lookup cannot return an error, so the first is kept for the caller.
    failure: Arc<OnceLock<String>>,
    /// A loop may read the same long output on every turn.
    last_long_text: Arc<Mutex<Option<KeptText>>>,
    last_json: Arc<Mutex<Option<(NodeIx, Value)>>>,
}

/// Some nodes. A whole group is a range, so that reading one of its members costs one step.
#[derive(Clone)]
enum Nodes {
    Range { first: u32, len: usize },
    Listed(Arc<[NodeIx]>),
}

impl Nodes {
    fn len(&self) -> usize {
        match self {
            Self::Range { len, .. } => *len,
            Self::Listed(nodes) => nodes.len(),
        }
    }

    fn at(&self, position: usize) -> NodeIx {
        match self {
            Self::Range { first, .. } => NodeIx((*first..).nth(position).unwrap_or(*first)),
            Self::Listed(nodes) => nodes[position],
        }
    }

    fn filter(&self, keep: impl Fn(NodeIx) -> bool) -> Self {
        Self::Listed((0..self.len()).map(|position| self.at(position)).filter(|node| keep(*node)).collect())
    }
}

impl Context {
    pub(super) fn new(graph: Arc<Graph>, results: Arc<dyn Results>) -> Self {
        Self {
            graph,
            results,
            failure: Arc::default(),
            last_long_text: Arc::default(),
            last_json: Arc::default(),
        }
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.failure.get().cloned()
    }

    /// A lazy map whose lookups get this context.
    fn map(
        &self,
        keys: impl Fn(&Self) -> Vec<Value> + Send + Sync + 'static,
        get: impl Fn(&Self, &str) -> Option<Value> + Send + Sync + 'static,
    ) -> Value {
        let (for_keys, for_get) = (self.clone(), self.clone());
        lazy::map(move || keys(&for_keys), move |key| get(&for_get, key))
    }

    pub(super) fn root(&self, node: NodeIx) -> Value {
        let (item, member) = (OnceLock::new(), OnceLock::new());
        let keys = move |this: &Self| {
            let aliases = this.graph.member(node).map(|(members, _)| ["fanout", &members.alias]);
            let names =
                ["nodes", "fanouts", "pipeline", "item"].into_iter().chain(aliases.into_iter().flatten());
            names.chain(this.graph.spec().inputs.as_ref().map(|_| "inputs")).map(Value::from).collect()
        };
        self.map(keys, move |this, key| match key {
            "nodes" => Some(this.nodes()),
            "fanouts" => Some(this.fanouts()),
            "pipeline" => Some(pipeline::value(&this.graph)),
            "inputs" if this.graph.spec().inputs.is_some() => Some(this.inputs()),
            "item" => Some(item.get_or_init(|| lazy::layered(this.item_layers(node))).clone()),
            _ => {
                this.graph.member(node).filter(|(members, _)| key == "fanout" || key == members.alias)?;
                let layers = || lazy::layered(this.item_layers(node).into_iter().rev().collect());
                Some(member.get_or_init(layers).clone())
            }
        })
    }

    /// Only a spec that is being checked or previewed has an input without a value.
    fn inputs(&self) -> Value {
        Value::from_pairs(self.graph.spec().inputs.iter().flatten().map(|(name, input)| {
            (name, input.current().map_or_else(|| format!("<input {name}>").into(), |it| from_json(&it)))
        }))
    }

    /// The node's own fields, then the member's.
    fn item_layers(&self, node: NodeIx) -> Vec<Value> {
        let keys = move |this: &Self| {
            let member = this.graph.member(node);
            let scope = member.and_then(|(members, _)| members.reduced()).map(|_| "scope".into());
            let count = NODE_FIELDS_OF_ITEM.len() - usize::from(member.is_none());
            lazy::names(&NODE_FIELDS_OF_ITEM[..count]).into_iter().chain(scope).collect()
        };
        let scope = OnceLock::new();
        let own = self.map(keys, move |this, key| match key {
            "scope" => scope.get_or_init(|| this.scope(node)).clone(),
            _ => NODE_FIELDS_OF_ITEM.contains(&key).then(|| pipeline::node_field(&this.graph, node, key))?,
        });
        [own].into_iter().chain(self.member_fields(node)).chain(self.tick_fields(node)).collect()
    }

    fn tick_fields(&self, node: NodeIx) -> Option<Value> {
        (self.graph.role(node) == Role::Periodic).then(|| {
            let (number, began) = self.results.tick(node);
            let schedule = pipeline::node_field(&self.graph, node, "schedule").into();
            Value::from_pairs([
                ("tick_number", Value::from(number)),
                ("tick_started_at", began.into()),
                ("schedule", schedule),
            ])
        })
    }

    fn member_fields(&self, node: NodeIx) -> Option<Value> {
        self.graph.member(node).map(|(members, index)| members.fields(index).into())
    }

    /// The nodes in a member's `member_ids`, which a reducer has and any other member may have.
    fn scope(&self, node: NodeIx) -> Option<Value> {
        let (members, index) = self.graph.member(node)?;
        let nodes = if members.reduced().is_some() {
            members.scope(index).into()
        } else {
            let ids = members.fields(index).get("member_ids")?.try_iter().ok()?;
            ids.map(|id| self.graph.find(id.as_str()?)).collect::<Option<_>>()?
        };
        Some(self.group(Nodes::Listed(nodes)))
    }

    fn nodes(&self) -> Value {
        self.map(
            |this| this.graph.nodes().map(|node| this.graph.id(node).into()).collect(),
            |this, id| this.graph.find(id).map(|node| this.result(node)),
        )
    }

    fn fanouts(&self) -> Value {
        self.map(
            |this| pipeline::group_ids(&this.graph),
            |this, id| {
                let members = this.graph.declaration(id)?.members.as_ref()?;
                Some(this.group(Nodes::Range { first: members.first, len: members.len as usize }))
            },
        )
    }

    fn result(&self, node: NodeIx) -> Value {
        self.map(|_| lazy::names(&RESULT_FIELDS), move |this, key| this.result_field(node, key))
    }

    fn result_field(&self, node: NodeIx, key: &str) -> Option<Value> {
        let text = |text| self.text(node, text);
        Some(match key {
            "status" => self.results.status(node).name().into(),
            "output" => text(Text::Output).into(),
            "final_response" => text(Text::FinalResponse).into(),
            "stdout" => text(Text::Stdout).unwrap_or_else(|| "".into()),
            "stderr" => text(Text::Stderr).unwrap_or_else(|| "".into()),
            // It is none of `RESULT_FIELDS`, or printing a node whose output is not JSON would fail.
            "json" => self.json(node)?,
            "trace" => from_json(&self.or_fail(self.results.trace(node))?),
            "diff" => text(Text::Diff).into(),
            "artifacts" => self.artifacts(node),
            _ => return None,
        })
    }

    fn text(&self, node: NodeIx, text: Text) -> Option<Value> {
        let mut last = self.last_long_text.lock();
        if let Some((_, value)) = last.as_ref().filter(|(of, _)| *of == (node, text)) {
            return Some(value.clone());
        }
        let bytes = self.or_fail(self.results.text(node, text))??;
        let long = bytes.len() > LONG_TEXT_BYTES;
        let value = Value::from(bytes::to_text(bytes));
        if long {
            *last = Some(((node, text), value.clone()));
        }
        Some(value)
    }

    fn json(&self, node: NodeIx) -> Option<Value> {
        let mut last = self.last_json.lock();
        if last.as_ref().is_none_or(|(of, _)| *of != node) {
            *last = Some((node, from_json(&self.or_fail(self.results.json(node, &self.graph.id(node)))?)));
        }
        last.as_ref().map(|(_, value)| value.clone())
    }

    fn or_fail<T>(&self, read: Result<T, String>) -> Option<T> {
        read.map_err(|message| self.failure.get_or_init(|| message)).ok()
    }

    fn artifacts(&self, node: NodeIx) -> Value {
        let names = || ["directory"].into_iter().chain(Artifact::VARIANTS.iter().map(<&str>::from));
        self.map(
            move |_| names().map(Value::from).collect(),
            move |this, key| {
                let artifact =
                    Artifact::VARIANTS.iter().copied().find(|artifact| <&str>::from(artifact) == key);
                (artifact.is_some() || key == "directory")
                    .then(|| this.results.artifact(node, artifact).into())
            },
        )
    }

    /// An entry of a subset's `nodes`, in which member fields win.
    fn entry(&self, node: NodeIx) -> Value {
        let id = Value::from_pairs([("id", self.graph.id(node))]);
        lazy::layered(self.member_fields(node).into_iter().chain([id, self.result(node)]).collect())
    }

    fn subset(&self, nodes: Nodes) -> Value {
        self.map(
            |_| lazy::names(&SUBSET_FIELDS),
            move |this, key| {
                let field = match key {
                    "size" => return Some(nodes.len().into()),
                    "nodes" => None,
                    "ids" => Some("id"),
                    "outputs" => Some("output"),
                    "final_responses" => Some("final_response"),
                    "statuses" => Some("status"),
                    "values" => Some("value"),
                    _ => return None,
                };
                let (this, nodes) = (this.clone(), nodes.clone());
                Some(lazy::list(nodes.len(), move |position| this.column(nodes.at(position), field)))
            },
        )
    }

    fn column(&self, node: NodeIx, field: Option<&str>) -> Value {
        match field {
            None => self.entry(node),
            Some("id") => self.graph.id(node).into(),
            Some(field) => {
                self.result_field(node, field).or_else(|| lazy::field(&self.entry(node), field)).into()
            }
        }
    }

    fn group(&self, nodes: Nodes) -> Value {
        let keys = |_: &Self| {
            ["status_counts", "summary"].into_iter().chain(filter_names()).map(Value::from).collect()
        };
        let subset = self.subset(nodes.clone());
        let more = self.map(keys, move |this, key| match key {
            "status_counts" => Some(this.counts(nodes.clone(), status_names().collect())),
            "summary" => {
                Some(this.counts(nodes.clone(), ["total"].into_iter().chain(filter_names()).collect()))
            }
            _ => this.filtered(&nodes, key).map(|found| this.subset(found)),
        });
        lazy::layered(vec![subset, more])
    }

    /// How many of `nodes` pass each of the named filters.
    fn counts(&self, nodes: Nodes, names: Arc<[&'static str]>) -> Value {
        let keys = names.clone();
        self.map(
            move |_| lazy::names(&keys),
            move |this, name| {
                let name = names.iter().find(|known| **known == name)?;
                let count = || this.filtered(&nodes, name).map_or(nodes.len(), |found| found.len());
                Some(this.kept_count(&nodes, name).unwrap_or_else(count).into())
            },
        )
    }

    /// Each member of one large group may ask this of another.
    fn kept_count(&self, nodes: &Nodes, name: &str) -> Option<usize> {
        let Nodes::Range { first, len: 1.. } = nodes else { return None };
        Some(self.results.tally(NodeIx(*first))?.of(status_named(name)?) as usize)
    }

    fn filtered(&self, nodes: &Nodes, name: &str) -> Option<Nodes> {
        Some(match (name, self.kept_count(nodes, name)) {
            (_, Some(0)) => Nodes::Listed([].into()),
            (_, Some(count)) if count == nodes.len() => nodes.clone(),
            ("with_output", _) => nodes.filter(|node| self.results.has_output(node)),
            ("without_output", _) => nodes.filter(|node| !self.results.has_output(node)),
            _ => {
                let status = status_named(name)?;
                nodes.filter(|node| self.results.status(node) == status)
            }
        })
    }
}

fn filter_names() -> impl Iterator<Item = &'static str> {
    ["with_output", "without_output"].into_iter().chain(status_names())
}

fn status_named(name: &str) -> Option<NodeStatus> {
    NodeStatus::VARIANTS.iter().copied().find(|status| status.name() == name)
}

fn status_names() -> impl Iterator<Item = &'static str> {
    NodeStatus::VARIANTS.iter().map(|status| status.name())
}
