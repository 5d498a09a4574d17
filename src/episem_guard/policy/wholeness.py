"""Finds where an expression needs all of a list or a text that a tool may have cut short.

The same pass gives `check` its findings, and gives the guard a tree that is unknown there.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from episem_guard.data.schemas import is_marked_complete, part_of, types_of
from episem_guard.expression.loops import loop_of
from episem_guard.expression.syntax import Node
from episem_guard.expression.unknown import Unknown
from episem_guard.policy.expressions import written_at
from episem_guard.policy.model import Expression, Fact, Loophole, Source

BODIES = ("content", "text", "body", "output", "stdout")
"""The fields in which tools send a document, and which they cut to a length."""
NEEDS_ALL = "needs all of"

_SEARCHES = ("contains", "matches", "endsWith")
_OF_ALL_TEXT = ("size", "indexOf", "lastIndexOf", "split", "regex.extractAll")
_OF_ALL_ENTRIES = {name: name for name in ("size", "sum", "sort", "reverse", "last", "join")} | {
    "@sortByAssociatedKeys": "sortBy",
    "math.@max": "math.greatest",
    "math.@min": "math.least",
}
_OF_ALL_WITHIN = {"_==_": "==", "_!=_": "!=", "format": "format", "flatten": "flatten"}
_PASSED_ON = frozenset(
    {"_+_", "dyn", "distinct", "slice", "sort", "reverse", "@sortByAssociatedKeys", "string"}
    | {"value", "or", "orValue", "optional.of", "optional.ofNonZeroValue"}
)
_REWRITES = ("lowerAscii", "upperAscii", "trim", "replace", "substring")
_QUANTIFIERS = {"all": ("`all`", False), "exists": ("a false `exists`", True)}
_ADD_COMPLETE = (
    "Add `complete` to the source: an expression that is true when nothing was cut off, or `true`"
    " if the tool never cuts its reply."
)
_MAKE_A_FACT = "Make the reply a fact, whose schema says `x-complete: true` of the list."
_MARK = (
    "If the tool always returns all of it, put `x-complete: true` in its schema. Otherwise make it"
    " an array fact, whose source says when it is `complete`."
)


@dataclass(frozen=True)
class _Part:
    """A part of what a tool said, which a value may be, or may hold."""

    label: str
    schema: Any = field(compare=False)
    is_open: bool
    """If it is a list, nothing vouches that it is whole."""
    is_cut: bool
    """The same, if it is text."""
    has_cut_text: bool
    is_fact: bool
    depth: int = 0
    """How many lists or maps the expression has built around it."""
    is_hollow: bool = False
    """It stands for a list that was computed from the part, and has other entries."""
    is_own: bool = False
    """It is in a guarded read's own reply. The model is shown no entry that was cut off."""

    def may_be(self, kind: str) -> bool:
        types = {"array"} if self.is_hollow else types_of(self.schema) - {"null"}
        return not self.depth and (not types or kind in types)

    def at(self, key: str | int | None) -> list["_Part"]:
        """None is any field or entry."""
        if self.depth or self.is_hollow:
            return [replace(self, depth=self.depth - 1)] if self.depth else []
        if key is None:
            key = "" if types_of(self.schema) - {"null"} == {"object"} else 2**32
        schema = part_of(self.schema, key)
        inner = replace(
            self,
            label=self.label + (f".{key}" if key and type(key) is str else "[]"),
            schema=schema,
            is_open=not is_marked_complete(schema),
            is_cut=self.has_cut_text and key in BODIES and not _is_whole_text(schema),
        )
        return [inner]

    def lacks(self, value: Any, *, within: bool) -> "_Part | None":
        """The list in `value` that may be partial, if there is one."""
        if isinstance(value, list) and self.is_open and not self.depth:
            return self
        if not (within and isinstance(value, list | dict)):
            return None
        items: Iterable[Any] = value.items() if isinstance(value, dict) else enumerate(value)
        inner = ((p, v) for k, v in items if isinstance(v, list | dict) for p in self.at(k))
        return next(filter(None, (part.lacks(item, within=True) for part, item in inner)), None)


_Parts = tuple[_Part, ...]
_OWN_REPLY = _Part("result", {}, True, False, False, is_fact=False, is_own=True)


def _is_whole_text(schema: Any) -> bool:
    """Whether text that was cut short would fail the schema, or is said never to come."""
    is_fixed = isinstance(schema, dict) and bool(schema.keys() & {"enum", "const", "format"})
    return is_fixed or is_marked_complete(schema)


def _of_fact(fact: Fact) -> _Part:
    schema = fact.spec.value_schema
    is_vouched = all(source.complete or source.user for source in fact.sources)
    is_object = "object" in types_of(schema)
    is_whole = fact.is_list or is_marked_complete(schema) or (is_vouched and not is_object)
    label = f"{fact.name}({', '.join(fact.parameters)})"
    is_cut = not (is_vouched or _is_whole_text(schema))
    return _Part(label, schema, not is_whole, is_cut, is_cut, is_fact=True)


