"""Operators that rearrange elements: reshaping, permuting, joining, splitting, repeating and padding."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from relaytext.ir import MetaRef, TensorType, TupleType
from relaytext.ir.short import shown, shown_size
from relaytext.ir.types import Dim
from relaytext.op.layouts import read_layout
from relaytext.op.rules import rule
from relaytext.op.site import NoRule, Site, axis_within, same_dtype
from relaytext.op.sizes import (
    ANY,
    MAX_RESULTS,
    Refusal,
    Shape,
    best_known,
    differ,
    divided,
    floor_divided,
    plus,
    product,
    repeated,
    replaced,
    tensor,
    times,
)

# The codes in a newshape.
_COPY, _INFER, _COPY_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def check_count(old: Shape, new: Shape) -> None:
    before, after = product(old), product(new)
    if differ(before, after):
        counts = f"{shown_size(before)} elements, but {shown(new)} has {shown_size(after)}"
        raise Refusal(f"the shape {shown(old)} has {counts}")


def _reshaped(old: Shape, newshape: Sequence[int], allowzero: bool) -> list[Dim]:
    new: list[Dim] = []
    # What is copied, merged or split is left out of these two, so that its ? does not spread to the -1.
    spare: list[Dim] = []
    stated: list[Dim] = []
    at, gap, codes = 0, None, iter(newshape)
    for code in codes:
        if code > 0 or code == _INFER or (code == 0 and allowzero):
            if code != _INFER:
                stated.append(code)
            elif gap is None:
                gap = len(new)
            else:
                raise Refusal("newshape can have only one -1")
            new.append(code)
            spare += old[at : at + 1]
            at += 1
        elif code == _COPY_REST:
            new += old[at:]
            at = max(at, len(old))
        elif code in (_COPY, _MERGE, _SPLIT):
            count = 2 if code == _MERGE else 1
            if at + count > len(old):
                raise Refusal(f"the {code} in newshape refers to an axis that {shown(old)} does not have")
            size = product(old[at : at + count])
            new += _split_in_two(size, next(codes, None), next(codes, None)) if code == _SPLIT else [size]
            at += count
        else:
            raise Refusal(f"newshape holds sizes and the codes 0 to -4, not {code}")
    if gap is not None:
        new[gap] = _left_over([*spare, *old[at:]], product(stated))
    check_count(old, new)
    return new


def _left_over(sizes: Shape, taken: Dim) -> Dim:
    if taken == 0:
        raise Refusal("the -1 in newshape cannot be worked out beside a size of 0")
    number = product([size for size in sizes if isinstance(size, int)])
    rest = product([size for size in sizes if not isinstance(size, int)])
    if isinstance(number, int) and isinstance(taken, int) and number % taken == 0:
        return times(rest, floor_divided(number, taken))
    return floor_divided(times(rest, number), taken)


def _split_in_two(size: Dim, first: int | None, second: int | None) -> list[Dim]:
    if first is None or second is None or max(first, second) < 1 or min(first, second) in (0, -2, -3, -4):
        raise Refusal("a -4 in newshape needs two sizes after it, of which one can be -1")
    parts = [floor_divided(size, max(first, second)) if part == _INFER else part for part in (first, second)]
    if differ(product(parts), size):
        raise Refusal(f"the -4 in newshape cannot split {shown_size(size)} into {first} and {second}")
    return parts


@rule("reshape")
def reshape(call: Site) -> TensorType:
    data = call.tensor("data")
    return tensor(_reshaped(data.shape, call.ints("newshape"), call.flag("allowzero")), data.dtype)


@rule("contrib_reverse_reshape")
def reverse_reshape(call: Site) -> TensorType:
    data = call.tensor("data")
    backwards = _reshaped(data.shape[::-1], call.ints("newshape")[::-1], call.flag("allowzero"))
    return tensor(backwards[::-1], data.dtype)


@rule("reshape_like", "data model")
def reshape_like(call: Site) -> TensorType:
    data, model = call.tensor("data"), call.tensor("model")
    old, new = _range_of_axes(call, "lhs", data), _range_of_axes(call, "rhs", model)
    shape = (*data.shape[: old.start], *model.shape[new], *data.shape[old.stop :])
    check_count(data.shape, shape)
    return tensor(shape, data.dtype)


def _range_of_axes(call: Site, side: str, data: TensorType) -> slice:
    rank, end = len(data.shape), call.maybe_integer(f"{side}_end")
    ends = call.integer(f"{side}_begin"), rank if end is None else end
    start, stop = (axis + rank if axis < 0 else axis for axis in ends)
    if not 0 <= start <= stop <= rank:
        raise Refusal(f"{side}_begin and {side}_end are not a range of the axes of {shown(data)}")
    return slice(start, stop)


@rule("nn.batch_flatten")
def batch_flatten(call: Site) -> TensorType:
    data = call.at_least("data", 1)
    return tensor((data.shape[0], product(data.shape[1:])), data.dtype)


@rule("expand_dims")
def expand_dims(call: Site) -> TensorType:
    data = call.tensor("data")
    axis = axis_within(call.integer("axis"), len(data.shape) + 1)
    ones = repeated(1, call.integer("num_newaxis", least=0))
    return tensor((*data.shape[:axis], *ones, *data.shape[axis:]), data.dtype)


@rule("squeeze")
def squeeze(call: Site) -> TensorType:
    data = call.tensor("data")
    if call.value("axis") is None:
        if any(isinstance(size, MetaRef) for size in data.shape):
            raise NoRule
        if not all(isinstance(size, int) for size in data.shape):
            raise Refusal(
                f"without an axis, the rank of the result depends on the unknown sizes of {shown(data)}"
            )
        return tensor([size for size in data.shape if size != 1], data.dtype)
    axes = set(call.axes("axis", data))
    for axis in axes:
        if differ(data.shape[axis], 1):
            raise Refusal(f"axis {axis} of {shown(data)} must have the size 1")
    return tensor([size for axis, size in enumerate(data.shape) if axis not in axes], data.dtype)


@rule("transpose")
def transpose(call: Site) -> TensorType:
    data = call.tensor("data")
    if call.value("axes") is None:
        return tensor(data.shape[::-1], data.dtype)
    axes = call.axes("axes", data)
    if len(axes) != len(data.shape):
        call.wrong("axes", f"a list of all {len(data.shape)} axes of {shown(data)}")
    return tensor([data.shape[axis] for axis in axes], data.dtype)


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
    shape.insert(axis_within(call.integer("axis"), len(shape) + 1), len(tensors))
    return tensor(shape, tensors[0].dtype)


@rule("split")
def split(call: Site) -> TupleType:
    data = call.tensor("data")
    axis = call.axis("axis", data)
    size = data.shape[axis]
    if isinstance(call.value("indices_or_sections"), tuple):
        cuts = (0, *call.ints("indices_or_sections"))
        sizes = [*(stop - start for start, stop in pairwise(cuts)), plus(size, -cuts[-1])]
        if any(isinstance(part, int) and part < 0 for part in sizes):
            call.wrong("indices_or_sections", f"a rising list of indices up to {shown_size(size)}")
        return TupleType([tensor(replaced(data.shape, axis, part), data.dtype) for part in sizes])
    count = call.integer("indices_or_sections", least=1)
    if count > MAX_RESULTS:
        call.wrong("indices_or_sections", f"within the limit of {MAX_RESULTS:,}")
    part = divided(size, count, "the number of sections")
    return TupleType([tensor(replaced(data.shape, axis, part), data.dtype)] * count)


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


def _padded(call: Site, least: int | None) -> TensorType:
    data = call.tensor("data")
    widths = call.pairs("pad_width", len(data.shape), least)
    return tensor([plus(size, sum(pair)) for size, pair in zip(data.shape, widths, strict=True)], data.dtype)


@rule("nn.pad", "data pad_value", alike="data pad_value")
def pad(call: Site) -> TensorType:
    if call.is_known("pad_value"):
        call.one_number("pad_value")
    return _padded(call, least=None)


@rule("nn.mirror_pad")
def mirror_pad(call: Site) -> TensorType:
    return _padded(call, least=0)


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


@rule("dyn.reshape", "data shape")
def dyn_reshape(call: Site) -> TensorType:
    return _unknown_shape(call.length("shape"), call.tensor("data"))


@rule("dyn.broadcast_to", "data shape")
def dyn_broadcast_to(call: Site) -> TensorType:
    data, rank = call.tensor("data"), call.length("shape")
    if rank < len(data.shape):
        raise Refusal(f"{shown(data)} does not broadcast to a shape of {rank} axes")
    return _unknown_shape(rank, data)


@rule("dyn.expand_dims", "data axis")
def dyn_expand_dims(call: Site) -> TensorType:
    data = call.tensor("data")
    call.integers("axis", 0)
    return _unknown_shape(len(data.shape) + call.integer("num_newaxis", least=0), data)


@rule("dyn.squeeze", "data axes")
def dyn_squeeze(call: Site) -> TensorType:
    data, count = call.tensor("data"), call.length("axes")
    if count > len(data.shape):
        raise Refusal(f"{shown(data)} does not have {count} axes to squeeze")
    return _unknown_shape(len(data.shape) - count, data)


@rule("dyn.tile", "data reps")
def dyn_tile(call: Site) -> TensorType:
    data = call.tensor("data")
    return _unknown_shape(max(len(data.shape), call.length("reps")), data)


@rule("dyn.nn.pad", "data pad_width pad_value", alike="data pad_value")
def dyn_pad(call: Site) -> TensorType:
    data, widths = call.tensor("data"), call.integers("pad_width", 2)
    call.tensor("pad_value", 0)
    if differ(widths.shape[0], len(data.shape)) or differ(widths.shape[1], 2):
        call.misfit("pad_width", f"a pair for each axis of {shown(data)}")
    return _unknown_shape(len(data.shape), data)
