"""TVM's JSON node graph, as far as opaque nodes need it. syntax/json reads and checks one."""

from __future__ import annotations

import base64
import re
from itertools import chain
from threading import Lock
from typing import Any

from relaytext.ir.order import post_order
from relaytext.ir.tensor import Tensor

TYPE_KEY_PATTERN = re.compile(r"[-\w.:<>,]*")
NOT_COMPARED = frozenset({"span", "_checked_type_"})
_ADDING = Lock()


class NodeGraph:
    """Every index is in range, there is no cycle, and every tensor is whole."""

    def __init__(
        self, nodes: list[dict[str, Any]], root: int, tensors: list[Tensor], about: dict[str, str]
    ) -> None:
        self.nodes, self.root, self.tensors, self.about = nodes, root, tensors, about
        #: The nodes as the file has them, which may be in the form of an older release.
        self.as_read = nodes
        #: For each node, the fields that name another node.
        self.links: list[dict[str, int]] = []
        #: For each node, all the nodes that it names.
        self.children: list[list[int]] = []
        #: For the nodes that have any, the fields that name a tensor.
        self.tensor_links: dict[int, dict[str, int]] = {}
        #: The nodes of types that we do not know, each with its numbers that may or may not name a node.
        self.unknown: dict[int, list[int]] = {}
        self._fingerprints: dict[int, str] = {}
        self._added: dict[tuple[str, ...], int] = {}

    def add(self, type_key: str, links: dict[str, int], **values: str) -> int:
        """The index of a new node over those that are here. Nothing links to it, so none of them changes."""
        fields = dict(sorted(({name: str(index) for name, index in links.items()} | values).items()))
        key = (type_key, *fields.values())
        with _ADDING:
            if key not in self._added:
                self._added[key] = len(self.nodes)
                self.nodes = [*self.nodes] if self.nodes is self.as_read else self.nodes
                self.nodes.append({"type_key": type_key, "attrs": fields})
                self.links.append(links)
                self.children.append([*links.values()])
        return self._added[key]

    def text(self, index: int) -> str:
        """The string that a node such as an operator or a runtime.String is."""
        node = self.nodes[index]
        if "repr_b64" in node:
            return base64.b64decode(node["repr_b64"])[8:].decode("utf-8", "surrogateescape")
        return node.get("repr_str", "")  # type: ignore[no-any-return]

    def fingerprint(self, root: int) -> str:
        """A digest of what a node holds, whatever the numbering. Spans and inferred types do not count."""
        from hashlib import sha256

        done = self._fingerprints
        for index in post_order([root], self.children.__getitem__, done):
            node = self.nodes[index]
            fields = {k: v for k, v in node.get("attrs", {}).items() if k not in NOT_COMPARED}
            fields |= {k: done[v] for k, v in self.links[index].items() if k not in NOT_COMPARED}
            fields |= {k: self.tensors[v].fingerprint for k, v in self.tensor_links.get(index, {}).items()}
            items: list[Any] = [done[item] for item in node.get("data", ())]
            if node["type_key"] == "Map":
                pairs = (node["keys"], items) if node.get("keys") else (items[::2], items[1::2])
                items = sorted(zip(*pairs, strict=False))
            rest = sorted((k, v) for k, v in node.items() if k not in ("attrs", "data", "keys"))
            digest = sha256(ascii((rest, sorted(fields.items()), items)).encode()).hexdigest()[:32]
            done[index] = digest if node["type_key"] else "0"  # any null node is as good as node 0
        return done[root]

    def variables(self, root: int) -> list[int]:
        """The TIR variables that a node holds, once for each link to one, whatever the numbering."""

        def below(index: int) -> list[int]:
            node, links = self.nodes[index], self.links[index]
            items = node.get("data", [])
            if node["type_key"] == "Map":  # whose order is that of the addresses of its keys
                keys = node.get("keys") or [self.fingerprint(key) for key in items[::2]]
                width = len(items) // max(len(keys), 1)
                rows = sorted(range(len(keys)), key=keys.__getitem__)
                items = [item for row in rows for item in items[row * width : (row + 1) * width]]
            return [*(links[name] for name in sorted(links) if name not in NOT_COMPARED), *items]

        linked = [root, *chain.from_iterable(map(below, post_order([root], below)))]
        return [index for index in linked if self.nodes[index]["type_key"] in ("tir.Var", "tir.SizeVar")]
