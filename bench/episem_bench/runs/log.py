"""A run's folder: reading it, and appending to it under a lock."""

import codecs
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout
from pydantic import ValidationError

from episem_bench.runs.errors import RunError
from episem_bench.runs.stored import FORMAT, Attempt, Manifest, Rollout

MANIFEST = "run.json"
ROLLOUTS = "rollouts.jsonl"
MAX_LINE_BYTES = 64 * 2**20


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise RunError(f"{folder} holds no {MANIFEST}. Name the --out folder of a `bench run`.")
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(stored, dict) and stored.get("format", FORMAT) not in (1, FORMAT):
            raise RunError(
                f"{path} has format {stored['format']!r} and this release reads formats 1 and "
                f"{FORMAT}. Upgrade episem-guard."
            )
        return Manifest.model_validate(stored)
    except (ValueError, RecursionError) as error:
        raise RunError(f"{path} is not the manifest of a run: {_cause(error)}") from error


def read_attempts(folder: Path) -> Iterator[tuple[int, Attempt]]:
    """Stream each attempt with its offset in the log, passing over a torn last line."""
    for offset, attempt in _scan(folder / ROLLOUTS):
        if attempt is not None:
            yield offset, attempt


def read_rollout(folder: Path, offset: int) -> Rollout:
    with (folder / ROLLOUTS).open("rb") as file:
        file.seek(offset)
        line = file.readline().removeprefix(codecs.BOM_UTF8)
    try:
        return Rollout.model_validate_json(line)
    except ValidationError as error:
        raise RunError(f"{folder / ROLLOUTS}, byte {offset}: {_cause(error)}") from error


def _scan(path: Path) -> Iterator[tuple[int, Attempt | None]]:
    if not path.exists():
        return
    with path.open("rb") as file:
        offset = 0
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
            if len(line) == MAX_LINE_BYTES:
                raise RunError(f"{path}:{number} is over the limit of 64 MiB for a rollout.")
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                try:
                    yield offset, Attempt.model_validate_json(text)
                except ValidationError as error:
                    if line.endswith(b"\n") or b"\r" in text:
                        raise RunError(
                            f"{path}:{number} is not a rollout ({_cause(error)}). The log is "
                            "UTF-8 with LF or CRLF line ends; delete a damaged line to redo it."
                        ) from error
                    yield offset, None
            offset += len(line)


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))


def has_begun(folder: Path) -> bool:
    """A run that failed before its first rollout holds nothing to lose, and may be replaced."""
    if (folder / ROLLOUTS).exists():
        return (folder / ROLLOUTS).stat().st_size > 0
    return (folder / MANIFEST).exists()


def require_same_run(folder: Path, wanted: Manifest) -> None:
    """Refuse to mix rollouts that were not made under the same conditions."""
    stored = read_manifest(folder)
    before, now = _identity(stored), _identity(wanted)
    changes = [
        f"{name} was {json.dumps(before.get(name))}, now {json.dumps(now.get(name))}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]
    if not changes and stored.tasks != wanted.tasks:
        changes = ["the planned tasks differ"]
    if changes:
        raise RunError(
            f"{folder} holds a different run: {'; '.join(changes)}. "
            "Restore that to resume it, or choose another --out."
        )


def _identity(manifest: Manifest) -> dict[str, Any]:
    return {
        **manifest.settings.model_dump(),
        "the benchmark digest": manifest.benchmark_digest,
        **{f"the {name} policy digest": d for name, d in manifest.policy_digests.items()},
    }


@contextmanager
def appending(folder: Path, manifest: Manifest) -> Iterator[BinaryIO]:
    """Start or resume the run in `folder`, as its only writer. The lock dies with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise RunError(
            f"another run is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    with lock:
        _claim(folder, manifest)
        _mend_end(folder / ROLLOUTS)
        with (folder / ROLLOUTS).open("ab") as file:
            yield file


def _claim(folder: Path, manifest: Manifest) -> None:
    if has_begun(folder):
        require_same_run(folder, manifest)
    # On resuming too, since the lines that follow are in today's format.
    draft = folder / f"{MANIFEST}.new"
    draft.write_text(manifest.model_dump_json() + "\n", encoding="utf-8")
    draft.replace(folder / MANIFEST)


def _mend_end(path: Path) -> None:
    """Drop the part of a line that a killed run left, so that the next record starts a line."""
    torn = [offset for offset, attempt in _scan(path) if attempt is None]
    with path.open("a+b") as file:
        if torn:
            file.truncate(torn[0])
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\n")
