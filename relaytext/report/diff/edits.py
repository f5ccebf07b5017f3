"""From two aligned graphs to the edits that turn one into the other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from relaytext import ir
from relaytext.ir.equality import recorded_types_agree, shared_names
from relaytext.ir.labels import Labeller, TypeScope
from relaytext.report.diff import findings, sketch
from relaytext.report.diff.changes import Place
from relaytext.report.diff.findings import Finding
from relaytext.report.diff.flow import Flow, Vertex
from relaytext.report.diff.grouping import Grouping
from relaytext.report.diff.labels import Notes
from relaytext.report.diff.pieces import Attachment, Pieces
from relaytext.report.diff.sequences import Mismatch, longest_rising, mismatches
from relaytext.report.diff.sketch import Places
from relaytext.report.diff.tolerance import ROUNDING, Tolerance
from relaytext.report.diff.values import contrast, reference, values
from relaytext.report.diff.wrapping import Analyses, Wrapping
from relaytext.report.groups import Group
from relaytext.report.spelling import Plain
from relaytext.wording import clip, listed


class Edits:
    """The findings for one function. In its methods ``a`` and ``b`` are partners, the old and the new."""

    def __init__(
        self,
        name: str | None,
        old: Flow,
        new: Flow,
        map_free_vars: bool,
        tolerance: Tolerance,
        analyses: Sequence[Analyses],
    ) -> None:
        self._old, self._new, self._analyses = old, new, analyses
        # The free variables of expressions count as objects, and those of modules by their names.
        self._same_free_vars = name is None and not map_free_vars
        self._by_name = set() if name is None or map_free_vars else _matched_by_name(old, new)
        self._name, self._tolerance = name, tolerance
        self._labeller, self._style, self._places = Labeller(), Plain(), Places(name, old, new)
        self._pieces = Pieces(old, new, self._places, self._style)
        self._found: list[tuple[int, Finding]] = []

    def find(self) -> list[Finding]:
        """In the order of the data flow."""
        for b in self._new.vertices:
            if b.partner:
                self._pair(b.partner, b)
        self._found += self._pieces.findings()
        found = [finding for _, finding in sorted(self._found, key=lambda found: found[0])]
        if not (self._old.groups or self._new.groups):
            return found
        grouping = Grouping(self._name, self._old, self._new)
        wrapping = Wrapping(self._old, self._new, self._analyses, self._places)
        compared: set[Group] = set()
        for ours, theirs, is_whole in grouping.pairs():
            found += self._signatures(ours, theirs, is_whole, grouping.place(ours, theirs))
            if is_whole and len(ours.function.params) == len(theirs.function.params):
                compared |= {ours, theirs}
        for group in self._old.groups:
            if group not in compared:
                found += wrapping.annotations(group, False, grouping.place(group, None))
        for group in self._new.groups:
            if group not in compared:
                found += wrapping.annotations(group, True, grouping.place(None, group))
        return [*grouping.findings(), *found, *wrapping.order()]

    def _signatures(self, ours: Group, theirs: Group, is_whole: bool, place: Place) -> Iterator[Finding]:
        """How the functions of two groups differ. Other operators explain another signature well enough."""
        a = Vertex("fn", _anonymous(ours), self._old.scopes.get(ours, TypeScope()))
        b = Vertex("fn", _anonymous(theirs), self._new.scopes.get(theirs, TypeScope()))
        title = f"{ours.sort} function"
        if ours.name != theirs.name:
            old_name, new_name = (f"@{clip(g.name, 120)}" if g.name else "no name" for g in (ours, theirs))
            names, summary = f"{old_name} -> {new_name}", f"{title} renamed"
            yield Finding("changed", f"{summary}: {names}", place, summary, summary, names)
        if is_whole:
            notes = Notes(title, place, self._labeller, self._style, self._tolerance)
            notes.compare(a, b)
            yield from notes.findings()
        olds = [p.partner if p and p.partner else p for p in self._old.inputs_of(ours)]
        news = self._new.inputs_of(theirs)
        if not is_whole or len(olds) != len(news):
            return
        if olds != news and Counter(olds) == Counter(news) and not ir.structural_equal(a.node, b.node, True):
            yield Finding("moved", f"{title} takes its inputs in another order", place)
            return
        for old, new in zip(ours.function.params, theirs.function.params, strict=True):
            notes = Notes(clip(repr(old)), place, self._labeller, self._style, self._tolerance)
            notes.compare(Vertex("param", old, a.scope), Vertex("param", new, b.scope))
            yield from notes.findings()

    def _add(self, b: Vertex, *found: Finding) -> None:
        self._found += [(b.index, finding._replace(operators=sketch.operators([b]))) for finding in found]

    def _pair(self, a: Vertex, b: Vertex) -> None:
        # A block's result is compared where the block is used, so that adding one rewires nothing.
        remarks = [] if a.kind == "block" or _inputs_are_partners(a, b) else self._inputs(a, b)
        if a.kind == "free" and self._same_free_vars and a.node is not b.node:
            remarks.append(f"-> another free variable, {b.node!r} (map_free_vars=True would pair them)")
        elif (a in self._by_name or b in self._by_name) and a.node.name_hint != b.node.name_hint:
            remarks.append(f"-> another free variable, {b.node!r}")
        if remarks or a.label != b.label or a.cites_metadata:
            subject = "" if a.is_definition else sketch.title(a)
            notes = Notes(subject, self._places.of(a, b), self._labeller, self._style, self._tolerance)
            notes.compare(a, b)
            self._add(b, *notes.findings(remarks))
        # Nobody wrote the parameters of a bare expression, so their order says nothing that its uses do not.
        is_unwritten = a.kind == "fn" and a.node.implicit and b.node.implicit and self._by_name
        if a.binds and not is_unwritten:
            self._order(a, b)
        if a.kind == "let" and a.owner and a.owner.partner is not b.owner:
            let, how, cause = sketch.title(b), "moved to another block", (a.owner, b.owner)
            self._add(b, Finding("moved", f"{let} {how}", self._places.of(a, b), cause, how, let))

    def _inputs(self, a: Vertex, b: Vertex) -> list[str]:
        """Deal with the inputs that differ, and give those that were merely added or dropped."""
        remarks = []
        for i, j in self._mismatches(a, b):
            p = None if i is None else a.inputs[i].result
            q = None if j is None else b.inputs[j].result
            role = sketch.role(a, i or 0) if j is None else sketch.role(b, j)
            if (p and p.is_alone) or (q and q.is_alone):
                self._pieces.note(Attachment(b, role, p, q))
            elif p and q and p.kind == q.kind == "leaf":
                self._leaves(a, b, role, p, q)
            elif p and q:
                text = f"{sketch.located(p, self._style)} -> {sketch.located(q, self._style)}"
                self._add(b, Finding("rewired", f"{role}: {text}", self._places.of(a, b), (p, q), text, role))
            elif only := p or q:
                role = role.removeprefix(f"{sketch.title(a if p else b)} ")
                remarks.append(f"{'-' if p else '+'} {role}: {sketch.located(only, self._style)}")
        return remarks

    def _mismatches(self, a: Vertex, b: Vertex) -> Sequence[Mismatch]:
        """The slots that differ, beyond a new order, and the leaves that may."""
        olds, news = [p.result for p in a.inputs], [q.result for q in b.inputs]
        old: list[Hashable] = [p.key if p.kind == "leaf" else p.partner or p for p in olds]
        new: list[Hashable] = [q.key if q.kind == "leaf" else q for q in news]
        slots: list[Mismatch] = []
        if old == new:
            ours = theirs = list(range(len(old)))
        elif Counter(old) == Counter(new):
            self._reordered(a, b, [slot for slot, token in enumerate(old) if token != new[slot]])
            rank = {token: slot for slot, token in enumerate(old)}
            ours = sorted(range(len(old)), key=lambda i: rank[old[i]])
            theirs = sorted(range(len(new)), key=lambda j: rank[new[j]])
        else:
            slots = mismatches(old, new)
            ours = sorted(set(range(len(old))).difference(i for i, _ in slots))
            theirs = sorted(set(range(len(new))).difference(j for _, j in slots))
        for i, j in zip(ours, theirs, strict=True):
            if olds[i].kind == "leaf":
                slots.append((i, j))
            if (block := b.inputs[j]).kind == "block" and block.partner not in (None, a.inputs[i]):
                self._block_moved(block, sketch.role(b, j))
        return slots

    def _block_moved(self, block: Vertex, role: str) -> None:
        lets = [let for let in block.binds if let.partner]
        if lets:
            names = listed([sketch.title(let) for let in lets])
            message = f"{names} moved, now in {role}"
            self._add(lets[0], Finding("moved", message, self._places.of(lets[0].partner, lets[0])))

    def _reordered(self, a: Vertex, b: Vertex, slots: list[int]) -> None:
        if len(slots) == 2:
            first, second = (sketch.role(b, slot) for slot in slots)
            message = f"{first} and {second.removeprefix(sketch.title(b) + ' ')} swapped"
        else:
            old, new = (", ".join(sketch.located(v.inputs[s], self._style) for s in slots) for v in (a, b))
            message = f"{sketch.title(b)} inputs reordered: {contrast(old, new)}"
        self._add(b, Finding("rewired", message, self._places.of(a, b)))

    def _leaves(self, a: Vertex, b: Vertex, role: str, p: Vertex, q: Vertex) -> None:
        old, new = p.node, q.node
        ours, theirs = reference(old), reference(new)
        if not ours and (p.label == q.label or self._tolerance.covers(old, new)):
            return
        place = self._places.of(a, b, new)
        if ours and theirs and ours.type_key == theirs.type_key:
            self._add(b, findings.absent(ours, theirs, place))
            if not recorded_types_agree(old, new):
                text = f"absent constant {values(old.checked_type, new.checked_type, self._style)}"
                self._add(b, Finding("constant", f"{text} ({role})", place, (ours, theirs), text, role))
            return
        text = values(old, new, self._style)
        if not (isinstance(old, ir.Constant) and isinstance(new, ir.Constant)):
            self._add(b, Finding("changed", text if a.kind == "root" else f"{role}: {text}", place))
        elif ours or theirs:
            summary = f"constants whose data only the {'second' if ours else 'first'} program has"
            self._add(b, Finding("constant", f"{text} ({role})", place, summary, summary, role))
        else:
            # A text may repeat a tensor for each use, so its value identifies it. Equal scalars are chance.
            is_weight = isinstance(old.data, ir.Tensor) and old.data.shape
            cause = (old.data.fingerprint, new.data.fingerprint) if is_weight else (old, new)
            self._add(
                b,
                Finding("constant", f"{text} ({role})", place, cause, text, role, ROUNDING.covers(old, new)),
            )

    def _order(self, a: Vertex, b: Vertex) -> None:
        kept = [(p, p.partner) for p in a.binds if p.partner and p.partner.owner is b]
        in_order = set(longest_rising([q.slot for _, q in kept]))
        for position, (p, q) in enumerate(kept):
            if position not in in_order:
                where = f"after {sketch.title(b.binds[q.slot - 1])}" if q.slot else "first"
                subject = f"parameter {sketch.title(q)}" if q.kind == "param" else sketch.title(q)
                message = f"{subject} moved, now {where}"
                self._add(q, Finding("moved", message, self._places.of(p, q)))


def _inputs_are_partners(a: Vertex, b: Vertex) -> bool:
    """Whether there is nothing to compare in the inputs of two vertices. A block or a leaf needs a look."""
    if len(a.inputs) != len(b.inputs):
        return False
    return all(p.partner is q and p.kind != "block" for p, q in zip(a.inputs, b.inputs, strict=True))


def _matched_by_name(old: Flow, new: Flow) -> set[Vertex]:
    """The free variables whose names both sides have. The parameters of a bare expression count as free."""
    ours, theirs = ([vertex for vertex in flow.vertices if vertex.kind == "free"] for flow in (old, new))
    a, b = old.root.inputs[0], new.root.inputs[0]
    if a.kind == b.kind == "fn" and (a.node.implicit or b.node.implicit):
        ours, theirs = [*a.binds, *ours], [*b.binds, *theirs]
    shared = shared_names([vertex.node for vertex in ours], [vertex.node for vertex in theirs])
    return {vertex for vertex in (*ours, *theirs) if vertex.node.name_hint in shared}


def _anonymous(group: Group) -> ir.Function:
    """Its function, without a ``global_symbol`` that only repeats its name."""
    attrs = group.function.attrs
    if group.name is None or attrs.get("global_symbol") != group.name:
        return group.function
    return group.function.replace(attrs={key: attrs[key] for key in attrs if key != "global_symbol"})
