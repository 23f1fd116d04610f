//! A node's answer as JSON, and the schema that it must fit.

use std::cell::RefCell;
use std::error::Error;
use std::sync::Arc;

use boon::{CompileError, Compiler, ErrorKind, SchemaIndex, Schemas, UrlLoader, ValidationError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::names::Verdict;
use crate::{FieldPath, FreeForm, PipelineSpec, Problem};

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

impl PipelineSpec {
    /// The schemas that go in a circle. A stored run may have one, so they are refused only in new work.
    pub fn circular_schemas(&self) -> Vec<Problem> {
        let at = |key| FieldPath::default().key(key);
        let of_agents = self.agent_defaults.iter().flatten();
        let defaults =
            of_agents.map(|(agent, settings)| (at("agentDefaults").key(&agent.to_string()), settings));
        let defaults =
            defaults.chain(self.node_defaults.iter().map(|settings| (at("nodeDefaults"), settings)));
        let defaults = defaults.filter_map(|(path, settings)| Some((path, settings.output_schema.as_ref()?)));
        let nodes = self.nodes.iter().enumerate();
        let own = nodes.filter_map(|(at, node)| {
            node.settings.output_schema.as_ref().map(|it| (FieldPath::node(at), it))
        });
        let mut last = None;
        let unseen = defaults.chain(own).filter(|(_, schema)| last.replace(*schema) != Some(schema));
        let problem = |(path, schema): (FieldPath, &OutputSchema)| {
            let message = format!("the `$ref` at `#{}` leads back to itself", circle(schema.value())?);
            Some(path.key("outputSchema").problem(message))
        };
        unseen.filter_map(problem).collect()
    }
}

/// The place of a reference that comes back to itself without going down into the value.
///
/// The library notices that only while it validates, so each is tried on a value of each type.
fn circle(schema: Value) -> Option<String> {
    let (mut pending, mut places) = (vec![(String::new(), &schema)], Vec::new());
    while let Some((place, value)) = pending.pop() {
        let below = |step: &str| format!("{place}/{}", step.replace('~', "~0").replace('/', "~1"));
        pending.extend(value.as_object().into_iter().flatten().map(|(key, it)| (below(key), it)));
        pending.extend(
            (0_usize..)
                .zip(value.as_array().into_iter().flatten())
                .map(|(at, it)| (below(&at.to_string()), it)),
        );
        places.extend(value["$ref"].is_string().then_some(place));
    }
    let (mut compiler, mut schemas) = (compiler_of(schema).ok()?, Schemas::new());
    let samples = [json!(null), json!(true), json!(0), json!(""), json!([]), json!({})];
    places.into_iter().find(|place| {
        compiler.compile(&format!("{ADDRESS}#{}", place.replace('%', "%25")), &mut schemas).is_ok_and(
            |index| {
                samples
                    .iter()
                    .any(|sample| schemas.validate(sample, index).is_err_and(|error| is_circular(&error)))
            },
        )
    })
}

fn is_circular(error: &ValidationError<'_, '_>) -> bool {
    matches!(error.kind, ErrorKind::RefCycle { .. }) || error.causes.iter().any(is_circular)
}

fn compiler_of(schema: Value) -> Result<Compiler, String> {
    let mut compiler = Compiler::new();
    compiler.use_loader(Box::new(NoFetching));
    compiler.enable_format_assertions();
    compiler.add_resource(ADDRESS, schema).map_err(flaw)?;
    Ok(compiler)
}

impl Validator {
    /// The error says what is wrong with `schema`.
    pub fn new(schema: Value) -> Result<Self, String> {
        let mut schemas = Schemas::new();
        let index = compiler_of(schema)?.compile(ADDRESS, &mut schemas).map_err(flaw)?;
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
    }

    #[test]
    fn a_reference_may_come_back_only_through_a_part_of_the_value() {
        let to = |place: &str| json!({"$ref": place});
        assert_eq!(circle(to("#")).as_deref(), Some(""));
        for circular in [
            json!({"anyOf": [{"type": "string"}, to("#")]}),
            json!({"type": "object", "allOf": [to("#")]}),
            json!({"properties": {"a/b %": to("#/properties/a~1b%20%25")}}),
            json!({"items": to("#/$defs/a"), "$defs": {"a": to("#b"), "b": {"$anchor": "b", "$ref": "#/$defs/a"}}}),
        ] {
            assert!(circle(circular.clone()).is_some(), "{circular}");
        }
        assert_eq!(circle(json!({"items": to("#"), "properties": {"$ref": to("#")}})), None);
    }
}
