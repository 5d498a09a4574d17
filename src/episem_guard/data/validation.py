"""Holding a value to a JSON Schema, in bounded time."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any

from jsonschema import Draft3Validator, Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from episem_guard.data.formats import FORMATS
from episem_guard.data.patterns import is_found, is_pattern
from episem_guard.data.schemas import JSON_TYPES, with_number_types
from episem_guard.data.values import frozen, leaves

_SEARCH_SECONDS, _SECONDS_PER_SEARCH = 0.25, 0.0001
_REFERENCES, _REFERENCES_PER_VALUE = 5_000, 200
Errors = Iterator[ValidationError]


class UncheckableError(ValueError):
    """It cannot be told whether a value meets a schema. The message quotes no value."""


class Schema:
    """A JSON Schema. Its methods take plain values, and raise `UncheckableError`."""

    def __init__(self, schema: Mapping[str, Any], *, is_foreign: bool = False) -> None:
        """A tool's own schema is foreign: in any dialect, and with no `format` checked."""
        dialect: Any = Draft202012Validator
        if is_foreign and isinstance(schema.get("$schema"), str):
            dialect = validators.validator_for(schema, default=dialect)
        self._is_draft_3 = dialect is Draft3Validator
        # An empty registry: no schema is ever fetched from the network.
        self._validator = _bounded(dialect)(
            well_formed(schema), registry=Registry(), format_checker=None if is_foreign else FORMATS
        )

    def fault(self, value: Any) -> ValidationError | None:
        """The first way in which the value fails."""
        if not self._is_draft_3 and _plainly_meets(value, self._validator.schema):
            return None
        with _within_budget(value):
            first: ValidationError | None = next(self._validator.iter_errors(value), None)
        return first

    def accepts(self, value: Any) -> bool:
        return self.fault(value) is None

    def completed(self, value: Any) -> Any:
        """A value that meets it, with the defaults and the types of number that it declares."""
        with _within_budget(value):
            return _completed(value, [self._validator])


def likeliest(fault: ValidationError) -> ValidationError:
    """Among the alternatives that a value failed, the one that it was probably meant for."""
    closest: ValidationError = best_match([fault])
    return closest


_TYPES_MET: dict[type, tuple[str, ...]] = {
    str: ("string",),
    int: ("integer", "number"),
    float: ("number",),
    bool: ("boolean",),
    dict: ("object",),
    list: ("array",),
}


def _plainly_meets(value: Any, schema: Any) -> bool:
    """False leaves it to jsonschema, which is slow. Most schemas name only fields and types."""
    if type(schema) is not dict:
        return schema is True
    is_object = type(value) is dict
    for keyword, held in schema.items():
        if keyword == "type":
            is_met = held in _TYPES_MET.get(type(value), ())
        elif keyword == "properties":
            is_met = is_object and all(
                _plainly_meets(value[n], held[n]) for n in held if n in value
            )
        elif keyword == "required":
            is_met = is_object and all(name in value for name in held)
        elif keyword == "additionalProperties":
            is_met = held is True
        else:
            is_met = keyword in ("title", "description", "default")
        if not is_met:
            return False
    return True


_NUMBER = (int, float)
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_FORMS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("properties", "patternProperties", "dependentSchemas"), (dict,)),
    **dict.fromkeys(("dependentRequired", "dependencies", "$defs", "definitions"), (dict,)),
    **dict.fromkeys(("required", "enum", "allOf", "anyOf", "oneOf", "prefixItems"), (list,)),
    **dict.fromkeys(("additionalProperties", "not", "if", "then", "else"), (dict, bool)),
    **dict.fromkeys(("contains", "propertyNames", "unevaluatedProperties"), (dict, bool)),
    **dict.fromkeys(_BOUNDS, _NUMBER),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "multipleOf"), _NUMBER),
    **dict.fromkeys(("minProperties", "maxProperties"), _NUMBER),
    **dict.fromkeys(("pattern", "$ref", "$id", "id"), (str,)),
    "items": (dict, bool, list),
    "type": (str, list),
    # Left in, it would hand its part back to the stock validator.
    "$schema": (),
}
_HOLDS_DATA = ("const", "default", "enum", "examples", "required", "type", "dependentRequired")


