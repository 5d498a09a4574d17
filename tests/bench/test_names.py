"""In the benchmark's package, a name has one job."""

import ast
from collections import Counter
from pathlib import Path

import episem_bench

MODULES = list(Path(episem_bench.__file__).parent.rglob("*.py"))


def repeated(names):
    return {name for name, count in Counter(names).items() if count > 1}


def types_in(module):
    for node in ast.parse(module.read_bytes()).body:
        match node:
            case ast.ClassDef(name=name):
                yield name.lstrip("_")
            case ast.Assign(targets=[ast.Name(id=name)]) if name[0].isupper() != name.isupper():
                yield name


def test_no_two_modules_share_a_name_but_for_each_domains_service():
    names = (path.parent.name if path.stem == "__init__" else path.stem for path in MODULES)
    assert repeated(names) == {"service"}


def test_no_two_types_share_a_name():
    assert repeated(name for module in MODULES for name in types_in(module)) == set()
