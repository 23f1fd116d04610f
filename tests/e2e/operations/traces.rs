//! Traces, as OpenTelemetry's own Python package decodes them.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::agents::offline::installed;
use crate::conformance::budgets::spec;
use crate::conformance::pipeline;
use crate::model_server::{ModelServer, Reply};
use crate::support::{Done, Lab, eventually, feed_stdin, serve};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";
/// Prints each span of the requests on stdin, which are one request when they are joined.
const DECODER: &str = "
import json, sys
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
request = ExportTraceServiceRequest.FromString(sys.stdin.buffer.read())
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size
plain = lambda it: {pair.key: getattr(pair.value, pair.value.WhichOneof('value')) for pair in it.attributes}
print(json.dumps([
    dict(plain(span), **plain(group.resource), name=span.name, trace=span.trace_id.hex(), id=span.span_id.hex(),
         parent=span.parent_span_id.hex(), kind=span.SpanKind.Name(span.kind), status=span.status.code,
         start=span.start_time_unix_nano, end=span.end_time_unix_nano)
    for group in request.resource_spans for scope in group.scope_spans for span in scope.spans]))
";

/// Turns the first request away as one that is busy, and keeps the others.
fn collector() -> (String, Arc<Mutex<Option<Vec<u8>>>>) {
    let received = Arc::<Mutex<Option<Vec<u8>>>>::default();
    let kept = received.clone();
    let take = async move |headers: HeaderMap, body: Bytes| {
        assert_eq!([&headers["content-type"], &headers["x-key"]], ["application/x-protobuf", "a secret"]);
        let mut kept = kept.lock().unwrap();
        let status = kept
            .as_mut()
            .map(|kept| kept.extend(body))
            .map_or(StatusCode::SERVICE_UNAVAILABLE, |()| StatusCode::OK);
        kept.get_or_insert_default();
        status
    };
    (serve("127.0.0.1", axum::Router::new().route("/v1/traces", axum::routing::post(take))), received)
}

#[track_caller]
fn span<'a>(spans: &'a Value, fields: &Value) -> &'a Value {
    let fits = |span: &&Value| fields.as_object().unwrap().iter().all(|(name, value)| span[name] == *value);
    spans.as_array().unwrap().iter().find(fits).unwrap_or_else(|| panic!("no {fields} in {spans:#}"))
}

#[test]
fn a_run_is_a_trace_in_the_genai_conventions_without_its_words() {
    let Some(python) = installed("otlp", "otlp/bin/python") else { return };
    let (lab, (endpoint, received)) = (Lab::new(), collector());
    let server = ModelServer::start(|request| {
        if request.mentions("fail-now") {
            Reply::Error("secret trouble")
        } else {
            Reply::Text("secret answer".into())
        }
    });
    let nodes = json!([
        {"id": "ask", "agent": "builtin", "prompt": "A secret prompt."},
        {"id": "echo", "prompt": "echo {{ nodes.ask.output }}", "dependsOn": ["ask"]},
        {"id": "bad", "agent": "builtin", "prompt": "A secret that must fail-now.", "dependsOn": ["echo"]},
    ]);
    lab.write("test.json", pipeline("test", spec(&server, &json!({}), &nodes)).to_string());
    let mut apply = lab.verb_command("apply -f test.json --wait");
    apply.envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20secret"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=payments"),
        ("TRACEPARENT", &format!("00-{TRACE}-{PARENT}-01")),
    ]);
    Done::from(apply.output().unwrap()).expect(1);
    let bytes = || received.lock().unwrap().clone().unwrap_or_default();
    eventually("the run's span", || String::from_utf8_lossy(&bytes()).contains("invoke_workflow"));
    assert!(!String::from_utf8_lossy(&bytes()).contains("secret"));
    let mut decoder = lab.program(python.to_str().unwrap());
    decoder.args(["-c", DECODER]);
    let spans = Done::from(feed_stdin(decoder, &bytes())).expect(0).json();

    let run = span(
        &spans,
        &json!({"name": "invoke_workflow test", "parent": PARENT, "status": 2, "error.type": "NodeFailed",
                                   "service.name": "agentflow", "team": "payments", "agentflow.cost.usd": 0.01}),
    );
    let ask = span(
        &spans,
        &json!({"name": "invoke_agent ask", "parent": run["id"], "gen_ai.agent.name": "ask", "status": 0}),
    );
    let call = span(
        &spans,
        &json!({
            "name": "chat m", "parent": ask["id"], "kind": "SPAN_KIND_CLIENT", "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai", "gen_ai.request.model": "m", "server.address": "127.0.0.1",
            "gen_ai.usage.input_tokens": 100, "gen_ai.usage.cache_read.input_tokens": 40, "gen_ai.usage.output_tokens": 20,
        }),
    );
    span(
        &spans,
        &json!({"name": "shell echo", "parent": run["id"], "process.exit.code": 0, "gen_ai.agent.name": null}),
    );
    let bad = span(&spans, &json!({"name": "invoke_agent bad", "error.type": "AgentError"}));
    span(&spans, &json!({"name": "chat m", "parent": bad["id"], "status": 2, "error.type": "400"}));
    assert!(spans.as_array().unwrap().iter().all(|span| span["trace"] == TRACE));
    assert!(
        [&run["start"], &ask["start"], &call["start"], &call["end"], &run["end"]]
            .map(|it| it.as_u64().unwrap())
            .is_sorted()
    );

    // The run has had its answer, so nothing more is sent.
    let unspoken = apply.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").output().unwrap();
    Done::from(unspoken).says(&["warning: no traces can be sent: OTEL_EXPORTER_OTLP_PROTOCOL is `grpc`"]);
}
