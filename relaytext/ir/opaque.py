"""What is kept without being understood: a node of TVM's that has no class here, and an absent one."""

from __future__ import annotations

from collections.abc import Hashable

from relaytext.errors import RelayValueError
from relaytext.ir.declare import Node, field
from relaytext.ir.limits import MAX_META_INDEX
from relaytext.ir.nodegraph import TYPE_KEY_PATTERN, NodeGraph
from relaytext.wording import clip

__all__ = ["MetaRef", "Opaque"]


class Opaque(Node):
    """A node of TVM's that is kept as it is, such as a symbolic size. It compares by what it holds."""

    graph: NodeGraph = field("note", NodeGraph)
    index: int = field("note", int)

    @property
    def symbols(self) -> list[Hashable]:
        """The TIR variables in it. Two of one name hold the same, and only this tells them apart."""
        return [(self.graph, index) for index in self.graph.variables(self.index)]

    @property
    def type_key(self) -> str:
        key: str = self.graph.nodes[self.index]["type_key"]
        return key

    @property
    def fingerprint(self) -> str:
        return f"{self.type_key}<{self.graph.fingerprint(self.index)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Opaque) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<{self.type_key}>"


class MetaRef(Node):
    """``meta[type_key][index]`` in a text whose metadata was left out."""

    type_key: str = field("note", str)
    index: int = field("note", int)

    def _check(self) -> None:
        if not (self.type_key and TYPE_KEY_PATTERN.fullmatch(self.type_key)):
            raise RelayValueError(f'"{clip(self.type_key)}" cannot be a type key')
        if not 0 <= self.index <= MAX_META_INDEX:
            raise RelayValueError(f"the index of a meta[...] must be within the limit of {MAX_META_INDEX:,}")

    @classmethod
    def parse(cls, text: str) -> MetaRef:
        key, _, digits = text[5:-1].partition("][")
        return cls(key, int(digits.lstrip("0")[:20] or "0"))

    @property
    def fingerprint(self) -> str:
        return str(self)

    @property
    def complaint(self) -> str:
        """What to say where the value is needed."""
        return f"{self} has no value, because the text came without its metadata"

    def __str__(self) -> str:
        return f"meta[{self.type_key}][{self.index}]"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MetaRef) and self.index == other.index and self.type_key == other.type_key

    def __hash__(self) -> int:
        return hash((self.type_key, self.index))

    def __repr__(self) -> str:
        return f"MetaRef(type_key={self.type_key!r}, index={self.index})"
