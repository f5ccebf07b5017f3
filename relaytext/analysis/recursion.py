"""Which functions lead back to themselves."""

from __future__ import annotations

from relaytext.ir import Expr, Function, Graph
from relaytext.ir.order import post_order


def recursive_functions(graph: Graph) -> set[Expr]:
    """The functions that hold or name themselves, at whatever remove and whether or not as a callee.

    >>> from relaytext import parse
    >>> mod = parse("def @even() { @odd() } def @odd() { @even() } def @main() { @even() }")
    >>> recursive = recursive_functions(Graph(mod))
    >>> [name for name, function in mod.functions.items() if function in recursive]
    ['even', 'odd']
    """
    leads_to: dict[Expr, tuple[Expr, ...]] = {}
    comes_from: dict[Expr, list[Expr]] = {node: [] for node in graph.order}
    for node in graph.order:
        function = graph.function_of(node) if node.is_atom else None
        leads_to[node] = (function,) if function else node.operands()
        for each in leads_to[node]:
            comes_from[each].append(node)

    # Kosaraju's search: against the edges, from the node that is finished last, one reaches only its circle.
    seen: set[Expr] = set()
    found: set[Expr] = set()
    for node in reversed(post_order(graph.order, leads_to.__getitem__)):
        circle = [] if node in seen else post_order([node], comes_from.__getitem__, seen)
        seen.update(circle)
        if len(circle) > 1:
            found.update(each for each in circle if type(each) is Function)
    return found
