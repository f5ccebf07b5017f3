"""A node graph as the metadata of a text: lists of entries by type key."""

from __future__ import annotations

from relaytext.errors import clip
from relaytext.ir.nodegraph import TYPE_KEY_PATTERN, GraphError, NodeGraph

CONSTANT, DEVICE = "relay.Constant", "VirtualDevice"


def entries_of(graph: NodeGraph) -> dict[str, list[int]]:
    """The nodes in each of a table's lists. A null one is an entry that is absent."""
    root = graph.nodes[graph.root]
    lists = [graph.nodes[index] for index in root.get("data", ())]
    is_table = root["type_key"] in ("Map", "StrMap") and len(root.get("keys", ())) == len(lists)
    if not is_table or any(node["type_key"] != "Array" for node in lists):
        raise GraphError("the metadata must be a map from type keys to arrays", graph.root)
    for key in root.get("keys", ()):
        if not (key and TYPE_KEY_PATTERN.fullmatch(key)):
            raise GraphError(f'"{clip(key)}" cannot be a type key', graph.root)
    if len(set(root.get("keys", ()))) < len(lists):
        raise GraphError("the metadata has two lists with one type key", graph.root)
    return {key: node.get("data", []) for key, node in zip(root.get("keys", ()), lists, strict=True)}
