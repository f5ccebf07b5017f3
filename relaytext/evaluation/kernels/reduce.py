"""Reductions, scans, sorting and searching."""

from __future__ import annotations

from typing import Any

import numpy

from relaytext.evaluation.kernels import kernel
from relaytext.op.arrays import Array, lowest
from relaytext.op.expand.reduce import is_exclusive
from relaytext.op.read.axes import reduction
from relaytext.op.site import Site
from relaytext.op.sizes import numbers

_REDUCED: dict[str, Any] = {
    "all": numpy.logical_and,
    "any": numpy.logical_or,
    "max": numpy.maximum,
    "min": numpy.minimum,
    "prod": numpy.multiply,
    "sum": numpy.add,
}


@kernel(" ".join(_REDUCED))
def reduced(call: Site, data: Array) -> Any:
    axes, keepdims = reduction(call)
    if call.name in ("max", "min") and not data.size:
        least = lowest(data.dtype.name)
        most = -least if data.dtype.kind == "f" else ~data.dtype.type(least)
        return numpy.full(numbers(call.made.shape), least if call.name == "max" else most)
    return _REDUCED[call.name].reduce(data, axes, keepdims=keepdims)


@kernel("argmax argmin")
def position(call: Site, data: Array) -> Any:
    (axis,), keepdims = reduction(call)
    first = numpy.argmax if call.name == "argmax" else numpy.argmin
    if call.flag("select_last_index"):
        return data.shape[axis] - 1 - first(numpy.flip(data, axis), axis, keepdims=keepdims)
    return first(data, axis, keepdims=keepdims)


@kernel("cumprod cumsum")
def scan(call: Site, data: Array) -> Array:
    axis, combine = call.axis(), _REDUCED[call.name.removeprefix("cum")]
    results: Array = combine.accumulate(data, axis)
    if is_exclusive(call):
        results = numpy.roll(results, 1, axis)
        results.swapaxes(axis, 0)[:1] = combine.identity
    return results


@kernel("argsort")
def argsort(call: Site, data: Array) -> Any:
    axis = call.axis()
    if call.flag("is_ascend"):
        return data.argsort(axis, kind="stable")
    # Among ties the lower index comes first, so this is not just the rising order backwards.
    return data.shape[axis] - 1 - numpy.flip(numpy.flip(data, axis).argsort(axis, kind="stable"), axis)


@kernel("searchsorted")
def searchsorted(call: Site, sequence: Array, values: Array) -> Any:
    side: Any = "right" if call.flag("right") else "left"
    if sequence.ndim == 1:
        return sequence.searchsorted(values, side)
    places = [sequence[row].searchsorted(values[row], side) for row in numpy.ndindex(sequence.shape[:-1])]
    return numpy.reshape(places, values.shape)


@kernel("unique")
def unique(call: Site, data: Array) -> list[Any]:
    values, firsts, inverse, counts = numpy.unique(data, True, True, True)
    if not call.flag("sorted"):
        order = firsts.argsort()
        values, firsts, inverse, counts = (
            values[order],
            firsts[order],
            order.argsort()[inverse],
            counts[order],
        )
    missing = (0, len(data) - len(values))  # TVM leaves junk there
    results = [numpy.pad(values, missing), numpy.pad(firsts, missing), inverse, [len(values)]]
    return [*results, numpy.pad(counts, missing)] if call.flag("return_counts") else results


@kernel("argwhere")
def argwhere(call: Site, data: Array) -> Array:
    return numpy.argwhere(data)