def well_formed(schema: Any) -> Any:
    """The schema without keywords that say nothing as they are written, such as `required: true`.

    They are left for the tool's own server to make sense of.
    """
    if isinstance(schema, list):
        return list(map(well_formed, schema))
    if not isinstance(schema, Mapping):
        return schema
    kept = {}
    for keyword, held in schema.items():
        if keyword in _FORMS and type(held) not in _FORMS[keyword]:
            continue
        if _FORMS.get(keyword) == (dict,) and keyword not in _HOLDS_DATA:
            is_readable = is_pattern if keyword == "patternProperties" else lambda _: True
            kept[keyword] = {
                name: well_formed(part) if isinstance(part, dict | bool | list) else True
                for name, part in held.items()
                if is_readable(name)
            }
        elif _makes_sense(keyword, held):
            kept[keyword] = held if keyword in _HOLDS_DATA else well_formed(held)
    for bound in ("minimum", "maximum"):
        if schema.get(strict := f"exclusive{bound.title()}") is True and bound in kept:
            kept[strict] = kept[bound]  # As OpenAPI 3.0 and draft 4 write it.
    return kept


def _makes_sense(keyword: str, held: Any) -> bool:
    if keyword == "type":
        return all(name in JSON_TYPES for name in ([held] if type(held) is str else held))
    return is_pattern(held) if keyword == "pattern" else keyword != "multipleOf" or held > 0


@dataclass(slots=True)
class _Budget:
    value: Any
    seconds: float = _SEARCH_SECONDS
    references: int = _REFERENCES
    is_sized: bool = False


_budget: ContextVar[_Budget] = ContextVar("budget")


@contextmanager
def _within_budget(value: Any) -> Iterator[None]:
    token = _budget.set(_Budget(value))
    try:
        yield
    except TimeoutError:
        raise UncheckableError("a `pattern` of the schema takes too long on it") from None
    except RecursionError:
        raise UncheckableError("the schema's references loop, or multiply") from None
    except Unresolvable as error:
        raise UncheckableError(f"the schema refers to {error.ref!r}, which it lacks") from None
    finally:
        _budget.reset(token)


def _matches(pattern: str, text: str) -> bool:
    budget, began = _budget.get(), time.thread_time()
    found = is_found(pattern, text, budget.seconds)
    spent = time.thread_time() - began - _SECONDS_PER_SEARCH - len(text) / 1e6
    budget.seconds -= max(spent, 0.0)
    return found


def _count_reference() -> None:
    budget = _budget.get()
    budget.references -= 1
    if budget.references < 0 and not budget.is_sized:
        budget.is_sized = True
        budget.references += _REFERENCES_PER_VALUE * sum(1 for _ in leaves(budget.value))
    if budget.references < 0:
        raise RecursionError


@cache
def _bounded(dialect: Any) -> Any:
    """The dialect, with each keyword replaced that backtracks, is quadratic or rounds."""
    stock = dialect.VALIDATORS

    def reference(*given: Any) -> Errors:
        _count_reference()
        yield from stock["$ref"](*given)

    def of_type(validator: Any, types: Any, value: Any, schema: Any) -> Errors:
        # `nullable` is OpenAPI's word.
        if value is not None or schema.get("nullable") is not True:
            yield from stock["type"](validator, types, value, schema)

    def items(validator: Any, held: Any, value: Any, schema: Any) -> Errors:
        # A list is how drafts before 2020 say `prefixItems`.
        check = Draft202012Validator.VALIDATORS["prefixItems"] if type(held) is list else None
        yield from (check or stock["items"])(validator, held, value, schema)

    def is_integer(checker: Any, value: Any) -> bool:
        whole = type(value) is Decimal and value == int(value)
        return whole or bool(dialect.TYPE_CHECKER.is_type(value, "integer"))

    keywords = {"$ref": reference, "type": of_type, "items": items, **_KEYWORDS}
    checker = dialect.TYPE_CHECKER.redefine("integer", is_integer)
    return validators.extend(dialect, keywords, type_checker=checker)  # type: ignore[no-untyped-call]


def _keyword(kind: str, fails: Callable[[Any, Any], Any]) -> Callable[..., Errors]:
    def check(validator: Any, held: Any, value: Any, schema: Any) -> Errors:
        if validator.is_type(value, kind) and fails(held, value):
            yield ValidationError("it fails this keyword")

    return check


def _pattern_properties(validator: Any, held: Any, value: Any, schema: Any) -> Errors:
    for pattern, part in held.items() if isinstance(value, dict) else ():
        for key in (key for key in value if _matches(pattern, key)):
            yield from validator.descend(value[key], part, path=key, schema_path=pattern)


