"""Between Relay's tensors and numpy's arrays."""

from __future__ import annotations

import os
from functools import cache
from math import prod
from typing import Any

import numpy
from numpy.typing import NDArray

from relaytext.ir import Tensor, TensorType, TupleType, Type
from relaytext.ir.short import shown
from relaytext.ir.tensor import FORMATS
from relaytext.op.sizes import Refusal

Array = NDArray[Any]

#: TVM's names for the dtypes that ml_dtypes adds to numpy, and the names that they have there.
_ADDED = {"bfloat16": "bfloat16", "e4m3_float8": "float8_e4m3fn", "e5m2_float8": "float8_e5m2"}
#: The floats that are computed in float32.
NARROW_FLOATS = frozenset({"float16", *_ADDED})


@cache
def dtype_named(name: str) -> numpy.dtype[Any]:
    if name in FORMATS:
        return numpy.dtype(name)
    if name not in _ADDED:
        raise Refusal(f"numpy has no dtype {name or 'void'}, so such values cannot be computed")
    import ml_dtypes

    dtype: numpy.dtype[Any] = numpy.dtype(getattr(ml_dtypes, _ADDED[name]))
    return dtype


@cache
def name_of_dtype(dtype: numpy.dtype[Any]) -> str:
    return next((ours for ours, theirs in _ADDED.items() if theirs == dtype.name), dtype.name)


def array_of(tensor: Tensor) -> Array:
    """A read-only view of a constant's data."""
    return numpy.frombuffer(tensor.data, dtype_named(tensor.dtype)).reshape(tensor.shape)


def type_of_array(array: Array) -> TensorType:
    return TensorType.make(array.shape, name_of_dtype(array.dtype))


def type_of_value(value: Any) -> Type:
    """The type of an array, or of a tuple of such values."""
    if isinstance(value, tuple):
        return TupleType([type_of_value(field) for field in value])
    if not isinstance(value, numpy.ndarray):
        raise Refusal("an operator takes only tensors and tuples of them")
    return type_of_array(value)


def lowest(dtype: str) -> Any:
    """The value that no other of a dtype is below."""
    if "float" in dtype:
        return -numpy.inf
    return False if dtype == "bool" else numpy.iinfo(dtype_named(dtype)).min


def check_fits_in_memory(type_: Type) -> None:
    if isinstance(type_, TupleType):
        for field in type_.fields:
            check_fits_in_memory(field)
    elif isinstance(type_, TensorType):
        needed = prod(size for size in type_.shape if isinstance(size, int))
        needed *= dtype_named(type_.dtype).itemsize
        if needed > _memory():
            raise Refusal(f"{shown(type_)} takes {needed / 1e9:,.0f} GB, which is too large for memory")


@cache
def _memory() -> int:
    if not hasattr(os, "sysconf"):  # Windows grants only what it has, so numpy's own error comes in time
        return 2**62
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
