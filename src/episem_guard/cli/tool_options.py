"""The options with which `init`, `check` and `explain` are told of the agent's tools."""

from pathlib import Path
from typing import Annotated

import typer

TOOLS_HELP = "A list of tools or functions, or a function that gives one."

Tools = Annotated[str | None, typer.Option(metavar="MODULE:NAME", help=TOOLS_HELP)]
Mcp = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The servers of this `mcpServers` file.")
]
Sources = Annotated[
    str | None, typer.Option(metavar="MODULE:NAME", help="Tools that only the guard can call.")
]
