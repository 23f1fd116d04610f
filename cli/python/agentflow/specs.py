"""Names for a pipeline's values. Plain strings and dicts do as well."""

from enum import Enum
from typing import Any


class _Choice(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class AgentKind(_Choice):
    BUILTIN = "builtin"
    CLAUDE = "claude"
    CODEX = "codex"
    KIMI = "kimi"
    PI = "pi"
    PYTHON = "python"
    SHELL = "shell"
    SYNC = "sync"


class ToolAccess(_Choice):
    READ_ONLY = "read_only"
    READ_WRITE = "read_write"


class CaptureMode(_Choice):
    FINAL = "final"
    TRACE = "trace"


class RepoInstructionsMode(_Choice):
    INHERIT = "inherit"
    IGNORE = "ignore"


class Fields(dict[str, Any]):
    """A dict whose keys are attributes too. A field that is not set reads as None."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


LocalTarget = MCPServerSpec = NodeSpec = ProviderConfig = Fields


class PipelineSpec(Fields):
    """A pipeline with its groups expanded and its defaults filled in."""

    @property
    def node_map(self) -> dict[str, Fields]:
        """The nodes by id."""
        return {node["id"]: node for node in self["nodes"]}
