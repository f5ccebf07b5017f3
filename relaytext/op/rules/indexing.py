"""Operators that read or update part of a tensor."""

from __future__ import annotations

from relaytext.ir import MetaRef, TensorType
from relaytext.ir.short import shown
from relaytext.ir.types import Dim
from relaytext.op.read.axes import batch_axes, check_batch, optional_axis
from relaytext.op.read.slices import sizes_like, slices
from relaytext.op.rules import rule
from relaytext.op.site import NoRule, Site, same_dtype
from relaytext.op.sizes import (
    ANY,
    Refusal,
    Shape,
    broadcast,
    exceeds,
    floor_divided,
    plus,
    repeated,
    replaced,
    shapes_differ,
    tensor,
)

# Slices


@rule("strided_slice")
def strided_slice(call: Site) -> TensorType:
    data = call.tensor("data")
    shape = list(data.shape)
    for axis, part in slices(call).items():
        size = shape[axis]
        shape[axis] = len(part.within(size)) if isinstance(size, int) else ANY
    if call.value("axes") is None:  # TVM slices every axis then, and a sliced symbol is ?
        shape = [size if isinstance(size, int) else ANY for size in shape]
    return tensor(shape, data.dtype)


@rule("dyn.strided_slice")
def dyn_strided_slice(call: Site) -> TensorType:
    data = call.tensor("data")
    count, _, _ = (call.tensor(role, 1).shape[0] for role in ("begin", "end", "strides"))
    if exceeds(count, len(data.shape)):
        raise Refusal(f"begin has more entries than {shown(data)} has axes")
    sliced = count if isinstance(count, int) else len(data.shape)
    return tensor((*repeated(ANY, sliced), *data.shape[sliced:]), data.dtype)


@rule("slice_like")
def slice_like(call: Site) -> TensorType:
    data, sizes = call.tensor("data"), sizes_like(call)
    return tensor([sizes.get(axis, size) for axis, size in enumerate(data.shape)], data.dtype)


@rule("sliding_window")
def sliding_window(call: Site) -> TensorType:
    data = call.tensor("data")
    axis = call.axis("axis", data)
    count = len(data.shape) - axis
    if len(call.ints("window_shape")) != count:
        call.wrong("window_shape", f"a list with an entry for each of the last {count} axes of {shown(data)}")
    window, strides = call.positive("window_shape", count), call.positive("strides", count)
    if any(map(exceeds, window, data.shape[axis:])):
        raise Refusal(f"the window {shown(window)} is larger than the data {shown(data)}")
    steps = zip(data.shape[axis:], window, strides, strict=True)
    places = [floor_divided(plus(size, stride - extent), stride) for size, extent, stride in steps]
    return tensor((*data.shape[:axis], *places, *window), data.dtype)


# Gathering


@rule("take")
def take(call: Site) -> TensorType:
    data, indices = call.tensor("data"), call.integers("indices")
    if (axis := optional_axis(call)) is None:
        return TensorType.make(indices.shape, data.dtype)
    return tensor(replaced(data.shape, axis, *indices.shape[batch_axes(call) :]), data.dtype)


@rule("gather")
def gather(call: Site) -> TensorType:
    data = call.tensor("data")
    indices, axis = call.integers("indices", len(data.shape)), call.axis("axis", data)
    if shapes_differ(replaced(data.shape, axis), replaced(indices.shape, axis)):
        raise Refusal(
            f"the data {shown(data)} and the indices {shown(indices)} can differ only on axis {axis}"
        )
    return TensorType.make(indices.shape, data.dtype)


def _components(call: Site, data: TensorType, batch: int = 0) -> int:
    """The number of axes that each index selects on, which is the first size of the indices."""
    count = call.at_least("indices", 1).shape[0]
    if isinstance(count, MetaRef):
        raise NoRule
    if not isinstance(count, int):
        call.misfit("indices", "of a known first size, on which the rank depends")
    if not 0 <= count <= len(data.shape) - batch:
        raise Refusal(f"the indices select on {int(count)} axes, which is too many for {shown(data)}")
    return count


@rule("gather_nd")
def gather_nd(call: Site) -> TensorType:
    data, batch = call.tensor("data"), call.integer("batch_dims", least=0)
    count, outer = _components(call, data, batch), call.tensor("indices").shape[1:]
    check_batch(data.shape, outer, batch)
    return tensor((*outer, *data.shape[batch + count :]), data.dtype)


