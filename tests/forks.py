"""Run the command in a fork of a process that has already imported the slow libraries.

Importing them afresh for every command would take a third of CI. None of AgentCompass is imported
ahead, and nothing that reads the environment when it is imported.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile

_LIBRARIES = (
    "aiohttp asyncio click daytona_sdk._async.daytona docker genai_prices.data jinja2 msgspec "
    "pandas pluggy psutil pyarrow.parquet structlog yaml"
)
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(_LIBRARIES.split())


def run(arguments, timeout):
    """The exit status, stdout and stderr."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        state = (arguments, dict(os.environ), out.name, err.name)
        process = _context.Process(target=_main, args=state)
        process.start()  # It starts in our folder.
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise TimeoutError(arguments)
        return process.exitcode, out.read(), err.read()


def _main(arguments, variables, *streams):
    os.environ.clear()
    os.environ.update(variables)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    sys.argv = ["agentcompass", *arguments]
    runpy.run_module("agentcompass", run_name="__main__")
