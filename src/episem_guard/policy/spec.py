"""The shape of a policy file, versions 1 and 2."""

import json
import re
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    field_validator,
)

from episem_guard.data.spelling import hint

ParserName = Literal["json", "python", "yaml", "text"]
DEFAULT_PLACEHOLDERS = ("N/A", "[REDACTED]")
_PARSERS = get_args(ParserName)
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_AGE = "36500d"
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|s|m|h|d)"
_RESERVED_WORDS = frozenset(
    {"true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function"}
    | {"if", "import", "let", "loop", "package", "namespace", "return", "var", "void", "while"}
    | {"bool", "bytes", "double", "dyn", "int", "list", "map", "string", "type", "uint", "has"}
)


def seconds(duration: str) -> float:
    return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_DURATION_PART, duration))


def _duration(value: Any) -> Any:
    if not (isinstance(value, str) and re.fullmatch(f"({_DURATION_PART})+", value)):
        raise ValueError("this should be a duration with its unit, such as 30s, 5m, 1h30m or 7d")
    if seconds(value) > seconds(_LONGEST_AGE):
        raise ValueError(f"this should be at most {_LONGEST_AGE}, which is a hundred years")
    return value


def _expression(value: Any) -> Any:
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    if not isinstance(value, str) or not value.strip():
        raise ValueError("this should be a CEL expression; put it in quotes if it has [ or {")
    return value


def _name(name: str) -> str:
    if "(" in name:
        raise ValueError("only the `let` at the top of the file takes parameters; move it there")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("expressions use this name, so write it in ASCII letters, digits and _")
    if name in _RESERVED_WORDS:
        raise ValueError(f"'{name}' is a word of CEL itself; choose another name")
    return name


def let_heading(key: str) -> tuple[str, tuple[str, ...] | None]:
    """The name and the parameters in a key such as `owns(id)`. None stands for no brackets."""
    if not (found := re.fullmatch(r"([^\s()]+) *(?:\(([^()]*)\))?", key)):
        raise ValueError("write a name, or a name with its parameters, as in owns(id)")
    listed = found[2].split(",") if found[2] and found[2].strip() else []
    parameters = tuple(_name(parameter.strip()) for parameter in listed)
    if len(set(parameters)) < len(parameters):
        raise ValueError("two parameters have one name; rename one")
    return _name(found[1]), None if found[2] is None else parameters


def _let_key(key: str) -> str:
    let_heading(key)
    return key


def _bases(value: Any) -> Any:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError("this should be a file's path, a shipped policy's name, or a list of them")
    return value


def _rule(value: Any) -> Any:
    return value if isinstance(value, dict) else {"require": value}


ExpressionText = Annotated[
    str, BeforeValidator(_expression, json_schema_input_type=str | bool | float)
]
Duration = Annotated[str, BeforeValidator(_duration)]
Name = Annotated[str, AfterValidator(_name)]


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, use_attribute_docstrings=True, defer_build=True
    )


class RegexSpec(Strict):
    """Reads a reply's text with a regular expression."""

    regex: str
    """Searched for in the text, in RE2's syntax. `result` is an object of its named groups."""


def _parse(value: Any) -> Any:
    is_regex = isinstance(value, dict) and value.keys() == {"regex"}
    if value is None or value in _PARSERS or (is_regex and isinstance(value["regex"], str)):
        return value
    advice = hint(value, _PARSERS) if isinstance(value, str) else ""
    raise ValueError(f"this should be {', '.join(_PARSERS)}, or {{regex: 'PATTERN'}}.{advice}")


def _placeholder(value: Any) -> Any:
    if type(value) not in (str, int, float):
        raise ValueError("this should be text or a number; to mean a word, put it in quotes")
    return value


class OnErrorSpec(Strict):
    """An error that is an answer, such as "no such file"."""

    when: ExpressionText
    """Recognises the error, from `error.type` and `error.message`."""
    value: ExpressionText
    """The fact's value in that case."""


class ReplySpec(Strict):
    """How a tool's replies are read. A source may override each key."""

    parse: Annotated[ParserName | RegexSpec | None, BeforeValidator(_parse)] = None
    """How the reply's text is read. By default, JSON is parsed and other text is left alone."""
    on_empty: ExpressionText | None = None
    """The value when the reply has no content at all, as MCP sends an undeclared empty list."""
    complete: ExpressionText | None = None
    """True when the reply holds the whole list or text, or its last page. Required for an array."""
    next: dict[str, ExpressionText] | ExpressionText | None = None
    """The arguments that fetch the next page, laid over those of the first."""
    as_of: ExpressionText | None = None
    """When the reply's data was true, if the tool may answer from a cache."""
    retries: int = Field(0, ge=0, le=10)
    """How many more times to read when the reply is an error, too old, or fails `when`."""


class SourceSpec(ReplySpec):
    """Where a fact can be read."""

    tool: str | None = None
    """A read tool, which the guard may call."""
    tools: list[str] | None = None
    """In place of `tool`: several that are called and read alike. Each is a source, in order."""
    commit: str | None = None
    """In place of `tool`: a commit whose own reply is evidence. Never called to recover."""
    user: Literal["last", "any"] | None = None
    """In place of `tool`: the text of the user's latest message, or of any. Needs `when`."""
    args: dict[str, ExpressionText] | None = None
    """The call's arguments. By default, the subject's parameters by name."""
    match: Literal["exact", "subset"] = "exact"
    """With `subset`, the call may have other arguments too. Needs `when`."""
    when: ExpressionText | None = None
    """A reply counts only if this is true."""
    value: ExpressionText
    """The fact's value, from `result`."""
    on_error: OnErrorSpec | None = None
    """An error that is an answer. Any other error leaves the fact missing."""


