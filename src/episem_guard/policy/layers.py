"""A policy's files: its own and those that it `extends`, from disk or from a journal."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from episem_guard.data.spelling import hint
from episem_guard.policy.document import MAX_BYTES, Document, Location, read_text
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.shipped import shipped_names, shipped_policy
from episem_guard.policy.spec import FactSpec, PolicySpec

MAX_FILES = 32
_BASE, _LINE, _OWN = "# Extends ", "# | ", "# The policy itself:\n"

Fetch = Callable[[str, tuple[str, ...]], tuple[str, str]]
"""From a name under `extends`, and the files that led to it, to a file's name and text."""


@dataclass(frozen=True, eq=False)
class Layer:
    """One file, with what it knows: itself and its bases, and nothing of its children."""

    document: Document
    spec: PolicySpec
    bases: tuple["Layer", ...]
    digest: str

    @cached_property
    def lineage(self) -> tuple["Layer", ...]:
        """Each once, after its own bases. This one is the last."""
        return (*dict.fromkeys(layer for base in self.bases for layer in base.lineage), self)

    @cached_property
    def facts(self) -> Mapping[str, FactSpec]:
        return {name: fact for layer in self.lineage for name, fact in layer.spec.facts.items()}

    @cached_property
    def commits(self) -> frozenset[str]:
        return frozenset(name for layer in self.lineage for name in layer.spec.commits)

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(name for layer in self.lineage for name in layer.spec.reads)

    @cached_property
    def placeholders(self) -> list[str | int | float]:
        is_silent = self.bases and "placeholders" not in self.spec.model_fields_set
        inherited = [value for base in self.bases for value in base.placeholders]
        return list(dict.fromkeys(inherited + ([] if is_silent else self.spec.placeholders)))


class _LayerReader:
    def __init__(self, fetch: Fetch) -> None:
        self._fetch, self._size = fetch, 0
        self._layers: dict[str, Layer] = {}
        self.fetched: list[tuple[str, str]] = []

    def layer(self, text: str, files: tuple[str, ...]) -> Layer:
        document = Document(text, files[-1])
        spec = document.validate(PolicySpec)
        self._size += len(text)
        names: dict[Location, str] = {("extends",): str(spec.extends)}
        if isinstance(spec.extends, list):
            names = {("extends", position): name for position, name in enumerate(spec.extends)}
        bases = tuple(self._base(document, *entry, files) for entry in names.items())
        # Comments and layout do not change the digest. The order of keys does: it orders
        # parameters.
        content = [document.data, *(base.digest for base in bases)] if bases else document.data
        digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()
        # A file that two bases extend counts once.
        return self._layers.setdefault(digest, Layer(document, spec, bases, digest))

    def _base(self, by: Document, location: Location, name: str, files: tuple[str, ...]) -> Layer:
        try:
            file, text = self._fetch(name, files)
        except PolicyError as error:
            if error.line is not None:
                raise
            by.fail(location, f"{error.file}: {error.cause}")
        self.fetched.append((name, text))
        if len(self.fetched) >= MAX_FILES or self._size + len(text) > MAX_BYTES:
            limits = f"{MAX_FILES} files and {MAX_BYTES // 2**20} MiB"
            by.fail(location, f"a policy and its bases may have at most {limits} in all")
        return self.layer(text, (*files, file))


def read_layers(text: str, file: str) -> tuple[Layer, str]:
    """A policy with its bases from disk, and one text that holds them all, for a journal."""
    reader = _LayerReader(_from_disk)
    layer = reader.layer(text, (file,))
    quoted = [
        f"{_BASE}{json.dumps(name)}\n" + "".join(f"{_LINE}{line}\n" for line in base.split("\n"))
        for name, base in reader.fetched
    ]
    return layer, "".join([*quoted, _OWN, text]) if quoted else text


def stored_layers(text: str, file: str) -> Layer:
    """The policy in a text that `read_layers` gave. No file is read."""
    head, mark, own = text.partition(f"\n{_OWN}")
    bases = head.split(f"\n{_BASE}") if mark and text.startswith(_BASE) else []

    def fetch(name: str, files: tuple[str, ...]) -> tuple[str, str]:
        if not bases:
            raise PolicyError("it was not stored with the policy", name)
        return name, "\n".join(line.removeprefix(_LINE) for line in bases.pop(0).split("\n")[1:])

    is_quoting = bases and all(line.startswith((_BASE, _LINE)) for line in head.split("\n"))
    return _LayerReader(fetch).layer(own if is_quoting else text, (file,))


def _from_disk(name: str, files: tuple[str, ...]) -> tuple[str, str]:
    is_shipped = not any(mark in name for mark in "./\\")
    if is_shipped and name not in (shipped := shipped_names()):
        advice = hint(name, shipped) or f" They are: {', '.join(shipped)}."
        cause = f"no shipped policy has this name.{advice} For a file, write {name}.yaml"
        raise PolicyError(cause, name)
    path = shipped_policy(name) if is_shipped else Path(files[-1]).parent / name
    try:
        is_file = path.is_file()
    except OSError as error:
        raise PolicyError(f"cannot read the file: {error.strerror}", str(path)) from None
    if not is_file:
        raise PolicyError(
            "there is no such file; give its path from this policy's folder", str(path)
        )
    if path.resolve() in (Path(file).resolve() for file in files):
        raise PolicyError(f"it extends itself: {' -> '.join((*files, str(path)))}", name)
    return str(path), read_text(path)
