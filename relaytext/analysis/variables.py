"""Mistakes in the use of variables: where they are bound, and who may see them."""

from __future__ import annotations

from collections.abc import Iterator

from relaytext.analysis.problems import Problem, Severity, named, problem
from relaytext.ir import Expr, Function, Graph, Var


def scope_problems(graph: Graph, if_free: Severity) -> Iterator[Problem]:
    for var, binders in graph.binders.items():
        for node in binders[1:]:
            yield problem(node, f"{named(var)} is bound a second time")
        if len(binders) == 1 and var in graph.out_of_scope:
            yield problem(graph.out_of_scope[var], f"{named(var)} is used outside its scope")
    for var in graph.free:
        yield problem(var, f"{named(var)} is not bound by any function, let or pattern", if_free)


def captures_of_primitives(graph: Graph) -> Iterator[Problem]:
    """A ``Primitive`` function becomes a kernel, which sees nothing but its parameters."""
    primitives = {node for node in graph.order if type(node) is Function and node.attrs.get("Primitive")}
    if not primitives:
        return
    around = graph.enclosing(primitives)
    #: A variable that each node is computed from, if there is one.
    sources: dict[Expr, Expr] = {var: var for var in graph.bound}
    reported = set()
    for node in graph.order:
        primitive = node if node in primitives else around.get(node)
        for operand in node.operands():
            if (source := sources.get(operand)) is None:
                continue
            if not node.has_blocks:
                sources[node] = source
            if primitive and around.get(operand) is not primitive and primitive not in reported:
                reported.add(primitive)
                what = named(source) if type(operand) is Var else f"a value computed from {named(source)}"
                yield problem(node, f"a Primitive function can use only its parameters, not {what}")
