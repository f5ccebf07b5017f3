"""What a program does besides computing values. A pass may move, merge or drop only what has no effects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from relaytext.ir import Call, Constructor, Expr, Function, Graph, Op, RefCreate, RefRead, RefWrite
from relaytext.ir.order import post_order
from relaytext.op.registry import find_op

_REFERENCES = (RefCreate, RefRead, RefWrite)
_BUFFER_PREFIXES = ("memory.", "vm.")


def operands_in_order(node: Expr) -> Sequence[Expr]:
    """A node's operands in the order in which they run. The callee comes after the arguments."""
    return (*node.args, node.op) if type(node) is Call else node.operands()


class Effects:
    """The effects of a program: references, the buffers of lowered code, and calls of functions with either.

    ``node in effects`` tells whether computing a node, operands and branches included, may have one. A
    function has them when it is called, not when it is made. One that is not known is taken to have some.

    >>> from relaytext import parse_expr
    >>> program = parse_expr("free_var %r; let %peek = fn () { ref_read(%r) }; abs(%peek())")
    >>> effects = Effects(Graph(program))
    >>> program.value in effects, program.body in effects, effects.writes(program.body)
    (False, True, False)
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        names = {node.name for node in graph.order if type(node) is Op}
        self._acting_ops = {name for name in names if (known := find_op(name)) and known.has_effects}
        #: Whether kernels fill buffers. Any tensor may then be one, so every operator call reads.
        self.is_lowered = any(name.startswith(_BUFFER_PREFIXES) for name in self._acting_ops)
        self._sources = [node for node in graph.order if self._is_source(node)]
        self._affected = self._reached_from(self._sources)

    def __contains__(self, node: object) -> bool:
        return node in self._affected

    def __bool__(self) -> bool:
        """Whether anything in the program may have an effect."""
        return bool(self._sources)

    @property
    def has_state(self) -> bool:
        """Whether the program shows a reference or a buffer, and not only calls of unknown functions."""
        return self.is_lowered or any(isinstance(node, _REFERENCES) for node in self._sources)

    def acts(self, node: Expr) -> bool:
        """Whether the node itself may have an effect, whatever its operands do."""
        if type(node) is Call and (callee := self._graph.callee_of(node)):
            return self.on_call(callee)
        return self._is_source(node)

    def on_call(self, function: Expr) -> bool:
        """Whether calling a function may have an effect."""
        return isinstance(function, Function) and function.body in self._affected

    def writes(self, node: Expr) -> bool:
        """Whether computing a node may change what another one reads."""
        return node in self._writing

    def _is_source(self, node: Expr) -> bool:
        if type(node) is not Call:
            return type(node) in _REFERENCES
        if type(node.op) is Op:
            return node.op.name in self._acting_ops or (self.is_lowered and node.op.name != "on_device")
        return type(node.op) is not Constructor and self._graph.callee_of(node) is None

    @cached_property
    def _writing(self) -> set[Expr]:
        def only_reads(node: Expr) -> bool:
            if type(node) is Call and node.op_name:
                return node.op_name not in self._acting_ops
            return type(node) in (RefCreate, RefRead)

        return self._reached_from([node for node in self._sources if not only_reads(node)])

    def _reached_from(self, sources: Iterable[Expr]) -> set[Expr]:
        return set(post_order(sources, self._computing))

    def _computing(self, node: Expr) -> list[Expr]:
        """The nodes that cannot be computed without computing ``node``."""
        graph = self._graph
        found: list[Expr] = []
        for user in graph.users[node]:
            if type(user) is Function:
                found += graph.calls.get(user, ())
            else:
                found.append(user)
            # A node that is also used outside a function runs once, at the latest when the function is made.
            function = user if type(user) is Function else graph.owners.get(user)
            while function and graph.scopes[function].is_within(graph.scopes[node]):
                found.append(function)
                function = graph.owners.get(function)
        return found
