"""Norms, softmaxes, losses and transforms of signals."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy

from relaytext.ir.dtypes import layout as dtype_layout
from relaytext.op.expand import expansion
from relaytext.op.expand.shapes import unpacked
from relaytext.op.expand.terms import Term, apply, constant, where
from relaytext.op.read.axes import listed_axes, new_axis
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal, number


def plain_dense_weight(call: Site, weight: Term) -> Term:
    """The weight of a ``contrib_dense_pack``, as units by features."""
    if (layout := call.layout("weight_layout", "NC")).factors:
        return unpacked(weight, layout, "NC")
    units = weight.size(0) * weight.size(2)
    return weight.move_axis(2, 1).reshape(
        [units, weight.size(1) * (weight.size(3) if weight.rank > 3 else 1)]
    )


@expansion("nn.contrib_dense_pack")
def dense_pack(call: Site, data: Term, weight: Term) -> Term:
    return apply("nn.dense", data, plain_dense_weight(call, weight), out_dtype=call.made.dtype)


@expansion("nn.bitpack")
def bitpack(call: Site, data: Term) -> Term:
    axis, width, sizes = call.axis("pack_axis"), dtype_layout(call.made.dtype).bits, data.sizes
    sizes[axis : axis + 1] = sizes[axis] // width, width
    words = data.astype("int64").reshape(sizes)
    worth = constant(1 << numpy.arange(width)[::-1], "int64").along(axis + 1, words.rank)
    planes = [((words >> bit) % 2 * worth).sum([axis + 1]) for bit in range(min(call.integer("bits"), 64))]
    return apply("stack", planes, axis=new_axis(call, data.type, "bit_axis"))


# A parameter for each channel


@expansion("nn.bias_add")
def bias_add(call: Site, data: Term, bias: Term) -> Term:
    return data + bias.along(call.axis(), data.rank)


@expansion("nn.batch_norm")
def batch_norm(
    call: Site, data: Term, gamma: Term, beta: Term, mean: Term, variance: Term
) -> tuple[Term, ...]:
    gain = gamma.widened() if call.flag("scale") else 1
    gain = gain / apply("sqrt", variance.widened() + call.number("epsilon"))
    shift = (beta.widened() if call.flag("center") else 0) - mean.widened() * gain
    axis = call.axis()
    return data.widened() * gain.along(axis, data.rank) + shift.along(axis, data.rank), mean, variance


def _standardized(call: Site, data: Term, axes: Iterable[int]) -> Term:
    data, axes = data.widened(), list(axes)
    centred = data - data.reduce("mean", axes, keepdims=True)
    variance = (centred * centred).reduce("mean", axes, keepdims=True)
    return centred / apply("sqrt", variance + call.number("epsilon"))


def _scaled_and_shifted(call: Site, data: Term, gamma: Term, beta: Term) -> Term:
    if call.flag("scale"):
        data *= gamma.widened().along(call.axis(), data.rank)
    if call.flag("center"):
        data += beta.widened().along(call.axis(), data.rank)
    return data


@expansion("nn.layer_norm")
def layer_norm(call: Site, data: Term, gamma: Term, beta: Term) -> Term:
    return _scaled_and_shifted(call, _standardized(call, data, [call.axis()]), gamma, beta)


@expansion("nn.instance_norm")
def instance_norm(call: Site, data: Term, gamma: Term, beta: Term) -> Term:
    axes = [axis for axis in range(1, data.rank) if axis != call.axis()]
    return _scaled_and_shifted(call, _standardized(call, data, axes), gamma, beta)


@expansion("nn.group_norm")
def group_norm(call: Site, data: Term, gamma: Term, beta: Term) -> Term:
    axis, groups, sizes = call.axis(), call.integer("num_groups"), data.sizes
    grouped = data.reshape([*sizes[:axis], groups, sizes[axis] // groups, *sizes[axis + 1 :]])
    axes = [each for each in range(1, grouped.rank) if each != axis]
    return _scaled_and_shifted(call, _standardized(call, grouped, axes).reshape(sizes), gamma, beta)


@expansion("nn.l2_normalize")
def l2_normalize(call: Site, data: Term) -> Term:
    data = data.widened()
    squares = (data * data).sum(listed_axes(call) or range(data.rank), keepdims=True)
    return data / apply("sqrt", apply("maximum", squares, call.number("eps")))


# Losses


@expansion("nn.cross_entropy nn.cross_entropy_with_logits")
def cross_entropy(call: Site, predictions: Term, targets: Term) -> Term:
    logits = predictions.widened()
    if call.name == "nn.cross_entropy":
        logits = apply("log", logits)
    return -(logits * targets.widened()).sum([1]).reduce("mean", [0])


@expansion("nn.nll_loss")
def nll_loss(call: Site, predictions: Term, targets: Term, weights: Term) -> Term:
    axis, targets = min(1, predictions.rank - 1), targets.astype("int64")
    is_counted = apply("not_equal", targets, call.integer("ignore_index"))
    targets = where(is_counted, targets, 0)
    picked = apply("gather", predictions.widened(), targets.expand_dims(axis), axis=axis)
    used = where(is_counted, weights.widened().take(targets, 0), 0)
    losses = where(is_counted, -apply("squeeze", picked, axis=[axis]) * used, 0)
    if call.text("reduction") == "none":
        return losses
    total = losses.sum(range(losses.rank))
    return total if call.text("reduction") == "sum" else total / used.sum(range(used.rank))


# Signals


def _turns(length: int, count: int, dtype: str) -> tuple[Term, Term]:
    """The cosines and the sines of the first ``count`` frequencies of a Fourier transform."""
    steps = constant(numpy.arange(count)[:, None]) * numpy.arange(length) % length
    angles = numpy.arange(length) * (2 * math.pi / length)
    return constant(numpy.cos(angles), dtype).take(steps, 0), constant(numpy.sin(angles), dtype).take(
        steps, 0
    )


@expansion("dft")
def dft(call: Site, real: Term, imaginary: Term) -> tuple[Term, Term]:
    if not real.is_float:
        raise Refusal(f"its sines cannot be computed in {real.dtype}")
    real, imaginary, length = real.widened(), imaginary.widened(), number(real.shape[-1])
    cosines, sines = _turns(length, length, real.dtype)
    if call.flag("inverse"):
        cosines, sines = cosines / length, sines / -length
    return (
        apply("nn.dense", real, cosines) + apply("nn.dense", imaginary, sines),
        apply("nn.dense", imaginary, cosines) - apply("nn.dense", real, sines),
    )


@expansion("stft")
def stft(call: Site, data: Term, window: Term) -> Term:
    width, (count, frames) = call.integer("n_fft"), map(number, call.made.shape[-3:-1])
    missing = width - number(window.shape[0])
    window = window.widened().pad({0: (missing // 2, missing - missing // 2)})
    places = numpy.arange(frames)[:, None] * call.integer("hop_length") + numpy.arange(width)
    framed = data.widened().take(places, -1) * window
    if call.flag("normalized"):
        framed /= math.sqrt(width)
    cosines, sines = _turns(width, count, framed.dtype)
    parts = [apply("nn.dense", framed, cosines), -apply("nn.dense", framed, sines)]
    return apply("stack", parts, axis=-1).move_axis(-2, -3)
