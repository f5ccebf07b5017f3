"""Turning calls of operators into the nodes of a graph."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy

from relaytext.evaluation.calls import PreparedCall
from relaytext.export.lowerings import lowering
from relaytext.export.nodes import NodeOutput, OnnxNode, Subgraph
from relaytext.ir import Expr, TensorType, TupleType, Type
from relaytext.op.expand import expansion, normal_form
from relaytext.op.expand.terms import Instead, Term, conformed, constant, leaves_of, mapped, steps_to
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal, numbers

#: A call of constants becomes a constant if that has at most so many elements, or no more than its arguments.
_SMALL = 4096
#: Folding a weight copies it, so once the copies have this many elements, the runtime is left to do it.
_MOST_COPIED = 2**26

NO_SUCH_OPERATOR = "ONNX has no such operator"


class GraphBuilder:
    """Adds nodes to ``graph``, each with the ``origin`` that is current."""

    def __init__(self) -> None:
        self.graph = Subgraph()
        self.origin: Expr | None = None
        self._copied = 0

    def call(self, site: Site, args: Sequence[Any]) -> Any:
        """The value of a call: constants, outputs of nodes, or a tuple of them."""
        ways = [way for table in (normal_form, lowering, expansion) if (way := table.get(site.name))]
        if isinstance(site.result, TensorType) and _elements(site.result) == 0:
            return _empty(site.result)
        args = mapped(lambda term: _empty(term.type) if _elements(term.type) == 0 else term, args)
        if self._folds(site, args):
            try:
                return mapped(constant, PreparedCall(site)(*mapped(lambda term: term.value, args)))
            except Refusal:
                if ways:
                    raise
        for way in ways:
            if (result := way(site, *args)) is not None:
                if isinstance(result, Instead):
                    return self.call(result.site, result.args)
                return self.realized(conformed(result, site.result))
        raise Refusal(NO_SUCH_OPERATOR)

    def _folds(self, site: Site, args: Sequence[Any]) -> bool:
        given = leaves_of(args)
        if any(term.value is None for term in given) or (made := _elements(site.result)) is None:
            return False
        if made <= _SMALL:
            return True
        if made > sum(_elements(term.type) or 0 for term in given) or self._copied + made > _MOST_COPIED:
            return False
        self._copied += made
        return True

    def realized(self, value: Any) -> Any:
        """Put all that some terms are made of into the graph."""
        done: dict[Term | None, Any] = {None: None}
        for term in steps_to(value):
            if term.site is not None:
                done[term] = self.call(term.site, mapped(done.__getitem__, term.args))
                _keep_known_sizes(done[term], term.type)
                continue
            if isinstance(term, NodeOutput) and term.node.origin is None:
                term.node.inputs = [done[each] for each in term.node.inputs]
                self.add(term.node)
            done[term] = term
        return mapped(done.__getitem__, value)

    def add(self, node: OnnxNode) -> list[NodeOutput]:
        """Add a node whose inputs are in the graph."""
        node.origin = self.origin
        for output in node.outputs:
            output.args = ()
        self.graph.nodes.append(node)
        return node.outputs


def _empty(type_: TensorType) -> Term:
    """A tensor without elements is a constant. Some of onnxruntime's nodes fail on one."""
    return constant(numpy.zeros(numbers(type_.shape)), type_.dtype)


def _elements(type_: Type) -> int | None:
    if isinstance(type_, TupleType):
        counts = [_elements(field) for field in type_.fields]
        return None if None in counts else sum(filter(None, counts))
    assert isinstance(type_, TensorType)
    sizes = [size for size in type_.shape if isinstance(size, int)]
    return prod(sizes) if len(sizes) == len(type_.shape) else None


def _keep_known_sizes(term: Term, known: TensorType) -> None:
    """An expansion can know sizes that the type rule of its step does not."""
    if term.type != known:
        pairs = zip(term.shape, known.shape, strict=True)
        term.type = TensorType.make(tuple(a if isinstance(a, int) else b for a, b in pairs), term.dtype)
