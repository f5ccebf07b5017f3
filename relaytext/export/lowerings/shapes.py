"""Operators that rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence

from relaytext.export.lowerings import lowering
from relaytext.export.nodes import node, nodes
from relaytext.ir import TensorType, TupleType
from relaytext.op.expand.terms import Size, Term, concatenate, constant, size_product, vector
from relaytext.op.read.axes import new_axis, new_sizes, permutation, squeezed_axes
from relaytext.op.read.slices import pad_widths, sections
from relaytext.op.site import Site
from relaytext.op.sizes import numbers


def _reshaped(call: Site, data: Term, sizes: Sequence[Size]) -> Term:
    """A size may be -1."""
    is_literal = any(isinstance(size, Term) or size == 0 for size in sizes)
    return node("Reshape", call.made, data, vector(sizes), **({"allowzero": 1} if is_literal else {}))


@lowering("contrib_reverse_reshape reshape")
def reshape(call: Site, data: Term) -> Term:
    sizes: list[Size] = []
    for size, axes, divisor in new_sizes(call):
        if isinstance(size, int):
            sizes.append(int(size))
        elif axes:
            whole = size_product(map(data.size, axes))
            sizes.append(whole if divisor == 1 else whole // divisor)
        else:
            sizes.append(-1)
    return _reshaped(call, data, sizes)


@lowering("nn.batch_flatten")
def batch_flatten(call: Site, data: Term) -> Term:
    return node("Flatten", call.made, data)


@lowering("dyn.reshape")
def dyn_reshape(call: Site, data: Term, shape: Term) -> Term:
    return node("Reshape", call.made, data, shape.astype("int64"), allowzero=int(call.flag("allowzero")))


@lowering("expand_dims")
def expand_dims(call: Site, data: Term) -> Term:
    axis, count = new_axis(call, data.type), call.integer("num_newaxis")
    return node("Unsqueeze", call.made, data, list(range(axis, axis + count))) if count else data


@lowering("dyn.expand_dims")
def dyn_expand_dims(call: Site, data: Term, axis: Term) -> Term:
    first = axis.astype("int64") % (data.rank + 1)
    return node("Unsqueeze", call.made, data, first + constant(range(call.integer("num_newaxis")), "int64"))


@lowering("squeeze")
def squeeze(call: Site, data: Term) -> Term:
    return node("Squeeze", call.made, data, axes) if (axes := squeezed_axes(call)) else data


@lowering("dyn.squeeze")
def dyn_squeeze(call: Site, data: Term, axes: Term) -> Term:
    return node("Squeeze", call.made, data, axes.astype("int64")) if axes.shape[0] else data


@lowering("transpose")
def transpose(call: Site, data: Term) -> Term:
    return node("Transpose", call.made, data, perm=list(permutation(call))) if data.rank > 1 else data


@lowering("broadcast_to")
def broadcast_to(call: Site, data: Term) -> Term:
    return node("Expand", call.made, data, numbers(call.made.shape))


@lowering("dyn.broadcast_to")
def dyn_broadcast_to(call: Site, data: Term, shape: Term) -> Term:
    return node("Expand", call.made, data, shape.astype("int64"))


@lowering("concatenate")
def concatenated(call: Site, data: tuple[Term, ...]) -> Term:
    return node("Concat", call.made, *data, axis=call.axis("axis", data[0].type))


@lowering("split")
def split(call: Site, data: Term) -> tuple[Term, ...]:
    assert isinstance(call.result, TupleType)
    axis, sizes, are_equal = sections(call)
    lengths: list[Size] = [data.size(axis) // len(sizes)] * len(sizes)
    if not are_equal:
        lengths = [*numbers(sizes[:-1]), data.size(axis) - sum(numbers(sizes[:-1]))]
    types = [field for field in call.result.fields if isinstance(field, TensorType)]
    return tuple(nodes("Split", types, data, vector(lengths), axis=axis))


def _tiled(call: Site, data: Term, reps: Term) -> Term:
    (count,) = numbers(reps.shape)
    if count < data.rank:
        reps = concatenate([constant([1] * (data.rank - count), "int64"), reps], 0)
    data = data.expand_dims(0, max(count - data.rank, 0))
    return node("Tile", call.made, data, reps) if data.rank else data


@lowering("tile")
def tile(call: Site, data: Term) -> Term:
    return _tiled(call, data, constant(call.ints("reps"), "int64"))


@lowering("dyn.tile")
def dyn_tile(call: Site, data: Term, reps: Term) -> Term:
    return _tiled(call, data, reps.astype("int64"))


@lowering("nn.pad")
def pad(call: Site, data: Term, value: Term) -> Term | None:
    widths, mode = pad_widths(call)
    if not any(map(any, widths)):
        return data
    is_wide = (
        isinstance(size, int) and max(pair) >= size for size, pair in zip(data.shape, widths, strict=True)
    )
    if mode == "reflect" and any(is_wide):  # onnxruntime reflects only once
        return None
    return _padded(call, data, constant(widths, "int64"), value)


@lowering("dyn.nn.pad")
def dyn_pad(call: Site, data: Term, widths: Term, value: Term) -> Term:
    return _padded(call, data, widths.astype("int64"), value)


def _padded(call: Site, data: Term, widths: Term, value: Term) -> Term:
    value = value.reshape([]).astype(data.dtype)
    return node("Pad", call.made, data, widths.transpose([1, 0]).flatten(), value, mode=call.text("pad_mode"))
