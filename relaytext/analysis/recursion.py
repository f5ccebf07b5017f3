"""Which functions lead to which."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from relaytext.ir import Expr, Function, GlobalVar, Graph, Var
from relaytext.ir.order import post_order


class CallGraph:
    """Each function leads to those that it holds or names, whether it calls them or hands them on.

    >>> from relaytext import parse
    >>> mod = parse("def @even() { @odd() } def @odd() { @even() } def @main() { @even() }")
    >>> recursive = CallGraph(Graph(mod)).recursive
    >>> [name for name, function in mod.functions.items() if function in recursive]
    ['even', 'odd']
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._named: dict[Expr, list[Expr]] = {node: [] for node in graph.order if type(node) is Function}
        for node in graph.order:
            if (
                type(node) in (Function, GlobalVar, Var)
                and (function := graph.function_of(node)) in self._named
            ):
                for user in graph.users[node]:
                    if owner := self._owner(user):
                        self._named[owner].append(function)

    def _owner(self, node: Expr) -> Expr | None:
        """The function whose calls compute a node's operands."""
        return node if type(node) is Function else self._graph.owners.get(node)

    @cached_property
    def _callees_first(self) -> list[Expr]:
        return post_order(self._named, self._named.__getitem__)

    @cached_property
    def recursive(self) -> set[Expr]:
        """The functions that lead back to themselves. This is Kosaraju's search for strong components."""
        naming: dict[Expr, list[Expr]] = {function: [] for function in self._named}
        for function, named in self._named.items():
            for each in named:
                naming[each].append(function)
        seen: set[Expr] = set()
        found: set[Expr] = set()
        for function in reversed(self._callees_first):
            component = post_order([function], naming.__getitem__, seen)
            seen.update(component)
            if len(component) > 1 or (component and function in naming[function]):
                found.update(component)
        return found

    def nodes_copied(self, targets: Mapping[Expr, Expr]) -> int:
        """How many nodes it takes to replace some calls by their functions, none of which is recursive."""
        owners = self._graph.owners
        own = Counter(owners.values())
        copied: dict[Expr | None, list[Expr]] = {}
        for call, function in targets.items():
            copied.setdefault(owners.get(call), []).append(function)
        inlined = set(targets.values())
        held: dict[Expr | None, list[Expr]] = {}
        for function in self._named:
            if function not in inlined or function is self._graph.functions.get("main"):
                held.setdefault(owners.get(function), []).append(function)
        # None stands for what lies outside all functions.
        gains: dict[Expr | None, int] = {}
        outermost: list[Expr | None] = [None]
        for each in post_order(outermost, lambda f: [*copied.get(f, ()), *held.get(f, ())]):
            gains[each] = sum(own[f] + gains.get(f, 0) for f in copied.get(each, ()))
            gains[each] += sum(gains.get(f, 0) for f in held.get(each, ()))
        return gains[None]
