"""Operators that make a tensor from sizes or from a scalar."""

from __future__ import annotations

from relaytext.op.expand import expansion
from relaytext.op.expand.terms import Term, apply, as_term, constant, counting, size_product, where
from relaytext.op.read.axes import new_axis
from relaytext.op.site import Site
from relaytext.op.sizes import numbers


def _filling(call: Site) -> Term:
    return constant(1 if "ones" in call.name else 0, call.made.dtype)


@expansion("ones zeros")
def filled(call: Site) -> Term:
    return _filling(call).broadcast_to(numbers(call.made.shape))


@expansion("ones_like zeros_like")
def filled_like(call: Site, data: Term) -> Term:
    return _filling(call).broadcast_to(data.sizes)


@expansion("dyn.ones dyn.zeros")
def dyn_filled(call: Site, shape: Term) -> Term:
    return apply("dyn.broadcast_to", _filling(call), shape)


@expansion("full")
def full(call: Site, value: Term) -> Term:
    return value.astype(call.made.dtype).broadcast_to(numbers(call.made.shape))


@expansion("full_like")
def full_like(call: Site, data: Term, value: Term) -> Term:
    return value.astype(data.dtype).broadcast_to(data.sizes)


@expansion("dyn.full")
def dyn_full(call: Site, value: Term, shape: Term) -> Term:
    return apply("dyn.broadcast_to", value.astype(call.made.dtype), shape)


@expansion("ndarray_size")
def ndarray_size(call: Site, data: Term) -> Term:
    return as_term(size_product(data.sizes), call.made.dtype)


@expansion("one_hot dyn.one_hot")
def one_hot(call: Site, indices: Term, on: Term, off: Term, depth: Term | None = None) -> Term:
    axis, dtype = new_axis(call, indices.type), call.made.dtype
    places = counting(call.integer("depth") if depth is None else depth.reshape([]).astype("int64"))
    indices = indices.widened() if indices.is_float else indices.astype("int64")  # 1.5 matches no place
    is_on = apply(
        "equal", indices.expand_dims(axis), places.astype(indices.dtype).along(axis, indices.rank + 1)
    )
    return where(is_on, on.astype(dtype), off.astype(dtype))


@expansion("meshgrid")
def meshgrid(call: Site, data: tuple[Term, ...]) -> tuple[Term, ...]:
    vectors, axes = [each.flatten() for each in data], list(range(len(data)))
    if call.text("indexing") == "xy":
        axes[:2] = reversed(axes[:2])
    sizes = [vectors[axis].size(0) for axis in axes]
    return tuple(
        each.along(axis, len(axes)).broadcast_to(sizes) for each, axis in zip(vectors, axes, strict=True)
    )


@expansion("sparse_to_dense dyn.sparse_to_dense")
def sparse_to_dense(
    call: Site, indices: Term, values: Term, default: Term, shape: Term | None = None
) -> Term:
    if shape is None:
        dense = default.broadcast_to(numbers(call.made.shape))
    else:
        dense = apply("dyn.broadcast_to", default, shape)
    places = indices.transpose([1, 0]) if indices.rank == 2 else indices.flatten().expand_dims(0)
    return apply("scatter_nd", dense, places, values.broadcast_to([places.size(1)]))
