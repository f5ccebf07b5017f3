"""Operators that read or update part of a tensor."""

from __future__ import annotations

from typing import Any

import numpy

from relaytext.evaluation.kernels import kernel, moving_kernel
from relaytext.op.arrays import Array
from relaytext.op.read.axes import optional_axis
from relaytext.op.read.slices import slices
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal

_COMBINED = {"add": numpy.add, "mul": numpy.multiply, "min": numpy.minimum, "max": numpy.maximum}


def in_range(indices: Array, size: int, least: int = 0) -> Array:
    """Indices as integers. Each must lie within an axis of ``size``."""
    for extreme in (indices.min().item(), indices.max().item()) if indices.size else ():
        if not least - 1 < extreme < size:
            raise Refusal(f"the index {extreme} is out of range for an axis of size {size}")
    return indices.astype("int64", copy=False)


@moving_kernel("strided_slice")
def strided_slice(call: Site, data: Array) -> Array:
    parts = slices(call)
    return data[tuple([slice(*parts[axis]) if axis in parts else slice(None) for axis in range(data.ndim)])]


@moving_kernel("take")
def take(call: Site, data: Array, indices: Array) -> Any:
    axis, mode = optional_axis(call), call.text("mode")
    size = data.size if axis is None else data.shape[axis]
    if mode == "fast" or size == 0:
        return data.take(in_range(indices, size), axis)
    indices = indices.astype("int64", copy=False)
    return data.take(indices % size if mode == "wrap" else indices, axis, mode="clip")


@moving_kernel("gather")
def gather(call: Site, data: Array, indices: Array) -> Array:
    axis = call.axis()
    return numpy.take_along_axis(data, in_range(indices, data.shape[axis]), axis)


def _coordinates(indices: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    return tuple(in_range(numpy.asarray(row), size) for row, size in zip(indices, shape, strict=False))


@moving_kernel("gather_nd")
def gather_nd(call: Site, data: Array, indices: Array) -> Array:
    batch = call.integer("batch_dims")
    own_places = numpy.indices(indices.shape[1:], sparse=True)[:batch]
    return data[(*own_places, *_coordinates(indices, data.shape[batch:]))]


def _updated(data: Array, places: tuple[Array, ...], updates: Array, mode: str) -> Array:
    """The updates apply in order."""
    result = data.copy()
    if mode == "update":
        result[places] = updates
    elif mode in _COMBINED:
        _COMBINED[mode].at(result, places, updates)
    else:
        for *place, update in numpy.broadcast(*places, updates):
            total = result[tuple(place)] + update
            result[tuple(place)] = total / 2 if data.dtype.kind == "f" else int(total / 2)
    return result


@kernel("scatter_elements")
def scatter_elements(call: Site, data: Array, indices: Array, updates: Array) -> Array:
    axis = call.axis()
    places: list[Array] = list(numpy.indices(indices.shape, sparse=True))
    places[axis] = in_range(indices, data.shape[axis], least=-data.shape[axis])
    return _updated(data, tuple(places), updates[tuple(map(slice, indices.shape))], call.text("reduction"))


@kernel("scatter_nd")
def scatter_nd(call: Site, data: Array, indices: Array, updates: Array) -> Array:
    return _updated(data, _coordinates(indices, data.shape), updates, call.text("mode"))
