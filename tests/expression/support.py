"""Evaluates one expression, on variables and facts that the test gives."""

from episem_guard.data.values import plain
from episem_guard.expression.compiler import LOOK_UP, SAID, Names, compile_node
from episem_guard.expression.said import Typed
from episem_guard.expression.syntax import Parser
from episem_guard.expression.unknown import Gap, Unknown, as_evidence

UNKNOWN = "unknown"
MISSING = "(missing)"


def result(text, facts=None, user=(), **variables):
    facts = facts or {}

    def look_up(need):
        value = facts[need.fact]
        return Unknown(gaps=(Gap(need),)) if value == MISSING else as_evidence(plain(value), need)

    tree = Parser(variables, dict.fromkeys(facts, ((), "any"))).parse(text)
    program = compile_node(tree, Names(frozenset(variables), dict.fromkeys(facts, ())))
    return program({**variables, LOOK_UP: look_up, SAID: lambda value, _: Typed(user).holds(value)})


def value(text, facts=None, **variables):
    found = result(text, facts, **variables)
    return UNKNOWN if isinstance(found, Unknown) else found
