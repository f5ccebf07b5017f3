"""Operators that pack a weight for a particular kernel, and the products that take such a weight."""

from __future__ import annotations

from relaytext.ir import TensorType
from relaytext.ir.dtypes import layout as dtype_layout
from relaytext.ir.short import shown
from relaytext.op.read.axes import new_axis
from relaytext.op.read.convolution import bitserial_windows, stated_filters
from relaytext.op.read.products import check_inner, checked_units
from relaytext.op.rules import rule
from relaytext.op.site import Site
from relaytext.op.sizes import ceil_divided, divided, plus, product, replaced, shapes_differ, tensor, times


@rule("nn.contrib_conv2d_winograd_weight_transform")
def winograd_weight(call: Site) -> TensorType:
    weight, tile = call.tensor("weight", 4), call.integer("tile_size", least=1)
    made, taken, height, width = weight.shape
    return tensor((plus(height, tile - 1), plus(width, tile - 1), made, taken), weight.dtype)


@rule("nn.contrib_conv3d_winograd_weight_transform")
def winograd_weight_3d(call: Site) -> TensorType:
    weight, tile = call.tensor("weight", 5), call.integer("tile_size", least=1)
    made, taken, depth, height, width = weight.shape
    tiles = plus(height, tile - 1), plus(width, tile - 1)
    if not isinstance(depth, int):
        call.misfit("weight", "of a known depth, on which the order of the result's axes depends")
    shape = (plus(depth, tile - 1), *tiles) if 2 < depth < 8 else (*tiles, depth)
    return tensor((*shape, made, taken), weight.dtype)


@rule("nn.contrib_conv2d_winograd_nnpack_weight_transform")
def nnpack_weight(call: Site) -> TensorType:
    weight = call.tensor("weight", 4)
    return tensor((*weight.shape[:2], 8, 8), call.dtype("out_dtype", weight.dtype))


@rule("nn.contrib_conv2d_gemm_weight_transform")
def gemm_weight(call: Site) -> TensorType:
    weight = call.tensor("weight", 4)
    tile_n, tile_k = call.integer("tile_N", least=1), call.integer("tile_K", least=1)
    columns, inner = ceil_divided(weight.shape[3], tile_n), product(weight.shape[:3])
    rows = times(ceil_divided(inner, 4 * tile_k), 4)  # the kernels read four tiles at a time
    tile = (tile_n, tile_k) if weight.dtype in ("int8", "uint8") else (tile_k, tile_n)
    return tensor((columns, rows, *tile), weight.dtype)


@rule("nn.contrib_dense_pack")
def dense_pack(call: Site) -> TensorType:
    data, weight = call.tensor("data", 2), call.tensor("weight")
    layout = call.layout("weight_layout", "NC")
    if layout.factors:
        sizes = layout.sizes(weight, "weight")
        units, inner = sizes["N"], sizes["C"]
    else:  # the default, which does not say how the weight was packed
        if len(weight.shape) not in (3, 4):
            call.misfit("weight", "a tensor with 3 or 4 axes")
        units, inner = product(weight.shape[::2]), product(weight.shape[1::2])
    check_inner(call, data.shape[1], inner)
    checked_units(call, units)
    return tensor((data.shape[0], units), call.dtype("out_dtype", data.dtype))


# Bit-serial operators


@rule("nn.bitpack")
def bitpack(call: Site) -> TensorType:
    data, dtype = call.tensor("data"), call.dtype("pack_type")
    axis = call.axis("pack_axis", data)
    words = divided(data.shape[axis], dtype_layout(dtype).bits, "the bits of pack_type")
    shape = list(replaced(data.shape, axis, words))
    shape.insert(new_axis(call, data, "bit_axis"), call.integer("bits", least=1))
    return tensor(shape, dtype)


@rule("nn.bitserial_conv2d")
def bitserial_conv2d(call: Site) -> TensorType:
    data, weight, layout = call.tensor("data"), call.tensor("weight"), call.layout("data_layout", "NCHW")
    sizes, found = layout.sizes(data, "data"), stated_filters(call)
    if len(weight.shape) == 4 and call.text("kernel_layout"):  # with more axes it is packed already
        needed = {"O": found.channels, "I": sizes["C"], "H": found.kernel[0], "W": found.kernel[1]}
        if shapes_differ(weight.shape, shape := call.layout("kernel_layout", "OIHW").shape(needed)):
            call.misfit("weight", f"of the shape {shown(shape)}")
    rows, columns = bitserial_windows(call)
    shape = layout.shape(sizes | {"C": found.channels, "H": rows.length, "W": columns.length})
    return tensor(shape, call.dtype("out_dtype", data.dtype))


@rule("nn.bitserial_dense")
def bitserial_dense(call: Site) -> TensorType:
    data, weight = call.at_least("data", 1), call.at_least("weight", 2)
    if (units := call.maybe_size("units")) is None:
        call.wrong("units", "a size")
    if len(weight.shape) == 2:  # with more axes it is packed already
        checked_units(call, weight.shape[0])
        check_inner(call, data.shape[-1], weight.shape[1])
    return tensor((*data.shape[:-1], units), call.dtype("out_dtype", data.dtype))
