"""What a running program holds: arrays, tuples and values of data types, and the error that stops it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy

from relaytext.errors import Location, RelayValueError
from relaytext.ir import Expr, Tensor, TensorType
from relaytext.ir.order import post_order
from relaytext.ir.short import shown
from relaytext.ir.tensor import FORMATS
from relaytext.wording import clip, counted

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any]
else:
    Array = numpy.ndarray

#: An array, a tuple of values or a ``ConstructorValue``. Within a run, also a function or a reference.
Value: TypeAlias = Any

#: The dtypes that the ml_dtypes package adds to numpy, by TVM's names.
_ADDED_DTYPES = {"bfloat16": "bfloat16", "e4m3_float8": "float8_e4m3fn", "e5m2_float8": "float8_e5m2"}
_TVM_NAMES = {theirs: ours for ours, theirs in _ADDED_DTYPES.items()}


class EvaluationError(RelayValueError):
    """A program cannot be run on its inputs. ``node`` is where it stopped, and ``reason`` why."""

    def __init__(self, reason: str, node: Expr | None = None) -> None:
        text = reason
        if node and node.source:
            text = f"{node.location}: {reason}\n{node.source.excerpt(node.source.offset(node.at))}"
        super().__init__(text)
        self.reason, self.node = reason, node

    @property
    def location(self) -> Location | None:
        return self.node.location if self.node else None


class ConstructorValue:
    """A value of a data type: the name of its constructor, and the values of its fields.

    >>> ConstructorValue("Some", [numpy.array(1, "int8")])
    Some(array(1, dtype=int8))
    """

    __slots__ = ("name_hint", "fields")

    def __init__(self, name_hint: str, fields: Iterable[Value] = ()) -> None:
        self.name_hint, self.fields = name_hint, tuple(fields)

    def __repr__(self) -> str:
        return _spelled(self, levels=6)


def _spelled(value: Value, levels: int) -> str:
    if not isinstance(value, (ConstructorValue, tuple)):
        return repr(value)
    fields = [_spelled(field, levels - 1) if levels else "..." for field in fields_of(value)]
    return f"{getattr(value, 'name_hint', '')}({', '.join(fields)})"


class Reference:
    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


# Dtypes


@cache
def numpy_dtype(dtype: str) -> numpy.dtype[Any]:
    """numpy's form of one of TVM's dtypes."""
    if dtype in FORMATS:
        return numpy.dtype(dtype)
    if dtype not in _ADDED_DTYPES:
        raise RelayValueError(f"values of the dtype {clip(dtype) or 'void'} cannot be computed")
    import ml_dtypes

    added: numpy.dtype[Any] = numpy.dtype(getattr(ml_dtypes, _ADDED_DTYPES[dtype]))
    return added


@cache
def dtype_name(dtype: numpy.dtype[Any]) -> str:
    """TVM's name for a dtype of numpy's."""
    return _TVM_NAMES.get(dtype.name, dtype.name)


def is_computable(dtype: str) -> bool:
    return dtype in FORMATS or dtype in _ADDED_DTYPES


def holds_floats(array: Array) -> bool:
    return array.dtype.kind not in "biu"


def array_of(tensor: Tensor) -> Array:
    """The data of a constant, read-only and without a copy."""
    if tensor.dtype in FORMATS:
        return tensor.numpy()
    return numpy.frombuffer(tensor.data, numpy_dtype(tensor.dtype)).reshape(tensor.shape)


def tensor_type(array: Array) -> TensorType:
    return TensorType.make(array.shape, dtype_name(array.dtype))


def described(value: Value) -> str:
    """A few words for a value in a message."""
    if isinstance(value, numpy.ndarray):
        return shown(tensor_type(value))
    if isinstance(value, tuple):
        return f"a tuple of {counted(len(value), 'field')}"
    if isinstance(value, ConstructorValue):
        return f"{clip(value.name_hint)}(...)"
    return "a reference" if isinstance(value, Reference) else "a function"


# Walking a value, which may be a list of any length


def fields_of(value: Value) -> Sequence[Value]:
    if isinstance(value, ConstructorValue):
        return value.fields
    return value if isinstance(value, tuple) else ()


def parts_of(value: Value) -> list[Value]:
    """Each distinct value within a value once, after its fields."""
    by_id = {id(value): value}  # arrays cannot be hashed

    def below(key: int) -> list[int]:
        fields = fields_of(by_id[key])
        by_id.update(zip(map(id, fields), fields, strict=True))
        return [*map(id, fields)]

    return [by_id[key] for key in post_order([id(value)], below)]


def arrays_in(value: Value) -> Iterator[Array]:
    """Each distinct array within a value, from left to right."""
    parts = [value] if isinstance(value, numpy.ndarray) else parts_of(value)
    return (part for part in parts if isinstance(part, numpy.ndarray))


def with_leaves(value: Value, change: Callable[[Value], Value]) -> Value:
    """A value with ``change`` applied to all that is neither a tuple nor of a data type."""
    if isinstance(value, numpy.ndarray):
        return change(value)
    done: dict[int, Value] = {}
    for part in parts_of(value):
        fields = tuple([done[id(field)] for field in fields_of(part)])
        if isinstance(part, ConstructorValue):
            done[id(part)] = ConstructorValue(part.name_hint, fields)
        else:
            done[id(part)] = fields if isinstance(part, tuple) else change(part)
    return done[id(value)]
