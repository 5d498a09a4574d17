"""What the fuzzer runs. Each target takes any bytes, and may not raise."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import getaddresses
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import urlsplit

from langchain_core.messages import ToolMessage
from pydantic import AnyUrl

from episem_guard import Ledger, Policy, PolicyError
from episem_guard.api import rulebook_of
from episem_guard.data.values import PLACEHOLDER, Hidden, Unusable, plain
from episem_guard.expression.addresses import host
from episem_guard.expression.compiler import LOOK_UP, Names, compile_node
from episem_guard.expression.functions import FUNCTIONS
from episem_guard.expression.said import Typed
from episem_guard.expression.syntax import ExpressionError, Parser
from episem_guard.expression.unknown import Gap, Need, Unknown, as_evidence

ROOT = Path(__file__).parents[2]
NOW = datetime(2030, 1, 31, 9, tzinfo=UTC)
WORDS = [
    *(f"{name}(" for name in FUNCTIONS if "@" not in name),
    *("&a ", "*a", "<<: ", "!!set ", "? ", "---\n", "$ref: '#/$defs/a'", "parse: ", "regex: "),
    *("\ufeff", "\r\n", "\\ud800", "\u00a0", "1e999", "1e-999", "NaN", ".inf", "9" * 20, "null"),
    *("Error: ", "```json\n", "Decimal('1.5')", "datetime.date(2030, 1, 31)", "N/A", "(1,)"),
]


def load(data: bytes) -> None:
    """A policy is refused with `PolicyError`, or else it can decide."""
    try:
        policy = Policy.parse(data.decode(errors="replace"))
    except PolicyError:
        return
    for commit in rulebook_of(policy).commits:
        policy.decide(commit, {"id": "a", "amount": 1.5}, Ledger(), now=NOW)


def _policies() -> Iterator[bytes]:
    """Short ones, with most keys between them. The time that a run takes goes by the length."""
    yield from (f"version: 2\nname: a\n{text}\n".encode() for text in _POLICIES)
    yield b'{"version": 1, "name": "a", "commits": {"act": {"rules": {"r": true}}}}'


_FACT = "commits: {act: {rules: {r: f() == 1}}}\nfacts:\n f:\n  "
_POLICIES = [
    "unguarded: ['a*']\nplaceholders: [N/A, 0]\n"
    "commits: {act: {rules: &r {r: 'true'}}, b: {rules: *r}}",
    "commits:\n act:\n  let: {a: args.id}\n  scope: context.org\n  history_window: 24h\n  rules:\n"
    "   r: {require: 'history.act.all(i, p, p.args.id != a)', message: no}\n  confirm: true",
    "commits:\n act:\n  failed_when: result == 1\n  failed_on_error: error.type == 'E'\n"
    "  sensitive: [id]\n  changes: []\n  rules: {r: decimal(args.amount) * 2 < 5.5}",
    _FACT + "schema: {$ref: '#/$defs/a', $defs: {a: {type: [integer, 'null'], enum: [1]}}}\n"
    "  max_age: 1h30m\n  from: []",
    _FACT + "schema: {type: object, properties: {a: {pattern: ^a+, format: date}}}\n  from:\n"
    "  - {tool: t, value: result, parse: {regex: '(?P<a>.)'}, on_error: {when: true, value: 0}}",
    _FACT + "schema: {items: {}}\n  from:\n  - tool: t\n    value: result\n    args: {a: 1}\n"
    "    complete: true\n    next: {a: 2}\n    as_of: now\n    retries: 1",
    _FACT + "schema: {}\n  keep: first\n  from: [{user: last, when: result == 'y', value: 1}]",
    _FACT + "schema: {}\n  read_by: agent\n  from: [{tool: t, value: result}]\n"
    "reads: {t: {let: {a: f()}, rules: {r: {require: a == 1, message_expression: string(a)}}}}",
    "commits:\n act:\n  read_when: args.id == 'r'\n  rules: {r: true}\n"
    "  confirm: {when: args.amount > 1, message_expression: \"'%.2f'.format([args.amount])\"}",
    "facts: {f: {of: {a: string}, schema: {}, from: [{commit: act, when: true, value: a}]}}\n"
    "commits: {act: {changes: [f(args.id)], rules: {r: f(args.id)}}}",
]

_DATA: dict[str, Any] = {
    "numbers": [0, -1, 2**63, 10**308 + 1, 0.1, 1e308, 5e-324, Decimal("5000.0000000000000004")],
    "texts": ["", "a\0", "\ud800", "O\u0308", "1e5", "PT1H", "P9999999999Y", '{"a": [1, null]}'],
    "times": ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59.999999999-23:00", "2030-01-31"],
    "odd": [None, True, Unusable("nan"), Hidden("*"), PLACEHOLDER, {}, [], [[1], [None]]],
    "rows": [{"a": 1, "b": None}, {"a": 2.5}],
}
_LEAVES = [
    *(f"{at}.{k}[{n}]" for at in ("args", "x()") for k in _DATA for n in range(len(_DATA[k]))),
    *(f"{at}.{key}" for at in ("args", "x()") for key in _DATA),
    *("args", "x()", "missing()", "now", "v", "k", "null", "1u", "2", "'%s %.2f %e'", "b'\\xff'"),
    *("duration('1ns')", "duration('-87660000h')", "decimal(1) / 3", "int", "args.?no", "'UTC'"),
    *("timestamp('9999-12-31T23:59:59.999999999Z')", "timestamp('0001-01-01T00:00:00Z')"),
]
_CALLS = ("{}(_)", "{}(_, _)", "_.{}()", "_.{}(_)", "_.{}(_, _)")
_SYNTAX = [
    *(f"_ {sign} _" for sign in ("+", "-", "*", "/", "%", "==", "!=", "<", ">=", "in", "&&", "||")),
    *("!_", "-_", "_ ? _ : _", "_[_]", "_[?_]", "_.a", "_.?a", "has(_.a)", "[_, _]", "[?_]"),
    *("{_: _}", "{?_: _}", "_.or(_)", "_.orValue(_)", "math.least(_)", "math.greatest(_, _)"),
    *(f"_.{name}(v, _)" for name in ("all", "exists", "filter", "map", "sortBy", "optMap")),
    *(f"_.{name}(k, v, _)" for name in ("all", "existsOne", "transformMap", "transformMapEntry")),
    *("_.transformList(k, v, _, _)", "cel.bind(v, _, _)"),
]
_FRAME = {"args": _DATA, "now": NOW, "k": 1, "v": "a"}
_FACTS = {"x": as_evidence(_DATA, Need("x", ()))}
_PARSER = Parser(_FRAME, dict.fromkeys(["x", "missing"], ((), "any")))
_NAMES = Names(frozenset(_FRAME), {"x": (), "missing": ()})


@cache
def _forms() -> list[str]:
    """The syntax, and each way to call a function that the checker admits."""
    forms = list(_SYNTAX)
    for form in (call.format(name) for name in FUNCTIONS for call in _CALLS):
        with suppress(ExpressionError):
            _PARSER.parse(form.replace("_", "v"))
            forms.append(form)
    return forms


def _expression(choices: Iterator[int], depth: int) -> str:
    choice = next(choices, 0)
    if not depth or choice >= len(_forms()) or not choice:
        return f"dyn({_LEAVES[next(choices, 0) % len(_LEAVES)]})"
    return f"dyn({re.sub('_', lambda _: _expression(choices, depth - 1), _forms()[choice - 1])})"


def evaluate(data: bytes) -> None:
    """The bytes are an expression if they start with `=`, and else the choices that build one."""
    text = data[1:].decode(errors="replace") if data[:1] == b"=" else _expression(iter(data), 4)
    try:
        program = compile_node(_PARSER.parse(text), _NAMES)
    except ExpressionError:
        return
    frame = {**_FRAME, LOOK_UP: lambda need: _FACTS.get(need.fact) or Unknown(gaps=(Gap(need),))}
    plain(program(frame))


def _expressions() -> Iterator[bytes]:
    page = (ROOT / "docs/expressions.md").read_bytes()
    yield from (b"=" + text for text in re.findall(rb"\| `([^`]*)` \| \S+ \|\n", page))
    yield from (bytes([form + 1, *repeat(0, 4)]) for form in range(len(_forms())))


_PARSERS = [None, "json", "python", "yaml", "text", {"regex": r"(?P<n>\d+)|(?P<day>\S+)"}]
_READINGS = {
    "whole": ({}, "result", "whole() != null"),
    "n": ({"type": "number", "multipleOf": 0.01}, "decimal(result.n)", "n() * 2 <= 5000"),
    "day": ({"type": "string", "format": "date"}, "result.day", "day() < '2030-01-01'"),
    "ids": ({"type": "array", "items": {"type": "integer"}}, "result", "!(1 in ids())"),
    "flags": ({"type": ["object", "null"], "x-complete": True}, "json(result)", "flags() != {}"),
}


def _reading_policy(parse: Any) -> str:
    source = {"tool": "read", "complete": "true", **({"parse": parse} if parse else {})}
    source["on_error"] = {"when": "error.message.contains('ENOENT')", "value": "0"}
    facts = {
        name: {"schema": schema, "from": [{**source, "value": value}]}
        for name, (schema, value, _) in _READINGS.items()
    }
    commits = {"act": {"rules": {name: rule for name, (_, _, rule) in _READINGS.items()}}}
    policy = {"version": 1, "name": "fuzz", "placeholders": ["N/A", ""]}
    return json.dumps({**policy, "facts": facts, "commits": commits})


@cache
def _reader(choice: int) -> Policy:
    return Policy.parse(_reading_policy(_PARSERS[choice]))


def _as_data(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def read(data: bytes) -> None:
    """The first byte picks `parse`, and the second the form in which the rest is the reply."""
    parse, form = data[:2].ljust(2, b"\0")
    text = data[2:].decode(errors="surrogateescape")
    content, _, artifact = text.partition("\x1e")
    blocks = [{"type": "text", "text": part} for part in text.split("\x1e")]
    extra = _as_data(artifact)
    replies = [
        *(text, data[2:], blocks, _as_data(text), OSError(text)),
        ToolMessage(content, artifact=extra, tool_call_id="1"),
        {"content": blocks[:1], "structuredContent": extra, "isError": form > 127},
    ]
    ledger = Ledger()
    ledger.record("read", {}, replies[form % len(replies)], at=NOW)
    _reader(parse % len(_PARSERS)).decide("act", {}, ledger, now=NOW).model_dump()


def _replies() -> Iterator[bytes]:
    texts = [
        b'{"n": 1.25, "day": "2029-12-31"}\x1e{"n": 2}',
        b"[{'n': Decimal('100.5'), 'day': None}, (1,)]",
        b"n: 12\nday: &a 2029-12-31\nl: [*a]\n",
        b"Error: ENOENT\x1e[1, 2]",
    ]
    for parse in range(len(_PARSERS)):
        yield from (bytes([parse, form]) + text for form in range(7) for text in texts)


def hear(data: bytes) -> None:
    """A value, a record separator, and a message. Neither case nor Unicode form may matter."""
    value, _, message = data.decode(errors="surrogateescape").partition("\x1e")
    is_said = Typed([message]).holds(value)
    assert Typed([normalize("NFD", message)]).holds(normalize("NFC", value)) == is_said
    assert not is_said or Typed(["other", message]).holds(value)
    if value.isascii() and message.isascii():
        assert Typed([message.upper()]).holds(value) == is_said
        if re.fullmatch(r"[a-z][a-z0-9-]*[a-z0-9]", value):
            words = re.findall(rf"(?<![\w-]){value}(?!\w|-\w)", message.lower())
            assert not is_said or words
            assert Typed([f"{message} ({value})"]).holds(value)


def _messages() -> Iterator[bytes]:
    texts = ("a-1\x1ecancel A-1.", "a-1\x1e取消A-1订单", "50\x1e$50.00, 1 050 or -€5,5", "é\x1eÉ's")
    return map(str.encode, texts)


def locate(data: bytes) -> None:
    """A known host is the one that Python's and pydantic's parsers find too."""
    text = data.decode(errors="surrogateescape")
    if type(found := host(text)) is Unknown:
        return
    assert found == host(f"https://[{found}]" if ":" in found else f"https://{found}")
    if re.match(r" *(?i:https?)://", text):
        with suppress(ValueError):
            assert (AnyUrl(text).host or "").strip("[]").removesuffix(".") == found
        others = [urlsplit(text.strip()).hostname or ""]
    elif "://" not in text and "mailto:" not in text.lower():
        others = [address.rpartition("@")[2] for _, address in getaddresses([text]) if address]
    else:
        return
    if text.isascii() and ":" not in found:
        assert {other.lower().removesuffix(".") for other in others} <= {found}


def _addresses() -> Iterator[bytes]:
    urls = (
        "https://u:p@Example.com.:443/a?b#c",
        "http://[::1]:80",
        "http://10.0.0.1",
        "http://é.fr",
    )
    return map(str.encode, (*urls, '"Lee, Bo" (x) <bo@x.com>', "mailto:bo+a@x.com"))


TARGETS = {
    "said": (hear, _messages),
    "host": (locate, _addresses),
    "loader": (load, _policies),
    "evaluator": (evaluate, _expressions),
    "reader": (read, _replies),
}
