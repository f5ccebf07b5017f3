"""What TVM's JSON calls each kind of node. The fields follow from the kind's declaration."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from relaytext import ir
from relaytext.ir import expr
from relaytext.ir.declare import Field, Node
from relaytext.target import Target, VirtualDevice

CONSTANT, DEVICE = "relay.Constant", "VirtualDevice"
#: A node of our own, for an absent ``meta[...]`` within an entry of the metadata.
ABSENT = "relaytext.Absent"
BOXES = {bool: "runtime.BoxBool", int: "runtime.BoxInt", float: "runtime.BoxFloat"}

_RELAY = """Var Constant Constructor Clause PatternWildcard PatternVar PatternTuple PatternConstructor
    TypeData TensorType RefType"""
_SHARED = "Op GlobalVar GlobalTypeVar TypeVar TypeCall TupleType FuncType"


_COMPOUND = [
    kind
    for kind in map(vars(expr).get, expr.__all__)
    if isinstance(kind, type) and issubclass(kind, ir.Expr) and not kind.is_atom
]
#: The declared kinds, by TVM's names for them.
KINDS: dict[str, type[Node]] = {
    **{f"relay.{kind.__name__}": kind for kind in _COMPOUND},
    **{f"relay.{name}": getattr(ir, name) for name in _RELAY.split()},
    **{name: getattr(ir, name) for name in _SHARED.split()},
}
_TYPE_KEYS: dict[type, str] = {
    **{kind: key for key, kind in KINDS.items()},
    **dict.fromkeys([bool, int, ir.IntImm], "IntImm"),
    **dict.fromkeys([float, ir.FloatImm], "FloatImm"),
    str: "runtime.String",
    tuple: "Array",
    ir.Attrs: "Map",
    ir.Tensor: "runtime.NDArray",
    ir.Any: "tir.Any",
    Target: "Target",
    VirtualDevice: DEVICE,
}
_FIELD_KEYS = {"checked_type": "_checked_type_", "virtual_device": "virtual_device_"}
_ONLY_IN_TEXT = ("source", "at", "spelling", "implicit")


class Slot(NamedTuple):
    """A field of a node, as the JSON has it."""

    name: str
    key: str
    field: Field
    #: Whether the JSON holds the value itself, and not the index of another node.
    is_plain: bool


@cache
def slots(kind: type[Node]) -> tuple[Slot, ...]:
    def slot(name: str, field: Field) -> Slot:
        key = "vid" if kind is ir.Var and name == "name_hint" else _FIELD_KEYS.get(name, name)
        return Slot(
            name,
            key,
            field,
            field.kind in (int, bool) or name == "dtype" or (kind, name) == (ir.Constant, "data"),
        )

    fields = kind.declared.items()
    return tuple(slot(name, f) for name, f in fields if f.role != "derived" and name not in _ONLY_IN_TEXT)


def type_key(value: Any) -> str:
    """TVM's name for the class of a value."""
    if known := _TYPE_KEYS.get(type(value)):
        return known
    if isinstance(value, (ir.OpaqueExpr, ir.OpaqueType)) and not isinstance(value.node, str):
        return value.node.type_key
    return f"relay.{type(value).__name__}"


class SharedName(str):
    """The name of several variables that have one ``relay.Id``, which TVM's equality notices."""
