"""A Python literal, as a tool's `str(rows)` prints it, read without running anything."""

import ast
import warnings
from decimal import Decimal
from typing import Any

from episem_guard.data.values import exact, plain, without_repeats

_ORIGIN = "<episem reply>"
# Python warns of odd source code, such as `1if`. `catch_warnings` is not safe between threads.
warnings.filterwarnings("ignore", module=_ORIGIN)


def read_literal(text: str) -> Any:
    """Plain data with exact numbers. Raises whatever `ast.literal_eval` does."""
    text = text.removeprefix("\ufeff").strip()
    return plain(ast.literal_eval(_Lossless(text).visit(ast.parse(text, _ORIGIN, "eval"))))


class _Lossless(ast.NodeTransformer):
    """Left alone, Python would round a long number, and keep the last of two equal keys."""

    def __init__(self, text: str) -> None:
        self._lines = text.encode().splitlines()

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if type(node.value) is not float:
            return node
        digits = self._lines[node.lineno - 1][node.col_offset : node.end_col_offset]
        return _constant(exact(digits.decode()))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        number = getattr(node.operand, "value", None)
        is_exact_negative = type(number) is Decimal and isinstance(node.op, ast.USub)
        return _constant(Decimal(f"-{number}")) if is_exact_negative else node

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        without_repeats([(ast.literal_eval(key), None) for key in node.keys if key])
        return node


def _constant(value: Any) -> ast.Constant:
    return ast.Constant(value)
