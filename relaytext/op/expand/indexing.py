"""Operators that read or update part of a tensor."""

from __future__ import annotations

from functools import reduce
from math import prod

import numpy

from relaytext.op.expand import expansion, normal_form
from relaytext.op.expand.terms import Term, apply, concatenate, constant, counting, size_product, where
from relaytext.op.read.axes import batch_axes
from relaytext.op.read.slices import sizes_like
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal, numbers


@expansion("slice_like")
def slice_like(call: Site, data: Term, model: Term) -> Term:
    for axis in sizes_like(call):
        data = data.slice(axis, 0, model.size(axis))
    return data


@expansion("sliding_window")
def sliding_window(call: Site, data: Term) -> Term:
    first, count = call.axis(), data.rank - call.axis()
    places = numbers(call.made.shape[first : first + count])
    for at, (size, stride) in enumerate(zip(call.ints("window_shape"), call.ints("strides"), strict=False)):
        data = data.take(numpy.arange(places[at])[:, None] * stride + numpy.arange(size), first + 2 * at)
    return data.transpose([*range(first), *range(first, data.rank, 2), *range(first + 1, data.rank, 2)])


def within_axis(call: Site, indices: Term, data: Term, axis: int) -> Term:
    """The indices of a ``take``, as its mode brings them into range."""
    indices, mode = indices.astype("int64"), call.text("mode")
    if mode == "clip":
        return indices.clip(0, data.size(axis) - 1)
    return indices % data.size(axis) if mode == "wrap" else indices


@normal_form("take")
def without_batch(call: Site, data: Term, indices: Term) -> Term | None:
    if not (batch := batch_axes(call)):
        return None
    axis, sizes = call.axis(), data.sizes
    count = size_product(indices.sizes[batch:])
    ones = [1] * data.rank
    places = within_axis(call, indices, data, axis)
    places = places.reshape([*sizes[:batch], *ones[batch:axis], count, *ones[axis + 1 :]])
    taken = apply("gather", data, places.broadcast_to([*sizes[:axis], count, *sizes[axis + 1 :]]), axis=axis)
    return taken.reshape([*sizes[:axis], *indices.sizes[batch:], *sizes[axis + 1 :]])


@expansion("adv_index")
def adv_index(call: Site, fields: tuple[Term, ...]) -> Term:
    data, *indices = fields
    if not indices:
        return data
    places = [each.astype("int64") for each in indices]
    places = [where(each < 0, each + data.size(axis), each) for axis, each in enumerate(places)]
    zeros = reduce(Term.__add__, [apply("zeros_like", each) for each in places])
    return apply("gather_nd", data, apply("stack", [each + zeros for each in places], axis=0))


@expansion("unravel_index")
def unravel_index(call: Site, indices: Term, shape: Term) -> Term:
    coordinates = []
    for axis in reversed(range(*numbers(shape.shape))):
        size = shape.take(axis, 0).astype(indices.dtype)
        coordinates.append(indices % size)
        indices //= size
    return apply("stack", coordinates[::-1], axis=0)


@expansion("invert_permutation")
def invert_permutation(call: Site, data: Term) -> Term:
    return apply("scatter_elements", data, data, counting(data.size(0), data.dtype))


@expansion("scatter_nd")
def scatter_nd(call: Site, data: Term, indices: Term, updates: Term) -> Term:
    (count,), indices = numbers(indices.shape[:1]), indices.astype("int64")
    rows = indices.take(0, 0)
    for axis in range(1, count):
        rows = rows * data.size(axis) + indices.take(axis, 0)
    width = size_product(data.sizes[count:])
    shape = [size_product(rows.sizes), width]
    places = rows.flatten().expand_dims(1).broadcast_to(shape)
    table = data.reshape([size_product(data.sizes[:count]), width])
    updated = apply("scatter_elements", table, places, updates.reshape(shape), reduction=call.text("mode"))
    return updated.reshape(data.sizes)


@expansion("strided_set")
def strided_set(call: Site, data: Term, values: Term, begin: Term, end: Term, strides: Term) -> Term:
    bounds = [each.constant("slice").astype("int64").tolist() for each in (begin, end, strides)]
    if 0 in bounds[2]:
        raise Refusal("a stride is 0")
    shape = numbers(data.shape)
    places = numpy.arange(prod(shape)).reshape(shape)[tuple(map(slice, *bounds))]
    if places.shape != numbers(values.shape):
        raise Refusal(f"the slice has the shape {places.shape}, but the values have {numbers(values.shape)}")
    return apply("scatter_elements", data.flatten(), constant(places.ravel()), values.flatten()).reshape(
        shape
    )


@expansion("matrix_set_diag")
def matrix_set_diag(call: Site, data: Term, diagonals: Term) -> Term:
    rows, columns = numbers(data.shape[-2:])
    (longest,), low, high = numbers(diagonals.shape[-1:]), call.integer("k1"), call.integer("k2")
    row, column = numpy.indices((rows, columns))
    offset = column - row
    length = numpy.minimum(rows + numpy.minimum(offset, 0), columns - numpy.maximum(offset, 0))
    is_right = numpy.where(
        offset >= 0, call.flag("super_diag_right_align"), call.flag("sub_diag_right_align")
    )
    places = (high - offset) * longest + numpy.minimum(row, column) + (longest - length) * is_right
    is_set = (low <= offset) & (offset <= high)
    flat = diagonals.reshape([*data.sizes[:-2], (high - low + 1) * longest])
    return where(constant(is_set), flat.take(places * is_set, -1), data)


@expansion("trilu")
def trilu(call: Site, data: Term, k: Term) -> Term:
    offset = counting(data.size(-1)) - counting(data.size(-2)).expand_dims(1)
    return where(offset >= k.astype("int64") if call.flag("upper") else offset <= k.astype("int64"), data, 0)


@expansion("sequence_mask")
def sequence_mask(call: Site, data: Term, lengths: Term) -> Term:
    axis = call.axis()
    lengths = lengths if lengths.is_float else lengths.astype("int64")
    steps = counting(data.size(axis), lengths.dtype).along(axis, data.rank)
    return where(steps < lengths.along(1 - axis, data.rank), data, call.number("mask_value"))


@expansion("reverse_sequence")
def reverse_sequence(call: Site, data: Term, lengths: Term) -> Term:
    axis = call.axis("seq_axis")
    steps = counting(data.size(axis)).along(axis, data.rank)
    lengths = lengths.astype("int64").clip(0, data.size(axis)).along(call.axis("batch_axis"), data.rank)
    places = where(steps < lengths, lengths - 1 - steps, steps)
    return apply("gather", data, places.broadcast_to(data.sizes), axis=axis)


@expansion("nn.fifo_buffer")
def fifo_buffer(call: Site, data: Term, buffer: Term) -> Term:
    axis = call.axis()
    return concatenate([buffer.slice(axis, data.size(axis), None), data], axis)
