"""Resizing and sampling, in the plain layouts."""

from __future__ import annotations

from relaytext.export.lowerings import lowering
from relaytext.export.nodes import node
from relaytext.ir import TensorType
from relaytext.op.expand.terms import Term, vector
from relaytext.op.read.resizing import Resize, resize
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal, numbers

_SHARED_COORDINATES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")


def _is_the_same_in_onnx(found: Resize, data: Term, lengths: tuple[int, ...]) -> bool:
    if data.dtype != "float32" or found.coordinates not in _SHARED_COORDINATES:
        return False
    if found.method == "nearest_neighbor":
        # Elsewhere a position can fall so near a whole number that the last bit of a float decides.
        pairs = zip(data.shape[2:], lengths, strict=True)
        is_whole = all(
            isinstance(extent, int) and extent and length % extent == 0 for extent, length in pairs
        )
        return is_whole and (found.coordinates, found.rounding) == ("asymmetric", "floor")
    # onnxruntime moves transposes through a Resize, and then has a kernel only for this one.
    return data.rank == 4 and found.method == "linear"


@lowering("image.resize1d image.resize2d image.resize3d nn.upsampling nn.upsampling3d")
def resized(call: Site, data: Term) -> Term | None:
    found = resize(call)
    if not all(isinstance(size, int) for size in found.sizes.values()):
        return None
    if not _is_the_same_in_onnx(found, data, lengths := numbers(list(found.sizes.values()))):
        return None
    attrs: dict[str, object] = {"coordinate_transformation_mode": found.coordinates}
    if found.method == "nearest_neighbor":
        attrs["nearest_mode"] = "floor"
    sizes, mode = vector([*data.sizes[:2], *lengths]), found.method.removesuffix("_neighbor")
    return node("Resize", TensorType(call.made.shape, "float32"), data, None, None, sizes, mode=mode, **attrs)


@lowering("nn.depth_to_space")
def depth_to_space(call: Site, data: Term) -> Term | None:
    if data.dtype != "float32":
        return None
    mode = "DCR" if call.text("mode") == "DCR" else "CRD"
    return node("DepthToSpace", call.made, data, blocksize=call.integer("block_size"), mode=mode)


@lowering("nn.space_to_depth")
def space_to_depth(call: Site, data: Term) -> Term | None:
    if data.dtype != "float32":
        return None
    return node("SpaceToDepth", call.made, data, blocksize=call.integer("block_size"))


@lowering("image.grid_sample")
def grid_sample(call: Site, data: Term, grid: Term) -> Term:
    method, padding = call.text("method"), call.text("padding_mode")
    if data.rank != 4 or data.widened().dtype != "float32":
        raise Refusal("ONNX samples only images of two spatial axes and of float32")
    if method == "bicubic" and padding != "zeros":
        raise Refusal("onnxruntime pads a bicubic sample in another way")
    attrs = {"mode": method, "padding_mode": padding, "align_corners": int(call.flag("align_corners"))}
    grid = grid.astype("float32").move_axis(1, -1)
    return node("GridSample", TensorType(call.made.shape, "float32"), data.widened(), grid, **attrs)


@lowering("vision.roi_align")
def roi_align(call: Site, data: Term, rois: Term) -> Term:
    if call.text("mode") != "avg":
        raise Refusal(
            "ONNX's RoiAlign takes its maximum over the corners of each sample, and not over samples"
        )
    height, width = numbers(call.made.shape[2:])
    data = data.widened()
    return node(
        "RoiAlign",
        TensorType(call.made.shape, data.dtype),
        data,
        rois.slice(1, 1, None).astype(data.dtype),
        rois.take(0, 1).astype("int64"),
        coordinate_transformation_mode="output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=max(call.integer("sample_ratio"), 0),
        spatial_scale=float(call.number("spatial_scale")),
    )
