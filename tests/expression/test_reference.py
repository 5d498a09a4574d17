"""The reference lists all that an expression can use, and its examples give what it says."""

import re
from datetime import datetime
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from episem_guard.expression.functions import FUNCTIONS
from episem_guard.expression.operators import OPERATORS
from episem_guard.expression.syntax import Parser
from tests.expression.support import UNKNOWN, value

PAGE = (Path(__file__).parents[2] / "docs/expressions.md").read_text(encoding="utf-8")
MACROS = (
    "has all exists exists_one existsOne filter map transformList transformMap transformMapEntry"
    " sortBy optMap optFlatMap cel.bind math.greatest math.least"
)


def examples():
    for block in re.findall(r"```cel\n(.*?)```", PAGE, re.DOTALL):
        yield from re.findall(r"(.*?) +// (.*)", block)
    for table in re.findall(r"(?:^\|.*\n)+", PAGE, re.MULTILINE):
        header, _, *rows = [line[2:-2].split(" | ") for line in table.splitlines()]
        if "Example" in header:
            at = header.index("Example")
            yield from ((row[at].strip("`"), row[at + 1].strip("`")) for row in rows)


@pytest.fixture(scope="module")
def setting():
    given = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    given["now"] = datetime.fromisoformat(given["now"])
    for call in given["history"]["pay"]:
        call["at"] = datetime.fromisoformat(call["at"])
    return given


@pytest.mark.parametrize(("example", "gives"), list(examples()))
def test_an_example_gives_what_the_page_says(example, gives, setting):
    found, expected = value(example, **setting), UNKNOWN if gives == UNKNOWN else value(gives)
    assert (found, type(found)) == (expected, type(expected))
    assert (expected == UNKNOWN) == (gives == UNKNOWN)


def test_every_function_and_macro_has_a_row_and_an_example():
    names = {name for name in FUNCTIONS if "@" not in name} | {
        "or",
        "orValue",
        "said",
        *MACROS.split(),
    }
    assert set(re.findall(r"^\| `([\w.]+)\(.*` \|.*\|.*\|.*\|$", PAGE, re.MULTILINE)) == names
    used = re.findall(r"([\w.]+)\(", " ".join(" ".join(pair) for pair in examples()))
    assert {name for name in names if not any(f".{u}".endswith(f".{name}") for u in used)} == set()


def test_every_operator_has_an_example(setting):
    parser = Parser(setting.keys() - {"user"}, dict.fromkeys(setting["facts"], ((), "any")))
    used = {node.name for example, _ in examples() for node in parser.parse(example).walk()}
    assert {*OPERATORS, "@in", "_&&_", "_||_", "_?_:_"} <= used
