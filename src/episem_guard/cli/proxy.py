"""`episem-guard proxy`."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated
from uuid import uuid4

import typer

from episem_guard.cli.output import json_object, refuse
from episem_guard.data.text import printable


def proxy(
    policy: Annotated[Path, typer.Argument(metavar="POLICY", help="The policy file.")],
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="The command that starts the server."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Front the servers of this mcpServers file instead."),
    ] = None,
    journal: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Where receipts are kept. By default, EPISEM_JOURNAL or a file.",
        ),
    ] = None,
    context: Annotated[
        str, typer.Option(metavar="JSON", help="The object that rules read as `context`.")
    ] = "{}",
    sources: Annotated[
        str | None,
        typer.Option(metavar="MODULE:NAME", help="Functions that only the guard can call."),
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Run every call, and only record the verdicts.")
    ] = False,
    ask: Annotated[
        bool, typer.Option("--ask", help="Ask a person when a fact cannot be found.")
    ] = False,
    thread: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The conversation. By default, a new one for each run."),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0.001, help="How long a server may be silent."),
    ] = 60.0,
) -> None:
    """Guard an MCP server: be one on standard input and output, in front of it."""
    if bool(command) == bool(config):
        refuse("give either the server's command, after `--`, or --config FILE")
    try:
        from episem_guard.hosts.mcp import stdio
    except ImportError as error:
        refuse(f"the proxy needs the extra `mcp`: pip install 'episem-guard[mcp]' ({error})")
    import asyncio

    from episem_guard.authoring.loading import load_tools
    from episem_guard.guard.settings import Options, set_up
    from episem_guard.hosts.mcp.config import ServerError, from_command, from_file
    from episem_guard.hosts.mcp.host import GuardedCalls
    from episem_guard.journal.base import JournalError

    given = json_object(context, "--context")
    logging.basicConfig(format="episem-guard: %(message)s")
    for part in ("hosts.mcp", "journal"):
        logging.getLogger(f"episem_guard.{part}").setLevel(logging.INFO)
    try:
        servers = from_file(config) if config else from_command(command or [])
        hidden = {}
        if sources:
            from episem_guard.hosts.python import any_tools, current_context

            current_context.set(given)
            hidden = any_tools(load_tools(sources), "sources")
        options = Options(on_unknown="ask" if ask else "withhold", enforce=not shadow)
        shared = set_up(policy, options, journal, hidden)
    except (ServerError, JournalError, TypeError, ValueError) as error:
        refuse(printable(str(error)))
    guarded = partial(GuardedCalls, shared, thread or f"mcp-{uuid4().hex[:12]}", given)
    try:
        asyncio.run(stdio.serve(servers, timeout, guarded))
    except (ServerError, ValueError) as error:
        refuse(printable(str(error)))
    finally:
        shared.journal.close()