def _of_reply(source: Source) -> _Parts:
    if source.complete or source.user:
        return ()
    schema: dict[str, Any] = {"type": "string"} if source.parse == "text" else {}
    if not isinstance(source.parse, str | None):
        schema = {"type": "object", "additionalProperties": {"type": "string"}}
    return (_Part("result", schema, True, True, True, is_fact=False),)


def _either(*some: Iterable[_Part]) -> _Parts:
    return tuple(dict.fromkeys(part for parts in some for part in parts))


def _inside(parts: _Parts, key: str | int | None = None) -> _Parts:
    return _either(*(part.at(key) for part in parts))


def _held(parts: Iterable[_Part]) -> _Parts:
    return tuple(replace(part, depth=part.depth + 1) for part in parts)


@dataclass(frozen=True)
class _Use:
    """An operand of which an operation needs all."""

    name: str
    position: int
    lists: _Parts = ()
    texts: _Parts = ()
    settled_by: bool | None = None
    """The result that a part is enough for."""
    within: bool = False

    def doubt(self, value: Any) -> Unknown | None:
        if type(value) is str:
            part = next(iter(self.texts), None)
        else:
            lacking = (part.lacks(value, within=self.within) for part in self.lists)
            part = next(filter(None, lacking), None)
        if part is None:
            return None
        return Unknown(". ".join(self.wording(part, type(value) is str)).rstrip("."))

    def wording(self, part: _Part, is_text: bool) -> tuple[str, str]:
        lack = "be cut short" if is_text else "hold only part of it"
        cause = f"{self.name} {NEEDS_ALL} {part.label}, and a reply may {lack}"
        if part.is_own:
            return cause, _MAKE_A_FACT
        return cause, _MARK if part.is_fact and not is_text else _ADD_COMPLETE


class Wholeness:
    """Follows the expressions that share some facts and `let` names.

    `sign` is 1 where being true favours the call, -1 where being false does, and else 0.
    """

    def __init__(self, facts: Mapping[str, Fact], lets: Mapping[str, Expression]) -> None:
        self._facts, self._lets = facts, lets
        self._known: dict[tuple[Expression, int], _Parts] = {}
        self._uses: dict[Expression, dict[int, dict[_Use, None]]] = {}
        self.loopholes: list[Loophole] = []

    def follow(self, expression: Expression, sign: int, source: Source | None = None) -> _Parts:
        if (expression, sign) not in self._known:
            bound = {"result": _of_reply(source) if source else (_OWN_REPLY,)}
            self._known[expression, sign] = self._visit(expression, expression.tree, bound, sign)
        return self._known[expression, sign]

    def doubting(self) -> dict[Expression, Node]:
        """For each expression that needs it, a tree that is unknown where a part would not do."""
        return {each: _doubting(each.tree, uses) for each, uses in self._uses.items()}

    def _visit(self, at: Expression, node: Node, bound: Mapping[str, _Parts], sign: int) -> _Parts:
        name = node.name
        if node.kind == "name":
            is_let = name in self._lets and name not in bound
            return self.follow(self._lets[name], sign) if is_let else bound.get(name, ())
        if node.kind == "loop":
            return self._loop(at, node, bound, sign)
        signs = {"!_": [-sign], "_&&_": [sign] * 2, "_||_": [sign] * 2, "_?_:_": [0, sign, sign]}
        given = zip(node.children, signs.get(name, [0] * len(node.children)), strict=True)
        operands = [self._visit(at, child, bound, its_sign) for child, its_sign in given]
        if at.names.is_fact(node):
            return (_of_fact(self._facts[name]),)
        if node.kind in ("list", "map"):
            return _held(_either(*operands))
        if node.kind in ("select", "has") or not any(operands):
            return _inside(operands[0], name) if node.kind == "select" else ()
        self._operation(at, node, operands, sign)
        return _result(node, operands)

    def _operation(self, at: Expression, node: Node, operands: list[_Parts], sign: int) -> None:
        name, note = node.name, partial(self._note, at, node, sign)
        if name in _OF_ALL_ENTRIES:
            note(_Use(f"`{_OF_ALL_ENTRIES[name]}`", 0, lists=operands[0]))
        if name in _OF_ALL_TEXT:
            note(_Use(f"`{name}`", 0, texts=operands[0]))
        elif name in _SEARCHES and sign != 1:
            # Most text is a name or an id. A rule that asks for a part of it may still deny.
            note(_Use(f"a false `{name}`", 0, texts=operands[0], settled_by=True))
        elif name == "@in":
            note(_Use("a false `in`", 1, lists=operands[1], settled_by=True))
        elif name in _OF_ALL_WITHIN:
            is_equality = name.startswith("_")
            if not (is_equality and any(child.kind == "constant" for child in node.children)):
                for position, parts in enumerate(operands):
                    note(_Use(f"`{_OF_ALL_WITHIN[name]}`", position, lists=parts, within=True))

    def _loop(self, at: Expression, node: Node, bound: Mapping[str, _Parts], sign: int) -> _Parts:
        over, start, *_, result = node.children
        if (loop := loop_of(node)) is None:
            named = self._visit(at, start, bound, 0)
            return self._visit(at, result, {**bound, node.value: named}, sign)
        source = self._visit(at, over, bound, 0)
        inner = {**bound, node.name: (), node.second or node.name: _inside(source)}
        name, settled_by = _QUANTIFIERS.get(loop.yields, (None, None))
        if loop.test is not None:
            self._visit(at, loop.test, inner, sign if name else 0)
        made = () if loop.value is None else self._visit(at, loop.value, inner, 0)
        if loop.yields == "list":
            lists = (part for part in source if part.is_open and part.may_be("array"))
            return _either(_held(made), (replace(part, is_hollow=True) for part in lists))
        name = name or ("`exists_one`" if loop.yields == "one" else "a map that is made from it")
        self._note(at, node, sign, _Use(name, 0, lists=source, settled_by=settled_by))
        return made if loop.yields == "entries" else _held(made)

    def _note(self, at: Expression, node: Node, sign: int, use: _Use) -> None:
        if node.name != "@in" or sign == 1:
            # A rule over the entries that the model is to be shown has all that it needs.
            use = replace(use, lists=tuple(part for part in use.lists if not part.is_own))
        texts = tuple(part for part in use.texts if part.is_cut and part.may_be("string"))
        lists = tuple(part for part in use.lists if _may_lack(part, use.within))
        if texts or lists:
            uses = self._uses.setdefault(at, {}).setdefault(id(node), {})
            uses[replace(use, lists=lists, texts=texts)] = None
        # Where the type is open, the finding on lists already covers `size`.
        found = [p for p in texts if use.name != "`size`" or not p.may_be("array")]
        may_allow = sign != {True: 1, False: -1, None: None}[use.settled_by]
        for part in (*found, *(part for part in use.lists if part.is_open and not part.depth)):
            # The evaluator itself doubts the keys of an object.
            types = {"array"} if part.is_hollow else types_of(part.schema) - {"null"}
            is_object = types == {"object"} and part.is_fact
            takes_anything = use.within and node.name != "flatten"
            is_list = "array" in types if takes_anything else part.may_be("array")
            if (
                found
                or ((is_list or is_object) and may_allow)
                or (is_object and node.name == "@in")
            ):
                code = "partial-text" if found else "partial-collection"
                self.loopholes.append(
                    Loophole(written_at(node, at), code, *use.wording(part, bool(found)))
                )


