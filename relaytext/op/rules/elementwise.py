"""Operators that work on each element, with or without broadcasting."""

from __future__ import annotations

from relaytext.ir import TensorType, TupleType, Type, TypeVar
from relaytext.ir.dtypes import layout
from relaytext.ir.short import shown
from relaytext.op.read.axes import listed_axes
from relaytext.op.rules import rule
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import Refusal, Shape, broadcast, differ, shapes_differ, tensor


@rule(
    """abs acos acosh asin asinh atan atanh bitwise_not ceil copy cos cosh erf exp fast_erf fast_exp fast_tanh
    floor hardswish log log10 log2 logical_not negative nn.leaky_relu nn.relu ones_like round rsqrt
    sigmoid sign sin sinh sqrt tan tanh trunc zeros_like""",
    keeps_type=True,
)
def unary(call: Site) -> Type:
    data = call.type("data")
    return data if isinstance(data, (TensorType, TypeVar)) else call.tensor("data")


@rule("clip", keeps_type=True)
def clip(call: Site) -> Type:
    call.number("a_min")
    call.number("a_max")
    return unary(call)


@rule("fixed_point_multiply", keeps_type=True)
def fixed_point_multiply(call: Site) -> Type:
    call.integer("multiplier")
    call.integer("shift")
    return unary(call)


@rule(
    """annotation.bitpack_end annotation.bitpack_start annotation.cast_hint annotation.checkpoint
    annotation.compiler_begin annotation.compiler_end annotation.stop_fusion annotation.with_funcid debug
    device_copy on_device""",
    keeps_type=True,
)
def identity(call: Site) -> Type:
    return call.type("data")


@rule("nn.fast_softmax nn.log_softmax nn.softmax reverse sort")
def along_an_axis(call: Site) -> TensorType:
    data = call.tensor("data")
    call.axis("axis", data)
    return data


@rule("nn.lrn")
def lrn(call: Site) -> TensorType:
    call.integer("size", least=1)
    return along_an_axis(call)


@rule("nn.l2_normalize")
def l2_normalize(call: Site) -> TensorType:
    listed_axes(call)
    return call.tensor("data")


@rule("nn.dropout")
def dropout(call: Site) -> TupleType:
    data = call.tensor("data")
    return TupleType((data, data))


@rule("fixed_point_multiply_per_axis")
def fixed_point_multiply_per_axis(call: Site) -> TensorType:
    data = call.tensor("data")
    for role in ("multiplier", "left_shift", "right_shift"):
        call.tensor(role)
    call.axes("axes", data)
    return data


# A new dtype


def with_dtype(data: TensorType, dtype: str) -> TensorType:
    return data if dtype == data.dtype else TensorType.make(data.shape, dtype)


@rule("cast")
def cast(call: Site) -> TensorType:
    return with_dtype(call.tensor("data"), call.dtype())


@rule("cast_like")
def cast_like(call: Site) -> TensorType:
    return with_dtype(call.tensor("data"), call.tensor("model").dtype)


@rule("reinterpret")
def reinterpret(call: Site) -> TensorType:
    data, dtype = call.tensor("data"), call.dtype()
    if _bits(data.dtype) != _bits(dtype):
        raise Refusal(
            f"the elements of {shown(data)} have {_bits(data.dtype)} bits, but {dtype} has {_bits(dtype)}"
        )
    return with_dtype(data, dtype)


def _bits(dtype: str) -> int:
    _, bits, lanes = layout(dtype)
    return 8 if dtype == "bool" else bits * lanes


@rule("isfinite isinf isnan")
def predicate(call: Site) -> TensorType:
    return with_dtype(call.tensor("data"), "bool")


# Broadcasting


def broadcast_type(left: TensorType, right: TensorType) -> TensorType:
    if left is right:
        return left
    dtype, shape = same_dtype(left, right), broadcast(left.shape, right.shape)
    if shape is left.shape:
        return left
    return right if shape is right.shape else TensorType.make(shape, dtype)


@rule(
    """add bitwise_and bitwise_or bitwise_xor divide floor_divide floor_mod left_shift logical_and logical_or
    logical_xor maximum minimum mod multiply power right_shift subtract trunc_divide trunc_mod""",
    alike="lhs rhs",
)
def arithmetic(call: Site) -> TensorType:
    return broadcast_type(call.tensor("lhs"), call.tensor("rhs"))


@rule(
    "equal greater greater_equal less less_equal not_equal",
    alike="lhs rhs",
)
def comparison(call: Site) -> TensorType:
    return with_dtype(arithmetic(call), "bool")


@rule("where", alike="lhs rhs")
def where(call: Site) -> TensorType:
    values = arithmetic(call)
    return broadcast_type(values, with_dtype(call.tensor("condition"), values.dtype))


def check_expands(small: Shape, large: Shape) -> None:
    aligned = zip(reversed(small), reversed(large), strict=False)
    if len(small) > len(large) or any(size != 1 and differ(size, goal) for size, goal in aligned):
        raise Refusal(f"the shape {shown(small)} does not broadcast to {shown(large)}")


@rule("broadcast_to")
def broadcast_to(call: Site) -> TensorType:
    data = call.tensor("data")
    result = tensor(call.sizes("shape"), data.dtype)
    check_expands(data.shape, result.shape)
    return result


@rule("broadcast_to_like")
def broadcast_to_like(call: Site) -> TensorType:
    data, model = call.tensor("data"), call.tensor("model")
    same_dtype(data, model)
    check_expands(data.shape, model.shape)
    return model


@rule("collapse_sum_to")
def collapse_sum_to(call: Site) -> TensorType:
    data = call.tensor("data")
    call.tensor("shape", 1)
    result = tensor(call.sizes("shape"), data.dtype)
    check_expands(result.shape, data.shape)
    return result


@rule("collapse_sum_like")
def collapse_sum_like(call: Site) -> TensorType:
    data, model = call.tensor("data"), call.tensor("model")
    same_dtype(data, model)
    check_expands(model.shape, data.shape)
    return model


def check_same_shape(a: TensorType, b: TensorType) -> None:
    if shapes_differ(a.shape, b.shape):
        raise Refusal(f"{shown(a)} and {shown(b)} must have the same shape")
