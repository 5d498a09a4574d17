"""Finds a user's tools from a `MODULE:NAME` on the command line."""

import asyncio
import inspect
import os
import sys
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

from episem_guard.data.spelling import hint
from episem_guard.journal.opening import in_memory_by_default


class LoadError(ValueError):
    """The tools cannot be had. The message gives the cause and the fix."""


def load_tools(reference: str) -> list[Any]:
    """NAME is a list of tools or functions, or a sync or async function that returns one."""
    module_name, _, name = reference.rpartition(":")
    if not module_name or not name:
        raise LoadError(f"'{reference}' should be MODULE:NAME, such as my_agent.tools:TOOLS")
    if module_name.endswith(".py") or "/" in module_name:
        meant = module_name.removesuffix(".py").strip("./").replace("/", ".")
        raise LoadError(f"name a module, not a file: {meant}:{name}")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        with output_to_stderr(), in_memory_by_default():
            found = _resolve(module_name, name)
    except LoadError:
        raise
    except (Exception, SystemExit) as error:
        absent = isinstance(error, ModuleNotFoundError) and module_name.startswith(str(error.name))
        advice = ". Run this from the folder that holds it" if absent else ""
        cause = f"{type(error).__name__}: {error}"
        raise LoadError(f"cannot load {reference}: {cause}{advice}") from None
    if not isinstance(found, list | tuple):
        raise LoadError(f"{reference} gives a {type(found).__name__}; name a list of tools")
    if not found:
        raise LoadError(f"{reference} is empty; name a list that holds the agent's tools")
    return list(found)


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """What the user's code or its child processes print must not end up in a draft, or in JSON."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _resolve(module_name: str, name: str) -> Any:
    module = import_module(module_name)
    if not hasattr(module, name):
        raise LoadError(f"{module_name} has no '{name}'.{hint(name, vars(module))}")
    found = getattr(module, name)
    if inspect.isroutine(found):
        try:
            inspect.signature(found).bind()
        except TypeError:
            cause = f"{name} takes arguments, so it seems to be one tool; name a list that holds it"
            raise LoadError(cause) from None
        found = found()
    return asyncio.run(_awaited(found)) if inspect.isawaitable(found) else found


async def _awaited(pending: Awaitable[Any]) -> Any:
    return await pending
