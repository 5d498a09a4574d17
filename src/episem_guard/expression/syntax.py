"""Parsing and type-checking by Google's CEL library, and the syntax tree that it yields."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, Literal

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from episem_guard.data.spelling import hint
from episem_guard.data.text import counted
from episem_guard.expression.kinds import Uint
from episem_guard.expression.numbers import WHOLE_DOUBLES, to_double

MAX_LENGTH = 10_000

NodeKind = Literal["constant", "name", "select", "has", "call", "method", "list", "map", "loop"]
Overload = tuple[Sequence[str], str]
"""A function's parameter types and result type, by their JSON Schema names."""


class ExpressionError(ValueError):
    """An expression cannot be used. The message gives the cause."""


@dataclass(frozen=True, slots=True)
class Node:
    """One node of an expression, with macros such as `all` already expanded into loops.

    A method's first child is its receiver. A map's children alternate keys and values. A loop's
    are its range, start, condition, step and result, and its `value` is the accumulator's name.
    For a list or map, `value` holds the positions of its optional entries.
    """

    kind: NodeKind
    name: str = ""
    children: tuple["Node", ...] = ()
    value: Any = None
    second: str = ""
    """A loop's second variable, if it has two. The first, `name`, is then the index or key."""
    origin: tuple[str | int, ...] | None = field(default=None, compare=False, repr=False)
    """Where in a policy it was written, if that is not where its parent was."""

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Parser:
    """Checks expressions against the variables and fact functions that they may use."""

    def __init__(self, variables: Iterable[str], facts: Mapping[str, Overload]) -> None:
        self._variables = list(variables)
        self._facts = facts
        self._hiding = {name for name in facts if is_builtin(name)}
        self._env = self._environment()

    def _environment(self, untyped: Sequence[str] = ()) -> cel.Env:
        own = {self._alias(name): signature for name, signature in self._facts.items()}
        signatures = {**OWN_FUNCTIONS, **own}
        return environment(
            {
                name: cel.Type.TIMESTAMP if name == "now" else cel.Type.DYN
                for name in self._variables
            },
            [_declaration(name, *signature) for name, signature in signatures.items()],
            untyped,
        )

    def _alias(self, function: str) -> str:
        """CEL lets nothing hide a function of its own, so it is given another name to check."""
        return function + _ALIAS if function in self._hiding else function

    def _compile(self, text: str) -> cel.Expression:
        try:
            return self._env.compile(text)
        except RuntimeError as error:
            # CEL's checker refuses `2.5 < 3`, and offers no way to admit just that. It also takes
            # `decimal(x) * 2` for an integer.
            problems = _PROBLEM.findall(str(error))
            if problems and _DECIMAL_CALL.search(text):
                return self._environment(_ARITHMETIC + _COMPARISONS).compile(text)
            if problems and all(_mixes_numbers(cause) for _, cause in problems):
                return self._environment(_COMPARISONS).compile(text)
            raise

    def parse(self, text: str) -> Node:
        if len(text) > MAX_LENGTH:
            raise ExpressionError(f"it is longer than {MAX_LENGTH:,} characters; split it with let")
        if self._hiding:
            text = _CALLED.sub(lambda found: self._alias(found[0]), text)
        try:
            packed = any_pb2.Any.FromString(self._compile(text).serialize())
            checked = message_type("CheckedExpr").FromString(packed.value)
            starts = {position.id: position.offset for position in checked.source.positions}
            return _node(checked.expr, lambda expr: _DOUBLE_LITERAL.match(text, starts[expr.id]))
        except RuntimeError as error:
            raise ExpressionError(self._explain(str(error).replace(_ALIAS, ""))) from None
        except (DecodeError, RecursionError):
            raise ExpressionError(_TOO_DEEP) from None

    def _explain(self, report: str) -> str:
        if "recursion limit" in report:
            return _TOO_DEEP
        if found := re.search(r"undeclared reference to '([^']+)'", report):
            name = found[1].lstrip(".").split(".")[0]
            if name in self._facts and "any" in (taken := self._facts[name][0]):
                return f"'{name}' is a `let` that takes {counted(len(taken), 'value')}; call it so"
            if name in self._facts:
                return f"'{name}' is a fact; call it: {name}({', '.join(self._facts[name][0])})"
            known = [*self._variables, *self._facts]
            advice = hint(name, [*known, *_COMMON_FUNCTIONS])
            if name in _SPELT_OTHERWISE:
                advice = f" Did you mean '{_SPELT_OTHERWISE[name]}'?"
            return f"unknown name '{name}'.{advice or ' Names here: ' + ', '.join(known)}"
        problems = [p for p in _PROBLEM.findall(report) if not _mixes_numbers(p[1])]
        if not problems:
            return report.splitlines()[0]
        cause = f"{problems[0][1]} (at character {problems[0][0]})"
        if overload := re.search(r"overload for '(.*)' applied to '(.*)'", cause):
            name, given = overload.groups()
            if name in self._facts:
                return f"the fact {name} takes ({', '.join(self._facts[name][0])}), not {given}"
            mixed = given in ("(int, double)", "(double, int)")
            advice = "; write both as doubles, such as 2.0 or double(n)" if mixed else ""
            return f"{name.strip('_@')} cannot be applied to {given}{advice}"
        return cause


