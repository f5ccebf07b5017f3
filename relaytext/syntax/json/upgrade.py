"""The nodes of an older release's JSON in the form of 0.19, which is the version that we write."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

JsonNode = dict[str, Any]

_MOVED = "Op GlobalVar TupleType FuncType IncompleteType TypeCall TypeRelation SourceName Span"
#: The classes that 0.7 renamed.
_RENAMED = {
    **{f"relay.{name}": name for name in _MOVED.split()},
    "relay.Module": "IRModule",
    "StrMap": "Map",
    "Any": "tir.Any",
    "Variable": "tir.Var",
    "SizeVar": "tir.SizeVar",
}
#: The classes whose name was in the field itself until 0.7.
_NAMED = {
    **dict.fromkeys(("relay.Id", "relay.Constructor", "GlobalVar", "TypeVar", "GlobalTypeVar"), "name_hint"),
    **dict.fromkeys(("tir.Var", "tir.SizeVar"), "name"),
}
#: The fields that were added later, and may be null.
_ADDED = {
    **dict.fromkeys(("tir.BufferLoad", "tir.BufferStore"), "predicate"),
    **dict.fromkeys(("tir.Var", "tir.SizeVar"), "type_annotation"),
    "relax.TensorStructInfo": "vdevice",
}


def upgraded(nodes: list[JsonNode], version: str) -> list[JsonNode]:
    """Every node keeps its index. A development build may have either form, so each field is looked at."""
    release = re.match(r"0\.([0-9]{1,2})", version)
    if (minor := int(release[1]) if release else 0) >= 19:  # a fork with numbers of its own may be of any age
        return nodes
    nodes = list(nodes)

    def make_a_node_of(fields: dict[str, str], name: str, new: JsonNode) -> None:
        text = fields[name]
        named = nodes[int(text)] if text.isdecimal() and int(text[:20]) < len(nodes) else {}
        if named.get("type_key") != new["type_key"] or named.get("attrs") != new.get("attrs"):
            fields[name] = str(len(nodes))
            nodes.append(new)

    for index in range(len(nodes)):
        with suppress(KeyError, TypeError, AttributeError, ValueError):  # the check that follows reports it
            node = {"repr_str" if name == "global_key" else name: v for name, v in nodes[index].items()}
            key = node["type_key"] = _RENAMED.get(node["type_key"], node["type_key"])
            if "attrs" in node:
                fields = node["attrs"] = node["attrs"].copy()
                if key in _ADDED:
                    fields.setdefault(_ADDED[key], "0")
                if key in _NAMED and minor <= 7:
                    make_a_node_of(
                        fields, _NAMED[key], {"type_key": "runtime.String", "repr_str": fields[_NAMED[key]]}
                    )
                if (
                    key in ("tir.Ramp", "tir.Broadcast")
                    and minor <= 16
                    and fields["dtype"].endswith(f"x{fields['lanes']}")
                ):
                    number = {"dtype": "int32", "span": "0", "value": fields["lanes"]}
                    make_a_node_of(fields, "lanes", {"type_key": "IntImm", "attrs": number})
            nodes[index] = node
    return nodes
