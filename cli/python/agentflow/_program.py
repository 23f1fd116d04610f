"""Asks the `agentflow` program, which alone knows the rules."""

import os
import subprocess


class PipelineError(ValueError):
    """The program refused the pipeline, or could not be asked."""


def convert(payload: str, form: str) -> str:
    program = os.environ.get("AGENTFLOW_PROGRAM") or "agentflow"
    command = [program, "convert", "--output", form, "-"]
    try:
        done = subprocess.run(command, input=payload, capture_output=True, encoding="utf-8", check=False)
    except OSError as error:
        hint = "put it on PATH, or name it in AGENTFLOW_PROGRAM"
        raise PipelineError(f"cannot start `{program}`: {error.strerror}; {hint}") from None
    if done.returncode != 0:
        raise PipelineError(done.stderr.strip() or f"`{program}` ended with status {done.returncode}")
    return done.stdout
