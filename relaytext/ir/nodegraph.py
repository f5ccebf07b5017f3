"""TVM's JSON node graph as it stands, checked, with the links between its nodes worked out."""

from __future__ import annotations

import re
from collections import Counter
from hashlib import sha256
from itertools import chain
from typing import Any

from relaytext.errors import RelayValueError, clip
from relaytext.ir.ops import PLAIN_TYPES, records
from relaytext.ir.order import post_order
from relaytext.ir.tensor import Tensor

# In the JSON every field is a string, so only the type tells a number from the index of a node. These are
# the types we know, beside the attribute records, and their numbers. Any other field of theirs is an index.
_TVM = "IRModule SourceMap Source DictAttrs Target Executor Runtime Range GlobalVar"
_TVM_TYPES = "FuncType TupleType TypeCall PrimType PointerType"
_RELAY = """Var Id Call Function Let If Tuple Clause TypeData RefCreate RefRead RefWrite RefType TensorType
    PatternWildcard PatternVar PatternConstructor PatternTuple"""
_TIR = """Var SizeVar Any StringImm Add Sub Mul Div Mod FloorDiv FloorMod Min Max EQ NE LT LE GT GE And Or Not
    Select Cast Let Call BufferLoad Ramp Broadcast Shuffle CommReducer BufferRegion MatchBufferRegion Block
    BlockRealize While IfThenElse SeqStmt Evaluate LetStmt AttrStmt AssertStmt BufferStore BufferRealize
    Allocate AllocateConst DeclBuffer Prefetch PrimFunc IndexMap"""
_TYPES = {
    *_TVM.split(),
    *_TVM_TYPES.split(),
    *(f"relay.{name}" for name in _RELAY.split()),
    *(f"tir.{name}" for name in _TIR.split()),
}
_POSITION = ("line", "column", "end_line", "end_column")
_NUMBERS = {
    **dict.fromkeys(("IntImm", "FloatImm"), ("value",)),
    **dict.fromkeys(("TypeVar", "GlobalTypeVar", "IncompleteType", "tir.For"), ("kind",)),
    **dict.fromkeys(("Span", "SequentialSpan"), _POSITION),
    "VirtualDevice": ("device_type_int", "virtual_device_id"),
    "TypeRelation": ("num_inputs",),
    "relay.Constant": ("data",),
    "relay.Constructor": ("tag",),
    "relay.Match": ("complete",),
    "relay.TupleGetItem": ("index",),
    "tir.Buffer": ("data_alignment", "offset_factor", "buffer_type"),
    "tir.IterVar": ("iter_type",),
    "tir.Reduce": ("value_index",),
}
TYPE_KEY_PATTERN = re.compile(r"[-\w.:<>,]*")
_MEMBERS = ({"attrs"}, {"keys", "data"}, {"repr_str", "repr_b64", "global_key"})
NOT_COMPARED = frozenset({"span", "_checked_type_"})
#: The attribute in which a graph that we renumbered says what the fields of its unknown nodes are, as in
#: ``7:n-t``: node 7 has a link to a node, a plain value and a link to a tensor.
ROLES = "relaytext_roles"


class GraphError(RelayValueError):
    """A fault in the node at ``index``."""

    def __init__(self, message: str, index: int | None = None) -> None:
        super().__init__(message)
        self.index = index


def _as_index(value: str) -> int | None:
    return int(value) if len(value) < 19 and value.isascii() and value.isdigit() else None


