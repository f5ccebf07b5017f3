"""Checks the JSON of a node graph, and works out the links between its nodes."""

from __future__ import annotations

from collections import Counter
from itertools import chain
from typing import Any

from relaytext.errors import RelayValueError
from relaytext.ir import Tensor
from relaytext.ir.nodegraph import NOT_COMPARED, TYPE_KEY_PATTERN, NodeGraph
from relaytext.ir.ops import PLAIN_TYPES, records
from relaytext.ir.order import post_order
from relaytext.syntax.json.schema import CONSTANT, KINDS, slots
from relaytext.syntax.json.upgrade import upgraded
from relaytext.wording import clip

# In the JSON every field is a string, so only the type tells a number from the index of a node. These are
# the types we know, beside the attribute records, and their numbers. Any other field of theirs is an index.
_TVM = "IRModule SourceMap Source DictAttrs Target Executor Runtime Range PrimType PointerType relay.Id"
_TIR = """Var SizeVar Any StringImm Add Sub Mul Div Mod FloorDiv FloorMod Min Max EQ NE LT LE GT GE And Or Not
    Select Cast Let Call BufferLoad Ramp Broadcast Shuffle CommReducer BufferRegion MatchBufferRegion Block
    BlockRealize While IfThenElse SeqStmt Evaluate LetStmt AttrStmt AssertStmt BufferStore BufferRealize
    Allocate AllocateConst DeclBuffer Prefetch PrimFunc IndexMap"""
_NUMBERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*_TVM.split(), *(f"tir.{name}" for name in _TIR.split())), ()),
    **{key: tuple(slot.key for slot in slots(kind) if slot.is_plain) for key, kind in KINDS.items()},
    **dict.fromkeys(("IntImm", "FloatImm"), ("value",)),
    **dict.fromkeys(("GlobalTypeVar", "IncompleteType", "tir.For"), ("kind",)),
    **dict.fromkeys(("Span", "SequentialSpan"), ("line", "column", "end_line", "end_column")),
    "VirtualDevice": ("device_type_int", "virtual_device_id"),
    "TypeRelation": ("num_inputs",),
    "tir.Buffer": ("data_alignment", "offset_factor", "buffer_type"),
    "tir.IterVar": ("iter_type",),
    "tir.Reduce": ("value_index",),
}
_MEMBERS = ({"attrs"}, {"keys", "data"}, {"repr_str", "repr_b64"})
#: The attribute in which a graph that we renumbered says what the fields of its unknown nodes are, as in
#: ``7:n-t``: node 7 has a link to a node, a plain value and a link to a tensor.
ROLES = "relaytext_roles"


class GraphError(RelayValueError):
    """A fault in a graph. ``place`` is the index of a node, or the name of one of the graph's members."""

    def __init__(self, message: str, place: int | str) -> None:
        super().__init__(f"node {place}: {message}" if isinstance(place, int) else message)
        self.place = place


def _as_index(value: str) -> int | None:
    return int(value) if len(value) < 19 and value.isascii() and value.isdigit() else None


def _checked_index(value: Any, count: int, place: int | str) -> int:
    if type(value) is not int or not 0 <= value < count:
        raise GraphError(f"node index {clip(str(value))} is out of range for {count} nodes", place)
    return value


def linked(document: Any, tensors: list[Tensor] | None = None) -> NodeGraph:
    """The graph that decoded JSON describes. ``tensors`` are its tensors, if they were read apart."""
    if not isinstance(document, dict) or not isinstance(document.get("nodes"), list):
        raise GraphError('this is not a TVM node graph: it has no list of "nodes"', "nodes")
    if "heads" in document:
        raise GraphError(
            "this JSON is a compiled model for TVM's graph executor, and holds no Relay", "nodes"
        )
    about, encoded = document.get("attrs", {}), document.get("b64ndarrays", [])
    if not isinstance(about, dict) or not all(isinstance(text, str) for text in about.values()):
        raise GraphError('the "attrs" of a graph must be strings', "tvm_version")
    if not isinstance(encoded, list) or not all(isinstance(text, str) for text in encoded):
        raise GraphError('"b64ndarrays" must be a list of strings', "b64ndarrays")
    try:
        tensors = tensors or [Tensor.decode(text) for text in encoded]
    except RelayValueError as error:
        raise GraphError(str(error), "b64ndarrays") from None
    root = _checked_index(document.get("root"), len(document["nodes"]), "root")
    graph = NodeGraph(upgraded(document["nodes"], about.get("tvm_version", "")), root, tensors, about)
    graph.as_read = document["nodes"]
    _link_known(graph)
    _check_order(graph, _link_unknown(graph) if graph.unknown else [])
    return graph


