"""Keeping the types of a program true while it is rebuilt."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TypeVar

from relaytext.analysis.types import Inference, inference
from relaytext.analysis.types.inputs import dependents
from relaytext.analysis.types.single import NodeSolver
from relaytext.ir import Expr, Function, Graph, Module, Op, Type, Var, remake, type_of
from relaytext.ir.agreement import are_equal, types_agree
from relaytext.ir.attrs import leaves_of
from relaytext.ir.graph import inputs_of
from relaytext.ir.node import children_of
from relaytext.ir.order import post_order
from relaytext.ir.rebuilding import Rule
from relaytext.ir.types import AnyDim

N = TypeVar("N", bound=Module | Expr)


class TypeKeeper:
    """Gives a type to whatever takes the place of a typed node, from the types of its children.

    That is all it takes while each replacement has the type of what it replaces. Otherwise the change may
    reach further, through a variable or a global, and the whole result is inferred again.
    """

    def __init__(self, node: Module | Expr, rule: Rule, fixed: Collection[Expr] = ()) -> None:
        """The ``fixed`` nodes, which the rule may bring in, are the caller's and are never copied."""
        self._solver = NodeSolver(node if isinstance(node, Module) else None)
        self._rule = rule
        self._originals: set[Expr] = set()
        #: What each node that was seen so far has become, now that it has its type.
        self._typed: dict[Expr, Expr] = {each: each for each in fixed}
        self._fixed = set(fixed)
        self._reaches_further = False

    def step(self, old: Expr, new: Expr) -> Expr:
        """The rule, for ``remake``."""
        self._originals.add(old)
        self._typed[old] = old
        was = old.checked_type
        if new is not old:
            if was is not None and new.checked_type is None:
                new = self._with_type(new, new.children())
                self._reaches_further |= new.checked_type != was
            self._typed[new] = new
        result = self._rule(old, new)
        if result is new or not isinstance(result, Expr):
            return result
        for fresh in post_order([result], children_of, self._typed):  # once each, so that sharing stays
            children = tuple([self._typed[each] for each in fresh.children()])
            is_kept = was is None and children == fresh.children()
            typed = fresh if is_kept else self._with_type(fresh, children)
            self._typed[fresh] = self._typed[typed] = typed
        result = self._typed[result]
        # A type with a ? is not safe even if it is kept: the other branch of an if may have got its ? from
        # the node that was replaced.
        keeps_type = was is not None and was == type_of(result) and AnyDim() not in leaves_of(was)
        if not keeps_type and type(old) is not Op:
            self._reaches_further = True
        return result

    def _with_type(self, node: Expr, children: tuple[Expr, ...]) -> Expr:
        if type(node) in (Var, Op):  # a copy of a variable would be another variable
            return node
        if children != node.children():
            node = node.remade(children, node.checked_type)
        found = None if node.checked_type else self._solver.type_for(node)
        return node.remade(children, found) if found else node

    def finished(self, node: N) -> N:
        """The rebuilt program, with the types that changed further away."""
        if not self._reaches_further:
            return node
        found = inference(node)
        if untrue := self._untrue(found):
            # Where no rule applies, inference takes the type that is there, so the stale ones go first.
            node = self._retyped(node, dict.fromkeys(dependents(node, untrue)))
            found = inference(node)
        return self._retyped(node, found.types)

    def _untrue(self, found: Inference) -> list[Expr]:
        """The nodes whose types inference contradicts, or can no longer confirm."""
        types, mistaken = found.types, {each.node for each in found.problems}
        untrue = [node for node in types if node.checked_type and not self._holds(node, types[node])]
        untrue += [node for node in mistaken if type(node) is Function]  # whose callers lose their types
        for node in types:
            is_new_binder = node.binds and type(node) is not Function and node not in self._originals
            if is_new_binder and (node in mistaken or any(types.get(v) is None for v in inputs_of(node))):
                untrue += node.binders()  # a variable loses its type with its value
        return untrue

    def _holds(self, node: Expr, found: Type | None) -> bool:
        if node not in self._originals:
            return node in self._fixed or node.checked_type == found
        # What the rule did not touch keeps the text's own spelling of its type, or its lack of one.
        return node.checked_type is None or (
            found is not None and types_agree(node.checked_type, found, are_equal)
        )

    def _retyped(self, node: N, types: Mapping[Expr, Type | None]) -> N:
        graph = Graph(node)
        free = set(graph.free)

        def rule(old: Expr, new: Expr) -> Expr:
            if old not in types or old in free or type(old) is Op or self._holds(old, types[old]):
                return new
            return new.remade(new.children(), types[old])

        return remake(node, rule, order=graph.order, keeps_types=True)
