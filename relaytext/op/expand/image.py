"""Resizing, and moving elements between space, depth and batch."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy

from relaytext.op.expand import expansion, normal_form
from relaytext.op.expand.shapes import packed, unpacked
from relaytext.op.expand.terms import Size, Term, apply, as_term, constant, counting, size_product, where
from relaytext.op.read.resizing import Resize, image_layout, resize
from relaytext.op.read.slices import blocks
from relaytext.op.site import Site
from relaytext.op.sizes import number, numbers


@normal_form(
    """image.resize1d image.resize2d image.resize3d nn.upsampling nn.upsampling3d image.crop_and_resize
    image.grid_sample nn.depth_to_space nn.space_to_depth vision.roi_align vision.roi_pool"""
)
def with_channels_first(call: Site, data: Term, *others: Term) -> Term | None:
    layout = image_layout(call)
    plain = "NC" + "DHW"[5 - len(layout.capitals) :]
    if layout.text == plain:
        return None
    attrs = call.all_attributes() | {"layout": plain}
    return packed(apply(call.name, unpacked(data, layout, plain), *others, **attrs), plain, layout)


# Resizing. TVM works out the positions in float32, and where they are rounded, its last bit counts.


def _positions(found: Resize, extent: Size, length: float | Term, region: Sequence[Any]) -> Term:
    """Where each result lies among ``extent`` elements. A ``length`` with a fraction still sets the scale."""
    at = counting(length.astype("int64") if isinstance(length, Term) else int(length), "float32")
    old, new = as_term(extent, "float32"), as_term(length, "float32")
    gaps = where(new > 1, new - 1, 1)
    if found.coordinates == "asymmetric":
        return at * (old / new)
    if found.coordinates == "align_corners":
        return at * ((old - 1) / gaps)
    if found.coordinates == "tf_half_pixel_for_nn":
        return (at + 0.5) * (old / new)
    if found.coordinates == "tf_crop_and_resize":
        start, end = (as_term(bound, "float32") for bound in region)
        spread = start * (old - 1) + at * (end - start) * (old - 1) / gaps
        return where(new > 1, spread, 0.5 * (start + end) * (old - 1))
    centred = (at + 0.5) * (old / new) - 0.5
    return where(new > 1, centred, 0) if found.coordinates == "pytorch_half_pixel" else centred


_NEAREST: dict[str, Callable[[Term], Term]] = {
    "round": lambda at: apply("round", at),
    "floor": lambda at: apply("floor", at + 1e-5),
    "ceil": lambda at: apply("ceil", at - 1e-5),
    "round_prefer_floor": lambda at: apply("ceil", at - 0.5),
    "round_prefer_ceil": lambda at: apply("floor", at + 0.5),
}


def cubic_weights(t: Any, alpha: float) -> list[Any]:
    """The weights of the four elements around a position that is ``t`` past the second."""

    def near(x: Any) -> Any:
        return ((alpha + 2) * x - (alpha + 3)) * x * x + 1

    def far(x: Any) -> Any:
        return alpha * (((x - 5) * x + 8) * x - 4)

    return [far(t + 1), near(t), near(1 - t), far(2 - t)]


def _resampled(found: Resize, data: Term, axis: int, positions: Term) -> Term:
    last = data.size(axis) - 1

    def at(places: Term) -> Term:
        return data.take(places.astype("int64").clip(0, last), axis)

    if found.method == "nearest_neighbor":
        return at(_NEAREST[found.rounding](positions))
    whole = apply("floor", positions)
    past = positions - whole
    places, weights = [whole, whole + 1], [1 - past, past]
    if found.method == "cubic":
        places, weights = [whole - 1, *places, whole + 2], cubic_weights(past, found.cubic_alpha)
        if found.cubic_excludes:
            inside = [(place >= 0) & (place <= as_term(last, "float32")) for place in places]
            weights = [where(*pair, 0) for pair in zip(inside, weights, strict=True)]
            total = reduce(Term.__add__, weights)
            weights = [weight / total for weight in weights]
    weights = [weight.astype(data.dtype).along(axis, data.rank) for weight in weights]
    result: Term = reduce(
        Term.__add__, [at(place) * each for place, each in zip(places, weights, strict=True)]
    )
    return result


def _resized(found: Resize, data: Term, lengths: Sequence[float | Term], roi: Sequence[Any]) -> Term:
    extents, is_cropped = data.sizes, found.coordinates == "tf_crop_and_resize"
    if (found.method != "nearest_neighbor" or is_cropped) and data.dtype != "float64":
        data = data.astype("float32")
    outside = []
    for at in reversed(range(len(lengths))):
        axis = 2 + at
        positions = _positions(found, extents[axis], lengths[at], roi[at :: len(lengths)])
        data = _resampled(found, data, axis, positions)
        if is_cropped:
            is_outside = (positions < 0) | (positions > as_term(extents[axis] - 1, "float32"))
            outside.append(is_outside.along(axis, data.rank))
    return where(reduce(operator.or_, outside), found.outside, data) if outside else data


@expansion("image.resize1d image.resize2d image.resize3d nn.upsampling nn.upsampling3d")
def resized(call: Site, data: Term) -> Term:
    found = resize(call)
    lengths: list[Size] = []
    for axis, (letter, size) in enumerate(found.sizes.items(), 2):
        if isinstance(size, int) or "upsampling" not in call.name:
            lengths.append(number(size))
        else:
            scale = call.number(f"scale_{letter.lower()}")
            lengths.append(_rounded_to_even(as_term(data.size(axis), "float64") * scale))
    return _resized(found, data, lengths, found.roi)


def _rounded_to_even(length: Term) -> Term:
    """As the type rule rounds a size that it knows."""
    whole = apply("floor", length + 0.5).astype("int64")
    is_half = whole.astype("float64") - length >= 0.5
    return where(is_half, whole - whole % 2, whole)


def _scaled(size: Size, scale: Term) -> Term:
    return apply("round", as_term(size, "float32") * scale.astype("float32")).astype("int64")


@expansion("dyn.image.resize2d dyn.nn.upsampling dyn.nn.upsampling3d")
def resized_at_run_time(call: Site, data: Term, *args: Term) -> Term:
    found, layout, plain = resize(call), image_layout(call), "NC" + call.spatial
    data = unpacked(data, layout, plain)
    roi: Sequence[Any] = found.roi
    if "upsampling" in call.name:
        lengths = [_scaled(data.size(axis), scale) for axis, scale in enumerate(args, 2)]
    else:
        known = args[0].known()
        lengths = [args[0].take(at, 0) for at in range(2)] if known is None else known.tolist()
        roi = [args[1].take(at, 0) for at in range(4)] if found.coordinates == "tf_crop_and_resize" else ()
    return packed(_resized(found, data, lengths, roi), plain, layout)


@expansion("image.affine_grid")
def affine_grid(call: Site, matrices: Term) -> Term:
    height, width = numbers(call.made.shape[2:])
    y, x = numpy.meshgrid(numpy.linspace(-1, 1, height), numpy.linspace(-1, 1, width), indexing="ij")
    points = constant(numpy.stack([x, y, numpy.ones_like(x)], -1).reshape(-1, 3), matrices.widened().dtype)
    return apply("nn.dense", matrices.widened(), points).reshape([matrices.size(0), 2, height, width])


# Space, depth and batch


@expansion("nn.depth_to_space")
def depth_to_space(call: Site, data: Term) -> Term:
    (batch, channels, height, width), block = data.sizes, call.integer("block_size")
    depth = channels // block**2
    if call.text("mode") == "DCR":
        moved = data.reshape([batch, block, block, depth, height, width]).transpose([0, 3, 4, 1, 5, 2])
    else:
        moved = data.reshape([batch, depth, block, block, height, width]).transpose([0, 1, 4, 2, 5, 3])
    return moved.reshape([batch, depth, height * block, width * block])


@expansion("nn.space_to_depth")
def space_to_depth(call: Site, data: Term) -> Term:
    (batch, channels, height, width), block = data.sizes, call.integer("block_size")
    split = data.reshape([batch, channels, height // block, block, width // block, block])
    moved = split.transpose([0, 3, 5, 1, 2, 4])
    return moved.reshape([batch, channels * block**2, height // block, width // block])


@expansion("vision.yolo_reorg")
def yolo_reorg(call: Site, data: Term) -> Term:
    (batch, channels, height, width), block = data.sizes, call.integer("stride")
    moved = data.reshape([batch, channels // block**2, height, block, width, block]).transpose(
        [0, 3, 5, 1, 2, 4]
    )
    return moved.reshape([batch, channels * block**2, height // block, width // block])


@expansion("nn.space_to_batch_nd")
def space_to_batch_nd(call: Site, data: Term) -> Term:
    steps, widths = blocks(call)
    data, count = data.pad(dict(enumerate(widths, 1)), call.number("pad_value")), len(steps)
    batch, rest = data.size(0), data.sizes[1 + count :]
    lengths = [data.size(axis) // step for axis, step in enumerate(steps, 1)]
    split = data.reshape(
        [batch, *(size for pair in zip(lengths, steps, strict=True) for size in pair), *rest]
    )
    end = 1 + 2 * count
    moved = split.transpose([*range(2, end, 2), 0, *range(1, end, 2), *range(end, split.rank)])
    return moved.reshape([size_product([batch, *steps]), *lengths, *rest])


@expansion("nn.batch_to_space_nd")
def batch_to_space_nd(call: Site, data: Term) -> Term:
    steps, crops = blocks(call)
    count, sizes = len(steps), data.sizes
    batch = sizes[0] // size_product(steps)
    split = data.reshape([*steps, batch, *sizes[1:]])
    pairs = [axis for at in range(count) for axis in (count + 1 + at, at)]
    moved = split.transpose([count, *pairs, *range(2 * count + 1, split.rank)])
    lengths = [sizes[axis] * step for axis, step in enumerate(steps, 1)]
    data = moved.reshape([batch, *lengths, *sizes[1 + count :]])
    for axis, (before, after) in enumerate(crops, 1):
        data = data.slice(axis, before, -after or None)
    return data
