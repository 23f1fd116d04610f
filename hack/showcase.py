"""A fleet's review and a release pipeline, rehearsed for the screenshots and the browser tests."""

import json
from collections.abc import Mapping
from threading import Event

from browser import resource
from stand_in import Call, Parts, Turn

LARGE, SMALL = "stand-in-large", "stand-in-small"
PRICES = [
    {"model": LARGE, "inputPerMtok": 15, "outputPerMtok": 75},
    {"model": SMALL, "inputPerMtok": 3, "outputPerMtok": 15},
]

SEARCH = """def search(user, memo):
    return query(f"SELECT * FROM entries WHERE owner = ? AND memo LIKE '%{memo}%'", user)
"""
FILES = {
    "api/accounts.py": "def balance(account):\n    return db.balance(account)\n",
    "api/entries.py": "def entries():\n    return db.search(user(), request.args['memo'])\n",
    "api/exports.py": "def export():\n    return (ROOT / user() / request.args['name']).read_bytes()\n",
    "api/session.py": "def user():\n    return request.headers['X-User']\n",
    "db/search.py": SEARCH,
    "db/reports.py": "def monthly(order):\n    return query(f'{TOTALS} ORDER BY {COLUMNS[order]}')\n",
    "db/pool.py": "def query(sql, *values):\n    return connect().execute(sql, values).fetchall()\n",
    "jobs/statements.py": "def nightly():\n    write_statements(ROOT)\n",
    "jobs/reconcile.py": "def reconcile():\n    return compare(ledger(), bank())\n",
    "tools/probe.sh": 'curl "$LEDGER/entries?memo=\' OR 1=1 --"\n',
    "tools/seed.py": "def seed():\n    load('fixtures.sql')\n",
}


def within(folder: str) -> list[str]:
    return [name for name in FILES if name.startswith(folder)]


def read(folder: str) -> list[Call]:
    return [("read_file", {"path": name}) for name in within(folder)]


def mark(folder: str) -> Call:
    return "assets_mark", {"kind": "file", "paths": within(folder), "depth": "reviewed"}


def dispatch(name: str, prompt: str, kind: str = "agent") -> Call:
    return "dispatch", {"kind": kind, "name": name, "prompt": prompt}


def send(to: str, body: str) -> Call:
    return "msg_send", {"to": to, "body": body}


def report(file: str, severity: str, cwe: int, summary: str, rationale: str, **more: object) -> Call:
    evidence = {"rationale": rationale, "code_excerpt": FILES[file]}
    place = {"file_path": file, "line_range": [2, 2], "cwe": [f"CWE-{cwe}"]}
    return "findings_report", {
        **place,
        "summary": summary,
        "severity": severity,
        "evidence": evidence,
        **more,
    }


def verify(number: int, status: str, notes: str) -> Call:
    return "findings_verify", {"finding_id": f"fnd_{number}", "status": status, "notes": notes}


JOIN: Call = ("join", {})
SWEEP = {
    "name": "sweep",
    "nodes": [
        {
            "id": "read",
            "agent": "reviewer",
            "prompt": "Sweep the jobs, part {{ item.number }}.",
            "fanout": {"count": 4},
        },
        {"id": "merge", "agent": "reviewer", "prompt": "Merge the sweep.", "dependsOn": ["read"]},
    ],
}


def lead(briefed: Event, last_round: Event) -> list[Turn]:
    return [
        0.8,
        [
            ("board_directive", {"body": "Report flaws; do not fix them.", "addressed_to": "role:reviewer"}),
            dispatch("reviewer", "Review the queries in db/."),
            dispatch("reviewer", "Review the handlers in api/."),
            JOIN,
        ],
        0.6,
        "The queries and handlers are reviewed, with four findings. Next: verify them, and sweep the jobs.",
        0.7,
        [("workflows_generate", {"definition": json.dumps(SWEEP)})],
        [
            ("dispatch", {"kind": "workflow", "file": "generated/sweep-1.yaml"}),
            dispatch("verifier", "Judge the db findings."),
        ],
        [send("verifier#1", "Start with fnd_1: it has a proof of concept.")],
        briefed.set,
        [JOIN],
        0.6,
        "The injection is confirmed, and one finding is disputed. Two in the handlers still need a verdict.",
        0.5,
        [("board_retract", {"id": "dir_1"}), dispatch("verifier", "Judge the api findings.")],
        last_round.wait,
        [JOIN],
        "Three findings are confirmed, and one is disputed.",
    ]


