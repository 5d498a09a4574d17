"""Copies of read tools that leave fields out of what they return."""

import dataclasses
import json
from collections.abc import Collection, Iterator
from functools import wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from episem_guard.data.paths import FieldPath, without
from episem_guard.data.values import UnreadableError
from episem_guard.evidence.parsing import data_of
from episem_guard.evidence.returned import capture
from episem_guard.hosts.langchain.internals import with_methods

_Keys = tuple[str, ...]
"""A tool's name, then the keys that lead to a field of its reply."""


class Omitter:
    """Works on the tool's own return value, which is what both the model and the guard get."""

    def __init__(self, tool: BaseTool) -> None:
        self._tool = tool
        self.has_replied = False
        self.has_left_prose = False
        """Whether a field went from an artifact, beside prose that may still state it."""
        self._seen: set[_Keys] = set()

    @property
    def seen(self) -> set[str]:
        """Every field of every reply so far, as TOOL.FIELD."""
        return set(map(".".join, self._seen))

    def has_seen(self, field: str) -> bool:
        return any(_names(field, keys) for keys in self._seen)

    def copy(self, omitted: Collection[str]) -> BaseTool:
        tool = self._tool

        @wraps(tool._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            return self._returned(tool._run(*args, **kwargs), omitted)

        @wraps(tool._arun)
        async def arun(*args: Any, **kwargs: Any) -> Any:
            return self._returned(await tool._arun(*args, **kwargs), omitted)

        return with_methods(tool, {"_run": run, "_arun": arun})

    def _returned(self, returned: Any, omitted: Collection[str]) -> Any:
        self.has_replied = True
        if self._tool.response_format == "content_and_artifact" and isinstance(returned, tuple):
            return self._pair(returned[0], returned[1], omitted)
        return self._shorten(returned, omitted)

    def _pair(self, content: Any, artifact: Any, omitted: Collection[str]) -> tuple[Any, Any]:
        shorter = self._shorten(content, omitted), self._shorten(artifact, omitted)
        is_prose = isinstance(_data(content), str)
        self.has_left_prose |= is_prose and _data(shorter[1]) != _data(artifact)
        return shorter

    def _shorten(self, value: Any, omitted: Collection[str]) -> Any:
        """Takes off the envelopes in which tools send data, and puts them back."""
        match value:
            case ToolMessage():
                content, artifact = self._pair(value.content, value.artifact, omitted)
                return value.model_copy(update={"content": content, "artifact": artifact})
            case Command(update=dict(update)) if isinstance(update.get("messages"), list):
                shorter = [self._shorten(message, omitted) for message in update["messages"]]
                return dataclasses.replace(value, update=update | {"messages": shorter})
            case [{"type": "text", "text": str()}, *_]:
                return [self._shorten(block, omitted) for block in value]
            case {"type": "text", "text": str(text)}:
                return {**value, "text": self._shorten(text, omitted)}
            case {"structured_content": {"result": held} as inner} if len(inner) == 1:
                return {**value, "structured_content": {"result": self._shorten(held, omitted)}}
            case {"structured_content": held}:
                return {**value, "structured_content": self._shorten(held, omitted)}
        data = _data(value)
        fields = list(_fields(data, (self._tool.name,), ()))
        self._seen.update(keys for keys, _ in fields)
        paths = [path for keys, path in fields if any(_names(field, keys) for field in omitted)]
        if not paths:
            return value
        data = without(data, paths)
        is_text = isinstance(value, str | bytes)
        return json.dumps(data, ensure_ascii=False, default=float) if is_text else data


def _data(value: Any) -> Any:
    try:
        return data_of(capture(value))
    except UnreadableError:
        return None


def _fields(data: Any, keys: _Keys, path: FieldPath) -> Iterator[tuple[_Keys, FieldPath]]:
    """Keys pass through lists, so they stand for that field of every entry."""
    if isinstance(data, dict):
        for key, item in data.items():
            yield (*keys, key), (*path, key)
            yield from _fields(item, (*keys, key), (*path, key))
    elif isinstance(data, list):
        for position, item in enumerate(data):
            yield from _fields(item, keys, (*path, position))


def _names(field: str, keys: _Keys) -> bool:
    """`*` stands for one whole key, which may itself hold dots, as an e-mail address does."""
    rest = f"{field}."
    for key in keys:
        step = "*." if rest.startswith("*.") else f"{key}."
        if not rest.startswith(step):
            return False
        rest = rest.removeprefix(step)
    return not rest
