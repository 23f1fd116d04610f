"""Says whether each program compiles to its script, with a constant for each value. No script is run."""

import ast
import builtins
import json
import sys
from typing import Any

STAND_IN = "Zq0_"


class Compiled(Exception):
    pass


def stop_at_tree(source: Any, *rest: Any, real: Any = compile) -> Any:
    if isinstance(source, ast.AST):
        raise Compiled(source)
    return real(source, *rest)


def shape(tree: Any, value: str) -> Any:
    """Formatting doubles some signs of a value, so those do not count."""
    if isinstance(tree, ast.Name) and not tree.id.replace(STAND_IN, ""):
        tree = ast.Constant(tree.id)
    elif isinstance(tree, ast.MatchAs) and tree.name and not tree.name.replace(STAND_IN, ""):
        tree = ast.MatchValue(ast.Constant(tree.name))
    if isinstance(tree, ast.Constant) and isinstance(tree.value, str | bytes):
        text = tree.value if isinstance(tree.value, str) else "b" + tree.value.decode("utf-8", "replace")
        return text.replace(STAND_IN, value).translate(dict.fromkeys(b"%{}"))
    if isinstance(tree, ast.AST):
        return [type(tree).__name__, *(shape(field, value) for _, field in ast.iter_fields(tree))]
    return [shape(it, value) for it in tree] if isinstance(tree, list) else repr(tree)


def judge(script: str, values: list[str], program: str) -> dict[str, str]:
    for it in values:
        script = script.replace("§", it if it == "7" else STAND_IN, 1)
    try:
        tree = ast.parse(script.encode())
        compile(tree, "", "exec")
    except (SyntaxError, ValueError):
        return {"Ok": "fails by itself"}
    real, builtins.compile = compile, stop_at_tree  # type: ignore[assignment]
    try:
        exec(program, {})
    except Compiled as compiled:
        made = compiled.args[0]
    except SyntaxError as error:
        return {"Err": f"the script no longer parses\n{error}"}
    finally:
        builtins.compile = real
    wanted, got = shape(tree, min(values)), shape(made, "")
    if wanted != got:
        return {"Err": f"the tree differs\n{wanted}\n{got}"}
    try:
        compile(made, "", "exec")
    except (SyntaxError, ValueError) as error:
        return {"Err": f"the tree no longer compiles\n{error}"}
    return {"Ok": "".join(sorted({type(node).__name__[:3] for node in ast.walk(tree)}))}


for line in sys.stdin:
    print(json.dumps(judge(*json.loads(line))), flush=True)
