"""The functions that make nodes and groups. Any further keyword is a node's key in a plain file."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NoReturn

from ._graph import Graph as Graph
from ._graph import NodeBuilder as NodeBuilder
from .specs import Fields

DAG = Graph
InferenceSetup = Fields


def agent(name: str, *, task_id: str, prompt: str, **fields: Any) -> NodeBuilder:
    """A node of the agent with this name, which may be a template such as `{{ item.agent }}`."""
    if not name.strip():
        raise ValueError(f"the node `{task_id}` needs an agent's name")
    return NodeBuilder(task_id, name.strip(), prompt, fields)


def builtin(*, task_id: str, prompt: str, **fields: Any) -> NodeBuilder:
    """A task for agentflow's own agent."""
    return NodeBuilder(task_id, "builtin", prompt, fields)


def claude(*, task_id: str, prompt: str, **fields: Any) -> NodeBuilder:
    """A task for Claude Code."""
    return NodeBuilder(task_id, "claude", prompt, fields)


def codex(*, task_id: str, prompt: str, **fields: Any) -> NodeBuilder:
    """A task for Codex."""
    return NodeBuilder(task_id, "codex", prompt, fields)


def kimi(*, task_id: str, prompt: str, **fields: Any) -> NodeBuilder:
    """A task for Kimi Code."""
    return NodeBuilder(task_id, "kimi", prompt, fields)


def pi(*, task_id: str, prompt: str, **fields: Any) -> NodeBuilder:
    """A task for Pi."""
    return NodeBuilder(task_id, "pi", prompt, fields)


def shell(*, task_id: str, script: str, **fields: Any) -> NodeBuilder:
    """A bash script."""
    return NodeBuilder(task_id, "shell", script, fields)


def python_node(*, task_id: str, code: str, **fields: Any) -> NodeBuilder:
    """A Python script."""
    return NodeBuilder(task_id, "python", code, fields)


def sync(*, task_id: str, mode: str = "full", **fields: Any) -> NodeBuilder:
    """Copies the working directory (`full`) or its repository (`repo`) to the node's remote target."""
    return NodeBuilder(task_id, "sync", mode, fields)


def approval(*, task_id: str, prompt: str, **fields: Any) -> NodeBuilder:
    """A gate that asks a person `prompt`, and waits for `approve`."""
    return NodeBuilder(task_id, "approval", prompt, fields)


def pipeline(
    name: str, *, task_id: str, inputs: Mapping[str, Any] | None = None, **fields: Any
) -> NodeBuilder:
    """Runs the Pipeline with this name, with these inputs."""
    return NodeBuilder(task_id, "pipeline", None, {"pipeline": _given(name=name, inputs=inputs), **fields})


def evolve(*nodes: Any, **fields: Any) -> NoReturn:
    """Refused, so that a script of the Python AgentFlow that uses it says why it cannot run."""
    raise NotImplementedError("`evolve` makes a tuned agent, and tuned agents are not supported")


def fanout(
    node: NodeBuilder,
    source: int | str | Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    *,
    derive: Mapping[str, Any] | None = None,
    include: Sequence[Mapping[str, Any]] | None = None,
    exclude: Sequence[Mapping[str, Any]] | None = None,
    **fields: Any,
) -> NodeBuilder:
    """Makes `node` a group, and returns it.

    `source` is a count, a list of values, a dict of axes, or an expression such as `nodes.plan.json.files`
    that gives a list at run time. Further keywords are keys of `fanout`, such as `glob`, `limit` or `as_`.
    """
    if not isinstance(source, Mapping) and (include is not None or exclude is not None):
        raise TypeError(f"the group `{node.id}` has no dict of axes, which `include` and `exclude` need")
    match source:
        case None if fields:
            pass
        case int():
            fields["count"] = source
        case str():
            fields["items"] = source
        case Mapping():
            fields["matrix"] = source
        case Sequence():
            fields["values"] = source
        case _:
            raise TypeError(f"the group `{node.id}` needs an int, list, dict or str, not {source!r}")
    alias = fields.pop("as_", "item")
    node.kwargs["fanout"] = {"as": alias, **_given(derive=derive, include=include, exclude=exclude, **fields)}
    return node


def merge(
    node: NodeBuilder,
    source: NodeBuilder,
    *,
    by: Sequence[str] | None = None,
    size: int | None = None,
    derive: Mapping[str, Any] | None = None,
    **fields: Any,
) -> NodeBuilder:
    """Makes `node` a reducer of the group `source`, and returns it.

    It has a member for each `size` members of `source`, or for each set that agrees in the fields `by`.
    """
    if (by is None) == (size is None):
        raise TypeError(f"the reducer `{node.id}` needs exactly one of `by` and `size`")
    if by is None:
        fields["batches"] = {"from": source.id, "size": size}
    else:
        fields["group_by"] = {"from": source.id, "fields": [by] if isinstance(by, str) else list(by)}
    if source.id not in node.depends_on:
        node.depends_on.append(source.id)
    return fanout(node, derive=derive, **fields)


def _given(**fields: Any) -> dict[str, Any]:
    """A copy, as a script may go on to change a list that it has passed."""
    return deepcopy({key: value for key, value in fields.items() if value is not None})
