"""The table behind ``meta[type_key][index]``, as it is read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from relaytext.errors import RelayValueError
from relaytext.ir import Attrs, Constant, Expr, MetaRef, Opaque, OpaqueExpr
from relaytext.ir.attrs import Meta
from relaytext.ir.node import as_device
from relaytext.ir.nodegraph import NodeGraph
from relaytext.ir.spelling import Spelling, Text
from relaytext.syntax.json.decode import Decoder
from relaytext.syntax.json.linking import GraphError, entries_of
from relaytext.syntax.json.records import call_attrs
from relaytext.syntax.json.schema import CONSTANT, DEVICE
from relaytext.target import VirtualDevice
from relaytext.wording import clip


def is_record(token: str) -> bool:
    """Whether a reference is to the attributes of a call."""
    return token.startswith("meta[") and "Attrs][" in token


class Table:
    """The text's own metadata, and the lists that the caller gave in its place."""

    def __init__(self, graph: NodeGraph | None, given: Mapping[str, Sequence[Any]] | None) -> None:
        self._graph, self._given = graph, given or {}
        self._entries = entries_of(graph) if graph else {}
        self._decoder = Decoder(graph) if graph else None
        #: Whether some reference has had no value.
        self.lacks_entries = False
        self.has_given_nodes = bool(given)
        self._entries_read = 0
        self._values: dict[MetaRef, Any] = {}
        self._by_token: dict[str, Any] = {}
        self._exprs: dict[tuple[int, str], Expr] = {}

    def read(self, token: str) -> Any:
        """A device that knows its entry, an Opaque, a MetaRef if it is absent, or else a value in a Meta."""
        if token not in self._by_token:
            if (ref := MetaRef.parse(token)) not in self._values:
                self._values[ref] = self._look_up(ref)
            self._by_token[token] = self._values[ref]
        return self._by_token[token]

    def _look_up(self, ref: MetaRef) -> Any:
        key, index = ref.type_key, ref.index
        listed = self._given.get(key, self._entries.get(key))
        if listed is not None and index >= len(listed):
            raise RelayValueError(f"index {index} is out of range for a table of {len(listed)} {clip(key)}")
        entry = value = None
        if key in self._given:
            value = self._given[key][index]
            if key in (CONSTANT, DEVICE) and not isinstance(value, Expr):
                value = Constant(value) if key == CONSTANT else as_device(value)
        elif listed and self._graph and self._decoder:
            entry = Opaque.make(self._graph, listed[index])
            self._entries_read += 1
            try:
                value = self._decoder.decode(entry.index)
            except GraphError as error:
                raise RelayValueError(f"{ref} cannot be read: {error}") from None
        if value is None:
            self.lacks_entries = True
            return VirtualDevice.absent(index) if key == DEVICE else ref
        if isinstance(value, VirtualDevice):
            return value.spelled(Meta(key, None, entry))
        if isinstance(value, Opaque) and value.type_key == key:
            return value
        return Meta(key, value.value if isinstance(value, Meta) else value, entry)

    def read_expr(self, token: str, source: Text, at: int, comment: str) -> Expr:
        """One node for all the uses of an entry, or if only its comment says what it is, for each comment."""
        found = self.read(token)
        key = id(found), "" if isinstance(found, Meta) else comment
        if key not in self._exprs:
            value = found.value if isinstance(found, Meta) else found
            if isinstance(value, Constant):  # its type and span are what the text says of them
                value = Constant(value.data, spelling=Spelling(entry=found.entry), source=source, at=at)
            elif isinstance(value, MetaRef) and value.type_key == CONSTANT:
                value = Constant(value, source=source, at=at)
            elif isinstance(value, (MetaRef, Opaque)):
                value = OpaqueExpr(value, source=source, at=at)
            elif not isinstance(value, Expr):
                raise RelayValueError(f"{token} is not an expression")
            self._exprs[key] = value
        return self._exprs[key]

    def read_record(self, token: str, op_name: str | None) -> Attrs:
        found = self.read(token)
        return (
            call_attrs(found.value, op_name, found.entry)
            if isinstance(found, Meta)
            else call_attrs(found, op_name)
        )

    def kept(self, has_tir: bool) -> tuple[tuple[MetaRef, Opaque], ...]:
        """The whole table, if it has entries that no node names or that opaque text may name."""
        graph, table = self._graph, self._entries
        if graph is None or not (has_tir or sum(map(len, table.values())) > self._entries_read):
            return ()
        entries = {MetaRef(key, i): node for key in table for i, node in enumerate(table[key]) if node}
        has_unnamed = any(ref not in self._values and ref.type_key not in self._given for ref in entries)
        return tuple((ref, Opaque(graph, node)) for ref, node in entries.items() if has_tir or has_unnamed)
