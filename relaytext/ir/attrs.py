"""The attributes of calls, functions and modules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir.declare import Frozen, settle
from relaytext.ir.dtypes import DTYPE, dtype_of, normal_dtype, number_key
from relaytext.ir.limits import Nested, check_extent
from relaytext.ir.node import Constant, Expr, GlobalVar, OpaqueExpr, as_device
from relaytext.ir.opaque import MetaRef, Opaque
from relaytext.ir.ops import RecordField, operators, records
from relaytext.ir.spelling import Meta as Meta
from relaytext.ir.tensor import Tensor
from relaytext.ir.types import OpaqueType, TensorType, Type
from relaytext.target import VirtualDevice

__all__ = ["Attrs"]

#: The key that names the class of a record, where the operator does not.
TYPE_KEY = "attrs_type_key"
#: The only key of a call's attributes when they are a record that is absent or of an unknown class.
RECORD = "__record__"

_are_integers = frozenset({int}).issuperset
_PLAIN = frozenset({str, bool, float, type(None)})


class Verbatim(Frozen):
    """A value that is kept as text and not interpreted, such as the ``SEScope(...)`` of 2021."""

    text: str

    def __init__(self, text: str) -> None:
        settle(self, "text", text)

    @property
    def fingerprint(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Verbatim) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text


#: The spelling of a value that was written as a record, ``{k=1}``, and not as a map, ``{"k"=1}``.
BARE_KEYS = Meta("{}", None)


class Attrs(Nested, Frozen, Mapping[Any, Any]):
    """An immutable mapping, in the order written. Lists are tuples. ``attrs.axis`` is ``attrs["axis"]``.

    Its own fields are private, so that they hide no attribute. The functions below read them.

    >>> Attrs({"axis": 1, "strides": [2, 2]}).strides
    (2, 2)
    >>> Attrs({"k": 1}) == Attrs({"k": True})
    False
    """

    __slots__ = ("_written", "_spelling", "_measure")
    _written: dict[Any, Any]
    _spelling: Meta | None
    _measure: _Measure

    def __new__(cls, items: Any = (), spelling: Meta | None = None) -> Attrs:
        measure = _Measure()
        return made_attrs(
            measure.mapping(items._written if type(items) is Attrs else items, 1), spelling, measure
        )

    @property
    def _depth(self) -> int:
        return self._measure.depth

    def _parts(self) -> list[Nested]:
        values = [*self._written, *self._written.values()]
        for value in values:
            values += value if isinstance(value, tuple) else ()
        return [value for value in values if isinstance(value, Nested)]

    def __getitem__(self, key: Any) -> Any:
        return plain(self._written[key])

    def __getattr__(self, name: str) -> Any:
        if name in Attrs.__slots__ or name.startswith("__") or name not in self._written:
            raise AttributeError(f"{name} is not written here; call.attr({name!r}) also gives a default")
        return self[name]

    def get(self, key: Any, default: Any = None) -> Any:
        return plain(self._written[key]) if key in self._written else default

    def __contains__(self, key: object) -> bool:
        return key in self._written

    def __iter__(self) -> Iterator[Any]:
        return iter(self._written)

    def __len__(self) -> int:
        return len(self._written)

    def __or__(self, changes: Mapping[Any, Any]) -> Attrs:
        return Attrs(self._written | Attrs(changes)._written, BARE_KEYS if has_bare_keys(self) else None)

    def __eq__(self, other: object) -> bool:
        try:
            return isinstance(other, Mapping) and value_key(self) == value_key(Attrs(other))
        except (RelayTypeError, RelayValueError):
            return False

    def __hash__(self) -> int:
        return hash(value_key(self))

    def __repr__(self) -> str:
        return f"Attrs({dict(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Attrs, (self._written, self._spelling)


#: The values with their spelling, that is, some inside a Meta.
as_written: Callable[[Attrs], Mapping[Any, Any]] = attrgetter("_written")
#: BARE_KEYS, or for a call's attributes the class they were read as ("" for null) and their metadata entry.
spelling_of: Callable[[Attrs], Meta | None] = attrgetter("_spelling")
#: The expressions among the values, at any depth.
exprs_in: Callable[[Attrs], Sequence[Expr]] = attrgetter("_measure.exprs")


def has_bare_keys(attrs: Attrs) -> bool:
    return attrs._spelling == BARE_KEYS


def as_attrs(items: Any) -> Attrs:
    return Attrs(items) if items else NO_ATTRS


def made_attrs(written: dict[Any, Any], spelling: Meta | None, measure: _Measure) -> Attrs:
    attrs = object.__new__(Attrs)
    settle(attrs, "_written", written)
    settle(attrs, "_spelling", spelling)
    settle(attrs, "_measure", measure)
    return attrs


class _Measure:
    """Freezes the values of one mapping. It notes their extent, and the expressions among them."""

    __slots__ = ("depth", "size", "exprs")

    def __init__(self) -> None:
        self.depth = self.size = 1
        self.exprs: list[Expr] = []

    def mapping(self, items: Any, depth: int) -> dict[Any, Any]:
        pairs = items if type(items) is list or not isinstance(items, (dict, Mapping)) else items.items()
        written = {}
        try:
            for key, value in pairs:
                written[key if type(key) is str else self.frozen(key, depth)] = self.frozen(value, depth)
        except (RelayTypeError, RelayValueError):
            raise
        except (TypeError, ValueError):
            raise RelayTypeError(f"attributes are a mapping, not {type(items).__name__}") from None
        return written

    def frozen(self, value: Any, depth: int) -> Any:
        self.size += 1
        if type(value) in _PLAIN or (type(value) is int and abs(value) < 2**63):
            return value
        if type(value) is Meta:
            return Meta(value.type_key, self.frozen(value.value, depth), value.entry)
        if isinstance(value, (list, tuple)):
            self._reach(depth)
            if _are_integers(map(type, value)) and sum(map(abs, value)) < 2**63:
                self.size += len(value)
                return tuple(value)
            return tuple([self.frozen(item, depth + 1) for item in value])
        if isinstance(value, Mapping):
            if not isinstance(value, Attrs):
                check_extent("attribute value", depth)  # on the way down, before the stack runs out
                inner = _Measure()
                value = made_attrs(inner.mapping(value, depth + 1), None, inner)
                inner.depth = max(inner.depth - depth, 1)
            self.size += value._measure.size
            self.exprs += value._measure.exprs
            self._reach(depth + value._depth)
            return value
        value = _as_text_gives_it(value)
        if isinstance(value, Expr):
            self.exprs.append(value)
        elif hasattr(value, "__array__"):
            return value.item() if value.shape == () and not hasattr(value, "__len__") else Tensor.of(value)
        elif isinstance(value, (int, float)):
            dtype_of(value)
        elif hasattr(type(value), "fingerprint"):
            self._reach(depth + getattr(value, "_depth", 0))
        else:
            raise RelayTypeError(f"an attribute cannot hold a {type(value).__name__}")
        return value

    def _reach(self, depth: int) -> None:
        if depth > self.depth:
            self.depth = depth
        check_extent("attribute value", depth, self.size)


def leaves_of(value: Any) -> Iterator[Any]:
    """What is within a type or an attribute value and holds nothing else, in an order that spelling keeps."""
    stack = [value]
    while stack:
        value = stack.pop()
        if type(value) is TensorType:
            yield from (*value.shape, value.dtype)
        elif type(value) is Attrs:
            stack += sorted(value._written.items(), key=lambda item: value_key(item[0]), reverse=True)
        elif isinstance(value, (Type, Expr)):
            stack += [getattr(value, key) for key, spec in value.declared.items() if spec.role == "data"][
                ::-1
            ]
        elif isinstance(value, tuple):
            stack += [value.value] if isinstance(value, Meta) else value[::-1]
        else:
            yield value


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
    if type(value) is Meta:
        value = value.value
    if type(value) is tuple and not _are_integers(map(type, value)):
        return tuple(map(plain, value))
    return value


def value_key(value: Any, expr_key: Callable[[Expr], object] = id) -> str:
    """A text that is the same exactly for equal attribute values."""
    if type(value) is int:
        return number_key(value)
    if type(value) is Meta:
        value = value.value
    if value is None or isinstance(value, str):
        return repr(value)
    if type(value) is tuple and _are_integers(map(type, value)):
        return f"[{', '.join(map(number_key, value))}]"
    if isinstance(value, GlobalVar):
        return f"@{value.name_hint!r}"
    if isinstance(value, (int, float)):
        return number_key(value)
    if isinstance(value, (tuple, list)):
        return f"[{', '.join([value_key(item, expr_key) for item in value])}]"
    if isinstance(value, (dict, Attrs)):
        items = (value._written if type(value) is Attrs else value).items()
        pairs = sorted([f"{value_key(key, expr_key)}={value_key(item, expr_key)}" for key, item in items])
        return f"{{{', '.join(pairs)}}}"
    return (
        f"<{expr_key(value)}>" if isinstance(value, Expr) else f"<{type(value).__name__} {value.fingerprint}>"
    )


def fields_of(op_name: str | None, attrs: Attrs) -> Mapping[str, RecordField]:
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
    strings = [key for key, value in attrs._written.items() if isinstance(plain(value), str)]
    return [key for key in strings if key in fields and fields[key].type == "device"]


def essential(attrs: Attrs, fields: Mapping[str, RecordField]) -> dict[Any, Any]:
    """What a call's attributes say: each value in its field's type, and none that is the default.

    >>> essential(Attrs({"axis": -1}), operators()["nn.softmax"].fields)
    {}
    >>> essential(Attrs({"alpha": 1}), operators()["nn.leaky_relu"].fields)
    {'alpha': 1.0}
    """
    found = stated(attrs, fields)
    for key, field in () if RECORD in attrs else fields.items():
        if field.required and field.default:
            found.setdefault(key, field.default)
        elif field.required and field.may_be_left_out and plain(found.get(key, "")) is None:
            del found[key]
    return found


def stated(attrs: Attrs, fields: Mapping[str, RecordField]) -> dict[Any, Any]:
    """The same as TVM prints it, which shows a required attribute even if it is None."""
    found = {}
    for key, value in attrs._written.items():
        if (field := fields.get(key)) is not None:
            value = converted(value, field)
            if not field.required and _is_default(value, field):
                continue
        found[key] = value
    return found


def _is_default(value: Any, field: RecordField) -> bool:
    default = converted(field.default, field)
    if type(value) is str or value is None:
        return bool(value == default)
    # Python's equality is the quicker and the looser: it takes 1 for True, and 0.0 for -0.0.
    might_be = plain(value) == default or isinstance(default, dict)
    return might_be and value_key(value) == value_key(default)


def converted(written: Any, field: RecordField) -> Any:
    """A value as TVM stores it in a field. One that does not suit the field is left as it is."""
    value = written.value if isinstance(written, Meta) else written
    try:
        if field.type == "float" and isinstance(value, (int, float)):
            return float(value)
        if field.type in ("int", "bool", "Bool") and isinstance(value, int):
            return bool(value) if field.type != "int" and value in (0, 1) else int(value)
        if field.type == "dtype" and isinstance(value, str) and DTYPE.fullmatch(value):
            return normal_dtype(value)
        if field.type == "device" and (value is None or isinstance(value, str)):
            return as_device(value)
    except RelayValueError:
        pass
    return written
