"""Runs CEL's official conformance cases through the evaluator. None may get a wrong answer.

The cases are Google's (Apache-2.0), as the npm package @bufbuild/cel-spec ships them:

    npm pack @bufbuild/cel-spec@0.6.2 && tar xzf bufbuild-cel-spec-0.6.2.tgz
    python -m bench.fuzz.conformance package/dist/esm/testdata/conformance.js

It needs `node`, to read that file.
"""

import base64
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from episem_guard.data.values import leaves, plain
from episem_guard.expression.compiler import Names, compile_node
from episem_guard.expression.kinds import TYPES, TypeValue, Uint
from episem_guard.expression.syntax import ExpressionError, Parser
from episem_guard.expression.unknown import Unknown

# These suites are about protobuf messages, or about the checker's types. Rules have neither.
_LEFT_OUT = {"dynamic", "enums", "proto2", "proto2_ext", "proto3", "wrappers", "type_deductions"}
_TO_JSON = "import(process.argv[1]).then(cases => console.log(JSON.stringify(cases.tests)))"


def cases(suite: dict[str, Any], path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for test in suite.get("tests", ()):
        yield path + test["original"].get("name", ""), test["original"]
    for part in suite.get("suites", ()):
        if path or part["name"] not in _LEFT_OUT:
            yield from cases(part, f"{path}{part['name']}/")


def value_of(value: dict[str, Any]) -> Any:
    [(kind, held)] = value.items()
    match kind:
        case "int64Value":
            return int(held)
        case "uint64Value":
            return Uint(held)
        case "doubleValue":
            return float(held)
        case "bytesValue":
            return base64.b64decode(held)
        case "nullValue":
            return None
        case "listValue":
            return [value_of(item) for item in held.get("values", ())]
        case "mapValue":
            return {value_of(e["key"]): value_of(e["value"]) for e in held.get("entries", ())}
        case "objectValue" | "enumValue":
            raise NotImplementedError
    return held


def is_same(ours: Any, expected: Any) -> bool:
    if isinstance(expected, list):
        pairs = zip(ours, expected, strict=False)
        return len(ours) == len(expected) and all(is_same(*pair) for pair in pairs)
    if isinstance(expected, dict):
        return ours.keys() == expected.keys() and all(is_same(ours[k], expected[k]) for k in ours)
    if isinstance(ours, Decimal):
        # Where CEL rounds to a double, the evaluator keeps the number that it rounds.
        ours = float(ours)
    elif isinstance(ours, TypeValue):
        [ours] = [name for name, kind in TYPES.items() if kind is ours]
    return type(ours) is type(expected) and bool(ours == expected)


def outcome(case: dict[str, Any]) -> str:
    if "container" in case:
        return "need protobuf"
    try:
        given = {name: value_of(held["value"]) for name, held in case.get("bindings", {}).items()}
        expected = value_of(case.get("value", {"boolValue": True}))
    except NotImplementedError:
        return "need protobuf"
    fails = "evalError" in case or "anyEvalErrors" in case
    try:
        program = compile_node(Parser(given, {}).parse(case["expr"]), Names(frozenset(given)))
        ours = program({n: plain(v) if type(v) is float else v for n, v in given.items()})
    except ExpressionError:
        return "right" if fails else "refused at load"
    except Exception:
        return "CRASH"
    if Unknown in map(type, leaves(ours)):
        return "right" if fails else "unknown"
    return "right" if not fails and is_same(ours, expected) else "WRONG"


def main(module: str) -> int:
    command = ["node", "-e", _TO_JSON, Path(module).resolve().as_uri()]
    suite = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    counts: Counter[str] = Counter()
    for name, case in cases(suite):
        counts[result := outcome(case)] += 1
        if result.isupper():
            print(result, name, case["expr"])
    print(counts.total(), "cases:", ", ".join(f"{n} {kind}" for kind, n in counts.most_common()))
    return bool(counts["WRONG"] or counts["CRASH"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
