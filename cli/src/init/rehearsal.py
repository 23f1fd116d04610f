"""rehearsal.yaml, built in Python. The builder comes with the program: `agentflow run rehearsal.py`."""

from agentflow import Graph, builtin, fanout

MODEL = {"provider": {"name": "script", "file": "replies/rehearsal.yaml"}}
CHECK = """\
Review the code in this directory for {{ item.value }}.
Report at most three problems, each with its file and line.
"""
SUMMARY = """\
Check each claim below against the files that it names, and list those that hold, worst first.
{% for concern in fanouts.check.nodes %}

## {{ concern.value }}
{{ concern.output }}
{% endfor %}
"""

with Graph("rehearsal", node_defaults=MODEL, budget={"usd": 5, "wall_clock": "20m"}) as dag:
    check = fanout(builtin(task_id="check", prompt=CHECK), ["bugs", "security", "tests"])
    check >> builtin(task_id="summary", prompt=SUMMARY)

print(dag.to_json())
