"""The vertices that have no partner. Those that touch are one addition, removal or replacement."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from relaytext.ir.order import post_order
from relaytext.report.diff import sketch
from relaytext.report.diff.changes import Kind, Place
from relaytext.report.diff.findings import Finding
from relaytext.report.diff.flow import VARIABLES, Flow, Vertex
from relaytext.report.diff.sketch import Places
from relaytext.report.diff.values import reference
from relaytext.report.spelling import Plain
from relaytext.wording import counted, listed


class Attachment(NamedTuple):
    """An input of an aligned pair that is, on one side or both, a vertex without a partner."""

    user: Vertex
    role: str
    old: Vertex | None
    new: Vertex | None


class Pieces:
    def __init__(self, old: Flow, new: Flow, places: Places, style: Plain) -> None:
        self._places, self._style = places, style
        self._removed = {vertex for vertex in old.vertices if vertex.is_alone}
        self._uses: dict[Vertex, list[Attachment]] = defaultdict(list)
        self._touches: dict[Vertex, list[Vertex]] = {
            vertex: [] for vertex in (*old.vertices, *new.vertices) if vertex.is_alone
        }
        for vertex in self._touches:
            for below in vertex.binds:
                self._join(vertex, below)
            if vertex.kind != "block":
                for below in vertex.inputs:
                    self._join(vertex, below)
                    self._join(vertex, below.result)

    def note(self, use: Attachment) -> None:
        self._uses[next(end for end in (use.old, use.new) if end and end.is_alone)].append(use)
        if use.old and use.new:
            self._join(use.old, use.new)

    def _join(self, a: Vertex, b: Vertex) -> None:
        if a.is_alone and b.is_alone:
            self._touches[a].append(b)
            self._touches[b].append(a)

    def findings(self) -> Iterator[tuple[int, Finding]]:
        """Each with its position among the new vertices."""
        done: set[Vertex] = set()
        for vertex in self._touches:
            piece = post_order([vertex], self._touches.__getitem__, done)
            done.update(piece)
            if any(map(self._counts, piece)):
                yield self._describe(sorted(piece, key=lambda part: part.index))

    def _counts(self, vertex: Vertex) -> bool:
        """A block is told of through its lets, and the unused variable of a pattern through its clause."""
        in_pattern = vertex.owner is not None and vertex.owner.kind == "clause"
        return vertex in self._uses or not (in_pattern or vertex.kind == "block")

    def _describe(self, piece: list[Vertex]) -> tuple[int, Finding]:
        removed = [vertex for vertex in piece if vertex in self._removed]
        added = [vertex for vertex in piece if vertex not in self._removed]
        uses = [use for vertex in piece for use in self._uses.get(vertex, ())]
        kind: Kind = "replaced"
        if removed and added:
            message = f"{sketch.piece(removed, self._style)} -> {sketch.piece(added, self._style)}"
        else:
            kind, message = self._one_sided(piece, uses, is_new=bool(added))
        inputs = (below.partner.index for vertex in removed for below in vertex.inputs if below.partner)
        position = added[-1].index if added else max(inputs, default=0)
        return position, Finding(
            kind, message, self._place(removed, added, uses), operators=sketch.operators(piece)
        )

    def _place(self, removed: list[Vertex], added: list[Vertex], uses: list[Attachment]) -> Place:
        a, b = (next((v for v in reversed(side) if v.kind != "block"), None) for side in (removed, added))
        place = self._places.of(a, b)
        if uses and not (place.old or place.new):  # built in Python: its user may have a line
            return self._places.of(uses[0].user.partner, uses[0].user)._replace(span=place.span)
        return place

    def _one_sided(self, piece: list[Vertex], uses: list[Attachment], is_new: bool) -> tuple[Kind, str]:
        text = sketch.piece(piece, self._style)
        ends = [(use.new, use.old) if is_new else (use.old, use.new) for use in uses]
        if ends and all(own and other and _are_twins(own, other.partner) for own, other in ends):
            return "sharing", f"{text} is {'computed again instead of shared' if is_new else 'now shared'}"
        inputs = [below.result for vertex in piece if vertex.kind != "block" for below in vertex.inputs]
        inputs = [below for below in inputs if not below.is_alone]
        passed_on = {below.partner or _value(below) for below in inputs}
        is_choice = len({below for below in inputs if below.kind not in ("param", "fn", "leaf")}) > 1
        count = sum(use.user.kind != "root" for use in uses)
        remarks = [counted(count, "use")] if count else []
        for use, (_, other) in zip(uses, ends, strict=True):
            if other is None:
                remarks.append(f"as {use.role}")
            elif is_choice or (other if other.partner else _value(other)) not in passed_on:
                relation = "in place of" if is_new else "replaced by"
                remarks.append(f"{relation} {sketch.located(other, self._style)}")
        message = f"+ {text}" if is_new else f"- {text}"
        if remarks:
            message += f", {listed(list(dict.fromkeys(remarks)))}"
        return "added" if is_new else "removed", message


def _value(leaf: Vertex) -> Hashable:
    return "absent" if reference(leaf.node) else (leaf.key, leaf.label)


def _are_twins(copy: Vertex, original: Vertex | None) -> bool:
    """Whether two vertices of one side compute the same from the same values."""
    if original is None or copy.shape != original.shape:
        return False

    def below(pair: tuple[Vertex, Vertex]) -> list[tuple[Vertex, Vertex]]:
        x, y = pair
        return list(zip((*x.binds, *x.inputs), (*y.binds, *y.inputs), strict=False)) if x.is_alone else []

    pairs = post_order([(copy, original)], below)
    bound = {variable for x, _ in pairs if x.is_alone for variable in x.binds}
    return all(
        x is y or (not x.partner and x.label == y.label and (x.kind not in VARIABLES or x in bound))
        for x, y in pairs
    )
