"""For each feature, work of any size that is mostly that feature. It runs in both modes, with no key."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from benchmark import Pipeline, pipeline
from benchmark import chain as chained

Node = dict[str, object]
SCRIPT = {"name": "script", "file": "replies.json"}
SCRIPTED: Node = {"agent": "builtin", "provider": SCRIPT}


@dataclass
class Work:
    # A plain pipeline file, or an Agentiflow. It is named `bench`.
    main: Pipeline
    # The resources that it needs.
    others: list[Pipeline] = field(default_factory=list)


def resource(kind: str, name: str, **body: object) -> Pipeline:
    version = "v1" if kind == "ConfigMap" else "agentflow.dev/v1alpha1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body}


def work(*nodes: Node, **fields: object) -> Work:
    return Work({**pipeline(list(nodes)), "workspace": {}, **fields})


def replies(**turns: list[Node]) -> list[Pipeline]:
    conversations = [{"node": node, "turns": its} for node, its in turns.items()]
    return [
        resource("ConfigMap", "files", data={"replies.json": json.dumps({"conversations": conversations})})
    ]


def rehearsed(*nodes: Node, turns: list[Node]) -> Work:
    return Work(work(*nodes, workspace={"config_map_ref": {"name": "files"}}).main, replies(work=turns))


def group(size: int, prompt: str = "echo {{ item.index }}", **fields: object) -> Node:
    return {"id": "work", "prompt": prompt, "fanout": {"count": size}, **fields}


def after(prompt: str, **fields: object) -> Node:
    return {"id": "last", "prompt": prompt, "depends_on": ["work"], **fields}


def sources(count: int) -> Node:
    write = "printf 'query(%s)\\n' $n-{0..19} >src/$n.py"
    return {"id": "sources", "prompt": f"mkdir src; for ((n = 0; n < {count}; n++)); do {write}; done"}


def lint(findings: int) -> Node:
    """It follows `sources(findings // 10)`."""
    place = '"scope": "line", "file_path": "%s", "line_range": [%d, %d]'
    flaw = '"summary": "Flaw %d", "severity": "high", "evidence": {"rationale": "Nothing escapes it."}'
    report = f"printf '{{ {place}, {flaw} }}\\n' $file $line $line $line"
    prompt = f"for file in src/*; do for line in {{1..19..2}}; do {report}; done; done | head -{findings}"
    reviewed = """echo '{"reviewed": ["src"]}'"""
    return {"id": "lint", "prompt": f"{prompt}; {reviewed}", "findings": True, "depends_on": ["sources"]}


def chain(size: int) -> Work:
    return Work({**chained(size), "workspace": {}})


def relay(size: int) -> Work:
    reads: list[Node] = [
        {"id": f"n{n}", "prompt": f"echo {{{{ nodes.n{n - 1}.output }}}}", "depends_on": [f"n{n - 1}"]}
        for n in range(1, size)
    ]
    return work({"id": "n0", "prompt": "echo baton"}, *reads)


def reducers(size: int) -> Work:
    axes = {"repo": list(range(size // 10)), "concern": list(range(10))}
    by_repo = {"group_by": {"from": "work", "fields": ["repo"]}}
    return work(
        group(0, fanout={"matrix": axes}), after("echo {{ item.scope.outputs | join }}", fanout=by_repo)
    )


def onlookers(size: int) -> Work:
    reads = (
        "echo {{ fanouts.work.completed.nodes[item.index].output }} of {{ fanouts.work.summary.completed }}"
    )
    return work(group(size // 2), after(reads, fanout={"count": size // 2}))


def tolerance(size: int) -> Work:
    some_fail = group(size, "exit {{ item.index % 2 }}", when="item.index % 3 != 0")
    return work(some_fail, after("echo {{ fanouts.work.failed.size }}", min_completed=1))


def cycle(size: int) -> Work:
    twice = group(size // 4, "[ -e {{ item.index }} ] || { >{{ item.index }}; false; }", retries=1)
    check = after("echo >>passes; (($(wc -l <passes) == 3))", on_failure_restart=["work"])
    return work({**twice, "retry_backoff_seconds": 0}, check)


def calls(size: int) -> Work:
    nodes = [{"id": "a", "agent": "shell", "prompt": "echo {{ inputs.n }}"}]
    called = resource("Pipeline", "called", spec={"template": True, "inputs": {"n": {}}, "nodes": nodes})
    call = {"name": "called", "inputs": {"n": "n{{ item.index }}"}}
    caller: Node = {"id": "work", "agent": "pipeline", "pipeline": call, "fanout": {"count": size}}
    return Work(work(caller).main, [called])


def cached_glob(size: int) -> Work:
    each = group(0, "echo {{ item.path }}", fanout={"glob": ["src/*"], "limit": size}, depends_on=["sources"])
    return work(sources(size), {**each, "cache": True, "cache_files": ["{{ item.path }}"]})


def schemas(size: int) -> Work:
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    each = group(size, """echo '{"n": {{ item.index }}}'""", output_schema=schema)
    return work(each, after("echo {{ fanouts.work.nodes | map(attribute='json.n') | sum }}"))


def artifacts(size: int) -> Work:
    reads = "{% for n in fanouts.work.nodes %}: <{{ n.artifacts.stdout_log }}\n{% endfor %}"
    return work(group(size, "seq 2000; echo SCRATCHBOARD: {{ item.index }}"), after(reads), scratchboard=True)


def patches(size: int) -> Work:
    each = group(size, "echo new >{{ item.index }}.txt", use_worktree=True, depends_on=["sources"])
    return work(sources(20), each, after("true", start_from=["work"]))


def findings(size: int) -> Work:
    return work(sources(size // 10), lint(size))


def agents(size: int) -> Work:
    return rehearsed(group(size, "Look.", **SCRIPTED), turns=[{"say": "Fine."}])


def conversation(size: int) -> Work:
    listing: Node = {"calls": [{"tool": "glob", "input": {"pattern": "*"}}]}
    return rehearsed(
        {"id": "work", "prompt": "Look.", **SCRIPTED}, turns=[*[listing] * size, {"say": "Fine."}]
    )


def rounds(size: int) -> Work:
    edit = {"reason": "Shorter.", "nodes": [{"id": "work", "prompt": "Go."}]}
    main = rehearsed({"id": "work", "prompt": "Look."}, turns=[]).main
    optimized = {**main, "node_defaults": SCRIPTED, "optimizer": "builtin", "n_run": size}
    return Work(optimized, replies(work=[{"say": "Fine."}], optimizer=[{"say": json.dumps(edit)}]))


def fleet(size: int) -> Work:
    dispatch = {"tool": "dispatch", "input": {"kind": "agent", "name": "unit", "prompt": "Look."}}
    flaw = {"scope": "file", "file_path": "replies.json", "summary": "A flaw", "severity": "low"}
    report = {"tool": "findings.report", "input": {**flaw, "evidence": {"rationale": "It is there."}}}
    message = {"tool": "msg.send", "input": {"to": "operator", "body": "Looked."}}
    lead: list[Node] = [{"calls": [dispatch] * size}, {"calls": [{"tool": "join", "input": {}}, report]}]
    spec = {
        "lead": "boss",
        "goals": [{"id": "one", "objective": "Find a flaw.", "target": {"findings": {}, "countGte": 1}}],
        "budget": {"rounds": 1},
        "scope": {"authorized": True, "roots": [{"kind": "code:repo", "path": "."}]},
        "workspace": {"configMapRef": {"name": "files"}},
        "concurrency": 8,
        "agents": [{"name": name, "prompt": "Work."} for name in ("boss", "unit")],
        "agentDefaults": {"provider": SCRIPT, "findingsProfile": "summary"},
    }
    turns = replies(lead=[*lead, {"say": "Done."}], unit=[{"calls": [message]}, {"say": "Fine."}])
    return Work(resource("Agentiflow", "bench", spec=spec), turns)


def review(size: int) -> Work:
    """A run with something for every reader."""
    nodes = sources(size // 10), lint(size), group(size, "Look.", **SCRIPTED), after(f"seq {size}00")
    return rehearsed(*nodes, turns=[{"say": "Fine."}])


# What makes each, and its usual size.
FEATURES: dict[str, tuple[Callable[[int], Work], int]] = {
    "nodes in a chain, each reading the last": (relay, 50),
    "members of a matrix, with reducers": (reducers, 100),
    "members that read another group": (onlookers, 100),
    "conditions and tolerated failures": (tolerance, 100),
    "attempts in retries and a cycle": (cycle, 100),
    "calls of a Pipeline": (calls, 50),
    "files of a glob, into the cache": (cached_glob, 100),
    "outputs with a schema": (schemas, 100),
    "artifacts and scratchboard notes": (artifacts, 50),
    "patches, merged": (patches, 10),
    "findings of a script": (findings, 500),
    "built-in agents": (agents, 50),
    "turns of one agent": (conversation, 20),
    "optimizer rounds": (rounds, 5),
    "units of an Agentiflow": (fleet, 20),
}
