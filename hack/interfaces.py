"""The ways in which a user reaches the product: the command, the HTTP API, MCP, and kubectl."""

import http.client
import json
import os
import subprocess
import sys
import urllib.parse
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmark import BINARY, fresh_store, output_of

Arguments = Mapping[str, object]


class Interfaces:
    """All of them, for one store or one namespace of a cluster."""

    def __init__(
        self, mode: str, namespace: str, env: dict[str, str], directory: Path, servers: ExitStack
    ) -> None:
        self.mode, self.namespace, self.env, self.directory = mode, namespace, env, directory
        self.servers = servers
        console = self._serve("console", "--listen", "127.0.0.1:0")
        assert console.stdout
        address, token = console.stdout.readline().strip().split("#token=")
        self.console = http.client.HTTPConnection(urllib.parse.urlsplit(address).netloc)
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        paths = json.loads(self._request("GET", "/api/v1/openapi.json"))["paths"]
        self.routes = {
            operation["operationId"]: (method.upper(), path)
            for path, methods in paths.items()
            for method, operation in methods.items()
        }
        self.tools = self._serve("mcp")
        client = {"name": "bench", "version": "1"}
        self._ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self._tell({"method": "notifications/initialized"})

    def command(self, *words: str) -> str:
        return self._run(str(BINARY), *words)

    def verb(self, *words: str) -> str:
        return self.command(self.mode, "-n", self.namespace, *words)

    def kubectl(self, *words: str) -> str:
        return self._run("kubectl", "-n", self.namespace, *words)

    def http(self, operation: str, arguments: Arguments) -> bytes:
        (method, path), rest = self.routes[operation], dict(arguments)
        kind, _, name = str(rest.pop("object", "")).partition("/")
        path = path.format(collection=f"{kind}s", namespace=self.namespace, name=name)
        if method == "POST":
            return self._request(method, path, json.dumps(rest))
        return self._request(method, f"{path}?{urllib.parse.urlencode(rest)}")

    def mcp(self, operation: str, arguments: Arguments) -> None:
        result = self._ask("tools/call", {"name": operation, "arguments": arguments})
        if result.get("isError"):
            sys.exit(f"{operation} failed: {result}")

    def _run(self, *command: str) -> str:
        done = subprocess.run(command, env=self.env, cwd=self.directory, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"{command} failed: {done.stderr[-2000:]}")
        return done.stdout

    def _serve(self, *words: str) -> "subprocess.Popen[str]":
        command, pipe = [str(BINARY), self.mode, "-n", self.namespace, *words], subprocess.PIPE
        server = subprocess.Popen(
            command,
            env=self.env,
            cwd=self.directory,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        self.servers.enter_context(server)
        self.servers.callback(server.terminate)
        return server

    def _request(self, method: str, path: str, body: str | None = None) -> bytes:
        self.console.request(method, path, body, self.headers)
        response = self.console.getresponse()
        answer = response.read()
        self.console.close()
        if response.status >= 300:
            sys.exit(f"{path} failed: {answer[:2000]!r}")
        return answer

    def _tell(self, message: Arguments) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.tools.stdin, flush=True)

    def _ask(self, method: str, params: Arguments) -> dict[str, Any]:
        self._tell({"id": 1, "method": method, "params": params})
        assert self.tools.stdout
        answer = json.loads(self.tools.stdout.readline())
        if "result" not in answer:
            sys.exit(f"{method} failed: {answer}")
        return dict(answer["result"])


@contextmanager
def fresh_interfaces() -> Iterator[Interfaces]:
    """To an empty store whose host is up or, inside hack/cluster, to an empty namespace."""
    mode, namespace = (
        ("cluster", f"bench-{uuid.uuid4().hex[:8]}") if "LAB_DIR" in os.environ else ("local", "default")
    )
    if mode == "cluster":
        output_of("kubectl", "create", "namespace", namespace)
        output_of("kubectl", "wait", "-n", namespace, "--for=create", "serviceaccount/default")
    with fresh_store({}) as (_, env, scratch), ExitStack() as servers:
        ways = Interfaces(mode, namespace, env, scratch, servers)
        ways.verb("get", "pipelines")
        yield ways
