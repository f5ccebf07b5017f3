"""A function as the diff sees it: a graph of data flow.

It differs from the nodes in five ways. A call holds the name of its operator. A let's variable stands for
the whole let, and takes the value as its input. A run of lets is one block, and a clause is a vertex. Each
use of a constant, global or operator is a leaf of its own, since their sharing does not count. A function
that only groups operators is left out, so that data flows straight through it.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from relaytext import ir
from relaytext.ir.labels import Labeller, TypeScope
from relaytext.ir.order import post_order
from relaytext.report.groups import Group, Groups
from relaytext.report.spelling import NAMED, keyword

#: Any other kind of node goes by its keyword.
_KINDS: dict[type, str] = {ir.TupleGetItem: "field", ir.Function: "fn", ir.Let: "block", ir.Var: "free"}
VARIABLES = frozenset({"param", "let", "free"})


class Vertex:
    __slots__ = (
        "kind", "node", "head", "label", "scope", "inputs", "binds", "owner", "users", "slot", "index",
        "partner", "likeness", "key", "beneath", "near", "above", "shape", "context", "height",
        "cites_metadata", "result", "group",
    )  # fmt: skip

    def __init__(self, kind: str, node: Any, scope: TypeScope) -> None:
        self.kind, self.node = kind, node
        #: The operator of a call, and otherwise the kind.
        self.head = kind
        #: All that it says apart from its inputs, read under the type parameters of ``scope``.
        self.label: Hashable = None
        self.scope = scope
        self.inputs: Sequence[Vertex] = ()
        self.users: list[Vertex] = []
        #: What a block comes to. Any other vertex is its own result.
        self.result = self
        #: The parameters, lets or pattern variables. Each knows its owner, and its slot in this list.
        self.binds: Sequence[Vertex] = ()
        self.owner: Vertex | None = None
        self.slot = self.index = 0
        #: The vertex that it is aligned with in the other program.
        self.partner: Vertex | None = None
        # See signatures.py.
        self.likeness = self.key = self.beneath = self.near = self.above = 0
        self.shape = self.context = self.height = 0
        #: Whether it names absent metadata or a symbolic size, which equal labels do not settle.
        self.cites_metadata = False
        self.group: Group | None = None

    @property
    def is_definition(self) -> bool:
        """Whether it is the function that is being compared."""
        return self.kind == "fn" and self.users[0].kind == "root"

    @property
    def is_alone(self) -> bool:
        """Whether it exists on its side only. A leaf is a value, and never is."""
        return self.partner is None and self.kind != "leaf"


class Flow:
    """The vertices of an expression, inputs first. The last is a root, whose one input is the expression."""

    def __init__(
        self, graph: ir.Graph, labeller: Labeller, renamed: Mapping[str, str], groups: Groups | None
    ) -> None:
        self.groups = list(groups.all.values()) if groups else []
        self._stand_ins, self._homes = (groups.stand_ins, groups.home) if groups else ({}, {})
        self._labeller, self._renamed = labeller, renamed
        self._known: dict[ir.Expr, Vertex] = {}
        self._graph = graph
        self.root = Vertex("root", graph.roots[0], labeller.type_vars)
        self.vertices = post_order([self.root], self._expand)
        labeller.type_vars = self.root.scope
        #: The type parameters that each group sees.
        self.scopes = {vertex.group: vertex.scope for vertex in reversed(self.vertices) if vertex.group}
        for index, vertex in enumerate(self.vertices):
            vertex.index = index
            if vertex.kind == "block":
                vertex.result = vertex.inputs[0].result
            for below in vertex.inputs:
                below.users.append(vertex)

    def inputs_of(self, group: Group) -> list[Vertex | None]:
        """The values that a group is called with. A constant is None."""
        return list(map(self.vertex_of, group.call.args))

    def vertex_of(self, node: ir.Expr) -> Vertex | None:
        """None for a leaf, which has a vertex for each use."""
        return self._known.get(self._stand_ins.get(node, node))

    def _vertex(self, node: ir.Expr, scope: TypeScope) -> Vertex:
        node = self._stand_ins.get(node, node)
        if node.by_value:
            return Vertex("leaf", node, scope)
        if node not in self._known:
            vertex = self._known[node] = Vertex(_KINDS.get(type(node)) or keyword(node), node, scope)
            vertex.group = self._homes.get(node)
        return self._known[node]

    def _label(self, node: ir.Expr) -> Hashable:
        if self._renamed and type(node) is ir.GlobalVar:
            node = ir.GlobalVar(self._renamed.get(node.name_hint, node.name_hint))
        return node.label(self._labeller)

    def _expand(self, vertex: Vertex) -> Sequence[Vertex]:
        """Fill in a vertex, and give those below it."""
        kind, node = vertex.kind, vertex.node
        self._labeller.type_vars = vertex.scope
        if kind == "call" and isinstance(node.op, NAMED):
            vertex.head, vertex.label = repr(node.op), (self._label(node), self._label(node.op))
            below = node.args
        elif kind == "root":
            below = [node]
        elif kind == "let":
            vertex.label = self._label(node)
            return vertex.inputs
        elif kind == "block":
            below = [self._block(vertex)]
        elif kind == "match":
            vertex.label = node.complete
            clauses = [self._clause(node, clause, vertex.scope) for clause in node.clauses]
            vertex.inputs = [self._vertex(node.data, vertex.scope), *clauses]
            return vertex.inputs
        elif kind == "clause":
            lhs, rhs = node.clauses[0].lhs, node.clauses[0].rhs
            names = [repr(leaf) for leaf in lhs.children() if not isinstance(leaf, ir.Var)]
            vertex.label, below = (self._label(node), *names), [rhs]
            self._bind(vertex, "param", node.clauses[0].binders())
        else:
            if kind == "fn" and node.type_params:
                self._labeller.enter(node.type_params)
                vertex.scope = self._labeller.type_vars
            vertex.label, below = self._label(node), node.operands()
            if node.binds:
                self._bind(vertex, "param", node.binders())
        vertex.inputs = [self._vertex(child, vertex.scope) for child in below]
        return [*vertex.binds, *vertex.inputs] if vertex.binds else vertex.inputs

    def _clause(self, match: ir.Match, clause: ir.Clause, scope: TypeScope) -> Vertex:
        """Its node is the match with this clause alone, which gives it a label and a line."""
        return Vertex("clause", match.replace(clauses=[clause], complete=True), scope)

    def _bind(self, owner: Vertex, kind: str, variables: Sequence[ir.Var]) -> None:
        owner.binds = [Vertex(kind, var, owner.scope) for var in variables]
        for slot, vertex in enumerate(owner.binds):
            vertex.owner, vertex.slot = owner, slot
            self._known.setdefault(vertex.node, vertex)

    def _block(self, block: Vertex) -> ir.Expr:
        """Take in a run of lets, up to one that is also used elsewhere, and give its result."""
        lets: list[ir.Let] = [block.node]
        while isinstance(body := lets[-1].body, ir.Let) and self._graph.use_counts[body] == 1:
            lets.append(body)
        self._bind(block, "let", [let.var for let in lets])
        for vertex, let in zip(block.binds, lets, strict=True):
            vertex.inputs = [self._vertex(let.value, block.scope)]
        return body