def _is_named(key: str, schema: Mapping[str, Any]) -> bool:
    patterns = schema.get("patternProperties", ())
    return key in schema.get("properties", ()) or any(_matches(each, key) for each in patterns)


def _other_properties(validator: Any, held: Any, value: Any, naming: list[Any]) -> Errors:
    for key in value if isinstance(value, dict) and held is not True else ():
        if not any(_is_named(key, schema) for schema in naming):
            if held is False:
                yield ValidationError("it has another property")
            else:
                yield from validator.descend(value[key], held, path=key)


def _unevaluated_properties(validator: Any, held: Any, value: Any, schema: Any) -> Errors:
    own, *inner = (part.schema for part in _applying(validator, value))
    takes_others = any("additionalProperties" in part for part in (own, *inner))
    if not (takes_others or any("unevaluatedProperties" in part for part in inner)):
        yield from _other_properties(validator, held, value, [own, *inner])


_KEYWORDS = {
    **{bound: Draft202012Validator.VALIDATORS[bound] for bound in _BOUNDS},
    "pattern": _keyword("string", lambda pattern, text: not _matches(pattern, text)),
    # In binary, 19.99 is no multiple of 0.01.
    "multipleOf": _keyword("number", lambda step, n: Fraction(str(n)) % Fraction(str(step))),
    "uniqueItems": _keyword("array", lambda on, xs: on and len(set(map(frozen, xs))) < len(xs)),
    "patternProperties": _pattern_properties,
    "additionalProperties": lambda v, held, value, own: _other_properties(v, held, value, [own]),
    "unevaluatedProperties": _unevaluated_properties,
}


def _within(validator: Any, part: Any) -> Any:
    """The validator for a part of its schema. jsonschema has no public name for its resolver."""
    resolver = validator._resolver.in_subresource(DRAFT202012.create_resource(part))
    return validator.evolve(schema=part, _resolver=resolver)


def _applying(validator: Any, value: Any) -> Iterator[Any]:
    """A validator for its schema, and for each alternative or reference that the value meets."""
    if not isinstance(schema := validator.schema, dict):
        return
    yield validator
    parts = [*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())]
    if "if" in schema:
        holds = _within(validator, schema["if"]).is_valid(value)
        parts += [schema["if"], schema.get("then" if holds else "else", True)]
    if isinstance(value, dict):
        parts += (part for key, part in schema.get("dependentSchemas", {}).items() if key in value)
    for inner in (_within(validator, part) for part in parts):
        if inner.is_valid(value):
            yield from _applying(inner, value)
    if "$ref" in schema:
        _count_reference()
        target = validator._resolver.lookup(schema["$ref"])
        yield from _applying(
            validator.evolve(schema=target.contents, _resolver=target.resolver), value
        )


def _completed(value: Any, described_by: list[Any]) -> Any:
    if not described_by:
        return value
    parts = [part for validator in described_by for part in _applying(validator, value)]

    def entry(key: str | int, item: Any) -> Any:
        if isinstance(item, str | bool) or item is None:
            return item
        inner = ((part, each) for part in parts for each in _describing(part.schema, key))
        return _completed(item, [_within(p, each) for p, each in inner if isinstance(each, dict)])

    if isinstance(value, list):
        return [entry(position, item) for position, item in enumerate(value)]
    if not isinstance(value, dict):
        return with_number_types(value, {"anyOf": [part.schema for part in parts]})
    defaults = {k: v for part in reversed(parts) for k, v in defaults_of(part.schema).items()}
    given = {key: entry(key, item) for key, item in value.items()}
    if not defaults:
        return given
    # A default is taken as it is written: filling it in too need never end.
    typed = {"allOf": [part.schema for part in parts]}
    return with_number_types(defaults, typed) | given


def _describing(schema: Mapping[str, Any], key: str | int) -> list[Any]:
    """What the schema itself says of one field or entry."""
    if isinstance(key, int):
        items = schema.get("items")
        leading = items if isinstance(items, list) else schema.get("prefixItems", ())
        return [leading[key] if key < len(leading) else items]
    named = [part for p, part in schema.get("patternProperties", {}).items() if _matches(p, key)]
    named += [schema["properties"][key]] if key in schema.get("properties", ()) else []
    return named or [schema.get("additionalProperties")]


def defaults_of(schema: Mapping[str, Any]) -> dict[str, Any]:
    named = schema.get("properties", {}).items()
    return {key: part["default"] for key, part in named if type(part) is dict and "default" in part}