def _link_known(graph: NodeGraph) -> None:
    count = len(graph.nodes)
    indexes = {str(index): index for index in range(1, count)}
    fields_by_shape: dict[tuple[str, ...], list[str] | None] = {}
    for index, node in enumerate(graph.nodes):
        try:
            fields, is_container = node.get("attrs", {}), "data" in node or "keys" in node
            if (shape := (node["type_key"], *node, *fields)) not in fields_by_shape:
                fields_by_shape[shape] = _link_fields(node, index)
            if not is_container:
                "".join(node.get("attrs", node).values())  # the quickest way to fail for what is no string
        except (KeyError, TypeError, AttributeError):
            raise GraphError('a node has a "type_key", and strings in its "attrs"', index) from None
        names, links = fields_by_shape[shape], {}
        for name in names or ():
            if link := indexes.get(fields[name]):
                links[name] = link
            elif fields[name] != "0" and _as_index(fields[name]):
                links[name] = _checked_index(int(fields[name]), count, index)
        graph.links.append(links)
        graph.children.append(_items(node, count, index) if is_container else [*links.values()])
        if names is None:
            graph.unknown[index] = []
        elif node["type_key"] == CONSTANT:
            tensor = _as_index(fields.get("data", ""))
            if tensor is None or tensor >= len(graph.tensors):
                raise GraphError(f"its tensor index is out of range for {len(graph.tensors)} tensors", index)
            graph.tensor_links[index] = {"data": tensor}


def _link_fields(node: dict[str, Any], index: int) -> list[str] | None:
    """The fields that name other nodes in all nodes of this one's shape, or None if its type is not known."""
    type_key, fields = node["type_key"], node.get("attrs", {})
    if not TYPE_KEY_PATTERN.fullmatch(type_key) or (not type_key and len(node) > 1):
        raise GraphError(f'"{clip(type_key)}" cannot be a type key', index)
    if not any(node.keys() - {"type_key"} <= allowed for allowed in _MEMBERS):
        raise GraphError(f"a node cannot have the members {clip(', '.join(node))}", index)
    if not fields or type_key in _NUMBERS:
        return [name for name in fields if name not in _NUMBERS.get(type_key, ())]
    record = records().get(type_key)
    if record is None or not record.fields.keys() >= fields.keys():  # an older one may lack fields
        return None
    return [name for name in fields if record.fields[name].type not in PLAIN_TYPES]


def _items(node: dict[str, Any], count: int, index: int) -> list[int]:
    data, keys = node.get("data", []), node.get("keys", [])
    if type(data) is not list or type(keys) is not list:
        raise GraphError('"data" and "keys" must be lists', index)
    if keys and (len(keys) != len(data) or not all(isinstance(key, str) for key in keys)):
        raise GraphError("this map does not have one string key for each value", index)
    for item in data:
        if type(item) is not int or not 0 <= item < count:  # which saves a call for each item
            _checked_index(item, count, index)
    return data


def _link_unknown(graph: NodeGraph) -> list[int]:
    """Work out the links of unknown types, and return the nodes that nothing links to.

    TVM writes only what is reachable, parents first. So a node or tensor that no known field names
    belongs to the nearest unknown node before it that has its number.
    """
    orphans = {index for index, node in enumerate(graph.nodes) if node["type_key"]} - {graph.root}
    orphans.difference_update(chain.from_iterable(graph.children))
    spare = set(range(len(graph.tensors))) - {links["data"] for links in graph.tensor_links.values()}
    recorded = dict(entry.partition(":")[::2] for entry in graph.about.get(ROLES, "").split())
    for index, possible_links in reversed(graph.unknown.items()):
        numbers = {name: _as_index(value) for name, value in graph.nodes[index]["attrs"].items()}
        roles = recorded.get(str(index), "")
        if len(roles) != len(numbers):
            roles = _likely_roles(index, numbers, orphans, spare)
        for (name, number), role in zip(numbers.items(), roles, strict=True):
            if number is not None and role == "t" and number < len(graph.tensors):
                graph.tensor_links.setdefault(index, {})[name] = number
            elif number and number < len(graph.nodes) and role == "n":
                graph.links[index][name] = number
                orphans.discard(number)
            elif number and number < len(graph.nodes):
                possible_links.append(number)
        graph.children[index] = [*graph.links[index].values()]
    return sorted(orphans)


def _likely_roles(index: int, numbers: dict[str, int | None], orphans: set[int], spare: set[int]) -> str:
    counts = Counter(numbers.values())

    def role(name: str, number: int | None) -> str:
        if name in NOT_COMPARED or (number and number in orphans and number > index and counts[number] == 1):
            return "n"
        return "t" if name == "data" or (number in spare and len(numbers) == 1) else "-"

    return "".join(role(*field) for field in numbers.items())


def _check_order(graph: NodeGraph, orphans: list[int]) -> None:
    # What may be a link of an unknown node is told by TVM's own order, which is that of the indexes.
    children = list(map(sorted, graph.children)) if graph.unknown else graph.children
    order = post_order([*orphans, graph.root], children.__getitem__)
    if len(order) < len(children):  # some cannot be reached
        order += post_order(range(len(children)), children.__getitem__, set(order))
    rank = [0] * len(order)
    for position, index in enumerate(order):
        rank[index] = position
    for index, below in enumerate(children):
        for child in below:
            if rank[child] >= rank[index]:
                raise GraphError(f"this node is part of a cycle through node {child}", index)
    for index, numbers in graph.unknown.items():
        # A link to an ancestor would be a cycle, and one to a later node would have come first.
        numbers[:] = [n for n in numbers if rank[n] < rank[index] and graph.nodes[n]["type_key"]]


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
