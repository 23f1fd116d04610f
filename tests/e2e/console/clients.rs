//! Other people's programs against the API: Schemathesis, and the Python client of MCP.

use std::path::PathBuf;

use serde_json::json;

use super::fleets::run_a_fleet;
use crate::agents::offline::{installed, offline};
use crate::conformance::pipeline;
use crate::support::{Done, Lab, PROGRAM, assert_has};

/// Most generated names would find nothing, so these lead to a run that has some of everything.
const SCHEMATHESIS: &str = r#"
[parameters]
"path.collection" = "agentiflows"
"path.namespace" = "default"
"path.name" = "test"

[[operations]]
include-operation-id = ["get_node", "read_text", "read_trace"]
parameters = { "query.node" = "lead" }

# A schema cannot say that text must be a manifest, or that two arguments exclude each other.
[checks.positive_data_acceptance]
enabled = false
"#;

const MCP_CLIENT: &str = r#"
import asyncio, json, os, sys
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

program, url, manifest = sys.argv[1:]

async def use(server, name):
    async with Client(server) as client:
        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return result.content[0].text if result.is_error else json.loads(result.content[0].text)

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        await call("apply", text=manifest.replace("NAME", name))
        run = {"object": f"pipeline/{name}"}
        waiting = asyncio.create_task(call("wait", **run, seconds=200))
        await call("wait", **run, until="approval", seconds=200)
        await call("approve", **run)
        print(json.dumps([
            [tools[it].annotations.read_only_hint for it in ("wait", "stop")],
            (await waiting)["status"]["phase"],
            (await call("read_text", **run, node="say", run=1))["text"],
            await call("get_run", object="pipeline/absent"),
        ]))

async def main():
    await use(StdioServerParameters(command=program, args=["local", "mcp"], env=dict(os.environ)), "stdio")
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['TOKEN']}"}, timeout=200) as http:
        await use(streamable_http_client(url, http_client=http), "http")

asyncio.run(main())
"#;

fn tool(name: &str) -> Option<PathBuf> {
    Some(installed("api", "api/installed")?.with_file_name("bin").join(name))
}

#[test]
fn schemathesis_finds_no_fault() {
    let Some(python) = tool("python") else { return };
    offline(|| {
        let lab = Lab::new();
        let console = lab.console("");
        run_a_fleet(&lab, &console);
        let document = console.get("openapi.json");
        lab.write("openapi.json", document.to_string());
        lab.write(
            "schemathesis.toml",
            format!("headers = {{ Authorization = \"Bearer ${{TOKEN}}\" }}\n{SCHEMATHESIS}"),
        );
        // The first never ends, and the second would start a run with no model.
        let line = format!(
            "-m schemathesis.cli run openapi.json --url http://{} --exclude-operation-id-regex ^(watch_objects|rerun)$ \
             --phases fuzzing --max-examples 8 --seed 1 --generation-database none \
             --suppress-health-check all --request-timeout 200",
            console.address
        );
        let run = lab.bounded(python.to_str().unwrap(), &line).env("TOKEN", &console.token).output().unwrap();
        let operations: usize =
            document["paths"].as_object().unwrap().values().map(|it| it.as_object().unwrap().len()).sum();
        assert_has(&Done::from(run).expect(0).stdout, &[&format!("Tested: {}", operations - 2)]);
    });
}

#[test]
fn an_mcp_client_starts_a_run_answers_its_gate_and_waits_for_it() {
    let Some(python) = tool("python") else { return };
    offline(|| {
        let lab = Lab::new();
        let console = lab.console("");
        let nodes = json!([
            {"id": "ask", "agent": "approval", "prompt": "Go?"},
            {"id": "say", "prompt": "echo hello", "dependsOn": ["ask"]},
        ]);
        let (manifest, url) = (
            pipeline("NAME", json!({"nodes": nodes})).to_string(),
            format!("http://{}/mcp", console.address),
        );
        let mut client = lab.bounded(python.to_str().unwrap(), "-c");
        let done = client
            .args([MCP_CLIENT, PROGRAM, &url, &manifest])
            .env("TOKEN", &console.token)
            .output()
            .unwrap();
        let line = "[[true, false], \"Completed\", \"hello\", \"pipeline/absent not found\"]\n";
        assert_eq!(Done::from(done).expect(0).stdout, line.repeat(2));
    });
}