@lru_cache(maxsize=128)
def parser(variables: tuple[str, ...], facts: tuple[tuple[str, Overload], ...]) -> Parser:
    return Parser(variables, dict(facts))


_ALIAS = "__of_the_policy"
# Comments, strings and methods are matched whole, so that a name inside one is passed over.
_CALLED = re.compile(
    r"""//[^\n]*|(?<!\w)[bB]?[rR][bB]?("{3}|'{3}|"|').*?\1|("{3}|'{3}|"|')(?:\\.|.)*?\2"""
    r"|\.\s*\w+|\b\w+(?=\s*\()",
    re.DOTALL,
)
_TOO_DEEP = "it is nested more than 32 levels deep; split it with let"
_PROBLEM = re.compile(r"<input>:\d+:(\d+): (.*)")
_COMPARISONS = ("_<_", "_<=_", "_>_", "_>=_", "_==_", "_!=_", "@in")
_ARITHMETIC = ("_+_", "_-_", "_*_", "_/_", "_%_")
_MIXED_COMPARISON = re.compile(
    rf"overload for '({'|'.join(_COMPARISONS)})' applied to '\((.+), (list\()?\2\)?\)'"
)
_NUMBER_TYPE = re.compile(r"\b(u?int|double)\b")
_DECIMAL_CALL = re.compile(r"\bdecimal\s*\(")
_DOUBLE_LITERAL = re.compile(r"-?\s*([\d.]+([eE][-+]?\d+)?)")
OWN_FUNCTIONS: dict[str, Overload] = {
    "sum": (["array"], "number"),
    "decimal": (["any"], "number"),
    "json": (["string"], "any"),
    "said": (["any"], "boolean"),
    "host": (["string"], "string"),
    "regex.extractAll": (["string", "string"], "any"),
}
_SPELT_OTHERWISE = {
    "len": "size",
    "length": "size",
    "max": "math.greatest",
    "min": "math.least",
    "abs": "math.abs",
    "round": "math.round",
    "any": "exists",
    "str": "string",
    "float": "double",
    "lower": "lowerAscii",
    "upper": "upperAscii",
    "None": "null",
}
_COMMON_FUNCTIONS = [
    *("size", "sum", "timestamp", "duration", "double", "int", "string", "has"),
    *("decimal", "json", "said", "host", "existsOne", "transformList", "transformMap", "format"),
    *("all", "exists", "exists_one", "map", "filter", "contains", "startsWith", "endsWith"),
    *("matches", "lowerAscii", "upperAscii", "true", "false"),
]
_TYPES = {
    "string": cel.Type.STRING,
    "integer": cel.Type.INT,
    "boolean": cel.Type.BOOL,
    "array": cel.Type.LIST,
    "any": cel.Type.DYN,
}


def _mixes_numbers(cause: str) -> bool:
    """Whether this is a comparison of types that differ only in their kind of number."""
    return bool(_MIXED_COMPARISON.search(_NUMBER_TYPE.sub("n", cause)))


def _declaration(name: str, parameters: Sequence[str], result: str) -> cel.FunctionDecl:
    returned = _TYPES[result] if result in ("string", "boolean") else cel.Type.DYN
    overload = cel.Overload(f"fact_{name}", returned, [_TYPES[kind] for kind in parameters])
    return cel.FunctionDecl(name, [overload])


@lru_cache(maxsize=1024)
def is_builtin(function: str) -> bool:
    try:
        environment({}, [_declaration(function, [], "any")]).compile("true")
    except RuntimeError:
        return True
    return False


