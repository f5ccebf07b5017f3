"""From two aligned graphs to the edits that turn one into the other."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

from relaytext import ir
from relaytext.ir.equality import Labeller
from relaytext.ir.order import post_order
from relaytext.report.diff import findings, sketch
from relaytext.report.diff.changes import Kind, Place
from relaytext.report.diff.findings import Finding
from relaytext.report.diff.flow import VARIABLES, Flow, Vertex
from relaytext.report.diff.labels import Notes
from relaytext.report.diff.sequences import longest_rising, mismatches
from relaytext.report.diff.values import contrast, values
from relaytext.report.spelling import Plain, counted


class _Use(NamedTuple):
    """An input of an aligned pair that leads, on at least one side, to a vertex without a partner."""

    role: str
    old: Vertex | None
    new: Vertex | None


class Edits:
    """The findings for one function, in the order of its data flow."""

    def __init__(self, name: str | None, old: Flow, new: Flow, same_free_vars: bool) -> None:
        self._name, self._old, self._new, self._same_free_vars = name, old, new, same_free_vars
        self._labeller, self._style = Labeller(), Plain()
        self._found: list[tuple[int, Finding]] = []
        self._uses: dict[Vertex, list[_Use]] = defaultdict(list)
        #: For each vertex without a partner, the others that belong to the same edit.
        self._touches: dict[Vertex, list[Vertex]] = {}

    def find(self) -> list[Finding]:
        self._touches = {v: [] for flow in (self._old, self._new) for v in flow.vertices if v.is_alone}
        for vertex in self._touches:
            for below in (*vertex.inputs, *vertex.binds):
                self._join(vertex, below)
        for b in self._new.vertices:
            if b.partner:
                self._pair(b.partner, b)
        done: set[Vertex] = set()
        for vertex in self._touches:
            if piece := post_order([vertex], self._touches.__getitem__, done):
                done.update(piece)
                self._piece(piece)
        return [finding for _, finding in sorted(self._found, key=lambda found: found[0])]

    def _join(self, a: Vertex, b: Vertex) -> None:
        if a.is_alone and b.is_alone:
            self._touches[a].append(b)
            self._touches[b].append(a)

    # Aligned pairs

    def _pair(self, a: Vertex, b: Vertex) -> None:
        notes = None
        if a.label != b.label or (a.kind == "call" and a.likeness != b.likeness):
            notes = self._notes(a, b)
            notes.compare(a, b)
        if a.kind == "free" and self._same_free_vars and a.node is not b.node:
            notes = notes or self._notes(a, b)
            notes.add(f"-> another free variable, {b.node!r} (map_free_vars=True would pair them)")
        if a.binds:
            self._order(a, b)
        for i, j in self._inputs(a, b):
            p, q = (None if i is None else a.inputs[i]), (None if j is None else b.inputs[j])
            role = sketch.role(a, i or 0) if j is None else sketch.role(b, j)
            if (p and p.is_alone) or (q and q.is_alone):
                self._uses[p if p and p.is_alone else q].append(_Use(role, p, q))  # type: ignore[index]
                if p and q:
                    self._join(p, q)
            elif p and q:
                self._rewired(a, b, role, p, q)
            elif only := p or q:
                notes = notes or self._notes(a, b)
                role = role.removeprefix(f"{sketch.title(a if p else b)} ")
                notes.add(f"{'-' if p else '+'} {role}: {sketch.located(only, self._style)}")
        if notes:
            self._found += [(b.index, finding) for finding in notes.findings()]

    def _notes(self, a: Vertex, b: Vertex) -> Notes:
        is_definition = a.kind == "fn" and a.users[0].kind == "root"
        return Notes("" if is_definition else sketch.title(a), self._place(a, b), self._labeller, self._style)

    def _inputs(self, a: Vertex, b: Vertex) -> Sequence[tuple[int | None, int | None]]:
        """The slots that differ. Leaves that only look alike, and a new order, are dealt with here."""
        if [p.partner for p in a.inputs] == list(b.inputs):
            return ()
        old = [_token(p) if p.kind == "leaf" else p.partner or p for p in a.inputs]
        new = [_token(q) if q.kind == "leaf" else q for q in b.inputs]
        slots = [] if old == new else mismatches(old, new)
        if slots and Counter(old) == Counter(new):
            self._reordered(a, b, [slot for slot, token in enumerate(old) if token != new[slot]])
            # Equal tokens may still be different leaves.
            rank = {token: k for k, token in enumerate(old)}
            ours = sorted(range(len(old)), key=lambda i: rank[old[i]])
            theirs = sorted(range(len(new)), key=lambda j: rank[new[j]])
            slots = []
        else:
            ours = sorted(set(range(len(old))).difference(i for i, _ in slots))
            theirs = sorted(set(range(len(new))).difference(j for _, j in slots))
        for i, j in zip(ours, theirs, strict=True):
            if a.inputs[i].kind == "leaf":
                self._leaves(a, b, j, a.inputs[i], b.inputs[j])
        return slots

    def _reordered(self, a: Vertex, b: Vertex, slots: list[int]) -> None:
        if len(slots) == 2:
            first, second = (sketch.role(b, slot) for slot in slots)
            message = f"{first} and {second.removeprefix(sketch.title(b) + ' ')} swapped"
        else:
            old, new = (", ".join(sketch.located(v.inputs[s], self._style) for s in slots) for v in (a, b))
            message = f"{sketch.title(b)} inputs reordered: {contrast(old, new)}"
        self._found.append((b.index, Finding("rewired", message, self._place(a, b))))

    def _rewired(self, a: Vertex, b: Vertex, role: str, p: Vertex, q: Vertex) -> None:
        if p.kind == q.kind == "leaf":
            return self._other_value(a, b, role, p.node, q.node)
        text = f"{sketch.located(p, self._style)} -> {sketch.located(q, self._style)}"
        finding = Finding("rewired", f"{role}: {text}", self._place(a, b), (p, q), text, role)
        self._found.append((b.index, finding))

    def _leaves(self, a: Vertex, b: Vertex, slot: int, p: Vertex, q: Vertex) -> None:
        old, new = _reference(p.node), _reference(q.node)
        if old is None or new is None:
            if p.label != q.label:
                self._other_value(a, b, sketch.role(b, slot), p.node, q.node)
            return
        place, types = self._place(a, b, q.node), (p.node.checked_type, q.node.checked_type)
        self._found.append((b.index, findings.absent(old, new, place)))
        if all(types) and types[0] != types[1]:
            text, role = f"absent constant {values(*types, self._style)}", sketch.role(b, slot)
            self._found.append((b.index, Finding("constant", text, place, (old, new), text, role)))

    def _other_value(self, a: Vertex, b: Vertex, role: str, old: ir.Expr, new: ir.Expr) -> None:
        text, place = values(old, new, self._style), self._place(a, b, new)
        if isinstance(old, ir.Constant) and isinstance(new, ir.Constant):
            finding = Finding("constant", f"{text} ({role})", place, (old, new), text, role)
        else:
            finding = Finding("changed", text if a.kind == "root" else f"{role}: {text}", place)
        self._found.append((b.index, finding))

    def _order(self, a: Vertex, b: Vertex) -> None:
        stayed = [(p, p.partner) for p in a.binds if p.partner and p.partner.owner is b]
        in_order = set(longest_rising([q.slot for _, q in stayed]))
        for position, (p, q) in enumerate(stayed):
            if position not in in_order:
                what = f"{'parameter ' * (p.kind == 'param')}{sketch.title(p)}"
                message = f"{what} moved from position {p.slot + 1} to {q.slot + 1}"
                self._found.append((q.index, Finding("moved", message, self._place(p, q))))

    # What one side has alone

    def _piece(self, piece: list[Vertex]) -> None:
        piece.sort(key=lambda vertex: vertex.index)
        ours = self._old.vertices
        removed = [v for v in piece if v.index < len(ours) and ours[v.index] is v]
        added = [v for v in piece if v.index >= len(ours) or ours[v.index] is not v]
        uses = [use for vertex in piece for use in self._uses.get(vertex, ())]
        a, b = _principal(removed), _principal(added)
        kind: Kind
        if a and b:
            kind, message = (
                "replaced",
                f"{sketch.piece(removed, self._style)} -> {sketch.piece(added, self._style)}",
            )
        else:
            kind, message = self._one_sided(removed or added, uses, is_new=b is not None)
        self._found.append(
            (b.index if b else self._position_of(removed), Finding(kind, message, self._place(a, b)))
        )

    def _one_sided(self, piece: list[Vertex], uses: list[_Use], is_new: bool) -> tuple[Kind, str]:
        text = sketch.piece(piece, self._style)
        ends = [(use.new, use.old) if is_new else (use.old, use.new) for use in uses]
        if ends and all(
            own and other and other.partner and _are_twins(own, other.partner) for own, other in ends
        ):
            return "sharing", f"{text} is {'computed again instead of shared' if is_new else 'now shared'}"
        inputs = {_token(v) if v.kind == "leaf" else v.partner for vertex in piece for v in vertex.inputs}
        choice = sum(isinstance(v, Vertex) and v.kind not in ("param", "fn") for v in inputs) > 1
        remarks = [counted(count, "use")] if (count := sum(u.role != "the result" for u in uses)) else []
        for use, (_, other) in zip(uses, ends, strict=True):
            if other is None:
                remarks.append(f"as {use.role}")
            elif not self._passes_through(piece, other, inputs) or (choice and use.role != "the result"):
                remarks.append(
                    f"{'in place of' if is_new else 'replaced by'} {sketch.located(other, self._style)}"
                )
        message = ", ".join([f"{'+' if is_new else '-'} {text}", sketch.listed(list(dict.fromkeys(remarks)))])
        return "added" if is_new else "removed", message.removesuffix(", ")

    def _passes_through(self, piece: list[Vertex], other: Vertex, inputs: set[Hashable]) -> bool:
        return (_token(other) if other.kind == "leaf" else other) in inputs

    def _position_of(self, removed: list[Vertex]) -> int:
        return max((v.partner.index for vertex in removed for v in vertex.inputs if v.partner), default=0)

    # Places

    def _place(self, a: Vertex | None, b: Vertex | None, leaf: ir.Expr | None = None) -> Place:
        old, new = (vertex.node.location if vertex else None for vertex in (a, b))
        nodes = (leaf, b and b.node, a and a.node)
        span = next((node.span.source_name for node in nodes if node and node.span), None)
        landmark = None if old or new else self._landmarks.get(b or a)
        return Place(self._name, old, new, span, landmark)

    @cached_property
    def _landmarks(self) -> dict[Vertex | None, str]:
        found: dict[Vertex | None, str] = {}
        for flow in (self._old, self._new):
            alike = defaultdict(list)
            for vertex in flow.vertices:
                if vertex.kind != "leaf" and vertex.kind not in VARIABLES:
                    alike[vertex.head].append(vertex)
            for head, same in alike.items():
                found |= {v: f"{head} {k} of {len(same)}" for k, v in enumerate(same, 1) if len(same) > 1}
        return found


def _reference(node: ir.Expr) -> ir.MetaRef | None:
    value = node.data if isinstance(node, ir.Constant) else getattr(node, "node", None)
    return value if isinstance(value, ir.MetaRef) else None


def _token(leaf: Vertex) -> Hashable:
    """The same for equal leaves, and for those that may differ only in numbering or in a large tensor."""
    return leaf.key


def _principal(vertices: list[Vertex]) -> Vertex | None:
    """The vertex whose line stands for a piece."""
    return next((v for v in reversed(vertices) if v.kind != "block"), vertices[0] if vertices else None)


def _are_twins(copy: Vertex, original: Vertex) -> bool:
    """Whether two vertices of one side compute the same from the same values."""
    if copy.shape != original.shape:
        return False

    def below(pair: tuple[Vertex, Vertex]) -> list[tuple[Vertex, Vertex]]:
        x, y = pair
        return list(zip((*x.binds, *x.inputs), (*y.binds, *y.inputs), strict=False)) if x.is_alone else []

    pairs = post_order([(copy, original)], below)
    return all(x is y or (not x.partner and x.label == y.label and _is_inner(x)) for x, y in pairs)


def _is_inner(vertex: Vertex) -> bool:
    return vertex.kind not in VARIABLES or (vertex.owner is not None and vertex.owner.is_alone)
