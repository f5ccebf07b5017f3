"""Operators that make a tensor from sizes or from scalars."""

from __future__ import annotations

import numpy

from relaytext.export.lowerings import lowering
from relaytext.export.nodes import node
from relaytext.ir import TensorType
from relaytext.op.expand.terms import Term, apply, constant
from relaytext.op.read.slices import range_length
from relaytext.op.site import Site
from relaytext.op.sizes import ANY, numbers


@lowering("arange")
def arange(call: Site, start: Term, stop: Term, step: Term) -> Term:
    if start.dtype == "int64":
        return node("Range", call.made, start, stop, step)
    # A Range of floats adds up its steps, and their errors with them.
    if (known := range_length(call)) is None:
        start64, stop64, step64 = (each.astype("float64") for each in (start, stop, step))
        length = apply("ceil", (stop64 - start64) / step64).astype("int64")
    else:
        length = constant(known, "int64")
    steps = node("Range", TensorType(call.made.shape if known else (ANY,), "int64"), 0, length, 1)
    return start.widened() + steps.astype(start.widened().dtype) * step.widened()


@lowering("shape_of vm.shape_of")
def shape_of(call: Site, data: Term) -> Term:
    if all(isinstance(size, int) for size in data.shape):
        return constant(numpy.array(numbers(data.shape), "int64"))
    return node("Shape", TensorType((data.rank,), "int64"), data)
