"""Sparse tensors, as rows in compressed form or as lists of indices."""

from __future__ import annotations

from relaytext.ir import TensorType, TupleType
from relaytext.ir.short import shown
from relaytext.ir.types import Dim
from relaytext.op.rules import rule
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import ANY, Refusal, differ, plus, repeated, replaced, tensor, times


def _rows(call: Site, *ranks: int) -> Dim:
    """The rows of a compressed matrix. Values with more than one axis are blocks of rows."""
    values, indices = call.tensor("sparse_data"), call.tensor("sparse_indices", 1)
    if len(values.shape) not in ranks:
        call.misfit("sparse_data", f"a tensor of the rank {' or '.join(map(str, ranks))}")
    if differ(values.shape[0], indices.shape[0]):
        raise Refusal(
            f"the sparse data {shown(values)} and its indices {shown(indices)} must be equally long"
        )
    rows = plus(call.tensor("sparse_indptr", 1).shape[0], -1)
    return times(rows, values.shape[1]) if len(values.shape) > 1 else rows


@rule("nn.internal.sparse_dense_padded nn.sparse_dense")
def sparse_dense(call: Site) -> TensorType:
    data, rows = call.tensor("data", 2), _rows(call, 1, 3)
    shape = (rows, data.shape[0]) if call.flag("sparse_lhs") else (data.shape[0], rows)
    return tensor(shape, same_dtype(data, call.tensor("sparse_data")))


@rule("nn.sparse_conv2d")
def sparse_conv2d(call: Site) -> TensorType:
    data, axis = call.tensor("data", 4), call.text("layout", "NHWC", "NCHW").index("C")
    return tensor(replaced(data.shape, axis, _rows(call, 2, 3)), same_dtype(data, call.tensor("sparse_data")))


@rule("nn.sparse_add")
def sparse_add(call: Site) -> TensorType:
    data = call.tensor("data", 2)
    same_dtype(data, call.tensor("sparse_data"))
    if differ(_rows(call, 1), data.shape[0]):
        call.misfit("sparse_indptr", f"one longer than {shown(data)} has rows")
    return data


@rule("nn.sparse_transpose")
def sparse_transpose(call: Site) -> TupleType:
    _rows(call, 1)
    return TupleType([call.tensor(role) for role in call.roles])


def _dense_dtype(call: Site) -> str:
    if len(call.integers("sparse_indices").shape) > 2:
        call.misfit("sparse_indices", "a tensor with at most 2 axes")
    values = call.tensor("sparse_values")
    if len(values.shape) > 1:
        call.misfit("sparse_values", "a scalar or a vector")
    return same_dtype(values, call.tensor("default_value", 0))


@rule("sparse_to_dense", alike="sparse_values default_value")
def sparse_to_dense(call: Site) -> TensorType:
    return tensor(call.sizes("output_shape"), _dense_dtype(call))


@rule(
    "dyn.sparse_to_dense",
    alike="sparse_values default_value",
)
def dyn_sparse_to_dense(call: Site) -> TensorType:
    return tensor(repeated(ANY, call.length("shape")), _dense_dtype(call))


@rule("sparse_fill_empty_rows")
def sparse_fill_empty_rows(call: Site) -> TupleType:
    indices, values = call.integers("sparse_indices", 2), call.tensor("sparse_values", 1)
    (rank,) = call.integers("dense_shape", 1).shape
    same_dtype(values, call.tensor("default_value"))
    call.one_number("default_value")
    if differ(indices.shape[0], values.shape[0]) or differ(indices.shape[1], rank):
        call.misfit("sparse_indices", "a row for each value, with a column for each entry of dense_shape")
    filled = tensor((ANY, indices.shape[1]), "int64")
    return TupleType((filled, tensor((ANY,), values.dtype), tensor((ANY,), "int64")))


@rule("sparse_reshape")
def sparse_reshape(call: Site) -> TupleType:
    indices, shape = call.integers("sparse_indices", 2), call.integers("new_shape", 1)
    if differ(indices.shape[1], call.integers("old_shape", 1).shape[0]):
        call.misfit("sparse_indices", "a column for each entry of old_shape")
    return TupleType((tensor((indices.shape[0], shape.shape[0]), indices.dtype), shape))