def _may_lack(part: _Part, within: bool) -> bool:
    is_list = part.is_open and part.may_be("array")
    return is_list or (within and bool(part.depth or part.may_be("array") or part.may_be("object")))


def _result(node: Node, operands: list[_Parts]) -> _Parts:
    name, first = node.name, operands[0]
    if name in ("_[_]", "_[?_]", "_?._"):
        key = node.children[1].value if node.children[1].kind == "constant" else None
        return _inside(first, key if type(key) in (str, int) else None)
    if name in ("first", "last"):
        return _inside(first)
    if name in _REWRITES:
        return tuple(replace(part, schema={"type": "string"}) for part in first)
    if name == "json":
        unvouched = (part for part in first if part.is_open)
        return tuple(replace(p, label=f"json({p.label})", schema={}) for p in unvouched)
    if name == "_?_:_":
        return _either(*operands[1:])
    return _either(*operands) if name in _PASSED_ON else ()


_OPERAND = Node("name", "@operand")


def _doubting(node: Node, uses: Mapping[int, Iterable[_Use]]) -> Node:
    children = [_doubting(child, uses) for child in node.children]
    settling: list[_Use] = []
    for use in uses.get(id(node), ()):
        if use.settled_by is None:
            whole = _applying(lambda value, use=use: use.doubt(value) or value)
            children[use.position] = whole(children[use.position])
        else:
            settling.append(use)
    if not settling:
        return replace(node, children=tuple(children))
    # What the part at hand does not settle is unknown: `x in part || doubt(part)`.
    operand, children[settling[0].position] = children[settling[0].position], _OPERAND
    result = replace(node, children=tuple(children))
    for use in settling:
        rest = _applying(lambda value, use=use: use.doubt(value) or not use.settled_by)(_OPERAND)
        result = Node("call", "_||_" if use.settled_by else "_&&_", (result, rest))
    nothing = Node("constant")
    return Node("loop", "", (nothing, operand, nothing, nothing, result), _OPERAND.name)


def _applying(function: Callable[..., Any]) -> Callable[[Node], Node]:
    return lambda operand: Node("call", "@apply", (operand,), function)
