//! A node's answer as JSON, and the schema that it must fit.

use std::cell::RefCell;
use std::error::Error;
use std::sync::Arc;

use boon::{CompileError, Compiler, SchemaIndex, Schemas, UrlLoader, ValidationError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::FreeForm;
use crate::names::Verdict;

/// The largest answer that is read as JSON.
pub const MAX_JSON_BYTES: u64 = 16 << 20;

const ADDRESS: &str = "agentflow:///outputSchema";
const FAULTS_SHOWN: usize = 10;
const FAULT_BYTES: usize = 400;

// Compiling costs far more than the other checks, and defaults repeat a schema for every node.
thread_local!(static LAST_GOOD: RefCell<Option<OutputSchema>> = const { RefCell::new(None) });

/// A JSON Schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct OutputSchema(Arc<FreeForm>);

/// A compiled JSON Schema.
pub struct Validator(Schemas, SchemaIndex);

struct NoFetching;

impl UrlLoader for NoFetching {
    fn load(&self, _: &str) -> Result<Value, Box<dyn Error>> {
        Err("nothing is fetched".into())
    }
}

impl OutputSchema {
    /// The schema, with its nulls in place.
    pub fn value(&self) -> Value {
        self.0.value()
    }

    /// Says where and why `answer` is not JSON that fits.
    pub fn judge(&self, answer: &[u8]) -> Result<(), String> {
        let value = parse_answer(answer)?;
        let fits = Validator::new(self.value())?.check(&value);
        fits.map_err(|faults| format!("does not fit the schema: {faults}"))
    }

    pub(crate) fn check(&self) -> Verdict {
        if !self.0.is_object() {
            return Err("must be a map that holds a JSON Schema, such as `{type: object}`".into());
        }
        if LAST_GOOD.with_borrow(|last| last.as_ref() != Some(self)) {
            Validator::new(self.value())?;
            LAST_GOOD.set(Some(self.clone()));
        }
        Ok(())
    }
}

impl Validator {
    /// The error says what is wrong with `schema`.
    pub fn new(schema: Value) -> Result<Self, String> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.use_loader(Box::new(NoFetching));
        compiler.enable_format_assertions();
        compiler.add_resource(ADDRESS, schema).map_err(flaw)?;
        let index = compiler.compile(ADDRESS, &mut schemas).map_err(flaw)?;
        Ok(Self(schemas, index))
    }

    /// The error has the first places at which `value` does not fit.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.0.validate(value, self.1).map_err(|error| faults(&error))
    }
}

fn flaw(error: CompileError) -> String {
    match error {
        CompileError::ValidationError { src, .. } => format!("is not a JSON Schema: {}", faults(&src)),
        CompileError::LoadUrlError { url, .. } => {
            let url = url.trim_start_matches("agentflow:///");
            format!("refers to `{url}`, and nothing is fetched; copy that schema into `$defs`")
        }
        other => format!("is not a JSON Schema: {}", format!("{other:#}").replace(ADDRESS, "")),
    }
}

fn faults(error: &ValidationError<'_, '_>) -> String {
    let (mut pending, mut found) = (vec![error], Vec::new());
    while let Some(error) = pending.pop().filter(|_| found.len() <= FAULTS_SHOWN) {
        pending.extend(error.causes.iter().rev());
        let place = Some(error.instance_location.to_string()).filter(|place| !place.is_empty());
        let mut fault = format!("at {}: {}", place.as_deref().unwrap_or("the top"), error.kind);
        fault.truncate(fault.floor_char_boundary(FAULT_BYTES));
        if error.causes.is_empty() && !found.contains(&fault) {
            found.push(fault);
        }
    }
    found.get_mut(FAULTS_SHOWN).into_iter().for_each(|last| *last = "and more".into());
    found.join("; ")
}

/// Reads a node's answer as JSON. One code fence may surround it. The error follows the words "the output".
pub fn parse_answer<'a, T: Deserialize<'a>>(answer: &'a [u8]) -> Result<T, String> {
    if answer.len() as u64 > MAX_JSON_BYTES {
        return Err(format!("is larger than the limit of {} MiB for JSON", MAX_JSON_BYTES >> 20));
    }
    let text = str::from_utf8(answer).map_err(|error| format!("is not JSON: {error}"))?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    serde_json::from_str(unfenced(text).unwrap_or(text)).map_err(|error| format!("is not JSON: {error}"))
}

fn unfenced(text: &str) -> Option<&str> {
    let inside = text.trim().strip_prefix("```")?.strip_suffix("```")?.trim_matches('`');
    let is_label = |start: &str| start.eq_ignore_ascii_case("json");
    Some(inside.split_at_checked(4).filter(|(start, _)| is_label(start)).map_or(inside, |(_, rest)| rest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema(value: Value) -> OutputSchema {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn only_a_whole_answer_is_json() {
        for text in [
            "[1]",
            " [1]\r\n",
            "\u{feff}[1]",
            "```json\n[1]\n```\n",
            "```\n[1]```",
            "````JSON\r\n[1]\r\n````",
        ] {
            assert_eq!(parse_answer(text.as_bytes()), Ok(json!([1])), "{text:?}");
        }
        for text in ["", "```", "``````", "Here: [1]", "[1] [2]", "```json\n[1]\n```\nDone.", "```é€é\n```"]
        {
            assert!(
                parse_answer::<Value>(text.as_bytes()).unwrap_err().starts_with("is not JSON"),
                "{text:?}"
            );
        }
        assert_eq!(parse_answer(b"```\n\"```\"\n```"), Ok(json!("```")));
    }

    #[test]
    fn a_misfit_is_told_by_place_and_cause() {
        let schema = schema(json!({
            "required": ["files"],
            "properties": {"files": {"items": {"$ref": "#/$defs/name"}}, "gone": {"const": {"$null": true}}},
            "$defs": {"name": {"type": "string"}},
        }));
        assert_eq!(schema.judge(br#"{"files": ["a"], "gone": null}"#), Ok(()));
        let said = |answer: &str| schema.judge(answer.as_bytes()).unwrap_err();
        assert!(said(r#"{"files": ["a", 2]}"#).ends_with("at /files/1: want string, but got number"));
        assert!(said("{}").ends_with("at the top: missing properties 'files'"));
        assert!(said(r#"{"files": [], "gone": 1}"#).contains("at /gone: value must be null"));
        assert!(said(&json!({"files": vec![0; 50]}).to_string()).ends_with("number; and more"));
    }

    #[test]
    fn a_bad_schema_is_refused_and_nothing_is_fetched() {
        let file = concat!("file://", env!("CARGO_MANIFEST_DIR"), "/../charts/agentflow/values.schema.json");
        for (value, words) in [
            (json!({"$ref": file}), "nothing is fetched"),
            (json!({"$schema": file}), "nothing is fetched"),
            (json!({"items": {"$ref": "other.json"}}), "refers to `other.json`"),
            (json!({"$ref": "#/$defs/absent"}), "#/$defs/absent"),
            (json!({"properties": {"a": {"type": "text"}}}), "at /properties/a/type"),
            (json!({"pattern": "("}), "pattern"),
            (json!("schema.json"), "must be a map"),
        ] {
            let said = schema(value).check().unwrap_err();
            assert!(said.contains(words), "{said}");
        }
        assert!(schema(json!({"$ref": "#"})).judge(b"1").unwrap_err().contains("cycle"));
    }
}
