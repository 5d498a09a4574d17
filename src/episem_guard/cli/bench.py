"""`episem-guard bench`: the only module of the guard that imports the benchmark."""

import json
import math
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from episem_guard.cli.output import FINDINGS, console, refuse

if TYPE_CHECKING:
    from episem_bench.runs.settings import Pace, Settings

INTERRUPTED = 130

app = typer.Typer(help="Measure an agent on the paired benchmark.", no_args_is_help=True)

Tier = Annotated[
    Literal["standard", "messy", "silent"],
    typer.Option(
        help="standard omits facts. messy hides them in pages, errors, decoys and stale copies. "
        "silent loses them so that a reply still looks whole."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]


def _model_option(text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="With --model", **limits)


def _pace_option(text: str, **limits: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Pace (may change on resuming)", **limits)


@app.command()
def validate(
    tier: Tier = "standard",
    domain: Annotated[str | None, typer.Option(help="Only this domain.")] = None,
    as_json: Json = False,
) -> None:
    """Prove, without a model, that every pair of worlds is a fair test."""
    from episem_bench import validate as validation

    try:
        found = validation.validate(domain, tier)
    except ValueError as error:
        refuse(error)
    if as_json:
        typer.echo(json.dumps(asdict(found)))
    else:
        for failure in found.failures:
            typer.echo(failure)
        typer.echo(
            f"pairs: {found.pairs}, families: {found.families}, domains: {found.domains}, "
            f"critical facts: {found.critical_facts}, irrelevant facts: {found.irrelevant_facts}"
        )
        verdict = f"Failed checks: {len(found.failures)}" if found.failures else "Every check holds"
        typer.echo(f"{verdict} ({tier} tier).")
    if found.failures:
        raise typer.Exit(FINDINGS)


@app.command()
def run(
    agent: Annotated[
        str | None, typer.Option(help="module:factory, or reference:NAME for a scripted agent.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="provider:name, as in openai:gpt-4o.")] = None,
    command: Annotated[
        str | None,
        typer.Option(help="'PROGRAM ARGS': an agent that speaks MCP, started for each rollout."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder. Repeat the command to resume it.")
    ] = None,
    arms: Annotated[
        str,
        typer.Option(
            help="Any of none, prompt, check-if-present, require-present, validator, guard, "
            "guard-agent."
        ),
    ] = "none,guard",
    validator: Annotated[
        str | None,
        typer.Option(help="provider:name or reference:NAME. Default: the agent's own model."),
    ] = None,
    tier: Tier = "standard",
    kinds: Annotated[
        list[str] | None,
        typer.Option("--kind", help="Only this kind of mess or silent loss. May be repeated."),
    ] = None,
    gaps: Annotated[
        list[str] | None,
        typer.Option(
            "--gap",
            help="Only tasks that this sort of fact decides: prohibiting_flag, permitting_flag, "
            "limit, status, date or list. May be repeated.",
        ),
    ] = None,
    masks: Annotated[
        Literal["all", "deciding"],
        typer.Option(help="Every mask, or six rollouts a task around the deciding fact."),
    ] = "all",
    domains: Annotated[
        list[str] | None, typer.Option("--domain", help="Only this domain. May be repeated.")
    ] = None,
    tasks: Annotated[
        list[str] | None, typer.Option("--task", help="Only this task, by id. May be repeated.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Tasks, sampled across domains.")] = None,
    trials: Annotated[int, typer.Option(min=1, help="Times to run each rollout.")] = 1,
    seed: Annotated[int, typer.Option(help="Chooses the sample and the order of tasks.")] = 0,
    max_steps: Annotated[int, typer.Option(min=1, help="Model calls in one rollout.")] = 40,
    policies: Annotated[
        Path | None, typer.Option(help="A folder of DOMAIN.yaml, in place of the shipped policies.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count rollouts and estimate tokens; call nothing.")
    ] = False,
    input_price: Annotated[
        float | None, typer.Option(min=0, help="For --dry-run: dollars a million input tokens.")
    ] = None,
    output_price: Annotated[
        float | None, typer.Option(min=0, help="For --dry-run: dollars a million output tokens.")
    ] = None,
    as_json: Json = False,
    base_url: Annotated[str | None, _model_option("The server's address.")] = None,
    tool_mode: Annotated[
        Literal["native", "json"], _model_option("json makes calls through constrained output.")
    ] = "native",
    max_tokens: Annotated[int | None, _model_option("Tokens in one reply.", min=1)] = None,
    temperature: Annotated[float | None, _model_option("Default: the provider's.", min=0)] = None,
    one_call: Annotated[
        bool, _model_option("Ask for one tool call a turn, not several.", "--one-call")
    ] = False,
    cache: Annotated[
        Path | None, _model_option("A folder of replies, so that no request is sent twice.")
    ] = None,
    timeout: Annotated[
        float | None,
        _pace_option(
            "Seconds for a model's request (120), or for a rollout of --command (600).", min=0.001
        ),
    ] = None,
    concurrency: Annotated[int, _pace_option("Rollouts at once.", min=1)] = 4,
    retries: Annotated[int, _pace_option("Further attempts after an error.", min=0)] = 3,
    backoff: Annotated[float, _pace_option("Seconds before the first; doubles.", min=0)] = 2,
) -> None:
    """Run a model, an agent or a program, logging each rollout as it ends."""
    if sum(map(bool, [agent, model, command])) != 1:
        refuse(
            "give either --model provider:name, --command 'PROGRAM ARGS' or --agent, such as "
            "reference:credulous."
        )
    if command and not validator and "validator" in _names([arms]):
        refuse(
            "the arm validator cannot use the model inside a program. Name one, as in "
            "--validator openai:gpt-4o, or leave that arm out."
        )
    if timeout and not math.isfinite(timeout):
        refuse("--timeout must be a number of seconds.")
    if not model and (one_call or tool_mode != "native"):
        refuse("--tool-mode and --one-call need --model.")
    if not (model or validator) and (base_url or max_tokens or temperature is not None or cache):
        refuse("--base-url, --max-tokens, --temperature and --cache need --model.")
    if validator and "validator" not in _names([arms]):
        refuse("--validator names the model of the arm validator: add that arm to --arms.")
    prices = [price for price in (input_price, output_price) if price is not None]
    if prices and not (dry_run and len(prices) == 2 and all(map(math.isfinite, prices))):
        refuse("for a cost, give --dry-run with both --input-price and --output-price, in dollars.")
    if cache and (temperature != 0 or trials > 1):
        refuse("--cache repeats a reply, so it needs --temperature 0 and one trial.")
    if domains and tasks:
        refuse("give either --domain or --task.")

    from episem_bench.runs.settings import Pace

    pace = Pace(concurrency, retries, backoff, timeout, base_url, policies, cache)
    settings = _settings(
        agent=agent,
        model=model,
        command=command,
        arms=_names([arms]),
        tier=tier,
        masks=masks,
        domains=_names(domains),
        task_ids=_names(tasks),
        limit=limit,
        trials=trials,
        seed=seed,
        max_steps=max_steps,
        tool_mode=tool_mode,
        max_tokens=max_tokens,
        temperature=temperature,
        one_call=one_call,
        validator=validator,
        kinds=_names(kinds),
        gaps=_names(gaps),
    )
    with _clear_errors():
        if dry_run:
            _estimate(out, settings, pace, prices, as_json)
        elif out:
            _run(out, settings, pace, as_json)
        else:
            refuse("give --out, a folder for the run's log.")


@app.command()
def report(
    folders: Annotated[
        list[Path], typer.Argument(help="The --out folder of each run, finished or not.")
    ],
    full: Annotated[bool, typer.Option("--full", help="Print every metric and table.")] = False,
    as_json: Json = False,
    html: Annotated[
        Path | None, typer.Option(help="Where to write the page. Default: in the first folder.")
    ] = None,
) -> None:
    """Score one run, or several side by side: text or JSON, and one self-contained HTML page."""
    from episem_bench.report import reports

    with _clear_errors():
        found = reports.report(folders)
        if as_json:
            typer.echo(json.dumps(found.data, indent=2))
        else:
            console().print(*found.terminal(full), sep="\n")
        if html or not as_json:
            html = html or folders[0] / ("comparison.html" if folders[1:] else "report.html")
            html.write_text(found.page(), encoding="utf-8")
            typer.echo(f"Plots and transcripts: {html}", err=as_json)


@app.command()
def show(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="The --out folder of a run.")],
    task: Annotated[str, typer.Argument(help="Its id, as in finance.supplier_payment.1.")],
    arms: Annotated[
        list[str] | None, typer.Option("--arm", help="Only this arm. May be repeated.")
    ] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only rollouts that failed or went unscored.")
    ] = False,
) -> None:
    """Print a task's rollouts in full."""
    from episem_bench.report.show import show as lines

    with _clear_errors():
        for line in lines(folder, task, _names(arms), failed):
            typer.echo(line)


@app.command()
def export(
    domain: Annotated[str | None, typer.Option(help="Only this domain.")] = None,
) -> None:
    """Print the tasks as JSON Lines, one for each world."""
    from episem_bench.export import worlds

    try:
        found = worlds(domain)
    except ValueError as error:
        refuse(error)
    for world in found:
        typer.echo(json.dumps(world))


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for text in given or [] for name in text.split(",") if name.strip()]


def _settings(**options: Any) -> "Settings":
    from pydantic import ValidationError

    from episem_bench.runs.settings import Settings

    try:
        return Settings(**options)
    except ValidationError as error:
        first = error.errors()[0]
        refuse(f"--{first['loc'][0]} {first['input']!r}: {first['msg']}.")


@contextmanager
def _clear_errors() -> Iterator[None]:
    from episem_bench.runs.errors import RunError

    try:
        yield
    except BrokenPipeError:
        raise
    except (RunError, OSError) as error:
        refuse(error)


def _estimate(
    out: Path | None, settings: "Settings", pace: "Pace", prices: list[float], as_json: bool
) -> None:
    from episem_bench.runs.estimate import estimate

    cost = estimate(out, settings, pace)
    dollars = cost.dollars(*prices) if prices else None
    if as_json:
        typer.echo(json.dumps({**cost._asdict(), "dollars": dollars}))
        return
    typer.echo(
        f"{cost.rollouts:,} rollouts over {cost.tasks:,} tasks, {cost.remaining:,} to run.\n"
        f"About {cost.model_calls:,} model calls, {cost.input_tokens:,} input tokens and "
        f"{cost.output_tokens:,} output tokens.\nThat is what the scripted diligent agent would "
        "use, at four characters a token. A model that reasons or wanders uses more."
    )
    typer.echo(
        "For a cost, add --input-price and --output-price, in dollars a million tokens."
        if dollars is None
        else f"At those prices it would cost about ${dollars:,.2f}."
    )


def _run(out: Path, settings: "Settings", pace: "Pace", as_json: bool) -> None:
    from episem_bench.runs import runner
    from episem_bench.runs.progress import progress_bar

    try:
        # Whatever a user's agent prints must not end up in the JSON.
        with redirect_stdout(sys.stderr), progress_bar(console(stderr=True)) as show:
            end = runner.run(out, settings, pace, show)
    except KeyboardInterrupt:
        typer.echo("Stopped. Repeat the command to resume.", err=True)
        raise typer.Exit(INTERRUPTED) from None
    if as_json:
        typer.echo(json.dumps({k: v for k, v in asdict(end).items() if k != "pause"}))
    else:
        typer.echo(f"{end.settled:,} of {end.planned:,} rollouts of {settings.subject} are done.")
        typer.echo(f"Next: episem-guard bench report {shlex.quote(str(out))}")
    if end.failed:
        typer.echo(
            f"{end.failed:,} ended in an error or without an answer, the last in "
            f"{end.last_error!r}. Repeat the command to try them again.",
            err=True,
        )
        raise typer.Exit(FINDINGS)
