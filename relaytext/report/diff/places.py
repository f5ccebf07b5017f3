"""Where in the two texts a vertex is."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from relaytext import ir
from relaytext.report.diff.changes import Place
from relaytext.report.diff.flow import VARIABLES, Flow, Vertex


class Places:
    def __init__(self, function: str | None, old: Flow, new: Flow) -> None:
        self._function, self._flows = function, (old, new)

    def of(self, a: Vertex | None, b: Vertex | None, leaf: ir.Expr | None = None) -> Place:
        """The place of an old and a new vertex. A leaf of theirs may have a better span."""
        old, new = (vertex.node.location if vertex else None for vertex in (a, b))
        nodes = (leaf, b and b.node, a and a.node)
        span = next((node.span.source_name for node in nodes if node and node.span), None)
        vertex = b or a
        function = (vertex and vertex.group and vertex.group.partition) or self._function
        return Place(function, old, new, span, None if old or new else self._landmarks.get(vertex))

    @cached_property
    def _landmarks(self) -> dict[Vertex | None, str]:
        found: dict[Vertex | None, str] = {}
        for flow in self._flows:
            alike = defaultdict(list)
            for vertex in flow.vertices:
                if vertex.kind not in (*VARIABLES, "leaf", "block"):
                    alike[vertex.head].append(vertex)
            for head, same in alike.items():
                found |= {v: f"{head} {k} of {len(same)}" for k, v in enumerate(same, 1) if len(same) > 1}
        return found
