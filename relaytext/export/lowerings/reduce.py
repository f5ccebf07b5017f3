"""Reductions, scans and sorting."""

from __future__ import annotations

from typing import Any

from relaytext.export.lowerings import LONG_INTEGERS, lowering
from relaytext.export.lowerings.elementwise import is_not_zero
from relaytext.export.nodes import node, nodes
from relaytext.ir import TensorType
from relaytext.op.expand.reduce import is_exclusive, wanted_of_top
from relaytext.op.expand.terms import Size, Term, apply, vector, where
from relaytext.op.read.axes import reduction
from relaytext.op.site import Site
from relaytext.op.sizes import ANY, Refusal, replaced


@lowering("max mean min prod sum")
def reduced(call: Site, data: Term) -> Term | None:
    axes, keepdims = reduction(call)
    if not axes:  # which to ONNX means all of them
        return data
    if not data.is_float and call.name in ("mean", "prod", "sum"):
        return None if call.name == "mean" else _exactly_reduced(call, data)
    if data.dtype in (*LONG_INTEGERS, "uint64"):
        for axis in axes:
            data = apply(
                "gather", data, apply(f"arg{call.name}", data, axis=[axis], keepdims=True), axis=axis
            )
        return data if keepdims else apply("squeeze", data, axis=axes)
    if call.name == "sum":
        return node("ReduceSum", call.made, data, axes, keepdims=int(keepdims))
    return node(f"Reduce{call.name.capitalize()}", call.made, data, axes=axes, keepdims=int(keepdims))


def _exactly_reduced(call: Site, data: Term) -> Term:
    """onnxruntime reduces integers as float64, which neither wraps nor holds all of an int64."""
    (axes, keepdims), dtype = reduction(call), data.dtype
    data = data.astype("int64")
    if call.name == "sum" and not dtype.endswith("64"):
        return node("ReduceSum", TensorType(call.made.shape, "int64"), data, axes, keepdims=int(keepdims))
    for axis in axes:
        started = data.pad({axis: (1, 0)}, 0 if call.name == "sum" else 1)
        data = apply(f"cum{call.name}", started, axis=axis).take(vector([data.size(axis)]), axis)
    return data if keepdims else apply("squeeze", data, axis=axes)


def _comparable(data: Term) -> Term:
    """The same order, in a dtype that onnxruntime can sort."""
    return data.astype("int64") + -(2**63) if data.dtype == "uint64" else data.widened()


@lowering("argmax argmin")
def position(call: Site, data: Term) -> Term:
    (axis,), keepdims = reduction(call)
    attrs = {
        "axis": axis,
        "keepdims": int(keepdims),
        "select_last_index": int(call.flag("select_last_index")),
    }
    op = "ArgMax" if call.name == "argmax" else "ArgMin"
    return node(op, TensorType(call.made.shape, "int64"), _comparable(data), **attrs)


@lowering("cumsum")
def cumsum(call: Site, data: Term) -> Term:
    data = data.astype("int64") if data.dtype == "uint64" else data.widened()
    return node("CumSum", data.type, data, call.axis(), exclusive=int(is_exclusive(call)))


def _top(call: Site, data: Term, count: Size) -> list[Term]:
    """The values and the indices. Among ties ONNX too takes the lower index first."""
    axis, keys = call.axis(), _comparable(data)
    shape = replaced(data.shape, axis, count if isinstance(count, int) else ANY)
    types = [TensorType(shape, keys.dtype), TensorType(shape, "int64")]
    found = nodes("TopK", types, keys, vector([count]), axis=axis, largest=int(not call.flag("is_ascend")))
    return [apply("gather", data, found[1], axis=axis), found[1]] if data.dtype == "uint64" else found


@lowering("argsort")
def argsort(call: Site, data: Term) -> Term:
    return _top(call, data, data.size(call.axis()))[1]


@lowering("topk")
def topk(call: Site, data: Term) -> Any:
    k = call.integer("k")
    return wanted_of_top(call, *_top(call, data, k if k > 0 else data.size(call.axis())))


@lowering("dyn.topk")
def dyn_topk(call: Site, data: Term, k: Term) -> Any:
    k = k.reshape([]).astype("int64")
    return wanted_of_top(call, *_top(call, data, where(k > 0, k, data.size(call.axis()))))


@lowering("argwhere")
def argwhere(call: Site, data: Term) -> Term:
    if not data.rank:
        raise Refusal("ONNX's NonZero gives a scalar a coordinate")
    return node("NonZero", TensorType((data.rank, ANY), "int64"), is_not_zero(data)).transpose([1, 0])
