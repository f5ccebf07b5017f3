"""Sizes such as ``n + 2``, as the nodes of TIR that TVM writes for them."""

from __future__ import annotations

from relaytext.ir.nodegraph import NodeGraph
from relaytext.ir.opaque import Opaque
from relaytext.ir.types import AnyDim, Dim

#: Whatever reads a size takes time in proportion to its length, so a longer formula becomes ``?``.
_MAX_NODES = 64
_OPERATIONS = {"tir.Add": "+", "tir.Sub": "-", "tir.Mul": "*", "tir.FloorDiv": "//", "tir.FloorMod": "%"}


def formula(kind: str, a: Dim, b: Dim) -> Dim:
    """``a`` and ``b`` joined by an operation, or ``?`` unless both consist of numbers and named sizes."""
    nodes = [size for size in (a, b) if not isinstance(size, int)]
    named = [size for size in nodes if isinstance(size, Opaque) and _is_plain(size)]
    # A named size is one node of one text's metadata, so a formula has to lie in the same graph.
    if len(named) < len(nodes) or named[0].graph is not named[-1].graph:
        return AnyDim()
    graph = named[0].graph
    dtypes = {graph.nodes[size.index]["attrs"].get("dtype", "int32") for size in named}
    if len(dtypes) > 1 or ("int32" in dtypes and any(isinstance(n, int) and abs(n) >= 2**31 for n in (a, b))):
        return AnyDim()
    (dtype,) = dtypes
    left, right = (_index(graph, size, dtype) for size in (a, b))
    return Opaque(graph, graph.add(kind, {"a": left, "b": right}, dtype=dtype, span="0"))


def without_number(size: Dim, kind: str) -> tuple[Dim, int] | None:
    """The operands of a formula of this kind whose second operand is a number."""
    if not (isinstance(size, Opaque) and size.type_key == kind and _is_plain(size)):
        return None
    graph, links = size.graph, size.graph.links[size.index]
    left, right = graph.nodes[links["a"]], graph.nodes[links["b"]]
    digits = right["attrs"].get("value", "") if right["type_key"] == "IntImm" else ""
    if left["type_key"] == "IntImm" or not (digits.isascii() and digits.removeprefix("-").isdigit()):
        return None
    return (Opaque(graph, links["a"]), int(digits)) if len(digits) < 20 else None


def spelled(size: Opaque) -> str:
    """A size for a message, such as ``(n + 2)``."""
    graph, links = size.graph, size.graph.links[size.index]
    if not _is_plain(size):
        return "?"
    if size.type_key in _OPERATIONS:
        left, right = (spelled(Opaque(graph, links[side])) for side in "ab")
        return f"({left} {_OPERATIONS[size.type_key]} {right})"
    name: str = graph.nodes[links["name"]].get("repr_str", "?") if "name" in links else ""
    return name or graph.nodes[size.index]["attrs"].get("value", "?")


def _index(graph: NodeGraph, size: Dim, dtype: str) -> int:
    if isinstance(size, int):
        return graph.add("IntImm", {}, dtype=dtype, span="0", value=str(int(size)))
    return size.index  # type: ignore[union-attr]


def _is_plain(size: Opaque) -> bool:
    graph, indexes = size.graph, [size.index]
    for index in indexes:
        node, links = graph.nodes[index], graph.links[index]
        if node["type_key"] in _OPERATIONS and "a" in links and "b" in links and len(indexes) < _MAX_NODES:
            indexes += links["a"], links["b"]
        elif node["type_key"] not in ("IntImm", "tir.Var", "tir.SizeVar") or "attrs" not in node:
            return False
    return True
