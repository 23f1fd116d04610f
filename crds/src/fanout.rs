//! How a node becomes a group.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::flow::Severity;
use crate::{ChangedFiles, FreeForm};

/// Exactly one of `count`, `values`, `matrix`, `groupBy`, `batches`, `changed`, `items`, `glob` and `findings`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fanout {
    /// That many members, with the values 0, 1, 2 and so on.
    #[schemars(range(min = 1))]
    pub count: Option<u32>,
    /// One member for each value.
    #[schemars(length(min = 1))]
    pub values: Option<Vec<FreeForm>>,
    /// One member for each combination. The last axis changes fastest.
    #[schemars(length(min = 1))]
    pub matrix: Option<Vec<Axis>>,
    /// Objects to add after the combinations of `matrix`.
    #[schemars(length(min = 1))]
    pub include: Option<Vec<FreeForm>>,
    /// Partial objects: combinations of `matrix` that match one are left out.
    #[schemars(length(min = 1))]
    pub exclude: Option<Vec<FreeForm>>,
    /// One member for each distinct set of field values in an earlier group.
    pub group_by: Option<GroupBy>,
    /// One member for each batch of an earlier group.
    pub batches: Option<Batches>,
    /// One member for each changed file, with `path`, `dir`, `change`, `previous_path` and `base`.
    pub changed: Option<ChangedFiles>,
    /// A Jinja expression, such as `nodes.plan.json.files`. There is one member for each item of the list that it gives.
    pub items: Option<String>,
    /// Patterns as in a `.gitignore`. There is one member for each file that matches when the dependencies have ended.
    #[schemars(length(min = 1))]
    pub glob: Option<Vec<String>>,
    /// One member for each open finding of a review.
    pub findings: Option<FindingsSource>,
    /// The most members that `items`, `glob` or `findings` may give. More fail the group. Defaults to 1000.
    #[schemars(range(min = 1))]
    pub limit: Option<u32>,
    /// Another name for the member in templates, besides `item`.
    #[serde(rename = "as")]
    pub alias: Option<String>,
    /// More member fields, worked out in order.
    pub derive: Option<Vec<Derived>>,
}

/// Which findings become members.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FindingsSource {
    /// A Pipeline or an Agentiflow, as `NAME` or `KIND/NAME`, whose latest run is read. It is a template. Defaults to this run.
    pub from: Option<String>,
    /// The lowest severity.
    pub severity: Option<Severity>,
    /// True takes only those that a verifier has confirmed.
    pub confirmed: Option<bool>,
}

/// One dimension of a matrix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Axis {
    /// The member field that holds the value.
    pub name: String,
    /// Its values.
    #[schemars(length(min = 1))]
    pub values: Vec<FreeForm>,
}

/// A computed member field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Derived {
    /// The field's name.
    pub name: String,
    /// Its value. Strings may hold paths such as `{{ item.name }}`.
    pub value: FreeForm,
}

/// Reduces a group by field values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupBy {
    /// A group listed earlier.
    pub from: String,
    /// Fields that every one of its members has.
    #[schemars(length(min = 1))]
    pub fields: Vec<String>,
}

/// Reduces a group in batches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Batches {
    /// A group listed earlier.
    pub from: String,
    /// Members to a batch. The last may have fewer.
    #[schemars(range(min = 1))]
    pub size: u32,
}

impl Fanout {
    /// The member fields that the planner sets.
    pub const RESERVED: [&str; 7] = ["index", "number", "count", "suffix", "value", "template_id", "node_id"];
    /// What every reducer says about the members that it reduces.
    pub const REDUCER_FIELDS: [&str; 5] = ["source_group", "source_count", "size", "member_ids", "members"];

    /// Whether its members are listed in the middle of a run.
    pub fn is_listed(&self) -> bool {
        self.items.is_some() || self.glob.is_some() || self.findings.is_some()
    }

    /// `limit`, or its default.
    pub fn most_members(&self) -> u32 {
        self.limit.unwrap_or(1000)
    }
}
