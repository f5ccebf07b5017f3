"""Operators that rearrange elements: reshaping, permuting, joining, splitting, repeating and padding."""

from __future__ import annotations

import re
from collections.abc import Sequence

from relaytext.ir import TensorType, TupleType
from relaytext.ir.short import shown, shown_size
from relaytext.ir.types import Dim
from relaytext.op.layouts import read_layout
from relaytext.op.read.axes import check_count, new_axis, new_sizes, permutation, range_of_axes, squeezed_axes
from relaytext.op.read.slices import pad_widths, sections
from relaytext.op.rules import rule
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import (
    ANY,
    Refusal,
    best_known,
    differ,
    plus,
    product,
    repeated,
    replaced,
    tensor,
    times,
)


@rule("reshape contrib_reverse_reshape")
def reshape(call: Site) -> TensorType:
    return tensor([new.size for new in new_sizes(call)], call.tensor("data").dtype)


@rule("reshape_like")
def reshape_like(call: Site) -> TensorType:
    data, model = call.tensor("data"), call.tensor("model")
    old, new = range_of_axes(call, "lhs", data), range_of_axes(call, "rhs", model)
    shape = (*data.shape[: old.start], *model.shape[new], *data.shape[old.stop :])
    check_count(data.shape, shape)
    return tensor(shape, data.dtype)


@rule("nn.batch_flatten")
def batch_flatten(call: Site) -> TensorType:
    data = call.at_least("data", 1)
    return tensor((data.shape[0], product(data.shape[1:])), data.dtype)


@rule("expand_dims")
def expand_dims(call: Site) -> TensorType:
    data = call.tensor("data")
    axis = new_axis(call, data)
    ones = repeated(1, call.integer("num_newaxis", least=0))
    return tensor((*data.shape[:axis], *ones, *data.shape[axis:]), data.dtype)


@rule("squeeze")
def squeeze(call: Site) -> TensorType:
    data, axes = call.tensor("data"), squeezed_axes(call)
    return tensor([size for axis, size in enumerate(data.shape) if axis not in axes], data.dtype)


@rule("transpose")
def transpose(call: Site) -> TensorType:
    data = call.tensor("data")
    return tensor([data.shape[axis] for axis in permutation(call)], data.dtype)


@rule("layout_transform")
def layout_transform(call: Site) -> TensorType:
    data, source = call.tensor("data"), read_layout(call.text("src_layout"))
    sizes = source.sizes(data, "data")
    return tensor(call.layout("dst_layout", "".join(sizes)).shape(sizes), data.dtype)


@rule("auto_scheduler_layout_transform")
def auto_scheduler_layout_transform(call: Site) -> TensorType:
    data, layout = call.tensor("data"), call.text("dst_layout")
    if not re.fullmatch(r"(?:[0-9]{1,18}[A-Za-z_]+)*", layout):
        call.wrong("dst_layout", 'sizes that each have a name, such as "4i8j"')
    return tensor([int(size) for size in re.findall("[0-9]+", layout)], data.dtype)


# Joining and splitting


def _common_shape(tensors: Sequence[TensorType], apart_from: int | None = None) -> list[Dim]:
    first = tensors[0]
    same_dtype(*tensors)
    shape = list(first.shape)
    for other in tensors[1:]:
        if len(other.shape) != len(shape):
            raise Refusal(f"{shown(first)} and {shown(other)} must have the same rank")
        for axis, size in enumerate(other.shape):
            if axis != apart_from and size is not shape[axis]:
                if differ(size, shape[axis]):
                    raise Refusal(
                        f"{shown(other)} must have the size {shown_size(shape[axis])} on axis {axis}"
                    )
                shape[axis] = best_known(shape[axis], size)
    return shape


@rule("concatenate")
def concatenate(call: Site) -> TensorType:
    tensors = call.tensors("data")
    axis = call.axis("axis", tensors[0])
    shape = _common_shape(tensors, apart_from=axis)
    for other in tensors[1:]:
        shape[axis] = plus(shape[axis], other.shape[axis])
    return tensor(shape, tensors[0].dtype)


