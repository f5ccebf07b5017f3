"""Operators that work on each element, with or without broadcasting."""

from __future__ import annotations

from functools import reduce

import numpy

from relaytext.export.lowerings import COMMON_FLOATS, LONG_INTEGERS, lowering
from relaytext.export.nodes import fenced, node
from relaytext.export.writing import element_type
from relaytext.ir import TensorType
from relaytext.ir.dtypes import int_range, layout
from relaytext.op.expand.terms import Term, apply, constant
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal

_CAPITALIZED = "abs cos equal erf exp greater less log sigmoid sign sin sqrt tanh"
_ONLY_FLOAT32 = "acos acosh asin asinh atan atanh cosh sinh tan"
_NODES = {name: name.capitalize() for name in f"{_CAPITALIZED} {_ONLY_FLOAT32}".split()} | {
    "add": "Add",
    "divide": "Div",
    "greater_equal": "GreaterOrEqual",
    "less_equal": "LessOrEqual",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "subtract": "Sub",
}


@lowering(" ".join(_NODES))
def same_node(call: Site, *args: Term) -> Term:
    if args[0].dtype == "float64" and call.name == "erf":  # which TVM too computes in float32
        return apply("erf", args[0].astype("float32"))
    if args[0].dtype == "float64" and call.name in _ONLY_FLOAT32.split():
        raise Refusal(f"onnxruntime has no {_NODES[call.name]} for float64")
    if args[0].dtype == "float64" and call.name == "cos":  # which onnxruntime 1.23 lacks
        sine = apply("sin", args[0] / 2)
        return 1 - 2 * sine * sine
    if args[0].dtype in LONG_INTEGERS and call.name in ("maximum", "minimum"):
        lhs, rhs = args
        return apply("where", lhs > rhs if call.name == "maximum" else lhs < rhs, lhs, rhs)
    if args[0].dtype in LONG_INTEGERS and call.name == "sign":
        return (args[0] > 0).astype("int32") - (args[0] < 0).astype("int32")
    if args[0].dtype == "bool" and call.name == "add":
        return node("Xor", call.made, *args)
    result = node(_NODES[call.name], call.made, *args)
    return fenced(result) if _is_fused_wrongly(call.name, args[0]) else result


def _is_fused_wrongly(name: str, first: Term) -> bool:
    """onnxruntime makes ``1 / x * y`` a ``y / x`` even for integers, and has no swish for float64."""
    if name == "divide" and not first.is_float:
        return first.value is not None and first.value.size == 1 and first.value.item() == 1
    return name == "sigmoid" and first.dtype == "float64"


@lowering("ceil floor")
def rounded(call: Site, data: Term) -> Term:
    return node(call.name.capitalize(), call.made, data) if data.is_float else data


@lowering("negative")
def negative(call: Site, data: Term) -> Term:
    return 0 - data if data.dtype == "uint64" else node("Neg", call.made, data)


@lowering("nn.relu")
def relu(call: Site, data: Term) -> Term:
    # onnxruntime fails to fuse a Relu of float64 with a Clip.
    return node("Relu", call.made, data) if data.dtype in COMMON_FLOATS else apply("maximum", data, 0)


@lowering("nn.leaky_relu")
def leaky_relu(call: Site, data: Term) -> Term | None:
    if data.dtype not in COMMON_FLOATS:
        return None
    return node("LeakyRelu", call.made, data, alpha=float(call.number("alpha")))


@lowering("nn.prelu")
def prelu(call: Site, data: Term, alpha: Term) -> Term | None:
    if data.dtype not in COMMON_FLOATS:
        return None
    return node("PRelu", call.made, data, alpha.along(call.axis(), data.rank))


@lowering("clip")
def clip(call: Site, data: Term) -> Term:
    least, most = call.number("a_min"), call.number("a_max")
    if data.dtype.startswith(("int", "uint")):
        limits = int_range(data.dtype)
        least, most = (int(min(max(bound, limits[0]), limits[-1])) for bound in (least, most))
    bounds = constant(least, data.dtype), constant(max(least, most), data.dtype)
    return data.clip(*bounds) if data.dtype in LONG_INTEGERS else node("Clip", call.made, data, *bounds)


