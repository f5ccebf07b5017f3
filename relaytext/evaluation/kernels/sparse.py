"""Sparse tensors, as rows in compressed form or as lists of indices."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy

from relaytext.evaluation.kernels import kernel
from relaytext.evaluation.kernels.convolution import window_view
from relaytext.evaluation.kernels.indexing import in_range
from relaytext.op.arrays import Array
from relaytext.op.read.windows import Window
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal


def _rows_of_entries(indptr: Array, count: int) -> Array:
    lengths = numpy.diff(indptr.astype("int64"))
    if indptr[0] != 0 or indptr[-1] > count or (lengths < 0).any():
        raise Refusal(f"indptr must rise from 0 to at most {count}, the number of entries")
    return numpy.arange(len(lengths)).repeat(lengths)


def _dense(values: Array, indices: Array, indptr: Array, width: int) -> Array:
    """A compressed matrix in full. Its entries are numbers or blocks."""
    blocks = values.reshape(*values.shape, *[1] * (3 - values.ndim))
    rows, (tall, wide) = _rows_of_entries(indptr, len(values)), blocks.shape[1:]
    matrix = numpy.zeros((len(indptr) - 1, width // wide, tall, wide), values.dtype)
    numpy.add.at(matrix, (rows, in_range(indices[: len(rows)], width // wide)), blocks[: len(rows)])
    return matrix.swapaxes(1, 2).reshape(len(matrix) * tall, width)


@kernel("nn.sparse_dense")
def sparse_dense(call: Site, data: Array, values: Array, indices: Array, indptr: Array) -> Any:
    matrix = _dense(values, indices, indptr, data.shape[1])
    return matrix @ data.T if call.flag("sparse_lhs") else data @ matrix.T


@kernel("nn.sparse_add")
def sparse_add(call: Site, data: Array, values: Array, indices: Array, indptr: Array) -> Any:
    return data + _dense(values, indices, indptr, data.shape[1])


@kernel("nn.sparse_conv2d")
def sparse_conv2d(call: Site, data: Array, values: Array, indices: Array, indptr: Array) -> Any:
    """A row of the matrix has the taps and the channels in the order of the layout."""
    layout, sizes = call.text("layout"), call.positive("kernel_size", 2)
    axes = zip(map(layout.index, "HW"), sizes, strict=True)
    windows = [Window(axis, size, 1, 1, size // 2, size // 2, 0, data.shape[axis]) for axis, size in axes]
    taps = window_view(data, windows)
    if layout == "NHWC":
        taps = numpy.moveaxis(taps, 1, 3)
    columns = taps.reshape(len(data), prod(taps.shape[1:4]), *taps.shape[4:])
    matrix = _dense(values, indices, indptr, columns.shape[1])
    return numpy.einsum(f"CK,NKHW->{layout}", matrix, columns, optimize=True)


@kernel("nn.sparse_transpose")
def sparse_transpose(call: Site, values: Array, indices: Array, indptr: Array) -> tuple[Array, ...]:
    rows, columns = _rows_of_entries(indptr, len(values)), in_range(indices, len(indptr) - 1)
    order = columns.argsort(kind="stable")
    return values[order], rows[order], columns[order].searchsorted(numpy.arange(len(indptr)))


@kernel("sparse_fill_empty_rows")
def fill_empty_rows(
    call: Site, indices: Array, values: Array, shape: Array, default: Array
) -> tuple[Array, ...]:
    is_empty = numpy.ones(int(shape[0]), "bool")
    is_empty[in_range(indices[:, 0], len(is_empty))] = False
    added = numpy.zeros((is_empty.sum(), indices.shape[1]), indices.dtype)
    added[:, 0] = numpy.flatnonzero(is_empty)
    indices = numpy.concatenate([indices, added])
    values = numpy.concatenate([values, default.ravel().repeat(len(added))])
    order = indices[:, 0].argsort(kind="stable")
    return indices[order], values[order], is_empty


@kernel("sparse_reshape")
def sparse_reshape(call: Site, indices: Array, old_shape: Array, new_shape: Array) -> tuple[Array, Array]:
    old, new = old_shape.tolist(), new_shape.tolist()
    if -1 in new:
        new[new.index(-1)] = prod(old) // -prod(new)
    if prod(new) != prod(old) or min(new, default=0) < 0:
        raise Refusal(f"the shape {tuple(old)} cannot become {tuple(new_shape.tolist())}")
    places = numpy.ravel_multi_index(tuple(map(in_range, indices.T, old)), old)
    return numpy.stack(numpy.unravel_index(places, new), 1), numpy.array(new)
