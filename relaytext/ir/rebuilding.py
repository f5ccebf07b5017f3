"""The one loop that rebuilds a program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

from relaytext.errors import RelayTypeError
from relaytext.ir.declare import Node
from relaytext.ir.graph import roots_of
from relaytext.ir.node import Expr, children_of, same_types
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
    keeps_types: bool = False,
) -> dict[Expr, Expr]:
    """What becomes of each node that changes, from the bottom up.

    ``rule(old, new)`` gets each node as it was, and with its children replaced. Such a node keeps its type
    only if the children have kept theirs, which a pass can promise with ``keeps_types``.

    The nodes in ``given`` are not entered, and become what it says. Those in ``redirects`` become what
    becomes of the node that it names. ``order`` saves a walk, if the caller has the nodes, children first.
    """

    def below(node: Expr) -> Sequence[Expr]:
        return (redirects[node],) if node in redirects else node.children()

    done: dict[Expr, Expr] = dict(given)
    latest = done.get
    #: The nodes that are not known to have kept their types.
    retyped = {old for old, new in given.items() if not keeps_types and not same_types((old,), (new,))}
    for old in post_order(roots, below if redirects else children_of, given) if order is None else order:
        if old in done:
            continue
        new, copy = old, None
        if redirects and old in redirects:
            new = latest(redirects[old], redirects[old])
        else:
            if not old.is_atom and (after := tuple(map(latest, before := old.children(), before))) != before:
                if not retyped or retyped.isdisjoint(before):
                    new = copy = old.remade(after, old.checked_type)
                else:
                    new = old.remade(after)
            if rule and not isinstance(new := rule(old, new), Expr):
                raise RelayTypeError(f"the rule must return an expression, but gave {new!r} for {old!r}")
        if new is not old:
            done[old] = new
            if new is not copy and not keeps_types and not same_types((old,), (new,)):
                retyped.add(old)
    return done


def remake(node: N, rule: Rule | None = None, **options: Any) -> N:
    """A module or an expression after ``replacements``. What nothing touched comes back as the same object.

    >>> from relaytext import Call, Op, Var
    >>> x, y = Var("x"), Var("y")
    >>> remake(Call(Op("exp"), [x]), given={x: y}).args
    (%y,)
    """
    before = roots_of(node)
    done = replacements(before, rule, **options)
    after: list[Any] = [done.get(root, root) for root in before]
    if isinstance(node, Expr):
        return after[0]  # type: ignore[no-any-return]
    return node if after == before else node.remade(tuple(after))
