//! The table of operations as an `OpenAPI` document.

use std::io;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::http::{PREFIX, Refusal};
use super::operation::{At, Collection, Media, Operation, Scope};
use super::table::OPERATIONS;

const REFUSALS: [(&str, &str); 7] = [
    ("400", "The input is at fault."),
    ("401", "The token is missing or wrong."),
    ("403", "The Host, the Origin or Kubernetes RBAC does not allow it."),
    ("404", "There is no such object, run, node or finding."),
    ("409", "It does not fit the state of the object."),
    ("415", "The body is not `application/json`."),
    ("502", "The host, the operator or the API server has failed."),
];

/// Gives this document.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Get {}

pub(super) async fn get(_: &At<'_>, _: Get) -> io::Result<Value> {
    let settings =
        SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (mut generator, mut paths) = (settings.for_serialize().into_generator(), json!({}));
    for operation in OPERATIONS.iter() {
        let object = if operation.scope == Scope::Store { "" } else { "{collection}/{namespace}/{name}/" };
        let path = format!("{PREFIX}{object}{}", operation.segment);
        let method = if operation.is_post { "post" } else { "get" };
        paths[path.trim_end_matches('/')][method] = describe(operation, &mut generator);
    }
    let refusal = json!({"application/json": {"schema": generator.subschema_for::<Refusal>()}});
    let refusals =
        REFUSALS.map(|(code, about)| (code.to_owned(), json!({"description": about, "content": refusal})));
    Ok(json!({
        "openapi": "3.1.0",
        "info": {"title": "agentflow", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": Map::from_iter(refusals),
            "schemas": generator.take_definitions(true),
        },
    }))
}

fn describe(operation: &Operation, generator: &mut SchemaGenerator) -> Value {
    let shape = (operation.output)(generator);
    let content = match operation.media {
        Media::Json => json!({"application/json": {"schema": shape}}),
        Media::Events => {
            let data =
                json!({"type": "string", "contentMediaType": "application/json", "contentSchema": shape});
            let is_last = json!({"properties": {"event": {"enum": ["end", "error"]}}});
            let event = json!({"type": "object", "anyOf": [{"properties": {"data": data}}, is_last]});
            json!({"text/event-stream": {"schema": event}})
        }
        Media::File => json!({"application/octet-stream": {}}),
    };
    let mut described = json!({
        "operationId": operation.name,
        "description": operation.about,
        "parameters": parameters(operation, generator),
        "responses": {"200": {"description": "It is done.", "content": content}},
    });
    for (code, _) in REFUSALS.iter().filter(|(code, _)| operation.is_post || *code != "415") {
        described["responses"][code] = json!({"$ref": format!("#/components/responses/{code}")});
    }
    if operation.is_post {
        described["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": operation.arguments()}}});
    }
    described
}

fn parameters(operation: &Operation, generator: &mut SchemaGenerator) -> Vec<Value> {
    let name = json!({"type": "string", "pattern": "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"});
    let of_path = [
        ("collection", json!(generator.subschema_for::<Collection>())),
        ("namespace", name.clone()),
        ("name", name),
    ];
    let of_path = of_path.into_iter().filter(|_| operation.scope != Scope::Store);
    let of_path =
        of_path.map(|(name, schema)| json!({"name": name, "in": "path", "required": true, "schema": schema}));
    let input = operation.arguments();
    let of_query = input["properties"].as_object().into_iter().flatten().filter(|_| !operation.is_post);
    let of_query = of_query.map(|(name, schema)| {
        let is_required = input["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        json!({"name": name, "in": "query", "required": is_required, "explode": false, "schema": never_null(schema.clone())})
    });
    of_path.chain(of_query).collect()
}

/// A query has no way to say null.
pub(super) fn never_null(mut schema: Value) -> Value {
    if let Some([only, _null]) = schema["type"].as_array().map(Vec::as_slice) {
        schema["type"] = only.clone();
    }
    schema.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    schema
}
