"""Rewriting a program by a rule. A typed program stays typed."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, TypeVar, overload

from relaytext import ir
from relaytext.errors import RelayTypeError
from relaytext.ir import Expr, Module
from relaytext.ir.rebuilding import Rule

N = TypeVar("N", bound=Module | Expr)


def rebuilt(node: N, graph: ir.Graph, rule: Rule, fixed: Collection[Expr] = ()) -> N:
    """``rebuild``, for a caller that has the graph of the node already. ``fixed`` nodes are not copied."""
    result: Any
    if any(each.checked_type for each in graph.order):
        from relaytext.analysis.types.keeping import TypeKeeper

        keeper = TypeKeeper(node, rule, fixed)
        result = keeper.finished(ir.remake(node, keeper.step, order=graph.order))
    else:
        result = ir.remake(node, rule, order=graph.order)
    if isinstance(result, Module) and result is not node:
        result = result.replace()  # which keeps apart the absent entries that came in from another text
    return result  # type: ignore[no-any-return]


@overload
def rebuild(node: Module, rule: Callable[[Expr, Expr], Expr]) -> Module: ...
@overload
def rebuild(node: Expr, rule: Callable[[Expr, Expr], Expr]) -> Expr: ...
def rebuild(node: Module | Expr, rule: Callable[[Expr, Expr], Expr]) -> Module | Expr:
    """Like ``rewrite``, but calls ``rule(old, new)``, so that facts about the input can be looked up."""
    return rebuilt(node, ir.Graph(node), _function(rule))


@overload
def rewrite(node: Module, rule: Callable[[Expr], Expr]) -> Module: ...
@overload
def rewrite(node: Expr, rule: Callable[[Expr], Expr]) -> Expr: ...
def rewrite(node: Module | Expr, rule: Callable[[Expr], Expr]) -> Module | Expr:
    """Replace each expression, bottom-up, by what ``rule`` makes of it.

    The rule sees a shared node once, with its children already replaced, and returns the node to keep it.
    What nothing touched comes back as the same object.

    >>> from relaytext import Call, Op, Var
    >>> x, y = Var("x"), Var("y")
    >>> rewrite(Call(Op("exp"), [x]), lambda node: y if node is x else node).args
    (%y,)
    """
    _function(rule)
    return rebuild(node, lambda _, new: rule(new))


def _function(rule: Any) -> Any:
    if not callable(rule):
        raise RelayTypeError(f"a rule is a function, not {type(rule).__name__}")
    return rule
