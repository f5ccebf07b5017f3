"""The one traversal. It works on any graph without cycles, and never recurses."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def post_order(roots: Iterable[T], children: Callable[[T], Sequence[T]], skip: Container[T] = ()) -> list[T]:
    """Each node once, after its children, left to right. Nodes in ``skip`` are not entered.

    >>> post_order([6], lambda n: [n - 2, n - 3] if n > 3 else [])
    [2, 1, 4, 3, 6]
    """
    order: list[T] = []
    seen: set[T] = set()
    parents: list[T] = []
    stack = [iter(roots)]
    while True:
        for node in stack[-1]:
            if node not in seen and node not in skip:
                seen.add(node)
                if below := children(node):
                    parents.append(node)
                    stack.append(iter(below))
                    break
                order.append(node)
        else:
            if not parents:
                return order
            stack.pop()
            order.append(parents.pop())
