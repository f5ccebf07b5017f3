"""Operators that make a tensor from sizes or from scalars."""

from __future__ import annotations

import numpy

from relaytext.evaluation.kernels import kernel, moving_kernel
from relaytext.ir import TensorType
from relaytext.op.arrays import Array, check_fits_in_memory
from relaytext.op.read.slices import range_length, steps_between
from relaytext.op.site import Site


@kernel("arange")
def arange(call: Site, start: Array, stop: Array, step: Array) -> Array:
    if (length := range_length(call)) is None:
        length = steps_between(start.item(), stop.item(), step.item())
        check_fits_in_memory(TensorType((length,), "int64"))
    result: Array = start + numpy.arange(length).astype(start.dtype) * step
    return result


@moving_kernel("shape_of vm.shape_of")
def shape_of(call: Site, data: Array) -> Array:
    return numpy.array(data.shape, "int64")
