"""A strict YAML 1.2 or JSON file as plain data that remembers its line numbers."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, TypeVar
from unicodedata import name as character_name

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from episem_guard.data.spelling import hint
from episem_guard.data.values import MAX_DEPTH
from episem_guard.policy.errors import PolicyError

MAX_BYTES = 2**20
MAX_NODES = 50_000

Location = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)


def read_text(path: str | PathLike[str]) -> str:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise PolicyError(_TOO_LARGE, str(path))
        return content.decode("utf-8-sig")
    except OSError as error:
        raise PolicyError(f"cannot read the file: {error.strerror}", str(path)) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PolicyError("the file is not UTF-8 text; save it as UTF-8", str(path), line) from None


_TOO_LARGE = f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB"


class Document:
    """Tags and repeated keys are errors. Dates, `no` and `on` are text; so is every key."""

    def __init__(
        self, text: str, file: str, read_number: Callable[[str], Any] = json.loads
    ) -> None:
        self.file, self._read_number = file, read_number
        self._lines: dict[Location, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._nodes = 0
        if len(text) > MAX_BYTES:
            raise PolicyError(_TOO_LARGE, file)
        self.text = text.removeprefix("\ufeff")
        self.data = self._read(self.text)

    def line(self, location: Sequence[str | int]) -> int:
        """The line of a value, or of the nearest thing around it."""
        path = tuple(location)
        while path and path not in self._lines:
            path = path[:-1]
        return self._lines.get(path, 1)

    def fail(self, location: Sequence[str | int], cause: str) -> NoReturn:
        where = ".".join(map(str, location))
        raise PolicyError(f"{where}: {cause}" if where else cause, self.file, self.line(location))

    def validate(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            first = min(error.errors(), key=_precedence)
        location, cause = _explain(first, model)
        return self.fail(location, cause + _unseen(self.text))

    def _read(self, text: str) -> Any:
        try:
            self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
            roots = [
                self._value(next(self._events), ())
                for event in self._events
                if isinstance(event, events.DocumentStartEvent)
            ]
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            began = error.context_mark
            inside = f" ({error.context}, from line {began.line + 1})" if began else ""
            cause = f"not valid YAML: {error.problem}{inside}. {_YAML_ADVICE}{_unseen(text)}"
            raise PolicyError(cause, self.file, mark.line + 1 if mark else None) from None
        except YAMLError as error:
            cause = f"not valid YAML: {str(error).splitlines()[0]}; save the file as UTF-8 text"
            raise PolicyError(cause, self.file) from None
        except PolicyError:
            raise
        except (AssertionError, OverflowError, ValueError) as error:
            cause = f"not valid YAML: an escape or a %YAML version is out of range ({error})"
            raise PolicyError(cause, self.file, max(self._lines.values(), default=1)) from None
        if len(roots) != 1:
            cause = "the file holds several documents; keep one" if roots else "the file is empty"
            raise PolicyError(cause, self.file, 1)
        return roots[0]

    def _value(self, event: Any, location: Location, depth: int = 0) -> Any:
        self._lines.setdefault(location, event.start_mark.line + 1)
        before = self._nodes
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                self._refuse(event, f"no anchor '&{event.anchor}' is complete before this line")
            value, size = self._anchors[event.anchor]
            self._count(event, size, depth + _depth(value))
            return value
        self._count(event, 1, depth)
        self._refuse_tag(event)
        if isinstance(event, events.ScalarEvent):
            value = _scalar(event, self._read_number)
            # In a list, YAML would join a comment and the next entry into one text.
            if not event.style and event.value.startswith("//") and self.text.lstrip()[0] == "{":
                self._refuse(event, "JSON has no comments; put text that starts with // in quotes")
        elif isinstance(event, events.MappingStartEvent):
            value = self._mapping(location, depth + 1)
        else:
            value = []
            while not isinstance(item := next(self._events), events.SequenceEndEvent):
                value.append(self._value(item, (*location, len(value)), depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._nodes - before
        return value

    def _mapping(self, location: Location, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(key := next(self._events), events.MappingEndEvent):
            if not isinstance(key, events.ScalarEvent):
                self._refuse(key, "a key must be text; put an expression with braces in quotes")
            self._refuse_tag(key)
            name = _text(key)
            if name in mapping:
                first = self.line((*location, name))
                self._refuse(key, f"duplicate key '{name}', first on line {first}; keep one")
            self._lines[(*location, name)] = key.start_mark.line + 1
            mapping[name] = self._value(next(self._events), (*location, name), depth)
        inherited = mapping.pop("<<", {})
        if not isinstance(inherited, dict):
            self.fail((*location, "<<"), "this should be an alias of one mapping")
        return inherited | mapping

    def _count(self, event: Any, nodes: int, depth: int) -> None:
        self._nodes += nodes
        if self._nodes > MAX_NODES:
            self._refuse(event, f"the file holds more than the limit of {MAX_NODES:,} values")
        if depth > MAX_DEPTH:
            self._refuse(event, f"the file is nested deeper than the limit of {MAX_DEPTH} levels")

    def _refuse_tag(self, event: Any) -> None:
        if event.tag is not None:
            self._refuse(
                event,
                "YAML reads a leading '!' as a tag, and tags are not allowed;"
                ' put the whole expression in quotes, as in "!frozen()"',
            )

    def _refuse(self, event: Any, cause: str) -> NoReturn:
        raise PolicyError(cause, self.file, event.start_mark.line + 1)


def _explain(first: ErrorDetails, model: type[BaseModel]) -> tuple[Location, str]:
    location = tuple(part for part in first["loc"] if part != "[key]")
    if first["type"] == "extra_forbidden":
        known = _keys_at(model.model_json_schema(), location[:-1])
        advice = hint(str(location[-1]), known) or f" Keys here: {', '.join(known)}."
        return location, f"unknown key {location[-1]!r}.{advice}"
    if first["type"] == "missing":
        return location[:-1], f"the key '{location[-1]}' is missing; add it"
    cause = first["msg"].removeprefix("Value error, ").replace("Input should", "this should")
    if first["type"] in ("model_type", "dict_type"):
        cause = "this should be a mapping of keys to values"
    if first["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", cause)
        cause += f".{hint(str(first['input']), choices)}"
    return location, cause


def _unseen(text: str) -> str:
    """A note for an error, since nobody finds such a character by looking."""
    if not (odd := re.search("[\u00a0\u2000-\u200b\u202f\u2060\u3000\ufeff]", text)):
        return ""
    line, what = text.count("\n", 0, odd.start()) + 1, character_name(odd[0]).lower()
    return f" (Line {line} holds a {what}, U+{ord(odd[0]):04X}. YAML takes it for a letter.)"


def _precedence(problem: ErrorDetails) -> int:
    # A later version explains keys that we do not know, and a misspelt key explains a missing one.
    if problem["loc"] == ("version",) and problem["type"] != "missing":
        return 0
    return 1 if problem["type"] == "extra_forbidden" else 2


_YAML_ADVICE = (
    "Use plain spaces to indent and after a key's colon, and put quotes around an expression"
    " with ': ', ',' or a quote. Leave out Markdown fences, and begin a comment with #."
)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,300})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def _scalar(event: Any, read_number: Callable[[str], Any]) -> Any:
    text = _text(event)
    if event.style:
        return text
    if text.lower() in _WORDS and text in (text.lower(), text.title(), text.upper()):
        return _WORDS[text.lower()]
    return read_number(text) if _NUMBER.fullmatch(text) else text


def _text(event: Any) -> str:
    # JSON escapes an emoji as two surrogates, which the YAML parser leaves apart.
    text: str = event.value
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _keys_at(root: Mapping[str, Any], location: Location) -> list[str]:
    """The keys that a model's JSON Schema admits at a location."""

    def resolved(schema: Mapping[str, Any]) -> Mapping[str, Any]:
        if "$ref" in schema:
            return resolved(root["$defs"][schema["$ref"].rsplit("/", 1)[1]])
        options = (resolved(option) for option in schema.get("anyOf", ()))
        return next((o for o in options if o.get("type") in ("object", "array")), schema)

    schema = resolved(root)
    for part in location:
        entry = schema.get("items") or schema.get("additionalProperties") or {}
        schema = resolved(schema.get("properties", {}).get(part, entry))
    return list(schema.get("properties", {}))
