"""Convolutions in the plain layouts, as one matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy
from numpy.lib.stride_tricks import as_strided

from relaytext.evaluation.kernels import kernel
from relaytext.evaluation.kernels.image import bilinear
from relaytext.evaluation.kernels.layers import factors, wrapped
from relaytext.evaluation.kernels.shapes import padded
from relaytext.op.arrays import Array
from relaytext.op.read.convolution import convolution
from relaytext.op.read.windows import Window
from relaytext.op.site import Site
from relaytext.op.sizes import number, numbers

#: The bytes of windows that are copied at a time, so that they are still in the cache when they are used.
_PIECE = 2**19


def window_view(data: Array, windows: Sequence[Window], value: float = 0) -> Array:
    """A view of the padded data. Its axes are those that are carried along, the taps, and the positions."""
    widths = [(0, 0)] * data.ndim
    for window in windows:
        widths[window.axis] = max(window.before, 0), max(window.after + window.overhang, 0)
    if any(map(any, widths)):
        data = padded(data, widths, value)
    for window in windows:
        if window.before < 0:
            data = data.swapaxes(window.axis, 0)[-window.before :].swapaxes(window.axis, 0)
    moved = [window.axis for window in windows]
    axes = [(data.shape[axis], data.strides[axis]) for axis in range(data.ndim) if axis not in moved]
    axes += [(number(each.size), data.strides[each.axis] * each.dilation) for each in windows]
    axes += [(number(each.length), data.strides[each.axis] * each.stride) for each in windows]
    shape, strides = zip(*axes, strict=True)
    return as_strided(data, shape, strides, writeable=False)


def _weighted(call: Site, taps: Array, weight: Array) -> Array:
    """The sums of products, given what each place of the kernel sees in each channel of each image."""
    groups, (batch, made, *lengths) = convolution(call).groups, numbers(call.made.shape)
    inner, places, taken = prod(weight.shape[1:]), prod(lengths), weight.shape[1]
    rows = weight.reshape(groups, made // groups, inner)
    sums = numpy.empty((batch, groups, made // groups, places), weight.dtype)
    step = max(_PIECE // max(inner * places * taps.itemsize, 1), 1)
    for image in range(batch):
        for first in range(0, groups, step):
            some = slice(first, min(first + step, groups))
            columns = taps[image, some.start * taken : some.stop * taken]
            numpy.matmul(rows[some], columns.reshape(some.stop - first, inner, places), out=sums[image, some])
    return wrapped(call, sums.reshape(batch, made, *lengths))


@kernel("nn.conv1d nn.conv2d nn.conv3d")
def convolved(call: Site, data: Array, weight: Array) -> Array:
    data, weight = factors(call, data, weight, prod(weight.shape[1:]))
    return _weighted(call, window_view(data, convolution(call).windows), weight)


@kernel("nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose")
def transposed(call: Site, data: Array, weight: Array) -> Array:
    """Each element adds the kernel, times itself, to its place in the result."""
    found, (batch, incoming, *extents), kernel = convolution(call), data.shape, weight.shape[2:]
    data, weight = factors(call, data, weight, incoming * prod(kernel))
    groups, taken, made = found.groups, incoming // found.groups, weight.shape[1] * found.groups
    rows = weight.reshape(groups, taken, prod(weight.shape[1:])).swapaxes(1, 2)
    shares = (rows @ data.reshape(batch, groups, taken, prod(extents))).reshape(
        batch, made, *kernel, *extents
    )
    # A negative padding, and the output_padding, add to the result where no kernel reaches.
    margins = [max(-each.before, 0) for each in found.windows]
    lengths = [
        number(each.length) + abs(each.before) + max(each.after - each.overhang, 0) for each in found.windows
    ]
    sums = numpy.zeros((batch, made, *lengths), shares.dtype)
    for tap in numpy.ndindex(kernel):
        places: list[Any] = []
        for window, margin, at, extent in zip(found.windows, margins, tap, extents, strict=True):
            start = margin + at * window.dilation
            places.append(slice(start, start + extent * window.stride, window.stride))
        sums[(..., *places)] += shares[(slice(None), slice(None), *tap)]
    kept: list[Any] = [
        slice(max(each.before, 0), max(each.before, 0) + number(each.length)) for each in found.windows
    ]
    return wrapped(call, sums[(..., *kept)])


@kernel("nn.deformable_conv2d")
def deformable_conv2d(call: Site, data: Array, offset: Array, weight: Array) -> Array:
    rows, columns = convolution(call).windows
    groups, (batch, channels, height, width) = call.integer("deformable_groups"), data.shape
    offset = offset.reshape(batch, groups, *weight.shape[2:], 2, *offset.shape[2:])
    down, across, row, column = numpy.indices((*weight.shape[2:], *offset.shape[-2:]), sparse=True)
    ys = row * rows.stride - rows.before + down * rows.dilation + offset[..., 0, :, :]
    xs = column * columns.stride - columns.before + across * columns.dilation + offset[..., 1, :, :]
    images = data.reshape(batch, groups, channels // groups, height, width)
    taps = numpy.empty((*images.shape[:3], *ys.shape[2:]), weight.dtype)
    for at in numpy.ndindex(batch, groups):
        values = bilinear(images[at], ys[at], xs[at], fades_out=True)
        taps[at] = numpy.where((ys[at] >= 0) & (xs[at] >= 0), values, 0)
    return _weighted(call, taps.reshape(batch, channels, *ys.shape[2:]), weight)
