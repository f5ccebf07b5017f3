"""The JSON of a text's metadata. It is imported only for a text that has some."""

from __future__ import annotations

import json
from itertools import chain

from relaytext.ir import Opaque
from relaytext.ir.nodegraph import NodeGraph
from relaytext.syntax.json.encode import Encoder
from relaytext.syntax.json.linking import GraphError, entries_of
from relaytext.syntax.json.text import in_tvm_layout
from relaytext.syntax.json.writer import NULL, GraphWriter, write_graph
from relaytext.syntax.print.numbering import Entry


def metadata_text(table: dict[str, list[Entry | None]], *, as_read: bool, for_tvm: bool) -> list[str]:
    """In pieces. A table that is still the one that was read comes back as it was."""
    first = next(filter(None, chain.from_iterable(reversed(table.values()))))
    if as_read and isinstance(first, Opaque):
        graph = first.graph
        places = {key: [_place(entry, graph) for entry in entries] for key, entries in table.items()}
        if places == _own_table(graph):
            return in_tvm_layout(graph.root, graph.as_read, [t.encoded for t in graph.tensors], graph.about)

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
