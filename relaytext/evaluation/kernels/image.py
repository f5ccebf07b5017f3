"""Sampling images at positions that are values. The data is in the plain layout."""

from __future__ import annotations

from functools import reduce
from itertools import product
from typing import Any

import numpy

from relaytext.evaluation.kernels import kernel
from relaytext.evaluation.kernels.indexing import in_range
from relaytext.op.arrays import Array
from relaytext.op.expand.image import cubic_weights
from relaytext.op.read.windows import adaptive_ranges
from relaytext.op.site import Site
from relaytext.op.sizes import numbers

#: Some elements along an axis, and the weight of each.
Taps = list[tuple[Array, Any]]


def round_away(values: Array) -> Any:
    return numpy.trunc(values + numpy.copysign(0.5, values.astype("float64")))


def _linear_taps(positions: Array) -> Taps:
    whole = numpy.floor(positions)
    return [(whole, 1 - (positions - whole)), (whole + 1, positions - whole)]


def _sampled(image: Array, taps_by_axis: list[Taps]) -> Any:
    """The weighted sum of elements of an image, channels first. What lies outside is the nearest edge."""
    total: Any = 0
    for taps in product(*taps_by_axis):
        places: list[Any] = [
            numpy.nan_to_num(place).clip(0, size - 1).astype("int64")
            for (place, _), size in zip(taps, image.shape[1:], strict=True)
        ]
        total = total + image[(slice(None), *places)] * reduce(numpy.multiply, [weight for _, weight in taps])
    return total


def _within(taps: Taps, size: int) -> Taps:
    """The same, with zeros outside."""
    return [(place, weight * ((place >= 0) & (place < size))) for place, weight in taps]


def bilinear(image: Array, ys: Array, xs: Array, fades_out: bool = False) -> Any:
    if fades_out:
        return _sampled(image, list(map(_within, map(_linear_taps, (ys, xs)), image.shape[1:])))
    return _sampled(image, [_linear_taps(ys), _linear_taps(xs)])


@kernel("image.crop_and_resize")
def crop_and_resize(call: Site, data: Array, boxes: Array, indices: Array) -> Array:
    result = numpy.empty(numbers(call.made.shape), "float64")
    for at, (box, index) in enumerate(
        zip(boxes.astype("float32"), in_range(indices, len(data)), strict=True)
    ):
        ys, xs = (_spread(box[axis::2], data.shape[2 + axis], result.shape[2 + axis]) for axis in (0, 1))
        ys, image = ys[:, None], data[index].astype("float32")
        if call.text("method") == "bilinear":
            values = bilinear(image, ys, xs)
        else:
            values = _sampled(image, [[(round_away(ys), 1)], [(round_away(xs), 1)]])
        is_inside = (ys >= 0) & (ys <= data.shape[2] - 1) & (xs >= 0) & (xs <= data.shape[3] - 1)
        result[at] = numpy.where(is_inside, values, call.number("extrapolation_value"))
    return result


def _spread(ends: Array, extent: int, length: int) -> Any:
    start, end = ends
    last = numpy.float32(extent - 1)
    if length == 1:
        return numpy.array([(start + end) * last / 2], "float32")
    return start * last + (end - start) * last / numpy.float32(length - 1) * numpy.arange(
        length, dtype="float32"
    )


@kernel("image.grid_sample")
def grid_sample(call: Site, data: Array, grid: Array) -> Array:
    result = numpy.empty(numbers(call.made.shape), "float64")
    for at, image in enumerate(data):
        axes = zip(grid[at, ::-1], image.shape[1:], strict=True)  # x comes first in a grid
        result[at] = _sampled(image, [_grid_taps(call, coordinates, size) for coordinates, size in axes])
    return result


def _grid_taps(call: Site, coordinates: Array, size: int) -> Taps:
    method, mode, is_aligned = call.text("method"), call.text("padding_mode"), call.flag("align_corners")
    positions = (coordinates + 1) / 2 * (size - 1) if is_aligned else ((coordinates + 1) * size - 1) / 2

    def brought_in(places: Array) -> Array:
        if mode == "reflection":
            edge, span = (0, size - 1) if is_aligned else (-0.5, size)
            places = edge + span - abs(abs(places - edge) % max(2 * span, 1) - span)
        return places if mode == "zeros" else places.clip(0, size - 1)

    taps: Taps
    if method == "bicubic":
        whole = numpy.floor(positions)
        weights = cubic_weights(positions - whole, -0.75)
        taps = [(brought_in(whole + step), weight) for step, weight in enumerate(weights, -1)]
    elif method == "bilinear":
        taps = _linear_taps(brought_in(positions))
    else:
        taps = [(numpy.rint(brought_in(positions)), 1)]
    return _within(taps, size)


@kernel("vision.roi_align")
def roi_align(call: Site, data: Array, rois: Array) -> Array:
    result = numpy.empty(numbers(call.made.shape), "float64")
    (height, width), ratio = data.shape[2:], call.integer("sample_ratio")
    for at, index in enumerate(in_range(rois[:, 0], len(data))):
        corners = rois[at, 1:] * rois.dtype.type(call.number("spatial_scale"))
        ys = _samples(corners[1::2], result.shape[2], ratio)[:, :, None, None]
        xs = _samples(corners[0::2], result.shape[3], ratio)
        is_inside = (ys >= -1) & (ys <= height) & (xs >= -1) & (xs <= width)
        values = numpy.where(is_inside, bilinear(data[index], ys, xs), 0)
        result[at] = values.max((2, 4)) if call.text("mode") == "max" else values.mean((2, 4))
    return result


def _samples(ends: Array, bins: int, ratio: int) -> Any:
    """For each bin of a region, the positions that are sampled in it."""
    start, end = ends
    size = max(end - start, 1) / ends.dtype.type(bins)
    count = ratio if ratio > 0 else int(numpy.ceil(size))
    return start + (numpy.arange(bins)[:, None] + (numpy.arange(count) + 0.5) / count) * size


@kernel("vision.roi_pool")
def roi_pool(call: Site, data: Array, rois: Array) -> Array:
    result = numpy.zeros(numbers(call.made.shape), data.dtype)
    for at, index in enumerate(in_range(rois[:, 0], len(data))):
        corners = round_away(rois[at, 1:] * rois.dtype.type(call.number("spatial_scale")))
        rows, columns = _bins(corners[1::2], result.shape[2]), _bins(corners[0::2], result.shape[3])
        for row, column in numpy.ndindex(result.shape[2:]):
            if (part := data[index, :, rows[row], columns[column]]).size:
                result[at, :, row, column] = part.max((1, 2))
    return result


def _bins(ends: Array, count: int) -> list[slice]:
    start, end = map(int, ends)
    parts = adaptive_ranges(max(end - start + 1, 1), count)
    return [slice(max(start + part.start, 0), max(start + part.stop, 0)) for part in parts]
