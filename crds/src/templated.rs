//! Typed fields that a fan-out may fill in.

use std::borrow::Cow;
use std::fmt::Display;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::free_form::whole_number;
use crate::names::Verdict;
use crate::problem::not_a_choice;
use crate::{Agent, Capture, Tools, unsupported};

/// An API server runs a rule on text within a node only if its length has a limit.
const MAX_CHOICE_CHARACTERS: usize = 100;

/// A value, or text such as `{{ item.agent }}` that becomes one for each member of a fan-out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Templated<T> {
    /// The value itself.
    Value(T),
    /// Text, which must spell a value once the member's fields are filled in.
    Text(String),
}

/// A value that text can spell.
pub trait Spelt: Copy {
    /// The schema of the value or of any text.
    fn schema() -> Schema {
        json_schema!({"type": "string", "maxLength": MAX_CHOICE_CHARACTERS})
    }

    /// The value that `text` spells, or why it spells none.
    fn parse(text: &str) -> Result<Self, String>;
}

impl<T: Spelt> Templated<T> {
    /// Whether a choice, as it is written, is short enough.
    pub(crate) fn fits(&self) -> Verdict {
        match self {
            Self::Text(text) if text.chars().count() > MAX_CHOICE_CHARACTERS => {
                Err(format!("is longer than the limit of {MAX_CHOICE_CHARACTERS} characters"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn get(&self) -> Result<T, String> {
        match self {
            Self::Value(value) => Ok(*value),
            Self::Text(text) if text.contains("{{") => {
                Err(format!("`{text}` is not filled in; only a path to a field of this node's member is"))
            }
            Self::Text(text) => T::parse(text.trim()),
        }
    }
}

impl Spelt for u32 {
    fn schema() -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0})
    }

    fn parse(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().and_then(whole_number).and_then(|whole| whole.try_into().ok());
        number.ok_or_else(|| format!("must be a whole number from 0 to {}, not `{text}`", Self::MAX))
    }
}

impl Spelt for Agent {
    fn parse(text: &str) -> Result<Self, String> {
        variant(text).map_err(|_| unsupported::tuned_agent(text))
    }
}

impl Spelt for Tools {
    fn parse(text: &str) -> Result<Self, String> {
        variant(text)
    }
}

impl Spelt for Capture {
    fn parse(text: &str) -> Result<Self, String> {
        variant(text)
    }
}

fn variant<T: DeserializeOwned + VariantArray + Display>(text: &str) -> Result<T, String> {
    T::deserialize(StrDeserializer::<Error>::new(text))
        .map_err(|_| not_a_choice(text, &T::VARIANTS.iter().map(T::to_string).collect::<Vec<_>>()))
}

impl<T: Spelt> JsonSchema for Templated<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Templated".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}
