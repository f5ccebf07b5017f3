"""Pools. A sum or a maximum over a window can be taken one axis at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

import numpy

from relaytext.op.arrays import Array, dtype_named, lowest
from relaytext.op.expand import expansion
from relaytext.op.expand.reduce import averaged
from relaytext.op.expand.terms import Term, apply, concatenate, constant, counting
from relaytext.op.read.windows import Pool, Window, adaptive_ranges, adaptive_sizes, pool
from relaytext.op.site import Site
from relaytext.op.sizes import number, numbers

_OF_TWO = {"sum": "add", "max": "maximum"}


def padded(data: Term, windows: Sequence[Window], value: float = 0) -> Term:
    return data.pad({each.axis: (each.before, each.after + each.overhang) for each in windows}, value)


def tap(data: Term, window: Window, at: int) -> Term:
    """What place ``at`` of a window sees, in each of its positions over padded data."""
    start, later = at * window.dilation, (number(window.size) - 1 - at) * window.dilation
    return data.slice(window.axis, start, -later or None, window.stride)


def over_windows(name: str, data: Term, windows: Sequence[Window]) -> Term:
    """The "sum" or the "max" of each window over padded data."""
    for window in windows:
        size = number(window.size)
        if window.length == 1 and size > 1:
            taps = data.slice(window.axis, 0, (size - 1) * window.dilation + 1, window.dilation)
            data = taps.reduce(name, [window.axis], keepdims=True)
        else:
            data = reduce(partial(apply, _OF_TWO[name]), [tap(data, window, at) for at in range(size)])
    return data


def has_empty_window(data: Term, window: Window) -> bool:
    """Whether a window can lie wholly on padding."""
    if not isinstance(extent := data.shape[window.axis], int):
        return window.dilation > 1 or max(window.before, window.after + window.overhang) >= number(
            window.size
        )
    places = _places(window)
    return not ((places >= 0) & (places < extent)).any(1).all()


def _places(window: Window) -> Array:
    starts = numpy.arange(number(window.length)) * window.stride - window.before
    return starts[:, None] + numpy.arange(number(window.size)) * window.dilation


@expansion("nn.max_pool1d nn.max_pool2d nn.max_pool3d")
def max_pool(call: Site, data: Term) -> Term:
    windows, least = pool(call).windows, lowest(data.dtype)
    if data.is_float and any(has_empty_window(data, window) for window in windows):
        # Such a window gives the lowest finite value.
        infinity = numpy.array(least, dtype_named(data.dtype))
        least = numpy.nextafter(infinity, numpy.zeros_like(infinity))
    return over_windows("max", padded(data, windows, least), windows)


def divisors(data: Term, found: Pool) -> Term:
    """How many taps an average counts in each window."""
    counts = constant(1, "int64")
    for window in found.windows:
        before, after = (window.before, window.after) if found.counts_padding else (0, 0)
        extent, size = data.size(window.axis), number(window.size)
        slack = extent + (window.before + window.after + window.overhang - (size - 1) * window.dilation - 1)
        starts = counting(slack // window.stride + 1) * window.stride - window.before
        places = starts.expand_dims(1) + numpy.arange(size) * window.dilation
        counted = ((places >= -before) & (places < extent + after)).astype("int64").sum([1])
        counts *= counted.along(window.axis, data.rank)
    return apply("maximum", counts, 1)


@expansion("nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d")
def avg_pool(call: Site, data: Term) -> Term:
    found = pool(call)
    sums = over_windows("sum", padded(data.widened(), found.windows), found.windows)
    if any(each.before or each.after or each.overhang for each in found.windows):
        return averaged(sums, divisors(data, found))
    return averaged(sums, int(numpy.prod(numbers([window.size for window in found.windows]))))


def _adapted(name: str, data: Term, lengths: dict[int, int]) -> Term:
    data = data.reduce(name, [axis for axis, length in lengths.items() if length == 1], keepdims=True)
    for axis, length in lengths.items():
        extent, sizes = number(data.shape[axis]), data.sizes
        if extent % length:
            parts = [data.slice(axis, part.start, part.stop) for part in adaptive_ranges(extent, length)]
            data = concatenate([part.reduce(name, [axis], keepdims=True) for part in parts], axis)
        elif extent > length:
            sizes[axis : axis + 1] = length, extent // length
            data = data.reshape(sizes).reduce(name, [axis + 1])
    return data


def _lengths(call: Site, data: Term) -> dict[int, int]:
    """The sizes that change."""
    return {axis: number(size) for axis, size in adaptive_sizes(call).items() if size is not data.shape[axis]}


@expansion("nn.adaptive_max_pool1d nn.adaptive_max_pool2d nn.adaptive_max_pool3d nn.global_max_pool2d")
def adaptive_max_pool(call: Site, data: Term) -> Term:
    return _adapted("max", data, _lengths(call, data))


@expansion("nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d nn.global_avg_pool2d")
def adaptive_avg_pool(call: Site, data: Term) -> Term:
    lengths = _lengths(call, data)
    if set(lengths.values()) <= {1}:
        return data.reduce("mean", lengths, keepdims=True)
    counts = constant(1, "int64")
    for axis, length in lengths.items():
        parts = adaptive_ranges(number(data.shape[axis]), length)
        counts *= constant(list(map(len, parts)), "int64").along(axis, data.rank)
    return averaged(_adapted("sum", data.widened(), lengths), counts)


@expansion("nn.lrn")
def lrn(call: Site, data: Term) -> Term:
    axis, size, data = call.axis(), call.integer("size"), data.widened()
    window = Window(axis, size, 1, 1, size // 2, (size - 1) // 2, 0, data.shape[axis])
    squares = over_windows("sum", padded(data * data, [window]), [window])
    return data / apply(
        "power", call.number("bias") + call.number("alpha") / size * squares, call.number("beta")
    )
