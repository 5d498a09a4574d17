"""Which parts of an expression are computed from which others."""

from collections.abc import Callable, Iterator, Mapping

from episem_guard.expression.syntax import Node


class Flow:
    """Follows values from the nodes that `is_origin` picks, through `let` names and loops."""

    def __init__(self, is_origin: Callable[[Node], bool], lets: Mapping[str, Node]) -> None:
        self._is_origin = is_origin
        self._names: dict[str, bool] = {}
        for name, node in lets.items():
            self._names[name] = self.reaches(node)

    def reaches(self, node: Node, names: Mapping[str, bool] | None = None) -> bool:
        names = self._names if names is None else names
        if node.kind == "name" and node.name in names:
            return names[node.name]
        # A loop's variables hold only what its range and start do, and those are children too.
        inner = {**names, **dict.fromkeys(_bound(node), False)} if node.kind == "loop" else names
        return self._is_origin(node) or any(
            self.reaches(child, names if position < 2 else inner)
            for position, child in enumerate(node.children)
        )

    def consumers(
        self, node: Node, names: Mapping[str, bool] | None = None
    ) -> Iterator[tuple[Node, list[bool]]]:
        """Every node, with whether an origin reaches each of its children."""
        children = self._children(node, self._names if names is None else names)
        yield node, [self.reaches(child, scope) for child, scope in children]
        for child, scope in children:
            yield from self.consumers(child, scope)

    def _children(
        self, node: Node, names: Mapping[str, bool]
    ) -> list[tuple[Node, Mapping[str, bool]]]:
        if node.kind != "loop":
            return [(child, names) for child in node.children]
        source, start, *rest = node.children
        bound = dict.fromkeys(_bound(node), self.reaches(source, names))
        bound[node.value] = self.reaches(start, names)
        return [(source, names), (start, names), *((child, {**names, **bound}) for child in rest)]


def _bound(loop: Node) -> set[str]:
    return {loop.name, loop.second, loop.value}


def free_names(node: Node) -> set[str]:
    """The variables that an expression takes from outside."""
    if node.kind == "name":
        return {node.name}
    used = [free_names(child) for child in node.children]
    if node.kind == "loop":
        used[2:] = [names - _bound(node) for names in used[2:]]
    return set().union(*used)


def depth(node: Node, lets: Mapping[str, int]) -> int:
    """How deep evaluation goes, given the depths of the `let` names."""
    below = lets.get(node.name, 0) if node.kind == "name" else 0
    return 1 + max((depth(child, lets) for child in node.children), default=below)


def fields_read(node: Node, variable: str) -> set[str] | None:
    """The fields read from a variable by name, or None if it is also used as a whole."""
    if node.kind == "name":
        return None if node.name == variable else set()
    children = node.children
    if children and children[0] == Node("name", variable):
        if node.kind in ("select", "has"):
            return {node.name}
        if node.name in ("_[_]", "_[?_]", "_?._") and children[1].kind == "constant":
            return {str(children[1].value)}
    if node.kind == "loop" and variable in _bound(node):
        children = children[:2]
    fields: set[str] = set()
    for child in children:
        found = fields_read(child, variable)
        if found is None:
            return None
        fields |= found
    return fields
