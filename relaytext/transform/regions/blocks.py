"""A program as blocks: stretches whose values are all computed together, or not at all."""

from __future__ import annotations

from collections.abc import Sequence

from relaytext.analysis.effects import operands_in_order
from relaytext.ir import Expr, Function, Graph, Let
from relaytext.ir.graph import Scope, inputs_of, scopes_around
from relaytext.ir.order import post_order


class CodeBlock:
    """The body of a function, a branch, a clause, or a chain of lets that is an operand."""

    def __init__(self, owner: Expr | None, parent: CodeBlock | None) -> None:
        self.owner, self.parent = owner, parent
        #: The chain of lets that it starts with.
        self.lets: list[Let] = []
        self.nodes: list[Expr] = []

    @property
    def functions(self) -> list[Function]:
        """Those around it, from the innermost out."""
        found, block = [], self
        while block.parent:
            if isinstance(block.owner, Function):
                found.append(block.owner)
            block = block.parent
        return found


class CodeBlocks:
    """The block of each node. Within a block, a node that has blocks of its own is one step."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.all: list[CodeBlock] = []
        blocks: dict[Scope, CodeBlock] = {}
        #: The lets that belong to the chain of their block.
        self._chained: set[Expr] = set()
        for scope in scopes_around(graph.scopes.values()):
            owner, around = scope.owner, blocks.get(scope.parent)
            if isinstance(owner, Let) and around and self._continues_a_chain(owner):
                blocks[scope] = around
                self._chained.add(owner)
            else:
                blocks[scope] = CodeBlock(owner, around)
                self.all.append(blocks[scope])
            if isinstance(owner, Let):
                blocks[scope].lets.append(owner)
        self.block_of = {node: blocks[scope] for node, scope in graph.scopes.items() if not node.by_value}
        #: What the blocks of each node use of the block around it.
        self._captured: dict[Expr | None, dict[Expr, None]] = {}
        for node in graph.order:
            if node in self.block_of and node not in self._chained:
                self.block_of[node].nodes.append(node)
        for scope, block in blocks.items():
            if isinstance(scope.owner, Let):
                self._note_uses(block, scope.owner.operands())
        for node in graph.order:
            if not node.is_atom and type(node) is not Let:
                self._note_operands(node)

    def _continues_a_chain(self, let: Let) -> bool:
        """Whether a let is the whole of a function's body, of a branch, or of what follows another let."""
        users = self._graph.users[let]
        return len(users) == 1 and users[0].has_blocks and let not in inputs_of(users[0])

    def _note_operands(self, node: Expr) -> None:
        block = self.block_of[node]
        self._note_uses(block, node.operands())
        if node.has_blocks:  # its results can lie in its own block, if something else uses them too
            results = [each for each in node.operands() if self.block_of.get(each) is block]
            self._captured.setdefault(node, {}).update(dict.fromkeys(results))

    def _note_uses(self, user: CodeBlock, operands: Sequence[Expr]) -> None:
        for operand in operands:
            home = self.block_of.get(operand, user)
            inner: CodeBlock | None = None if home is user else user
            while inner and inner.parent is not home:
                inner = inner.parent
            if inner:
                self._captured.setdefault(inner.owner, {})[operand] = None

    def inputs(self, node: Expr) -> Sequence[Expr]:
        """What a node needs of its block and those around it, in the order in which it runs."""
        if node in self._graph.lets:
            return (self._graph.lets[node].value,)
        if not node.has_blocks:
            return operands_in_order(node)
        own = () if type(node) is Let else inputs_of(node)
        return [*own, *self._captured.get(node, ())]

    def in_running_order(self, block: CodeBlock) -> tuple[list[Expr], dict[Expr, int]]:
        """A block's nodes as they are finished, with a variable after its value, and when each is begun."""
        begun: dict[Expr, int] = {}

        def begin(node: Expr) -> list[Expr]:
            begun[node] = len(begun)
            return [each for each in self.inputs(node) if self.block_of.get(each) is block]

        # The last of the nodes is the block's result, unless that is a variable or comes from outside.
        starts = [*[let.var for let in block.lets], *block.nodes[::-1]]
        return post_order(starts, begin), begun
