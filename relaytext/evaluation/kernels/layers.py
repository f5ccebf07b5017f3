"""Matrix products, softmaxes and the Fourier transform."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy

from relaytext.evaluation.kernels import kernel
from relaytext.op.arrays import NARROW_FLOATS, Array, dtype_named
from relaytext.op.read.products import equation, matrix_product
from relaytext.op.site import Site


def factors(call: Site, data: Array, weight: Array, terms: int) -> tuple[Array, Array]:
    """Both sides of a product, in the fastest dtype that gives sums of so many ``terms`` as TVM does.

    Only floats have fast matrix products, and they hold integers exactly up to a bound.
    """
    dtype = dtype_named(call.made.dtype)
    data, weight = data.astype(dtype, copy=False), weight.astype(dtype, copy=False)
    if call.made.dtype in NARROW_FLOATS:
        dtype = numpy.dtype("float32")
    elif dtype.kind in "iu":
        bound = terms * _magnitude(data) * _magnitude(weight)
        dtype = numpy.dtype("float32" if bound < 2**24 else "float64" if bound < 2**53 else dtype)
    return data.astype(dtype, copy=False), weight.astype(dtype, copy=False)


def _magnitude(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def wrapped(call: Site, sums: Array) -> Array:
    """Integers that were summed as floats wrap only if they are integers again before they are narrowed."""
    return sums if "float" in call.made.dtype or sums.dtype.kind != "f" else sums.astype("int64")


@kernel("nn.batch_matmul nn.dense nn.matmul")
def multiplied(call: Site, data: Array, weight: Array) -> Array:
    found = matrix_product(call)
    if found.transposes_data:
        data = data.swapaxes(-1, -2)
    if found.transposes_weight:
        weight = weight.swapaxes(-1, -2)
    *outer, inner = data.shape
    data, weight = factors(call, data, weight, inner)
    if weight.ndim == 3:
        return wrapped(call, data @ weight)
    return wrapped(call, data.reshape(prod(outer), inner) @ weight).reshape(*outer, weight.shape[1])


@kernel("einsum")
def einsum(call: Site, operands: tuple[Array, ...]) -> Any:
    found = equation(call)
    terms, output = ",".join(found.terms), found.output
    summed = 0 if "." in output else len(found.sizes["."])  # numpy will not sum over the dots itself
    text = f"{terms}->{'.' if summed else ''}{output}".replace(".", "...")
    return numpy.einsum(text, *operands, optimize=len(operands) > 1).sum(tuple(range(summed)))


@kernel("nn.softmax nn.fast_softmax")
def softmax(call: Site, data: Array) -> Any:
    axis = call.axis()
    powers = numpy.exp(_below_largest(data, axis))
    powers /= powers.sum(axis, keepdims=True)
    return powers


@kernel("nn.log_softmax")
def log_softmax(call: Site, data: Array) -> Any:
    axis = call.axis()
    logits = _below_largest(data, axis)
    return logits - numpy.log(numpy.exp(logits).sum(axis, keepdims=True))


def _below_largest(data: Array, axis: int) -> Any:
    """Shifted, so that no power of them overflows."""
    return data - data.max(axis, keepdims=True) if data.size else data


@kernel("dft")
def dft(call: Site, real: Array, imaginary: Array) -> tuple[Array, Array]:
    transform = numpy.fft.ifft if call.flag("inverse") else numpy.fft.fft
    result = transform(real + 1j * imaginary.astype("float64"))
    return result.real, result.imag
