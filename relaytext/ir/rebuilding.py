"""The one loop that rebuilds a program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

from relaytext.errors import RelayTypeError
from relaytext.ir.attrs import NO_ATTRS
from relaytext.ir.declare import Node
from relaytext.ir.expr import Call, unannotated
from relaytext.ir.graph import roots_of
from relaytext.ir.node import Constant, Expr, children_of, same_types
from relaytext.ir.order import post_order

N = TypeVar("N", bound=Node)
Rule = Callable[[Expr, Expr], Expr]
_NONE: Mapping[Any, Any] = MappingProxyType({})
#: The attributes in which TVM repeats an argument, by its position. Its type rules read these.
REPEATED_ARGUMENTS: Mapping[str | None, Mapping[int, str]] = {
    "arange": {0: "start", 1: "stop", 2: "step"},
    "memory.alloc_tensor": {2: "const_shape"},
}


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

    if order is None:
        order = post_order(roots, below if redirects else children_of, given)
    done: dict[Expr, Expr] = dict(given)
    latest = done.get
    #: The nodes that are not known to have kept their types.
    retyped = {old for old, new in given.items() if not keeps_types and not same_types((old,), (new,))}
    for old in order:
        if old in done:
            continue
        new = old
        #: A form of the node that is known to have its type.
        alike = old
        if redirects and old in redirects:
            new = latest(redirects[old], redirects[old])
        else:
            before = () if old.is_atom else old.children()
            if before and (after := tuple(map(latest, before, before))) != before:
                if not retyped or retyped.isdisjoint(before):
                    new = alike = old.remade(after, old.checked_type)
                else:
                    new = old.remade(after)
                if type(old) is Call and old.attrs is not NO_ATTRS and type(new) is Call:
                    new = with_repeated_arguments(old, new)
            if rule and not isinstance(new := rule(old, new), Expr):
                raise RelayTypeError(f"the rule must return an expression, but gave {new!r} for {old!r}")
        if new is not old:
            done[old] = new
            if new is not alike and not keeps_types and not same_types((old,), (new,)):
                retyped.add(old)
    return done


def with_repeated_arguments(old: Call, new: Call) -> Call:
    """A changed call whose attributes follow the constant arguments that they repeat. It loses its type."""
    if old.op_name not in REPEATED_ARGUMENTS or new.op != old.op or len(new.args) != len(old.args):
        return new
    changes = {}
    for position, key in REPEATED_ARGUMENTS[old.op_name].items():
        value = old.attrs.get(key)
        if position < len(old.args) and value is not None and new.attrs.get(key) is value:
            was, now = unannotated(old.args[position]), unannotated(new.args[position])
            if type(was) is Constant and not (type(now) is Constant and now.data == was.data):
                changes[key] = now
    return new.replace(attrs=new.attrs | changes, checked_type=None) if changes else new


def copies_of(order: Iterable[Expr], given: Mapping[Any, Expr] = _NONE, **options: Any) -> dict[Expr, Expr]:
    """A copy of each of some nodes, children first, in which every variable that they bind is a new one.

    What they use and ``order`` leaves out stays shared. ``given`` must keep the types.

    >>> from relaytext import parse_expr, walk
    >>> old = parse_expr("fn (%x) { abs(%x) }")
    >>> new = copies_of(walk(old))[old]
    >>> new.params[0] is new.body.args[0], new.params[0] is old.params[0]
    (True, False)
    """

    def copied(old: Expr, new: Expr) -> Expr:
        return old.remade(old.children(), old.checked_type) if new is old and not old.is_atom else new

    order = list(order)
    bound = [var for node in order if node.binds and node not in given for var in node.binders()]
    fresh: dict[Expr, Expr] = {var: var.remade((), var.checked_type) for var in bound}
    return replacements((), copied, given={**fresh, **given}, order=order, keeps_types=True, **options)


def remake(node: N, rule: Rule | None = None, **options: Any) -> N:
    """A module or an expression after ``replacements``. What nothing touched comes back as the same object.

    >>> from relaytext import Call, Op, Var
    >>> x, y = Var("x"), Var("y")
    >>> remake(Call(Op("exp"), [x]), given={x: y}).args
    (%y,)
    """
    return replaced(node, replacements(roots_of(node), rule, **options))


def replaced(node: N, done: Mapping[Expr, Expr]) -> N:
    """A module or an expression with what ``replacements`` has made of its roots."""
    before = roots_of(node)
    after: list[Any] = [done.get(root, root) for root in before]
    if isinstance(node, Expr):
        return after[0]  # type: ignore[no-any-return]
    return node if after == before else node.remade(tuple(after))
