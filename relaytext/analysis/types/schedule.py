"""The order in which the solver visits a program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from relaytext.ir import Call, Constant, Expr, Function, GlobalVar, Let, Op, Var
from relaytext.ir.expr import unannotated
from relaytext.ir.graph import inputs_of
from relaytext.ir.order import post_order


class Binding:
    """The moment at which a node gives its variables their types, before their scope is entered."""

    __slots__ = ("node",)

    def __init__(self, node: Expr) -> None:
        self.node = node


class Schedule:
    """``steps`` has each expression after its children, but no operator that is called, and the bindings.

    A function comes after those that it calls, so that their results need no annotation. A global is a step
    of each function that names it, since more is known of it each time.
    """

    def __init__(self, roots: Sequence[Expr], functions: Mapping[str, Expr]) -> None:
        #: The lets that need no Binding, since the variable's own step comes just after the value's.
        self.lets: dict[Var, Let] = {}
        #: The variables that are bound to a function, which can use them before it is complete.
        self.local_functions: dict[Var, Function] = {}
        self._functions = functions
        self._callees: list[Expr] = []
        self._entered: set[Let] = set()
        walks, callees = {}, {}
        for root in roots:
            callees[root] = self._callees = []
            self._entered.clear()
            walks[root] = post_order([root], self._before)
        self.steps: list[Any] = []
        seen: set[Any] = set()
        for root in post_order(roots, callees.__getitem__):
            if seen:
                self.steps += [step for step in walks[root] if step not in seen or type(step) is GlobalVar]
            else:
                self.steps += walks[root]
            if len(roots) > 1:
                seen.update(walks[root])

    def _before(self, node: Any) -> Any:
        kind = type(node)
        if kind is Call and type(node.op) is Op:
            return node.args
        if kind is Var or kind is Constant or kind is Binding:
            return ()
        if kind is Let:
            return () if node in self._entered else self._chain(node)
        if node.binds and kind is not Function:  # its variables take their types from its operands
            return *inputs_of(node), Binding(node), *node.children()
        if kind is GlobalVar and node.name_hint in self._functions:
            self._callees.append(self._functions[node.name_hint])
        return node.children()

    def _chain(self, node: Expr) -> Iterator[Any]:
        """What comes before a let. The lets in its body are taken along, which keeps the walk shallow."""
        chain = []
        while isinstance(node, Let) and node not in self._entered:
            self._entered.add(node)
            chain.append(node)
            yield node.value
            if isinstance(function := unannotated(node.value), Function):
                self.local_functions[node.var] = function
                yield Binding(node)
            elif self.lets.setdefault(node.var, node) is not node:
                yield Binding(node)
            yield node.var
            node = node.body
        yield node
        yield from reversed(chain[1:])