@rule("adv_index")
def adv_index(call: Site) -> TensorType:
    data, *indices = call.tensors("data")
    if len(indices) > len(data.shape):
        raise Refusal(f"there are {len(indices)} indices, which is too many for {shown(data)}")
    shape: Shape = ()
    for index in indices:
        shape = broadcast(shape, index.shape)
    return tensor((*shape, *data.shape[len(indices) :]), data.dtype)


@rule("unravel_index")
def unravel_index(call: Site) -> TensorType:
    indices = call.integers("indices")
    return tensor((*call.integers("shape", 1).shape, *indices.shape), indices.dtype)


@rule("invert_permutation")
def invert_permutation(call: Site) -> TensorType:
    return call.integers("data", 1)


# Updates, which have the type of what they update


@rule("scatter_elements")
def scatter_elements(call: Site) -> TensorType:
    data = call.tensor("data")
    indices, updates = call.integers("indices", len(data.shape)), call.tensor("updates")
    axis = call.axis("axis", data)
    same_dtype(data, updates)
    if len(updates.shape) != len(indices.shape) or any(map(exceeds, indices.shape, updates.shape)):
        call.misfit("updates", f"at least as large as the indices {shown(indices)}")
    if any(map(exceeds, replaced(indices.shape, axis), replaced(data.shape, axis))):
        raise Refusal(
            f"the indices {shown(indices)} can be larger than the data {shown(data)} only on axis {axis}"
        )
    return data


@rule("scatter_nd")
def scatter_nd(call: Site) -> TensorType:
    data, indices, updates = call.tensor("data"), call.integers("indices"), call.tensor("updates")
    same_dtype(data, updates)
    if isinstance(call.at_least("indices", 1).shape[0], int):
        needed = (*indices.shape[1:], *data.shape[_components(call, data) :])
        if shapes_differ(updates.shape, needed):
            call.misfit("updates", f"of the shape {shown(needed)}")
    return data


@rule("strided_set")
def strided_set(call: Site) -> TensorType:
    data = call.tensor("data")
    same_dtype(data, call.tensor("values"))
    for role in ("begin", "end", "strides"):
        call.tensor(role, 1)
    return data


@rule("matrix_set_diag")
def matrix_set_diag(call: Site) -> TensorType:
    data, low, high = call.at_least("data", 2), call.integer("k1"), call.integer("k2")
    *batch, rows, columns = data.shape
    if low > high:
        raise Refusal(f"k1 is {low}, which is above k2, {high}")
    if exceeds(1 - low, rows) or exceeds(high + 1, columns):
        raise Refusal(f"the diagonals {low} to {high} do not all lie within {shown(data)}")
    length: Dim = ANY
    if isinstance(rows, int) and isinstance(columns, int):
        length = min(rows + min(high, 0), columns - max(low, 0))
    count = [high - low + 1] if low < high else []
    call.tensor("diagonal")
    call.expect("diagonal", tensor((*batch, *count, length), data.dtype))
    return data


@rule("trilu")
def trilu(call: Site) -> TensorType:
    call.integers("k", 0)
    return call.at_least("data", 2)


@rule("sequence_mask")
def sequence_mask(call: Site) -> TensorType:
    data, axis = call.at_least("data", 2), call.integer("axis")
    if axis not in (0, 1):
        call.wrong("axis", "0 or 1")
    call.expect("valid_length", tensor((data.shape[1 - axis],), call.tensor("valid_length").dtype))
    return data


@rule("reverse_sequence")
def reverse_sequence(call: Site) -> TensorType:
    data, lengths = call.tensor("data"), call.integers("seq_lengths", 1)
    if lengths.dtype == "bool":
        call.misfit("seq_lengths", "of an integer dtype")
    call.axis("seq_axis", data)
    call.expect("seq_lengths", tensor((data.shape[call.axis("batch_axis", data)],), lengths.dtype))
    return data


@rule("nn.fifo_buffer")
def fifo_buffer(call: Site) -> TensorType:
    data = call.tensor("data")
    buffer, axis = call.tensor("buffer", len(data.shape)), call.axis("axis", data)
    same_dtype(data, buffer)
    if shapes_differ(replaced(data.shape, axis), replaced(buffer.shape, axis)):
        raise Refusal(f"the data {shown(data)} and the buffer {shown(buffer)} can differ only on axis {axis}")
    if exceeds(data.shape[axis], buffer.shape[axis]):
        raise Refusal(f"the data {shown(data)} does not fit in the buffer {shown(buffer)}")
    return buffer
