"""Operators that read or update part of a tensor."""

from __future__ import annotations

from relaytext.export.lowerings import lowering
from relaytext.export.nodes import node
from relaytext.op.expand.indexing import within_axis
from relaytext.op.expand.terms import Term, constant, where
from relaytext.op.read.axes import optional_axis
from relaytext.op.read.slices import AxisSlice, slices
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal, numbers

_END = 2**63 - 1


def _bounds(part: AxisSlice, size: object) -> tuple[int, int, int]:
    start, stop, step = part
    if isinstance(size, int):  # going backwards, ONNX clamps a start to the first element, and not beyond it
        taken = part.within(size)
        if not taken:
            return 0, 0, 1
        return taken.start, taken.stop if taken.stop >= 0 else -_END, step
    if start is None:
        start = 0 if step > 0 else -1
    # onnxruntime reads the largest int32 or int64 as "to the end" in either direction.
    return start, _END if stop is None else min(stop, 2**31 - 2) if step < 0 else stop, step


@lowering("strided_slice")
def strided_slice(call: Site, data: Term) -> Term:
    parts = {axis: _bounds(part, data.shape[axis]) for axis, part in slices(call).items()}
    parts = {axis: bounds for axis, bounds in parts.items() if bounds != (0, data.shape[axis], 1)}
    if not parts:
        return data
    starts, ends, steps = zip(*parts.values(), strict=True)
    return node("Slice", call.made, data, starts, ends, list(parts), steps)


@lowering("dyn.strided_slice")
def dyn_strided_slice(call: Site, data: Term, begin: Term, end: Term, strides: Term) -> Term:
    begin, end, strides = (each.astype("int64") for each in (begin, end, strides))
    (count,) = numbers(begin.shape)
    if call.text("slice_mode") == "size":
        end, strides = where(end < 0, _END, begin + end), constant([1] * count, "int64")
    (given,) = numbers(strides.shape)
    strides = strides.pad({0: (0, max(count - given, 0))}, 1).slice(0, 0, count)
    return node("Slice", call.made, data, begin, end, list(range(count)), strides)


@lowering("take")
def take(call: Site, data: Term, indices: Term) -> Term:
    if (axis := optional_axis(call)) is None:
        data, axis = data.flatten(), 0
    return node("Gather", call.made, data, within_axis(call, indices, data, axis), axis=axis)


@lowering("gather")
def gather(call: Site, data: Term, indices: Term) -> Term:
    return node("GatherElements", call.made, data, indices.astype("int64"), axis=call.axis())


@lowering("gather_nd")
def gather_nd(call: Site, data: Term, indices: Term) -> Term:
    coordinates = indices.astype("int64").move_axis(0, -1)
    return node("GatherND", call.made, data, coordinates, batch_dims=call.integer("batch_dims"))


@lowering("scatter_elements")
def scatter_elements(call: Site, data: Term, indices: Term, updates: Term) -> Term:
    if (mode := call.text("reduction")) == "mean":
        raise Refusal('ONNX has no scatter with the reduction "mean"')
    if updates.shape != indices.shape:
        for axis in range(data.rank):
            updates = updates.slice(axis, 0, indices.size(axis))
    data, updates = data.widened(), updates.widened()
    attrs = {"axis": call.axis(), "reduction": "none" if mode == "update" else mode}
    return node("ScatterElements", data.type, data, indices.astype("int64"), updates, **attrs)
