"""A store, its console and Chromium, for the browser tests, hack/screenshots and hack/bench-console."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmark import BINARY
from playwright.sync_api import Browser, sync_playwright

# Only what is failing waits this long.
PATIENCE_MS = 120_000
TOKEN = "the-token-of-a-throwaway-console"
KEY = {"MODEL_KEY": "sk-dummy-key-of-a-stand-in-model"}


class Store:
    """A fresh store with a working directory, and a console that serves it."""

    def __init__(self, root: Path) -> None:
        self.work = root / "work"
        self.work.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "AGENTFLOW_HOME": f"{root}/store", **KEY}
        self.origin = "http://127.0.0.1:0"
        self.console: subprocess.Popen[str] | None = None

    def local(self, *words: str, stdin: str = "") -> str:
        command = [str(BINARY), "local", *words]
        done = subprocess.run(
            command, input=stdin, cwd=self.work, env=self.env, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr[-4000:]}")
        return done.stdout

    def apply(self, *manifests: Mapping[str, object]) -> None:
        self.local("apply", "-f", "-", stdin="\n---\n".join(map(json.dumps, manifests)))

    def wait(self, name: str) -> None:
        self.local("wait", name, "--for", "condition=Finished")

    def status(self, kind: str, name: str) -> Any:
        return json.loads(self.local("get", kind, name, "-o", "json"))["status"]

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            (self.work / name).parent.mkdir(parents=True, exist_ok=True)
            (self.work / name).write_text(text)

    def start_console(self) -> None:
        """At the address that it had before, if it ran before. CONSOLE_PAGES serves the pages from disk."""
        pages = ["--pages", os.environ["CONSOLE_PAGES"]] if "CONSOLE_PAGES" in os.environ else []
        command = [str(BINARY), "local", "console", "--listen", self.origin.removeprefix("http://"), *pages]
        env = {**self.env, "AGENTFLOW_CONSOLE_TOKEN": TOKEN}
        self.console = subprocess.Popen(command, cwd=self.work, env=env, stdout=subprocess.PIPE, text=True)
        assert self.console.stdout
        self.origin = self.console.stdout.readline().strip().removesuffix("/")
        if not self.origin:
            sys.exit("the console did not start")

    def stop_console(self) -> None:
        if self.console:
            self.console.kill()
            self.console.communicate()
            self.console = None

    def address(self, path: str) -> str:
        return f"{self.origin}{path}#token={TOKEN}"


@contextmanager
def served_store() -> Iterator[Store]:
    with ExitStack() as stack:
        store = Store(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(store.local, "down")
        stack.callback(store.stop_console)
        store.start_console()
        yield store


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium") or sys.exit("chromium is missing; `hack/tools browser` installs it")
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--font-render-hinting=none", "--disable-lcd-text"]
        env: dict[str, str | float | bool] = {"PATH": os.environ["PATH"], "HOME": home}
        yield playwright.chromium.launch(executable_path=program, args=flags, env=env, timeout=PATIENCE_MS)


def resource(kind: str, name: str, spec: Mapping[str, object]) -> dict[str, object]:
    return {"apiVersion": "agentflow.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
