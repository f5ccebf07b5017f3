"""The attributes of calls, functions and modules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir.dtypes import DTYPE, dtype_of, normal_dtype, number_key
from relaytext.ir.limits import check_extent
from relaytext.ir.nested import Nested
from relaytext.ir.node import Constant, Expr, GlobalVar, OpaqueExpr, as_device
from relaytext.ir.opaque import MetaRef, Opaque
from relaytext.ir.ops import Field, operators, records
from relaytext.ir.tensor import Tensor
from relaytext.ir.types import OpaqueType
from relaytext.target import VirtualDevice

#: The key that names the class of a record, where the operator does not.
TYPE_KEY = "attrs_type_key"
#: The only key of a call's attributes when they are a record that is absent or of an unknown class.
RECORD = "__record__"

_PLAIN = frozenset({str, bool, float, type(None)})


class Meta(NamedTuple):
    """A value that was spelled ``meta[type_key][...]``, and the entry it came from, if there was one."""

    type_key: str
    value: Any
    entry: Opaque | None = None


@dataclass(frozen=True, slots=True)
class Verbatim:
    """A value that is kept as text and not interpreted: the ``SEScope(...)`` of 2021."""

    fingerprint: str


class Attrs(Nested, Mapping[Any, Any]):
    """An immutable mapping, in the order written. Lists are tuples. ``attrs.axis`` is ``attrs["axis"]``.

    >>> Attrs({"axis": 1, "strides": [2, 2]}).strides
    (2, 2)
    >>> Attrs({"k": 1}) == Attrs({"k": True})
    False
    """

    __slots__ = ("written", "bare_keys", "record", "depth", "size", "exprs")
    depth: int

    def __init__(self, items: Any = (), *, bare_keys: bool = False, record: Meta | None = None) -> None:
        #: True if, as a value, it was spelled as a record, ``{k=1}``, and not as a map, ``{"k"=1}``.
        self.bare_keys = bare_keys
        #: For a call's attributes, the class they were read as ("" for null) and their metadata entry.
        self.record = record
        self.depth = self.size = 1
        #: The expressions among the values, at any depth.
        self.exprs: list[Expr] = []
        #: The values with their spelling, that is, some inside a Meta.
        self.written: dict[Any, Any] = {}
        items = items.written if type(items) is Attrs else items
        for key, value in items if type(items) is list or not isinstance(items, Mapping) else items.items():
            self.written[key if type(key) is str else self._frozen(key, 1)] = self._frozen(value, 1)

    def _frozen(self, value: Any, depth: int) -> Any:
        self.size += 1
        if type(value) in _PLAIN or (type(value) is int and abs(value) < 2**63):
            return value
        if isinstance(value, Meta):
            return value._replace(value=self._frozen(value.value, depth))
        if isinstance(value, (list, tuple)):
            self._reach(depth)
            return tuple([self._frozen(item, depth + 1) for item in value])
        if isinstance(value, Mapping):
            inner = value if isinstance(value, Attrs) else Attrs._nested(value, depth)
            self.size += inner.size
            self.exprs += inner.exprs
            self._reach(depth + inner.depth)
            return inner
        value = _as_text_gives_it(value)
        if isinstance(value, Expr):
            self.exprs.append(value)
        elif hasattr(value, "__array__"):
            return value.item() if value.shape == () and not hasattr(value, "__len__") else Tensor.of(value)
        elif isinstance(value, (int, float)):
            dtype_of(value)
        elif hasattr(type(value), "fingerprint"):
            self._reach(depth + getattr(value, "depth", 0))
        else:
            raise RelayTypeError(f"an attribute cannot hold a {type(value).__name__}")
        return value

    @classmethod
    def _nested(cls, items: Mapping[Any, Any], depth: int) -> Attrs:
        """Like ``Attrs(items)``, but refuses on the way down, before the stack runs out."""
        check_extent("attribute value", depth)
        self = cls()
        for key, value in items.items():
            self.written[self._frozen(key, depth + 1)] = self._frozen(value, depth + 1)
        self.depth = max(self.depth - depth, 1)
        return self

    def _reach(self, depth: int) -> None:
        self.depth = max(self.depth, depth)
        check_extent("attribute value", depth, self.size)

    def parts(self) -> list[Nested]:
        values = [*self.written, *self.written.values()]
        for value in values:
            values += value if isinstance(value, tuple) else ()
        return [value for value in values if isinstance(value, Nested)]

    def __getitem__(self, key: Any) -> Any:
        return plain(self.written[key])

    def __getattr__(self, name: str) -> Any:
        if name in Attrs.__slots__ or name.startswith("__") or name not in self.written:
            raise AttributeError(f"there is no attribute {name!r}")
        return self[name]

    def __contains__(self, key: object) -> bool:
        return key in self.written

    def __iter__(self) -> Iterator[Any]:
        return iter(self.written)

    def __len__(self) -> int:
        return len(self.written)

    def __or__(self, changes: Mapping[Any, Any]) -> Attrs:
        return Attrs(self.written | Attrs(changes).written, bare_keys=self.bare_keys)

    def __eq__(self, other: object) -> bool:
        try:
            return isinstance(other, Mapping) and value_key(self) == value_key(Attrs(other))
        except (RelayTypeError, RelayValueError):
            return False

    def __hash__(self) -> int:
        return hash(value_key(self))

    def __repr__(self) -> str:
        return f"Attrs({dict(self)!r})"


def _as_text_gives_it(value: Any) -> Any:
    """In an attribute, ``meta[...]`` does not say whether it is meant as an expression or as a type."""
    if isinstance(value, (OpaqueExpr, OpaqueType, Constant)):
        inner = value.data if isinstance(value, Constant) else value.node
        value = inner if isinstance(inner, (Opaque, MetaRef)) else value
    is_device = isinstance(value, MetaRef) and value.type_key == "VirtualDevice"
    return VirtualDevice.absent(value.index) if is_device else value


NO_ATTRS = Attrs()


def plain(value: Any) -> Any:
    """A value without its spelling."""
    if isinstance(value, Meta):
        value = value.value
    return tuple(map(plain, value)) if type(value) is tuple else value


def value_key(value: Any, expr_key: Callable[[Expr], object] = id) -> str:
    """A text that is the same exactly for equal attribute values."""
    if isinstance(value, Meta):
        value = value.value
    if value is None or isinstance(value, (str, GlobalVar)):
        return f"@{value.name_hint!r}" if isinstance(value, GlobalVar) else repr(value)
    if isinstance(value, (int, float)):
        return number_key(value)
    if isinstance(value, (tuple, list)):
        return f"[{', '.join([value_key(item, expr_key) for item in value])}]"
    if isinstance(value, (Attrs, dict)):
        items = (value.written if isinstance(value, Attrs) else value).items()
        pairs = sorted([f"{value_key(key, expr_key)}={value_key(item, expr_key)}" for key, item in items])
        return f"{{{', '.join(pairs)}}}"
    return (
        f"<{expr_key(value)}>" if isinstance(value, Expr) else f"<{type(value).__name__} {value.fingerprint}>"
    )


def fields_of(op_name: str | None, attrs: Attrs) -> Mapping[str, Field]:
    """The typed fields that a call's attributes belong to, as far as they are known."""
    if isinstance(type_key := attrs.get(TYPE_KEY), str):
        return records()[type_key].fields if type_key in records() else {}
    return operators()[op_name].fields if op_name in operators() else {}


