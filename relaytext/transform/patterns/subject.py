"""The program that a pattern is matched against."""

from __future__ import annotations

from typing import Protocol

from relaytext.analysis.types.remembered import inferred_type
from relaytext.ir import Expr, Function, Type, type_of
from relaytext.ir.expr import unannotated
from relaytext.transform.cutting import Cutter


class Subject(Protocol):
    def value_of(self, node: Expr) -> Expr:
        """The value of a let's variable. Any other node stands for itself."""

    def function_of(self, node: Expr) -> Expr | None:
        """The function that a callee is known to be."""

    def type_of(self, node: Expr) -> Type | None:
        """The type of a node, if it can be known."""


class WholeProgram(Cutter):
    """A program that is searched from end to end."""

    def value_of(self, node: Expr) -> Expr:
        return self.graph.value_of(node)

    def function_of(self, node: Expr) -> Expr | None:
        return self.graph.function_of(node)

    def type_of(self, node: Expr) -> Type | None:
        return self.types.get(node) or type_of(node)


class OneExpression:
    """An expression that is asked about alone. Nothing is known of the lets and the module around it."""

    def value_of(self, node: Expr) -> Expr:
        return node

    def function_of(self, node: Expr) -> Expr | None:
        callee = unannotated(node)
        return callee if isinstance(callee, Function) else None

    def type_of(self, node: Expr) -> Type | None:
        return inferred_type(node)
