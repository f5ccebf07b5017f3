"""The one loop that rebuilds a program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

from relaytext.errors import RelayTypeError
from relaytext.ir.declare import Node
from relaytext.ir.graph import roots_of
from relaytext.ir.node import Expr, children_of, same_types, type_of
from relaytext.ir.order import post_order

N = TypeVar("N", bound=Node)
Rule = Callable[[Expr, Expr], Expr]
_NONE: Mapping[Any, Any] = MappingProxyType({})


def replacements(
    roots: Iterable[Expr],
    rule: Rule | None = None,
    *,
    given: Mapping[Any, Expr] = _NONE,
    redirects: Mapping[Expr, Expr] = _NONE,
    order: Iterable[Expr] | None = None,
) -> dict[Expr, Expr]:
    """What becomes of each node that changes, from the bottom up.

    ``rule(old, new)`` gets each node as it was, and with its children replaced. Such a node keeps its type
    only if the children have kept theirs. The nodes in ``given`` are not entered, and become what it says.
    Those in ``redirects`` become what becomes of the node that it names. ``order`` saves a walk where the
    caller has the nodes to visit, children first.
    """

    def below(node: Expr) -> Sequence[Expr]:
        return (redirects[node],) if node in redirects else node.children()

    done: dict[Expr, Expr] = dict(given)
    latest = done.get
    #: The nodes that are not known to have kept their types.
    retyped = {old for old, new in given.items() if not same_types((old,), (new,))}
    for old in post_order(roots, below if redirects else children_of, given) if order is None else order:
        if old in done:
            continue
        new = old
        if redirects and old in redirects:
            new = latest(redirects[old], redirects[old])
        else:
            if not old.is_atom and (after := tuple(map(latest, before := old.children(), before))) != before:
                is_kept = not retyped or retyped.isdisjoint(before)
                new = old.remade(after, old.checked_type if is_kept else None)
            if rule and not isinstance(new := rule(old, new), Expr):
                raise RelayTypeError(f"the rule must return an expression, but gave {new!r} for {old!r}")
        if new is not old:
            done[old] = new
            was = old.checked_type or (type_of(old) if old.is_atom else None)
            if was is None or (was is not new.checked_type and was != type_of(new)):
                retyped.add(old)
    return done


def rebuild(node: N, rule: Rule | None = None, **options: Any) -> N:
    """A module or an expression after ``replacements``. What nothing touched comes back as the same object.

    >>> from relaytext import Call, Op, Var
    >>> x, y = Var("x"), Var("y")
    >>> rebuild(Call(Op("exp"), [x]), given={x: y}).args
    (%y,)
    """
    before = roots_of(node)
    done = replacements(before, rule, **options)
    after: list[Any] = [done.get(root, root) for root in before]
    if isinstance(node, Expr):
        return after[0]  # type: ignore[no-any-return]
    return node if after == before else node.remade(tuple(after))
