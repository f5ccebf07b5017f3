"""Reductions, scans and sorting."""

from __future__ import annotations

from typing import Any

from relaytext.op.expand import expansion, normal_form
from relaytext.op.expand.terms import Size, Term, apply, as_term, size_product
from relaytext.op.read.axes import optional_axis, reduction
from relaytext.op.site import Site
from relaytext.op.sizes import number


def averaged(total: Term, count: Size) -> Term:
    """A sum over its count. Integers truncate, and their count may be too large for their dtype."""
    total = total if total.is_float or total.dtype == "uint64" else total.astype("int64")
    return total / as_term(count, total.dtype)


@expansion("mean")
def mean(call: Site, data: Term) -> Term:
    axes, keepdims = reduction(call)
    return averaged(data.widened().sum(axes, keepdims), size_product(map(data.size, axes)))


@expansion("variance")
def variance(call: Site, data: Term, mean: Term) -> Term:
    axes, keepdims = reduction(call)
    centred, count = data.widened() - mean.widened(), size_product(map(data.size, axes))
    return averaged((centred * centred).sum(axes, keepdims), count - 1 if call.flag("unbiased") else count)


@expansion("all any")
def truth(call: Site, data: Term) -> Term:
    def any_of(flags: Term) -> Term:
        # Runtimes differ on the maximum of no elements, but not on their sum.
        return flags.astype("int32").sum(*reduction(call)) > 0

    flags = data.astype("bool")
    return ~any_of(~flags) if call.name == "all" else any_of(flags)


@normal_form("argmax argmin")
def along_one_axis(call: Site, data: Term) -> Term | None:
    axes, keepdims = reduction(call)
    if len(axes) == 1:
        return None
    others = [axis for axis in range(data.rank) if axis not in axes]
    sizes = [data.size(axis) for axis in others]
    rows = data.transpose([*others, *axes]).reshape([*sizes, size_product(map(data.size, axes))])
    found = apply(call.name, rows, axis=[-1], select_last_index=call.flag("select_last_index"))
    if keepdims:
        return found.reshape([1 if axis in axes else size for axis, size in enumerate(data.sizes)])
    return found


@normal_form("cumprod cumsum")
def plain_scan(call: Site, data: Term) -> Term | None:
    axis = optional_axis(call)
    if axis is not None and data.dtype == call.made.dtype:
        return None
    data = (data.flatten() if axis is None else data).astype(call.made.dtype)
    return apply(call.name, data, axis=axis or 0, exclusive=is_exclusive(call))


def is_exclusive(call: Site) -> bool:
    return call.value("exclusive") is not None and call.flag("exclusive")


@expansion("cumprod")
def cumprod(call: Site, data: Term) -> Term:
    """Each step doubles the stretch of factors that an element holds."""
    axis = call.axis()

    def delayed(term: Term, steps: int) -> Term:
        return term.pad({axis: (steps, 0)}, 1).slice(axis, 0, -steps)

    products = delayed(data, 1) if is_exclusive(call) else data
    products = products.widened()
    for step in range((number(data.shape[axis]) - 1).bit_length()):
        products *= delayed(products, 2**step)
    return products


def _order(call: Site, data: Term) -> Term:
    return apply("argsort", data, axis=call.axis(), is_ascend=call.flag("is_ascend"), dtype="int64")


@expansion("sort")
def sort(call: Site, data: Term) -> Term:
    return apply("gather", data, _order(call, data), axis=call.axis())


@expansion("topk")
def topk(call: Site, data: Term) -> Any:
    k = call.integer("k")
    indices = _order(call, data).slice(call.axis(), 0, k if k > 0 else None)
    return wanted_of_top(call, apply("gather", data, indices, axis=call.axis()), indices)


def wanted_of_top(call: Site, values: Term, indices: Term) -> Any:
    return {"values": values, "indices": indices, "both": (values, indices)}[call.text("ret_type")]


@expansion("searchsorted")
def searchsorted(call: Site, sequence: Term, values: Term) -> Term:
    rows, sought = sequence.expand_dims(-2) if sequence.rank > 1 else sequence, values.expand_dims(-1)
    return (rows <= sought if call.flag("right") else rows < sought).astype("int64").sum([-1])
