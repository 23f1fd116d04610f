"""Counts the manual's lines page by page, and adds them up in batches.

agentflow run examples/count_lines.py
"""

from pathlib import Path

from agentflow import Graph, fanout, merge, shell

DOCS = Path(__file__).parent.parent / "docs"
PAGES = sorted(page.name for page in DOCS.glob("*.md"))

with Graph("count-lines", working_dir=DOCS, node_defaults={"cache": True}) as dag:
    count = shell(task_id="count", script="wc -l < {{ item.value }}", cache_files=["{{ item.value }}"])
    batch = shell(task_id="batch", script="echo {{ item.scope.nodes | sum(attribute='json') }}")
    total = shell(task_id="total", script="echo {{ fanouts.batch.nodes | sum(attribute='json') }} lines")

    merge(batch, fanout(count, PAGES), size=10) >> total

print(dag.to_json())
