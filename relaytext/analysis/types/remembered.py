"""The type of an expression that is built or looked at piece by piece."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from relaytext.analysis.types import inference
from relaytext.ir import Expr, Type, Var, replacements, type_of
from relaytext.ir.order import post_order

#: The types that were inferred before, so that asking along a chain stays linear. The nodes stay untyped.
_inferred: WeakKeyDictionary[Expr, Type | None] = WeakKeyDictionary()


def inferred_type(root: Expr) -> Type | None:
    """The type that an expression has, or else what inference makes of it alone, without its module.

    >>> from relaytext import parse_expr
    >>> inferred_type(parse_expr("free_var %x: Tensor[(2), int8]; (%x + %x, 1).0"))
    Tensor[(2), int8]
    """
    if known := type_of(root):
        return known
    if _is_settled(root):
        return _inferred[root]
    order = post_order([root], lambda node: () if _is_settled(node) else node.children())
    # Only the part that is new is inferred. A variable stands in for each part that is not.
    stand_ins = {
        node: Var("settled", node.checked_type or _inferred[node]) for node in order if _is_settled(node)
    }
    copies = replacements([root], given=stand_ins, order=order)
    types = inference(copies.get(root, root)).types
    _inferred.update({node: types.get(copies.get(node, node)) for node in order if not node.is_atom})
    return types.get(copies.get(root, root))


def _is_settled(node: Expr) -> bool:
    return not node.is_atom and (node.checked_type is not None or node in _inferred)
