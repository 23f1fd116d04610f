//! The members of a group. Each is worked out when it is read, so a million cost next to nothing.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use agentflow_crds::{Fanout, FieldPath, GroupBy, Problem};
use agentflow_template::{Value, from_json};

use super::fields::Fields;
use super::matrix::{Matrix, values};
use super::substitute::Substitution;
use super::{MAX_NODES, NodeIx, too_many};
use crate::lazy;
use crate::prompt::NODE_FIELDS_OF_ITEM;

#[derive(Debug)]
pub(crate) struct Members {
    pub(crate) group: String,
    pub(crate) alias: String,
    pub(crate) first: u32,
    pub(crate) len: u32,
    source: Source,
    derive: Vec<(String, serde_json::Value)>,
    shadowed: OnceLock<Vec<&'static str>>,
}

#[derive(Debug)]
enum Source {
    Count,
    Values(Vec<Value>),
    /// What was found at run time.
    Late(Arc<[Value]>),
    /// One member, which stands for changed files.
    StandIn,
    /// One member, which stands for values that may have any field.
    Unknown,
    Matrix(Matrix),
    Batches {
        of: Arc<Members>,
        size: u32,
    },
    Groups {
        of: Arc<Members>,
        fields: Vec<String>,
        groups: Vec<Arc<[u32]>>,
    },
}

impl Members {
    /// Expands a well-formed fan-out at `path`. `earlier` finds the group that a reducer names.
    /// `late` holds the values that were found at run time, once they have been.
    pub(super) fn new(
        group: &str,
        first: u32,
        (fanout, late): (&Fanout, Option<Arc<[Value]>>),
        path: &FieldPath,
        earlier: impl Fn(&str, FieldPath) -> Result<Arc<Self>, Problem>,
    ) -> Result<Self, Problem> {
        let (len, source) = if let Some(list) = &fanout.values {
            (list.len(), Source::Values(values(list)))
        } else if fanout.changed.is_some() || fanout.is_listed() {
            let stand_in = if fanout.is_listed() { Source::Unknown } else { Source::StandIn };
            late.clone().map_or((1, stand_in), |values| (values.len(), Source::Late(values)))
        } else if let Some(axes) = &fanout.matrix {
            let matrix = Matrix::new(axes, fanout, path)?;
            (matrix.len(), Source::Matrix(matrix))
        } else if let Some(batches) = &fanout.batches {
            let (of, size) = (earlier(&batches.from, path.key("batches").key("from"))?, batches.size.max(1));
            (of.len.div_ceil(size) as usize, Source::Batches { of, size })
        } else if let Some(by) = &fanout.group_by {
            let path = path.key("groupBy");
            let of = earlier(&by.from, path.key("from"))?;
            let groups = of.partition(by).map_err(|why| path.key("fields").problem(why))?;
            (groups.len(), Source::Groups { of, fields: by.fields.clone(), groups })
        } else {
            (fanout.count.unwrap_or(1) as usize, Source::Count)
        };
        if len == 0 && late.is_none() {
            return Err(path.problem("has no members"));
        }
        let total = u64::from(first) + len as u64;
        let len = u32::try_from(len).ok().filter(|_| total <= u64::from(MAX_NODES));
        let members = Self {
            group: group.into(),
            alias: fanout.alias.clone().unwrap_or_else(|| "item".into()),
            first,
            len: len.ok_or_else(|| too_many(path, total))?,
            source,
            derive: fanout
                .derive
                .iter()
                .flatten()
                .map(|entry| (entry.name.clone(), entry.value.value()))
                .collect(),
            shadowed: OnceLock::new(),
        };
        members.check_derived_names(&path.key("derive"))?;
        Ok(members)
    }

    /// Whether one member may have fields that another lacks.
    pub(crate) fn differ(&self) -> bool {
        matches!(self.source, Source::Values(_) | Source::Late(_) | Source::Matrix(_) | Source::Groups { .. })
    }

    pub(super) fn is_late(&self) -> bool {
        matches!(self.source, Source::Late(_))
    }

    /// Whether it is or reduces a group whose members are not known yet.
    pub(super) fn has_stand_in(&self) -> bool {
        matches!(self.source, Source::StandIn | Source::Unknown)
            || self.reduced().is_some_and(|of| of.has_stand_in())
    }

