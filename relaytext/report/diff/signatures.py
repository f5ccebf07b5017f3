"""Hashes of a vertex and its surroundings, from which the alignment guesses. No verdict rests on them.

``likeness``  its label, without the indexes of absent metadata
``key``       that, and its hint
``beneath``   the keys two levels below it; ``near`` adds its own
``above``     the keys of its users
``shape``     all that is below it, which an edit above leaves alone
``context``   all that is above it, which an edit below leaves alone
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable

from relaytext import ir
from relaytext.ir.equality import symbols_in
from relaytext.ir.labels import Labeller
from relaytext.report.diff.flow import Flow, Vertex
from relaytext.report.diff.values import references_in, said_by, unnumbered

#: Tells apart vertices that say the same, by something that equality does not count or may have changed.
Hint = Callable[[Vertex], Hashable]

#: Decoding a larger constant costs more than its value helps.
_MAX_HINTED_VALUES = 1 << 14


def no_hint(vertex: Vertex) -> Hashable:
    return None


def hints_for(old: Flow, new: Flow) -> Hint:
    """Names and spans that both sides have, the positions of parameters, and the values of constants."""
    shared = {_name(vertex) for vertex in old.vertices} & {_name(vertex) for vertex in new.vertices}

    def hint(vertex: Vertex) -> Hashable:
        if vertex.kind == "leaf":
            data = getattr(vertex.node, "data", None)
            small = isinstance(data, ir.Tensor) and math.prod(data.shape) <= _MAX_HINTED_VALUES
            return vertex.node.data.fingerprint if small else None
        name = _name(vertex)
        if name and name in shared:
            return name
        return vertex.slot if vertex.kind == "param" else None

    return hint


def _name(vertex: Vertex) -> str | None:
    # The variables of lets and of inner functions are numbered by TVM, so their names mislead.
    if vertex.kind == "free" or (vertex.owner and vertex.owner.is_definition):
        return repr(vertex.node)
    return vertex.node.span.source_name if vertex.kind == "call" and vertex.node.span else None


def note_likeness(flow: Flow) -> None:
    known: dict[Hashable, tuple[int, bool]] = {}
    for vertex in flow.vertices:
        node, label = vertex.node, vertex.label
        if vertex.kind == "leaf" and type(node) is ir.Constant:
            data = node.data
            vertex.likeness = (
                0 if isinstance(data, ir.MetaRef) else hash(data if data.shape else data.fingerprint)
            )
        else:
            if label not in known:
                known[label] = _likeness(vertex)
            likeness, vertex.cites_metadata = known[label]
            vertex.likeness = hash((vertex.kind, likeness))


def _likeness(vertex: Vertex) -> tuple[int, bool]:
    """The hash of a label, and whether the label leaves out something that counts."""
    said = said_by(vertex.node) if vertex.label else {}
    values = tuple(said.values())
    if not references_in(values):
        return hash(vertex.label), bool(symbols_in(values))
    blank = vertex.node.replace(**{key: unnumbered(value) for key, value in said.items()})
    return hash((vertex.head, blank.label(Labeller()))), True


def sign(flow: Flow, hint: Hint) -> None:
    """Compute the signatures afresh, and forget any alignment."""
    vertices = flow.vertices
    for vertex in vertices:
        vertex.partner = None
        vertex.shape = vertex.context = vertex.near = vertex.above = vertex.height = 0
        vertex.key = hash((vertex.likeness, hint(vertex)))
    one_level = [0] * len(vertices)
    for vertex in vertices:
        key, inputs = vertex.key, vertex.inputs
        if not inputs:
            vertex.shape = vertex.near = one_level[vertex.index] = key
            continue
        one_level[vertex.index] = hash((key, *[below.key for below in inputs]))
        vertex.beneath = hash(tuple([one_level[below.index] for below in inputs]))
        vertex.near = hash((key, vertex.beneath))
        vertex.shape = hash((key, *[below.shape for below in (*vertex.binds, *inputs)]))
        vertex.height = 1 + max([below.height for below in inputs])
    for vertex in reversed(vertices):
        key = vertex.key
        context = vertex.context = hash((key, vertex.context))
        for slot, below in enumerate(vertex.inputs):
            below.context += hash((context, slot))
            below.above += key
        for below in vertex.binds:
            below.context += context
