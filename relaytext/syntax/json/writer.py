"""A node graph under construction, and copying nodes into it as they stand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from relaytext.errors import RelayValueError
from relaytext.ir import Opaque, Tensor
from relaytext.ir.nodegraph import NodeGraph
from relaytext.syntax.json.linking import ROLES
from relaytext.syntax.json.text import TVM_VERSION, compact

NULL = '{"type_key":""}'

Pins = dict[int, Opaque]


class GraphWriter:
    """A graph under construction. Each node is kept as its JSON.

    A node of an unknown type may hold a number that is or is not the index of another node. It stays right
    either way if that node keeps its index, so such nodes are pinned.
    """

    def __init__(self, pins: Pins) -> None:
        self.nodes = [NULL] * (max(pins, default=0) + 1)
        self.tensors: dict[str, int] = {}
        #: The pins that the copied nodes need. If they are more than were given, write the graph again.
        self.pins = dict(pins)
        #: Gives the index for a copied node that must be one with ours, such as a global.
        self.unify: Callable[[Opaque], int | None] = lambda node: None
        self._places = {(id(node.graph), index): index for index, node in pins.items()}
        self._roles: dict[int, str] = {}
        self._copied: set[tuple[int, int]] = set()

    @property
    def about(self) -> dict[str, str]:
        """The graph's own attributes."""
        roles = " ".join(f"{index}:{letters}" for index, letters in sorted(self._roles.items()))
        return {"tvm_version": TVM_VERSION} | ({ROLES: roles} if roles else {})

    def add(self, node: str) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def tensor(self, tensor: Tensor) -> int:
        return self.tensors.setdefault(tensor.encoded, len(self.tensors))

    def copy(self, root: Opaque) -> int:
        """Add a node as it stands, with all that it reaches. Parents come first, as in TVM's numbering."""
        graph, places = root.graph, self._places
        fresh, stack = [], [root.index]
        while stack:
            index = stack.pop()
            if (key := (id(graph), index)) in self._copied:
                continue
            self._copied.add(key)
            if not graph.nodes[index]["type_key"]:  # every null node is node 0
                places[key] = 0
                continue
            if key not in places:
                if (ours := self.unify(Opaque(graph, index))) is not None:
                    places[key] = ours
                    continue
                places[key] = self.add(NULL)
            fresh.append(index)
            stack += reversed(graph.children[index])
            for number in graph.unknown.get(index, ()):
                if self.pins.setdefault(number, Opaque(graph, number)).graph is not graph:
                    raise RelayValueError(
                        "nodes of unknown types from two different files cannot share one table"
                    )
                stack.append(number)
        for index in fresh:
            self.nodes[places[id(graph), index]] = compact(self._renumbered(graph, index))
        return places[id(graph), root.index]

    def _renumbered(self, graph: NodeGraph, index: int) -> dict[str, Any]:
        node = dict(graph.nodes[index])
        if "data" in node:
            node["data"] = [self._places[id(graph), item] for item in node["data"]]
        if "attrs" in node:
            links = {k: str(self._places[id(graph), v]) for k, v in graph.links[index].items()}
            tensors = {
                k: str(self.tensor(graph.tensors[v])) for k, v in graph.tensor_links.get(index, {}).items()
            }
            node["attrs"] = node["attrs"] | links | tensors
            if index in graph.unknown:
                letters = dict.fromkeys(tensors, "t") | dict.fromkeys(links, "n")  # see ROLES
                roles = "".join(letters.get(name, "-") for name in node["attrs"])
                self._roles[self._places[id(graph), index]] = roles
        return node


def write_graph(fill: Callable[[GraphWriter], int]) -> tuple[GraphWriter, int]:
    """Run ``fill``, which adds nodes and returns the root, until no more need pinning."""
    pins: Pins = {}
    while True:
        writer = GraphWriter(pins)
        root = fill(writer)
        if len(writer.pins) == len(pins):
            return writer, root
        pins = writer.pins
