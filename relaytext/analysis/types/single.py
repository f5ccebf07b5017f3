"""The type of a single node, from the types that its children have."""

from __future__ import annotations

from typing import Any

from relaytext.analysis.types.schedule import Binding
from relaytext.analysis.types.solver import Solver
from relaytext.analysis.types.terms import Hole, as_term, as_type
from relaytext.errors import RelayValueError
from relaytext.ir import Call, Constructor, Expr, GlobalVar, Let, Match, Type, type_of


class NodeSolver(Solver):
    """Types one node at a time from the types that its children have. Like calls are worked out once.

    >>> from relaytext import TensorType, Tuple, Var
    >>> NodeSolver(None).type_for(Tuple([Var("x", TensorType((2,), "int8"))]))
    (Tensor[(2), int8])
    """

    def recorded(self, node: Expr) -> None:
        return None

    def type_for(self, node: Expr) -> Type | None:
        """The type that a node's children give it. It is None if it is not known or the node is ill-typed."""
        if not node.children() and (own := type_of(node)):
            return own
        self.forget()
        steps: list[Any] = []
        for child in node.args if isinstance(node, Call) and node.op_name else node.children():
            if known := type_of(child):
                self.terms[child] = as_term(known)
            elif isinstance(child, (Constructor, GlobalVar)):
                steps.append(child)
            else:
                self.terms[child] = Hole(is_sealed=True)
        if isinstance(node, (Let, Match)):
            steps.append(Binding(node))
        self.run([*steps, node])
        try:
            return None if self.problems else as_type(self.terms[node])
        except RelayValueError:
            return None
