"""Walking and rewriting programs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import overload

from relaytext.errors import RelayTypeError
from relaytext.ir.module import Module
from relaytext.ir.node import Expr, children_of
from relaytext.ir.order import post_order


def roots_of(node: Module | Expr) -> list[Expr]:
    if not isinstance(node, (Module, Expr)):
        raise RelayTypeError(f"expected a module or an expression, not {type(node).__name__}")
    return list(node.functions.values()) if isinstance(node, Module) else [node]


def walk(node: Module | Expr) -> Iterator[Expr]:
    """Each distinct expression once, after its children. Binders count; attribute values do not."""
    return iter(post_order(roots_of(node), children_of))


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
    done: dict[Expr, Expr] = {}
    for old in walk(node):
        before = old.children()
        after = tuple([done[child] for child in before])
        new = done[old] = rule(old if after == before else old.with_children(after))
        if not isinstance(new, Expr):
            raise RelayTypeError(f"the rule must return an expression, but gave {new!r} for {old!r}")
    if isinstance(node, Expr):
        return done[node]
    functions = {name: done[function] for name, function in node.functions.items()}
    return node if functions == node.functions else node.replace(functions=functions)
