"""The options that the `receipts` commands share."""

import re
import shlex
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import typer

from episem_guard.cli.output import refuse
from episem_guard.data.text import printable


def _time(text: str) -> datetime:
    from episem_guard.policy.spec import seconds

    try:
        if re.fullmatch(r"([0-9]{1,9}[smhd])+", text):
            return datetime.now(UTC) - timedelta(seconds=seconds(text))
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise typer.BadParameter("write a time like 2030-01-31T09:00, or an age like 2h") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _default_url() -> str:
    from sqlalchemy import URL

    from episem_guard.journal.private import default_folder

    files = sorted(default_folder().glob("*.db"))
    urls = [URL.create("sqlite", database=str(file)).render_as_string() for file in files]
    if not urls:
        refuse(
            f"there is no journal in {printable(str(default_folder()))}; name one with --journal"
            " URL, or set EPISEM_JOURNAL"
        )
    if len(urls) > 1:
        choices = "".join(f"\n  --journal {printable(shlex.quote(url))}" for url in urls)
        refuse(f"there are {len(urls)} journals; name one:{choices}")
    return urls[0]


Url = Annotated[
    str,
    typer.Option(
        "--journal",
        metavar="URL",
        envvar="EPISEM_JOURNAL",
        default_factory=_default_url,
        show_default=False,
        help="sqlite:///receipts.db or postgresql://... By default, the one in the state folder.",
    ),
]
ReceiptId = Annotated[str, typer.Argument(metavar="ID", help="A receipt's id, or its start.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
Sensitive = Annotated[
    bool, typer.Option("--show-sensitive", help="Show what the policy marks as sensitive.")
]
ThreadFilter = Annotated[str | None, typer.Option(help="Only this thread.")]
CallerFilter = Annotated[str | None, typer.Option(help="Only this value of the policy's `caller`.")]
ToolFilter = Annotated[str | None, typer.Option(help="Only this tool.")]
VerdictFilter = Annotated[
    Literal["allow", "deny", "unknown"] | None, typer.Option(help="Only these.")
]
OutcomeFilter = Annotated[
    Literal["executed", "withheld", "failed", "in_doubt"] | None, typer.Option(help="Only these.")
]
Since = Annotated[
    datetime | None,
    typer.Option(parser=_time, metavar="TIME", help="From this time (UTC), or an age like 2h."),
]
Until = Annotated[
    datetime | None, typer.Option(parser=_time, metavar="TIME", help="Before this time or age.")
]
Limit = Annotated[int | None, typer.Option(min=1, max=10**9, help="Only the latest so many.")]


Before = Annotated[
    datetime,
    typer.Option(parser=_time, metavar="TIME", help="A time (UTC), or an age like 90d."),
]
Operator = Annotated[
    str | None, typer.Option(help="Who you are, for the record. Default: your login.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