@rule("stack")
def stack(call: Site) -> TensorType:
    tensors = call.tensors("data")
    _common_shape(tensors)
    shape = list(tensors[0].shape)
    shape.insert(new_axis(call, tensors[0]), len(tensors))
    return tensor(shape, tensors[0].dtype)


@rule("split")
def split(call: Site) -> TupleType:
    data, (axis, sizes, are_equal) = call.tensor("data"), sections(call)
    if are_equal:
        return TupleType([tensor(replaced(data.shape, axis, sizes[0]), data.dtype)] * len(sizes))
    return TupleType([tensor(replaced(data.shape, axis, size), data.dtype) for size in sizes])


# Repeating and padding


@rule("repeat")
def repeat(call: Site) -> TensorType:
    data = call.tensor("data")
    axis, count = call.axis("axis", data), call.integer("repeats", least=0)
    return tensor(replaced(data.shape, axis, times(data.shape[axis], count)), data.dtype)


@rule("tile")
def tile(call: Site) -> TensorType:
    data, reps = call.tensor("data"), call.ints("reps")
    if min(reps, default=0) < 0:
        call.wrong("reps", "a list of positive integers")
    extra = len(reps) - len(data.shape)
    pairs = zip((*[1] * extra, *data.shape), (*[1] * -extra, *reps), strict=True)
    return tensor([times(size, count) if isinstance(size, int) else ANY for size, count in pairs], data.dtype)


@rule("nn.mirror_pad")
def padded(call: Site) -> TensorType:
    data, widths = call.tensor("data"), pad_widths(call).widths
    return tensor([plus(size, sum(pair)) for size, pair in zip(data.shape, widths, strict=True)], data.dtype)


@rule("nn.pad", alike="data pad_value")
def pad(call: Site) -> TensorType:
    if call.is_known("pad_value") and differ(product(call.tensor("pad_value").shape), 1):
        call.misfit("pad_value", "one number")
    return padded(call)


@rule("nn.dilate")
def dilate(call: Site) -> TensorType:
    data = call.tensor("data")
    if len(call.ints("strides")) != len(data.shape):
        call.wrong("strides", f"a list with an entry for each axis of {shown(data)}")
    pairs = zip(data.shape, call.positive("strides", len(data.shape)), strict=True)
    return tensor([plus(times(plus(size, -1), stride), 1) for size, stride in pairs], data.dtype)


# Shapes that are computed at run time


def _unknown_shape(rank: int, data: TensorType) -> TensorType:
    return tensor(repeated(ANY, rank), data.dtype)


@rule("dyn.reshape")
def dyn_reshape(call: Site) -> TensorType:
    return _unknown_shape(call.length("shape"), call.tensor("data"))


@rule("dyn.broadcast_to")
def dyn_broadcast_to(call: Site) -> TensorType:
    data, rank = call.tensor("data"), call.length("shape")
    if rank < len(data.shape):
        raise Refusal(f"{shown(data)} does not broadcast to a shape of {rank} axes")
    return _unknown_shape(rank, data)


@rule("dyn.expand_dims")
def dyn_expand_dims(call: Site) -> TensorType:
    data = call.tensor("data")
    call.tensor("axis", 0)
    return _unknown_shape(len(data.shape) + call.integer("num_newaxis", least=0), data)


@rule("dyn.squeeze")
def dyn_squeeze(call: Site) -> TensorType:
    data, count = call.tensor("data"), call.length("axes")
    if count > len(data.shape):
        raise Refusal(f"{shown(data)} does not have {count} axes to squeeze")
    return _unknown_shape(len(data.shape) - count, data)


@rule("dyn.tile")
def dyn_tile(call: Site) -> TensorType:
    data = call.tensor("data")
    return _unknown_shape(max(len(data.shape), call.length("reps")), data)


@rule("dyn.nn.pad", alike="data pad_value")
def dyn_pad(call: Site) -> TensorType:
    data, widths = call.tensor("data"), call.tensor("pad_width", 2)
    call.tensor("pad_value", 0)
    if differ(widths.shape[0], len(data.shape)) or differ(widths.shape[1], 2):
        call.misfit("pad_width", f"a pair for each axis of {shown(data)}")
    return _unknown_shape(len(data.shape), data)
