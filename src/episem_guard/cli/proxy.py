"""`episem-guard proxy`."""

import gc
import logging
import math
import os
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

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
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve streamable HTTP at /mcp, for a team."),
    ] = None,
    jwks: Annotated[
        str | None,
        typer.Option(metavar="URL_OR_FILE", help="The keys that sign the users' tokens."),
    ] = None,
    issuer: Annotated[
        str | None, typer.Option(metavar="URL", help="The `iss` that a token must have.")
    ] = None,
    audience: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The `aud` that a token must have.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="Where clients reach /mcp. By default, the audience."
        ),
    ] = None,
) -> None:
    """Guard MCP servers: be one in front of them, on standard input and output or for a team."""
    if bool(command) == bool(config):
        refuse("give either the server's command, after `--`, or --config FILE")
    try:
        from episem_guard.hosts.mcp import exporting, stdio
    except ImportError as error:
        refuse(f"the proxy needs the extra `mcp`: pip install 'episem-guard[mcp]' ({error})")
    import asyncio

    from episem_guard.guard.settings import Options, set_up
    from episem_guard.hosts.mcp.config import ServerError, from_command, from_file
    from episem_guard.hosts.mcp.connection import LEAST_LINGER
    from episem_guard.hosts.mcp.proxy import Setup
    from episem_guard.journal.base import JournalError

    given = json_object(context, "--context")
    logging.basicConfig(format="episem-guard: %(message)s")
    for part in ("hosts.mcp", "journal"):
        logging.getLogger(f"episem_guard.{part}").setLevel(logging.INFO)
    if not math.isfinite(timeout):
        refuse("--timeout must be a number of seconds")
    if jwks and (thread or given.keys() & {"user", "claims"}):
        refuse("a token gives each user their thread, `user` and `claims`; leave those out")
    # The last metrics are read from the journal, so it is closed after their export.
    with ExitStack() as outer, ExitStack() as stack:
        try:
            serve = _team_server(listen, jwks, issuer, audience, url) or stdio.serve
            servers = (
                from_file(config) if config else from_command(command or [], _secrets(journal))
            )
            options = Options(
                on_unknown="ask" if ask else "withhold",
                enforce=not shadow,
                linger=max(timeout, LEAST_LINGER),
                **stack.enter_context(exporting.providers()),
            )
            shared = set_up(policy, options, journal, _sources(sources))
        except (ServerError, JournalError, TypeError, ValueError) as error:
            refuse(printable(str(error)))
        outer.callback(shared.journal.close)
        # Or the collector would run in every request, and now and then go through all libraries.
        gc.freeze()
        gc.set_threshold(2_000)
        try:
            asyncio.run(serve(Setup(shared, servers, timeout, given, thread)))
        except (ServerError, ValueError) as error:
            refuse(printable(str(error)))


def _team_server(
    listen: str | None, jwks: str | None, issuer: str | None, audience: str | None, url: str | None
) -> Callable[[Any], Coroutine[Any, Any, None]] | None:
    if listen is None:
        if jwks or issuer or audience or url:
            refuse("--jwks, --issuer, --audience and --url are for a proxy with --listen HOST:PORT")
        return None
    from episem_guard.hosts.mcp.listen import Address, is_loopback, serve
    from episem_guard.hosts.mcp.tokens import Verifier

    for name, value in (("--issuer", issuer), ("--url", url)):
        if value and not _is_web_address(value):
            refuse(f"{name} must be an address that starts with https:// or http://")
    if jwks and issuer and audience:
        keys = urlsplit(jwks)
        is_safe = keys.scheme == "https" or (keys.scheme == "http" and is_loopback(keys.hostname))
        if "://" in jwks and not is_safe:
            refuse("--jwks must be a file or an https:// address, since anyone could forge others")
        address = Address.parse(listen, url or (audience if _is_web_address(audience) else None))
        return partial(serve, address=address, verifier=Verifier(jwks, issuer, audience))
    if (jwks, issuer, audience) != (None, None, None):
        refuse("give --jwks, --issuer and --audience together, and none of them empty")
    if not is_loopback((address := Address.parse(listen, url)).host):
        refuse(
            f"without --jwks anyone who reaches {listen} could call the servers. Listen on"
            " loopback (127.0.0.1), or give --jwks, --issuer and --audience"
        )
    return partial(serve, address=address, verifier=None)


def _is_web_address(text: str) -> bool:
    return urlsplit(text).scheme in ("http", "https") and bool(urlsplit(text).hostname)


def _secrets(journal: str | None) -> list[str]:
    """The variables from which PostgreSQL's driver would take the journal's password."""
    address = urlsplit(journal or os.environ.get("EPISEM_JOURNAL", ""))
    is_needed = address.scheme.startswith("postgres") and address.password is None
    return ["PGPASSWORD", "PGPASSFILE"] if is_needed else []


def _sources(reference: str | None) -> dict[str, Any]:
    if reference is None:
        return {}
    from episem_guard.authoring.loading import load_tools
    from episem_guard.hosts.python import any_tools

    return any_tools(load_tools(reference), "sources")
