"""Runs a pipeline's script with the builder that lies beside this file, whatever else is installed."""

import os
import runpy
import sys
import traceback

import agentflow  # noqa: F401 (before the script's own directory can shadow it)

sys.argv = sys.argv[1:]
script = sys.argv[0]
sys.path.insert(0, os.path.dirname(script))
try:
    runpy.run_path(script, run_name="__main__")
except Exception as error:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != script:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    sys.exit(1)
