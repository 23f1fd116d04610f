//! Every operation, once. The routes, the `OpenAPI` document and the MCP tools all come from here.

use std::sync::LazyLock;

use super::operation::Operation as Op;
use super::operation::Scope::{Object, Run, Store};
use super::runs::ask;
use super::steering::{Approve, Rerun, Retry, Say, Stop, act};
use super::{definitions, markdown, objects, openapi, runs, wait};
use crate::looks::{
    Assets, Claims, Events, Generated, Messages, Node, Nodes, Overview, Spending, Text, Trace,
};

pub(super) static OPERATIONS: LazyLock<Vec<Op>> = LazyLock::new(|| {
    vec![
        Op::new("get_info", Store, "info", objects::info),
        Op::new("list_objects", Store, "objects", objects::list),
        Op::new("watch_objects", Store, "objects/stream", objects::watch),
        Op::new("get_object", Object, "", objects::get),
        Op::new("get_definition", Object, "definition", definitions::read),
        Op::new("validate", Store, "validate", definitions::validate).posted(),
        Op::new("apply", Store, "definitions", definitions::apply).changing(),
        Op::new("wait", Object, "wait", wait::wait),
        Op::new("list_runs", Object, "runs", runs::history),
        Op::new("get_run", Run, "run", ask::<Overview>),
        Op::new("watch_run", Run, "stream", runs::watch),
        Op::new("list_nodes", Run, "nodes", ask::<Nodes>),
        Op::new("get_node", Run, "node", ask::<Node>),
        Op::new("read_text", Run, "text", ask::<Text>),
        Op::new("read_trace", Run, "trace", ask::<Trace>),
        Op::new("list_events", Run, "events", ask::<Events>),
        Op::new("get_spend", Run, "spend", ask::<Spending>),
        Op::new("list_findings", Run, "findings", runs::findings),
        Op::new("get_finding", Run, "finding", runs::finding),
        Op::new("read_artifact", Run, "artifact", runs::artifact),
        Op::new("list_assets", Run, "assets", ask::<Assets>),
        Op::new("list_messages", Run, "messages", ask::<Messages>),
        Op::new("list_claims", Run, "claims", ask::<Claims>),
        Op::new("list_participants", Run, "participants", runs::participants),
        Op::new("get_generated", Run, "generated", ask::<Generated>),
        Op::new("send_message", Object, "messages", act::<Say>).changing(),
        Op::new("stop", Object, "stop", act::<Stop>).changing(),
        Op::new("retry", Object, "retry", act::<Retry>).changing(),
        Op::new("rerun", Object, "rerun", act::<Rerun>).changing(),
        Op::new("approve", Object, "approve", act::<Approve>).changing(),
        Op::new("parse_markdown", Store, "markdown", markdown::parse).posted().for_pages(),
        Op::new("get_openapi", Store, "openapi.json", openapi::get).for_pages(),
    ]
});
