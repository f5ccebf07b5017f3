"""Operators that rearrange elements."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod

import numpy

from relaytext.op.expand import expansion, normal_form
from relaytext.op.expand.terms import Size, Term, apply, concatenate, size_product
from relaytext.op.layouts import TensorLayout, read_layout
from relaytext.op.read.axes import new_axis, range_of_axes
from relaytext.op.read.slices import pad_widths
from relaytext.op.site import Site
from relaytext.op.sizes import number, numbers


def _axes_by_letter(layout: TensorLayout, letters: Iterable[str]) -> list[list[int]]:
    """For each letter, the axis of its capital and then those of its factors."""
    axes = sorted(range(len(layout.letters)), key=layout.factors.__contains__)
    return [[axis for axis in axes if layout.letters[axis] == letter] for letter in letters]


def unpacked(data: Term, layout: TensorLayout, letters: str) -> Term:
    """A tensor in the plain layout of these letters."""
    groups = _axes_by_letter(layout, letters)
    moved = data.transpose(axis for group in groups for axis in group)
    if not layout.factors:
        return moved
    return moved.reshape([size_product(map(data.size, group)) for group in groups])


def packed(data: Term, letters: str, layout: TensorLayout) -> Term:
    """The inverse of ``unpacked``. The last block of an axis is filled up with zeros."""
    groups = _axes_by_letter(layout, letters)
    if layout.factors:
        factors = [[layout.factors[axis] for axis in group[1:]] for group in groups]
        known = [(axis, size) for axis, size in enumerate(data.shape) if isinstance(size, int)]
        data = data.pad({axis: (0, -size % prod(factors[axis])) for axis, size in known})
        sizes: list[Size] = []
        for size, parts in zip(data.sizes, factors, strict=True):
            sizes += [size // prod(parts), *parts] if parts else [size]
        data = data.reshape(sizes)
    order = [axis for group in groups for axis in group]
    return data.transpose(map(order.index, range(len(order))))


@expansion("layout_transform")
def layout_transform(call: Site, data: Term) -> Term:
    source, goal = read_layout(call.text("src_layout")), read_layout(call.text("dst_layout"))
    letters = "".join(letter for axis, letter in enumerate(source.letters) if axis not in source.factors)
    return packed(unpacked(data, source, letters), letters, goal)


@expansion("reshape_like")
def reshape_like(call: Site, data: Term, model: Term) -> Term:
    old, new = range_of_axes(call, "lhs", data.type), range_of_axes(call, "rhs", model.type)
    sizes = data.sizes
    sizes[old] = model.sizes[new]
    return data.reshape(sizes)


@expansion("vm.reshape_tensor")
def reshape_tensor(call: Site, data: Term, shape: Term) -> Term:
    if all(isinstance(size, int) for size in call.made.shape):
        return data.reshape(numbers(call.made.shape))
    return apply("dyn.reshape", data, shape, allowzero=True)


@expansion("stack")
def stack(call: Site, data: tuple[Term, ...]) -> Term:
    axis = new_axis(call, data[0].type)
    return concatenate([each.expand_dims(axis) for each in data], axis)


@expansion("reverse")
def reverse(call: Site, data: Term) -> Term:
    return data.slice(call.axis(), None, None, -1)


def _merged_with_next(data: Term, axis: int) -> Term:
    sizes = data.sizes
    sizes[axis : axis + 2] = [sizes[axis] * sizes[axis + 1]]
    return data.reshape(sizes)


@expansion("repeat")
def repeat(call: Site, data: Term) -> Term:
    axis, sizes = call.axis(), data.sizes
    sizes.insert(axis + 1, call.integer("repeats"))
    return _merged_with_next(data.expand_dims(axis + 1).broadcast_to(sizes), axis)


@expansion("nn.dilate")
def dilate(call: Site, data: Term) -> Term:
    for axis, stride in enumerate(call.ints("strides")):
        if stride > 1:
            spaced = data.expand_dims(axis + 1).pad(
                {axis + 1: (0, stride - 1)}, call.number("dilation_value")
            )
            data = _merged_with_next(spaced, axis).slice(axis, 0, 1 - stride)
    return data


@normal_form("nn.pad")
def without_cropping(call: Site, data: Term, value: Term) -> Term | None:
    widths, mode = pad_widths(call)
    if min(map(min, widths), default=0) >= 0:
        return None
    added = tuple((max(before, 0), max(after, 0)) for before, after in widths)
    data = apply("nn.pad", data, value, pad_width=added, pad_mode=mode)
    for axis, (before, after) in enumerate(widths):
        data = data.slice(axis, max(-before, 0), after if after < 0 else None)
    return data


@expansion("nn.mirror_pad nn.pad")
def padded_from_within(call: Site, data: Term, _: Term | None = None) -> Term:
    widths, mode = pad_widths(call)
    for axis, pair in enumerate(widths):
        if any(pair):
            places = numpy.pad(numpy.arange(number(data.shape[axis])), pair, mode)  # type: ignore[call-overload]
            data = data.take(places, axis)
    return data
