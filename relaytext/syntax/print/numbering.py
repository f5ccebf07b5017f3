"""The table behind ``meta[type_key][index]``, as it is written."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from relaytext.ir import MetaRef, Opaque

if TYPE_CHECKING:
    from relaytext.syntax.json.encode import Encoder

#: A node to copy as it stands, or a function that adds one to a graph.
Entry = Opaque | Callable[["Encoder"], int]
#: The places that are spoken for: those of absent references, and of entries that must not move.
Reserved = dict[MetaRef, Opaque | None]


def _identity(node: Opaque) -> Hashable:
    return id(node.graph), node.index


class Numbering:
    """Gives entries their indexes in order of first use, around those that are reserved."""

    def __init__(self, reserved: Reserved) -> None:
        self.reserved = dict(reserved)
        #: True if a place turned out to be reserved after it was given away. Then print again.
        self.clashed = False
        self._lists: dict[str, dict[int, Entry]] = {}
        self._next: dict[str, int] = {}
        self._refs: dict[tuple[str, Hashable], str] = {}
        for ref, node in reserved.items():
            self.reserve(ref, node)

    def reserve(self, ref: MetaRef, node: Opaque | None = None) -> str:
        holder = self._lists.get(ref.type_key, {}).get(ref.index)
        self.clashed |= holder is not None and ref not in self.reserved
        if self.reserved.setdefault(ref, node) is node and node is not None:
            self._lists.setdefault(ref.type_key, {})[ref.index] = node
            self._refs.setdefault((ref.type_key, _identity(node)), str(ref))
        return str(ref)

    def refer(self, key: str, entry: Entry, identity: Hashable = None) -> str:
        """The reference to an entry. Those with the same identity are one."""
        known = key, _identity(entry) if isinstance(entry, Opaque) else identity
        if known not in self._refs:
            index = self._next.get(key, 0)
            while self.reserved and MetaRef(key, index) in self.reserved:
                index += 1
            self._next[key] = index + 1
            self._lists.setdefault(key, {})[index] = entry
            self._refs[known] = f"meta[{key}][{index}]"
        return self._refs[known]

    @property
    def has_entries(self) -> bool:
        return bool(self._lists)

    def entries(self) -> dict[str, list[Entry | None]]:
        """The list of each type key, with None for an entry that is absent."""
        sizes = {key: max(entries) + 1 for key, entries in self._lists.items()}
        for ref in self.reserved:
            if ref.type_key in sizes:
                sizes[ref.type_key] = max(sizes[ref.type_key], ref.index + 1)
        # TVM lists the keys in reverse order of first use.
        return {key: [self._lists[key].get(i) for i in range(sizes[key])] for key in reversed(sizes)}
