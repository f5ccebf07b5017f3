"""Quantized operators, to the bit as TVM computes them on its plain ``llvm`` target."""

from __future__ import annotations

import numpy

from relaytext.ir.dtypes import int_range
from relaytext.op.arrays import Array
from relaytext.op.expand import expansion
from relaytext.op.expand.convolution import plain_attributes
from relaytext.op.expand.elementwise import fixed_point_product
from relaytext.op.expand.layers import plain_dense_weight
from relaytext.op.expand.terms import Term, apply, concatenate, constant, where
from relaytext.op.read.convolution import convolution
from relaytext.op.read.products import matrix_product
from relaytext.op.read.quantization import Rescaling, channel_axis, rescaling
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal

_PLAIN = Rescaling()


def _placed(call: Site, parameter: Term, role: str = "data") -> Term:
    """A scale or a zero point, so that it broadcasts against an argument."""
    if not parameter.rank:
        return parameter
    axis = channel_axis(call, role)
    return parameter.reshape([]) if axis is None else parameter.along(axis, len(call.tensor(role).shape))


def _scale(call: Site, scale: Term, role: str = "data") -> Array:
    """The same as an array. TVM too needs a constant, to make a fixed-point number of it."""
    return scale.constant("scale").reshape(_placed(call, scale, role).shape)  # type: ignore[arg-type]


def _centred(data: Term, zero_point: Term) -> Term:
    data = data.astype("int32")
    is_zero = (value := zero_point.known()) is not None and not value.any()
    return data if is_zero else data - zero_point.astype("int32")


def _saturated(data: Term, dtype: str) -> Term:
    bounds = int_range(dtype)
    if data.is_float and bounds.stop > 2**24:  # such a bound is no float32
        data = data.astype("float64")
    elif not data.is_float and bounds.stop >= 2**31:
        return (data if bounds.start else apply("maximum", data, 0)).astype(dtype)
    return data.clip(bounds[0], bounds[-1]).astype(dtype)


def _times_in_fixed_point(data: Term, factor: Array, is_away: bool = False) -> Term:
    if not numpy.isfinite(factor).all() or (abs(factor) >= 2**31).any():
        raise Refusal("the ratio of the scales must be finite and below 2147483648")
    fraction, exponent = numpy.frexp(numpy.asarray(factor, "float64"))
    multiplier = numpy.trunc(fraction * 2**31 + numpy.copysign(0.5, fraction))
    multiplier = numpy.where(exponent < -31, 0, multiplier)
    left, right = numpy.maximum(exponent, 0), numpy.clip(-exponent, 0, 31)
    return fixed_point_product(data, multiplier, left, right, is_away)


def _rescaled(
    centred: Term, scale: Array, new_scale: Term, zero_point: Term, how: Rescaling = _PLAIN
) -> Term:
    """An int32 tensor around 0 in one scale, as one around a zero point in another."""
    ratio = scale.astype("float64") / new_scale.constant("scale").astype("float64")
    if how.compute_dtype == "int64":
        return (
            centred if (ratio == 1).all() else _times_in_fixed_point(centred, ratio, how.is_away)
        ) + zero_point
    exact = centred.astype(how.compute_dtype) * ratio + zero_point.astype(how.compute_dtype)
    rounded = apply("floor", exact + 0.5)
    if how.is_away:
        rounded = where(exact < 0, apply("ceil", exact - 0.5), rounded)
    return _saturated(rounded, "int32")


def _quantized(data: Term, scale: Term, zero_point: Term, dtype: str) -> Term:
    return _saturated(apply("round", data.astype("float32") / scale) + zero_point.astype("float32"), dtype)


def _dequantized(data: Term, scale: Term, zero_point: Term) -> Term:
    return _centred(data, zero_point).astype("float32") * scale


@expansion("qnn.quantize")
def quantize(call: Site, data: Term, scale: Term, zero_point: Term) -> Term:
    return _quantized(data, _placed(call, scale), _placed(call, zero_point), call.made.dtype)


@expansion("qnn.dequantize")
def dequantize(call: Site, data: Term, scale: Term, zero_point: Term) -> Term:
    values = _dequantized(data, _placed(call, scale), _placed(call, zero_point))
    return values.clip(-65504, 65504) if call.made.dtype == "float16" else values


@expansion("qnn.requantize")
def requantize(call: Site, data: Term, scale: Term, zero_point: Term, *output: Term) -> Term:
    centred = _centred(data, _placed(call, zero_point))
    new_scale, new_zero_point = output
    rescaled = _rescaled(centred, _scale(call, scale), new_scale, new_zero_point, rescaling(call))
    return _saturated(rescaled, call.made.dtype)


@expansion("qnn.add qnn.subtract qnn.mul")
def binary(call: Site, lhs: Term, rhs: Term, *parameters: Term) -> Term:
    lhs_scale, lhs_zero_point, rhs_scale, rhs_zero_point, scale, zero_point = parameters
    a, a_scale = _centred(lhs, _placed(call, lhs_zero_point, "lhs")), _scale(call, lhs_scale, "lhs")
    b, b_scale = _centred(rhs, _placed(call, rhs_zero_point, "rhs")), _scale(call, rhs_scale, "rhs")
    if call.name == "qnn.mul":
        return _saturated(_rescaled(a * b, a_scale * b_scale, scale, zero_point), lhs.dtype)
    a, b = _rescaled(a, a_scale, scale, zero_point), _rescaled(b, b_scale, scale, zero_point)
    return _saturated(a + b - zero_point if call.name == "qnn.add" else a - b + zero_point, lhs.dtype)


