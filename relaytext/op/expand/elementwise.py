"""Operators on each element that are a formula of others."""

from __future__ import annotations

import math
from typing import Any

from relaytext.ir import Call
from relaytext.op.expand import expansion
from relaytext.op.expand.terms import Term, apply, as_term, where
from relaytext.op.site import Site
from relaytext.op.sizes import numbers

#: The operators that give their argument back, whatever it is.
_IDENTITIES = """annotation.bitpack_end annotation.bitpack_start annotation.cast_hint annotation.checkpoint
    annotation.compiler_begin annotation.compiler_end annotation.stop_fusion annotation.with_funcid copy debug
    device_copy on_device"""
_IDENTITY_NAMES = frozenset(_IDENTITIES.split())


def is_identity(call: Call) -> bool:
    """Such a call needs no types, so its argument may even be a function or a reference."""
    return call.op_name in _IDENTITY_NAMES and len(call.args) == 1


@expansion(_IDENTITIES)
def identity(call: Site, data: Any) -> Any:
    return data


@expansion("fast_erf fast_exp fast_tanh")
def fast(call: Site, data: Term) -> Term:
    return apply(call.name.removeprefix("fast_"), data)


@expansion("log2 log10")
def logarithm(call: Site, data: Term) -> Term:
    return apply("log", data.widened()) / math.log(int(call.name.removeprefix("log")))


@expansion("rsqrt")
def rsqrt(call: Site, data: Term) -> Term:
    return 1 / apply("sqrt", data.widened())


@expansion("trunc")
def trunc(call: Site, data: Term) -> Term:
    return where(data < 0, apply("ceil", data), apply("floor", data)) if data.is_float else data


@expansion("round")
def round_away(call: Site, data: Term) -> Term:
    # Adding a half first would take 0.49999997 up.
    if not data.is_float:
        return data
    size = apply("abs", data)
    whole = apply("floor", size)
    return (whole + (size - whole >= 0.5).astype(data.dtype)) * apply("sign", data)


@expansion("isfinite")
def isfinite(call: Site, data: Term) -> Term:
    return ~(apply("isnan", data) | apply("isinf", data))


@expansion("isnan")
def isnan(call: Site, data: Term) -> Term:
    return apply("not_equal", data, data)


@expansion("isinf")
def isinf(call: Site, data: Term) -> Term:
    return apply("equal", apply("abs", data.astype("float64")), math.inf)


@expansion("not_equal")
def not_equal(call: Site, lhs: Term, rhs: Term) -> Term:
    return ~apply("equal", lhs, rhs)


@expansion("hardswish")
def hardswish(call: Site, data: Term) -> Term:
    return data * (data + 3).clip(0, 6) / 6


@expansion("nn.leaky_relu")
def leaky_relu(call: Site, data: Term) -> Term:
    return where(data > 0, data, data * call.number("alpha"))


@expansion("nn.prelu")
def prelu(call: Site, data: Term, alpha: Term) -> Term:
    return where(data > 0, data, data * alpha.along(call.axis(), data.rank))


@expansion("nn.dropout")
def dropout(call: Site, data: Term) -> tuple[Term, Term]:
    return data, apply("ones_like", data)


@expansion("cast_like")
def cast_like(call: Site, data: Term, model: Term) -> Term:
    return data.astype(model.dtype)


# Dividing


@expansion("trunc_divide")
def trunc_divide(call: Site, lhs: Term, rhs: Term) -> Term:
    return apply("trunc", lhs / rhs)


@expansion("trunc_mod")
def trunc_mod(call: Site, lhs: Term, rhs: Term) -> Term:
    return lhs - apply("trunc_divide", lhs, rhs) * rhs


@expansion("floor_divide")
def floor_divide(call: Site, lhs: Term, rhs: Term) -> Term:
    if lhs.is_float:
        return apply("floor", lhs / rhs)
    quotient = lhs / rhs
    rest = lhs - quotient * rhs
    went_up = apply("not_equal", rest, 0) & apply("logical_xor", rest < 0, rhs < 0)
    return quotient - went_up.astype(lhs.dtype)


@expansion("floor_mod")
def floor_mod(call: Site, lhs: Term, rhs: Term) -> Term:
    return lhs - lhs // rhs * rhs


# Broadcasting, and its inverse


@expansion("broadcast_to_like")
def broadcast_to_like(call: Site, data: Term, model: Term) -> Term:
    return data.broadcast_to(model.sizes)


@expansion("collapse_sum_like collapse_sum_to")
def collapse_sum(call: Site, data: Term, _: Term) -> Term:
    goal = numbers(call.made.shape)
    extra = data.rank - len(goal)
    spread = [axis for axis, size in enumerate(goal, extra) if size == 1]
    return data.sum([*range(extra), *spread]).reshape(goal)


# Fixed point


def fixed_point_product(data: Term, multiplier: Any, left: Any, right: Any, is_away: bool = False) -> Term:
    """``data * multiplier * 2 ** (left - right - 31)``, exact in 64 bits and rounded once."""
    product = data.astype("int64") * (as_term(multiplier, "int64") << as_term(left, "int64"))
    shift = as_term(right, "int64") + 31
    product += as_term(1, "int64") << (shift - 1)
    if is_away:
        product -= (data < 0).astype("int64")
    return (product >> shift).astype("int32")


@expansion("fixed_point_multiply")
def fixed_point_multiply(call: Site, data: Term) -> Term:
    shift = call.integer("shift")
    return fixed_point_product(data, call.integer("multiplier"), max(shift, 0), max(-shift, 0))


@expansion("fixed_point_multiply_per_axis")
def fixed_point_multiply_per_axis(call: Site, data: Term, multiplier: Term, left: Term, right: Term) -> Term:
    axes = call.axes("axes", data.type)
    shape = [data.size(axis) if axis in axes else 1 for axis in range(data.rank)]
    order = sorted(range(len(axes)), key=axes.__getitem__)

    def placed(values: Term) -> Term:
        return values.transpose(order).reshape(shape)

    shift = placed(left) if call.flag("is_lshift_required") else 0
    return fixed_point_product(data, placed(multiplier), shift, placed(right))
