"""Keeping the comments of the statements that a pass removes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from relaytext.ir import Expr, Graph, Let, Module, Var, remake
from relaytext.ir.graph import blocks_of
from relaytext.ir.order import post_order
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

    heirs = _heirs(before, after, done, lost)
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


def _heirs(before: Graph, after: Graph, done: Mapping[Expr, Expr], nodes: Iterable[Expr]) -> dict[Expr, Expr]:
    """The statement that stands for each of some old nodes: what became of it, or else of its first user."""
    statements = {node for node in after.order if not node.is_atom}
    by_place: dict[object, Expr] = {(n.source, n.at): n for n in after.order if n in statements and n.source}

    def successor(node: Expr) -> Expr | None:
        if (new := done.get(node, node)) in statements:
            return new
        if not node.is_atom and (node.source, node.at) in by_place:
            return by_place[node.source, node.at]
        if type(node) is Let and (new := done.get(node.value, node.value)) in statements:
            return new
        return None

    def stand_ins(node: Any) -> Sequence[Expr]:
        if successor(node):
            return ()
        return [*before.calls.get(node, ()), *before.users[node], *before.binders.get(node, ())]

    heirs: dict[Expr, Expr] = {}
    for node in post_order(nodes, stand_ins):
        if heir := successor(node) or next((heirs[each] for each in stand_ins(node) if each in heirs), None):
            heirs[node] = heir
    return heirs
