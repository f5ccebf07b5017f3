"""How two aligned vertices differ in what they say themselves, apart from their inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from relaytext import ir
from relaytext.ir.attrs import essential, fields_of
from relaytext.ir.equality import recorded_types_agree, symbols_in
from relaytext.ir.labels import Labeller
from relaytext.ir.ops import RecordField
from relaytext.report.diff import findings, sketch
from relaytext.report.diff.changes import Place
from relaytext.report.diff.findings import Finding
from relaytext.report.diff.flow import VARIABLES, Vertex
from relaytext.report.diff.tolerance import ROUNDING, Tolerance
from relaytext.report.diff.values import (
    NOTHING,
    contrast,
    devices,
    given,
    reference,
    references_in,
    said_by,
    unnumbered,
    values,
)
from relaytext.report.spelling import Plain
from relaytext.target import VirtualDevice
from relaytext.wording import clip


class Notes:
    """The differences of one subject. They make one finding, except those that may recur elsewhere."""

    def __init__(
        self, subject: str, place: Place, labeller: Labeller, style: Plain, tolerance: Tolerance
    ) -> None:
        self._tolerance = tolerance
        self._subject, self._place, self._labeller, self._style = subject, place, labeller, style
        self._notes: list[str] = []
        self._is_rounding = False
        self._apart: list[Finding] = []

    def findings(self, more: Sequence[str] = ()) -> list[Finding]:
        if not (notes := [*self._notes, *more]):
            return self._apart
        message = f"{self._subject} {', '.join(notes)}".lstrip()
        return [Finding("changed", message, self._place, is_rounding=self._is_rounding), *self._apart]

    def add(self, note: str) -> None:
        self._notes.append(note)

    def compare(self, a: Vertex, b: Vertex) -> None:
        old, new = a.node, b.node
        if a.cites_metadata and a.label == b.label:
            sizes = zip(*(symbols_in(tuple(said_by(node).values())) for node in (old, new)), strict=True)
            self._apart += [findings.size(pair, self._subject or "the result", self._place) for pair in sizes]
        if a.kind == "call":
            if a.head != b.head and a.label[1:] != b.label[1:]:  # type: ignore[index]
                self.add(f"-> {sketch.title(b)}")
            self.attrs(
                old.attrs, new.attrs, fields_of(old.op_name, old.attrs), fields_of(new.op_name, new.attrs)
            )
            if references_in(old.attrs) and references_in(new.attrs) and not recorded_types_agree(old, new):
                types = values(old.checked_type, new.checked_type, self._style)
                self.add(f"with absent attributes gives {types}")
        elif a.kind in VARIABLES:
            self._type("type", a, b, old.type_annotation, new.type_annotation)
            self._device("device", old.virtual_device, new.virtual_device)
        elif a.kind == "fn":
            if len(old.type_params) != len(new.type_params):
                lists = (self._style.type_params(fn.type_params) or "none" for fn in (old, new))
                self._type_parameters(f"type parameters {contrast(*lists)}")
            self._type("result type", a, b, old.ret_type, new.ret_type)
            self._device("result device", old.virtual_device, new.virtual_device)
            self.attrs(old.attrs, new.attrs, {}, {})
        elif a.label == b.label:
            return
        elif a.kind == "field":
            self.add(f"-> .{new.index}")
        elif a.kind == "match":
            self.add(f"{'no longer' if old.complete else 'now'} has to be complete")
        elif a.kind == "clause":
            self.add(f"-> {clip(sketch.pattern(new.clauses[0].lhs))}")
        else:
            self.attrs(ir.Attrs(said_by(old)), ir.Attrs(said_by(new)), {}, {})

    def attrs(
        self,
        old: ir.Attrs,
        new: ir.Attrs,
        old_fields: Mapping[str, RecordField],
        new_fields: Mapping[str, RecordField],
    ) -> None:
        ours, theirs = essential(old, old_fields), essential(new, new_fields)
        for key in ours | theirs:
            name = clip(key if isinstance(key, str) else self._style.value(key))
            before, after = given(key, ours, old_fields), given(key, theirs, new_fields)
            if before is NOTHING or after is NOTHING:
                sign, value = ("+", after) if before is NOTHING else ("-", before)
                self.add(f"{sign} {name}={clip(self._style.value(value))}")
            elif (pairs := self._renumbering(before, after)) is not None:
                self._apart += [findings.absent(*pair, self._place) for pair in pairs]
            elif not self._tolerance.covers(before, after):
                self._is_rounding |= ROUNDING.covers(before, after)
                self._value(name, before, after, key not in ours, key not in theirs)

    def _renumbering(self, old: Any, new: Any) -> list[tuple[ir.MetaRef, ir.MetaRef]] | None:
        """The references to absent metadata in two values, or None if they differ in more than those."""
        if (ours := reference(old)) and (theirs := reference(new)) and ours.type_key == theirs.type_key:
            return [(ours, theirs)]
        if type(old) is type(new) is ir.Attrs and old.keys() == new.keys():
            old, new = tuple(old.values()), tuple(new[key] for key in old)
        if type(old) is type(new) is tuple and len(old) == len(new):
            parts = list(map(self._renumbering, old, new))
            return None if None in parts else [pair for part in parts if part for pair in part]
        return [] if self._labeller.value(old) == self._labeller.value(new) else None

    def _value(self, name: str, old: Any, new: Any, was_default: bool, is_default: bool) -> None:
        if isinstance(old, VirtualDevice) and isinstance(new, VirtualDevice):
            self._device(name, old, new)
        else:
            text = values(old, new, self._style)
            text = text.replace(" -> ", " (the default) -> ", 1) if was_default else text
            self.add(f"{name} {text} (the default)" if is_default else f"{name} {text}")

    def _device(self, name: str, old: VirtualDevice, new: VirtualDevice) -> None:
        if old != new:
            text = devices(old, new)
            subject = self._subject if name == "device" else f"{self._subject} {name}".lstrip()
            message = f"{self._subject} {name} {text}".lstrip()
            self._apart.append(Finding("device", message, self._place, (old, new), f"device {text}", subject))

    def _type(self, name: str, a: Vertex, b: Vertex, old: ir.Type | None, new: ir.Type | None) -> None:
        cited = references_in(old)
        ours, theirs = map(unnumbered, (old, new)) if cited else (old, new)
        if self._type_in(a, ours) == self._type_in(b, theirs):
            pairs = zip(cited, references_in(new) if cited else (), strict=False)
            self._apart += [findings.absent(*pair, self._place) for pair in pairs]
        elif old is None or new is None:  # as when one side has been through type inference
            text = contrast(*(self._style.type(type_) if type_ else "not given" for type_ in (old, new)))
            summary = f"types that only the {'first' if old else 'second'} program gives"
            message, subject = f"{self._subject} {name} {text}".lstrip(), self._subject or "the result"
            self._apart.append(Finding("changed", message, self._place, summary, summary, subject))
        elif old != new:
            self.add(f"{name} {values(old, new, self._style)}")
        elif len(a.scope) == len(b.scope):
            self._type_parameters("the type parameters are in another order")

    def _type_in(self, vertex: Vertex, annotation: ir.Type | None) -> str:
        self._labeller.type_vars = vertex.scope
        return self._labeller.type(annotation) or ""

    def _type_parameters(self, message: str) -> None:
        cause = "type parameters", self._place.function
        self._apart.append(Finding("changed", message, self._place, cause, message, self._subject or "def"))