@expansion("qnn.concatenate")
def concatenated(
    call: Site,
    data: tuple[Term, ...],
    scales: tuple[Term, ...],
    zero_points: tuple[Term, ...],
    new_scale: Term,
    new_zero_point: Term,
) -> Term:
    parts = [
        _rescaled(_centred(part, zero_point), scale.constant("scale"), new_scale, new_zero_point)
        for part, scale, zero_point in zip(data, scales, zero_points, strict=True)
    ]
    return _saturated(concatenate(parts, call.axis("axis", data[0].type)), call.made.dtype)


@expansion("qnn.abs qnn.erf qnn.exp qnn.hardswish qnn.log qnn.rsqrt qnn.sigmoid qnn.sqrt qnn.tanh")
def unary(
    call: Site, data: Term, scale: Term, zero_point: Term, new_scale: Term, new_zero_point: Term
) -> Term:
    """A table of the results for all inputs, which for constant parameters is a constant itself."""
    inputs = int_range(data.dtype)
    is_small = inputs.stop <= 2**16
    given = constant(numpy.array(inputs), "int32") if is_small else data
    values = apply(call.name.removeprefix("qnn."), _dequantized(given, scale, zero_point))
    values = where(apply("isnan", values), numpy.inf, values)  # as TVM's clip has it
    results = _quantized(values, new_scale, new_zero_point, data.dtype)
    return results.take(data.astype("int32") - inputs[0], 0) if is_small else results


@expansion("qnn.softmax")
def softmax(call: Site, data: Term, scale: Term, zero_point: Term, *output: Term) -> Term:
    values = apply("nn.softmax", _dequantized(data, scale, zero_point), axis=call.axis())
    return _quantized(values, output[0], output[1], data.dtype)


@expansion("qnn.leaky_relu")
def leaky_relu(call: Site, data: Term, scale: Term, zero_point: Term, *output: Term) -> Term:
    (new_scale, new_zero_point), alpha = output, numpy.array(call.number("alpha"))
    centred = _centred(data, zero_point)
    rescaled = _rescaled(centred, scale.constant("scale"), new_scale, new_zero_point)
    leaked = _times_in_fixed_point(rescaled, alpha) + _times_in_fixed_point(new_zero_point, 1 - alpha)
    return _saturated(where(centred < 0, leaked, rescaled), data.dtype)


@expansion("qnn.avg_pool2d")
def avg_pool2d(call: Site, data: Term, scale: Term, zero_point: Term, *output: Term) -> Term:
    rescaled = _rescaled(_centred(data, zero_point), scale.constant("scale"), output[0], output[1])
    return _saturated(apply("nn.avg_pool2d", rescaled, **call.all_attributes()), data.dtype)


# Products, which subtract the zero points and leave the scales to the call after them


def weight_zero_point(call: Site, weight: Term, zero_point: Term) -> Term:
    """A zero point for each channel of the result, so that it broadcasts against the plain weight."""
    if not zero_point.rank or zero_point.shape[0] == 1:
        return zero_point.reshape([])
    if call.name != "qnn.conv2d_transpose":
        return zero_point.along(0, weight.rank)
    groups, (incoming, made) = convolution(call).groups, weight.sizes[:2]
    by_group = zero_point.reshape([groups, 1, made]).broadcast_to([groups, incoming // groups, made])
    return by_group.reshape([incoming, made, 1, 1])


@expansion("qnn.conv2d qnn.conv2d_transpose")
def conv2d(call: Site, data: Term, weight: Term, zero_point: Term, of_weight: Term, *_: Term) -> Term:
    data, weight = _centred(data, zero_point), _centred(weight, weight_zero_point(call, weight, of_weight))
    return apply(call.name.removeprefix("q"), data, weight, **plain_attributes(call))


@expansion("qnn.dense qnn.contrib_dense_pack")
def dense(call: Site, data: Term, weight: Term, zero_point: Term, of_weight: Term, *_: Term) -> Term:
    if call.name == "qnn.contrib_dense_pack":
        weight = plain_dense_weight(call, weight)
    data, weight = _centred(data, zero_point), _centred(weight, weight_zero_point(call, weight, of_weight))
    return apply("nn.dense", data, weight, out_dtype=call.made.dtype)


@expansion("qnn.batch_matmul")
def batch_matmul(call: Site, data: Term, weight: Term, zero_point: Term, of_weight: Term, *_: Term) -> Term:
    found = matrix_product(call)
    attrs = {"transpose_a": found.transposes_data, "transpose_b": found.transposes_weight}
    return apply("nn.batch_matmul", _centred(data, zero_point), _centred(weight, of_weight), **attrs)


# Simulations, whose values stay floats

#: The dtypes that the codes 1, 2 and 3 stand for. Any other code leaves the data as it is.
_SIMULATED = ("int8", "uint8", "int32")


@expansion("qnn.simulated_quantize qnn.simulated_dequantize")
def simulated(call: Site, data: Term, code: Term, scale: Term, zero_point: Term) -> Term:
    scale, zero_point = (_placed(call, each.flatten()).astype(data.dtype) for each in (scale, zero_point))
    code, result = code.reshape([]).astype("int64"), data
    if call.name == "qnn.simulated_dequantize":
        return where((code >= 1) & (code <= len(_SIMULATED)), (data - zero_point) * scale, data)
    steps = apply("round", data / scale) + zero_point
    for number, bounds in enumerate(map(int_range, _SIMULATED), 1):
        result = where(apply("equal", code, number), steps.clip(bounds[0], bounds[-1]), result)
    return result


@expansion("relay.op.annotation.simulated_quantize")
def simulated_annotation(call: Site, data: Term, *parameters: Term) -> Term:
    if call.integer("kind") == 0:
        return data
    scale, least, most = (each.astype(data.dtype) for each in parameters)
    return apply("round", (data / scale).clip(least, most)) * scale
