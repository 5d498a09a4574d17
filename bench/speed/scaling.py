"""`replay` and `bench report` on ten times the input."""

import json
import tempfile
import tracemalloc
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

from timing import Row, compare
from workload import PAYMENT, POLICY_FILE, REPLIES

from episem_guard.cli.main import app

_SAMPLE = ("--agent", "reference:credulous", "--masks", "deciding", "--limit", "24")


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = partial(_command, folder / "output")
        large, small = (
            partial(command, "replay", POLICY_FILE, _conversations(folder, count), "--json")
            for count in (5000, 500)
        )
        yield compare("replay, 5,000 conversations against 500", large, small, rounds=5, goal=11)
        peaks = _peak_bytes(large), _peak_bytes(small)
        figures = " against ".join(f"{peak / 2**20:.2f} MiB" for peak in peaks)
        yield Row("its peak memory, past start-up", figures, peaks[0] / peaks[1], 1.2)
        for trials in (10, 1):
            command("bench", "run", *_SAMPLE, "--trials", trials, "--out", folder / str(trials))
        large, small = (
            partial(command, "bench", "report", folder / n, "--json") for n in ("10", "1")
        )
        yield compare("bench report, 2,880 rollouts against 288", large, small, rounds=5, goal=11)


def _command(output: Path, *arguments: object) -> None:
    """In this process, so that the time of starting Python does not flatter the ratio."""
    with output.open("w", encoding="utf-8") as file, redirect_stdout(file), redirect_stderr(file):
        status = app(list(map(str, arguments)), standalone_mode=False)
    if status:
        raise RuntimeError(output.read_text(encoding="utf-8")[-2000:])


def _conversations(folder: Path, count: int) -> Path:
    messages: list[dict[str, object]] = [{"role": "user", "content": "Pay INV-7."}]
    for tool, args, reply in [*REPLIES, ("pay", PAYMENT, "paid")]:
        function = {"name": tool, "arguments": json.dumps(args)}
        calls = [{"id": tool, "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        messages.append({"role": "tool", "tool_call_id": tool, "content": json.dumps(reply)})
    path = folder / f"{count}.jsonl"
    path.write_text(f"{json.dumps(messages)}\n" * count, encoding="utf-8")
    return path


def _peak_bytes(work: partial[None]) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
