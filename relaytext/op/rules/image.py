"""Resizing, cropping, and moving elements between space, depth and batch."""

from __future__ import annotations

from collections.abc import Mapping

from relaytext.ir import TensorType
from relaytext.ir.short import shown
from relaytext.ir.types import Dim
from relaytext.op.read.resizing import extents, image_layout, image_sizes, resize
from relaytext.op.read.slices import blocks
from relaytext.op.read.windows import correlation
from relaytext.op.rules import rule
from relaytext.op.rules.elementwise import check_same_shape
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import (
    Shape,
    differ,
    divided,
    plus,
    product,
    tensor,
    times,
)


def image_with(call: Site, changes: Mapping[str, Dim]) -> TensorType:
    """The type of the data, with other sizes for some letters of its layout."""
    dtype = call.tensor("data").dtype
    shape = image_layout(call).shape({**image_sizes(call), **changes})
    return tensor(shape, call.dtype("out_dtype", dtype) if "out_dtype" in call.defaults else dtype)


def rows_of(call: Site, role: str, width: int) -> Dim:
    """The number of rows of a table that has ``width`` numbers in each."""
    rows, columns = call.tensor(role, 2).shape
    if differ(columns, width):
        call.misfit(role, f"rows of {width} numbers")
    return rows


@rule("image.resize1d image.resize2d image.resize3d nn.upsampling nn.upsampling3d")
def resized(call: Site) -> TensorType:
    return image_with(call, resize(call).sizes)


@rule("dyn.image.resize2d")
def dyn_resize2d(call: Site) -> TensorType:
    if differ(call.tensor("size", 1).shape[0], 2):
        call.misfit("size", "a height and a width")
    call.tensor("roi")
    return resized(call)


@rule("dyn.nn.upsampling dyn.nn.upsampling3d")
def dyn_upsampling(call: Site) -> TensorType:
    for letter in call.spatial:
        call.tensor(f"scale_{letter.lower()}", 0)
    return resized(call)


@rule("image.crop_and_resize")
def crop_and_resize(call: Site) -> TensorType:
    count, (indexed,) = rows_of(call, "boxes", 4), call.tensor("box_indices", 1).shape
    if differ(count, indexed):
        call.misfit("box_indices", f"as long as the boxes {shown(call.type('boxes'))}")
    return image_with(call, {"N": count, **extents(call, "crop_size")})


@rule("image.affine_grid")
def affine_grid(call: Site) -> TensorType:
    data = call.tensor("data", 3)
    if differ(data.shape[1], 2) or differ(data.shape[2], 3):
        call.misfit("data", "a batch of 2 by 3 matrices")
    return tensor((data.shape[0], 2, *extents(call, "target_shape").values()), data.dtype)


@rule("image.grid_sample")
def grid_sample(call: Site) -> TensorType:
    spatial = "DHW" if len(call.tensor("data").shape) == 5 else "HW"
    batch, coordinates, *sizes = call.tensor("grid", len(spatial) + 2).shape
    if differ(coordinates, len(spatial)) or differ(batch, image_sizes(call)["N"]):
        call.misfit("grid", f"a batch as large as the data's, with {len(spatial)} coordinates on axis 1")
    return image_with(call, dict(zip(spatial, sizes, strict=True)))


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


def _blocks(call: Site) -> tuple[TensorType, Shape, list[tuple[Dim, int, int]]]:
    """The data, the block, and for each spatial axis its size, its block and its two widths together."""
    data, (block, widths) = call.tensor("data"), blocks(call)
    return data, block, list(zip(data.shape[1:], block, map(sum, widths), strict=False))


@rule("nn.space_to_batch_nd")
def space_to_batch_nd(call: Site) -> TensorType:
    data, block, axes = _blocks(call)
    spatial = [divided(plus(size, pad), step, "its block") for size, step, pad in axes]
    return tensor((times(data.shape[0], product(block)), *spatial, *data.shape[len(block) + 1 :]), data.dtype)


@rule("nn.batch_to_space_nd")
def batch_to_space_nd(call: Site) -> TensorType:
    data, block, axes = _blocks(call)
    batch = data.shape[0]
    for _, step, _ in axes:
        batch = divided(batch, step, "a block")
    spatial = [plus(times(size, step), -crop) for size, step, crop in axes]
    return tensor((batch, *spatial, *data.shape[len(block) + 1 :]), data.dtype)


@rule("nn.correlation")
def correlated(call: Site) -> TensorType:
    data, other = call.tensor("data", 4), call.tensor("other_data", 4)
    check_same_shape(data, other)
    found = correlation(call)
    displacements = (found.shifts.stop - 1) // found.shifts.step * 2 + 1
    return tensor((data.shape[0], displacements**2, *found.counts), same_dtype(data, other))
