"""Drops the type of a call of a global when the module has got another function under that name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from relaytext.ir.agreement import may_be_equal, one_is_more_generic, types_agree
from relaytext.ir.declare import settle
from relaytext.ir.expr import Call, Function
from relaytext.ir.graph import Graph
from relaytext.ir.node import Expr, GlobalVar, type_of
from relaytext.ir.order import post_order
from relaytext.ir.rebuilding import replacements
from relaytext.ir.types import AnyDim, Dim, FuncType, OpaqueType, Type, TypeVar


def _typed_uses(function: Expr) -> Mapping[str, list[Expr]]:
    """For each global that a function names, the uses and the calls of it that have a type."""
    if not isinstance(function, Function):
        return {}
    uses: Any = function._claims
    if uses is None:
        uses = {}
        for node in Graph(function).order:
            named = node.op if type(node) is Call else node
            if type(named) is GlobalVar:
                uses.setdefault(named.name_hint, [])
                if node.checked_type:
                    uses[named.name_hint].append(node)
        settle(function, "_claims", uses)
    return uses  # type: ignore[no-any-return]


def _is_contradicted(use: Expr, caller: Expr, callee: Expr | None) -> bool:
    """Whether the type of a global, or of a call of it, is not what its function gives."""
    if not isinstance(callee, Function) or (claimed := use.checked_type) is None:
        return False
    result = callee.ret_type or type_of(callee.body)
    if result is None:
        return callee.source is not caller.source
    if result is claimed:
        return False
    stands_for: dict[str, Type] = {}

    def is_open(declared: Type, found: Type) -> bool:
        if isinstance(declared, TypeVar):
            return types_agree(stands_for.setdefault(declared.name_hint, found), found)
        is_unread = isinstance(declared, OpaqueType) or isinstance(found, OpaqueType)
        return is_unread or one_is_more_generic(declared, found)

    def params_take(args: Iterable[Type | None]) -> bool:
        pairs = zip(map(type_of, callee.params), args, strict=False)
        return all(types_agree(param, arg, excused=is_open) for param, arg in pairs if param and arg)

    if isinstance(use, Call):
        if callee.type_params:
            params_take(map(type_of, use.args))  # which tells what the type parameters stand for
        return not types_agree(result, claimed, _is_promised, is_open)
    if not isinstance(claimed, FuncType):
        return not isinstance(claimed, OpaqueType)
    if len(claimed.arg_types) != len(callee.params) or not params_take(claimed.arg_types):
        return True
    return not types_agree(result, claimed.ret_type, _is_promised, is_open)


def _is_promised(returned: Dim, claimed: Dim) -> bool:
    """A caller may know less of a size than its callee does, but not more."""
    return may_be_equal(returned, claimed) and not (isinstance(returned, AnyDim) and isinstance(claimed, int))


def contradicted(functions: Mapping[str, Expr]) -> set[str]:
    """The functions that do not have the type that a use of them records."""
    if len(functions) == 1:
        return set()
    return {
        name
        for caller in functions.values()
        for name, uses in _typed_uses(caller).items()
        if any(_is_contradicted(use, caller, functions.get(name)) for use in uses)
    }


def without_stale_calls(functions: Mapping[str, Any], changed: set[str]) -> dict[str, Any]:
    """The functions, without the types that follow from those of the ``changed`` ones."""
    functions = dict(functions)
    if not changed:
        return functions
    callers: dict[str, list[str]] = {}
    for name, function in functions.items():
        for callee in _typed_uses(function):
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
