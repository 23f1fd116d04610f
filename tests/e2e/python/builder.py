"""Checks the builder from within a pipeline's script, and then prints a pipeline."""

import sys
import unittest
from pathlib import Path

from agentflow import DAG, Graph, PipelineError, agent, approval, codex, fanout, merge, pipeline, shell
from agentflow.dsl import NodeBuilder
from agentflow.specs import AgentKind, ToolAccess


def step(name: str) -> NodeBuilder:
    return shell(task_id=name, script="true")


class Builder(unittest.TestCase):
    def test_edges_run_both_ways_and_take_lists(self) -> None:
        with DAG("edges") as dag:
            a, b, c, d, e, f = map(step, "abcdef")
            a >> [b, c] >> d
            [e, f] << d << (a,)
            g = shell(task_id="g", script="true", depends_on=[e])
            f >> g
            g.on_failure >> [e, f]
        nodes = dag.to_payload()["nodes"]
        self.assertEqual(
            ["".join(node["depends_on"]) for node in nodes], ["", "a", "a", "bca", "d", "d", "ef"]
        )
        self.assertEqual(nodes[-1]["on_failure_restart"], ["e", "f"])

    def test_the_program_expands_and_fills_in_defaults(self) -> None:
        defaults = {AgentKind.CODEX: {"model": "m", "tools": ToolAccess.READ_WRITE}}
        with Graph("spec", agent_defaults=defaults, working_dir=Path("sub"), budget={"tokens": 5}) as dag:
            each = codex(task_id="each", prompt="Do {{ item.a }}.", target={"cwd": "d{{ item.b }}"})
            fanout(each, {"a": ["x", "y"], "b": range(2)}, exclude=[{"a": "y", "b": 1}])
            merge(agent("shell", task_id="sum", prompt="true"), each, by=["a"])
        spec = dag.to_spec()
        self.assertEqual(spec.fanouts, {"each": ["each_0", "each_1", "each_2"], "sum": ["sum_0", "sum_1"]})
        node = spec.node_map["each_1"]
        self.assertEqual((node.prompt, node.model, node.target.cwd), ("Do x.", "m", "d1"))
        self.assertEqual((node.tools, node.fanout_member["b"], node.timeout_seconds), ("read_write", 1, 1800))
        self.assertEqual(spec.node_map["sum_0"].depends_on, ["each_0", "each_1"])
        resource = dag.to_resource()
        self.assertEqual((resource["kind"], resource["spec"]["workingDir"]), ("Pipeline", "sub"))

    def test_a_program_needs_no_model(self) -> None:
        with Graph("bare", agent_defaults={"kimi": {"budget": {"usd": 1}}}) as dag:
            for name in ["codex", "claude", "kimi"]:
                agent(name, task_id=name, prompt="Begin.")
        self.assertEqual([node.model for node in dag.to_spec().nodes], [None] * 3)

    def test_newer_kinds_and_fields_pass_through(self) -> None:
        with Graph("newer") as dag:
            ask = approval(task_id="gate", prompt="Go?", when="true")
            other = pipeline("other", task_id="call", inputs={"a": 1})
            ask >> fanout(other, "nodes.gate.json", limit=3, as_="file")
        gate, call = dag.to_resource()["spec"]["nodes"]
        self.assertEqual((gate["agent"], gate["when"]), ("approval", "true"))
        self.assertEqual(call["pipeline"], {"name": "other", "inputs": {"a": 1}})
        self.assertEqual(call["fanout"], {"as": "file", "items": "nodes.gate.json", "limit": 3})

    def test_mistakes_name_their_cause(self) -> None:
        self.assertRaisesRegex(RuntimeError, "inside `with Graph", step, "a")
        with Graph("wrong") as dag:
            a = shell(task_id="a", script="true", retires=1)
            self.assertRaisesRegex(ValueError, "already exists", step, "a")
            self.assertRaisesRegex(TypeError, "an edge joins nodes", a.__rshift__, "b")
            self.assertRaisesRegex(TypeError, "exactly one", merge, a, a)
            self.assertRaisesRegex(PipelineError, "retires: unknown key", dag.to_spec)
            shell(task_id="b", script="true", env={"A": object()})
            self.assertRaisesRegex(TypeError, "`b`.*`object`", dag.to_json)


if not unittest.main(exit=False).result.wasSuccessful():
    sys.exit(1)
with Graph("checked") as graph:
    step("only")
print(graph.to_json())
