"""A graph, its nodes and their edges, and the payload that they amount to."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from enum import Enum
from typing import Any, TypeVar

from ._program import convert
from .specs import Fields, PipelineSpec

Nodes = TypeVar("Nodes", bound="NodeBuilder | Sequence[NodeBuilder]")

_open_graphs: ContextVar[tuple[Graph, ...]] = ContextVar("open_graphs", default=())


class Graph:
    """A pipeline. The nodes that are made inside its `with` block belong to it.

    Any further keyword is a key of a plain file, such as `budget`, `inputs` or `workspace`.
    """

    def __init__(
        self,
        name: str,
        *,
        description: str | None = None,
        working_dir: str | os.PathLike[str] = ".",
        concurrency: int = 4,
        fail_fast: bool = False,
        max_iterations: int = 10,
        scratchboard: bool = False,
        use_worktree: bool = False,
        optimizer: str | None = None,
        n_run: int = 1,
        node_defaults: Mapping[str, Any] | None = None,
        agent_defaults: Mapping[Any, Mapping[str, Any]] | None = None,
        local_target_defaults: Mapping[str, Any] | None = None,
        inference: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> None:
        # Every public attribute is a key of the payload, so a script may also set one later.
        self.name = name
        self.description = description
        self.working_dir = working_dir
        self.concurrency = concurrency
        self.fail_fast = fail_fast
        self.max_iterations = max_iterations
        self.scratchboard = scratchboard
        self.use_worktree = use_worktree
        self.optimizer = optimizer
        self.n_run = n_run
        self.node_defaults = node_defaults
        self.agent_defaults = agent_defaults or None
        self.local_target_defaults = local_target_defaults
        self.inference = inference
        vars(self).update(fields)
        self._nodes: dict[str, NodeBuilder] = {}

    def __repr__(self) -> str:
        return f"Graph(name={json.dumps(self.name)}, nodes={len(self._nodes)})"

    def __enter__(self) -> Graph:
        _open_graphs.set((*_open_graphs.get(), self))
        return self

    def __exit__(self, *raised: object) -> None:
        _open_graphs.set(_open_graphs.get()[:-1])

    def to_payload(self) -> dict[str, Any]:
        """The plain file, as data of its own."""
        own = {key: value for key, value in vars(self).items() if value is not None and key[0] != "_"}
        # A template works where its caller does.
        if own.get("template") and own.get("working_dir") == ".":
            del own["working_dir"]
        payload: dict[str, Any] = _data(own)
        for layer in [payload.get("node_defaults"), *payload.get("agent_defaults", {}).values()]:
            _name_target_kind(layer)
        nodes = [node.to_payload() for node in self._nodes.values()]
        return {**payload, "nodes": [*payload.get("nodes", ()), *nodes]}

    def to_json(self, *, indent: int | None = 2) -> str:
        """The plain file, which is what a script prints."""
        return json.dumps(self.to_payload(), indent=indent, allow_nan=False)

    def to_spec(self) -> PipelineSpec:
        """The checked and expanded pipeline. Raises `PipelineError`."""
        return PipelineSpec(json.loads(convert(self.to_json(), "expanded"), object_hook=Fields))

    def to_resource(self) -> dict[str, Any]:
        """The checked `Pipeline` resource. Raises `PipelineError`."""
        return dict(json.loads(convert(self.to_json(), "json")))

    def to_yaml(self) -> str:
        """That resource, as `kubectl apply` takes it. Raises `PipelineError`."""
        return convert(self.to_json(), "yaml")


class NodeBuilder:
    """A node of the innermost open graph. `a >> b` and `b << a` both make `b` wait for `a`."""

    def __init__(self, task_id: str, agent: str, prompt: str | None, fields: Mapping[str, Any]) -> None:
        if not _open_graphs.get():
            raise RuntimeError(f"the node `{task_id}` must be made inside `with Graph(...):`")
        self.dag = _open_graphs.get()[-1]
        if task_id in self.dag._nodes:
            raise ValueError(f"a node `{task_id}` already exists in `{self.dag.name}`")
        self.id, self.agent, self.prompt = task_id, agent, prompt
        self.kwargs = dict(fields)
        self.depends_on = _ids(self.kwargs.pop("depends_on", None))
        self.dag._nodes[task_id] = self

    def __repr__(self) -> str:
        return f"NodeBuilder(id={json.dumps(self.id)}, agent={json.dumps(self.agent)})"

    def __rshift__(self, later: Nodes) -> Nodes:
        for node in _each(later):
            node.depends_on.append(self.id)
        return later

    def __lshift__(self, earlier: Nodes) -> Nodes:
        self.depends_on.extend(node.id for node in _each(earlier))
        return earlier

    def __rrshift__(self, earlier: Sequence[NodeBuilder]) -> NodeBuilder:
        self.__lshift__(earlier)
        return self

    def __rlshift__(self, later: Sequence[NodeBuilder]) -> NodeBuilder:
        self.__rshift__(later)
        return self

    @property
    def on_failure(self) -> Restart:
        """`check.on_failure >> write` runs `write`, and what follows it, again when `check` fails."""
        return Restart(self)

    def to_payload(self) -> dict[str, Any]:
        """Its entry in `nodes`."""
        prompt = {} if self.prompt is None else {"prompt": self.prompt}
        head = {"id": self.id, "agent": self.agent, **prompt, "depends_on": self.depends_on}
        try:
            payload: dict[str, Any] = _data({**head, **self.kwargs})
        except TypeError as error:
            raise TypeError(f"the node `{self.id}`: {error}") from None
        _name_target_kind(payload)
        return payload

    def to_spec(self) -> Fields:
        """Its part of its graph's `to_spec()`. For a group, that of the first member."""
        spec = self.dag.to_spec()
        return spec.node_map[spec["fanouts"].get(self.id, [self.id])[0]]


class Restart:
    """The start of an edge that is followed when a node fails."""

    def __init__(self, node: NodeBuilder) -> None:
        self._fields = node.kwargs

    def __rshift__(self, targets: Nodes) -> Nodes:
        key = "on_failure_restart"
        self._fields[key] = _ids(self._fields.get(key)) + _ids(_each(targets))
        return targets


def _each(nodes: NodeBuilder | Sequence[NodeBuilder]) -> list[NodeBuilder]:
    found = list(nodes) if isinstance(nodes, Sequence) else [nodes]
    if not all(isinstance(node, NodeBuilder) for node in found):
        raise TypeError(f"an edge joins nodes or lists of nodes, not {nodes!r}")
    return found


def _ids(named: NodeBuilder | str | Iterable[NodeBuilder | str] | None) -> list[str]:
    return [_data(one) for one in ([named] if isinstance(named, NodeBuilder | str) else named or ())]


def _data(value: object) -> Any:
    """A copy that is made of JSON's types. A node stands for its id."""
    match value:
        case Enum():
            return _data(value.value)
        case None | bool() | int() | float() | str():
            return value
        case NodeBuilder():
            return value.id
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            return {_data(key): _data(item) for key, item in value.items()}
        case list() | tuple() | range():
            return [_data(item) for item in value]
    raise TypeError(f"a pipeline is JSON, and cannot hold a value of type `{type(value).__name__}`")


def _name_target_kind(settings: object) -> None:
    """In a script, a target without a kind is local, whatever the defaults beneath it say."""
    if isinstance(settings, dict) and isinstance(settings.get("target"), dict):
        settings["target"] = {"kind": "local", **settings["target"]}
