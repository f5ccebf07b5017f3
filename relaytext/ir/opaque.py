"""What is kept without being understood: a node of TVM's that has no class here, and an absent one."""

from __future__ import annotations

from dataclasses import dataclass

from relaytext.errors import RelayValueError, clip
from relaytext.ir.graph import TYPE_KEY_PATTERN, NodeGraph
from relaytext.ir.limits import MAX_META_INDEX


class Opaque:
    """A node of TVM's that is kept as it is, such as a symbolic size. It compares by what it holds."""

    __slots__ = ("graph", "index")

    def __init__(self, graph: NodeGraph, index: int) -> None:
        self.graph, self.index = graph, index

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


@dataclass(frozen=True, slots=True)
class MetaRef:
    """``meta[type_key][index]`` in a text whose metadata was left out."""

    type_key: str
    index: int

    def __post_init__(self) -> None:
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
