"""How the groups of two aligned graphs differ. The graphs themselves hold the operators without them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from relaytext.report.diff.changes import Place
from relaytext.report.diff.findings import Finding, Tally
from relaytext.report.diff.flow import Flow, Vertex
from relaytext.report.groups import Group


class Grouping:
    """Pairs each group with the one of its sort that has most of its operators."""

    def __init__(self, function: str | None, old: Flow, new: Flow) -> None:
        self._function, self._old, self._new = function, old, new
        members = [(a, b) for b in new.vertices if (a := b.partner) and (a.group or b.group)]
        homes = [(a, b, ours, theirs) for a, b in members for ours, theirs in _homes(a, b)]
        votes = Counter((ours, theirs) for _, _, ours, theirs in homes)
        # Where every operator of a group was replaced, what it takes in still tells which it is.
        inputs = {(group.sort, *new.inputs_of(group)): group for group in new.groups}
        for group in old.groups:
            key = group.sort, *(vertex and vertex.partner for vertex in old.inputs_of(group))
            votes.setdefault((group, inputs.get(key)), 0)
        self._partners: dict[Group | None, Group | None] = {None: None}
        for (ours, theirs), _ in votes.most_common():
            is_free = ours not in self._partners and theirs not in self._partners
            if ours and theirs and is_free and ours.sort == theirs.sort:
                self._partners |= {ours: theirs, theirs: ours}
        #: The operators whose new group is not the partner of their old one.
        self._moves = [
            (a, b, ours, theirs)
            for a, b, ours, theirs in homes
            if self._partners.get(ours, ours) is not theirs
        ]

    def pairs(self) -> Iterator[tuple[Group, Group, bool]]:
        """Each old and new group, and whether they took no operator from elsewhere and gave none away."""
        regrouped = {group for _, _, ours, theirs in self._moves for group in (ours, theirs)}
        for theirs in reversed(self._new.groups):
            if ours := self._partners.get(theirs):
                yield ours, theirs, regrouped.isdisjoint((ours, theirs))

    def place(self, ours: Group | None, theirs: Group | None) -> Place:
        old, new = (group.function.location if group else None for group in (ours, theirs))
        either = theirs or ours
        return Place((either and either.partition) or self._function, old, new)

    def findings(self) -> Iterator[Finding]:
        """One for each group that a side has alone, and for each operator that moved between the others."""
        for flow in (self._old, self._new):
            calls = (vertex.group for vertex in flow.vertices if vertex.kind == "call")
            sizes = Counter(group for home in calls if home for group in home.within.values())
            for group in dict.fromkeys([*sizes, *flow.groups]):  # in the order of the data flow
                if group not in self._partners:
                    is_new = flow is self._new
                    place = self.place(None, group) if is_new else self.place(group, None)
                    yield Tally("added" if is_new else "removed", sizes[group]).finding(group.sort, place)
        for a, b, ours, theirs in self._moves:
            if (either := theirs or ours) and ours in self._partners and theirs in self._partners:
                place = Place(either.partition or self._function, a.node.location, b.node.location)
                yield Tally("moved", 1).finding(either.sort, place)


def _homes(a: Vertex, b: Vertex) -> list[tuple[Group | None, Group | None]]:
    """The old and the new group around an operator, for each mark that either has."""
    ours, theirs = (vertex.group.within if vertex.group else {} for vertex in (a, b))
    return [(ours.get(mark), theirs.get(mark)) for mark in ours | theirs]
