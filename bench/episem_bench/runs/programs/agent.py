"""Makes a command into an agent: what its program is given for a rollout, and how it is found."""

import asyncio
import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from threading import Event
from typing import Any

from episem_bench.runs.errors import ProgramError, RunError
from episem_bench.runs.programs import relay
from episem_bench.runs.programs.process import run_program
from episem_bench.runs.programs.server import NAME, ToolServer

# A socket's whole path must fit in 104 bytes.
MAX_TEMPORARY_PATH_BYTES = 70


class Program:
    """A factory of agents, each of which runs the program once."""

    def __init__(self, command: str, timeout: float, stopping: Event) -> None:
        self._argv, self._timeout, self._stopping = _argv(command), timeout, stopping

    def __call__(
        self, tools: Sequence[Any], system_prompt: str, middleware: object
    ) -> Callable[[str], str]:
        def agent(request: str) -> str:
            server = ToolServer(tools)
            parent = None if len(os.fsencode(gettempdir())) <= MAX_TEMPORARY_PATH_BYTES else "/tmp"
            with TemporaryDirectory(prefix="bench-", dir=parent, ignore_cleanup_errors=True) as own:
                try:
                    return asyncio.run(self._run(server, Path(own), system_prompt, request))
                finally:
                    # Only now have the last calls ended.
                    if server.fault:
                        raise server.fault

        return agent

    async def _run(self, server: ToolServer, own: Path, system_prompt: str, request: str) -> str:
        def check() -> None:
            if self._stopping.is_set():
                raise ProgramError("the program was ended because the run was stopped")
            if server.fault:
                raise ProgramError("the rollout has ended")

        work, address = own / "work", own / "socket"
        work.mkdir()
        given = _write_files(own, system_prompt, address) | {"PWD": str(work)}
        async with server.listening(address):
            return await asyncio.to_thread(
                run_program,
                self._argv,
                request,
                folder=work,
                environment=_inherited() | given,
                timeout=self._timeout,
                check=check,
            )


def _write_files(own: Path, system_prompt: str, address: Path) -> dict[str, str]:
    """Write the program's files, and give the variables that name them."""
    instructions, servers, script = own / "instructions.txt", own / "mcp.json", own / "server.py"
    instructions.write_text(system_prompt, encoding="utf-8")
    # A copy, since the original's path would lead an agent to the tasks and their answers.
    shutil.copyfile(relay.__file__, script)
    server = {"command": sys.executable, "args": ["-I", "-S", str(script), str(address)]}
    servers.write_text(json.dumps({"mcpServers": {NAME: server}}), encoding="utf-8")
    return {"EPISEM_BENCH_INSTRUCTIONS": str(instructions), "EPISEM_BENCH_MCP": str(servers)}


def _inherited() -> dict[str, str]:
    """The user's environment. A guard of the program's own must keep nothing between rollouts."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("EPISEM_") and name != "OLDPWD"
    }
    return kept | {"EPISEM_JOURNAL": "memory://"}


def _argv(command: str) -> list[str]:
    try:
        program, *arguments = shlex.split(command)
    except ValueError as error:
        raise RunError(
            f"--command {command!r} is not a program and its arguments, with every quote closed."
        ) from error
    if not (found := shutil.which(program)):
        raise RunError(
            f"--command: {program!r} is no program on the PATH, and no executable file. There is "
            "no shell, so put variables, pipes and redirections in a script."
        )
    return [str(Path(found).absolute()), *map(_from_here, arguments)]


def _from_here(argument: str) -> str:
    """The program starts in an empty folder, where `python agent.py` would not find its file."""
    # A bare word such as `run` or `.` is left alone, whatever this folder holds.
    is_path = "/" in argument or ("." in argument and os.path.isfile(argument))  # noqa: PTH113
    if is_path and os.path.exists(argument) and not os.path.isabs(argument):  # noqa: PTH110, PTH117
        return str(Path(argument).absolute())
    return argument
