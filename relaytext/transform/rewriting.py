"""Rewriting a program by a rule of the user's."""

from __future__ import annotations

from collections.abc import Callable
from typing import overload

from relaytext import ir
from relaytext.ir import Expr, Module


@overload
def rebuild(node: Module, rule: Callable[[Expr, Expr], Expr]) -> Module: ...
@overload
def rebuild(node: Expr, rule: Callable[[Expr, Expr], Expr]) -> Expr: ...
def rebuild(node: Module | Expr, rule: Callable[[Expr, Expr], Expr]) -> Module | Expr:
    """Like ``rewrite``, but calls ``rule(old, new)``, so that facts about the input can be looked up."""
    rebuilt = ir.rebuild(node, rule)
    # The constructor keeps apart the absent entries that the rule may have brought in from another text.
    return rebuilt.replace() if isinstance(rebuilt, Module) and rebuilt is not node else rebuilt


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
    return rebuild(node, lambda _, new: rule(new))
