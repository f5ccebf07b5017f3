"""Resizing, cropping, and moving elements between space, depth and batch."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from relaytext.ir import TensorType
from relaytext.ir.short import shown
from relaytext.ir.types import Dim
from relaytext.op.rules import rule
from relaytext.op.rules.elementwise import check_same_shape
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import (
    ANY,
    Refusal,
    Shape,
    ceil_divided,
    differ,
    divided,
    plus,
    product,
    tensor,
    times,
)
from relaytext.op.windows import padding


def image_sizes(call: Site, spatial: str = "HW") -> dict[str, Dim]:
    return call.layout("layout", "NC" + spatial).sizes(call.tensor("data"), "data")


def image_with(call: Site, changes: Mapping[str, Dim], spatial: str = "HW") -> TensorType:
    """The type of the data, with other sizes for some letters of its layout."""
    dtype = call.tensor("data").dtype
    shape = call.layout("layout", "NC" + spatial).shape({**image_sizes(call, spatial), **changes})
    return tensor(shape, call.dtype("out_dtype", dtype) if "out_dtype" in call.defaults else dtype)


def extents(call: Site, name: str, spatial: str = "HW") -> dict[str, Dim]:
    """An attribute that has a size for each spatial axis."""
    sizes = call.sizes(name)
    if len(sizes) != len(spatial) or any(isinstance(size, int) and size < 1 for size in sizes):
        call.wrong(name, f"a positive size for each of {spatial}")
    return dict(zip(spatial, sizes, strict=True))


def rows_of(call: Site, role: str, width: int) -> Dim:
    """The number of rows of a table that has ``width`` numbers in each."""
    rows, columns = call.tensor(role, 2).shape
    if differ(columns, width):
        call.misfit(role, f"rows of {width} numbers")
    return rows


def resize(spatial: str, call: Site) -> TensorType:
    return image_with(call, extents(call, "size", spatial), spatial)


for _spatial in ("W", "HW", "DHW"):
    rule(f"image.resize{len(_spatial)}d")(partial(resize, _spatial))


@rule("dyn.image.resize2d", "data size roi")
def dyn_resize2d(call: Site) -> TensorType:
    if differ(call.integers("size", 1).shape[0], 2):
        call.misfit("size", "a height and a width")
    call.tensor("roi")
    return image_with(call, {"H": ANY, "W": ANY})


def _scaled(call: Site, size: Dim, name: str) -> Dim:
    scale = call.number(name)
    if not 0 < scale < 2**63:
        call.wrong(name, "a positive number")
    if isinstance(size, int):
        return round(size * scale)
    return times(size, int(scale)) if scale == int(scale) else ANY


def upsampling(spatial: str, call: Site) -> TensorType:
    sizes = image_sizes(call, spatial)
    scaled = {letter: _scaled(call, sizes[letter], f"scale_{letter.lower()}") for letter in spatial}
    return image_with(call, scaled, spatial)


def dyn_upsampling(spatial: str, call: Site) -> TensorType:
    for letter in spatial:
        call.tensor(f"scale_{letter.lower()}", 0)
    return image_with(call, dict.fromkeys(spatial, ANY), spatial)


rule("nn.upsampling")(partial(upsampling, "HW"))
rule("nn.upsampling3d")(partial(upsampling, "DHW"))
rule("dyn.nn.upsampling", "data scale_h scale_w")(partial(dyn_upsampling, "HW"))
rule("dyn.nn.upsampling3d", "data scale_d scale_h scale_w")(partial(dyn_upsampling, "DHW"))


@rule("image.crop_and_resize", "data boxes box_indices")
def crop_and_resize(call: Site) -> TensorType:
    count, (indexed,) = rows_of(call, "boxes", 4), call.integers("box_indices", 1).shape
    if differ(count, indexed):
        call.misfit("box_indices", f"as long as the boxes {shown(call.type('boxes'))}")
    return image_with(call, {"N": count, **extents(call, "crop_size")})


@rule("image.affine_grid")
def affine_grid(call: Site) -> TensorType:
    data = call.tensor("data", 3)
    if differ(data.shape[1], 2) or differ(data.shape[2], 3):
        call.misfit("data", "a batch of 2 by 3 matrices")
    return tensor((data.shape[0], 2, *extents(call, "target_shape").values()), data.dtype)


@rule("image.grid_sample", "data grid")
def grid_sample(call: Site) -> TensorType:
    spatial = "DHW" if len(call.tensor("data").shape) == 5 else "HW"
    batch, coordinates, *sizes = call.tensor("grid", len(spatial) + 2).shape
    if differ(coordinates, len(spatial)) or differ(batch, image_sizes(call, spatial)["N"]):
        call.misfit("grid", f"a batch as large as the data's, with {len(spatial)} coordinates on axis 1")
    return image_with(call, dict(zip(spatial, sizes, strict=True)), spatial)


# Space, depth and batch


@rule("nn.depth_to_space")
def depth_to_space(call: Site) -> TensorType:
    sizes, block = image_sizes(call), call.integer("block_size", least=1)
    depth = divided(sizes["C"], block * block, "the square of block_size")
    return image_with(call, {"C": depth, "H": times(sizes["H"], block), "W": times(sizes["W"], block)})


def _folded(sizes: Mapping[str, Dim], block: int, name: str) -> dict[str, Dim]:
    return {
        "C": times(sizes["C"], block * block),
        **{axis: divided(sizes[axis], block, name) for axis in "HW"},
    }


@rule("nn.space_to_depth")
def space_to_depth(call: Site) -> TensorType:
    return image_with(call, _folded(image_sizes(call), call.integer("block_size", least=1), "block_size"))


@rule("vision.yolo_reorg")
def yolo_reorg(call: Site) -> TensorType:
    data = call.tensor("data", 4)
    sizes = dict(zip("NCHW", data.shape, strict=True))
    return tensor(
        (sizes["N"], *_folded(sizes, call.integer("stride", least=1), "stride").values()), data.dtype
    )


def _blocks(call: Site, widths: str) -> tuple[TensorType, Shape, list[tuple[Dim, int, int]]]:
    """The data, the block, and for each spatial axis its size, its block and its two widths together."""
    block = call.positive("block_shape", len(call.ints("block_shape")))
    data = call.at_least("data", len(block) + 1)
    totals = map(sum, call.pairs(widths, len(block), least=0))
    return data, block, list(zip(data.shape[1:], block, totals, strict=False))


@rule("nn.space_to_batch_nd")
def space_to_batch_nd(call: Site) -> TensorType:
    data, block, axes = _blocks(call, "paddings")
    spatial = [divided(plus(size, pad), step, "its block") for size, step, pad in axes]
    return tensor((times(data.shape[0], product(block)), *spatial, *data.shape[len(block) + 1 :]), data.dtype)


@rule("nn.batch_to_space_nd")
def batch_to_space_nd(call: Site) -> TensorType:
    data, block, axes = _blocks(call, "crops")
    batch = data.shape[0]
    for _, step, _ in axes:
        batch = divided(batch, step, "a block")
    spatial = [plus(times(size, step), -crop) for size, step, crop in axes]
    return tensor((batch, *spatial, *data.shape[len(block) + 1 :]), data.dtype)


@rule("nn.correlation", "data other_data")
def correlation(call: Site) -> TensorType:
    data, other = call.tensor("data", 4), call.tensor("other_data", 4)
    check_same_shape(data, other)
    call.text("layout", "NCHW")
    reach = call.integer("max_displacement", least=0)
    border = reach + (call.integer("kernel_size", least=1) - 1) // 2
    stride, grid = call.integer("stride1", least=1), 2 * (reach // call.integer("stride2", least=1)) + 1
    spans = [
        plus(size, pad - 2 * border) for size, pad in zip(other.shape[2:], padding(call, 2), strict=True)
    ]
    if any(isinstance(span, int) and span < 1 for span in spans):
        raise Refusal(f"the window spans {2 * border + 1}, which is more than the padded data {shown(data)}")
    sizes = [ceil_divided(span, stride) for span in spans]
    return tensor((data.shape[0], grid * grid, *sizes), same_dtype(data, other))
