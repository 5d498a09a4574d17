"""The guard's own functions: what they take, what they give, and how a host is misread."""

from episem_guard.authoring.check.operations import Site, named
from episem_guard.authoring.check.shapes import Shape, list_of
from episem_guard.expression.addresses import host
from episem_guard.expression.syntax import Node

_HOST = Shape({"type": "string"}, label="host(...)")
_TEXT = ("string",)
_SIGNATURES = {
    "said": (("string", "integer", "number"), Shape.of("boolean")),
    "host": (_TEXT, _HOST),
    "regex.extractAll": (_TEXT, list_of(Shape.of("string"))),
}


def own_function(node: Node, operands: list[Shape], site: Site) -> Shape | None:
    """The shape of the result, if the node calls one of them."""
    if node.name not in _SIGNATURES:
        return None
    taken, result = _SIGNATURES[node.name]
    for operand in operands:
        if operand.kind not in (None, *taken):
            fix = "Give it text or a number." if node.name == "said" else "Give it text."
            if operand.kind == "array":
                fix = f"Give it each entry in turn, as in list.all(it, ...{node.name}(it)...)."
            site.mismatch(f"{node.name} is given {named(operand)}", fix)
    return result


def check_host_use(node: Node, operands: list[Shape], site: Site) -> None:
    if not any(operand is _HOST for operand in operands):
        return
    for text in (text for operand in operands for text in _texts_written(operand)):
        if node.name in ("_==_", "_!=_", "@in"):
            _check_spelling(text, site)
        elif node.name == "endsWith" and not text.startswith("."):
            site.reporter.advise(
                site.location,
                "open-suffix",
                f"this also takes another owner's host, such as 'not{text}'",
                f"Compare the host with '{text}', or ask that it end with '.{text}'.",
            )


def _texts_written(shape: Shape) -> list[str]:
    inner = shape.entry() if shape.kind == "array" else shape
    values = [inner.schema.get("const"), *inner.schema.get("examples", ())]
    return [] if inner.origin else [value for value in values if isinstance(value, str)]


def _check_spelling(text: str, site: Site) -> None:
    spellings = [found for found in (host(f"https://{text}"), host(text)) if type(found) is str]
    if spellings and text not in spellings:
        cause = f"a host is never spelt '{text}'"
        site.reporter.error(site.location, "impossible-value", cause, f"Write '{spellings[-1]}'.")
