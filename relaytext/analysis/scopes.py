"""Variables that are bound twice, or used where they are not bound."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from relaytext.analysis.devices.annotations import unannotated
from relaytext.analysis.problems import Problem, Severity, named, problem
from relaytext.ir import Expr, Function, Let, Match, Var
from relaytext.ir.expr import binders


class _Scope:
    """A node of the tree of scopes. A chain of lets makes it deep, so ``jump`` skips ahead of ``parent``."""

    __slots__ = ("parent", "jump", "depth")

    def __init__(self, parent: _Scope | None = None) -> None:
        self.parent: _Scope = parent or self
        self.jump: _Scope = parent or self
        self.depth: int = parent.depth + 1 if parent else 0
        # Jumps of skew-binary lengths reach any ancestor in a logarithmic number of steps.
        if parent and parent.depth - parent.jump.depth == parent.jump.depth - parent.jump.jump.depth:
            self.jump = parent.jump.jump

    def at_depth(self, depth: int) -> _Scope:
        scope = self
        while scope.depth > depth:
            scope = scope.jump if scope.jump.depth >= depth else scope.parent
        return scope

    def shared_with(self, other: _Scope) -> _Scope:
        a, b = self.at_depth(other.depth), other.at_depth(self.depth)
        while a is not b:
            a, b = (a.parent, b.parent) if a.jump is b.jump else (a.jump, b.jump)
        return a


def scope_problems(roots: Sequence[Expr], order: Sequence[Expr], if_free: Severity) -> Iterator[Problem]:
    """``order`` has the nodes under ``roots``, children first. A shared node sees what all its users see."""
    bound: set[Var] = set()
    reported: set[Var] = set()
    for node in order:
        for var in binders(node):
            if var in bound:
                reported.add(var)
                yield problem(node, f"{named(var)} is bound a second time")
            bound.add(var)

    scopes = dict.fromkeys(roots, _Scope())
    homes: dict[Var, _Scope] = {}
    strays: dict[Var, Expr] = {}
    for node in reversed(order):
        if not node.children():
            continue
        for child, scope in _uses(node, scopes[node], homes):
            if isinstance(child, Var):
                home = homes.get(child)
                if child not in reported and (home is None or scope.at_depth(home.depth) is not home):
                    strays[child] = node
            else:
                scopes[child] = scope.shared_with(scopes[child]) if child in scopes else scope
    for var, user in strays.items():
        if var in bound:
            yield problem(user, f"{named(var)} is used outside its scope")
        else:
            yield problem(var, f"{named(var)} is not bound by any function, let or pattern", if_free)


def _uses(node: Expr, outer: _Scope, homes: dict[Var, _Scope]) -> list[tuple[Expr, _Scope]]:
    def opened(variables: Sequence[Var]) -> _Scope:
        scope = _Scope(outer)
        homes.update(dict.fromkeys(variables, scope))
        return scope

    if isinstance(node, Let):
        inner = opened([node.var])
        is_recursive = isinstance(unannotated(node.value), Function)
        return [(node.value, inner if is_recursive else outer), (node.body, inner)]
    if isinstance(node, Function):
        return [(node.body, opened(node.params))]
    if isinstance(node, Match):
        return [(node.data, outer), *((clause.rhs, opened(clause.variables)) for clause in node.clauses)]
    return [(child, outer) for child in node.children()]