class FactSpec(Strict):
    """A typed function of its subject."""

    description: str | None = None
    """Shown to the model and to reviewers when the fact is missing."""
    of: dict[Name, Literal["string", "integer", "boolean"]] = {}
    """The subject's parameters, in order."""
    value_schema: dict[str, Any] = Field(alias="schema")
    """The JSON Schema of the value."""
    max_age: Duration = "5m"
    """How long a reading counts. With 0s, the guard reads it again for every commit."""
    keep: Literal["first"] | None = None
    """The first value read in a thread stands for good, and is never stale."""
    read_by: Literal["agent"] | None = None
    """Only what the model itself was shown counts. The guard never fetches it."""
    sensitive: bool = False
    """Keep its value and subject out of traces and messages to the model."""
    sources: list[SourceSpec] = Field(alias="from")
    """Its sources, in the order they are queried."""


class RuleSpec(Strict):
    """A condition of a commit or a guarded read."""

    require: ExpressionText
    """What must be true."""
    message: str | None = None
    """What the model is told when it is false."""
    message_expression: ExpressionText | None = None
    """The same, computed, with sensitive values masked. If it is unknown, `message` is used."""


Rules = dict[
    str, Annotated[RuleSpec, BeforeValidator(_rule, json_schema_input_type=RuleSpec | str | bool)]
]


class ConfirmSpec(Strict):
    """When a person must approve even an allowed call."""

    by: Literal["reviewer", "user"] = "reviewer"
    """Who is asked: a reviewer, or the user in the chat."""
    expires: Duration | None = None
    """A later answer approves nothing. For the user it is 15m by default."""
    when: ExpressionText = "true"
    """A person is asked when this is true or unknown."""
    message: str | None = None
    """What the person is asked."""
    message_expression: ExpressionText | None = None
    """The same, computed, with sensitive values masked. If it is unknown, `message` is used."""


def _confirm(value: Any) -> Any:
    if isinstance(value, list):
        return TypeAdapter(list[ConfirmSpec]).validate_python(value)
    if not isinstance(value, bool | dict):
        raise ValueError(
            "this should be true, false, an entry such as {by: user} or {when: EXPRESSION}, or a"
            " list of entries"
        )
    return ConfirmSpec.model_validate(value) if isinstance(value, dict) else value


class ReadSpec(Strict):
    """A tool without side effects, whose reply the model gets only if the rules allow it."""

    description: str | None = None
    let: dict[Name, ExpressionText] = {}
    """Named expressions, evaluated only if used."""
    rules: Rules = {}
    """All must be true for the model to get the reply, which they can read as `result`."""
    optional: bool = False
    """The agent need not have this tool."""
    sensitive: list[str] = []
    """Arguments to keep out of traces and messages to the model."""


class CommitSpec(Strict):
    """A tool with side effects."""

    description: str | None = None
    let: dict[Name, ExpressionText] = {}
    """Named expressions, evaluated only if used."""
    read_when: ExpressionText | None = None
    """A call whose arguments make this true is a read, so the tool can be a source."""
    rules: Rules = {}
    """All must be true for the tool to run."""
    changes: list[ExpressionText] | None = None
    """The facts that go stale once it ran. By default, all in its scope."""
    failed_when: ExpressionText | None = None
    """Recognises an ordinary reply that means nothing happened."""
    failed_on_error: ExpressionText | None = None
    """Recognises an `error` that means nothing happened. Any other leaves the call in doubt."""
    scope: ExpressionText | None = None
    """History, staleness and the lock span every thread with this value."""
    history_window: Duration | None = None
    """Its rules see only this much of `history`, which keeps a long-lived scope cheap."""
    confirm: Annotated[bool | ConfirmSpec | list[ConfirmSpec], BeforeValidator(_confirm)] = False
    """A person must approve even an allowed call: always, or each entry whose `when` holds."""
    optional: bool = False
    """The agent need not have this tool."""
    sensitive: list[str] = []
    """Arguments to keep out of traces and messages to the model."""


class PolicySpec(Strict):
    """An episem-guard policy."""

    version: Literal[1, 2]
    """The version of this file format."""
    name: str = Field(min_length=1)
    """Recorded in every receipt."""
    description: str | None = None
    extends: Annotated[str | list[str], BeforeValidator(_bases)] = []
    """Policies that this one tightens: a path from this file's folder, or a shipped one's name."""
    placeholders: list[Annotated[str | int | float, BeforeValidator(_placeholder)]] = list(
        DEFAULT_PLACEHOLDERS
    )
    """Values that mean "no value". A reply's field that holds one is unknown."""
    caller: ExpressionText | None = None
    """Who makes the call, from `context`. It is on each receipt, and cannot be the reviewer."""
    let: dict[Annotated[str, AfterValidator(_let_key)], ExpressionText] = {}
    """Named expressions for the whole file, with or without parameters, as in `owns(id)`."""
    replies: dict[str, ReplySpec] = {}
    """By tool or glob, how replies are read."""
    facts: dict[Name, FactSpec] = {}
    reads: dict[str, ReadSpec] = {}
    every_commit: CommitSpec | None = None
    """Keys for each commit. Rules, `confirm` and `sensitive` add up; a commit's other keys win."""
    commits: dict[str, CommitSpec] = {}
    unguarded: list[str] = []
    """Tools that may always run: exact names or globs."""

    @field_validator("version", mode="before")
    @classmethod
    def _known_version(cls, version: Any) -> Any:
        if type(version) is not int:
            raise ValueError("this should be a whole number; write `version: 2`, unquoted")
        if version not in (1, 2):
            raise ValueError(
                "this release reads only versions 1 and 2; for a later one, upgrade episem-guard"
            )
        return version
