"""Which variables an expression binds, and which it leaves free."""

from __future__ import annotations

from relaytext.ir.expr import binders
from relaytext.ir.node import Expr, Var, children_of
from relaytext.ir.order import post_order


def _variables(expr: Expr, bound: bool) -> list[Var]:
    nodes = post_order([expr], children_of)
    inside = {var for node in nodes for var in binders(node)}
    return [node for node in nodes if isinstance(node, Var) and (node in inside) == bound]


def free_vars(expr: Expr) -> list[Var]:
    """The variables that are bound nowhere in ``expr``, in order of first use, callee before arguments."""
    return _variables(expr, bound=False)


def bound_vars(expr: Expr) -> list[Var]:
    """The parameters, let variables and pattern variables of ``expr``, in order of appearance."""
    return _variables(expr, bound=True)