@lowering("where")
def where(call: Site, condition: Term, lhs: Term, rhs: Term) -> Term:
    if lhs.dtype == "uint64":
        return apply("where", condition, lhs.astype("int64"), rhs.astype("int64"))
    return node("Where", call.made, is_not_zero(condition), lhs, rhs)


def is_not_zero(data: Term) -> Term:
    return data if data.dtype == "bool" else apply("not_equal", data, 0)


@lowering("logical_and logical_not logical_or logical_xor")
def logical(call: Site, *args: Term) -> Term:
    result = TensorType(call.made.shape, "bool")
    return node(call.name.removeprefix("logical_").capitalize(), result, *map(is_not_zero, args))


@lowering("bitwise_and bitwise_not bitwise_or bitwise_xor")
def bitwise(call: Site, *args: Term) -> Term:
    kind = call.name.removeprefix("bitwise_").capitalize()
    return node(kind if args[0].dtype == "bool" else f"Bitwise{kind}", call.made, *args)


@lowering("mod")
def mod(call: Site, lhs: Term, rhs: Term) -> Term:
    # onnxruntime takes the fmod of integers through floats, which loses bits.
    return node("Mod", call.made, lhs, rhs, fmod=1) if lhs.is_float else lhs - lhs / rhs * rhs


@lowering("floor_mod")
def floor_mod(call: Site, lhs: Term, rhs: Term) -> Term | None:
    return None if lhs.is_float else node("Mod", call.made, lhs, rhs)


@lowering("power")
def power(call: Site, lhs: Term, rhs: Term) -> Term:
    if lhs.is_float:
        result = node("Pow", call.made, lhs, rhs)
        # Where onnxruntime fuses this into a norm, it loses a float64 epsilon and fails on one column.
        return fenced(result) if lhs.dtype == "float64" or tuple(lhs.shape[-1:]) == (1,) else result
    exponent = rhs.known()
    if exponent is None or exponent.size > 1 or rhs.rank > lhs.rank or not 1 <= exponent.item() <= 64:
        raise Refusal("ONNX's Pow is not exact on integers, so the exponent must be a constant from 1 to 64")
    product: Term = reduce(Term.__mul__, [lhs] * exponent.item())
    return product


def _power_of_two(exponent: Term) -> Term:
    if (known := exponent.known()) is not None:
        return constant(numpy.uint64(1) << known.astype("uint64"))
    result = TensorType(exponent.shape, "uint64")
    return node("BitShift", result, constant(1, "uint64"), exponent.astype("uint64"), direction="LEFT")


@lowering("left_shift right_shift")
def shift(call: Site, lhs: Term, rhs: Term) -> Term:
    """ONNX shifts only unsigned integers, so a shift is a product, or a quotient that is rounded down."""
    if lhs.is_float:
        raise Refusal(f"ONNX has no BitShift for {lhs.dtype}")
    if call.name == "left_shift":
        return lhs * _power_of_two(rhs).astype(lhs.dtype)
    if lhs.dtype == "uint64":
        return lhs / _power_of_two(rhs)
    known = rhs.known()
    if lhs.dtype == "int64" and (known is None or (known > 62).any()):  # 2 ** 63 is no int64
        first = rhs.clip(0, 1)
        return _divided_down(_divided_down(lhs, first), rhs - first)
    return _divided_down(lhs.astype("int64"), rhs)


def _divided_down(data: Term, exponent: Term) -> Term:
    divisor = _power_of_two(exponent).astype("int64")
    return (data - data % divisor) / divisor


@lowering("cast")
def cast(call: Site, data: Term) -> Term:
    if data.dtype == call.made.dtype:
        return data
    if data.is_float and call.made.dtype == "bool":  # NaN is false
        return apply("abs", data) > 0
    return node("Cast", call.made, data, to=element_type(call.made.dtype))


@lowering("reinterpret")
def reinterpret(call: Site, data: Term) -> Term:
    kinds = {layout(dtype).kind for dtype in (data.dtype, call.made.dtype)}
    if data.dtype != call.made.dtype and (not kinds <= {"int", "uint"} or call.made.dtype == "bool"):
        raise Refusal("ONNX cannot reinterpret the bits of a float or a bool")
    return data
