"""Drops the type of a call of a global when the module has got another function under that name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from relaytext.ir.attrs import leaves_of
from relaytext.ir.declare import settle
from relaytext.ir.dtypes import IntImm
from relaytext.ir.expr import Call, Function
from relaytext.ir.graph import Graph
from relaytext.ir.node import Expr, GlobalVar, type_of
from relaytext.ir.order import post_order
from relaytext.ir.rebuilding import replacements
from relaytext.ir.types import Type


def _claims_of(function: Expr) -> Mapping[str, list[Type]]:
    """For each global that a function names, the types that it records for calls of it."""
    if not isinstance(function, Function):
        return {}
    if (claims := function._claims) is None:
        claims = {}
        for node in Graph(function).order:
            if type(node) is GlobalVar:
                claims.setdefault(node.name_hint, [])
            elif type(node) is Call and type(node.op) is GlobalVar and node.checked_type:
                claims[node.op.name_hint].append(node.checked_type)
        settle(function, "_claims", claims)
    return claims


def _is_contradicted(claimed: Type, caller: Expr, callee: Expr | None) -> bool:
    if not isinstance(callee, Function):
        return False
    result = callee.ret_type or type_of(callee.body)
    if result is None:
        return callee.source is not caller.source
    if result is claimed or result.free_names:
        return False
    ours, theirs = list(leaves_of(claimed)), list(leaves_of(result))
    # A size that is not a number, such as ?, can stand for any.
    exact = [(a, b) for a, b in zip(ours, theirs, strict=False) if {type(a), type(b)} <= {int, IntImm, str}]
    return len(ours) != len(theirs) or any(a != b for a, b in exact)


def contradicted(functions: Mapping[str, Expr]) -> set[str]:
    """The functions that do not return what a call of them records."""
    return {
        name
        for caller in (functions.values() if len(functions) > 1 else ())
        for name, types in _claims_of(caller).items()
        if any(_is_contradicted(claimed, caller, functions.get(name)) for claimed in types)
    }


def without_stale_calls(functions: Mapping[str, Any], changed: set[str]) -> dict[str, Any]:
    """The functions, without the types that follow from those of the ``changed`` ones."""
    functions = dict(functions)
    callers: dict[str, list[str]] = {}
    for name, function in functions.items() if changed else ():
        for callee in _claims_of(function):
            callers.setdefault(callee, []).append(name)
    # A caller that does not state its result changes in turn.
    changed = set(
        post_order(changed, lambda name: [c for c in callers.get(name, ()) if not functions[c].ret_type])
    )
    stale = {name for callee in changed for name in callers.get(callee, ()) if name != callee}
    if not stale:
        return functions
    graphs = [Graph(functions[name]) for name in stale]
    nodes = {node for graph in graphs for node in graph.order}
    uses = [node for node in nodes if type(node) is GlobalVar and node.name_hint in changed]
    inferred = [
        var for graph in graphs for var in graph.bound if var.checked_type and not var.type_annotation
    ]
    # Functions that share a node are rebuilt together. Two copies of it would bind the same variables.
    inner = {node for node in nodes if not node.is_atom}
    roots = [function for function in functions.values() if not inner.isdisjoint(Graph(function).order)]
    done = replacements(roots, given={node: node.remade(()) for node in (*uses, *inferred)})
    return {name: done.get(function, function) for name, function in functions.items()}
