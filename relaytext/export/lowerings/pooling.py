"""Pools. ONNX's own ``ceil_mode`` drops windows that TVM keeps, so the overhang becomes padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from relaytext.export.lowerings import COMMON_FLOATS, lowering
from relaytext.export.lowerings.convolution import crops, sliding
from relaytext.export.nodes import NodeOutput, fenced, node
from relaytext.ir import TensorType
from relaytext.op.expand.pooling import has_empty_window
from relaytext.op.expand.terms import Term, size_product
from relaytext.op.read.windows import adaptive_sizes, pool
from relaytext.op.site import Site
from relaytext.op.sizes import number


def _comes_from_a_pad(data: Term | None) -> bool:
    """onnxruntime makes such zeros the pool's own padding, which a maximum ignores."""
    while isinstance(data, NodeOutput) and data.node.op in ("Cast", "Expand", "Reshape", "Transpose"):
        data = data.node.inputs[0]
    return isinstance(data, NodeOutput) and data.node.op == "Pad"


def _with_channels_first(call: Site, op: str, data: Term, axes: Sequence[int], **attrs: Any) -> Term:
    """A node that takes a batch, channels and then the spatial axes, on data in any layout."""
    others = [axis for axis in range(data.rank) if axis not in axes]
    order = [*others, *axes]
    moved = data.transpose(order)
    carried = moved.sizes[: len(others)]
    if len(others) != 2:
        moved = moved.reshape([1, size_product(carried), *moved.sizes[len(others) :]])
    if _comes_from_a_pad(data):
        moved = fenced(moved)
    lengths = [call.made.shape[axis] for axis in axes]
    pooled = node(op, TensorType((*moved.shape[:2], *lengths), data.dtype), moved, **attrs)
    if len(others) != 2:
        pooled = pooled.reshape([*carried, *pooled.sizes[2:]])
    return pooled.transpose(map(order.index, range(data.rank)))


@lowering("nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d nn.max_pool1d nn.max_pool2d nn.max_pool3d")
def pooled(call: Site, data: Term) -> Term | None:
    (stated, counts_padding), is_average = pool(call), "avg" in call.name
    windows = [each._replace(after=each.after + each.overhang, overhang=0) for each in stated]
    if crops(windows) or any(max(each.before, each.after) >= number(each.size) for each in windows):
        return None
    if any(has_empty_window(data, each) for each in windows):
        return None
    axes = [each.axis for each in windows]
    if not is_average:
        fits = data.dtype in (*COMMON_FLOATS, "int8", "uint8")
        return _with_channels_first(call, "MaxPool", data, axes, **sliding(windows)) if fits else None
    if data.dtype not in COMMON_FLOATS or any(each.dilation > 1 for each in windows):
        return None
    if counts_padding and any(each.overhang for each in stated):
        return None
    attrs = sliding(windows) | {"count_include_pad": int(counts_padding)}
    return _with_channels_first(call, "AveragePool", data, axes, **attrs)


@lowering("nn.adaptive_avg_pool2d nn.adaptive_max_pool2d nn.global_avg_pool2d nn.global_max_pool2d")
def global_pool(call: Site, data: Term) -> Term | None:
    if adaptive_sizes(call) != {2: 1, 3: 1} or data.rank != 4 or data.dtype not in COMMON_FLOATS:
        return None
    return node("GlobalAveragePool" if "avg" in call.name else "GlobalMaxPool", call.made, data)
