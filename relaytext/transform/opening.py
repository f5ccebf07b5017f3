"""Moving lets outwards, so that the calls of a closure see what it captures."""

from __future__ import annotations

from collections.abc import Container
from typing import TypeVar

from relaytext.analysis.effects import Effects
from relaytext.ir import Call, Expr, Graph, Let, Module, replacements
from relaytext.transform.rewriting import outcome

N = TypeVar("N", bound=Module | Expr)


def with_lets_opened(node: N, functions: Container[Expr]) -> N:
    """Put the lets that end in one of some functions around the call or the let that uses them.

    >>> import relaytext as rt
    >>> call = rt.parse_expr("(let %k = 2; fn (%v) { %v * %k })(3)")
    >>> print(rt.print(with_lets_opened(call, {call.op.body})))
    let %k = 2;
    %0 = fn (%v) {
      multiply(%v, %k)
    };
    %0(3)
    """
    graph = Graph(node)
    effects = Effects(graph)
    lets = [let for let in graph.lets.values() if len(graph.users[let]) == 1]
    movable = {let for let in lets if graph.function_of(let) in functions}
    moved: set[Expr] = set()
    redirects: dict[Expr, Expr] = {}
    for user in reversed(graph.order):
        opened: Expr
        if type(user) is Let and user.value in movable and user not in moved:
            bindings, value = _flattened(user.value, movable)
            opened = user.remade((user.var, value, user.body), user.checked_type)
        elif type(user) is Call and user.op in movable:
            if user.op in effects and any(arg in effects for arg in user.args):
                continue  # the arguments run first
            bindings, callee = _flattened(user.op, movable)
            opened = user.remade((callee, *user.args), user.checked_type)
        else:
            continue
        for let, value in reversed(bindings):
            opened = let.remade((let.var, value, opened), user.checked_type)
            moved.add(let)
        redirects[user] = opened
    return outcome(node, graph, replacements(graph.roots, redirects=redirects, keeps_types=True))


def _flattened(node: Expr, movable: Container[Expr]) -> tuple[list[tuple[Let, Expr]], Expr]:
    """Some nested lets as one chain: each with its value, in the order in which they run, and the result."""
    bindings: list[tuple[Let, Expr]] = []
    waiting: list[Let] = []
    while True:
        if isinstance(node, Let) and node in movable:
            waiting.append(node)
            node = node.value
        elif waiting:
            let = waiting.pop()
            bindings.append((let, node))
            node = let.body
        else:
            return bindings, node
