"""Operators that rearrange elements."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy

from relaytext.evaluation.kernels import moving_kernel
from relaytext.op.arrays import Array
from relaytext.op.read.axes import permutation
from relaytext.op.read.slices import pad_widths, sections
from relaytext.op.site import Site
from relaytext.op.sizes import numbers


@moving_kernel("contrib_reverse_reshape expand_dims nn.batch_flatten reshape squeeze")
def reshape(call: Site, data: Array) -> Array:
    return data.reshape(numbers(call.made.shape))


@moving_kernel("broadcast_to")
def broadcast_to(call: Site, data: Array) -> Array:
    return numpy.broadcast_to(data, numbers(call.made.shape))


@moving_kernel("transpose")
def transpose(call: Site, data: Array) -> Array:
    return data.transpose(permutation(call))


@moving_kernel("concatenate")
def concatenate(call: Site, data: tuple[Array, ...]) -> Array:
    return numpy.concatenate(data, call.integer("axis"))


@moving_kernel("stack")
def stack(call: Site, data: tuple[Array, ...]) -> Array:
    return numpy.stack(data, call.integer("axis"))


@moving_kernel("split")
def split(call: Site, data: Array) -> list[Array]:
    axis, sizes, _ = sections(call)
    return numpy.split(data, list(accumulate(numbers(sizes[:-1]))), axis)


@moving_kernel("tile")
def tile(call: Site, data: Array) -> Array:
    return numpy.tile(data, call.ints("reps"))


@moving_kernel("nn.mirror_pad nn.pad")
def pad(call: Site, data: Array, value: Array | None = None) -> Any:
    widths, mode = pad_widths(call)
    if value is not None and mode == "constant":
        return padded(data, widths, value.reshape(()).astype(data.dtype))
    return numpy.pad(data, widths, mode)  # type: ignore[call-overload]


def padded(data: Array, widths: Any, value: Any = 0) -> Array:
    """``numpy.pad`` with a constant, at a fraction of its cost on small arrays."""
    pairs = list(zip(data.shape, widths, strict=True))
    result = numpy.full([before + size + after for size, (before, after) in pairs], value, data.dtype)
    result[tuple([slice(before, before + size) for size, (before, _) in pairs])] = data
    return result
