"""The table behind ``meta[type_key][index]``, as it is written."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable

from relaytext.ir import MetaRef, Opaque
from relaytext.ir.nodegraph import NodeGraph
from relaytext.syntax.json.encode import Encoder
from relaytext.syntax.json.linking import GraphError, entries_of
from relaytext.syntax.json.text import in_tvm_layout
from relaytext.syntax.json.writer import NULL, GraphWriter, write_graph

#: A node to copy as it stands, or a function that adds one to a graph.
Entry = Opaque | Callable[[Encoder], int]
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

    def to_json(self, *, as_read: bool, for_tvm: bool) -> list[str]:
        sizes = {key: max(entries) + 1 for key, entries in self._lists.items()}
        for ref in self.reserved:
            if ref.type_key in sizes:
                sizes[ref.type_key] = max(sizes[ref.type_key], ref.index + 1)
        # TVM lists the keys in reverse order of first use.
        table = {key: [self._lists[key].get(i) for i in range(sizes[key])] for key in reversed(sizes)}
        first = next(iter(next(iter(self._lists.values())).values()))
        if as_read and isinstance(first, Opaque):
            graph = first.graph
            places = {key: [_place(entry, graph) for entry in entries] for key, entries in table.items()}
            if places == _own_table(graph):
                return in_tvm_layout(
                    graph.root, graph.as_read, [t.encoded for t in graph.tensors], graph.about
                )

        def fill(writer: GraphWriter) -> int:
            encoder = Encoder(writer, bare=not as_read, for_tvm=for_tvm)
            root = writer.add(NULL)
            lists = {key: encoder.array(_add_all(table[key], writer, encoder)) for key in table}
            writer.nodes[root] = writer.nodes.pop(encoder.mapping(lists))
            return root

        writer, root = write_graph(fill)
        nodes = json.loads(f"[{','.join(writer.nodes)}]", strict=False)
        return in_tvm_layout(root, nodes, list(writer.tensors), writer.about)


def _add_all(entries: list[Entry | None], writer: GraphWriter, encoder: Encoder) -> list[int]:
    """A node for each entry. Equal values may have been encoded as one, but two entries stay two."""
    indexes: list[int] = []
    taken: set[int] = set()
    for entry in entries:
        if entry is None:
            indexes.append(0)
            continue
        index = writer.copy(entry) if isinstance(entry, Opaque) else entry(encoder)
        indexes.append(writer.add(writer.nodes[index]) if index and index in taken else index)
        taken.add(index)
    return indexes


def _place(entry: Entry | None, graph: NodeGraph) -> int | None:
    """The index that an entry has in a graph, where a null one is node 0."""
    if entry is None:
        return 0
    return entry.index if isinstance(entry, Opaque) and entry.graph is graph else None


def _own_table(graph: NodeGraph) -> dict[str, list[int]] | None:
    try:
        return entries_of(graph)
    except GraphError:  # it was the JSON of a module
        return None
