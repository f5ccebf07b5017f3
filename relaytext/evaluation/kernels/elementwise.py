"""Operators that work on each element, with or without broadcasting."""

from __future__ import annotations

import math
from typing import Any

import numpy

from relaytext.evaluation.kernels import kernel, moving_kernel
from relaytext.op.arrays import Array, dtype_named
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal

_SAME_NAME = """abs bitwise_and bitwise_not bitwise_or bitwise_xor ceil cos cosh equal exp floor
    greater greater_equal isfinite isinf isnan less less_equal log log10 log2 logical_and logical_not
    logical_or logical_xor maximum minimum multiply not_equal sign sin sinh sqrt tan tanh trunc"""
_UFUNCS = {name: getattr(numpy, name) for name in _SAME_NAME.split()}
_UFUNCS |= {
    f"a{name}": getattr(numpy, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")
}
_ROUNDING = ("ceil", "floor", "trunc")


@kernel(" ".join(_UFUNCS.keys() - _ROUNDING))
def ufunc(call: Site, *args: Array) -> Any:
    return _UFUNCS[call.name](*args)


@kernel(" ".join(_ROUNDING))
def rounded(call: Site, data: Array) -> Any:
    return _UFUNCS[call.name](data) if data.dtype.kind == "f" else data


@kernel("add")
def add(call: Site, lhs: Array, rhs: Array) -> Any:
    return lhs ^ rhs if lhs.dtype.kind == "b" else lhs + rhs  # a bool is an integer of one bit, and wraps


@kernel("subtract")
def subtract(call: Site, lhs: Array, rhs: Array) -> Any:
    return lhs ^ rhs if lhs.dtype.kind == "b" else lhs - rhs


@kernel("negative")
def negative(call: Site, data: Array) -> Any:
    return data if data.dtype.kind == "b" else -data


@kernel("nn.relu")
def relu(call: Site, data: Array) -> Any:
    return numpy.maximum(data, data.dtype.type(0))


@kernel("sigmoid")
def sigmoid(call: Site, data: Array) -> Any:
    return 1 / (1 + numpy.exp(-data))


@kernel("clip")
def clip(call: Site, data: Array) -> Any:
    bounds = [call.number("a_min"), call.number("a_max")]
    if data.dtype.kind in "iu":
        limits = numpy.iinfo(data.dtype)
        bounds = [int(min(max(bound, limits.min), limits.max)) for bound in bounds]
    least, most = map(data.dtype.type, bounds)
    return data.clip(least, max(least, most))


@kernel("where")
def where(call: Site, condition: Array, lhs: Array, rhs: Array) -> Any:
    return numpy.where(condition, lhs, rhs)


# erf(x) / x as a ratio of polynomials in x², fitted up to where erf is 1 in float32. The error is 2e-8.
_ERF_ABOVE = (2.05010108e-06, 0.000284881126, 0.00376554472, 0.0527485037, 0.190404778, 1.12837915)
_ERF_BELOW = (3.80917733e-05, 0.00116251797, 0.0149690732, 0.114108417, 0.502074583, 1.0)
#: Here the ratio has passed 1, so that a large argument gives exactly 1.
_ERF_LIMIT = 4.5
#: So many elements stay in the processor's cache through all the steps.
_PIECE = 2**15


@kernel("erf")
def erf(call: Site, data: Array) -> Array:
    if data.dtype != "float32":
        return numpy.array([math.erf(each) for each in data.ravel().tolist()]).reshape(data.shape)
    result = data.ravel().clip(-_ERF_LIMIT, _ERF_LIMIT)
    for start in range(0, result.size, _PIECE):
        piece = result[start : start + _PIECE]
        squares = piece * piece
        piece *= _polynomial(_ERF_ABOVE, squares)
        piece /= _polynomial(_ERF_BELOW, squares)
        piece.clip(-1, 1, out=piece)
    return result.reshape(data.shape)


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    result = x * coefficients[0]
    for coefficient in coefficients[1:-1]:
        result += coefficient
        result *= x
    result += coefficients[-1]
    return result


# What is undefined for some values


def _check_divisor(divisor: Array) -> None:
    if not divisor.all():
        raise Refusal("an integer is divided by zero")


@kernel("divide")
def divide(call: Site, lhs: Array, rhs: Array) -> Any:
    if lhs.dtype.kind == "f":
        return lhs / rhs
    _check_divisor(rhs)
    return (lhs - numpy.fmod(lhs, rhs)) // rhs


@kernel("mod")
def mod(call: Site, lhs: Array, rhs: Array) -> Any:
    if lhs.dtype.kind != "f":
        _check_divisor(rhs)
    return numpy.fmod(lhs, rhs)


@kernel("floor_divide")
def floor_divide(call: Site, lhs: Array, rhs: Array) -> Any:
    if lhs.dtype.kind == "f":
        return numpy.floor(lhs / rhs)
    _check_divisor(rhs)
    return lhs // rhs


@kernel("power")
def power(call: Site, lhs: Array, rhs: Array) -> Any:
    if rhs.size == 1 and rhs.ndim <= lhs.ndim and (exponent := rhs.item()) in (2, 3):
        return lhs * lhs if exponent == 2 else lhs * lhs * lhs  # numpy's power is a hundred times slower
    if lhs.dtype.kind == "i" and (rhs < 0).any():
        raise Refusal("an integer is raised to a negative power")
    return numpy.power(lhs, rhs)


@kernel("left_shift right_shift")
def shift(call: Site, lhs: Array, rhs: Array) -> Any:
    if rhs.size and not 0 <= rhs.min() <= rhs.max() < 8 * lhs.itemsize:
        raise Refusal(f"a shift of {lhs.dtype} must be from 0 to {8 * lhs.itemsize - 1}")
    return lhs << rhs if call.name == "left_shift" else lhs >> rhs


@kernel("cast")
def cast(call: Site, data: Array) -> Array:
    dtype = dtype_named(call.made.dtype)
    if data.dtype.kind == "f" and dtype.kind == "b":
        return abs(data) > 0  # NaN is false
    if data.dtype.kind == "f" and dtype.kind in "iu" and data.size:
        limits = numpy.iinfo(dtype)
        for extreme in (float(data.min()), float(data.max())):
            if not limits.min - 1 < extreme < limits.max + 1:
                raise Refusal(f"{extreme:g} does not fit in {dtype}")
    return data


@moving_kernel("reinterpret")
def reinterpret(call: Site, data: Array) -> Array:
    return data.view(dtype_named(call.made.dtype))