    /// Whether not even the names of its fields are known yet.
    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self.source, Source::Unknown) || self.reduced().is_some_and(|of| of.is_unknown())
    }

    /// Whether templates call the member `name`.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        [&self.alias, "item", "fanout"].contains(&name)
    }

    /// Whether some member has its own field in place of this one of the node's.
    pub(crate) fn shadows(&self, name: &str) -> bool {
        let any_has = |name: &&str| {
            (0..if self.differ() { self.len } else { self.len.min(1) })
                .any(|index| self.fields(index).get(name).is_some())
        };
        NODE_FIELDS_OF_ITEM.contains(&name)
            && self
                .shadowed
                .get_or_init(|| NODE_FIELDS_OF_ITEM.into_iter().filter(any_has).collect())
                .contains(&name)
    }

    fn check_derived_names(&self, path: &FieldPath) -> Result<(), Problem> {
        let distinct = if self.differ() && !self.derive.is_empty() { self.len } else { self.len.min(1) };
        for index in 0..distinct {
            let mut fields = self.base_fields(index);
            for (position, (name, _)) in self.derive.iter().enumerate() {
                if fields.get(name).is_some() {
                    let message =
                        format!("`{}` has a field `{name}` already; choose another name", self.id(index));
                    return Err(path.index(position).problem(message));
                }
                fields.add(name, ());
            }
        }
        Ok(())
    }

    /// The members that share the values of `by.fields`, in order of first appearance.
    fn partition(&self, by: &GroupBy) -> Result<Vec<Arc<[u32]>>, String> {
        let mut groups: Vec<Vec<u32>> = Vec::new();
        let mut positions = HashMap::new();
        for index in 0..self.len {
            let fields = self.fields(index);
            let key = by.fields.iter().map(|name| {
                fields.get(name).cloned().or_else(|| self.is_unknown().then(Value::default)).ok_or_else(
                    || {
                        let known = lazy::keys(&fields.clone().into());
                        let hint = agentflow_crds::suggest(name, known.iter().filter_map(Value::as_str));
                        format!("`{}` has no field `{name}`{hint}", self.id(index))
                    },
                )
            });
            let position = *positions.entry(key.collect::<Result<Vec<_>, _>>()?).or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(index);
        }
        Ok(groups.into_iter().map(Arc::from).collect())
    }

    /// That of a stand-in is no number, so that nothing can name a member that may never exist.
    fn suffix(&self, index: u32) -> String {
        if self.has_stand_in() {
            return "N".into();
        }
        format!("{index:0width$}", width = self.len.ilog10() as usize + 1)
    }

    pub(crate) fn id(&self, index: u32) -> String {
        format!("{}_{}", self.group, self.suffix(index))
    }

    /// The index of the member whose id ends in `suffix`.
    pub(super) fn index_of(&self, suffix: &str) -> Option<u32> {
        let index =
            if self.has_stand_in() { Some(0).filter(|_| !self.is_unknown()) } else { suffix.parse().ok() };
        index.filter(|index| *index < self.len && self.suffix(*index) == suffix)
    }

    /// The group that these members reduce.
    pub(crate) fn reduced(&self) -> Option<&Arc<Self>> {
        match &self.source {
            Source::Batches { of, .. } | Source::Groups { of, .. } => Some(of),
            _ => None,
        }
    }

    /// The nodes that member `index` reduces.
    pub(crate) fn scope(&self, index: u32) -> Vec<NodeIx> {
        let first = self.reduced().map_or(0, |of| of.first);
        self.reduced_indexes(index).iter().map(|member| NodeIx(first + member)).collect()
    }

    pub(super) fn reduced_indexes(&self, index: u32) -> Arc<[u32]> {
        match &self.source {
            Source::Batches { of, size } => (index * size..of.len).take(*size as usize).collect(),
            Source::Groups { groups, .. } => groups[index as usize].clone(),
            _ => Arc::default(),
        }
    }

    pub(crate) fn fields(&self, index: u32) -> Fields {
        let mut fields = self.base_fields(index);
        for (name, template) in &self.derive {
            let mut value = template.clone();
            Substitution { members: self, fields: &fields }.json(&mut value);
            fields.add(name, from_json(&value));
        }
        fields
    }

    fn base_fields(&self, index: u32) -> Fields {
        let value = self.value(index);
        let mut fields = Fields::default();
        fields.add("index", index);
        fields.add("number", index + 1);
        fields.add("count", self.len);
        fields.add("suffix", self.suffix(index));
        fields.add("value", value.clone());
        fields.add("template_id", &self.group);
        fields.add("node_id", self.id(index));
        for (name, lifted) in Fields::liftable(&value) {
            if !Fanout::RESERVED.contains(&name.as_str()) {
                fields.add(&name, lifted);
            }
        }
        fields
    }

    fn value(&self, index: u32) -> Value {
        match &self.source {
            Source::Count => index.into(),
            Source::Values(values) => values[index as usize].clone(),
            Source::Late(values) => values[index as usize].clone(),
            Source::Unknown => super::late::UNKNOWN.into(),
            Source::StandIn => from_json(&super::late::stand_in()),
            Source::Matrix(matrix) => matrix.value(index as usize),
            Source::Batches { of, .. } => {
                let members = self.reduced_indexes(index);
                let mut value = reducer_fields(of, &members);
                for (end, index) in [("start", members[0]), ("end", members[members.len() - 1])] {
                    value.add(&format!("{end}_index"), index);
                    value.add(&format!("{end}_number"), index + 1);
                    value.add(&format!("{end}_suffix"), of.suffix(index));
                }
                value.into()
            }
            Source::Groups { of, fields, groups } => {
                let members = &groups[index as usize];
                let (mut value, sample) = (reducer_fields(of, members), of.fields(members[0]));
                for name in fields {
                    value.add(name, sample.get(name).cloned().unwrap_or_else(|| super::late::UNKNOWN.into()));
                }
                value.into()
            }
        }
    }
}

fn reducer_fields(of: &Arc<Members>, members: &Arc<[u32]>) -> Fields {
    let each = |read: fn(&Members, u32) -> Value| {
        let (of, members) = (of.clone(), members.clone());
        lazy::list(members.len(), move |position| read(&of, members[position]))
    };
    let values = [
        Value::from(&of.group),
        of.len.into(),
        members.len().into(),
        each(|of, index| of.id(index).into()),
        each(|of, index| of.fields(index).into()),
    ];
    let mut fields = Fields::default();
    Fanout::REDUCER_FIELDS.iter().zip(values).for_each(|(name, value)| fields.add(name, value));
    fields
}