def parts(last_round: Event) -> Parts:
    """The third round does not end before `last_round` is set."""
    # These fix the order of what would otherwise be a race.
    joined, filed, briefed = Event(), Event(), Event()
    return {
        "You lead the review": lead(briefed, last_round),
        "Review the queries": [
            [("board_claim", {"work_unit": "db/"}), *read("db")],
            1.4,
            joined.wait,
            [
                report(
                    "db/search.py",
                    "critical",
                    89,
                    "search puts the caller's memo into SQL unescaped.",
                    "A quote in `memo` ends the string, so a caller can read **any** entry. Bind it instead.",
                    artifacts=[{"path": "tools/probe.sh"}],
                ),
                report(
                    "db/reports.py",
                    "medium",
                    89,
                    "monthly puts a column's name into ORDER BY.",
                    "The caller chooses `order`, and the column is formatted into the query.",
                ),
                send("reviewer#2", "db.search trusts memo. Does any handler escape it first?"),
                mark("db"),
            ],
            filed.set,
            0.9,
            "Filed an injection in search, and a doubt about ORDER BY.",
        ],
        "Review the handlers": [
            joined.set,
            0.5,
            read("api"),
            filed.wait,
            1.2,
            [dispatch("tracer", "Trace memo to its query.", "subagent")],
            [
                send("lead", "No handler escapes memo: it reaches the query unchanged."),
                send("auditor", "Who sets X-User?"),
                report(
                    "api/accounts.py",
                    "high",
                    639,
                    "Any user can read any account's balance.",
                    "Nothing compares the account's owner with `X-User`.",
                ),
                report(
                    "api/exports.py",
                    "high",
                    22,
                    "An export's name can lead out of the user's directory.",
                    "A name such as `/etc/passwd` replaces the whole path.",
                ),
                mark("api"),
            ],
            0.7,
            "Filed a missing owner check and a path traversal.",
        ],
        "Trace memo": [[("grep", {"pattern": "memo"})], 1.3, "entries passes it straight to search."],
        "Sweep the jobs, part 1": [read("jobs"), 1.9, [mark("jobs")], "No query is built from input."],
        "Sweep the jobs": [[("grep", {"pattern": "query", "path": "jobs"})], 1.1, "Nothing found."],
        "Merge the sweep": [0.9, "The jobs build no query from input."],
        "Judge the db": [
            read("db"),
            2.1,
            briefed.wait,
            [
                verify(1, "confirmed", "`tools/probe.sh` returns every user's entries."),
                verify(2, "disputed", "The column comes from the fixed table `COLUMNS`."),
                ("board_post", {"kind": "observation", "body": "ORDER BY is safe: a fixed table."}),
            ],
            0.5,
            "Confirmed fnd_1, and disputed fnd_2.",
        ],
        "Judge the api": [
            read("api"),
            last_round.wait,
            [
                verify(3, "confirmed", "No owner is compared."),
                verify(4, "confirmed", "The name is not checked."),
            ],
            "Confirmed both.",
        ],
        "Plan the review": [1.2, "Three folders, two concerns."],
        "Check db for security": [read("db"), 3.1, [("grep", {"pattern": "query"})], 0.8, VERDICT],
        "Check api": [read("api"), 1.7, "Two handlers lack an owner check."],
        "Check ": [[("glob", {"pattern": "**/*.py"})], 1.1, "Nothing to report."],
        "Sum the checks up": [1.4, VERDICT],
    }


VERDICT = """One blocker, in the search query.

## What must change

1. `db/search.py` formats `memo` into SQL. **Bind it** as a parameter.
2. Add a test with a quote in `memo`.

| File | Checked | Result |
|---|---|---|
| `db/search.py` | Injection | Blocker |
| `db/reports.py` | Injection | Safe |
| `db/pool.py` | Connections | Safe |

```python
query("… AND memo LIKE ?", user, f"%{memo}%")
```"""


def review(provider: Mapping[str, str]) -> dict[str, object]:
    injection = {"findings": {"classification": "CWE-89"}, "countGte": 1, "verified": True}
    serious = {"findings": {}, "countGte": 3, "verified": True}
    reading = ["read_file", "grep"]
    spec = {
        "description": "Pre-release review of the ledger service.",
        "goals": [
            {"id": "sqli", "objective": "Find and verify an SQL injection.", "target": injection},
            {"id": "flaws", "objective": "Verify three flaws of any kind.", "target": serious},
        ],
        "scope": {"authorized": True},
        "budget": {"usd": 5, "rounds": 8, "wallClock": "30m"},
        "pricing": PRICES,
        "agentDefaults": {"model": SMALL, "provider": provider},
        "agents": [
            {"name": "lead", "model": LARGE, "prompt": "You lead the review of a service.", "tools": reading},
            {"name": "reviewer", "prompt": "You look for flaws.", "tools": [*reading, "dispatch"]},
            {"name": "tracer", "prompt": "You follow one value.", "tools": reading},
        ],
    }
    return resource("Agentiflow", "ledger-review", spec)


def release(provider: Mapping[str, str], pace: float) -> dict[str, object]:
    def agent(id: str, prompt: str, *after: str, model: str = LARGE, **more: object) -> dict[str, object]:
        return {
            "id": id,
            "agent": "builtin",
            "model": model,
            "provider": provider,
            "prompt": prompt,
            "dependsOn": after,
            **more,
        }

    def script(id: str, seconds: float, command: str, *after: str, **more: object) -> dict[str, object]:
        return {
            "id": id,
            "agent": "shell",
            "prompt": f"sleep {seconds * pace}; {command}",
            "dependsOn": after,
            **more,
        }

    matrix = [
        {"name": "dir", "values": ["api", "db", "jobs"]},
        {"name": "concern", "values": ["security", "tests"]},
    ]
    nodes = [
        script("list", 0.4, "echo $(find . -name '*.py' | wc -l) Python files"),
        agent("plan", "Plan the review of this release.", "list"),
        script("lint", 1.1, "echo No warnings", "list"),
        script("test", 0.9, "echo Shard {{ item.number }} passed", "list", fanout={"count": 12}),
        agent(
            "check",
            "Check {{ item.dir }} for {{ item.concern }}.",
            "plan",
            model=SMALL,
            fanout={"matrix": matrix},
        ),
        script("package", 1.3, "echo ledger-2.4.0.tar.gz", "lint", "test"),
        agent("summary", "Sum the checks up.", "check", "package"),
    ]
    spec = {
        "description": "Checks before a release.",
        "concurrency": 6,
        "budget": {"usd": 2},
        "pricing": PRICES,
        "nodes": nodes,
    }
    return resource("Pipeline", "release-check", spec)