class NodeGraph:
    """A checked graph: every index is in range, there is no cycle, and every tensor is whole."""

    def __init__(self, document: Any, upgrade: Any = lambda nodes, version: nodes) -> None:
        if not isinstance(document, dict) or not isinstance(document.get("nodes"), list):
            raise GraphError('this is not a TVM node graph: it has no list of "nodes"')
        if "heads" in document:
            raise GraphError("this JSON is a compiled model for TVM's graph executor, and holds no Relay")
        self.about: dict[str, str] = document.get("attrs", {})
        if not isinstance(self.about, dict) or not all(isinstance(text, str) for text in self.about.values()):
            raise GraphError('the "attrs" of a graph must be strings')
        self.as_read: list[dict[str, Any]] = document["nodes"]
        self.nodes: list[dict[str, Any]] = upgrade(self.as_read, self.about.get("tvm_version", ""))
        self.root: int = self._checked_index(document.get("root"), None)
        encoded = document.get("b64ndarrays", [])
        if not isinstance(encoded, list) or not all(isinstance(text, str) for text in encoded):
            raise GraphError('"b64ndarrays" must be a list of strings')
        self.tensors = [Tensor.decode(text) for text in encoded]
        #: For each node, the fields that name another node.
        self.links: list[dict[str, int]] = []
        #: For the nodes that have any, the fields that name a tensor.
        self.tensor_links: dict[int, dict[str, int]] = {}
        #: For a node of a type we do not know, the numbers that may or may not name a node.
        self.doubts: dict[int, list[int]] = {}
        #: For each node, all the nodes that it names.
        self.children: list[list[int]] = []
        #: The nodes of types that we do not know.
        self.strangers: set[int] = set()
        self._indexes = {str(index): index for index in range(1, len(self.nodes))}
        self._link_fields: dict[tuple[str, ...], list[str] | None] = {}
        for index, node in enumerate(self.nodes):
            try:
                self._link(index, node)
            except (KeyError, TypeError, AttributeError):
                raise GraphError('a node has a "type_key", and strings in its "attrs"', index) from None
        strangers = sorted(self.strangers)
        self._check_order(self._link_strangers(strangers) if strangers else [], strangers)
        self._fingerprints: dict[int, str] = {}

    def _checked_index(self, value: Any, holder: int | None) -> int:
        if type(value) is not int or not 0 <= value < len(self.nodes):
            raise GraphError(
                f"node index {clip(str(value))} is out of range for {len(self.nodes)} nodes", holder
            )
        return value

    def _link(self, index: int, node: dict[str, Any]) -> None:
        """Check a node and note its links. A value of the wrong kind raises one of Python's own errors."""
        fields = node.get("attrs", {})
        shape = (node["type_key"], *node, *fields)
        if shape not in self._link_fields:
            self._link_fields[shape] = _link_fields(node, index)
        names, links = self._link_fields[shape], {}
        strings = (
            fields.values() if "attrs" in node else () if "data" in node or "keys" in node else node.values()
        )
        "".join(strings)  # which fails for any other kind of value
        for name in names or ():
            if link := self._indexes.get(fields[name]):
                links[name] = link
            elif fields[name] != "0" and _as_index(fields[name]):
                links[name] = self._checked_index(int(fields[name]), index)
        self.links.append(links)
        self.children.append(
            self._items(index, node) if "data" in node or "keys" in node else [*links.values()]
        )
        if names is None:
            self.strangers.add(index)
        elif node["type_key"] == "relay.Constant":
            tensor = _as_index(fields["data"])
            if tensor is None or tensor >= len(self.tensors):
                raise GraphError(f"its tensor index is out of range for {len(self.tensors)} tensors", index)
            self.tensor_links[index] = {"data": tensor}

    def _items(self, index: int, node: dict[str, Any]) -> list[int]:
        data, keys, count = node.get("data", []), node.get("keys", []), len(self.nodes)
        if type(data) is not list or type(keys) is not list:
            raise GraphError('"data" and "keys" must be lists', index)
        if keys and (len(keys) != len(data) or not all(isinstance(key, str) for key in keys)):
            raise GraphError("this map does not have one string key for each value", index)
        for item in data:
            if type(item) is not int or not 0 <= item < count:
                self._checked_index(item, index)
        return data

    def _link_strangers(self, strangers: list[int]) -> list[int]:
        """Work out the links of unknown types, and return the nodes that nothing links to.

        TVM writes only what is reachable, parents first. So a node or tensor that no known field names
        belongs to the nearest stranger before it that has its number.
        """
        orphans = {index for index, node in enumerate(self.nodes) if node["type_key"]} - {self.root}
        orphans.difference_update(chain.from_iterable(self.children))
        spare = set(range(len(self.tensors))) - {links["data"] for links in self.tensor_links.values()}
        recorded = dict(entry.partition(":")[::2] for entry in self.about.get(ROLES, "").split())
        for index in reversed(strangers):
            numbers = {name: _as_index(value) for name, value in self.nodes[index]["attrs"].items()}
            roles = recorded.get(str(index), "")
            if len(roles) != len(numbers):
                roles = _likely_roles(index, numbers, orphans, spare)
            for (name, number), role in zip(numbers.items(), roles, strict=True):
                if number is not None and role == "t" and number < len(self.tensors):
                    self.tensor_links.setdefault(index, {})[name] = number
                elif number and number < len(self.nodes) and role == "n":
                    self.links[index][name] = number
                    orphans.discard(number)
                elif number and number < len(self.nodes):
                    self.doubts.setdefault(index, []).append(number)
            self.children[index] = [*self.links[index].values()]
        return sorted(orphans)

    def _check_order(self, unclaimed: list[int], strangers: list[int]) -> None:
        # What may be a stranger's link is told by TVM's own order, which is that of the indexes.
        children = list(map(sorted, self.children)) if strangers else self.children
        order = post_order([*unclaimed, self.root, *range(len(self.nodes))], children.__getitem__)
        rank = dict(zip(order, range(len(order)), strict=True))
        for index, below in enumerate(children):
            for child in below:
                if rank[child] >= rank[index]:
                    raise GraphError(f"this node is part of a cycle through node {child}", index)
        for index in strangers:
            # A link to an ancestor would be a cycle, and one to a later node would have come first.
            doubts = [
                n for n in self.doubts.pop(index, []) if rank[n] < rank[index] and self.nodes[n]["type_key"]
            ]
            if doubts:
                self.doubts[index] = doubts

    def fingerprint(self, root: int) -> str:
        """A digest of what a node holds, whatever the numbering. Spans and inferred types do not count."""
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


def _likely_roles(index: int, numbers: dict[str, int | None], orphans: set[int], spare: set[int]) -> str:
    counts = Counter(numbers.values())

    def role(name: str, number: int | None) -> str:
        if name in NOT_COMPARED or (number and number in orphans and number > index and counts[number] == 1):
            return "n"
        return "t" if name == "data" or (number in spare and len(numbers) == 1) else "-"

    return "".join(role(*field) for field in numbers.items())


def _link_fields(node: dict[str, Any], index: int) -> list[str] | None:
    """The fields that name other nodes in all nodes of this one's shape, or None if its type is not known."""
    type_key, fields = node["type_key"], node.get("attrs", {})
    if not TYPE_KEY_PATTERN.fullmatch(type_key) or (not type_key and len(node) > 1):
        raise GraphError(f'"{clip(type_key)}" cannot be a type key', index)
    if not any(node.keys() - {"type_key"} <= allowed for allowed in _MEMBERS):
        raise GraphError(f"a node cannot have the members {clip(', '.join(node))}", index)
    if not fields or type_key in _NUMBERS or type_key in _TYPES:
        return [name for name in fields if name not in _NUMBERS.get(type_key, ())]
    record = records().get(type_key)
    if record is None or not record.fields.keys() >= fields.keys():  # an older one may lack fields
        return None
    return [name for name in fields if record.fields[name].type not in PLAIN_TYPES]
