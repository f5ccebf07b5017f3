"""Keeping the comments of the statements that a pass removes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeVar

from relaytext.ir import Expr, Function, Graph, Let, Module, Var, remake
from relaytext.ir.graph import blocks_of
from relaytext.ir.spelling import PLAIN, Comments

N = TypeVar("N", bound=Module | Expr)


def with_comments(before: Graph, result: N, done: Mapping[Expr, Expr]) -> N:
    """The result of a pass, in which each comment that it lost is on the nearest statement that is left.

    ``done`` tells what became of the nodes of ``before``. One that it leaves out is found by its place in the
    text. A function that is gone and was never called takes its comments with it.
    """
    spelled = [node for node in before.order if node.spelling is not PLAIN]
    commented = [node for node in spelled if node.spelling.comments or node.spelling.as_result]
    if not commented:
        return result
    after = Graph(result)
    shown = _shown(after)
    lost = {node: groups for node in commented if (groups := _lost_by(node, shown))}
    if not lost:
        return result

    heirs = _heirs(before, after, done)
    gained: dict[Expr, list[tuple[int, Comments]]] = {}
    for node, groups in lost.items():
        if heir := heirs.get(node):
            gained.setdefault(heir, []).extend((node.at, group) for group in groups)

    def rule(old: Expr, new: Expr) -> Expr:
        if old not in gained:
            return new
        own = [(old.at, group) for group in old.spelling.comments]
        in_text_order = sorted([*gained[old], *own], key=lambda pair: pair[0])
        comments = tuple([group for _, group in in_text_order])
        return new.replace(spelling=new.spelling._replace(comments=comments))

    return remake(result, rule, order=after.order, keeps_types=True)


def _lost_by(node: Expr, shown: set[int]) -> list[Comments]:
    groups = (*node.spelling.comments, *node.spelling.as_result)
    return [group for group in groups if any(group) and id(group) not in shown]


def _shown(graph: Graph) -> set[int]:
    """The identities of the groups of comments that a print of the program has."""
    results = Counter(block for node in graph.order if node.has_blocks for block in blocks_of(node))
    results.update(graph.roots)
    shown: set[int] = set()
    for node in graph.order:
        if not node.is_atom or type(node) is Var:
            shown.update(map(id, node.spelling.comments))
        if node.is_atom:
            shown.update(map(id, node.spelling.as_result[: results[node]]))
    return shown


def _heirs(before: Graph, after: Graph, done: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
    """The statement that stands for each old node: what became of it, or else of its first user."""
    statements = {node for node in after.order if not node.is_atom}
    by_place: dict[object, Expr] = {(n.source, n.at): n for n in after.order if n in statements and n.source}
    heirs: dict[Expr, Expr] = {}

    def find(node: Expr, others: Sequence[Expr]) -> None:
        if (new := done.get(node, node)) in statements:
            heirs[node] = new
        elif not node.is_atom and (node.source, node.at) in by_place:
            heirs[node] = by_place[node.source, node.at]
        elif heir := next((heirs[other] for other in others if other in heirs), None):
            heirs[node] = heir

    # A global function can come before its callers or after them, so this may take several rounds.
    known = -1
    while len(heirs) > known:
        known = len(heirs)
        for node in [node for node in reversed(before.order) if node not in heirs]:
            find(node, _stand_ins(before, node))
    return heirs


def _stand_ins(graph: Graph, node: Expr) -> Sequence[Expr]:
    if type(node) is Function:
        return [*graph.calls.get(node, ()), *graph.users[node]]
    if type(node) is Let:
        return [node.body, *graph.users[node]]
    return [*graph.users[node], *graph.binders.get(node, ())]  # type: ignore[call-overload]
