"""The expressions whose variables take their types from an operand: a let and a match."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from relaytext.ir.node import Expr, children_of, same_types
from relaytext.ir.order import post_order

if TYPE_CHECKING:
    from typing_extensions import Self


class BindsOperand(Expr):
    """A copy with another operand loses the types that its variables had from the old one."""

    def replace(self, **changes: Any) -> Self:
        return _without_stale_variables(self, Expr.replace(self, **changes))  # type: ignore[no-any-return]

    def with_children(self, children: Sequence[Expr]) -> Self:
        return _without_stale_variables(self, Expr.with_children(self, children))  # type: ignore[no-any-return]


def _inferred_variables(node: Expr) -> list[Expr]:
    return [var for var in node.binders() if var.checked_type and not var.type_annotation]


def _without_stale_variables(old: Expr, new: Expr) -> Any:
    bound_before, bound_now = old.operands()[:1], new.operands()[:1]
    if set(_inferred_variables(old)).isdisjoint(new.binders()) or same_types(bound_before, bound_now):
        return new
    # A variable cannot change, so an untyped one takes its place. Those further in may follow from it.
    order = post_order([new], children_of)
    copies = {var: var.remade(()) for node in order if node.binds for var in _inferred_variables(node)}
    for node in order:
        if not copies.keys().isdisjoint(node.children()):
            copies[node] = node.remade(tuple([copies.get(child, child) for child in node.children()]))
    return copies[new]
