"""Reductions, scans, sorting and searching."""

from __future__ import annotations

from relaytext.ir import IntImm, TensorType, TupleType, Type
from relaytext.ir.short import shown
from relaytext.ir.types import Dim
from relaytext.op.assumed import INDEX_DTYPE
from relaytext.op.read.axes import optional_axis, reduction
from relaytext.op.rules import rule
from relaytext.op.rules.elementwise import with_dtype
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import ANY, Refusal, product, replaced, shapes_differ, tensor


@rule("all any max mean min prod sum")
def reduced(call: Site) -> TensorType:
    data = call.tensor("data")
    return tensor(reduction(call).shape(data.shape), data.dtype)


@rule("argmax argmin")
def position(call: Site) -> TensorType:
    # TVM gives the positions the width of the first size, which a text may show only in the call's own type.
    first = next(iter(call.tensor("data").shape), None)
    dtype = first.dtype if isinstance(first, IntImm) else "int32"
    recorded = call.recorded()
    if isinstance(recorded, TensorType) and recorded.dtype in ("int32", "int64"):
        dtype = recorded.dtype
    return with_dtype(reduced(call), dtype)


@rule("variance")
def variance(call: Site) -> TensorType:
    data, mean = call.tensor("data"), call.tensor("mean")
    same_dtype(data, mean)
    if shapes_differ(mean.shape, needed := reduction(call)._replace(keepdims=True).shape(data.shape)):
        call.misfit("mean", f"of the shape {shown(needed)}")
    return reduced(call)


@rule("cumprod cumsum")
def scan(call: Site) -> TensorType:
    data = call.tensor("data")
    dtype = call.dtype("dtype", data.dtype)
    if optional_axis(call) is None:
        return tensor([product(data.shape)], dtype)
    return with_dtype(data, dtype)


@rule("argsort")
def argsort(call: Site) -> TensorType:
    data = call.tensor("data")
    call.axis("axis", data)
    return with_dtype(data, call.dtype("dtype", INDEX_DTYPE))


def _top(call: Site, data: TensorType, count: Dim) -> Type:
    values = tensor(replaced(data.shape, call.axis("axis", data), count), data.dtype)
    indices = with_dtype(values, call.dtype("dtype", INDEX_DTYPE))
    results: dict[str, Type] = {"values": values, "indices": indices, "both": TupleType((values, indices))}
    return results[call.text("ret_type")]


@rule("topk")
def topk(call: Site) -> Type:
    data, k = call.tensor("data"), call.integer("k")
    size = data.shape[call.axis("axis", data)]
    if isinstance(size, int) and k > size:
        raise Refusal(f"k is {k}, but that axis of {shown(data)} has only {int(size)}")
    return _top(call, data, size if k < 1 else k)


@rule("dyn.topk")
def dyn_topk(call: Site) -> Type:
    call.one_number("k")
    return _top(call, call.tensor("data"), ANY)


@rule("searchsorted", alike="sequence values")
def searchsorted(call: Site) -> TensorType:
    sequence, values = call.at_least("sequence", 1), call.tensor("values")
    same_dtype(sequence, values)
    if len(sequence.shape) > 1 and shapes_differ(sequence.shape[:-1], values.shape[:-1]):
        raise Refusal(f"{shown(sequence)} and {shown(values)} must agree on all axes but the last")
    return with_dtype(values, call.dtype())


@rule("unique")
def unique(call: Site) -> TupleType:
    data = call.tensor("data", 1)
    indices = with_dtype(data, "int32")
    counts = [indices] if call.flag("return_counts") else []
    return TupleType((data, indices, indices, tensor((1,), "int32"), *counts))


@rule("argwhere")
def argwhere(call: Site) -> TensorType:
    return tensor((ANY, len(call.tensor("data").shape)), "int32")
