"""Recipes for arithmetic, reductions and changes of shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from relaytext.testing.strategies.drafts import Draft, Recipe, is_static
from relaytext.testing.strategies.recipes.book import (
    ALL,
    ANY_RANK,
    EVERY_AXIS,
    FLOATS,
    HAS_AXES,
    HAS_CHANNELS,
    INTEGERS,
    NUMBERS,
    QUANTIZED,
    divisors,
    recipe,
)


def resized(shape: Sequence[Any], axis: int, size: Any) -> list[Any]:
    return [size if at == axis % len(shape) else old for at, old in enumerate(shape)]


# Element by element


@recipe("nn.relu exp log sqrt rsqrt sigmoid tanh erf floor ceil round trunc", ANY_RANK, FLOATS, EVERY_AXIS)
@recipe("sin cos tan sinh cosh asin acos atan asinh acosh atanh log2 log10", ANY_RANK, FLOATS, EVERY_AXIS)
@recipe("fast_exp fast_erf fast_tanh isnan isinf isfinite", ANY_RANK, FLOATS, EVERY_AXIS)
@recipe("logical_not", ANY_RANK, ["bool"], EVERY_AXIS)
@recipe("bitwise_not", ANY_RANK, INTEGERS, EVERY_AXIS)
@recipe("negative abs sign copy zeros_like ones_like annotation.stop_fusion", open_axes=EVERY_AXIS)
def as_it_comes(call: Draft) -> None:
    """The attributes keep their defaults."""


#: For an operator that has no recipe of its own.
ANY_CALL = Recipe(as_it_comes, ANY_RANK, (*FLOATS[-4:], *INTEGERS, "bool"), open_axes=0)


@recipe("nn.leaky_relu", ANY_RANK, FLOATS, EVERY_AXIS)
@recipe("qnn.leaky_relu", ANY_RANK, QUANTIZED)
def leaky_relu(call: Draft) -> None:
    call.set("alpha", 0.25, 0.125, 0.5)


@recipe("clip", open_axes=EVERY_AXIS)
def clip(call: Draft) -> None:
    call.set("a_min", 0.0, 0.0, 1.0)
    call.set("a_max", 6.0, 127.0, 1.0)


@recipe("nn.dropout", ANY_RANK, FLOATS, EVERY_AXIS)
def dropout(call: Draft) -> None:
    call.set("rate", 0.5, 0.25)


@recipe("cast", ANY_RANK, ALL, EVERY_AXIS)
def cast(call: Draft) -> None:
    call.set("dtype", "float32", "int32", "float32", "float16", "int8", "int64", "uint8", "bool")


@recipe("cast_like", ANY_RANK, ALL)
def cast_like(call: Draft) -> None:
    call.give("model", call.shape, call.pick(ALL))


@recipe("reinterpret", ANY_RANK, ("float32", "int32"))
def reinterpret(call: Draft) -> None:
    call.set("dtype", "int32", "float32")


def _broadcasting(call: Draft) -> Sequence[Any]:
    """A shape to combine with that of the data."""
    kind = call.pick(("same", "same", "same", "scalar", "tail", "tail"))
    if kind == "tail":
        return [call.pick((size, 1)) for size in call.shape[call.index(call.rank) :]]
    return call.shape if kind == "same" else ()


@recipe("equal not_equal less less_equal greater greater_equal", open_axes=EVERY_AXIS)
@recipe("logical_and logical_or logical_xor", ANY_RANK, ["bool"], EVERY_AXIS)
@recipe("bitwise_and bitwise_or bitwise_xor left_shift right_shift", ANY_RANK, INTEGERS, EVERY_AXIS)
@recipe("mod floor_mod floor_divide trunc_mod trunc_divide", open_axes=EVERY_AXIS)
@recipe("power", ANY_RANK, FLOATS, EVERY_AXIS)
@recipe("add subtract multiply divide maximum minimum", open_axes=EVERY_AXIS)
def binary(call: Draft) -> None:
    call.give("rhs", _broadcasting(call))


@recipe("where", ANY_RANK, ["bool"])
def where(call: Draft) -> None:
    dtype = call.pick(NUMBERS)
    call.give("lhs", call.shape, dtype)
    call.give("rhs", _broadcasting(call), dtype)


# Along axes


@recipe("sum mean max min prod argmax argmin", HAS_AXES, NUMBERS, EVERY_AXIS)
@recipe("all any", HAS_AXES, ["bool"], EVERY_AXIS)
def reduction(call: Draft) -> None:
    call.set("axis", [call.axis()], call.axes(), call.axes(), None)
    call.flags("keepdims")
    call.set("exclude", False, False, False, call.attrs["axis"] is not None)


@recipe("variance", HAS_AXES, FLOATS, open_axes=0)
def variance(call: Draft) -> None:
    axes = call.set("axis", call.axes())
    call.give("mean", [1 if {at, at - call.rank} & set(axes) else size for at, size in enumerate(call.shape)])
    call.flags("keepdims", "unbiased")


@recipe("nn.softmax nn.log_softmax nn.fast_softmax", HAS_AXES, FLOATS, EVERY_AXIS)
@recipe("qnn.softmax", HAS_AXES, ["int8"])
@recipe("reverse", HAS_AXES)
def along_an_axis(call: Draft) -> None:
    call.set("axis", -1, call.axis())


@recipe("cumsum cumprod", HAS_AXES)
def scan(call: Draft) -> None:
    call.set("axis", call.axis())
    call.flags("exclusive")


@recipe("sort argsort topk", HAS_AXES)
def sort(call: Draft) -> None:
    axis = call.set("axis", -1, call.axis())
    call.flags("is_ascend")
    if call.name != "sort":
        call.set("dtype", "int32", "int64")
    if call.name == "topk":
        call.set("k", *divisors(call.shape[axis]))
        call.set("ret_type", "both", "values", "indices")


# Shapes


@recipe("reshape", HAS_AXES)
def reshape(call: Draft) -> None:
    options: list[Any] = [[-1], [0, -1], [-1, call.pick(divisors(call.shape[-1]))], [-3, -2], [-2, 1]]
    if is_static(call.shape):
        first, *rest = call.shape
        options += [[first, math.prod(rest)], call.shape[::-1], [first, -1, 1, call.pick((1, 2))]]
        options += [[-4, 1, first, -2], [1, *rest, first]]
    call.set("newshape", *options)


@recipe("reshape_like", HAS_AXES, open_axes=0)
def reshape_like(call: Draft) -> None:
    call.give("model", call.pick((call.shape[::-1], [math.prod(call.shape)])))


recipe("nn.batch_flatten", HAS_CHANNELS)(as_it_comes)


@recipe("transpose", HAS_CHANNELS, ALL, EVERY_AXIS)
def transpose(call: Draft) -> None:
    left, inner = list(range(call.rank)), list(range(2, call.rank))
    shuffled = [left.pop(call.index(len(left))) for _ in range(call.rank)]
    call.set("axes", None, shuffled, shuffled, [0, *inner, 1], [0, call.rank - 1, *range(1, call.rank - 1)])


@recipe("layout_transform", [4], open_axes=0)
def layout_transform(call: Draft) -> None:
    source = call.set("src_layout", "NCHW", "NHWC")
    call.set("dst_layout", "NHWC" if source == "NCHW" else "NCHW", "NCHW2c")


@recipe("expand_dims", ANY_RANK, ALL, EVERY_AXIS)
def expand_dims(call: Draft) -> None:
    call.set("axis", call.axis(extra=1))
    call.set("num_newaxis", 1, 1, 2)


@recipe("squeeze", HAS_AXES, ALL)
def squeeze(call: Draft) -> None:
    ones = [at for at, size in enumerate(call.shape) if size == 1] or [0]
    call.set("axis", [call.pick(ones)], ones, None)


@recipe("broadcast_to broadcast_to_like", open_axes=0)
def broadcast_to(call: Draft) -> None:
    shape = [*call.some(call.size, 1), *[call.size() if size == 1 else size for size in call.shape]]
    if call.name == "broadcast_to":
        call.set("shape", shape or [2])
    else:
        call.give("model", shape)


@recipe("collapse_sum_like", HAS_AXES, open_axes=0)
def collapse_sum_like(call: Draft) -> None:
    call.give("model", _broadcasting(call))


@recipe("concatenate", HAS_AXES, open_axes=0)
@recipe("qnn.concatenate", HAS_AXES, QUANTIZED, open_axes=0)
def concatenate(call: Draft) -> None:
    axis = call.set("axis", call.axis())
    others = (call.shape, resized(call.shape, axis, call.size()))
    call.give_fields(*[call.pick(others) for _ in range(call.pick((1, 1, 2, 0)))])


@recipe("stack", open_axes=0)
def stack(call: Draft) -> None:
    call.set("axis", call.axis(extra=1))
    call.give_fields(*[call.shape] * call.pick((1, 2)))


@recipe("split", HAS_AXES, open_axes=0)
def split(call: Draft) -> None:
    size = call.shape[call.set("axis", call.axis())]
    call.set("indices_or_sections", *divisors(size)[::-1], [1], [1, size - 1] if size > 2 else [1])


@recipe("repeat", HAS_AXES)
def repeat(call: Draft) -> None:
    call.set("repeats", 2, 3, 1)
    call.set("axis", call.axis())


@recipe("tile", HAS_AXES)
def tile(call: Draft) -> None:
    call.set("reps", call.each(1 + call.index(call.rank + 1), 2, 1, 1))


def _margins(call: Draft, count: int, most: int = 2) -> list[list[int]]:
    """How much to add before and after each axis. The first is left alone, if there are others."""
    first = [[0, 0]] if count > 1 else []
    return first + call.each(count - len(first), [1, 1], [0, 0], [0, 1], [most, 0])


def _can_reflect(call: Draft) -> bool:
    """TVM reads outside the data where a margin is as wide as its axis."""
    pairs = zip(call.shape, call.attrs["pad_width"], strict=False)
    return all(not max(margin) or (isinstance(size, int) and max(margin) < size) for size, margin in pairs)


@recipe("nn.pad", HAS_AXES)
def pad(call: Draft) -> None:
    call.set("pad_width", _margins(call, call.rank))
    call.set("pad_mode", "constant", "constant", "edge", "reflect" if _can_reflect(call) else "edge")
    call.give("pad_value", ())


@recipe("nn.mirror_pad", [4], open_axes=0)
def mirror_pad(call: Draft) -> None:
    call.set("pad_width", _margins(call, call.rank, most=1))
    call.set("mode", "SYMMETRIC", "REFLECT" if _can_reflect(call) else "SYMMETRIC")


@recipe("strided_slice", HAS_AXES)
def strided_slice(call: Draft) -> None:
    axes = call.set("axes", None, call.axes()) or range(1 + call.index(call.rank))
    count = len(call.attrs.get("begin", axes))
    steps = (0, 1, 1), (0, 2, 1), (1, 2**31 - 1, 1), (0, 2**31 - 1, 2), (0, -1, 1), (-1, 0, -1), (-2, 8, 1)
    chosen = call.each(count, *steps)
    for position, key in enumerate(("begin", "end", "strides")):
        call.set(key, [step[position] for step in chosen])


@recipe("slice_like", HAS_AXES, open_axes=0)
def slice_like(call: Draft) -> None:
    call.set("axes", None, call.axes())
    call.give("model", [1 + call.index(size) for size in call.shape])


@recipe("take", HAS_AXES)
def take(call: Draft) -> None:
    call.set("axis", call.axis(), call.axis(), None)
    call.set("mode", "clip", "wrap", "fast")
    call.give("indices", call.some(call.size, 2), call.pick(("int32", "int64")))


@recipe("gather scatter_elements", HAS_AXES, open_axes=0)
def gather(call: Draft) -> None:
    shape = resized(call.shape, call.set("axis", call.axis()), call.pick((1, 2)))
    call.give("indices", shape, "int32")
    if call.name == "scatter_elements":
        call.give("updates", shape)
        call.set("reduction", "update", "add")


@recipe("gather_nd", HAS_AXES, open_axes=0)
def gather_nd(call: Draft) -> None:
    call.give("indices", (1 + call.index(call.rank), call.size()), "int32")


@recipe("one_hot", (1, 2, 3, 4), ["int32"])
def one_hot(call: Draft) -> None:
    call.set("depth", call.size())
    call.set("axis", -1, call.index(call.rank))
    dtype = call.set("dtype", "float32", "int32")
    call.give("on_value", (), dtype)
    call.give("off_value", (), dtype)


@recipe("trilu", HAS_CHANNELS)
def trilu(call: Draft) -> None:
    call.flags("upper")
    call.give("k", (), "int32")


@recipe("shape_of ndarray_size", HAS_AXES, ALL, EVERY_AXIS)
def shape_of(call: Draft) -> None:
    call.set("dtype", "int32", "int64")


@recipe("full_like")
def full_like(call: Draft) -> None:
    call.give("fill_value", ())


@recipe("zeros ones", HAS_AXES, open_axes=0)
@recipe("full", [0])
def filled(call: Draft) -> None:
    call.set("shape", call.shape or [call.size(), call.size()])
    call.set("dtype", call.data.dtype)