#: The operators whose attributes name a device.
DEVICE_OPERATORS = ("on_device", "device_copy", "memory.alloc_storage")


def short_devices(op_name: str | None, attrs: Attrs) -> list[str]:
    """The keys whose values are strings, such as "cuda:0", where the operator takes a device."""
    if op_name not in DEVICE_OPERATORS:
        return []
    fields = operators()[op_name].fields
    strings = [key for key, value in attrs.written.items() if isinstance(plain(value), str)]
    return [key for key in strings if key in fields and fields[key].type == "device"]


def essential(attrs: Attrs, fields: Mapping[str, Field]) -> dict[Any, Any]:
    """What a call's attributes say: each value in its field's type, and none that is the default.

    >>> essential(Attrs({"axis": -1}), operators()["nn.softmax"].fields)
    {}
    >>> essential(Attrs({"alpha": 1}), operators()["nn.leaky_relu"].fields)
    {'alpha': 1.0}
    """
    found = {}
    for key, value in attrs.written.items():
        if (field := fields.get(key)) is not None:
            value = converted(value, field)
            if not field.required and _is_default(value, field):
                continue
        found[key] = value
    return found


def _is_default(value: Any, field: Field) -> bool:
    default = converted(field.default, field)
    if type(value) is str or value is None:
        return bool(value == default)
    # Python's equality is the quicker and the looser: it takes 1 for True, and 0.0 for -0.0.
    might_be = plain(value) == default or isinstance(default, dict)
    return might_be and value_key(value) == value_key(default)


def converted(written: Any, field: Field) -> Any:
    """A value as TVM stores it in a field. One that does not suit the field is left as it is."""
    value = written.value if isinstance(written, Meta) else written
    try:
        if field.type == "float" and isinstance(value, (int, float)):
            return float(value)
        if field.type in ("int", "bool") and isinstance(value, int):
            return bool(value) if field.type == "bool" and value in (0, 1) else int(value)
        if field.type == "dtype" and isinstance(value, str) and DTYPE.fullmatch(value):
            return normal_dtype(value)
        if field.type == "device" and (value is None or isinstance(value, str)):
            return as_device(value)
    except RelayValueError:
        pass
    return written
