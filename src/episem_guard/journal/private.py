"""Files that hold receipts: where they lie by default, and keeping them to their owner."""

import os
import re
from pathlib import Path

from platformdirs import user_state_path

from episem_guard.journal.base import digest

FIXES = (
    "Name a journal with `journal=`, `--journal` or EPISEM_JOURNAL, or set XDG_STATE_HOME to a"
    " folder that can be written. In tests, use memory://"
)
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d")


def default_folder() -> Path:
    return user_state_path("episem-guard", appauthor=False)


def default_file(policy_name: str) -> Path:
    """Distinct names give distinct files, also where a file system ignores case."""
    stem = re.sub(r"[^a-z0-9_]+", "-", policy_name.lower()).strip("-")[:64] or "policy"
    if _DEVICES.fullmatch(stem):
        stem += "-policy"
    mark = "" if stem == policy_name else f".{digest(policy_name)[:16]}"
    return default_folder() / f"{stem}{mark}.db"


def write_private(path: Path, text: str) -> None:
    """Write a file that nobody but its owner can read at any time."""
    if path.is_file():
        path.chmod(0o600)
    with open(path, "w", encoding="utf-8", opener=lambda at, how: os.open(at, how, 0o600)) as file:
        file.write(text)