def environment(
    variables: Mapping[str, cel.Type],
    functions: Sequence[cel.FunctionDecl] = (),
    untyped: Sequence[str] = (),
) -> cel.Env:
    """`untyped` names operators of two operands, whose types are then not checked."""
    extensions = [
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    settings = {
        "extensions": [{"name": "two-var-comprehensions"}],
        "stdlib": {"exclude_functions": [{"name": name} for name in untyped]},
    }
    operators = [
        cel.FunctionDecl(name, [cel.Overload(f"any{name}", result, [cel.Type.DYN] * 2)])
        for name in untyped
        for result in [cel.Type.BOOL if name in _COMPARISONS else cel.Type.DYN]
    ]
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(json.dumps(settings)),
        variables=variables,
        extensions=extensions,
        functions=[*functions, *operators],
    )


# The library hands over its trees only as serialized cel.expr messages, and ships no Python
# classes for them. These are the fields we read, by number. `*` is repeated, `?` one of a kind.
_MESSAGES = {
    "CheckedExpr": "4 expr Expr, 5 source Source",
    "Source": "4 positions *Position",
    "Position": "1 id int64, 2 offset int32",
    "ParsedExpr": "2 expr Expr",
    "Expr": "2 id int64, 3 constant ?Constant, 4 name ?Name, 5 select ?Select, 6 call ?Call,"
    " 7 list ?List, 8 map ?Map, 9 loop ?Loop",
    "Constant": "1 null ?int32, 2 flag ?bool, 3 signed ?int64, 4 unsigned ?uint64,"
    " 5 real ?double, 6 text ?string, 7 data ?bytes",
    "Name": "1 name string",
    "Select": "1 operand Expr, 2 field string, 3 test_only bool",
    "Call": "1 target Expr, 2 function string, 3 args *Expr",
    "List": "1 elements *Expr, 2 optional *int32",
    "Map": "1 message_name string, 2 entries *Entry",
    "Entry": "3 key Expr, 4 value Expr, 5 optional bool",
    "Loop": "1 item string, 2 range Expr, 3 accumulator string, 4 start Expr,"
    " 5 condition Expr, 6 step Expr, 7 result Expr, 8 second string",
}


@cache
def message_type(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(name))


@cache
def _pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="syntax.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        if "?" in fields:
            message.oneof_decl.add(name="kind")
        for number, name, declared in map(str.split, fields.split(",")):
            field = message.field.add(name=name, number=int(number))
            field.label = field.LABEL_REPEATED if declared[0] == "*" else field.LABEL_OPTIONAL
            if declared[0] == "?":
                field.oneof_index = 0
            kind = declared.lstrip("*?")
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


def _node(expr: Any, spelling: Callable[[Any], re.Match[str] | None]) -> Node:
    def nodes(*parts: Any) -> tuple[Node, ...]:
        return tuple(_node(part, spelling) for part in parts)

    kind = expr.WhichOneof("kind")
    body = getattr(expr, kind)
    match kind:
        case "constant":
            held = body.WhichOneof("kind")
            value: Any = None if held == "null" else getattr(body, held)
            if held == "real" and 0 < abs(value) < WHOLE_DOUBLES and (spelt := spelling(expr)):
                value = _unrounded(value, spelt[1])
            return Node(
                "constant", value=Uint(getattr(body, held)) if held == "unsigned" else value
            )
        case "name":
            return Node("name", body.name)
        case "select":
            return Node("has" if body.test_only else "select", body.field, nodes(body.operand))
        case "call" if body.HasField("target"):
            return Node("method", body.function, nodes(body.target, *body.args))
        case "call":
            return Node("call", body.function.removesuffix(_ALIAS), nodes(*body.args))
        case "list":
            return Node("list", "", nodes(*body.elements), frozenset(body.optional))
        case "map" if not body.message_name:
            parts = nodes(*(part for entry in body.entries for part in (entry.key, entry.value)))
            optional = frozenset(at for at, entry in enumerate(body.entries) if entry.optional)
            return Node("map", "", parts, optional)
        case "loop":
            stages = nodes(body.range, body.start, body.condition, body.step, body.result)
            return Node("loop", body.item, stages, body.accumulator, body.second)
    raise ExpressionError("protobuf messages cannot be built here; use a map")


def _unrounded(double: float, digits: str) -> float | Decimal:
    """The parser rounds a literal such as 5000.0000000000000004."""
    number = to_double(f"-{digits}" if double < 0 else digits)
    return number if type(number) is Decimal and float(number) == double else double
